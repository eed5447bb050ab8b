"""A user's corrections, and the stages of the cascade that they replace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from corotree.pipeline.cascade.stages import Data, Stages
from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.frames.cut import FRAME_PIXELS
from corotree.transforms.frames.refine import with_radii
from corotree.transforms.volume.aorta import search_roots
from corotree.transforms.volume.given import FARTHEST_CLICK_MM, check_ostia, origin_at, origin_of_mask
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.mouths import settle_ostia
from corotree.transforms.volume.volume import Volume

_MIDDLE = slice(FRAME_PIXELS // 2 - 1, FRAME_PIXELS // 2 + 2)


@dataclass(frozen=True)
class Guidance:
    """`ostia_ras` (N, 3) replace the ostia that would be found. `mask`, binary on the scan's grid, replaces the U-Net.

    Every vessel of a mask is traced and none is added: no gap is bridged, no tip followed and no branch dropped.
    The tree network redraws the wall inside the mask, unless `keep_wall` takes it as it is.
    """

    ostia_ras: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    mask: Volume | None = None
    keep_wall: bool = False

    def __bool__(self) -> bool:
        return len(self.ostia_ras) > 0 or self.mask is not None

    @property
    def record(self) -> dict[str, Any]:
        return {"ostia_ras": self.ostia_ras.tolist(), "mask": self.mask is not None, "keep_wall": self.keep_wall}

    def applied(self, stages: dict[str, Any]) -> Stages:
        """The inferer's `stages`, with those replaced that these corrections bear on."""
        stages = stages | {"aortic root": self._search}
        if self.mask is None:
            return stages | {"pre-segmentation": partial(self._presegment, stages["pre-segmentation"].unet)}
        return stages | {
            "pre-segmentation": partial(self._adopt, self.mask),
            "centerlines": partial(self._trace, stages["centerlines"].solver),
            "tree network": partial(self._draw, stages["tree network"]),
            "lumen": partial(self._paste, stages["lumen"], self.mask),
        }

    def notes(self, data: Data) -> list[str]:
        """What became of the corrections, from the last stage's `data`."""
        starts, ostia = data["tree"].points_ras[data["tree"].roots], data["origin"].ostia_ras
        lost = (KDTree(starts).query(ostia)[0] > FARTHEST_CLICK_MM).sum() if len(self.ostia_ras) else 0
        notes = [
            (True, f"This result follows the {'ostia' if self.mask is None else 'mask'} that the user gave."),
            (lost, f"Given ostia from which no vessel could be traced: {lost}."),
        ]
        return [note for holds, note in notes if holds]

    def _search(self, data: Data) -> Data:
        scan = Volume.of(data["image"])
        check_ostia(scan, self.ostia_ras)
        return {**data, "roots": search_roots(scan)}

    def _presegment(self, unet: Callable[[torch.Tensor], torch.Tensor], data: Data) -> Data:
        return {**data, "origin": origin_at(Volume.of(data["image"]), data["roots"], self.ostia_ras, unet)}

    def _adopt(self, mask: Volume, data: Data) -> Data:
        lumen = labelled_voxels(mask)
        origin = origin_of_mask(Volume.of(data["image"]), data["roots"], mask, lumen, self.ostia_ras)
        return {**data, "origin": origin, "traced": lumen}

    def _trace(self, solver: str, data: Data) -> Data:
        origin, lumen = data["origin"], data["traced"]
        keep, ostia_ras = settle_ostia(Volume.of(data["image"]), origin.root, lumen, origin.ostia_ras)
        return {**data, "tree": trace_tree(lumen[keep], ostia_ras, solver=solver)}

    def _draw(self, stage: Any, data: Data) -> Data:
        lumen = given = data["frames"][:, 2:]
        if not self.keep_wall:
            logits = stage.network(data["frames"], torch.from_numpy(data["tree"].parent)).float().cpu()
            drawn = (logits + stage.logit_offset).sigmoid()
            # Where the network sees no vessel, the user's word stands.
            seen = drawn[..., _MIDDLE, _MIDDLE].amax((2, 3), keepdim=True) > 0.5
            # A voxel mask's edge is ragged; clipping at its half level would narrow a wall that only grazes it.
            lumen = torch.where(seen, torch.minimum(drawn, 2 * given), given)
        return {**data, "tree": with_radii(lumen, data["tree"]), "frame_lumen": lumen}

    def _paste(self, stage: Callable[[Data], Data], mask: Volume, data: Data) -> Data:
        values = mask.values if self.keep_wall else Volume.of(stage(data)["pred"]).values & mask.values
        return {**data, "pred": Volume(values, mask.affine).to_image()}
