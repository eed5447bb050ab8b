"""Find wide, round, bright tubes: the aorta, and the few things that look like it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from corotree.transforms.volume.volume import Volume

LEAST_CONTRAST_HU = 150  # blood without contrast is about 45 HU
_RAY_MM = np.arange(3.0, 42.0)
_RADII_MM = (8.5, 32.0)  # from a small woman's aorta to an aneurysm
_HALF_LENGTH_MM = 9.0  # over this much an aorta is nearly a cylinder
_STEP_MM = 4.0
_MOST_SEEDS = 600


def _spread(count: int, lowest: float) -> np.ndarray:
    """Unit vectors spread evenly over the sphere where z is above `lowest`."""
    z = lowest + (1 - lowest) * (np.arange(count) + 0.5) / count
    turn = np.arange(count) * np.pi * (3 - 5**0.5)
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])


_RAYS = _spread(160, -1)
_AXES = _spread(48, 0.3)  # up to 72° from the body's axis: the ascending aorta of the old lies nearly flat
_SLOPE = torch.from_numpy(_AXES @ _RAYS.T).float()  # (axis, ray)
_OUTWARD = torch.from_numpy(_RAYS).float() - _SLOPE[:, :, None] * torch.from_numpy(_AXES).float()[:, None]
_ACROSS = _OUTWARD.norm(dim=2)
# An off-centre start makes the radius vary as the cosine of the ray's direction.
_DESIGN = torch.cat([torch.ones_like(_SLOPE)[..., None], _OUTWARD / _ACROSS[..., None]], 2)
_PRODUCTS = (_DESIGN[..., None] * _DESIGN[..., None, :]).flatten(2)


@dataclass(frozen=True)
class Sections:
    """Cylinders fitted at N places. `fit` is the share of the surrounding wall that lies on the cylinder."""

    centres_ras: np.ndarray
    axes: np.ndarray
    radii_mm: np.ndarray
    fit: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Sections":
        return Sections(self.centres_ras[rows], self.axes[rows], self.radii_mm[rows], self.fit[rows])

    def turned(self) -> "Sections":
        """The same tube from its other end."""
        return Sections(self.centres_ras[::-1], -self.axes[::-1], self.radii_mm[::-1], self.fit[::-1])

    @classmethod
    def join(cls, parts: list["Sections"]) -> "Sections":
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in cls.__dataclass_fields__))


def _fit_cylinders(volume: Volume, centres: np.ndarray) -> Sections:
    """Cast rays to where the blood ends, and fit a cylinder about each likely axis."""
    rays = volume.sample(centres[:, None, None] + _RAYS[:, None] * _RAY_MM[:, None])
    level = np.median(rays[:, :, :3], axis=(1, 2))[:, None, None]
    # Even a thin wall between two full vessels dips by a fifth; a brighter neighbour ends the ray too.
    ended = (rays < 0.8 * level) | (rays > 1.45 * level)
    reach = np.where(ended.any(2), _RAY_MM[ended.argmax(2)], 2 * _RAY_MM[-1])
    seen = torch.from_numpy(volume.holds(volume.to_index(centres[:, None] + np.minimum(reach, 25)[:, :, None] * _RAYS)))

    radial = torch.from_numpy(reach).float() * _ACROSS[:, None]  # (axis, centre, ray)
    typical = (radial + torch.where(_SLOPE.abs() < 0.4, 0, torch.nan)[:, None]).nanmedian(2).values[..., None]
    counted = (((_SLOPE.abs() / _ACROSS)[:, None] * typical < _HALF_LENGTH_MM) & seen).float()
    error = radial - typical
    for tolerance_mm in (5.0, 3.0, 2.0):
        weight = error.div_(tolerance_mm).square_().clamp_max_(30).neg_().exp_().mul_(counted)
        normal = (weight @ _PRODUCTS).unflatten(2, (4, 4)) + 0.01 * torch.eye(4)
        solution = torch.linalg.solve(normal, weight.mul_(radial) @ _DESIGN)
        error = radial - solution @ _DESIGN.mT
    on_wall = error.div_(0.5 + 0.06 * typical).square_().clamp_max_(30).div_(-2).exp_()
    fit = on_wall.mul_(counted).sum(2) / counted.sum(2).clamp_min(40)
    best, rows = fit.argmax(0).numpy(), np.arange(len(centres))
    chosen = solution.numpy()[best, rows]
    plausible = (chosen[:, 0] > _RADII_MM[0]) & (chosen[:, 0] < _RADII_MM[1]) & (level[:, 0, 0] > LEAST_CONTRAST_HU)
    return Sections(centres + chosen[:, 1:], _AXES[best], chosen[:, 0], fit.numpy()[best, rows] * plausible)


def _darkest_near(values: np.ndarray) -> np.ndarray:
    """The minimum of the 3×3×3 voxels round every other voxel."""
    values = np.pad(values, 1, mode="edge")
    for _ in range(3):
        values = np.moveaxis(np.minimum(np.minimum(values[:-2:2], values[1:-1:2]), values[2::2]), 0, -1)
    return values


def _seeds(volume: Volume) -> np.ndarray:
    """Points deep inside bright regions: the local maxima of depth within each axial slice."""
    values, step = volume.values.numpy()[::2, ::2, ::2], 2 * volume.spacing_mm[0]
    depth = ndimage.distance_transform_edt(values > LEAST_CONTRAST_HU, sampling=step)
    # Touching chambers merge at a low threshold, so look again where the brightness is even.
    even = (values > LEAST_CONTRAST_HU) & (_darkest_near(volume.values.numpy()) > 0.78 * values)
    found = []
    for inside in (depth, ndimage.distance_transform_edt(even, sampling=step) + step / 2):
        peak = (inside == ndimage.maximum_filter(inside, (5, 5, 1))) & (inside > _RADII_MM[0])
        found.append(np.argwhere(peak))
    index = np.concatenate(found)
    index = index[np.unique(index // 2, axis=0, return_index=True)[1]]
    deepest = np.argsort(-depth[tuple(index.T)], kind="stable")[:_MOST_SEEDS]
    return volume.to_ras(2 * index[deepest])


def _follow(volume: Volume, starts: Sections, least_fit: float) -> list[Sections]:
    """Step down and up from each start, for as long as it stays a tube."""
    count = len(starts.fit)
    tracks = [[starts[np.array([row])]] for row in range(count)]
    alive, here = np.arange(2 * count), Sections.join([starts, starts])  # the first half go down
    for _ in range(25):
        if not len(alive):
            break
        steps_mm = np.where(alive < count, -_STEP_MM, _STEP_MM)
        there = _fit_cylinders(volume, here.centres_ras + steps_mm[:, None] * here.axes)
        going = (there.fit > least_fit) & ((there.axes * here.axes).sum(1) > 0.8)
        going &= np.linalg.norm(there.centres_ras - here.centres_ras, axis=1) < 2 * _STEP_MM
        going &= volume.holds(volume.to_index(there.centres_ras))
        alive, here = alive[going], there[going]
        for row, number in enumerate(alive):
            track = tracks[number % count]
            track.insert(0 if number < count else len(track), here[np.array([row])])
    return [Sections.join(track) for track in tracks]


def find_tubes(volume: Volume, *, least_fit: float = 0.5, most: int = 24) -> list[Sections]:
    """Tubes in an upright, isotropic volume of about 1.25 mm, each as sections from its lower end up."""
    seeds = _seeds(volume)
    if not len(seeds):
        return []
    fitted = _fit_cylinders(volume, seeds)
    fitted = fitted[fitted.fit > 0.7 * least_fit]
    rows: list[int] = []
    for row in np.argsort(-fitted.fit * np.minimum(fitted.radii_mm, 14)):
        if (np.linalg.norm(fitted.centres_ras[rows] - fitted.centres_ras[row], axis=1) > 18).all():
            rows.append(int(row))
    if not rows:
        return []
    starts = _fit_cylinders(volume, fitted.centres_ras[rows[:most]])
    starts = starts[starts.fit > least_fit]
    tubes: list[Sections] = []
    for start, tube in zip(starts.centres_ras, _follow(volume, starts, least_fit), strict=True):
        if all(np.linalg.norm(known.centres_ras - start, axis=1).min() >= 8 for known in tubes):
            tubes.append(tube)
    return tubes
