"""Run the 3D U-Net outward from the aortic root, only on the tiles that vessels grow into."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from torch import Tensor

from corotree.transforms.centerline.ends import heading, rootless_branches, tails
from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.tissue import WORKING_MM, Tissue, unet_channels
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

# Channels (1, 2, X, Y, Z) to logits (1, 4, X, Y, Z), or to those of the tile without its `MARGIN`.
Predictor = Callable[[Tensor], Tensor]

_CORE, MARGIN = 72, 12  # voxels of a tile that are kept, and of context on each side
_CELL = 4  # growth is tracked on cells this many voxels wide
_REACH_MM = np.array([[-150, -130, -175], [120, 130, 70]])  # from the root: holds a dilated heart
_ROOT_MARGIN_MM = 8.0
_LEAST_VOXELS = 10  # about 3 mm of the thinnest vessel
LONGEST_GAP_MM = 14.0  # that is bridged
WIDE_RADIUS_MM = 0.8  # a vessel that ends by itself has tapered below this


@dataclass(frozen=True)
class Presegmentation:
    """The U-Net's view on its working grid. Both volumes are zero where it did not run."""

    lumen: Volume  # probability, as uint8 from 0 to 255
    tissue: Volume  # `Tissue` classes
    voxels: np.ndarray  # (N, 3) indices of the lumen class

    @cached_property
    def mask(self) -> Voxels:
        """The lumen class as a sparse mask, kept so that its pieces are found once."""
        return Voxels(self.voxels, self.lumen.affine)

    @property
    def sizeable(self) -> np.ndarray:
        """The numbers of the pieces of `mask` that are more than specks."""
        return np.flatnonzero(np.bincount(self.mask.pieces) >= _LEAST_VOXELS)

    @cached_property
    def tails(self) -> list[np.ndarray]:
        """The free ends of those pieces, as rows of `mask`."""
        return tails(self.mask, rootless_branches(self.mask, self.sizeable)) if len(self.voxels) else []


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
    affine, shape = scan.upright_grid(WORKING_MM)
    reach = np.rint(apply_affine(np.linalg.inv(affine), root.centre_ras) + _REACH_MM / WORKING_MM)
    low, high = reach.clip(0, shape).astype(int)
    return affine @ from_matvec(np.eye(3), low), high - low


def _cells_beyond_breaks(found: Presegmentation) -> np.ndarray:
    """Indices of the cells ahead of each vessel that stops while it is still wide, as at an occlusion."""
    mask, steps_mm = found.mask, np.arange(0, LONGEST_GAP_MM, _CELL * WORKING_MM)[:, None]
    wide = [tail for tail in found.tails if mask.depths_mm[tail].max() > WIDE_RADIUS_MM]
    ahead = np.reshape([mask.points_ras[tail[0]] + steps_mm * heading(mask, tail) for tail in wide], (-1, 3))
    index = np.rint(mask.to_index(ahead)).astype(int)
    return index[found.lumen.holds(index)] // _CELL


def presegment(scan: Volume, root: AorticRoot, predictor: Predictor) -> Presegmentation:
    """Classify the tiles round `root`, then each tile that lumen from there comes near, or breaks off in front of."""
    affine, shape = _working_grid(scan, root)
    # numpy's zeros take no memory until they are written.
    lumen, tissue = (Volume(torch.from_numpy(np.zeros(shape, np.uint8)), affine) for _ in range(2))
    cells = np.zeros(-(-shape // _CELL), bool)
    at_root, offsets = np.zeros_like(cells), np.ogrid[tuple(map(slice, cells.shape))]
    for centre in lumen.to_index(root.axis_ras[::2]) / _CELL:
        squared = sum((offset - at) ** 2 for offset, at in zip(offsets, centre, strict=True))
        at_root |= squared < ((root.radius_mm + _ROOT_MARGIN_MM) / (_CELL * WORKING_MM)) ** 2
    done: set[tuple[int, ...]] = set()

    def waiting() -> set[tuple[int, ...]]:
        pieces = ndimage.label(ndimage.maximum_filter(cells, 3) | at_root, np.ones((3, 3, 3)))[0]
        wanted = np.isin(pieces, np.unique(pieces[at_root]))
        return set(map(tuple, Voxels(np.argwhere(wanted) * _CELL // _CORE, affine).index.tolist())) - done

    found, tiles = [np.empty((0, 3), int)], waiting()
    while True:
        for tile in sorted(tiles):
            corner = np.array(tile) * _CORE
            hu = scan.resampled(affine @ from_matvec(np.eye(3), corner - MARGIN), [_CORE + 2 * MARGIN] * 3).values
            box, on_grid = tuple(map(slice, corner, corner + _CORE)), tuple(map(slice, shape - corner))
            core = classify(unet_channels(hu, root.mean_hu), predictor, MARGIN)
            lumen.values[box], tissue.values[box] = (values[on_grid] for values in core)
            found.append((tissue.values[box] == Tissue.LUMEN).nonzero().numpy() + corner)
            cells[tuple((found[-1] // _CELL).T)] = True
        done |= tiles
        if tiles := waiting():
            continue
        result = Presegmentation(lumen, tissue, np.concatenate(found))
        cells[tuple(_cells_beyond_breaks(result).T)] = True
        if not (tiles := waiting()):
            return result
