"""Batch norm outside ordinary training."""

from typing import Any

from monai.networks.blocks import Convolution
from torch import Tensor, nn


class NormedConvolution(Convolution):
    """Convolution, batch norm and ReLU. A norm with fixed statistics is folded into the kernel, which saves a pass."""

    conv: Any
    adn: Any

    def __init__(self, spatial_dims: int, before: int, after: int, *, kernel: int = 3, stride: int = 1) -> None:
        act = ("relu", {"inplace": True})
        super().__init__(spatial_dims, before, after, stride, kernel, act=act, norm="batch", bias=False, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        conv, norm = self.conv, self.adn.N
        if norm.training:
            return super().forward(features)
        gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
        kernel = conv.weight * gain.view(-1, *[1] * (features.ndim - 1))
        return conv._conv_forward(features, kernel, norm.bias - gain * norm.running_mean).relu_()


def keep_statistics(network: nn.Module) -> None:
    """Until the next `train()`, normalise by the stored statistics, which a small batch would skew."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
