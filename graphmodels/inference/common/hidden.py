"""Keeping the hidden variables of structured factors in step with the graph's own.

A hidden variable that others define can never change alone, so a local move also changes all that follow from it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import inline, int64, kernel, subroutine
from graphmodels.inference.common.factor_kernels import cheapest, drawn
from graphmodels.model.expansion import Expanded
from graphmodels.model.graph import FactorGraph
from graphmodels.model.packed import Packed, entry, n_states, weigh


class Dependants(NamedTuple):
    """For each variable: the hidden ones that follow from it, in order; and the factors whose cost may then change."""

    free: Ints  # the variables that nothing defines
    defined_by: Ints
    first_hidden: Ints
    hidden: Ints
    first_factor: Ints
    factor: Ints


def complete(graph: FactorGraph, labels: Ints) -> Ints:
    """Give the hidden variables, in place, the states that go with the others'."""
    if isinstance(graph, Expanded) and graph.has_hidden:
        _complete(graph.packed, graph.defined_by, graph.switches, labels)
    return labels


def dependants_of(graph: FactorGraph) -> Dependants | None:
    """None unless some variables are defined by others."""
    if not isinstance(graph, Expanded) or graph.defined_by.max() < 0:
        return None
    if "dependants" not in graph.wiring_cache:
        graph.wiring_cache["dependants"] = _find_dependants(graph.packed, graph.defined_by)
    return graph.wiring_cache["dependants"]


def _find_dependants(packed: Packed, defined_by: Ints) -> Dependants:
    n, n_factors, defined = packed.n_variables, len(packed.weight), np.flatnonzero(defined_by >= 0)
    touches = sparse.csr_array(
        (np.ones(len(packed.link_factor), bool), packed.link_factor, packed.first_link), (n, n_factors)
    )
    defines = sparse.csr_array((np.ones(len(defined), bool), (defined_by[defined], defined)), (n_factors, n))
    feeds = sparse.triu(touches @ defines, 1, "csr")
    own = sparse.diags_array(defined_by < 0, dtype=bool, format="csr")
    follows = step = own @ feeds
    while step.nnz:
        follows = follows + (step := step @ feeds)
    has_costs = np.ones(n_factors, bool)
    has_costs[defined_by[defined]] = False
    factors = (own + follows) @ touches @ sparse.diags_array(has_costs, dtype=bool)
    for matrix in (follows, factors):
        matrix.eliminate_zeros()
        matrix.sort_indices()
    arrays = (
        np.flatnonzero(defined_by < 0),
        defined_by,
        follows.indptr,
        follows.indices,
        factors.indptr,
        factors.indices,
    )
    return Dependants(*(array.astype(np.int64) for array in arrays))


@inline
def _follow(packed: Packed, factor: int, variable: int, labels: Ints) -> None:
    """The defined variable is its factor's last, and takes the one state that is allowed."""
    labels[variable] = 0
    at = entry(packed, factor, labels)
    while packed.values[at + labels[variable]] == np.inf:
        labels[variable] += 1


@kernel
def _complete(packed: Packed, defined_by: Ints, switches: Ints, labels: Ints) -> None:
    for variable in range(len(labels)):
        if defined_by[variable] >= 0:
            _follow(packed, int64(defined_by[variable]), variable, labels)
    for switch in switches:
        gain = 0.0
        for state in range(2):
            labels[switch], cost = state, packed.unary[packed.first_state[switch] + state]
            for link in range(packed.first_link[switch], packed.first_link[switch + 1]):
                factor = packed.link_factor[link]
                cost += weigh(packed.values[entry(packed, factor, labels)], packed.weight[factor])
            gain = cost - gain
        labels[switch] = not gain >= 0


@subroutine
def _move(packed: Packed, dependants: Dependants, variable: int, state: int, labels: Ints) -> float:
    """Set a variable and all that follows from it. Returns the cost of all that this touches."""
    labels[variable] = state
    cost = packed.unary[packed.first_state[variable] + state]
    for at in range(dependants.first_hidden[variable], dependants.first_hidden[variable + 1]):
        hidden = dependants.hidden[at]
        _follow(packed, dependants.defined_by[hidden], hidden, labels)
        cost += packed.unary[packed.first_state[hidden] + labels[hidden]]
    for at in range(dependants.first_factor[variable], dependants.first_factor[variable + 1]):
        factor = dependants.factor[at]
        cost += weigh(packed.values[entry(packed, factor, labels)], packed.weight[factor])
    return cost


@kernel
def fill_local_costs(packed: Packed, dependants: Dependants, labels: Ints, costs: Floats) -> None:
    """What each state of each free variable would cost, given the others."""
    for variable in dependants.free:
        before = int64(labels[variable])
        for state in range(n_states(packed, variable)):
            costs[variable, state] = _move(packed, dependants, variable, state, labels)
        _move(packed, dependants, variable, before, labels)


@kernel
def sweep(
    packed: Packed, dependants: Dependants, labels: Ints, temperature: float, seed: int, costs: Floats
) -> tuple[int, float]:
    """Draw each free variable or, at temperature 0, give it its cheapest state.

    Returns the number of moves, and the mean gap between a variable's two cheapest states.
    """
    moved, gaps, n_gaps = 0, 0.0, 0
    for variable in dependants.free:
        before, count = int64(labels[variable]), n_states(packed, variable)
        least = runner_up = np.inf
        for state in range(count):
            cost = costs[state] = _move(packed, dependants, variable, state, labels)
            least, runner_up = min(least, cost), min(runner_up, max(least, cost))
        if runner_up < np.inf:
            gaps, n_gaps = gaps + runner_up - least, n_gaps + 1
        after = drawn(costs, count, temperature, seed, variable) if temperature else cheapest(costs, count, before)
        _move(packed, dependants, variable, int64(after), labels)
        moved += after != before
    return moved, gaps / max(n_gaps, 1)
