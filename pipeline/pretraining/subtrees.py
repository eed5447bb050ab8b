"""Simulated subtrees for the tree network, traced from what the U-Net makes of each scene, faults and all."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from torch import Tensor, nn

from corotree.networks.precision import predictor
from corotree.pipeline.pretraining.stream import Example, any_scanner, stacked
from corotree.pipeline.simulation.chest import Chest
from corotree.pipeline.simulation.examination import Examination
from corotree.pipeline.simulation.fields import Grid
from corotree.transforms.centerline.bridge import grow_from
from corotree.transforms.centerline.follow import follow_tips
from corotree.transforms.centerline.route import Terrain
from corotree.transforms.centerline.trace import trace_tree
from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.errors import InputError
from corotree.transforms.frames.cut import PIXEL_MM, cut_frames, frame_points
from corotree.transforms.frames.wear import draw_wear
from corotree.transforms.volume.aorta import calcium_threshold
from corotree.transforms.volume.presegment import Presegmentation, classify
from corotree.transforms.volume.resample import apply_weights
from corotree.transforms.volume.tissue import WORKING_MM, Tissue, unet_channels
from corotree.transforms.volume.volume import Volume
from corotree.transforms.volume.voxels import Voxels

_SCENE_MM = 48.0
_BORDER_MM = 3.0  # frames nearer the scene's edge would be partly made up
_TRUTH_MM = 0.33
# Odds of what a scene is centred on. All but the last are too rare to learn from, and much lumen is misdrawn there.
_ODDS = {"stenosis": 3, "stent": 2, "ostium": 1.5, "calcium": 1, "trouble": 4, "anywhere": 5}
_VEIN_SHARE = 0.15  # of scenes hand the veins over as lumen: the U-Net errs so more often in real scans


def _starts(rng: np.random.Generator, chest: Chest, lumen: Voxels) -> np.ndarray:
    """The upstream end of most pieces. The others are left to be bridged; false pieces are kept, to learn to drop."""
    distance, ball = KDTree(chest.disease.lumen[:, :3]).query(lumen.points_ras)
    # Balls run from each ostium outward, parents before their branches.
    upstream = np.argsort(np.where(distance < 1.5, ball, len(chest.disease.lumen)) + distance / 100)
    first = upstream[np.unique(lumen.pieces[upstream], return_index=True)[1]]
    size = np.bincount(lumen.pieces)
    return lumen.points_ras[first[(size == size.max()) | ((size > 30) & (rng.random(len(size)) < 0.7))]]


def _somewhere(rng: np.random.Generator, examination: Examination) -> np.ndarray:
    chest, disease = examination.chest, examination.chest.disease
    places: dict[str, np.ndarray | list[np.ndarray]] = {
        "stenosis": [stenosis.at_ras for stenosis in disease.stenoses if stenosis.percent > 45],
        "stent": disease.struts,
        "ostium": [artery.balls[0] for artery in chest.arteries if artery.name in ("LM", "RCA")],
        "calcium": disease.calcium,
        "trouble": examination.troubled_points(),
        "anywhere": disease.lumen,
    }
    odds = np.array([_ODDS[kind] * (len(points) > 0) for kind, points in places.items()])
    points = list(places.values())[rng.choice(len(odds), p=odds / odds.sum())]
    return points[rng.integers(len(points))][:3]


def _lumen_share(examination: Examination, centre: np.ndarray, tree: CenterlineTree) -> Tensor:
    """The share of each frame's pixels, (N, 41, 41), that is truly lumen."""
    grid = Grid.around(centre, _SCENE_MM, _TRUTH_MM)
    # Linear interpolation rounds off a distance, which would thin every vessel. This sharpening undoes that.
    same = torch.eye(grid.shape[0])
    sharpen = same + (2 * same - same.roll(1, 0) - same.roll(-1, 0)) / 12
    distance = apply_weights(examination.lumen_distance(grid).clamp_max(1), [sharpen] * 3)
    return (0.5 - torch.from_numpy(Volume(distance, grid.affine).sample(frame_points(tree))) / PIXEL_MM).clamp(0, 1)


class SimulatedSubtrees:
    """Batches of `image` (N, 3, 41, 41), `label` (N, 1, 41, 41) and `parent`: a forest of subtrees of `nodes` each."""

    def __init__(self, unet: nn.Module, *, nodes: int = 32) -> None:
        self.unet, self.nodes = deepcopy(unet).cpu(), nodes

    def _trace(
        self, rng: np.random.Generator, chest: Chest, scan: Volume, aorta_hu: float, working: Grid
    ) -> tuple[CenterlineTree, Presegmentation]:
        channels = unet_channels(scan.resampled(working.affine, working.shape).values, aorta_hu)
        lumen, tissue = classify(channels, predictor(self.unet))
        if rng.random() < _VEIN_SHARE:
            vein = tissue == Tissue.VEIN
            lumen[vein], tissue[vein] = int(rng.integers(170, 256)), Tissue.LUMEN
        voxels = (tissue == Tissue.LUMEN).nonzero().numpy()
        if not len(voxels):
            raise InputError("the scene shows no lumen")
        presegmentation = Presegmentation(Volume(lumen, working.affine), Volume(tissue, working.affine), voxels)
        starts = _starts(rng, chest, presegmentation.mask)
        tree = trace_tree(grow_from(Terrain(scan, aorta_hu, presegmentation), starts)[0], starts)
        return follow_tips(tree, scan, aorta_hu, presegmentation.tissue), presegmentation

    def examples(self, rng: np.random.Generator, chest: Chest) -> list[Example]:
        examination = Examination.draw(rng, chest, any_scanner(rng))
        middle = _somewhere(rng, examination)
        centre = middle + rng.normal(0, 4, 3)
        native = Grid.around(centre, _SCENE_MM, examination.scanner.spacing_mm)
        scan, aorta_hu = Volume(examination.image(native), native.affine), examination.aorta_hu * rng.uniform(0.92, 1.1)
        working = Grid.around(centre + rng.uniform(-0.25, 0.25, 3), _SCENE_MM, WORKING_MM)
        try:
            tree, presegmentation = self._trace(rng, chest, scan, aorta_hu, working)
        except InputError:  # at most specks
            return []
        inner = np.abs(tree.points_ras - centre).max(1) < _SCENE_MM / 2 - _BORDER_MM
        if inner.sum() < self.nodes:
            return []
        # Centerlines stray more in real scans than in simulated ones.
        stray = gaussian_filter1d(rng.normal(0, rng.uniform(0, 0.7), (len(tree), 3)), 3, axis=0)
        tree = replace(tree, points_ras=tree.points_ras + stray).subset(inner)

        calcium_hu = calcium_threshold(aorta_hu, examination.scanner.noise_hu)
        frames = cut_frames(scan, presegmentation.lumen, tree, aorta_hu=aorta_hu, calcium_hu=calcium_hu)
        frames = torch.cat([frames, _lumen_share(examination, centre, tree)[:, None]], 1).half()
        examples: list[Example] = []
        unused = tree.radius_mm.copy()
        for _ in range(len(tree) // self.nodes):
            middle = tree.points_ras[rng.choice(len(tree), p=unused / unused.sum())] if examples else middle
            keep = np.linalg.norm(tree.points_ras - middle, axis=1).argsort().argsort() < self.nodes
            unused[keep] = 0
            examples.append({"frames": frames[keep], "parent": torch.from_numpy(tree.subset(keep).parent)})
        return examples

    def batch(self, rng: np.random.Generator, pool: Sequence[Example], size: int) -> Example:
        drawn = stacked([pool[row] for row in rng.integers(len(pool), size=size)])
        frames, parent = drawn["frames"].float().rot90(int(rng.integers(4)), (3, 4)), drawn["parent"]
        frames = frames.flip(3) if rng.random() < 0.5 else frames
        frames[:, :, :2] *= frames.new_empty(size, 1, 1, 1, 1).uniform_(0.94, 1.06)
        wear = torch.stack([draw_wear(rng, self.nodes) for _ in range(size)]).to(frames.device)
        power, gain = wear[..., None, None].unbind(2)
        frames[:, :, 2] = gain * frames[:, :, 2] ** power
        offsets = self.nodes * torch.arange(size, device=frames.device)[:, None]
        image, label = frames.flatten(0, 1).split(3, 1)
        return {"image": image, "label": label, "parent": torch.where(parent < 0, parent, parent + offsets).flatten()}
