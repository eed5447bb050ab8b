"""The minimal path across a gap in the lumen, through what the image shows."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.ndimage import distance_transform_edt, gaussian_filter, label, maximum_filter, minimum_filter, white_tophat
from skimage.graph import route_through_array

from corotree.transforms.centerline.polyline import arc_length
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.tissue import WORKING_MM, Tissue
from corotree.transforms.volume.volume import Volume

_RIDGE_CONTRAST = 0.12  # of the aorta's HU: what a thin artery stands above muscle once blurred
_FAT_HU, _MUSCLE_HU = -90.0, 40.0
_CALCIUM = 1.6  # of the aorta's HU
_CORD_EVIDENCE, _STEP_EVIDENCE = 0.6, 0.7
_LEAST_EVIDENCE = 0.1
_ON_STEP_MM, _AT_STEP_MM = 0.8, 4.0
_LONGEST_JUMP_MM = 20.0  # a step, and the dim stretch beyond it
_ASTRAY_MM = 4.0  # this far from a wide vessel's smooth course, each step costs double
# In voxels. A cube this wide fits into no artery, or into none that is thin.
_WIDE_CUBE, _THIN_CUBE = 13, 7
_ROOM_VOXELS = 8
_ANEURYSM_MM = 5.0  # radius


@dataclass(frozen=True)
class Route:
    """Voxel indices from one end to the other, and from 0 to 1 how much each looks like an artery.

    `swelling` holds the voxels of a wide stretch of artery on the way that the U-Net took for a chamber.
    """

    index: np.ndarray
    evidence: np.ndarray
    swelling: np.ndarray

    @property
    def shows_something(self) -> bool:
        """Whether more than plain fat lies along its faintest half."""
        return bool(np.sort(self.evidence)[: (len(self.evidence) + 1) // 2].mean() > _LEAST_EVIDENCE)

    @property
    def unseen_mm(self) -> float:
        return float(np.diff(arc_length(self.index)) @ (1 - self.evidence[1:]) * WORKING_MM)


def _distance_mm(index: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From each voxel of a box to the nearest of `index`."""
    away = np.ones(shape, bool)
    away[tuple(np.rint(index).astype(int).clip(0, np.subtract(shape, 1)).T)] = False
    return distance_transform_edt(away, WORKING_MM)


def _smooth_course(ends: np.ndarray, directions: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(ends[1] - ends[0]) + 1
    return CubicHermiteSpline([0, length], ends, directions)(np.arange(0, length, 0.5))


@dataclass(frozen=True)
class Terrain:
    """All that tells where an artery may run."""

    scan: Volume
    aorta_hu: float
    presegmentation: Presegmentation

    def _seen(self, box: Volume, *, wide: bool, jumps: bool) -> np.ndarray:
        """From the scan alone: how much each voxel looks like the middle of an artery."""
        steps = self.presegmentation.steps
        hu = steps.levelled(self.scan.resampled(box.affine, box.shape)).values.numpy()
        blood = (hu / self.aorta_hu).clip(0, 1)
        ridge = (gaussian_filter(blood, 0.8) - gaussian_filter(blood, 2.5)) / _RIDGE_CONTRAST
        seen = np.maximum(ridge, (blood - 0.5) / 0.3).clip(0, 1)
        if wide:  # occluded or smeared, a wide artery is still a cord of soft tissue in the fat
            tissue_share = ((gaussian_filter(hu, 1) - _FAT_HU) / (_MUSCLE_HU - _FAT_HU)).clip(0, 1)
            seen = np.maximum(seen, _CORD_EVIDENCE * gaussian_filter(white_tophat(tissue_share, _WIDE_CUBE), 1.5))
        if jumps:  # on a step, the artery jumps sideways through whatever lies there
            points = box.to_ras(np.moveaxis(np.indices(hu.shape), 0, -1))
            seen = np.maximum(seen, _STEP_EVIDENCE * (steps.distance_mm(points) < _ON_STEP_MM))
        return np.where(hu > _CALCIUM * self.aorta_hu, 0.4 * seen, seen)

    def route(self, ends: np.ndarray, directions_ras: np.ndarray | None = None) -> Route:
        """Between two voxels of the pre-segmentation. Given its direction at each, the vessel is a wide one."""
        wide = directions_ras is not None
        room = _ROOM_VOXELS + wide * (4 + int(np.linalg.norm(ends[1] - ends[0]) / 10))  # a long gap can curve far
        low, high = np.maximum(ends.min(0) - room, 0), ends.max(0) + room + 1
        lumen = self.presegmentation.lumen.crop(low, high)
        ends_ras, steps = self.presegmentation.lumen.to_ras(ends), self.presegmentation.steps
        length_mm = np.linalg.norm(ends_ras[1] - ends_ras[0])
        jumps = bool(length_mm < _LONGEST_JUMP_MM and steps.distance_mm(ends_ras).min() < _AT_STEP_MM)
        tissue = self.presegmentation.tissue.crop(low, high).values.numpy()
        seen = self._seen(lumen, wide=wide, jumps=jumps)
        pool, cube = tissue == Tissue.POOL, _WIDE_CUBE if wide else _THIN_CUBE
        chamber = pool & maximum_filter(minimum_filter(pool, cube), cube + 6)
        seen[chamber] = 0
        # Blur dims a moving artery until it passes for a vein.
        seen[tissue == Tissue.VEIN] *= _CORD_EVIDENCE if wide else 0.4
        evidence = np.maximum(np.sqrt(lumen.values.numpy() / 128), seen).clip(0, 1)
        cost = 1 / (evidence + 0.1)
        if directions_ras is not None and not jumps:  # no course is smooth across a step
            course = _smooth_course(ends - low, directions_ras @ lumen.affine[:3, :3] / WORKING_MM)
            cost *= 1 + (_distance_mm(course, cost.shape) / _ASTRAY_MM) ** 2
        path = np.array(route_through_array(cost, *(ends - low))[0])
        swelling = np.empty((0, 3), int)
        if wide and (pool & ~chamber)[tuple(path.T)].any():
            # What a small cube cannot reach is a mere neck into some neighbouring pool.
            narrow = pool & ~chamber & maximum_filter(minimum_filter(pool | (tissue == Tissue.LUMEN), 3), 3)
            parts = label(narrow & (_distance_mm(path, cost.shape) < _ANEURYSM_MM))[0]
            swelling = np.argwhere((parts > 0) & np.isin(parts, parts[tuple(path.T)]))
        return Route(path + low, evidence[tuple(path.T)], swelling + low)
