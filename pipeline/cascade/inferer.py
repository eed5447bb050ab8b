"""The whole cascade as one MONAI inferer, from volume to volume."""

import hashlib
import logging
from dataclasses import replace
from typing import Any, cast

from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import nn

from corotree.networks.block_unet import BlockUNet
from corotree.networks.cascade import CascadeNetwork
from corotree.networks.precision import predictor
from corotree.pipeline.cascade.guidance import Guidance
from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.cascade.stages import Data, Stages, advance
from corotree.transforms.centerline.dictionary import TraceCoronariesd
from corotree.transforms.frames.dictionary import CutFramesd, DrawLumend, PasteFramesd
from corotree.transforms.volume.dictionary import FindAorticRootd, Presegmentd
from corotree.transforms.volume.presegment import MARGIN
from corotree.transforms.volume.volume import Volume

logger = logging.getLogger(__name__)


def weights_sha256(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


class CascadeInferer(Inferer):
    """Takes one scan in HU as a MetaTensor (1, 1, X, Y, Z) and returns its lumen mask in that shape.

    The mask's attribute `segmentation` holds the whole `Segmentation`.
    """

    def __init__(self, *, solver: str = "dijkstra", logit_offset: float = 0.0) -> None:
        self.solver, self.logit_offset = solver, logit_offset

    def stages(self, network: CascadeNetwork) -> Stages:
        options = {"margin": MARGIN} if isinstance(network.unet, BlockUNet) else {}
        return {
            "aortic root": FindAorticRootd(),
            "pre-segmentation": Presegmentd(predictor(network.unet, **options)),
            "centerlines": TraceCoronariesd(solver=self.solver),
            "frames": CutFramesd(),
            "tree network": DrawLumend(predictor(network.tree), logit_offset=self.logit_offset),
            "lumen": PasteFramesd(),
        }

    def run(self, image: MetaTensor, network: CascadeNetwork, guidance: Guidance | None = None) -> Data:
        """Every stage's keys for one image (1, X, Y, Z), and the whole result as `segmentation`."""
        # Rounding follows the memory order, which a data loader changes. One order gives every caller one mask.
        data: Data = {"image": image.permute(0, 3, 2, 1).contiguous().permute(0, 3, 2, 1)}
        stages, seconds = self.stages(network), {}

        def timed(name: str, taken: float) -> None:
            seconds[name] = taken
            logger.info("%-17s %5.1f s", name, taken)

        advance(data, guidance.applied(stages) if guidance else stages, timed=timed)
        found = Segmentation(
            lumen=Volume.of(data["pred"]),
            tree=data["tree"],
            root=data["origin"].root,
            frames=data["frames"],
            frame_lumen=data["frame_lumen"],
            weights_sha256=weights_sha256(network),
            seconds=seconds,
            openings_ras=data["origin"].ostia_ras,
            steps=data["origin"].presegmentation.steps,
        )
        notes = (*image.meta.get("reading_notes", "").splitlines(), *(guidance.notes(data) if guidance else ()))
        return {**data, "segmentation": replace(found, notes=notes) if notes else found}

    def __call__(  # type: ignore[override]
        self, inputs: MetaTensor, network: CascadeNetwork, *args: Any, guidance: Guidance | None = None, **kwargs: Any
    ) -> MetaTensor:
        if inputs.ndim != 5 or inputs.shape[:2] != (1, 1):
            raise ValueError(f"got inputs of shape {tuple(inputs.shape)}; expected one scan, (1, 1, X, Y, Z)")
        found = self.run(cast(MetaTensor, inputs[0]), network, guidance)["segmentation"]
        pred = MetaTensor(found.lumen.values[None, None]).copy_meta_from(inputs)
        vars(pred)["segmentation"] = found  # not in `meta`, whose values MONAI must be able to split by batch
        return pred
