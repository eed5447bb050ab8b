from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, uniform_filter1d

from corotree.transforms.anatomy.doubts import CALCIUM, COARSE, END, GAP, find_doubts, unjudged_stretches
from corotree.transforms.anatomy.names import name_vessels
from corotree.transforms.anatomy.profile import measure_profile
from corotree.transforms.anatomy.reference import healthy_diameter
from corotree.transforms.anatomy.runs import collapses
from corotree.transforms.anatomy.sections import measure_sections
from corotree.transforms.anatomy.stenoses import SMEAR, STEP, find_stenoses
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.frames.cut import OFFSETS_MM, PIXEL_MM
from corotree.transforms.volume.steps import Steps

ALONG_MM = np.arange(0, 100, 0.5)
TAPER_MM = np.interp(ALONG_MM, [0, 60, 100], [3.6, 2.6, 1.1])
BLOOD_HU, CALCIUM_HU = 400, 500


def discs(diameter_mm, rows_mm=0.0, columns_mm=0.0, flattening=1.0):
    """Each pixel's share (N, 41, 41) of a disc or ellipse in each frame."""
    fine = (OFFSETS_MM[:, None] + (np.arange(3) - 1) * PIXEL_MM / 3).ravel().astype(np.float32)
    radius, rows, columns = (np.reshape(each, (-1, 1, 1)) for each in (np.divide(diameter_mm, 2), rows_mm, columns_mm))
    away = np.hypot((fine[:, None] - rows) * flattening, (fine - columns) / flattening)
    return np.clip((radius - away) * 3 / PIXEL_MM + 0.5, 0, 1).reshape(-1, 41, 3, 41, 3).mean((2, 4))


def narrowing(percent, at_mm, half_length_mm=4.0):
    return 1 - percent / 100 * np.exp(-(np.abs((ALONG_MM - at_mm) / half_length_mm) ** 3))


def straight(diameter_mm):
    count = len(diameter_mm)
    return CenterlineTree.build(np.outer(ALONG_MM[:count], [0, 0, -1]), np.arange(count) - 1, diameter_mm / 2)


def read(
    diameter_mm,
    *,
    healthy_mm=TAPER_MM,
    drawn_mm=None,
    rows_mm=0.0,
    calcium=0.0,
    shade=1.0,
    bridged=None,
    moved=None,
    **scan,
):
    """The stenoses and unjudged stretches of a straight vessel in fat, with soft plaque wherever it is narrowed."""
    tree, lumen = straight(diameter_mm), discs(diameter_mm, rows_mm)
    tree = tree if bridged is None else replace(tree, bridged=bridged)
    hu = -90 + 140 * discs(healthy_mm + 0.5) + (BLOOD_HU * np.reshape(shade, (-1, 1, 1)) - 50) * lumen + 1000 * calcium
    if moved is not None:
        hu[moved] = uniform_filter1d(hu[moved], 23, axis=1)
    hu = torch.from_numpy(gaussian_filter(hu, (0, 2, 2))).float()[:, None]
    drawn = lumen if drawn_mm is None else discs(drawn_mm, rows_mm)
    profile = measure_profile(name_vessels(tree), torch.from_numpy(drawn).float()[:, None], hu)
    doubts = find_doubts(profile, hu, calcium_hu=CALCIUM_HU, **scan)
    return find_stenoses(profile, doubts), unjudged_stretches(profile.anatomy, doubts)


@pytest.mark.parametrize("flattening", [1.0, 1.3])
def test_areas_are_finer_than_a_pixel_and_leave_a_neighbour_out(flattening):
    diameter_mm = np.array([0.6, 0.93, 1.51, 2.2, 3.07])
    lumen = discs(diameter_mm, 0.3, -0.2, flattening) + discs([2.0], -3.6, 1)
    sections = measure_sections(torch.from_numpy(lumen)[:, None], straight(diameter_mm))
    assert np.allclose(2 * np.sqrt(sections.area_mm2 / np.pi), diameter_mm, atol=0.04)
    assert np.allclose(sections.centre_mm, [0.3, -0.2], atol=0.08)


def test_taper_is_no_stenosis():
    assert read(TAPER_MM) == ((), ())


@pytest.mark.parametrize("percent", [28, 45, 60, 75, 90])
@pytest.mark.parametrize("half_length_mm", [2.5, 8])
def test_a_stenosis_is_measured(percent, half_length_mm):
    narrowed = narrowing(percent, 35, half_length_mm)
    (stenosis,), unjudged = read(TAPER_MM * narrowed, rows_mm=0.8 * (1 - narrowed))
    assert stenosis.percent == pytest.approx(percent, abs=5) and not unjudged and not stenosis.doubts
    assert stenosis.at_mm == pytest.approx(35, abs=half_length_mm / 2)
    assert stenosis.length_mm == pytest.approx(0.5 * (narrowed < 0.9).sum(), abs=2)
    assert stenosis.minimal_area_mm2 == pytest.approx(np.pi / 4 * (TAPER_MM * narrowed)[70] ** 2, abs=0.35)


def test_density_corrects_a_lumen_that_was_drawn_too_wide():
    diameter_mm = TAPER_MM * narrowing(80, 35)
    (stenosis,), _ = read(diameter_mm, drawn_mm=np.maximum(diameter_mm, np.minimum(TAPER_MM, 1.3)))
    assert stenosis.percent > 68 > 100 * (1 - 1.3 / TAPER_MM[70])


def test_a_streak_across_a_wide_lumen_is_no_stenosis():
    assert read(TAPER_MM, shade=narrowing(30, 20)) == ((), ())


def test_tandem_and_ostial_stenoses_are_each_listed_tightest_first():
    stenoses, _ = read(TAPER_MM * narrowing(55, 3, 3) * narrowing(40, 30, 3) * narrowing(80, 39, 3))
    assert [each.band for each in stenoses] == ["70-99", "50-69", "25-49"]
    assert np.allclose([each.at_mm for each in stenoses], [39, 3, 30], atol=1)


def test_an_aneurysm_makes_no_stenosis_of_its_necks():
    assert not read(TAPER_MM * narrowing(-70, 30, 5))[0]


def test_a_thin_vessel_is_not_graded():
    assert not read(0.38 * TAPER_MM * narrowing(60, 30), healthy_mm=0.38 * TAPER_MM)[0]


def test_the_reference_steps_down_at_a_fork():
    diameter_mm, trusted = np.where(ALONG_MM < 20, 4.2, 3.2), np.ones(len(ALONG_MM), bool)
    assert np.allclose(healthy_diameter(ALONG_MM, diameter_mm, trusted, [(39, 3.2)]), diameter_mm, rtol=0.06)
    assert not np.allclose(healthy_diameter(ALONG_MM, diameter_mm, trusted), diameter_mm, rtol=0.1)
    narrowed_mm = diameter_mm * narrowing(60, 26, 3)
    assert (narrowed_mm / healthy_diameter(ALONG_MM, narrowed_mm, trusted, [(39, 3.2)])).min() == pytest.approx(
        0.4, abs=0.04
    )


def reasons(unjudged, at_mm):
    return {each.reason for each in unjudged if each.from_mm <= at_mm <= each.to_mm}


def test_a_bridged_gap_is_not_judged_and_casts_doubt_on_its_stenosis():
    (stenosis,), unjudged = read(TAPER_MM * narrowing(90, 35), bridged=np.abs(ALONG_MM - 35) < 2)
    assert stenosis.doubts == (GAP,) and reasons(unjudged, 35) == {GAP} and not reasons(unjudged, 20)


def test_a_ring_of_calcium_is_not_judged_but_a_speck_is():
    ring = (discs(TAPER_MM + 1.6) - discs(TAPER_MM)) * (np.abs(ALONG_MM - 35) < 4)[:, None, None]
    speck = discs(1.2 * (np.abs(ALONG_MM - 15) < 1), TAPER_MM / 2 + 0.6)
    _, unjudged = read(TAPER_MM, calcium=ring + speck)
    assert reasons(unjudged, 35) == {CALCIUM} and not reasons(unjudged, 15)


def test_a_narrowing_on_a_step_is_not_judged_and_is_no_stenosis():
    stenoses, unjudged = read(TAPER_MM * narrowing(70, 35, 1.5), steps=Steps(levels_mm=np.array([-35.0])))
    assert not stenoses and reasons(unjudged, 35) == {STEP} and not reasons(unjudged, 20)


def test_a_smear_is_not_judged_and_is_no_stenosis():
    moved = np.abs(ALONG_MM - 35) < 6
    stenoses, unjudged = read(TAPER_MM, drawn_mm=np.where(moved, 0.5, 1) * TAPER_MM, moved=moved)
    assert not stenoses and reasons(unjudged, 35) == {SMEAR} and not reasons(unjudged, 15)


def test_a_long_ectasia_makes_no_stenosis_of_the_vessel_before_it():
    diameter_mm = TAPER_MM * narrowing(-130, 42, 22)
    assert not read(diameter_mm, healthy_mm=diameter_mm)[0]


@pytest.mark.parametrize("percent", [0, 95])
def test_an_abrupt_end_is_not_judged_and_gets_no_percent(percent):
    stenoses, unjudged = read((TAPER_MM * narrowing(percent, 40))[:80], healthy_mm=TAPER_MM[:80])
    assert not stenoses and END in reasons(unjudged, 39)


@pytest.mark.parametrize(("beyond_mm", "lost"), [(1.2, True), (2.1, True), (2.7, False)])
def test_a_wide_vessel_that_goes_on_as_a_twig_has_collapsed(beyond_mm, lost):
    diameter_mm = np.where(ALONG_MM < 20, 3.6, beyond_mm)
    assert collapses(straight(diameter_mm), [np.arange(len(ALONG_MM))], diameter_mm)[44] == lost


def test_nothing_in_a_coarse_scan_is_called_normal():
    assert reasons(read(TAPER_MM, coarse=True)[1], 35) == {COARSE}


@pytest.mark.parametrize("count", [1, 2, 9])
@pytest.mark.parametrize("diameter_mm", [0.0, 3.0, 12.0])
def test_a_stub_of_any_width_has_no_stenosis(count, diameter_mm):
    assert not read(np.full(count, diameter_mm), healthy_mm=np.full(count, diameter_mm))[0]
