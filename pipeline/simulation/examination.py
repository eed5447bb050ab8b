"""One chest, with its contrast and its heartbeats, in one scanner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from corotree.pipeline.simulation.artefacts import Lead, Smear, draw_artefacts
from corotree.pipeline.simulation.chest import Chest
from corotree.pipeline.simulation.fields import Grid
from corotree.pipeline.simulation.render import lumen_distance, render
from corotree.pipeline.simulation.scanner import Scanner
from corotree.pipeline.simulation.sites import Site
from corotree.transforms.centerline.polyline import unit

_COARSEST_PAINT_MM = 0.62  # coarser voxels are painted finer and averaged
_BOX_VOXELS = 128  # small enough to stay in cache and to skip absent tissues
_BEATS = 16
_LONG_STEP_MM, _LONGEST_STEP_MM = 1.5, 6.0
_WIDE_RADIUS_MM = 3.1


@dataclass(frozen=True)
class Examination:
    """Any grid can be asked for its image or its truth."""

    chest: Chest
    scanner: Scanner
    aorta_hu: float
    artery_gain: float
    beat_edges_mm: np.ndarray  # heights at which one heartbeat's slab meets the next
    beat_shifts_mm: np.ndarray
    seed: int
    beat_gains: tuple[float, ...] = (1.0,) * _BEATS  # of the contrast
    artefacts: tuple[Smear | Lead, ...] = ()

    @classmethod
    def draw(cls, rng: np.random.Generator, chest: Chest, site: Site) -> "Examination":
        examination = cls(
            chest=chest,
            scanner=Scanner.draw(rng, site),
            aorta_hu=rng.uniform(*site.aorta_hu),
            artery_gain=max(1.0, rng.spawn(1)[0].uniform(*site.artery_gain)),
            beat_edges_mm=(np.arange(_BEATS - 1) - _BEATS / 2 + rng.random()) * rng.uniform(28, 42),
            beat_shifts_mm=rng.uniform(-1, 1, (_BEATS, 3)) * [0.7, 0.7, 0.3] * max(0.0, rng.uniform(*site.motion_mm)),
            seed=int(rng.integers(2**31)),
        )
        return examination._spoilt(rng) if site.hard else examination

    def _spoilt(self, rng: np.random.Generator) -> "Examination":
        """With local artefacts and, half of the time, some beats that lie far aside and have another contrast."""
        spoilt = replace(self, artefacts=draw_artefacts(rng, self.chest))
        if rng.random() < 0.5:
            return spoilt
        odd, steps_mm = rng.random(_BEATS) < 0.4, rng.uniform(_LONG_STEP_MM, _LONGEST_STEP_MM, _BEATS)
        aside_mm = unit(rng.normal(size=3) * [1, 1, 0.25]) * (odd * steps_mm)[:, None]
        gains = np.where(odd, rng.uniform(0.68, 1.1, _BEATS), 1)
        return replace(spoilt, beat_shifts_mm=aside_mm, beat_gains=tuple(gains.tolist()))

    def boxes(self, grid: Grid) -> Iterator[tuple[tuple[slice, ...], Grid, int]]:
        """Boxes of `grid`, each with the place in the chest that it shows, and the heartbeat in which it does."""
        beats = np.searchsorted(self.beat_edges_mm, grid.axis(2).numpy()) * self.beat_shifts_mm.any()
        for x, y, z in grid.boxes(_BOX_VOXELS):
            for beat in np.unique(beats[z]):
                slices = z.start + np.flatnonzero(beats[z] == beat)
                box = (x, y, slice(slices[0], slices[-1] + 1))
                part = grid.part(box)
                yield box, replace(part, origin=part.origin + self.beat_shifts_mm[beat]), beat

    def in_scan(self, points: np.ndarray) -> np.ndarray:
        """Where points of the chest appear. One that falls between two beats' slabs is NaN."""
        moved = points[:, None] - self.beat_shifts_mm
        shown = np.searchsorted(self.beat_edges_mm, moved[..., 2]) == np.arange(_BEATS)
        return np.where(shown.any(1, keepdims=True), moved[np.arange(len(points)), shown.argmax(1)], np.nan)

    def troubled_points(self) -> np.ndarray:
        """Points of the coronaries that are very wide, occluded, smeared, streaked or cut by a long step."""
        points, radii = self.chest.disease.lumen[:, :3], self.chest.disease.lumen[:, 3]
        troubled = (radii > _WIDE_RADIUS_MM) | (radii == 0)
        for artefact in self.artefacts:
            troubled |= artefact.spoils(points)
        long = np.linalg.norm(np.diff(self.beat_shifts_mm, axis=0), axis=1) > _LONG_STEP_MM
        troubled |= (np.abs(points[:, 2:] - self.beat_edges_mm[long]) < 1.5).any(1)
        return points[troubled]

    def lumen_distance(self, grid: Grid) -> Tensor:
        """Signed distance in mm to the true coronary lumen."""
        distance = grid.full(0.0)
        for box, part, _ in self.boxes(grid):
            distance[box] = lumen_distance(self.chest, part, self.seed)
        return distance

    def paint(self, grid: Grid) -> tuple[Tensor, Tensor]:
        """HU before the scanner's blur and noise, and `Tissue` classes, in which every artery is lumen."""
        hu, tissue = grid.full(0.0), grid.full(0.0).byte()
        for box, part, beat in self.boxes(grid):
            blood_hu = self.aorta_hu * self.beat_gains[beat]
            hu[box], tissue[box] = render(self.chest, part, blood_hu, self.seed, self.artery_gain)
        for artefact in self.artefacts:
            artefact.add_to(hu, grid)
        return hu, tissue

    def image(self, grid: Grid) -> Tensor:
        """The scan on `grid`, in HU."""
        finer = np.ceil(grid.spacing / _COARSEST_PAINT_MM).astype(int)
        shape = tuple(((np.array(grid.shape) - 1) * finer + 1).tolist())
        painted = replace(grid, spacing=grid.spacing / finer, shape=shape)
        return self.scanner.record(self.paint(painted)[0], painted, grid)
