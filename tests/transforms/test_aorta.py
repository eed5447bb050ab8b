import numpy as np
import pytest
import torch
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from corotree.transforms.errors import InputError
from corotree.transforms.volume.aorta import find_aortic_roots
from corotree.transforms.volume.tubes import find_tubes
from corotree.transforms.volume.volume import Volume


def cylinder(direction, radius):
    affine = from_matvec(np.eye(3) * 1.25, (-60, -60, -60))
    points = np.moveaxis(np.indices((97,) * 3), 0, -1) * 1.25 - 60
    inside = (radius - np.linalg.norm(np.cross(points, direction), axis=-1)) / 1.25 + 0.5
    return Volume(torch.from_numpy(inside.clip(0, 1) * 480 - 80).float(), affine)


@pytest.mark.parametrize(("tilt", "radius"), [(0, 12), (30, 16), (55, 22)])
def test_a_cylinder_is_found_with_its_axis_and_radius(tilt, radius):
    direction = Rotation.from_euler("yz", (tilt, 40), degrees=True).apply((0, 0, 1))
    tube = find_tubes(cylinder(direction, radius))[0]
    assert np.median(tube.radii_mm) == pytest.approx(radius, abs=0.6)
    assert np.median(np.linalg.norm(np.cross(tube.centres_ras, direction), axis=1)) < 1
    assert np.median(tube.axes @ direction) > 0.97


def test_the_root_and_its_density_are_found_in_a_chest(scan, case):
    root = find_aortic_roots(scan)[0]
    assert np.linalg.norm(root.axis_ras, axis=1).min() < 5  # the simulator puts the root at the origin
    assert root.mean_hu == pytest.approx(case.examination.aorta_hu, abs=20)
    assert root.mean_hu + 90 < root.calcium_hu < root.mean_hu + 160


def test_a_lone_aorta_is_no_root():
    with pytest.raises(InputError, match="ends on a heart"):
        find_aortic_roots(cylinder(np.array([0, 0, 1.0]), 11))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda scan: Volume(scan.values.clamp_max(60), scan.affine), "contrast"),
        (lambda scan: Volume(scan.values + 1024, scan.affine), "offset of 1024"),
        (lambda scan: Volume(scan.values[:, :, ::10], scan.affine @ np.diag([1, 1, 10, 1])), "too coarse"),
        (lambda scan: Volume(scan.values, np.diag([0.001, 0.001, 0.001, 1]) @ scan.affine), "units"),
    ],
)
def test_what_is_no_angiogram_is_refused_with_the_cause(scan, change, cause):
    with pytest.raises(InputError, match=cause):
        find_aortic_roots(change(scan))
