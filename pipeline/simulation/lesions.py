"""The kinds of lesion that readers meet: what each is made of, and what shape it has."""

from dataclasses import dataclass

import numpy as np

Range = tuple[float, float]

# Densities of what is not calcium. A calcified lesion takes the scan's calcium, and a mixed one has deposits in it.
MAKES: dict[str, Range] = {"soft": (-10, 60), "fibrous": (70, 170), "mixed": (30, 150), "calcified": (30, 150)}


@dataclass(frozen=True)
class _Shape:
    odds: float
    half_length_mm: Range
    depth: Range = (0.2, 0.92)  # the share of the diameter that is lost


_SHAPES = {
    "focal": _Shape(4, (3, 8)),
    "short": _Shape(2, (1.3, 2.5)),
    "diffuse": _Shape(1, (10, 18), (0.2, 0.7)),
    "tandem": _Shape(1, (2, 4)),
    "ostial": _Shape(1, (3, 6)),
    "fork": _Shape(2, (3, 7)),
    "remodelled": _Shape(2, (4, 12), (0, 0)),  # the wall grows outward and the lumen stays whole
}
_LONGEST_OCCLUSION_MM = 40.0


@dataclass(frozen=True)
class Lesion:
    """`profile` rises along an artery from 0 to 1 at the ball `index`, where the diameter loses the share `depth`."""

    shape: str
    make: str
    index: int
    depth: float
    profile: np.ndarray
    bulge: float  # the share by which the outer wall widens
    aside: float  # 0 keeps the lumen in the middle, and 1 pushes it against the far wall


def _profile(along: np.ndarray, index: int, half_length_mm: float, power: float) -> np.ndarray:
    return np.exp(-((np.abs(along - along[index]) / half_length_mm) ** power))


def draw_lesions(rng: np.random.Generator, along: np.ndarray, prone: np.ndarray, forks: np.ndarray) -> list[Lesion]:
    """One lesion, or two in tandem, at one of the balls `prone`. Branches leave the artery at the balls `forks`."""
    odds = np.array([shape.odds for shape in _SHAPES.values()])
    name, make = str(rng.choice(list(_SHAPES), p=odds / odds.sum())), str(rng.choice(list(MAKES)))
    shape, forks = _SHAPES[name], np.intersect1d(forks, prone)
    places = [rng.choice(forks if name == "fork" and len(forks) else prone)]
    if name == "ostial":
        places = [prone[np.abs(along[prone] - rng.uniform(2, 5)).argmin()]]
    if name == "tandem":
        places.append(prone[np.abs(along[prone] - along[places[0]] - rng.uniform(12, 20)).argmin()])
    return [
        Lesion(
            shape=name,
            make=make,
            index=int(index),
            depth=rng.uniform(*shape.depth),
            profile=_profile(along, index, rng.uniform(*shape.half_length_mm), rng.uniform(2.5, 5)),
            bulge=rng.uniform(0.25, 0.6) if name == "remodelled" else rng.uniform(-0.1, 0.45),
            aside=min(1.0, rng.uniform(0, 1.3)),
        )
        for index in places
    ]


def draw_occlusion(rng: np.random.Generator, along: np.ndarray) -> Lesion:
    """A long one, with some of the artery before it and more beyond, which collaterals fill."""
    half_mm = rng.uniform(8, min(_LONGEST_OCCLUSION_MM, 0.35 * along[-1])) / 2
    index = int(np.abs(along - half_mm - rng.uniform(0.12, 0.35) * along[-1]).argmin())
    profile = np.clip(1 + (half_mm - np.abs(along - along[index])) / rng.uniform(1, 4), 0, 1)
    make = str(rng.choice(["soft", "soft", "mixed"]))
    return Lesion("occlusion", make, index, 1.0, profile, bulge=rng.uniform(-0.25, 0.25), aside=0.0)
