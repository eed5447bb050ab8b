"""Named coronary trees, and the cardiac veins that run beside and across them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.spatial import KDTree

from corotree.pipeline.simulation.curves import joined, spline, tube, wander, wiggle
from corotree.pipeline.simulation.heart import Heart
from corotree.pipeline.simulation.surface import STEP_MM, Place, course, go_round, place_of, point_at
from corotree.transforms.centerline.polyline import arc_length, unit

Dominance = Literal["right", "left", "balanced"]
_DOMINANCE: tuple[Dominance, ...] = ("right", "left", "balanced")
_DOMINANCE_SHARES = (0.7, 0.15, 0.15)
Ostia = Literal["usual", "high", "separate LAD and LCX", "RCA from the left sinus"]
_OSTIA: tuple[Ostia, ...] = get_args(Ostia)
_OSTIA_SHARES = (0.85, 0.07, 0.04, 0.04)  # several times commoner than in life, so that training meets them
_TIP_RADIUS_MM = (0.42, 0.62)  # about where CT loses a vessel
_WIDEST_RADIUS_MM = 4.5  # of an aneurysm


@dataclass(frozen=True)
class Artery:
    """One vessel as balls (x, y, z, radius), from its origin outwards. Minor branches have no name."""

    name: str
    balls: np.ndarray


class _Grower:
    def __init__(self, rng: np.random.Generator, heart: Heart) -> None:
        self.rng, self.heart = rng, heart
        self.calibre = rng.uniform(0.8, 1.25) * heart.traits.calibre
        self.arteries: list[Artery] = []
        (rare,) = rng.spawn(1)
        self.ostia = _OSTIA[rare.choice(len(_OSTIA), p=_OSTIA_SHARES)]
        self.rise_mm = rare.permutation([0, rare.uniform(8, 18)]) * (self.ostia == "high")

    def add(self, name: str, points: np.ndarray, radius: float, last_radius: float | None = None) -> Artery:
        rng, along = self.rng, arc_length(points)
        last = last_radius or min(radius, rng.uniform(*_TIP_RADIUS_MM))
        radii = radius + (last - radius) * (along / along[-1]) ** rng.uniform(0.7, 1.5)
        radii *= 1 + 0.045 * wiggle(rng, along, 5)[:, 0]
        # A vessel flares where it leaves the aorta.
        radii *= 1 + rng.uniform(0, 0.45) * np.exp(-np.maximum(self.heart.aorta.at(points), 0) / 1.5)
        self.arteries.append(Artery(name, np.column_stack([points, radii])))
        return self.arteries[-1]

    def fork(self, parent: Artery, share: float, widest: float) -> tuple[np.ndarray, float]:
        """A point `share` of the way along `parent`, and a radius for a branch there."""
        ball = parent.balls[round(share * (len(parent.balls) - 1))]
        return ball[:3], max(0.5, min(0.9 * ball[3], self.calibre * widest * self.rng.uniform(0.6, 1)))

    def branch(
        self, name: str, parent: Artery, share: float, places: Sequence[Place], widest: float, *, relative: bool = False
    ) -> Artery:
        start, radius = self.fork(parent, share, widest)
        if relative:
            azimuth, elevation = place_of(self.heart, start)
            places = [(azimuth + turn, min(elevation + rise, 80)) for turn, rise in places]
        in_muscle = name[:1] in ("D", "R", "O") and self.rng.random() < 0.35  # diagonals, ramus and marginals
        points = course(self.rng, self.heart, start, places, radius, dip=in_muscle)
        # Each artery feeds its own territory, so a branch ends before it meets another.
        others = KDTree(joined(artery.balls for artery in self.arteries)[:, :3])
        meets = (others.query(points)[0] < 3.5) & (arc_length(points) > 14)
        return self.add(name, points[: meets.argmax()] if meets.any() else points, radius)

    def stem(self, sinus: int, towards: np.ndarray, length: float) -> np.ndarray:
        """The first stretch of a tree, from inside a sinus and out through its wall."""
        rng, heart = self.rng, self.heart
        centre = heart.sinuses[sinus, :3]
        outward = unit(unit(centre) + heart.root_axis * rng.uniform(0, 0.7) + rng.normal(0, 0.12, 3))
        if sinus == 1 and self.ostia == "RCA from the left sinus":
            outward = unit(outward + 2 * unit(heart.sinuses[0, :3]) + 0.4 * heart.root_axis)
        ray = centre + self.rise_mm[sinus] * heart.root_axis + np.arange(0, 30, 0.25)[:, None] * outward
        ostium = ray[(heart.aorta.at(ray) > 0).argmax()]
        heading = unit(outward + rng.uniform(0.3, 1.3) * unit(towards - ostium))
        end = ostium + length * unit(heading + 0.5 * unit(towards - ostium))
        return spline([ostium - 1.5 * heading, ostium + 0.45 * length * heading, end], STEP_MM)

    def left_tree(self, dominance: Dominance) -> None:
        rng, heart, uniform = self.rng, self.heart, self.rng.uniform
        radius = self.calibre * uniform(1.8, 2.6)
        length = uniform(5, 16) * (0.08 if self.ostia == "separate LAD and LCX" else 1)
        main = self.add("LM", self.stem(0, point_at(heart, (115, -28), 4), length), radius, 0.92 * radius)
        fork = main.balls[-1, :3]
        places: list[Place] = [(96, 0), (92, 22), (92, 50), (120, 78), (265, 68)]
        places = places[: rng.integers(4, 6)]  # half of them wrap round the apex
        lad = self.add(
            "LAD", course(rng, heart, fork, places, 1.8, dip=rng.random() < 0.2), radius * uniform(0.72, 0.9)
        )
        for number, share in enumerate(np.sort(uniform(0.08, 0.55, rng.integers(1, 4))), 1):
            turn, rise = uniform(30, 65), uniform(25, 60)
            self.branch(f"D{number}", lad, share, [(0.6 * turn, 0.35 * rise), (turn, rise)], 1.35, relative=True)
        if rng.random() < 0.25:
            self.branch("RI", main, 1, [(140, -5), (155, uniform(20, 50))], 1.4)
        for share in uniform(0.12, 0.6, rng.integers(0, 4)):  # septal branches dive into muscle
            start, width = self.fork(lad, share, 0.75)
            self.add("", wander(rng, start, [0.25, -1, 0.4] @ heart.axes, uniform(8, 22), STEP_MM), width)

        end = {"right": uniform(185, 230), "balanced": uniform(235, 255), "left": 265.0}[dominance]
        places = [(130, -42)] + [(azimuth, -31) for azimuth in np.linspace(160, end, 3)]
        if dominance != "left":
            places.append((end + 12, uniform(-12, 25)))
        width = radius * (uniform(0.75, 0.9) if dominance == "left" else uniform(0.55, 0.8))
        lcx = self.add(
            "LCX", course(rng, heart, fork, places, 1.6), width, 0.6 * width if dominance == "left" else None
        )
        for number, share in enumerate(np.sort(uniform(0.18, 0.72, rng.integers(1, 4))), 1):
            turn, rise = uniform(-5, 25), uniform(45, 85)
            self.branch(f"OM{number}", lcx, share, [(turn, 0.4 * rise), (turn, rise)], 1.4, relative=True)
        if dominance == "left":
            self.branch("PDA", lcx, 1, [(270, 5), (270, uniform(30, 60))], 1.4)
        if dominance != "right":
            self.branch("PLB", lcx, 0.8, [(5, 20), (5, uniform(35, 60))], 1.1, relative=True)

    def right_tree(self, dominance: Dominance) -> None:
        rng, heart, uniform = self.rng, self.heart, self.rng.uniform
        small = dominance == "left"
        radius = self.calibre * (uniform(1.1, 1.5) if small else uniform(1.5, 2.3))
        stem = self.stem(1, point_at(heart, (35, -26), 4), uniform(5, 9))
        places: list[Place] = (
            [(20, -25), (-10, -24), (-25, 5)] if small else [(20, -25), (-15, -24), (-50, -26), (-85, -28)]
        )
        points = np.vstack([stem[:-1], course(rng, heart, stem[-1], places, radius + uniform(0, 2.5))])
        rca = self.add("RCA", go_round(heart, points[::3], -9), radius, None if small else radius * uniform(0.55, 0.8))
        self.branch("AM", rca, uniform(0.3, 0.6), [(3, 25), (uniform(-10, 25), uniform(40, 75))], 1.1, relative=True)
        if not small:
            self.branch("PDA", rca, uniform(0.9, 1), [(-86, 5), (-90, uniform(30, 62))], 1.35)
        if dominance == "right":
            self.branch("PLB", rca, 1, [(-112, -32), (-130, -15), (-135, uniform(0, 35))], 1.35)
        if rng.random() < 0.6:  # conus branch
            self.branch("", rca, uniform(0.04, 0.12), [(8, 18), (20, uniform(28, 45))], 0.85, relative=True)
        if rng.random() < 0.6:  # sinus node branch, backwards between the aorta and the right atrium
            start, width = self.fork(rca, uniform(0.05, 0.16), 0.9)
            path = wander(rng, start, np.array([0.45, -1, 0.15]), uniform(22, 45), 1.0)
            self.add("", go_round(heart, path, uniform(1.2, 3)), width)

    def twigs(self) -> None:
        rng = self.rng
        parents = [artery for artery in self.arteries if artery.name not in ("", "LM")]
        for index in rng.integers(len(parents), size=rng.integers(1, 8) + self.heart.traits.more_twigs):
            place = (rng.choice([-1, 1]) * rng.uniform(15, 35), rng.uniform(5, 30))
            self.branch("", parents[index], rng.uniform(0.2, 0.75), [place], 0.85, relative=True)

    def widen(self) -> None:
        """Give some main arteries a short aneurysm or a long ectatic stretch."""
        rng = self.rng
        mains = [artery for artery in self.arteries if artery.name in ("LAD", "LCX", "RCA")]
        for index in rng.choice(len(mains), rng.integers(1, len(mains) + 1), replace=False):
            radii, along = mains[index].balls[:, 3], arc_length(mains[index].balls[:, :3])
            bump = np.exp(-(((along - rng.uniform(0.12, 0.55) * along[-1]) / rng.uniform(4, 25)) ** 4))
            widest = np.minimum(radii * rng.uniform(1.5, 2.8), _WIDEST_RADIUS_MM)
            radii += bump * (widest - radii).clip(0) * (1 + 0.05 * wiggle(rng, along, 7)[:, 0])


def draw_arteries(rng: np.random.Generator, heart: Heart) -> tuple[list[Artery], Dominance, Ostia]:
    dominance = _DOMINANCE[rng.choice(3, p=_DOMINANCE_SHARES)]
    grower = _Grower(rng, heart)
    grower.left_tree(dominance)
    grower.right_tree(dominance)
    grower.twigs()
    if heart.traits.ectatic:
        grower.widen()
    return grower.arteries, dominance, grower.ostia


def draw_veins(rng: np.random.Generator, heart: Heart) -> np.ndarray:
    """Balls of the great and middle cardiac veins, the coronary sinus and their tributaries."""
    uniform = rng.uniform

    def vein(start: np.ndarray, places: Sequence[Place], first: float, last: float) -> np.ndarray:
        return tube(course(rng, heart, start, places, max(first, last) * uniform(0.7, 1.4)), first, last)

    beside = 92 + rng.choice([-1, 1], p=[0.25, 0.75]) * uniform(4, 14)
    places = [(beside, 20), (beside + 10, -5), (135, -22), (175, uniform(-44, -28)), (225, -40), (280, -42)]
    great = vein(point_at(heart, (beside, uniform(40, 65)), 1.5), places, uniform(0.8, 1.6), uniform(2.2, 4.5))
    veins = [great, vein(great[-12, :3], [(265, -5), (uniform(255, 280), uniform(35, 70))], uniform(1.4, 2.8), 0.7)]
    for ball in great[(uniform(0.15, 0.9, rng.integers(2, 6)) * len(great)).astype(int)]:
        azimuth, elevation = place_of(heart, ball[:3])
        end = (azimuth + uniform(-25, 35), min(elevation + uniform(30, 80), 75))
        veins.append(vein(ball[:3], [end], min(ball[3], uniform(0.8, 2)), 0.55))
    for azimuth in uniform(-60, 50, rng.integers(0, 4)):  # these cross the right coronary artery
        veins.append(vein(point_at(heart, (azimuth, uniform(5, 35)), 1), [(azimuth, -42)], 0.5, uniform(0.7, 1.4)))
    return joined(veins)
