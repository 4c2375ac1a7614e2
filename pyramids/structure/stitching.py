"""Joining the labels of overlapping tiles so that no seam shows.

Where two tiles disagree about a patch in their overlap, all of the patch goes to one of them. The join then runs
where they agree, and not along a straight line.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from graphmodels.arrays import Array, Bools
from pyramids.structure.resampling import Tile, relative


def stitched(own: int, tiles: Sequence[Tile], layers_of: Callable[[int], Sequence[Array]]) -> list[Array]:
    """The layers of one tile's core. ``layers_of`` gives each tile's over its window, and the first is the labels."""
    window, core, inner = tiles[own]
    mine = layers_of(own)
    layers = [layer[inner].copy() for layer in mine]
    for number, other in enumerate(tiles):
        if (axis := _shared_face(core, other.core)) is None:
            continue
        along = slice(
            max(window[axis].start, other.window[axis].start), min(window[axis].stop, other.window[axis].stop)
        )
        if along.start >= along.stop:
            continue
        overlap, theirs = (*core[:axis], along, *core[axis + 1 :]), layers_of(number)
        differs = mine[0][relative(overlap, window)] != theirs[0][relative(overlap, other.window)]
        is_first = core[axis].start < other.core[axis].start
        seam = (core[axis].stop if is_first else core[axis].start) - along.start
        yielded = differs & (_goes_to_first(differs, axis, seam) != is_first)
        shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(core, overlap))
        yielded = yielded[relative(shared, overlap)]
        for layer, their_layer in zip(layers, theirs):
            layer[relative(shared, core)][yielded] = their_layer[relative(shared, other.window)][yielded]
    return layers


def _shared_face(first: Sequence[slice], second: Sequence[slice]) -> int | None:
    """The axis along which two cores lie side by side, if they do."""
    axes = [axis for axis, (a, b) in enumerate(zip(first, second)) if a != b]
    if len(axes) != 1:
        return None
    a, b = first[axes[0]], second[axes[0]]
    return axes[0] if a.stop == b.start or b.stop == a.start else None


def _goes_to_first(differs: Bools, axis: int, seam: int) -> Bools:
    """A patch that runs on into one tile's interior is that tile's. One that runs on into both is cut at the seam."""
    patches, count = ndimage.label(differs)
    places = np.broadcast_to(
        np.arange(differs.shape[axis]).reshape(-1, *[1] * (differs.ndim - axis - 1)), differs.shape
    )
    reaches_first, reaches_second = (np.isin(np.arange(count + 1), patches.take(end, axis)) for end in (0, -1))
    is_nearer_first = np.bincount(patches.ravel(), places.ravel() + 0.5 - seam, count + 1) < 0
    goes = np.where(reaches_first | reaches_second, reaches_first, is_nearer_first)
    return np.where((reaches_first & reaches_second)[patches], places < seam, goes[patches])
