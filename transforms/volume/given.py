"""The origin of the coronaries from what a user gives: their ostia, or a corrected mask."""

import numpy as np
from scipy.spatial import KDTree

from corotree.transforms.centerline.ends import widest_ends
from corotree.transforms.errors import InputError
from corotree.transforms.volume.aorta import AorticRoot, root_beside
from corotree.transforms.volume.ostia import Origin, faces_root, ostia_among
from corotree.transforms.volume.presegment import Predictor, Presegmentation, presegment
from corotree.transforms.volume.steps import find_steps
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

FARTHEST_CLICK_MM = 8.0
_SPECK_VOXELS = 40  # about 2 mm of a proximal artery
_MOUTH_MM = 1.0  # the depth of a vessel that counts as its opening
_WIDEST_MM = 8.0  # radius; the aorta is wider, and no coronary is
_RAS = "give each in RAS millimetres; from LPS, as DICOM viewers show them, negate x and y"


def _named(point_ras: np.ndarray) -> str:
    return "the ostium at " + " ".join(f"{value:g}" for value in point_ras.round(1))


def _root_at(scan: Volume, roots: list[AorticRoot], ostia_ras: np.ndarray) -> AorticRoot:
    """The candidate that the most ostia open into, or failing that, the blood beside them."""
    opening = [faces_root(scan, root, ostia_ras).sum() for root in roots]
    return roots[np.argmax(opening)] if any(opening) else root_beside(scan, ostia_ras)


def _snapped(lumen: Voxels, ostia_ras: np.ndarray) -> np.ndarray:
    """The voxel of a vessel that is nearest to each point."""
    vessels = lumen[(np.bincount(lumen.pieces) >= _SPECK_VOXELS)[lumen.pieces]] if len(lumen) else lumen
    away_mm, rows = vessels.search.query(ostia_ras)
    if away_mm.max() > FARTHEST_CLICK_MM:
        raise InputError(
            f"no vessel was found within {FARTHEST_CLICK_MM:g} mm of {_named(ostia_ras[away_mm.argmax()])}; "
            f"{_RAS}. If it is right, draw the vessel in a mask and pass that with --mask"
        )
    return vessels.points_ras[rows]


def check_ostia(scan: Volume, ostia_ras: np.ndarray) -> None:
    if (outside := ~scan.holds(scan.to_index(ostia_ras))).any():
        raise InputError(f"{_named(ostia_ras[outside.argmax()])} lies outside the scan; {_RAS}")


def origin_at(scan: Volume, roots: list[AorticRoot], ostia_ras: np.ndarray, predictor: Predictor) -> Origin:
    """Pre-segment outward from the given ostia, which may be far from the root, as a graft's is."""
    try:
        root = _root_at(scan, roots, ostia_ras)
    except InputError as error:
        raise InputError(f"{error}; {_RAS}") from None
    presegmentation = presegment(scan, root, predictor, seeds_ras=ostia_ras[~faces_root(scan, root, ostia_ras)])
    return Origin(root, _snapped(presegmentation.mask, ostia_ras), presegmentation, given=True)


def _mouths(scan: Volume, root: AorticRoot, lumen: Voxels) -> np.ndarray:
    """Where a mask opens into the root."""
    facing = lumen[faces_root(scan, root, lumen.points_ras)]
    if not len(facing):
        return np.empty((0, 3))
    away_mm = KDTree(root.axis_ras).query(facing.points_ras)[0]
    nearest_mm = np.full(facing.pieces.max() + 1, np.inf)
    np.minimum.at(nearest_mm, facing.pieces, away_mm)
    rows = lumen.rows(facing.index[away_mm < nearest_mm[facing.pieces] + _MOUTH_MM])
    ostia_ras = ostia_among(lumen, rows)
    # A vessel that passes close by can look open to the root too. Only a tree's first opening is its ostium.
    return ostia_ras[np.sort(np.unique(lumen.pieces_near(ostia_ras), return_index=True)[1])]


def origin_of_mask(scan: Volume, roots: list[AorticRoot], mask: Volume, lumen: Voxels, ostia_ras: np.ndarray) -> Origin:
    """A binary `mask`, with its voxels `lumen`, in the U-Net's place. Its ostia are found unless they are given."""
    if lumen.depths_mm.max() > _WIDEST_MM:
        raise InputError(
            f"the mask is {2 * lumen.depths_mm.max():.0f} mm thick in places, so it holds the aorta or a chamber; "
            "leave only the coronary arteries in it"
        )
    if len(ostia_ras):
        ostia_ras = _snapped(lumen, ostia_ras)
        root = _root_at(scan, roots, ostia_ras)
    elif any(map(len, mouths := [_mouths(scan, root, lumen) for root in roots])):
        best = np.argmax([min(len(found), 2) for found in mouths])
        root, ostia_ras = roots[best], mouths[best]
    else:
        ostia_ras = lumen.points_ras[widest_ends(lumen, np.argsort(-np.bincount(lumen.pieces))[:2])]
        root = root_beside(scan, ostia_ras)
    low = lumen.index.min(0)
    box = mask.crop(low, lumen.index.max(0) + 1)
    presegmentation = Presegmentation(
        Volume(box.values * 255, box.affine), box, lumen.index - low, find_steps(scan, root)
    )
    return Origin(root, ostia_ras, presegmentation, given=True)
