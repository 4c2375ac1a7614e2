"""A graph with its structured factors written out as tables, which is all that solvers and other tools know."""

import numpy as np

from graphmodels.arrays import Ints
from graphmodels.model.breakdown import Breakdown
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import Group
from graphmodels.model.packed import joining_groups
from graphmodels.model.structured import Structured


class Expanded(FactorGraph):
    """The graph's own variables come first, then the hidden ones, each after those that define it.

    Attributes:
        defined_by: For each variable, the packed factor whose last variable it is and which fixes its state; or -1.
        switches: The hidden variables that take whichever state costs less.
        switch_states: For each, the label that turns it on.
        pieces: For each structured group, the groups of tables that it became, with the factor of each table.
        has_hidden: Whether any variables were added.
    """

    defined_by: Ints
    switches: Ints
    switch_states: Ints
    pieces: dict[str, list[tuple[str, Ints]]]
    has_hidden: bool


def expanded(graph: FactorGraph, minimising: bool = False) -> FactorGraph:
    """A graph of tables with the same distribution over the given variables; or if ``minimising``, the same optima."""
    if not graph.is_structured:
        return graph
    if (key := ("expansion", minimising)) not in graph.cache:
        graph.cache[key] = _expand(graph, minimising)
    return graph.cache[key]


def _expand(graph: FactorGraph, minimising: bool) -> FactorGraph:
    parts = Breakdown(graph.variables.cardinalities)
    groups: dict[str, Group] = {
        name: group for name, group in graph.groups.items() if not isinstance(group, Structured)
    }
    weights = {name: graph.weights[name] for name in groups}

    def add(title: str, table: Table, scopes: Ints) -> str:
        name = graph.free_name(f"{title} ({len(groups)})")
        table.scopes, groups[name] = scopes, table
        return name

    pieces = {}
    for name, group in graph.groups.items():
        if isinstance(group, Structured):
            scales, known = graph.weights[name] * group.weights, len(parts.pieces)
            parts.minimising = minimising and bool((scales >= 0).all())  # a negative weight would turn a switch round
            group.break_down(parts)
            pieces[name] = [
                (add(name, Table((), costs, scales[factors]), scopes), factors)
                for scopes, costs, factors in parts.pieces[known:]
            ]
    defining = {}
    for inputs, values, outputs in parts.definitions:
        costs = np.where(values[..., None] == np.arange(values.max() + 1), 0, np.inf)
        defining[add("hidden", Table((), costs), np.column_stack([inputs, outputs]))] = outputs

    hidden = parts.cardinalities[graph.n_variables :].tolist()
    added = (
        hidden if graph.variables.names is None else {f"_hidden_{place}": count for place, count in enumerate(hidden)}
    )
    result = Expanded(graph.variables.extended(added) if hidden else graph.variables, groups, weights)
    result.pieces, result.has_hidden = pieces, bool(hidden)
    result.defined_by, factor = np.full(result.n_variables, -1, np.int32), 0
    for name, group in joining_groups(result.groups):
        if name in defining:
            result.defined_by[defining[name]] = factor + np.arange(len(group))
        factor += len(group)
    result.switches, result.switch_states = np.hstack([np.empty((2, 0), np.int64), *parts.switch_states])
    return result
