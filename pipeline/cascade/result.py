"""What the cascade finds in one scan."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.volume import Volume

_COARSE_MM = 1.0  # coronary protocols stay under this
_FAINT_HU = 250.0  # below this, small arteries fade into muscle
_EDGE_MM = 2.0
_TWIG_MM = 0.75  # radius; thinner vessels are not graded in the clinic
_SHORT_MM = 200.0  # the three main vessels alone are longer


@dataclass(frozen=True)
class Segmentation:
    lumen: Volume  # uint8, on the scan's grid
    tree: CenterlineTree
    root: AorticRoot
    frames: Tensor  # (N, 3, 41, 41), one per node
    frame_lumen: Tensor  # (N, 1, 41, 41) probabilities
    weights_sha256: str
    seconds: dict[str, float]

    @property
    def ostia_ras(self) -> np.ndarray:
        return self.tree.points_ras[self.tree.roots]

    @property
    def bridges_ras(self) -> np.ndarray:
        """Where each bridged gap begins."""
        return self.tree.points_ras[self.tree.begins_bridge]

    @property
    def warnings(self) -> list[str]:
        """The `flags`, and a note on bridged gaps, which nearly every scan has."""
        count = len(self.bridges_ras)
        return self.flags + [f"Gaps bridged by a minimal path: {count}. The lumen there is uncertain."] * (count > 0)

    @property
    def flags(self) -> list[str]:
        """Reasons to doubt the result as a whole."""
        tree, spacing_mm = self.tree, self.lumen.spacing_mm
        index = self.lumen.to_index(tree.points_ras[tree.radius_mm > _TWIG_MM])
        at_edge = (np.minimum(index, self.lumen.shape - 1 - index) * spacing_mm < _EDGE_MM).any()
        length_mm = tree.edge_mm.sum()
        reasons = [
            (len(tree.roots) == 1, "Only one ostium was found, so a coronary tree may be missing."),
            (length_mm < _SHORT_MM, f"Only {length_mm:.0f} mm of vessel was found; most of the tree may be missing."),
            (at_edge, "A vessel leaves the scan."),
            (spacing_mm.max() > _COARSE_MM, f"The scan is coarse ({spacing_mm.max():.1f} mm): widths are unreliable."),
            (self.root.mean_hu < _FAINT_HU, f"Contrast is faint ({self.root.mean_hu:.0f} HU in the aorta)."),
        ]
        return [message for holds, message in reasons if holds]
