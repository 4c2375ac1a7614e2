"""What is learnt, and the statistics in which a graph's energy is linear."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints, frozen
from graphmodels.learning.gradients import Gradients, energy_gradients, expected_gradient, finite, lists_costs
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import Group
from graphmodels.model.linear import Linear
from graphmodels.storage import FileFormat

_FORMAT = FileFormat("set of parameters")


@dataclass(frozen=True, eq=False)
class Parameters:
    """What `learn` finds: group weights, shared tables, and the coefficients of features.

    Attributes:
        weights: ``{group: multiplier}``.
        tables: ``{group: costs}``, for `Table` groups whose factors share one table.
        losses: The training loss at each step, where the solver gives one.
        converged: Whether the gradient is flat and, with unlabelled variables, a random restart nearby is no better.
            Stochastic steps cannot tell, and give False.
        states: For each table that was learnt on named variables, the states along each of its axes.
            The same for coefficients.
        coefficients: ``{group: coefficients}``, for `Linear` groups.
        feature_names: For each of those whose features have names, the name of each row of its coefficients.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> gm.Parameters(weights={"smooth": 4.0}).apply(graph).energy([0, 1])
        4.0
    """

    weights: dict[str, float] = field(default_factory=dict)
    tables: dict[str, Floats] = field(default_factory=dict)
    losses: tuple[float, ...] = field(default=(), repr=False)
    converged: bool = False
    states: dict[str, list[tuple[Any, ...]]] = field(default_factory=dict, repr=False)
    coefficients: dict[str, Floats] = field(default_factory=dict)
    feature_names: dict[str, list[Any]] = field(default_factory=dict, repr=False)

    def apply(self, graph: FactorGraph) -> FactorGraph:
        """Put the parameters into a graph.

        Args:
            graph: Any graph. Parameters of groups that it lacks are left out.

        Returns:
            A new graph with these parameters.

        Raises:
            ValueError: If it has none of their groups, or a group's features or states are not those that were learnt.
        """
        if (names := [*self.weights, *self.tables, *self.coefficients]) and not learnt_groups(self, graph):
            raise ValueError(f"The parameters are for the groups {names}, but the graph has {list(graph.groups)}.")
        groups: dict[str, Group] = {
            name: _shared(graph, name).with_costs(self._in_order_of(graph, name, costs))
            for name, costs in self.tables.items()
            if name in graph.groups
        }
        for name, values in self.coefficients.items():
            if name in graph.groups:
                values = self._in_order_of(graph, name, values)
                groups[name] = _linear(graph, name).with_coefficients(values, self.feature_names.get(name))
        weights = {name: weight for name, weight in self.weights.items() if name in graph.groups}
        return graph.with_groups(groups).with_weights(weights)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `Parameters.load` reads.

        Args:
            path: Where to write. An existing file is replaced only once the new one is complete.
        """
        _FORMAT.save(path, vars(self))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Parameters":
        """Read saved parameters. No code in the file is run.

        Args:
            path: A file that `save` wrote.
        """
        loaded = _FORMAT.load(path, lambda content: cls(**content))
        loaded.coefficients.update({name: frozen(np.array(each)) for name, each in loaded.coefficients.items()})
        return loaded

    def vector(self) -> Floats:
        """The weights, then the finite entries of the tables, then the coefficients."""
        tables = (table[np.isfinite(table)] for table in self.tables.values())
        return np.concatenate([list(self.weights.values()), *tables, *map(np.ravel, self.coefficients.values())])

    def from_vector(self, vector: Floats) -> "Parameters":
        """The inverse of `vector`.

        Args:
            vector: ``(P,)`` values, in the order of `vector`.

        Returns:
            Parameters of the same groups, with those values.
        """
        tables, at = {name: table.copy() for name, table in self.tables.items()}, len(self.weights)
        for table in tables.values():
            finite = np.isfinite(table)
            table[finite] = vector[at : at + finite.sum()]
            at += finite.sum()
        coefficients = {}
        for name, old in self.coefficients.items():
            coefficients[name], at = frozen(vector[at : at + old.size].reshape(old.shape).copy()), at + old.size
        weights = dict(zip(self.weights, vector[: len(self.weights)].tolist()))
        return Parameters(weights, tables, (), False, self.states, coefficients, self.feature_names)

    def features(self, graph: FactorGraph, labels: Ints) -> Floats:
        """The sufficient statistics of a labelling: the gradient of its energy with respect to `vector`.

        Args:
            graph: A graph that holds these parameters, as from `apply`.
            labels: ``(n,)`` state indices.

        Returns:
            ``(P,)``, in the order of `vector`.
        """
        return chain_rule(self, graph, energy_gradients(graph, learnt_groups(self, graph), labels))

    def expected_features(self, graph: FactorGraph, factors: Mapping[str, Floats]) -> Floats:
        """The expectation of `features` under a distribution.

        Args:
            graph: A graph that holds these parameters, as from `apply`.
            factors: ``{group: (F, K1, K2, ...) marginals}``, as from ``marginals(graph, factors=True).factors``.

        Returns:
            ``(P,)``, in the order of `vector`.
        """
        gradients = {name: expected_gradient(graph.groups[name], factors[name]) for name in learnt_groups(self, graph)}
        return chain_rule(self, graph, gradients)

    def _in_order_of(self, graph: FactorGraph, name: str, values: Floats) -> Floats:
        """Learnt values, whose last axes go by state, in the order in which this graph lists the same states."""
        learnt_states = self.states.get(name, ())
        for axis, (learnt, own) in enumerate(zip(learnt_states, _axis_states(graph, name)), -len(learnt_states)):
            if learnt != own and set(learnt) == set(own):
                values = values.take([learnt.index(state) for state in own], axis)
            elif learnt != own and (name in self.coefficients or set(learnt) & set(own)):
                raise ValueError(f"Group {name!r} was learnt for the states {learnt}, not {own}.")
        return values


def learnt_groups(parameters: Parameters, graph: FactorGraph) -> list[str]:
    """The graph's groups that have parameters."""
    return [
        name for name in (*parameters.weights, *parameters.tables, *parameters.coefficients) if name in graph.groups
    ]


def chain_rule(parameters: Parameters, graph: FactorGraph, gradients: Gradients) -> Floats:
    """From the gradients by each group's own numbers to the gradient by the parameters' vector."""
    parts: list[Any] = []
    for name in parameters.weights:
        if (group := graph.groups.get(name)) is None:
            parts.append([0.0])
        else:
            parts.append([gradients[name] @ (finite(group.lookup.values) if lists_costs(group) else group.weights)])
    for name, table in parameters.tables.items():
        counts = graph.weights[name] * gradients[name] if name in gradients else np.zeros(table.size)
        parts.append(counts[np.isfinite(table).ravel()])
    for name, values in parameters.coefficients.items():
        if name in gradients:
            by_factor = gradients[name].reshape(len(graph.groups[name]), values[0].size)
            parts.append(graph.weights[name] * (_linear(graph, name).features.T @ by_factor).ravel())
        else:
            parts.append(np.zeros(values.size))
    return np.concatenate(parts)


def initial_parameters(
    graphs: list[FactorGraph], weights: Sequence[str], tables: Sequence[str], coefficients: Sequence[str] = ()
) -> Parameters:
    """The values that the named groups have in the first graph that holds them."""
    if both := set(weights) & {*tables, *coefficients}:
        raise ValueError(f"Learn either the weight of {sorted(both)} or its own values: one scales the other.")
    found = {}
    for name in (*weights, *tables, *coefficients):
        if not (holders := [graph for graph in graphs if name in graph.groups]):
            raise ValueError(f"No graph has a group named {name!r}.")
        found[name] = next((graph for graph in holders if len(graph.groups[name])), holders[0])
    if not found:
        raise ValueError("There is nothing to learn: name some groups in weights=, tables= or coefficients=.")
    linear = {name: _linear(found[name], name) for name in coefficients}
    by_state = [*tables, *(name for name, group in linear.items() if lists_costs(group))]
    states = {name: _axis_states(found[name], name) for name in by_state}
    for graph, name in itertools.product(graphs, states):
        for first, own in zip(states[name], _axis_states(graph, name) if name in graph.groups else ()):
            if first != own and set(first) == set(own):
                raise ValueError(f"The graphs list the states of {name!r} in different orders: {first} and {own}.")
            if first != own and set(first) & set(own):
                raise ValueError(f"The graphs have different states for {name!r}: {first} and {own}.")
    return Parameters(
        {name: found[name].weights[name] for name in weights},
        {name: _shared(found[name], name).costs for name in tables},
        states=states,
        coefficients={name: group.coefficients for name, group in linear.items()},
        feature_names={name: group.feature_names for name, group in linear.items() if group.feature_names},
    )


def _axis_states(graph: FactorGraph, name: str) -> list[tuple[Any, ...]]:
    """The state names along each of a group's axes; none if the graph has no names."""
    if graph.variables.names is None:
        return []
    scopes, counts = graph.groups[name].scopes, graph.variables.cardinalities
    return [graph.variables.state_names(column[counts[column].argmax()]) for column in scopes.T if len(column)]


def _shared(graph: FactorGraph, name: str) -> Table:
    group = graph.groups[name]
    if not (isinstance(group, Table) and group.shared):
        raise ValueError(f"Group {name!r} is not a Table whose factors share their costs.")
    return group


def _linear(graph: FactorGraph, name: str) -> Linear:
    if not isinstance(group := graph.groups[name], Linear):
        raise ValueError(f"Group {name!r} has no features. Make it a LinearUnary, a LinearTable or a LinearPotts.")
    return group
