"""One image's labels, put together from its tiles."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphmodels.arrays import Array, Floats, Ints
from pyramids.explorer.labeller import Labelled, Labeller
from pyramids.explorer.pages import Page

Reader = Callable[[Labelled], Array]  # gives a value for each pixel of a tile


class Sheet:
    """A page whose image has been read. Class indices are the drawing's, with -1 for none."""

    def __init__(self, page: Page, labeller: Labeller) -> None:
        self.page, self.labeller, self.picture = page, labeller, labeller.picture(page)
        self.is_volume = len(self.picture.shape) == 3
        self.n_planes = self.picture.shape[0] if self.is_volume else 1

    def strokes(self) -> Ints:
        if self.page.strokes is None:
            return np.full(self.picture.shape, -1, np.int16)
        return self.page.strokes.astype(np.int16) - 1

    def indices(self) -> Ints:
        return self._whole(lambda tile: self.classes_in(tile, 0), np.int16)

    def uncertainty(self) -> Floats:
        return self._whole(lambda tile: tile.found.uncertainty(), np.float32)

    def needs(self) -> Floats:
        """Each plane's mean uncertainty, less 1 if it has strokes."""
        valid = np.broadcast_to(True if self.picture.valid is None else self.picture.valid, self.picture.shape)
        uncertainty, valid, strokes = (
            each.reshape(self.n_planes, -1) for each in (self.uncertainty(), valid, self.strokes())
        )
        return uncertainty.sum(axis=1) / valid.sum(axis=1).clip(1) - (strokes.max(axis=1) >= 0)

    def classes_in(self, tile: Labelled, level: int) -> Ints:
        return self.labeller.in_own_terms(tile.found.indices(tile.shown_level(level)), tile.found)

    def latest_plane(self, plane: int, read: Reader, fill: Any) -> Array:
        """A value for each pixel of a plane from the labels that are there, however old, or else ``fill``."""
        values = np.full(self.picture.shape[-2:], fill)
        for number in self.tiles_by_distance(plane):
            window, core, inner = self.picture.tiles[number]
            if (tile := self.labeller.latest(self.page, number)) is not None:
                within = read(tile)[plane - window[0].start] if self.is_volume else read(tile)
                values[core[-2:]] = within[inner[-2:]]
        return values

    def tiles_by_distance(self, plane: int, point: Any = (0, 0)) -> list[int]:
        """The tiles of a plane, from the nearest to a ``(row, column)``."""
        distances = {
            number: sum(max(side.start - at, at + 1 - side.stop, 0) for side, at in zip(core[-2:], point))
            for number, (_, core, _) in enumerate(self.picture.tiles)
            if not self.is_volume or core[0].start <= plane < core[0].stop
        }
        return sorted(distances, key=distances.__getitem__)

    def locate(self, pixel: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
        """The tile that answers for a pixel, and the pixel's place in it."""
        shape, valid = self.picture.shape, self.picture.valid
        is_inside = len(pixel) == len(shape) and all(0 <= at < size for at, size in zip(pixel, shape))
        if not is_inside or (valid is not None and not valid[tuple(pixel)]):
            raise ValueError(f"Pixel {tuple(pixel)} is outside the labelled image, of shape {shape}.")
        number = self.tiles_by_distance(pixel[0], pixel[-2:])[0]
        return number, tuple(at - side.start for at, side in zip(pixel, self.picture.tiles[number].window))

    def region_under(self, pixel: tuple[int, ...], level: int) -> Ints:
        """The flat pixels of a level's region. It is taken from the labels that the user sees, if there are any."""
        number, place = self.locate(pixel)
        tile = self.labeller.latest(self.page, number) or self.labeller.label(self.page, number)
        if level < 0:
            raise ValueError(f"Levels are counted from 0, so there is no level {level}.")
        regions, window = tile.regions(level), self.picture.tiles[number].window
        inside = [places + side.start for places, side in zip(np.nonzero(regions == regions[place]), window)]
        return np.ravel_multi_index(inside, self.picture.shape)

    def _whole(self, read: Reader, dtype: Any) -> Array:
        values = np.empty(self.picture.shape, dtype)
        for number, (_, core, inner) in enumerate(self.picture.tiles):
            values[core] = read(self.labeller.label(self.page, number))[inner]
        return values
