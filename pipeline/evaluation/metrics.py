"""Overlap measures between a predicted lumen and its label. Both are binary and on one grid."""

import numpy as np
from scipy.ndimage import find_objects
from skimage.morphology import skeletonize

from corotree.transforms.centerline.tree import CenterlineTree
from corotree.transforms.frames.cut import cut_mask
from corotree.transforms.volume.volume import Volume


def _cropped(pred: Volume, label: Volume) -> tuple[np.ndarray, np.ndarray]:
    first, second = pred.values.numpy() > 0, label.values.numpy() > 0
    (box,) = find_objects((first | second).view(np.uint8)) or [(slice(0, 1),) * 3]
    return first[box], second[box]


def dice(pred: Volume, label: Volume) -> float:
    first, second = _cropped(pred, label)
    return float(2 * (first & second).sum() / max(first.sum() + second.sum(), 1))


def cl_dice(pred: Volume, label: Volume) -> float:
    """Harmonic mean of the share of each mask's skeleton that lies in the other mask."""
    first, second = _cropped(pred, label)
    precision, recall = (
        other[skeletonize(mask)].mean() if mask.any() else 0.0 for mask, other in ((first, second), (second, first))
    )
    return float(2 * precision * recall / max(precision + recall, 1e-12))


def frame_dice(pred: Volume, label: Volume, tree: CenterlineTree) -> float:
    """Equation 21: the mean Dice of the frames along `tree`. Frames that are empty in both masks do not count."""
    first, second = (cut_mask(mask, tree).flatten(1) >= 0.5 for mask in (pred, label))
    sizes = first.sum(1) + second.sum(1)
    return float((2 * (first & second).sum(1) / sizes)[sizes > 0].mean().nan_to_num())
