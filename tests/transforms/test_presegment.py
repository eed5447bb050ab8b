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


def survey(vessels, *seeds_ras):
    """What a U-Net that makes no mistake finds from a root at the origin."""
    axis = np.array([[0, 0, -4.0], [0, 0, 4]])
    root = AorticRoot(np.zeros(3), axis, radius_mm=2, mean_hu=400, calcium_hu=600)
    return presegment(Volume(vessels.values * 400.0, vessels.affine), root, bright_is_lumen, seeds_ras=seeds_ras)


def broken(tubes, at_mm, radius_mm):
    return tubes([(0, 0, 0, 1.5), (at_mm, 0, 0, radius_mm)], [(at_mm + 14, 0, 0, 1.3), (115, 0, 0, 1)])


def test_the_whole_heart_is_seen_though_no_vessel_leads_there(tubes):
    found = survey(tubes([(0, 0, 0, 1.5), (9, 0, 0, 0.4)], [(-70, 50, -80, 1), (-50, 55, -90, 1)]))
    assert found.mask.points_ras[:, 2].min() < -89


# The box round a usual heart ends at 50 mm, which is before, in and beyond these gaps.
@pytest.mark.parametrize("at_mm", range(30, 66, 6))
def test_the_vessel_beyond_an_occlusion_is_seen_wherever_the_tiles_meet(tubes, at_mm):
    assert survey(broken(tubes, at_mm, 1.3)).mask.points_ras[:, 0].max() > 115


def test_nothing_is_run_far_from_the_heart_unless_a_vessel_leads_there(tubes):
    found = survey(tubes([(0, 0, 0, 1.5), (30, 0, 0, 0.4)], [(90, 0, 0, 1.3), (115, 0, 0, 1)]))
    assert found.mask.points_ras[:, 0].max() < 60


def test_vessels_grow_from_a_distant_seed_too(tubes):
    found = survey(tubes(*([(0, y, 0, 1.5), (100, y, 0, 1)] for y in (0, 120))), (0, 120, 0)).mask.points_ras
    assert set(np.rint(found[found[:, 0] > 99, 1] / 120)) == {0, 1}


@pytest.mark.parametrize("low", [(1, 2, 3), (7, 0, 5)])
def test_a_crop_leaves_the_blocks_where_they_were(tubes, low):
    vessels = tubes([(-20, -9, -9, 1.5), (30, 9, 9, 1)])
    whole, cropped = survey(vessels), survey(vessels.crop(np.array(low), vessels.shape))
    assert np.allclose(whole.mask.points_ras, cropped.mask.points_ras)
    assert not ((whole.mask.index - cropped.mask.index) % 16).any()
