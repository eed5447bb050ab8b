"""The Python API. It runs the same bundle as `python -m monai.bundle run`."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from monai.data import Dataset, MetaTensor
from numpy.typing import ArrayLike

from corotree.pipeline.cascade.bundle import CohortEvaluator, SaveSegmentationd, list_scans, usable_device
from corotree.pipeline.cascade.guidance import Guidance
from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.cohort.resume import bundle_stamp, choice_stamp
from corotree.pipeline.cohort.summary import Outcome
from corotree.pipeline.outputs.atomic import check_writable
from corotree.pipeline.outputs.folder import content_stamp, files_stamp, save_result
from corotree.pipeline.tracing import AnyPath, as_points, blaming, centerline, open_mask
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.reading.read import AIR_HU
from corotree.transforms.volume.labels import Label, lumen_on
from corotree.transforms.volume.volume import Volume

__all__ = [
    "SHIPPED_BUNDLE",
    "CenterlineTree",
    "InputError",
    "Outcome",
    "Segmentation",
    "Segmenter",
    "centerline",
    "segment",
]

SHIPPED_BUNDLE = Path(str(files("corotree.bundles") / "coronary_segmentation"))
logger = logging.getLogger(__name__)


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
        self.inferer.solver, self.bundle = solver, Path(bundle)

    def __call__(
        self,
        scan: AnyPath | MetaTensor,
        output: AnyPath | None = None,
        *,
        series: str | None = None,
        orientation: str | None = None,
        ostia_ras: ArrayLike = (),
        mask: AnyPath | MetaTensor | None = None,
        label: Label = None,
        keep_wall: bool = False,
    ) -> Segmentation:
        """Segment a file, a DICOM folder, or an image (1, X, Y, Z) in HU. With `output`, write the result there.

        `series` chooses among several volumes, and `orientation` stands in for a header's. `ostia_ras` (N, 3), and a
        `mask` whose lumen is `label`, correct the automatic result: see `Guidance`.
        Raises `InputError` if the scan cannot be read or shows no aortic root.
        """
        if output is not None:
            check_writable(Path(output))
        start, stamps = time.perf_counter(), {"choice": choice_stamp(series, orientation)}
        if isinstance(scan, torch.Tensor):
            volume, name = Volume.of(scan), "the image"
            image = replace(volume, values=volume.values.nan_to_num(AIR_HU, AIR_HU, AIR_HU)).to_image()
        else:
            stamps["files"], name = files_stamp(Path(scan)), str(scan)
            image = self.preprocessing({"image": scan, "series": series, "orientation": orientation})["image"]
        guidance = Guidance(as_points(ostia_ras), keep_wall=keep_wall)
        if mask is not None:
            given, mask_name = open_mask(mask, orientation)
            with blaming(f"cannot use {mask_name}"):
                guidance = replace(guidance, mask=lumen_on(given, Volume.of(image), label, required=True))
        reading = time.perf_counter() - start
        logger.info("%-17s %5.1f s", "read", reading)
        with blaming(f"cannot segment {name}"):
            found = self.inferer(image[None], self.network, guidance=guidance).segmentation
        found = replace(found, seconds={"read": reading, **found.seconds})
        if output is None:
            return found
        stamps["bundle"] = bundle_stamp(self.bundle, found.weights_sha256, self.inferer)
        stamps["content"] = content_stamp(image)
        return save_result(found, image, Path(output), stamps=stamps, guidance=guidance)

    def cohort(
        self,
        cases: AnyPath | Sequence[Mapping[str, str]],
        output: AnyPath,
        *,
        series: str | None = None,
        orientation: str | None = None,
    ) -> list[Outcome]:
        """Segment a manifest or a folder of scans into `output/CASE_ID/`, and write `summary.csv`.

        `cases` may also list each one's `image` and `case_id`. Finished cases are skipped, and a bad one stops nothing.
        """
        folder = Path(output)
        listed = list_scans(Path(cases), folder) if isinstance(cases, str | PathLike) else cases
        parts = Dataset(listed, self.preprocessing), self.network, self.inferer, SaveSegmentationd(folder)
        return CohortEvaluator(*parts, folder, self.bundle, series=series, orientation=orientation).run()


def segment(scan: AnyPath | MetaTensor, output: AnyPath | None = None, **options: Any) -> Segmentation:
    """Segment one scan with the shipped bundle; see `Segmenter.__call__` for the options."""
    return Segmenter()(scan, output, **options)
