"""Reading labels of either kind: a mask or polygons."""

import dataclasses
from os import PathLike
from pathlib import Path

import numpy as np

from graphmodels.arrays import Array
from pyramids.io.datasets.lists import read_classes
from pyramids.io.folders import child
from pyramids.io.masks.reader import read_stored_mask
from pyramids.io.polygons.source import Polygons, as_polygons


def read_mask(path: str | PathLike[str] | Polygons) -> Array:
    """A mask, upright: ids, palette indices, or ``(..., 3)`` colours. A ``.txt`` file holds rows of ids.

    Paint on a transparent layer comes back on black, and black paint alone comes back as 255. Black and other paints
    come back on white or, if white is one of them, on #7b2f59.

    Args:
        path: An image, NIfTI, ``.npy`` or ``.txt`` file; or `Polygons`, or a LabelMe file. Polygons' classes are
            numbered as in a ``labels.txt`` or ``classes.txt`` beside them, and 255 is unlabelled.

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
    listed = child(Path(polygons.path).absolute().parent, "labels.txt", "classes.txt")
    if polygons.class_names is None and listed is not None:
        polygons = dataclasses.replace(polygons, class_names=read_classes(listed))
    return np.asarray(polygons)
