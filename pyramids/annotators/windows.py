"""Training and scoring on large rasters: the windows that have labels stand in for the whole."""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from pyramids.annotators.examples import Example, is_path, polygons_of
from pyramids.io.images.blocks import BLOCK, Crop, block_windows
from pyramids.io.images.geometry import aligned
from pyramids.io.images.reader import is_large_raster, read_geometry, read_stored
from pyramids.io.masks.reader import decode_mask
from pyramids.io.polygons.source import fills_background, labels_of, outlines_of
from pyramids.structure.resampling import Window

_MOST_TRAINING_WINDOWS = 24


def in_windows(examples: list[Example], training: bool) -> list[Example]:
    """Each large raster becomes several examples. Training takes a few, among which all classes occur."""
    pieces = []
    for example in examples:
        try:
            pieces += _windows_of(example, training)
        except (ValueError, OSError):  # the survey reports it, with all other faults
            pieces.append(example)
    return (
        [piece._replace(number=number) for number, piece in enumerate(pieces)]
        if len(pieces) > len(examples)
        else pieces
    )


def _windows_of(example: Example, training: bool) -> list[Example]:
    if not (is_path(example.image) and is_large_raster(image := Path(example.image))):
        return [example]
    geometry, polygons = read_geometry(image), polygons_of(example)
    windows = block_windows(geometry.shape)
    if polygons is not None:
        outlines = outlines_of(polygons, geometry)
        everywhere = labels_of(polygons, outlines)[:1] if fills_background(polygons, outlines) else []
        held = [{*everywhere, *(each.label for each in outlines.shapes if each.box_in(window))} for window in windows]
    elif is_path(example.mask) and is_large_raster(mask := Path(example.mask)):
        own = read_geometry(mask)
        probe = np.broadcast_to(np.arange(2), (*own.shape, 2))
        if own.shape != geometry.shape or aligned(probe, own, geometry) is not probe:
            return [example]
        held = [set(decode_mask(read_stored(Crop(mask, window))).values.tolist()) for window in windows]
    else:
        return [example]
    chosen = _spread_over_classes(held) if training else [place for place, labels in enumerate(held) if labels]
    windows = [_full_sized(windows[place], geometry.shape) if training else windows[place] for place in chosen]
    return [
        Example(example.number, Crop(image, window), polygons or Crop(Path(example.mask), window)) for window in windows
    ] or [example]


def _spread_over_classes(held: list[set[Any]]) -> list[int]:
    """The classes take turns to choose a window, the rarest first."""
    by_class = defaultdict(list)
    for place in np.random.default_rng(0).permutation(len(held)).tolist():
        for label in sorted(held[place], key=str):
            by_class[label].append(place)
    turns = itertools.zip_longest(*sorted(by_class.values(), key=len))
    chosen = dict.fromkeys(place for turn in turns for place in turn if place is not None)
    return sorted(list(chosen)[: max(_MOST_TRAINING_WINDOWS, len(by_class))])


def _full_sized(window: Window, shape: tuple[int, ...]) -> Window:
    """A sliver at the raster's edge grows inwards."""
    return tuple(slice(max(0, min(side.start, size - BLOCK)), side.stop) for side, size in zip(window, shape))
