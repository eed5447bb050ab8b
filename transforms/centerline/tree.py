"""The one tree type."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from corotree.transforms.centerline.polyline import perpendicular, unit

NODE_MM = 0.5  # spacing of nodes along a vessel
_STUMP_NODES = 16
_THINNEST_TIP_MM = 0.55  # radius
_STUMP_EXCESS_MM = (0.3, 0.6)  # over the radius of a tree's usual tip: from what may be a stump to what surely is
_UNSEEN_MM = 80.0


@dataclass(frozen=True)
class CenterlineTree:
    """One or more rooted trees over N nodes. Every parent comes before its children, and a root's parent is -1.

    `axes` (N, 3, 3) holds each node's two frame axes and its tangent, as rows.
    `bridged` marks nodes in a gap of the pre-segmentation that was crossed by a minimal path.
    """

    points_ras: np.ndarray
    parent: np.ndarray
    radius_mm: np.ndarray
    axes: np.ndarray
    bridged: np.ndarray

    def __post_init__(self) -> None:
        count = len(self.parent)
        shapes = [part.shape for part in (self.points_ras, self.radius_mm, self.axes, self.bridged)]
        if not count or shapes != [(count, 3), (count,), (count, 3, 3), (count,)]:
            raise ValueError(f"expected points, radii, axes and flags for {count} > 0 nodes; got shapes {shapes}")
        if (self.parent >= np.arange(count)).any() or (self.parent < -1).any():
            raise ValueError("every parent must be -1 or come before its child")
        if not (np.isfinite(self.points_ras).all() and (self.radius_mm >= 0).all()):
            raise ValueError("points must be finite and radii not negative")

    @classmethod
    def build(cls, points_ras: np.ndarray, parent: np.ndarray, radius_mm: np.ndarray) -> "CenterlineTree":
        """A tree with rotation-minimising axes and no bridge."""
        count = len(parent)
        tree = cls(points_ras, parent, radius_mm, np.zeros((count, 3, 3)), np.zeros(count, bool))
        return replace(tree, axes=tree._carried_axes())

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.parent < 0)

    @cached_property
    def child_count(self) -> np.ndarray:
        return np.bincount(self.parent + 1, minlength=len(self) + 1)[1:]

    @cached_property
    def parent_or_self(self) -> np.ndarray:
        return np.where(self.parent < 0, np.arange(len(self)), self.parent)

    @cached_property
    def edge_mm(self) -> np.ndarray:
        """Distance from each node to its parent."""
        return np.linalg.norm(self.points_ras - self.points_ras[self.parent_or_self], axis=1)

    @property
    def begins_bridge(self) -> np.ndarray:
        """Whether each node is the first of a bridged gap."""
        return self.bridged & ~self.bridged[self.parent_or_self]

    def sum_below(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of `values` over itself and all its descendants."""
        totals = [*values.tolist(), 0]  # the last slot takes what roots pass up
        for node, parent in reversed(list(enumerate(self.parent.tolist()))):
            totals[parent] += totals[node]
        return np.array(totals[:-1])

    def sum_above(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of `values` over itself and all its ancestors."""
        totals = [*values.tolist(), 0]
        for node, parent in enumerate(self.parent.tolist()):
            totals[node] += totals[parent]
        return np.array(totals[:-1])

    def path_to(self, node: int) -> np.ndarray:
        """The nodes from the root to `node`."""
        return np.flatnonzero(self.sum_below(np.arange(len(self)) == node))

    def subset(self, keep: np.ndarray) -> "CenterlineTree":
        """The nodes where `keep` is true. One whose parent goes becomes a root."""
        renumbered = np.append(np.where(keep, keep.cumsum() - 1, -1), -1)
        parent = renumbered[self.parent[keep]]
        return CenterlineTree(self.points_ras[keep], parent, self.radius_mm[keep], self.axes[keep], self.bridged[keep])

    def beside(self, other: "CenterlineTree") -> "CenterlineTree":
        """Both forests as one."""
        parts = {f.name: np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)}
        parts["parent"][len(self) :] += len(self) * (other.parent >= 0)
        return CenterlineTree(**parts)

    @cached_property
    def unseen_mm(self) -> np.ndarray:
        """For each tip that stops while still wide, about how much more of its vessel there must be. Elsewhere 0."""
        radii_mm, unseen_mm = {}, np.zeros(len(self))
        only_child = (self.parent >= 0) & (self.child_count[self.parent] == 1)
        for tip in np.flatnonzero(self.child_count == 0):
            last = [tip]
            while len(last) < _STUMP_NODES and only_child[last[-1]]:
                last.append(self.parent[last[-1]])
            if len(last) > _STUMP_NODES // 2:  # a shorter stub lies mostly within the vessel that it leaves
                radii_mm[tip] = np.median(self.radius_mm[last])
        if radii_mm:  # some people draw every tip wider than others do
            radii = np.array(list(radii_mm.values()))
            natural_mm = max(np.quantile(radii, 0.4), _THINNEST_TIP_MM)
            unseen_mm[list(radii_mm)] = np.interp(radii - natural_mm, _STUMP_EXCESS_MM, (0, _UNSEEN_MM))
        return unseen_mm

    @cached_property
    def main_child(self) -> np.ndarray:
        """Each node's child with the most vessel below it. For a tip, the tip itself."""
        by_weight = np.argsort(self.sum_below(self.edge_mm), kind="stable")
        child = np.arange(len(self) + 1)
        child[self.parent[by_weight]] = by_weight  # the heaviest child is written last
        return child[:-1]

    def _tangents(self) -> np.ndarray:
        """Unit directions away from the root. At a fork, that of the main child."""
        ahead, behind = self.main_child, self.parent_or_self
        # Look two nodes each way for a steady direction, but never back round the corner of a fork.
        behind = np.where(ahead[behind] == np.arange(len(self)), behind[behind], behind)
        chords = self.points_ras[ahead[ahead]] - self.points_ras[behind]
        return unit(np.where(np.linalg.norm(chords, axis=1, keepdims=True) > 1e-6, chords, [0.0, 0.0, 1.0]))

    def _carried_axes(self) -> np.ndarray:
        """Each frame is its parent's, turned by the smallest rotation that carries one tangent to the other."""
        tangents = self._tangents()
        first = perpendicular(tangents)
        halfway = unit(tangents + tangents[self.parent_or_self])
        for node in np.flatnonzero(self.parent >= 0):
            carried = first[self.parent[node]]
            first[node] = carried - 2 * (carried @ halfway[node]) * halfway[node]
        first = unit(first - (first * tangents).sum(1, keepdims=True) * tangents)
        return np.stack([first, np.cross(tangents, first), tangents], 1)
