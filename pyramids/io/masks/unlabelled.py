"""The one rule for which values mean "unlabelled", in masks, strokes, corrections and plots."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from pyramids.io.masks.blur import LARGEST_ID
from pyramids.io.masks.legend import value_of
from pyramids.io.masks.reader import CLEAR, WHITE

_WIDEST_ID_STEP = 10


def given_values(ignore: Any, coloured: bool) -> list[int]:
    """``ignore=``, which is an id, a colour or a list of them, as mask values."""
    labels = list(ignore) if _is_list(ignore) else [ignore]
    is_one_colour = coloured and len(labels) == 3 and not any(map(_is_list, labels)) and not isinstance(ignore, set)
    return [_given_value(label, coloured) for label in ([labels] if is_one_colour else labels)]


def is_marker(white: int, others: Collection[int]) -> bool:
    """Whether 255, or 65535, marks unlabelled pixels. It does beside ids, but beside greys it is one more grey."""
    ids = np.array(sorted(set(others) - {white}))
    if len(ids) < 2:  # a mask of one class and nothing else is no mask
        return False
    step, scale = np.diff(ids).min(), white // 255
    if np.abs(white - ids).min() <= 1.5 * step:  # it continues the series
        return False
    return bool(step <= _WIDEST_ID_STEP * scale or ids[-1] < LARGEST_ID * scale)


def canvas_of(counts: Mapping[int, int], coloured: bool, classes: Collection[int] = ()) -> int | None:
    """The value on which strokes were drawn: 0, unless white or negative values fill most of the picture.

    Args:
        counts: The pixels of each value.
        coloured: Whether the values are colours.
        classes: The values that are known to be classes. One is the canvas only if it fills most of the picture.

    Returns:
        The value, or None if no value that is not negative is the canvas.
    """
    if coloured and CLEAR in counts:
        return CLEAR
    white, half = WHITE if coloured else 255, sum(counts.values()) / 2
    if counts.get(white, 0) > half:
        return white
    zeros, negatives = counts.get(0, 0), sum(count for value, count in counts.items() if value < 0)
    if 0 in classes:
        return 0 if zeros > half else None
    strokes = [count for value, count in counts.items() if value > 0]
    is_one_more_stroke = len(strokes) < 2 or zeros < 4 * sum(strokes) or zeros < half / 5
    if negatives > half and is_one_more_stroke:
        return None
    return 0


def _is_list(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0


def _given_value(label: Any, coloured: bool) -> int:
    parts = np.ravel(label).tolist()
    if len(parts) != (3 if _is_list(label) else 1) or not all(isinstance(part, Real) for part in parts):
        raise ValueError(f"ignore takes ids and (r, g, b) colours, and {label!r} is neither.")
    if coloured:
        return value_of(parts * 3 if len(parts) == 1 and 0 <= parts[0] <= 255 else label)
    if len(set(parts)) > 1:
        raise ValueError(f"ignore has the colour {tuple(parts)}, but the masks hold ids. Give each id on its own.")
    return int(parts[0])
