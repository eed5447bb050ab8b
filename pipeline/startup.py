"""Shortcuts for a process that runs one command and ends. A program that imports corotree gets none of them."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_unused: list[str] = []


def _tune() -> None:
    gc.set_threshold(1_000_000)  # collecting among torch's and MONAI's modules would cost a second
    sys.setswitchinterval(1e-4)  # or a thread that reads a scan waits 5 ms for the interpreter after every block
    _unused.extend(("ignite", "matplotlib", "pandas", "scipy.signal", "tensorboard", "torch.utils.tensorboard"))
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # with huge pages, a nearly empty mask would be paged in whole
    if platform.libc_ver()[0] == "glibc":  # reuse the memory of freed tensors, since fresh pages are slow to map
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2**28)


def skip_unloading_modules(codes: list[int]) -> None:
    """Exit with the first of `codes`, if there is one by then, once threads have ended and later exit handlers run."""

    @atexit.register  # the first to register is the last to run
    def leave() -> None:
        with suppress(IndexError, OSError):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(codes[0])


def run_alone(command: Callable[[], int]) -> NoReturn:
    """Run `command` as the whole life of this process, and exit with its code."""
    codes: list[int] = []
    skip_unloading_modules(codes)
    _tune()
    codes.append(command())
    sys.exit(codes[0])


def import_monai_for_inference() -> None:
    """MONAI loads each optional package that it finds. Those for training and plots are two thirds of its time."""
    hidden = [name for name in _unused if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("monai")
    finally:
        for name in hidden:
            del sys.modules[name]
