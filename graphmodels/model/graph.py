"""The factor graph: variables, and named groups of factors over them."""

import copy
import functools
from collections.abc import Iterable, Mapping
from os import PathLike
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Ints
from graphmodels.display import html_table
from graphmodels.errors import NotApplicableError
from graphmodels.model.factors import Unary
from graphmodels.model.graph_format import GRAPH_FORMAT, graph_content
from graphmodels.model.groups import Group, checked_costs
from graphmodels.model.labelled import as_mapping, is_series
from graphmodels.model.packed import Packed, pack
from graphmodels.model.structured import Structured
from graphmodels.model.variables import Variables
from graphmodels.storage.endings import check_ending

Labelling = ArrayLike | Mapping[Any, Any]


class FactorGraph:
    """An energy over discrete variables: the weighted sum of its factors' costs.

    Low energy is good, ``p(x)`` is proportional to ``exp(-energy(x))``, and +inf forbids. A graph never
    changes; its methods return new graphs that share what they can. A pandas Series serves wherever a dict does.

    Args:
        variables: An array with each variable's number of states, in the shape that labellings should
            have; or ``{name: states}``, where states is a list of names or a count.
        groups: ``{name: group}`` of `Unary`, `Potts`, `Table`, `Count` and so on, or a list of them.
        weights: ``{name: multiplier}`` for whole groups. The default is 1.

    References:
        F. R. Kschischang, B. J. Frey and H.-A. Loeliger, "Factor graphs and the sum-product algorithm", IEEE
            Transactions on Information Theory 47(2), 2001.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> graph.energy_by_group([0, 1])
        {'data': 0.0, 'smooth': 1.0}
        >>> graph.with_weights(smooth=5).energy([0, 1])
        5.0
    """

    def __init__(
        self,
        variables: ArrayLike | Mapping[Any, Any] | Variables,
        groups: Mapping[str, Group] | Iterable[Group] | Group = (),
        weights: Mapping[str, float] | None = None,
    ) -> None:
        self.variables = variables if isinstance(variables, Variables) else Variables(variables)
        if is_series(groups):
            groups = as_mapping(groups)
        if isinstance(groups, Group):
            groups = [groups]
        if not isinstance(groups, Mapping):
            groups = {f"{type(group).__name__.lower()}_{place}": group for place, group in enumerate(groups)}
        self._groups = self._bind(groups)
        self._weights = dict.fromkeys(self._groups, 1.0) | self._checked_weights(as_mapping(weights))
        self.wiring_cache: dict[str, Any] = {}  # shared by graphs whose factors join the same variables
        self.cache: dict[Any, Any] = {}  # of what solvers derive from this very graph

    @property
    def is_structured(self) -> bool:
        """Whether any group is `Structured`."""
        if "is structured" not in self.cache:
            self.cache["is structured"] = any(isinstance(group, Structured) for group in self._groups.values())
        return self.cache["is structured"]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a labelling."""
        return self.variables.shape

    @property
    def n_variables(self) -> int:
        """The number of variables."""
        return len(self.variables)

    @property
    def n_factors(self) -> int:
        """The number of factors in all groups."""
        return sum(map(len, self._groups.values()))

    @property
    def cardinalities(self) -> Ints:
        """Each variable's number of states, in the graph's shape."""
        return self.variables.cardinalities.reshape(self.shape)

    @property
    def groups(self) -> Mapping[str, Group]:
        """The groups by name."""
        return MappingProxyType(self._groups)

    @property
    def weights(self) -> Mapping[str, float]:
        """Each group's multiplier."""
        return MappingProxyType(self._weights)

    def energy(self, labels: Labelling) -> float:
        """The energy of a labelling.

        Args:
            labels: State indices, flat or in the graph's shape; or ``{variable: state}`` for every variable.

        Returns:
            The sum of all weighted costs, which is +inf if the labelling is forbidden.
        """
        return float(sum(self.energy_by_group(labels).values()))

    def energy_by_group(self, labels: Labelling) -> dict[str, float]:
        """Split the energy of a labelling by group.

        Args:
            labels: As in `energy`.

        Returns:
            ``{group: weighted cost}``, which add up to the energy.
        """
        flat = self.variables.labels(labels)
        return {
            name: float(group.factor_costs(flat, self._weights[name]).sum()) for name, group in self._groups.items()
        }

    def local_costs(self, variable: Any, labels: Labelling, axis: int | None = None) -> dict[str, np.ndarray]:
        """What each state of one variable would cost in each group, with the other variables held fixed.

        Args:
            variable: Its name or, in a graph without names, its flat index or coordinates.
            labels: The labelling that holds the others, as in `energy`.
            axis: If given, only the factors that have the variable at this position in their scope count.

        Returns:
            ``{group: (K,) weighted costs}``, summed over the factors that touch the variable.

        Examples:
            >>> import graphmodels as gm
            >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
            >>> graph = gm.FactorGraph([2, 2], groups)
            >>> graph.local_costs(0, [0, 1])
            {'data': array([0., 2.]), 'smooth': array([1., 0.])}
        """
        index, flat = self.variables.index(variable), self.variables.labels(labels)
        costs = {name: np.zeros(self.variables.cardinalities[index]) for name in self._groups}
        for name, group in self._groups.items():
            touching = group.touching(index, axis)
            for state in range(len(costs[name])):
                flat[index] = state
                costs[name][state] = group.factor_costs(flat, self._weights[name], touching).sum()
        return costs

    def with_weights(self, weights: Mapping[str, float] | None = None, /, **named: float) -> "FactorGraph":
        """Change the multipliers of some groups.

        Args:
            weights: ``{group: multiplier}``. Each replaces the group's present multiplier.
            **named: The same, as keywords.

        Returns:
            A new graph.
        """
        return self._derive(self._groups, self._weights | self._checked_weights({**as_mapping(weights), **named}))

    def with_groups(self, groups: Mapping[str, Group] | None = None, /, **named: Group) -> "FactorGraph":
        """Add groups, or replace those whose names are taken. A replaced group's multiplier stays.

        Args:
            groups: ``{name: group}``.
            **named: The same, as keywords.

        Returns:
            A new graph.
        """
        merged = self._groups | self._bind({**as_mapping(groups), **named})
        return self._derive(merged, dict.fromkeys(merged, 1.0) | self._weights)

    def with_variables(self, variables: ArrayLike | Mapping[Any, Any]) -> "FactorGraph":
        """Add variables, after those that are there. No factor has them yet.

        Args:
            variables: ``{name: states}`` on a named graph. Otherwise their numbers of states; a grid then becomes flat.

        Returns:
            A new graph.

        Examples:
            >>> import graphmodels as gm
            >>> gm.FactorGraph({"rain": 2}).with_variables({"wet": ["no", "yes"]}).n_variables
            2
        """
        return FactorGraph(self.variables.extended(variables), self._groups, self._weights)

    def free_name(self, wanted: str) -> str:
        """A name that no group has.

        Args:
            wanted: The name to give, or to add plus signs to.
        """
        return self.free_name(wanted + "+") if wanted in self._groups else wanted

    def without(self, *names: str) -> "FactorGraph":
        """Remove groups.

        Args:
            *names: The groups to leave out.

        Returns:
            A new graph.
        """
        self._check_names(names)
        kept = {name: group for name, group in self._groups.items() if name not in names}
        return self._derive(kept, {name: self._weights[name] for name in kept})

    def condition(self, evidence: Labelling) -> "FactorGraph":
        """Clamp variables to observed states, by adding a group that forbids their other states.

        The variables stay in the graph and no cost is dropped, so energies and log Z keep their meaning.

        Args:
            evidence: ``{variable: state}``, or state indices in the graph's shape with -1 where nothing is known.
                In place of a state, a list or ``{state: likelihood}`` is soft evidence, which multiplies its odds.

        Returns:
            The conditioned graph.

        Examples:
            >>> import graphmodels as gm
            >>> graph = gm.FactorGraph({"rain": ["no", "yes"]}, [gm.Unary.from_probabilities({"rain": [0.8, 0.2]})])
            >>> graph.condition({"rain": "yes"}).energy({"rain": "no"})
            inf
        """
        graph, states = self.split_evidence(evidence)
        observed = np.flatnonzero(states >= 0)
        if not len(observed):
            return graph
        width = self.variables.cardinalities[observed].max()
        clamps = Unary(np.where(np.arange(width) == states[observed, None], 0.0, np.inf))
        clamps.scopes = observed[:, None]
        return graph.with_groups({graph.free_name("evidence"): clamps})

    def split_evidence(self, evidence: Labelling | None) -> tuple["FactorGraph", Ints]:
        """The graph with any soft evidence applied; and the flat states that are observed, with -1 for the others.

        Args:
            evidence: As in `condition`, or None.
        """
        if not (isinstance(evidence, Mapping) and any(map(_is_soft, evidence.values()))):
            return self, self.variables.labels({} if evidence is None else evidence, partial=True)
        soft = {name: row for name, row in evidence.items() if _is_soft(row)}
        try:
            graph = self.with_groups({self.free_name("soft evidence"): Unary.from_probabilities(soft)})
        except ValueError as error:
            raise ValueError(f"A list as evidence gives the likelihood of each state. {error}") from None
        return graph.split_evidence({name: state for name, state in evidence.items() if name not in soft})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the graph, with its names, groups and weights, to a file that `load` reads.

        Args:
            path: Where to write. An existing file is replaced only once the new one is complete.
        """
        check_ending(path, "a saved graph")
        GRAPH_FORMAT.save(path, graph_content(self.variables, self._groups, self._weights))

    @functools.cached_property
    def packed(self) -> Packed:
        """The graph as the flat arrays that kernels read. With structured factors, see ``run.packed``."""
        if self.is_structured:
            raise NotApplicableError("A graph with structured factors has no one packed form.")
        return pack(self.variables, self._groups, self._weights, self.wiring_cache)

    def __repr__(self) -> str:
        groups = [f"{name}: {len(group)} {type(group).__name__}" for name, group in self._groups.items()]
        return f"<FactorGraph of shape {self.shape}; {', '.join(groups[:6])}{', ...' * (len(groups) > 6)}>"

    def _repr_html_(self) -> str:
        states = ("" if self.variables.uniform else "up to ") + str(self.variables.most_states)
        title = f"FactorGraph: {self.n_variables:,} variables of {states} states, shape {self.shape}"
        rows = (
            (name, type(group).__name__, f"{len(group):,}", group.arity, self._weights[name])
            for name, group in self._groups.items()
        )
        return html_table(title, ("group", "kind", "factors", "arity", "weight"), rows, len(self._groups))

    def _bind(self, groups: Mapping[str, Group]) -> dict[str, Group]:
        bound = {}
        for name, group in groups.items():
            if not isinstance(name, str) or not isinstance(group, Group):
                raise TypeError(f"Expected a name and a group of factors, but got {name!r}: {type(group)}.")
            try:
                bound[name] = group.bind(self.variables)
            except ValueError as error:
                raise ValueError(f"Group {name!r}: {error}") from None
        return bound

    def _check_names(self, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self._groups]:
            raise ValueError(f"Unknown group {unknown[0]!r}. The graph has {list(self._groups)}.")

    def _checked_weights(self, weights: Mapping[str, float]) -> dict[str, float]:
        self._check_names(weights)
        return {name: float(checked_costs(w, "group weights", finite=True)) for name, w in weights.items()}

    def _derive(self, groups: dict[str, Group], weights: dict[str, float]) -> "FactorGraph":
        derived = copy.copy(self)
        vars(derived).pop("packed", None)
        derived._groups, derived._weights, derived.cache = groups, weights, {}
        if self.is_structured or derived.is_structured:
            derived.wiring_cache = {}
            return derived
        old, new = ([g.scopes for g in each.values() if g.arity > 1] for each in (self._groups, groups))
        if len(old) != len(new) or not all(a is b or np.array_equal(a, b) for a, b in zip(old, new)):
            derived.wiring_cache = {}
        return derived


def _is_soft(observation: Any) -> bool:
    if type(observation) in (str, int):  # the usual cases, and the quickest to rule out
        return False
    return isinstance(observation, list | Mapping) or getattr(observation, "ndim", 0) > 0
