"""Sparse masks: a coronary tree fills a thousandth of its scan, so it is held as a list of voxels."""

from functools import cached_property
from itertools import product

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

NEIGHBOURS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
_FACES = NEIGHBOURS[np.abs(NEIGHBOURS).sum(1) == 1]
_SHIFTS = np.array([42, 21, 0])
_PLACES = 1 << _SHIFTS  # packs an index into one sortable integer
_BIAS = 1 << 19


class Voxels:
    """Distinct voxel indices (N, 3) in sorted order, with the affine that places them in RAS mm."""

    def __init__(self, index: np.ndarray, affine: np.ndarray) -> None:
        keys = np.sort((index + _BIAS) @ _PLACES)
        self._keys = keys[np.diff(keys, prepend=-1) > 0]
        self.index = np.column_stack([(self._keys >> shift & (1 << 21) - 1) - _BIAS for shift in _SHIFTS])
        self.affine = affine

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray) -> "Voxels":
        return Voxels(self.index[rows], self.affine)

    @property
    def spacing_mm(self) -> np.ndarray:
        return voxel_sizes(self.affine)

    @cached_property
    def points_ras(self) -> np.ndarray:
        return apply_affine(self.affine, self.index)

    @cached_property
    def search(self) -> KDTree:
        return KDTree(self.points_ras)

    def to_index(self, points_ras: np.ndarray) -> np.ndarray:
        return apply_affine(np.linalg.inv(self.affine), points_ras)

    def rows(self, index: np.ndarray) -> np.ndarray:
        """Where each index (..., 3) stands in this set, or -1."""
        return self._find((index + _BIAS) @ _PLACES)

    def rows_at(self, points_ras: np.ndarray) -> np.ndarray:
        return self.rows(np.rint(self.to_index(points_ras)).astype(int))

    def _find(self, keys: np.ndarray) -> np.ndarray:
        rows = np.searchsorted(self._keys, keys).clip(max=len(self) - 1)
        return np.where(self._keys[rows] == keys, rows, -1)

    def dilated(self, steps: np.ndarray) -> "Voxels":
        """Grown by a box that reaches `steps` voxels along each axis."""
        grown = self
        for direction, reach in zip(np.eye(3, dtype=int), steps, strict=True):
            offsets = np.arange(-reach, reach + 1)[:, None, None] * direction
            grown = Voxels((grown.index + offsets).reshape(-1, 3), self.affine)
        return grown

    @cached_property
    def edges(self) -> np.ndarray:
        """Row pairs (2, E) of voxels that touch by a face, an edge or a corner; each pair once."""
        pairs = []
        for step in NEIGHBOURS[:13] @ _PLACES:
            rows = self._find(self._keys + step)
            pairs.append(np.stack([np.flatnonzero(rows >= 0), rows[rows >= 0]]).astype(np.int32))
        return np.concatenate(pairs, 1)

    @cached_property
    def pieces(self) -> np.ndarray:
        """The number of each voxel's connected piece."""
        graph = coo_array((np.ones(self.edges.shape[1], bool), tuple(self.edges)), shape=(len(self), len(self)))
        return connected_components(graph, directed=False)[1]

    def pieces_near(self, points_ras: np.ndarray) -> np.ndarray:
        """The number of the piece nearest to each point."""
        return self.pieces[self.search.query(points_ras)[1]]

    @cached_property
    def _outside(self) -> KDTree:
        shell = [self.index[self._find(self._keys + face @ _PLACES) < 0] + face for face in _FACES]
        return Voxels(np.concatenate(shell), self.affine).search

    @cached_property
    def depths_mm(self) -> np.ndarray:
        """Each voxel's own `depth_mm`."""
        return self.depth_mm(self.points_ras)

    def depth_mm(self, points_ras: np.ndarray) -> np.ndarray:
        """Distance to the nearest voxel centre outside the mask: on a vessel's axis, about its radius."""
        return self._outside.query(points_ras, workers=-1 if len(points_ras) > 5000 else 1)[0]
