"""A junction tree with one clique for each eliminated variable.

Only separators are stored. A clique's table is made one tile at a time, used, and dropped: the variable
being eliminated picks the row, and the last few variables of the separator pick the column.
"""

import itertools
from collections.abc import Callable

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import inline, int64, kernel, lanes, subroutine, uint64
from graphmodels.compiled.lanes import HUGE, WIDTH
from graphmodels.inference.common.factor_kernels import cheapest, drawn
from graphmodels.inference.exact.cliques import (
    AXES,
    BASE,
    IN_TILE,
    OUTSIDE_TILE,
    OWN_STRIDE,
    TILE,
    Cliques,
    Scratch,
    arrange,
    scratch_for,
)
from graphmodels.inference.exact.elimination_order import Order
from graphmodels.model.packed import Packed, weigh

_ENTRIES_PER_CALL = 1 << 23


class JunctionTree:
    """Exact inference over the states marked ``alive``, given an order for the variables that have several."""

    def __init__(self, packed: Packed, alive: Bools, counts: Ints, order: Order) -> None:
        self.packed, self.cliques = packed, arrange(packed, alive, counts, order)
        first_entry, first_axis = self.cliques.first_entry, self.cliques.first_axis
        self.sizes = (first_entry[1:] - first_entry[:-1]).astype(float)
        self._work = self.sizes * counts[self.cliques.variable]
        self._roots = first_entry[:-1][first_axis[1:] == first_axis[:-1]]
        self._most_states = int(counts.max())

    def collect(self, summed: Bools, interrupted: Callable[[], bool]) -> float | None:
        """Eliminate each variable by a soft minimum if ``summed``, or else by the minimum.

        Returns what is left, such as the least energy or -log Z; or None if interrupted.
        """
        self.messages = np.empty(self.cliques.first_entry[-1] + WIDTH)
        scratch = scratch_for(self.cliques)
        for begin, end in self._batches():
            if begin and interrupted():
                return None
            collect_cliques(self.packed, self.cliques, summed, begin, end, scratch, self.messages)
        return self.packed.constant + float(self.messages[self._roots].sum())

    def distribute(self, usage: Floats, interrupted: Callable[[], bool]) -> Floats | None:
        """After summing everything: each state's probability. Adds each factor entry's to ``usage``, if any."""
        posteriors, probabilities = np.zeros(len(self.messages)), np.zeros(len(self.packed.unary))
        posteriors[self._roots] = 1
        scratch = scratch_for(self.cliques)
        for begin, end in reversed(self._batches()):
            if end < self.packed.n_variables and interrupted():
                return None
            distribute_cliques(
                self.packed,
                self.cliques,
                begin,
                end,
                scratch,
                self.messages,
                posteriors,
                probabilities,
                usage,
            )
        return probabilities

    def best(self) -> Ints:
        """After minimising: the best labels."""
        labels = np.zeros((1, self.packed.n_variables), np.int32)
        _read_best(self.packed, self.cliques, self.messages, *self._reading_space(), labels)
        return labels[0]

    def draw(self, rows: range, seed: int) -> Ints:
        """After summing: independent samples. Each depends only on ``seed`` and its own number."""
        labels = np.zeros((len(rows), self.packed.n_variables), np.int32)
        _draw(self.packed, self.cliques, self.messages, *self._reading_space(), labels, seed, rows.start)
        return labels

    def _reading_space(self) -> tuple[Ints, Floats]:
        return np.zeros(self.packed.n_variables, np.int64), np.zeros(self._most_states + WIDTH)

    def _batches(self) -> list[tuple[int, int]]:
        batch = np.add.accumulate(self._work) // _ENTRIES_PER_CALL
        cuts = [0, *(1 + np.flatnonzero(batch[1:] != batch[:-1])).tolist(), len(batch)]
        return list(itertools.pairwise(cuts))


@inline
def _count(cliques: Cliques, variable: int) -> int:
    return cliques.first_live[variable + 1] - cliques.first_live[variable]


@inline
def _coordinate(cliques: Cliques, source: int, variable: int, digit: int) -> int:
    """Factors are indexed by state, and messages by the place of a state among those left."""
    return cliques.live[cliques.first_live[variable] + digit] if source >= 0 else digit


@subroutine
def _lay_out(packed: Packed, cliques: Cliques, clique: int, scratch: Scratch) -> tuple[int, int]:
    """Work out how to read each input of a clique. Returns the tile's columns and the axes outside it."""
    variable, first = cliques.variable[clique], cliques.first_axis[clique]
    n_axes, layout = cliques.first_axis[clique + 1] - first, scratch.layout
    n_outer, n_columns = n_axes, 1
    while n_outer and (n_columns == 1 or n_columns * _count(cliques, cliques.axis[first + n_outer - 1]) <= TILE):
        n_outer -= 1
        n_columns *= _count(cliques, cliques.axis[first + n_outer])
    scratch.axis_of[variable] = OWN_STRIDE
    for axis in range(n_axes):
        scratch.axis_of[cliques.axis[first + axis]], scratch.digits[axis] = AXES + axis, 0
    for row in range(cliques.first_input[clique + 1] - cliques.first_input[clique]):
        source = cliques.input[cliques.first_input[clique] + row]
        for column in range(AXES + n_axes):
            layout[row, column] = 0
        if source >= 0:
            layout[row, BASE] = packed.offset[source]
            for end in range(packed.first_end[source], packed.first_end[source + 1]):
                other = packed.scope[end]
                if other == variable or _count(cliques, other) > 1:
                    layout[row, scratch.axis_of[other]] = packed.stride[end]
                if other != variable:
                    layout[row, BASE] += packed.stride[end] * cliques.live[cliques.first_live[other]]
        else:
            layout[row, BASE], stride = cliques.first_entry[~source], 1
            for at in range(cliques.first_axis[~source + 1] - 1, cliques.first_axis[~source] - 1, -1):
                layout[row, scratch.axis_of[cliques.axis[at]]] = stride
                stride *= _count(cliques, cliques.axis[at])
        start, filled = row * n_columns, 1
        scratch.columns[start] = 0
        for axis in range(n_axes - 1, -1, -1):
            other, stride = cliques.axis[first + axis], layout[row, AXES + axis]
            layout[row, OUTSIDE_TILE if axis < n_outer else IN_TILE] |= stride != 0
            if axis >= n_outer:
                for digit in range(1, _count(cliques, other)):
                    step = stride * (
                        _coordinate(cliques, source, other, digit) - _coordinate(cliques, source, other, 0)
                    )
                    for column in range(filled):
                        scratch.columns[start + digit * filled + column] = scratch.columns[start + column] + uint64(
                            step
                        )
                filled *= _count(cliques, other)
    return n_columns, n_outer


@subroutine
def _fill(
    packed: Packed,
    cliques: Cliques,
    clique: int,
    scratch: Scratch,
    messages: Floats,
    n_columns: int,
    moving: int,
) -> None:
    """Sum the inputs that are the same in every tile, or add to them those that are ``moving``."""
    variable, first = cliques.variable[clique], cliques.first_input[clique]
    width, out = (n_columns + WIDTH - 1) // WIDTH * WIDTH, scratch.tile if moving else scratch.steady
    for digit in range(_count(cliques, variable)):
        state = cliques.live[cliques.first_live[variable] + digit]
        level, start = 0.0 if moving else packed.unary[packed.first_state[variable] + state], digit * width
        for column in range(0, width, WIDTH):
            lanes.store(out, start + column, lanes.load(scratch.steady, start + column) if moving else lanes.full(0.0))
        for row in range(cliques.first_input[clique + 1] - first):
            if scratch.layout[row, OUTSIDE_TILE] != moving:
                continue
            source = cliques.input[first + row]
            base = scratch.layout[row, BASE] + scratch.layout[row, OWN_STRIDE] * (state if source >= 0 else digit)
            values, weight = (packed.values, packed.weight[source]) if source >= 0 else (messages, 1.0)
            if not scratch.layout[row, IN_TILE]:
                level += weigh(values[base], weight)
                continue
            for column in range(n_columns):
                at = uint64(base) + scratch.columns[uint64(row * n_columns + column)]
                out[uint64(start + column)] += weigh(values[at], weight)
        for column in range(0, width, WIDTH):
            lanes.store(out, start + column, lanes.load(out, start + column) + level)


@subroutine
def _next_tile(cliques: Cliques, clique: int, scratch: Scratch, n_outer: int) -> None:
    for axis in range(n_outer - 1, -1, -1):
        other, old = cliques.axis[cliques.first_axis[clique] + axis], scratch.digits[axis]
        new = scratch.digits[axis] = old + 1 if old + 1 < _count(cliques, other) else 0
        for row in range(cliques.first_input[clique + 1] - cliques.first_input[clique]):
            source = cliques.input[cliques.first_input[clique] + row]
            moved = _coordinate(cliques, source, other, new) - _coordinate(cliques, source, other, old)
            scratch.layout[row, BASE] += scratch.layout[row, AXES + axis] * moved
        if new:
            return


@kernel
def collect_cliques(
    packed: Packed,
    cliques: Cliques,
    summed: Bools,
    begin: int,
    end: int,
    scratch: Scratch,
    messages: Floats,
) -> None:
    """Work out the messages of a range of cliques."""
    for clique in range(begin, end):
        n_columns, n_outer = _lay_out(packed, cliques, clique, scratch)
        width, count = (n_columns + WIDTH - 1) // WIDTH * WIDTH, _count(cliques, cliques.variable[clique])
        _fill(packed, cliques, clique, scratch, messages, n_columns, int64(0))
        for at in range(cliques.first_entry[clique], cliques.first_entry[clique + 1], n_columns):
            _fill(packed, cliques, clique, scratch, messages, n_columns, int64(1))
            for column in range(0, width, WIDTH):
                best = lanes.full(np.inf)
                for digit in range(count):
                    best = lanes.minimum(best, lanes.load(scratch.tile, digit * width + column))
                if summed[cliques.variable[clique]]:
                    shift, mass = lanes.minimum(best, HUGE), lanes.full(0.0)
                    for digit in range(count):
                        mass = mass + lanes.exp(shift - lanes.load(scratch.tile, digit * width + column))
                    best = best - lanes.log(mass)
                lanes.store(messages, at + column, best)  # surplus lanes fall on entries not yet written
            _next_tile(cliques, clique, scratch, n_outer)


@kernel
def distribute_cliques(
    packed: Packed,
    cliques: Cliques,
    begin: int,
    end: int,
    scratch: Scratch,
    messages: Floats,
    posteriors: Floats,
    probabilities: Floats,
    usage: Floats,
) -> None:
    """p(clique) = p(separator) * p(variable | separator), summed onto whatever the clique was made from."""
    tile, layout = scratch.tile, scratch.layout
    for clique in range(end - 1, begin - 1, -1):
        n_columns, n_outer = _lay_out(packed, cliques, clique, scratch)
        variable, first = cliques.variable[clique], cliques.first_input[clique]
        width = (n_columns + WIDTH - 1) // WIDTH * WIDTH
        _fill(packed, cliques, clique, scratch, messages, n_columns, int64(0))
        for at in range(cliques.first_entry[clique], cliques.first_entry[clique + 1], n_columns):
            _fill(packed, cliques, clique, scratch, messages, n_columns, int64(1))
            for digit in range(_count(cliques, variable)):
                state, start = cliques.live[cliques.first_live[variable] + digit], digit * width
                for column in range(0, width, WIDTH):
                    excess = lanes.minimum(lanes.load(messages, at + column), HUGE) - lanes.load(tile, start + column)
                    lanes.store(tile, start + column, lanes.load(posteriors, at + column) * lanes.exp(excess))
                mass = 0.0
                for column in range(n_columns):
                    mass += tile[uint64(start + column)]
                probabilities[packed.first_state[variable] + state] += mass
                for row in range(cliques.first_input[clique + 1] - first):
                    is_factor = cliques.input[first + row] >= 0
                    out = usage if is_factor else posteriors
                    base = layout[row, BASE] + layout[row, OWN_STRIDE] * (state if is_factor else digit)
                    for column in range(n_columns if len(out) else 0):
                        place = uint64(base) + scratch.columns[uint64(row * n_columns + column)]
                        out[place] += tile[uint64(start + column)]
            _next_tile(cliques, clique, scratch, n_outer)


@subroutine
def _costs_given_later(
    packed: Packed, cliques: Cliques, messages: Floats, clique: int, digits: Ints, costs: Floats
) -> int:
    variable = cliques.variable[clique]
    for digit in range(_count(cliques, variable)):
        digits[variable] = digit
        cost = packed.unary[packed.first_state[variable] + cliques.live[cliques.first_live[variable] + digit]]
        for row in range(cliques.first_input[clique], cliques.first_input[clique + 1]):
            source, at = cliques.input[row], 0
            if source >= 0:
                for end in range(packed.first_end[source], packed.first_end[source + 1]):
                    other = packed.scope[end]
                    at += packed.stride[end] * cliques.live[cliques.first_live[other] + digits[other]]
                cost += weigh(packed.values[packed.offset[source] + at], packed.weight[source])
            else:
                for axis in range(cliques.first_axis[~source], cliques.first_axis[~source + 1]):
                    at = at * _count(cliques, cliques.axis[axis]) + digits[cliques.axis[axis]]
                cost += messages[cliques.first_entry[~source] + at]
        costs[digit] = cost
    return _count(cliques, variable)


@kernel
def _read_best(packed: Packed, cliques: Cliques, messages: Floats, digits: Ints, costs: Floats, labels: Ints) -> None:
    for clique in range(len(digits) - 1, -1, -1):
        variable = cliques.variable[clique]
        count = _costs_given_later(packed, cliques, messages, clique, digits, costs)
        digits[variable] = cheapest(costs, count, int64(0))
        labels[0, variable] = cliques.live[cliques.first_live[variable] + digits[variable]]


@kernel
def _draw(
    packed: Packed,
    cliques: Cliques,
    messages: Floats,
    digits: Ints,
    costs: Floats,
    labels: Ints,
    seed: int,
    first_row: int,
) -> None:
    for row in range(len(labels)):
        for clique in range(len(digits) - 1, -1, -1):
            variable = cliques.variable[clique]
            count = _costs_given_later(packed, cliques, messages, clique, digits, costs)
            digits[variable] = drawn(costs, count, 1.0, seed, (first_row + row) * len(digits) + clique)
            labels[row, variable] = cliques.live[cliques.first_live[variable] + digits[variable]]
