"""Polygons as strokes."""

import dataclasses
import math

from pyramids.annotators.examples import Example, is_path, polygons_of
from pyramids.io.images.blocks import Crop
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.reader import read_geometry
from pyramids.io.masks.reader import BLANK
from pyramids.io.polygons.source import burnt

_SPARSE = 0.2  # of the images' area


def are_sparse_polygons(examples: list[Example], shapes: list[tuple[int, ...]]) -> bool:
    """Training on masks learns from where classes meet, and a few polygons do not show that."""
    labelled = 0
    for example, shape in zip(examples, shapes):
        if (polygons := polygons_of(example)) is None:
            return False
        geometry = read_geometry(str(example.image)) if is_path(example.image) else Geometry(shape)
        mask = burnt(polygons, geometry, example.image.window if isinstance(example.image, Crop) else None)
        labelled += int(mask.counts[mask.values != BLANK].sum())
        if labelled >= _SPARSE * sum(map(math.prod, shapes)):
            return False
    return True


def as_strokes(example: Example) -> Example:
    """As strokes, polygons leave all else unlabelled unless they say otherwise."""
    if (polygons := polygons_of(example)) is None:
        return example
    return example._replace(mask=dataclasses.replace(polygons, uncovered=polygons.uncovered or "unlabelled"))
