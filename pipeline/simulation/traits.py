"""Ways in which a patient can differ from the ordinary adult that sites A to D all draw."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Traits:
    """The defaults change nothing."""

    heart_scale: float | None = None  # of a usual adult's, in each direction
    fat_mm: float = 0.0  # more epicardial fat, in which the arteries float
    calibre: float = 1.0
    winding: float = 1.0
    more_twigs: int = 0
    flushed: bool = False  # saline has washed the contrast out of the right heart
    ectatic: bool = False
    long_occlusion: bool = False
    varied_plaque: bool = False  # every kind of lesion that readers meet, in place of soft focal ones alone
    stray_arteries: int = 0  # in the fat of the chest, with no link to the heart

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Traits":
        """Each is commoner than in life, so that training and testing meet it."""
        uniform = rng.uniform
        heart_scale = rng.triangular(0.68, 1, 1.4)
        return cls(
            heart_scale=heart_scale,
            fat_mm=max(0.0, uniform(-8, 15)),
            calibre=heart_scale**0.6 * uniform(0.95, 1.3),
            winding=uniform(1, 2.4),
            more_twigs=int(rng.integers(8)),
            flushed=rng.random() < 0.5,
            ectatic=rng.random() < 0.3,
            long_occlusion=rng.random() < 0.25,
            varied_plaque=True,
            stray_arteries=int(rng.integers(4, 14)),
        )


ORDINARY = Traits()
