"""Diameters along the whole tree, beside their healthy reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d, label
from scipy.spatial import KDTree
from torch import Tensor

from corotree.transforms.anatomy.density import Density
from corotree.transforms.anatomy.names import Anatomy
from corotree.transforms.anatomy.reference import healthy_diameter
from corotree.transforms.anatomy.runs import runs
from corotree.transforms.anatomy.sections import Sections, measure_sections
from corotree.transforms.centerline.tree import CenterlineTree

SMALLEST_GRADED_MM = 1.5  # reference diameter, as in CAD-RADS
_WALL_MM = 1.5  # the first frames cut the aorta's wall, where the lumen stops
_FLARE_MM = 3.0  # a vessel widens into its ostium
_TIP_MM = 2.0
_RENAMED_MM = 2.0  # the usual width of a branch at the end of the left main or right artery
_SMOOTHING_NODES = 0.8
_ECTATIC, _SWOLLEN = 1.4, 1.1  # times the width upstream: at its widest, and where the swelling begins
_ECTATIC_MM = 4.5  # a narrower stretch may be the healthy vessel beyond a long stenosis
_LEAST_NODES = 10
_HEALTHY = 0.88  # of the reference
_TELLING_SHARES = (0.65, 0.95)  # as a lumen nears the blood's full contrast, its density stops telling its width
_RESOLVED_MM = (2.5, 3.2)  # blur cannot hide the width of a lumen this wide, so if it is dim, a streak dims it
_THIN_MM = (1.2, SMALLEST_GRADED_MM)  # a thinner vessel's density is mostly that of its surroundings


@dataclass(frozen=True)
class Profile:
    """Per node, but for `trunks`: runs of nodes that take the larger child at each fork, whatever its name.

    `diameter_mm` is that of a circle with the lumen's area, and `blood_hu` is 0 along a trunk with no healthy node.
    `own` is false where a node still lies in the vessel that it leaves, and `shared` is true wherever two vessels'
    lumens join in a frame.
    """

    anatomy: Anatomy
    sections: Sections
    trunks: list[np.ndarray]
    diameter_mm: np.ndarray
    reference_mm: np.ndarray
    blood_hu: np.ndarray
    own: np.ndarray
    shared: np.ndarray

    @property
    def area_mm2(self) -> np.ndarray:
        return np.pi / 4 * self.diameter_mm**2

    @cached_property
    def graded(self) -> np.ndarray:
        return self.own & (self.reference_mm > SMALLEST_GRADED_MM)

    @cached_property
    def loss_percent(self) -> np.ndarray:
        """The diameter's shortfall from the reference, whether graded or not. A mask cannot prove an occlusion."""
        return np.clip(100 * (1 - self.diameter_mm / self.reference_mm), 0, 99) * self.own

    @cached_property
    def centres_ras(self) -> np.ndarray:
        """The middle of the lumen in each frame."""
        tree = self.anatomy.tree
        return tree.points_ras + np.einsum("ni,nij->nj", self.sections.centre_mm, tree.axes[:, :2])


def _shared(tree: CenterlineTree, trunk_of: np.ndarray, radius_mm: np.ndarray) -> np.ndarray:
    """Whether another trunk's lumen touches each node's within its frame."""
    pairs = KDTree(tree.points_ras).query_pairs(2 * radius_mm.max(), output_type="ndarray")
    pairs = pairs[trunk_of[pairs[:, 0]] != trunk_of[pairs[:, 1]]]
    node, other = np.vstack([pairs, pairs[:, ::-1]]).T
    offsets = tree.points_ras[other] - tree.points_ras[node]
    touching = np.linalg.norm(offsets, axis=1) < radius_mm[node] + radius_mm[other]
    in_frame = np.abs((offsets * tree.axes[node, 2]).sum(1)) < 0.5 * radius_mm[other]
    return np.isin(np.arange(len(tree)), node[touching & in_frame])


def _ectatic(diameter_mm: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """Where a trunk swells far beyond its width upstream. Taken as healthy, that would make a stenosis of the rest."""
    upstream_mm = np.where(trusted, diameter_mm, 0)
    swollen = np.zeros(len(diameter_mm), bool)
    for peak in np.flatnonzero(diameter_mm > _ECTATIC_MM):
        before_mm = upstream_mm[:peak][upstream_mm[:peak] > 0]
        if not swollen[peak] and len(before_mm) > _LEAST_NODES and diameter_mm[peak] > _ECTATIC * np.median(before_mm):
            runs_of = label(diameter_mm > _SWOLLEN * np.median(before_mm))[0]
            swollen |= runs_of == runs_of[peak]
    return swollen


def _references(anatomy: Anatomy, trunks: list[np.ndarray], diameter_mm: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    tree, reference_mm = anatomy.tree, np.zeros(len(anatomy.tree))
    along_mm, branch_mm = tree.sum_above(tree.edge_mm), np.zeros(len(tree) + 1)
    # A vessel that changes its name has forked, even if the other branch was not found.
    onward = anatomy.vessel[tree.main_child]
    branch_mm[:-1][(onward != anatomy.vessel) & (onward != "")] = _RENAMED_MM
    for nodes in reversed(trunks):  # side branches first: their widths size the steps
        usable = trusted[nodes] & (along_mm[nodes] < along_mm[nodes[-1]] - _TIP_MM)
        forks = [(place, branch_mm[nodes[place]]) for place in np.flatnonzero(branch_mm[nodes]).tolist()]
        reference_mm[nodes] = healthy_diameter(along_mm[nodes], diameter_mm[nodes], usable, forks)
        origin = tree.parent[nodes[0]]
        branch_mm[origin] = max(branch_mm[origin], reference_mm[nodes[0]] * usable.any())
    return reference_mm


def _own(tree: CenterlineTree, trunks: list[np.ndarray], trunk_of: np.ndarray, reference_mm: np.ndarray) -> np.ndarray:
    own = tree.sum_above(tree.edge_mm) >= _WALL_MM
    for nodes in trunks:
        if (origin := tree.parent[nodes[0]]) >= 0:
            away_mm = KDTree(tree.points_ras[trunks[trunk_of[origin]]]).query(tree.points_ras[nodes])[0]
            own[nodes] &= np.logical_or.accumulate(away_mm > reference_mm[origin] / 2)
    return own


def measure_profile(anatomy: Anatomy, frame_lumen: Tensor, frames_hu: Tensor) -> Profile:
    """From each pixel's share of lumen and its density, both (N, 1, 41, 41), in the frames of `anatomy.tree`."""
    tree, trunks = anatomy.tree, runs(anatomy.tree, np.ones(len(anatomy.tree), bool))
    sections = measure_sections(frame_lumen, tree)
    drawn_mm, trunk_of = 2 * np.sqrt(sections.area_mm2 / np.pi), np.zeros(len(tree), int)
    for number, nodes in enumerate(trunks):
        trunk_of[nodes] = number
        drawn_mm[nodes] = gaussian_filter1d(drawn_mm[nodes], _SMOOTHING_NODES, mode="nearest")
    shared = _shared(tree, trunk_of, drawn_mm / 2)
    trusted = ~(shared | shared[tree.main_child[tree.main_child]] | tree.bridged)
    trusted &= tree.sum_above(tree.edge_mm) > _FLARE_MM

    for nodes in trunks:
        trusted[nodes] &= ~_ectatic(drawn_mm[nodes], trusted[nodes])

    diameter_mm, blood_hu = drawn_mm.copy(), np.zeros(len(tree))
    reference_mm = _references(anatomy, trunks, drawn_mm, trusted)
    healthy = trusted & (drawn_mm > _HEALTHY * reference_mm)
    density = Density.of(frames_hu, sections.centre_mm, drawn_mm, healthy)
    for nodes in (nodes for nodes in trunks if healthy[nodes].any()):
        share, blood_hu[nodes] = density.along(nodes, reference_mm[nodes], healthy[nodes])
        weight = np.interp(share, _TELLING_SHARES, (1, 0)) * np.interp(reference_mm[nodes], _THIN_MM, (0, 1))
        weight *= np.interp(drawn_mm[nodes], _RESOLVED_MM, (1, 0))
        # Density only ever narrows the lumen: what brightens it is calcium nearby.
        diameter_mm[nodes] -= weight * np.maximum(drawn_mm[nodes] - density.diameter_mm(share), 0)
    reference_mm = _references(anatomy, trunks, diameter_mm, trusted)
    own = _own(tree, trunks, trunk_of, reference_mm)
    return Profile(anatomy, sections, trunks, diameter_mm, reference_mm, blood_hu, own, shared)
