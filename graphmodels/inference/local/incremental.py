"""Annealing sweeps that keep each variable's local costs up to date, so that a visit with no move is almost free."""

from collections.abc import Callable

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import kernel, lanes, uint64
from graphmodels.compiled.lanes import WIDTH
from graphmodels.inference.common.factor_kernels import add_given, drawn
from graphmodels.inference.local.single_site import all_local_costs, resample, sweeps_per_iteration
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed, n_states

Sweeper = Callable[[Floats], None]  # makes one sweep at each temperature

_WIDEST_RANGE = 1e9  # of a cost over the temperature: past it, sums that are kept would drift by rounding
_DENSE = 0.25  # the share of all pairs past which a row of couplings is read whole
_DENSE_BATCH = 100  # sweeps, which there cost far less than working out the energy
_POOL = 1 << 14


def sweeper(run: Run, labels: Ints, coldest: float) -> tuple[Sweeper, int]:
    """What changes ``labels`` in place, and how many of its sweeps take about a millisecond."""
    packed, batch = run.packed, sweeps_per_iteration(run)
    largest = (
        np.abs(packed.values).max() * np.abs(packed.weight).max(initial=0) if packed.values.max() < np.inf else np.inf
    )
    if largest < _WIDEST_RANGE * coldest and packed.is_pairwise and (packed.cardinalities == 2).all():
        return _flipper(run, labels), max(10 * batch, _DENSE_BATCH * _is_dense(packed))
    # A hard constraint cannot be taken off a sum again, and a large grid gains more from threads.
    if largest >= _WIDEST_RANGE * coldest or run.schedule.has_strips:
        return lambda temperatures: resample(run, labels, temperatures), batch
    costs = all_local_costs(run.graph, packed, labels)
    scratch = np.zeros((2, costs.shape[1]))

    def sweep(temperatures: Floats) -> None:
        _redraw(packed, labels, costs, temperatures, run.rng.integers(1 << 62, size=len(temperatures)), scratch)

    return sweep, batch


def _is_dense(packed: Packed) -> bool:
    return len(packed.scope) > _DENSE * packed.n_variables**2


def _flipper(run: Run, labels: Ints) -> Sweeper:
    """Metropolis flips of binary variables."""
    packed, n = run.packed, len(labels)
    costs = all_local_costs(run.graph, packed, labels)
    fields = costs[:, 1] - costs[:, 0]
    at, (a, b) = packed.offset, packed.stride.reshape(-1, 2).T
    values = packed.values
    couplings = (packed.weight * (values[at + a + b] - values[at + a] - values[at + b] + values[at]))[
        packed.link_factor
    ]
    first, neighbours = packed.first_link.astype(np.uint32), packed.scope[packed.link_end ^ 1].astype(np.uint32)
    if _is_dense(packed):
        rows = np.repeat(np.arange(n), np.diff(packed.first_link))
        couplings, neighbours = np.bincount(rows * n + neighbours, couplings, n * n), neighbours[:0]
    thresholds = run.rng.standard_exponential(n + _POOL)

    def sweep(temperatures: Floats) -> None:
        # Each sweep reads the pool of random numbers from another place, which is far quicker than drawing them.
        starts = run.rng.integers(_POOL, size=len(temperatures))
        _flip(labels, fields, first, neighbours, couplings, temperatures, thresholds, starts)

    return sweep


@kernel
def _flip(
    labels: Ints,
    fields: Floats,
    first: Ints,
    neighbours: Ints,
    couplings: Floats,
    temperatures: Floats,
    thresholds: Floats,
    starts: Ints,
) -> None:
    """``fields`` has what state 1 costs more than state 0. With no ``neighbours``, the couplings are a full matrix."""
    n = len(labels)
    for sweep in range(len(temperatures)):
        temperature, start = temperatures[sweep], starts[sweep]
        for variable in range(n):
            sign = 1.0 - 2.0 * labels[variable]
            if sign * fields[variable] < temperature * thresholds[uint64(start + variable)]:
                labels[variable] ^= 1
                if len(neighbours):
                    for link in range(first[variable], first[variable + 1]):
                        fields[neighbours[link]] += sign * couplings[link]
                elif len(couplings):
                    row = couplings[variable * n : (variable + 1) * n]
                    for other in range(n):
                        fields[other] += sign * row[other]


@kernel
def _redraw(packed: Packed, labels: Ints, costs: Floats, temperatures: Floats, seeds: Ints, scratch: Floats) -> None:
    own, before = scratch[0], scratch[1]
    for sweep in range(len(temperatures)):
        for variable in range(len(labels)):
            count, old = n_states(packed, variable), labels[variable]
            for state in range(0, count, WIDTH):
                lanes.store(own, state, lanes.load(costs[variable], state))
            new = drawn(own, count, temperatures[sweep], seeds[sweep], variable)
            if new == old:
                continue
            for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
                factor = packed.link_factor[link]
                for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
                    if end != packed.link_end[link]:
                        theirs, width = costs[packed.scope[end]], n_states(packed, packed.scope[end])
                        for state in range(0, width, WIDTH):
                            lanes.store(before, state, lanes.full(0.0))
                        labels[variable] = old
                        add_given(packed, factor, end, labels, width, before)
                        labels[variable] = new
                        add_given(packed, factor, end, labels, width, theirs)
                        for state in range(0, width, WIDTH):
                            lanes.store(theirs, state, lanes.load(theirs, state) - lanes.load(before, state))
            labels[variable] = new
