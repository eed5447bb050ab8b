"""Minimal paths through a mask, at voxel resolution: which branches there are, and where they join."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from corotree.transforms.volume.voxels import Voxels

_CORE = 0.6  # radii: a path this near a traced one has joined it
_COVER, _COVER_MM = 1.25, 0.8  # voxels within so many radii, plus so many mm, of a traced path belong to it


@dataclass(frozen=True)
class Branch:
    """A path of voxel rows that leaves branch number `parent`, or a root if that is -1, and the voxels round it."""

    rows: np.ndarray
    parent: int
    around: np.ndarray


def speed(depth_mm: np.ndarray) -> np.ndarray:
    """How fast a front moves: fastest far from the wall, which draws minimal paths to the axis."""
    return depth_mm**3


def _path_lengths(points: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Length of each voxel's path from its root, by pointer doubling."""
    ancestor = np.where(previous < 0, np.arange(len(previous)), previous)
    length = np.linalg.norm(points - points[ancestor], axis=1)
    while (ancestor != ancestor[ancestor]).any():
        length, ancestor = length + length[ancestor], ancestor[ancestor]
    return length


def _within(mask: Voxels, rows: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
    return np.unique(np.concatenate(mask.search.query_ball_point(mask.points_ras[rows], radii_mm, return_sorted=False)))


def find_branches(mask: Voxels, depth_mm: np.ndarray, roots: np.ndarray, *, spur_mm: float) -> list[Branch]:
    """Cover the pieces that hold `roots` with minimal paths, longest first.

    One front spreads from the roots, so each voxel has one way home and loops break where the front meets itself.
    A branch that stands out less than `spur_mm` from the wall of its parent is left out.
    """
    points, (first, second), slowness = mask.points_ras, mask.edges, 1 / speed(depth_mm)
    cost = np.linalg.norm(points[first] - points[second], axis=1) * (slowness[first] + slowness[second]) / 2
    graph = csr_array((cost, (first, second)), shape=(len(mask), len(mask)))
    arrival, previous, _ = dijkstra(graph, directed=False, indices=roots, min_only=True, return_predecessors=True)
    # Of two voxels about as far along, the one nearer the axis is the better tip.
    reach = _path_lengths(points, previous) + 1.5 * depth_mm
    covered, owner = ~np.isfinite(arrival), np.full(len(mask), -1)
    branches: list[Branch] = []
    for tip in np.argsort(-reach, kind="stable").tolist():
        if covered[tip]:
            continue
        path = [tip]
        while owner[path[-1]] < 0 and previous[path[-1]] >= 0:
            path.append(previous[path[-1]])
        rows, parent = np.array(path[::-1]), int(owner[path[-1]])
        around = _within(mask, rows, _COVER * depth_mm[rows] + _COVER_MM)
        around = around[mask.pieces[around] == mask.pieces[tip]]
        covered[around] = True
        wall_mm = 0.0 if parent < 0 else float(depth_mm[branches[parent].rows][_nearest(points, branches[parent], rows)])
        if np.linalg.norm(points[rows] - points[rows[0]], axis=1).max() > 0.5 * wall_mm + spur_mm:
            core = _within(mask, rows, _CORE * depth_mm[rows])
            owner[core[owner[core] < 0]] = len(branches)
            branches.append(Branch(rows, parent, around))
    return branches


def _nearest(points: np.ndarray, parent: Branch, rows: np.ndarray) -> int:
    return int(np.linalg.norm(points[parent.rows] - points[rows[0]], axis=1).argmin())
