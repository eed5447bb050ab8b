"""One simulated person, independent of any grid or scanner."""

from dataclasses import dataclass

import numpy as np

from corotree.pipeline.simulation.coronaries import Artery, Dominance, Ostia, draw_arteries, draw_veins
from corotree.pipeline.simulation.curves import joined
from corotree.pipeline.simulation.fields import Field, spheres
from corotree.pipeline.simulation.heart import HEART_GRID, Heart, draw_heart
from corotree.pipeline.simulation.plaque import Disease, draw_disease
from corotree.pipeline.simulation.thorax import Thorax, draw_thorax
from corotree.pipeline.simulation.traits import ORDINARY, Traits


@dataclass(frozen=True)
class Chest:
    heart: Heart
    arteries: list[Artery]
    dominance: Dominance
    ostia: Ostia
    disease: Disease
    veins: np.ndarray
    thorax: Thorax
    grooves: Field  # distance to the arteries that lie between atria and ventricles


def draw_chest(rng: np.random.Generator, burden: float, traits: Traits = ORDINARY) -> Chest:
    """A random chest. `burden` is the amount of coronary disease, from 0 to 1."""
    heart = draw_heart(rng, traits)
    arteries, dominance, ostia = draw_arteries(rng, heart)
    disease = draw_disease(rng, arteries, burden, traits)
    in_grooves = joined(artery.balls[::6] for artery in arteries if artery.name in ("RCA", "LCX"))
    grooves = Field(spheres(HEART_GRID, in_grooves, 16 + traits.fat_mm), HEART_GRID)
    veins = draw_veins(rng, heart)
    thorax = draw_thorax(rng, heart, joined([disease.wall, veins]))
    return Chest(heart, arteries, dominance, ostia, disease, veins, thorax, grooves)
