"""How an energy, or a free energy, changes with the numbers in each group. Learning and PyTorch both build on it.

For a `Unary` or a `Table` those numbers are its costs, as in ``lookup.values``. For any other kind they are the weights
of its factors. The graph's own multiplier for the group is left out.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.inference.driver import marginals
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.questions.answers import prefers_exact
from graphmodels.learning.chains import chain_gradients
from graphmodels.model.expansion import Expanded, expanded
from graphmodels.model.factors import Table, Unary
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import Group
from graphmodels.model.structured import Structured

Gradients = dict[str, Floats]


def lists_costs(group: Group) -> bool:
    """Whether a group's numbers are its costs."""
    return isinstance(group, Unary | Table)


def finite(costs: Floats) -> Floats:
    """The costs with zero for those that forbid, which no allowed labelling pays."""
    return np.where(costs < np.inf, costs, 0.0)


def energy_gradients(graph: FactorGraph, names: Iterable[str], labels: Ints) -> Gradients:
    """Of the energy of flat labels."""
    gradients = {}
    for name in names:
        group = graph.groups[name]
        if isinstance(group, Structured):
            gradients[name] = finite(group.raw_costs(labels))
        elif lists_costs(group):
            gradients[name] = np.bincount(group.entries(labels), group.weights, len(group.lookup.values)).astype(float)
        else:
            gradients[name] = group.lookup.values[group.entries(labels)]
    return gradients


def expected_gradient(group: Group, masses: Floats) -> Floats:
    """The mean of `energy_gradients` for a group of tables or distances, given each factor's distribution."""
    size = int(np.prod(group.lookup.shape))
    masses = masses.reshape(len(group), size)
    if not lists_costs(group):
        return masses @ group.raw_tables()[:1].reshape(size) if len(group) else np.zeros(0)
    if group.lookup.step:
        return (group.weights[:, None] * masses).ravel()
    return group.weights @ masses if len(group) else np.zeros(len(group.lookup.values))


def free_energy(
    graph: FactorGraph, names: Iterable[str], solver: SolverLike, known: Ints | None, seed: int | None
) -> tuple[float, Gradients]:
    """``-log Z`` given flat labels with -1 for the unknown, and its gradients. NaN if the solver gives no log Z."""
    if known is not None and known.min() >= 0:
        energy = graph.energy(known) if graph.is_structured else graph.packed.energy(known)
        return energy, energy_gradients(graph, names, known)
    names, tables = list(names), expanded(graph)
    observed = tables
    if known is not None:
        observed = tables.condition(np.pad(known, (0, tables.n_variables - len(known)), constant_values=-1))

    if prefers_exact(solver) and not graph.is_structured and (chain := chain_gradients(observed)):
        value, probabilities, gradients = chain
        masses: Mapping[str, Floats] = {}
    else:
        joins = any(graph.groups[name].arity != 1 or isinstance(graph.groups[name], Structured) for name in names)
        found = marginals(observed, solver, seed=seed, factors=joins)
        value, masses, gradients = -found.log_z, found.factors, {}
        probabilities = found.probabilities.reshape(tables.n_variables, -1)
    for name in set(names) - set(gradients):
        group = graph.groups[name]
        if isinstance(group, Structured):
            assert isinstance(tables, Expanded)
            gradients[name] = _expected_structured_costs(tables, name, len(group), masses)
        else:
            own = probabilities[group.scopes[:, 0], : group.lookup.shape[0]] if group.arity == 1 else masses[name]
            gradients[name] = expected_gradient(group, own)
    return value, {name: gradients[name] for name in names}


def _expected_structured_costs(tables: Expanded, name: str, n_factors: int, masses: Mapping[str, Floats]) -> Floats:
    costs = np.zeros(n_factors)
    for piece, factors in tables.pieces[name]:
        paid = masses[piece] * finite(tables.groups[piece].raw_tables())
        costs += np.bincount(factors, paid.sum(axis=tuple(range(1, paid.ndim))), n_factors)
    return costs
