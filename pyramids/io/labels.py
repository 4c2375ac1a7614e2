"""Reading labels of either kind: a mask or polygons."""

import dataclasses
import functools
from os import PathLike
from pathlib import Path

import numpy as np

from graphmodels.arrays import Array
from pyramids.io.datasets.lists import read_classes
from pyramids.io.folders import child
from pyramids.io.masks.named import is_background, is_unlabelled
from pyramids.io.masks.reader import read_stored_mask
from pyramids.io.polygons.source import Polygons, as_polygons, document_of, kind_of


def read_mask(path: str | PathLike[str] | Polygons) -> Array:
    """A mask, upright: ids, palette indices, or ``(..., 3)`` colours. A ``.txt`` file holds rows of ids.

    Paint on a transparent layer comes back on black, and black paint alone comes back as 255. Black and other paints
    come back on white or, if white is one of them, on #7b2f59.

    Args:
        path: An image, NIfTI, ``.npy`` or ``.txt`` file; or `Polygons`, or a LabelMe file. Polygons' classes are
            numbered as in a ``labels.txt`` or ``classes.txt`` beside them. Without one, LabelMe's are numbered
            over all its files in the folder. 255 is unlabelled.

    Returns:
        ``(rows, columns)`` ids or ``(rows, columns, 3)`` colours. A volume has its planes first.

    Raises:
        graphmodels.FormatError: If the file cannot be decoded, or is past the size limit.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> import pyramids as pyr
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Image.new("L", (3, 2), 7).save(path := Path(folder, "mask.png"))
        ...     pyr.read_mask(path).tolist()
        [[7, 7, 7], [7, 7, 7]]
    """
    if (polygons := as_polygons(path)) is None:
        return read_stored_mask(str(path))
    file = Path(polygons.path).absolute()
    if polygons.class_names is None:
        listed = child(file.parent, "labels.txt", "classes.txt")
        polygons = dataclasses.replace(polygons, class_names=read_classes(listed) if listed else _folder_classes(file))
    return np.asarray(polygons)


def _folder_classes(file: Path) -> dict[int, str] | None:
    """One LabelMe file has only the classes in its own image, and each must get the same id in all."""
    if file.suffix.lower() != ".json" or kind_of(document_of(file)) != "labelme":
        return None
    files = {file, *(each for each in file.parent.iterdir() if each.suffix.lower() == ".json" and each.is_file())}
    names = {name for each in files for name in _labelme_classes(each, each.stat().st_mtime_ns)}
    return dict(enumerate(sorted(names), 1))


@functools.lru_cache(1 << 16)
def _labelme_classes(file: Path, version: int) -> frozenset[str]:
    try:
        names = {str(shape["label"]).strip() for shape in document_of(file)["shapes"]}
    except (ValueError, OSError, KeyError, TypeError):  # other JSON, or a fault that reading it will report
        return frozenset()
    return frozenset(name for name in names if not (is_background(name) or is_unlabelled(name)))
