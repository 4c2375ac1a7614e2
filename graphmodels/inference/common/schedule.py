"""An order for updating variables, in which long stretches can run side by side.

The variables are cut into a few consecutive strips. Those that join a later strip form the seams, which go
last; the strips then share no factor. Every second strip runs backwards, so that two strips pass their
messages towards the seam between them and out again, as one long sweep would.

If neighbours have unrelated numbers, as in a random graph, the variables go colour by colour instead. All this depends
on the graph alone, so every thread count gives the same answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Bools, Ints
from graphmodels.compiled import in_threads, kernel, spans
from graphmodels.model.packed import Packed

Phases = list[list[tuple[int, int]]]

_SMALLEST_STRIP = 1 << 15  # in states: below this, handing a strip to a thread costs more than it saves
# With more seams than this, a search for low energy needs more sweeps. Marginals depend less on what is far away.
_SEAM_SHARE_IN_SOLVE, _SEAM_SHARE = 0.005, 0.016
_MOST_COLOURS = 24  # variables that would need another go last, on one thread


class Schedule(NamedTuple):
    """Variables in order, and ranges of that order by phase. The ranges of a phase are independent."""

    order: Ints
    phases: Phases

    @property
    def has_strips(self) -> bool:
        """Whether it is strips side by side, and then any seams."""
        return len(self.phases[0]) > 1 and len(self.phases) <= 2


def plan_schedule(packed: Packed, minimising: bool) -> Schedule:
    """As many strips as thin seams allow."""
    n, most_seams = packed.n_variables, _SEAM_SHARE_IN_SOLVE if minimising else _SEAM_SHARE
    order, smallest = np.arange(n, dtype=np.int32), max(2, _SMALLEST_STRIP * n // int(packed.first_state[-1]))
    if n >= 2 * smallest and is_scattered(packed, order):
        return _by_colour(packed, smallest // 4)
    strips = spans(n, smallest)
    while len(strips) > 1:
        strip_of = np.arange(len(strips), dtype=np.uint8).repeat([end - begin for begin, end in strips])
        on_seam = _seams(packed, strip_of)
        share = np.count_nonzero(on_seam) / n
        if share <= (0.5 if len(strips) == 2 else most_seams):
            inner = [order[begin:end][~on_seam[begin:end]][:: (-1) ** i] for i, (begin, end) in enumerate(strips)]
            seams = [order[begin:end][on_seam[begin:end]] for begin, end in strips]
            if share * n < smallest or _seams_touch(packed, strip_of, on_seam):
                seams = [np.concatenate(seams)]
            return schedule_of([inner, seams])
        strips = spans(n, 1, most=min(len(strips) // 2, max(2, int(len(strips) * most_seams / share) + 1)))
    return Schedule(order, [[(0, n)]])


def schedule_of(phases: Sequence[Sequence[Ints]]) -> Schedule:
    """A schedule from each phase's lists of variables. Empty ones are dropped."""
    ranges: Phases = []
    at = 0
    for phase in phases:
        ranges.append([(at, at := at + len(part)) for part in phase if len(part)])
    return Schedule(np.concatenate([p for phase in phases for p in phase], dtype=np.int32), [r for r in ranges if r])


def is_scattered(packed: Packed, numbers: Ints) -> bool:
    """Whether nearly all factors, in a sample, join variables whose numbers are far apart."""
    ends = packed.first_end[: -1 : 1 + len(packed.weight) // 4096]
    distances = np.abs(numbers[packed.scope[ends]] - numbers[packed.scope[ends + 1]])
    return bool(np.count_nonzero(distances > len(numbers) / 50) > 0.9 * len(ends))


def colours_of(packed: Packed) -> Ints:
    """Neighbours differ in colour, unless both have the last."""
    _colour(packed, colours := np.full(packed.n_variables, _MOST_COLOURS, np.uint8))
    return colours


def _seams(packed: Packed, strip_of: Ints) -> Bools:
    on_seam = np.zeros(len(strip_of), bool)

    def mark(factors: tuple[int, int]) -> None:
        _mark_seams(packed.first_end[factors[0] : factors[1] + 1], packed.scope, strip_of, on_seam)

    in_threads(mark, spans(len(packed.weight), 1 << 15))
    return on_seam


def _seams_touch(packed: Packed, strip_of: Ints, on_seam: Bools) -> bool:
    """With all other variables put in the first strip, a seam that still joins a later strip joins another seam."""
    return bool((_seams(packed, strip_of * on_seam) & on_seam).any())


def _by_colour(packed: Packed, smallest: int) -> Schedule:
    colours = colours_of(packed)
    classes = [np.flatnonzero(colours == colour) for colour in range(_MOST_COLOURS + 1)]
    phases = [[members[a:b] for a, b in spans(len(members), smallest)] for members in classes[:-1]]
    return schedule_of([*phases, classes[-1:]])


@kernel
def _colour(packed: Packed, colours: Ints) -> None:
    """Each variable takes the first colour that none of its neighbours has."""
    for variable in range(len(colours)):
        taken = 0
        for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
            factor = packed.link_factor[link]
            for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
                taken |= 1 << colours[packed.scope[end]]
        colour = 0
        while colour < _MOST_COLOURS and taken >> colour & 1:
            colour += 1
        colours[variable] = colour


@kernel
def _mark_seams(first_end: Ints, scope: Ints, strip_of: Ints, on_seam: Bools) -> None:
    for factor in range(len(first_end) - 1):
        last = 0
        for end in range(first_end[factor], first_end[factor + 1]):
            last = max(last, strip_of[scope[end]])
        for end in range(first_end[factor], first_end[factor + 1]):
            if strip_of[scope[end]] < last:
                on_seam[scope[end]] = True
