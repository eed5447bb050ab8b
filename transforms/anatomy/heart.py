"""Where the heart lies, judged from the coronary trees alone, and the arteries in its grooves."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.tree import CenterlineTree

NO_PATH = np.empty(0, int)
_USUAL_AXIS = unit(np.array([-0.68, 0.65, -0.3]))  # base to apex: left, forward and down
_USUAL_WEIGHT_MM = 14.0  # a ring that spreads less than this in some direction says little about the tilt there
# From each ostium to the centre of the atrioventricular ring, in the heart's axes.
_LEFT_TO_CENTRE_MM, _RIGHT_TO_CENTRE_MM = np.array([-17.0, -40, 3]), np.array([13.0, -34, -3])
_GROOVE_MM = (42.0, 30.0, 24.0, 24.0)  # this far from the ring's plane, as it settles, an artery has left the groove
_SEPTUM_LEANS = np.radians([-40, -12])  # seen from the apex, the anterior groove runs down and to the right
_RING_MM = 48.0  # a usual radius
_HALF_VENTRICLE_MM = 50.0
_LAST_NODES = 30
_STEM_MM = 45.0  # a tree shows within this length which way it is heading
_RIGHTWARD_MM = 7.0
_OSTIA_APART_MM, _OSTIA_LEVEL_MM = 60.0, 38.0  # even in a dilated, tilted root
_OWN_OSTIUM_MM = 25.0  # a circumflex artery without a left main begins this near another ostium


@dataclass(frozen=True)
class Heart:
    """A tree in the heart's axes: towards the left ventricle's free wall, the anterior wall, and the apex."""

    tree: CenterlineTree
    axis: np.ndarray
    centre_ras: np.ndarray
    roll: float = 0.0  # about the axis, in radians

    @cached_property
    def axes(self) -> np.ndarray:
        level = unit(np.cross([0.0, 0, 1], self.axis))
        left = np.cos(self.roll) * level + np.sin(self.roll) * np.cross(self.axis, level)
        return np.array([left, np.cross(self.axis, left), self.axis])

    @cached_property
    def points(self) -> np.ndarray:
        return (self.tree.points_ras - self.centre_ras) @ self.axes.T

    @cached_property
    def steps(self) -> np.ndarray:
        return self.points - self.points[self.tree.parent_or_self]

    @cached_property
    def turn_degrees(self) -> np.ndarray:
        """How far round the ring each node is, on either side: 0 at the top and about 180 at the crux."""
        return np.degrees(np.abs(np.arctan2(self.points[:, 0], self.points[:, 1])))

    @cached_property
    def leftward_mm(self) -> np.ndarray:
        """Each step's progress round the ring the way that the circumflex artery goes."""
        outward = unit(self.points[:, :2])
        return self.steps[:, 0] * outward[:, 1] - self.steps[:, 1] * outward[:, 0]

    def best_path(self, gain_mm: np.ndarray, among: np.ndarray, least_mm: float) -> np.ndarray:
        """The path from a root to one of `among` that gains most, wide vessels counting more; none under `least_mm`."""
        tree, weight = self.tree, self.tree.radius_mm.clip(0.5, 1.5)
        gains = tree.sum_above(gain_mm * weight)
        # What lay beyond a stump would have gone on gaining, so a side branch before it does not take its name.
        for tip in np.flatnonzero(tree.unseen_mm).tolist():
            last = tree.path_to(tip)[-_LAST_NODES:]
            gains[tip] += tree.unseen_mm[tip] * max(0.0, gain_mm[last] @ weight[last] / tree.edge_mm[last].sum())
        gains = np.where(among, gains, -np.inf)
        return self.tree.path_to(int(gains.argmax())) if gains.max() >= least_mm else NO_PATH

    def groove_path(self, side: int, among: np.ndarray, groove_mm: float) -> np.ndarray:
        """The artery in the left (1) or right (-1) atrioventricular groove."""
        astray_mm = np.minimum((self.points[:, 2] / groove_mm) ** 2, 2) * self.tree.edge_mm
        return self.best_path(side * self.leftward_mm - astray_mm - 0.5 * self.steps[:, 2].clip(0), among, 15)

    def fitted_to(self, ring: np.ndarray) -> "Heart":
        """Tilted and moved along its axis onto the plane of the nodes `ring`."""
        if not len(ring):
            return self
        points = self.tree.points_ras[ring]
        across = np.eye(3) - np.outer(_USUAL_AXIS, _USUAL_AXIS)
        axis = np.linalg.eigh(np.cov(points.T, bias=True) + _USUAL_WEIGHT_MM**2 * across)[1][:, 0]
        axis *= np.sign(axis @ _USUAL_AXIS)
        return replace(self, axis=axis, centre_ras=self.centre_ras + axis * ((points.mean(0) - self.centre_ras) @ axis))

    def rolled_to(self, lad: np.ndarray) -> "Heart":
        """Turned about its axis, part of the way, so that the septum under `lad` leans as usual."""
        if self.steps[lad, 2].sum() < _HALF_VENTRICLE_MM:
            return self
        left_mm, up_mm, _ = self.points[lad[len(lad) // 2 :]].mean(0) - self.points[lad[0]]
        lean = np.arctan2(left_mm, -up_mm)
        return replace(self, roll=self.roll + 0.3 * np.clip(lean - np.clip(lean, *_SEPTUM_LEANS), -0.5, 0.5))

    def centred_between(self, lcx: np.ndarray, rca: np.ndarray) -> "Heart":
        """Moved sideways to the middle of the ring, above the crux, if arteries show both its sides."""
        if min(self.turn_degrees[path].max(initial=0) for path in (lcx, rca)) < 80:
            return self
        middle_mm = (self.points[lcx, 0].max() + self.points[rca, 0].min()) / 2
        return replace(self, centre_ras=self.centre_ras + middle_mm * self.axes[0])


@dataclass(frozen=True)
class Grooves:
    """Paths from an ostium along each of three grooves; empty where no artery runs."""

    heart: Heart
    lad: np.ndarray
    lcx: np.ndarray
    rca: np.ndarray

    @property
    def ring_mm(self) -> float:
        """The radius of the atrioventricular ring, which stands for the heart's size."""
        ring = np.append(self.lcx, self.rca)
        return float(np.quantile(np.linalg.norm(self.heart.points[ring, :2], axis=1), 0.7)) if len(ring) else _RING_MM


def _ostia(heart: Heart, root_of: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roots of the trees that head left, longest first, and that of the longest tree that heads right."""
    tree, (left_mm, up_mm, _) = heart.tree, heart.points.T
    below_mm = tree.sum_below(tree.edge_mm)
    roots = roots[np.argsort(-below_mm[roots], kind="stable")]

    def within(reach_mm: float, of: np.ndarray) -> np.ndarray:
        return (np.linalg.norm(tree.points_ras[roots, None] - tree.points_ras[of], axis=2) < reach_mm).any(1)

    # A piece that broke off a tree begins far from the ostia, or far below them.
    top_mm = up_mm[roots[below_mm[roots] >= 0.15 * below_mm[roots[0]]]].max()
    roots = roots[up_mm[roots] > top_mm - _OSTIA_LEVEL_MM]
    roots = roots[within(_OSTIA_APART_MM, roots[:1])]
    flow = below_mm * (tree.sum_above(tree.edge_mm) < _STEM_MM) + 1e-9
    heading_mm = np.bincount(root_of, flow * left_mm)[roots] / np.bincount(root_of, flow)[roots] - left_mm[roots]
    # Opening to the right of the other trees is evidence too.
    heading_mm -= 0.5 * (left_mm[roots[:2]].max() - left_mm[roots]).clip(0)
    on_left = heading_mm > -_RIGHTWARD_MM
    right = roots[~on_left][:1]
    return roots[on_left & within(_OWN_OSTIUM_MM, np.append(roots[on_left][:1], right))], right


def find_grooves(tree: CenterlineTree, roots: np.ndarray) -> Grooves:
    """Begin with a usual heart at the `roots`, and in turn follow its ring's arteries and fit the ring to them."""
    heart = Heart(tree, _USUAL_AXIS, np.zeros(3))
    root_of = tree.sum_above(np.where(tree.parent < 0, np.arange(len(tree)), 0))
    left, right = _ostia(heart, root_of, roots)
    centres = [tree.points_ras[root] + _LEFT_TO_CENTRE_MM @ heart.axes for root in left[:1]]
    centres += [tree.points_ras[root] + _RIGHT_TO_CENTRE_MM @ heart.axes for root in right]
    heart = replace(heart, centre_ras=np.mean(centres, 0))
    on_left, on_right = np.isin(root_of, left), np.isin(root_of, right)
    for groove_mm in _GROOVE_MM:
        lcx, rca = heart.groove_path(1, on_left, groove_mm), heart.groove_path(-1, on_right, groove_mm)
        # The diagonals head for the apex too, but further to the left.
        lad = heart.best_path(heart.steps @ [-0.8, -0.35, 1], on_left, 15)
        heart = heart.fitted_to(np.append(lcx, rca)).rolled_to(lad).centred_between(lcx, rca)
    return Grooves(heart, lad, lcx, rca)
