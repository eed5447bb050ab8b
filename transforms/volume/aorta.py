"""Find the aortic root, and measure the blood in it."""

from dataclasses import dataclass

import numpy as np

from corotree.transforms.errors import InputError
from corotree.transforms.volume.tubes import LEAST_CONTRAST_HU, Sections, find_tubes
from corotree.transforms.volume.volume import Volume

THICKEST_VOXEL_MM = 3.0  # a proximal coronary is no wider
WIDEST_SCAN_MM = 2200.0
_SEARCH_MM = 1.25  # fine enough to show the wall between the aorta and a neighbour
_SINUS_DEPTH_MM = 24.0  # the tube stops being round at the top of the sinuses; the valve is at most this far below
_OSTIA_HEIGHT_MM = 48.0  # if it stays round into the ventricle's outflow, the ostia are at most this far above
_LUNG_HU = -400
_NARROWEST_ROOT_MM = 10.0  # radius
_LEAST_BLOOD_SHARE = 0.08
_MOST_CANDIDATES = 4


@dataclass(frozen=True)
class AorticRoot:
    """The lower end of the ascending aorta. `axis_ras` (N, 3) runs up through every height of an ostium."""

    centre_ras: np.ndarray
    axis_ras: np.ndarray
    radius_mm: float
    mean_hu: float
    calcium_hu: float


def calcium_threshold(mean_hu: float, noise_hu: float) -> float:
    """Brighter than this is not blood: three standard deviations up, and never within 100 HU."""
    return mean_hu + max(3 * noise_hu, 100.0)


def _check_is_ct(scan: Volume) -> None:
    extent_mm = scan.shape * scan.spacing_mm
    if scan.spacing_mm.max() > THICKEST_VOXEL_MM:
        raise InputError(
            f"its voxels are {scan.spacing_mm.max():.1f} mm long, too coarse to show coronaries; "
            f"use the thin-slice series (at most {THICKEST_VOXEL_MM:g} mm, best under 1 mm)"
        )
    if extent_mm.max() > WIDEST_SCAN_MM or np.median(extent_mm) > WIDEST_SCAN_MM / 3 or extent_mm.min() < 20:
        raise InputError(f"it measures {np.round(extent_mm).tolist()} mm, which is no chest; check its header's units")
    if np.percentile(scan.values[::4, ::4, ::4].float().numpy(), 2) > -30:
        raise InputError(
            "it holds no values as low as fat or air, so it is not CT in Hounsfield units; "
            "it may be MRI, a windowed export, or stored with an offset of 1024"
        )


def _ball(radius_mm: float, count: int) -> np.ndarray:
    """A fixed scatter of offsets within a ball."""
    offsets = np.random.default_rng(0).uniform(-1, 1, (2 * count, 3))
    return radius_mm * offsets[np.linalg.norm(offsets, axis=1) < 1]


def _measure(scan: Volume, tube: Sections) -> AorticRoot:
    lowest = tube.centres_ras[0]
    upward = tube.axes[:4].mean(0) / np.linalg.norm(tube.axes[:4].mean(0))
    rising = tube.centres_ras[np.linalg.norm(tube.centres_ras - lowest, axis=1) <= _OSTIA_HEIGHT_MM]
    axis = np.vstack([lowest - np.arange(_SINUS_DEPTH_MM, 0, -4)[:, None] * upward, rising, rising[-1] + 6 * upward])
    radius = float(tube.radii_mm[: len(rising)].max())
    index = np.rint(scan.to_index(rising[:5, None] + _ball(0.45 * radius, 600))).reshape(-1, 3).astype(int)
    blood = scan.values.numpy()[tuple(index[scan.holds(index)].T)].astype(float)
    # Valve leaflets, calcium and catheters are not blood.
    middle = np.median(blood)
    blood = blood[np.abs(blood - middle) <= 5 * np.median(np.abs(blood - middle))]
    return AorticRoot(
        lowest, axis, radius, float(blood.mean()), calcium_threshold(float(blood.mean()), float(blood.std()))
    )


def _likeness(volume: Volume, tube: Sections) -> float:
    """The ascending aorta is wide, round for a few centimetres, upright, and ends deep in the heart."""
    lowest = tube.centres_ras[0] - 10 * tube.axes[0]
    around = lowest + _ball(tube.radii_mm[0] + 22, 500)
    inside = volume.holds(volume.to_index(around))
    hu = volume.sample(around)
    enclosed = np.mean(inside & (hu > _LUNG_HU))
    roundness = np.sqrt(np.sort(tube.fit)[-8:].sum())
    return float(roundness * enclosed**4 * min(tube.radii_mm.max(), 16) ** 2 * tube.axes[:, 2].mean())


def _stands_on_a_heart(volume: Volume, root: AorticRoot) -> bool:
    """The left atrium and ventricle hold the same blood as the root; a lone aorta would fill far less of the ball."""
    below = root.centre_ras + np.array([0, 0, -20]) + _ball(50, 2000)
    blood = np.abs(volume.sample(below, outside="zeros") / root.mean_hu - 1) < 0.3
    return root.radius_mm >= _NARROWEST_ROOT_MM and blood.mean() > _LEAST_BLOOD_SHARE


def find_aortic_roots(scan: Volume) -> list[AorticRoot]:
    """Places that could be the aortic root, likeliest first. Only the coronaries that leave one can confirm it."""
    _check_is_ct(scan)
    volume = scan.resampled(*scan.upright_grid(_SEARCH_MM))
    volume = Volume(volume.values.contiguous(), volume.affine)
    tubes = sorted(find_tubes(volume), key=lambda tube: -_likeness(volume, tube))
    if not tubes:
        raise InputError(
            f"no aortic root was found: nothing in it is a wide, round vessel brighter than {LEAST_CONTRAST_HU} HU; "
            "expected a scan with arterial contrast that covers the heart"
        )
    roots = [root for tube in tubes[:_MOST_CANDIDATES] if _stands_on_a_heart(volume, root := _measure(scan, tube))]
    if not roots:
        raise InputError(
            "no aortic root was found: no wide vessel in it ends on a heart; expected a scan that covers one"
        )
    return roots
