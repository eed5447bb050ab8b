"""Whether the coronary trees lie the way that the scan's header says, or in a mirror image of it."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from corotree.transforms.centerline.tree import CenterlineTree

AS_STATED = np.ones(3)
_MIRRORS = np.array(list(product((1.0, -1), repeat=3)))
_AXES = ("left and right", "front and back", "head and feet")
# The simulator's mean LAD, LCX and RCA, a point every 20 mm, in RAS from midway between the ostia.
_USUAL = np.array(
    [
        [(-9, -7, 6), (-24, 0, 7), (-30, 13, -4), (-36, 25, -17), (-42, 35, -32), (-49, 41, -48)],
        [(-9, -7, 6), (-24, -11, 5), (-35, -22, -5), (-41, -32, -20), (-34, -38, -35), (-29, -37, -50)],
        [(9, 7, -6), (20, 20, -12), (29, 22, -25), (34, 14, -40), (31, 0, -52), (20, -12, -59)],
    ],
    float,
)
_WEIGHTS = np.array([1.5, 1.5, 1.2, 1, 0.7, 0.5])  # the first stretches vary least, and are lost least often
_POSES, _MOST_TURN = 300, 0.5  # radians
_LOST_MM = 16.0  # a point of the usual tree that is farther from any artery counts no worse
_THIN_MM = 0.6  # radius; twigs reach everywhere
_CLEARLY_BETTER = 0.88


def _poses() -> np.ndarray:
    """The usual tree at many sizes and tilts, (poses, points, 3)."""
    rng = np.random.default_rng(0)
    turns = Rotation.from_rotvec(rng.uniform(-1, 1, (_POSES, 3)) * _MOST_TURN / 3**0.5).as_matrix()
    return _USUAL.reshape(-1, 3) @ turns * rng.uniform(0.7, 1.4, (_POSES, 1, 1)) + rng.normal(0, 2, (_POSES, 1, 3))


def misfits_mm(tree: CenterlineTree, ostia_ras: np.ndarray) -> np.ndarray:
    """For each mirror, how far the best pose of the usual tree lies from the arteries."""
    arteries = tree.points_ras[tree.radius_mm >= min(_THIN_MM, tree.radius_mm.max())]
    middle = (ostia_ras.min(0) + ostia_ras.max(0)) / 2
    away_mm = KDTree(arteries - middle).query(_MIRRORS[:, None, None] * _poses(), distance_upper_bound=_LOST_MM)[0]
    return np.average(away_mm.clip(0, _LOST_MM), 2, np.tile(_WEIGHTS, len(_USUAL))).min(1)


def find_mirror(tree: CenterlineTree, ostia_ras: np.ndarray) -> np.ndarray:
    """The signs that turn the trees' coordinates into those of a usual heart. One tree alone cannot tell."""
    if len(ostia_ras) < 2:
        return AS_STATED
    misfits = misfits_mm(tree, ostia_ras)
    return _MIRRORS[misfits.argmin()] if misfits.min() < _CLEARLY_BETTER * misfits[0] else AS_STATED


def swapped_sides(mirror: np.ndarray) -> list[str]:
    return [sides for sides, sign in zip(_AXES, mirror, strict=True) if sign < 0]
