"""Find where coronaries open into the aorta, which is also the proof that a root is one."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from corotree.transforms.errors import InputError
from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.presegment import Predictor, Presegmentation, presegment
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import NEIGHBOURS, Voxels

_FARTHEST = 1.9  # root radii from the axis: the sinuses bulge, and the axis is extrapolated through them
_OPEN_SHARE = 0.65  # of the aorta's HU; any wall on the way dips lower
_APART_MM = 10.0  # closer openings into one piece of lumen are one ostium
_LESSER_SHARE = 0.3  # a far smaller second opening is a branch that brushes the aorta
_LEAST_SPAN_MM = 15.0  # lumen that spans less does not prove a root


@dataclass(frozen=True)
class Origin:
    """An aortic root that coronaries were seen to leave."""

    root: AorticRoot
    ostia_ras: np.ndarray
    presegmentation: Presegmentation


def find_ostia(scan: Volume, root: AorticRoot, presegmentation: Presegmentation) -> np.ndarray:
    """Points (N, 3) in RAS mm where lumen meets blood pool, with only blood between there and the root's axis."""
    tissue, none = presegmentation.tissue, np.empty((0, 3))
    if not len(presegmentation.voxels):
        return none
    lumen = Voxels(presegmentation.voxels, tissue.affine)
    distance, nearest = KDTree(root.axis_ras).query(lumen.points_ras, k=3, distance_upper_bound=4 * root.radius_mm)
    rows = np.flatnonzero(distance[:, 0] < _FARTHEST * root.radius_mm)
    around = (lumen.index[rows, None] + np.vstack([NEIGHBOURS, 2 * NEIGHBOURS])).clip(0, tissue.shape - 1)
    rows = rows[(tissue.values.numpy()[tuple(around.T)] == Tissue.POOL).any(0)]
    if not len(rows):
        return none
    starts = lumen.points_ras[rows, None, None]
    sightlines = starts + np.linspace(0.02, 0.7, 36)[:, None] * (root.axis_ras[nearest[rows], None] - starts)
    hu = scan.sample(sightlines)
    clear = ((hu[..., 1:] + hu[..., :-1]) / 2).min(2).max(1) > _OPEN_SHARE * root.mean_hu
    if not clear.any():
        return none

    openings = lumen[rows[clear]]
    area, piece = np.bincount(openings.pieces), lumen.pieces[rows[clear]]
    ostia: list[tuple[np.ndarray, int, int]] = []
    for opening in np.argsort(-area, kind="stable"):
        points, own = openings.points_ras[openings.pieces == opening], piece[openings.pieces == opening][0]
        centre = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
        rivals = [(np.linalg.norm(centre - other), size) for other, size, its in ostia if its == own]
        if all(apart > _APART_MM and area[opening] > _LESSER_SHARE * size for apart, size in rivals):
            ostia.append((centre, area[opening], own))
    return np.array([centre for centre, _, _ in ostia])


def _long_vessels(origin: Origin) -> int:
    lumen = Voxels(origin.presegmentation.voxels, origin.presegmentation.lumen.affine)
    pieces = lumen.pieces[lumen.search.query(origin.ostia_ras)[1]]
    return sum(np.ptp(lumen.points_ras[lumen.pieces == piece], axis=0).max() >= _LEAST_SPAN_MM for piece in pieces)


def confirm_root(scan: Volume, roots: list[AorticRoot], predictor: Predictor) -> Origin:
    """Pre-segment from each root in turn. The first with two coronaries wins, or else the first with one."""
    with_one = None
    for root in roots:
        presegmentation = presegment(scan, root, predictor)
        origin = Origin(root, find_ostia(scan, root, presegmentation), presegmentation)
        vessels = _long_vessels(origin) if len(origin.ostia_ras) else 0
        if vessels >= 2:
            return origin
        if vessels and with_one is None:
            with_one = origin
    if with_one is None:
        raise InputError(
            "no aortic root was found: no coronary artery leaves any wide vessel in it; "
            "expected a scan with arterial contrast that covers the ostia"
        )
    return with_one
