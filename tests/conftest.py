import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial import KDTree

from corotree.pipeline.api import Segmenter
from corotree.pipeline.simulation.cases import simulate_case
from corotree.pipeline.simulation.sites import SITES
from corotree.transforms.centerline.polyline import resample
from corotree.transforms.volume.nifti import write_volume
from corotree.transforms.volume.volume import Volume


@pytest.fixture(scope="session")
def tubes():
    """Makes a mask of round-ended tubes, each given as waypoints (x, y, z, radius), on an anisotropic grid."""

    def make(*courses, spacing=(0.4, 0.45, 0.6)):
        balls = np.vstack([resample(np.array(course, float), 0.1) for course in courses])
        low, high = balls[:, :3].min(0) - 6.1, balls[:, :3].max(0) + 6
        affine, shape = from_matvec(np.diag(spacing), low), ((high - low) / spacing).astype(int)
        points = apply_affine(affine, np.indices(shape).reshape(3, -1).T)
        inside = np.zeros(len(points), np.uint8)
        inside[np.concatenate(KDTree(points).query_ball_point(balls[:, :3], balls[:, 3])).astype(int)] = 1
        return Volume(torch.from_numpy(inside.reshape(shape)), affine)

    return make


@pytest.fixture(scope="session")
def case():
    return simulate_case(SITES["A"], 7)


@pytest.fixture(scope="session")
def scan(case):
    return Volume(torch.from_numpy(case.image), case.affine)


@pytest.fixture(scope="session")
def label(case):
    return Volume(torch.from_numpy(case.label), case.affine)


@pytest.fixture(scope="session")
def scan_path(scan, tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / "冠脉 a.b.nii"
    write_volume(scan, path)
    return path


@pytest.fixture(scope="session")
def segmenter():
    return Segmenter(device="cpu")


@pytest.fixture(scope="session")
def found(segmenter, scan_path):
    return segmenter(scan_path)
