"""Tell a loose piece of coronary artery from the other vessels that the U-Net calls lumen."""

import numpy as np
from scipy.spatial import ConvexHull

from corotree.transforms.centerline.pieces import WIDE_RADIUS_MM
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.voxels import Voxels

_LONG_WIDE_MM, _LONG_THIN_MM = 28.0, 50.0  # a shorter piece is too often a vein, or hardly matters
_MOST_VEIN = 0.15
_OFF_HEART_MM = 12.0
_BURIED_MM = 4.0


def vein_beside(presegmentation: Presegmentation, piece: int) -> float:
    """Voxels called vein within 1 mm of a piece, for each voxel of its own."""
    tissue, own = presegmentation.tissue, presegmentation.mask[presegmentation.pieces.rows(piece)]
    near = own.dilated(np.array([2, 2, 2])).index
    return float((tissue.values.numpy()[tuple(near[tissue.holds(near)].T)] == Tissue.VEIN).sum() / len(own))


def _outside_mm(points: np.ndarray, hull_of: np.ndarray) -> np.ndarray:
    """How far each point lies outside the convex hull of others; negative inside it."""
    planes = ConvexHull(hull_of, qhull_options="QJ").equations
    return (points @ planes[:, :3].T + planes[:, 3]).max(1)


def lies_on_the_heart(points_ras: np.ndarray, tree_ras: np.ndarray) -> bool:
    """All coronaries lie on one rounded surface. A vessel off the heart lies outside it, and would bury part of it."""
    points, tree = points_ras[:: 1 + len(points_ras) // 200], tree_ras[:: 1 + len(tree_ras) // 1500]
    before_mm, after_mm = _outside_mm(tree, tree), _outside_mm(tree, np.vstack([tree, points]))
    outside_mm = _outside_mm(points, tree)
    near = np.quantile(outside_mm, 0.1) < _OFF_HEART_MM and np.median(outside_mm) > -_OFF_HEART_MM
    return bool(near and np.quantile(before_mm - after_mm, 0.9) < _BURIED_MM)


def detached_pieces(presegmentation: Presegmentation, joined: Voxels) -> list[int]:
    """The long pieces of artery on the heart that are no part of `joined`."""
    mask, pieces, found = presegmentation.mask, presegmentation.pieces, []
    for piece in np.flatnonzero(pieces.sizeable).tolist():
        rows, points = pieces.rows(piece), pieces.points_ras(piece)
        wide = np.quantile(mask.depths_mm[rows], 0.95) > WIDE_RADIUS_MM
        if pieces.span_mm(piece) < (_LONG_WIDE_MM if wide else _LONG_THIN_MM) or joined.rows(mask.index[rows[0]]) >= 0:
            continue
        if vein_beside(presegmentation, piece) > _MOST_VEIN or pieces.runs_down_the_chest_wall(piece):
            continue
        if lies_on_the_heart(points, joined.points_ras):
            found.append(piece)
    return found
