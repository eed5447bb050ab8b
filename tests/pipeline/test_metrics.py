import numpy as np
import pytest
import torch

from corotree.pipeline.evaluation.metrics import cl_dice, dice, frame_dice
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.volume.volume import Volume


def rod(half_width, length):
    values = torch.zeros(41, 41, 204, dtype=torch.uint8)
    values[20 - half_width : 21 + half_width, 20 - half_width : 21 + half_width, 2 : 2 + length] = 1
    return Volume(values, np.diag([0.25, 0.25, 0.5, 1]))


def test_known_overlaps():
    tree = CenterlineTree.build(np.linspace((5, 5, 5), (5, 5, 20), 31), np.arange(31) - 1, np.ones(31))
    thin, wide, short = rod(1, 200), rod(2, 200), rod(2, 100)
    assert dice(thin, wide) == pytest.approx(18 / 34) == frame_dice(thin, wide, tree)
    assert cl_dice(thin, wide) == 1
    assert cl_dice(short, wide) == pytest.approx(2 / 3, abs=0.01) and frame_dice(short, wide, tree) == 1
    assert dice(rod(1, 0), wide) == cl_dice(rod(1, 0), wide) == frame_dice(rod(1, 0), wide, tree) == 0
