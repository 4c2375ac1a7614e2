"""Between groups of factors and the one-table-a-factor view that other tools take."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphmodels.arrays import Array, Floats
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph


def group_by_shape(factors: Iterable[tuple[Sequence[Any], Array]]) -> dict[str, Table]:
    """``(scope, costs)`` pairs as one `Table` for each shape, with names such as ``tables_2x3``."""
    alike = defaultdict(list)
    for scope, costs in factors:
        alike[costs.shape].append((scope, costs))
    return {table_name(shape): Table(*zip(*members)) for shape, members in alike.items()}


def table_name(shape: tuple[int, ...]) -> str:
    """The name of the group that holds the imported tables of one shape."""
    return "tables_" + "x".join(map(str, shape)) if shape else "constants"


def merged_tables(graph: FactorGraph) -> dict[tuple[int, ...], Floats]:
    """The sum of the weighted costs over each set of variables, keyed by their sorted indices.

    Every variable has an entry of its own, and so has the empty scope.
    """
    counts = graph.variables.cardinalities
    merged: dict[tuple[int, ...], Floats] = {(): np.zeros(())}
    merged |= {(variable,): np.zeros(count) for variable, count in enumerate(counts)}
    for name, group in graph.groups.items():
        for scope, costs in zip(group.scopes, group.tables(graph.weights[name])):
            key = tuple(sorted(scope.tolist()))
            merged[key] = merged.get(key, 0) + costs[tuple(map(slice, counts[scope]))].transpose(np.argsort(scope))
    return merged
