"""Spoil a scan in ways that must be flagged, and change it in ways that must not matter.

python benchmarks/trust.py SCAN [erased] [mirrored] [cropped] [given]
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial import KDTree

from corotree.pipeline.api import Segmentation, Segmenter
from corotree.pipeline.evaluation.metrics import dice
from corotree.transforms.reading.read import read_volume
from corotree.transforms.volume.labels import labelled_voxels, lumen_on
from corotree.transforms.volume.volume import Volume

ERASED_HU, SAME_LESION_MM = -30, 6.0
CROPS_MM = (8, 30), (13, 41)  # round the lumen, and above it


def erased(segmenter: Segmenter, scan: Volume, clean: Segmentation) -> None:
    lumen = labelled_voxels(clean.lumen).dilated(np.array([3, 3, 3]))
    lumen = lumen[scan.holds(lumen.index)]
    node = KDTree(clean.tree.points_ras).query(lumen.points_ras)[1]
    for name in ("LAD", "LCX", "RCA"):
        nodes, values = clean.anatomy.named[name], scan.values.clone()
        gone = tuple(lumen.index[np.isin(node, nodes[len(nodes) // 2 :])].T)
        values.numpy()[gone] = np.minimum(values.numpy()[gone], ERASED_HU)
        found = segmenter(Volume(values, scan.affine).to_image())
        print(f"far half of the {name} erased: {found.flags}", flush=True)


def mirrored(segmenter: Segmenter, scan: Volume, clean: Segmentation) -> None:
    for axes in (*combinations("xyz", 1), *combinations("xyz", 2)):
        mirror = np.diag([-1.0 if axis in axes else 1 for axis in "xyz "])
        found = segmenter(Volume(scan.values, mirror @ scan.affine).to_image())
        agreement = dice(Volume(found.lumen.values, scan.affine), clean.lumen)
        print(f"{' and '.join(axes)} mirrored: Dice {agreement:.3f}; {[flag[:80] for flag in found.flags]}", flush=True)


def cropped(segmenter: Segmenter, scan: Volume, clean: Segmentation) -> None:
    """The scan's slices must rise along its last axis."""
    index = labelled_voxels(clean.lumen).index
    for round_mm, above_mm in CROPS_MM:
        high = index.max(0) + np.array([round_mm, round_mm, above_mm]) / scan.spacing_mm
        found = segmenter(scan.crop(index.min(0) - round_mm / scan.spacing_mm, high).to_image())
        print(
            f"cropped to {round_mm} mm: Dice {dice(lumen_on(found.lumen, scan), clean.lumen):.3f}; {found.flags}",
            flush=True,
        )
    # A crop leaves the U-Net's blocks where they were. Another origin in the header moves them.
    found = segmenter(Volume(scan.values, from_matvec(np.eye(3), [3.3, -5.1, 1.7]) @ scan.affine).to_image())
    print(f"origin moved: Dice {dice(Volume(found.lumen.values, scan.affine), clean.lumen):.3f}", flush=True)


def largest_change(first: Segmentation, second: Segmentation) -> float:
    """In points. Where one result lists no stenosis, its own narrowing at that place counts."""
    changes = [0.0]
    for one, other in ((first, second), (second, first)):
        for stenosis in one.stenoses:
            near = np.linalg.norm(other.tree.points_ras - stenosis.at_ras, axis=1) < SAME_LESION_MM / 2
            listed = [s.percent for s in other.stenoses if np.linalg.norm(s.at_ras - stenosis.at_ras) < SAME_LESION_MM]
            readings = listed or [other.profile.loss_percent[near].max(initial=0)]
            changes.append(min(abs(percent - stenosis.percent) for percent in readings))
    return max(changes)


def given(segmenter: Segmenter, scan: Volume, clean: Segmentation) -> None:
    found = segmenter(scan.to_image(), mask=clean.lumen.to_image())
    before, after = ([(each.vessel, each.percent) for each in result.stenoses] for result in (clean, found))
    print(f"own mask given back: readings move by {largest_change(clean, found):.0f}; {found.flags}\n{before}\n{after}")


def main() -> None:
    checks = {check.__name__: check for check in (erased, mirrored, cropped, given)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("checks", nargs="*", default=list(checks))
    args = parser.parse_args()
    segmenter, scan = Segmenter(), read_volume(args.scan)
    clean = segmenter(scan.to_image())
    print(f"unchanged: {clean.warnings}", flush=True)
    for name in args.checks:
        checks[name](segmenter, scan, clean)


if __name__ == "__main__":
    main()
