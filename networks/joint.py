"""Both networks of the cascade in one forward pass and one loss, so that one optimiser trains them together."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from corotree.networks.norms import keep_statistics


class JointNetwork(nn.Module):
    """Runs the U-Net on patches, then the tree network on frames whose last channel is cut from that very output.

    The tree network so always learns from the present U-Net. The state dict is that of `CascadeNetwork`.
    The parts named in `steady` keep their batch-norm statistics, which a few cases would skew.
    """

    def __init__(
        self, unet: nn.Module, tree: nn.Module, *, lumen: int, logit_offset: float = 0.0, steady: Collection[str] = ()
    ) -> None:
        super().__init__()
        self.unet, self.tree, self.lumen, self.logit_offset, self.steady = unet, tree, lumen, logit_offset, steady

    def train(self, mode: bool = True) -> "JointNetwork":
        super().train(mode)
        for name in self.steady:
            keep_statistics(self.get_submodule(name))
        return self

    def forward(
        self, patches: Tensor, frames: Tensor, pixels: Tensor, wear: Tensor, parent: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits of patches (B, 2, S, S, S), and of frames (N, 2, H, W) with the inferer's offset added.

        `pixels` (N, H, W, 3) are the frames' voxel indices in the patches joined along their first axis.
        `wear` (N, 2) holds a power and a gain that degrade the U-Net's probability, as an unseen scan would.
        """
        logits = self.unet(patches.contiguous(memory_format=torch.channels_last_3d))
        lumen = logits.detach().float().contiguous().softmax(1)[:, self.lumen].flatten(0, 1)
        grid = (2 * pixels / (pixels.new_tensor(lumen.shape) - 1) - 1).flip(-1)
        seen = F.grid_sample(lumen[None, None], grid[None], align_corners=True)[0, 0]
        power, gain = wear.T[..., None, None]
        drawn = self.tree(torch.cat([frames, (gain * seen**power)[:, None]], 1), parent)
        return logits, drawn.float() + self.logit_offset


class JointLoss(nn.Module):
    """The sum of the two networks' losses. `terms` keeps the latest of each, for logging."""

    def __init__(self, unet: nn.Module, tree: nn.Module) -> None:
        super().__init__()
        self.unet, self.tree, self.terms = unet, tree, torch.zeros(2)

    def forward(self, logits: tuple[Tensor, Tensor], labels: tuple[Tensor, Tensor]) -> Tensor:
        terms = torch.stack([self.unet(logits[0], labels[0]), self.tree(logits[1], labels[1])])
        self.terms = terms.detach()
        return terms.sum()
