import numpy as np
import pytest

from corotree.transforms.centerline.tree import CenterlineTree


def chain(points):
    return CenterlineTree.build(points, np.arange(len(points)) - 1, np.ones(len(points)))


def fork():
    points = np.array([[0, 0, z] for z in range(8)] + [[x, 0, 2 + x / 2] for x in (1, 2, 3)], float)
    return CenterlineTree.build(points, np.array([-1, 0, 1, 2, 3, 4, 5, 6, 2, 8, 9]), np.ones(11))


def test_axes_are_right_handed_and_do_not_twist_along_a_helix():
    turn = np.linspace(0, 12, 300)
    axes = chain(np.column_stack([5 * np.cos(turn), 5 * np.sin(turn), 3 * turn])).axes
    assert np.allclose(axes @ axes.transpose(0, 2, 1), np.eye(3)) and np.allclose(np.linalg.det(axes), 1)
    twist = (axes[1:, 0] * axes[:-1, 1]).sum(1) - (axes[1:, 1] * axes[:-1, 0]).sum(1)
    assert np.abs(twist).max() < 1e-9


def test_a_side_branch_inherits_its_parents_axes_and_the_trunk_keeps_its_course():
    axes = fork().axes
    assert np.allclose(axes[2, 2], (0, 0, 1)) and np.allclose(axes[8, 2], np.array([2, 0, 1]) / 5**0.5)
    assert np.allclose(axes[8, :2, 1], axes[2, :2, 1])  # both tangents lie in the xz plane, so y stays put


def test_sums_paths_and_subsets():
    tree = fork()
    assert tree.sum_below(np.ones(11))[[0, 2, 8]].tolist() == [11, 9, 3]
    assert tree.path_to(10).tolist() == [0, 1, 2, 8, 9, 10]
    assert tree.subset(np.arange(11) != 2).parent.tolist() == [-1, 0, -1, 2, 3, 4, 5, -1, 7, 8]


@pytest.mark.parametrize("parent", [[-1, 1], [1, -1], [-2, 0], [-1]])
def test_an_invalid_tree_cannot_be_built(parent):
    with pytest.raises(ValueError):
        CenterlineTree.build(np.eye(3)[:2], np.array(parent), np.ones(2))
