"""The `corotree` command. Heavy imports wait until a command runs, so that help and usage errors are instant."""

import argparse
import gc
import logging
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from corotree.transforms.errors import InputError


def _segment(args: argparse.Namespace) -> None:
    from corotree.pipeline.api import SHIPPED_BUNDLE, Segmenter

    found = Segmenter(args.bundle or SHIPPED_BUNDLE, device=args.device, solver=args.solver)(args.scan, args.output)
    for warning in found.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Found {found.tree.edge_mm.sum():.0f} mm of coronary artery. Look at {args.output / 'overview.png'}")


def _centerline(args: argparse.Namespace) -> None:
    from corotree.pipeline.api import centerline

    tree = centerline(args.mask, args.output, label=args.label, roots_ras=args.root or (), solver=args.solver)
    print(f"Traced {tree.edge_mm.sum():.0f} mm into {args.output / 'centerlines.json'} (trees: {len(tree.roots)})")


def _simulate(args: argparse.Namespace) -> None:
    from corotree.pipeline.api import usable_device
    from corotree.pipeline.manifest import read_manifest, select
    from corotree.pipeline.simulation.cohort import simulate_cohort

    cases = select(read_manifest(args.manifest), site=args.site, split=args.split, case_id=args.case)
    written = simulate_cohort(cases, device=usable_device(args.device))
    print(f"Simulated cases written: {written}. Already there or not simulated: {len(cases) - written}.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="corotree", description="Coronary arteries from CT angiography. For research use; not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"corotree {version('corotree')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    segment = commands.add_parser("segment", help="find the coronary lumen in a scan")
    segment.set_defaults(run=_segment)
    segment.add_argument("scan", type=Path, help="a CT angiogram, .nii or .nii.gz")
    segment.add_argument("--bundle", type=Path, help="a bundle folder (default: the shipped one)")
    segment.add_argument("--device", help="cpu or cuda (default: a GPU if there is one)")

    centerline = commands.add_parser("centerline", help="trace the centerline tree of any vessel mask")
    centerline.set_defaults(run=_centerline)
    centerline.add_argument("mask", type=Path, help="a mask, .nii or .nii.gz")
    centerline.add_argument("--label", type=int, metavar="N", help="the vessel's value, if the mask holds several")
    centerline.add_argument(
        "--root",
        type=float,
        nargs=3,
        action="append",
        metavar=("X", "Y", "Z"),
        help="where a tree begins, in RAS mm; may be repeated (default: the widest end of each piece)",
    )
    for command in (segment, centerline):
        command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="the folder to write into")
        command.add_argument("--solver", choices=("dijkstra", "itk"), default="dijkstra", help="for minimal paths")

    simulate = commands.add_parser("simulate", help="write the simulated scans and labels that a manifest lists")
    simulate.set_defaults(run=_simulate)
    simulate.add_argument("manifest", type=Path)
    for name in ("site", "split", "case"):
        simulate.add_argument(f"--{name}", help=f"only this {name}")
    simulate.add_argument("--device", default="cpu", help="cpu or cuda; the noise differs between them (default: cpu)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 1 refused or failed, 2 a wrong call."""
    args = _parser().parse_args(argv)
    progress, handler = logging.getLogger("corotree"), logging.StreamHandler()
    progress.setLevel(logging.INFO)
    progress.addHandler(handler)
    try:
        args.run(args)
    except InputError as error:
        print(f"corotree: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"corotree: cannot write {error.filename or 'the output'}: {error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        progress.removeHandler(handler)
    return 0


def run() -> None:
    """The installed command. Collecting garbage among torch's and MONAI's modules would cost it a second."""
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    sys.exit(code)
