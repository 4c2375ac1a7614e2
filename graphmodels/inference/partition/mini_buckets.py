"""An upper bound on log Z by weighted mini-bucket elimination, with one pass of moment matching."""

import math
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats
from graphmodels.inference.common.constraints import live_states
from graphmodels.inference.exact.elimination_order import greedy_order
from graphmodels.inference.run import Run
from graphmodels.model.factor_lists import merged_tables

_HOPELESS = 1e100  # entries: past this, the search for an order ends and the variables keep their own


class _Potential(NamedTuple):
    scope: tuple[int, ...]  # rising places in the order of elimination
    logs: Floats

    def spread_over(self, scope: tuple[int, ...]) -> Floats:
        return np.expand_dims(self.logs, [axis for axis, place in enumerate(scope) if place not in self.scope])


def upper_bound(run: Run, max_table: int) -> tuple[float, bool]:
    """The bound, and whether it is exact because no bucket had to be split."""
    packed, (alive, counts) = run.packed, live_states(run.packed)
    found = greedy_order(packed, counts, np.zeros(len(counts)), np.ones(len(counts)), _HOPELESS)
    order = np.flatnonzero(counts > 1) if found is None else found.variables
    places, sizes = dict(zip(order.tolist(), range(len(order)))), counts[order].tolist()
    states = [np.flatnonzero(each) for each in np.split(alive, packed.first_state[1:-1])]
    buckets: list[list[_Potential]] = [[] for _ in range(len(order) + 1)]  # the last holds the constants

    def store(potential: _Potential) -> None:
        buckets[potential.scope[0] if potential.scope else -1].append(potential)

    for scope, costs in merged_tables(run.graph).items():
        free = [places[variable] for variable in scope if variable in places]
        logs = -np.asarray(costs)[np.ix_(*(states[variable] for variable in scope))]
        store(
            _Potential(tuple(sorted(free)), logs.reshape([sizes[place] for place in free]).transpose(np.argsort(free)))
        )
    is_exact = True
    for place in range(len(order)):
        parts, buckets[place] = _mini_buckets(buckets[place], sizes, max_table), []
        is_exact &= len(parts) == 1
        for scope, logs in _matched(parts) if len(parts) > 1 else parts:  # by Hölder's inequality, with equal weights
            store(_Potential(scope[1:], _log_sum(len(parts) * logs, (0,)) / len(parts)))
    return float(sum(each.logs for each in buckets[-1])), is_exact


def _mini_buckets(potentials: list[_Potential], sizes: list[int], max_table: int) -> list[_Potential]:
    """The largest first, each potential joins the first part that has room for it."""
    parts: list[_Potential] = []
    for new in sorted(potentials, key=lambda each: -each.logs.size):
        for number, part in enumerate(parts):
            scope = tuple(sorted({*part.scope, *new.scope}))
            if math.prod(sizes[place] for place in scope) <= max(max_table, part.logs.size):
                parts[number] = _Potential(scope, part.spread_over(scope) + new.spread_over(scope))
                break
        else:
            parts.append(new)
    return parts


def _matched(parts: list[_Potential]) -> list[_Potential]:
    """The same product, shared out so that the parts agree about the variables that they all have."""
    shared = tuple(place for place in parts[0].scope if all(place in part.scope for part in parts))
    others = [tuple(axis for axis, place in enumerate(part.scope) if place not in shared) for part in parts]
    marginals = [_log_sum(len(parts) * part.logs, axes) / len(parts) for part, axes in zip(parts, others)]
    mean = np.mean(marginals, axis=0)
    shifts = (_Potential(shared, mean - np.where(np.isinf(own), 0, own)) for own in marginals)
    return [_Potential(part.scope, part.logs + shift.spread_over(part.scope)) for part, shift in zip(parts, shifts)]


def _log_sum(logs: Floats, axes: tuple[int, ...]) -> Floats:
    top = logs.max(axis=axes, keepdims=True)
    top = np.where(np.isinf(top), 0, top)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axes)) + top.squeeze(axes)
