"""Follow each vessel past the U-Net's last point, for as long as the image shows a ridge.

This only proposes nodes. The tree network keeps those in whose frames it finds lumen.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from corotree.transforms.centerline.polyline import perpendicular, unit
from corotree.transforms.centerline.tree import NODE_MM, CenterlineTree
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.volume import Volume

LONGEST_MM = 15.0
_NODES_PER_STEP = 2
_LOOK_MM = np.array([0.8, 1.6, 2.4, 3.2])  # looking further than a step rides out noise
_RING_MM = 1.5  # just outside a vessel thin enough for the U-Net to lose
_LEAST_CONTRAST = 0.06  # of the aorta's HU
_CLEARANCE_MM = 2.0  # from other vessels, which a tip must not run into
_AROUND = np.column_stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)])
_TURNS = np.vstack([[0, 0], 0.15 * _AROUND, 0.3 * _AROUND, 0.5 * _AROUND])  # tangents of the angles tried


def _at(volume: Volume, points_ras: np.ndarray, order: int) -> np.ndarray:
    """For a few scattered points this is quicker than `Volume.sample`, which converts their whole box."""
    index = np.moveaxis(volume.to_index(points_ras), -1, 0)
    return map_coordinates(volume.values.numpy(), index, np.float32, order=order, mode="nearest")


def _best_turn(scan: Volume, points: np.ndarray, headings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each tip, the heading along which the image stands highest above a ring round it, and that height in HU."""
    across = perpendicular(headings)
    plane = np.stack([across, np.cross(headings, across)], 1)
    turns = unit(headings[:, None] + _TURNS @ plane)  # (tip, turn, 3)
    ahead = points[:, None, None] + turns[:, :, None] * _LOOK_MM[:, None]
    ring = _at(scan, ahead[:, :, :, None] + (_RING_MM * _AROUND @ plane)[:, None, None], 1).mean(2)
    # Measured against the ring's brighter side, the mere edge of a muscle is no ridge.
    contrast = _at(scan, ahead, 1).mean(2) - np.sort(ring, 2)[:, :, -3:].mean(2)
    best, tips = contrast.argmax(1), np.arange(len(points))
    return turns[tips, best], contrast[tips, best]


def follow_tips(tree: CenterlineTree, scan: Volume, aorta_hu: float, tissue: Volume) -> CenterlineTree:
    """`tree` with a chain of nodes added to each tip that a ridge leads on from. Chambers and veins end a chain."""
    tips = np.flatnonzero(tree.child_count == 0)
    here, headings, traced = tree.points_ras[tips], tree.axes[tips, 2], KDTree(tree.points_ras)
    points, parents, count = [tree.points_ras], [tree.parent], len(tree)
    for _ in range(round(LONGEST_MM / NODE_MM / _NODES_PER_STEP)):
        headings, contrast = _best_turn(scan, here, headings)
        sight = here + _LOOK_MM[-1] * headings
        going = (contrast > _LEAST_CONTRAST * aorta_hu) & (traced.query(sight)[0] > _CLEARANCE_MM)
        going &= scan.holds(scan.to_index(sight)) & ~np.isin(_at(tissue, sight, 0), (Tissue.POOL, Tissue.VEIN))
        if not going.any():
            break
        tips, here, headings = tips[going], here[going], headings[going]
        for _ in range(_NODES_PER_STEP):
            here = here + NODE_MM * headings
            points.append(here)
            parents.append(tips)
            tips, count = count + np.arange(len(tips)), count + len(tips)
    added = (0, count - len(tree))
    longer = CenterlineTree.build(
        np.vstack(points), np.concatenate(parents), np.pad(tree.radius_mm, added, constant_values=NODE_MM)
    )
    return replace(longer, bridged=np.pad(tree.bridged, added))
