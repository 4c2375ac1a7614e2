"""`Count`, whose cost depends on how many variables take a state, and the rules that are cases of it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Floats, Ints, as_integers, starts
from graphmodels.model.breakdown import Breakdown
from graphmodels.model.counting import Tallies, shared_rows
from graphmodels.model.groups import checked_costs
from graphmodels.model.labelled import in_order_of, is_frame, is_series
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
        self._states = self._by_factor(states).to_numpy().tolist() if is_series(states) or is_frame(states) else states
        if is_frame(costs):
            costs = in_order_of(range(costs.shape[1]), self._by_factor(costs).T).T.to_numpy()
        elif is_series(costs):  # of rows by factor, or of costs by count
            costs = self._by_factor(costs) if costs.dtype == object else in_order_of(range(len(costs)), costs)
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
        self._numbers, self._cost = as_integers(self._by_factor(numbers), "Counts"), float(checked_costs(cost, "cost"))

    def _is_broken(self, totals: Ints, number: int) -> Array:
        raise NotImplementedError

    def _tallies(self, variables: Variables) -> Tallies:
        if self._numbers.shape not in ((), (len(self),)):
            raise ValueError(f"Expected one number or {len(self)}, but got shape {self._numbers.shape}.")
        keys = np.column_stack(np.broadcast_arrays(np.diff(self.first), self._numbers))
        offsets, values = shared_rows(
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
        super().__init__(scopes, odd, states, cost, weights)

    def _is_broken(self, totals: Ints, number: int) -> Array:
        return totals % 2 != number % 2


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
