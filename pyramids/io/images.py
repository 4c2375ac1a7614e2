"""Reading images and masks. Every file that the package takes comes through here."""

import contextlib
import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from graphmodels.arrays import Array
from graphmodels.errors import FormatError
from pyramids.pixels import MAX_PIXELS, check_size

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".gif",
    ".webp",
    ".avif",
    ".ppm",
    ".pgm",
    ".npy",
    *TIFF_SUFFIXES,
)
_SIDEWAYS = {5: (True, 1), 6: (False, -1), 7: (True, -1), 8: (False, 1)}  # EXIF: mirrored, quarter turns


class Stored(NamedTuple):
    """A file's values, upright, before they are taken as a picture or as labels."""

    values: Array
    palette: Array | None = None  # (n, 3), if the values are indices into one
    orientation: int = 1  # the EXIF orientation that was applied
    is_stack: bool = False  # the file says that its first axis is depth or time


def read_image(path: str | PathLike[str]) -> Array:
    """An image, upright, with its channels last and its values as stored. Alpha is dropped."""
    return as_picture(read_stored(path))


def read_mask(path: str | PathLike[str]) -> Array:
    """A mask, upright: ids, palette indices, or ``(..., 3)`` colours. A ``.txt`` file holds rows of ids."""
    return read_stored(path).values


def as_picture(stored: Stored) -> Array:
    """Stored values with any palette looked up."""
    return stored.values if stored.palette is None else stored.palette[stored.values]


def read_stored(path: str | PathLike[str]) -> Stored:
    """Read a file. One past the size limit is refused from its header."""
    path = Path(path)
    with _naming(path):
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r")
            check_size(array.shape[:2], "it")
            return Stored(np.array(array))
        if path.suffix.lower() == ".txt":
            return Stored(np.loadtxt(path, np.int32, ndmin=2, encoding="utf-8-sig"))
        return _read_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else _read_with_pillow(path)


def turned_like(mask: Array, image: Stored) -> Array:
    """A mask that was drawn on a sideways file's stored pixels, turned as the picture was."""
    if image.orientation not in _SIDEWAYS or mask.shape[:2] == image.values.shape[:2]:
        return mask
    mirrored, turns = _SIDEWAYS[image.orientation]
    return np.rot90(mask[:, ::-1] if mirrored else mask, turns)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except Image.DecompressionBombError:
        raise FormatError(f"{path} is past the limit of {MAX_PIXELS:,} pixels. Cut it into tiles.") from None
    except Exception as error:  # decoders raise whatever they run into
        raise FormatError(f"{path} cannot be read: {error}") from error


def _read_with_pillow(path: Path) -> Stored:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        opened = Image.open(path)
    with opened:
        check_size(opened.size, "it")
        raw_mode = str(opened.tile[0].args) if opened.tile else ""
        orientation = opened.getexif().get(ExifTags.Base.Orientation, 1)
        if opened.format == "PNG" and raw_mode.endswith(";16B") and opened.mode in ("RGB", "RGBA", "LA"):
            return Stored(_deep_png(path, orientation), None, orientation)
        ImageOps.exif_transpose(opened, in_place=True)
        if opened.mode in ("P", "PA"):
            palette = np.resize(np.array(opened.getpalette() or [0], np.uint8), (256, 3))
            return Stored(np.array(opened.getchannel(0)), palette, orientation)
        wanted = "L" if opened.mode in ("1", "LA") else "RGB" if len(opened.getbands()) > 1 else opened.mode
        return Stored(np.array(opened if wanted == opened.mode else opened.convert(wanted)), None, orientation)


def _deep_png(path: Path, orientation: int) -> Array:
    """Pillow would keep only the high byte of 16-bit colour."""
    import imagecodecs

    values = imagecodecs.png_decode(path.read_bytes())
    channels = [_upright(values[..., channel], orientation) for channel in range(3 if values.shape[2] > 2 else 1)]
    return np.dstack(channels) if len(channels) > 1 else channels[0]


def _upright(channel: Array, orientation: int) -> Array:
    picture = Image.fromarray(channel)
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(picture))


def _read_tiff(path: Path) -> Stored:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series: Any = file.series[0]
        page, axes = series.keyframe, series.axes
        if axes in ("QYX", "QYS") and len(file.pages) > 1 and series.shape[-1] <= 16:
            axes = "YXC"  # how tifffile stores an array with a few channels last
        check_size([size for size, axis in zip(series.shape, axes) if axis not in "CS"], "it")
        plain = page.photometric.name in ("MINISBLACK", "RGB") and page.tags.valueof("Orientation", 1) == 1
        if not plain and len(series.pages) == 1:
            return _read_with_pillow(path)
        values = series.asarray()
        if "S" in axes and page.extrasamples and page.extrasamples[-1].name in ("ASSOCALPHA", "UNASSALPHA"):
            values = np.delete(values, -1, axes.index("S"))
    spatial = [place for place, axis in enumerate(axes) if axis not in "CS"]
    values = np.moveaxis(values, spatial, range(len(spatial)))
    if len(spatial) < len(axes):
        values = values.reshape(*values.shape[: len(spatial)], -1)
    return Stored(values, is_stack=len(spatial) > 2)
