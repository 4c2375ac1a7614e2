"""Which variables and factors a question needs.

A conditional table sums to 1 over its child, so it can go if nothing is known or asked of that child or its
descendants. What is left may fall apart at the observed variables.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from graphmodels.arrays import Bools, Ints
from graphmodels.compiled import allocator, inline, int64, kernel
from graphmodels.inference.common.constraints import hard_factors, live_states
from graphmodels.model.expansion import expanded
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph
from graphmodels.model.packed import Packed, joining_groups

# How much to keep of the parts that the evidence cuts off from the question: none; those that could make the evidence
# impossible; or all, which log Z needs.
CONNECTED, CHECKED, WHOLE = range(3)
_RELEVANT, _KEPT = 1, 2


class Dependencies(NamedTuple):
    """What can be worked out before any question is known."""

    own_factor: Ints  # by variable: its conditional table if that has parents, or -1
    child: Ints  # by factor, or -1 if it is no conditional table
    anchors: Ints  # the variables that other factors have, which therefore never sum out
    clamped: Ints  # by variable: its one allowed state, or -1
    hard: Bools  # by factor: whether it forbids anything
    restricted: Bools  # the same for each variable's unary costs


def dependencies_of(graph: FactorGraph) -> Dependencies:
    """Of a graph of tables. They are kept with it."""
    if "dependencies" not in graph.cache:
        graph.cache["dependencies"] = _find_dependencies(graph)
    return graph.cache["dependencies"]


def _find_dependencies(graph: FactorGraph) -> Dependencies:
    packed, n = graph.packed, graph.n_variables
    n_tables, is_anchor, children = np.zeros(n, int), np.zeros(n, bool), {}
    for name, group in graph.groups.items():
        if isinstance(group, Table) and group.child_axis is not None and graph.weights[name] == 1:
            children[name] = group.scopes[:, group.child_axis]
            n_tables += np.bincount(children[name], minlength=n)
        else:
            is_anchor[group.scopes] = True
    by_group = (children.get(name, np.full(len(group), -1)) for name, group in joining_groups(graph.groups))
    child = np.concatenate([np.empty(0, int), *by_group])

    # Tables from several networks may give a variable two, or make a cycle. Those do not sum to 1.
    heads = child.repeat(np.diff(packed.first_end))
    arcs = sparse.coo_array((np.ones((heads >= 0).sum()), (packed.scope[heads >= 0], heads[heads >= 0])), (n, n))
    component = connected_components(arcs, connection="strong")[1]
    is_plain = (n_tables != 1) | (np.bincount(component)[component] > 1)
    child[is_plain[child]] = -1
    is_anchor[packed.scope[(heads >= 0) & is_plain[heads]]] = True

    own_factor = np.full(n, -1)
    own_factor[child[child >= 0]] = np.flatnonzero(child >= 0)
    alive, counts = live_states(packed)
    clamped = np.where(counts == 1, graph.variables.by_state(alive, False).argmax(axis=1), -1)
    anchors = np.flatnonzero(is_anchor | is_plain)
    return Dependencies(own_factor, child, anchors, clamped, hard_factors(packed), counts < packed.cardinalities)


def needed(graph: FactorGraph, known: Ints, targets: Ints, extent: int) -> tuple[Ints, Ints]:
    """The variables, with the targets first, and the packed factors. ``known`` has each variable's state, or -1."""
    dependencies = dependencies_of(graph)
    return find_needed(graph.packed, dependencies, np.where(known < 0, dependencies.clamped, known), targets, extent)


@allocator
def find_needed(
    packed: Packed, dependencies: Dependencies, known: Ints, targets: Ints, extent: int
) -> tuple[Ints, Ints]:
    """`needed`, for kernels too. Here ``known`` has the clamped states as well."""
    n, n_factors = len(known), len(packed.weight)
    variables, factors, stack = np.zeros(n, np.int64), np.zeros(n_factors, np.int64), np.zeros(n, np.int64)
    marks = np.zeros(n + n_factors, np.int64)
    n_variables, n_kept = _choose(packed, dependencies, known, targets, extent, marks, stack, variables, factors)
    return variables[:n_variables], factors[:n_kept]


@inline
def _add(marks: Ints, level: int, variables: Ints, count: int, variable: int) -> int:
    if marks[variable] >= level:
        return count
    marks[variable], variables[count] = level, variable
    return count + 1


@kernel
def _choose(
    packed: Packed,
    dependencies: Dependencies,
    known: Ints,
    targets: Ints,
    extent: int,
    marks: Ints,
    relevant: Ints,
    kept: Ints,
    factors: Ints,
) -> tuple[int, int]:
    """``marks`` is over the variables, and then the factors."""
    n, n_relevant, n_kept, n_factors = len(known), int64(0), int64(0), 0
    for variable in range(n):
        if known[variable] != dependencies.clamped[variable]:  # evidence
            n_relevant = _add(marks, int64(_RELEVANT), relevant, n_relevant, variable)
    for seeds in (targets, dependencies.anchors):
        for variable in seeds:
            n_relevant = _add(marks, int64(_RELEVANT), relevant, n_relevant, variable)
    done = 0
    while done < n_relevant:  # their ancestors
        factor, done = dependencies.own_factor[relevant[done]], done + 1
        if factor >= 0:
            for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
                n_relevant = _add(marks, int64(_RELEVANT), relevant, n_relevant, int64(packed.scope[end]))

    for variable in targets:
        n_kept = _add(marks, int64(_KEPT), kept, n_kept, variable)
    for variable in relevant[:n_relevant]:
        if extent == WHOLE or (extent == CHECKED and dependencies.restricted[variable]):
            n_kept = _add(marks, int64(_KEPT), kept, n_kept, variable)
    for factor in range(len(packed.weight)):
        if extent == WHOLE or (extent == CHECKED and dependencies.hard[factor]):
            if dependencies.child[factor] < 0 or marks[dependencies.child[factor]]:
                marks[n + factor], factors[n_factors], n_factors = _KEPT, factor, n_factors + 1

    variables_done = factors_done = 0
    while variables_done < n_kept or factors_done < n_factors:  # all that unobserved variables join to those
        if factors_done < n_factors:
            factor, factors_done = factors[factors_done], factors_done + 1
            for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
                n_kept = _add(marks, int64(_KEPT), kept, n_kept, int64(packed.scope[end]))
            continue
        variable, variables_done = kept[variables_done], variables_done + 1
        if known[variable] >= 0:
            continue
        for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
            factor = int64(packed.link_factor[link])
            if not marks[n + factor] and (dependencies.child[factor] < 0 or marks[dependencies.child[factor]]):
                marks[n + factor], factors[n_factors], n_factors = _KEPT, factor, n_factors + 1
    return n_kept, n_factors


def needed_graph(graph: FactorGraph, known: Ints, targets: Ints, extent: int) -> FactorGraph:
    """The graph with the evidence, and only the factors that are needed. Other variables have one state left."""
    tables = expanded(graph)
    padded = np.pad(known, (0, tables.n_variables - len(known)), constant_values=-1)
    variables, factors = needed(
        tables, padded, targets, WHOLE if graph.is_structured else extent
    )  # as none can be split
    has_variable, has_factor = np.zeros(tables.n_variables, bool), np.zeros(len(tables.packed.weight), bool)
    has_variable[variables] = has_factor[factors] = True
    rows = {name: np.asarray(has_variable[group.scopes].all(axis=1)) for name, group in tables.groups.items()}
    first = 0
    for name, group in joining_groups(tables.groups):
        rows[name], first = has_factor[first : first + len(group)], first + len(group)
    groups = {name: group for name, group in graph.groups.items() if name not in rows}
    groups |= {name: group.subset(rows[name]) for name, group in graph.groups.items() if np.any(rows.get(name, False))}
    part = FactorGraph(graph.variables, groups, {name: graph.weights[name] for name in groups})
    return part.condition(np.where(has_variable[: len(known)], known, 0))
