"""The connected pieces of a lumen that the U-Net drew: how long and wide each is, and where it stops."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corotree.transforms.centerline.ends import END_MM, heading, inward_lines, rootless_branches
from corotree.transforms.centerline.polyline import unit
from corotree.transforms.volume.voxels import Voxels

WIDE_RADIUS_MM = 0.8  # a vessel that ends by itself has tapered below this
_THIN_GAP_MM, _WIDE_GAP_MM = 14.0, 48.0  # the farthest that a vessel is sought beyond such an end
_LEAST_VOXELS = 10  # about 3 mm of the thinnest vessel
_LEAST_STUMP_MM = 4.0
_CALIBRE_MM = 9.0  # a vessel narrows into an occlusion over less than this
AHEAD = 0.3  # the cosine of the sharpest turn that a vessel takes within a gap
_UPRIGHT = 0.94  # the cosine of a vessel's angle to the body's axis
_STRAIGHT = 0.09  # its spread across its course, over that along it


@dataclass(frozen=True, eq=False)
class End:
    """A free end of a vessel, at `row` of the mask."""

    row: int
    piece: int
    heading: np.ndarray
    radius_mm: float
    free: bool  # false for a mere bump on a vessel, whose radius is that vessel's

    @property
    def wide(self) -> bool:
        return self.free and self.radius_mm > WIDE_RADIUS_MM

    @property
    def reach_mm(self) -> float:
        return _WIDE_GAP_MM if self.wide else _THIN_GAP_MM


class Pieces:
    """Numbered as in `mask.pieces`."""

    def __init__(self, mask: Voxels) -> None:
        self.mask = mask
        self.sizes = np.bincount(mask.pieces)
        self._rows = np.split(np.argsort(mask.pieces, kind="stable"), self.sizes.cumsum()[:-1])

    def rows(self, piece: int) -> np.ndarray:
        return self._rows[piece]

    def points_ras(self, piece: int) -> np.ndarray:
        return self.mask.points_ras[self.rows(piece)]

    def span_mm(self, piece: int) -> float:
        return float(np.linalg.norm(np.ptp(self.points_ras(piece), axis=0)))

    def runs_down_the_chest_wall(self, piece: int) -> bool:
        """Whether it is straight and upright, as a mammary artery is. A coronary curves round the heart."""
        variances, directions = np.linalg.eigh(np.cov(self.points_ras(piece).T, bias=True))
        return bool(abs(directions[2, 2]) > _UPRIGHT and variances[1] < _STRAIGHT**2 * variances[2])

    @cached_property
    def sizeable(self) -> np.ndarray:
        """Whether each is more than a speck."""
        return self.sizes >= _LEAST_VOXELS

    def radius_near(self, row: int) -> float:
        """The calibre of the vessel that holds `row`."""
        mask = self.mask
        near = np.array(mask.search.query_ball_point(mask.points_ras[row], _CALIBRE_MM))
        return float(mask.depths_mm[near[mask.pieces[near] == mask.pieces[row]]].max())

    def _end(self, line: np.ndarray) -> End:
        """At the first row of a centerline."""
        mask = self.mask
        away_mm = np.linalg.norm(mask.points_ras[line] - mask.points_ras[line[0]], axis=1)
        last_mm = mask.depths_mm[line[np.logical_and.accumulate(away_mm < _CALIBRE_MM)]]
        return End(
            row=int(line[0]),
            piece=int(mask.pieces[line[0]]),
            heading=heading(mask, line[away_mm < END_MM]),
            radius_mm=float(np.quantile(last_mm, 0.7)),
            free=bool(away_mm.max() > _LEAST_STUMP_MM + last_mm.max()),
        )

    @cached_property
    def ends(self) -> list[End]:
        return [self._end(line) for line in inward_lines(rootless_branches(self.mask, np.flatnonzero(self.sizeable)))]

    def rows_near(self, end: End, reach_mm: float) -> np.ndarray:
        """The voxels of other sizeable pieces within `reach_mm` of an end."""
        rows = np.array(self.mask.search.query_ball_point(self.mask.points_ras[end.row], reach_mm))
        return rows[self.sizeable[self.mask.pieces[rows]] & (self.mask.pieces[rows] != end.piece)]

    def rows_ahead(self, end: End) -> np.ndarray:
        """Those of them that the vessel could go on as."""
        rows = self.rows_near(end, end.reach_mm)
        return rows[unit(self.mask.points_ras[rows] - self.mask.points_ras[end.row]) @ end.heading > AHEAD]
