"""Drop what is wider than the vessel that it hangs from: the coronary sinus, or a lobe of an appendage."""

import numpy as np

from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.tree import CenterlineTree

_UPSTREAM_NODES = 40  # 20 mm, which reaches past a stenosis
_WIDER, _WIDER_MM = 1.25, 0.1  # a branch's radius stays under so many of its feeder's, plus so many mm
_LEAST_WIDE_NODES = 8
_STRAIGHT = 0.75  # cosine
_CHORD_NODES = 8


def _turns_off(tree: CenterlineTree, first: int, upstream: np.ndarray) -> bool:
    last = first
    for _ in range(_CHORD_NODES):
        last = tree.main_child[last]
    before, joint, after = tree.points_ras[[upstream[-_CHORD_NODES], upstream[-1], last]]
    return bool(unit(joint - before) @ unit(after - joint) < _STRAIGHT)


def drop_widening_branches(tree: CenterlineTree) -> CenterlineTree:
    """`tree` without the subtrees that outgrow their feeder, after a bridge or a turn at a fork.

    A vessel that widens along its own unbroken course stays, since that may be an aneurysm.
    """
    above = tree.parent_or_self
    bridge = tree.bridged & ~tree.bridged[above]
    starts = (bridge | (tree.child_count[above] > 1)) & (tree.sum_above(np.ones(len(tree))) > _UPSTREAM_NODES)
    keep = np.ones(len(tree), bool)
    for first in np.flatnonzero(starts)[::-1].tolist():  # the outermost first, so that as little as possible goes
        upstream = tree.path_to(tree.parent[first])[-_UPSTREAM_NODES:]
        below = tree.sum_above(np.arange(len(tree)) == first) > 0
        wide = tree.radius_mm > _WIDER * np.quantile(tree.radius_mm[upstream], 0.9) + _WIDER_MM
        if (wide & below & keep).sum() >= _LEAST_WIDE_NODES and (bridge[first] or _turns_off(tree, first, upstream)):
            keep &= ~below
    return tree.subset(keep)
