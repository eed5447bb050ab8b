from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from corotree.pipeline.simulation.artefacts import Smear
from corotree.pipeline.simulation.chest import draw_chest
from corotree.pipeline.simulation.examination import Examination
from corotree.pipeline.simulation.fields import Grid, spheres, texture
from corotree.pipeline.simulation.lesions import MAKES
from corotree.pipeline.simulation.scanner import Scanner
from corotree.pipeline.simulation.sites import SITES
from corotree.pipeline.simulation.traits import Traits
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.tissue import Tissue


def examine(seed, site="A"):
    rng = np.random.default_rng(seed)
    return Examination.draw(rng, draw_chest(rng, 0.8), SITES[site])


def test_stamped_spheres_equal_the_plain_distance():
    balls = np.random.default_rng(0).uniform((-9, -9, -9, 0.3), (9, 9, 9, 3), (40, 4))
    grid = Grid.around((0, 0, 0), 14, (0.4, 0.5, 0.9))
    points = torch.stack(torch.broadcast_tensors(*grid.coordinates()), -1).numpy()
    plain = (np.linalg.norm(points[..., None, :] - balls[:, :3], axis=-1) - balls[:, 3]).min(-1)
    assert np.allclose(spheres(grid, balls, 1.5).numpy().clip(max=1), plain.clip(max=1), atol=1e-4)


def test_texture_has_unit_variance():
    assert texture(Grid.around((0, 0, 0), 60, 0.7), 2, np.random.default_rng(0)).std() == pytest.approx(1, abs=0.1)


def test_a_seed_fixes_the_image_and_another_changes_it():
    grid = Grid.around((-15, 0, 5), 24, 0.5)
    first, again, other = (examine(seed).image(grid) for seed in (1, 1, 2))
    assert torch.equal(first, again) and (first - other).abs().mean() > 20


def test_boxes_join_without_seams():
    examination, grid = examine(3, "C"), Grid.around((-30, 10, -20), 70, 0.6)
    box = (slice(30, 70), slice(50, 100), slice(10, 60))
    assert (examination.paint(grid)[0][box] - examination.paint(grid.part(box))[0]).abs().max() < 1


@pytest.mark.parametrize("seed", range(8))
def test_trees_are_named_connected_and_true_to_their_dominance(seed):
    chest = draw_chest(np.random.default_rng(seed), 0.0)
    named = {artery.name: artery.balls for artery in chest.arteries}
    assert {"LM", "LAD", "LCX", "RCA", "D1", "OM1", "PDA", "AM"} <= set(named)
    assert (chest.heart.aorta.at(np.array([named["LM"][0, :3], named["RCA"][0, :3]])) < 0).all()
    assert named["LM"][-1, 0] < named["RCA"][40, 0]
    feeder = named["LCX" if chest.dominance == "left" else "RCA"]
    assert KDTree(feeder[:, :3]).query(named["PDA"][0, :3])[0] < 0.3
    assert not chest.disease.stenoses and not len(chest.disease.calcium)


def test_a_stenosis_is_as_tight_as_it_says():
    chest = draw_chest(np.random.default_rng(4), 1.0)
    healthy = np.vstack([artery.balls for artery in chest.arteries])
    assert chest.disease.stenoses
    for stenosis in chest.disease.stenoses:
        rows = KDTree(healthy[:, :3]).query_ball_point(stenosis.at_ras, 1e-6)
        narrowing = 100 * (1 - chest.disease.lumen[rows, 3] / healthy[rows, 3])
        assert np.abs(narrowing - stenosis.percent).min() < 2.1


def test_the_label_is_bright_whole_and_the_same_as_the_painted_class(case, label):
    assert np.median(case.image[case.label > 0]) > 0.55 * case.examination.aorta_hu
    sizes = np.sort(np.bincount(labelled_voxels(label).pieces))
    assert sizes[-6:].sum() > 0.97 * sizes.sum()
    grid = Grid.around((-15, 5, 0), 50, 0.5)
    assert torch.equal(case.examination.paint(grid)[1] == Tissue.LUMEN, case.examination.lumen_distance(grid) < 0)


def test_the_scanner_adds_the_noise_and_blur_that_it_states():
    scanner, grid = Scanner(np.full(3, 0.4), np.full(3, 0.6), 0.0, 30.0, 0), Grid.around((0, 0, 0), 20.4, 0.4)
    hu = grid.full(0.0)
    assert scanner.record(hu, grid, grid).std() == pytest.approx(30, rel=0.01)
    hu[25] = 1000
    profile = replace(scanner, noise_hu=0.0).record(hu, grid, grid)[:, 25, 25]
    profile = profile - profile[0]
    assert ((profile * grid.axis(0) ** 2).sum() / profile.sum()).sqrt() == pytest.approx(0.6, rel=0.02)


def chests_with(wanted):
    return (chest for seed in range(60) if wanted(chest := draw_chest(np.random.default_rng(seed), 1.0)))


def test_an_occlusion_has_no_lumen_and_a_stent_is_brighter_than_blood():
    chest = next(chests_with(lambda c: len(c.disease.struts) and any(s.percent == 100 for s in c.disease.stenoses)))
    examination = Examination.draw(np.random.default_rng(0), chest, SITES["A"])
    closed = next(stenosis for stenosis in chest.disease.stenoses if stenosis.percent == 100)
    assert examination.lumen_distance(Grid.around(closed.at_ras, 0.9, 0.3)).min() > 0
    strut = Grid.around(chest.disease.struts[300, :3], 4, 0.4)
    assert examination.paint(strut)[0].max() > 1.5 * examination.aorta_hu


def test_a_high_ostium_lies_above_the_sinuses():
    chest = next(chests_with(lambda chest: chest.ostia == "high"))
    starts = np.array([artery.balls[0, :3] for artery in chest.arteries if artery.name in ("LM", "RCA")])
    assert (starts @ chest.heart.root_axis).max() > 9


def unusual(seed=0, burden=0.0, **traits):
    return draw_chest(np.random.default_rng(seed), burden, Traits(**traits))


def test_the_ordinary_sites_draw_the_cases_that_they_always_drew(case):
    assert case.image.shape == (415, 415, 359) and case.examination.aorta_hu == pytest.approx(430.93, abs=0.01)
    assert case.label.sum() == pytest.approx(36222, rel=0.002)


def test_any_artery_is_lumen_in_training_but_only_coronaries_are_in_a_label():
    chest = unusual(stray_arteries=10)
    examination = Examination.draw(np.random.default_rng(0), chest, SITES["A"])
    balls = chest.thorax.systemic_arteries
    clear = np.min([field.at(balls[:, :3]) for field in (chest.thorax.lung, chest.thorax.bone, chest.heart.hull)], 0)
    grid = Grid.around(balls[(clear * (balls[:, 3] > 1)).argmax(), :3], 1.5, 0.5)
    assert (examination.paint(grid)[1] == Tissue.LUMEN).any() and examination.lumen_distance(grid).min() > 0


def test_traits_show_in_the_chest():
    def height_mm(chest):
        mains = [artery.balls for artery in chest.arteries if artery.name in ("LAD", "LCX", "RCA")]
        return np.mean([np.median(chest.heart.ventricles.at(balls[:, :3])) for balls in mains])

    plain, ectatic = unusual(), unusual(ectatic=True)
    assert height_mm(unusual(fat_mm=15)) > height_mm(plain) + 3
    assert plain.disease.lumen[:, 3].max() < ectatic.disease.lumen[:, 3].max() < 5
    small, large = (np.ptp(unusual(heart_scale=scale).disease.lumen[:, :3], axis=0).mean() for scale in (0.7, 1.4))
    assert large > 1.6 * small


def test_varied_plaque_has_every_make_and_a_long_occlusion_closes_a_main_artery():
    diseases = [unusual(seed, 1.2, varied_plaque=True, long_occlusion=True).disease for seed in range(3)]
    plaques = [plaque for disease in diseases for plaque in disease.plaques]
    assert {plaque.make for plaque in plaques} == set(MAKES) and len({plaque.shape for plaque in plaques}) > 5
    assert all(7 < 0.3 * (disease.lumen[:, 3] == 0).sum() < 42 for disease in diseases)


def test_a_smear_spreads_contrast_and_loses_none():
    grid = Grid.around((0, 0, 0), 30, 0.5)
    hu = (spheres(grid, np.array([[0, 0, 0, 1.5]])) < 0) * 400.0
    total = hu.sum().item()
    Smear(np.zeros(3), 40, np.linspace(-3, 3, 13)[:, None] * [1, 0, 0]).add_to(hu, grid)
    assert hu.sum().item() == pytest.approx(total, rel=0.01) and hu.max() < 220


def test_points_of_the_chest_are_placed_where_a_stepped_scan_shows_them():
    shifts = np.zeros((16, 3))
    shifts[::2] = (4, -3, 1)
    examination = replace(examine(2), beat_shifts_mm=shifts)
    balls = examination.chest.disease.lumen
    points = examination.in_scan(balls[(balls[:, 3] > 1.2) & (examination.chest.heart.aorta.at(balls[:, :3]) > 2), :3])
    points = points[np.isfinite(points[:, 0])][::60]
    assert np.mean([examination.lumen_distance(Grid.around(point, 0.3, 0.3)).item() < 0 for point in points]) > 0.9
