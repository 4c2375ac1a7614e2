"""From a mask as it was saved to one id or one colour for each pixel."""

from collections.abc import Collection
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Ints, as_integers
from pyramids.io.images.reader import read_stored
from pyramids.io.images.stored import Stored
from pyramids.io.masks.blur import sharpened

BLANK = int(np.iinfo(np.int64).min)  # stands for the pixels that hold no value at all
GREY = 0x010101  # times a grey value gives its colour
WHITE = 0xFFFFFF
CLEAR = 0x7B2F59  # shows transparency where black and white are both paints; no colour picker offers it
_MOST_PAINTS = 1000
_NO_PIXELS = np.empty(0, np.int32)


class Mask(NamedTuple):
    """A mask as a short list of values, and each pixel's place in that list."""

    values: Ints  # distinct: ids or, if `coloured`, colours as 0xRRGGBB
    counts: Ints
    places: Ints
    coloured: bool = False
    palette: Ints | None = None  # the colour of each id, if the file has a palette
    approximate: bool = False  # the values were recovered from a blurred mask, and may be a little off
    nodata: int | None = None  # as the file declares it
    names: dict[int, str] | None = None  # from polygons: the class of each value, which is then no id
    own_ids: dict[str, int] | None = None  # the ids that their file gives to those classes
    canvas: int | None = None  # the colour that stands for transparency, if this is paint on a layer
    all_black: bool = False  # the layer's one paint is black, which is held as white

    def keeping(self, counts: Ints) -> "Mask":
        """The list of values alone, with other counts and without the values that then have none."""
        held = counts > 0
        palette = None if self.palette is None else self.palette[held]
        return self._replace(values=self.values[held], counts=counts[held], places=_NO_PIXELS, palette=palette)

    def by_colour(self) -> "Mask":
        """The same mask with colours for values."""
        if self.coloured:
            return self
        colours = self.values * GREY if self.palette is None else self.palette
        declared = colours[self.values == self.nodata].tolist()
        colours = np.where(self.values < 0, BLANK, colours)
        return self._replace(values=colours, coloured=True, palette=None, nodata=next(iter(declared), None))

    def by_grey(self) -> "Mask | None":
        """The same mask with the greys that it shows for values, or None if it shows other colours."""
        coloured = self.by_colour()
        if (coloured.values[coloured.values >= 0] % GREY).any():
            return None
        greys = np.where(coloured.values < 0, BLANK, coloured.values // GREY)
        return coloured._replace(values=greys, coloured=False, nodata=coloured.nodata and coloured.nodata // GREY)

    def paints(self) -> set[int]:
        """A layer's colours, as they were painted."""
        shown = set(self.by_colour().values.tolist()) - {self.canvas, BLANK}
        return {0} if self.all_black else shown

    def on_canvas(self, canvas: int | None) -> "Mask":
        """A layer with another colour for its transparency. Paint of that very colour gets one that is free."""
        if canvas is None or self.canvas is None or self.canvas == canvas:
            return self
        shown = self.by_colour()
        changes = {canvas: CLEAR if WHITE in shown.values else WHITE, self.canvas: canvas}
        changes |= {WHITE: 0} if self.all_black else {}
        values = np.array([changes.get(value, value) for value in shown.values.tolist()])
        shown = shown._replace(values=values, canvas=canvas, all_black=False)
        return shown.by_grey() or shown


def canvas_for(paints: Collection[int]) -> int:
    """The colour that stands for transparency beside these paints. Black paint alone becomes white on black."""
    return 0 if 0 not in paints or len(paints) == 1 else CLEAR if WHITE in paints else WHITE


def read_stored_mask(path: str | PathLike[str]) -> Array:
    """A mask's ids, palette indices or colours. Paint on a transparent layer comes back on a canvas."""
    stored = read_stored(path)
    if not (stored.has_alpha and stored.values.shape[-1] in (2, 4)):
        return stored.values
    paint = _flattened(stored.values)[0]
    return paint[..., 0] if paint.shape[-1] == 1 else paint


def decode_mask(stored: Stored, n_axes: int = 2) -> Mask:
    """List a mask's values, with transparency, blur and stray values taken out."""
    pixels = np.ma.getdata(stored.values)
    blank: Any = np.ma.getmask(stored.values)
    if pixels.dtype.kind == "f":
        blank = blank | ~(np.abs(pixels) < np.float64(2**62))
        pixels = np.where(blank, 0, pixels)
        if 0 <= pixels.min() <= pixels.max() <= 1 and (pixels % 1).any():  # as Matplotlib reads a PNG
            pixels = np.rint(255 * pixels)
    pixels = as_integers(pixels, "Mask values")
    if pixels.ndim == n_axes:
        pixels = pixels[..., None]
    elif pixels.ndim != n_axes + 1 or pixels.shape[-1] > 4:
        raise ValueError(f"A mask of shape {pixels.shape} holds neither an id nor a colour for each pixel.")
    elif blank.ndim:
        blank = blank.any(axis=-1)
    _refuse_one_band_a_class(pixels)
    pixels, canvas, all_black = _flattened(pixels) if pixels.shape[-1] in (2, 4) else (pixels, None, False)
    coloured = pixels.shape[-1] == 3 and bool((pixels != pixels[..., :1]).any())
    if coloured and pixels.max() > 255:
        pixels = pixels >> 8
    pixels = pack(pixels) if coloured else pixels[..., 0]
    values, counts, places = _distinct(np.where(blank, np.int64(BLANK), pixels) if blank.any() else pixels)
    palette = None if stored.palette is None else pack(stored.palette[values])
    nodata = int(stored.nodata) if stored.nodata is not None and stored.nodata in values else None
    mask = _without_blur(Mask(values, counts, places, coloured, palette, False, nodata), stored.is_lossy)
    return mask._replace(canvas=canvas, all_black=all_black)


def pack(rgb: Array) -> Ints:
    """Colours as ``0xRRGGBB``."""
    return rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2].astype(np.int32)


def unpack(values: Ints) -> Array:
    """The inverse of `pack`."""
    return (values[..., None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)


def _refuse_one_band_a_class(pixels: Ints) -> None:
    """Three such bands read as three colours, but the last of two or four would be taken for alpha."""
    if pixels.shape[-1] in (2, 4) and (np.count_nonzero(pixels, axis=-1) == 1).all():
        if np.count_nonzero(pixels.reshape(-1, pixels.shape[-1]).any(axis=0)) > 1:
            raise ValueError("The mask has one band for each class. Give ids instead: mask.argmax(axis=-1).")


def _flattened(layer: Ints) -> tuple[Ints, int | None, bool]:
    """A layer's paint on a canvas, with `Mask.canvas` and `Mask.all_black`."""
    paint, alpha = layer[..., :-1], layer[..., -1]
    if alpha.min() == alpha.max():
        is_empty = alpha.max() == 0 and (paint == paint.reshape(-1, paint.shape[-1])[0]).all()
        return (np.zeros_like(paint), 0, False) if is_empty else (paint, None, False)
    is_grey = paint.shape[-1] == 1
    paint = paint if is_grey or paint.max() <= 255 else paint >> 8
    keys, counts, places = _distinct(paint[..., 0] if is_grey else pack(paint))
    opacity = np.zeros(len(counts))
    np.maximum.at(opacity, places, alpha)
    painted = alpha > np.maximum(opacity / 2, alpha.max() / 8).take(places)
    paints = (keys[np.unique(places[painted])] * (GREY if is_grey else 1)).tolist()
    if paints == [0] or len(paints) > _MOST_PAINTS:  # black paint, or a photograph that was cut out
        if alpha.max() < 32:  # ids that were kept in the alpha band
            return alpha[..., None], None, False
        return ((alpha > alpha.max() / 2) * np.uint8(255))[..., None], 0, paints == [0]
    canvas = canvas_for(paints)
    behind = unpack(np.array(canvas))[: 1 if is_grey and canvas != CLEAR else 3]
    return np.where(painted[..., None], paint, behind), canvas, False


def _distinct(pixels: Ints) -> tuple[Ints, Ints, Ints]:
    """The values that occur, rising; how often; and each pixel's place among them."""
    low, high = int(pixels.min()), int(pixels.max())
    if high - low >= 2**16:
        values = np.unique(pixels)
        places = np.searchsorted(values, pixels).astype(np.int32)
        return values.astype(np.int64), np.bincount(places.ravel()), places
    offsets = np.subtract(pixels, low, dtype=np.int64, casting="unsafe") if low else pixels.astype(np.intp)
    counts = np.bincount(offsets.ravel())
    held = np.flatnonzero(counts)
    return held + low, counts[held], (np.cumsum(counts > 0, dtype=np.int32) - 1).take(offsets)


def _without_blur(mask: Mask, lossy: bool) -> Mask:
    if mask.values[0] < 0 and not mask.coloured:  # ids: no picture has negative values
        return mask
    shown = mask if mask.palette is None else mask.by_grey() or mask.by_colour()
    if shown.coloured:
        shades = unpack(shown.values)
    else:
        shades = shown.values[:, None] / (257 if shown.values.max() == 65535 else 1)
    sharp = sharpened(shades.astype(np.float32), mask.counts, mask.places, lossy) if shades.max() <= 255 else None
    if sharp is None:
        return mask
    values, counts, places = _distinct(np.append(shown.values, BLANK).take(sharp))
    recovered = Mask(values, counts, places, shown.coloured, approximate=True)
    return (recovered.by_grey() or recovered) if recovered.coloured else recovered
