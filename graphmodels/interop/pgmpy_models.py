"""To and from pgmpy's discrete models."""

import warnings
from typing import Any

import numpy as np

from graphmodels.arrays import Floats
from graphmodels.errors import ImpossibleError, NotApplicableError
from graphmodels.model.conditionals import Conditional, bayesian_network, table_shape
from graphmodels.model.expansion import expanded
from graphmodels.model.factor_lists import group_by_shape, merged_tables
from graphmodels.model.factors import costs_of
from graphmodels.model.graph import FactorGraph

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # about parts of pgmpy that are not used here
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.inference import Inference, VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork, JunctionTree

__all__ = [
    "DiscreteBayesianNetwork",
    "DiscreteFactor",
    "Inference",
    "JunctionTree",
    "VariableElimination",
    "from_pgmpy",
    "to_pgmpy",
]

SMALLEST_NORMAL = float(np.finfo(float).tiny)


def from_pgmpy(model: Any) -> FactorGraph:
    """Convert a pgmpy model, and keep the names of its variables and states.

    Factors that list a variable's states in different orders are aligned by name. A Bayesian network is checked
    as pgmpy checks it, and rounded distributions are made to sum to 1.

    Args:
        model: A discrete Markov network, Bayesian network or factor graph.

    Returns:
        A graph with the same distribution, and a `Table` group for each shape of table, such as ``tables_2x3``.

    Raises:
        TypeError: If the model is not made of discrete tables.
        ValueError: If its tables are invalid, or disagree about a variable's states.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph({"rain": ["no", "yes"]}, [gm.Unary.from_probabilities({"rain": [0.8, 0.2]})])
        >>> network = gm.to_pgmpy(graph)
        >>> list(gm.from_pgmpy(network).groups)
        ['tables_2']
    """
    factors = factors_of(model)
    if isinstance(model, DiscreteBayesianNetwork):
        return _from_bayesian_network(model, factors)
    declared: dict[Any, list[Any]] = {}
    for factor in factors:
        for variable in factor.variables:
            declared.setdefault(variable, list(factor.state_names[variable]))
    if isinstance(model, DiscreteMarkovNetwork) and (missing := set(model.nodes) - set(declared)):
        raise ValueError(f"No factor gives the states of {sorted(missing, key=str)}.")
    in_order = {node: declared[node] for node in model.nodes if node in declared} | declared
    return FactorGraph(in_order, group_by_shape((f.variables, _aligned_costs(f, declared)) for f in factors))


def factors_of(model: Any) -> list[Any]:
    """A model's own list of tables."""
    if isinstance(model, DiscreteBayesianNetwork) and all(isinstance(cpd, TabularCPD) for cpd in model.cpds):
        return model.cpds
    if hasattr(model, "factors"):
        return model.factors
    raise TypeError(f"Expected a pgmpy model made of discrete tables, but got {type(model).__name__}.")


def _from_bayesian_network(model: Any, cpds: list[Any]) -> FactorGraph:
    # A node's own CPD gives its states. Its children's serve only to report that it has none.
    known = {name: cpd.state_names[name] for cpd in cpds for name in cpd.variables}
    known |= {cpd.variable: cpd.state_names[cpd.variable] for cpd in cpds}
    states = {node: list(known.get(node, ())) for node in model.nodes}
    tables = []
    for cpd in cpds:
        child, *parents = cpd.variables
        table_shape(child, parents, states)
        tables.append(Conditional(child, tuple(parents), np.moveaxis(_aligned_values(cpd, states), 0, -1)))
    return bayesian_network(states, tables, model.edges)


def _aligned_costs(factor: Any, declared: dict[Any, list[Any]]) -> Floats:
    values = _aligned_values(factor, declared)
    try:
        return costs_of(values)
    except ValueError as error:
        raise ValueError(f"The factor over {factor.variables}: {error}") from None


def _aligned_values(factor: Any, declared: dict[Any, list[Any]]) -> Floats:
    """A pgmpy factor's values, with each axis in the declared order of states."""
    values = np.asarray(factor.values, float)
    for axis, variable in enumerate(factor.variables):
        own, wanted = list(factor.state_names[variable]), declared[variable]
        if len(own) != values.shape[axis]:
            raise ValueError(f"A factor has {values.shape[axis]} values for the {len(own)} states of {variable!r}.")
        if len(own) != len(wanted) or set(own) != set(wanted):
            raise ValueError(f"Variable {variable!r} has states {own} in one factor and {wanted} in another.")
        if own != wanted:
            values = values.take([own.index(state) for state in wanted], axis)
    return values


def to_pgmpy(graph: FactorGraph) -> Any:
    """Convert to a pgmpy Markov network with the same distribution, names and states.

    Factors over the same variables are merged, and each is scaled so that its largest entry is 1.

    Args:
        graph: Any factor graph. Large structured factors bring their hidden variables.

    Returns:
        A ``DiscreteMarkovNetwork``.

    Raises:
        NotApplicableError: If a table's costs are so far apart that a finite one would become a zero probability.
        ImpossibleError: If a table forbids all of its states.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph({"rain": ["no", "yes"]}, [gm.Unary.from_probabilities({"rain": [0.8, 0.2]})])
        >>> gm.to_pgmpy(graph).factors[0].values.round(2).tolist()
        [1.0, 0.25]
    """
    return export(expanded(graph))[0]


def export(graph: FactorGraph) -> tuple[Any, float]:
    """`to_pgmpy`, and the energy that scaling took off every labelling."""
    variables, network, shift = graph.variables, DiscreteMarkovNetwork(), 0.0
    network.add_nodes_from(map(variables.name, range(len(variables))))
    for scope, costs in merged_tables(graph).items():
        names = [variables.name(variable) for variable in scope]
        if costs.min() == np.inf:
            raise ImpossibleError(f"The model is impossible: every state of {names} is forbidden.")
        shift += float(costs.min())
        values = np.exp(costs.min() - costs)
        if (lost := np.isfinite(costs) & (values < SMALLEST_NORMAL)).any():
            raise NotApplicableError(
                f"The costs over {names} differ by {costs[lost].max() - costs.min():.4g}, so pgmpy would "
                "take a finite cost for a zero probability. Use 'exact', which works with costs."
            )
        if scope:
            network.add_edges_from((a, b) for place, a in enumerate(names) for b in names[:place])
            states = {name: list(variables.state_names(variable)) for name, variable in zip(names, scope)}
            # add_factors would compare each factor with the whole graph
            network.factors.append(DiscreteFactor(names, costs.shape, values, state_names=states))
    return network, shift
