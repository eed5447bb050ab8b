"""The tree paper's Tables 3 to 5 and Figure 7: each variant of the frame network, on equal data and steps.

python -m corotree.pipeline.experiments.variants data_manifest.csv -o OUT
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.bundle import ConfigParser
from torch import Tensor

from corotree.networks.precision import predictor
from corotree.pipeline.api import InputError, Segmenter
from corotree.pipeline.cascade.stages import advance
from corotree.pipeline.distributed import gather, local_device, rank, shard
from corotree.pipeline.evaluation.metrics import dice_of_frames, mean_of_known, near_forks
from corotree.pipeline.experiments.common import first_of_each_site, pretrain, pretraining_configs, with_intervals
from corotree.pipeline.manifest import Case, read_manifest, select
from corotree.pipeline.simulation.cohort import simulate_cohort
from corotree.transforms.frames.cut import cut_mask
from corotree.transforms.reading.read import read_volume

VARIANTS = (
    "dense_vox",
    "no_recurrence",
    "clstm",
    "tree_clstm",
    "att_tree_clstm",
    "cell_middle",
    "cell_fine",
    "two_pass",
)
_REFERENCE = "att_tree_clstm"
Network = Callable[[Tensor, Tensor], Tensor]


def _configs(variant: str) -> list[str]:
    return pretraining_configs("pretrain_tree", f"variants/{variant}")


def _train(variant: str, folder: Path, device: torch.device, args: argparse.Namespace) -> None:
    """Write `folder/variant/model.pt`, with frames from the U-Net in `folder/unet.pt`."""
    paths = {"output_dir": folder / variant, "unet_weights": folder / "unet.pt", "cache": folder / "chests"}
    settings: dict[str, Any] = {name: str(path) for name, path in paths.items()} | {"device": str(device)}
    pretrain(_configs(variant), steps=args.steps, chests=args.chests, batch_size=args.batch, **settings)


def _load(variant: str, folder: Path, device: torch.device) -> Network:
    network = ConfigParser(ConfigParser.load_config_files(_configs(variant))).get_parsed_content("network_def")
    weights = torch.load(folder / variant / "model.pt", weights_only=True)
    network.tree.load_state_dict({key[5:]: value for key, value in weights.items() if key.startswith("tree.")})
    return predictor(network.tree.to(device))


def _first_stage(segmenter: Segmenter, case: Case) -> dict:
    stages = segmenter.inferer.stages(segmenter.network)
    return advance(segmenter.preprocessing({"image": case.image}), stages, last="frames")


def _score(segmenter: Segmenter, networks: dict[str, Network], case: Case) -> np.ndarray:
    """Rows of frame Dice over the whole tree and near forks, with a column for each network. All see one tree."""
    try:
        data = _first_stage(segmenter, case)
    except InputError:
        return np.zeros((2, len(networks)))
    tree, columns = data["tree"], []
    truth = cut_mask(read_volume(case.label), tree) >= 0.5
    for network in networks.values():
        drawn = network(data["frames"], torch.from_numpy(tree.parent)).cpu() > 0
        dice = dice_of_frames(drawn, truth)
        columns.append([mean_of_known(part, otherwise=np.nan) for part in (dice, dice[near_forks(tree)])])
    return np.array(columns).T


def _milliseconds(network: Network, data: dict) -> float:
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        network(data["frames"], torch.from_numpy(data["tree"].parent)).cpu()
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds[1:]))


def _table(cases: list[Case], scores: np.ndarray, names: list[str]) -> pd.DataFrame:
    """`scores` is (cases, whole tree or forks, networks)."""
    sites, gains = np.array([case.site for case in cases]), scores - scores[..., [names.index(_REFERENCE)]]
    columns = {site: np.nanmean(scores[sites == site, 0], 0).round(3) for site in np.unique(sites)}
    for row, place in enumerate(("all", "forks")):
        columns[place] = with_intervals(scores[:, row], cases, ".3f")
        columns[f"{place}, less {_REFERENCE}"] = with_intervals(gains[:, row], cases, "+.3f")
    return pd.DataFrame(columns, pd.Index(names, name="variant"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, help="variants that it holds are not trained again")
    parser.add_argument("--device")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--batch", type=int, default=4, help="subtrees of 32 nodes in a step")
    parser.add_argument("--chests", type=int, default=120)
    parser.add_argument("--jobs", type=int, default=1, help="variants to train at once")
    parser.add_argument("--cases", type=int, help="score only the first so many test cases of each site")
    args = parser.parse_args()
    cases, segmenter = select(read_manifest(args.manifest), split="test"), Segmenter(device=local_device(args.device))
    cases = first_of_each_site(cases, args.cases)
    device, folder = next(segmenter.network.parameters()).device, args.output.resolve()
    if missing := [name for name in VARIANTS if not (folder / name / "model.pt").exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        torch.save({key: value.cpu() for key, value in segmenter.network.unet.state_dict().items()}, folder / "unet.pt")
        with ThreadPoolExecutor(args.jobs) as pool:
            list(pool.map(lambda name: _train(name, folder, device, args), missing))

    networks: dict[str, Network] = {"unet_alone": lambda frames, parent: frames[:, 2:] - 0.5}
    networks |= {name: _load(name, folder, device) for name in VARIANTS}
    simulate_cohort(shard(cases))
    scores = np.array(gather([_score(segmenter, networks, case) for case in shard(cases)]))
    if rank() == 0:
        table, data = _table(cases, scores, list(networks)), _first_stage(segmenter, cases[0])
        table[f"ms for {len(data['tree'])} nodes"] = [round(_milliseconds(net, data)) for net in networks.values()]
        table.to_csv(folder / "variants.csv")
        print(table.to_string())


if __name__ == "__main__":
    main()
