"""How a factor over many variables is written as small tables over hidden ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Floats, Ints, as_integers
from graphmodels.model.groups import checked_costs, weigh


class Definition(NamedTuple):
    """Hidden variables that are functions of others: ``outputs`` take ``values[*inputs]``."""

    inputs: Ints
    values: Ints
    outputs: Ints


class Piece(NamedTuple):
    """Tables of costs, each of which is part of one of a group's factors."""

    scopes: Ints
    costs: Floats
    factors: Ints

    def costs_under(self, labels: Ints) -> Floats:
        rows = () if self.costs.ndim == self.scopes.shape[1] else (np.arange(len(self.scopes)),)
        return np.broadcast_to(self.costs[(*rows, *labels[self.scopes].T)], len(self.scopes))


class Breakdown:
    """What `Structured.break_down` writes its factors into. All arguments hold a row for each of many tables.

    Args:
        cardinalities: The number of states of each of the graph's variables.
        minimising: Whether only the least energy matters, so that `switches` may be used.

    Attributes:
        cardinalities: With those of the hidden variables so far.

    Examples:
        >>> import graphmodels as gm
        >>> parts = gm.Breakdown([2, 2])
        >>> both = parts.define([[0, 1]], [[0, 0], [0, 1]])
        >>> parts.add(both[:, None], [0, 5], factors=[0])
        >>> parts.factor_costs([1, 1], 1).tolist()
        [5.0]
    """

    def __init__(self, cardinalities: ArrayLike, minimising: bool = False) -> None:
        self.cardinalities, self.minimising = np.array(cardinalities, np.int64), minimising
        self.definitions: list[Definition] = []
        self.pieces: list[Piece] = []
        self.switch_states: list[tuple[Ints, Ints]] = []
        self._indicators: dict[int, int] = {}  # by variable and state, as one number

    def define(self, inputs: ArrayLike, values: ArrayLike) -> Ints:
        """Add hidden variables, each a function of a few others.

        Args:
            inputs: ``(F, arity)`` variables, hidden or not.
            values: ``(K1, K2, ...)`` the state that the new variable takes for each combination of theirs.

        Returns:
            ``(F,)`` the new variables.
        """
        inputs, values = as_integers(inputs, "Variables"), as_integers(values, "Values")
        self._check_shape(inputs, values.shape)
        if values.min() < 0:
            raise ValueError("A hidden variable's states are counted from 0.")
        outputs = self._add_variables(len(inputs), int(values.max()) + 1)
        self.definitions.append(Definition(inputs, values, outputs))
        return outputs

    def indicators(self, variables: ArrayLike, states: ArrayLike) -> Ints:
        """Binary variables that are 1 where a variable has a state. Each is made only once.

        Args:
            variables: Of any shape.
            states: A state index for each.
        """
        variables, states = np.broadcast_arrays(np.asarray(variables), np.asarray(states))
        keys, places = np.unique(variables.astype(np.int64) << 32 | states, return_inverse=True)
        owners, counted = np.divmod(keys, 1 << 32)
        found = np.array([self._indicators.get(key, -1) for key in keys.tolist()], np.int64)
        kinds = self.cardinalities[owners] << 32 | counted
        for kind in np.unique(kinds[found < 0]).tolist():
            rows, (count, state) = (found < 0) & (kinds == kind), divmod(kind, 1 << 32)
            is_own = (count, state) == (2, 1)
            found[rows] = owners[rows] if is_own else self.define(owners[rows, None], np.arange(count) == state)
        self._indicators.update(zip(keys.tolist(), found.tolist()))
        return found[places].reshape(variables.shape)

    def switches(self, states: ArrayLike) -> Ints:
        """Add hidden binary variables that take whichever state costs less. Only when ``minimising``.

        They may share tables with the graph's own variables alone.

        Args:
            states: For each, the label that makes it prefer 1 as more variables take that label. Graph cuts use it.
        """
        if not self.minimising:
            raise ValueError("A switch would change the probabilities. Use it only when `minimising` is true.")
        states = as_integers(states, "States")
        self.switch_states.append((added := self._add_variables(len(states), 2), states))
        return added

    def add(self, scopes: ArrayLike, costs: ArrayLike, factors: ArrayLike) -> None:
        """Add tables of costs.

        Args:
            scopes: ``(F, arity)`` variables, hidden or not.
            costs: One shared table, or one for each row, before weighting. +inf forbids.
            factors: ``(F,)`` which of the group's factors each row is part of, and so whose weight it has.
        """
        scopes, table = as_integers(scopes, "Variables"), checked_costs(costs, "costs")
        self._check_shape(scopes, table.shape[table.ndim - scopes.shape[1] :])
        self.pieces.append(Piece(scopes, table, np.broadcast_to(as_integers(factors, "Factors"), len(scopes))))

    def factor_costs(self, labels: ArrayLike, n_factors: int) -> Floats:
        """Each factor's cost before weighting. There must be no switches.

        Args:
            labels: The states of the graph's own variables.
            n_factors: In the group.
        """
        states = np.zeros(len(self.cardinalities), np.int64)
        states[: np.size(labels)] = labels
        for inputs, values, outputs in self.definitions:
            states[outputs] = values[tuple(states[inputs].T)]
        costs = np.zeros(n_factors)
        for piece in self.pieces:
            np.add.at(costs, piece.factors, weigh(piece.costs_under(states), 1.0))
        return costs

    def _add_variables(self, count: int, n_states: int) -> Ints:
        first = len(self.cardinalities)
        self.cardinalities = np.append(self.cardinalities, np.full(count, n_states))
        return first + np.arange(count)

    def _check_shape(self, scopes: Ints, shape: tuple[int, ...]) -> None:
        if scopes.ndim != 2 or scopes.shape[1] != len(shape) or (self.cardinalities[scopes] != shape).any():
            raise ValueError(f"A table of shape {shape} needs rows of variables with just those numbers of states.")
