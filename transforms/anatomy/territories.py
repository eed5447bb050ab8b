"""Whether the arteries reach the parts of the heart that they must feed."""

import numpy as np

from corotree.transforms.anatomy.names import Anatomy

# In radii of the atrioventricular ring. A whole LAD runs 1.8 of them towards the apex, and seldom under 1.5.
_LAD_REACH = 1.35
# Round the ring from its top. Even a small artery, or its marginal branch, passes these.
_LATERAL_DEGREES, _RIGHT_MARGIN_DEGREES = 72.0, 60.0


def short_of_territory(anatomy: Anatomy) -> dict[str, str]:
    """For each main artery that was found but stops short, the place that it does not reach."""
    heart, named, short = anatomy.grooves.heart, anatomy.named, {}
    if "LAD" in named and heart.points[named["LAD"], 2].max() < _LAD_REACH * anatomy.grooves.ring_mm:
        short["LAD"] = "the apex"
    if "LCX" in named:
        fed = anatomy.tree.sum_above(np.arange(len(anatomy.tree)) == named["LCX"][0]) > 0
        if heart.turn_degrees[fed].max() < _LATERAL_DEGREES:
            short["LCX"] = "the lateral wall"
    if "RCA" in named and heart.turn_degrees[named["RCA"]].max() < _RIGHT_MARGIN_DEGREES:
        short["RCA"] = "the right margin of the heart"
    return short
