"""A file of polygons as the mask of an image."""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphmodels import FormatError
from graphmodels.arrays import Ints
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.reader import read_geometry
from pyramids.io.masks.legend import Names
from pyramids.io.masks.named import BACKGROUND, is_background, is_unlabelled, number_classes, renumbered
from pyramids.io.masks.reader import BLANK, Mask
from pyramids.io.polygons.coco import Coco
from pyramids.io.polygons.geojson import read_geojson
from pyramids.io.polygons.labelme import read_labelme
from pyramids.io.polygons.shapes import Outlines
from pyramids.structure.resampling import Window, relative

JSON_SUFFIXES = (".json", ".geojson")
_MOST_LISTED = 5


@dataclass(frozen=True)
class Polygons:
    """LabelMe, COCO, GeoJSON or YOLO labels, with options. Without options, the file's path serves as a mask too.

    Args:
        path: The file.
        image: The image that they were drawn on. Only `read_mask` needs it, and not for LabelMe.
        uncovered: What lies outside all polygons: "background", which is a class, or "unlabelled". By default it is
            unlabelled in GeoJSON and in strokes, and otherwise background.
        class_property: The property of a GeoJSON feature that holds its class. By default, one with a usual name.
        class_names: A list by id, or ``{id: name}``. Any other class in the file is an error.

    Examples:
        >>> import json
        >>> import pyramids as pyr
        >>> cell = {"label": "cell", "points": [[1, 0], [2, 1]], "shape_type": "rectangle"}
        >>> _ = open("a.json", "w").write(json.dumps({"shapes": [cell], "imageHeight": 2, "imageWidth": 4}))
        >>> pyr.read_mask(pyr.Polygons("a.json", uncovered="unlabelled")).tolist()
        [[255, 1, 1, 255], [255, 1, 1, 255]]
    """

    path: str | PathLike[str]
    image: str | PathLike[str] | None = None
    _: dataclasses.KW_ONLY
    uncovered: str | None = None
    class_property: str | None = None
    class_names: Names = None

    def __post_init__(self) -> None:
        if self.uncovered not in (None, "background", "unlabelled"):
            raise ValueError(f"uncovered must be 'background' or 'unlabelled', not {self.uncovered!r}.")

    def __str__(self) -> str:
        return str(self.path)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Ints:
        mask = burnt(self, None if self.image is None else read_geometry(self.image))
        if mask.names is not None:
            mask = renumbered(mask, number_classes([mask], self.class_names))
        blank = 255 if mask.values.max() < 255 else -1
        return np.where(mask.values == BLANK, blank, mask.values).astype(dtype or np.int32).take(mask.places)


def as_polygons(source: Any) -> Polygons | None:
    """None unless the source is `Polygons`, or the path of such a file."""
    if not isinstance(source, str | PathLike):
        return source if isinstance(source, Polygons) else None
    path = Path(source)
    return Polygons(path) if path.suffix.lower() in JSON_SUFFIXES or is_yolo(path) else None


def is_yolo(path: Path) -> bool:
    """A text file may also hold rows of ids, but those have no fractions."""
    if path.suffix.lower() != ".txt" or path.name.lower().endswith(".regions.txt"):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(4096)
    return not start.strip() or bool(re.match(r"\s*\d+(\.0*)?([ \t]+[-\d.e]+)*[ \t]+-?\d*\.\d*[1-9]", start))


def document_of(path: Path) -> Any:
    """A JSON file's content, or a `Coco`. The last few are kept, since one may serve thousands of images."""
    with _naming(path):
        return _parsed(path, path.stat().st_mtime_ns)


def kind_of(document: Any) -> str | None:
    """ "coco", "labelme" or "geojson"; or None for any other JSON."""
    if isinstance(document, Coco):
        return "coco"
    first = document[0] if isinstance(document, list) and document else document
    if not isinstance(first, dict):
        return None
    return (
        "labelme" if "shapes" in first else "geojson" if first.get("type") in ("Feature", "FeatureCollection") else None
    )


def outlines_of(polygons: Polygons, geometry: Geometry | None) -> Outlines:
    """Read the file, and check it against its image. One error has all its faults."""
    path = Path(polygons.path)
    document = document_of(path) if path.suffix.lower() in JSON_SUFFIXES else None
    with _naming(path):
        outlines = _read(polygons, document, geometry)
        if faults := _faults(outlines, _shape(outlines, geometry), polygons.class_names):
            raise ValueError("; ".join(faults))
    return outlines


def fills_background(polygons: Polygons, outlines: Outlines) -> bool:
    return outlines.fills_background if polygons.uncovered is None else polygons.uncovered == "background"


def burnt(polygons: Polygons, geometry: Geometry | None, window: Window | None = None) -> Mask:
    """The mask of the whole image, or of a window."""
    outlines = outlines_of(polygons, geometry)
    window = window or tuple(slice(0, size) for size in _shape(outlines, geometry))
    labels = labels_of(polygons, outlines)
    places = np.zeros([side.stop - side.start for side in window], np.int32)
    with _naming(Path(polygons.path)):
        for each in outlines.shapes:
            if (box := each.box_in(window)) is not None:
                places[relative(box, window)][each.covered(box)] = labels.index(_usual(each.label))
    return mask_of(polygons, outlines, places)


def labels_of(polygons: Polygons, outlines: Outlines) -> list[str | int | None]:
    """The distinct labels, with None for unlabelled. The first is that of what no shape covers."""
    drawn = [_usual(shape.label) for shape in outlines.shapes]
    background = 0 if any(isinstance(label, int) for label in drawn) else BACKGROUND
    if background == 0 and 0 in drawn and fills_background(polygons, outlines):
        raise FormatError(f"{polygons} has a class 0, which is the background's id. Number the classes from 1.")
    return list(dict.fromkeys([background if fills_background(polygons, outlines) else None, *drawn]))


def mask_of(polygons: Polygons, outlines: Outlines, places: Ints) -> Mask:
    """From each pixel's place among `labels_of`. Classes that have names go by those, and others by their ids."""
    labels = labels_of(polygons, outlines)
    counts = np.bincount(places.ravel(), minlength=len(labels))
    held = np.flatnonzero(counts)
    places = (np.cumsum(counts > 0, dtype=np.int32) - 1).take(places)
    codes = [BLANK if label is None else label if isinstance(label, int) else at for at, label in enumerate(labels)]
    mask = Mask(np.array(codes, np.int64)[held], counts[held], places)
    if any(isinstance(label, int) for label in labels):
        return mask
    ids = {_usual(name): id for name, id in (outlines.ids or {}).items()}
    if polygons.class_names is not None:
        ids = {_usual(name): id for id, name in number_classes([], polygons.class_names).items()}
    return mask._replace(names={at: label for at, label in enumerate(labels) if isinstance(label, str)}, own_ids=ids)


def _usual(label: Any) -> Any:
    if not isinstance(label, str):
        return label
    return None if is_unlabelled(label) else BACKGROUND if is_background(label) else label


def _read(polygons: Polygons, document: Any, geometry: Geometry | None) -> Outlines:
    if geometry is not None and len(geometry.shape) != 2:
        raise ValueError("polygons label flat images, and this image is a stack")
    kind = "yolo" if document is None else kind_of(document)
    if kind == "labelme":
        return read_labelme(document)
    if kind == "coco":
        return document.outlines(None if polygons.image is None else Path(polygons.image))
    if kind is None:
        raise ValueError("it is not LabelMe, COCO or GeoJSON")
    if geometry is None:
        raise ValueError("it does not give its image's size. Use pyr.Polygons(path, image)")
    if kind == "geojson":
        return read_geojson(document, geometry, polygons.class_property, polygons.uncovered == "background")
    from pyramids.io.polygons.yolo import read_yolo

    return read_yolo(Path(polygons.path), geometry.shape)


def _shape(outlines: Outlines, geometry: Geometry | None) -> tuple[int, ...]:
    if geometry is None and outlines.size is None:
        raise ValueError("it does not give its image's size. Use pyr.Polygons(path, image)")
    return geometry.shape if geometry else tuple(outlines.size or ())


def _faults(outlines: Outlines, shape: tuple[int, ...], names: Names) -> list[str]:
    if outlines.size not in (None, shape):
        return [f"it was drawn on an image of size {outlines.size}, but this one has {shape}"]
    faults, near = [], tuple(slice(-1, size + 1) for size in shape)
    if outside := [each for each in outlines.shapes if each.box_in(near) is None and each.area]:
        x, y = outside[0].parts[0][0][0]
        count = "a polygon lies" if len(outside) == 1 else f"{len(outside)} polygons lie"
        faults.append(
            f"{count} off the image of size {shape}, such as {outside[0].label!r} at row {y:.0f}, column {x:.0f}"
        )
    if names is not None:
        known = number_classes([], names)
        labels = dict.fromkeys(_usual(each.label) for each in outlines.shapes)
        if unknown := [label for label in labels if label not in (None, BACKGROUND, *known, *known.values())]:
            faults.append(f"the class list lacks {', '.join(map(repr, unknown[:_MOST_LISTED]))}")
    return faults


@functools.lru_cache(4)
def _parsed(path: Path, version: int) -> Any:
    document = json.loads(path.read_bytes())
    is_coco = isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()
    return Coco(document) if is_coco else document


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise FormatError(f"{path} is not valid JSON: {error}.") from error
    except KeyError as error:
        raise FormatError(f"{path}: an entry lacks {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise FormatError(f"{path}: {str(error).rstrip('.')}.") from error
