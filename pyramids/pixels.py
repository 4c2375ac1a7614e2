"""From the arrays that users have to the one form that the rest works in: float32, channels last, 0 to 1."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Bools, Floats
from graphmodels.compiled import float32, in_spans, inline, kernel, uint32
from pyramids.nodata import filled, valid_pixels
from pyramids.ranges import BYTE, Range, natural_range, spread_of

MAX_PIXELS = 130_000_000
MAX_CHANNELS = 512
LARGER_IMAGES = (
    "A larger one must be a tiled 2-D TIFF, and be labelled into a folder by an Annotator with position=False."
)

_STEPS = 4096
_LEVELS = np.linspace(0, 1 + 1 / _STEPS, _STEPS + 2)
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92).astype(np.float32)
_CUBE_ROOT = np.where(_LEVELS > 0.008856, np.cbrt(_LEVELS), 7.787 * _LEVELS + 16 / 116).astype(np.float32)


def n_axes_of(spacing: Sequence[float] | None) -> int:
    """The number of spatial axes that a spacing declares, once it is known to be valid. Without one, 2."""
    if spacing is None:
        return 2
    if np.shape(spacing) not in ((2,), (3,)) or not all(0 < step < math.inf for step in spacing):
        raise ValueError(f"spacing must be two or three positive numbers, not {spacing}.")
    return len(spacing)


def channels_last(image: ArrayLike, spacing: Sequence[float] | None = None, channel_axis: int | None = -1) -> Array:
    """A view with one channel axis, last. There are two spatial axes, or as many as ``spacing`` has."""
    array = image if isinstance(image, np.ma.MaskedArray) else np.asarray(image)
    n_axes = n_axes_of(spacing)
    if array.dtype.kind == "U":
        raise ValueError("Expected an image as an array. Read a file with read_image.")
    if array.dtype.kind not in "buif":
        raise ValueError(f"An image must be an array of real numbers, not of {array.dtype}.")
    if array.ndim == n_axes:
        array = array[..., None]
    elif array.ndim == n_axes + 1 and channel_axis is not None:
        array = np.moveaxis(array, channel_axis, -1)
    if (
        array.ndim != n_axes + 1
        or array.size == 0
        or array.shape[-1] > MAX_CHANNELS
        or (channel_axis is None and array.shape[-1] > 1)
    ):
        raise ValueError(
            f"An image of shape {np.shape(image)} is not {n_axes} spatial axes and perhaps channels. "
            "Declare a volume with spacing=, and channels that are not last with channel_axis=."
        )
    check_size(array.shape[:-1], "The image")
    return array


def seems_channels_first(shape: Sequence[int], image_shape: Sequence[int]) -> bool:
    """Whether a map's last axes have an image's proportions, and its first axes plainly do not."""
    as_given, moved = (np.ptp(np.log(np.divide(axes, image_shape))) for axes in (shape[:-1], shape[1:]))
    is_square = shape[0] == shape[1]  # as from a network that resizes every image
    return bool(as_given > 0.1 and moved < 0.02 and not is_square)


def check_size(shape: Sequence[int], what: Any) -> None:
    """Refuse an image past the size limit."""
    if math.prod(shape) > MAX_PIXELS:
        size = " × ".join(map(str, shape))
        raise ValueError(f"{what} has {size} pixels, past the limit of {MAX_PIXELS:,}. {LARGER_IMAGES}")


def chosen_bands(image: Array, bands: Sequence[int] | None) -> Array:
    """Some of the channels, which come last."""
    if bands is None:
        return image
    if not len(bands) or not all(isinstance(band, int | np.integer) and 0 <= band < image.shape[-1] for band in bands):
        raise ValueError(f"The image has the bands 0 to {image.shape[-1] - 1}, so {list(bands)} cannot be chosen.")
    return image[..., list(bands)]


def unit_floats(image: Array, value_range: Range | None = None) -> Floats:
    """A fresh C-ordered float32 copy, on which the range runs from 0 to 1. Outliers stop at -1 and 2."""
    if image.dtype == np.uint8 and value_range in (None, BYTE):
        floats, rows = np.empty(image.shape, np.float32), (1 << 18) * len(image) // image.size
        in_spans(lambda part: np.divide(image[part], float32(255), out=floats[part]), len(image), rows)
        return floats
    low, high = value_range or natural_range(spread_of(image))
    floats = np.array(image - np.float64(low) if low else image, np.float32, order="C")
    with np.errstate(over="ignore"):
        floats /= float32(high - low)
    return floats.clip(-1, 2, out=floats)


def prepare(
    image: ArrayLike, spacing: Sequence[float] | None = None, channel_axis: int | None = -1
) -> tuple[Floats, Bools | None]:
    """An image in the working form, with any gaps filled; and its `valid_pixels`."""
    array = channels_last(image, spacing, channel_axis)
    array = array[..., :-1] if ends_in_alpha(array) else array
    valid = valid_pixels(array)
    return unit_floats(filled(array, valid)), valid


def ends_in_alpha(image: Array, tagged: bool = False) -> bool:
    """Whether the last band is transparency, and not data such as infrared.

    It is if it is opaque all over. A band that the file tags as alpha may also be constant, or a cut-out.
    """
    if not tagged and image.shape[-1] not in (2, 4):
        return False
    band = np.ma.getdata(image)[..., -1]
    least, most = band.min(), band.max()
    reaches_opaque = float(most) in ((255,) if band.dtype == np.uint8 else (1, 255, 65535))
    if not tagged or least == most:
        return bool(least == most and (tagged or reaches_opaque))
    return bool(reaches_opaque and (np.mean(band == most) > 0.3 or np.mean((band == most) | (band == 0)) > 0.8))


def without_alpha(image: Array, count: int, tagged: bool = False) -> Array:
    """An image for a model of ``count`` channels, less its last band if the model has no place for that."""
    found = image.shape[-1]
    if found == count or found == 3:
        return image
    if (found == 4 and count in (1, 3)) or (found > 1 and ends_in_alpha(image, tagged)):
        return image[..., :-1]
    return image


def with_channels(image: Floats, count: int) -> Floats:
    """Convert between grey and RGB. Other numbers of channels must match."""
    found = image.shape[-1]
    if found == count:
        return image
    if (found, count) == (1, 3):
        return image.repeat(3, axis=-1)
    if (found, count) == (3, 1):
        return brightness(image)[..., None]
    raise ValueError(f"The image has {found} channels, but the model was trained on {count}.")


def brightness(image: Floats) -> Floats:
    """One value a pixel: the luma of RGB, or the mean of other channels."""
    count = image.shape[-1]
    if count == 3:
        return float32(0.299) * image[..., 0] + float32(0.587) * image[..., 1] + float32(0.114) * image[..., 2]
    return image[..., 0] if count == 1 else image.mean(axis=-1)


def perceptual(image: Floats) -> Floats:
    """Colours whose distances are meaningful: CIE Lab for three channels; otherwise each times 100."""
    if image.shape[-1] != 3:
        return 100 * image
    lab = np.empty_like(image)
    colours, converted = image.reshape(-1, 3), lab.reshape(-1, 3)
    in_spans(lambda part: _to_lab(colours[part], _LINEAR, _CUBE_ROOT, converted[part]), len(colours), 1 << 16)
    return lab


def displayable(image: ArrayLike) -> Array:
    """A 2-D image of any type and number of channels as uint8 RGB. Pixels with no data are black."""
    array = channels_last(image)
    array = array[..., :3] if array.shape[-1] >= 3 else array[..., :1].repeat(3, axis=-1)
    if array.dtype == np.uint8:
        return np.ma.filled(array, 0)
    floats, valid = prepare(array)
    shown = np.rint(255 * floats.clip(0, 1)).astype(np.uint8)
    return shown if valid is None else shown * valid[..., None]


@inline
def _look_up(curve: Floats, value: float) -> float:
    place = min(max(value, float32(0)), float32(1)) * float32(_STEPS)
    step = uint32(place)
    return curve[step] + (curve[step + uint32(1)] - curve[step]) * (place - float32(step))


@kernel
def _to_lab(rgb: Floats, linear: Floats, cube_root: Floats, lab: Floats) -> None:
    for pixel in range(len(rgb)):
        r, g, b = (
            _look_up(linear, rgb[pixel, 0]),
            _look_up(linear, rgb[pixel, 1]),
            _look_up(linear, rgb[pixel, 2]),
        )
        x = _look_up(cube_root, float32(0.433953) * r + float32(0.376219) * g + float32(0.189828) * b)
        y = _look_up(cube_root, float32(0.212671) * r + float32(0.715160) * g + float32(0.072169) * b)
        z = _look_up(cube_root, float32(0.017758) * r + float32(0.109477) * g + float32(0.872765) * b)
        lab[pixel, 0], lab[pixel, 1], lab[pixel, 2] = (
            float32(116) * y - float32(16),
            float32(500) * (x - y),
            float32(200) * (y - z),
        )
