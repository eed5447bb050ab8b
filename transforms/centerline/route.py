"""The minimal path across a gap in the lumen, through what the image shows."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter, white_tophat
from skimage.graph import route_through_array

from corotree.transforms.centerline.polyline import arc_length
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.steps import Steps
from corotree.transforms.volume.tissue import WORKING_MM, Tissue
from corotree.transforms.volume.volume import Volume

_RIDGE_CONTRAST = 0.12  # of the aorta's HU: what a thin artery stands above muscle once blurred
_FAT_HU, _MUSCLE_HU = -90.0, 40.0
_WIDEST_CORD_VOXELS = 15
_CORD_EVIDENCE, _STEP_EVIDENCE = 0.6, 0.7
_ON_STEP_MM = 0.8
_ROOM_VOXELS = 8


@dataclass(frozen=True)
class Route:
    """Voxel indices from one end to the other, and from 0 to 1 how much each looks like an artery."""

    index: np.ndarray
    evidence: np.ndarray

    @property
    def unseen_mm(self) -> float:
        return float(np.diff(arc_length(self.index)) @ (1 - self.evidence[1:]) * WORKING_MM)


@dataclass(frozen=True)
class Terrain:
    """All that tells where an artery may run."""

    scan: Volume
    aorta_hu: float
    presegmentation: Presegmentation
    steps: Steps

    def _evidence(self, low: np.ndarray, high: np.ndarray, wide: bool) -> np.ndarray:
        lumen = self.presegmentation.lumen.crop(low, high)
        tissue = self.presegmentation.tissue.crop(low, high).values.numpy()
        hu = self.scan.resampled(lumen.affine, lumen.shape).values.numpy()
        blood = (hu / self.aorta_hu).clip(0, 1)
        ridge = (gaussian_filter(blood, 0.8) - gaussian_filter(blood, 2.5)) / _RIDGE_CONTRAST
        seen = np.maximum(ridge, (blood - 0.5) / 0.3).clip(0, 1)
        if wide:  # occluded or smeared, a wide artery is still a cord of soft tissue in the fat
            tissue_share = ((gaussian_filter(hu, 1) - _FAT_HU) / (_MUSCLE_HU - _FAT_HU)).clip(0, 1)
            cord = gaussian_filter(white_tophat(tissue_share, _WIDEST_CORD_VOXELS), 1.5)
            seen = np.maximum(seen, _CORD_EVIDENCE * cord)
        if len(self.steps.levels_mm):  # on a step, the artery jumps sideways through whatever lies there
            points = lumen.to_ras(np.moveaxis(np.indices(lumen.shape), 0, -1))
            seen = np.maximum(seen, _STEP_EVIDENCE * (self.steps.distance_mm(points) < _ON_STEP_MM))
        # A chamber is bright too, but far wider than any artery. A vein or calcium is crossed only as a last resort.
        pool = tissue == Tissue.POOL
        seen[pool & maximum_filter(minimum_filter(pool, 7), 11)] = 0
        seen[(tissue == Tissue.VEIN) | (hu > 1.6 * self.aorta_hu)] *= 0.4
        return np.maximum(np.sqrt(lumen.values.numpy() / 128), seen).clip(0, 1)

    def route(self, ends: np.ndarray, *, wide: bool) -> Route:
        """Between two voxels of the pre-segmentation. A long gap gets more room to curve in."""
        room = _ROOM_VOXELS + int(np.linalg.norm(ends[1] - ends[0]) / 8)
        low = np.maximum(ends.min(0) - room, 0)
        evidence = self._evidence(low, ends.max(0) + room + 1, wide)
        path = np.array(route_through_array(1 / (evidence + 0.1), *(ends - low))[0])
        return Route(path + low, evidence[tuple(path.T)])
