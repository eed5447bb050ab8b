"""Stage one: from a scan to coronary trees rooted at their ostia."""

from dataclasses import replace

import numpy as np

from corotree.transforms.centerline.bridge import grow_from
from corotree.transforms.centerline.bystanders import detached_pieces
from corotree.transforms.centerline.follow import follow_tips
from corotree.transforms.centerline.route import Terrain
from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.volume.mouths import settle_ostia
from corotree.transforms.volume.ostia import Origin
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

_SHORTEST_TREE_MM = 15.0
_LEVEL_MM = 30.0  # even on a tilted root the ostia differ less in height
_MOST_TREES = 3  # left and right, and a conus branch or circumflex artery with its own ostium


def trace_coronaries(scan: Volume, origin: Origin, *, solver: str = "dijkstra") -> tuple[CenterlineTree, Voxels]:
    """The trees that are long enough to be coronaries, grown across gaps, and the U-Net's voxels round them.

    A long piece of artery on the heart that could not be joined is a tree of its own, after the others.
    """
    found, aorta_hu = origin.presegmentation, origin.root.mean_hu
    mask, in_bridge = grow_from(Terrain(scan, aorta_hu, found), origin.ostia_ras)
    keep, ostia_ras = settle_ostia(scan, origin.root, mask, origin.ostia_ras)
    mask, in_bridge = mask[keep], in_bridge[keep]
    tree = trace_tree(mask, ostia_ras, solver=solver)
    tree = replace(tree, bridged=in_bridge[mask.search.query(tree.points_ras)[1]])
    length_mm = tree.sum_below(tree.edge_mm) * (tree.parent < 0)
    chosen = length_mm > 0
    if not origin.given:  # a user's ostia all count: one may be a graft's, or lead to a mere stump
        length_mm *= np.abs(tree.points_ras[:, 2] - tree.points_ras[length_mm.argmax(), 2]) < _LEVEL_MM
        longest = np.argsort(-length_mm)[:_MOST_TREES]
        chosen = np.isin(np.arange(len(tree)), longest[length_mm[longest] >= _SHORTEST_TREE_MM])
    if not chosen.any():
        raise InputError(f"no vessel longer than {_SHORTEST_TREE_MM:g} mm leaves the aortic root")
    tree = tree.subset(tree.sum_above(chosen) > 0)
    traced = mask[np.isin(mask.pieces, mask.pieces_near(tree.points_ras[tree.roots])) & ~in_bridge]
    loose = [] if origin.given else detached_pieces(found, traced)  # a user's ostia say where every tree begins
    if len(detached := found.mask[np.isin(found.mask.pieces, loose)]):
        tree = tree.beside(trace_tree(detached, solver=solver))
    return follow_tips(tree, scan, aorta_hu, found.tissue), Voxels(
        np.vstack([traced.index, detached.index]), mask.affine
    )
