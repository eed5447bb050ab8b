"""From a mask to a smooth, sub-voxel centerline tree."""

from collections.abc import Callable

import numpy as np
from nibabel.affines import apply_affine
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from corotree.transforms.centerline.itk_solver import itk_path
from corotree.transforms.centerline.paths import Branch, find_branches
from corotree.transforms.centerline.polyline import resample, smooth, unit
from corotree.transforms.centerline.tree import NODE_MM, CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.volume.voxels import Voxels

SPUR_MM = 2.0
_END_MM = 6.0  # how much of a vessel's end is measured to find the widest
_FARTHEST_ROOT_MM = 10.0


def _dijkstra_path(mask: Voxels, depth_mm: np.ndarray, branch: Branch) -> np.ndarray:
    return mask.points_ras[branch.rows]


SOLVERS: dict[str, Callable[[Voxels, np.ndarray, Branch], np.ndarray]] = {"dijkstra": _dijkstra_path, "itk": itk_path}


def _pull_inside(mask: Voxels, points: np.ndarray) -> np.ndarray:
    """Move each point that is outside the mask just into the nearest voxel."""
    voxel = mask.index[mask.search.query(points)[1]]
    pulled = apply_affine(mask.affine, mask.to_index(points).clip(voxel - 0.45, voxel + 0.45))
    return np.where(mask.rows_at(points)[:, None] < 0, pulled, points)


def _centre(mask: Voxels, line: np.ndarray, around: np.ndarray, *, hold_start: bool) -> np.ndarray:
    """Smooth a path and move it, across its own direction, to the centroid of the voxels round it."""
    voxels = mask.points_ras[around]
    line = smooth(resample(line, NODE_MM), 2.0)
    for _ in range(2):
        distance, node = KDTree(line).query(voxels)
        depth = gaussian_filter1d(mask.depth_mm(line), 3, mode="nearest")
        own = distance < 1.3 * depth[node] + mask.spacing_mm.mean()
        offsets = np.column_stack([voxels - line[node], np.ones(len(node))])[own]
        sums = gaussian_filter1d(np.column_stack([np.bincount(node[own], c, len(line)) for c in offsets.T]), 1.5, axis=0)
        shift, tangents = sums[:, :3] / np.maximum(sums[:, 3:], 1e-6), unit(np.gradient(line, axis=0))
        shift -= (shift * tangents).sum(1, keepdims=True) * tangents
        if hold_start:
            shift *= np.minimum(np.arange(len(line)) * NODE_MM / (2 * depth[0]), 1)[:, None]
        line = smooth(line + shift, 1.2)
    line = resample(smooth(_pull_inside(mask, line), 0.8), NODE_MM)
    return _pull_inside(mask, line)


def _widest_ends(mask: Voxels, depth_mm: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """For each piece, the row of the vessel end that is widest: a tree is thickest where it begins."""
    by_depth = np.argsort(-depth_mm, kind="stable")
    deepest = by_depth[np.unique(mask.pieces[by_depth], return_index=True)[1]][pieces]
    widest = {int(mask.pieces[row]): (0.0, row) for row in deepest}
    branches = find_branches(mask, depth_mm, deepest, spur_mm=SPUR_MM)
    for branch in branches:
        points, piece = mask.points_ras[branch.rows], int(mask.pieces[branch.rows[0]])
        width = np.median(depth_mm[branch.rows][np.linalg.norm(points - points[-1], axis=1) < _END_MM])
        widest[piece] = max(widest[piece], (width, branch.rows[-1]))
    for row in deepest:  # the deepest voxel may itself be an end, with no branch behind it
        leaving = [b for b in branches if mask.pieces[b.rows[0]] == mask.pieces[row]]
        if sum(np.linalg.norm(mask.points_ras[b.rows[0]] - mask.points_ras[row]) < 2 * depth_mm[row] for b in leaving) == 1:
            widest[int(mask.pieces[row])] = (depth_mm[row], row)
    return np.array([row for _, row in widest.values()], int)


def trace_tree(mask: Voxels, roots_ras: np.ndarray | None = None, *, solver: str = "dijkstra") -> CenterlineTree:
    """The centerline tree of each piece of `mask`, rooted nearest to `roots_ras` (N, 3) or else at its widest end."""
    if solver not in SOLVERS:
        raise InputError(f"unknown solver {solver!r}; expected one of {', '.join(SOLVERS)}")
    depth_mm = mask.depth_mm(mask.points_ras)
    away_mm, roots = mask.search.query(np.empty((0, 3)) if roots_ras is None else roots_ras)
    if (away_mm > _FARTHEST_ROOT_MM).any():
        raise InputError(f"a root lies {away_mm.max():.0f} mm from the mask; give it in RAS millimetres, on the vessel")
    rootless = np.setdiff1d(mask.pieces, mask.pieces[roots])
    if len(rootless):
        roots = np.append(roots, _widest_ends(mask, depth_mm, rootless))

    lines: list[np.ndarray] = []
    nodes: list[np.ndarray] = []  # each line's node numbers; a side branch begins on a node of its parent
    parents, count = [], 0
    for branch in find_branches(mask, depth_mm, roots, spur_mm=SPUR_MM):
        line, origin = SOLVERS[solver](mask, depth_mm, branch), -1
        if branch.parent >= 0:
            joint = np.linalg.norm(lines[branch.parent] - line[0], axis=1).argmin()
            line, origin = np.vstack([lines[branch.parent][joint], line[1:]]), nodes[branch.parent][joint]
        line = _centre(mask, line, branch.around, hold_start=origin >= 0)[int(origin >= 0) :]
        lines.append(line)
        nodes.append(count + np.arange(len(line)))
        parents.append(np.append(origin, nodes[-1][:-1]))
        count += len(line)
    if not lines:
        raise InputError(f"the mask holds only specks; expected a vessel longer than {SPUR_MM:g} mm")
    return CenterlineTree.build(np.vstack(lines), np.concatenate(parents), mask.depth_mm(np.vstack(lines)))
