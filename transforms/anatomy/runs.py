"""Unbranched runs of a tree's nodes, and where they collapse."""

import numpy as np
from scipy.ndimage import median_filter

from corotree.transforms.centerline.tree import CenterlineTree

_WIDE_MM, _BEFORE_NODES = 1.9, 25
_USUAL_MM = 3.5  # a wider stretch may be ectatic, and narrows again by itself
_COLLAPSE = 0.66  # of the diameter. By Murray's law, even a fork into three equal branches leaves each 0.69


def to_tip(tree: CenterlineTree, path: np.ndarray | list[int]) -> np.ndarray:
    """`path`, carried on through the larger child of every fork."""
    nodes = list(path)
    while nodes and tree.child_count[nodes[-1]]:
        nodes.append(tree.main_child[nodes[-1]])
    return np.array(nodes, int)


def runs(tree: CenterlineTree, among: np.ndarray) -> list[np.ndarray]:
    """The whole subtrees marked by `among` as runs to a tip. Each comes after the run that it leaves."""
    before = tree.parent_or_self
    continues = among[before] & (tree.main_child[before] == np.arange(len(tree))) & (tree.parent >= 0)
    return [to_tip(tree, [start]) for start in np.flatnonzero(among & ~continues).tolist()]


def collapses(tree: CenterlineTree, trunks: list[np.ndarray], diameter_mm: np.ndarray) -> np.ndarray:
    """Where a wide vessel goes on only as far thinner ones, as it does when it is lost just past a branch.

    `diameter_mm` is 0 where it is unknown.
    """
    widest_mm, before_mm = [*diameter_mm.tolist(), 0.0], np.zeros(len(tree))
    for node, parent in reversed(list(enumerate(tree.parent.tolist()))):
        widest_mm[parent] = max(widest_mm[parent], widest_mm[node])
    for nodes in trunks:
        before_mm[nodes] = median_filter(diameter_mm[nodes], _BEFORE_NODES, mode="constant", origin=_BEFORE_NODES // 2)
    return (before_mm > _WIDE_MM) & (np.array(widest_mm[:-1]) < _COLLAPSE * before_mm.clip(max=_USUAL_MM))
