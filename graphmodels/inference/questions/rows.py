"""Exact answers to small questions, for many rows of evidence, without coming back to Python between steps.

On a small part of a graph, planning in Python would take a hundred times as long as the sums themselves.
"""

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import allocating_kernel, allocator, inline, int64
from graphmodels.compiled.lanes import WIDTH
from graphmodels.inference.exact.clique_kernels import collect_cliques, distribute_cliques
from graphmodels.inference.exact.cliques import Cliques, Scratch, arrange, scratch_for
from graphmodels.inference.exact.elimination_order import LATE, Order, eliminate_greedily
from graphmodels.inference.questions.relevance import Dependencies, find_needed
from graphmodels.model.packed import Packed, n_states

_OBSERVED = 1 << 40  # stands in for a state that differs from row to row
# In table entries:
_WORTH_A_SECOND_ORDER, _MOST_WORK = 2e4, 3e7  # past that, a long search for a better order pays
_WORK_PER_CALL = 1e8


@allocating_kernel
def answer_rows(
    packed: Packed,
    dependencies: Dependencies,
    columns: Ints,
    rows: Ints,
    targets: Ints,
    extent: int,
    answers: Floats,
    free_energies: Floats,
) -> int:
    """Fill in ``(R, T, K)`` zeros with the posteriors of the distinct targets, and each row's -log Z.

    ``rows`` has the states of the variables in ``columns``, or -1. Neighbouring rows with the same gaps share a plan.
    A row that is impossible gets +inf, and one that takes too much work NaN. Returns how many rows it got through.
    """
    known, local = np.zeros(len(dependencies.clamped), np.int64), np.zeros(len(dependencies.clamped), np.int64)
    end, work = int64(0), 0.0
    while end < len(rows):
        begin, end = end, _end_of_run(rows, end)
        for variable in range(len(known)):
            known[variable], local[variable] = dependencies.clamped[variable], -1
        for column in range(len(columns)):
            if rows[begin, column] >= 0:
                known[columns[column]] = _OBSERVED
        variables, factors = find_needed(packed, dependencies, known, targets, extent)
        part = _part(packed, variables, factors, local)
        alive, counts, order = _plan(part, variables, known, len(targets))
        if order.work > _MOST_WORK:
            for row in range(begin, end):
                free_energies[row] = np.nan
            continue
        cliques = arrange(part, alive, counts, order)
        n, size = len(variables), cliques.start[-1] + cliques.size[-1] + WIDTH
        scratch, summed = scratch_for(cliques), np.ones(n, np.bool_)
        messages, posteriors, by_state = np.zeros(size), np.zeros(size), np.zeros(len(part.unary))
        earliest = int64(n)
        for target in range(len(targets)):
            earliest = min(earliest, cliques.position[target])
        is_stale = np.ones(n, np.bool_)
        for row in range(begin, end):
            if work > _WORK_PER_CALL:
                return row
            work += order.work
            for column in range(len(columns)):
                if rows[row, column] >= 0 and local[columns[column]] >= 0:
                    _observe(cliques, local[columns[column]], int64(rows[row, column]), is_stale)
            _collect_stale(part, cliques, summed, scratch, messages, is_stale)
            free_energies[row] = packed.constant + _start_at_roots(cliques, messages, posteriors, by_state)
            sums = messages, posteriors, by_state, by_state[:0]
            distribute_cliques(part, cliques, (earliest, n), (int64(0), size), local[:0], scratch, *sums)
            for target in range(len(targets)):
                for state in range(n_states(part, target)):
                    answers[row, target, state] = by_state[part.first_state[target] + state]
    return len(rows)


@inline
def _observe(cliques: Cliques, variable: int, state: int, is_stale: Bools) -> None:
    """Set an observed variable's state. If that is a change, its own clique must be worked out again."""
    is_stale[cliques.position[variable]] |= cliques.live[cliques.first_live[variable]] != state
    cliques.live[cliques.first_live[variable]] = state


@inline
def _collect_stale(
    part: Packed, cliques: Cliques, summed: Bools, scratch: Scratch, messages: Floats, is_stale: Bools
) -> None:
    """Work out again only the messages that a changed observation reaches."""
    for clique in range(len(is_stale)):
        for source in cliques.input[cliques.first_input[clique] : cliques.first_input[clique + 1]]:
            if source < 0:
                is_stale[clique] |= is_stale[~source]
                continue
            for end in range(part.first_end[source], part.first_end[source + 1]):
                other = part.scope[end]
                is_observed = cliques.first_live[other + 1] - cliques.first_live[other] == 1
                is_stale[clique] |= is_observed and is_stale[cliques.position[other]]
        if is_stale[clique]:
            collect_cliques(
                part, cliques, summed, (clique, clique + 1), (int64(0), cliques.size[clique]), scratch, messages
            )
    for clique in range(len(is_stale)):
        is_stale[clique] = False


@inline
def _end_of_run(rows: Ints, begin: int) -> int:
    for row in range(begin + 1, len(rows)):
        for column in range(rows.shape[1]):
            if (rows[row, column] < 0) != (rows[begin, column] < 0):
                return row
    return len(rows)


@allocator
def _part(packed: Packed, variables: Ints, factors: Ints, local: Ints) -> Packed:
    """Some of a graph, numbered afresh as ``local`` is made to say. Its links and ``reach`` mean nothing."""
    first_state, first_end = np.zeros(len(variables) + 1, np.int64), np.zeros(len(factors) + 1, np.int32)
    for place in range(len(variables)):
        local[variables[place]], first_state[place + 1] = place, first_state[place] + n_states(packed, variables[place])
    unary = np.zeros(first_state[-1] + WIDTH)
    for place in range(len(variables)):
        for state in range(n_states(packed, variables[place])):
            unary[first_state[place] + state] = packed.unary[packed.first_state[variables[place]] + state]

    offset, weight = np.zeros(len(factors), np.int64), np.zeros(len(factors))
    for place in range(len(factors)):
        factor = factors[place]
        offset[place], weight[place] = packed.offset[factor], packed.weight[factor]
        first_end[place + 1] = first_end[place] + packed.first_end[factor + 1] - packed.first_end[factor]
    scope, stride = np.zeros(first_end[-1], np.int32), np.zeros(first_end[-1], np.int32)
    for place in range(len(factors)):
        for end in range(first_end[place], first_end[place + 1]):
            original = packed.first_end[factors[place]] + end - first_end[place]
            scope[end], stride[end] = local[packed.scope[original]], packed.stride[original]
    unchanged = packed.reach, packed.values, packed.first_link, packed.link_end, packed.link_factor
    return Packed(first_state, unary, 0.0, 0, first_end, scope, stride, offset, weight, *unchanged)


@allocator
def _plan(part: Packed, variables: Ints, known: Ints, n_targets: int) -> tuple[Bools, Ints, Order]:
    """The states that are left, their numbers, and an order. A lone target goes last, which saves the way back."""
    n = len(variables)
    counts, alive = np.zeros(n, np.int64), np.zeros(len(part.unary), np.bool_)
    for variable in range(n):
        state = known[variables[variable]]
        counts[variable] = n_states(part, variable) if state < 0 else 1
        for digit in range(counts[variable]):
            alive[part.first_state[variable] + (state if 0 <= state < _OBSERVED else digit)] = True
    bias, gain = np.zeros(n), np.ones(n)
    bias[0] = LATE * (n_targets == 1)
    order = eliminate_greedily(part, counts, bias, gain, gain, _MOST_WORK, np.inf)
    if order.work > _WORTH_A_SECOND_ORDER:  # by the smallest clique, which often beats min-fill where states are many
        other = eliminate_greedily(part, counts, bias, np.zeros(n), gain, min(order.work, _MOST_WORK), np.inf)
        order = other if other.work < order.work else order
    return alive, counts, order


@inline
def _start_at_roots(cliques: Cliques, messages: Floats, posteriors: Floats, by_state: Floats) -> float:
    """Clear what the way back adds to. Returns the sum of the roots' messages."""
    for at in range(len(posteriors)):
        posteriors[at] = 0.0
    for at in range(len(by_state)):
        by_state[at] = 0.0
    total = 0.0
    for clique in range(len(cliques.variable)):
        if cliques.first_axis[clique] == cliques.first_axis[clique + 1]:
            total += messages[cliques.start[clique]]
            posteriors[cliques.start[clique]] = 1.0
    return total
