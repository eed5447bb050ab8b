import numpy as np
import pytest
import torch
from monai.data import DataLoader
from monai.transforms import Compose

from corotree.networks.precision import predictor
from corotree.pipeline.evaluation.metrics import dice
from corotree.transforms.centerline.dictionary import TraceCoronariesd, TraceMaskd
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.frames.cut import PIXEL_MM, cut_frames, cut_mask
from corotree.transforms.frames.dataset import TreeDataset, collate_trees
from corotree.transforms.frames.dictionary import CutFramesd, CutMaskd, PasteFramesd
from corotree.transforms.frames.paste import paste_frames
from corotree.transforms.frames.refine import supported, with_radii
from corotree.transforms.volume.dictionary import FindAorticRootd, Presegmentd
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels


@pytest.fixture(scope="module")
def slanted(tubes):
    points = np.linspace((0, 0, 0), (9, 7, 12), 34)
    return tubes([(-3, -7 / 3, -4, 2), (12, 28 / 3, 16, 2)]), CenterlineTree.build(
        points, np.arange(34) - 1, np.ones(34)
    )


def test_frames_across_a_slanted_cylinder_are_centred_discs(slanted):
    mask, tree = slanted
    lumen = cut_mask(mask, tree)
    assert lumen.shape == (34, 1, 41, 41)
    assert np.allclose(lumen.sum((1, 2, 3)) * PIXEL_MM**2, 4 * np.pi, rtol=0.04)
    assert (lumen.mean(0) - lumen.mean(0).flip(1, 2)).abs().max() < 0.2
    radii = with_radii(lumen, tree).radius_mm
    assert radii.mean() == pytest.approx(2, abs=0.03) and np.allclose(radii, 2, atol=mask.spacing_mm.min() / 4)


def test_channels_are_hu_over_aorta_and_calcium_then_the_presegmentation(slanted):
    mask, tree = slanted
    scan, lumen = (Volume(mask.values.float() * value, mask.affine) for value in (300, 255))
    frames = cut_frames(scan, lumen, tree, aorta_hu=400, calcium_hu=600)
    assert np.allclose(frames[:, :, 20, 20], (0.75, 0.5, 1)) and not frames[:, :, 0, 0].any()


def test_a_mask_survives_the_trip_through_frames_in_a_users_compose(tubes):
    mask = tubes([(0, 0, 0, 2.2), (3, 0, -15, 1.8), (14, 3, -30, 0.8)], [(3, 0, -15, 1.2), (-9, 5, -25, 0.7)])
    result = Compose([TraceMaskd(), CutMaskd(), PasteFramesd("label")])({"label": mask.to_image()})
    assert dice(Volume.of(result["pred"]), mask) > 0.98
    assert np.allclose(result["pred"].affine, mask.affine)


def test_empty_frames_do_not_cut_the_lumen_in_two(slanted):
    mask, tree = slanted
    lumen = cut_mask(mask, tree)
    lumen[12:20] = 0
    assert Voxels(paste_frames(lumen, tree, mask).values.nonzero().numpy(), mask.affine).pieces.max() == 0


def test_an_empty_tail_is_dropped_but_a_stenosis_stays(slanted):
    lumen = torch.ones(34, 1, 41, 41)
    lumen[8:12] = lumen[25:32] = 0
    assert supported(lumen, slanted[1]).tolist() == [True] * 25 + [False] * 9


def test_a_tree_dataset_batches_labelled_scans(scan, label, segmenter):
    unet = predictor(segmenter.network.unet)
    steps = Compose([FindAorticRootd(), Presegmentd(unet), TraceCoronariesd(), CutFramesd(), CutMaskd()])
    whole = TreeDataset([{"image": scan.to_image(), "label": label.to_image()}], steps)[0]
    part = {key: value[:50] for key, value in whole.items()}
    (batch,) = DataLoader([part, whole], batch_size=2, collate_fn=collate_trees)
    assert batch["image"].shape == (50 + len(whole["parent"]), 3, 41, 41)
    assert batch["parent"][50:52].tolist() == [-1, 50]
    assert batch["label"][:, 0, 20, 20].mean() > 0.7
