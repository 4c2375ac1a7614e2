"""The sizes at which `Annotator` works on an image, and the altered views of it that it trains on."""

import math
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from pyramids.features.context import Frame
from pyramids.structure.level import Level
from pyramids.structure.resampling import Window, nearest, resized, snapped, tile_shape

TILE_PIXELS = 1_200_000


class View(NamedTuple):
    """An image or a piece of one, with its labels."""

    image: Floats
    truth: Ints
    frame: Frame


class Scaled(NamedTuple):
    """An image at the size that a model works at, and as it was given. They are one array unless it was shrunk."""

    image: Floats
    full_image: Floats

    @classmethod
    def of(cls, image: Floats, working_pixels: float | None) -> "Scaled":
        return cls(shrunk(image, working_pixels), image)

    def strokes(self, strokes: Ints) -> Ints:
        """Strokes on the full image, at the working size. None is lost, however thin."""
        shape = self.image.shape[:-1]
        if strokes.shape == shape:
            return strokes
        small, drawn = np.full(shape, -1, np.int32), np.unravel_index(np.flatnonzero(strokes >= 0), strokes.shape)
        small[tuple(place * new // old for place, new, old in zip(drawn, shape, strokes.shape))] = strokes[drawn]
        return small

    def pixel_regions(self, level: Level) -> Ints | None:
        """A level's region for each pixel of the full image, if that was shrunk."""
        return None if self.image is self.full_image else snapped(level.label_image(), self.image, self.full_image)


def shrunk(image: Floats, working_pixels: float | None) -> Floats:
    """A photograph shows the same scene at any size, so one far larger than the working size is shrunk to it."""
    pixels = math.prod(image.shape[:-1])
    if working_pixels is None or pixels <= 2 * working_pixels:
        return image
    return resized(image, math.sqrt(working_pixels / pixels))


def piece_of(image: Floats, truth: Ints, most_pixels: float, rng: np.random.Generator) -> View:
    """The whole image or, if that is too large, a piece around a labelled pixel of a random class."""
    shape = image.shape[:-1]
    truth, window = nearest(truth, shape), whole(shape)
    if math.prod(shape) > most_pixels and truth.max() >= 0:
        label = rng.choice(np.flatnonzero(np.bincount(truth[truth >= 0])))
        centre = np.unravel_index(rng.choice(np.flatnonzero(truth == label)), shape)
        sides = tile_shape(shape, most_pixels)
        corner = np.clip(centre - rng.integers(sides), 0, np.subtract(shape, sides))
        window = tuple(slice(int(at), int(at) + side) for at, side in zip(corner, sides))
    return View(np.ascontiguousarray(image[window]), truth[window], frame_of(window, shape))


def altered(view: View, mirror: bool, rng: np.random.Generator) -> View:
    """As another camera might have seen it."""
    image, truth = (view.image[..., ::-1, :], view.truth[..., ::-1]) if mirror else view[:2]
    if image.ndim == 3:
        image = resized(image, 2 ** rng.uniform(-0.4, 0.3))
    gains = np.exp2(rng.normal(0, 0.1) + rng.normal(0, 0.03, image.shape[-1])).astype(np.float32)
    shape = image.shape[:-1]
    return View(np.ascontiguousarray(image * gains), nearest(truth, shape), Frame(view.frame.origin, (1, *shape)[-3:]))


def whole(shape: tuple[int, ...]) -> Window:
    """The window that covers an image."""
    return tuple(slice(0, size) for size in shape)


def frame_of(window: Window, shape: tuple[int, ...]) -> Frame:
    """Where a window lies in an image."""
    return Frame((0, *(part.start for part in window))[-3:], (1, *shape)[-3:])
