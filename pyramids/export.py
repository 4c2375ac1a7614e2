"""Writing results to files of the user's choosing."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Bools, as_integers
from pyramids.annotators.annotation import Annotation
from pyramids.io.images.reader import TIFF_SUFFIXES, read_stored
from pyramids.io.outputs import write_classes, write_pixels

_NOTE = {"command": "write_mask"}  # marks the file as an output, so that it is never taken for an image


def write_mask(
    path: str | PathLike[str], mask: Annotation | ArrayLike, *, like: str | PathLike[str] | None = None
) -> None:
    """Write a mask that `read_mask` gives back. The file is replaced whole or not at all.

    An annotation's PNG also has its classes' colours, as a palette. Unlabelled pixels get a value that no class has,
    usually 255, which the file declares as no-data. In an array, those are the masked pixels and, for a PNG, the
    negative ones.

    Args:
        path: A ``.png`` or ``.tif`` file. Volumes, and ids above 65,535, need a TIFF.
        mask: An `Annotation`, an array of ids, or ``(..., 3)`` uint8 colours.
        like: The image's file. The mask must have its size.

    Raises:
        ValueError: If the format cannot hold the mask, or if ``like`` has another size or is the same file.

    Examples:
        >>> import pyramids as pyr
        >>> pyr.write_mask("mask.png", [[0, 7], [7, 300]])
        >>> pyr.read_mask("mask.png").tolist()
        [[0, 7], [7, 300]]
    """
    path = Path(path)
    values = mask.indices() if isinstance(mask, Annotation) else np.ma.asarray(mask)
    is_coloured = values.ndim > 2 and values.shape[-1] == 3 and values.dtype == np.uint8
    shape = values.shape[:-1] if is_coloured else values.shape
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"A mask has an id or a colour for each pixel, but this has shape {values.shape}.")
    if like is not None:
        _check_fits(path, shape, Path(like))
    if isinstance(mask, Annotation):
        write_classes(path, values, mask.legend, _NOTE)
    elif is_coloured:
        write_pixels(path, np.ma.filled(values, 0), len(shape), _NOTE, 0 if np.ma.is_masked(values) else None)
    else:
        ids, blank = as_integers(np.ma.filled(values, 0), "Mask values"), np.ma.getmaskarray(values)
        ids, nodata = _compact(ids, blank if path.suffix.lower() in TIFF_SUFFIXES else blank | (ids < 0))
        write_pixels(path, ids, len(shape), _NOTE, nodata)


def _check_fits(path: Path, shape: tuple[int, ...], image: Path) -> None:
    if path.exists() and path.samefile(image):
        raise ValueError(f"{path} is the image itself. Give the mask another name.")
    stored = read_stored(image)
    size = (stored.as_volume() if len(shape) == 3 else stored).values.shape[: len(shape)]
    if size != shape:
        raise ValueError(f"{image} has size {size}, but the mask has {shape}.")


def _compact(ids: Array, blank: Bools) -> tuple[Array, int | None]:
    """The ids in the smallest type that holds them, and the spare value that stands for ``blank``, if any."""
    nodata = None
    if blank.any():
        held = ids[~blank]
        nodata = next(value for value in (255, 65535, int(held.max(initial=0)) + 1) if not (held == value).any())
        ids = np.where(blank, np.int64(nodata), ids)
    least, most = int(ids.min()), int(ids.max())
    return ids.astype(np.min_scalar_type(most if least >= 0 else min(least, -most - 1))), nodata
