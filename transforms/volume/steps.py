"""Steps between slabs of a scan that were taken in different heartbeats, found from whole slices."""

from dataclasses import dataclass, field

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.tissue import PLAIN_BLOOD_HU
from corotree.transforms.volume.volume import Volume

_PIXEL_MM = 1.5  # coarse enough to average noise away
_FAT_HU = -120.0  # the lung's edge would outweigh the heart
_USUAL_MM = 12.0  # of slices, from which the usual change between two is taken
_ACROSS_MM = 1.0  # reconstruction spreads a step over about this much to each side
_STANDS_OUT, _UNMISTAKABLE = 1.2, 2.0  # times the usual change
_LEAST_SHIFT_MM = 1.2  # a smaller step leaves the lumen's width much as it is
_MOST_SHIFT_PIXELS = 5
_BLOOD = (0.55, 1.55)  # shares of the root's enhancement that the left heart can have in another beat
_LEAST_BLOOD_PIXELS = 60
_LEAST_BAND = 0.07  # a smaller change in contrast misleads nobody


@dataclass(frozen=True)
class Steps:
    """Parallel planes, at `levels_mm` along the unit vector `normal`, in rising order.

    `gains` holds each slab's enhancement over that of the slab with the aortic root.
    """

    normal: np.ndarray = field(default_factory=lambda: np.array([0.0, 0, 1]))
    levels_mm: np.ndarray = field(default_factory=lambda: np.empty(0))
    gains: np.ndarray = field(default_factory=lambda: np.ones(1))

    def distance_mm(self, points_ras: np.ndarray) -> np.ndarray:
        """From each point to the nearest step; infinite if there is none."""
        return np.abs((points_ras @ self.normal)[..., None] - self.levels_mm).min(-1, initial=np.inf)

    def slab_of(self, points_ras: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.levels_mm, points_ras @ self.normal)

    def levelled(self, part: Volume) -> Volume:
        """A part of the scan, with its slices along the last axis, as if every slab had the root's contrast."""
        gains = self.gains[self.slab_of(part.to_ras(np.outer(np.arange(part.shape[2]), [0, 0, 1])))]
        if (gains == 1).all():
            return part
        enhancement = (part.values - PLAIN_BLOOD_HU).clamp_min_(0)
        return Volume(enhancement.mul_(torch.from_numpy(1 / gains - 1).float()).add_(part.values), part.affine)


def _heart_slices(scan: Volume, root: AorticRoot) -> Volume:
    """The scan's own slices through the heart, with coarse pixels."""
    upright, shape = scan.upright_grid(_PIXEL_MM)
    slice_mm = scan.spacing_mm[np.abs(np.linalg.solve(scan.affine, upright)[:3, 2]).argmax()]
    stretch = np.array([1, 1, slice_mm / _PIXEL_MM])
    affine = upright @ np.diag([*stretch, 1])
    ends = np.sort(apply_affine(np.linalg.inv(affine), root.heart_corners_ras), 0)
    low, high = ends.clip(0, (shape - 1) / stretch).astype(int)
    return scan.resampled(affine @ from_matvec(np.eye(3), low), high + 1 - low)


def _shift_mm(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The move within the plane that best lays one slice on another, to a fraction of a pixel."""
    most, (rows, columns) = _MOST_SHIFT_PIXELS, below.shape
    windows = np.lib.stride_tricks.sliding_window_view(above, (rows - 2 * most, columns - 2 * most))
    misfit = np.square(windows - below[most:-most, most:-most]).mean((2, 3))
    fine = ndimage.zoom(misfit, (10 * 2 * most + 1) / len(misfit), order=3, mode="nearest")
    return (np.array(np.unravel_index(fine.argmin(), fine.shape)) / 10 - most) * _PIXEL_MM


def _gain(below: np.ndarray, above: np.ndarray, aorta_hu: float) -> float:
    """How much more the arterial blood in one slice is enhanced than that in another; 1 if it is hard to tell."""
    lower, upper = ((each - PLAIN_BLOOD_HU) / (aorta_hu - PLAIN_BLOOD_HU) for each in (below, above))
    blood = ndimage.binary_erosion((np.minimum(lower, upper) > _BLOOD[0]) & (np.maximum(lower, upper) < _BLOOD[1]))
    if blood.sum() < _LEAST_BLOOD_PIXELS:
        return 1.0
    gain = float(np.median(upper[blood] / lower[blood]))
    return gain if abs(gain - 1) > _LEAST_BAND else 1.0


def find_steps(scan: Volume, root: AorticRoot) -> Steps:
    """Where two neighbouring slices differ far more than those round them, or clearly more and by a sideways jump."""
    heart = _heart_slices(scan, root)
    slices, slice_mm = np.moveaxis(heart.values.numpy().clip(_FAT_HU, 1.6 * root.mean_hu), 2, 0), heart.spacing_mm[2]
    normal, apart = heart.affine[:3, 2] / slice_mm, max(1, round(_ACROSS_MM / slice_mm))
    if min(slices.shape) <= 4 * _MOST_SHIFT_PIXELS:
        return Steps(normal)
    change = np.abs(np.diff(slices, axis=0)).mean((1, 2))
    excess = change / (ndimage.median_filter(change, round(_USUAL_MM / slice_mm) | 1, mode="reflect") + 1e-3)
    peaks = np.flatnonzero((excess == ndimage.maximum_filter1d(excess, 4 * apart + 1)) & (excess > _STANDS_OUT))
    levels, gains = [], [1.0]
    for peak in peaks[(peaks >= apart) & (peaks < len(change) - apart)]:
        below, above = slices[peak + 1 - apart], slices[peak + apart]
        if excess[peak] > _UNMISTAKABLE or np.linalg.norm(_shift_mm(below, above)) > _LEAST_SHIFT_MM:
            levels.append(heart.to_ras(np.array([0, 0, peak + 0.5])) @ normal)
            gains.append(gains[-1] * _gain(slices[peak - apart], slices[peak + 1 + apart], root.mean_hu))
    return Steps(normal, np.array(levels), np.divide(gains, gains[np.searchsorted(levels, root.centre_ras @ normal)]))
