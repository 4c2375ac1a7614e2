"""Sharing out work that scatters into an array, so that the result is just what one thread would get.

Each task owns a range of the targets. It reads, in order, only the blocks of the input that can reach that range.
Regions are numbered much as they lie in the image, so those blocks are few.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from graphmodels.arrays import Ints
from graphmodels.compiled import in_threads, kernel, spans

Outcome = TypeVar("Outcome")

SMALLEST_TASK = 1 << 17  # rows
_BLOCK = 2048  # rows


def by_owner(targets: Ints, n_targets: int, task: Callable[[int, int, Ints], Outcome]) -> list[Outcome]:
    """``task(low, high, runs)`` for ranges of targets. ``runs`` has ranges of the rows of ``targets`` to read.

    A row names one target or several. Negative ones are no one's.
    """
    if len(targets) < 2 * SMALLEST_TASK:
        return [task(0, n_targets, np.array([[0, len(targets)]]))]
    owned = spans(n_targets, SMALLEST_TASK * n_targets // len(targets))
    firsts, width = np.arange(0, len(targets), _BLOCK), targets.size // len(targets)
    runs, bounds = np.column_stack([firsts, np.minimum(firsts + _BLOCK, len(targets))]), np.empty((len(firsts), 2), int)

    def bound(blocks: tuple[int, int]) -> None:
        _find_bounds(targets.reshape(-1), width * runs[slice(*blocks)], bounds[slice(*blocks)])

    in_threads(bound, spans(len(runs), 1))
    return in_threads(lambda own: task(*own, runs[(bounds[:, 0] < own[1]) & (bounds[:, 1] >= own[0])]), owned)


@kernel
def _find_bounds(targets: Ints, runs: Ints, bounds: Ints) -> None:
    for run in range(len(runs)):
        block, least, most = targets[runs[run, 0] : runs[run, 1]], np.uint32(0xFFFFFFFF), np.int32(-1)
        for at in range(len(block)):
            least, most = min(least, np.uint32(block[at])), max(most, block[at])  # unsigned, negatives are large
        bounds[run, 0], bounds[run, 1] = least, most
