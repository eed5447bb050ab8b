"""The Python API. It runs the same bundle as `python -m monai.bundle run`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources import files
from os import PathLike
from pathlib import Path

import torch
from monai.bundle import ConfigParser
from monai.data import MetaTensor
from numpy.typing import ArrayLike

from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.outputs.files import write_centerlines, write_segmentation
from corotree.transforms.centerline.dictionary import TraceMaskd
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.volume.dictionary import AIR_HU
from corotree.transforms.volume.nifti import read_volume
from corotree.transforms.volume.volume import Volume

__all__ = ["SHIPPED_BUNDLE", "CenterlineTree", "InputError", "Segmentation", "Segmenter", "centerline", "segment"]

SHIPPED_BUNDLE = Path(str(files("corotree.bundles") / "coronary_segmentation"))
logger = logging.getLogger(__name__)
AnyPath = str | PathLike[str]


@contextmanager
def _blaming(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None


def usable_device(name: str | torch.device | None) -> torch.device:
    """The device called `name`, or by default a GPU if there is one."""
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError):
        raise InputError(f"there is no device {str(name)!r} here; try cpu") from None


class Segmenter:
    """A loaded bundle. Keep one to segment many scans."""

    def __init__(
        self, bundle: AnyPath = SHIPPED_BUNDLE, *, device: str | torch.device | None = None, solver: str = "dijkstra"
    ) -> None:
        config, weights = Path(bundle, "configs", "inference.json"), Path(bundle, "models", "model.pt")
        if not (config.is_file() and weights.is_file()):
            raise InputError(f"{bundle} is not a bundle: expected configs/inference.json and models/model.pt in it")
        try:
            parser = ConfigParser(ConfigParser.load_config_file(config))
            # Paths stay out of the config: MONAI would evaluate one that starts with $ or @.
            self.network = parser.get_parsed_content("network_def")
            self.network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
            self.preprocessing = parser.get_parsed_content("preprocessing")
            self.inferer = parser.get_parsed_content("inferer")
        except Exception as error:  # torch and MONAI raise many kinds for a damaged file
            raise InputError(f"the bundle {bundle} is damaged: {str(error).partition(chr(10))[0]}") from error
        self.network.to(usable_device(device)).eval()
        self.inferer.solver = solver

    def __call__(self, scan: AnyPath | MetaTensor, output: AnyPath | None = None) -> Segmentation:
        """Segment a NIfTI file, or an image (1, X, Y, Z) in HU. With `output`, write the result files into that folder.

        Raises `InputError` if the scan cannot be read or shows no aortic root.
        """
        start = time.perf_counter()
        if isinstance(scan, MetaTensor):
            volume, name = Volume.of(scan), "the image"
            image = replace(volume, values=volume.values.nan_to_num(AIR_HU, AIR_HU, AIR_HU)).to_image()
        else:
            image, name = self.preprocessing({"image": scan})["image"], str(scan)
        reading = time.perf_counter() - start
        logger.info("%-17s %5.1f s", "read", reading)
        with _blaming(f"cannot segment {name}"):
            found = self.inferer(image[None], self.network).segmentation
        found = replace(found, seconds={"read": reading, **found.seconds})
        if output is not None:
            write_segmentation(found, Volume.of(image), Path(output))
        return found


def segment(scan: AnyPath | MetaTensor, output: AnyPath | None = None) -> Segmentation:
    """Segment one scan with the shipped bundle; see `Segmenter`."""
    return Segmenter()(scan, output)


def centerline(
    mask: AnyPath | MetaTensor,
    output: AnyPath | None = None,
    *,
    label: int | None = None,
    roots_ras: ArrayLike = (),
    solver: str = "dijkstra",
) -> CenterlineTree:
    """The centerline tree of any vessel mask. With `output`, write `centerlines.json` into that folder."""
    image, name = (mask, "the mask") if isinstance(mask, MetaTensor) else (read_volume(Path(mask)).to_image(), mask)
    with _blaming(f"cannot trace {name}"):
        tree = TraceMaskd(label=label, roots_ras=roots_ras, solver=solver)({"label": image})["tree"]
    if output is not None:
        write_centerlines(tree, Path(output))
    return tree
