import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from corotree.transforms.centerline.bridge import grow_from
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.tissue import Tissue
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


def test_a_crumb_among_vein_does_not_cut_off_the_artery_beyond_it(tubes):
    artery, sheath = ([(-25, 0, 0, radius), (25, 0, 0, radius)] for radius in (0.6, 1.6))
    wide = tubes(sheath, spacing=(0.5, 0.5, 0.5))
    points = wide.to_ras(np.indices(wide.shape).transpose(1, 2, 3, 0))
    vessel, along = tubes(artery).sample(points) > 0.5, np.abs(points[..., 0])
    tissue = np.where((along < 4) & (wide.values.numpy() > 0), Tissue.VEIN, Tissue.OTHER).astype(np.uint8)
    tissue[vessel & ((along < 3) | (along > 3.5))] = Tissue.LUMEN
    found = tissue == Tissue.LUMEN
    scan, *volumes = (
        Volume(torch.from_numpy(values), wide.affine)
        for values in (gaussian_filter(vessel * np.float32(480) - 80, 0.8), found * np.uint8(255), tissue)
    )
    presegmentation = Presegmentation(*volumes, np.argwhere(found))
    assert presegmentation.mask.pieces.max() == 2
    assert grow_from(scan, 400, presegmentation, AXIS[:1])[0].points_ras[:, 0].max() > 24
