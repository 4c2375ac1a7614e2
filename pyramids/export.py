"""Writing results to files of the user's choosing."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Bools, Ints, as_integers
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.examples import Example, Source, decode, is_path, order_hint, stored_of
from pyramids.annotators.given_masks import classes_of
from pyramids.io.images.geometry import Geometry, aligned
from pyramids.io.images.reader import format_of, read_geometry, values_under_lookup_table
from pyramids.io.images.writer import held_by, read_note, write_raster
from pyramids.io.masks.classes import label_image_legend
from pyramids.io.masks.legend import Legend
from pyramids.io.masks.reader import decode_mask
from pyramids.io.objects import measure_objects, number_pieces, object_classes, write_csv, write_geojson
from pyramids.io.outputs import write_classes
from pyramids.io.polygons.source import as_polygons
from pyramids.io.products import write_floats

_NOTE = {"command": "export"}  # marks a mask, so that a search of its folder does not take it for an image


def write_mask(
    path: str | PathLike[str], mask: Annotation | ArrayLike, *, like: str | PathLike[str] | None = None
) -> None:
    """Write a mask that `read_mask` gives back. The file is replaced whole or not at all.

    An annotation's PNG also has its classes' colours, as a palette. Unlabelled pixels get a value that no class has,
    usually 255, which the file declares as no-data. In an array, those are the masked pixels, those where
    ``like`` has no data and, for a PNG or with ``like``, the negative ones.

    Args:
        path: A ``.png``, ``.tif`` or ``.nii.gz`` file. A PNG holds no volume, geometry or id above 65,535.
        mask: An `Annotation`, an array of ids, or ``(..., 3)`` uint8 colours.
        like: The image's file, whose size the mask must have, and whose georeferencing, voxel size or affine it gets.
            An annotation of a file has those already, and passes on as much of them as the format holds.

    Raises:
        ValueError: If the format cannot hold the mask, or if ``like`` has another size or is the same file.

    Examples:
        >>> import pyramids as pyr
        >>> pyr.write_mask("mask.png", [[0, 7], [7, 300]])
        >>> pyr.read_mask("mask.png").tolist()
        [[0, 7], [7, 300]]
    """
    path = Path(path).expanduser()
    values = mask.indices() if isinstance(mask, Annotation) else np.ma.asarray(mask)
    is_coloured = values.ndim > 2 and values.shape[-1] == 3 and values.dtype == np.uint8
    shape = values.shape[:-1] if is_coloured else values.shape
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"A mask has an id or a colour for each pixel, but this has shape {values.shape}.")
    geometry = _geometry_like(path, shape, like)
    if isinstance(mask, Annotation):
        write_classes(path, values, mask.legend, _NOTE, geometry or held_by(path, mask.geometry))
    elif is_coloured:
        write_raster(path, np.ma.filled(values, 0), len(shape), _NOTE, geometry, 0 if np.ma.is_masked(values) else None)
    else:
        ids, blank = as_integers(np.ma.filled(values, 0), "Mask values"), np.ma.getmaskarray(values)
        blank = blank if format_of(path) and geometry is None else blank | (ids < 0)
        if like is not None and geometry is not None and geometry.has_nodata:
            blank = blank | np.ma.getmaskarray(stored_of(like, len(shape)).picture()).reshape(*shape, -1).any(axis=-1)
        ids, nodata = _compact(ids, blank)
        write_raster(path, ids, len(shape), _NOTE, geometry, nodata)


def write_image(path: str | PathLike[str], values: ArrayLike, *, like: str | PathLike[str] | None = None) -> None:
    """Write probabilities, uncertainty or any other numbers as float32. NaN is declared as no-data.

    Args:
        path: A ``.tif`` or ``.nii.gz`` file.
        values: One value for each pixel, or a last axis of bands. Without ``like``, three axes are one plane's.
        like: The image's file, as in `write_mask`.

    Examples:
        >>> import pyramids as pyr
        >>> pyr.write_image("doubt.tif", [[0.25, 1], [0, 0.5]])
        >>> pyr.read_image("doubt.tif").tolist()
        [[0.25, 1.0], [0.0, 0.5]]
    """
    path = Path(path).expanduser()
    array: Array = np.ma.asarray(values)
    n_axes = max(2, array.ndim - 1) if like is None else len(read_geometry(like).shape)
    if format_of(path) is None or array.ndim - n_axes not in (0, 1):
        raise ValueError(f"Expected a .tif or .nii.gz file and values for each pixel, not {path} and {array.shape}.")
    write_floats(path, array, n_axes, None, _geometry_like(path, array.shape[:n_axes], like))


def measure(
    mask: Annotation | Source,
    image: Source | None = None,
    *,
    names: Any = None,
    classes: Sequence[Any] | None = None,
    uncertainty: Source | None = None,
    spacing: Sequence[float] | None = None,
    split: bool = False,
    min_size: int = 1,
) -> Any:
    """A table of the objects in a mask: class, area in real units, centre, shape, mean intensity and confidence.

    Args:
        mask: An `Annotation`, an array or a path.
        image: For the intensities, as an array or a path. A file also gives the scale, if the mask has none.
        names: A fitted annotator, or names as in ``class_names``. A mask that this package wrote has its own.
        classes: Those to list, by name or mask value. By default, all but the background.
        uncertainty: For the confidence, as an array or a path. An annotation has its own.
        spacing: The size of a pixel along each axis, in place of the file's and in the table's unit. Three values
            declare a volume.
        split: Split touching objects where they narrow.
        min_size: Leave out objects of fewer pixels.

    Returns:
        A pandas data frame with a row for each object. The columns are in docs/jobs.md.

    Examples:
        >>> import pyramids as pyr
        >>> table = pyr.measure([[1, 1, 0, 1], [1, 1, 0, 0]], names=["background", "cell"], spacing=(2, 2))
        >>> table[["class", "pixels", "area", "x"]].values.tolist()
        [['cell', 4, 16.0, 2.0], ['cell', 1, 4.0, 7.0]]
    """
    return _objects(mask, image, names, classes, uncertainty, spacing, split, min_size)[1]


def write_table(path: str | PathLike[str], table: Any) -> None:
    """Write a data frame as a CSV file that spreadsheets open rightly, and in which no text is taken for a formula.

    Args:
        path: A ``.csv`` file.
        table: As from `measure`, or a series. Its index is written too, unless that only numbers the rows.

    Examples:
        >>> import pyramids as pyr
        >>> pyr.write_table("cells.csv", pyr.measure([[1, 0]], names=["background", "=cell"]))
        >>> open("cells.csv", encoding="utf-8-sig").readlines()[1].split(",")[:3]
        ['1', "'=cell", '1']
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".csv", ".txt", ""):
        raise ValueError(f"The table is written as CSV. Name it {path.with_suffix('.csv').name}.")
    write_csv(path, table)


def write_polygons(
    path: str | PathLike[str],
    mask: Annotation | Source,
    *,
    like: Source | None = None,
    names: Any = None,
    classes: Sequence[Any] | None = None,
    split: bool = False,
    min_size: int = 1,
) -> None:
    """Write a mask's objects as GeoJSON polygons with holes: in a GeoTIFF's coordinates, or in pixels for QuPath.

    Each has its row of `measure` for properties. It needs the ``polygons`` extra.

    Args:
        path: The file.
        mask: An `Annotation`, an array or a path.
        like: The image, as in `measure`.
        names: As in `measure`.
        classes: As in `measure`.
        split: As in `measure`.
        min_size: As in `measure`.

    Examples:
        >>> import json
        >>> import pyramids as pyr
        >>> pyr.write_polygons("ring.geojson", [[1, 1, 1], [1, 0, 1], [1, 1, 1]])
        >>> len(json.load(open("ring.geojson"))["features"][0]["geometry"]["coordinates"])
        2
    """
    _refuse_to_replace(path := Path(path).expanduser(), mask, like)
    objects, table, legend, geometry = _objects(mask, like, names, classes, None, None, split, min_size)
    if objects.ndim != 2:
        raise ValueError("Polygons are for flat images. For a volume, use `measure`.")
    write_geojson(path, objects, table, legend, geometry)


def _objects(
    mask: Any, image: Any, names: Any, classes: Any, uncertainty: Any, spacing: Any, split: bool, min_size: int
) -> tuple[Ints, Any, Legend, Geometry]:
    """The numbered objects, their table, and the legend and geometry that go with them."""
    if spacing is not None:
        sizes = np.asarray(spacing, float)
        if sizes.shape not in ((2,), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
            raise ValueError(f"spacing must have a positive size for each axis, as in (0.5, 0.5), not {spacing!r}.")
        spacing = tuple(sizes.tolist())
    geometries = [read_geometry(each) for each in (image, mask) if is_path(each) and not as_polygons(each)]
    if isinstance(mask, Annotation):
        geometries.insert(0, mask.geometry or Geometry(mask.indices().shape))
        uncertainty = mask.uncertainty() if uncertainty is None else uncertainty
    placed = next((each for each in geometries if each.kind), next(iter(geometries), None))
    if spacing is None and placed and placed.kind and len(placed.shape) == 3 and not placed.has_depth:
        raise ValueError("This stack is a time series, not a volume. Measure each frame, or give spacing=.")
    n_axes = len(spacing) if spacing is not None else 2 if placed is None else len(placed.shape)
    instances = _instances(mask, names, image, n_axes)
    legend, (indices,) = instances or classes_of([mask], names, None, image, n_axes)
    if (indices == len(legend)).any():
        raise ValueError(f"The mask holds a value that is none of the classes {', '.join(legend.names)}.")
    geometry = placed or Geometry(indices.shape)
    picture = None if image is None else decode(Example(0, image), (1.0,) * n_axes, -1).image
    if is_path(image) and (own := values_under_lookup_table(Path(image))) is not None:
        picture = own
    confidence = None if uncertainty is None else 1 - np.ma.getdata(stored_of(uncertainty, n_axes).values)
    for what, values in (("image", picture), ("uncertainty", confidence)):
        if values is not None and values.shape[:n_axes] != indices.shape:
            raise ValueError(f"The {what} has size {values.shape[:n_axes]}, but the mask has {indices.shape}.")
    listed = object_classes(legend)
    if classes is not None:
        wanted = {legend.names[legend.index(label)] for label in ([classes] if np.isscalar(classes) else classes)}
        listed = [index for index, name in enumerate(legend.names) if name in wanted]
    objects = number_pieces(indices, listed, spacing or geometry.spacing, split, min_size)
    table = measure_objects(objects, indices, legend, geometry, picture, confidence, spacing=spacing)
    return objects, table, legend, geometry


def _instances(mask: Any, names: Any, image: Any, n_axes: int) -> tuple[Legend, list[Ints]] | None:
    """As `classes_of`, if the mask has an id for each object and nothing says that those are classes."""
    if (
        isinstance(mask, Annotation)
        or as_polygons(mask)
        or not (names is None or isinstance(names, Sequence | Mapping))
    ):
        return None
    if is_path(mask) and "classes" in (read_note(Path(mask)) or {}):
        return None
    decoded = decode_mask(stored := stored_of(mask, n_axes), n_axes)
    if (legend := label_image_legend(decoded, names)) is None:
        return None
    indices = np.where(np.isin(decoded.values, legend.values), np.searchsorted(legend.values, decoded.values), -1)
    placed = read_geometry(image) if is_path(image) else None
    return legend, [aligned(indices.astype(np.int32).take(decoded.places), stored.geometry, placed)]


def _geometry_like(path: Path, shape: tuple[int, ...], like: Any) -> Geometry | None:
    if like is None:
        return None
    _refuse_to_replace(path, like)
    geometry = read_geometry(like)
    if geometry.shape != shape and (geometry.kind or stored_of(like, len(shape)).values.shape[: len(shape)] != shape):
        raise ValueError(f"{like} has size {geometry.shape}, but this has {shape}{order_hint(geometry, shape)}.")
    return geometry


def _refuse_to_replace(path: Path, *sources: Any) -> None:
    if path.exists() and any(is_path(source) and path.samefile(source) for source in sources):
        raise ValueError(f"{path} is the image itself, or its mask. Choose another name.")


def _compact(ids: Array, blank: Bools) -> tuple[Array, int | None]:
    """The ids in the smallest type that holds them, and the spare value that stands for ``blank``, if any."""
    nodata = None
    if blank.any():
        held = ids[~blank]
        nodata = next(value for value in (255, 65535, int(held.max(initial=0)) + 1) if not (held == value).any())
        ids = np.where(blank, np.int64(nodata), ids)
    least, most = int(ids.min()), int(ids.max())
    return ids.astype(np.min_scalar_type(most if least >= 0 else min(least, -most - 1))), nodata
