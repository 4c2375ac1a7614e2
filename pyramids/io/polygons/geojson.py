"""GeoJSON: QuPath's, in pixels, and a GIS's, in the coordinates of a GeoTIFF."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmodels.arrays import Floats
from pyramids.io.images.geometry import Geometry
from pyramids.io.polygons.shapes import Outlines, Shape, points_of, smaller_on_top, thick_line

LONGITUDE_AND_LATITUDE = 4326
_CLASS_PROPERTIES = ("classification", "class", "class_name", "classname", "label", "category", "class_id")
_NOT_CLASSES = ("id", "fid", "objectid", "objecttype", "object_type", "islocked", "color", "measurements")
_THINNEST = 1.5  # pixels: a point or a line then covers at least one


def read_geojson(document: Any, geometry: Geometry, class_property: str | None, has_background: bool) -> Outlines:
    """From a feature, a list of them, or a collection. On a background, features with no class are "object"."""
    features = document if isinstance(document, list) else document.get("features", [document])
    features = [each for each in features if each.get("geometry")]
    properties = [each.get("properties") or {} for each in features]
    is_qupath = any({"objectType", "object_type"} & each.keys() for each in properties)
    key = class_property or _class_property(properties, is_qupath)
    unclassified = "object" if has_background or not is_qupath else None
    labels = [_label(each.get(key)) if key else unclassified for each in properties]
    if key and labels and not any(label is not None for label in labels):
        raise ValueError(f"no feature has the property {key!r}")
    if not all(isinstance(label, int | None) for label in labels):
        labels = [label if label is None else str(label) for label in labels]

    system = _system_of(document)
    in_pixels = system is None and (geometry.affine is None or geometry.kind != "geotiff" or is_qupath)
    if not in_pixels:
        _check_system(system, geometry)

    def placed(coordinates: Any) -> Floats:
        points = points_of(coordinates)
        return points if in_pixels else geometry.to_pixels(points)[:, ::-1] + 0.5

    shapes = [
        Shape(label, _parts(each["geometry"], placed)) for label, each in zip(labels, features) if label is not None
    ]
    shapes = [shape for shape in shapes if shape.parts]
    whole = tuple(slice(0, size) for size in geometry.shape)
    if shapes and not in_pixels and system is None and not any(shape.box_in(whole) for shape in shapes):
        corner = geometry.to_world(shapes[0].parts[0][0][:1, ::-1])
        if (np.abs(corner) <= (180, 90)).all():  # which is what GeoJSON means where it names no system
            _check_system(LONGITUDE_AND_LATITUDE, geometry)
            if geometry.unit != "degree":
                raise ValueError("it seems to be in degrees. Export it in the image's own coordinate system")
    return Outlines(smaller_on_top(shapes), fills_background=False, n_left_out=labels.count(None))


def _class_property(properties: list[dict[str, Any]], is_qupath: bool) -> str | None:
    keys = {key.lower(): key for each in properties for key, value in each.items() if value is not None}
    if usual := next((keys[name] for name in _CLASS_PROPERTIES if name in keys), None):
        return usual
    if is_qupath:
        return keys.get("name")
    others = [key for lower, key in keys.items() if lower not in _NOT_CLASSES]
    if len(others) > 1:
        raise ValueError(
            f"any of {', '.join(others)} may be the class. Choose with class_property= or --class-property"
        )
    return next(iter(others), None)


def _label(value: Any) -> str | int | None:
    if isinstance(value, dict):  # QuPath's classification
        value = value.get("name") or ": ".join(value.get("names", ()))
    if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        return int(value)
    return None if value is None else str(value).strip() or None


def _system_of(document: Any) -> int | None:
    """The EPSG code that a GIS writes in the ``crs`` member."""
    if isinstance(document, list) or not document.get("crs"):
        return None
    name = str(document["crs"].get("properties", {}).get("name"))
    if name.endswith("CRS84"):
        return LONGITUDE_AND_LATITUDE
    if not (code := re.search(r"EPSG\W.*?(\d+)$", name, re.IGNORECASE)):
        raise ValueError(f"its coordinate system {name!r} has no EPSG code")
    return int(code[1])


def _check_system(system: int | None, geometry: Geometry) -> None:
    if geometry.affine is None or geometry.kind != "geotiff":
        raise ValueError(f"it has map coordinates (EPSG:{system}), but the image is not a GeoTIFF with a grid")
    if system is not None and geometry.epsg not in (None, system):
        raise ValueError(
            f"its coordinate system is EPSG:{system}, but the image's is EPSG:{geometry.epsg}. "
            f"Export it in that, or run ogr2ogr -t_srs EPSG:{geometry.epsg}"
        )


def _parts(shape: dict[str, Any], placed: Callable[[Any], Floats]) -> list[list[Floats]]:
    if shape["type"] == "GeometryCollection":
        return [part for each in shape["geometries"] for part in _parts(each, placed)]
    kind = shape["type"].removeprefix("Multi")
    pieces = [each for each in (shape["coordinates"] if kind != shape["type"] else [shape["coordinates"]]) if each]
    if kind == "Polygon":
        return [[placed(ring) for ring in rings] for rings in pieces]
    return [part for points in pieces for part in thick_line(placed(points), _THINNEST)]
