"""What a result must say about itself: flags, which put all of it in doubt, and lesser warnings."""

from typing import TYPE_CHECKING

import numpy as np

from corotree.transforms.anatomy.doubts import END
from corotree.transforms.anatomy.orientation import swapped_sides
from corotree.transforms.lesions import MAIN_VESSELS

if TYPE_CHECKING:
    from corotree.pipeline.cascade.result import Segmentation

_FAINT_HU = 250.0  # below this, small arteries fade into muscle
_SHORT_MM = 200.0  # the three main vessels alone are longer
_NOTABLE_MM = 10.0  # most scans have a shorter stretch that cannot be judged, and `not_judged` lists it
_OBSTRUCTIVE_PERCENT = 50


def _listed(names: list[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _wide_ends(found: "Segmentation") -> list[str]:
    """The main arteries that stop, or go on only as twigs, while wide. One that has given off the PDA may."""
    named, tree = found.anatomy.named, found.tree
    to_pda = tree.path_to(named["PDA"][0]) if "PDA" in named else np.empty(0, int)
    return [
        each.vessel
        for each in found.unjudged
        if each.reason == END and each.vessel in MAIN_VESSELS
        if each.vessel not in ("RCA", "LCX") or named[each.vessel][0] not in to_pda
    ]


def losses(found: "Segmentation") -> list[str]:
    """Signs that an artery is missing, cut short or misnamed. No score can be given with any of them."""
    signs = []
    if sides := swapped_sides(found.mirror):
        signs.append(
            f"The heart is mirrored: {'; '.join(sides)} are swapped. The header's orientation is wrong, unless the "
            "patient has dextrocardia. Vessels are named by the anatomy, and coordinates follow the header."
        )
    if len(found.ostia_ras) == 1:
        signs.append("Only one ostium was found, so a coronary tree may be missing.")
    if (length_mm := found.tree.edge_mm.sum()) < _SHORT_MM:
        signs.append(f"Only {length_mm:.0f} mm of vessel was found; most of the tree may be missing.")
    if found.missing_vessels:
        signs.append(f"Not found, so not judged: {_listed(found.missing_vessels)}.")
    if found.leaves_the_scan:
        signs.append("A vessel leaves the scan.")
    if wide := _wide_ends(found):
        signs.append(f"Ends while still wide, so it is occluded or the rest of it was lost: {_listed(wide)}.")
    signs += [f"The {name} ends short of {place}; the rest of it may be lost." for name, place in found.short.items()]
    if found.anatomy.dominance is None:
        signs.append("No artery was found on the inferior wall, so the end of the RCA or the LCX may be lost.")
    if count := len(found.detached_ras):
        signs.append(f"Long pieces of artery that do not reach the aorta, each kept as a tree of its own: {count}.")
    return signs


def flags(found: "Segmentation") -> list[str]:
    reasons = losses(found)
    if found.coarse:
        reasons.append(f"The scan is coarse ({found.lumen.spacing_mm.max():.1f} mm): widths are unreliable.")
    if found.root.mean_hu < _FAINT_HU:
        reasons.append(f"Contrast is faint ({found.root.mean_hu:.0f} HU in the aorta).")
    return reasons


def remarks(found: "Segmentation") -> list[str]:
    """Warnings about single vessels."""
    said = []
    ended = [each.vessel for each in found.unjudged if each.reason == END and each.vessel]
    if branches := [name for name in ended if name not in _wide_ends(found)]:
        said.append(f"Ends abruptly, so it may be occluded or lost: {_listed(branches)}.")
    unclear = [each.vessel for each in found.stenoses if each.doubts and each.percent >= _OBSTRUCTIVE_PERCENT]
    for name, nodes in found.anatomy.named.items():
        if found.tree.edge_mm[nodes] @ (found.profile.graded & ~found.judged)[nodes] > _NOTABLE_MM:
            unclear.append(name)
    if unclear := [name for name in unclear if name in MAIN_VESSELS]:
        said.append(f"Some stretches cannot be judged, and may hide a stenosis: {_listed(unclear)}.")
    return said
