"""Costs of how many variables take a state, as flat arrays; and four ways to write them as small tables."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Array, Floats, Ints, starts
from graphmodels.errors import TooLargeError
from graphmodels.model.breakdown import Breakdown
from graphmodels.model.groups import checked_costs
from graphmodels.model.structured import places_by_length

_LARGEST_TABLE = 64  # entries
_MOST_COUNTER_STATES = 128
_MOST_KINKS = 4
_LONGEST_AS_PAIRS, _LARGEST_AS_PAIRS = 8, 2**24  # variables and their combinations, which `exact` must then go through


class Tallies(NamedTuple):
    """Tally t costs ``values[offset[t] + n]`` when n of its members take their states.

    Attributes:
        members: Variables, one tally after another.
        states: The index of each one's counted state.
        first: ``(T + 1,)`` where each tally starts in those.
        offset: ``(T,)``. Tallies of one length and one offset share their costs.
        values: The costs.
        factors: ``(T,)`` the factor that each is part of.
    """

    members: Ints
    states: Ints
    first: Ints
    offset: Ints
    values: Floats
    factors: Ints

    def costs(self, labels: Ints) -> Floats:
        counted = np.append(0, np.cumsum(labels[self.members] == self.states))
        return self.values[self.offset + np.diff(counted[self.first])]

    def break_down(self, parts: Breakdown) -> None:
        for scopes, states, costs, factors in self._alike():
            sizes = parts.cardinalities[scopes]
            if parts.minimising and scopes.shape[1] > 2 and _is_concave(costs):
                _add_with_switches(parts, scopes, states, costs, factors)
            elif np.log2(sizes).sum(axis=1).max() <= np.log2(_LARGEST_TABLE) or scopes.shape[1] <= 2:
                _add_full_tables(parts, scopes, states, costs, factors)
            elif parts.minimising and _suits_pairs(sizes, costs):
                _add_exclusive_pairs(parts, scopes, states, factors)
            else:
                _add_counters(parts, scopes, states, costs, factors)

    def _alike(self) -> Iterator[tuple[Ints, Ints, Floats, Ints]]:
        """Batches of tallies that have one length and one row of costs."""
        for tallies, places in places_by_length(self.first):
            offsets, by_offset = np.unique(self.offset[tallies], return_inverse=True)
            rows = self.values[offsets[:, None] + np.arange(places.shape[1] + 1)]
            numbers: dict[bytes, int] = {}  # np.unique is very slow on long rows
            by_tally = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])[by_offset]
            for content, number in numbers.items():
                chosen, costs = by_tally == number, np.frombuffer(content)
                yield self.members[places[chosen]], self.states[places[chosen]], costs, self.factors[tallies[chosen]]


def shared_rows(keys: Ints, costs_of: Callable[..., Array]) -> tuple[Ints, Floats]:
    """Offsets into costs that are made once for each distinct key. A key starts with the tally's length."""
    distinct, places = np.unique(keys, axis=0, return_inverse=True)
    rows = [costs_of(np.arange(length + 1), *rest) for length, *rest in distinct.tolist()]
    return starts(distinct[:, 0] + 1)[places.ravel()], checked_costs(np.concatenate([np.empty(0), *rows]), "costs")


def _add_full_tables(parts: Breakdown, scopes: Ints, states: Ints, costs: Floats, factors: Ints) -> None:
    shapes, by_shape = np.unique(parts.cardinalities[scopes], axis=0, return_inverse=True)
    for number, shape in enumerate(shapes):
        rows = by_shape.ravel() == number
        counted = states[rows][:1] if (states[rows] == states[rows][:1]).all() else states[rows]
        counts = (np.indices(shape)[None] == counted.reshape(*counted.shape, *[1] * len(shape))).sum(axis=1)
        parts.add(scopes[rows], costs[counts[0] if len(counted) == 1 else counts], factors[rows])


def _suits_pairs(sizes: Ints, costs: Floats) -> bool:
    """Whether the rule is "at most one", on few variables."""
    is_small = sizes.shape[1] <= _LONGEST_AS_PAIRS and sizes.prod(axis=1, dtype=float).max() <= _LARGEST_AS_PAIRS
    return bool(is_small and not costs[:2].any() and np.isinf(costs[2:]).all())


def _add_exclusive_pairs(parts: Breakdown, scopes: Ints, states: Ints, factors: Ints) -> None:
    """No two members take their states together. A factor's tallies share one table for each pair."""
    places = np.column_stack(np.triu_indices(scopes.shape[1], 1))
    pairs, forbidden = scopes[:, places].reshape(-1, 2), states[:, places].reshape(-1, 2)
    owners, sizes = factors.repeat(len(places)), parts.cardinalities[pairs]
    for shape in np.unique(sizes, axis=0):
        rows = (sizes == shape).all(axis=1)
        distinct, table_of = np.unique(np.column_stack([pairs[rows], owners[rows]]), axis=0, return_inverse=True)
        tables = np.zeros((len(distinct), *shape))
        tables[table_of.ravel(), *forbidden[rows].T] = np.inf
        parts.add(distinct[:, :2], tables[0] if (tables == tables[0]).all() else tables, distinct[:, 2])


def _add_counters(parts: Breakdown, scopes: Ints, states: Ints, costs: Floats, factors: Ints) -> None:
    """A tree of running totals. Totals that the costs cannot tell apart share a state, so parity needs only two."""
    counts_others = sum(_period_of(costs[::-1])) < sum(_period_of(costs))
    costs = costs[::-1] if counts_others else costs
    start, period = _period_of(costs)
    if start + period > _MOST_COUNTER_STATES:
        raise TooLargeError(
            f"A count over {scopes.shape[1]} variables has {start + period} totals to tell apart, past the limit of "
            f"{_MOST_COUNTER_STATES}. Let its costs level off sooner, or split it."
        )

    def reduced(totals: Ints) -> Ints:
        return np.where(totals < start, totals, start + (totals - start) % period)

    nodes = parts.indicators(scopes, states)
    worths = [np.array([1, 0] if counts_others else [0, 1])] * nodes.shape[1]  # of each node's states
    while nodes.shape[1] > 2:
        n_pairs = nodes.shape[1] // 2
        joined, new_worths = nodes[:, ::2].copy(), worths[::2]
        kinds = [(worths[2 * pair].tobytes(), worths[2 * pair + 1].tobytes()) for pair in range(n_pairs)]
        for kind in dict.fromkeys(kinds):
            pairs = np.array([pair for pair in range(n_pairs) if kinds[pair] == kind])
            totals = reduced(np.add.outer(worths[2 * pairs[0]], worths[2 * pairs[0] + 1]))
            inputs = np.stack([nodes[:, 2 * pairs], nodes[:, 2 * pairs + 1]], axis=-1).reshape(-1, 2)
            joined[:, pairs] = parts.define(inputs, totals).reshape(len(nodes), -1)
            for pair in pairs:
                new_worths[pair] = np.arange(totals.max() + 1)
        nodes, worths = joined, new_worths
    parts.add(nodes, costs[reduced(np.add.outer(*worths))], factors)


def _period_of(costs: Floats) -> tuple[int, int]:
    """From which total on, and with which period, the costs repeat."""
    options = [
        (int(np.flatnonzero(costs[:-period] != costs[period:]).max(initial=-1)) + 1, period) for period in (1, 2)
    ]
    return min(options, key=sum)


def _is_concave(costs: Floats) -> bool:
    if not np.isfinite(costs).all():
        return False
    drops = _slope_drops(costs)
    return bool((drops >= 0).all() and np.count_nonzero(drops) <= _MOST_KINKS)


def _slope_drops(costs: Floats) -> Floats:
    drops = -np.diff(costs, 2)
    return np.where(np.abs(drops) > 1e-14 * np.abs(costs).max(), drops, 0)


def _add_with_switches(parts: Breakdown, scopes: Ints, states: Ints, costs: Floats, factors: Ints) -> None:
    """A concave cost is a line plus, for each kink, the lesser of two lines. That needs only pairs, so cuts apply."""
    drops, length = _slope_drops(costs), scopes.shape[1]
    parts.add(np.empty((len(scopes), 0), np.int64), costs[0], factors)
    kinks = [(kink + 1, drops[kink], parts.switches(states[:, 0])) for kink in np.flatnonzero(drops)]
    for total, drop, switches in kinks:
        parts.add(switches[:, None], [0, drop * total], factors)
    variables, counted, rows = scopes.ravel(), states.ravel(), np.arange(len(scopes)).repeat(length)
    width = int(parts.cardinalities[variables].max()) + 1
    kinds = parts.cardinalities[variables] * width + counted
    for kind in np.unique(kinds).tolist():
        chosen, is_counted = kinds == kind, np.arange(kind // width) == kind % width
        if last_slope := costs[-1] - costs[-2]:
            parts.add(variables[chosen, None], last_slope * is_counted, factors[rows[chosen]])
        for _, drop, switches in kinks:
            pairs = np.column_stack([variables[chosen], switches[rows[chosen]]])
            parts.add(pairs, np.outer(is_counted, [drop, 0]), factors[rows[chosen]])
