"""Whole simulated scans, each a pure function of its site and seed."""

from dataclasses import dataclass

import numpy as np
import torch

from corotree.pipeline.simulation.chest import draw_chest
from corotree.pipeline.simulation.examination import Examination
from corotree.pipeline.simulation.fields import CPU, Grid
from corotree.pipeline.simulation.sites import Site


@dataclass(frozen=True)
class SimulatedCase:
    """A scan (int16 HU) and its lumen (uint8) on one grid. `examination.chest` holds names, dominance and stenoses."""

    image: np.ndarray
    label: np.ndarray
    affine: np.ndarray
    examination: Examination


def simulate_case(site: Site, seed: int, *, device: torch.device = CPU) -> SimulatedCase:
    """Scan a new chest from above the aortic root to below the heart, as a cardiac protocol does."""
    rng = np.random.default_rng(seed)
    chest = draw_chest(rng, rng.uniform(*site.burden))
    examination = Examination.draw(rng, chest, site)
    arteries = chest.disease.lumen[:, :3]
    low, high = arteries.min(0), arteries.max(0)
    low[1] = chest.heart.descending[:, 1].min() - 20
    low[2] -= rng.uniform(8, 25)
    high[2] += rng.uniform(18, 50)
    width = max(rng.uniform(175, 210), *(high - low)[:2] + 20)
    grid = Grid.around((low + high) / 2, (width, width, high[2] - low[2]), examination.scanner.spacing_mm, device)
    image = examination.image(grid).round().short().cpu().numpy()
    label = (examination.lumen_distance(grid) < 0).byte().cpu().numpy()
    return SimulatedCase(image, label, grid.affine, examination)
