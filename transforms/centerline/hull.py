"""The heart's surface as the convex hull of its arteries, and whether a loose piece of vessel lies on it."""

import numpy as np
from scipy.spatial import ConvexHull

from corotree.transforms.centerline.pieces import Pieces

_DEEPEST_MM, _FARTHEST_MM = 12.0, 45.0  # inside and outside the hull of the tree
_OUT_MM, _OUT_SHARE = 5.0, 0.6
_BURIED_MM = 3.0


def _outside_mm(points: np.ndarray, hull_of: np.ndarray) -> np.ndarray:
    """How far each point lies outside the convex hull of others; negative inside it."""
    solid = np.vstack([hull_of, hull_of[0] + 0.01 * np.eye(3)])  # a speck or a flat stub has no hull of its own
    planes = ConvexHull(solid, qhull_options="QJ").equations
    return (points @ planes[:, :3].T + planes[:, 3]).max(1)


def _thinned(points: np.ndarray, most: int) -> np.ndarray:
    return points[:: 1 + len(points) // most]


def burial_mm(points_ras: np.ndarray, tree_ras: np.ndarray) -> float:
    """How much deeper a tree would lie under the surface that holds it, if that had to hold these points too.

    All coronaries lie on one rounded surface, so a piece of one buries nothing. A vessel off the heart does.
    """
    points, tree = _thinned(points_ras, 200), _thinned(tree_ras, 1500)
    return float(np.quantile(_outside_mm(tree, tree) - _outside_mm(tree, np.vstack([tree, points])), 0.98))


def lies_on_the_heart(pieces: Pieces, piece: int, tree_ras: np.ndarray) -> bool:
    """Whether a piece fills a bare part of the tree's surface. The longer it is, the farther out that may lie."""
    points = pieces.points_ras(piece)
    outside_mm = np.median(_outside_mm(_thinned(points, 200), _thinned(tree_ras, 1500)))
    near = -_DEEPEST_MM < outside_mm < min(_OUT_MM + _OUT_SHARE * pieces.span_mm(piece), _FARTHEST_MM)
    return bool(near and not pieces.runs_down_the_chest_wall(piece) and burial_mm(points, tree_ras) < _BURIED_MM)
