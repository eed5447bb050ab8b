"""A 3D U-Net that does no work at full resolution, where convolutions of few channels waste any processor."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from corotree.networks.norms import NormedConvolution

_convolution = partial(NormedConvolution, 3)


def _inner(features: Tensor, rim: int) -> Tensor:
    return features[..., *[slice(rim, -rim or None)] * 3]


class _Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class BlockUNet(nn.Module):
    """Volumes (B, in_channels, X, Y, Z) to logits of that size. Each side is a multiple of 2 ** len(widths).

    The first layer reads blocks of 2×2×2 voxels, and the last writes all eight voxels of each block.
    """

    def __init__(self, *, in_channels: int, out_channels: int, widths: Sequence[int] = (16, 48, 96, 128)) -> None:
        super().__init__()
        first = widths[0]
        stem = nn.Sequential(_convolution(in_channels, 2 * first, kernel=4, stride=2), _convolution(2 * first, first))
        self.encode = nn.ModuleList([stem])
        self.enlarge, self.decode = nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise(widths):
            body = _Residual(_convolution(coarse, coarse), _convolution(coarse, coarse))
            self.encode.append(nn.Sequential(_convolution(fine, coarse, stride=2), body))
            self.enlarge.insert(0, nn.ConvTranspose3d(coarse, fine, 2, 2, bias=False))
            self.decode.insert(0, _convolution(fine, 2 * fine if fine == first else fine))
        self.head = nn.Linear(2 * first, 8 * out_channels)

    def forward(self, features: Tensor, margin: int = 0) -> Tensor:
        """An even `margin` of voxels on each side is only context: it gets no logits, which saves work."""
        skips = []
        for encode in self.encode:
            features = encode(features)
            skips.append(features)
        for enlarge, decode, skip in zip(self.enlarge, self.decode, skips[-2::-1], strict=True):
            if margin and skip is skips[0]:  # the convolution needs one block more than it keeps
                features = _inner(decode(_inner(enlarge(features), margin // 2 - 1) + _inner(skip, margin // 2 - 1)), 1)
            else:
                features = decode(enlarge(features) + skip)
        batch, _, *blocks = features.shape
        logits = self.head(features.movedim(1, -1).contiguous()).unflatten(-1, (-1, 2, 2, 2))
        return logits.permute(0, 4, 1, 5, 2, 6, 3, 7).reshape(batch, -1, *(2 * count for count in blocks))
