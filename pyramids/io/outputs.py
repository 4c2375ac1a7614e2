"""Writing masks and overlays. Each carries a note of what made it, which is how a run resumes."""

import contextlib
import importlib.util
import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from graphmodels.arrays import Array, Ints
from graphmodels.storage import replacing
from pyramids.io.images.reader import PNG_NODATA, TIFF_SUFFIXES
from pyramids.io.masks.legend import Legend
from pyramids.pixels import displayable

_KEY = "pyramids"
_LARGEST_OVERLAY = 1600


def mask_suffix(legend: Legend, n_axes: int) -> str:
    """PNG wherever it can hold the mask."""
    return ".png" if n_axes == 2 and (legend.coloured or 0 <= legend.values[0] <= legend.values[-1] < 2**16) else ".tif"


def as_written(indices: Ints, legend: Legend) -> tuple[Array, int | None]:
    """The pixels that `write_classes` stores, and the value that it gives to those of index -1, if there are any."""
    mask, nodata = legend.decode(indices), None
    is_small = not legend.coloured and 0 <= legend.values[0] <= legend.values[-1] < 2**16
    if (outside := indices < 0).any():
        nodata = _spare_id(legend) if is_small else legend.blank
        mask = mask if legend.coloured else np.where(outside, nodata, mask)
    if is_small:
        mask = mask.astype(np.uint8 if max(legend.values[-1], nodata or 0) < 256 else np.uint16)
    return mask, nodata


def write_classes(path: Path, indices: Ints, legend: Legend, note: dict[str, Any] | None) -> None:
    """Write class indices in the user's own values: colours, or ids with a palette where they fit a byte.

    Pixels of index -1 get a value that no class has, and the file declares it as no-data.
    """
    mask, nodata = as_written(indices, legend)
    palette = None
    if mask.dtype == np.uint8 and not legend.coloured:
        palette = np.zeros((256, 3), np.uint8)
        palette[legend.values] = legend.colours
    note = note and note | {"classes": list(zip(legend.values.tolist(), legend.names))}
    write_pixels(path, mask, indices.ndim, note, nodata, palette)


def write_pixels(
    path: Path, mask: Array, n_axes: int, note: dict[str, Any] | None, nodata: int | None, palette: Array | None = None
) -> None:
    """Write ids or colours as they are, in the format that the path names."""
    is_coloured, suffix = mask.ndim > n_axes, path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        import tifffile

        from pyramids.io.images.tiff import NODATA_TAG

        with replacing(path) as file:
            kind = "rgb" if is_coloured else "minisblack"
            tags = [] if nodata is None else [(NODATA_TAG, "s", 0, str(nodata), True)]
            metadata = {_KEY: note, "axes": "ZYX"[-n_axes:] + "S" * is_coloured}
            tifffile.imwrite(file, mask, photometric=kind, compression="zlib", metadata=metadata, extratags=tags)
        return
    if suffix != ".png":
        raise ValueError(f"{path} is not named as a mask. End its name with .png or .tif, which keep every value.")
    if n_axes != 2 or mask.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"A PNG holds one plane of ids from 0 to 65,535. Name it {path.with_suffix('.tif').name}.")
    picture = Image.fromarray(mask)
    if palette is not None:
        picture.putpalette(palette.tobytes())
    _write_png(path, picture, note, nodata)


def write_overlay(path: Path, image: Array, indices: Ints, legend: Legend, note: dict[str, Any]) -> None:
    """The labels blended over the image, beside a legend of the classes that occur."""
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
    _write_png(path, canvas, note)


def blend(picture: Array, indices: Ints, colours: Array) -> Array:
    """uint8 RGB with class colours mixed in, and pure along borders. Index -1 is left as it is."""
    border = np.zeros(indices.shape, bool)
    border[1:] |= indices[1:] != indices[:-1]
    border[:, 1:] |= indices[:, 1:] != indices[:, :-1]
    share: Array = np.where(indices < 0, 0, np.where(border, 16, 9)).astype(np.uint16)[..., None]
    return ((colours.take(indices, 0, mode="clip") * share + picture * (16 - share)) >> 4).astype(np.uint8)


def read_note(path: Path) -> dict[str, Any] | None:
    """The note in a file that was written here; None for any other file."""
    with contextlib.suppress(Exception):  # a file that cannot be read is not one of ours
        if path.suffix.lower() in TIFF_SUFFIXES:
            import tifffile

            with tifffile.TiffFile(path) as file:
                return file.shaped_metadata[0][_KEY]
        with PngImagePlugin.PngImageFile(path) as picture:
            return json.loads(picture.info[_KEY])
    return None


def _spare_id(legend: Legend) -> int:
    """The legend's value for "unlabelled" if a PNG can hold that, and otherwise another that no class has."""
    candidates = itertools.chain((legend.blank, 255), range(128, 2**16))
    return next(value for value in candidates if 0 <= value < 2**16 and value not in legend.values)


def _font(size: float) -> ImageFont.FreeTypeFont:
    """Pillow's own font has ASCII alone. Matplotlib ships a fuller one, but is slow to import."""
    package = Path(str(importlib.util.find_spec("matplotlib").origin)).parent  # type: ignore[union-attr]
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def _write_png(path: Path, picture: Image.Image, note: dict[str, Any] | None, nodata: int | None = None) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text(_KEY, json.dumps(note))
    if nodata is not None:
        text.add_text(PNG_NODATA, str(nodata))
    with replacing(path) as file:
        picture.save(file, "PNG", pnginfo=text, compress_level=1)
