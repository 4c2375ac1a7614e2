"""From the arrays that users have to the one form that the rest works in: float32, channels last, 0 to 1."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Floats
from graphmodels.compiled.casts import float32, uint32
from graphmodels.compiled.jit import inline, kernel

MAX_PIXELS = 80_000_000
MAX_CHANNELS = 512
Range = tuple[float, float]

_STEPS = 4096
_LEVELS = np.linspace(0, 1 + 1 / _STEPS, _STEPS + 2)
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92).astype(np.float32)
_CUBE_ROOT = np.where(_LEVELS > 0.008856, np.cbrt(_LEVELS), 7.787 * _LEVELS + 16 / 116).astype(np.float32)


def channels_last(image: ArrayLike, spacing: Sequence[float] | None = None, channel_axis: int | None = -1) -> Array:
    """A view with one channel axis, last. There are two spatial axes, or as many as ``spacing`` has."""
    array, n_axes = np.asarray(image), 2 if spacing is None else len(spacing)
    if spacing is not None and not (n_axes in (2, 3) and all(0 < step < math.inf for step in spacing)):
        raise ValueError(f"spacing must be two or three positive numbers, not {spacing}.")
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


def check_size(shape: Sequence[int], what: Any) -> None:
    """Refuse an image past the size limit."""
    if math.prod(shape) > MAX_PIXELS:
        size = " × ".join(map(str, shape))
        raise ValueError(f"{what} has {size} pixels, past the limit of {MAX_PIXELS:,}. Cut it into tiles.")


def natural_range(image: Array) -> Range:
    """The values of black and white: the fewest of 8, 10, 12, 14 or 16 bits that hold the data, or 0 to 1.

    Anything else, such as signed data, runs from its least value to its greatest.
    """
    if image.dtype == np.uint8:
        return 0.0, 255.0
    low, high = float(image.min()), float(image.max())
    if not math.isfinite(high - low):
        raise ValueError("The image holds NaN or infinity. Fill those pixels, and leave them out with roi=.")
    if image.dtype.kind in "bf" and low >= -1 and high <= 2:
        return 0.0, 1.0
    if image.dtype == np.uint16 and high % 257 == 0 and high > 0 and not (image % 257).any():
        return 0.0, 65535.0  # widened from 8 bits, however dark
    if low >= 0 and high < 2**16 and (image.dtype.kind != "f" or high > 32):
        return 0.0, next(2.0**bits - 1 for bits in (8, 10, 12, 14, 16, 17) if high <= 2**bits - 1)
    return low, max(high, low + 1e-30, np.nextafter(low, math.inf))


def unit_floats(image: Array, value_range: Range | None = None) -> Floats:
    """A fresh C-ordered float32 copy, on which the range runs from 0 to 1."""
    low, high = value_range or natural_range(image)
    floats = np.array(image - np.float64(low) if low else image, np.float32, order="C")
    floats /= float32(high - low)
    return floats


def prepare(image: ArrayLike, spacing: Sequence[float] | None = None, channel_axis: int | None = -1) -> Floats:
    """`channels_last`, then `unit_floats`."""
    return unit_floats(channels_last(image, spacing, channel_axis))


def with_channels(image: Floats, count: int) -> Floats:
    """Convert among grey, RGB and RGBA. Other numbers of channels must match."""
    found = image.shape[-1]
    if found == count:
        return image
    if (found, count) == (1, 3):
        return image.repeat(3, axis=-1)
    if (found, count) == (4, 3):
        return np.ascontiguousarray(image[..., :3])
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
    _to_lab(image.reshape(-1, 3), _LINEAR, _CUBE_ROOT, lab.reshape(-1, 3))
    return lab


def displayable(image: ArrayLike) -> Array:
    """A 2-D image of any type and number of channels as uint8 RGB."""
    array = channels_last(image)
    array = array[..., :3] if array.shape[-1] >= 3 else array[..., :1].repeat(3, axis=-1)
    return array if array.dtype == np.uint8 else np.rint(255 * unit_floats(array).clip(0, 1)).astype(np.uint8)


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
