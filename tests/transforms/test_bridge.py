import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from corotree.transforms.centerline.bridge import grow_from
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.volume import Volume

X = np.linspace(-25, 25, 500)
AXIS = np.column_stack([X, 2 * np.exp(-((X / 2.5) ** 2)), 0 * X])  # it swerves just where the U-Net loses it


def grown(tubes, *, shown_in_scan):
    vessel = tubes(np.column_stack([AXIS, 0 * X + 0.9]), spacing=(0.5, 0.5, 0.5))
    x = vessel.to_ras(np.arange(vessel.shape[0])[:, None] * [1, 0, 0])[:, 0]
    broken = vessel.values * torch.from_numpy(np.abs(x) > 3.5)[:, None, None]
    hu = gaussian_filter((vessel.values if shown_in_scan else broken).numpy() * 480.0 - 80, 0.8)
    lumen, tissue = Volume(broken * 255, vessel.affine), Volume(broken, vessel.affine)
    scan = Volume(torch.from_numpy(hu).float(), vessel.affine)
    return grow_from(scan, 400, Presegmentation(lumen, tissue, broken.nonzero().numpy()), AXIS[:1])


def test_a_bridge_follows_the_image_and_is_flagged(tubes):
    mask, in_bridge = grown(tubes, shown_in_scan=True)
    assert mask.pieces.max() == 0 and mask.points_ras[:, 0].max() > 24
    bridge = mask.points_ras[in_bridge]
    assert np.abs(bridge[:, 0]).max() <= 3.5
    assert KDTree(AXIS).query(bridge)[0].max() < 1 and bridge[:, 1].max() > 1


def test_nothing_is_bridged_where_the_image_shows_no_vessel(tubes):
    mask, in_bridge = grown(tubes, shown_in_scan=False)
    assert not in_bridge.any() and mask.points_ras[:, 0].max() < 0
