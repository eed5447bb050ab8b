"""Courses over the ventricles.

A place is (azimuth, elevation) in degrees about the heart's long axis. Azimuth 0 is the right ventricle's free wall,
90 the anterior groove, 180 the left ventricle's free wall and 270 the inferior groove. Elevation is about -30 in the
atrioventricular groove and 90 at the apex.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from corotree.pipeline.simulation.curves import spline, wiggle
from corotree.pipeline.simulation.heart import Heart
from corotree.transforms.centerline.polyline import arc_length, resample, smooth, unit

STEP_MM = 0.3  # balls this close make a smooth tube even at the smallest radius
Place = tuple[float, float]
_RAY_MM = np.arange(0, 110, 1.5)


def place_of(heart: Heart, point: np.ndarray) -> Place:
    septal, anterior, apical = heart.axes @ unit(point - heart.centre)
    return float(np.degrees(np.arctan2(anterior, septal))), float(np.degrees(np.arcsin(apical)))


def _directions(heart: Heart, places: np.ndarray) -> np.ndarray:
    azimuth, elevation = np.radians(places).T
    local = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    return np.stack(local, -1) @ heart.axes


def _cast(heart: Heart, directions: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Where rays from the heart's centre stand `heights` above the ventricles."""
    above = heart.ventricles.at(heart.centre + directions[:, None] * _RAY_MM[:, None]) - heights[:, None]
    outside, rows = (above > 0).argmax(1).clip(1), np.arange(len(directions))
    overshoot = above[rows, outside] / np.maximum(above[rows, outside] - above[rows, outside - 1], 1e-6)
    return heart.centre + directions * (_RAY_MM[outside] - _RAY_MM[1] * overshoot.clip(0, 1))[:, None]


def point_at(heart: Heart, place: Place, height_mm: float) -> np.ndarray:
    return _cast(heart, _directions(heart, np.array([place])), np.array([height_mm]))[0]


def go_round(heart: Heart, points: np.ndarray, clearance_mm: np.ndarray | float) -> np.ndarray:
    """Push points 1 mm apart out of the ventricles and great arteries, holding the first still."""
    freedom = np.clip(arc_length(points) / 6, 0, 1)[:, None]
    for _ in range(8):
        probes = heart.obstacles.at(points[:, None] + np.vstack([np.eye(3), -np.eye(3)]))
        depth = np.clip(clearance_mm - heart.obstacles.at(points), 0, 2)
        push = unit(probes[:, :3] - probes[:, 3:]) * depth[:, None]
        points = points + freedom * gaussian_filter1d(push, 2.5, axis=0)
    return resample(smooth(resample(points, STEP_MM), 4), STEP_MM)


def course(
    rng: np.random.Generator,
    heart: Heart,
    start: np.ndarray,
    places: Sequence[Place],
    radius_mm: float,
    *,
    dip: bool = False,
) -> np.ndarray:
    """A winding curve from `start` through the fat above `places`. With `dip`, part of it runs in muscle."""
    targets = _directions(heart, np.array(places) + rng.normal(0, 3.5, (len(places), 2)))
    directions = unit(spline(np.vstack([unit(start - heart.centre), targets]), 0.02))
    along = arc_length(_cast(heart, directions, np.full(len(directions), 2.0)))
    floating = rng.random()
    depth_mm = 4.5 * floating**2 + heart.traits.fat_mm * (0.3 + 0.4 * floating)
    lift = depth_mm * (1 - 0.6 * along / along[-1]) + 0.9 * wiggle(rng, along, 22)[:, 0]
    height = radius_mm * (1 - 0.5 * along / along[-1]) + np.maximum(lift + 0.3, -0.5)
    if dip:
        middle = along[-1] * rng.uniform(0.35, 1)
        height -= (height + rng.uniform(0.5, 3.5)) * np.exp(-(((along - middle) / rng.uniform(7, 20)) ** 4))
    period = rng.uniform(5, 14)
    winding = wiggle(rng, along, period, 3) * period * rng.uniform(0.03, 0.2) * np.clip(along / 25, 0, 1)[:, None]
    points = _cast(heart, unit(directions + heart.traits.winding * winding / 45), height)
    settle = max(8.0, 2.5 * float(np.linalg.norm(start - points[0])))
    points += (start - points[0]) * np.exp(-((along / settle) ** 2))[:, None]
    even = resample(np.column_stack([points, height]), 1.0)
    return go_round(heart, even[:, :3], np.minimum(even[:, 3], radius_mm + 0.5))
