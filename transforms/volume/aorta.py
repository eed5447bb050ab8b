"""Find the aortic root, and measure the blood in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from nibabel.affines import from_matvec
from scipy import ndimage

from corotree.transforms.errors import InputError
from corotree.transforms.volume.suitability import check_is_ct, has_contrast
from corotree.transforms.volume.tubes import LEAST_CONTRAST_HU, Sections, find_tubes
from corotree.transforms.volume.volume import Volume

_SEARCH_MM = 1.25  # fine enough to show the wall between the aorta and a neighbour
_SINUS_DEPTH_MM = 24.0  # the tube stops being round at the top of the sinuses; the valve is at most this far below
_OSTIA_HEIGHT_MM = 48.0  # if it stays round into the ventricle's outflow, the ostia are at most this far above
_LUNG_HU = -400
_MARROW_HU = 300  # a fainter tube can be the spine
_NARROWEST_ROOT_MM = 10.0  # radius
_LEAST_BLOOD_SHARE = 0.08
_MOST_CANDIDATES = 4
_MOST_UPSIDE_DOWN = 2
_HEART_MM = np.array([[-84, -58, -102], [50, 70, 24]])  # from the root; holds the coronaries of most adults
_BLOCK = 48
_SLAB_MM, _OVERLAP_MM = 420.0, 160.0  # a longer scan is searched in slabs, one of which holds the whole heart


@dataclass(frozen=True)
class AorticRoot:
    """The lower end of the ascending aorta. `axis_ras` (N, 3) runs up through every height of an ostium."""

    centre_ras: np.ndarray
    axis_ras: np.ndarray
    radius_mm: float
    mean_hu: float
    calcium_hu: float

    @property
    def heart_corners_ras(self) -> np.ndarray:
        """Two opposite corners of a box round a usual heart. It lies above the root if the scan is upside down."""
        upside_down = self.axis_ras[-1, 2] < self.axis_ras[0, 2]
        return self.centre_ras + _HEART_MM * [1, 1, -1 if upside_down else 1]


def calcium_threshold(mean_hu: float, noise_hu: float) -> float:
    """Brighter than this is not blood: three standard deviations up, and never within 100 HU."""
    return mean_hu + max(3 * noise_hu, 100.0)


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
    return float(roundness * enclosed**4 * min(tube.radii_mm.max(), 16) ** 2 * abs(tube.axes[:, 2].mean()))


def _stands_on_a_heart(volume: Volume, root: AorticRoot) -> bool:
    """The left atrium and ventricle hold the same blood as the root; a lone aorta would fill far less of the ball."""
    downward = np.sign(root.axis_ras[0, 2] - root.axis_ras[-1, 2])
    below = root.centre_ras + np.array([0, 0, 20 * downward]) + _ball(50, 2000)
    blood = np.abs(volume.sample(below, outside="zeros") / root.mean_hu - 1) < 0.3
    return root.radius_mm >= _NARROWEST_ROOT_MM and blood.mean() > _LEAST_BLOOD_SHARE


def _slabs(scan: Volume) -> Iterator[Volume]:
    """The scan on the search grid, a slab at a time, so that a whole body needs no more memory than a chest."""
    affine, shape = scan.upright_grid(_SEARCH_MM)

    def shifted(index: np.ndarray) -> np.ndarray:
        return affine @ from_matvec(np.eye(3), index)

    overlap = _OVERLAP_MM / _SEARCH_MM
    count = max(1, int(np.ceil((shape[2] - overlap) / (_SLAB_MM / _SEARCH_MM - overlap))))
    height = round((shape[2] + (count - 1) * overlap) / count)
    for start in np.linspace(0, shape[2] - height, count).round():
        values = torch.empty(*shape[:2], height)
        # Resampling multiplies by dense matrices, so small blocks take a third of the time.
        for corner in product(*(range(0, size, _BLOCK) for size in values.shape)):
            block = values[tuple(slice(low, low + _BLOCK) for low in corner)]
            block[:] = scan.resampled(shifted(np.add(corner, (0, 0, start))), block.shape).values
        yield Volume(values, shifted(np.array([0, 0, start])))


def _candidates(scan: Volume, volume: Volume, tubes: list[Sections]) -> list[tuple[float, AorticRoot]]:
    """The first ends of the likeliest tubes, each with its likeness."""
    ranked = sorted(((_likeness(volume, tube), tube) for tube in tubes), key=lambda pair: -pair[0])
    return [(likeness, _measure(scan, tube)) for likeness, tube in ranked[:_MOST_CANDIDATES]]


def _best(candidates: list[tuple[float, AorticRoot]], count: int) -> list[AorticRoot]:
    return [root for _, root in sorted(candidates, key=lambda pair: -pair[0])[:count]]


def search_roots(scan: Volume) -> list[AorticRoot]:
    """As `find_aortic_roots`, but an angiogram that shows no root gives an empty list."""
    check_is_ct(scan)
    upright, upside_down, contrast = [], [], False
    for volume in _slabs(scan):
        tubes = find_tubes(volume)
        lower, upper = _candidates(scan, volume, tubes), _candidates(scan, volume, [tube.turned() for tube in tubes])
        upright += [pair for pair in lower if _stands_on_a_heart(volume, pair[1])]
        upside_down += [pair for pair in upper if _stands_on_a_heart(volume, pair[1])]
        contrast = contrast or any(root.mean_hu > _MARROW_HU for _, root in lower) or has_contrast(volume)
    if not (upright or contrast):
        raise InputError(
            f"it shows no contrast: no wide vessel or chamber in it is brighter than {LEAST_CONTRAST_HU} HU; "
            "expected an arterial-phase angiogram of the heart"
        )
    # The tubes' upper ends come last, in case the header has the head and feet the wrong way round.
    return _best(upright, _MOST_CANDIDATES) + _best(upside_down, _MOST_UPSIDE_DOWN)


def find_aortic_roots(scan: Volume) -> list[AorticRoot]:
    """Places that could be the aortic root, likeliest first. Only the coronaries that leave one can confirm it."""
    if not (roots := search_roots(scan)):
        raise InputError(
            "no aortic root was found: no wide, round, bright vessel in it ends on a heart; "
            "expected a scan with arterial contrast that covers one. If it is that, give its ostia with --ostium"
        )
    return roots


def root_beside(scan: Volume, ostia_ras: np.ndarray) -> AorticRoot:
    """The root as the widest ball of blood that touches the ostia, for when the search for a tube fails."""
    level = np.median(np.quantile(scan.sample(ostia_ras[:, None] + _ball(7, 500)), 0.85, axis=1))
    points = ostia_ras[0] + _SEARCH_MM * (np.moveaxis(np.indices((81,) * 3), 0, -1) - 40.0)
    hu = ndimage.gaussian_filter(scan.sample(points, outside="zeros"), 0.8)
    depth = ndimage.distance_transform_edt(np.pad(np.abs(hu - level) < 0.3 * level, 1), _SEARCH_MM)[1:-1, 1:-1, 1:-1]
    points, depth = points[depth > _NARROWEST_ROOT_MM / 2], depth[depth > _NARROWEST_ROOT_MM / 2]
    apart = (np.linalg.norm(points[:, None] - ostia_ras, axis=2) - depth[:, None]).clip(0, 20)
    touching = apart.min(1) < _NARROWEST_ROOT_MM
    if level < LEAST_CONTRAST_HU or not touching.any():
        raise InputError("no aorta with contrast lies beside the ostia")
    best = np.where(touching, depth - apart.mean(1), -np.inf).argmax()
    return _measure(scan, Sections(points[best, None], np.array([[0, 0, 1.0]]), depth[best, None], np.ones(1)))
