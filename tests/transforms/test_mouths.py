import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.mouths import settle_ostia
from corotree.transforms.volume.volume import Volume

ROOT = AorticRoot(np.array([-14.0, 0, 0]), np.array([[-14.0, 0, -9], [-14, 0, 9]]), 14, mean_hu=400, calcium_hu=600)
ARTERY = [(1, 0, 0, 2), (30, 0, 0, 1.5)]


@pytest.fixture(scope="module")
def aorta(tubes):
    blood = tubes([(-14, 0, -9, 14), (-14, 0, 9, 14)], ARTERY, [(-30, -16, -20, 0.1), (-30, 16, 20, 0.1)])
    return Volume(torch.from_numpy(gaussian_filter(blood.values.numpy() * 480.0 - 80, 1)), blood.affine)


@pytest.mark.parametrize("spike_end", [(-7, 0, 0), (-0.5, 0, 8)], ids=["into the blood", "along the wall"])
def test_a_spike_is_cut_off_and_the_ostium_moves_to_the_opening(tubes, aorta, spike_end):
    lumen = labelled_voxels(tubes(ARTERY, [(0, 0, 0, 0.6), (*spike_end, 0.6)]))
    keep, (ostium,) = settle_ostia(aorta, ROOT, lumen, np.array([spike_end], float))
    assert np.linalg.norm(ostium) < 1.5 and keep[lumen.points_ras[:, 0] > 1].all()
    assert lumen[keep].search.query(spike_end)[0] > 3.5


def test_an_ostium_on_no_aorta_stays(tubes, aorta):
    lumen, far = labelled_voxels(tubes(ARTERY)), np.array([[29.0, 0, 0]])
    keep, ostia = settle_ostia(aorta, ROOT, lumen, far)
    assert keep.all() and np.array_equal(ostia, far)
