"""Training losses of the two networks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _soft_dice(probability: Tensor, truth: Tensor, dims: tuple[int, ...] | None = None) -> Tensor:
    return (2 * (probability * truth).sum(dims) + 1) / (probability.sum(dims) + truth.sum(dims) + 1)


class PresegmentationLoss(nn.Module):
    """Cross-entropy, Dice of lumen and vein, and recall of the centerline, where thin vessels count as much as wide.

    `label` is (B, 2, ...): the class of each voxel, and 1 on the centerline.
    """

    def __init__(self, *, lumen: int, vein: int, vein_weight: float = 0.3, recall_weight: float = 0.4) -> None:
        super().__init__()
        self.lumen, self.vein, self.vein_weight, self.recall_weight = lumen, vein, vein_weight, recall_weight

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        classes, centerline = label[:, 0], label[:, 1]
        log_probability = logits.float().contiguous().log_softmax(1)
        lumen, vein = log_probability[:, self.lumen].exp(), log_probability[:, self.vein].exp()
        recall = ((lumen * centerline).sum() + 1) / (centerline.sum() + 1)
        in_vein = classes == self.vein
        leak = (lumen * in_vein).sum() / (in_vein.sum() + 1)  # a vein taken for artery joins the tree
        return (
            F.nll_loss(log_probability, classes.long())
            + (1 - _soft_dice(lumen, classes == self.lumen))
            + self.vein_weight * (1 - _soft_dice(vein, in_vein) + 2 * leak)
            + self.recall_weight * (1 - recall)
        )


class FrameLoss(nn.Module):
    """Cross-entropy plus the paper's mean Dice over frames, on logits and lumen shares of shape (N, 1, H, W)."""

    def __init__(self, entropy_weight: float = 4.0) -> None:
        super().__init__()
        self.entropy_weight = entropy_weight

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        logits = logits.float()
        dice = _soft_dice(torch.sigmoid(logits), label, (1, 2, 3)).mean()
        return self.entropy_weight * F.binary_cross_entropy_with_logits(logits, label) + 1 - dice
