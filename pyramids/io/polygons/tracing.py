"""From a label image to GeoJSON polygons that follow the pixels' edges exactly."""

from typing import Any

import numpy as np

from graphmodels.arrays import Array, Bools, Ints
from graphmodels.extras import imported
from pyramids.io.images.geometry import Geometry
from pyramids.io.polygons.geojson import LONGITUDE_AND_LATITUDE


def require_shapely() -> Any:
    return imported("shapely", "polygons", "Writing polygons needs")


def traced(objects: Ints, geometry: Geometry) -> dict[int, dict[str, Any]]:
    """Each object's GeoJSON geometry, with its holes: in map coordinates on a map, and otherwise in pixels.

    Objects are numbered from 1, and each is one piece.
    """
    shapely, padded = require_shapely(), np.pad(objects, 1)
    across, down = padded[1:, 1:-1] != padded[:-1, 1:-1], padded[1:-1, 1:] != padded[1:-1, :-1]
    segments = np.concatenate([_runs(across, down), _runs(down.T, across.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(segments)))
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    numbers = objects[rows, columns]
    faces = faces[numbers > 0]
    if is_map(geometry):
        faces = shapely.transform(faces, lambda points: geometry.to_world(points[:, ::-1] - 0.5))
    faces = shapely.orient_polygons(faces)
    return {int(number): face.__geo_interface__ for number, face in zip(numbers[numbers > 0], faces)}


def is_map(geometry: Geometry) -> bool:
    return geometry.kind == "geotiff" and geometry.affine is not None


def system_member(geometry: Geometry) -> dict[str, Any]:
    """What tells a GIS the coordinate system, where that is not GeoJSON's own."""
    if not is_map(geometry) or geometry.epsg in (None, LONGITUDE_AND_LATITUDE):
        return {}
    return {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{geometry.epsg}"}}}


def _runs(along: Bools, crossing: Bools) -> Array:
    """``(n, 2, 2)`` x and y of the ends of straight borders along the rows. One ends wherever another meets it."""
    beside = np.pad(crossing, ((1, 1), (0, 0)))
    meets = beside[1:] | beside[:-1]
    starts, ends = np.argwhere(along & meets[:, :-1]), np.argwhere(along & meets[:, 1:]) + np.array([0, 1])
    return np.stack([starts, ends], axis=1)[..., ::-1].astype(float)
