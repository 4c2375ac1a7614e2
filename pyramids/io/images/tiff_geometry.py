"""The geometry of GeoTIFF, OME-TIFF and ImageJ files: reading it, and telling tifffile to write it."""

import dataclasses
import itertools
from typing import Any
from xml.etree import ElementTree

import numpy as np

from pyramids.io.images.geometry import METRES, Geometry

NODATA_TAG = 42113  # GDAL's
_SCALE, _TIE_POINTS, _TRANSFORMATION, _RPC = 33550, 33922, 34264, 50844
_GEO_TAGS = (_SCALE, _TIE_POINTS, _TRANSFORMATION, _RPC, 34735, 34736, 34737)
_GEOGRAPHIC, _PIXEL_IS_POINT, _USER_DEFINED = 2, 2, 32767
_MAP_UNITS = {9001: "m", 9002: "ft", 9003: "US ft", 9036: "km"}
# A file need not give its unit. These are UTM zones, Web Mercator, and Europe's and Britain's grids.
_IN_METRES = {*range(32601, 32762), *range(25828, 25839), *range(26901, 26924), 3857, 3035, 27700}
_SPELLINGS = {"inch": "in", "pixels": "pixel"} | dict.fromkeys(["um", "micron", "microns", "\\u00B5m", "μm"], "µm")
_CENTIMETRE, _FINEST_PRINT = 3, 1000  # a resolution unit; dots a centimetre, past which it is a microscope's


def geometry_of(file: Any, page: Any, shape: tuple[int, ...], axes: str) -> Geometry:
    """Of an open ``TiffFile``, given its first page, and the spatial shape and tifffile's axes of its picture."""
    has_nodata = NODATA_TAG in page.tags or mask_page(file, page) is not None
    plain = Geometry(shape, has_depth=len(shape) == 3 and "Z" in axes, has_nodata=has_nodata)
    if is_georeferenced(page):
        return _of_map(plain, page)
    sizes = _pixel_sizes(page)
    if file.is_ome:
        found = _of_ome(plain, file.ome_metadata)
    elif file.is_imagej:
        found = _of_imagej(plain, file.imagej_metadata, sizes)
    elif page.tags.valueof("ResolutionUnit") == _CENTIMETRE and max(sizes) < 1 / _FINEST_PRINT:
        found = _scaled(plain, "tiff", [(1e4 * size, "µm") for size in (sizes[1], *sizes)])
    else:
        return dataclasses.replace(plain, has_depth=plain.has_depth and file.is_shaped)
    return found if found.spacing or found.has_depth else plain


def mask_page(file: Any, page: Any) -> Any:
    """The page in which GDAL marks the pixels that have data, if there is one."""
    others = (other.aspage() for other in itertools.islice(file.pages, 1, None if is_georeferenced(page) else 1))
    masks = itertools.takewhile(lambda other: other.is_mask or other.is_reduced, others)  # overviews may come first
    return next((mask for mask in masks if mask.is_mask and mask.shaped[2:4] == page.shaped[2:4]), None)


def is_georeferenced(page: Any) -> bool:
    return any(code in page.tags for code in (_TIE_POINTS, _TRANSFORMATION, _RPC))


def writer_options(geometry: Geometry | None, axes: str, fits_imagej: bool) -> dict[str, Any]:
    """The arguments of ``tifffile.imwrite`` that give an array of these axes the geometry."""
    if geometry is None or geometry.kind is None:
        return {"metadata": {"axes": axes}}
    if geometry.kind == "geotiff":
        return {"metadata": None if "Z" not in axes else {"axes": axes}, "extratags": list(geometry.header)}
    sizes = dict(zip("XYZ", (geometry.spacing or ())[::-1]))
    if geometry.kind == "tiff":
        resolution = 1e4 / sizes["X"], 1e4 / sizes["Y"]
        return {"metadata": {"axes": axes}, "resolution": resolution, "resolutionunit": _CENTIMETRE}
    if geometry.kind == "imagej" and fits_imagej:
        metadata: dict[str, Any] = {"axes": axes, "unit": "um" if geometry.unit == "µm" else geometry.unit}
        metadata |= {"spacing": sizes["Z"]} if "Z" in sizes else {}
        return {"imagej": True, "metadata": metadata, "resolution": (1 / sizes.get("X", 1), 1 / sizes.get("Y", 1))}
    metadata = {"axes": axes, "UUID": "urn:uuid:00000000-0000-0000-0000-000000000000"}  # the same bytes each time
    for axis, size in sizes.items():
        metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": geometry.unit}
    return {"ome": True, "metadata": metadata}


def _of_map(plain: Geometry, page: Any) -> Geometry:
    tags, keys = page.tags, page.geotiff_tags or {}
    header = tuple(
        (code, tags[code].dtype, tags[code].count, tags[code].value, True) for code in _GEO_TAGS if code in tags
    )
    found = dataclasses.replace(plain, kind="geotiff", header=header, has_depth=False)
    if len(plain.shape) > 2:
        return found
    if _TRANSFORMATION in tags:
        affine = np.reshape(tags[_TRANSFORMATION].value, (4, 4))[np.ix_([0, 1, 3], [0, 1, 3])]
    elif _SCALE in tags:
        (width, height, _), (column, row, _, x, y, *_) = tags[_SCALE].value, tags[_TIE_POINTS].value
        affine = np.array([[width, 0, x - column * width], [0, -height, y + row * height], [0, 0, 1]])
    else:  # control points alone are copied, but give no grid
        return found
    if keys.get("GTRasterTypeGeoKey") != _PIXEL_IS_POINT:
        affine = affine @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
    is_geographic = keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC
    code = int(keys.get("GeographicTypeGeoKey" if is_geographic else "ProjectedCSTypeGeoKey", _USER_DEFINED))
    unit = _MAP_UNITS.get(int(keys.get("ProjLinearUnitsGeoKey", 0)), "m" if code in _IN_METRES else "map unit")
    return dataclasses.replace(
        found,
        affine=affine,
        spacing=tuple(np.linalg.norm(affine[:2, 1::-1], axis=0).tolist()),
        unit="degree" if is_geographic else unit,
        epsg=None if code == _USER_DEFINED else code,
    )


def _of_ome(plain: Geometry, xml: str) -> Geometry:
    pixels = next(node for node in ElementTree.fromstring(xml).iter() if node.tag.endswith("Pixels")).attrib
    if "PhysicalSizeX" not in pixels:
        return dataclasses.replace(plain, kind="ome")
    known = [axis if f"PhysicalSize{axis}" in pixels else "X" for axis in "ZYX"]
    sizes = [(float(pixels[f"PhysicalSize{axis}"]), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in known]
    return _scaled(plain, "ome", sizes)


def _of_imagej(plain: Geometry, metadata: dict[str, Any], sizes: tuple[float, float]) -> Geometry:
    if _spelt(unit := str(metadata.get("unit", "pixel"))) == "pixel" and "spacing" not in metadata:
        return dataclasses.replace(plain, kind="imagej")
    depth = abs(float(metadata.get("spacing", 1))), metadata.get("zunit", unit)
    return _scaled(plain, "imagej", [depth, (sizes[0], metadata.get("yunit", unit)), (sizes[1], unit)])


def _scaled(plain: Geometry, kind: str, sizes: list[tuple[float, str]]) -> Geometry:
    """From a size and its unit for each of z, y and x. All take the unit of x."""
    unit = _spelt(sizes[-1][1])
    spacing = []
    for size, own in sizes[-len(plain.shape) :]:
        is_convertible = _spelt(own) != unit and {_spelt(own), unit} <= METRES.keys()
        spacing.append(size * METRES[_spelt(own)] / METRES[unit] if is_convertible else size)
    if not all(0 < size < np.inf for size in spacing):
        return dataclasses.replace(plain, kind=kind)
    return dataclasses.replace(plain, kind=kind, spacing=tuple(spacing), unit=unit)


def _pixel_sizes(page: Any) -> tuple[float, float]:
    """A pixel's height and width, in the file's unit of resolution."""
    (down, per_down), (across, per_across) = (page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "YX")
    return (per_down / down if down else 1.0), (per_across / across if across else 1.0)


def _spelt(unit: str) -> str:
    return _SPELLINGS.get(unit, unit)
