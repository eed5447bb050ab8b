"""Batch norm outside ordinary training."""

from torch import nn


def keep_statistics(network: nn.Module) -> None:
    """Until the next `train()`, normalise by the stored statistics, which a small batch would skew."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
