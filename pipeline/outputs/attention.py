"""Where the tree network attends, as arrays and as a picture."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from corotree.networks.cascade import CascadeNetwork
from corotree.networks.precision import predictor
from corotree.networks.tree_unet import Attention
from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.outputs.legend import FULL_NAMES
from corotree.transforms.errors import InputError
from corotree.transforms.frames.cut import FRAME_PIXELS

_SHOWN = 8


def attention_maps(found: Segmentation, network: CascadeNetwork) -> dict[str, Tensor]:
    """For each attention block, by name, its weights from 0 to 1 in every frame (N, 41, 41): the mean over channels."""
    blocks = {name: block for name, block in network.tree.named_children() if isinstance(block, Attention)}
    if not blocks:
        raise InputError("this bundle's tree network has no attention blocks")
    parts: dict[str, list[Tensor]] = {name: [] for name in blocks}

    def keep(name: str, _block: nn.Module, _features: tuple[Tensor], weights: Tensor) -> None:
        parts[name].append(weights.float().mean(1, keepdim=True).cpu())

    hooks = [block.weights.register_forward_hook(partial(keep, name)) for name, block in blocks.items()]
    try:
        predictor(network.tree)(found.frames, torch.from_numpy(found.tree.parent))
    finally:
        for hook in hooks:
            hook.remove()
    # Pooling dropped a frame's last row and column.
    maps = {name: F.interpolate(torch.cat(part), FRAME_PIXELS - 1, mode="bilinear") for name, part in parts.items()}
    return {name: F.pad(weights, (0, 1, 0, 1), "replicate")[:, 0] for name, weights in maps.items()}


def _telling_nodes(found: Segmentation) -> list[int]:
    """The tightest stenoses, then a fork and the middle of each vessel."""
    tightest = [each.node for each in found.stenoses[: _SHOWN // 2]]
    fork = np.flatnonzero(found.tree.child_count > 1)[:1].tolist()
    return [*tightest, *fork, *(int(course[len(course) // 2]) for course in found.anatomy.courses)][:_SHOWN]


def draw_attention(found: Segmentation, network: CascadeNetwork, nodes: list[int] | None = None) -> Image.Image:
    """A column for each of `nodes`: its frame with the lumen's outline, over each block's attention."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    maps, nodes = attention_maps(found, network), nodes or _telling_nodes(found)
    figure = Figure((1.4 + 1.5 * len(nodes), 0.4 + 1.5 * (1 + len(maps))), layout="constrained")
    rows = figure.subplots(1 + len(maps), len(nodes), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, node in zip(rows[0], nodes, strict=True):
        axes.imshow(found.frames[node, 0].numpy(), "gray", vmin=-0.5, vmax=1.6)
        axes.contour(found.frame_lumen[node, 0].numpy(), [0.5], colors="tomato", linewidths=1)
        name = found.anatomy.vessel[node] or FULL_NAMES[""]
        axes.set_title(f"{name}, {found.anatomy.along_mm[node]:.0f} mm", fontsize=9)
    rows[0, 0].set_ylabel("frame")
    for row, (name, weights) in zip(rows[1:], maps.items(), strict=True):
        low, high = float(weights[nodes].min()), float(weights[nodes].max())
        pictures = [
            axes.imshow(weights[node].numpy(), vmin=low, vmax=high) for axes, node in zip(row, nodes, strict=True)
        ]
        row[0].set_ylabel(name)
        figure.colorbar(pictures[0], ax=row, pad=0.01)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
