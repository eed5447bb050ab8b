"""Dictionary transforms that add a centerline `tree`."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.transforms import Transform
from numpy.typing import ArrayLike

from corotree.transforms.centerline.coronaries import trace_coronaries
from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.volume import Volume


class TraceCoronariesd(Transform):
    """Reads the scan and `origin`; adds `tree`, rooted at the ostia, and `traced`, the U-Net's voxels round it."""

    def __init__(self, image_key: str = "image", *, solver: str = "dijkstra") -> None:
        self.image_key, self.solver = image_key, solver

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        tree, traced = trace_coronaries(Volume.of(data[self.image_key]), data["origin"], solver=self.solver)
        return {**data, "tree": tree, "traced": traced}


class TraceMaskd(Transform):
    """Reads any mask; adds its `tree`. Pieces that hold none of `roots_ras` are rooted at their widest end."""

    def __init__(
        self,
        mask_key: str = "label",
        *,
        label: int | None = None,
        roots_ras: ArrayLike = (),
        solver: str = "dijkstra",
    ) -> None:
        self.mask_key, self.label, self.solver = mask_key, label, solver
        self.roots_ras = np.asarray(roots_ras, float).reshape(-1, 3)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        mask = labelled_voxels(Volume.of(data[self.mask_key]), self.label)
        return {**data, "tree": trace_tree(mask, self.roots_ras, solver=self.solver)}
