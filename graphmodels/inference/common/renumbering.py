"""A large graph whose neighbours have unrelated numbers, with its variables and factors in an order that suits caches.

The order is breadth first. Where even that leaves neighbours far apart, as in a random graph, it is colour by colour.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Ints
from graphmodels.inference.common.schedule import colours_of, is_scattered
from graphmodels.inference.exact.elimination_order import breadth_first
from graphmodels.model.graph import FactorGraph
from graphmodels.model.packed import Packed, joining_groups
from graphmodels.model.variables import Variables

_FEWEST_VARIABLES = 30_000  # fewer fit in a cache in any order


class Renumbered(NamedTuple):
    """The new graph; the old number of each of its variables, and the reverse; and its factors' old rows, by group."""

    graph: FactorGraph
    old: Ints
    new: Ints
    old_rows: dict[str, Ints]

    def factors_as_before(self, name: str, values: Array) -> Array:
        """Values by factor, in the old order."""
        return values[np.argsort(self.old_rows[name])] if name in self.old_rows else values


class _Plan(NamedTuple):
    """What graphs with the same wiring can share."""

    old: Ints
    new: Ints
    old_rows: list[Ints]  # for each group that joins variables
    wiring_cache: dict[str, Any]  # the new graphs'


class _Variables(Variables):
    """Errors still name variables as the user does."""

    def __init__(self, original: Variables, old: Ints) -> None:
        self._original, self._old = original, old
        super().__init__(original.cardinalities[old])

    def name(self, index: int) -> Hashable:
        return self._original.name(int(self._old[index]))


def renumbered(graph: FactorGraph) -> Renumbered | None:
    """None if the graph is well enough as it is."""
    if graph.n_variables < _FEWEST_VARIABLES or graph.is_structured:
        return None
    if "renumbered" not in graph.cache:
        if "renumbering" not in graph.wiring_cache:
            graph.wiring_cache["renumbering"] = _plan(graph)
        plan = graph.wiring_cache["renumbering"]
        graph.cache["renumbered"] = None if plan is None else _apply(graph, *plan)
    return graph.cache["renumbered"]


def _plan(graph: FactorGraph) -> _Plan | None:
    packed, numbers = graph.packed, np.arange(graph.n_variables, dtype=np.int32)
    if not is_scattered(packed, numbers):
        return None
    old, new = _from_the_far_side(packed), np.empty_like(numbers)
    new[old] = numbers
    if is_scattered(packed, new):
        old = np.argsort(colours_of(packed), kind="stable")
        new[old] = numbers
    rows = [np.argsort(new[group.scopes].min(axis=1), kind="stable") for _, group in joining_groups(graph.groups)]
    return _Plan(old, new, list(rows), wiring_cache={})


def _from_the_far_side(packed: Packed) -> Ints:
    everything = np.ones(packed.n_variables, bool)
    return breadth_first(packed, everything, int(breadth_first(packed, everything, 0)[0][-1]))[0]


def _apply(graph: FactorGraph, old: Ints, new: Ints, rows: list[Ints], wiring_cache: dict[str, Any]) -> Renumbered:
    old_rows = dict(zip((name for name, _ in joining_groups(graph.groups)), rows))
    groups = {
        name: (group.subset(old_rows[name]) if name in old_rows else group).renumbered(new)
        for name, group in graph.groups.items()
    }
    result = FactorGraph(_Variables(graph.variables, old), groups, graph.weights)
    result.wiring_cache = wiring_cache
    result.cache["renumbered"] = None  # a random graph is still scattered, but can get no better
    return Renumbered(result, old, new, old_rows)
