"""Decoding TIFF files, all of them with tifffile."""

import dataclasses
import itertools
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from graphmodels.arrays import Array
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.stored import Stored, grey_ramp, upright
from pyramids.io.images.tiff_geometry import NODATA_TAG, geometry_of, is_georeferenced, mask_page
from pyramids.pixels import MAX_PIXELS, check_size
from pyramids.structure.resampling import Window, relative

LARGE_PIXELS = 16_000_000
_BAND_AXES = "CS"  # tifffile's letters for channels and samples
_MOST_UNTAGGED_BANDS = 16
_PREVIEW = re.compile(r"(?i)\b(label|macro|thumbnail|overview|preview)\b")  # what scanners call those
_ALPHA = ((tifffile.EXTRASAMPLE.ASSOCALPHA,), (tifffile.EXTRASAMPLE.UNASSALPHA,))


def read_tiff(path: Path, window: Window | None = None) -> Stored:
    """The file's picture or stack, with its bands last; or a window of a picture for which `is_large` holds."""
    with tifffile.TiffFile(path) as file:
        parts, shape, axes = _layout(file)
        geometry, page = _geometry(file, parts, shape, axes), parts[0].keyframe
        mask = mask_page(file, page)
        if window is not None:
            values = np.concatenate([_window_of(each, window) for each in parts[0].pages], axis=-1)
            has_data = None if mask is None else _window_of(mask, window)[..., 0] > 0
            return _interpreted(values, page, "YXS")._replace(geometry=geometry, has_data=has_data)
        if len(geometry.shape) > 3:
            raise ValueError(f"its axes are {axes}: it is a series of volumes. Save each as a file of its own")
        check_size(geometry.shape, "it")
        values = parts[0].asarray() if len(parts) == 1 else np.stack([part.asarray() for part in parts])
        if values.shape != shape:
            raise ValueError("some of its planes are missing")
        has_data = None if mask is None else mask.asarray() > 0
        return _interpreted(_bands_last(values, axes), page, axes)._replace(geometry=geometry, has_data=has_data)


def tiff_geometry(path: Path) -> Geometry:
    with tifffile.TiffFile(path) as file:
        return _geometry(file, *_layout(file))


def has_lookup_table(path: Path) -> bool:
    """Whether it is a micrograph whose palette, or inverted greys, only say how to show it."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        is_mapped = page.photometric in (tifffile.PHOTOMETRIC.PALETTE, tifffile.PHOTOMETRIC.MINISWHITE)
        return is_mapped and bool(file.is_imagej or file.is_ome)


def is_large(path: Path) -> bool:
    """Whether it is a large picture whose windows can be read alone. A photograph in strips counts only if it must."""
    with tifffile.TiffFile(path) as file:
        parts, shape, axes = _layout(file)
        size, page = _geometry(file, parts, shape, axes).shape, parts[0].keyframe
        if size != (page.imagelength, page.imagewidth) or _orientation(page) != 1:
            return False
        has_small_pieces = math.prod(page.chunks[:2]) <= LARGE_PIXELS or page.is_memmappable
        least = LARGE_PIXELS if page.is_tiled or is_georeferenced(page) else MAX_PIXELS
        return has_small_pieces and math.prod(size) > least


def _layout(file: Any) -> tuple[list[Any], tuple[int, ...], str]:
    """The series that make up the picture, and its shape and axes."""
    parts = _parts(file)
    shape, axes = parts[0].shape, _axes(parts[0])
    return (parts, (len(parts), *shape), "Q" + axes) if len(parts) > 1 else (parts, shape, axes)


def _geometry(file: Any, parts: list[Any], shape: tuple[int, ...], axes: str) -> Geometry:
    spatial = tuple(size for size, axis in zip(shape, axes) if axis in "YX" or (size > 1 and axis not in _BAND_AXES))
    found = geometry_of(file, parts[0].keyframe, spatial, parts[0].axes)
    if _orientation(parts[0].keyframe) <= 4:
        return found
    turned = (sizes and (*sizes[:-2], sizes[-1], sizes[-2]) for sizes in (found.shape, found.spacing))
    return dataclasses.replace(found, **dict(zip(("shape", "spacing"), turned)))  # type: ignore[arg-type]


def _orientation(page: Any) -> int:
    """A GIS takes no notice of the tag."""
    return 1 if is_georeferenced(page) else int(page.tags.valueof("Orientation", 1))


def _window_of(page: Any, window: Window) -> Array:
    """``(rows, columns, bands)``, decoded from only the tiles or strips that it touches."""
    key, handle = page.keyframe, page.parent.filehandle
    n_planes, _, height, width, n_samples = key.shaped
    if key.is_memmappable:
        mapped = handle.memmap_array(key.parent.byteorder + key.dtype.char, key.shaped, page.dataoffsets[0])
        values = np.array(mapped[(slice(None), 0, *window)], key.dtype)
    else:
        values = np.full((n_planes, *(side.stop - side.start for side in window), n_samples), key.nodata, key.dtype)
        sides = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, width)
        grid = n_planes, -(-height // sides[0]), -(-width // sides[1])
        touched = (range(part.start // side, -(-part.stop // side)) for part, side in zip(window, sides))
        for plane, *cell in itertools.product(range(n_planes), *touched):
            index = int(np.ravel_multi_index((plane, *cell), grid))
            if not page.databytecounts[index]:  # a sparse file leaves out empty tiles
                continue
            handle.seek(page.dataoffsets[index])
            piece = key.decode(handle.read(page.databytecounts[index]), index, jpegtables=page.jpegtables)[0][0]
            own = tuple(slice(at * side, (at + 1) * side) for at, side in zip(cell, sides))
            shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(own, window))
            values[plane][relative(shared, window)] = piece[relative(shared, own)]
    return np.moveaxis(values, 0, 2).reshape(*values.shape[1:3], -1)


def _parts(file: Any) -> list[Any]:
    """Planes that were appended one by one are separate series. A preview has another shape, and is left out."""
    first = max(file.series, key=lambda series: series.size) if file.series[0].keyframe.is_reduced else file.series[0]
    if file.is_ome:  # its series are separate images
        others = [each for each in file.series if each is not first and not _PREVIEW.search(each.name or "")]
        if count := sum(2 * each.keyframe.size >= first.keyframe.size for each in others):
            raise ValueError(f"it holds {count + 1} separate images. Save each as a file of its own")
        return [first]
    return [series for series in file.series if (series.shape, series.dtype) == (first.shape, first.dtype)]


def _axes(series: Any) -> str:
    """tifffile stores an array with a few bands last as a stack of narrow pages, one for each row."""
    is_narrow_stack = len(series.pages) > 1 and series.shape[-1] <= _MOST_UNTAGGED_BANDS
    if is_narrow_stack and series.axes in ("QYX", "QYS"):
        return "YXC"
    if is_narrow_stack and series.axes == "QQYX":
        return "ZYXC"
    return series.axes


def _bands_last(values: Array, axes: str) -> Array:
    """Axes of length 1, other than rows and columns, are dropped."""
    spatial = [place for place, axis in enumerate(axes) if axis not in _BAND_AXES]
    kept = [values.shape[place] for place in spatial if values.shape[place] > 1 or axes[place] in "YX"]
    return np.moveaxis(values, spatial, range(len(spatial))).reshape(*kept, -1)


def _interpreted(values: Array, page: Any, axes: str) -> Stored:
    """Apply what the tags say to ``(..., rows, columns, bands)`` values."""
    orientation, kind = _orientation(page), page.photometric.name
    values, nodata = upright(values, orientation, values.ndim - 3), page.tags.valueof(NODATA_TAG)
    is_jpeg = page.compression.name in ("JPEG", "OJPEG")
    palette = shades = None
    if kind == "PALETTE":
        palette = _eight_bits(page.colormap.T)
        values = values.astype(np.uint8) if values.dtype == bool else values
    elif values.dtype == bool:  # tifffile tags booleans as white-is-zero, though True is meant
        is_inverted = kind == "MINISWHITE" and not (page.is_shaped or page.software.startswith("tifffile"))
        values = (values != is_inverted) * np.uint8(255)
    elif kind == "SEPARATED" and values.shape[-1] >= 4:
        values = _from_cmyk(values)
    elif kind == "YCBCR" and not is_jpeg:  # the JPEG decoder gives RGB already
        values = _from_ycbcr(values)
    elif kind == "CIELAB" and values.dtype == np.uint8:
        values = _from_lab(values)
    elif values.dtype.kind == "u" and values.itemsize <= 2:
        shades = _shades(page.bitspersample, values.dtype, inverted=kind == "MINISWHITE")
    return Stored(
        values[..., 0] if values.shape[-1] == 1 else values,
        palette,
        shades,
        orientation,
        is_stack=values.ndim > 3,
        is_planar=axes == "SYX",
        has_alpha=kind != "SEPARATED" and page.extrasamples[-1:] in _ALPHA,
        is_lossy=is_jpeg,
        nodata=None if nodata in (None, "", "None") else float(nodata),
    )


def _shades(bits: int, dtype: np.dtype, inverted: bool) -> Array | None:
    if bits >= 8 and not inverted:
        return None
    ramp = grey_ramp(bits) if bits < 8 else np.arange(2**bits).astype(dtype)
    return ramp[::-1] if inverted else ramp


def _eight_bits(colours: Array) -> Array:
    """A colour map has 16 bits, but some writers put 8 in it."""
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _from_cmyk(inks: Array) -> Array:
    full = np.iinfo(inks.dtype).max
    paper = 1 - inks[..., :4] / np.float32(full)
    return np.rint(full * paper[..., :3] * paper[..., 3:]).astype(inks.dtype)


def _from_ycbcr(values: Array) -> Array:
    to_rgb = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
    return np.rint((values - np.array([0, 128, 128], np.float32)) @ to_rgb).clip(0, 255).astype(np.uint8)


def _from_lab(values: Array) -> Array:
    from skimage.color import lab2rgb

    lab = np.concatenate([values[..., :1] / 2.55, values[..., 1:3].astype(np.int8)], axis=-1)
    return np.rint(255 * lab2rgb(lab)).astype(np.uint8)
