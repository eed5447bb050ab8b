import csv
import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from corotree.pipeline.api import centerline
from corotree.pipeline.outputs.attention import attention_maps, draw_attention
from corotree.pipeline.outputs.folder import save_result
from corotree.pipeline.outputs.legend import LABELS
from corotree.pipeline.outputs.surface import write_stl
from corotree.transforms.lesions import Lesion, vessel_points
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.volume import Volume


@pytest.fixture(scope="module")
def out(found, scan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    save_result(found, scan.to_image(), folder)
    return folder


@pytest.fixture(scope="module")
def away_mm(out):
    """The distance from points to the nearest voxel of the mask, as it was saved."""
    mask = nib.load(out / "lumen.nii.gz")
    voxels = KDTree(apply_affine(mask.affine, np.argwhere(np.asarray(mask.dataobj))))
    return lambda points: voxels.query(points)[0]


def read_vtk(reader, path):
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def values(array):
    return pytest.importorskip("vtkmodules.util.numpy_support").vtk_to_numpy(array)


def read_closed_stl(path):
    """Its vertices, and the volume that it encloses, which is negative if it is inside out."""
    surface = read_vtk(pytest.importorskip("vtkmodules.vtkIOGeometry").vtkSTLReader(), path)
    vertices, faces = values(surface.GetPoints().GetData()), values(surface.GetPolys().GetConnectivityArray())
    edges = np.column_stack([faces, np.roll(faces.reshape(-1, 3), 1, 1).ravel()])
    assert sorted(map(tuple, edges)) == sorted(set(map(tuple, edges[:, ::-1]))), "each edge joins exactly two faces"
    return vertices, np.linalg.det((vertices - vertices.mean(0, dtype=float))[faces.reshape(-1, 3)]).sum() / 6


def test_the_surface_is_closed_and_lies_on_the_mask(out, found, away_mm):
    vertices, volume_mm3 = read_closed_stl(out / "lumen.stl")
    assert away_mm(vertices).max() < 0.6 and b"SPACE=RAS" in (out / "lumen.stl").read_bytes()[:80]
    assert volume_mm3 == pytest.approx(int(found.lumen.values.sum()) * found.lumen.spacing_mm.prod(), rel=0.05)


@pytest.mark.parametrize("flip", [1, -1])
def test_the_surface_faces_outward_on_an_oblique_grid_that_the_mask_fills(flip, tmp_path):
    affine = np.array([[0.3 * flip, 0.4, 0, 50], [-0.4 * flip, 0.3, 0, -20], [0, 0, 0.8, 700], [0, 0, 0, 1]])
    write_stl(labelled_voxels(Volume(torch.ones(12, 14, 16), affine)), tmp_path / "box.stl")
    vertices, volume_mm3 = read_closed_stl(tmp_path / "box.stl")
    assert volume_mm3 == pytest.approx(12 * 14 * 16 * 0.2, rel=0.04)
    assert np.allclose(vertices.mean(0), apply_affine(affine, [5.5, 6.5, 7.5]), atol=0.01)


def test_the_polylines_lie_on_the_mask_with_their_radii(out, found, away_mm):
    lines = read_vtk(pytest.importorskip("vtkmodules.vtkIOXML").vtkXMLPolyDataReader(), out / "centerlines.vtp")
    points = values(lines.GetPoints().GetData())
    assert away_mm(points).max() < 0.5 and lines.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "RAS"
    assert np.allclose(values(lines.GetPointData().GetArray("Radius")), found.tree.radius_mm, atol=1e-3)
    nodes, ends = values(lines.GetLines().GetConnectivityArray()), values(lines.GetLines().GetOffsetsArray())
    length_mm = sum(np.linalg.norm(np.diff(points[line], axis=0), axis=1).sum() for line in np.split(nodes, ends[1:-1]))
    assert length_mm == pytest.approx(found.tree.edge_mm.sum(), abs=0.5)


def test_the_label_map_is_the_mask_with_the_true_names(out, case):
    labels, mask = nib.load(out / "vessels.nii.gz"), nib.load(out / "lumen.nii.gz")
    named = np.asarray(labels.dataobj)
    assert np.array_equal(named > 0, mask.dataobj) and np.array_equal(labels.affine, mask.affine)
    for artery in case.examination.chest.arteries:
        if artery.name in ("LM", "LAD", "LCX", "RCA"):
            on_axis = named[
                tuple(apply_affine(np.linalg.inv(labels.affine), artery.balls[:, :3]).round().astype(int).T)
            ]
            assert (on_axis[on_axis > 0] == LABELS[artery.name]).mean() > 0.7


def test_the_markups_lie_on_the_mask(out, found, away_mm):
    markups = json.loads((out / "markups.mrk.json").read_text())["markups"]
    assert [each["name"] for each in markups if each["type"] == "Curve"] == list(found.anatomy.named)
    assert {each["coordinateSystem"] for each in markups} == {"RAS"}
    assert away_mm([point["position"] for each in markups for point in each["controlPoints"]]).max() < 1


def test_the_table_has_every_node_and_no_percent_where_none_is_known(out, found, away_mm):
    with (out / "measures.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert sorted(int(row["node"]) for row in rows) == list(range(len(found.tree)))
    assert away_mm([[float(row[axis]) for axis in ("r_mm", "a_mm", "s_mm")] for row in rows]).max() < 0.5
    assert not any(row["percent"] for row in rows if row["not_judged"] or float(row["reference_mm"]) < 1.5)
    assert sum(bool(row["percent"]) for row in rows) > 300


def test_the_result_scores_the_true_stenoses_as_a_report_would(out, case):
    result, chest = json.loads((out / "result.json").read_text()), case.examination.chest
    lesions = [Lesion(each["vessel"], each["percent"]) for each in result["lesions"] if each["vessel"]]
    assert result["points"] == vessel_points(lesions) and result["score"] == sum(result["points"].values())
    assert result["dominance"] == chest.dominance
    worst = max(chest.disease.stenoses, key=lambda each: each.percent)
    first = result["lesions"][0]
    assert first["vessel"] == worst.vessel and np.linalg.norm(first["at_ras"] - worst.at_ras) < 5
    assert first["percent"] == pytest.approx(worst.percent, abs=15)


def test_a_tree_without_its_right_artery_is_flagged_and_gets_no_score(found, scan, tmp_path):
    keep = found.tree.sum_above(found.anatomy.vessel == "RCA") == 0
    parts = {"tree": found.tree.subset(keep), "frames": found.frames[keep], "frame_lumen": found.frame_lumen[keep]}
    save_result(replace(found, **parts), scan.to_image(), tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["status"] == "flagged" and "Not found, so not judged: RCA." in result["warnings"]
    assert result["score"] is None and result["severity"] is None


def test_a_bare_mask_is_named_only_if_it_is_coronary(label, tubes, tmp_path):
    fork = tubes([(0, 0, 0, 2), (0, 0, -30, 2), (-25, 10, -70, 1)], [(0, 0, -30, 2), (25, 0, -70, 1)])
    for mask, main in ((label, {"LM", "LAD", "LCX", "RCA"}), (fork, set())):
        centerline(mask.to_image(), tmp_path)
        names = set(json.loads((tmp_path / "centerlines.json").read_text())["vessel"]) - {""}
        assert names >= main and bool(names) == bool(main)


def test_attention_is_given_for_every_frame_and_leaves_no_hook(found, segmenter):
    keep = np.arange(len(found.tree)) < 150
    few = replace(found, tree=found.tree.subset(keep), frames=found.frames[keep], frame_lumen=found.frame_lumen[keep])
    maps = attention_maps(few, segmenter.network)
    assert len(maps) == 2 and not any(module._forward_hooks for module in segmenter.network.modules())
    for weights in maps.values():
        assert weights.shape == (150, 41, 41) and 0 <= weights.min() < weights.max() <= 1
    assert np.asarray(draw_attention(few, segmenter.network, [10, 140])).std() > 20
