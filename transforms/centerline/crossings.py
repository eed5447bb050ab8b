"""Drop thin veins that cross an artery and were traced as its branches.

Seen alone they look like thin arteries. What gives them away is how they join.
"""

import numpy as np

from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.tree import NODE_MM, CenterlineTree
from corotree.transforms.volume.presegment import Presegmentation
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.volume import Volume

_THIN_MM = 0.8  # radius; a wider vein shows by its lower density
_LONGEST_MM = 80.0  # more vessel than this is too much to drop on such evidence
_FORWARD = 0.2  # cosine of the take-off angle: most true branches leave with the flow
_NECK_NODES, _BODY_NODES = 10, 30  # just outside the trunk's wall, and the stretch that the neck is compared with
_SURE, _DIP = 0.8 * 255, 0.85  # at a true origin the U-Net is sure, and the blood is as bright as further on
_VEIN_VOXELS = 6


def _crosses(tree: CenterlineTree, first: int, hu: np.ndarray, presegmentation: Presegmentation) -> bool:
    """Whether the side branch that begins at node `first` is thin, leaves sideways or backward, and has a weak neck."""
    joint, path = tree.parent[first], [first]
    wall = round(tree.radius_mm[joint] / NODE_MM)
    while tree.child_count[path[-1]] and len(path) < wall + _BODY_NODES:
        path.append(tree.main_child[path[-1]])
    body, neck = path[wall:], path[wall : wall + _NECK_NODES]
    if len(neck) < _NECK_NODES or np.median(tree.radius_mm[body]) > _THIN_MM:
        return False
    if unit(tree.points_ras[neck[-1]] - tree.points_ras[joint]) @ tree.axes[joint, 2] > _FORWARD:
        return False
    weak = presegmentation.lumen.sample(tree.points_ras[neck]).min() < _SURE or hu[neck].min() < _DIP * np.median(
        hu[body]
    )
    index = presegmentation.tissue.to_index(tree.points_ras[neck])
    around = presegmentation.tissue.crop(index.min(0) - _VEIN_VOXELS, index.max(0) + _VEIN_VOXELS + 1)
    return bool(weak and (around.values == Tissue.VEIN).any())


def drop_crossing_veins(tree: CenterlineTree, scan: Volume, presegmentation: Presegmentation) -> CenterlineTree:
    """`tree` without the side branches that join like a crossing vessel, where the U-Net saw vein close by."""
    hu, crossing = scan.sample(tree.points_ras), np.zeros(len(tree), bool)
    aside = (tree.parent >= 0) & (tree.main_child[tree.parent] != np.arange(len(tree)))
    for first in np.flatnonzero(aside & (tree.sum_below(tree.edge_mm) < _LONGEST_MM)):
        crossing[first] = _crosses(tree, int(first), hu, presegmentation)
    return tree.subset(tree.sum_above(crossing) == 0)
