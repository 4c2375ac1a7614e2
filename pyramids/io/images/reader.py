"""Reading images. Every image or mask file that the package takes comes through here."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from graphmodels import FormatError
from graphmodels.arrays import Array
from pyramids.io.images.blocks import Crop
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.stored import Stored, grey_ramp, upright
from pyramids.pixels import LARGER_IMAGES, MAX_PIXELS, check_size, chosen_bands, ends_in_alpha

TIFF_SUFFIXES = (".tif", ".tiff")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
_OTHER_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".jp2", ".png", ".bmp", ".gif", ".webp", ".avif", ".ppm", ".pgm", ".npy")
IMAGE_SUFFIXES = (*_OTHER_SUFFIXES, *TIFF_SUFFIXES, *NIFTI_SUFFIXES)
PNG_NODATA = "nodata"  # the text entry in which the masks that we write declare it
_FEW_BITS = {"L;2": 2, "L;4": 4}  # Pillow's raw modes, whose values it stretches to 8 bits


def read_image(path: str | PathLike[str], *, bands: Sequence[int] | None = None) -> Array:
    """An image, upright, with its channels last and its values as stored.

    Alpha is dropped, but a fourth band that holds data is kept. If the file declares a no-data value and
    holds it, the result is a masked array.

    Args:
        path: A TIFF, a NIfTI or ``.npy`` file, or any image that Pillow reads.
        bands: The channels to keep, counted from 0.

    Returns:
        ``(rows, columns)`` or ``(rows, columns, channels)``. A volume has its planes first, so a NIfTI's axes are
        nibabel's in reverse.

    Raises:
        graphmodels.FormatError: If the file cannot be decoded, or is past the size limit.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> import pyramids as pyr
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Image.new("RGBA", (64, 48), "red").save(path := Path(folder, "red.png"))
        ...     pyr.read_image(path).shape
        (48, 64, 3)
    """
    stored = read_stored(path)
    picture = stored.picture()
    if bands is not None:
        return chosen_bands(picture if picture.ndim > 2 + stored.is_stack else picture[..., None], bands)
    if stored.has_alpha and ends_in_alpha(picture, tagged=True):
        return picture[..., 0] if picture.shape[-1] == 2 else picture[..., :-1]
    return picture


def read_geometry(path: str | PathLike[str]) -> Geometry:
    """An image's size, place and scale, from its header alone.

    Args:
        path: Any file that `read_image` takes. GeoTIFF, OME-TIFF, ImageJ and NIfTI files say more than their size.

    Examples:
        >>> import pyramids as pyr
        >>> pyr.write_mask("mask.png", [[0, 1, 1], [0, 0, 1]])
        >>> pyr.read_geometry("mask.png").shape
        (2, 3)
    """
    with _naming(path := Path(path)):
        if format_of(path) == "tiff":
            from pyramids.io.images.tiff import tiff_geometry

            return tiff_geometry(path)
        if format_of(path) == "nifti":
            from pyramids.io.images.nifti import nifti_geometry

            return nifti_geometry(path)
        if path.suffix.lower() == ".npy":  # whether a third axis is depth or bands is for the caller to say
            return Geometry(np.load(path, mmap_mode="r").shape[:2])
        with _opened(path) as picture:
            is_sideways = picture.format != "PNG" or "exif" in picture.info  # Pillow would decode a PNG to look further
            is_sideways = is_sideways and picture.getexif().get(ExifTags.Base.Orientation, 1) > 4
            return Geometry(picture.size if is_sideways else picture.size[::-1])


def format_of(path: Path | str) -> str | None:
    """Of a path or a suffix: "tiff", "nifti", or None for any other."""
    name = str(path).lower()
    return "tiff" if name.endswith(TIFF_SUFFIXES) else "nifti" if name.endswith(NIFTI_SUFFIXES) else None


def is_large_raster(path: Path) -> bool:
    """Whether a file is best read window by window."""
    if format_of(path) != "tiff":
        return False
    from pyramids.io.images.tiff import is_large

    with _naming(path):
        return is_large(path)


def values_under_lookup_table(path: Path) -> Array | None:
    """A micrograph's own values, channels last; or None unless it is shown, and so read, through a lookup table."""
    if format_of(path) != "tiff":
        return None
    from pyramids.io.images.tiff import has_lookup_table

    with _naming(path):
        if not has_lookup_table(path):
            return None
    stored = read_stored(path)
    values = stored._replace(palette=None, shades=None).picture()
    return values if values.ndim > 2 + stored.is_stack else values[..., None]


def read_stored(source: str | PathLike[str] | Crop) -> Stored:
    """Read a file. One past the size limit is refused from its header."""
    path, window = (source.path, source.window) if isinstance(source, Crop) else (Path(source), None)
    with _naming(path):
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r")
            check_size(array.shape[:2], "it")
            return Stored(np.array(array))
        if path.suffix.lower() == ".txt":
            return Stored(np.loadtxt(path, np.int32, ndmin=2, encoding="utf-8-sig"))
        if format_of(path) == "tiff":
            from pyramids.io.images.tiff import read_tiff

            return read_tiff(path, window)
        if format_of(path) == "nifti":
            from pyramids.io.images.nifti import read_nifti

            return read_nifti(path)
        return _read_with_pillow(path)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError, ModuleNotFoundError):
        raise
    except Image.DecompressionBombError:
        raise FormatError(f"{path} is past the limit of {MAX_PIXELS:,} pixels. {LARGER_IMAGES}") from None
    except Exception as error:  # decoders raise whatever they run into
        raise FormatError(f"{path} cannot be read: {error}") from error


def _opened(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(path)


def stored_from_pillow(picture: Any) -> Stored:
    """The values of an image that Pillow has opened, not yet turned."""
    if picture.mode in ("P", "PA"):
        palette = np.resize(np.array(picture.getpalette() or [0], np.uint8), (256, 3))
        return Stored(np.array(picture.getchannel(0)), palette)
    if picture.mode in ("1", "CMYK", "YCbCr"):
        picture = picture.convert("L" if picture.mode == "1" else "RGB")
    return Stored(np.array(picture))


def _read_with_pillow(path: Path) -> Stored:
    with _opened(path) as opened:
        check_size(opened.size, "it")
        raw_mode = str(opened.tile[0].args) if opened.format == "PNG" else ""
        palette = shades = None
        if raw_mode in ("RGB;16B", "RGBA;16B", "LA;16B"):  # Pillow would keep only the high byte
            import imagecodecs

            values = imagecodecs.png_decode(path.read_bytes())
        elif raw_mode in _FEW_BITS:
            shades = grey_ramp(_FEW_BITS[raw_mode])
            values = np.array(opened) // shades[1]
        else:
            values, palette, *_ = stored_from_pillow(opened)
        orientation = opened.getexif().get(ExifTags.Base.Orientation, 1)
        return Stored(
            upright(values, orientation),
            palette,
            shades,
            orientation,
            has_alpha=values.ndim == 3 and values.shape[-1] in (2, 4),
            is_lossy=opened.format in ("JPEG", "MPO", "AVIF") or (opened.format == "WEBP" and _is_lossy_webp(path)),
            nodata=float(opened.info[PNG_NODATA]) if PNG_NODATA in opened.info else None,
        )


def _is_lossy_webp(path: Path) -> bool:
    """Pillow does not say. The picture is in a "VP8 " chunk if it is lossy, and in a "VP8L" chunk if not."""
    return b"VP8L" not in path.read_bytes()
