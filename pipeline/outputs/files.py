"""The output files of `segment` and `centerline`. None of them holds a path or header text from the input."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.outputs.atomic import staged
from corotree.pipeline.outputs.exports import label_map, write_markups, write_measures, write_vtp
from corotree.pipeline.outputs.overview import draw_overview
from corotree.pipeline.outputs.page import render_page
from corotree.pipeline.outputs.summary import centerlines_summary, result_summary
from corotree.pipeline.outputs.surface import write_stl
from corotree.transforms.anatomy.names import name_vessels
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.volume.labels import labelled_voxels
from corotree.transforms.volume.nifti import write_volume
from corotree.transforms.volume.volume import Volume

OUTPUT_FILES = (
    *("lumen.nii.gz", "centerlines.json", "result.json", "overview.png", "report.html"),
    *("vessels.nii.gz", "lumen.stl", "centerlines.vtp", "markups.mrk.json", "measures.csv"),
)


def write_centerlines(tree: CenterlineTree, folder: Path) -> None:
    with staged(folder) as scratch:
        (scratch / "centerlines.json").write_text(json.dumps(centerlines_summary(name_vessels(tree))))


def write_segmentation(found: Segmentation, scan: Volume, scratch: Path, case_id: str | None) -> dict[str, Any]:
    """Write all but `result.json`, and return what that is to hold. `case_id` heads the page: no patient's name."""
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        # Compression runs beside the rest.
        volumes = [pool.submit(write_volume, found.lumen, scratch / "lumen.nii.gz")]
        lumen, summary = labelled_voxels(found.lumen), result_summary(found)
        volumes.append(pool.submit(write_volume, label_map(found, lumen), scratch / "vessels.nii.gz"))
        (scratch / "centerlines.json").write_text(json.dumps(centerlines_summary(found.anatomy)))
        draw_overview(found, scan).save(scratch / "overview.png", compress_level=3)
        (scratch / "report.html").write_text(render_page(found, summary, case_id), "utf-8", "xmlcharrefreplace")
        write_stl(lumen, scratch / "lumen.stl")
        write_vtp(found, scratch / "centerlines.vtp")
        write_markups(found, scratch / "markups.mrk.json")
        write_measures(found, scratch / "measures.csv")
        for written in volumes:
            written.result()
    seconds = {**found.seconds, "write": time.perf_counter() - start}
    return summary | {"seconds": {stage: round(value, 3) for stage, value in seconds.items()}}
