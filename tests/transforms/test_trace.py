from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.errors import InputError
from corotree.transforms.volume.labels import labelled_voxels

TRUNK = [(0, 0, 0, 2.2), (0, 0, -15, 1.8)]
FORKS = [[(0, 0, -15, 1.4), (x, y, -30, 0.8)] for x, y in ((12, 0), (-10, 6), (0, -12))]


def helix(turn):
    return np.column_stack([8 * np.cos(turn), 8 * np.sin(turn), -3 * turn])


@pytest.mark.parametrize("solver", ["dijkstra", "itk"])
def test_a_helix_is_traced_within_a_third_of_a_voxel(tubes, solver):
    axis = helix(np.linspace(0, 8, 2000))
    mask = labelled_voxels(tubes(np.column_stack([axis, np.full(2000, 1.5)])))
    tree = trace_tree(mask, axis[:1], solver=solver)
    assert KDTree(axis).query(tree.points_ras[6:-6])[0].max() < 0.15
    assert tree.edge_mm.sum() == pytest.approx(8 * np.hypot(8, 3), rel=0.03)
    assert np.median(tree.radius_mm) == pytest.approx(1.5, abs=0.1)
    assert tree.child_count.max() == 1 and np.allclose(tree.edge_mm[1:], 0.5, atol=0.05)


@pytest.mark.parametrize("solver", ["dijkstra", "itk"])
def test_a_trifurcation_has_three_tips_and_is_rooted_at_its_wide_end(tubes, solver):
    tree = trace_tree(labelled_voxels(tubes(TRUNK, *FORKS)), solver=solver)
    assert np.linalg.norm(tree.points_ras[tree.roots], axis=1) == pytest.approx([0], abs=2.3)
    tips = tree.points_ras[tree.child_count == 0]
    assert len(tips) == 3 and KDTree(tips).query([fork[1][:3] for fork in FORKS])[0].max() < 1.2


def test_a_wide_vessel_gets_a_straight_line(tubes):
    tree = trace_tree(labelled_voxels(tubes([(0, 0, 0, 6), (20, 10, -40, 6)], spacing=(0.7, 0.7, 0.8))))
    ends = tree.points_ras[[0, -1]]
    assert tree.edge_mm.sum() < 1.05 * np.linalg.norm(ends[0] - ends[1])


def test_a_given_root_wins_and_a_distant_one_is_refused(tubes):
    mask = labelled_voxels(tubes(TRUNK, *FORKS))
    tree = trace_tree(mask, np.array([[12.0, 0, -30]]))
    assert np.linalg.norm(tree.points_ras[0] - (12, 0, -30)) < 1
    with pytest.raises(InputError, match="RAS millimetres"):
        trace_tree(mask, np.array([[100.0, 0, 0]]))


def test_a_loop_is_broken_but_both_its_arms_are_covered(tubes):
    turn = np.linspace(0, 2 * np.pi, 200)
    ring = np.column_stack([8 * np.sin(turn), 0 * turn, 8 * np.cos(turn) - 23, 1 + 0 * turn])
    tree = trace_tree(labelled_voxels(tubes(TRUNK, ring)))
    assert len(tree.roots) == 1
    assert KDTree(tree.points_ras).query(ring[:, :3])[0].max() < 2


def test_a_bump_and_a_speck_make_no_branch(tubes):
    bump, speck = [(0, 0, -7, 1), (2.2, 0, -7, 1)], [(9, 9, -9, 0.6), (9, 9, -9.2, 0.6)]
    tree = trace_tree(labelled_voxels(tubes(TRUNK, bump, speck)))
    assert len(tree.roots) == 1 and tree.child_count.max() == 1


def test_a_tight_stenosis_is_crossed_but_a_gap_in_a_bare_mask_is_not(tubes):
    narrow = [(0, 0, 0, 1.8), (0, 1, -10, 1.6), (0, 1.2, -12, 0.4), (0, 1, -14, 1.5), (0, 0, -25, 1.3)]
    assert len(trace_tree(labelled_voxels(tubes(narrow))).roots) == 1
    assert len(trace_tree(labelled_voxels(tubes(TRUNK, [(0, 0, -20, 1.5), (0, 0, -35, 1)]))).roots) == 2


def test_a_mask_of_specks_is_refused(tubes):
    with pytest.raises(InputError, match="specks"):
        trace_tree(labelled_voxels(tubes([(0, 0, 0, 0.6), (0, 0, 0.1, 0.6)])))


@pytest.mark.parametrize("seed", range(6))
def test_nodes_lie_in_random_trees_on_oblique_grids(tubes, seed):
    rng = np.random.default_rng(seed)
    courses = [np.column_stack([rng.normal(0, 5, (4, 3)).cumsum(0), np.linspace(1.8, 0.5, 4)])]
    for start in courses[0][1:3]:
        courses.append(np.vstack([start, [*(start[:3] + rng.normal(0, 8, 3)), 0.5]]))
    volume, turn = tubes(*courses), np.eye(4)
    turn[:3, :3] = -Rotation.random(random_state=seed).as_matrix()
    mask = labelled_voxels(replace(volume, affine=turn @ volume.affine))
    tree = trace_tree(mask)
    assert (mask.rows_at(tree.points_ras) >= 0).all()
    assert tree.edge_mm.max() < 1
    assert np.quantile(KDTree(tree.points_ras).query(mask.points_ras)[0], 0.95) < 2.5
