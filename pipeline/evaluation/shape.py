"""A binary mask, with what the metrics need to know about it. Each part is computed once, and never on a whole scan."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.volume.labels import MOST_VOXELS, labelled_voxels, regridded, to_mask
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

_STEPS = np.eye(3, dtype=int)
_SPECK_MM = 2.0  # a piece no longer than this has no centerline
_ERASED_MM = 8.0  # thinning shortens a blunt or flat end by less than this


def _box(index: np.ndarray, affine: np.ndarray, margin: int) -> tuple[np.ndarray, Volume]:
    """The first index of a box round `index`, and its grid, which takes no memory."""
    low, high = index.min(0) - margin, index.max(0) + margin + 1
    return low, Volume(torch.zeros(()).expand(*(high - low).tolist()), affine @ from_matvec(np.eye(3), low))


def on_lattice(voxels: Voxels, affine: np.ndarray) -> Voxels:
    """`voxels` in the indices of `affine`. That grid has no edge here, so a cropped label hides no false vessel."""
    mapping = np.linalg.solve(affine, voxels.affine)
    if len(voxels) * abs(np.linalg.det(mapping)) > MOST_VOXELS:
        raise InputError(f"the mask would fill over {MOST_VOXELS:,} of the label's voxels; check both headers' units")
    if not len(voxels):
        return Voxels(voxels.index, affine)
    margin = int(np.abs(mapping[:3, :3]).sum(1).max()) + 1
    low, box = _box(np.rint(apply_affine(mapping, voxels.index)).astype(int), affine, margin)
    return Voxels(regridded(voxels, box).index + low, affine)


class Shape:
    def __init__(self, voxels: Voxels) -> None:
        self.voxels = voxels

    @classmethod
    def of(cls, mask: "Shape | Volume") -> "Shape":
        """The voxels above zero."""
        if isinstance(mask, Shape):
            return mask
        ones = Volume((mask.values > 0).view(torch.uint8), mask.affine)
        return cls(labelled_voxels(ones) if ones.values.numpy().any() else Voxels(np.empty((0, 3), int), mask.affine))

    def __len__(self) -> int:
        return len(self.voxels)

    def holds(self, index: np.ndarray) -> np.ndarray:
        return self.voxels.rows(index) >= 0 if len(self) else np.zeros(len(index), bool)

    @cached_property
    def volume(self) -> Volume:
        """As zeros and ones, in a box round it."""
        low, box = _box(self.voxels.index, self.voxels.affine, 1)
        return to_mask(Voxels(self.voxels.index - low, box.affine), box)

    @cached_property
    def _pieces(self) -> list[np.ndarray]:
        """The indices of each connected piece."""
        pieces = self.voxels.pieces
        return np.split(self.voxels.index[np.argsort(pieces, kind="stable")], np.bincount(pieces).cumsum()[:-1])

    def _crops(self, least_voxels: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each piece alone in a box with an empty rim, and the box's first index."""
        for index in self._pieces:
            if len(index) >= least_voxels:
                low = index.min(0) - 1
                crop = np.zeros(index.max(0) + 2 - low, bool)
                crop[tuple((index - low).T)] = True
                yield crop, low

    @cached_property
    def surface(self) -> Voxels:
        """The voxels with a face that is not shared."""
        return self.voxels[~np.all([self.holds(self.voxels.index + step) for step in (*_STEPS, *-_STEPS)], 0)]

    @cached_property
    def thinned(self) -> Voxels:
        """scikit-image's skeleton."""
        lines = [np.argwhere(skeletonize(crop)) + low for crop, low in self._crops(2)]
        return Voxels(np.vstack(lines + [index for index in self._pieces if len(index) == 1]), self.voxels.affine)

    @cached_property
    def skeleton(self) -> Voxels:
        """Thinning erases a straight vessel of even width, so there the centerline fills in."""
        thinned = self.thinned
        if not self.tree:
            return thinned if len(thinned) else self.voxels
        nodes = self.tree.points_ras
        gap_mm = thinned.search.query(nodes)[0]
        erased = KDTree(nodes[gap_mm > self.tree.radius_mm + _ERASED_MM]).query(nodes)[0] < 2 * _ERASED_MM
        missing = erased & (gap_mm > self.voxels.spacing_mm.max())
        between = (nodes + nodes[self.tree.parent_or_self]) / 2
        rows = self.voxels.rows_at(np.hstack([nodes, between])[missing].reshape(-1, 3))
        return Voxels(np.vstack([thinned.index, self.voxels.index[rows[rows >= 0]]]), thinned.affine)

    @cached_property
    def betti(self) -> tuple[int, int]:
        """How many pieces and loops it has. Voxels that share a corner are joined."""
        if not len(self):
            return 0, 0
        cells = [(self.voxels, -1)]  # the two ends of cubes along an axis are faces, those of faces edges, and so on
        for step in _STEPS:
            cells += [(Voxels(np.vstack([of.index, of.index + step]), of.affine), -sign) for of, sign in cells]
        euler = sum(sign * len(of) for of, sign in cells)
        cavities = sum(ndimage.label(~crop)[1] - 1 for crop, _ in self._crops(6))
        return len(self._pieces), len(self._pieces) + cavities - euler

    @cached_property
    def tree(self) -> CenterlineTree | None:
        """Its centerlines, as `corotree centerline` traces them. None if it holds only specks and blobs."""
        spacing_mm = self.voxels.spacing_mm
        long = np.array([len(i) > 1 and np.linalg.norm(np.ptp(i, 0) * spacing_mm) > _SPECK_MM for i in self._pieces])
        try:
            return (
                trace_tree(self.voxels if long.all() else self.voxels[long[self.voxels.pieces]]) if long.any() else None
            )
        except InputError:
            return None
