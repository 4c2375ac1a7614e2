"""Labelled shapes, whatever file they came from, and the pixels that they cover."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from graphmodels.arrays import Bools, Floats
from pyramids.structure.resampling import Window, relative

_CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64).view(float).reshape(-1, 2)


class Shape(NamedTuple):
    """Coordinates are x and y from the image's first corner, so the first pixel's centre is (0.5, 0.5).

    Attributes:
        label: A class's name or id.
        parts: Each a list of rings, ``(n, 2)``: an outline and its holes.
        bitmap: In place of parts, makes the pixels of the whole image.
        with_outline: Whether the pixels that its outline touches count too, as in LabelMe.
    """

    label: str | int
    parts: Sequence[Sequence[Floats]] = ()
    bitmap: Callable[[], Bools] | None = None
    with_outline: bool = False

    def box_in(self, window: Window) -> Window | None:
        """The part of a window that it may cover, or None."""
        if self.bitmap is not None:
            return window
        points = np.concatenate([ring for part in self.parts for ring in part])[:, ::-1]
        lows, highs = np.floor(points.min(axis=0)), np.floor(points.max(axis=0)) + 1
        box = tuple(
            slice(int(max(low, side.start)), int(min(high, side.stop))) for low, high, side in zip(lows, highs, window)
        )
        return box if all(side.start < side.stop for side in box) else None

    def covered(self, box: Window) -> Bools:
        """The pixels of a box whose centres lie inside."""
        if self.bitmap is not None:
            return self.bitmap()[box]
        pixels = np.zeros([side.stop - side.start for side in box], bool)
        if self.with_outline:
            pen = ImageDraw.Draw(picture := Image.fromarray(pixels))
            corner = np.array([box[1].start, box[0].start])
            pen.polygon((self.parts[0][0] - corner).ravel().tolist(), fill=1, outline=1)
            return np.array(picture)
        for rings in self.parts:
            if (own := Shape(self.label, [rings]).box_in(box)) is not None:
                pixels[relative(own, box)] |= inside(rings, own)
        return pixels

    @property
    def area(self) -> float:
        if self.bitmap is not None:
            return float(self.bitmap().sum())
        return sum(ring_area(rings[0]) for rings in self.parts)


class Outlines(NamedTuple):
    """What a file says of one image.

    Attributes:
        shapes: In the order of drawing.
        fills_background: Whether, in this format, what no shape covers is usually background.
        ids: The format's own id for each class's name, if it has any.
        size: The rows and columns of the image that they were drawn on, if the file says.
        n_left_out: The shapes that have no class.
    """

    shapes: list[Shape]
    fills_background: bool
    ids: dict[str, int] | None = None
    size: tuple[int, int] | None = None
    n_left_out: int = 0


def inside(rings: Sequence[Floats], box: Window) -> Bools:
    """By the even-odd rule, one row at a time. Testing each pixel against each edge would take hours on a slide."""
    rows, columns = (side.stop - side.start for side in box)
    corner = np.array([box[1].start, box[0].start]) + 0.5
    starts = np.concatenate(rings) - corner
    ends = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]) - corner
    first, last = np.sort(np.ceil([starts[:, 1], ends[:, 1]]).clip(0, rows).astype(int), axis=0)
    edge = np.repeat(np.arange(len(starts)), last - first)  # once for each row that it crosses
    row = first[edge] + np.arange(len(edge)) - np.searchsorted(edge, edge)
    (x, y), (across, down) = starts[edge].T, (ends - starts)[edge].T
    column = np.ceil(x + (row - y) * across / down).clip(0, columns).astype(int)
    crossings = np.zeros((rows, columns + 1), bool)
    np.logical_xor.at(crossings, (row, column), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def points_of(coordinates: Any) -> Floats:
    """``(n, 2)`` from pairs, or from triples with a height."""
    points = np.array(coordinates, float, ndmin=2)[:, :2]
    if points.shape[1] != 2 or not np.isfinite(points).all():
        raise ValueError("a shape has no points, or points that are no numbers")
    return points


def ring_area(ring: Floats) -> float:
    x, y = (ring - ring[0]).T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def disc(centre: Floats, radius: float) -> Floats:
    return centre + radius * _CIRCLE


def thick_line(points: Floats, width: float) -> list[list[Floats]]:
    """The parts of a line with round ends. One point gives a disc."""
    parts = [[disc(point, width / 2)] for point in points]
    for start, end in itertools.pairwise(points):
        if length := np.hypot(*(end - start)):
            side = (end - start)[::-1] * [-1, 1] * width / 2 / length
            parts.append([np.array([start + side, end + side, end - side, start - side])])
    return parts


def smaller_on_top(shapes: list[Shape]) -> list[Shape]:
    """For formats that have no order of drawing, so that a cell inside a region shows."""
    return sorted(shapes, key=lambda shape: -shape.area)
