"""Writing class indices as masks and overlays."""

import importlib.util
import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from graphmodels.arrays import Array, Ints
from pyramids.io.images.blocks import Blocks, Raster, each_block, in_memory, mapped
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.writer import Note, write_raster
from pyramids.io.masks.legend import Legend
from pyramids.pixels import displayable

_LARGEST_OVERLAY = 1600


def mask_suffix(legend: Legend, n_axes: int) -> str:
    """For an image with no geometry: PNG wherever it can hold the mask."""
    return ".png" if n_axes == 2 and (legend.coloured or _has_small_ids(legend)) else ".tif"


def mask_values(indices: Raster, legend: Legend) -> Raster:
    """The pixels that `write_classes` stores. Those of index -1 get a value that no class has."""
    table = legend.decode(np.append(np.arange(len(legend)), -1))
    if _has_small_ids(legend):
        table[-1] = _spare_id(legend) if _has_gaps(indices) else 0
        table = table.astype(np.min_scalar_type(table.max()))
    return mapped(lambda block: table.take(block, axis=0), indices)


def write_classes(
    path: Path, indices: Raster, legend: Legend, note: Note | None, geometry: Geometry | None = None
) -> None:
    """Write class indices in the user's own values: colours, or ids with a palette where they fit a byte.

    The file declares the value of pixels with index -1 as no-data.
    """
    values, nodata, palette = mask_values(indices, legend), None, None
    dtype = next(each_block(values)).dtype
    if _has_gaps(indices) or (geometry is not None and geometry.has_nodata):
        nodata = _spare_id(legend) if _has_small_ids(legend) else legend.blank
        nodata = nodata if legend.coloured or nodata <= np.iinfo(dtype).max else None
    if dtype == np.uint8 and not legend.coloured:
        palette = np.zeros((256, 3), np.uint8)
        palette[legend.values] = legend.colours
    note = note and note | {"classes": list(zip(legend.values.tolist(), legend.names))}
    write_raster(path, values, len(indices.shape), note, geometry, nodata, palette)


def write_overlay(path: Path, image: Raster, indices: Raster, legend: Legend, note: Note) -> None:
    """The labels blended over the image, beside a legend of the classes that occur."""
    step = 1 << (max(indices.shape) // (2 * _LARGEST_OVERLAY)).bit_length() if isinstance(indices, Blocks) else 1
    image, indices = in_memory(image, step), in_memory(indices, step)
    picture, labels = (
        Image.fromarray(displayable(image)),
        Image.fromarray(indices.astype(np.int32, copy=False)),
    )
    picture.thumbnail((_LARGEST_OVERLAY, _LARGEST_OVERLAY))
    shown = np.asarray(labels.resize(picture.size, Image.Resampling.NEAREST))
    line = max(18, picture.height // 30)
    font, present = _font(line * 0.65), np.unique(shown[shown >= 0]).tolist()
    names = [" ".join(legend.names[index].split())[:40] for index in present]
    width = picture.width + 2 * line + int(max(map(font.getlength, names), default=0))
    canvas = Image.new("RGB", (width, max(picture.height, line * (len(present) + 1))), "white")
    canvas.paste(Image.fromarray(blend(np.asarray(picture), shown, legend.colours)))
    pen = ImageDraw.Draw(canvas)
    for place, (index, name) in enumerate(zip(present, names)):
        left, top = picture.width + line // 3, line * place + line // 3
        pen.rectangle(
            (left, top, left + line * 0.75, top + line * 0.75), tuple(legend.colours[index].tolist()), "black"
        )
        pen.text((left + line, top - 1), name, "black", font)
    write_raster(path, np.asarray(canvas), 2, note)


def blend(picture: Array, indices: Ints, colours: Array) -> Array:
    """uint8 RGB with class colours mixed in, and pure along borders. Index -1 is left as it is."""
    border = np.zeros(indices.shape, bool)
    border[1:] |= indices[1:] != indices[:-1]
    border[:, 1:] |= indices[:, 1:] != indices[:, :-1]
    share: Array = np.where(indices < 0, 0, np.where(border, 16, 9)).astype(np.uint16)[..., None]
    return ((colours.take(indices, 0, mode="clip") * share + picture * (16 - share)) >> 4).astype(np.uint8)


def _has_small_ids(legend: Legend) -> bool:
    return bool(not legend.coloured and 0 <= legend.values[0] <= legend.values[-1] < 2**16)


def _has_gaps(indices: Raster) -> bool:
    return any(block.min() < 0 for block in each_block(indices))


def _spare_id(legend: Legend) -> int:
    """The legend's value for "unlabelled" if a PNG can hold that, and otherwise another that no class has."""
    candidates = itertools.chain((legend.blank, 255), range(128, 2**16))
    return next(value for value in candidates if 0 <= value < 2**16 and value not in legend.values)


def _font(size: float) -> ImageFont.FreeTypeFont:
    """Pillow's own font has ASCII alone. Matplotlib ships a fuller one, but is slow to import."""
    package = Path(str(importlib.util.find_spec("matplotlib").origin)).parent  # type: ignore[union-attr]
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
