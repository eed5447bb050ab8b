"""The free ends of the vessels in a mask."""

import numpy as np
from scipy.spatial import KDTree

from corotree.transforms.centerline.paths import Branch, find_branches
from corotree.transforms.centerline.polyline import unit
from corotree.transforms.volume.voxels import Voxels

END_MM = 6.0  # how much of a vessel counts as its end
_HEIGHT_MM = 250.0  # between ends of like width the higher wins: coronaries and airways run downward


def _best_of_each(pieces: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each distinct piece, in order, where its highest score stands."""
    ranked = np.argsort(-scores, kind="stable")
    return ranked[np.unique(pieces[ranked], return_index=True)[1]]


def rootless_branches(mask: Voxels, pieces: np.ndarray) -> list[Branch]:
    """The branches of `pieces` from some outlying voxel of each, stubs included, since an ostium may be only a stub."""
    points, depth_mm = mask.points_ras, mask.depths_mm
    from_deepest = np.linalg.norm(points - points[_best_of_each(mask.pieces, depth_mm)][mask.pieces], axis=1)
    return find_branches(mask, _best_of_each(mask.pieces, from_deepest + 2 * depth_mm)[pieces], spur_radii=0.8)


def inward_lines(branches: list[Branch]) -> list[np.ndarray]:
    """For each free end, the rows of its branch, from the tip inward."""
    return [branch.rows[::-1] for branch in branches] + [branch.rows for branch in branches if branch.parent < 0]


def tails(mask: Voxels, branches: list[Branch]) -> list[np.ndarray]:
    """The last few millimetres of each of those lines."""
    points = mask.points_ras
    return [rows[np.linalg.norm(points[rows] - points[rows[0]], axis=1) < END_MM] for rows in inward_lines(branches)]


def heading(mask: Voxels, tail: np.ndarray) -> np.ndarray:
    """The direction in which a free end points."""
    return unit(mask.points_ras[tail[0]] - mask.points_ras[tail].mean(0))


def widest_ends(mask: Voxels, pieces: np.ndarray) -> np.ndarray:
    """For each of `pieces` that is more than a speck, the row of its widest end: a tree is thickest where it begins."""
    points, depth_mm, branches = mask.points_ras, mask.depths_mm, rootless_branches(mask, pieces)
    if not branches:
        return np.empty(0, int)
    traced, ends = np.concatenate([branch.rows for branch in branches]), tails(mask, branches)
    off_rim = np.array([rows[(depth_mm[rows] >= 0.6 * depth_mm[rows].max()).argmax()] for rows in ends])
    # The end itself tells a trunk from a twig beside it; its surroundings tell a trunk from a blunt distal tip.
    near = KDTree(points[traced]).query_ball_point(points[off_rim], 3 * END_MM)
    width = np.add([depth_mm[rows].mean() for rows in ends], [depth_mm[traced[rows]].max() for rows in near])
    return off_rim[_best_of_each(mask.pieces[off_rim], np.log(width) + points[off_rim, 2] / _HEIGHT_MM)]
