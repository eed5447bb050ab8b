"""Training batches from prepared cases: patches for the U-Net, and the frames of the vessels inside them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from monai.engines import PrepareBatch
from nibabel.affines import from_matvec
from torch import Tensor, nn
from torch.utils.data import Dataset

from corotree.networks.losses import ARTERY_AXIS, VEIN_AXIS
from corotree.networks.precision import predictor
from corotree.pipeline.distributed import rank
from corotree.pipeline.training.prepared import PreparedCase
from corotree.transforms.errors import InputError
from corotree.transforms.frames.cut import cut_frames, frame_points
from corotree.transforms.frames.dataset import collate_trees
from corotree.transforms.frames.wear import draw_wear
from corotree.transforms.volume.tissue import WORKING_MM, Tissue, check_patch_size, unet_channels
from corotree.transforms.volume.volume import Volume

_RIM_VOXELS = 8  # a node nearer than this to its patch's edge would have much of its frame outside
_OSTIUM_MM = 5.0
_NOISE_HU = 20.0
_ONE_IN_TWELVE = np.s_[:, ::2, ::2, ::3]  # of a vein 2 mm wide, as many voxels as its unknown axis has


def _surroundings(case: PreparedCase, centre_ras: np.ndarray, reach_mm: float) -> tuple[Volume, Volume]:
    """The scan round a point, and its label there as 0 and 255."""
    centre, reach = case.scan.to_index(centre_ras), reach_mm / case.scan.spacing_mm + 2
    low = np.clip(centre - reach, 0, case.scan.shape - 1).astype(int)
    scan = case.scan.crop(low, centre + reach + 1)
    index, label = case.lumen - low, np.zeros(scan.shape, np.uint8)
    label[tuple(index[scan.holds(index)].T)] = 255
    return scan, Volume(torch.from_numpy(label), scan.affine)


def _patch_affine(rng: np.random.Generator, scan: Volume, centre_ras: np.ndarray, size: int) -> np.ndarray:
    """A grid along the scan's axes, in any order and direction, at about the U-Net's voxel size."""
    steps = (scan.affine[:3, :3] / scan.spacing_mm)[:, rng.permutation(3)] * rng.choice([-1, 1], 3)
    steps *= WORKING_MM * rng.uniform(0.92, 1.08)
    return from_matvec(steps, centre_ras - steps @ np.full(3, (size - 1) / 2))


def _marks(case: PreparedCase, label: Volume) -> Tensor:
    """On the grid of `label`: where it is lumen, its centerline, and the surroundings of the ostia."""
    marks = np.zeros((3, *label.shape), bool)
    axis = np.rint(label.to_index(case.axis_ras)).astype(int)
    marks[1, *axis[label.holds(axis)].T] = True
    marks[0] = (label.values.numpy() > 127) | marks[1]
    reach = _OSTIUM_MM / WORKING_MM
    for ostium in label.to_index(case.ostia_ras):
        marks[2][tuple(slice(max(round(at - reach), 0), max(round(at + reach), 0)) for at in ostium)] = True
    return torch.from_numpy(marks)


class SiteSamples(Dataset):
    """Item `step` is a whole batch, and a function of the step alone, so that a resumed run goes on where it was.

    It holds `vessel_patches` on the trees, each with up to `nodes` frames, and `other_patches` at an ostium or
    anywhere near the heart. `CaseCache` sets `files`.
    """

    def __init__(
        self, *, seed: int = 0, vessel_patches: int = 3, other_patches: int = 1, size: int = 64, nodes: int = 40
    ) -> None:
        check_patch_size(size)
        if min(vessel_patches, nodes) < 1:
            raise InputError(f"got {vessel_patches} vessel patches with {nodes} nodes; expected at least one of each")
        self.seed, self.size, self.nodes = seed, size, nodes
        self.on_vessel = [True] * vessel_patches + [False] * other_patches
        self.files: list[Path] = []

    def _centre(self, rng: np.random.Generator, case: PreparedCase, node: int | None) -> np.ndarray:
        if node is not None:
            return case.tree.points_ras[node] + rng.uniform(-1, 1, 3) * self.size * WORKING_MM / 8
        if len(case.ostia_ras) and rng.random() < 0.4:
            return rng.choice(case.ostia_ras) + rng.normal(0, 5, 3)
        margin = np.minimum(self.size * WORKING_MM / case.scan.spacing_mm, case.scan.shape) / 2
        return case.scan.to_ras(rng.uniform(margin, case.scan.shape - margin))

    def _frames(
        self, rng: np.random.Generator, case: PreparedCase, node: int, scan: Volume, label: Volume, patch: Volume
    ) -> dict[str, Tensor]:
        points = case.tree.points_ras
        inside = np.abs(patch.to_index(points) - (self.size - 1) / 2).max(1) < self.size / 2 - _RIM_VOXELS
        inside[node] = True
        away = np.where(inside, np.linalg.norm(points - points[node], axis=1), np.inf)
        tree = case.tree.subset(inside & (away.argsort().argsort() < self.nodes))
        turn, mirror = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
        spin = np.array([[np.cos(turn), np.sin(turn), 0], [-np.sin(turn), np.cos(turn), 0], [0, 0, 1]])
        spin[0] *= mirror
        tree = replace(tree, points_ras=tree.points_ras + rng.normal(0, 0.15, 3), axes=spin @ tree.axes)
        aorta_hu, calcium_hu = np.multiply([case.aorta_hu, case.calcium_hu], rng.uniform(0.93, 1.07))
        # With the label in the pre-segmentation's place, the last channel is each pixel's share of lumen.
        frames = cut_frames(scan, label, tree, aorta_hu=aorta_hu, calcium_hu=calcium_hu)
        pixels = torch.from_numpy(patch.to_index(frame_points(tree))).float().clamp(0, self.size - 1)
        wear, parent = draw_wear(rng, len(tree)), torch.from_numpy(tree.parent)
        return {"frames": frames[:, :2], "frame_lumen": frames[:, 2:], "pixels": pixels, "wear": wear, "parent": parent}

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self.seed, rank(), step])
        images, marks, trees = [], [], []
        for on_vessel in self.on_vessel:
            case = PreparedCase.load(self.files[rng.integers(len(self.files))])
            node = int(rng.integers(len(case.tree))) if on_vessel else None
            centre = self._centre(rng, case, node)
            scan, label = _surroundings(case, centre, 0.55 * self.size * WORKING_MM + 2)
            grid = _patch_affine(rng, scan, centre, self.size), [self.size] * 3
            patch = scan.resampled(*grid)
            noise = rng.standard_normal(patch.values.shape, np.float32) * max(rng.uniform(-_NOISE_HU, _NOISE_HU), 0)
            images.append(unet_channels(patch.values + torch.from_numpy(noise), case.aorta_hu * rng.uniform(0.9, 1.1)))
            marks.append(_marks(case, label.resampled(*grid)))
            if node is not None:
                trees.append(self._frames(rng, case, node, scan, label, patch))
        batch = collate_trees(trees)
        batch["pixels"][..., 0] += self.size * batch["case"][:, None, None]
        return {**batch, "image": torch.stack(images), "marks": torch.stack(marks)}


class Steps:
    """A sampler that counts on from the engine's iteration, after a resume as in each federated round."""

    def attach(self, engine: Engine) -> None:
        self.engine = engine

    def __iter__(self) -> Iterator[int]:
        return count(self.engine.state.iteration)


class TaughtBatch(PrepareBatch):
    """Completes a site's labels, which hold only lumen: away from it, the U-Net `teacher` names blood pool and vein.

    Lumen that only the teacher sees is background, but pool at an ostium: a label that begins a little way down the
    artery must not teach the U-Net to part it from the aorta.
    """

    def __init__(self, teacher: nn.Module) -> None:
        self.teacher = predictor(teacher)

    def __call__(
        self, batchdata: dict[str, Tensor], device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[Tensor, tuple[Tensor, Tensor], tuple[Tensor, ...], dict]:
        batch = {name: tensor.to(device, non_blocking=non_blocking) for name, tensor in batchdata.items()}
        image = batch["image"].contiguous(memory_format=torch.channels_last_3d)
        lumen, axis, at_ostium = batch["marks"].unbind(1)
        classes = self.teacher(image).max(1).indices.byte()
        classes = torch.where(classes == Tissue.LUMEN, at_ostium.byte() * Tissue.POOL, classes)
        classes, axes = classes.masked_fill(lumen, Tissue.LUMEN), torch.zeros_like(classes)
        axes[_ONE_IN_TWELVE] = (classes[_ONE_IN_TWELVE] == Tissue.VEIN).byte() * VEIN_AXIS
        labels = torch.stack([classes, axes.masked_fill(axis, ARTERY_AXIS)], 1), batch["frame_lumen"]
        return image, labels, tuple(batch[name] for name in ("frames", "pixels", "wear", "parent")), {}
