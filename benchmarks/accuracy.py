"""The cascade beside its own U-Net, on a manifest's labelled cases: python benchmarks/accuracy.py data_manifest.csv"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from corotree.pipeline.api import SHIPPED_BUNDLE, InputError, Segmenter
from corotree.pipeline.evaluation.metrics import cl_dice, dice, frame_dice
from corotree.pipeline.manifest import Case, read_manifest, select
from corotree.pipeline.simulation.cohort import simulate_cohort
from corotree.transforms.volume.labels import to_mask
from corotree.transforms.volume.nifti import read_volume
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

MEASURES = ("dice", "cl_dice", "frame_dice")


def unet_alone(probability: Volume, traced: Voxels, like: Volume) -> Volume:
    """The U-Net's mask at its best: interpolated onto the scan's grid, and only the pieces that the cascade traced."""
    near = Voxels(np.rint(like.to_index(traced.points_ras)).astype(int), like.affine).dilated(np.array([2, 2, 2]))
    return to_mask(near[like.holds(near.index) & (probability.sample(near.points_ras) > 127.5)], like)


def measure(segmenter: Segmenter, case: Case) -> dict[tuple[str, str], float]:
    label, data = read_volume(case.label), segmenter.preprocessing({"image": case.image})
    try:
        for stage in segmenter.inferer.stages(segmenter.network).values():
            data = stage(data)
    except InputError as error:
        print(f"{case.case_id} scores 0: {error}")
        return {(model, name): 0.0 for model in ("cascade", "U-Net") for name in MEASURES}
    unet = unet_alone(data["origin"].presegmentation.lumen, data["traced"], label)
    scores = {}
    for model, mask in (("cascade", Volume.of(data["pred"])), ("U-Net", unet)):
        values = (dice(mask, label), cl_dice(mask, label), frame_dice(mask, label, data["tree"]))
        scores |= {(model, name): value for name, value in zip(MEASURES, values, strict=True)}
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--bundle", type=Path, default=SHIPPED_BUNDLE)
    args = parser.parse_args()
    cases, segmenter = select(read_manifest(args.manifest), split=args.split), Segmenter(args.bundle)
    simulate_cohort(cases)
    table = pd.DataFrame([measure(segmenter, case) for case in cases], [case.case_id for case in cases])
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    sites = table.groupby([case.site for case in cases]).mean()
    print(pd.concat([table, sites, table.agg(["mean", "min"])]).round(3).to_string())


if __name__ == "__main__":
    main()
