"""A result says when an artery is lost, and says nothing when all is well."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial import KDTree

from corotree.pipeline.evaluation.metrics import dice
from corotree.pipeline.outputs.summary import result_summary
from corotree.transforms.anatomy.orientation import swapped_sides
from corotree.transforms.volume.labels import labelled_voxels, lumen_on, to_mask
from corotree.transforms.volume.volume import Volume


def without(found, nodes):
    keep = found.tree.sum_above(np.isin(np.arange(len(found.tree)), nodes)) == 0
    return replace(found, tree=found.tree.subset(keep), frames=found.frames[keep], frame_lumen=found.frame_lumen[keep])


def test_a_good_scan_has_a_score_and_no_warning(found):
    result = result_summary(found)
    assert result["status"] == "ok" and result["warnings"] == [] and result["score"] is not None


@pytest.mark.parametrize("name", ["LAD", "LCX", "RCA"])
@pytest.mark.parametrize("share", [0.3, 0.45])
def test_a_lost_far_part_is_flagged_by_name_and_leaves_no_score(found, name, share):
    nodes = found.anatomy.named[name]
    cut = without(found, nodes[round(share * len(nodes))])
    result = result_summary(cut)
    assert result["status"] == "flagged" and any(name in flag for flag in result["flags"])
    assert result["score"] is None and result["severity"] is None and result["vessels"][name]["worst_percent"] != 0
    # No side branch has taken over its name.
    away_mm = KDTree(found.tree.points_ras[nodes]).query(cut.tree.points_ras[cut.anatomy.named[name]])[0]
    assert np.mean(away_mm < 2) > 0.9


@pytest.mark.parametrize("signs", list(product((1, -1), repeat=3))[1:])
def test_mirrored_trees_are_flagged_and_keep_their_names(found, signs):
    tree = replace(found.tree, points_ras=found.tree.points_ras * signs, axes=found.tree.axes * signs)
    lumen = Volume(found.lumen.values, np.diag([*signs, 1]) @ found.lumen.affine)
    mirrored = replace(found, tree=tree, lumen=lumen, openings_ras=found.openings_ras * signs)
    (flag,) = mirrored.flags
    assert mirrored.mirror.tolist() == list(signs) and all(sides in flag for sides in swapped_sides(np.array(signs)))
    assert np.array_equal(mirrored.anatomy.vessel, found.anatomy.vessel) and result_summary(mirrored)["score"] is None


def test_a_scan_that_is_upside_down_is_segmented_and_flagged(scan, found, segmenter):
    turned = segmenter(Volume(scan.values, np.diag([1, 1, -1.0, 1]) @ scan.affine).to_image())
    assert "head and feet are swapped" in turned.flags[0]
    assert dice(Volume(turned.lumen.values, scan.affine), found.lumen) > 0.93


def test_a_crop_changes_nothing_that_matters(scan, found, segmenter):
    index = labelled_voxels(found.lumen).index
    crop = scan.crop(index.min(0) - 8 / scan.spacing_mm, index.max(0) + np.array([8, 8, 30]) / scan.spacing_mm)
    assert dice(lumen_on(segmenter(crop.to_image()).lumen, scan), found.lumen) >= 0.98


def test_a_results_own_mask_gives_the_same_readings(scan, found, segmenter):
    again = segmenter(scan.to_image(), mask=found.lumen.to_image())
    assert not again.flags
    for one, other in ((found, again), (again, found)):
        for stenosis in one.stenoses:
            near = np.linalg.norm(other.tree.points_ras - stenosis.at_ras, axis=1) < 3
            assert other.profile.loss_percent[near].max() == pytest.approx(stenosis.percent, abs=10)


def test_a_mask_whose_lad_is_broken_is_not_a_clean_lad(scan, found, segmenter):
    voxels, lad = labelled_voxels(found.lumen), found.anatomy.named["LAD"]
    gap = np.linalg.norm(voxels.points_ras - found.tree.points_ras[lad[len(lad) // 2]], axis=1) < 4
    result = result_summary(segmenter(scan.to_image(), mask=to_mask(voxels[~gap], scan).to_image()))
    assert result["status"] == "flagged" and result["score"] is None and result["vessels"]["LAD"]["worst_percent"] != 0
    assert len(result["ostia_ras"]) == 2 and result["detached_ras"]
