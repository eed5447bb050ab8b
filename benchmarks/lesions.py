"""Stenoses and vessel names against the simulator's truth.

    python benchmarks/lesions.py measure FIRST LAST -o rows.jsonl [--device cuda]
    python benchmarks/lesions.py summarise rows.jsonl...

Each seed from FIRST to LAST is one scan, from the four sites' scanners in turn. Every fifth chest is healthy, and the
rest are heavily diseased.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from corotree.pipeline.api import SHIPPED_BUNDLE, InputError, Segmentation, Segmenter, usable_device
from corotree.pipeline.simulation.cases import SimulatedCase, simulate_case
from corotree.pipeline.simulation.chest import Chest
from corotree.pipeline.simulation.sites import ORDINARY_SITES
from corotree.transforms.volume.volume import Volume

SAME_LESION_MM = 6.0  # a long lesion's floor is flat for about this far from its middle
ON_TREE_MM, CLEAR_MM = 2.5, 4.0


def simulate(seed: int, device: str | None) -> SimulatedCase:
    site = replace(list(ORDINARY_SITES.values())[seed % len(ORDINARY_SITES)], burden=(0.8, 1) if seed % 5 else (0, 0))
    return simulate_case(site, seed, device=usable_device(device))


def scan_of(case: SimulatedCase) -> Volume:
    return Volume(torch.from_numpy(case.image), case.affine)


def is_plain(chest: Chest, at_ras: np.ndarray) -> bool:
    """Whether a place has no calcium or stent beside it, and no artery's origin."""
    hard = np.vstack([chest.disease.calcium, chest.disease.struts])[:, :3]
    origins = np.array([artery.balls[0, :3] for artery in chest.arteries])
    return bool(np.linalg.norm(np.vstack([hard, origins]) - at_ras, axis=1).min() > CLEAR_MM)


def lesion_rows(found: Segmentation | None, chest: Chest) -> list[dict[str, Any]]:
    """A row for each true stenosis and each reading, paired where they lie together. The missing one of a pair is 0."""
    truths, readings = chest.disease.stenoses, found.stenoses if found else ()
    apart_mm = cdist(*(np.reshape([each.at_ras for each in side], (-1, 3)) for side in (truths, readings)))
    pairs = zip(*linear_sum_assignment(np.minimum(apart_mm, SAME_LESION_MM)), strict=True)
    reading_of = {truth: readings[reading] for truth, reading in pairs if apart_mm[truth, reading] < SAME_LESION_MM}
    rows = []
    for number, truth in enumerate(truths):
        row = {"true": truth.percent, "read": 0.0, "judged": False, "plain": is_plain(chest, truth.at_ras)}
        if found:
            away_mm, node = KDTree(found.tree.points_ras).query(truth.at_ras)
            row["judged"] = bool(away_mm < ON_TREE_MM and found.judged[node])
        if reading := reading_of.get(number):
            row |= {"read": reading.percent, "judged": not reading.doubts}
        rows.append(row)
    paired = [reading.node for reading in reading_of.values()]
    return rows + [
        {"true": 0.0, "read": each.percent, "judged": not each.doubts, "plain": is_plain(chest, each.at_ras)}
        for each in readings
        if each.node not in paired
    ]


def names_right(found: Segmentation, chest: Chest) -> dict[str, bool]:
    """For each named artery that was mostly traced, whether most of that carries its name."""
    right = {"dominance": found.anatomy.dominance == chest.dominance}
    for artery in chest.arteries:
        away_mm, nodes = KDTree(found.tree.points_ras).query(artery.balls[:, :3])
        if artery.name and (traced := away_mm < ON_TREE_MM).mean() > 0.5:
            right[artery.name] = bool((found.anatomy.vessel[nodes[traced]] == artery.name).mean() > 0.5)
    return right


def measure(args: argparse.Namespace) -> None:
    segmenter = Segmenter(args.bundle, device=args.device)
    with args.output.open("w", buffering=1) as file:
        for seed in range(args.first, args.last + 1):
            case = simulate(seed, args.device)
            try:
                found = segmenter(scan_of(case).to_image())
            except InputError:
                found = None
            chest = case.examination.chest
            names = names_right(found, chest) if found else {}
            scan = {"seed": seed, "healthy": seed % 5 == 0, "lesions": lesion_rows(found, chest), "names": names}
            print(json.dumps(scan), file=file)


def figures(rows: pd.DataFrame) -> dict[str, float]:
    graded, tight, called = rows[rows["true"].between(20, 90)], rows["true"] >= 50, rows["read"] >= 50
    error = graded["read"] - graded["true"]
    return {
        "lesions 20-90%": len(graded),
        "mean absolute error": error.abs().mean(),
        "median absolute error": error.abs().median(),
        "bias": error.mean(),
        "sensitivity": (graded["read"][graded["true"] >= 50] >= 50).mean(),
        "precision": tight[called].mean(),
    }


def summarise(scans: list[dict[str, Any]]) -> None:
    rows = pd.DataFrame([row | {"seed": scan["seed"]} for scan in scans for row in scan["lesions"]])
    groups = {"all": rows, "judged": rows[rows["judged"]], "plain": rows[rows["plain"]]}
    groups |= {
        f"site {name}": rows[rows["seed"] % len(ORDINARY_SITES) == number] for number, name in enumerate(ORDINARY_SITES)
    }
    print(pd.DataFrame({name: figures(group) for name, group in groups.items()}).T.round(3).to_string())
    healthy = [[row["read"] for row in scan["lesions"]] for scan in scans if scan["healthy"]]
    tight = sum(max(readings, default=0) >= 50 for readings in healthy)
    print(f"\n{len(scans)} scans. Of {len(healthy)} healthy ones, {tight} have a reading of 50% or more.")
    print(f"Readings of any size per healthy scan: {sum(map(len, healthy)) / max(len(healthy), 1):.1f}\n")
    names = pd.DataFrame([scan["names"] for scan in scans]).astype(float)
    print(names.agg(["count", "mean"]).round(2).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    measuring = steps.add_parser("measure")
    measuring.add_argument("first", type=int)
    measuring.add_argument("last", type=int)
    measuring.add_argument("-o", "--output", type=Path, required=True)
    measuring.add_argument("--device")
    measuring.add_argument("--bundle", type=Path, default=SHIPPED_BUNDLE)
    steps.add_parser("summarise").add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    if args.step == "measure":
        measure(args)
    else:
        summarise([json.loads(line) for path in args.files for line in path.read_text().splitlines()])


if __name__ == "__main__":
    main()
