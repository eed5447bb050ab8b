"""Reading and writing NIfTI files."""

import math
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from corotree.transforms.errors import InputError
from corotree.transforms.volume.volume import Volume

SUFFIXES = (".nii.gz", ".nii")
MOST_VOXELS = 2**30  # twice a whole body at 512×512×2000
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_TORCH_TYPES = (np.uint8, np.int16, np.float32)


def _affine_mm(image: nib.Nifti1Pair) -> np.ndarray:
    """The sform if its code is set, else the qform, as nibabel chooses."""
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("its header gives no orientation, so left and right would be a guess; convert it again")
    affine = np.diag([*[_MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)] * 3, 1]) @ image.affine
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise InputError("its header holds a degenerate affine; convert it again")
    return affine


def _values(image: nib.Nifti1Pair, missing: float) -> np.ndarray:
    shape = image.shape
    if len(shape) < 3 or min(shape[:3]) < 2 or math.prod(shape[3:]) != 1:
        raise InputError(f"its shape is {shape}; expected one 3D volume, so save each phase as its own file")
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(f"its shape is {shape}; the limit is {MOST_VOXELS:,} voxels, so crop it to the chest")
    if image.get_data_dtype().kind not in "iuf":
        raise InputError(f"its voxels are of type {image.get_data_dtype()}; expected real numbers")
    values = np.asarray(image.dataobj).reshape(shape[:3])
    values = values if values.dtype in _TORCH_TYPES else values.astype(np.float32)
    if values.dtype == np.float32:
        values[~np.isfinite(values)] = missing
    return values


def read_volume(path: Path, *, missing: float = 0.0) -> Volume:
    """Read one 3D volume, with its affine in millimetres. NaN and infinite voxels become `missing`."""
    try:
        if not path.is_file():
            raise InputError("it is a folder; expected a NIfTI file" if path.is_dir() else "there is no such file")
        image = nib.load(path, mmap=False)
        if not isinstance(image, nib.Nifti1Pair):
            raise ImageFileError
        affine = _affine_mm(image)
        return Volume(torch.from_numpy(_values(image, missing)), affine)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except (ImageFileError, HeaderDataError):
        raise InputError(f"cannot read {path}: it is not a NIfTI file; expected .nii or .nii.gz") from None
    except PermissionError:
        raise InputError(f"cannot read {path}: permission denied") from None
    except (OSError, EOFError, zlib.error):
        raise InputError(f"cannot read {path}: it is truncated or damaged; copy or convert it again") from None


def write_volume(volume: Volume, path: Path) -> None:
    """Write with a fresh header, so that no text from the source file comes along."""
    image = nib.Nifti1Image(volume.values.numpy(), volume.affine)
    image.set_sform(volume.affine, code="scanner")
    image.set_qform(volume.affine, code="scanner")
    image.header.set_xyzt_units("mm")
    nib.save(image, path)
