"""Maps of any resolution, such as a network's output, read at the pixels or over the regions."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from graphmodels.arrays import Floats, Ints
from pyramids.structure.sums import sum_rows


def pool(feature_map: Floats, regions: Ints, sizes: Ints) -> Floats:
    """Each region's mean of a map of any resolution, interpolated linearly to the pixels."""
    grid = feature_map.shape[:-1]
    if len(grid) != regions.ndim or feature_map.size == 0 or not np.isfinite(feature_map).all():
        raise ValueError(f"Expected a finite map of {regions.ndim} spatial axes and channels, not {feature_map.shape}.")
    if grid == regions.shape:
        return (sum_rows(feature_map, regions, len(sizes)) / sizes[:, None]).astype(np.float32)
    taps = [_taps(n_pixels, n_cells) for n_pixels, n_cells in zip(regions.shape, grid)]
    rows, inside = feature_map.reshape(-1, feature_map.shape[-1]), regions >= 0
    shares = sparse.csr_array((len(sizes), len(rows)), dtype=np.float32)
    for corner in itertools.product(*taps):
        cells = np.ravel_multi_index(np.ix_(*(cell for cell, _ in corner)), grid)
        weights = functools.reduce(np.multiply.outer, (weight for _, weight in corner))
        shares += sparse.csr_array((weights[inside], (regions[inside], cells[inside])), shares.shape)
    return (shares @ rows / sizes[:, None]).astype(np.float32)


def upsampled(values: Floats, shape: tuple[int, ...]) -> Iterator[tuple[slice, Floats]]:
    """The map interpolated linearly to ``shape``, a few rows at a time."""
    taps = [_taps(n_pixels, n_cells) for n_pixels, n_cells in zip(shape, values.shape)]
    step = max(1, (1 << 18) // (math.prod(shape[1:]) * values.shape[-1]))
    for rows in (slice(first, first + step) for first in range(0, shape[0], step)):
        part = values
        for axis, pairs in enumerate([[(cells[rows], weights[rows]) for cells, weights in taps[0]], *taps[1:]]):
            terms = (
                part.take(cells, axis) * weights.reshape(-1, *[1] * (len(shape) - axis)) for cells, weights in pairs
            )
            part = functools.reduce(np.add, terms)
        yield rows, part


def _taps(n_pixels: int, n_cells: int) -> list[tuple[Ints, Floats]]:
    """Along one axis: the cells that each pixel reads, with their weights."""
    if n_pixels == n_cells:
        return [(np.arange(n_pixels), np.ones(n_pixels, np.float32))]
    place = ((np.arange(n_pixels) + 0.5) * n_cells / n_pixels - 0.5).clip(0, n_cells - 1)
    before, past = place.astype(int), (place % 1).astype(np.float32)
    return [(before, 1 - past), (np.minimum(before + 1, n_cells - 1), past)]
