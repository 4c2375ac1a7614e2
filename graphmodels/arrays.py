"""Array types, and the few array operations that both packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def starts(counts: Array, dtype: type = np.int64) -> Ints:
    """Where each of several runs of the given lengths starts, followed by their total."""
    result: Ints = np.zeros(len(counts) + 1, dtype)
    np.add.accumulate(counts, dtype=dtype, out=result[1:])
    return result


def frozen(array: Array) -> Array:
    """The same array, made read-only."""
    array.flags.writeable = False
    return array


def softmin(costs: Array, axis: int | tuple[int, ...] = -1) -> Floats:
    """Probabilities in proportion to ``exp(-costs)`` along ``axis``."""
    weights = np.exp(costs.min(axis, keepdims=True) - costs)
    weights /= weights.sum(axis, keepdims=True)
    return weights


def negative_log(probabilities: Array) -> Floats:
    """Costs from probabilities: zero becomes +inf."""
    with np.errstate(divide="ignore"):
        return 0.0 - np.log(probabilities)
