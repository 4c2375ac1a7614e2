"""Writing arrays as TIFF, NIfTI or PNG, with their geometry and a note of what made them."""

import contextlib
import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin

from graphmodels.arrays import Array
from graphmodels.storage import replacing
from pyramids.io.images.blocks import BLOCK, Blocks, Raster, each_block
from pyramids.io.images.geometry import METRES, Geometry
from pyramids.io.images.reader import PNG_NODATA, format_of

Note = dict[str, Any]
_KEY, _NOTE_TAG = "pyramids", 65123  # the tag is from the range that is free for private use
_CLASSIC_TIFF_BYTES = 2**31


def write_raster(
    path: Path,
    values: Raster,
    n_axes: int,
    note: Note | None,
    geometry: Geometry | None = None,
    nodata: float | None = None,
    palette: Array | None = None,
) -> None:
    """Write values as they are, in the format that the path names. Three bands of bytes are colours."""
    kind, text = format_of(path), json.dumps(note)
    check_format(path, geometry)
    with replacing(path) as file:
        if kind == "tiff":
            _write_tiff(file, values, n_axes, text, geometry, nodata, palette)
            return
        assert not isinstance(values, Blocks)
        if kind == "nifti":
            from pyramids.io.images.nifti import write_nifti

            write_nifti(file, values, n_axes, geometry, text, nodata, packed=path.suffix.lower() == ".gz")
            return
        if n_axes != 2 or values.dtype not in (np.uint8, np.uint16):
            raise ValueError(f"A PNG holds one plane of ids from 0 to 65,535. Name it {path.with_suffix('.tif').name}.")
        picture, entries = Image.fromarray(values), PngImagePlugin.PngInfo()
        if palette is not None:
            picture.putpalette(palette.tobytes())
        entries.add_text(_KEY, text)
        if nodata is not None:
            entries.add_text(PNG_NODATA, str(nodata))
        picture.save(file, "PNG", pnginfo=entries, compress_level=1)


def check_format(path: Path, geometry: Geometry | None, may_be_png: bool = True) -> None:
    """Raise unless the path names a format that keeps every value, and the geometry."""
    if (needed := suffix_for(geometry)) and format_of(needed) != format_of(path):
        raise ValueError(f"{path} would lose the image's place and scale. End its name with {needed}.")
    if format_of(path) is None and not (may_be_png and path.suffix.lower() == ".png"):
        raise ValueError(f"{path} must end with {'.png or .tif' if may_be_png else '.tif'}, which keeps every value.")


def suffix_for(geometry: Geometry | None) -> str | None:
    """Of the files that can hold a geometry, or None if any can."""
    if geometry is None or geometry.kind is None:
        return None
    return ".nii.gz" if geometry.kind == "nifti" else ".tif"


def held_by(path: Path, geometry: Geometry | None) -> Geometry | None:
    """As much of a geometry as the path's format holds: all of it, the size of a pixel, or nothing."""
    if geometry is None or format_of(suffix_for(geometry) or path) == format_of(path):
        return geometry
    if format_of(path) is None or not geometry.spacing or geometry.unit not in METRES:
        return None
    kind = "nifti" if format_of(path) == "nifti" else "ome"
    return Geometry(geometry.shape, kind, geometry.spacing, geometry.unit, has_depth=geometry.has_depth)


def read_note(path: Path) -> Note | None:
    """The note in a file that was written here; None for any other file."""
    with contextlib.suppress(Exception):  # a file that cannot be read is not one of ours
        if format_of(path) == "tiff":
            import tifffile

            with tifffile.TiffFile(path) as file:
                text = file.pages.first.tags.valueof(_NOTE_TAG)
                return json.loads(text) if text else file.shaped_metadata[0][_KEY]  # where version 0.1.0 put it
        if format_of(path) == "nifti":
            from pyramids.io.images.nifti import nifti_note

            return json.loads(nifti_note(path))
        with PngImagePlugin.PngImageFile(path) as picture:
            return json.loads(picture.info[_KEY])
    return None


def _write_tiff(
    file: BinaryIO,
    values: Raster,
    n_axes: int,
    note: str,
    geometry: Geometry | None,
    nodata: float | None,
    palette: Array | None,
) -> None:
    import tifffile

    from pyramids.io.images.tiff_geometry import NODATA_TAG, writer_options

    first, is_tiled = next(each_block(values)), isinstance(values, Blocks)
    shape, kind = (*values.shape[:n_axes], *first.shape[n_axes:]), geometry and geometry.kind
    has_bands = len(shape) > n_axes
    is_coloured = has_bands and shape[-1] == 3 and first.dtype == np.uint8
    data: Any = each_block(values) if is_tiled else first
    axes = "ZYX"[-n_axes:] + "S" * has_bands
    if has_bands and not is_coloured and not is_tiled and kind in ("imagej", "ome"):  # microscopes' channels are pages
        data, axes = np.moveaxis(first, -1, -3), axes.replace("YXS", "CYX")
    fits_imagej = not is_tiled and first.dtype in (np.uint8, np.uint16, np.int16, np.float32)
    options = writer_options(geometry, axes, fits_imagej)
    options["extratags"] = [*options.get("extratags", ()), (_NOTE_TAG, "s", 0, note, True)]
    if nodata is not None:
        options["extratags"].append((NODATA_TAG, "s", 0, str(nodata), True))
    options["photometric"] = "rgb" if is_coloured else "minisblack"
    if axes.endswith("S"):
        options["planarconfig"] = "contig"
    if palette is not None and kind == "geotiff":  # so that a GIS shows the classes
        options |= {"photometric": "palette", "colormap": palette.T.astype(np.uint16) * 257}
    if is_tiled:
        is_big = np.prod(shape) * first.itemsize > _CLASSIC_TIFF_BYTES
        options |= {"shape": shape, "dtype": first.dtype, "tile": (BLOCK, BLOCK), "bigtiff": is_big, "maxworkers": 1}
    tifffile.imwrite(file, data, compression="zlib", compressionargs={"level": 1}, **options)
