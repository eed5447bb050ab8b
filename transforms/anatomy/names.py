"""Name the coronary arteries, their parts and the dominance, from the shape of the trees in RAS."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from corotree.transforms.anatomy.heart import NO_PATH, Grooves, find_grooves
from corotree.transforms.anatomy.parts import label_parts
from corotree.transforms.anatomy.runs import collapses, runs, to_tip
from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.lesions import VESSELS

_SHORTEST_BRANCH_MM = 18.0  # shorter twigs are not counted in the clinic
_TWIG_MM3 = 40.0  # about 20 mm of a vessel too thin to grade
_RAMUS_MM = 4.0  # from the left main's fork; centerlines part a little after the vessels do
_CONUS_MM = 20.0  # earlier branches of the right artery feed the outflow tract
_NEAR_CRUX_DEGREES, _INFERIOR_DEGREES = 155.0, 125.0
_OFF_RING_MM, _ATRIAL_MM = 18.0, 15.0  # from the ring's plane, towards the apex and away from it
_LEFT_PDA_ODDS = 0.6  # between two like branches, the right artery's is far more often the one
_SEPTUM_MM = 14.0  # how far to the side of the ring's centre the inferior groove may run
# In radii of the ring, to the left of the heart's axis: where the anterior groove seldom ends, and where it never does.
_OFF_GROOVE, _FREE_WALL = 0.25, 0.48
_FORK_NODES = 4  # a collapse shows this far beyond its fork
_WIDEST_MM = 3.5  # radius, over a main artery's whole course
_FARTHEST_MM, _NEAREST_MM = 125.0, 18.0  # from the middle of the ventricles to their walls


@dataclass(frozen=True)
class Anatomy:
    """`named` holds each vessel's nodes from its origin to its end. `part` is per node, and "" in an unnamed branch.

    `dominance` is "right", "left", "balanced", or None if no artery is seen to reach the crux.
    """

    tree: CenterlineTree
    named: dict[str, np.ndarray]
    part: np.ndarray
    dominance: str | None
    grooves: Grooves

    @cached_property
    def vessel(self) -> np.ndarray:
        """Each node's vessel, or "" if it has no name."""
        names = np.full(len(self.tree), "", "U3")
        for name, nodes in self.named.items():
            names[nodes] = name
        return names

    @cached_property
    def courses(self) -> list[np.ndarray]:
        """The whole tree as unbranched runs of nodes: the named vessels, then the other branches."""
        return [*self.named.values(), *runs(self.tree, self.vessel == "")]

    @cached_property
    def along_mm(self) -> np.ndarray:
        """Each node's distance from the origin of its vessel or branch."""
        along_mm = np.zeros(len(self.tree))
        for nodes in self.courses:
            along_mm[nodes] = self.tree.edge_mm[nodes].cumsum()
        return along_mm


def _beyond(path: np.ndarray, trunk: np.ndarray) -> np.ndarray:
    return path[~np.isin(path, trunk)]


class _Namer:
    def __init__(self, grooves: Grooves) -> None:
        self.heart, self.tree, self.ring_mm = grooves.heart, grooves.heart.tree, grooves.ring_mm
        self.along_mm = self.tree.sum_above(self.tree.edge_mm)
        self.named: dict[str, np.ndarray] = {}

    def name(self, name: str, nodes: np.ndarray) -> None:
        if len(nodes):
            self.named[name] = nodes

    def below(self, nodes: np.ndarray) -> np.ndarray:
        return self.tree.sum_above(np.isin(np.arange(len(self.tree)), nodes)) > 0

    def branches(self, trunk: np.ndarray) -> list[np.ndarray]:
        """The unnamed branches of `trunk` that are long enough for a name, largest first."""
        tree, taken = self.tree, np.concatenate([NO_PATH, *self.named.values()])
        branches = [to_tip(tree, [start]) for start in _beyond(np.flatnonzero(np.isin(tree.parent, trunk)), taken)]
        branches = [nodes for nodes in branches if tree.edge_mm[nodes].sum() >= _SHORTEST_BRANCH_MM]
        return sorted(branches, key=lambda nodes: -tree.radius_mm[nodes].sum())

    def origin_mm(self, branch: np.ndarray) -> float:
        return float(self.along_mm[self.tree.parent[branch[0]]])

    def feeds_ventricle(self, branch: np.ndarray) -> bool:
        """Whether it heads for the apex, as no atrial branch does."""
        heights_mm = self.heart.points[branch, 2]
        return bool(heights_mm.max() - heights_mm[0] > 0.25 * min(self.tree.edge_mm[branch].sum(), 50))

    def left_of(self, branch: np.ndarray, lad: np.ndarray) -> bool:
        """Whether it spreads over the left ventricle. Septal branches dive, and right ventricular ones turn right."""
        points = self.heart.points
        offsets = points[branch] - points[lad[KDTree(points[lad]).query(points[branch])[1]]]
        return bool(unit(offsets.mean(0))[0] > 0.45)

    def number(self, prefix: str, branches: list[np.ndarray]) -> None:
        for number, nodes in enumerate(sorted(branches[:3], key=self.origin_mm), 1):
            self.name(f"{prefix}{number}", nodes)

    def posterior_descending(self, lcx: np.ndarray, rca: np.ndarray) -> np.ndarray:
        """The path, from its ostium, that runs furthest towards the apex in the inferior groove."""
        (left, up, _), apical = self.heart.points.T, self.heart.steps[:, 2]
        in_groove = np.exp(-0.5 * (left / _SEPTUM_MM) ** 2) * (up < -15)
        in_groove[self.below(lcx[:1])] *= _LEFT_PDA_ODDS
        inferior = [ring[self.heart.turn_degrees[ring] > 90] for ring in (lcx, rca)]
        among = self.below(np.concatenate(inferior))
        among[np.append(lcx[:-1], rca[:-1])] = False
        return to_tip(self.tree, self.heart.best_path(apical * in_groove, among, 5))

    def until_it_collapses(self, path: np.ndarray) -> np.ndarray:
        """`path` without a far thinner branch that it seems to go on as."""
        collapsed = collapses(self.tree, [path], 2 * self.tree.radius_mm)[path]
        return path[: max(collapsed.argmax() - _FORK_NODES, 1)] if collapsed.any() else path

    def in_anterior_groove(self, lad: np.ndarray) -> np.ndarray:
        """`lad`, or if that runs out over the free wall as a diagonal does, the part before it turns away."""
        if not len(lad):
            return lad
        left_mm, _, apical_mm = self.heart.points[lad].T
        astray = left_mm[apical_mm.argmax()] / self.ring_mm
        if astray > _OFF_GROOVE and len(wide := self.until_it_collapses(lad)) < len(lad):
            return wide
        return lad if astray < _FREE_WALL else lad[: left_mm[: apical_mm.argmax() + 1].argmin() + 1]

    def left_arteries(self, lad: np.ndarray, lcx: np.ndarray, pda: np.ndarray) -> None:
        tree, lad = self.tree, to_tip(self.tree, lad)
        if len(lcx) and lcx[-1] in lad:  # the only way on is the anterior groove, so no circumflex artery was found
            lcx = NO_PATH
        main = lad[np.isin(lad, lcx)]
        self.name("LM", main)
        self.name("LAD", self.in_anterior_groove(_beyond(lad, main)))
        if len(lcx) and len(pda) and pda[0] == lcx[0]:
            self.name("LCX", _beyond(lcx[np.isin(lcx, pda)], main))
            self.name("PDA", _beyond(pda, lcx))
        else:
            # Where only a twig stays in the groove, the artery goes on as its last marginal branch.
            more_than_twig = tree.sum_below(tree.edge_mm * np.pi * tree.radius_mm**2)[lcx] > _TWIG_MM3
            more_than_twig |= tree.sum_below(tree.unseen_mm)[lcx] > 0
            more_than_twig[: len(main) + 1] = True
            self.name("LCX", _beyond(to_tip(tree, lcx[more_than_twig]), main))

    def right_arteries(self, rca: np.ndarray, pda: np.ndarray) -> None:
        turn = self.heart.turn_degrees[rca]
        gives_pda = len(rca) and len(pda) and pda[0] == rca[0]
        past_crux = np.flatnonzero((self.heart.points[rca, 0] > _SEPTUM_MM) & (turn > 90))
        if gives_pda:  # it ends where that branch leaves, unless the branch leaves early and cuts the corner
            end = max(np.isin(rca, pda).sum(), np.argmax(np.append(turn, 180) > _NEAR_CRUX_DEGREES))
            self.name("PDA", _beyond(pda, rca))
        else:
            end = int(turn.argmax()) + 1 if len(past_crux) else len(rca)
        onward = to_tip(self.tree, rca[end : end + 1])
        if self.tree.edge_mm[onward].sum() >= _SHORTEST_BRANCH_MM:
            self.name("RCA", rca[:end])
            self.name("PLB", onward)
        elif gives_pda or not len(rca):
            self.name("RCA", rca)
        else:  # only a small right artery, beside a dominant left one, ends in a branch on the right ventricle
            self.name("RCA", self.until_it_collapses(to_tip(self.tree, rca) if "PDA" in self.named else rca))

    def side_branches(self) -> None:
        main, lad, lcx, rca = (self.named.get(name, NO_PATH) for name in ("LM", "LAD", "LCX", "RCA"))
        turn = self.heart.turn_degrees
        if len(main):
            for nodes in self.branches(np.concatenate([main, lad, lcx])):
                at_fork = abs(self.origin_mm(nodes) - self.along_mm[main[-1]]) <= _RAMUS_MM
                if at_fork and "RI" not in self.named and self.feeds_ventricle(nodes) and self.left_of(nodes, lad):
                    self.name("RI", nodes)
        self.number("D", [nodes for nodes in self.branches(lad) if self.left_of(nodes, lad)])
        inferior = (turn[lcx] > _INFERIOR_DEGREES) & (self.heart.points[lcx, 2] < _OFF_RING_MM)
        for nodes in sorted(self.branches(lcx[inferior]), key=self.origin_mm, reverse=True):
            if "PLB" not in self.named and self.feeds_ventricle(nodes):
                self.name("PLB", nodes)
        self.number("OM", [nodes for nodes in self.branches(lcx) if self.feeds_ventricle(nodes)])
        for nodes in self.branches(rca[(self.along_mm[rca] > _CONUS_MM) & (turn[rca] < _INFERIOR_DEGREES + 10)]):
            if "AM" not in self.named and self.feeds_ventricle(nodes):
                self.name("AM", nodes)

    def dominance(self) -> str | None:
        def feeder(branch: str) -> str | None:
            start = self.tree.parent[self.named[branch][0]] if branch in self.named else -1
            return next((name for name in ("RCA", "LCX") if start in self.named.get(name, NO_PATH)), None)

        def reach_degrees(name: str) -> float:
            in_groove = self.heart.points[:, 2] < _OFF_RING_MM
            return (self.heart.turn_degrees * in_groove)[self.named.get(name, NO_PATH)].max(initial=0)

        reaching = [name for name in ("RCA", "LCX") if reach_degrees(name) > _NEAR_CRUX_DEGREES]
        inferior = feeder("PDA") or (reaching[0] if len(reaching) == 1 else None)
        if inferior == "RCA":
            return "balanced" if feeder("PLB") != "RCA" and reach_degrees("LCX") > _INFERIOR_DEGREES else "right"
        if inferior == "LCX":
            return "balanced" if "RCA" in reaching else "left"
        return None


def _looks_coronary(grooves: Grooves) -> bool:
    """Whether arteries of a coronary's width run well along the grooves, round a hollow the size of a heart."""
    heart, tree = grooves.heart, grooves.heart.tree
    paths = [path for path in (grooves.lad, grooves.lcx, grooves.rca) if len(path)]
    if not paths or max(np.median(tree.radius_mm[path]) for path in paths) > _WIDEST_MM:
        return False
    # Little of a coronary tree lies in the cavities, over the atria or far away, but much of a mirrored one does.
    away_mm = np.linalg.norm(heart.points - [0, 0, _OFF_RING_MM], axis=1)
    astray = (away_mm < _NEAREST_MM) | (away_mm > _FARTHEST_MM) | (heart.points[:, 2] < -_ATRIAL_MM)
    if np.average(astray, weights=tree.radius_mm**2 + 1e-9) > 0.09 or heart.steps[grooves.lad, 1].sum() > 0:
        return False
    descends = heart.steps[grooves.lad, 2].sum() / 60
    circles = [np.ptp(heart.turn_degrees[path]) / 90 if len(path) else 0 for path in (grooves.lcx, grooves.rca)]
    return bool(np.minimum([descends, *circles], [1, 0.6, 1.5]).sum() >= 1.4)


def name_vessels(tree: CenterlineTree, *, from_aorta: bool = False, ostia: np.ndarray | None = None) -> Anatomy:
    """Name what can be named. Unless the trees are known to come `from_aorta`, they must first look like coronaries.

    If the roots that are `ostia` are known, the other trees get no names.
    """
    grooves = find_grooves(tree, tree.roots if ostia is None or not len(ostia) else ostia)
    namer = _Namer(grooves)
    if from_aorta or _looks_coronary(grooves):
        pda = namer.posterior_descending(grooves.lcx, grooves.rca)
        namer.left_arteries(grooves.lad, grooves.lcx, pda)
        namer.right_arteries(grooves.rca, pda)
        namer.side_branches()
    named = {name: namer.named[name] for name in VESSELS if name in namer.named}
    return Anatomy(tree, named, label_parts(grooves.heart, named), namer.dominance(), grooves)
