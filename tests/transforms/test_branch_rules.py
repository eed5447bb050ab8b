import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from corotree.transforms.centerline.crossings import drop_crossing_veins
from corotree.transforms.centerline.follow import follow_tips
from corotree.transforms.centerline.taper import drop_widening_branches
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.volume import Volume

TURN = np.arange(60) * 0.5 / 15
ARC = 15 * np.column_stack([np.sin(TURN), 1 - np.cos(TURN), 0 * TURN])


def scanned(mask):
    return Volume(torch.from_numpy(gaussian_filter(mask.values.numpy() * 330.0 + 70, 1)).float(), mask.affine)


@pytest.mark.parametrize("drawn", [20, 44])
def test_a_tip_follows_its_vessel_round_a_bend_and_stops_where_it_ends(tubes, drawn):
    mask = tubes(np.column_stack([ARC[:drawn], np.full(drawn, 0.7)]))
    known = CenterlineTree.build(ARC[:20], np.arange(20) - 1, np.full(20, 0.7))
    tree = follow_tips(known, scanned(mask), 400, Volume(0 * mask.values, mask.affine))
    assert len(tree) == pytest.approx(drawn, abs=3)
    assert KDTree(ARC).query(tree.points_ras)[0].max() < 0.6


@pytest.mark.parametrize(("gap_mm", "vein_seen", "kept"), [(0, True, True), (3, False, True), (3, True, False)])
def test_only_a_faint_neck_beside_a_vein_drops_a_sideways_branch(tubes, gap_mm, vein_seen, kept):
    mask = tubes([(0, 0, 0, 1.5), (0, 0, -40, 1.5)], [(gap_mm, 0, -10, 0.7), (18, 0, -10, 0.7)])
    points = np.vstack([np.linspace((0, 0, 0), (0, 0, -40), 81), np.linspace((0.5, 0, -10), (18, 0, -10), 36)])
    parent = np.arange(117) - 1
    parent[81] = 20
    tree = CenterlineTree.build(points, parent, np.where(np.arange(117) < 81, 1.5, 0.7))
    tissue = mask.values.clone()
    tissue[tuple(np.rint(mask.to_index(np.array([2, 1.5, -10]))).astype(int))] = Tissue.VEIN * vein_seen
    seen = Presegmentation(Volume(255 * mask.values, mask.affine), Volume(tissue, mask.affine), np.empty((0, 3)))
    assert len(drop_crossing_veins(tree, scanned(mask), seen)) == (117 if kept else 81)


@pytest.mark.parametrize(("trunk_mm", "side_mm", "nodes"), [(1.2, 1.0, 160), (1.2, 2.2, 120), (3.0, 1.0, 160)])
def test_a_side_branch_wider_than_its_feeder_goes_but_an_aneurysm_stays(trunk_mm, side_mm, nodes):
    points = np.vstack([np.linspace((0, 0, 0), (0, 0, -59.5), 120), np.linspace((0.5, 0, -30), (20, 0, -30), 40)])
    parent = np.arange(160) - 1
    parent[120] = 60
    radii = np.repeat([1.2, trunk_mm, side_mm], [65, 55, 40])
    assert len(drop_widening_branches(CenterlineTree.build(points, parent, radii))) == nodes
