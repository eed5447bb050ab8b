"""Stenoses: the dips of the diameter under its reference."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import grey_closing

from corotree.transforms.anatomy.profile import SMALLEST_GRADED_MM, Profile
from corotree.transforms.lesions import cad_rads_band

STEP, SMEAR = "motion step", "motion blur"  # doubts that can make a narrowing of a healthy vessel
LEAST_PERCENT, _LEAST_LOSS_MM = 20.0, 0.4  # healthy vessels and noise reach nearly these
_LEAST_PERCENT_MM = 55.0  # summed over its length; noise makes dips that are both short and shallow
_RECOVERY = 0.5  # of what it lost, the lumen must regain this between two stenoses, and after the last
_EDGE_PERCENT = 10.0  # a stenosis begins and ends here
_SPECK_NODES, _SHOULDER_NODES = 5, 12
_LEAST_BEYOND_MM = 10.0  # a shorter stub past a neck is seldom the same artery
_SMALLEST_UNNAMED_MM = 2.0  # a neck in a thinner unnamed branch is usually where a vein was joined


@dataclass(frozen=True)
class Stenosis:
    """Described at its narrowest `node`, `at_mm` from the vessel's origin. `vessel` is "" in an unnamed branch.

    `doubts` are the reasons, if any, why the scan cannot be judged there; `percent` is then only an estimate.
    """

    vessel: str
    part: str | None
    percent: float
    at_ras: np.ndarray
    at_mm: float
    length_mm: float
    minimal_area_mm2: float
    minimal_diameter_mm: float
    reference_mm: float
    doubts: tuple[str, ...]
    node: int
    nodes: np.ndarray

    @property
    def band(self) -> str:
        return cad_rads_band(self.percent)


def _peaks(percent: np.ndarray) -> Iterator[int]:
    """The tops from which `percent` falls far enough on both sides. Importing scipy.signal for this takes 0.4 s."""
    starts = np.flatnonzero(np.diff(percent, prepend=np.inf))
    middles = (starts + np.append(starts[1:], len(percent)) - 1) // 2  # a plateau counts once
    for peak in middles[percent[middles] >= LEAST_PERCENT]:
        behind, ahead = percent[peak] - percent[peak::-1], percent[peak] - percent[peak:]
        behind[(behind == 0) & np.logical_or.accumulate(behind > 0)] = -1  # of two equal tops, the first counts
        if min(drop[np.minimum.accumulate(drop) >= 0].max() for drop in (behind, ahead)) >= _RECOVERY * percent[peak]:
            yield int(peak)


def _dips(percent: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Each narrowest place, and its extent. One may begin at the first node, but must end before the last."""
    # A speck of calcium can look like a short opening.
    outline = np.maximum(grey_closing(percent, _SPECK_NODES, mode="nearest") - 5, percent)
    peaks, outside = [peak - 1 for peak in _peaks(np.append(0, outline))], percent < _EDGE_PERCENT
    for first, second in pairwise(peaks):
        outside[first + percent[first:second].argmin()] = True
    edges = np.concatenate([[-1], np.flatnonzero(outside), [len(percent)]])
    for peak, after in zip(peaks, np.searchsorted(edges, peaks), strict=True):
        yield peak, slice(edges[after - 1] + 1, edges[after])


def _is_stenosis(profile: Profile, trunk: np.ndarray, peak: int, extent: slice) -> bool:
    """Whether a dip is more than noise or a false join, and a vessel wide enough to grade goes on beyond it."""
    anatomy, node, clear = profile.anatomy, trunk[peak], profile.own & ~profile.shared
    if not profile.graded[node] or profile.reference_mm[node] - profile.diameter_mm[node] < _LEAST_LOSS_MM:
        return False
    if profile.loss_percent[trunk[extent]] @ anatomy.tree.edge_mm[trunk[extent]] < _LEAST_PERCENT_MM:
        return False
    joined = anatomy.tree.bridged[trunk[extent]].any() and not clear[trunk[: extent.start]].any()
    if not anatomy.vessel[node] and (joined or profile.reference_mm[node] < _SMALLEST_UNNAMED_MM):
        return False
    if anatomy.tree.edge_mm[trunk[peak:]].sum() < _LEAST_BEYOND_MM:
        return False
    beyond = trunk[peak : extent.stop + _SHOULDER_NODES]
    return bool((clear[beyond] & (profile.diameter_mm[beyond] > 0.9 * SMALLEST_GRADED_MM)).sum() > _SHOULDER_NODES / 4)


def find_stenoses(profile: Profile, doubts: Mapping[str, np.ndarray]) -> tuple[Stenosis, ...]:
    """The stenoses of graded vessels, the tightest first. A narrowing where the heart moved is none."""
    anatomy, found = profile.anatomy, []
    for trunk in profile.trunks:
        for peak, extent in _dips(profile.loss_percent[trunk]):
            node, nodes, core = int(trunk[peak]), trunk[extent], trunk[max(peak - 2, 0) : peak + 3]
            reasons = tuple(reason for reason, doubted in doubts.items() if doubted[core].any())
            if _is_stenosis(profile, trunk, peak, extent) and STEP not in reasons and SMEAR not in reasons:
                stenosis = Stenosis(
                    vessel=str(anatomy.vessel[node]),
                    part=str(anatomy.part[node]) or None,
                    percent=float(profile.loss_percent[node].round()),  # whole, so that what is shown has its band
                    at_ras=profile.centres_ras[node],
                    at_mm=float(anatomy.along_mm[node]),
                    length_mm=float(anatomy.tree.edge_mm[nodes].sum()),
                    minimal_area_mm2=float(profile.area_mm2[node]),
                    minimal_diameter_mm=float(profile.diameter_mm[node]),
                    reference_mm=float(profile.reference_mm[node]),
                    doubts=reasons,
                    node=node,
                    nodes=nodes,
                )
                found.append(stenosis)
    return tuple(sorted(found, key=lambda stenosis: -stenosis.percent))
