"""`Count`, whose cost depends on how many variables take a state, and its named cases."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Floats, Ints, as_integers, starts
from graphmodels.model.breakdown import Breakdown
from graphmodels.model.counting import Tallies
from graphmodels.model.factors import checked_costs
from graphmodels.model.labelled import as_mapping, is_series, listing
from graphmodels.model.structured import Structured
from graphmodels.model.variables import Variables


class Count(Structured):
    """``costs[n]``, where n of a factor's variables take their counted state.

    Args:
        scopes: An ``(F, arity)`` array, or lists of variables of any lengths.
        costs: One row for all factors, or a row for each. A row is at least one longer than its scope. +inf forbids.
        states: The state that counts: one for all, or a row for each scope with one for each variable. By default,
            each variable's second.
        weights: A scalar, or one weight a factor.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2] * 4, [gm.Count([[0, 1, 2], [2, 3]], [5, 0, 1, 4])])
        >>> graph.energy([1, 1, 1, 0])
        4.0
    """

    tallies: Tallies

    def __init__(self, scopes: Any, costs: Any, states: Any = None, weights: ArrayLike = 1.0) -> None:
        super().__init__(scopes, weights)
        self._states = states
        if isinstance(costs, Mapping) or not isinstance(costs, Iterable):
            raise ValueError("costs takes a list, with a cost for each count from 0.")
        is_shared = not any(isinstance(row, Iterable) for row in costs)
        self._rows = [checked_costs(row, "costs") for row in ([costs] if is_shared else costs)]

    def break_down(self, parts: Breakdown) -> None:
        self.tallies.break_down(parts)

    def raw_costs(self, labels: Ints) -> Floats:
        return np.bincount(self.tallies.factors, self.tallies.costs(labels), len(self)).astype(float)

    def _settle(self, unbound: Structured) -> None:
        assert self._variables is not None and isinstance(unbound, Count)
        if unbound._variables is None:
            self.tallies = self._tallies(self._variables)
            return
        # Taken from another graph: its counted states go by name.
        source, old = unbound._variables, unbound.tallies
        moved = np.zeros(len(source), np.int32)
        moved[unbound.members] = self.members
        states = old.states
        if source.states is not None and self._variables.states is not None:
            names = [source.states[member][state] for member, state in zip(old.members, old.states)]
            states = _state_indices(self._variables, moved[old.members], names)
        if (self._variables.cardinalities[self.members] != source.cardinalities[unbound.members]).any():
            raise ValueError(f"A {type(self).__name__} cannot follow variables that have other states.")
        self.tallies = old._replace(members=moved[old.members], states=states)

    def _tallies(self, variables: Variables) -> Tallies:
        lengths = np.diff(self.first)
        if len(self._rows) not in (1, len(self)):
            raise ValueError(f"Expected one row of costs or {len(self)}, but got {len(self._rows)}.")
        sizes = np.array([len(row) for row in self._rows])
        if (too_short := sizes <= lengths).any():
            length = lengths[too_short][0]
            raise ValueError(f"A scope of {length} variables needs {length + 1} costs, for the counts from 0.")
        offsets = np.broadcast_to(starts(sizes)[:-1], len(self))
        states = self._counted_states(variables)
        return Tallies(self.members, states, self.first, offsets, np.concatenate(self._rows), np.arange(len(self)))

    def _counted_states(self, variables: Variables) -> Ints:
        if self._states is None:
            if (variables.cardinalities[self.members] < 2).any():
                raise ValueError("A variable with one state has no second to count. Pass states=.")
            return np.ones(len(self.members), np.int64)
        is_a_name = isinstance(self._states, tuple) and any(self._states in each for each in variables.states or ())
        if is_a_name or not isinstance(self._states, list | tuple | np.ndarray):
            return _state_indices(variables, self.members, [self._states] * len(self.members))
        lengths = [len(row) if isinstance(row, list | tuple | np.ndarray) else None for row in self._states]
        if lengths != np.diff(self.first).tolist():
            raise ValueError("states= takes one state, or a row for each scope with a state for each variable.")
        return _state_indices(variables, self.members, [state for row in self._states for state in row])


class _Rule(Count):
    """A count whose costs follow from each scope's length and one number."""

    def __init__(self, scopes: Any, numbers: Any, states: Any, cost: float, weights: ArrayLike = 1.0) -> None:
        super().__init__(scopes, [], states, weights)
        self._numbers, self._cost = as_integers(numbers, "Counts"), float(checked_costs(cost, "cost"))

    def _is_broken(self, totals: Ints, number: int) -> Array:
        raise NotImplementedError

    def _tallies(self, variables: Variables) -> Tallies:
        if self._numbers.shape not in ((), (len(self),)):
            raise ValueError(f"Expected one number or {len(self)}, but got shape {self._numbers.shape}.")
        keys = np.column_stack(np.broadcast_arrays(np.diff(self.first), self._numbers))
        offsets, values = _shared_rows(
            keys, lambda totals, number: np.where(self._is_broken(totals, number), self._cost, 0)
        )
        return Tallies(self.members, self._counted_states(variables), self.first, offsets, values, np.arange(len(self)))


class Parity(_Rule):
    """An even, or an odd, number of each factor's variables take their counted state.

    Args:
        scopes: As in `Count`.
        odd: For all factors, or for each, as a syndrome is. Integers are taken modulo 2.
        states: As in `Count`.
        cost: Of a factor that is broken. By default that is forbidden.
        weights: A scalar, or one weight a factor. They scale a finite cost.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2] * 30, [gm.Parity([range(30)], odd=True), gm.Unary([0, 1], range(30))])
        >>> gm.solve(graph).energy
        1.0
    """

    def __init__(
        self, scopes: Any, odd: Any = False, *, states: Any = None, cost: float = np.inf, weights: ArrayLike = 1.0
    ) -> None:
        super().__init__(scopes, np.asarray(odd) % 2, states, cost, weights)

    def _is_broken(self, totals: Ints, number: int) -> Array:
        return totals % 2 != number


class _Bound(_Rule):
    def __init__(
        self, scopes: Any, k: Any = 1, *, states: Any = None, cost: float = np.inf, weights: ArrayLike = 1.0
    ) -> None:
        super().__init__(scopes, k, states, cost, weights)


class AtMost(_Bound):
    """At most k of each factor's variables take their counted state.

    Args:
        scopes: As in `Count`.
        k: For all factors, or for each.
        states: As in `Count`.
        cost: Of a factor that is broken. By default that is forbidden.
        weights: A scalar, or one weight a factor. They scale a finite cost.

    Examples:
        >>> import graphmodels as gm
        >>> gm.FactorGraph([2] * 3, [gm.AtMost([[0, 1, 2]], 1, cost=4)]).energy([1, 0, 1])
        4.0
    """

    def _is_broken(self, totals: Ints, number: int) -> Array:
        return totals > number


class AtLeast(_Bound):
    """At least k of each factor's variables take their counted state.

    Args:
        scopes: As in `Count`.
        k: For all factors, or for each.
        states: As in `Count`.
        cost: Of a factor that is broken. By default that is forbidden.
        weights: A scalar, or one weight a factor. They scale a finite cost.

    Examples:
        >>> import graphmodels as gm
        >>> gm.FactorGraph([2] * 3, [gm.AtLeast([[0, 1, 2]], 2)]).energy([1, 0, 0])
        inf
    """

    def _is_broken(self, totals: Ints, number: int) -> Array:
        return totals < number


class Exactly(_Bound):
    """Exactly k of each factor's variables take their counted state.

    Args:
        scopes: As in `Count`.
        k: For all factors, or for each.
        states: As in `Count`.
        cost: Of a factor that is broken. By default that is forbidden.
        weights: A scalar, or one weight a factor. They scale a finite cost.

    Examples:
        >>> import graphmodels as gm
        >>> gm.marginals(gm.FactorGraph([2] * 10, [gm.Exactly([range(10)], 3)]))[0].round(2).tolist()
        [0.7, 0.3]
    """

    def _is_broken(self, totals: Ints, number: int) -> Array:
        return totals != number


class Clause(AtLeast):
    """At least one literal of each factor holds: a variable takes the state that is given for it.

    Args:
        scopes: As in `Count`.
        states: A row for each scope, with the state that satisfies it for each variable. By default, the second.
        cost: Of a clause that is broken. By default that is forbidden.
        weights: A scalar, or one weight a factor. They scale a finite cost.

    Examples:
        (x0 or not x1) and (x1 or x2), given that x0 is false:

        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2] * 3, [gm.Clause([[0, 1], [1, 2]], [[1, 0], [1, 1]])])
        >>> gm.solve(graph, evidence={0: 0}).labels.tolist()
        [0, 0, 1]
    """

    def __init__(self, scopes: Any, states: Any = None, *, cost: float = np.inf, weights: ArrayLike = 1.0) -> None:
        super().__init__(scopes, 1, states=states, cost=cost, weights=weights)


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
        offsets, values = _shared_rows(
            keys, lambda totals, label, *rest: self._label_costs(totals, names[label], *rest)
        )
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


class SavedCount(Count):
    """A count of any kind, as it was saved."""

    def __init__(self, tallies: Tallies, weights: ArrayLike) -> None:
        super().__init__([], [], None, weights)
        self.tallies = tallies

    def _tallies(self, variables: Variables) -> Tallies:
        return self.tallies


def _state_indices(variables: Variables, members: Ints, states: Any) -> Ints:
    if variables.states is not None:
        return np.array([variables.state_index(member, state) for member, state in zip(members, states)], np.int64)
    indices = as_integers(states, "States").astype(np.int64)
    if (wrong := (indices < 0) | (indices >= variables.cardinalities[members])).any():
        variables.state_index(int(members[wrong][0]), int(indices[wrong][0]))  # raises, and lists the states
    return indices


def _labels_of(variables: Variables, members: Ints, states: Ints) -> tuple[list[Any], Ints]:
    """The distinct labels, and the place among them of each state of a variable."""
    if variables.states is None:
        return list(range(int(states.max(initial=-1)) + 1)), states
    places: dict[Any, int] = {}
    labels = [places.setdefault(variables.states[member][state], len(places)) for member, state in zip(members, states)]
    return list(places), np.array(labels, np.int64)


def _shared_rows(keys: Ints, costs_of: Callable[..., Array]) -> tuple[Ints, Floats]:
    """Offsets into costs that are made once for each distinct key. A key starts with the tally's length."""
    distinct, places = np.unique(keys, axis=0, return_inverse=True)
    rows = [costs_of(np.arange(length + 1), *rest) for length, *rest in distinct.tolist()]
    return starts(distinct[:, 0] + 1)[places.ravel()], checked_costs(np.concatenate([np.empty(0), *rows]), "costs")
