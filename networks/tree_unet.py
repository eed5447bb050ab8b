"""The attention TreeCLSTM: a 2D U-Net over a tree's frames, with the recurrence between encoder and decoder."""

from collections.abc import Iterable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from corotree.networks.norms import NormedConvolution
from corotree.networks.tree_lstm import Levels, Recurrence

_FRAMES_AT_ONCE = 128  # on a CPU; more would fall out of its cache. In training they share batch statistics


def _convolutions(*channels: int) -> nn.Sequential:
    return nn.Sequential(*(NormedConvolution(2, before, after) for before, after in pairwise(channels)))


class Attention(nn.Module):
    """Equation 20: a weight for each channel at each pixel. The attended features are concatenated with the input."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        last = nn.Conv2d(channels, channels, 3, padding=1)
        self.weights = nn.Sequential(*_convolutions(*[channels] * depth), last, nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.weights(features) * features], 1)


class _Up(nn.Module):
    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(in_channels, channels, 2, 2)
        self.merge = _convolutions(2 * channels, channels, channels)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        enlarged = self.enlarge(features)
        if enlarged.shape[2:] != skip.shape[2:]:  # pooling dropped the last row or column of an odd size
            enlarged = F.pad(enlarged, (0, skip.shape[3] % 2, 0, skip.shape[2] % 2))
        return self.merge(torch.cat([enlarged, skip], 1))


class TreeUNet(nn.Module):
    """Frames (N, in_channels, H, W) and their forest `parent` (N,) to lumen logits (N, 1, H, W).

    The paper's variants are settings: `recurrence` names an entry of `Recurrence`, `attention` can be off, and
    `position` puts the recurrence before the decoder ("coarse") or after its "middle" or "fine" stage.
    """

    def __init__(
        self,
        *,
        in_channels: int = 3,
        widths: tuple[int, int, int] = (16, 32, 48),
        recurrence: str = "tree",
        attention: bool = True,
        position: str = "coarse",
    ) -> None:
        super().__init__()
        fine, middle, coarse = widths
        widening = 2 if attention else 1
        self.encode_fine = _convolutions(in_channels, fine, fine)
        self.encode_middle = nn.Sequential(nn.MaxPool2d(2), _convolutions(fine, middle, middle))
        self.encode_coarse = nn.Sequential(nn.MaxPool2d(2), _convolutions(middle, coarse, coarse))
        self.position = position
        self.recurrence = Recurrence[recurrence]({"coarse": coarse, "middle": middle, "fine": fine}[position])
        self.attend_coarse = Attention(coarse, 3) if attention else nn.Identity()
        self.decode_middle = _Up(widening * coarse, middle)
        self.attend_middle = Attention(middle, 4) if attention else nn.Identity()
        self.decode_fine = _Up(widening * middle, fine)
        self.head = nn.Linear(fine, 1)  # a 1×1 convolution, but one that keeps its gradient channels-last

    def _encode(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.encode_fine(frames.contiguous(memory_format=torch.channels_last))
        middle = self.encode_middle(fine)
        return fine, middle, self.encode_coarse(middle)

    def forward(self, frames: Tensor, parent: Tensor) -> Tensor:
        count, levels = -(-len(frames) // _FRAMES_AT_ONCE) if frames.is_cpu else 1, Levels.of(parent)

        def at(position: str, parts: Iterable[Tensor]) -> Iterable[Tensor]:
            here = position == self.position
            return self.recurrence(torch.cat(list(parts)), levels).tensor_split(count) if here else parts

        fine, middle, coarse = zip(*map(self._encode, frames.tensor_split(count)), strict=True)
        features = map(self.decode_middle, map(self.attend_coarse, at("coarse", coarse)), middle)
        features = map(self.decode_fine, map(self.attend_middle, at("middle", features)), fine)
        return torch.cat([self.head(part.movedim(1, -1)).movedim(-1, 1) for part in at("fine", features)])
