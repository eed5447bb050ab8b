"""How a test run ends. This loads before torch does, so that every library's exit handler still runs."""

import faulthandler
import multiprocessing
import sys
import threading

import pytest

from corotree.pipeline.startup import skip_unloading_modules

PATIENCE_SECONDS = 120
codes = []
# Only the tests hold torch, ITK, SimpleITK and VTK in one process, and nothing can time out their native destructors.
# Tests that start a program still let it end in the ordinary way.
skip_unloading_modules(codes)


def running():
    return {*multiprocessing.active_children(), *(thread for thread in threading.enumerate() if not thread.daemon)}


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    """Python would wait at exit for such a thread or process, in a user's program too."""
    before = running()
    yield
    assert not running() - before


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main():
    code = yield
    codes.append(int(code))
    faulthandler.dump_traceback_later(PATIENCE_SECONDS, file=sys.__stderr__, exit=True)  # a hang fails, with its place
    return code
