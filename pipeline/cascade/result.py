"""What the cascade finds in one scan."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor

from corotree.pipeline.cascade import status
from corotree.transforms.anatomy.doubts import Unjudged, find_doubts, unjudged_stretches
from corotree.transforms.anatomy.names import Anatomy, name_vessels
from corotree.transforms.anatomy.orientation import find_mirror
from corotree.transforms.anatomy.profile import Profile, measure_profile
from corotree.transforms.anatomy.stenoses import Stenosis, find_stenoses
from corotree.transforms.anatomy.territories import short_of_territory
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.lesions import MAIN_VESSELS, Lesion
from corotree.transforms.volume.aorta import AorticRoot
from corotree.transforms.volume.steps import Steps
from corotree.transforms.volume.volume import Volume

_COARSE_MM = 1.0  # coronary protocols stay under this
_EDGE_MM = 2.0
_TWIG_MM = 0.75  # radius; thinner vessels are not graded in the clinic
_AT_OSTIUM_MM = 12.0
_LONG_PIECE_MM = 15.0


@dataclass(frozen=True)
class Segmentation:
    lumen: Volume  # uint8, on the scan's grid
    tree: CenterlineTree
    root: AorticRoot
    frames: Tensor  # (N, 3, 41, 41), one per node
    frame_lumen: Tensor  # (N, 1, 41, 41) probabilities
    weights_sha256: str
    seconds: dict[str, float]
    openings_ras: np.ndarray  # where lumen was found, or was said, to leave the aorta
    steps: Steps
    notes: tuple[str, ...] = ()  # warnings that are no reason to doubt the result, such as how the scan was read

    @property
    def frames_hu(self) -> Tensor:
        """The scan in each frame, (N, 1, 41, 41), up to three times the calcium threshold."""
        return self.frames[:, 1:2].float() * self.root.calcium_hu

    @cached_property
    def mirror(self) -> np.ndarray:
        """For x, y and z, -1 if the heart lies the other way round than the header says, and else 1."""
        return find_mirror(self.tree, self.ostia_ras)

    @cached_property
    def anatomy(self) -> Anatomy:
        """The vessels' names and parts, and the dominance."""
        usual = replace(self.tree, points_ras=self.tree.points_ras * self.mirror)
        return replace(name_vessels(usual, from_aorta=True, ostia=self.tree.roots[self._attached]), tree=self.tree)

    @cached_property
    def profile(self) -> Profile:
        """Area, diameter and healthy reference at each node."""
        return measure_profile(self.anatomy, self.frame_lumen, self.frames_hu)

    @cached_property
    def doubts(self) -> dict[str, np.ndarray]:
        """For each reason why a width cannot be judged, whether it holds at each node."""
        calcium_hu, unfinished = self.root.calcium_hu, [*self.short]
        if self.anatomy.dominance is None:  # either could be the one that was lost
            unfinished += ["RCA", "LCX"]
        return find_doubts(
            self.profile, self.frames_hu, calcium_hu=calcium_hu, coarse=self.coarse, steps=self.steps, short=unfinished
        )

    @cached_property
    def judged(self) -> np.ndarray:
        """Whether each node is wide enough to grade, and free of doubt."""
        return self.profile.graded & ~np.any(list(self.doubts.values()), 0)

    @cached_property
    def unjudged(self) -> tuple[Unjudged, ...]:
        return unjudged_stretches(self.anatomy, self.doubts)

    @cached_property
    def stenoses(self) -> tuple[Stenosis, ...]:
        """Every measured stenosis, the tightest first."""
        return find_stenoses(self.profile, self.doubts)

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        """The stenoses of named vessels, as the scoring code takes them."""
        return tuple(Lesion(each.vessel, each.percent, each.part) for each in self.stenoses if each.vessel)

    @property
    def missing_vessels(self) -> list[str]:
        """The main arteries that no branch was recognised as. A left main is absent in some people."""
        return [name for name in MAIN_VESSELS if name != "LM" and name not in self.anatomy.named]

    @cached_property
    def short(self) -> dict[str, str]:
        """For each main artery that stops short of its territory, the place that it does not reach."""
        return short_of_territory(self.anatomy)

    @property
    def coarse(self) -> bool:
        return bool(self.lumen.spacing_mm.max() > _COARSE_MM)

    @property
    def leaves_the_scan(self) -> bool:
        index = self.lumen.to_index(self.tree.points_ras[self.tree.radius_mm > _TWIG_MM])
        return bool((np.minimum(index, self.lumen.shape - 1 - index) * self.lumen.spacing_mm < _EDGE_MM).any())

    @cached_property
    def _attached(self) -> np.ndarray:
        """Whether each tree begins at an ostium."""
        return KDTree(self.openings_ras).query(self.tree.points_ras[self.tree.roots])[0] < _AT_OSTIUM_MM

    @property
    def ostia_ras(self) -> np.ndarray:
        return self.tree.points_ras[self.tree.roots[self._attached]]

    @property
    def detached_ras(self) -> np.ndarray:
        """Where each long piece of artery that does not reach the aorta begins."""
        roots = self.tree.roots[~self._attached]
        return self.tree.points_ras[roots[self.tree.sum_below(self.tree.edge_mm)[roots] > _LONG_PIECE_MM]]

    @property
    def bridges_ras(self) -> np.ndarray:
        """Where each bridged gap begins."""
        return self.tree.points_ras[self.tree.begins_bridge]

    @property
    def whole(self) -> bool:
        """Whether every main artery was followed to its end, as far as can be told."""
        return not status.losses(self)

    @property
    def flags(self) -> list[str]:
        """Reasons to doubt the result as a whole."""
        return status.flags(self)

    @property
    def warnings(self) -> list[str]:
        """The `flags`, then warnings about single vessels, then the `notes`."""
        return [*self.flags, *status.remarks(self), *self.notes]
