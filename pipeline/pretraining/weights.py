"""Save weights as the bundle stores them."""

from pathlib import Path

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from corotree.pipeline.outputs.atomic import staged
from corotree.transforms.errors import InputError
from corotree.transforms.volume.tissue import Tissue


def blend_unet(
    earlier: dict[str, Tensor], unet: dict[str, Tensor], share: float, vein_logit: float
) -> dict[str, Tensor]:
    """A whole model whose U-Net lies `share` of the way from that of `earlier` to the further-trained `unet`.

    A short run on small batches forgets thin vessels, and the blend keeps them. `vein_logit` is added to that class.
    """
    model = {name: tensor.clone() for name, tensor in earlier.items()}
    for name, tensor in unet.items():
        if tensor.is_floating_point():
            model[f"unet.{name}"].lerp_(tensor, share)
    model["unet.head.bias"].view(len(Tissue), -1)[Tissue.VEIN] += vein_logit
    return model


class WeightsSaver:
    """After each epoch, writes a plain CPU state dict to `folder/name`. It refuses to replace another run's file."""

    def __init__(self, network: nn.Module, folder: str | Path, name: str) -> None:
        self.network, self.path = network, Path(folder, name)
        if self.path.exists():
            raise InputError(f"{self.path} exists already; choose another output_dir")

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED | Events.TERMINATE, self.save)

    def save(self) -> None:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        with staged(self.path.parent) as scratch:
            torch.save(weights, scratch / self.path.name)
