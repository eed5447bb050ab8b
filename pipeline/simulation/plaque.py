"""Disease and its treatment: stenoses, occlusions, soft plaque, calcium and stents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from corotree.pipeline.simulation.coronaries import Artery
from corotree.pipeline.simulation.curves import joined
from corotree.pipeline.simulation.lesions import MAKES, Lesion, draw_lesions, draw_occlusion
from corotree.pipeline.simulation.traits import Traits
from corotree.transforms.centerline.polyline import arc_length, perpendicular, unit

_SMALLEST_DISEASED_MM = 0.85  # radius; plaque in thinner vessels is below CT's resolution
_SMALLEST_STENTED_MM = 1.1
_NARROWEST_MM = 0.12
_OCCLUDED_SHARE = 0.025  # of lesions


@dataclass(frozen=True)
class Stenosis:
    """The true narrowing of the diameter at one place: 100 is a total occlusion."""

    vessel: str
    percent: float
    at_ras: np.ndarray


@dataclass(frozen=True)
class Plaque:
    """What lies within the balls `wall` and is not lumen. `hu` is its density, unless its `make` is "calcified"."""

    shape: str
    make: str
    hu: float
    wall: np.ndarray


@dataclass(frozen=True)
class Disease:
    """Balls (x, y, z, radius). `lumen` has one for each ball of the arteries, with no radius in an occlusion."""

    lumen: np.ndarray
    wall: np.ndarray
    calcium: np.ndarray
    struts: np.ndarray
    stenoses: tuple[Stenosis, ...]
    plaques: tuple[Plaque, ...]  # only where the traits ask for varied plaque

    @cached_property
    def open_lumen(self) -> np.ndarray:
        return self.lumen[self.lumen[:, 3] > 0]


def _across(rng: np.random.Generator, balls: np.ndarray, index: int) -> np.ndarray:
    tangent = balls[min(index + 1, len(balls) - 1), :3] - balls[max(index - 1, 0), :3]
    return unit(np.cross(tangent, rng.normal(size=3)))


def _deposit(rng: np.random.Generator, balls: np.ndarray, index: int) -> np.ndarray:
    """Calcium along the wall, from a speck to a plate that wraps part of the vessel."""
    run = balls[index : index + 2 + int(30 * rng.random() ** 2)]
    size = (0.35 + rng.random() * min(1.0, 0.6 * run[0, 3])) * (0.7 + 0.3 * np.sin(np.linspace(0, np.pi, len(run))))
    side, parts = _across(rng, balls, index), []
    for _ in range(rng.choice([1, 1, 2, 4])):
        parts.append(np.column_stack([run[:, :3] + side * run[:, 3:] * rng.uniform(0.85, 1.3), size]))
        side = unit(side + 0.7 * _across(rng, balls, index))
    return joined(parts)


def _stent(rng: np.random.Generator, balls: np.ndarray, index: int) -> np.ndarray:
    """Zigzag rings of thin struts, 8 to 32 mm in all, just outside the healthy lumen."""
    turn = np.linspace(0, 2 * np.pi, 120, endpoint=False)[:, None]
    rows = slice(index, index + rng.integers(27, 107), rng.integers(4, 6))
    crowns, rings = rng.integers(6, 10), []
    for ball, tangent in zip(balls[rows], unit(np.gradient(balls[:, :3], axis=0))[rows], strict=True):
        first = perpendicular(tangent)
        outward = np.cos(turn) * first + np.sin(turn) * np.cross(tangent, first)
        ring = ball[:3] + (ball[3] + 0.15) * outward + 0.45 * np.sin(crowns * turn) * tangent
        rings.append(np.column_stack([ring, np.full(len(ring), 0.08)]))
    return joined(rings)


class _Sickener:
    """Adds disease to one artery."""

    def __init__(self, rng: np.random.Generator, artery: Artery) -> None:
        self.rng, self.name, self.balls, self.along = rng, artery.name, artery.balls, arc_length(artery.balls[:, :3])
        self.prone = np.flatnonzero(self.balls[:, 3] > _SMALLEST_DISEASED_MM)
        self.narrowing, self.shift = np.zeros(len(self.balls)), np.zeros((len(self.balls), 3))
        self.bulge = np.zeros(len(self.balls))
        self.stenoses: list[Stenosis] = []
        self.calcium: list[np.ndarray] = []
        self.lesions: list[Lesion] = []

    def narrow(self, index: int, depth: float, bump: np.ndarray, aside: float | None = None) -> bool:
        if (self.narrowing[bump > 0.02] > 0.02).any():  # overlapping lesions would have no single true percent
            return False
        self.narrowing += bump
        side = _across(self.rng, self.balls, index)
        self.shift += bump[:, None] * side * (self.rng.uniform(0, 0.9) if aside is None else aside)
        if depth:
            self.stenoses.append(Stenosis(self.name, 100 * depth, self.balls[index, :3]))
        return True

    def deepest(self, index: int) -> float:
        return 1 - _NARROWEST_MM / self.balls[index, 3]

    def add_soft_lesions(self, count: int, calcified: float, rare: np.random.Generator) -> None:
        rng, along = self.rng, self.along
        for index in rng.choice(self.prone, count):
            depth = min(rng.uniform(0.2, 0.95), self.deepest(index))
            bump = depth * np.exp(-((np.abs(along - along[index]) / rng.uniform(1.8, 8)) ** rng.uniform(2, 4)))
            if self.name != "LM" and along[index] > 12 and rare.random() < _OCCLUDED_SHARE:
                bump, depth = np.minimum(1.4 * bump / depth, 1), 1.0  # collaterals fill the vessel beyond it
            if self.narrow(index, depth, bump) and rng.random() < 0.5 * calcified:
                self.calcium.append(_deposit(rng, self.balls, index))

    def add(self, lesion: Lesion) -> None:
        depth = lesion.depth if lesion.shape == "occlusion" else min(lesion.depth, self.deepest(lesion.index))
        if self.narrow(lesion.index, depth, depth * lesion.profile, lesion.aside):
            self.bulge += lesion.bulge * lesion.profile
            self.lesions.append(lesion)
            if lesion.make == "mixed":
                places = self.rng.choice(np.flatnonzero(lesion.profile > 0.5), self.rng.integers(1, 4))
                self.calcium += [_deposit(self.rng, self.balls, index) for index in places]

    def lumen(self) -> np.ndarray:
        centres, radii = self.balls[:, :3], self.balls[:, 3]
        return np.column_stack([centres + self.shift * radii[:, None], radii * (1 - self.narrowing).clip(0)])

    def wall(self) -> np.ndarray:
        radii = self.balls[:, 3]
        thickness = self.rng.uniform(0.05, 0.4) * np.minimum(radii / 1.5, 1)
        bulge = self.bulge if self.lesions else self.rng.uniform(0, 0.5) * self.narrowing
        return np.column_stack([self.balls[:, :3], radii * (1 + bulge) + thickness])

    def plaques(self, wall: np.ndarray) -> list[Plaque]:
        return [
            Plaque(each.shape, each.make, self.rng.uniform(*MAKES[each.make]), wall[each.profile > 0.4])
            for each in self.lesions
        ]


def draw_disease(rng: np.random.Generator, arteries: list[Artery], burden: float, traits: Traits) -> Disease:
    """`burden` runs from 0, healthy, to 1: about two stenoses and seven calcium deposits per 10 cm of large vessel."""
    lumens, walls, calcium, struts, stenoses, plaques = [], [], [], [], [], []
    calcified, (rare,) = rng.choice([0.1, 0.5, 1.0]), rng.spawn(1)
    stented = rare.random() < 0.4 * burden
    occluded = rare.choice(["LAD", "LCX", "RCA"]) if traits.long_occlusion else None
    origins = np.array([artery.balls[0, :3] for artery in arteries])
    for artery in arteries:
        sick = _Sickener(rng, artery)
        balls, along, prone = sick.balls, sick.along, sick.prone
        exposure = burden * along[1] * len(prone) / 100
        if artery.name == occluded:
            sick.add(draw_occlusion(rng, along))
        if traits.varied_plaque:
            away_mm, nearest = KDTree(balls[:, :3]).query(origins)
            for _ in range(rng.poisson(2 * exposure)):
                for lesion in draw_lesions(rng, along, prone, forks=nearest[(away_mm < 0.5) & (nearest > 0)]):
                    sick.add(lesion)
        else:
            sick.add_soft_lesions(rng.poisson(2 * exposure), calcified, rare)
        calcium += sick.calcium
        calcium += [_deposit(rng, balls, index) for index in rng.choice(prone, rng.poisson(7 * exposure * calcified))]
        wide = np.flatnonzero((balls[:, 3] > _SMALLEST_STENTED_MM) & (along > 5))
        if stented and len(wide) > 100 and rare.random() < 0.5:
            struts.append(_stent(rare, balls, rare.choice(wide[:-50])))
        lumens.append(sick.lumen())
        walls.append(sick.wall())
        stenoses += sick.stenoses
        plaques += sick.plaques(walls[-1])
    return Disease(joined(lumens), joined(walls), joined(calcium), joined(struts), tuple(stenoses), tuple(plaques))
