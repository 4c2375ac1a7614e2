"""The objects in a mask: finding them, measuring them, and writing them as a table or as polygons."""

import json
import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphmodels.arrays import Array, Bools, Floats, Ints
from graphmodels.storage import replacing
from pyramids.io.images.geometry import Geometry
from pyramids.io.manifest import as_cell
from pyramids.io.masks.legend import Legend
from pyramids.io.masks.named import is_background
from pyramids.io.polygons.tracing import is_map, system_member, traced
from pyramids.nodata import valid_pixels

_NECK = 0.1  # an object is split where it narrows by this share of its half-width
_SHALLOWEST_NECK, _SMOOTHING = 0.5, 1.0  # pixels


def object_classes(legend: Legend) -> list[int]:
    """All classes but the background. Of two classes with no names, that is the one whose value is 0."""
    is_binary = len(legend) <= 2 and legend.names[0] in ("0", "#000000")
    return [index for index, name in enumerate(legend.names) if not (is_background(name) or (is_binary and not index))]


def number_pieces(
    indices: Ints, classes: Collection[int], spacing: tuple[float, ...] | None, split: bool, min_size: int
) -> Ints:
    """Number the pieces of some classes from 1. Pixels that share a side are one piece."""
    from skimage.measure import label

    objects = label(np.where(np.isin(indices, list(classes)), indices + np.int32(1), 0), connectivity=1).astype(
        np.int32
    )
    if split:
        objects = _split(objects, np.divide(spacing, min(spacing)) if spacing else np.ones(indices.ndim))
    is_kept = np.bincount(objects.ravel()) >= max(min_size, 1)
    is_kept[0] = False
    return (np.cumsum(is_kept, dtype=np.int32) * is_kept).take(objects)


def measure_objects(
    objects: Ints,
    indices: Ints,
    legend: Legend,
    geometry: Geometry,
    image: Array | None,
    confidence: Floats | None,
    bands: Sequence[int] | None = None,
    spacing: tuple[float, ...] | None = None,
) -> Any:
    """A data frame with a row for each object. The columns are in docs/jobs.md.

    ``bands`` numbers the image's. ``spacing`` sets the sizes, but moves no object that its file places.
    """
    import pandas as pd

    places = np.flatnonzero(objects.ravel() > 0)
    numbers = objects.ravel()[places] - 1
    sizes, n_axes = np.bincount(numbers), objects.ndim

    def mean(values: Array) -> Floats:
        return np.bincount(numbers, values, len(sizes)) / sizes

    coordinates = np.unravel_index(places, objects.shape)
    centres = np.column_stack([mean(axis) for axis in coordinates])
    unit = "m" if geometry.unit == "degree" else geometry.unit
    scaled = (
        geometry if spacing is None else Geometry(objects.shape, None, spacing, unit if geometry.spacing else "unit")
    )
    is_placed = geometry.affine is not None and len(geometry.shape) == n_axes
    world, steps = (geometry if is_placed else scaled).to_world(centres), _pixel_steps(scaled, centres)
    classes = np.rint(mean(indices.ravel()[places])).astype(int)
    columns: dict[str, Any] = {
        "object": np.arange(1, len(sizes) + 1),
        "class": [legend.names[index] for index in classes],
        "pixels": sizes,
        "area" if n_axes == 2 else "volume": sizes * np.abs(np.linalg.det(steps)),
        "unit": unit if spacing is None else scaled.unit,
        **dict(zip("xyz", world.T)),
        **dict(zip(("plane", "row", "column")[-n_axes:], centres.T)),
    }
    # The ellipse or ellipsoid with the same second moments. A pixel is a square, and so has a spread of its own.
    offsets = [(axis - centre[numbers]).astype(np.float32) for axis, centre in zip(coordinates, centres.T)]
    moments = np.array([[mean(a * b) for a in offsets] for b in offsets]).transpose(2, 0, 1) + np.eye(n_axes) / 12
    axes = 2 * np.sqrt((n_axes + 2) * np.linalg.eigvalsh(steps @ moments @ steps.swapaxes(1, 2)))
    columns |= {
        "length": axes[:, -1],
        "width": axes[:, 0],
        "eccentricity": np.sqrt(1 - (axes[:, 0] / axes[:, -1]) ** 2),
    }
    columns["at_edge"] = mean(_at_edge(objects.shape).ravel()[places]) > 0
    if image is not None:
        values = np.ma.getdata(image).reshape(objects.size, -1)
        valid = valid_pixels(image)
        has_data = np.ones(len(places), bool) if valid is None else valid.ravel()[places]
        share = np.where(mean(has_data) > 0, mean(has_data), np.nan)
        for place, band in enumerate(range(values.shape[1]) if bands is None else bands):
            name = "mean_intensity" if bands is None and values.shape[1] == 1 else f"mean_intensity_{band}"
            columns[name] = mean(np.where(has_data, values[places, place], 0)) / share
    if confidence is not None:
        columns["confidence"] = mean(confidence.ravel()[places])
    return pd.DataFrame(columns)


def write_csv(path: Path, table: Any) -> None:
    """Text that a spreadsheet would take for a formula starts with an apostrophe."""
    table = table.to_frame() if table.ndim == 1 else table
    only_counts_rows = table.index.names == [None] and table.index.dtype.kind in "iu"
    if not only_counts_rows and not all(name in table.columns for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    safe = table.map(lambda value: as_cell(value) if isinstance(value, str) else value).rename(columns=as_cell)
    with replacing(path) as file:
        safe.to_csv(file, index=False, encoding="utf-8-sig", float_format="%.10g")


def write_geojson(path: Path, objects: Ints, table: Any, legend: Legend, geometry: Geometry) -> None:
    """Each feature has its row of the table. Off a map, it also has what QuPath reads."""
    outlines, colours = traced(objects, geometry), dict(zip(legend.names, legend.colours.tolist()))
    features = []
    for row in table.to_dict("records"):
        row = {key: value for key, value in row.items() if not (isinstance(value, float) and not math.isfinite(value))}
        if not is_map(geometry):
            numbers = {key: value for key, value in row.items() if isinstance(value, int | float) and key != "at_edge"}
            classification = {"name": row["class"], "color": colours[row["class"]]}
            row = {"objectType": "annotation", "classification": classification, "measurements": numbers} | row
        features.append({"type": "Feature", "geometry": outlines[row["object"]], "properties": row})
    with replacing(path) as file:
        file.write(json.dumps({"type": "FeatureCollection", **system_member(geometry), "features": features}).encode())


def _pixel_steps(geometry: Geometry, centres: Floats) -> Floats:
    """``(objects, axes, axes)``: the columns are a pixel's sides at each centre, in real units."""
    n_axes = centres.shape[1]
    sides = np.diag(geometry.spacing or np.ones(n_axes))
    if geometry.affine is not None and (geometry.kind == "geotiff" or n_axes == 3):
        sides = geometry.affine[:-1, :-1][:, ::-1]
    steps = np.tile(sides, (len(centres), 1, 1))
    if (scales := geometry.ground_scales(geometry.to_world(centres)[:, 1])) is not None:
        steps *= scales[:, :, None]
    return steps


def _at_edge(shape: tuple[int, ...]) -> Bools:
    edge = np.ones(shape, bool)
    edge[(slice(1, -1),) * len(shape)] = False
    return edge


def _split(objects: Ints, spacing: Floats) -> Ints:
    """A watershed of each object's depth, from the peaks that stand clear of the necks between them."""
    from scipy import ndimage
    from skimage.measure import label
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    parts, count = np.zeros_like(objects), 0
    for number, box in enumerate(ndimage.find_objects(objects), 1):
        inside = np.pad(objects[box] == number, 1)
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside, spacing), _SMOOTHING / spacing)
        levelled = reconstruction(depth - np.maximum(_NECK * depth, _SHALLOWEST_NECK), depth)
        peaks, n_peaks = label(local_maxima(levelled) & inside, return_num=True)
        pieces = inside if n_peaks < 2 else label(watershed(-depth, peaks, mask=inside), connectivity=1)
        pieces = pieces[(slice(1, -1),) * objects.ndim]
        parts[box][pieces > 0] = count + pieces[pieces > 0]
        count += int(pieces.max())
    return parts
