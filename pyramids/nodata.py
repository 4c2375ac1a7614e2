"""Pixels that hold no measurement."""

from typing import Any

import numpy as np

from graphmodels.arrays import Array, Bools
from pyramids.ranges import spread_of

_FILL_VALUES = (-99, -999, -9999, -99999, -999999, -32767, -32768, -(2**31))  # customary, and often not declared
_SATURATED = (32767, 65535)  # beside whole numbers these are data
_HIGH_FILL_VALUES = (9999, 99999, *_SATURATED)  # in floats
_LARGEST_MEASUREMENT = 1e30  # the ends of float32's range, and netCDF's fill value, lie past it


def valid_pixels(image: Array) -> Bools | None:
    """Where all channels have data, or None if they do everywhere.

    No data is a masked value, NaN, infinity, or a customary fill value far from the image's other values.
    """
    missing: Any = np.ma.getmask(image)
    values = np.ma.getdata(image)
    if values.dtype.kind in "if":
        low, high = float(values.min()), float(values.max())
        if not (low > -_LARGEST_MEASUREMENT and high < _LARGEST_MEASUREMENT):
            missing = missing | ~np.isfinite(values) | (np.abs(values) >= np.float64(_LARGEST_MEASUREMENT))
            low, high = float(values.min(initial=0, where=~missing)), float(values.max(initial=0, where=~missing))
        if low in _FILL_VALUES and _stands_apart(low, values[~missing & (values != low)]):
            missing = missing | (values == low)
        if values.dtype.kind == "f" and high in _HIGH_FILL_VALUES:
            others = values[~missing & (values != high)]
            missing = missing | ((values == high) & _is_high_fill(high, others))
    return ~missing.any(axis=-1) if missing.any() else None


def filled(image: Array, valid: Bools | None) -> Array:
    """The image with its gaps filled by reflection, so that filters see no false edge at a gap."""
    values = np.ma.getdata(image)
    if valid is None:
        return values
    if not valid.any():
        return np.zeros_like(values)
    from scipy.ndimage import distance_transform_edt

    gaps = ~valid
    nearest = distance_transform_edt(gaps, return_distances=False, return_indices=True)[:, gaps]
    reflected = np.clip(2 * nearest - np.nonzero(gaps), 0, np.array(valid.shape)[:, None] - 1)
    sources = np.where(valid[tuple(reflected)], reflected, nearest)
    whole = values.copy()
    whole[gaps] = values[tuple(sources)]
    return whole


def _is_high_fill(fill: float, others: Array) -> bool:
    if others.size == 0:
        return True
    spread = spread_of(others)
    return spread.high < fill / 100 and not (spread.whole and fill in _SATURATED)


def _stands_apart(fill: float, others: Array) -> bool:
    return others.size == 0 or spread_of(others).low > 0.5 * fill
