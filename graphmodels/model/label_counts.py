"""Factors that count each label of their variables: all-different, label costs and robust Pⁿ."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Floats, Ints, starts
from graphmodels.model.counting import Tallies, shared_rows
from graphmodels.model.counts import Count
from graphmodels.model.groups import checked_costs
from graphmodels.model.labelled import as_mapping, is_series, listing
from graphmodels.model.structured import Structured
from graphmodels.model.variables import Variables


class _ForEachLabel(Count):
    """A sum of counts, one for each label that a scope's variables have. On a named graph, labels go by name."""

    def __init__(self, scopes: Any, weights: ArrayLike) -> None:
        super().__init__(scopes, [], None, weights)

    def _label_costs(self, totals: Ints, label: Any, length: int, n_labels: int) -> Floats:
        """For one label in a scope of that length, whose variables have ``n_labels`` between them."""
        raise NotImplementedError

    def _tallies(self, variables: Variables) -> Tallies:
        counts = variables.cardinalities[self.members]
        members, factors = self.members.repeat(counts), np.arange(len(self)).repeat(np.diff(self.first)).repeat(counts)
        states = np.arange(len(members)) - starts(counts)[:-1].repeat(counts)
        names, labels = _labels_of(variables, members, states)
        self._check_labels(names, variables)
        order = np.argsort(keys := factors * len(names) + labels, kind="stable")
        pairs, sizes = np.unique(keys, return_counts=True)
        owners, counted = np.divmod(pairs, max(len(names), 1))
        keys = np.column_stack([sizes, counted, np.diff(self.first)[owners], np.bincount(owners)[owners]])
        offsets, values = shared_rows(keys, lambda totals, label, *rest: self._label_costs(totals, names[label], *rest))
        return Tallies(members[order], states[order], starts(sizes), offsets, values, owners)

    def _check_labels(self, names: list[Any], variables: Variables) -> None:
        pass


class AllDifferent(_ForEachLabel):
    """No two of a factor's variables take the same state.

    Args:
        scopes: As in `Count`.
        cost: For each variable that repeats a state. By default that is forbidden.
        weights: A scalar, or one weight a factor. They scale a finite cost.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph(dict.fromkeys("abc", ["red", "green", "blue"]), [gm.AllDifferent([["a", "b", "c"]])])
        >>> gm.solve(graph, evidence={"a": "blue", "b": "red"})["c"]
        'green'
    """

    def __init__(self, scopes: Any, *, cost: float = np.inf, weights: ArrayLike = 1.0) -> None:
        super().__init__(scopes, weights)
        self._cost = float(checked_costs(cost, "cost"))

    def _label_costs(self, totals: Ints, label: Any, length: int, n_labels: int) -> Floats:
        if self._cost < np.inf:
            return self._cost * (totals - 1).clip(0)
        # With no label to spare each must be used, and saying so lets solvers see more.
        return np.where((totals == 1) | ((totals == 0) & (n_labels > length)), 0, np.inf)


class LabelCost(_ForEachLabel):
    """A cost for each label that any of a factor's variables takes, which favours labellings with few labels.

    Args:
        costs: One for all labels, one for each state index, or ``{state: cost}``.
        scopes: As in `Count`. By default, one factor over all the variables of the graph that it first joins.
        weights: A scalar, or one weight a factor.

    References:
        A. Delong, A. Osokin, H. N. Isack and Y. Boykov, "Fast approximate energy minimization with label costs",
            International Journal of Computer Vision 96(1), 2012.

    Examples:
        >>> import graphmodels as gm
        >>> gm.FactorGraph([3] * 4, [gm.LabelCost([1, 10, 100])]).energy([0, 2, 2, 0])
        101.0
    """

    def __init__(self, costs: Any, scopes: Any = None, weights: ArrayLike = 1.0) -> None:
        super().__init__([[]] if scopes is None else scopes, weights)
        self._is_over_all = scopes is None
        self._costs: Any = (
            as_mapping(costs) if is_series(costs) or isinstance(costs, Mapping) else np.array(costs, float)
        )

    def bind(self, variables: Variables) -> Structured:
        if self._is_over_all and self._variables is None:
            everything = np.arange(len(variables))[None] if variables.names is None else [variables.names]
            return LabelCost(self._costs, everything, self.weights).bind(variables)
        return super().bind(variables)

    def _check_labels(self, names: list[Any], variables: Variables) -> None:
        if isinstance(self._costs, Mapping):
            if unknown := [label for label in self._costs if label not in names]:
                raise ValueError(f"Unknown state {unknown[0]!r}. The variables have {listing(names)}.")
        elif self._costs.ndim == 0:
            self._costs = dict.fromkeys(names, float(self._costs))
        elif self._costs.shape not in ((len(names),), (max(len(names), variables.most_states),)):
            raise ValueError(f"Expected one cost or {len(names)}, but got shape {self._costs.shape}.")
        elif variables.states and any(
            list(own := variables.states[member]) != names[: len(own)] for member in self.members
        ):
            raise ValueError("The variables list their states differently, so give the costs as {state: cost}.")
        else:
            self._costs = dict(zip(names, self._costs))

    def _label_costs(self, totals: Ints, label: Any, length: int, n_labels: int) -> Floats:
        return np.where(totals > 0, self._costs.get(label, 0), 0)


class RobustPn(_ForEachLabel):
    """The robust Pⁿ Potts model: ``weight * min(d / q, 1)``, where d of a clique's variables dissent from its majority.

    Args:
        scopes: The cliques, as in `Count`. A pyramid's level gives its regions with ``cliques()``.
        weights: The full cost: a scalar, or one a clique.
        truncation: q as a share of a clique's size, up to 0.5. It is rounded down, to at least one variable, so 0
            gives the strict Pⁿ model.

    References:
        P. Kohli, L. Ladický and P. H. S. Torr, "Robust higher order potentials for enforcing label consistency",
            International Journal of Computer Vision 82(3), 2009.

    Examples:
        >>> import graphmodels as gm
        >>> gm.FactorGraph([2] * 8, [gm.RobustPn([range(8)], 4, truncation=0.25)]).energy([1] + [0] * 7)
        2.0
    """

    def __init__(self, scopes: Any, weights: ArrayLike = 1.0, truncation: float = 0.2) -> None:
        super().__init__(scopes, weights)
        if not 0 <= truncation <= 0.5:
            raise ValueError(f"truncation must be from 0 to 0.5, not {truncation}.")
        self.truncation = truncation

    def _tallies(self, variables: Variables) -> Tallies:
        """Each clique pays in full, by a tally of no variables. A label that nearly all take then earns some back."""
        each, cliques = super()._tallies(variables), np.flatnonzero(np.diff(self.first))
        return each._replace(
            first=np.append(each.first, np.full(len(cliques), each.first[-1])),
            offset=np.append(each.offset, np.full(len(cliques), len(each.values))),
            values=np.append(each.values, 1.0),
            factors=np.append(each.factors, cliques),
        )

    def _label_costs(self, totals: Ints, label: Any, length: int, n_labels: int) -> Floats:
        return np.minimum((length - totals) / max(1, int(self.truncation * length + 1e-9)) - 1, 0)


def _labels_of(variables: Variables, members: Ints, states: Ints) -> tuple[list[Any], Ints]:
    """The distinct labels, and the place among them of each state of a variable."""
    if variables.states is None:
        return list(range(int(states.max(initial=-1)) + 1)), states
    places: dict[Any, int] = {}
    labels = [places.setdefault(variables.states[member][state], len(places)) for member, state in zip(members, states)]
    return list(places), np.array(labels, np.int64)
