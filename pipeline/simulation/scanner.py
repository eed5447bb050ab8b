"""What a CT scanner does to ideal densities: blur, edge gain, correlated noise and sampling."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from corotree.pipeline.simulation.fields import Grid
from corotree.pipeline.simulation.sites import Site
from corotree.transforms.volume.resample import apply_weights, gaussian_weights


@dataclass(frozen=True)
class Scanner:
    spacing_mm: np.ndarray
    blur_mm: np.ndarray
    sharpening: float
    noise_hu: float
    seed: int
    halo: float = 0.0  # the share of the blur that is three times as wide
    flat_top: float = 0.0  # in standard deviations, how far two halves of the blur lie to each side

    @classmethod
    def draw(cls, rng: np.random.Generator, site: Site) -> "Scanner":
        pixel, thickness, blur = (rng.uniform(*span) for span in (site.pixel_mm, site.slice_mm, site.blur_mm))
        in_plane = np.hypot(blur * rng.uniform(0.92, 1.08, 2), 0.4 * max(pixel - 0.5, 0))
        in_plane = np.hypot(in_plane, rng.permutation([0, max(0.0, rng.uniform(*site.smear_mm))]))
        return cls(
            spacing_mm=np.array([pixel, pixel, thickness]),
            blur_mm=np.append(in_plane, np.hypot(0.85 * blur, thickness * rng.uniform(0.25, 0.5))),
            sharpening=max(0.0, rng.uniform(*site.sharpening)),
            noise_hu=rng.uniform(*site.noise_hu),
            seed=int(rng.integers(2**31)),
            halo=max(0.0, rng.uniform(-0.15, 0.2)) if site.hard else 0.0,
            flat_top=max(0.0, rng.uniform(-0.6, 0.85)) if site.hard else 0.0,
        )

    def _spread(self, positions: Tensor, size: int, sigma: float) -> Tensor:
        """The point spread, in voxels. A real one is not Gaussian: it has a flatter top, or longer tails."""
        if not (self.halo or self.flat_top):
            return gaussian_weights(positions, size, sigma=sigma)
        aside, half_sigma = self.flat_top * sigma, sigma * (1 - self.flat_top**2) ** 0.5
        left, right = (gaussian_weights(positions + shift, size, sigma=half_sigma) for shift in (-aside, aside))
        return ((left + right) / 2).lerp(gaussian_weights(positions, size, sigma=3 * sigma), self.halo)

    def matrices(self, painted: Grid, grid: Grid, rng: np.random.Generator) -> tuple[list[Tensor], list[Tensor]]:
        """For each axis, the blur from the grid `painted` onto `grid`, and the grain of the noise on `grid`."""
        kernels, grains = [], []
        for axis, (size, step) in enumerate(zip(painted.shape, painted.spacing, strict=True)):
            positions = (grid.axis(axis) - painted.origin[axis]) / step
            narrow, wide = (self._spread(positions, size, k * self.blur_mm[axis] / step) for k in (1, 2))
            kernels.append(narrow + (axis < 2) * self.sharpening * (narrow - wide))
            sigma = self.blur_mm[axis] * rng.uniform(0.6, 1.2) / grid.spacing[axis]
            grains.append(gaussian_weights(torch.arange(grid.shape[axis]), grid.shape[axis], sigma=sigma))
        return kernels, grains

    def record(self, hu: Tensor, painted: Grid, grid: Grid) -> Tensor:
        """Turn ideal `hu` on the grid `painted` into the scan on `grid`."""
        rng = np.random.default_rng(self.seed)
        kernels, grains = self.matrices(painted, grid, rng)
        generator = torch.Generator(grid.device).manual_seed(self.seed)
        noise = apply_weights(torch.randn(grid.shape, generator=generator, device=grid.device), grains)
        image = apply_weights(hu, kernels).add_(noise, alpha=self.noise_hu / float(noise.std()))
        return image.add_(rng.uniform(-15, 15)).clamp_(-1024, 3071)
