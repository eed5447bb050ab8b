"""Segment degraded copies of a real scan: python benchmarks/degraded.py SCAN FOLDER

Prints how much of the scan's own LAD, LCX and RCA each copy keeps, and saves its lumen for checks against landmarks.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from corotree.pipeline.api import Segmenter
from corotree.transforms.reading.read import read_volume
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.nifti import write_volume
from corotree.transforms.volume.volume import Volume

PLAIN_HU, NOISE_HU, SLICE_MM = 45, 40, 1.25
STEPS = (3, 2), (-2, 3)  # pixels
MOTION = "motion"


def stepped(volume: Volume, slabs: np.ndarray, sign: int) -> Volume:
    """With each of `slabs`, a first and last slice, moved sideways or, by the other `sign`, back."""
    values = volume.values.clone()
    for (first, last), (across, down) in zip(slabs, STEPS, strict=True):
        values[..., first:last] = values[..., first:last].roll((sign * across, sign * down), (0, 1))
    return Volume(values, volume.affine)


def copies(scan: Volume, slabs: np.ndarray) -> Iterator[tuple[str, Volume]]:
    def copy(values: np.ndarray) -> Volume:
        return Volume(torch.from_numpy(values), scan.affine)

    hu = scan.values.float().numpy()
    yield "faint-by-voxel", copy(hu - np.maximum(hu - PLAIN_HU, 0) / 2)
    yield "faint-by-region", copy(hu - np.maximum(gaussian_filter(hu, 1) - PLAIN_HU, 0) / 2)
    noise = gaussian_filter(np.random.default_rng(0).standard_normal(hu.shape, np.float32), 0.7)
    yield "noise", copy(hu + noise * (NOISE_HU / noise.std()))
    thicker = np.array([1, 1, SLICE_MM / scan.spacing_mm[2]])
    yield "thick", scan.resampled(scan.affine @ np.diag([*thicker, 1]), (scan.shape / thicker).astype(int))
    yield "sharp", copy(hu + 1.5 * (hu - gaussian_filter(hu, (1.2, 1.2, 0))))
    yield MOTION, stepped(scan, slabs, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="with its slices along the last axis")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True)
    segmenter, scan = Segmenter(), read_volume(args.scan)
    clean = segmenter(scan.to_image())
    mains = {name: clean.tree.points_ras[clean.anatomy.named[name]] for name in ("LAD", "LCX", "RCA")}
    slabs = np.quantile(scan.to_index(clean.tree.points_ras)[:, 2], [[0.25, 0.45], [0.65, 0.85]]).astype(int)
    for name, copy in copies(scan, slabs):
        found = segmenter(copy.to_image())
        lumen = stepped(found.lumen, slabs, -1) if name == MOTION else found.lumen
        write_volume(lumen, args.folder / f"{name}.nii.gz")
        search = labelled_voxels(lumen).search
        kept = (f"{vessel} {np.mean(search.query(points)[0] <= 1):.2f}" for vessel, points in mains.items())
        tightest = max((each.percent for each in found.stenoses if each.vessel and not each.doubts), default=0)
        print(f"{name}: {', '.join(kept)}; tightest judged stenosis {tightest:.0f}%", flush=True)


if __name__ == "__main__":
    main()
