"""Drop what is wider than the vessel that it hangs from: the coronary sinus, or a lobe of an appendage."""

import numpy as np

from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.tree import CenterlineTree

_UPSTREAM_NODES = 100  # 50 mm, which reaches past a long or double stenosis
_PROXIMAL_NODES = 40  # within 20 mm of an ostium nothing is dropped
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
    """`tree` without the subtrees that outgrow their feeder, after a turn at a fork or a bridge.

    A vessel that widens along its own course stays: that may be an aneurysm, or the end of a long stenosis.
    """
    after_fork = tree.child_count[tree.parent_or_self] > 1
    starts = (tree.begins_bridge | after_fork) & (tree.sum_above(np.ones(len(tree))) > _PROXIMAL_NODES)
    keep = np.ones(len(tree), bool)
    for first in np.flatnonzero(starts)[::-1].tolist():  # the outermost first, so that as little as possible goes
        upstream = tree.path_to(tree.parent[first])[-_UPSTREAM_NODES:]
        below = tree.sum_above(np.arange(len(tree)) == first) > 0
        wide = tree.radius_mm > _WIDER * np.quantile(tree.radius_mm[upstream], 0.8) + _WIDER_MM
        if (wide & below & keep).sum() >= _LEAST_WIDE_NODES and _turns_off(tree, first, upstream):
            keep &= ~below
    return tree.subset(keep)
