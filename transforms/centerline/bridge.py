"""Join the pieces of lumen that the U-Net broke off, whether at a crack, an occlusion, a blur or a step.

One rule decides: a piece is joined if the gap to it costs less than the piece is worth.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from corotree.transforms.centerline.bystanders import vein_beside
from corotree.transforms.centerline.hull import burial_mm, lies_on_the_heart
from corotree.transforms.centerline.pieces import AHEAD, WIDE_RADIUS_MM, End, Pieces
from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.route import Route, Terrain
from corotree.transforms.volume.steps import Steps
from corotree.transforms.volume.voxels import Voxels


@dataclass(frozen=True)
class Prices:
    """Costs and worth are in millimetres of path along which the image shows no vessel."""

    crack_mm: float = 2.5  # a gap this short is always crossed: a doubtful crumb can be the only way to an artery
    per_mm_of_gap: float = 0.25  # so that a long gap is dear even where something bright lies along it
    per_turn: float = 1.5  # a right-angled turn makes a gap count as longer by this share
    any_piece: float = 2.5
    per_mm_of_piece: float = 0.12  # of its span
    most_for_a_piece: float = 9.0
    # A wide artery never just ends, so a piece that carries one on is worth much more.
    per_mm_of_sequel: float = 0.9
    most_for_a_sequel: float = 50.0
    surely_wide_mm: float = 1.1  # radius
    into_a_side: float = 0.5  # the share of that worth which is left if only one side of the gap is a free end
    vein_doubt: float = 110.0  # the U-Net wavers over a vein and calls the rest of it vein, but seldom over a long one


PRICES = Prices()
_LONGEST_STEP_MM, _AT_STEP_MM = 9.0, 2.5
_AT_START_MM = 6.0
_FACING_MM, _END_TO_END_MM = 5.0, 12.0
_SAME_WIDTH = 0.7
_LONG_MM, _BURIED_MM = 20.0, 5.0
_NARROWING, _WIDENING = 0.4, 1.6  # the most by which a vessel's radius changes across a gap
_WIDEST_BRANCH = 1.2  # of the radius of a vessel whose side it leaves


@dataclass(frozen=True, eq=False)
class _Gap:
    """From a vessel's end to the voxel `target` of another piece."""

    end: End
    target: int
    target_piece: int
    target_radius_mm: float
    detour_mm: float  # its length, increased if the vessel must turn
    facing: End | None = None  # the other piece's end, if it stops there too and points back

    @property
    def faced(self) -> bool:
        return self.facing is not None

    @property
    def match(self) -> float:
        """The smaller of the radii on its two sides, over the larger."""
        radii_mm = self.end.radius_mm, self.target_radius_mm
        return min(radii_mm) / max(radii_mm)

    def sequel(self, piece: int) -> float:
        """From 0 to 1: how surely `piece`, which is one of its sides, carries on a wide vessel from the other."""
        fed_mm, feeding_mm = self.target_radius_mm, self.end.radius_mm
        if piece == self.end.piece:
            fed_mm, feeding_mm = feeding_mm, fed_mm
        most = _WIDENING if self.faced or piece != self.end.piece else _WIDEST_BRANCH
        least = _NARROWING if self.faced or piece == self.end.piece else 1 / _WIDENING
        if not (self.end.wide and least * feeding_mm <= fed_mm <= most * feeding_mm):
            return 0.0
        wide = np.interp(feeding_mm, (WIDE_RADIUS_MM, PRICES.surely_wide_mm), (0, 1))
        return float(wide * (1 if self.faced else PRICES.into_a_side))


def _gap(pieces: Pieces, end: End, target: int, detour_mm: float) -> _Gap:
    points, piece = pieces.mask.points_ras, int(pieces.mask.pieces[target])
    if not end.wide:
        return _Gap(end, target, piece, 0.0, detour_mm)
    back = unit(points[end.row] - points[target])
    facing = [
        other
        for other in pieces.ends
        if other.piece == piece and other.free and other.heading @ back > AHEAD
        if np.linalg.norm(points[other.row] - points[target]) < _FACING_MM
    ]
    if widest := max(facing, key=lambda other: other.radius_mm, default=None):
        return _Gap(end, target, piece, widest.radius_mm, detour_mm, widest)
    return _Gap(end, target, piece, pieces.radius_near(target), detour_mm)


def _gaps_from(pieces: Pieces, end: End, steps: Steps) -> list[_Gap]:
    """The best target in each piece that lies ahead of an end, touches it, or lies beside it on the same step."""
    points, piece_of = pieces.mask.points_ras, pieces.mask.pieces
    beside = pieces.rows_near(end, PRICES.crack_mm)
    if steps.distance_mm(points[end.row]) < _AT_STEP_MM + end.radius_mm:
        near = pieces.rows_near(end, _LONGEST_STEP_MM)
        beside = np.append(beside, near[steps.distance_mm(points[near]) < _AT_STEP_MM])
    rows = np.union1d(pieces.rows_ahead(end), beside)
    offsets = points[rows] - points[end.row]
    turn = (1 - unit(offsets) @ end.heading) * ~np.isin(rows, beside)
    detour_mm = np.linalg.norm(offsets, axis=1) * (1 + PRICES.per_turn * turn)
    # A twig may lie nearer than the trunk that a wide vessel goes on as, so the nearest of each is tried.
    kinds = 2 * piece_of[rows] + (end.wide & (pieces.mask.depths_mm[rows] > _NARROWING * end.radius_mm + 0.3))
    order = np.argsort(detour_mm, kind="stable")
    return [_gap(pieces, end, rows[best], detour_mm[best]) for best in order[np.unique(kinds[order], True)[1]]]


class _Growth:
    """The pieces that have been reached so far, and the bridges between them."""

    def __init__(self, terrain: Terrain, starts_ras: np.ndarray) -> None:
        self.terrain, self.lumen, self.pieces = terrain, terrain.presegmentation.mask, terrain.presegmentation.pieces
        self.reached = set(self.lumen.pieces_near(starts_ras).tolist())
        self.routes: list[Route] = []
        self.vein_share = cache(partial(vein_beside, terrain.presegmentation))

    @property
    def joined(self) -> np.ndarray:
        return np.isin(self.lumen.pieces, list(self.reached))

    def beyond(self, gap: _Gap) -> int | None:
        """The piece that a gap would join, if just one of its sides has been reached."""
        sides = {gap.end.piece, gap.target_piece} - self.reached
        return sides.pop() if len(sides) == 1 else None

    def worth_mm(self, piece: int, sequel: float) -> float:
        span_mm = self.pieces.span_mm(piece)
        worth_mm = min(PRICES.any_piece + PRICES.per_mm_of_piece * span_mm, PRICES.most_for_a_piece)
        worth_mm += sequel * min(PRICES.per_mm_of_sequel * span_mm, PRICES.most_for_a_sequel)
        return float(worth_mm * np.exp(-PRICES.vein_doubt * self.vein_share(piece) / span_mm**1.5))

    def is_bystander(self, gap: _Gap, piece: int) -> bool:
        """Whether a piece is some other vessel. The less the gap itself speaks for it, the more is asked of it."""
        if gap.faced and gap.detour_mm < _END_TO_END_MM:
            return False
        tree_ras = self.lumen.points_ras[self.joined]
        if gap.sequel(piece) and not gap.faced and gap.detour_mm > _END_TO_END_MM:
            return not lies_on_the_heart(self.pieces, piece, tree_ras)
        return self.pieces.span_mm(piece) > _LONG_MM and burial_mm(self.pieces.points_ras(piece), tree_ras) > _BURIED_MM

    def cross(self, gap: _Gap, piece: int) -> None:
        """Join `piece`, and any crumbs on the way to it, if it is worth the gap."""
        crack, sequel = gap.detour_mm < PRICES.crack_mm, gap.sequel(piece)
        left_mm = self.worth_mm(piece, sequel) - PRICES.per_mm_of_gap * gap.detour_mm
        if not crack and (left_mm < 0 or self.is_bystander(gap, piece)):
            return
        rows = [gap.end.row, gap.target]
        arrival = -gap.facing.heading if gap.facing else unit(np.diff(self.lumen.points_ras[rows], axis=0)[0])
        route = self.terrain.route(self.lumen.index[rows], np.array([gap.end.heading, arrival]) if sequel else None)
        if crack or (route.shows_something and route.unseen_mm <= left_mm):
            self.routes.append(route)
            crossed = self.lumen.rows(route.index)
            self.reached.update(self.lumen.pieces[crossed[crossed >= 0]].tolist())

    def cross_one_of(self, gaps: list[_Gap]) -> list[_Gap]:
        """Cross the best gap that is worth it. Returns those still to be tried, or none if none could be crossed."""
        ready = [(gap, piece) for gap in gaps if (piece := self.beyond(gap)) is not None]
        # Sequels go first, or a trunk would be fed backwards through a twig that happens to lie near another.
        ready.sort(key=lambda pair: pair[0].detour_mm / (pair[0].sequel(pair[1]) * pair[0].match + 0.05) ** 2)
        left = dict.fromkeys(gaps)
        for gap, piece in ready:
            del left[gap]
            self.cross(gap, piece)
            if piece in self.reached:
                # A stump that goes on as a long vessel of its own width is a stump no more.
                whole = gap.faced and gap.match > _SAME_WIDTH and self.pieces.span_mm(piece) > _LONG_MM
                used = {gap.end, gap.facing} if whole else set()
                return [each for each in left if each.detour_mm < _END_TO_END_MM or not used & {each.end, each.facing}]
        return []


def grow_from(terrain: Terrain, starts_ras: np.ndarray) -> tuple[Voxels, np.ndarray]:
    """The lumen that can be reached from `starts_ras`, and for each of its voxels whether it is part of a bridge.

    Wide stretches on the way that the U-Net took for a chamber are written into the pre-segmentation's probability.
    """
    growth = _Growth(terrain, starts_ras)
    lumen, pieces = growth.lumen, growth.pieces

    def opens_into_the_aorta(end: End) -> bool:
        near = np.linalg.norm(starts_ras - lumen.points_ras[end.row], axis=1).min() < _AT_START_MM
        return bool(near and pieces.span_mm(end.piece) > 3 * _AT_START_MM)

    gaps = [
        gap
        for end in pieces.ends
        if not opens_into_the_aorta(end)
        for gap in _gaps_from(pieces, end, terrain.presegmentation.steps)
    ]
    while gaps:
        gaps = growth.cross_one_of(gaps)
    swellings = np.vstack([np.empty((0, 3), int), *(route.swelling for route in growth.routes)])
    terrain.presegmentation.lumen.values.numpy()[tuple(swellings.T)] = 255
    joined = Voxels(np.vstack([lumen.index[growth.joined], swellings]), lumen.affine)
    grown = Voxels(np.vstack([joined.index, *(route.index for route in growth.routes)]), lumen.affine)
    return grown, joined.rows(grown.index) < 0
