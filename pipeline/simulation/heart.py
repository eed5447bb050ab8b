"""Chambers and great vessels. The aortic root lies at the origin."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from corotree.pipeline.simulation.curves import joined, spline, tube, wander
from corotree.pipeline.simulation.fields import Field, Grid, ellipsoid, spheres, texture, union
from corotree.pipeline.simulation.traits import ORDINARY, Traits
from corotree.transforms.centerline.polyline import unit

HEART_GRID = Grid.around((-10, 0, -25), (250, 240, 280), 2.5)
_REACH_MM = 16.0  # beyond the thickest fat that follows a great vessel

Circulation = Literal["left", "right", "pulmonary", "caval"]


@dataclass(frozen=True)
class Chamber:
    """A blood pool: the signed distance to its cavity, and how its wall looks."""

    cavity: Field
    circulation: Circulation
    wall_mm: float
    ridged: bool = False  # trabeculae or pectinate muscles
    lobed: bool = False  # an appendage


@dataclass(frozen=True)
class Heart:
    aorta: Field
    chambers: tuple[Chamber, ...]
    left_ventricle: Field  # its outer surface
    ventricles: Field  # the surface that coronaries run on
    obstacles: Field  # what they go round
    hull: Field
    sinuses: np.ndarray  # balls: left, right, non-coronary
    root_axis: np.ndarray
    descending: np.ndarray  # balls along the descending aorta
    lobes: np.ndarray  # balls: fingers of the left appendage, as thin and bright as an artery
    centre: np.ndarray
    axes: np.ndarray  # rows: towards the right ventricle, the anterior groove and the apex
    traits: Traits


class _Layout:
    """One person's size and pose, applied to positions that are typical of an adult."""

    def __init__(self, rng: np.random.Generator, scale: float | None) -> None:
        self.rng = rng
        self.scale = scale or rng.uniform(0.85, 1.15)
        self.pose = Rotation.from_rotvec(rng.normal(0, 0.11, 3)).as_matrix()
        bulges = [texture(HEART_GRID, 30, rng) * rng.uniform(0.8, 2.2) for _ in range(3)]
        self.positions = torch.stack(
            [axis + bulge for axis, bulge in zip(HEART_GRID.coordinates(), bulges, strict=True)]
        )

    def place(self, typical: object, spread_mm: float = 2.5) -> np.ndarray:
        points = np.array(typical, float)
        return self.scale * (points + self.rng.normal(0, spread_mm, points.shape)) @ self.pose.T

    def vessel(self, waypoints: np.ndarray, first_radius: float, last_radius: float) -> Tensor:
        calibre = self.scale * self.rng.uniform(0.85, 1.15)
        balls = tube(spline(waypoints, 3.0), first_radius * calibre, last_radius * calibre)
        return spheres(HEART_GRID, balls, _REACH_MM)

    def blob(self, centre: np.ndarray, radii: tuple[float, float, float]) -> Tensor:
        axes = Rotation.from_rotvec(self.rng.normal(0, 0.25, 3)).as_matrix() @ self.pose.T
        return ellipsoid(self.positions, centre, self.scale * self.rng.uniform(0.85, 1.2, 3) * radii, axes)


def _aorta(layout: _Layout, axis: np.ndarray, radius: float) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The distance to the aorta's lumen, its three sinuses and its descending part."""
    rng = layout.rng
    left = unit(np.cross(axis, np.cross(layout.place((-20, -6, 6), 3.5), axis)))
    apart = np.radians(rng.uniform(110, 155))
    towards = Rotation.from_rotvec(-np.outer([0, apart, np.pi + apart / 2], axis)).apply(left)
    sinuses = np.column_stack([towards * radius * rng.uniform(0.4, 0.55), radius * rng.uniform(0.7, 0.82, 3)])
    descending_radius = radius * rng.uniform(0.68, 0.88)
    arch = layout.place([(15, 7, 42), (8, 0, 72), (-10, -30, 88)], 3)
    down = np.array([(-24, -60, 66), (-27, -68, 25), (-22, -68, -35), (-10, -60, -110), (-4, -52, -190)])
    down = down * layout.scale + rng.normal(0, 2, down.shape) + [rng.uniform(-6, 10), rng.uniform(-8, 4), 0]
    radii = [0.85 * radius, 0.9 * radius, radius * rng.uniform(0.95, 1.3), radius, 0.9 * radius]
    waypoints = np.column_stack([np.vstack([4 * axis, 17 * axis, arch, down]), radii + [descending_radius] * 5])
    course = spline(waypoints, 2.5)
    lumen = union(spheres(HEART_GRID, course, _REACH_MM), spheres(HEART_GRID, sinuses, _REACH_MM), blend_mm=3)
    return lumen, sinuses, course[course[:, 2].argmax() :]


def _appendage(layout: _Layout, atrium: np.ndarray, over: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The left appendage, which ends `over` the first stretch of the circumflex artery, and its fingers."""
    rng = layout.rng
    neck = atrium + layout.place((-24, 8, 10))
    tip = over + rng.normal(0, 3, 3)
    body = layout.vessel(np.array([neck, (neck + tip) / 2 + layout.place((-5, -2, 4)), tip]), 9, 5.5)
    fingers = [
        tube(
            wander(rng, tip, unit(tip - neck) + rng.normal(0, 0.8, 3), rng.uniform(8, 17), 0.5), 3, rng.uniform(0.7, 2)
        )
        for _ in range(rng.integers(0, 6))
    ]
    return body, joined(fingers)


def draw_heart(rng: np.random.Generator, traits: Traits = ORDINARY) -> Heart:
    layout = _Layout(rng, traits.heart_scale)
    place, vessel, uniform = layout.place, layout.vessel, rng.uniform
    root_axis, root_radius = unit(place((9, 2, 18))), layout.scale * uniform(13, 17.5)
    aorta, sinuses, descending = _aorta(layout, root_axis, root_radius)

    apex = unit(place((-15, 19, -16), 3))
    septum = unit(np.cross(apex, np.cross(place((22, 19, 0), 3), apex)))
    anterior = np.cross(apex, septum) * np.sign(np.cross(apex, septum)[2])
    axes = np.array([septum, anterior, apex])
    width, length = layout.scale * uniform(29, 37), layout.scale * uniform(78, 98)
    base = -0.6 * width * septum - 0.68 * width * anterior + 14 * apex
    behind_base = float(base @ apex) - torch.einsum("c,cxyz->xyz", torch.tensor(apex).float(), layout.positions)

    def ventricle(centre: np.ndarray, radii: list[float]) -> Tensor:
        return -union(-ellipsoid(layout.positions, centre, radii, axes), -behind_base, blend_mm=12)

    left_ventricle = ventricle(base + 0.3 * length * apex, [width, width, 0.7 * length])
    right_centre = base + 0.22 * length * apex + uniform(0.65, 0.9) * width * septum
    right_ventricle = ventricle(right_centre, [width * uniform(0.9, 1.15), width, length * uniform(0.55, 0.68)])
    left_atrium = base - 24 * apex + place((4, 0, 2))
    right_atrium = base + 1.5 * width * septum - 10 * anterior - 20 * apex + rng.normal(0, 2, 3)

    left_cavity = left_ventricle + uniform(7, 13) + 0.8 * texture(HEART_GRID, 14, rng)
    outflow = vessel(np.array([base + 22 * apex + 4 * septum, -12 * root_axis, -4 * root_axis]), 12, 10.5)
    inflow = vessel(np.array([left_atrium, base + 15 * apex]), 13, 13)
    pulmonary_veins = [
        vessel(left_atrium + place([(18 * side, -3, z / 2), (42 * side, -9, z), (70 * side, -14, 2 * z)]), 8, 4)
        for side in (-1, 1)
        for z in (-11, 12)
    ]
    left = union(layout.blob(left_atrium, (28, 17, 22)), inflow, *pulmonary_veins, blend_mm=5)
    left = union(torch.maximum(left, uniform(1, 3) - aorta), outflow, blend_mm=1)
    appendage, lobes = _appendage(
        layout, left_atrium, base + 1.25 * width * anterior - 0.55 * width * septum - 4 * apex
    )

    conus = right_centre + 0.45 * width * anterior + 6 * apex
    valve = (root_radius + 15) * unit(place((-14, 24, 12), 2))
    fork = place((-20, -12, 40))
    pulmonary = union(
        vessel(np.array([conus, valve, place((-24, 10, 32)), fork]), 12, 13),
        vessel(np.vstack([fork, place([(8, -24, 36), (45, -26, 30), (75, -30, 15)])]), 11, 7),
        vessel(np.vstack([fork, place([(-40, -32, 44), (-62, -48, 25)])]), 11, 7),
        blend_mm=4,
    )
    right_wall = uniform(1, 3.5)
    tricuspid = vessel(np.array([right_atrium, right_centre + 0.3 * width * septum]), 13, 13)
    lower_cava = vessel(right_atrium + place([(0, -8, -15), (-2, -16, -50), (-2, -16, -130)]), 11, 10)
    upper_cava = vessel(np.vstack([right_atrium + place((3, -8, 10)), place([(40, -10, 35), (34, -8, 120)])]), 10, 8)
    right_appendage = vessel(np.array([right_atrium + place((2, 8, 8)), place((28, 20, 6), 4)]), 13, 6)
    atrium = union(layout.blob(right_atrium, (20, 21, 26)), lower_cava, tricuspid, blend_mm=5)

    def clear_of(cavity: Tensor, *others: Tensor) -> Field:
        for other in others:
            cavity = -union(-cavity, other - uniform(0.8, 3), blend_mm=3)
        return Field(cavity, HEART_GRID)

    left_heart = (aorta, left_ventricle, left)
    chambers = [
        Chamber(clear_of(right_ventricle + right_wall, *left_heart), "right", right_wall, ridged=True),
        Chamber(clear_of(atrium, *left_heart), "right", uniform(0.5, 2), ridged=rng.random() < 0.5),
        Chamber(clear_of(right_appendage, aorta), "right", uniform(0.4, 1.5), ridged=True, lobed=True),
        Chamber(clear_of(upper_cava, aorta, left, pulmonary), "caval", uniform(0.4, 1.2)),
        Chamber(clear_of(pulmonary, *left_heart), "pulmonary", uniform(0.6, 2)),
        Chamber(
            clear_of(appendage, aorta, pulmonary), "left", uniform(0.4, 1.5), ridged=rng.random() < 0.7, lobed=True
        ),
        Chamber(Field(left_cavity, HEART_GRID), "left", 0.0, ridged=True),
        Chamber(Field(left, HEART_GRID), "left", uniform(0.6, 2.5)),
    ]
    ventricles = union(left_ventricle, right_ventricle, blend_mm=3)
    obstacles = union(ventricles, aorta - 1, pulmonary - 1, blend_mm=2)
    in_lung = 0.7 * (layout.positions[0].abs() - 32).clamp_min(0)  # pulmonary vessels leave the sac at the hila
    great = (aorta - 1, pulmonary + in_lung, left + in_lung, upper_cava)
    hull = union(ventricles, *great, atrium, appendage, right_appendage, blend_mm=12)
    return Heart(
        aorta=Field(aorta, HEART_GRID),
        chambers=tuple(chambers),
        left_ventricle=Field(left_ventricle, HEART_GRID),
        ventricles=Field(ventricles, HEART_GRID),
        obstacles=Field(obstacles, HEART_GRID),
        hull=Field(hull, HEART_GRID),
        sinuses=sinuses,
        root_axis=root_axis,
        descending=descending,
        lobes=lobes,
        centre=base + 0.3 * length * apex + 0.3 * width * septum,
        axes=axes,
        traits=traits,
    )
