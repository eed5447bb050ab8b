"""Rejoin pieces of lumen that the U-Net broke off, by minimal paths through what the image shows."""

import numpy as np
from scipy.ndimage import binary_dilation, binary_erosion
from skimage.graph import route_through_array

from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.tissue import WORKING_MM, Tissue
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

LONGEST_GAP_MM = 6.0
_LEAST_VOXELS = 12  # about 3 mm of the thinnest vessel
_LEAST_EVIDENCE, _MEAN_EVIDENCE = 0.1, 0.35
_END_MM = 2.0
_SHORT_GAP_MM = 2.5


def _is_end(points: np.ndarray, at: np.ndarray) -> bool:
    """Whether a vessel stops at `at`, and does not just pass by as a crossing vein would."""
    near = points[np.linalg.norm(points - at, axis=1) < 6]
    along = (near - at) @ np.linalg.svd(near - near.mean(0), full_matrices=False)[2][0]
    return bool(min(-along.min(), along.max()) < _END_MM)


def _cross(scan: Volume, aorta_hu: float, presegmentation: Presegmentation, ends: np.ndarray) -> np.ndarray | None:
    """Voxel indices of the minimal path between two `ends`, or None if no vessel shows between them."""
    low, high = np.maximum(ends.min(0) - 8, 0), ends.max(0) + 9
    lumen, tissue = presegmentation.lumen.crop(low, high), presegmentation.tissue.crop(low, high).values.numpy()
    brightness = scan.resampled(lumen.affine, lumen.shape).values.numpy() / aorta_hu
    # Muscle reaches a third of the aorta's density. A chamber is bright too, but far wider than any artery.
    chamber = binary_dilation(binary_erosion(tissue == Tissue.POOL, iterations=5, border_value=1), iterations=8)
    contrast = ((brightness - 0.3) / 0.4).clip(0, 1) * ~(chamber & (tissue == Tissue.POOL))
    contrast[(tissue == Tissue.VEIN) | (brightness > 1.6)] /= 4  # a vein or calcium is crossed only as a last resort
    evidence = np.maximum(lumen.values.numpy() / 64, contrast).clip(0, 1)
    path = np.array(route_through_array(1 / (evidence + 0.02), *(ends - low))[0])
    seen = evidence[tuple(path[1:-1].T)]
    plausible = seen.min() >= _LEAST_EVIDENCE and seen.mean() >= _MEAN_EVIDENCE
    return path[1:-1] + low if plausible and len(path) * WORKING_MM <= 1.5 * LONGEST_GAP_MM else None


def grow_from(
    scan: Volume, aorta_hu: float, presegmentation: Presegmentation, starts_ras: np.ndarray
) -> tuple[Voxels, np.ndarray]:
    """The lumen that can be reached from `starts_ras`, and for each of its voxels whether it is part of a bridge."""
    lumen = Voxels(presegmentation.voxels, presegmentation.lumen.affine)
    newest = np.isin(lumen.pieces, lumen.pieces[lumen.search.query(starts_ras)[1]])
    sizeable = np.bincount(lumen.pieces)[lumen.pieces] >= _LEAST_VOXELS
    reached, bridges = newest.copy(), []
    while newest.any():
        front, waiting = lumen[newest], np.flatnonzero(sizeable & ~reached)
        gap_mm, nearest = front.search.query(lumen.points_ras[waiting], distance_upper_bound=LONGEST_GAP_MM)
        by_gap = np.argsort(gap_mm, kind="stable")[: np.isfinite(gap_mm).sum()]
        newest = np.zeros_like(newest)
        for closest in by_gap[np.unique(lumen.pieces[waiting[by_gap]], return_index=True)[1]]:
            row = waiting[closest]
            piece, ends = lumen.pieces == lumen.pieces[row], np.array([front.index[nearest[closest]], lumen.index[row]])
            # A piece that forks just past the gap shows no end, but then the vessel before the gap does.
            at_end = _is_end(lumen.points_ras[piece], lumen.points_ras[row])
            at_end |= gap_mm[closest] < _SHORT_GAP_MM and _is_end(front.points_ras, front.points_ras[nearest[closest]])
            if at_end and (path := _cross(scan, aorta_hu, presegmentation, ends)) is not None:
                bridges.append(path)
                newest |= piece
        reached |= newest
    grown = Voxels(np.vstack([lumen.index[reached], *bridges]), lumen.affine)
    return grown, lumen.rows(grown.index) < 0
