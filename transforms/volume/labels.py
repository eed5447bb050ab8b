"""Pick the vessel out of a label map."""

import numpy as np
import torch

from corotree.transforms.errors import InputError
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

MOST_VOXELS = 4_000_000  # a whole airway or pulmonary tree has under a million


def labelled_voxels(mask: Volume, label: int | None = None) -> Voxels:
    """The voxels whose value is `label`. Without one, the mask must hold a single value besides zero."""
    values = mask.values.numpy()
    order = np.argsort(values.strides)[::-1]  # scanning in memory order is several times faster
    values = values.transpose(order)
    chosen = values != 0 if label is None else values == label
    count = np.count_nonzero(chosen)
    if not count:
        raise InputError("the mask is empty" if label is None else f"the mask has no voxel with label {label}")
    if count > MOST_VOXELS:
        raise InputError(f"{count:,} voxels are set, over the limit of {MOST_VOXELS:,}; expected a mask of vessels")
    index = np.unravel_index(np.flatnonzero(chosen), values.shape)
    found = np.unique(values[index].astype(float).round(3))
    if len(found) > 1:
        shown = ", ".join(f"{value:g}" for value in found[:8]) + (", …" if len(found) > 8 else "")
        raise InputError(f"the mask holds several values ({shown}); choose the vessel's with --label")
    return Voxels(np.column_stack(index)[:, np.argsort(order)], mask.affine)


def to_mask(voxels: Voxels, like: Volume) -> Volume:
    """A uint8 volume on the grid of `like`, which must be the grid of `voxels`."""
    mask = np.zeros(like.values.shape, np.uint8, order="F")  # as NIfTI stores it
    mask[tuple(voxels.index.T)] = 1
    return Volume(torch.from_numpy(mask), like.affine)
