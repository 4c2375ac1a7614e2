"""From the path of a round brush to the pixels that it covers."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Ints


def covered(points: ArrayLike, width: float, shape: tuple[int, ...]) -> Ints:
    """The flat pixels within half a width of a line through the points. Pixels' centres have whole coordinates.

    In a volume, the points are ``(plane, row, column)`` and lie in one plane.
    """
    path = np.array(points, float, ndmin=2)
    if path.shape[1:] != (len(shape),) or not len(path) or not np.isfinite(path).all() or not 0 < width < math.inf:
        raise ValueError(f"A stroke needs a positive width, and points with {len(shape)} coordinates each.")
    plane = round(path[0, 0]) if len(shape) == 3 else 0
    if len(shape) == 3 and not (0 <= plane < shape[0] and np.ptp(path[:, 0]) == 0):
        raise ValueError(f"A stroke must lie in one of the {shape[0]} planes.")
    path, radius = path[:, -2:], max(width / 2, math.sqrt(0.5))  # the thinnest line has no gaps
    inked = np.zeros(shape[-2:], bool)
    for start, end in itertools.pairwise([path[0], *path]):
        low = np.ceil(np.minimum(start, end) - radius).clip(0, inked.shape).astype(int)
        high = np.floor(np.maximum(start, end) + radius + 1).clip(0, inked.shape).astype(int)
        window = np.s_[low[0] : high[0], low[1] : high[1]]
        down, across = (axis - at for axis, at in zip(np.ogrid[window], start))
        step = end - start
        along = ((down * step[0] + across * step[1]) / max(step @ step, 1e-12)).clip(0, 1)
        inked[window] |= (down - along * step[0]) ** 2 + (across - along * step[1]) ** 2 <= radius**2
    return np.flatnonzero(inked) + plane * inked.size
