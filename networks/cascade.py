"""Both networks of the cascade as one module, so that one file holds their weights."""

import torch
from torch import Tensor, nn


class CascadeNetwork(nn.Module):
    """Called on a volume patch it is the 3D U-Net; the bundle's inferer runs the two in turn."""

    def __init__(self, unet: nn.Module, tree: nn.Module) -> None:
        super().__init__()
        self.unet, self.tree = unet, tree
        for module in self.modules():
            if isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last_3d)
            elif isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        return self.unet(image)
