"""Many small examples as a few large graphs, so that each step of learning makes few calls."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from graphmodels.arrays import Ints, starts
from graphmodels.inference.driver import solver_name
from graphmodels.inference.exact.elimination_order import find_order
from graphmodels.inference.protocol import SolverLike
from graphmodels.learning.chains import steps_of
from graphmodels.model.factors import Table, TruncatedDistance, Unary
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import Group
from graphmodels.model.linear import Linear, LinearPotts, LinearTable, LinearUnary

Examples = list[tuple[FactorGraph, list[Ints]]]  # each graph with its flat labellings

_MOST_ENTRIES = 1 << 22  # in one graph's tables, were they written out
_MOST_EXACT_WORK = 5e7
# These treat the parts of a graph as they would treat each alone. So does `auto` while it is exact.
_SEPARABLE = ("lbp", "mean_field")


def merged(examples: Examples, solver: SolverLike) -> Examples:
    """The same losses from fewer graphs, where the solver allows. A graph with several labellings is left alone."""
    if (name := solver_name(solver)) not in ("auto", "exact", *_SEPARABLE):
        return examples
    alike: dict[Hashable, Examples] = {}
    for place, (graph, labellings) in enumerate(examples):
        is_alone = graph.is_structured or len(labellings) > 1
        alike.setdefault(place if is_alone else _signature(graph), []).append((graph, labellings))
    return [each for members in alike.values() for each in _in_few_graphs(members, name not in _SEPARABLE)]


def _signature(graph: FactorGraph) -> tuple[Any, ...]:
    """What graphs must have in common for their groups to be stacked."""

    def shared_part(group: Group) -> Hashable:
        if isinstance(group, Linear):
            is_default = not any(group.coefficients.strides)  # zeros, which take no room
            return group.coefficients.shape, is_default or group.coefficients.tobytes()
        if isinstance(group, TruncatedDistance):
            return group.power, group.cap
        return group.costs.tobytes() if isinstance(group, Table) and group.shared else None

    return tuple(
        (name, type(group), graph.weights[name], group.lookup.shape, shared_part(group))
        for name, group in graph.groups.items()
    )


def _in_few_graphs(examples: Examples, must_be_exact: bool) -> Examples:
    if len(examples) == 1:
        return examples
    graph, labels = _union([graph for graph, _ in examples]), np.concatenate([each for _, (each,) in examples])
    entries = sum(len(group) * np.prod(group.lookup.shape) for group in graph.groups.values())
    if must_be_exact and steps_of(graph):
        return [(graph, [labels])]
    if entries > _MOST_ENTRIES:
        size = max(1, int(len(examples) * _MOST_ENTRIES / entries / 2))
        batches = (examples[first : first + size] for first in range(0, len(examples), size))
        return [each for batch in batches for each in _in_few_graphs(batch, must_be_exact)]
    if must_be_exact:
        order = find_order(graph.packed, graph.variables.cardinalities, _MOST_EXACT_WORK)
        if order is None or order.work > _MOST_EXACT_WORK:
            return examples
    return [(graph, [labels])]


def _union(graphs: list[FactorGraph]) -> FactorGraph:
    firsts = starts(np.array([graph.n_variables for graph in graphs]))
    groups = {}
    for name in graphs[0].groups:
        parts = [graph.groups[name] for graph in graphs]
        groups[name] = _stacked(parts)
        scopes = np.concatenate([part.scopes for part in parts])
        groups[name].scopes = scopes + firsts[:-1].repeat([len(part) for part in parts])[:, None]
    cardinalities = np.concatenate([graph.variables.cardinalities for graph in graphs])
    return FactorGraph(cardinalities, groups, graphs[0].weights)


def _stacked(parts: list[Any]) -> Group:
    """One group with the factors of all, but as yet no scopes."""
    first = parts[0]
    if isinstance(first, Linear):
        rows = [part.features for part in parts]
        features = sparse.vstack(rows, "csr") if any(map(sparse.issparse, rows)) else np.vstack(rows)
        if isinstance(first, LinearUnary):
            return LinearUnary(features, first.coefficients)
        return (LinearTable if isinstance(first, LinearTable) else LinearPotts)((), features, first.coefficients)
    weights = np.concatenate([part.weights for part in parts])
    if isinstance(first, TruncatedDistance):
        return TruncatedDistance((), weights, first.power, first.cap)
    if isinstance(first, Table) and first.shared:
        return Table((), first.costs, weights)
    costs = np.concatenate([part.raw_tables() for part in parts])
    return Table((), costs, weights) if isinstance(first, Table) else Unary(costs, weights=weights)
