"""Swendsen and Wang's (1987) cluster moves, which let sampling of a Potts model mix near a critical point."""

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import inline, int64, kernel
from graphmodels.compiled.lanes import padded
from graphmodels.compiled.random import uniform
from graphmodels.inference.common.factor_kernels import drawn
from graphmodels.inference.local.single_site import local_costs
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed, n_states

_FEWEST_BONDS = 1.5  # a variable's, on average, if all labels agreed. With fewer, single moves mix well


def bond_chances(run: Run) -> Floats | None:
    """For each factor, the chance that it ties two equal labels together. None where clusters would not help."""
    packed = run.packed
    if not (run.graph.variables.uniform and (packed.reach == 0).all() and (packed.weight >= 0).all()):
        return None
    chances = -np.expm1(-packed.weight * packed.values[packed.offset + 1])
    return chances if 2 * chances.sum() > _FEWEST_BONDS * packed.n_variables else None


def resample_with_clusters(run: Run, chances: Floats, labels: Ints, count: int, record: Ints) -> None:
    """Sweeps that draw each variable alone, and then each cluster as one. Row i of ``record`` gets sweep i's."""
    seeds = run.rng.integers(1 << 62, size=(count, 3))
    costs = np.zeros((len(labels), padded(run.graph.variables.most_states)))
    _sweeps(run.packed, chances, labels, seeds, np.empty_like(labels), costs, record)


@inline
def _root(parents: Ints, variable: int) -> int:
    while parents[variable] != variable:
        parents[variable] = parents[parents[variable]]
        variable = int64(parents[variable])
    return variable


@kernel
def _sweeps(
    packed: Packed, chances: Floats, labels: Ints, seeds: Ints, parents: Ints, costs: Floats, record: Ints
) -> None:
    n, count = len(labels), n_states(packed, 0)
    for sweep in range(len(seeds)):
        for variable in range(n):
            local_costs(packed, variable, labels, costs[variable])
            labels[variable] = drawn(costs[variable], count, 1.0, seeds[sweep, 0], variable)
            parents[variable] = variable
            for state in range(count):
                costs[variable, state] = 0.0
        for factor in range(len(chances)):
            a, b = int64(packed.scope[2 * factor]), int64(packed.scope[2 * factor + 1])
            if labels[a] == labels[b] and uniform(seeds[sweep, 1], factor) < chances[factor]:
                a, b = _root(parents, a), _root(parents, b)
                parents[max(a, b)] = min(a, b)
        for variable in range(n):
            root = parents[variable] = _root(parents, int64(variable))
            for state in range(count):
                costs[root, state] += packed.unary[packed.first_state[variable] + state]
        for variable in range(n):  # a root comes before the rest of its cluster
            if parents[variable] == variable:
                labels[variable] = drawn(costs[variable], count, 1.0, seeds[sweep, 2], variable)
            labels[variable] = labels[parents[variable]]
            if len(record):
                record[sweep, variable] = labels[variable]
