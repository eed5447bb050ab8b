import numpy as np
import pytest
import torch

from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.presegment import presegment
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.volume import Volume


def bright_is_lumen(channels):
    logits = torch.zeros(1, len(Tissue), *channels.shape[2:])
    logits[:, Tissue.LUMEN] = 40 * (channels[:, 1] - 0.5)
    return logits


def found_ras(vessels, *seeds_ras):
    """The lumen that is found from each seed, by a U-Net that makes no mistake."""
    axis = np.repeat(np.array(seeds_ras, float), 2, 0)
    root = AorticRoot(axis[0], axis, radius_mm=2, mean_hu=400, calcium_hu=600)
    return presegment(Volume(vessels.values * 400.0, vessels.affine), root, bright_is_lumen).mask.points_ras


def broken(tubes, at_mm, radius_mm):
    return tubes([(0, 0, 0, 1.5), (at_mm, 0, 0, radius_mm)], [(at_mm + 14, 0, 0, 1.3), (115, 0, 0, 1)])


# A tile is 36 mm wide, so its border falls before, in and beyond these gaps.
@pytest.mark.parametrize("at_mm", range(30, 66, 6))
def test_the_vessel_beyond_an_occlusion_is_seen_wherever_the_tiles_meet(tubes, at_mm):
    assert found_ras(broken(tubes, at_mm, 1.3), (0, 0, 0))[:, 0].max() > 115


def test_no_tile_is_run_beyond_a_vessel_that_tapers_to_its_end(tubes):
    assert found_ras(broken(tubes, 58, 0.4), (0, 0, 0))[:, 0].max() < 60


def test_vessels_grow_from_each_of_two_distant_seeds(tubes):
    found = found_ras(tubes(*([(0, y, 0, 1.5), (100, y, 0, 1)] for y in (0, 80))), (0, 0, 0), (0, 80, 0))
    assert set(np.rint(found[found[:, 0] > 99, 1] / 80)) == {0, 1}
