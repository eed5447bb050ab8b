"""Run the 3D U-Net over the whole heart, and beyond it wherever vessels from the aortic root lead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from corotree.transforms.centerline.hull import lies_on_the_heart
from corotree.transforms.centerline.pieces import Pieces
from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.steps import Steps, find_steps
from corotree.transforms.volume.tissue import WORKING_MM, Tissue, unet_channels
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

# Channels (1, 2, X, Y, Z) to logits (1, 4, X, Y, Z), or to those of the tile without its `MARGIN`.
Predictor = Callable[[Tensor], Tensor]

# Tiles are made of blocks as wide as the U-Net's coarsest voxel, so it reads a place the same way in any tile.
_BLOCK = MARGIN = 16
_MOST_TILE_VOXELS = 18_000_000  # about 1 GB of features
_REACH_MM = 175.0  # from the root: holds a dilated heart, whichever way the header turns it
_ROOT_MARGIN_MM = 12.0
_ONWARD_BLOCKS = 3  # how far to look on at once, where a vessel leaves what has been seen
_EDGE_MM = 4.0  # a vessel this near to what is unseen may go on there
_AHEAD_MM = np.array([8.0, 16])
_LONG_MM = 25.0
_LEAST_TREE_VOXELS = 500  # fewer do not show where the heart is


@dataclass(frozen=True)
class Presegmentation:
    """The U-Net's view on its working grid. Both volumes are zero where it did not run."""

    lumen: Volume  # probability, as uint8 from 0 to 255
    tissue: Volume  # `Tissue` classes
    voxels: np.ndarray  # (N, 3) indices of the lumen class
    steps: Steps = field(default_factory=Steps)  # between the scan's slabs

    @cached_property
    def mask(self) -> Voxels:
        """The lumen class as a sparse mask, kept so that its pieces are found once."""
        return Voxels(self.voxels, self.lumen.affine)

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.mask)


def classify(channels: Tensor, predictor: Predictor, margin: int = 0) -> tuple[Tensor, Tensor]:
    """Lumen probability from 0 to 255, and `Tissue` classes, of one tile without its `margin`."""
    logits = predictor(channels[None].contiguous(memory_format=torch.channels_last_3d))[0]
    keep = [slice(margin, -margin or None)] * 3 if logits.shape[1:] == channels.shape[1:] else []
    probability = logits[:, *keep].float().contiguous().softmax(0).cpu()
    lumen = (probability[Tissue.LUMEN] * 255).round().byte()
    tissue = torch.zeros_like(lumen)
    for kind in (Tissue.POOL, Tissue.VEIN):
        tissue.masked_fill_(probability[kind] > 0.5, kind)
    return lumen, tissue.masked_fill_(lumen > 127, Tissue.LUMEN)


def _working_grid(scan: Volume, root: AorticRoot) -> tuple[np.ndarray, np.ndarray]:
    """Affine and shape, in whole blocks. The blocks are fixed in the world, so cropping a scan does not move them."""
    upright, shape = scan.upright_grid(WORKING_MM)
    # Any voxel that all crops share will do. Many scans have their origin halfway between two, so avoid that tie.
    anchor = scan.to_ras(np.rint(scan.to_index(np.full(3, 0.0371))))
    blocks = from_matvec(upright[:3, :3] * _BLOCK, anchor)
    centre = apply_affine(np.linalg.inv(upright), root.centre_ras)
    ends = (centre + np.array([[-_REACH_MM], [_REACH_MM]]) / WORKING_MM).clip(0, shape - 1)
    low, high = np.floor(apply_affine(np.linalg.solve(blocks, upright), ends) + 1e-3).astype(int)
    return from_matvec(upright[:3, :3], apply_affine(blocks, low)), (high + 1 - low) * _BLOCK


def _tiles(low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A box of blocks, halved until each part is small enough. Large tiles waste the least work on margins."""
    if np.prod((high - low) * _BLOCK + 2 * MARGIN) <= _MOST_TILE_VOXELS:
        yield low, high
        return
    along, middle = np.arange(3) == (high - low).argmax(), (low + high) // 2
    yield from _tiles(low, np.where(along, middle, high))
    yield from _tiles(np.where(along, middle, low), high)


class _Survey:
    """What the U-Net has seen of a scan so far."""

    def __init__(self, scan: Volume, root: AorticRoot, predictor: Predictor) -> None:
        self.scan, self.root, self.predictor, self.steps = scan, root, predictor, find_steps(scan, root)
        affine, shape = _working_grid(scan, root)
        # numpy's zeros take no memory until they are written.
        self.lumen, self.tissue = (Volume(torch.from_numpy(np.zeros(shape, np.uint8)), affine) for _ in range(2))
        self.seen = np.zeros(shape // _BLOCK, bool)
        self.found = np.empty((0, 3), int)

    def blocks_at(self, points_ras: np.ndarray) -> np.ndarray:
        index, blocks = self.lumen.to_index(points_ras), np.zeros_like(self.seen)
        blocks[tuple(np.rint(index[self.lumen.holds(index)]).astype(int).T // _BLOCK)] = True
        return blocks

    def blocks_between(self, corners_ras: np.ndarray) -> np.ndarray:
        ends, blocks = np.sort(self.lumen.to_index(corners_ras), 0), np.zeros_like(self.seen)
        blocks[tuple(map(slice, *np.rint(ends / _BLOCK).clip(0).astype(int)))] = True
        return blocks

    def look(self, wanted: np.ndarray) -> None:
        for box in ndimage.find_objects(ndimage.label(wanted & ~self.seen)[0]):
            for low, high in _tiles(*np.array([(span.start, span.stop) for span in box]).T):
                self._classify(low * _BLOCK, high * _BLOCK)
            self.seen[box] = True

    def look_round(self, blocks: np.ndarray) -> None:
        self.look(ndimage.maximum_filter(blocks, 2 * _ONWARD_BLOCKS + 1))

    def _classify(self, low: np.ndarray, high: np.ndarray) -> None:
        affine = self.lumen.affine @ from_matvec(np.eye(3), low - MARGIN)
        tile = self.steps.levelled(self.scan.resampled(affine, high - low + 2 * MARGIN))
        channels = unet_channels(tile.values, self.root.mean_hu)
        box = tuple(map(slice, low, high))
        self.lumen.values[box], self.tissue.values[box] = classify(channels, self.predictor, MARGIN)
        found = (self.tissue.values[box] == Tissue.LUMEN).nonzero().numpy() + low
        # The last blocks overhang the scan, where its edge is only repeated.
        found = found[self.scan.holds(self.scan.to_index(self.lumen.to_ras(found)))]
        self.found = np.vstack([self.found[((self.found < low) | (self.found >= high)).any(1)], found])


def _leads(found: Presegmentation, root: AorticRoot, starts_ras: np.ndarray) -> np.ndarray:
    """Points of the vessels that begin near `starts_ras`, of long pieces on the heart, and ahead of their stumps."""
    mask, pieces = found.mask, found.pieces
    at_start = KDTree(starts_ras).query(mask.points_ras)[0] < root.radius_mm + _ROOT_MARGIN_MM
    followed = np.isin(mask.pieces, mask.pieces[at_start]) & pieces.sizeable[mask.pieces]
    if followed.sum() > _LEAST_TREE_VOXELS:
        tree_ras = mask.points_ras[followed]
        loose = np.setdiff1d(np.flatnonzero(pieces.sizeable), mask.pieces[followed]).tolist()
        long = [piece for piece in loose if pieces.span_mm(piece) > _LONG_MM]
        followed |= np.isin(mask.pieces, [piece for piece in long if lies_on_the_heart(pieces, piece, tree_ras)])
    stumps = [end for end in pieces.ends if end.wide and followed[end.row] and not at_start[end.row]]
    ahead = np.reshape([mask.points_ras[end.row] + _AHEAD_MM[:, None] * end.heading for end in stumps], (-1, 3))
    away_mm, rows = mask.search.query(ahead)
    followed |= np.isin(mask.pieces, mask.pieces[rows[away_mm < _EDGE_MM]])
    return np.vstack([mask.points_ras[followed], ahead])


def presegment(
    scan: Volume, root: AorticRoot, predictor: Predictor, *, whole_heart: bool = True, seeds_ras: ArrayLike = ()
) -> Presegmentation:
    """Classify a box that holds a usual heart, or only the root, and round `seeds_ras`. Then follow vessels outward."""
    survey, seeds = _Survey(scan, root, predictor), np.reshape(seeds_ras, (-1, 3))
    starts = np.vstack([root.axis_ras, seeds])
    if whole_heart:
        survey.look(survey.blocks_between(root.heart_corners_ras))
    survey.look_round(survey.blocks_at(seeds))
    while True:
        found = Presegmentation(survey.lumen, survey.tissue, survey.found, survey.steps)
        leads = _leads(found, root, starts) if len(found.mask) else starts[:0]
        nudged = leads[:, None] + _EDGE_MM * np.vstack([np.eye(3), -np.eye(3)]) if len(leads) else starts
        if not (leaving := survey.blocks_at(nudged.reshape(-1, 3)) & ~survey.seen).any():
            return found
        survey.look_round(leaving)
