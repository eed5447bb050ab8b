"""Random curves, and tubes along them as rows of (x, y, z, radius)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from corotree.transforms.centerline.polyline import arc_length, resample, unit


def spline(waypoints: ArrayLike, step: float) -> np.ndarray:
    """A smooth curve through the waypoints, with points about `step` apart."""
    knots = np.asarray(waypoints, float)
    along = arc_length(knots[:, :3]) + 1e-6 * np.arange(len(knots))
    dense = CubicSpline(along, knots, bc_type="natural")(np.linspace(0, along[-1], 24 * len(knots)))
    return resample(dense, step)


def wiggle(rng: np.random.Generator, along: np.ndarray, period: float, columns: int = 1) -> np.ndarray:
    """Smooth noise (len(along), columns) of about unit size that turns every `period`."""
    knots = (np.arange(int(along[-1] / period) + 4) - rng.uniform(0, 1)) * period
    return CubicSpline(knots, rng.normal(size=(len(knots), columns)))(along)


def wander(rng: np.random.Generator, start: np.ndarray, heading: np.ndarray, length: float, step: float) -> np.ndarray:
    """A curve that leaves `start` along `heading` and drifts."""
    along = np.arange(0, length, step)
    drift = wiggle(rng, along, rng.uniform(6, 18), 3) * rng.uniform(0.1, 0.5)
    steps = step * unit(unit(heading) + drift)
    return start + steps.cumsum(0) - steps[0]


def tube(points: np.ndarray, first_radius: float, last_radius: float) -> np.ndarray:
    return np.column_stack([points, np.linspace(first_radius, last_radius, len(points))])


def joined(tubes: Iterable[np.ndarray]) -> np.ndarray:
    """All tubes as one set of balls; there may be none."""
    return np.concatenate([np.empty((0, 4)), *tubes])
