"""A labelled case, reduced to what training draws from."""

import logging
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from corotree.pipeline.api import Segmenter
from corotree.pipeline.cascade.stages import Data, advance
from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.volume.aorta import calcium_threshold
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.tubes import LEAST_CONTRAST_HU
from corotree.transforms.volume.volume import Volume

logger = logging.getLogger(__name__)
_MARGIN_MM = 22.0  # of scan kept round the vessels: half a patch, and room to move it
_LOST_MM = 1.5  # a labelled node farther than this from the cascade's tree is on a branch that it lost
_AT_OSTIUM_MM = 5.0


@dataclass(frozen=True)
class PreparedCase:
    scan: Volume  # int16, cropped round the vessels
    lumen: np.ndarray  # (V, 3) indices of the label's voxels in `scan`
    axis_ras: np.ndarray  # the label's centerline
    tree: CenterlineTree  # the cascade's, false branches and all, and the label's branches that it lost
    ostia_ras: np.ndarray  # the cascade's; none if it refused the scan
    aorta_hu: float
    calcium_hu: float

    def save(self, path: Path) -> None:
        parts = {**vars(self), "scan": self.scan.values.numpy(), "affine": self.scan.affine}
        parts |= {field.name: getattr(parts["tree"], field.name) for field in fields(CenterlineTree)}
        del parts["tree"]
        torch.save({name: torch.from_numpy(np.array(part)) for name, part in parts.items()}, path)

    @classmethod
    def load(cls, path: Path) -> "PreparedCase":
        """The file is mapped, not read: only the voxels that are used take memory, and only while this lives."""
        parts = {name: part.numpy() for name, part in torch.load(path, mmap=True, weights_only=True).items()}
        scan = Volume(torch.from_numpy(parts["scan"]), parts["affine"])
        tree = CenterlineTree(*(parts[field.name] for field in fields(CenterlineTree)))
        levels = float(parts["aorta_hu"]), float(parts["calcium_hu"])
        return cls(scan, parts["lumen"], parts["axis_ras"], tree, parts["ostia_ras"], *levels)


def _trace(scan: Volume, teacher: Segmenter) -> Data:
    """The cascade's stages up to its tree. If one refuses the scan, what came before, and its `refusal`."""
    data: Data = {"image": scan.to_image()}
    try:
        advance(data, teacher.inferer.stages(teacher.network), last="centerlines")
    except InputError as error:
        data["refusal"] = str(error)
    return data


def _levels_from_label(scan: Volume, tree: CenterlineTree) -> tuple[float, float]:
    """The aorta's HU and the calcium threshold, judged by the widest vessels, which blur dims least."""
    hu = scan.sample(tree.points_ras[tree.radius_mm >= np.quantile(tree.radius_mm, 0.8)])
    blood = float(np.median(hu))
    if blood < LEAST_CONTRAST_HU:
        raise InputError(f"its labelled vessels measure only {blood:.0f} HU; expected a scan with arterial contrast")
    return blood, calcium_threshold(blood, 1.48 * float(np.median(np.abs(hu - blood))))


def with_lost_branches(found: CenterlineTree, labelled: CenterlineTree) -> CenterlineTree:
    lost = KDTree(found.points_ras).query(labelled.points_ras)[0] > _LOST_MM
    return found.beside(labelled.subset(lost)) if lost.any() else found


def prepare_case(scan: Volume, lumen: Volume, teacher: Segmenter, name: str) -> PreparedCase:
    """`lumen` is on the grid of `scan`. A scan that the cascade refuses is still learnt from, along its label."""
    mask, data = labelled_voxels(lumen), _trace(scan, teacher)
    ostia = data["origin"].ostia_ras if "origin" in data else np.empty((0, 3))
    labelled = trace_tree(mask, ostia[mask.search.query(ostia)[0] < _AT_OSTIUM_MM])
    root = data["origin"].root if "origin" in data else None
    levels = (root.mean_hu, root.calcium_hu) if root else _levels_from_label(scan, labelled)
    if "refusal" in data:
        logger.warning("Training on %s follows its label alone, as the bundle refuses it: %s", name, data["refusal"])
    tree = with_lost_branches(data["tree"], labelled) if "tree" in data else labelled

    index, margin = scan.to_index(tree.points_ras), _MARGIN_MM / scan.spacing_mm
    low = np.maximum(index.min(0) - margin, 0).astype(int)
    crop = scan.crop(low, index.max(0) + margin + 1)
    hu = np.rint(crop.values.numpy().astype(np.float32)).clip(-2000, 30000).astype(np.int16)
    voxels = (mask.index - low).astype(np.int16)
    return PreparedCase(Volume(torch.from_numpy(hu), crop.affine), voxels, labelled.points_ras, tree, ostia, *levels)
