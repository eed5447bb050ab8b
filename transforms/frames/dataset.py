"""Trees as training data. A batch of trees is one forest, so trees of any shapes batch without padding."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.data import Dataset
from torch import Tensor


class TreeDataset(Dataset):
    """Cases whose `transform` adds `tree`, `frames` and `frame_lumen`, reduced to `image`, `label` and `parent`."""

    def _transform(self, index: int) -> dict[str, Tensor]:
        case = super()._transform(index)
        return {"image": case["frames"], "label": case["frame_lumen"], "parent": torch.from_numpy(case["tree"].parent)}


def collate_trees(trees: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
    """Join trees along the node axis. `case` says which of them each node came from."""
    batch = {key: torch.cat([tree[key] for tree in trees]) for key in trees[0]}
    sizes = torch.tensor([len(tree["parent"]) for tree in trees])
    case, parent = torch.repeat_interleave(sizes), batch["parent"]
    return {**batch, "parent": torch.where(parent < 0, parent, parent + (sizes.cumsum(0) - sizes)[case]), "case": case}
