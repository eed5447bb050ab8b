"""What the bundle's inference config calls on: its list of scans, and the transform that saves each result."""

from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from monai.transforms import Transform

from corotree.pipeline.outputs.files import write_segmentation
from corotree.transforms.errors import InputError
from corotree.transforms.volume.nifti import SUFFIXES
from corotree.transforms.volume.volume import Volume


def _case_id(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def list_scans(folder: str | Path) -> list[dict[str, str]]:
    """The NIfTI files directly in `folder`. Hidden files, such as macOS's `._` twins, are not scans."""
    paths = [path for path in sorted(Path(str(folder)).glob("[!.]*")) if path.name.lower().endswith(SUFFIXES)]
    if not paths:
        raise InputError(f"{folder} holds no .nii or .nii.gz file; set dataset_dir to a folder of scans")
    name, count = Counter(_case_id(path).casefold() for path in paths).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} scans in {folder} are named {name}, and their results would collide; rename one")
    return [{"image": str(path)} for path in paths]


class SaveSegmentationd(Transform):
    """Writes the outputs of `corotree segment` into `output_dir/CASE_ID/`."""

    def __init__(self, output_dir: str | Path) -> None:
        self.output_dir = Path(str(output_dir))

    def __call__(self, data: Mapping[Hashable, Any]) -> Mapping[Hashable, Any]:
        folder = self.output_dir / _case_id(Path(data["image"].meta["filename_or_obj"]))
        write_segmentation(data["pred"].segmentation, Volume.of(data["image"]), folder)
        return data
