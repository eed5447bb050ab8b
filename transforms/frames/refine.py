"""Let the lumen drawn in the frames correct the tree that they were cut from."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.frames.cut import FRAME_PIXELS, OFFSETS_MM, PIXEL_MM

_MIDDLE = slice(FRAME_PIXELS // 2 - 3, FRAME_PIXELS // 2 + 4)  # within 0.75 mm of the node
_RAYS = 16
_BRIDGED_WEIGHT = 0.3  # an occlusion shows no lumen, and the price of crossing it has been paid already


def supported(lumen: Tensor, tree: CenterlineTree) -> np.ndarray:
    """Which nodes to keep: the rooted subtree with the most frames that show lumen, less those that show none.

    A vein or a false tip falls away, but a tight stenosis stays, since the vessel beyond it outweighs it.
    """
    shown = lumen[:, 0, _MIDDLE, _MIDDLE].amax((1, 2)).numpy() - 0.5
    worth = [*np.where(tree.bridged, _BRIDGED_WEIGHT * shown, shown).tolist(), 0.0]
    for node, parent in reversed(list(enumerate(tree.parent.tolist()))):
        worth[parent] += max(worth[node], 0.0)
    return tree.sum_above(np.array(worth[:-1]) <= 0) == 0


def with_radii(lumen: Tensor, tree: CenterlineTree) -> CenterlineTree:
    """The tree with each radius read from its frame: half the median chord through the node, which ignores a fork."""
    turn = torch.arange(_RAYS) * (2 * torch.pi / _RAYS)
    steps = (torch.arange(FRAME_PIXELS // 2) + 0.5) * PIXEL_MM / OFFSETS_MM[-1]
    rays = torch.stack([turn.cos(), turn.sin()], 1)[:, None] * steps[:, None]
    along = F.grid_sample(lumen.float(), rays.expand(len(lumen), -1, -1, -1), align_corners=True)[:, 0]
    reach = along.cummin(2).values.sum(2) * PIXEL_MM
    chords = reach[:, : _RAYS // 2] + reach[:, _RAYS // 2 :]
    return replace(tree, radius_mm=chords.quantile(0.5, 1).double().numpy() / 2)
