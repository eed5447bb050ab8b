"""The way back: from lumen drawn in frames to a mask on the scan's grid."""

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree
from torch import Tensor

from corotree.transforms.centerline.tree import NODE_MM, CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.frames.cut import FRAME_PIXELS, OFFSETS_MM, PIXEL_MM
from corotree.transforms.volume.labels import to_mask
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

_NEAREST_FRAMES = 6
_BLEND_MM = 0.6 * NODE_MM  # neighbouring frames mix over about this much, which keeps the wall smooth
_OVERHANG_MM = 1.0  # how far past the last frame a vessel still reaches


def _blend(lumen: np.ndarray, tree: CenterlineTree, points_ras: np.ndarray) -> np.ndarray:
    """What the nearest frames say about each point, weighted by how near their planes pass."""
    nearest = np.arange(min(_NEAREST_FRAMES, len(tree))) + 1
    nodes = KDTree(tree.points_ras).query(points_ras, k=nearest, workers=-1)[1]
    row, column, along = np.einsum("pkij,pkj->ipk", tree.axes[nodes], points_ras[:, None] - tree.points_ras[nodes])
    pixel = [nodes, row / PIXEL_MM + FRAME_PIXELS // 2, column / PIXEL_MM + FRAME_PIXELS // 2]
    weights = np.exp(-0.5 * (np.minimum(np.abs(along), 2 * _OVERHANG_MM) / _BLEND_MM) ** 2)
    blended = (weights * map_coordinates(lumen, pixel, order=1)).sum(1) / weights.sum(1)
    return blended * (np.abs(along).min(1) < _OVERHANG_MM)


def _thread(tree: CenterlineTree, like: Volume) -> np.ndarray:
    """Indices of the voxels that the centerline passes through."""
    starts, ends = like.to_index(tree.points_ras), like.to_index(tree.points_ras[tree.parent_or_self])
    shares = np.linspace(0, 1, int(np.abs(ends - starts).max()) + 2)[:, None, None]
    return np.rint(starts + shares * (ends - starts)).reshape(-1, 3).astype(int)


def paste_frames(lumen: Tensor, tree: CenterlineTree, like: Volume) -> Volume:
    """A uint8 mask on the grid of `like`, from lumen probabilities (N, 1, 41, 41).

    It holds the whole centerline, so a tight stenosis cannot cut a tree in two, and nothing detached from it.
    """
    frames = lumen[:, 0].float().numpy()
    node, row, column = np.nonzero(frames > 0.35)
    drawn = (
        tree.points_ras[node]
        + OFFSETS_MM[row, None] * tree.axes[node, 0]
        + OFFSETS_MM[column, None] * tree.axes[node, 1]
    )
    near = Voxels(np.rint(like.to_index(drawn)).astype(int), like.affine)
    near = near.dilated(np.ceil(0.7 * NODE_MM / like.spacing_mm).astype(int))
    thread = _thread(tree, like)
    index = np.vstack([near.index[_blend(frames, tree, near.points_ras) >= 0.5], thread])
    filled = Voxels(index[like.holds(index)], like.affine)
    if not len(filled):
        raise InputError("the tree lies outside the grid that its frames are to be put on")
    rows = filled.rows(thread)
    return to_mask(filled[np.isin(filled.pieces, filled.pieces[rows[rows >= 0]])], like)
