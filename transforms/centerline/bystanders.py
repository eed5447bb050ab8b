"""Tell a loose piece of coronary artery from the other vessels that the U-Net calls lumen."""

import numpy as np

from corotree.transforms.centerline.hull import lies_on_the_heart
from corotree.transforms.centerline.pieces import WIDE_RADIUS_MM
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.voxels import Voxels

_LONG_WIDE_MM, _LONG_THIN_MM = 28.0, 55.0  # a shorter piece is too often a vein, or hardly matters
_MOST_VEIN = 0.15


def vein_beside(presegmentation: Presegmentation, piece: int) -> float:
    """Voxels called vein within 1 mm of a piece, for each voxel of its own."""
    tissue, own = presegmentation.tissue, presegmentation.mask[presegmentation.pieces.rows(piece)]
    near = own.dilated(np.array([2, 2, 2])).index
    return float((tissue.values.numpy()[tuple(near[tissue.holds(near)].T)] == Tissue.VEIN).sum() / len(own))


def detached_pieces(presegmentation: Presegmentation, joined: Voxels) -> list[int]:
    """The long pieces of artery on the heart that are no part of `joined`."""
    mask, pieces, found = presegmentation.mask, presegmentation.pieces, []
    for piece in np.flatnonzero(pieces.sizeable).tolist():
        rows = pieces.rows(piece)
        wide = np.quantile(mask.depths_mm[rows], 0.95) > WIDE_RADIUS_MM
        if (
            pieces.span_mm(piece) < (_LONG_WIDE_MM if wide else _LONG_THIN_MM)
            or (joined.rows(mask.index[rows]) >= 0).any()
        ):
            continue
        if vein_beside(presegmentation, piece) <= _MOST_VEIN and lies_on_the_heart(pieces, piece, joined.points_ras):
            found.append(piece)
    return found
