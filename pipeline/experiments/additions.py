"""What each step beyond the paper adds to the cascade, on a manifest's val split.

python -m corotree.pipeline.experiments.additions data_manifest.csv -o OUT
"""

import argparse
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from corotree.networks.cascade import CascadeNetwork
from corotree.pipeline.api import Segmenter
from corotree.pipeline.cascade.stages import advance
from corotree.pipeline.evaluation.metrics import cl_dice, dice
from corotree.pipeline.evaluation.shape import Shape
from corotree.pipeline.experiments.common import first_of_each_site, pretrain, pretraining_configs, with_intervals
from corotree.pipeline.manifest import Case, read_manifest, select
from corotree.pipeline.simulation.cohort import simulate_cohort
from corotree.transforms.centerline import coronaries
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.frames.cut import OFFSETS_MM
from corotree.transforms.reading.read import read_volume
from corotree.transforms.volume.volume import Volume

_AXIS_WEIGHTS = {"without the axis loss": 0.0, "with the axis loss": 0.5}
_PAIRS = {
    "following tips": ("shipped", "no tips"),
    "re-centring and refining again": ("re-centred", "shipped"),
    "the axis loss": ("with the axis loss", "without the axis loss"),
}


def recentred(tree: CenterlineTree, lumen: np.ndarray) -> CenterlineTree:
    """`tree` with each node moved to the centroid of the `lumen` (N, 41, 41) that was drawn round it."""
    offsets = np.stack(np.meshgrid(OFFSETS_MM, OFFSETS_MM, indexing="ij"), -1)
    own = lumen * (np.linalg.norm(offsets, axis=-1) < tree.radius_mm[:, None, None] + 0.75)
    shift = np.einsum("nrc,rck,nkd->nd", own, offsets, tree.axes[:, :2]) / (own.sum((1, 2))[:, None] + 1)
    shift = (2 * shift + shift[tree.parent_or_self] + shift[tree.main_child]) / 4
    return replace(CenterlineTree.build(tree.points_ras + shift, tree.parent, tree.radius_mm), bridged=tree.bridged)


def _tuned(segmenter: Segmenter, folder: Path, steps: int) -> dict[str, CascadeNetwork]:
    """The shipped U-Net, trained on for `steps` with and without the axis loss."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(segmenter.network.unet.state_dict(), folder / "unet.pt")
    networks = {}
    for name, weight in _AXIS_WEIGHTS.items():
        settings: dict[str, Any] = {"loss::axis_weight": weight, "source::size": 64, "batch_size": 3, "seed": 2}
        settings |= {"unet_weights": str(folder / "unet.pt"), "output_dir": str(folder / name), "learning_rate": 0.001}
        if not (folder / name / "unet.pt").exists():
            configs = pretraining_configs("pretrain_unet")
            pretrain(configs, steps=steps, chests=40, cache=str(folder / "chests"), **settings)
        networks[name] = deepcopy(segmenter.network)
        networks[name].unet.load_state_dict(torch.load(folder / name / "unet.pt", weights_only=True))
    return networks


def _score(segmenter: Segmenter, tuned: dict[str, CascadeNetwork], case: Case) -> dict[str, np.ndarray]:
    def rerun(first: str, data: dict, network: CascadeNetwork = segmenter.network) -> dict:
        return advance(dict(data), segmenter.inferer.stages(network), first=first)

    shipped = rerun("aortic root", segmenter.preprocessing({"image": case.image}))
    moved = recentred(shipped["tree"], shipped["frame_lumen"][:, 0].numpy())
    results = {"shipped": shipped, "re-centred": rerun("frames", shipped | {"tree": moved})}
    with patch.object(coronaries, "follow_tips", lambda tree, *_: tree):
        results["no tips"] = rerun("centerlines", shipped)
    results |= {name: rerun("pre-segmentation", shipped, network) for name, network in tuned.items()}
    label, masks = Shape.of(read_volume(case.label)), {k: Shape.of(Volume.of(v["pred"])) for k, v in results.items()}
    return {name: np.array([dice(mask, label), cl_dice(mask, label)]) for name, mask in masks.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=250, help="for each of the two U-Nets")
    parser.add_argument("--cases", type=int, help="score only the first so many val cases of each site")
    args = parser.parse_args()
    cases, segmenter = first_of_each_site(select(read_manifest(args.manifest), split="val"), args.cases), Segmenter()
    simulate_cohort(cases)
    tuned = _tuned(segmenter, args.output.resolve(), args.steps)
    scores = [_score(segmenter, tuned, case) for case in cases]
    gains = {
        addition: with_intervals(np.array([score[having] - score[lacking] for score in scores]), cases, "+.4f")
        for addition, (having, lacking) in _PAIRS.items()
    }
    table = pd.DataFrame(gains, ["gain in Dice", "gain in clDice"]).T
    table.to_csv(args.output / "additions.csv")
    print(table.to_string())


if __name__ == "__main__":
    main()
