"""Whether simulated scans keep their main arteries, and whether the status says so when one does not.

    corotree simulate data_manifest.csv --split test
    corotree segment data_manifest.csv --split test -o results
    python benchmarks/arteries.py data_manifest.csv results

An artery is kept if 90% of its open centerline lies within 1.2 mm of the mask. It is counted twice: whole, out to a tip
that may be 0.8 mm wide, and only where it is over 1.5 mm wide when healthy, as the clinic grades it.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corotree.pipeline.manifest import read_manifest
from corotree.pipeline.outputs.folder import read_result
from corotree.pipeline.simulation.cases import draw_case
from corotree.pipeline.simulation.examination import Examination
from corotree.pipeline.simulation.sites import SITES
from corotree.transforms.anatomy.profile import SMALLEST_GRADED_MM
from corotree.transforms.reading.read import read_volume
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.voxels import Voxels

NEAR_MM, ENOUGH = 1.2, 0.9


def main_arteries(examination: Examination) -> dict[str, np.ndarray]:
    """For each, the points of its open lumen as the scan shows them, with the healthy radius as a fourth column."""
    chest = examination.chest
    names = np.concatenate([[artery.name] * len(artery.balls) for artery in chest.arteries])
    healthy_mm = np.concatenate([artery.balls[:, 3] for artery in chest.arteries])
    points = examination.in_scan(chest.disease.lumen[:, :3])
    shown = (chest.disease.lumen[:, 3] > 0) & np.isfinite(points[:, 0])
    return {name: np.column_stack([points, healthy_mm])[shown & (names == name)] for name in ("LAD", "LCX", "RCA")}


def least_kept(arteries: dict[str, np.ndarray], lumen: Voxels) -> dict[str, float]:
    found = [(lumen.search.query(balls[:, :3])[0] <= NEAR_MM, 2 * balls[:, 3]) for balls in arteries.values()]
    graded = [near[width_mm > SMALLEST_GRADED_MM] for near, width_mm in found]
    return {
        "whole": min(near.mean() for near, _ in found),
        "graded": min(near.mean() for near in graded if len(near)),
    }


def measure(site: str, seed: int, folder: Path) -> dict[str, Any]:
    if (result := read_result(folder)) is None:  # refused
        return {"whole": 0.0, "graded": 0.0, "flagged": True, "warned": True}
    lumen = labelled_voxels(read_volume(folder / "lumen.nii.gz"))
    kept = least_kept(main_arteries(draw_case(SITES[site], seed)[0]), lumen)
    return {**kept, "flagged": result["status"] != "ok", "warned": bool(result["warnings"])}


def tally(rows: pd.DataFrame, extent: str) -> dict[str, int]:
    kept = rows[extent] >= ENOUGH
    return {
        "scans": len(rows),
        "kept": kept.sum(),
        "kept but flagged": (kept & rows["flagged"]).sum(),
        "lost and not flagged": (~kept & ~rows["flagged"]).sum(),
        "no warning": (~rows["warned"]).sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    cases = [case for case in read_manifest(args.manifest) if case.split == args.split]
    rows = pd.DataFrame(
        [{"site": case.site, **measure(case.site, case.seed, args.results / case.case_id)} for case in cases],
        [case.case_id for case in cases],
    )
    print(rows[(rows["whole"] < ENOUGH) | rows["flagged"]].round(2).to_string())
    for extent in ("whole", "graded"):
        table = pd.DataFrame({site: tally(group, extent) for site, group in rows.groupby("site")}).T
        print(f"\n{extent} arteries\n{table.to_string()}")


if __name__ == "__main__":
    main()
