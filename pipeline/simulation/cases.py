"""Whole simulated scans, each fixed by its site and seed."""

from dataclasses import dataclass

import numpy as np
import torch

from corotree.pipeline.simulation.chest import draw_chest
from corotree.pipeline.simulation.examination import Examination
from corotree.pipeline.simulation.fields import CPU, Grid
from corotree.pipeline.simulation.sites import Site
from corotree.pipeline.simulation.traits import ORDINARY, Traits


@dataclass(frozen=True)
class SimulatedCase:
    """A scan (int16 HU) and its lumen (uint8) on one grid. `examination.chest` holds names, dominance and stenoses."""

    image: np.ndarray
    label: np.ndarray
    affine: np.ndarray
    examination: Examination


def draw_case(site: Site, seed: int, *, device: torch.device = CPU) -> tuple[Examination, Grid]:
    """A new chest in a scanner, and a grid from above its aortic root to below its heart, as in a cardiac protocol."""
    rng = np.random.default_rng(seed)
    chest = draw_chest(rng, rng.uniform(*site.burden), Traits.draw(rng) if site.hard else ORDINARY)
    examination = Examination.draw(rng, chest, site)
    arteries = chest.disease.lumen[:, :3]
    low, high = arteries.min(0), arteries.max(0)
    low[1] = chest.heart.descending[:, 1].min() - 20
    low[2] -= rng.uniform(8, 25)
    high[2] += rng.uniform(18, 50)
    width = max(rng.uniform(175, 210), *(high - low)[:2] + 20)
    size_mm = width, width, high[2] - low[2]
    return examination, Grid.around((low + high) / 2, size_mm, examination.scanner.spacing_mm, device)


def simulate_case(site: Site, seed: int, *, device: torch.device = CPU) -> SimulatedCase:
    examination, grid = draw_case(site, seed, device=device)
    image = examination.image(grid).round().short().cpu().numpy()
    label = (examination.lumen_distance(grid) < 0).byte().cpu().numpy()
    return SimulatedCase(image, label, grid.affine, examination)
