"""Simulated patches for the 3D U-Net."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from corotree.networks.losses import ARTERY_AXIS, VEIN_AXIS
from corotree.pipeline.pretraining.stream import Example, any_scanner, stacked
from corotree.pipeline.simulation.chest import Chest
from corotree.pipeline.simulation.examination import Examination
from corotree.pipeline.simulation.fields import Grid, spheres
from corotree.pipeline.simulation.scanner import Scanner
from corotree.pipeline.simulation.sites import ANY_SCANNER, HARD_SCANNER
from corotree.transforms.volume.resample import linear_weights
from corotree.transforms.volume.tissue import WORKING_MM, Tissue, check_patch_size, unet_channels

_AXIS_RADIUS_MM = 0.4  # the thinnest tube that stays connected on the working grid
_INTO_OCCLUSION_MM = 4.0
_HARD_SHARE = 0.45  # of scenes may have artefacts


def _bright_and_wide(chest: Chest) -> tuple[np.ndarray, np.ndarray]:
    """Points in bone near the heart, and in the narrow parts of its chambers: what a wide artery must be told from."""
    bone, sac = chest.thorax.bone.points_between(-np.inf, 0), chest.thorax.sac
    pools = [chamber.cavity.points_between(-2.5, 0) for chamber in chest.heart.chambers if chamber.wall_mm]
    narrow = np.vstack([*pools, chest.heart.lobes[:, :3]])
    return bone[sac.at(bone) < 30], narrow[(sac.at(narrow) > -8) & (np.abs(narrow[:, 2] + 15) < 60)]


def _somewhere(rng: np.random.Generator, examination: Examination) -> np.ndarray:
    """Mostly on a coronary, else on another artery or something that could be taken for one."""
    chest, thorax = examination.chest, examination.chest.thorax
    in_lung = thorax.lung_vessels[::20]
    in_lung = in_lung[(thorax.lung.at(in_lung[:, :3]) < 0) & (thorax.sac.at(in_lung[:, :3]) < 25)]
    kinds = (
        (0.42, chest.disease.lumen),
        (0.3, examination.troubled_points()),
        (0.1, chest.heart.sinuses),
        (0.04, np.array([artery.balls[0] for artery in chest.arteries if artery.name in ("LM", "RCA")])),
        (0.1, chest.veins),
        (0.06, thorax.systemic_arteries[thorax.lung.at(thorax.systemic_arteries[:, :3]) > 0]),
        (0.05, in_lung),
        *((0.1, points) for points in _bright_and_wide(chest)),
    )
    odds = np.array([share * (len(points) > 0) for share, points in kinds])
    points = kinds[rng.choice(len(kinds), p=odds / odds.sum())][1]
    return points[rng.integers(len(points)), :3] + rng.normal(0, 6, 3)


def _axes(examination: Examination, grid: Grid, tissue: Tensor) -> Tensor:
    """`ARTERY_AXIS` and `VEIN_AXIS` along those vessels."""
    chest, axis = examination.chest, torch.zeros_like(tissue)
    # An artery's axis runs on through a short occlusion. The middle of a long one looks like a vein without contrast.
    shown = KDTree(chest.disease.open_lumen[:, :3]).query(chest.disease.lumen[:, :3])[0] < _INTO_OCCLUSION_MM
    coronary, other, vein = (
        balls * [1, 1, 1, 0] + [0, 0, 0, _AXIS_RADIUS_MM]
        for balls in (chest.disease.lumen[shown], chest.thorax.systemic_arteries, chest.veins)
    )
    for box, part, _ in examination.boxes(grid):
        axis[box].masked_fill_((spheres(part, vein, 0.1) < 0) & (tissue[box] == Tissue.VEIN), VEIN_AXIS)
        axis[box].masked_fill_((spheres(part, other, 0.1) < 0) & (tissue[box] == Tissue.LUMEN), ARTERY_AXIS)
        axis[box].masked_fill_((spheres(part, coronary, 0.1) < 0) & (tissue[box] != Tissue.POOL), ARTERY_AXIS)
    return axis


def _response(rng: np.random.Generator, size: int) -> Example:
    """A scanner and the way back to the working grid, as square matrices for each axis: `blur`, and `grain` in HU."""
    scanner = Scanner.draw(rng, any_scanner(rng))
    working = Grid.around((0, 0, 0), size * WORKING_MM, WORKING_MM)
    native = Grid.around(rng.uniform(-0.3, 0.3, 3), size * WORKING_MM, scanner.spacing_mm)
    blurs, grains = [], []
    for axis, (kernel, grain) in enumerate(zip(*scanner.matrices(working, native, rng), strict=True)):
        step = native.spacing[axis]
        positions = (working.axis(axis) - native.origin[axis]) / step
        back = linear_weights(positions, native.shape[axis], step=WORKING_MM / step)
        blurs.append(back @ kernel)
        # The triangular factor is square whatever the native grid, and colours white noise the same way.
        coloured = back @ grain / grain.square().sum(1).mean().sqrt()
        grains.append(torch.linalg.qr(F.pad(coloured, (0, size)).T.double()).R.T * scanner.noise_hu ** (1 / 3))
    return {"blur": torch.stack(blurs), "grain": torch.stack(grains).half()}


def _filtered(volumes: Tensor, matrices: Tensor) -> Tensor:
    """Volumes (B, S, S, S), each multiplied along its axes by its own matrices (B, 3, S, S)."""
    x, y, z = matrices.float().unbind(1)
    planes = y[:, None] @ (volumes.flatten(1, 2) @ z.mT).view_as(volumes)
    return (x @ planes.flatten(2)).view_as(volumes)


def _mottle(like: Tensor, knots: int, most: float) -> Tensor:
    """Smooth noise over each volume of `like`, with a random strength of up to `most`."""
    noise = torch.randn(len(like), 1, knots, knots, knots, device=like.device)
    strength = most * torch.rand(len(like), 1, 1, 1, 1, device=like.device)
    return F.interpolate(noise * strength, like.shape[1:], mode="trilinear")[:, 0]


@dataclass(frozen=True)
class SimulatedPatches:
    """Batches of `image` and `label`, both (B, 2, S, S, S), for `PresegmentationLoss`. Each is scanned afresh."""

    size: int = 96

    def __post_init__(self) -> None:
        check_patch_size(self.size)

    def examples(self, rng: np.random.Generator, chest: Chest) -> list[Example]:
        examination = Examination.draw(rng, chest, HARD_SCANNER if rng.random() < _HARD_SHARE else ANY_SCANNER)
        grid = Grid.around(_somewhere(rng, examination), self.size * WORKING_MM, WORKING_MM)
        hu, tissue = examination.paint(grid)
        axis = _axes(examination, grid, tissue)
        label = torch.stack([tissue.masked_fill(axis == ARTERY_AXIS, Tissue.LUMEN), axis])
        aorta_hu = torch.tensor(examination.aorta_hu).view(1, 1, 1)
        return [{"hu": hu.half(), "label": label, "aorta_hu": aorta_hu, **_response(rng, self.size)}]

    def batch(self, rng: np.random.Generator, pool: Sequence[Example], size: int) -> Example:
        scenes, scanners = (stacked([pool[row] for row in rng.integers(len(pool), size=size)]) for _ in range(2))
        order, flips = (rng.permutation(3) - 3).tolist(), (np.flatnonzero(rng.random(3) < 0.5) - 3).tolist()
        hu, label = (scenes[key].movedim(order, (-3, -2, -1)).flip(flips).contiguous() for key in ("hu", "label"))
        # Real contrast drifts from beat to beat, real tissue is shaded by streaks, and the root's HU is only a guide.
        hu = hu.float() * (1 + _mottle(hu, 6, 0.09)) + _mottle(hu, 16, 22) + _mottle(hu, 2, 15)
        image = _filtered(hu, scanners["blur"]) + _filtered(torch.randn_like(hu), scanners["grain"])
        aorta_hu = scenes["aorta_hu"] * torch.empty_like(scenes["aorta_hu"]).uniform_(0.88, 1.14)
        channels = unet_channels(image, aorta_hu).transpose(0, 1)
        return {"image": channels.contiguous(memory_format=torch.channels_last_3d), "label": label}
