import numpy as np
import pytest
import torch
from nibabel.affines import from_matvec
from scipy.ndimage import gaussian_filter

from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.steps import find_steps
from corotree.transforms.volume.volume import Volume

ROOT = AorticRoot(np.zeros(3), np.array([[0, 0, -10.0], [0, 0, 10]]), radius_mm=15, mean_hu=400, calcium_hu=600)
AFFINE = from_matvec(np.diag([0.8, 0.8, 0.6]), [-60, -40, -60])
LEVEL_MM = -60 + 0.6 * 49.5


def heart(shift=0, gain=1.0):
    """Blobs of blood in muscle and fat, with the slices below `LEVEL_MM` taken in another beat."""
    rng = np.random.default_rng(0)
    blobs = gaussian_filter(rng.standard_normal((120, 120, 120)), (7, 7, 14))
    hu = gaussian_filter(np.select([blobs > 0.3 * blobs.std(), blobs > -0.5 * blobs.std()], [400.0, 50], -90), 1)
    slab = np.roll(hu[..., :50], shift, 0)
    hu[..., :50] = slab + (gain - 1) * (slab - 50).clip(0)
    return Volume(torch.from_numpy(hu + rng.normal(0, 20, hu.shape)).float(), AFFINE)


def test_a_scan_of_one_beat_has_no_step():
    steps = find_steps(heart(), ROOT)
    assert not len(steps.levels_mm) and steps.distance_mm(np.zeros(3)) == np.inf


@pytest.mark.parametrize("shift", [3, -7])
def test_a_step_is_found_at_its_level_in_any_axis_order(shift):
    scan = heart(shift)
    turned = Volume(scan.values.permute(2, 0, 1), AFFINE[:, [2, 0, 1, 3]])
    for each in (scan, turned):
        assert find_steps(each, ROOT).levels_mm == pytest.approx([LEVEL_MM], abs=0.4)


def test_a_band_of_fainter_contrast_is_levelled():
    scan = heart(4, gain=0.7)
    steps = find_steps(scan, ROOT)
    assert steps.gains == pytest.approx([0.7, 1], abs=0.05)
    levelled = steps.levelled(scan).values
    assert levelled[..., :48].quantile(0.85) == pytest.approx(400, abs=25)
    assert levelled[..., 52:].equal(scan.values[..., 52:])
