"""Cold `corotree segment` beside nnU-Net's network, on the CPU: python benchmarks/speed.py SCAN.nii.gz"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib

PATCH = 128


def cold_run(command: list[str]) -> tuple[float, float]:
    """Seconds and peak GB of a fresh process."""
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def nnunet_patch_seconds(repeats: int) -> float:
    """nnU-Net's 3d_fullres network in float32, as it runs on a CPU, with no mirroring and no ensemble."""
    import torch  # only now, so that it does not count towards the cold runs' memory
    from monai.networks.nets import DynUNet

    network = DynUNet(3, 1, 2, [3] * 6, [1] + [2] * 5, [2] * 5, filters=[32, 64, 128, 256, 320, 320]).eval()
    patch, seconds = torch.randn(1, 1, PATCH, PATCH, PATCH), []
    with torch.inference_mode():
        for _ in range(repeats + 1):
            start = time.perf_counter()
            network(patch)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    runs = []
    with tempfile.TemporaryDirectory() as out:
        command = [
            str(Path(sys.executable).with_name("corotree")),
            "segment",
            str(args.scan),
            "-o",
            out,
            "--device",
            "cpu",
        ]
        for _ in range(args.repeats):
            runs.append((*cold_run(command), json.loads(Path(out, "result.json").read_text())["seconds"]))
    total, gigabytes, stages = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
    for stage, seconds in {"start-up and exit": total - sum(stages.values()), **stages}.items():
        print(f"{stage:20} {seconds:7.2f} s")
    print(f"{'corotree, cold':20} {total:7.2f} s   peak {gigabytes:.2f} GB")

    patches = math.prod(math.ceil(max(size - PATCH, 0) / (PATCH / 2)) + 1 for size in nib.load(args.scan).shape[:3])
    each = nnunet_patch_seconds(args.repeats)
    print(
        f"{'nnU-Net network':20} {each * patches:7.0f} s   {each:.2f} s for one patch, times {patches} at half overlap"
    )
    print(f"{'speed-up':20} {each * patches / total:7.0f} ×")


if __name__ == "__main__":
    main()
