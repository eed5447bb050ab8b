from itertools import product

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from corotree.transforms.centerline.bridge import grow_from
from corotree.transforms.centerline.bystanders import detached_pieces
from corotree.transforms.centerline.hull import burial_mm
from corotree.transforms.centerline.route import Terrain
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.steps import Steps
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
    return grow_from(Terrain(scan, 400, Presegmentation(lumen, tissue, broken.nonzero().numpy())), AXIS[:1])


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
    assert grow_from(Terrain(scan, 400, presegmentation), AXIS[:1])[0].points_ras[:, 0].max() > 24


def arc(first, last, radius_mm, *, ring_mm=45.0, z=0.0):
    """Part of a ring round the z axis, between two angles in degrees."""
    turn = np.radians(np.linspace(first, last, 30))
    return np.column_stack([ring_mm * np.cos(turn), ring_mm * np.sin(turn), 0 * turn + z, 0 * turn + radius_mm])


def scene(tubes, lumens, *, cord=None, pool=None, steps=None):
    """The U-Net found `lumens`. The scan shows them in fat, with a `cord` of clot and a `pool` of blood."""
    grid = tubes(*lumens, *(each for each in (cord, pool) if each is not None), spacing=(0.5, 0.5, 0.5))
    points = grid.to_ras(np.indices(grid.shape).transpose(1, 2, 3, 0))
    hu, tissue = np.full(grid.shape, -90, np.float32), np.zeros(grid.shape, np.uint8)
    for courses, value, kind in (([cord], 50, Tissue.OTHER), ([pool], 400, Tissue.POOL), (lumens, 400, Tissue.LUMEN)):
        if courses[0] is not None:
            inside = tubes(*courses).sample(points, outside="zeros") > 0.5
            hu[inside], tissue[inside] = value, kind
    found = tissue == Tissue.LUMEN
    scan, *volumes = (
        Volume(torch.from_numpy(values), grid.affine)
        for values in (gaussian_filter(hu, 0.8), found * np.uint8(255), tissue)
    )
    return Terrain(scan, 400, Presegmentation(*volumes, np.argwhere(found), steps or Steps()))


def reaches(mask, course):
    return mask.search.query(course[:, :3])[0].max() < 1.5


def test_a_long_occlusion_of_a_wide_artery_is_crossed_along_its_cord(tubes):
    before, cord, beyond = arc(0, 40, 1.6), arc(40, 85, 1.5), arc(85, 170, 1.3)
    mask, in_bridge = grow_from(scene(tubes, [before, beyond], cord=cord), before[:1, :3])
    assert mask.pieces.max() == 0 and reaches(mask, beyond) and in_bridge.sum() > 50
    assert np.abs(np.linalg.norm(mask.points_ras[in_bridge], axis=1) - 45).max() < 2


def test_a_thin_vessel_is_not_carried_across_such_a_gap(tubes):
    before, beyond = arc(0, 40, 0.55), arc(85, 170, 0.55)
    assert not grow_from(scene(tubes, [before, beyond], cord=arc(40, 85, 0.6)), before[:1, :3])[1].any()


def test_an_aneurysm_that_was_taken_for_a_chamber_becomes_lumen(tubes):
    before, swelling, beyond = arc(0, 40, 1.6), arc(44, 66, 3.8), arc(70, 140, 1.4)
    mask, in_bridge = grow_from(scene(tubes, [before, beyond], pool=swelling), before[:1, :3])
    assert reaches(mask, beyond) and mask.depth_mm(swelling[15:16, :3]) > 3 and not in_bridge.any()


@pytest.mark.parametrize("step_is_known", [True, False])
def test_a_thin_vessel_jumps_sideways_only_on_a_step(tubes, step_is_known):
    above, below = np.array([(0, 0, 25, 0.7), (0, 0, 0.5, 0.7)]), np.array([(6, 0, -0.5, 0.7), (12, 0, -20, 0.7)])
    steps = Steps(levels_mm=np.zeros(1), gains=np.ones(2)) if step_is_known else None
    assert reaches(grow_from(scene(tubes, [above, below], steps=steps), above[:1, :3])[0], below) == step_is_known


def test_a_long_piece_is_detached_only_if_it_lies_on_the_heart(tubes):
    def on_ball(z, first, last, ring_mm=None):
        return arc(first, last, 1.2, ring_mm=ring_mm or np.sqrt(40**2 - z**2), z=z)

    tree = [on_ball(0, 0, 270), on_ball(25, 0, 270), on_ball(-25, 0, 270)]
    found = scene(tubes, [*tree, on_ball(12, 290, 345), on_ball(12, 100, 150, ring_mm=56)]).presegmentation
    joined = found.mask[np.isin(found.mask.pieces, found.mask.pieces_near(np.vstack(tree)[:, :3]))]
    assert detached_pieces(found, joined) == found.mask.pieces_near(on_ball(12, 290, 345)[:1, :3]).tolist()


def test_a_speck_has_a_hull_and_is_buried_by_what_surrounds_it():
    box = 20.0 * np.array(list(product((-1, 1), repeat=3)))
    assert burial_mm(box, np.zeros((1, 3))) == pytest.approx(20, abs=0.1)
