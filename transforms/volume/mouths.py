"""Where a lumen meets the aorta: cut off what only coats or pierces its wall, and find the middle of the opening."""

import numpy as np
import torch
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial import KDTree

from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

_GRID_MM, _GRID_SIZE = 0.75, 57
_BLOOD_SHARE = 0.65  # of the aorta's HU
_BALL_MM = 6.0  # radius: it fits into a sinus, and into no coronary
_WALL_MM = 1.5  # lumen this near the aorta's blood may be mere blur of it
_MOUTH_MM = 2.2  # how far a vessel reaches back into that layer
_ONE_OSTIUM_MM = 7.0
_NEAR_MM = 12.0  # of an ostium


def _outside_aorta_mm(scan: Volume, aorta_hu: float, centre_ras: np.ndarray) -> Volume | None:
    """Round a point, the distance from the blood that a wide ball can roll through. None if there is no such blood."""
    affine = from_matvec(np.eye(3) * _GRID_MM, centre_ras - _GRID_MM * (_GRID_SIZE // 2))
    points = affine[:3, 3] + _GRID_MM * np.moveaxis(np.indices((_GRID_SIZE,) * 3), 0, -1)
    blood = ndimage.gaussian_filter(scan.sample(points), 0.8) > _BLOOD_SHARE * aorta_hu
    cores = ndimage.label(ndimage.distance_transform_edt(blood, _GRID_MM) > _BALL_MM)[0]
    if not cores.any():
        return None
    # An atrium or the pulmonary trunk may lie near too, but not nearer than the aorta.
    nearest = cores[cores > 0][np.linalg.norm(points[cores > 0] - centre_ras, axis=1).argmin()]
    return Volume(torch.from_numpy(ndimage.distance_transform_edt(cores != nearest, _GRID_MM) - _BALL_MM), affine)


def settle_ostia(scan: Volume, root: AorticRoot, lumen: Voxels, ostia_ras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether to keep each voxel of `lumen`, and the ostia moved to the middle of their openings.

    An ostium that lies on no aorta stays where it is.
    """
    points, keep, settled = lumen.points_ras, np.ones(len(lumen), bool), ostia_ras.copy()
    for number, (ostium, piece) in enumerate(zip(ostia_ras, lumen.pieces_near(ostia_ras), strict=True)):
        if (aorta := _outside_aorta_mm(scan, root.mean_hu, ostium)) is None:
            continue
        near = np.flatnonzero(
            (np.linalg.norm(points - ostium, axis=1) < _NEAR_MM + _MOUTH_MM) & (lumen.pieces == piece)
        )
        away_mm = aorta.sample(points[near])
        if away_mm.min() > _WALL_MM or away_mm.max() <= _WALL_MM:
            continue
        vessel = KDTree(points[near[away_mm > _WALL_MM]]).query(points[near])[0] < _MOUTH_MM
        keep[near[~vessel]] = False
        # A twig can have an opening of its own beside that of the trunk, so the widest part counts most.
        touching = near[vessel & (away_mm < max(away_mm[vessel].min(), 0) + _WALL_MM)]
        apart_mm = np.linalg.norm(points[touching] - ostium, axis=1)
        touching = touching[apart_mm < apart_mm.min() + _ONE_OSTIUM_MM]
        middle = np.average(points[touching], 0, lumen.depths_mm[touching] ** 4)
        off_wall_mm = np.abs(aorta.sample(points[touching]))
        settled[number] = points[touching[(np.linalg.norm(points[touching] - middle, axis=1) + off_wall_mm).argmin()]]
    # What was cut off can leave crumbs behind.
    kept = lumen[keep]
    afar = KDTree(ostia_ras).query(kept.points_ras)[0] > _NEAR_MM
    keep[keep] = np.isin(kept.pieces, np.append(kept.pieces_near(settled), kept.pieces[afar]))
    return keep, settled
