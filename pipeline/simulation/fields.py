"""Grids, and the signed distances and textures that are evaluated on them. Lengths are RAS millimetres."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates
from torch import Tensor

from corotree.transforms.volume.resample import apply_weights

FAR_MM = 60.0  # stands for any distance too large to matter
CPU = torch.device("cpu")
_NOISE_SIZE = 40
_SPLINE_NOISE_SD = 0.332  # of white noise after cubic B-spline interpolation on three axes


@dataclass(frozen=True)
class Grid:
    """An axis-aligned lattice; `origin` is the centre of its first voxel."""

    origin: np.ndarray
    spacing: np.ndarray
    shape: tuple[int, ...]
    device: torch.device = CPU

    @classmethod
    def around(cls, centre: ArrayLike, size: ArrayLike, spacing: ArrayLike, device: torch.device = CPU) -> "Grid":
        steps = np.ones(3) * np.asarray(spacing)
        shape = np.rint(np.asarray(size) / steps).astype(int)
        return cls(np.asarray(centre) - (shape - 1) * steps / 2, steps, tuple(shape.tolist()), device)

    @property
    def affine(self) -> np.ndarray:
        return np.block([[np.diag(self.spacing), self.origin[:, None]], [np.zeros(3), 1.0]])

    @property
    def last(self) -> np.ndarray:
        return self.origin + (np.array(self.shape) - 1) * self.spacing

    def axis(self, index: int) -> Tensor:
        return float(self.origin[index]) + float(self.spacing[index]) * torch.arange(self.shape[index])

    def coordinates(self) -> list[Tensor]:
        """x, y and z, shaped to broadcast against each other."""
        x, y, z = (self.axis(index).to(self.device) for index in range(3))
        return [x[:, None, None], y[None, :, None], z[None, None, :]]

    def part(self, box: Sequence[slice]) -> "Grid":
        spans = [range(size)[span] for size, span in zip(self.shape, box, strict=True)]
        origin = self.origin + self.spacing * [span.start for span in spans]
        return replace(self, origin=origin, shape=tuple(len(span) for span in spans))

    def boxes(self, most: int) -> Iterator[tuple[slice, ...]]:
        """Nearly equal boxes of at most `most` voxels a side that cover the grid."""
        edges = [np.linspace(0, size, -(-size // most) + 1).astype(int).tolist() for size in self.shape]
        return product(*(map(slice, cuts[:-1], cuts[1:]) for cuts in edges))

    def full(self, value: float) -> Tensor:
        return torch.full(self.shape, value, device=self.device)


def _spline(offsets: Tensor) -> Tensor:
    weights = (2 - offsets.abs()).clamp_min(0) ** 3 - 4 * (1 - offsets.abs()).clamp_min(0) ** 3
    return weights / weights.sum(1, keepdim=True)


@dataclass(frozen=True)
class Field:
    """A smooth function, held on a coarse grid."""

    values: Tensor
    grid: Grid

    def on(self, grid: Grid) -> Tensor:
        weights = []
        for index, size in enumerate(self.grid.shape):
            positions = (grid.axis(index) - self.grid.origin[index]) / self.grid.spacing[index]
            weights.append(_spline(positions.clamp(0, size - 1)[:, None] - torch.arange(size)))
        return apply_weights(self.values.to(grid.device), weights)

    def at(self, points: np.ndarray) -> np.ndarray:
        index = np.moveaxis((points - self.grid.origin) / self.grid.spacing, -1, 0)
        return map_coordinates(self.values.numpy(), index, order=1, mode="nearest")

    def points_between(self, low: float, high: float) -> np.ndarray:
        """The points of its own grid where its value lies in that range."""
        return self.grid.origin + self.grid.spacing * ((self.values > low) & (self.values < high)).nonzero().numpy()

    def least_on(self, grid: Grid) -> float:
        """A cheap lower bound of `on(grid)`, to skip what is far away."""
        top = np.array(self.grid.shape) - 1
        low = np.clip((grid.origin - self.grid.origin) // self.grid.spacing - 1, 0, top).astype(int)
        high = np.clip((grid.last - self.grid.origin) // self.grid.spacing + 2, 0, top).astype(int)
        return float(self.values[tuple(map(slice, low, high + 1))].min())


@cache
def _white_noise() -> Tensor:
    return torch.randn((_NOISE_SIZE,) * 3, generator=torch.Generator().manual_seed(0))


def texture(grid: Grid, scale_mm: float, rng: np.random.Generator) -> Tensor:
    """Smooth noise of unit variance. It depends on position alone, so that neighbouring grids join up."""
    weights = []
    for index, shift in enumerate(rng.uniform(0, _NOISE_SIZE, 3)):
        offsets = (grid.axis(index) / scale_mm + shift)[:, None] - torch.arange(_NOISE_SIZE)
        weights.append(_spline((offsets + _NOISE_SIZE / 2) % _NOISE_SIZE - _NOISE_SIZE / 2))
    return apply_weights(_white_noise().to(grid.device) / _SPLINE_NOISE_SD, weights)


def spheres(grid: Grid, balls: np.ndarray, reach: float = 1.0) -> Tensor:
    """Signed distance to a union of `balls`, rows of (x, y, z, radius). Exact up to `reach`, an upper bound beyond."""
    result = grid.full(FAR_MM)
    extent = balls[:, 3:] + reach
    near = ((balls[:, :3] > grid.origin - extent) & (balls[:, :3] < grid.last + extent)).all(1)
    half_widths = np.ceil(extent[:, 0] / grid.spacing.min()).astype(int)
    for half_width in np.unique(half_widths[near]):
        group = torch.as_tensor(balls[near & (half_widths == half_width)], dtype=torch.float32, device=grid.device)
        for batch in group.split(max(1, 2**21 // int(2 * half_width + 1) ** 3)):
            squared = flat = torch.zeros((len(batch), 1), dtype=torch.long, device=grid.device)
            for index, (size, step) in enumerate(zip(grid.shape, grid.spacing.tolist(), strict=True)):
                half = round(half_width * grid.spacing.min() / step)
                centre = (batch[:, index, None] - grid.origin[index]) / step
                voxels = (centre.round().long() + torch.arange(-half, half + 1, device=grid.device)).clamp(0, size - 1)
                squared = (squared[:, :, None] + ((voxels - centre) * step).square()[:, None]).flatten(1)
                flat = (flat[:, :, None] * size + voxels[:, None]).flatten(1)
            result.view(-1).scatter_reduce_(0, flat.flatten(), (squared.sqrt() - batch[:, 3:]).flatten(), "amin")
    return result


def ellipsoid(positions: Tensor, centre: np.ndarray, radii: ArrayLike, axes: np.ndarray) -> Tensor:
    """Near-exact signed distance from `positions` (3, X, Y, Z) to an ellipsoid with `axes` as rows."""
    lengths = torch.as_tensor(np.asarray(radii), dtype=torch.float32)[:, None]
    rows = torch.as_tensor(axes, dtype=torch.float32) / lengths
    scaled = (rows @ positions.flatten(1) - rows @ torch.as_tensor(centre, dtype=torch.float32)[:, None]).square()
    level = scaled.sum(0).sqrt()
    slope = (scaled / lengths**2).sum(0).sqrt().clamp_min(1e-6)
    return (level * (level - 1) / slope).view(positions.shape[1:])


def union(*distances: Tensor, blend_mm: float) -> Tensor:
    """A union whose creases are filled over about `blend_mm`."""
    result = distances[0]
    for other in distances[1:]:
        overlap = (blend_mm - (result - other).abs()).clamp_min(0)
        result = torch.minimum(result, other) - overlap.square() / (4 * blend_mm)
    return result
