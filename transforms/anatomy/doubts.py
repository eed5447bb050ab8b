"""Stretches whose width cannot be judged from the scan."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_closing, find_objects, label, median_filter
from scipy.spatial import KDTree
from torch import Tensor

from corotree.transforms.anatomy.names import Anatomy
from corotree.transforms.anatomy.profile import Profile
from corotree.transforms.anatomy.runs import collapses
from corotree.transforms.anatomy.sections import sample_rays
from corotree.transforms.anatomy.stenoses import LEAST_PERCENT, SMEAR, STEP, find_stenoses
from corotree.transforms.centerline.tree import NODE_MM
from corotree.transforms.lesions import MAIN_VESSELS
from corotree.transforms.volume.steps import Steps

GAP, CALCIUM, COARSE, UNCLEAR = "bridged gap", "heavy calcium or stent", "coarse scan", "ill-defined narrowing"
END, SHORT = "abrupt end", "not followed to its end"
_HEAVY_ARC = 0.45  # of the wall; blooming from less leaves most of the lumen's edge visible
_PLAQUE_MM, _ON_WALL_MM = np.arange(0, 2.5, 0.4), 1.3  # outside the lumen, where calcium is sought
_SPECK_MM2 = 2.5
_OVER_BLOOD = 1.15  # blood in a coronary can be denser than in the aorta, which was scanned a beat apart
_AT_STEP_MM = 2.0
_SMEAR_RAYS_MM = np.arange(0, 5, 0.25)
_SMEAR_LEVEL = 0.6  # of the way from the fat's density to the lumen's
_SMEAR_LENGTH, _SMEAR_FLATNESS = 1.25, 1.5  # its length over the healthy diameter, and over its own width
_SMEAR_NODES = 13  # it must show in most of so many, or it would hide true stenoses
_MOVED_MM = 6.0
_CLOT_HU = 130.0  # an occlusion is dimmer than this, and smeared contrast is not
_ABRUPT_MM, _ABRUPT_MAIN_MM = 2.0, 1.7  # a vessel fades from a scan when it is well under this wide
_FADING_PERCENT = 30.0
_END_MM = 3.0


@dataclass(frozen=True)
class Unjudged:
    """A run of `nodes` in one vessel, which may be "", that is neither normal nor diseased as far as is known."""

    vessel: str
    reason: str
    nodes: np.ndarray
    from_mm: float
    to_mm: float
    at_ras: np.ndarray


def _heavy_calcium(profile: Profile, frames_hu: Tensor, calcium_hu: float) -> np.ndarray:
    """Whether calcium wraps much of the wall, or a deposit on it outweighs the lumen."""
    sections = profile.sections
    away_mm = sections.reach_mm + _PLAQUE_MM[:, None, None]
    threshold_hu = np.maximum(calcium_hu, _OVER_BLOOD * profile.blood_hu)[:, None]
    dense = sample_rays(frames_hu, sections.centre_mm, away_mm) > threshold_hu
    dense &= dense[_PLAQUE_MM < _ON_WALL_MM].any(0)
    area_mm2 = 2 * np.pi * _PLAQUE_MM[1] * (dense * away_mm).sum(0).mean(1)
    return (dense.any(0).mean(1) > _HEAVY_ARC) | (area_mm2 > np.maximum(sections.area_mm2, _SPECK_MM2))


def _smeared(profile: Profile, frames_hu: Tensor, calcium_hu: float) -> np.ndarray:
    """Whether the contrast is spread along a line that is longer than the vessel is wide, as no plaque spreads it."""
    hu = sample_rays(frames_hu, profile.sections.centre_mm, _SMEAR_RAYS_MM[:, None, None])
    middle_hu, floor_hu = hu[:2].mean((0, 2)), np.quantile(hu[-4:].min(0), 0.25, axis=1)
    bright = np.logical_and.accumulate(hu > (floor_hu + _SMEAR_LEVEL * (middle_hu - floor_hu))[:, None])
    reach_mm = bright.sum(0) * _SMEAR_RAYS_MM[1]
    # Twice the shorter half of each chord, since muscle or a chamber may go on where one half ends.
    chords_mm = 2 * np.minimum(*np.split(reach_mm, 2, 1))
    # A chord that runs out of the frame lies in some other tissue.
    longest_mm = (chords_mm * ~np.logical_or(*np.split(bright[-1], 2, 1))).max(1)
    spread = (longest_mm > _SMEAR_LENGTH * profile.reference_mm) & (longest_mm > _SMEAR_FLATNESS * chords_mm.min(1))
    # Blur only dims, so a streak that is brighter than blood is a plate of calcium.
    return spread & (middle_hu > _CLOT_HU) & ((hu * bright).max((0, 2)) < calcium_hu)


def _abrupt_end(profile: Profile, nodes: np.ndarray) -> np.ndarray:
    """The last of a trunk, if it stops while still wide or narrows and never recovers."""
    last = np.arange(len(nodes)) >= len(nodes) - _END_MM / NODE_MM
    fading = np.logical_and.accumulate((last | (profile.loss_percent[nodes] > _FADING_PERCENT))[::-1])[::-1]
    stands_clear = (profile.own & ~profile.shared)[nodes].sum() * NODE_MM >= _END_MM
    first = nodes[fading.argmax()]
    wide_mm = _ABRUPT_MAIN_MM if profile.anatomy.vessel[first] in MAIN_VESSELS else _ABRUPT_MM
    return fading * stands_clear * (profile.reference_mm[first] > wide_mm)


def find_doubts(
    profile: Profile,
    frames_hu: Tensor,
    *,
    calcium_hu: float,
    coarse: bool = False,
    steps: Steps | None = None,
    short: Collection[str] = (),
) -> dict[str, np.ndarray]:
    """For each reason, the nodes that it casts doubt on. Except at an end, they are all graded nodes.

    The vessels named in `short` stop before their territory does.
    """
    tree, named = profile.anatomy.tree, profile.anatomy.named
    calcium = _heavy_calcium(profile, frames_hu, calcium_hu)
    end = collapses(tree, profile.trunks, profile.diameter_mm * (profile.own & ~profile.shared))
    end &= np.isin(profile.anatomy.vessel, MAIN_VESSELS)  # a branch is thinner than its trunk by nature
    smeared = _smeared(profile, frames_hu, calcium_hu) & ~profile.shared & (profile.loss_percent > LEAST_PERCENT)
    smeared &= profile.reference_mm > _ABRUPT_MM  # a thinner vessel beside another looks the same
    for nodes in profile.trunks:
        calcium[nodes] |= binary_closing(calcium[nodes], np.ones(5))
        smeared[nodes] = median_filter(smeared[nodes], _SMEAR_NODES)
        end[nodes] |= _abrupt_end(profile, nodes)
    # Whatever lay near moved too.
    smeared = KDTree(tree.points_ras[smeared]).query(tree.points_ras)[0] < _MOVED_MM
    unfinished = np.zeros(len(tree), bool)
    for nodes in (named[name] for name in short if name in named):
        unfinished[nodes[-round(_END_MM / NODE_MM) :]] = not end[nodes].any()
    stepped = (steps or Steps()).distance_mm(tree.points_ras) < _AT_STEP_MM
    marked = {GAP: tree.bridged, CALCIUM: calcium, STEP: stepped, SMEAR: smeared, COARSE: np.full(len(tree), coarse)}
    doubts = {END: end & profile.own, SHORT: unfinished}
    doubts |= {reason: nodes & profile.graded for reason, nodes in marked.items()}
    # A narrowing without a healthy vessel on both sides gets no percent, but is not normal either.
    unclear = profile.graded & (profile.loss_percent > _FADING_PERCENT) & ~np.any(list(doubts.values()), 0)
    for stenosis in find_stenoses(profile, doubts):
        unclear[stenosis.nodes] = False
    return doubts | {UNCLEAR: unclear}


def unjudged_stretches(anatomy: Anatomy, doubts: Mapping[str, np.ndarray]) -> tuple[Unjudged, ...]:
    """The runs of doubted nodes, vessel by vessel and from proximal to distal."""
    stretches: list[Unjudged] = []
    for course in anatomy.courses:
        runs = [
            (course[run], why) for why, doubted in doubts.items() for run in find_objects(label(doubted[course])[0])
        ]
        for nodes, reason in sorted(runs, key=lambda run: run[0][0]):
            span_mm, middle = anatomy.along_mm[nodes[[0, -1]]].tolist(), anatomy.tree.points_ras[nodes[len(nodes) // 2]]
            stretches.append(Unjudged(str(anatomy.vessel[nodes[0]]), reason, nodes, span_mm[0], span_mm[1], middle))
    return tuple(stretches)
