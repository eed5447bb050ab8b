"""Rejoin pieces of lumen that the U-Net broke off, by minimal paths through what the image shows."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, binary_erosion, gaussian_filter
from skimage.graph import route_through_array

from corotree.transforms.centerline.ends import heading
from corotree.transforms.centerline.polyline import unit
from corotree.transforms.volume.presegment import LONGEST_GAP_MM, WIDE_RADIUS_MM, Presegmentation
from corotree.transforms.volume.tissue import WORKING_MM, Tissue
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

_TOUCHING_MM = 2.0  # nearer than this, a tip's direction says little
_LEAST_EVIDENCE = 0.25
# A thin vein looks like a thin artery, but the U-Net wavers over it and calls the rest of it vein.
# Only a long or wide piece may have much vein beside it.
_CRACK_MM = 2.5  # crossed whatever lies beside, since a doubtful crumb can be the only way to the rest of an artery
_MAJOR_SPAN_MM = 25.0
_LONG_SPAN_MM = 45.0  # the U-Net seldom mistakes this much of a vein, however thin
_MOST_VEIN_MAJOR, _MOST_VEIN_MINOR = 2.0, 0.2
_RIDGE_CONTRAST = 0.12  # of the aorta's HU: what a thin artery stands above muscle once blurred


@dataclass(frozen=True, order=True)
class _Gap:
    """From a vessel's tip to a voxel of another piece. `detour_mm` is its length, increased if the tip must turn."""

    detour_mm: float
    tip: int
    target: int


def _gaps(presegmentation: Presegmentation, pieces: np.ndarray) -> list[_Gap]:
    """For each tip, the best target in each of `pieces` that lies ahead of it; the shortest first."""
    lumen = presegmentation.mask
    points, eligible, gaps = lumen.points_ras, np.isin(lumen.pieces, pieces), []
    for tail in presegmentation.tails:
        tip = tail[0]
        rows = np.array(lumen.search.query_ball_point(points[tip], LONGEST_GAP_MM))
        rows = rows[eligible[rows] & (lumen.pieces[rows] != lumen.pieces[tip])]
        offsets = points[rows] - points[tip]
        distance, ahead = np.linalg.norm(offsets, axis=1), unit(offsets) @ heading(lumen, tail)
        detour = np.where((ahead > 0.3) | (distance < _TOUCHING_MM), distance * (2.5 - 1.5 * ahead), np.inf)
        for piece in np.unique(lumen.pieces[rows[np.isfinite(detour)]]):
            best = np.where(lumen.pieces[rows] == piece, detour, np.inf).argmin()
            gaps.append(_Gap(detour[best], tip, rows[best]))
    return sorted(gaps)


def _route(
    scan: Volume, aorta_hu: float, presegmentation: Presegmentation, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Voxel indices of the minimal path between two `ends`, and from 0 to 1 how much each looks like an artery."""
    low, high = np.maximum(ends.min(0) - 8, 0), ends.max(0) + 9
    lumen, tissue = presegmentation.lumen.crop(low, high), presegmentation.tissue.crop(low, high).values.numpy()
    brightness = (scan.resampled(lumen.affine, lumen.shape).values.numpy() / aorta_hu).clip(0, None)
    ridge = (
        gaussian_filter(brightness.clip(0, 1), 0.8) - gaussian_filter(brightness.clip(0, 1), 2.5)
    ) / _RIDGE_CONTRAST
    contrast = np.maximum(ridge, (brightness - 0.5) / 0.3).clip(0, 1)
    # A chamber is bright too, but far wider than any artery. A vein or calcium is crossed only as a last resort.
    pool = tissue == Tissue.POOL
    contrast[pool & binary_dilation(binary_erosion(pool, iterations=5, border_value=1), iterations=8)] = 0
    contrast[(tissue == Tissue.VEIN) | (brightness > 1.6)] *= 0.4
    evidence = np.maximum(np.sqrt(lumen.values.numpy() / 128), contrast).clip(0, 1)
    path = np.array(route_through_array(1 / (evidence + 0.1), *(ends - low))[0])[1:-1]
    return path + low, evidence[tuple(path.T)]


def _vein_beside(piece: Voxels, tissue: Volume) -> float:
    """Voxels called vein within 1 mm of `piece`, for each voxel of its own."""
    near = piece.dilated(np.array([2, 2, 2])).index
    return float((tissue.values.numpy()[tuple(near[tissue.holds(near)].T)] == Tissue.VEIN).sum() / len(piece))


def grow_from(
    scan: Volume, aorta_hu: float, presegmentation: Presegmentation, starts_ras: np.ndarray
) -> tuple[Voxels, np.ndarray]:
    """The lumen that can be reached from `starts_ras`, and for each of its voxels whether it is part of a bridge.

    The longer the piece beyond a gap, the longer and fainter the gap may be.
    """
    lumen = presegmentation.mask
    reached = set(lumen.pieces_near(starts_ras))
    gaps, bridges = _gaps(presegmentation, np.append(presegmentation.sizeable, list(reached))), []
    while gap := next(
        (g for g in gaps if (lumen.pieces[g.tip] in reached) != (lumen.pieces[g.target] in reached)), None
    ):
        gaps.remove(gap)
        (piece,) = set(lumen.pieces[[gap.tip, gap.target]]) - reached
        rows = lumen.pieces == piece
        span_mm = float(np.linalg.norm(np.ptp(lumen.points_ras[rows], axis=0)))
        wide = np.quantile(lumen.depths_mm[rows], 0.98) > WIDE_RADIUS_MM
        major = span_mm > (_MAJOR_SPAN_MM if wide else _LONG_SPAN_MM)
        most_vein = np.inf if gap.detour_mm < _CRACK_MM else _MOST_VEIN_MAJOR if major else _MOST_VEIN_MINOR
        if gap.detour_mm > 4 + 0.6 * span_mm or _vein_beside(lumen[rows], presegmentation.tissue) > most_vein:
            continue
        path, evidence = _route(scan, aorta_hu, presegmentation, lumen.index[[gap.tip, gap.target]])
        unseen_mm = (1 - evidence).sum() * WORKING_MM
        if evidence.mean() >= _LEAST_EVIDENCE and unseen_mm <= min(1.5 + 0.06 * span_mm, 4.5):
            bridges.append(path)
            reached.add(piece)
    joined = lumen[np.isin(lumen.pieces, list(reached))]
    grown = Voxels(np.vstack([joined.index, *bridges]), lumen.affine)
    return grown, joined.rows(grown.index) < 0
