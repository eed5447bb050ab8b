"""Dictionary transforms from a tree to frames, and back to a volume."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import torch
from monai.transforms import Transform
from torch import Tensor

from corotree.transforms.errors import InputError
from corotree.transforms.frames.cut import cut_frames, cut_mask
from corotree.transforms.frames.paste import paste_frames
from corotree.transforms.frames.refine import supported, with_radii
from corotree.transforms.volume.volume import Volume


class CutFramesd(Transform):
    """Reads the scan, `origin` and `tree`; adds `frames` (N, 3, 41, 41)."""

    def __init__(self, image_key: str = "image") -> None:
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        scan, root, lumen = Volume.of(data[self.image_key]), data["origin"].root, data["origin"].presegmentation.lumen
        frames = cut_frames(scan, lumen, data["tree"], aorta_hu=root.mean_hu, calcium_hu=root.calcium_hu)
        return {**data, "frames": frames}


class CutMaskd(Transform):
    """Reads a mask, on any grid, and `tree`; adds `frame_lumen` (N, 1, 41, 41). Lumen is `label`, or all but zero."""

    def __init__(self, mask_key: str = "label", *, label: int | None = None) -> None:
        self.mask_key, self.label = mask_key, label

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        mask = Volume.of(data[self.mask_key])
        lumen = mask.values != 0 if self.label is None else mask.values == self.label
        return {**data, "frame_lumen": cut_mask(Volume(lumen, mask.affine), data["tree"])}


class DrawLumend(Transform):
    """Runs the tree network on `frames`; adds `frame_lumen`, and drops the nodes where it finds no vessel.

    `logit_offset` moves the wall outward, to correct a network that draws too narrow.
    """

    def __init__(self, network: Callable[[Tensor, Tensor], Tensor], *, logit_offset: float = 0.0) -> None:
        self.network, self.logit_offset = network, logit_offset

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        tree, frames = data["tree"], data["frames"]
        logits = self.network(frames, torch.from_numpy(tree.parent)).float().cpu()
        keep, lumen = supported(logits.sigmoid(), tree), (logits + self.logit_offset).sigmoid()
        if not keep.any():
            raise InputError("no coronary lumen was found along the vessels that leave the aortic root")
        tree = with_radii(lumen[keep], tree.subset(keep))
        return {**data, "tree": tree, "frames": frames[keep], "frame_lumen": lumen[keep]}


class PasteFramesd(Transform):
    """Reads `frame_lumen` and `tree`; adds `pred`, a uint8 mask on the grid of the image at `like_key`."""

    def __init__(self, like_key: str = "image") -> None:
        self.like_key = like_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        mask = paste_frames(data["frame_lumen"], data["tree"], Volume.of(data[self.like_key]))
        return {**data, "pred": mask.to_image()}
