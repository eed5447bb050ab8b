"""The forward pass of training."""

from collections.abc import Callable
from typing import Any

from monai.inferers import Inferer
from torch import Tensor

from corotree.networks.precision import fast_precision


class FastPrecisionInferer(Inferer):
    """A plain forward pass, in bfloat16 where it is native. MONAI's own `amp` serves only GPUs."""

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        with fast_precision(inputs.device):
            return network(inputs, *args, **kwargs)
