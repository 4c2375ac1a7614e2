"""Working on a large image at a smaller size or in tiles, and getting back to its own pixels."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import in_threads, kernel, spans

Window = tuple[slice, ...]
_PATCH = 128


class Tile(NamedTuple):
    """A piece of an image."""

    window: Window  # what is looked at
    core: Window  # the part of the image that it answers for
    inner: Window  # that part, within the window


def resized(image: Floats, zoom: float) -> Floats:
    """A 2-D image, channels last, at ``zoom`` times its size."""
    size = max(1, round(image.shape[1] * zoom)), max(1, round(image.shape[0] * zoom))
    method = Image.Resampling.HAMMING if zoom < 1 else Image.Resampling.BICUBIC
    planes = (Image.fromarray(image[..., channel]).resize(size, method) for channel in range(image.shape[-1]))
    return np.dstack([np.asarray(plane) for plane in planes])


def nearest(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Labels resized to ``shape`` by nearest neighbour."""
    return values[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(values.shape, shape)))]


def snapped(regions: Ints, small: Floats, image: Floats) -> Ints:
    """The regions of a shrunken image for each pixel of the full one, with borders moved onto its edges.

    A pixel takes the region of the best of its four nearest small pixels, by distance and colour.
    """
    full = np.empty(image.shape[:2], np.int32)
    in_threads(lambda rows: _snap(regions, small, image, *rows, full), spans(len(full), 64))
    return full


def tiles(shape: tuple[int, ...], most_pixels: float) -> Iterator[Tile]:
    """The squarest overlapping pieces of at most that many pixels."""
    return tiles_of_shape(shape, tile_shape(shape, most_pixels))


def tiles_of_shape(shape: tuple[int, ...], longest: Sequence[int]) -> Iterator[Tile]:
    """Overlapping pieces with sides of at most these lengths."""
    axes = []
    for size, side in zip(shape, longest):
        margin = side // 16 if side < size else 0
        cuts = np.linspace(0, size, math.ceil(size / (side - 2 * margin)) + 1).astype(int).tolist()
        axes.append([(max(a - margin, 0), a, b, min(b + margin, size)) for a, b in itertools.pairwise(cuts)])
    for piece in itertools.product(*axes):
        yield Tile(*zip(*((slice(s, e), slice(a, b), slice(a - s, b - s)) for s, a, b, e in piece)))


def relative(inner: Window, outer: Window) -> Window:
    """A window's place within another."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer))


def patchwork(read: Callable[[Window], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """A small image of sixteen pieces from all over a large one. Of a volume it has the middle plane."""
    plane = [slice(shape[0] // 2, shape[0] // 2 + 1)] * (len(shape) - 2)
    starts = (np.linspace(0, max(size - _PATCH, 0), 6)[1:-1].astype(int).tolist() for size in shape[-2:])
    rows, columns = ([slice(at, min(at + _PATCH, size)) for at in ats] for ats, size in zip(starts, shape[-2:]))
    strips = [np.ma.concatenate([read((*plane, row, column)) for column in columns], axis=-2) for row in rows]
    return np.ma.concatenate(strips, axis=-3)


def tile_shape(shape: tuple[int, ...], most_pixels: float) -> list[int]:
    """The squarest shape within ``shape`` that has at most that many pixels."""
    sides = list(shape)
    for done, axis in enumerate(np.argsort(shape)):
        sides[axis] = max(1, min(shape[axis], int(most_pixels ** (1 / (len(shape) - done)) + 1e-9)))
        most_pixels /= sides[axis]
    return sides


@kernel
def _snap(regions: Ints, small: Floats, image: Floats, begin: int, end: int, full: Ints) -> None:
    height, width = regions.shape
    for y in range(begin, end):
        row = min(max((y + 0.5) * height / full.shape[0] - 0.5, 0.0), height - 1.0)
        top, bottom = int(row), min(int(row) + 1, height - 1)
        for x in range(full.shape[1]):
            column = min(max((x + 0.5) * (width / full.shape[1]) - 0.5, 0.0), width - 1.0)
            left, right = int(column), min(int(column) + 1, width - 1)
            chosen, least = regions[top, left], np.inf
            if chosen != regions[top, right] or chosen != regions[bottom, left] or chosen != regions[bottom, right]:
                for r, c in ((top, left), (top, right), (bottom, left), (bottom, right)):
                    cost = 0.01 * ((r - row) ** 2 + (c - column) ** 2)
                    for channel in range(image.shape[2]):
                        cost += (image[y, x, channel] - small[r, c, channel]) ** 2
                    if cost < least:
                        chosen, least = regions[r, c], cost
            full[y, x] = chosen
