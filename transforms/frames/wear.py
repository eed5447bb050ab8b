"""In training, wear down the frames' pre-segmentation: in an unseen scan it is too thin, too wide, or lost a while."""

import numpy as np
import torch
from torch import Tensor

_GAP_SHARE = 0.15


def draw_wear(rng: np.random.Generator, nodes: int) -> Tensor:
    """For each node of one subtree, (N, 2), the power to raise the probability to and then its gain."""
    in_gap = np.abs(np.arange(nodes) - rng.uniform(0, nodes)) < rng.uniform(1, 6) * (rng.random() < _GAP_SHARE)
    power, gain = np.full(nodes, np.exp(rng.uniform(-0.8, 0.8))), np.where(in_gap, rng.uniform(0, 0.5), 1)
    return torch.from_numpy(np.column_stack([power, gain])).float()
