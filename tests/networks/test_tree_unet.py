import pytest
import torch

from corotree.networks.losses import FrameLoss, PresegmentationLoss
from corotree.networks.tree_unet import Attention, TreeUNet
from corotree.transforms.frames.dataset import collate_trees


@pytest.mark.parametrize("attention", [True, False])
def test_a_batch_of_unlike_trees_gives_what_each_gives_alone(attention):
    torch.manual_seed(0)
    network = TreeUNet(widths=(4, 4, 4), attention=attention).eval()
    parents = [torch.tensor([-1, 0, 0, 0, 2]), torch.tensor([-1]), torch.arange(140) - 1]
    trees = [{"image": torch.randn(len(parent), 3, 41, 41), "parent": parent} for parent in parents]
    batch = collate_trees(trees)
    together = network(batch["image"], batch["parent"])
    assert together.shape == (146, 1, 41, 41)
    for number, tree in enumerate(trees):
        torch.testing.assert_close(together[batch["case"] == number], network(tree["image"], tree["parent"]))


def test_attention_weighs_each_channel_and_keeps_its_input():
    features = torch.rand(2, 4, 6, 6) + 1
    kept, attended = Attention(4, 3)(features).chunk(2, 1)
    weights = attended / features
    assert torch.equal(kept, features)
    assert weights.min() > 0 and weights.max() < 1 and weights.std(1).min() > 0


def test_losses_vanish_on_a_perfect_answer_only():
    torch.manual_seed(0)
    classes = torch.randint(4, (2, 6, 6, 6))
    label = torch.stack([classes, classes == 1], 1)
    logits = 40.0 * torch.nn.functional.one_hot(classes).movedim(-1, 1)
    loss = PresegmentationLoss(lumen=1, vein=3)
    assert loss(logits, label) < 1e-4 and loss(logits.flip(1), label) > 1
    lumen = (torch.rand(3, 1, 9, 9) > 0.5).float()
    assert FrameLoss()(80 * lumen - 40, lumen) < 1e-4 and FrameLoss()(40 - 80 * lumen, lumen) > 1
