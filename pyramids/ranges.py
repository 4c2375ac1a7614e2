"""Which values of an image are black and white."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Array, Floats

Range = tuple[float, float]

UNIT, SIGNED_UNIT, BYTE = (0.0, 1.0), (-1.0, 1.0), (0.0, 255.0)
_BIT_DEPTHS = [(0.0, 2.0**bits - 1) for bits in (8, 10, 12, 14, 16)]
_SAMPLE = 1 << 16
_OUTLIERS = 0.001  # the share at each end that may be hot or dead pixels
_OVERSHOOT = 0.2  # how far below black noise and sharpening can reach, as a share of the range
_MUCH_DIMMER = 8
_OTHER_UNITS = 20  # times smaller
_FEWEST_COUNTS = 16  # a band of integers that stays below this is empty but for noise


class Spread(NamedTuple):
    """Where an image's values lie, outliers and fill values aside."""

    low: float
    median: float
    high: float
    kind: str  # "uint8", "integer" or "float"
    whole: bool  # whether all the values are whole numbers
    declared: Range | None  # black and white, if the type or the values leave no doubt


class Exposure(NamedTuple):
    """How a model's training images fill their ranges, from 0 to 1."""

    floor: float = 0.0  # the darkest value of any
    dimmest: float = 1.0  # the least of their highest values
    typical: float = 1.0  # the median of those


def spread_of(values: Array) -> Spread:
    """Measure an even sample of an array's values, which must be finite."""
    stride = 1 + len(values.flat) // _SAMPLE
    while stride > 1 and math.gcd(stride, values.size) > 1:  # or whole columns or channels would be missed
        stride += 1
    sample = without_fill(np.sort(values.flat[::stride]).astype(np.float64))
    trim = math.ceil(_OUTLIERS * len(sample)) if len(sample) > 100 else 0
    low, median, high = sample[[trim, len(sample) // 2, -1 - trim]].tolist()
    if low == high:  # a flat background with a few specks: they are all that there is to see
        low, high = sample[[0, -1]].tolist()
    kind = "uint8" if values.dtype == np.uint8 else "integer" if values.dtype.kind in "iu" else "float"
    return Spread(low, median, high, kind, bool((sample % 1 == 0).all()), _declared(values.dtype, sample, low, high))


def without_fill(ordered: Array) -> Array:
    """Sorted values, less those that lie far from all the rest: a fill value, or a small glaring patch."""
    inner = ordered[(ordered > ordered[0]) & (ordered < ordered[-1])]
    if len(inner) == 0 or inner[0] == inner[-1]:
        return ordered
    black = min(inner[0], 0)
    top = inner[-1 - len(inner) // 100 :] - black
    jumps = np.flatnonzero((top[1:] > 3 * top[:-1]) & (top[:-1] > 0))
    span = top[jumps[0] if len(jumps) else -1]
    return ordered[(ordered >= black - 0.75 * span) & (ordered <= black + 3 * span)]


def band_gains(images: Sequence[tuple[Spread, Floats | None]]) -> tuple[float, ...] | None:
    """Factors that lift the bands which are in far smaller units than the rest, as colour is beside elevation.

    Each image gives its spread, and each band's greatest magnitude or None. The result is None if no band needs one.
    """
    peaks = [each for _, each in images if each is not None]
    if len(peaks) < len(images) or len(set(map(len, peaks))) != 1:
        return None
    largest, own = max(max(spread.high, -spread.low) for spread, _ in images), np.max(peaks, axis=0).astype(float)
    faintest = _FEWEST_COUNTS if all(spread.kind == "integer" for spread, _ in images) else 0
    is_small = (own > faintest) & (_OTHER_UNITS * own < largest)
    return tuple(np.divide(largest, own, out=np.ones(len(own)), where=is_small).tolist()) if is_small.any() else None


def with_gains(image: Array, gains: Sequence[float] | None) -> Array:
    """An image with each band times its gain, if there are gains for that many bands."""
    return image if gains is None or len(gains) != image.shape[-1] else image * np.array(gains, np.float32)


def natural_range(spread: Spread) -> Range:
    """The range of images about which nothing else is known."""
    if spread.declared:
        return spread.declared
    if spread.kind == "float" and spread.low >= -1.5 and 0.02 < max(spread.high, -spread.low) <= 2:
        return UNIT if spread.low >= -_OVERSHOOT else SIGNED_UNIT
    if spread.kind == "float" and spread.low == spread.high == 0:
        return UNIT
    if (spread.kind != "float" or spread.high > 32) and (depths := _depths_that_hold(spread)):
        return depths[0]
    return spread.low, max(spread.high, spread.low + 1e-30, float(np.nextafter(spread.low, math.inf)))


def training_ranges(spreads: Sequence[Spread]) -> tuple[dict[str, Range], Exposure]:
    """One range for each kind of image, so that a dark image stays dark; and how the images fill them."""
    kinds = {spread.kind: [each for each in spreads if each.kind == spread.kind] for spread in spreads}
    if (counts := [each for each in kinds.get("float", []) if each.high > 2]) and all(each.whole for each in counts):
        kinds["float"] = counts  # the others were divided by their white
    ranges: dict[str, Range] = {}
    exposure, scaled = Exposure(), []
    for kind, members in sorted(kinds.items(), key=lambda item: -max(each.high for each in item[1])):
        brightest = max(members, key=lambda each: each.high)
        pooled = brightest._replace(low=min(each.low for each in members))
        black, white = ranges[kind] = range_for(pooled, ranges, exposure) if ranges else natural_range(pooled)
        scaled += [((each.low - black) / (white - black), (each.high - black) / (white - black)) for each in members]
        lows, highs = np.transpose(scaled)
        exposure = Exposure(float(lows.min()), float(highs.min()), float(np.median(highs)))
    return dict(sorted(ranges.items())), exposure


def range_for(spread: Spread, trained: Mapping[str, Range], exposure: Exposure) -> Range:
    """The range under which an image looks like the training images.

    That is a range of theirs, unless the image is plainly on another scale.
    """
    if spread.kind == "uint8":
        return BYTE
    if spread.kind in trained and _continues(spread, trained[spread.kind], exposure):
        return trained[spread.kind]
    if spread.declared:
        return spread.declared
    if spread.kind not in trained:
        for known in trained.values():
            low, _, high = _scaled(spread, known)
            if low >= min(exposure.floor, 0) - 1 and exposure.dimmest / _MUCH_DIMMER <= high <= 2:
                if not (known[1] >= 255 and _is_unit(spread)):
                    return known
    if _is_unit(spread):
        return UNIT if spread.low >= -_OVERSHOOT else SIGNED_UNIT
    if depths := _depths_that_hold(spread):
        return min(depths, key=lambda depth: abs(math.log((spread.high + 1) / depth[1] / max(exposure.typical, 0.01))))
    return natural_range(spread)


def _continues(spread: Spread, trained: Range, exposure: Exposure) -> bool:
    """Whether an image is on the scale of the training images of its own kind."""
    low, median, high = _scaled(spread, trained)
    is_signed = spread.declared is not None and spread.declared[0] < 0
    if high > 8 or (high > 2 and median > 1) or (is_signed and trained[0] >= 0):
        return False
    if trained == UNIT:
        return low >= min(exposure.floor, 0) - _OVERSHOOT
    divided_by_white = _is_unit(spread) and spread.high <= 1 + _OVERSHOOT and trained[1] >= 255 and not spread.whole
    return not (divided_by_white and high < exposure.dimmest / _MUCH_DIMMER)


def _scaled(spread: Spread, value_range: Range) -> list[float]:
    black, white = value_range
    return [(value - black) / (white - black) for value in (spread.low, spread.median, spread.high)]


def _is_unit(spread: Spread) -> bool:
    return spread.kind == "float" and spread.low >= -1.5 and spread.high <= 2


def _depths_that_hold(spread: Spread) -> list[Range]:
    """Floats may overshoot a little, as after resizing."""
    slack = 0.05 if spread.kind == "float" else 0
    if spread.low < -slack * spread.high:
        return []
    return [depth for depth in _BIT_DEPTHS if spread.high <= (1 + slack) * depth[1]]


def _declared(dtype: np.dtype, sample: Array, low: float, high: float) -> Range | None:
    if dtype.kind == "b":
        return UNIT
    if dtype == np.uint8:
        return BYTE
    if dtype == np.uint16 and high > 0 and not (sample % 257).any():
        return _BIT_DEPTHS[-1]  # widened from 8 bits, however dark
    if dtype.kind in "iu" and dtype != np.uint16:
        least, most = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
        if low < least / 4 < 0:
            return least, most
        if low >= 0 and high > most / 2:
            return 0.0, most
    return None
