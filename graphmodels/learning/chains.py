"""The forward-backward algorithm, for the commonest CRF: chains whose steps share a few tables.

A shared table's exponentials are taken once, so each step is a small matrix product.
"""

import math

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import inline, kernel, lanes
from graphmodels.compiled.lanes import WIDTH
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph

_WIDEST_RANGE = 200.0  # of a table's costs. Within it, a probability that underflows can never come to matter


def steps_of(graph: FactorGraph) -> tuple[list[str], Ints] | None:
    """The groups of pairs, and which of them joins each variable to the next, or -1. None for any other graph."""
    names = [name for name, group in graph.groups.items() if group.arity != 1]
    table_after = np.full(graph.n_variables, -1, np.int32)
    for number, name in enumerate(names):
        group = graph.groups[name]
        if not (isinstance(group, Table) and group.shared and group.arity == 2 and graph.variables.uniform):
            return None
        if (group.scopes[:, 1] - group.scopes[:, 0] != 1).any() or (group.weights != 1).any():
            return None
        table_after[group.scopes[:, 0]] = number
    is_simple = np.count_nonzero(table_after >= 0) == sum(len(graph.groups[name]) for name in names)
    return (names, table_after) if is_simple and graph.variables.uniform else None


def chain_gradients(graph: FactorGraph) -> tuple[float, Floats, dict[str, Floats]] | None:
    """``-log Z``, ``(n, K)`` marginals, and how often each entry of each table is used. None if it does not apply."""
    if (steps := steps_of(graph)) is None:
        return None
    (names, table_after), n, count = steps, graph.n_variables, graph.variables.most_states
    width, packed = lanes.padded(count), graph.packed
    forwards, backwards, pairs = np.zeros((3, len(names), count, width))
    energy = 0.0
    for number, name in enumerate(names):
        costs = graph.groups[name].lookup.values.reshape(count, count)
        if costs.max() == np.inf or np.ptp(costs := graph.weights[name] * costs) > _WIDEST_RANGE:
            return None
        energy += len(graph.groups[name]) * costs.min()
        forwards[number, :, :count] = np.exp(costs.min() - costs)
        backwards[number, :, :count] = forwards[number, :, :count].T
    beliefs, heard = np.empty((2, n, width))
    energy += _forward(packed.unary, forwards, table_after, count, beliefs, heard)
    if not math.isfinite(energy):
        return None
    _backward(backwards, table_after, beliefs, heard, pairs)
    used = (pairs * forwards)[..., :count]
    return energy, beliefs[:, :count], {name: each.ravel() for name, each in zip(names, used)}


@inline
def _times_table(row: Floats, table: Floats, at: int) -> lanes.Lanes:
    total = lanes.full(0.0)
    for state in range(len(table)):
        total = total + row[state] * lanes.load(table[state], at)
    return total


@kernel
def _forward(unary: Floats, tables: Floats, table_after: Ints, count: int, beliefs: Floats, heard: Floats) -> float:
    """Each variable's distribution given those up to it, and the message that it heard. Returns -log Z."""
    energy, width = 0.0, beliefs.shape[1]
    for variable in range(len(beliefs)):
        belief, least, mass = beliefs[variable], np.inf, 0.0
        for state in range(width):
            belief[state] = unary[variable * count + state] if state < count else np.inf
            least = min(least, belief[state])
        for at in range(0, width, WIDTH):
            weights = lanes.exp(least - lanes.load(belief, at))
            if variable and table_after[variable - 1] >= 0:
                message = _times_table(beliefs[variable - 1], tables[table_after[variable - 1]], at)
                lanes.store(heard[variable], at, message)
                weights = weights * message
            lanes.store(belief, at, weights)
            mass += lanes.total(weights)
        for at in range(0, width, WIDTH):
            lanes.store(belief, at, lanes.load(belief, at) * (1 / mass))
        energy += least - math.log(mass)
    return energy


@kernel
def _backward(transposed: Floats, table_after: Ints, beliefs: Floats, heard: Floats, pairs: Floats) -> None:
    """Turn the beliefs into marginals. ``pairs`` sums each step's marginals, but for the table's own factor."""
    width = beliefs.shape[1]
    for variable in range(len(beliefs) - 2, -1, -1):
        table, belief, ratios = table_after[variable], beliefs[variable], heard[variable + 1]
        if table < 0:
            continue
        for at in range(0, width, WIDTH):
            message = lanes.load(ratios, at)
            ratio = lanes.where_below(0.0, message, lanes.load(beliefs[variable + 1], at) / message, 0.0)
            lanes.store(ratios, at, ratio)
            for state in range(pairs.shape[1]):
                lanes.store(pairs[table, state], at, lanes.load(pairs[table, state], at) + belief[state] * ratio)
        for at in range(0, width, WIDTH):
            lanes.store(belief, at, lanes.load(belief, at) * _times_table(ratios, transposed[table], at))
