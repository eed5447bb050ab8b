"""From a mask to a smooth, sub-voxel centerline tree."""

from collections.abc import Callable

import numpy as np
from nibabel.affines import apply_affine
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from corotree.transforms.centerline.ends import widest_ends
from corotree.transforms.centerline.itk_solver import itk_path
from corotree.transforms.centerline.paths import Branch, find_branches
from corotree.transforms.centerline.polyline import arc_length, resample, smooth, unit
from corotree.transforms.centerline.tree import NODE_MM, CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.volume.voxels import Voxels

_FARTHEST_ROOT_MM = 10.0


def _dijkstra_path(mask: Voxels, branch: Branch) -> np.ndarray:
    return mask.points_ras[branch.rows]


SOLVERS: dict[str, Callable[[Voxels, Branch], np.ndarray]] = {"dijkstra": _dijkstra_path, "itk": itk_path}


def _pull_inside(mask: Voxels, points: np.ndarray) -> np.ndarray:
    """Move each point that is outside the mask just into the nearest voxel."""
    voxel = mask.index[mask.search.query(points)[1]]
    pulled = apply_affine(mask.affine, mask.to_index(points).clip(voxel - 0.45, voxel + 0.45))
    return np.where(mask.rows_at(points)[:, None] < 0, pulled, points)


def _centre(mask: Voxels, line: np.ndarray, around: np.ndarray, *, hold_start: bool) -> np.ndarray:
    """Smooth a path and move it, across its own direction, to the centroid of the voxels round it."""
    voxels, line = mask.points_ras[around], resample(line, NODE_MM)
    radius = gaussian_filter1d(mask.depth_mm(line), 3, mode="nearest")
    # Work in steps that grow with the radius: finer steps would let a wide vessel's line curl up.
    steps = arc_length(line[:2])[1] * np.cumsum(1 / np.maximum(NODE_MM, 0.45 * radius))
    wanted = np.linspace(steps[0], steps[-1], max(3, round(steps[-1] - steps[0]) + 1))
    *columns, radius = (np.interp(wanted, steps, column) for column in (*line.T, radius))
    line = smooth(np.column_stack(columns), 1.5)
    for _ in range(2):
        distance, node = KDTree(line).query(voxels)
        own = distance < 1.3 * radius[node] + mask.spacing_mm.mean()
        offsets = np.column_stack([voxels - line[node], np.ones(len(node))])[own]
        sums = gaussian_filter1d(
            np.column_stack([np.bincount(node[own], c, len(line)) for c in offsets.T]), 1.5, axis=0
        )
        shift, tangents = sums[:, :3] / np.maximum(sums[:, 3:], 1e-6), unit(np.gradient(line, axis=0))
        shift -= (shift * tangents).sum(1, keepdims=True) * tangents
        if hold_start:
            shift *= np.minimum(arc_length(line) / (2 * radius[0]), 1)[:, None]
        line = smooth(line + shift, 1.2)
    line = smooth(_pull_inside(mask, resample(line, NODE_MM)), 0.8)
    return _pull_inside(mask, resample(line, NODE_MM))


def trace_tree(mask: Voxels, roots_ras: np.ndarray | None = None, *, solver: str = "dijkstra") -> CenterlineTree:
    """The centerline tree of each piece of `mask`, rooted nearest to `roots_ras` (N, 3) or else at its widest end."""
    if solver not in SOLVERS:
        raise InputError(f"unknown solver {solver!r}; expected one of {', '.join(SOLVERS)}")
    away_mm, roots = mask.search.query(np.empty((0, 3)) if roots_ras is None else roots_ras)
    if (away_mm > _FARTHEST_ROOT_MM).any():
        raise InputError(f"a root lies {away_mm.max():.0f} mm from the mask; give it in RAS millimetres, on the vessel")
    rootless = np.setdiff1d(mask.pieces, mask.pieces[roots])
    if len(rootless):
        roots = np.append(roots, widest_ends(mask, rootless))

    lines: list[np.ndarray] = []
    nodes: list[np.ndarray] = []  # each line's node numbers; a side branch begins on a node of its parent
    parents, count = [], 0
    for branch in find_branches(mask, roots):
        line, origin = SOLVERS[solver](mask, branch), -1
        if branch.parent >= 0:
            joint = np.linalg.norm(lines[branch.parent] - line[0], axis=1).argmin()
            line, origin = np.vstack([lines[branch.parent][joint], line[1:]]), nodes[branch.parent][joint]
        line = _centre(mask, line, branch.around, hold_start=origin >= 0)[int(origin >= 0) :]
        lines.append(line)
        nodes.append(count + np.arange(len(line)))
        parents.append(np.append(origin, nodes[-1][:-1]))
        count += len(line)
    if not lines:
        raise InputError("the mask holds only specks or blobs; expected a vessel several times as long as it is wide")
    return CenterlineTree.build(np.vstack(lines), np.concatenate(parents), mask.depth_mm(np.vstack(lines)))
