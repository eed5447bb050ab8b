"""Join the pieces of lumen that the U-Net broke off, whether at a crack, an occlusion, a blur or a step.

One rule decides: a piece is joined if the gap to it costs less than the piece is worth.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from corotree.transforms.centerline.bystanders import vein_beside
from corotree.transforms.centerline.pieces import WIDE_RADIUS_MM, End, Pieces
from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.route import Terrain
from corotree.transforms.volume.steps import Steps
from corotree.transforms.volume.voxels import Voxels


@dataclass(frozen=True)
class Prices:
    """Costs and worth are in millimetres of path along which the image shows no vessel."""

    crack_mm: float = 2.5  # a gap this short is always crossed: a doubtful crumb can be the only way to an artery
    per_mm_of_gap: float = 0.25  # so that a long gap is dear even where something bright lies along it
    per_turn: float = 1.5  # a right-angled turn makes a gap count as longer by this share
    any_piece: float = 2.5
    # For each mm of its span. Thin pieces are often veins or twigs, but a wide artery never just begins or ends.
    per_mm_of_thin: float = 0.12
    per_mm_of_wide: float = 0.9
    surely_wide_mm: float = 1.1  # radius, on both sides of the gap
    into_a_side: float = 0.5  # the share of the wide worth that is left if no end faces the gap from its far side
    vein_doubt: float = 110.0  # the U-Net wavers over a vein and calls the rest of it vein, but seldom over a long one


PRICES = Prices()
_LONGEST_STEP_MM, _AT_STEP_MM = 9.0, 2.5
_AT_START_MM = 6.0
_FACING_MM = 4.0


@dataclass(frozen=True)
class _Gap:
    """From a vessel's end to the voxel `target` of another piece."""

    end: End
    target: int
    length_mm: float
    detour_mm: float  # its length, increased if the vessel must turn
    wideness: float  # from 0 to 1: how surely a wide vessel stops on one side and goes on on the other


def _wideness(pieces: Pieces, end: End, target: int) -> float:
    radius_mm = min(end.radius_mm, pieces.radius_near(target)) if end.wide else 0
    share = float(np.interp(radius_mm, (WIDE_RADIUS_MM, PRICES.surely_wide_mm), (0, 1)))
    if not share:
        return 0.0
    points = pieces.mask.points_ras
    back = unit(points[end.row] - points[target])
    faced = any(
        np.linalg.norm(points[other.row] - points[target]) < _FACING_MM + radius_mm and other.heading @ back > 0
        for other in pieces.ends
        if other.piece == pieces.mask.pieces[target]
    )
    return share * (1 if faced else PRICES.into_a_side)


def _gaps_from(pieces: Pieces, end: End, steps: Steps) -> list[_Gap]:
    """The best target in each piece that lies ahead of an end, touches it, or lies beside it on the same step."""
    points, piece_of = pieces.mask.points_ras, pieces.mask.pieces
    beside = pieces.rows_near(end, PRICES.crack_mm)
    if steps.distance_mm(points[end.row]) < _AT_STEP_MM + end.radius_mm:
        near = pieces.rows_near(end, _LONGEST_STEP_MM)
        beside = np.append(beside, near[steps.distance_mm(points[near]) < _AT_STEP_MM])
    rows = np.union1d(pieces.rows_ahead(end), beside)
    offsets = points[rows] - points[end.row]
    length_mm, turn = np.linalg.norm(offsets, axis=1), (1 - unit(offsets) @ end.heading) * ~np.isin(rows, beside)
    detour_mm, gaps = length_mm * (1 + PRICES.per_turn * turn), []
    for piece in np.unique(piece_of[rows]):
        own = np.where(piece_of[rows] == piece, detour_mm, np.inf)
        # A twig may lie nearer than the trunk that a wide vessel goes on as.
        for best in {own.argmin(), np.where(pieces.mask.depths_mm[rows] > WIDE_RADIUS_MM, own, own + 1e6).argmin()}:
            gaps.append(_Gap(end, rows[best], length_mm[best], detour_mm[best], _wideness(pieces, end, rows[best])))
    return gaps


def _worth_mm(pieces: Pieces, piece: int, wideness: float, vein_share: float) -> float:
    span_mm = pieces.span_mm(piece)
    wideness *= not pieces.runs_down_the_chest_wall(piece)
    per_mm = PRICES.per_mm_of_thin + wideness * (PRICES.per_mm_of_wide - PRICES.per_mm_of_thin)
    return float((PRICES.any_piece + per_mm * span_mm) * np.exp(-PRICES.vein_doubt * vein_share / span_mm**1.5))


def grow_from(terrain: Terrain, starts_ras: np.ndarray) -> tuple[Voxels, np.ndarray]:
    """The lumen that can be reached from `starts_ras`, and for each of its voxels whether it is part of a bridge."""
    lumen, pieces = terrain.presegmentation.mask, terrain.presegmentation.pieces
    reached, bridges = set(lumen.pieces_near(starts_ras)), []
    vein_share = cache(partial(vein_beside, terrain.presegmentation))

    def opens_into_the_aorta(end: End) -> bool:
        offsets = starts_ras - lumen.points_ras[end.row]
        nearest = np.linalg.norm(offsets, axis=1).argmin()
        return bool(np.linalg.norm(offsets[nearest]) < _AT_START_MM and pieces.span_mm(end.piece) > 3 * _AT_START_MM)

    gaps = [
        gap for end in pieces.ends if not opens_into_the_aorta(end) for gap in _gaps_from(pieces, end, terrain.steps)
    ]
    # Wide gaps go first, or a trunk would be fed backwards through a twig that happens to lie near another.
    gaps.sort(key=lambda gap: (gap.wideness == 0, gap.detour_mm / (1 + gap.wideness)))
    while gap := next((g for g in gaps if (g.end.piece in reached) != (lumen.pieces[g.target] in reached)), None):
        gaps = [other for other in gaps if other is not gap]
        (piece,) = {gap.end.piece, lumen.pieces[gap.target]} - reached
        crack, left_mm = gap.detour_mm < PRICES.crack_mm, _worth_mm(pieces, piece, gap.wideness, vein_share(piece))
        left_mm -= PRICES.per_mm_of_gap * gap.detour_mm
        if left_mm < 0 and not crack:
            continue
        route = terrain.route(lumen.index[[gap.end.row, gap.target]], wide=gap.wideness > 0)
        if crack or route.unseen_mm <= left_mm:
            bridges.append(route.index)
            crossed = lumen.rows(route.index)
            reached.update(lumen.pieces[crossed[crossed >= 0]])
    joined = lumen[np.isin(lumen.pieces, list(reached))]
    grown = Voxels(np.vstack([joined.index, *bridges]), lumen.affine)
    return grown, joined.rows(grown.index) < 0
