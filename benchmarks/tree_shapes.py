"""Calibre, length and winding of real and simulated trees: python benchmarks/tree_shapes.py MASK.nii.gz...

Label 1 of each mask is the artery. Simulated lumens are drawn on a grid and traced by the same code as the real ones.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from corotree.pipeline.simulation.cases import draw_case
from corotree.pipeline.simulation.sites import SITES
from corotree.transforms.anatomy.names import name_vessels
from corotree.transforms.centerline.polyline import unit
from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.centerline.tree import NODE_MM
from corotree.transforms.reading.read import read_volume
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.voxels import Voxels

PROXIMAL_MM, CHORD_MM = 30.0, 5.0
FIRST_SEED = 700_000  # no manifest lists these


def measure(mask: Voxels) -> dict[str, float]:
    tree = trace_tree(mask)
    row = {"tree, mm": tree.edge_mm.sum()}
    for name, nodes in name_vessels(tree, from_aorta=True).named.items():
        if name in ("LAD", "LCX", "RCA"):
            chords = unit(np.diff(tree.points_ras[nodes[:: round(CHORD_MM / NODE_MM)]], axis=0))
            turns = np.degrees(np.arccos((chords[1:] * chords[:-1]).sum(1).clip(-1, 1)))
            row[f"{name} length, mm"] = tree.edge_mm[nodes].sum()
            row[f"{name} proximal width, mm"] = 2 * np.median(tree.radius_mm[nodes[: round(PROXIMAL_MM / NODE_MM)]])
            row[f"{name} turn, degrees per cm"] = turns.mean() * 10 / CHORD_MM
    return row


def simulated(site: str, seed: int) -> Voxels:
    examination, grid = draw_case(SITES[site], seed)
    return Voxels((examination.lumen_distance(grid) < 0).nonzero().numpy(), grid.affine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masks", type=Path, nargs="+")
    parser.add_argument("--sites", nargs="*", default=["A", "E"], choices=SITES)
    parser.add_argument("--count", type=int, default=20, help="simulated trees for each site")
    args = parser.parse_args()
    groups = {"real": [measure(labelled_voxels(read_volume(path), 1)) for path in args.masks]}
    for site in args.sites:
        groups[f"site {site}"] = [measure(simulated(site, FIRST_SEED + number)) for number in range(args.count)]
    spreads = {name: pd.DataFrame(rows).quantile([0.1, 0.5, 0.9]).T for name, rows in groups.items()}
    print(pd.concat(spreads, axis=1).sort_index().round(1).to_string())


if __name__ == "__main__":
    main()
