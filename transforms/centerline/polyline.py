"""Operations on ordered points of shape (N, D)."""

import numpy as np
from scipy.ndimage import gaussian_filter1d


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors scaled to length one along the last axis."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def arc_length(points: np.ndarray) -> np.ndarray:
    """Distance along the line from its first point to each point."""
    return np.concatenate([[0.0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])


def resample(points: np.ndarray, step: float) -> np.ndarray:
    """Evenly spaced points about `step` apart, with both ends kept. Columns past the third are carried along."""
    along = arc_length(points[:, :3])
    wanted = np.linspace(0, along[-1], max(2, round(along[-1] / step) + 1))
    return np.stack([np.interp(wanted, along, column) for column in points.T], 1)


def smooth(points: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian smoothing over `sigma` points that moves neither end and leaves a straight line as it is."""
    margin = int(4 * sigma) + 1
    mirrored = np.pad(points, ((margin, margin), (0, 0)), mode="reflect", reflect_type="odd")
    return gaussian_filter1d(mirrored, sigma, axis=0)[margin:-margin]


def perpendicular(directions: np.ndarray) -> np.ndarray:
    """Some unit vector across each direction."""
    return unit(np.cross(directions, np.eye(3)[np.abs(directions).argmin(-1)]))
