"""The pictures that the browser lays over one another, as image files."""

import io
import math

import numpy as np
from PIL import Image

from graphmodels.arrays import Array, Bools, Floats, Ints
from pyramids.annotators.pupils import Picture
from pyramids.pixels import ends_in_alpha

_LARGEST_PNG = 2_000_000
_DIM = 128
_DOUBT_COLOUR = (255, 40, 200)


def photograph(picture: Picture, plane: int) -> bytes:
    """Well-lit 8-bit images are shown as they are. Others are stretched, alike in every plane."""
    is_byte = picture.stored.dtype == np.uint8 and np.ma.getdata(picture.stored).max() > _DIM
    image = np.ma.getdata(picture.stored) if is_byte else picture.image
    shown = image[plane] if image.ndim == 4 else image
    shown = shown[..., :1] if shown.shape[-1] == 2 and is_byte and ends_in_alpha(shown) else shown
    bands = {1: [0], 2: [0, 1, 0]}.get(shown.shape[-1], [0, 1, 2])  # two bands are magenta and green
    shown = shown[..., bands]
    if not is_byte:
        pixels = image.reshape(-1, image.shape[-1])
        low, high = np.percentile(pixels[:: 1 + len(pixels) // 99_991, bands], [0.1, 99.9])
        shown = (255 * ((shown - low) / max(high - low, 1e-9)).clip(0, 1)).astype(np.uint8)
    if picture.valid is not None:
        shown = shown * (picture.valid[plane] if image.ndim == 4 else picture.valid)[..., None]
    file, drawn = io.BytesIO(), Image.fromarray(shown[..., 0] if len(bands) == 1 else shown)
    if math.prod(drawn.size) > _LARGEST_PNG:
        drawn.save(file, "JPEG", quality=92)
    else:
        drawn.save(file, "PNG", compress_level=1)
    return file.getvalue()


def classes(indices: Ints, colours: Array) -> bytes:
    """Each class in its colour. Index -1 is clear."""
    return _with_palette(indices + 1, np.vstack([(0, 0, 0, 0), np.insert(colours, 3, 255, axis=1)]))


def doubt(uncertainty: Floats) -> bytes:
    """Clear where the model is sure, and ever more opaque where it is not."""
    palette = np.column_stack([np.tile(_DOUBT_COLOUR, (32, 1)), np.linspace(0, 255, 32)])
    return _with_palette(np.rint(31 * uncertainty), palette)


def outlines(regions: Array) -> bytes:
    """White lines between regions. They are thicker on a large image, which is seen from afar."""
    width, lines = 1 + max(regions.shape) // 1500, np.zeros(regions.shape, bool)
    lines[width:] |= regions[width:] != regions[:-width]
    lines[:, width:] |= regions[:, width:] != regions[:, :-width]
    return _with_palette(lines, np.array([(0, 0, 0, 0), (255, 255, 255, 150)]))


def hatching(marked: Bools) -> bytes:
    """Black and white stripes, which show on any colour."""
    rows, columns = np.ogrid[: marked.shape[0], : marked.shape[1]]
    stripes = 1 + ((rows + columns) // (2 + max(marked.shape) // 400) % 2).astype(np.uint8)
    return _with_palette(stripes * marked, np.array([(0, 0, 0, 0), (0, 0, 0, 140), (255, 255, 255, 200)]))


def _with_palette(indices: Array, palette: Array) -> bytes:
    file, picture = io.BytesIO(), Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()
