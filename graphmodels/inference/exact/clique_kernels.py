"""The work on a junction tree's cliques, of which only separators are stored.

A clique's table is made one tile at a time, used, and dropped: the variable being eliminated picks the row, and the
last few variables of the separator pick the column.
"""

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import inline, int64, kernel, lanes, subroutine, uint64
from graphmodels.compiled.lanes import HUGE, WIDTH
from graphmodels.inference.common.factor_kernels import cheapest, drawn
from graphmodels.inference.exact.cliques import AXES, BASE, IN_TILE, OUTSIDE_TILE, OWN_STRIDE, TILE, Cliques, Scratch
from graphmodels.model.packed import Packed, weigh

WHOLE = (0, 1 << 62)  # a range of a message's entries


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
            layout[row, BASE], stride = cliques.start[~source], 1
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
def _go_to_tile(cliques: Cliques, clique: int, scratch: Scratch, n_outer: int, tile: int) -> None:
    """Turn the digits of the axes outside the tile, and move each input's base with them."""
    for axis in range(n_outer - 1, -1, -1):
        other, old = cliques.axis[cliques.first_axis[clique] + axis], scratch.digits[axis]
        tile, new = tile // _count(cliques, other), tile % _count(cliques, other)
        scratch.digits[axis] = new
        for row in range(cliques.first_input[clique + 1] - cliques.first_input[clique] if new != old else 0):
            source = cliques.input[cliques.first_input[clique] + row]
            moved = _coordinate(cliques, source, other, new) - _coordinate(cliques, source, other, old)
            scratch.layout[row, BASE] += scratch.layout[row, AXES + axis] * moved


@kernel
def collect_cliques(
    packed: Packed,
    cliques: Cliques,
    summed: Bools,
    chosen: tuple[int, int],
    entries: tuple[int, int],
    scratch: Scratch,
    messages: Floats,
) -> None:
    """Work out a range of the entries, in whole tiles, of the messages of a range of cliques."""
    for clique in range(chosen[0], chosen[1]):
        n_columns, n_outer = _lay_out(packed, cliques, clique, scratch)
        width, count = (n_columns + WIDTH - 1) // WIDTH * WIDTH, _count(cliques, cliques.variable[clique])
        start, stop = cliques.start[clique], min(entries[1], cliques.size[clique])
        _fill(packed, cliques, clique, scratch, messages, n_columns, int64(0))
        for at in range(entries[0], stop, n_columns):
            _go_to_tile(cliques, clique, scratch, n_outer, at // n_columns)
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
                if at + column + WIDTH <= stop:
                    lanes.store(messages, start + at + column, best)  # surplus lanes fall on entries not yet written
                    continue
                lanes.store(scratch.tile, column, best)
                for last in range(column, stop - at):
                    messages[start + at + last] = scratch.tile[last]


@kernel
def distribute_cliques(
    packed: Packed,
    cliques: Cliques,
    chosen: tuple[int, int],
    entries: tuple[int, int],
    aside: Ints,
    scratch: Scratch,
    messages: Floats,
    posteriors: Floats,
    probabilities: Floats,
    usage: Floats,
) -> None:
    """p(clique) = p(separator) * p(variable | separator), summed onto whatever the clique was made from.

    Threads that share a clique must not add to the same sums. ``aside``, unless empty, has a place in ``posteriors`` to
    use instead for each input, or -1; and last, one for the variable.
    """
    tile, layout = scratch.tile, scratch.layout
    for clique in range(chosen[1] - 1, chosen[0] - 1, -1):
        n_columns, n_outer = _lay_out(packed, cliques, clique, scratch)
        variable, first = cliques.variable[clique], cliques.first_input[clique]
        width = (n_columns + WIDTH - 1) // WIDTH * WIDTH
        _fill(packed, cliques, clique, scratch, messages, n_columns, int64(0))
        for entry in range(entries[0], min(entries[1], cliques.size[clique]), n_columns):
            _go_to_tile(cliques, clique, scratch, n_outer, entry // n_columns)
            _fill(packed, cliques, clique, scratch, messages, n_columns, int64(1))
            at = cliques.start[clique] + entry
            for digit in range(_count(cliques, variable)):
                state, start = cliques.live[cliques.first_live[variable] + digit], digit * width
                for column in range(0, width, WIDTH):
                    excess = lanes.minimum(lanes.load(messages, at + column), HUGE) - lanes.load(tile, start + column)
                    lanes.store(tile, start + column, lanes.load(posteriors, at + column) * lanes.exp(excess))
                mass = 0.0
                for column in range(n_columns):
                    mass += tile[uint64(start + column)]
                if len(aside):
                    posteriors[aside[-1] + state] += mass
                else:
                    probabilities[packed.first_state[variable] + state] += mass
                for row in range(cliques.first_input[clique + 1] - first):
                    source = cliques.input[first + row]
                    out = usage if source >= 0 else posteriors
                    base = layout[row, BASE] + layout[row, OWN_STRIDE] * (state if source >= 0 else digit)
                    if len(aside) and aside[row] >= 0:
                        out = posteriors
                        base += aside[row] - (packed.offset[source] if source >= 0 else cliques.start[~source])
                    for column in range(n_columns if len(out) else 0):
                        place = uint64(base) + scratch.columns[uint64(row * n_columns + column)]
                        out[place] += tile[uint64(start + column)]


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
                cost += messages[cliques.start[~source] + at]
        costs[digit] = cost
    return _count(cliques, variable)


@kernel
def read_best(
    packed: Packed,
    cliques: Cliques,
    chosen: tuple[int, int],
    messages: Floats,
    digits: Ints,
    costs: Floats,
    labels: Ints,
) -> None:
    """The best states of a range of cliques' variables, given the ``digits`` of all later ones."""
    for clique in range(chosen[1] - 1, chosen[0] - 1, -1):
        variable = cliques.variable[clique]
        count = _costs_given_later(packed, cliques, messages, clique, digits, costs)
        digits[variable] = cheapest(costs, count, int64(0))
        labels[variable] = cliques.live[cliques.first_live[variable] + digits[variable]]


@kernel
def draw_rows(
    packed: Packed,
    cliques: Cliques,
    messages: Floats,
    digits: Ints,
    costs: Floats,
    labels: Ints,
    seed: int,
    first_row: int,
) -> None:
    """An independent sample in each row of ``labels``."""
    for row in range(len(labels)):
        for clique in range(len(digits) - 1, -1, -1):
            variable = cliques.variable[clique]
            count = _costs_given_later(packed, cliques, messages, clique, digits, costs)
            digits[variable] = drawn(costs, count, 1.0, seed, (first_row + row) * len(digits) + clique)
            labels[row, variable] = cliques.live[cliques.first_live[variable] + digits[variable]]
