"""What the 3D U-Net sees and what it says."""

from enum import IntEnum

import torch
from torch import Tensor

from corotree.transforms.errors import InputError

WORKING_MM = 0.5  # the U-Net's voxel size
PLAIN_BLOOD_HU, _ENOUGH_HU = 50.0, 280.0
_SMALLEST_PATCH = 48  # at 32 the U-Net's deepest maps are 2³, where torch's bfloat16 gradients on a CPU are garbage


class Tissue(IntEnum):
    """The U-Net's classes. Blood pool and vein are named so that neither is taken for lumen."""

    OTHER = 0
    LUMEN = 1
    POOL = 2
    VEIN = 3


def check_patch_size(size: int) -> None:
    if size < _SMALLEST_PATCH or size % 16:
        raise InputError(f"got training patches of size {size}; expected a multiple of 16, from {_SMALLEST_PATCH} up")


def unet_channels(hu: Tensor, aorta_hu: float | Tensor) -> Tensor:
    """Two channels before `hu`'s axes: absolute density, which tells fat from lung, and density over the aorta's.

    A faint scan's enhancement is first raised to that of an ordinary one, in which arteries and veins differ more.
    """
    gain = ((_ENOUGH_HU - PLAIN_BLOOD_HU) / (torch.as_tensor(aorta_hu) - PLAIN_BLOOD_HU).clamp_min(50)).clamp_min(1)
    hu, aorta_hu = (
        value + (gain - 1) * (value - PLAIN_BLOOD_HU).clamp_min(0) for value in (hu, torch.as_tensor(aorta_hu))
    )
    return torch.stack([hu.clamp(-1000, 1500) / 500, (hu / aorta_hu).clamp(-0.4, 2)])
