"""Rasters that are too large for memory, and are read or written one block at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from graphmodels.arrays import Array
from pyramids.structure.resampling import Window

BLOCK = 1024  # pixels a side; also the side of a written TIFF's tiles


@dataclass(frozen=True)
class Crop:
    """A window of a TIFF file, which stands wherever a path may."""

    path: Path
    window: Window

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Blocks:
    """A 2-D array, perhaps with bands, whose blocks are made when they are asked for."""

    shape: tuple[int, ...]  # rows and columns
    read: Callable[[Window], Array]


Raster: TypeAlias = Array | Blocks


def block_windows(shape: tuple[int, ...]) -> list[Window]:
    """Row after row."""
    sides = ([slice(start, min(start + BLOCK, size)) for start in range(0, size, BLOCK)] for size in shape)
    return list(itertools.product(*sides))


def each_block(raster: Raster) -> Iterator[Array]:
    """An array is its own one block."""
    return map(raster.read, block_windows(raster.shape)) if isinstance(raster, Blocks) else iter([raster])


def mapped(function: Callable[[Array], Array], raster: Raster) -> Raster:
    """With a function of each pixel applied."""
    if isinstance(raster, Blocks):
        return Blocks(raster.shape, lambda window: function(raster.read(window)))
    return function(raster)


def in_memory(raster: Raster, step: int = 1) -> Array:
    """As one array, of every ``step``-th row and column. The step is a power of two."""
    if not isinstance(raster, Blocks):
        return raster[::step, ::step]
    whole = None
    for window in block_windows(raster.shape):
        block = np.ma.filled(raster.read(window)[::step, ::step], 0)
        if whole is None:
            whole = np.empty((*(-(-size // step) for size in raster.shape), *block.shape[2:]), block.dtype)
        top, left = (side.start // step for side in window)
        whole[top : top + block.shape[0], left : left + block.shape[1]] = block
    assert whole is not None
    return whole
