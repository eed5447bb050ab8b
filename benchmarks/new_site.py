"""Write a simulated hospital that the shipped bundle does not suit: python benchmarks/new_site.py FOLDER

Its scanner is none of the four sites', and its labels lie outside the true wall, as a generous reader's do.
"""

import argparse
from pathlib import Path

from tqdm import tqdm

from corotree.pipeline.manifest import Case, write_manifest
from corotree.pipeline.simulation.cases import draw_case
from corotree.pipeline.simulation.sites import Site
from corotree.transforms.volume.nifti import write_volume
from corotree.transforms.volume.volume import Volume

# Coarser pixels and thicker slices than any of the four, with a sharp kernel and much noise.
SITE = Site((0.5, 0.56), (0.8, 1.0), (0.45, 0.6), (0.5, 0.8), (32, 50), (380, 520), (0, 0.6), (0, 0.8))
WIDER_MM = 0.25
SPLITS = ["train"] * 8 + ["val"] * 2 + ["test"] * 6
FIRST_SEED = 9001


def write_case(case: Case, seed: int) -> None:
    examination, grid = draw_case(SITE, seed)
    write_volume(Volume(examination.image(grid).round().short(), grid.affine), case.image)
    write_volume(Volume((examination.lumen_distance(grid) < WIDER_MM).byte(), grid.affine), case.label)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True)
    cases = []
    for number, split in enumerate(tqdm(SPLITS, unit="scan", disable=None)):
        name = f"E{number + 1:02}"
        cases.append(Case(name, "E", split, folder / f"{name}.img.nii.gz", folder / f"{name}.label.nii.gz"))
        write_case(cases[-1], FIRST_SEED + number)
    write_manifest(cases, folder / "manifest.csv")


if __name__ == "__main__":
    main()
