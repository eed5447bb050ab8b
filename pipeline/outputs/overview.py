"""`overview.png`: the trees from three sides, and the main vessels straightened with the lumen's outline."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.outputs.legend import COLOURS, FULL_NAMES
from corotree.transforms.anatomy.names import Anatomy
from corotree.transforms.centerline.tree import NODE_MM
from corotree.transforms.frames.cut import FRAME_PIXELS, PIXEL_MM
from corotree.transforms.volume.volume import Volume

_PANEL, _GAP, _LINE = 480, 12, 24  # pixels
_WIDTH = 3 * _PANEL + 4 * _GAP
_BRIDGE_COLOUR, _PAPER, _INK = (255, 224, 60), (16, 18, 22), (228, 230, 235)
_STRAIGHTENED = 4
_LETTERS_ACROSS = 170
# Each view: its rightward and downward directions in RAS, and the letters at its left and top edges.
_VIEWS = {
    "From the front": ((-1, 0, 0), (0, 0, -1), "RS"),
    "From the feet": ((-1, 0, 0), (0, -1, 0), "RA"),
    "From the left": ((0, -1, 0), (0, 0, -1), "AS"),
}


def _write(image: Image.Image, at: tuple[float, float], text: str, colour: tuple[int, ...] = _INK) -> None:
    ImageDraw.Draw(image).text(at, text, colour, ImageFont.load_default(16))


def _grey(share_of_aorta: np.ndarray, brightest: int) -> np.ndarray:
    return np.repeat((np.clip((share_of_aorta + 0.5) / 2.1, 0, 1) * brightest).astype(np.uint8)[..., None], 3, -1)


def _projection(found: Segmentation, scan: Volume, colours: np.ndarray, title: str) -> Image.Image:
    """The tree, nearer parts brighter, over the slice through the aortic root."""
    tree, (right, down, letters) = found.tree, _VIEWS[title]
    basis = np.array([right, down, np.cross(right, down)], float)
    size_mm = np.ptp(tree.points_ras, axis=0).max() + 30
    middle = (tree.points_ras.min(0) + tree.points_ras.max(0)) / 2
    middle += basis[2] * ((found.ostia_ras.mean(0) - middle) @ basis[2])
    offsets = ((np.arange(_PANEL) + 0.5) / _PANEL - 0.5) * size_mm
    plane = middle + offsets[:, None, None] * basis[1] + offsets[None, :, None] * basis[0]
    grey = _grey(scan.sample(plane) / found.root.mean_hu, 150) * scan.holds(scan.to_index(plane))[..., None]
    image, scale = Image.fromarray(grey), _PANEL / size_mm
    draw = ImageDraw.Draw(image)
    x, y, depth = ((tree.points_ras - middle) @ basis.T * scale + _PANEL / 2).T
    shades = (colours * (1 - 0.5 * (depth - depth.min()) / max(np.ptp(depth), 1))[:, None]).astype(int).tolist()
    for node in np.argsort(-depth):
        draw.circle((x[node], y[node]), max(1.0, tree.radius_mm[node] * scale), tuple(shades[node]))
    for node in tree.roots:
        draw.circle((x[node], y[node]), 4 * scale, outline=_INK, width=2)
    draw.line((10, _PANEL - 10, 10 + 20 * scale, _PANEL - 10), _INK, 2)
    for at, text in (
        ((10, _PANEL - 32), "20 mm"),
        ((8, 6), title),
        ((6, _PANEL / 2), letters[0]),
        ((_PANEL / 2, 6), letters[1]),
    ):
        _write(image, at, text)
    return image


def _main_paths(anatomy: Anatomy) -> list[np.ndarray]:
    """Paths from an ostium to the ends of the largest vessels, the main arteries first."""

    def rank(course: np.ndarray) -> tuple[bool, float]:
        return anatomy.vessel[course[0]] in ("LAD", "LCX", "RCA"), anatomy.tree.radius_mm[course].sum()

    courses = [course for course in anatomy.courses if anatomy.vessel[course[0]] != "LM"]
    return [anatomy.tree.path_to(course[-1]) for course in sorted(courses, key=rank, reverse=True)[:_STRAIGHTENED]]


def _straightened(found: Segmentation, path: np.ndarray, colours: np.ndarray, pixels_per_mm: float) -> Image.Image:
    zoom = (PIXEL_MM * pixels_per_mm, NODE_MM * pixels_per_mm)
    scan, lumen = (
        ndimage.zoom(frames[:, 0, :, FRAME_PIXELS // 2].numpy()[path].T, zoom, order=1)
        for frames in (found.frames, found.frame_lumen)
    )
    inside, picture = lumen >= 0.5, _grey(scan, 255)
    rows, columns = np.nonzero(ndimage.binary_dilation(inside) & ~inside)
    picture[rows, columns] = colours[path[columns * len(path) // inside.shape[1]]]
    return Image.fromarray(picture)


def draw_overview(found: Segmentation, scan: Volume) -> Image.Image:
    tree, vessel = found.tree, found.anatomy.vessel
    colours = np.where(tree.bridged[:, None], _BRIDGE_COLOUR, [COLOURS[name] for name in vessel])
    paths = _main_paths(found.anatomy)
    pixels_per_mm = min(10.0, (_WIDTH - 2 * _GAP) / (NODE_MM * max(map(len, paths), default=1)))
    strips = [_straightened(found, path, colours, pixels_per_mm) for path in paths]

    warnings = [line for warning in found.warnings for line in textwrap.wrap(warning, _LETTERS_ACROSS)]
    height = (2 + len(warnings)) * _LINE + _PANEL + sum(strip.height + _LINE for strip in strips) + 4 * _GAP
    page = Image.new("RGB", (_WIDTH, height), _PAPER)
    summary = f"Coronary trees: {len(tree.roots)}     Centerline: {tree.edge_mm.sum():.0f} mm"
    _write(page, (_GAP, _GAP), f"{summary}     Aorta: {found.root.mean_hu:.0f} HU")
    for place, name in enumerate(reversed(found.anatomy.named), 1):
        _write(page, (_WIDTH - 48 * place, _GAP), name, COLOURS[name])
    top = _GAP + _LINE
    for warning in warnings:
        _write(page, (_GAP, top), warning, _BRIDGE_COLOUR)
        top += _LINE
    for column, title in enumerate(_VIEWS):
        page.paste(_projection(found, scan, colours, title), (_GAP + column * (_PANEL + _GAP), top))
    top += _PANEL + _GAP
    for path, strip in zip(paths, strips, strict=True):
        name, length_mm = FULL_NAMES[vessel[path[-1]]], tree.edge_mm[path].sum()
        _write(page, (_GAP, top + 3), f"{name}, straightened from the ostium: {length_mm:.0f} mm")
        page.paste(strip, (_GAP, top + _LINE))
        top += strip.height + _LINE
    _write(
        page, (_GAP, top + _GAP), "Rings are ostia; yellow is a bridged gap. Research use only, not a medical device."
    )
    return page
