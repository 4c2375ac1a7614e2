"""Updating one variable at a time given the rest: the step behind ICM, annealing and Gibbs sampling."""

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import inline, int64, kernel, lanes
from graphmodels.compiled.lanes import WIDTH
from graphmodels.inference.common import hidden
from graphmodels.inference.common.factor_kernels import add_given, cheapest, drawn
from graphmodels.inference.run import Run
from graphmodels.model.graph import FactorGraph
from graphmodels.model.packed import Packed, n_states


def descend(run: Run, labels: Ints, stale: Bools) -> int:
    """One sweep that moves each ``stale`` variable (a neighbour has changed) to its cheapest state. Counts moves."""
    if (dependants := hidden.dependants_of(run.graph)) is not None:
        return hidden.sweep(run.packed, dependants, hidden.complete(run.graph, labels), 0.0, 0, _scratch(run))[0]
    return sum(run.sweep(lambda variables: _descend(run.packed, labels, stale, variables, _scratch(run))))


def resample(run: Run, labels: Ints, temperatures: Floats, record: Ints | None = None) -> None:
    """One sweep at each temperature, drawing every variable. Row i of ``record`` gets sweep i's labels."""
    seeds = run.rng.integers(1 << 62, size=len(temperatures))
    record = np.empty((0, len(labels)), np.int32) if record is None else record
    if (dependants := hidden.dependants_of(run.graph)) is not None:
        hidden.complete(run.graph, labels)
        for number, (temperature, seed) in enumerate(zip(temperatures.tolist(), seeds.tolist())):
            hidden.sweep(run.packed, dependants, labels, temperature, seed, _scratch(run))
            record[number : number + 1] = labels
        return

    def visit(variables: Ints) -> None:
        _resample(run.packed, labels, variables, temperatures[part], seeds[part], record[part], _scratch(run))

    at_once = len(temperatures) if run.schedule.phases == [[(0, len(labels))]] else 1
    for first in range(0, len(temperatures), at_once):
        part = slice(first, first + at_once)
        run.sweep(visit)


def sweep_size(run: Run) -> int:
    """The states and factor ends that one sweep reads: a measure of work."""
    return len(run.packed.scope) + len(run.packed.unary)


def sweeps_per_iteration(run: Run) -> int:
    """How many sweeps to make between looks at the clock: about a millisecond's worth."""
    return max(1, 50_000 // sweep_size(run))


def typical_gap(run: Run, labels: Ints) -> float:
    """The mean gap between a variable's two cheapest states under ``labels``: a scale for temperatures."""
    if (dependants := hidden.dependants_of(run.graph)) is not None:
        copy = hidden.complete(run.graph, labels.copy())
        return hidden.sweep(run.packed, dependants, copy, 0.0, 0, _scratch(run))[1] or 1.0
    return _mean_gap(run.packed, labels, _scratch(run)) or 1.0


def all_local_costs(graph: FactorGraph, packed: Packed, labels: Ints) -> Floats:
    """A padded row for each variable, with what its states would cost given the others. Hidden totals follow it."""
    costs = np.zeros((len(labels), lanes.padded(graph.variables.most_states)))
    if (dependants := hidden.dependants_of(graph)) is not None:
        hidden.fill_local_costs(packed, dependants, labels, costs)
    else:
        _fill_local_costs(packed, labels, costs)
    return costs


def _scratch(run: Run) -> Floats:
    return np.zeros(lanes.padded(run.graph.variables.most_states) + 2 * WIDTH)[WIDTH:]  # on its own cache lines


@inline
def local_costs(packed: Packed, variable: int, labels: Ints, costs: Floats) -> int:
    """What each state of a variable would cost, given the others. Returns the number of states."""
    count = n_states(packed, variable)
    for state in range(0, count, WIDTH):
        lanes.store(costs, state, lanes.load(packed.unary, packed.first_state[variable] + state))
    for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
        add_given(packed, packed.link_factor[link], packed.link_end[link], labels, count, costs)
    return count


@kernel
def _fill_local_costs(packed: Packed, labels: Ints, costs: Floats) -> None:
    for variable in range(len(labels)):
        local_costs(packed, variable, labels, costs[variable])


@kernel
def _descend(packed: Packed, labels: Ints, stale: Bools, variables: Ints, costs: Floats) -> int:
    moved = 0
    for variable in variables:
        if not stale[variable]:
            continue
        best = cheapest(costs, local_costs(packed, variable, labels, costs), int64(labels[variable]))
        if best != labels[variable]:
            labels[variable] = best
            moved += 1
            for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
                factor = packed.link_factor[link]
                for other in range(packed.first_end[factor], packed.first_end[factor + 1]):
                    stale[packed.scope[other]] = True
        stale[variable] = False
    return moved


@kernel
def _resample(
    packed: Packed,
    labels: Ints,
    variables: Ints,
    temperatures: Floats,
    seeds: Ints,
    record: Ints,
    costs: Floats,
) -> None:
    for sweep in range(len(temperatures)):
        for variable in variables:
            count = local_costs(packed, variable, labels, costs)
            labels[variable] = drawn(costs, count, temperatures[sweep], seeds[sweep], variable)
            if len(record):
                record[sweep, variable] = labels[variable]


@kernel
def _mean_gap(packed: Packed, labels: Ints, costs: Floats) -> float:
    gaps, counted = 0.0, 0
    for variable in range(0, len(labels), 1 + len(labels) // 4096):
        count = local_costs(packed, variable, labels, costs)
        best = cheapest(costs, count, int64(0))
        least, costs[best] = costs[best], np.inf
        runner_up = costs[cheapest(costs, count, best)]
        if runner_up < np.inf:
            gaps, counted = gaps + runner_up - least, counted + 1
    return gaps / counted if counted else 0.0
