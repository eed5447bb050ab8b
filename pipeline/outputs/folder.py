"""One case's folder: the files that depend on how the scan came, and the marks by which a rerun knows its result."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corotree.pipeline.cascade.guidance import Guidance
from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.outputs.atomic import staged
from corotree.pipeline.outputs.files import OUTPUT_FILES, write_segmentation
from corotree.transforms.errors import InputError
from corotree.transforms.reading.read import source_files
from corotree.transforms.volume.deflate import zlib
from corotree.transforms.volume.nifti import write_volume
from corotree.transforms.volume.volume import Volume

if TYPE_CHECKING:
    from monai.data import MetaTensor

RESULT, SEG, GIVEN_MASK, SUMMARY = "result.json", "lumen.seg.dcm", "given-mask.nii.gz", "summary.csv"
OUTDATED = ".outdated"
CASE_FILES = (RESULT, *(name for name in OUTPUT_FILES if name != RESULT), SEG, GIVEN_MASK)
_SAMPLE_BYTES = 4096


def digest(*parts: object) -> str:
    """Of text that may hold paths or UIDs, which must not reach a result."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:32]


def _sample(path: Path, start: int) -> int:
    with path.open("rb") as file:
        file.seek(start)
        return zlib.crc32(file.read(_SAMPLE_BYTES))


def files_stamp(scan: Path) -> str | None:
    """Changes with any of a scan's files, and takes no time to find. None if they cannot be reached."""
    try:
        stats = [(path, path.stat()) for path in source_files(scan) if path.name != SEG]
        # Archives can give every file one date, so a little of the content counts too.
        return digest([(stat.st_size, stat.st_mtime_ns, _sample(path, stat.st_size // 2)) for path, stat in stats])
    except (InputError, OSError):
        return digest("unreadable") if scan.is_file() else None


def _dicom_frames(image: "MetaTensor") -> list[tuple[str, int]]:
    return json.loads(image.meta.get("dicom_frames", "[]"))


def content_stamp(image: "MetaTensor") -> str:
    """Changes with the voxels, their place, or the identity that a SEG would carry, but not when files are copied."""
    volume = Volume.of(image)
    voxels = zlib.crc32(volume.values.permute(2, 1, 0).contiguous().numpy().data.cast("B"))
    return digest(voxels, volume.affine.tolist(), [_sample(Path(path), 0) for path, _ in _dicom_frames(image)[:1]])


def read_result(folder: Path) -> dict[str, Any] | None:
    """The folder's `result.json`, if it has a sound one."""
    with suppress(OSError, ValueError):
        if isinstance(result := json.loads((folder / RESULT).read_bytes()), dict) and "status" in result:
            return result
    return None


def set_aside(folder: Path) -> None:
    """Hide a result that no longer belongs to its input. The next one to be written there deletes it."""
    (folder / OUTDATED).mkdir(exist_ok=True)
    for name in CASE_FILES:
        with suppress(FileNotFoundError):
            (folder / name).replace(folder / OUTDATED / name)


def save_result(
    found: Segmentation,
    image: "MetaTensor",
    folder: Path,
    *,
    stamps: Mapping[str, str | None] | None = None,
    guidance: Guidance | None = None,
    title: str | None = None,
) -> Segmentation:
    """Write one whole result, with a SEG if `image` came from DICOM. Returns `found`, with a note if that failed."""
    seg = None
    if frames := _dicom_frames(image):
        from corotree.pipeline.outputs.dicom_seg import encode_seg

        try:
            seg = encode_seg(found.lumen, frames)
        except InputError as error:
            found = replace(found, notes=(*found.notes, f"No DICOM SEG was written: {error}."))

    with staged(folder, last=RESULT, replaces=(*CASE_FILES, OUTDATED)) as scratch:
        result = write_segmentation(found, Volume.of(image), scratch, title)
        if seg:
            (scratch / SEG).write_bytes(seg)
        if guidance and guidance.mask is not None:  # it may be this folder's lumen, edited, and about to be replaced
            write_volume(guidance.mask, scratch / GIVEN_MASK)
        result |= {
            "given": guidance.record if guidance else None,
            "files": sorted([RESULT, *(path.name for path in scratch.iterdir())]),
            "stamps": dict(stamps or {}),
        }
        (scratch / RESULT).write_text(json.dumps(result, indent=2) + "\n")
    return found
