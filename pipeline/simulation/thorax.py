"""Everything round the heart: lungs, diaphragm, bone, metal and the vessels that are not coronaries."""

from dataclasses import dataclass

import numpy as np
import torch

from corotree.pipeline.simulation.curves import joined, spline, tube, wander
from corotree.pipeline.simulation.fields import Field, Grid, ellipsoid, spheres, texture, union
from corotree.pipeline.simulation.heart import HEART_GRID, Heart
from corotree.transforms.centerline.polyline import unit

_CHEST_GRID = Grid.around((0, 0, -25), (340, 300, 280), 4.0)


@dataclass(frozen=True)
class Thorax:
    """Signed distances, then tubes as balls (x, y, z, radius)."""

    cage: Field
    sac: Field
    lung: Field
    organs: Field
    bone: Field
    lung_vessels: np.ndarray
    systemic_arteries: np.ndarray  # mammary, intercostal, abdominal and mediastinal
    systemic_veins: np.ndarray
    metal: np.ndarray
    calcium: np.ndarray  # on the aortic wall and valve


@dataclass(frozen=True)
class _Cage:
    """The inside of the ribs, as a rounded box about the z axis."""

    middle_y: float
    half_width: float
    half_depth: float

    def distance(self) -> torch.Tensor:
        x, y, _ = _CHEST_GRID.coordinates()
        level = ((x / self.half_width).abs() ** 3 + ((y - self.middle_y) / self.half_depth).abs() ** 3) ** (1 / 3)
        return ((level - 1) * self.half_depth).expand(_CHEST_GRID.shape)

    def wall(self, angle: np.ndarray, z: np.ndarray, outside_mm: float) -> np.ndarray:
        """Points on the wall; angle 0 is the sternum."""
        across, forward = np.sin(angle), np.cos(angle)
        reach = (1 + outside_mm / self.half_depth) / (np.abs(across) ** 3 + np.abs(forward) ** 3) ** (1 / 3)
        x, y = across * reach * self.half_width, self.middle_y + forward * reach * self.half_depth
        return np.stack(np.broadcast_arrays(x, y, z), -1)


def _skeleton(rng: np.random.Generator, cage: _Cage, spine: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Distances to all bone, and to the spine alone."""
    x, y, z = _CHEST_GRID.coordinates()
    column = (((x - spine[0]) ** 2 + (y - spine[1]) ** 2).sqrt() - spine[2]).expand(_CHEST_GRID.shape)
    vertebrae = torch.maximum(column, 8 * (torch.cos(z / 4) - 0.75))  # a disc every 25 mm
    heights = np.arange(rng.uniform(-95, -55), 110, 3)
    parts = [tube(cage.wall(np.array(angle), heights, 7), 6, 6.5) for angle in np.linspace(-0.07, 0.07, 4)]
    for top in np.arange(-90, 150, rng.uniform(22, 28)):
        angles = np.linspace(rng.uniform(0.12, 0.6), 3.0, 130)
        parts += [tube(cage.wall(side * angles, top - 45 + 15 * angles, 6), 5, 5.5) for side in (-1, 1)]
    return torch.minimum(vertebrae, spheres(_CHEST_GRID, joined(parts), 9)), column


def _lung_vessels(rng: np.random.Generator) -> np.ndarray:
    """Vessels that fan out from the two hila, some with a fork."""
    vessels = []
    for start in rng.uniform((-135, -110, -120), (125, 100, 80), (rng.integers(600, 1300), 3)):
        outward = start - [np.sign(start[0]) * 40, -25, 15]
        radius = 0.45 + 4.5 * rng.random() ** 2 * np.exp(-np.linalg.norm(outward) / 110)
        path = wander(rng, start, unit(outward) + rng.normal(0, 0.35, 3), rng.uniform(20, 55), 0.8 * radius**0.5)
        vessels.append(tube(path, radius, 0.35 + 0.3 * radius))
        if radius > 0.9:
            fork = wander(rng, path[len(path) // 3], unit(outward) + rng.normal(0, 0.7, 3), 25, 0.5)
            vessels.append(tube(fork, 0.7 * radius, 0.4))
    return joined(vessels)


def _systemic_vessels(rng: np.random.Generator, heart: Heart, cage: _Cage) -> tuple[np.ndarray, np.ndarray]:
    arteries, veins = [], []
    for side in (-1, 1):
        heights = np.linspace(110, -150, 12)
        angles = side * rng.uniform(0.14, 0.22) + rng.normal(0, 0.012, 12)
        mammary = spline(cage.wall(angles, heights, rng.uniform(-1, 2)), 0.5)
        arteries.append(tube(mammary, rng.uniform(1.1, 1.7), 0.8))
        veins.append(tube(mammary - [side * rng.uniform(3, 4.5), 0, 0], rng.uniform(1.2, 2), 0.9))
    for ball in heart.descending[rng.integers(8) :: 9]:
        for side in (-1, 1):  # intercostal arteries leave the aorta just as coronaries do
            heading = np.array([side * 0.8, -1, 0.2])
            path = wander(rng, ball[:3] + unit(heading) * (ball[3] - 1), heading, rng.uniform(10, 30), 0.4)
            arteries.append(tube(path, rng.uniform(0.6, 1.1), 0.5))
    trunk = heart.descending[np.abs(heart.descending[:, 2] + rng.uniform(115, 140)).argmin(), :3]
    for _ in range(rng.integers(2, 5)):
        heading = np.array([rng.uniform(-1.2, 1.2), 1, rng.uniform(-0.2, 0.3)])
        arteries.append(tube(wander(rng, trunk, heading, rng.uniform(50, 110), 0.5), rng.uniform(1.5, 3.2), 0.9))
    for start in rng.uniform((-90, -50, -130), (80, 70, -80), (14, 3)):
        path = wander(rng, start, rng.normal(size=3) * [1, 1, 0.3], rng.uniform(25, 70), 0.5)
        (arteries if rng.random() < 0.5 else veins).append(tube(path, rng.uniform(0.7, 2.5), 0.6))
    return joined(arteries), joined(veins)


def _stray_arteries(rng: np.random.Generator, heart: Heart) -> np.ndarray:
    """Arteries of every coronary width, away from the heart, so that only its own look shows what each is."""
    count, arteries = heart.traits.stray_arteries, []
    for start in heart.centre + unit(rng.normal(size=(count, 3))) * rng.uniform(65, 100, (count, 1)):
        path = wander(rng, start, np.cross(start - heart.centre, rng.normal(size=3)), rng.uniform(25, 70), 0.4)
        radius = rng.uniform(0.7, 2.6)
        arteries.append(tube(path, radius, radius * rng.uniform(0.5, 1)))
    balls = joined(arteries)
    return balls[heart.hull.at(balls[:, :3]) > 9 + heart.traits.fat_mm]


def _metal(rng: np.random.Generator, heart: Heart, cage: _Cage) -> np.ndarray:
    parts, turn = [], np.linspace(0, 2 * np.pi, 300)
    if rng.random() < 0.15:  # sternal wires
        for x, y, z in cage.wall(np.zeros(6), np.arange(-60, 90, 25.0), 7):
            parts.append(tube(np.column_stack([x + 15 * np.cos(turn), y + 8 * np.sin(turn), z + turn]), 0.5, 0.5))
    if rng.random() < 0.15:  # a pacing lead
        tip = heart.centre + [25, 0, 25] @ heart.axes
        parts.append(tube(spline([(34, -8, 110), (39, -9, 30), (32, 2, -25), tip], 0.4), 0.8, 0.8))
    if rng.random() < 0.15:  # surgical clips
        for start in heart.centre + 60 * unit(rng.normal(size=(12, 3))):
            parts.append(tube(wander(rng, start, rng.normal(size=3), 5, 0.3), 0.45, 0.45))
    if rng.random() < 0.1:  # the zigzag rings of a stent graft
        turn = np.linspace(0, 2 * np.pi, 700)
        for x, y, z, radius in heart.descending[12:60:6]:
            ring = [x + radius * np.cos(turn), y + radius * np.sin(turn), z + 5 * np.sin(7 * turn)]
            parts.append(tube(np.column_stack(ring), 0.35, 0.35))
    return joined(parts)


def _aortic_calcium(rng: np.random.Generator, heart: Heart) -> np.ndarray:
    hosts = np.vstack([np.repeat(heart.sinuses, 15, axis=0), heart.descending])
    parts = []
    for ball in hosts[rng.integers(len(hosts), size=rng.choice([0, 5, 25]))]:
        outward = unit(rng.normal(size=3) * [1, 1, 0.5])
        path = wander(rng, ball[:3] + ball[3] * outward, np.cross(outward, rng.normal(size=3)), rng.uniform(1, 7), 0.4)
        parts.append(tube(path, rng.uniform(0.6, 1.6), 0.6))
    return joined(parts)


def draw_thorax(rng: np.random.Generator, heart: Heart, epicardial: np.ndarray) -> Thorax:
    """`epicardial` holds the balls of the heart's own vessels, which the sac must enclose."""
    uniform = rng.uniform
    front = float(HEART_GRID.axis(1)[(heart.ventricles.values < 0).any(2).any(0)].max()) + uniform(5, 18)
    front += heart.traits.fat_mm
    beside = heart.descending[np.abs(heart.descending[:, 2] + 30).argmin()]
    spine = np.array([beside[0] + uniform(16, 24), beside[1] - beside[3] - uniform(10, 14), uniform(14, 18)])
    back = spine[1] - 35
    cage = _Cage((front + back) / 2, uniform(120, 150), (front - back) / 2)
    inside = cage.distance()
    bone, column = _skeleton(rng, cage, spine)

    hull = union(heart.hull.on(_CHEST_GRID), spheres(_CHEST_GRID, epicardial[::10], 20) + 0.5, blend_mm=6)
    sac = hull - (uniform(0, 6) + uniform(1, 3) * texture(_CHEST_GRID, 35, rng)).clamp(0.5, 11)
    sac -= 0.5 * heart.traits.fat_mm
    x, y, z = _CHEST_GRID.coordinates()
    floor = float(HEART_GRID.axis(2)[(heart.ventricles.values < 0).any(0).any(0)].min())
    positions = torch.stack(torch.broadcast_tensors(x, y, z))
    domes = [
        ellipsoid(positions, np.array([side, 0, floor - 75 + rise]), (95, 105, 75), np.eye(3))
        for side, rise in ((45, uniform(5, 35)), (-50, uniform(-8, 15)))
    ]
    abdomen = union(*domes, blend_mm=20)
    midline = (x - uniform(-12, 4)).abs() - uniform(2, 14) - (floor + 50 - z).clamp(0, 45) * (y > 0) * uniform(0, 1)
    pad = (uniform(0, 3) + 2.5 * texture(_CHEST_GRID, 30, rng)).clamp_min(0.5)
    mediastinum = union(sac - pad, column - 2, midline.expand_as(sac), blend_mm=8)
    airways = [
        tube(spline([(6, -36, 120), (2, -42, 58), (side * 45, -44, 22)], 2), uniform(7, 9), 5) for side in (-1, 1)
    ]
    lung = torch.stack([inside + 2.5, -mediastinum, -abdomen]).amax(0)
    lung = torch.minimum(lung, torch.maximum(spheres(_CHEST_GRID, joined(airways), 9), -2 - hull))
    gaps = 6 * (texture(_CHEST_GRID, 30, rng) - 0.3) - (x + 20).clamp(0, 30)  # the liver is solid; the left is not
    organs = torch.stack([abdomen + 1, inside + 3, uniform(0, 3) - sac, gaps, 4 - column]).amax(0)
    arteries, veins = _systemic_vessels(rng, heart, cage)
    arteries = joined([arteries, _stray_arteries(rng, heart)])
    metal = _metal(rng, heart, cage)
    return Thorax(
        cage=Field(inside, _CHEST_GRID),
        sac=Field(sac, _CHEST_GRID),
        lung=Field(lung, _CHEST_GRID),
        organs=Field(organs, _CHEST_GRID),
        bone=Field(torch.maximum(bone, 2 - hull), _CHEST_GRID),
        lung_vessels=_lung_vessels(rng),
        systemic_arteries=arteries[heart.ventricles.at(arteries[:, :3]) > 9],
        systemic_veins=veins[heart.ventricles.at(veins[:, :3]) > 7],
        metal=metal,
        calcium=_aortic_calcium(rng, heart),
    )
