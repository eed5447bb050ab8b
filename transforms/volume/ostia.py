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
_CREEP_VOXELS = 10
_APART_MM = 10.0  # closer openings into one piece of lumen are one ostium
_LESSER_SHARE = 0.3  # a far smaller second opening is a branch that brushes the aorta
_LEAST_SPAN_MM = 15.0  # lumen that spans less does not prove a root


@dataclass(frozen=True)
class Origin:
    """An aortic root that coronaries were seen to leave. If the user has `given` the ostia, all are to be traced."""

    root: AorticRoot
    ostia_ras: np.ndarray
    presegmentation: Presegmentation
    given: bool = False


def _is_near(root: AorticRoot, points_ras: np.ndarray) -> np.ndarray:
    return KDTree(root.axis_ras).query(points_ras)[0] < _FARTHEST * root.radius_mm


def _sees_axis(scan: Volume, root: AorticRoot, points_ras: np.ndarray) -> np.ndarray:
    """Whether there is only blood between each point and the root's axis."""
    starts, targets = points_ras[:, None, None], root.axis_ras[KDTree(root.axis_ras).query(points_ras, k=3)[1], None]
    hu = scan.sample(starts + np.linspace(0.02, 0.7, 36)[:, None] * (targets - starts))
    return ((hu[..., 1:] + hu[..., :-1]) / 2).min(2).max(1) > _OPEN_SHARE * root.mean_hu


def faces_root(scan: Volume, root: AorticRoot, points_ras: np.ndarray) -> np.ndarray:
    """Whether each point is near the root and open to its blood."""
    facing = _is_near(root, points_ras)
    if facing.any():
        facing[facing] = _sees_axis(scan, root, points_ras[facing])
    return facing


def _long(lumen: Voxels, pieces: np.ndarray) -> int:
    return sum(np.ptp(lumen.points_ras[lumen.pieces == piece], axis=0).max() >= _LEAST_SPAN_MM for piece in pieces)


def _open_rows(scan: Volume, root: AorticRoot, lumen: Voxels, tissue: Volume) -> np.ndarray:
    """Rows of the lumen voxels that touch the aorta's blood.

    The U-Net can take the first millimetres of an artery for blood pool. So while a coronary is missing, the search
    creeps from the remaining pieces through bright pool, a voxel at a time.
    """

    def is_pool(index: np.ndarray) -> np.ndarray:
        return tissue.values.numpy()[tuple(index.clip(0, tissue.shape - 1).T)].T == Tissue.POOL

    rows = np.flatnonzero(_is_near(root, lumen.points_ras))
    rows = rows[is_pool(lumen.index[rows, None] + np.vstack([NEIGHBOURS, 2 * NEIGHBOURS])).any(1)]
    front, opened = lumen.index[rows], np.empty(0, int)
    for _ in range(_CREEP_VOXELS):
        if not len(rows):
            break
        opened = np.union1d(opened, rows[_sees_axis(scan, root, tissue.to_ras(front))])
        closed = ~np.isin(lumen.pieces[rows], lumen.pieces[opened])
        if not closed.any() or _long(lumen, np.unique(lumen.pieces[opened])) >= 2:
            break
        # Nearer sources come first, so each voxel remembers the lumen voxel that reached it soonest.
        steps = np.vstack([np.zeros(3, int), NEIGHBOURS])
        front, first = np.unique((front[closed] + steps[:, None]).reshape(-1, 3), axis=0, return_index=True)
        blood = is_pool(front) & (scan.sample(tissue.to_ras(front)) > _OPEN_SHARE * root.mean_hu)
        front, rows = front[blood], np.tile(rows[closed], len(steps))[first][blood]
    return opened


def ostia_among(lumen: Voxels, rows: np.ndarray) -> np.ndarray:
    """One point for each distinct opening that the `rows` of `lumen` form, the widest first."""
    openings = lumen[rows]
    area, piece = np.bincount(openings.pieces), lumen.pieces[rows]
    ostia: list[tuple[np.ndarray, int, int]] = []
    for opening in np.argsort(-area, kind="stable"):
        points, own = openings.points_ras[openings.pieces == opening], piece[openings.pieces == opening][0]
        centre = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
        rivals = [(np.linalg.norm(centre - other), size) for other, size, its in ostia if its == own]
        if all(apart > _APART_MM and area[opening] > _LESSER_SHARE * size for apart, size in rivals):
            ostia.append((centre, area[opening], own))
    return np.array([centre for centre, _, _ in ostia])


def find_ostia(scan: Volume, root: AorticRoot, presegmentation: Presegmentation) -> np.ndarray:
    """Points (N, 3) in RAS mm where lumen opens into the root."""
    lumen = presegmentation.mask
    if not len(lumen) or not len(rows := _open_rows(scan, root, lumen, presegmentation.tissue)):
        return np.empty((0, 3))
    return ostia_among(lumen, rows)


def _long_vessels(origin: Origin) -> int:
    lumen = origin.presegmentation.mask
    return _long(lumen, lumen.pieces_near(origin.ostia_ras))


def _origin(scan: Volume, root: AorticRoot, predictor: Predictor, *, whole_heart: bool) -> Origin:
    presegmentation = presegment(scan, root, predictor, whole_heart=whole_heart)
    return Origin(root, find_ostia(scan, root, presegmentation), presegmentation)


def confirm_root(scan: Volume, roots: list[AorticRoot], predictor: Predictor) -> Origin:
    """Pre-segment from each root in turn. The first with two coronaries wins, or else the first with one."""
    best, most = None, 0
    for root in roots:
        # The first is nearly always right. The others must earn a look at the whole heart.
        origin = _origin(scan, root, predictor, whole_heart=root is roots[0])
        vessels = _long_vessels(origin) if len(origin.ostia_ras) else 0
        if vessels > most:
            best, most = origin, vessels
        if most >= 2:
            break
    if best is None:
        raise InputError(
            "no aortic root was found: no coronary artery leaves any wide vessel in it; "
            "expected a scan with arterial contrast that covers the ostia. If it is that, give them with --ostium"
        )
    return best if best.root is roots[0] else _origin(scan, best.root, predictor, whole_heart=True)
