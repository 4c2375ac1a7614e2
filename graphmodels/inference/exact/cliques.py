"""The shape of a junction tree, as flat arrays: one clique for each variable, in the order of elimination."""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import allocator, kernel
from graphmodels.compiled.lanes import WIDTH
from graphmodels.inference.exact.elimination_order import Order
from graphmodels.model.packed import Packed

TILE = 256  # columns
BASE, OWN_STRIDE, IN_TILE, OUTSIDE_TILE, AXES = range(5)
_MOST_AXES = 64


class Cliques(NamedTuple):
    """Each is a variable with its separator. It takes in factors and messages, and sends one message."""

    variable: Ints  # by clique; variables with one state left come last
    first_axis: Ints
    axis: Ints  # each separator's variables, the slowest first
    size: Ints  # of its message
    start: Ints  # of that, among all messages
    first_input: Ints
    input: Ints  # a factor, or ~child
    first_live: Ints  # by variable
    live: Ints  # the states that are left
    position: Ints  # by variable: its clique


class Scratch(NamedTuple):
    """Room to work on any one clique."""

    axis_of: Ints  # by variable
    digits: Ints
    layout: Ints  # a row for each input: the columns named above, then a stride for each axis
    columns: Ints  # for each input, its offset at each column of the tile
    steady: Floats  # the part of a tile that is the same in all of them
    tile: Floats


@allocator
def arrange(packed: Packed, alive: Bools, counts: Ints, order: Order) -> Cliques:
    """For the states marked ``alive``, given an order for the variables whose ``counts`` of them are above 1."""
    n = len(counts)
    cliques = Cliques(
        variable=np.zeros(n, np.int64),
        first_axis=np.zeros(n + 1, np.int64),
        axis=np.zeros(len(order.neighbours), np.int64),
        size=np.zeros(n, np.int64),
        start=np.zeros(n, np.int64),
        first_input=np.zeros(n + 2, np.int64),
        input=np.zeros(len(packed.weight) + n, np.int64),
        first_live=np.zeros(n + 1, np.int64),
        live=np.zeros(len(alive), np.int64),
        position=np.zeros(n, np.int64),
    )
    _arrange(packed, alive, counts, order, cliques, np.zeros(len(cliques.input), np.int64))
    return cliques


@allocator
def scratch_for(cliques: Cliques) -> Scratch:
    """Enough for the largest."""
    n_inputs, n_axes, n_columns, n_entries = _largest(cliques)
    return Scratch(
        axis_of=np.zeros(len(cliques.variable), np.int64),
        digits=np.zeros(_MOST_AXES, np.int64),
        layout=np.zeros((n_inputs, AXES + n_axes), np.int64),
        columns=np.zeros(n_columns, np.uint64),
        steady=np.zeros(n_entries, np.float64),
        tile=np.zeros(n_entries, np.float64),
    )


@kernel
def _arrange(packed: Packed, alive: Bools, counts: Ints, order: Order, cliques: Cliques, homes: Ints) -> None:
    n, n_factors, position, axis = len(counts), len(packed.weight), cliques.position, cliques.axis
    for clique in range(len(order.variables)):
        cliques.variable[clique], position[order.variables[clique]] = order.variables[clique], clique
    n_placed, n_live = len(order.variables), 0
    for variable in range(n):
        if counts[variable] == 1:
            cliques.variable[n_placed], position[variable] = variable, n_placed
            n_placed += 1
        for at in range(packed.first_state[variable], packed.first_state[variable + 1]):
            if alive[at]:
                cliques.live[n_live], n_live = at - packed.first_state[variable], n_live + 1
        cliques.first_live[variable + 1] = n_live

    n_entries = 0
    for clique in range(n):
        first = end = cliques.first_axis[clique]
        size = 1
        if clique < len(order.variables):
            for index in range(order.first_neighbour[clique], order.first_neighbour[clique + 1]):
                neighbour, at = order.neighbours[index], end
                if counts[neighbour] > 1:
                    while at > first and position[axis[at - 1]] > position[neighbour]:  # an insertion sort
                        axis[at], at = axis[at - 1], at - 1
                    axis[at], end, size = neighbour, end + 1, size * counts[neighbour]
        cliques.first_axis[clique + 1], cliques.size[clique] = end, size
        cliques.start[clique], n_entries = n_entries, n_entries + size
        homes[n_factors + clique] = position[axis[first]] if end > first else n

    # A factor or a message goes to the clique of its first variable to be eliminated. Roots' messages go past the end.
    for factor in range(n_factors):
        homes[factor] = n
        for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
            homes[factor] = min(homes[factor], position[packed.scope[end]])
    for source in range(len(homes)):
        cliques.first_input[homes[source]] += 1
    for clique in range(n + 1):
        cliques.first_input[clique + 1] += cliques.first_input[clique]
    for source in range(len(homes) - 1, -1, -1):
        cliques.first_input[homes[source]] -= 1
        cliques.input[cliques.first_input[homes[source]]] = source if source < n_factors else ~(source - n_factors)


@kernel
def _largest(cliques: Cliques) -> tuple[int, int, int, int]:
    """The most inputs and axes in a clique, and the most columns and entries that its tile needs."""
    n_inputs = n_axes = n_columns = n_entries = 0
    widest = TILE
    for variable in range(len(cliques.variable)):
        widest = max(widest, cliques.first_live[variable + 1] - cliques.first_live[variable])
    for clique in range(len(cliques.variable)):
        variable, inputs = cliques.variable[clique], cliques.first_input[clique + 1] - cliques.first_input[clique]
        columns = min(cliques.size[clique], widest)
        n_inputs, n_columns = max(n_inputs, inputs), max(n_columns, inputs * columns)
        n_axes = max(n_axes, cliques.first_axis[clique + 1] - cliques.first_axis[clique])
        count = cliques.first_live[variable + 1] - cliques.first_live[variable]
        n_entries = max(n_entries, count * (columns + WIDTH))
    return n_inputs, n_axes, n_columns, n_entries
