"""How low a Betti error the simulated labels allow: python benchmarks/topology.py MANIFEST

Each val label is scored against its own true lumen with the wall moved by a hair, which no network draws so closely.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from corotree.pipeline.evaluation.metrics import betti_error, dice
from corotree.pipeline.evaluation.shape import Shape
from corotree.pipeline.manifest import Case, read_manifest, select
from corotree.pipeline.simulation.cases import draw_case
from corotree.pipeline.simulation.sites import SITES
from corotree.transforms.volume.volume import Volume

WIDER_MM = (-0.05, -0.02, 0.02, 0.05)


def scores(case: Case) -> list[tuple[float, float]]:
    examination, grid = draw_case(SITES[case.site], case.seed)
    distance = examination.lumen_distance(grid)
    label, *moved = (Shape.of(Volume(distance < wider_mm, grid.affine)) for wider_mm in (0, *WIDER_MM))
    return [(dice(mask, label), betti_error(mask, label)) for mask in moved]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    cases = select(read_manifest(parser.parse_args().manifest), split="val")
    means = np.mean([scores(case) for case in cases], 0)
    print(pd.DataFrame(means, pd.Index(WIDER_MM, name="wider by mm"), ["Dice", "Betti error"]).round(3).to_string())


if __name__ == "__main__":
    main()
