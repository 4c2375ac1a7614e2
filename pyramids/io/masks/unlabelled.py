"""The one rule for which values mean "unlabelled", in masks, strokes, corrections and plots."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pyramids.io.masks.blur import LARGEST_ID
from pyramids.io.masks.legend import value_of

_WIDEST_ID_STEP = 10


def given_values(ignore: Any, coloured: bool) -> list[int]:
    """``ignore=``, which is an id, a colour or a list of them, as mask values."""
    is_one = np.ndim(ignore) == 0 or (coloured and np.shape(ignore) == (3,))
    values = []
    for label in [ignore] if is_one else ignore:
        if np.ndim(label) and not coloured and len(set(label)) == 1:
            label = label[0]
        elif np.ndim(label) == 0 and coloured and 0 <= label <= 255:
            label = (label,) * 3
        values.append(value_of(label))
    return values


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
    white, half = 0xFFFFFF if coloured else 255, sum(counts.values()) / 2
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
