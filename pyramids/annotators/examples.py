"""Images and masks as users give them: arrays or paths, in lists."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from graphmodels.arrays import Array, Bools
from pyramids.io.images.blocks import Crop
from pyramids.io.images.geometry import Geometry, aligned
from pyramids.io.images.reader import read_geometry, read_stored, stored_from_pillow
from pyramids.io.images.stored import Stored, upright
from pyramids.io.masks.reader import Mask, decode_mask
from pyramids.io.polygons.source import Polygons, as_polygons, burnt
from pyramids.nodata import valid_pixels
from pyramids.pixels import channels_last, chosen_bands, n_axes_of

Source = ArrayLike | str | PathLike[str]
SMALL_IMAGE, _BANDS = 1 << 20, 4  # pixels, of that many bands
_A_STACK = "a stack of planes. Only an Annotator that is trained on volumes labels those; declare them with spacing="


class Example(NamedTuple):
    """An image and its mask, as arrays or paths, with their place in the list."""

    number: int
    image: Any
    mask: Any = None

    @property
    def name(self) -> str:
        return str(self.image) if is_path(self.image) else f"image {self.number}"

    @property
    def mask_name(self) -> str:
        return str(self.mask) if is_path(self.mask) or isinstance(self.mask, Polygons) else f"mask {self.number}"


class Decoded(NamedTuple):
    """An example's pixels."""

    image: Array  # channels last, with every band, and masked where no-data is declared
    has_alpha: bool  # the file tags the last band as alpha
    mask: Mask | None
    geometry: Geometry  # of the whole file

    def valid_in(self, bands: Array) -> Bools | None:
        """Where some of its bands have data. On a map, what is transparent has none, as around an orthophoto."""
        valid = valid_pixels(bands)
        if self.geometry.kind == "geotiff" and self.has_alpha and bands.shape[-1] < self.image.shape[-1]:
            if not (is_shown := np.ma.getdata(self.image)[..., -1] > 0).all():
                return is_shown if valid is None else valid & is_shown
        return valid


def is_small(example: Example) -> bool:
    """Whether several such images can be in memory at once. Of a file, only the header and the length are read."""
    image = example.image
    if not isinstance(image, str | PathLike):
        return isinstance(image, np.ndarray) and image.size <= _BANDS * SMALL_IMAGE
    try:
        return (
            Path(image).stat().st_size <= 2 * _BANDS * SMALL_IMAGE
            and math.prod(read_geometry(image).shape) <= SMALL_IMAGE
        )
    except (OSError, ValueError):  # reading it will say what is wrong
        return False


def pair_up(images: Iterable[Any], masks: Iterable[Any] | None = None) -> list[Example]:
    """Number the examples. A bare array is refused, since its first axis could be rows or images.

    One file of polygons, as COCO's is, may serve for all the images.
    """
    if as_polygons(masks) is not None and not is_path(images):
        masks = [masks] * len(images := list(images))
    for what, given in (("images", images), ("masks", masks)):
        is_numeric = isinstance(given, np.ndarray) and given.dtype.kind not in "OU"
        if is_path(given) or is_numeric or getattr(given, "ndim", 0) in (2, 3):
            raise ValueError(f"Expected a list of {what}. For one, write [{what[:-1]}]; for a stack, list(stack).")
    images = list(images)
    masks = [None] * len(images) if masks is None else list(masks)
    if len(images) != len(masks):
        raise ValueError(f"There are {len(images)} images but {len(masks)} masks.")
    if not images:
        raise ValueError("The list of images is empty.")
    return [Example(number, *pair) for number, pair in enumerate(zip(images, masks))]


def decode(
    example: Example, spacing: Sequence[float] | None, channel_axis: int | None, bands: Sequence[int] | None = None
) -> Decoded:
    """Read an example. The mask is checked against the image, and turned with it if need be."""
    n_axes = n_axes_of(spacing)
    stored = stored_of(example.image, n_axes)
    if is_path(example.image) and not str(example.image).lower().endswith(".npy"):
        bands_first = channel_axis == 0 and stored.is_stack and stored.values.ndim == n_axes + 1 == 3
        if stored.is_stack != (n_axes == 3) and not bands_first:
            what = "flat, and not a volume" if n_axes == 3 else _A_STACK
            raise ValueError(f"{example.name} is {what}.")
        channel_axis = 0 if bands_first else -1
    image = chosen_bands(channels_last(stored.picture(), spacing, channel_axis), bands)
    shape, window = image.shape[:-1], example.image.window if isinstance(example.image, Crop) else None
    geometry = stored.geometry if stored.geometry and (window or stored.geometry.shape == shape) else Geometry(shape)
    decoded = Decoded(image, stored.has_alpha and bands is None, None, geometry)
    if example.mask is None:
        return decoded
    if (polygons := polygons_of(example)) is not None:
        return decoded._replace(mask=burnt(polygons, geometry, window))

    drawn = stored_of(example.mask, n_axes)
    values = aligned(drawn.values, drawn.geometry, geometry)
    if values.shape[:n_axes] != shape and values.ndim >= n_axes:  # drawn on a sideways file's stored pixels?
        values = upright(values, stored.orientation, n_axes - 2)
    if values.shape[:n_axes] != shape:
        raise ValueError(
            f"the image has size {shape}, but its mask has {drawn.values.shape}{order_hint(geometry, values.shape)}"
        )
    try:
        return decoded._replace(mask=decode_mask(drawn._replace(values=values), n_axes))
    except ValueError as error:
        hint = " Declare volumes with spacing=." * (n_axes == 2 and values.shape == image.shape)
        raise ValueError(f"{example.mask_name}: {error}{hint}") from None


def order_hint(geometry: Geometry, shape: tuple[int, ...]) -> str:
    """For a message about an array that does not fit its image."""
    is_reversed = geometry.kind == "nifti" and shape[::-1] == geometry.shape
    return ". Volumes have their planes first, so transpose an array from nibabel with .T" if is_reversed else ""


def polygons_of(example: Example) -> Polygons | None:
    """The example's mask, if that is polygons. They are told their image."""
    polygons = as_polygons(example.mask)
    if polygons is None or polygons.image is not None or not is_path(example.image):
        return polygons
    return dataclasses.replace(polygons, image=str(example.image))


def declared_spacing(images: Iterable[Any]) -> tuple[float, ...] | None:
    """The voxel size of the first readable file, if it says that it is a volume."""
    for image in images:
        if not isinstance(image, str | PathLike):
            return None
        with contextlib.suppress(ValueError, OSError):  # it is reported when it is read
            geometry = read_geometry(image)
            return (geometry.spacing or (1.0, 1.0, 1.0)) if geometry.has_depth else None
    return None


def stored_of(source: Any, n_axes: int = 2) -> Stored:
    """A file's values, or an array as it is."""
    if isinstance(source, Image.Image) and source.mode != "1":  # bits are better kept as booleans
        return stored_from_pillow(source)
    if not is_path(source):
        return Stored(source if isinstance(source, np.ma.MaskedArray) else np.asarray(source))
    stored = read_stored(source)
    return stored.as_volume() if n_axes == 3 else stored


def is_one_image(source: Any, n_axes: int) -> bool:
    """Whether something is one mask, and not a list of them."""
    if isinstance(source, list | tuple):
        first = source[0] if source else None
        return first is not None and not is_path(first) and not isinstance(first, Polygons) and np.ndim(first) < n_axes
    return is_path(source) or isinstance(source, Polygons) or np.ndim(source) > 1


def is_path(source: Any) -> bool:
    """Whether an image or a mask is given as a file."""
    return isinstance(source, str | PathLike | Crop)
