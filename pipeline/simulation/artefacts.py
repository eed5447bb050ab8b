"""Local faults of a scan: the smear of an artery that moved during the rotation, and streaks from metal."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from corotree.pipeline.simulation.chest import Chest
from corotree.pipeline.simulation.fields import Grid, spheres
from corotree.transforms.centerline.polyline import unit

_MOMENTS = 13  # of the rotation, averaged into a smear
_LEAD_RADIUS_MM, _LEAD_HU = 0.9, 5000.0
_STREAKS_REACH_MM = 70.0


def _main_artery(rng: np.random.Generator, chest: Chest) -> np.ndarray:
    """The points of one, most often the right, which moves fastest and runs nearest to a pacing lead."""
    name = rng.choice(["RCA", "LCX", "LAD"], p=(0.6, 0.2, 0.2))
    return next(artery.balls[:, :3] for artery in chest.arteries if artery.name == name)


@dataclass(frozen=True)
class Smear:
    """Within `radius_mm` of `centre`, the image is the mean over the shifts `path_mm`, whose own mean is zero."""

    centre: np.ndarray
    radius_mm: float
    path_mm: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, chest: Chest) -> "Smear":
        points, time = _main_artery(rng, chest), np.linspace(-0.5, 0.5, _MOMENTS)[:, None]
        way = unit(rng.normal(size=3) * [1, 1, 0.25])
        path = rng.uniform(2, 6) * (time * way + rng.uniform(-1, 1) * time**2 * np.cross(way, [0, 0, 1]))
        return cls(points[round(rng.uniform(0.1, 0.7) * len(points))], rng.uniform(10, 24), path - path.mean(0))

    def spoils(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.centre, axis=1) < 0.8 * self.radius_mm

    def add_to(self, hu: Tensor, grid: Grid) -> None:
        reach_mm = 1.5 * self.radius_mm + np.abs(self.path_mm).max()
        ends = (self.centre + np.array([[-reach_mm], [reach_mm]]) - grid.origin) / grid.spacing
        box = tuple(map(slice, *ends.clip(0, grid.shape).astype(int)))
        if not (still := hu[box]).numel():
            return
        shifts = np.rint(self.path_mm / grid.spacing).astype(int)
        rim = int(np.abs(shifts).max())
        padded = F.pad(still[None], [rim] * 6, "replicate")[0]
        moved = torch.zeros_like(still)
        for shift in shifts:
            moved += padded[tuple(map(slice, rim + shift, rim + shift + still.shape))]
        x, y, z = (axis - at for axis, at in zip(grid.part(box).coordinates(), self.centre.tolist(), strict=True))
        squared = (x * x + y * y + z * z) / self.radius_mm**2
        still.lerp_(moved / len(shifts), torch.exp(-squared.square().clamp_max(30)))


@dataclass(frozen=True)
class Lead:
    """A metal wire along `points`, which throws bright and dark lines across each slice that it passes through."""

    points: np.ndarray
    strength_hu: float  # a centimetre from the wire
    waves: np.ndarray  # rows: turns round the wire, phase, and the phase's drift for each mm of height

    @classmethod
    def draw(cls, rng: np.random.Generator, chest: Chest) -> "Lead":
        beside = _main_artery(rng, chest)[40:-40]
        points = beside + rng.uniform(9, 22) * unit(chest.heart.centre - beside.mean(0))
        waves = np.column_stack([2 * rng.integers(1, 11, 5), rng.uniform(0, 2 * np.pi, 5), rng.normal(0, 0.1, 5)])
        return cls(points, rng.uniform(40, 200), waves)

    def spoils(self, points: np.ndarray) -> np.ndarray:
        return KDTree(self.points).query(points)[0] < _STREAKS_REACH_MM / 5

    def add_to(self, hu: Tensor, grid: Grid) -> None:
        x, y, z = grid.coordinates()
        above_mm = np.abs(grid.axis(2).numpy()[:, None] - self.points[:, 2])
        wire = torch.from_numpy(self.points[above_mm.argmin(1)]).to(hu)
        crossed = torch.from_numpy(above_mm.min(1) < 1).to(hu)
        if not crossed.any():
            return
        away_mm, angle = torch.hypot(x - wire[:, 0], y - wire[:, 1]), torch.atan2(y - wire[:, 1], x - wire[:, 0])
        lines = sum(torch.cos(turns * angle + phase + drift * z) for turns, phase, drift in self.waves.tolist())
        fading = 13 / (3 + away_mm) * (1 - away_mm / _STREAKS_REACH_MM).clamp_min(0)
        hu += self.strength_hu * crossed * fading * lines / len(self.waves) ** 0.5
        metal = spheres(grid, np.column_stack([self.points, np.full(len(self.points), _LEAD_RADIUS_MM)]), 0.5)
        hu.masked_fill_(metal < 0, _LEAD_HU)


def draw_artefacts(rng: np.random.Generator, chest: Chest) -> tuple[Smear | Lead, ...]:
    smears = [Smear.draw(rng, chest) for _ in range(rng.choice(3, p=(0.5, 0.35, 0.15)))]
    return (*smears, Lead.draw(rng, chest)) if rng.random() < 0.2 else tuple(smears)
