"""Groups of factors that are too large for tables. Each kind says how it breaks into small ones."""

import copy
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Floats, Ints, frozen, starts
from graphmodels.errors import NotApplicableError
from graphmodels.model.alignment import moved_scopes, moved_states
from graphmodels.model.breakdown import Breakdown, Definition, Piece
from graphmodels.model.groups import Group, checked_costs, copied_scopes, weigh
from graphmodels.model.labelled import BY_POSITION, axis_labels, in_order_of, is_frame, is_numbering, is_series
from graphmodels.model.variables import Variables


class Structured(Group):
    """The base class of `Count` and its cases, and of your own kinds of factor: see docs/factors.md.

    A kind implements `break_down`. Solvers work on the result, and users never see its hidden variables.

    Args:
        scopes: An ``(F, arity)`` array, or lists of variables of any lengths.
        weights: A scalar, or one weight a factor.

    Attributes:
        members: The variables of all scopes, one scope after another. Set once the group is in a graph.
        first: ``(F + 1,)`` where each scope starts in those.

    Examples:
        >>> import graphmodels as gm
        >>> class Range(gm.Structured):  # the highest state less the lowest
        ...     def break_down(self, parts):
        ...         for factors, scopes in self.by_length():
        ...             low, high = scopes[:, 0], scopes[:, 0]
        ...             for column in scopes.T[1:]:
        ...                 low = parts.define(np.column_stack([low, column]), np.minimum.outer(range(3), range(3)))
        ...                 high = parts.define(np.column_stack([high, column]), np.maximum.outer(range(3), range(3)))
        ...             parts.add(high[:, None], [0, 1, 2], factors)
        ...             parts.add(low[:, None], [0, -1, -2], factors)
        >>> import numpy as np
        >>> gm.FactorGraph([3] * 4, [Range([[0, 1, 2, 3]])]).energy([1, 2, 2, 1])
        1.0
    """

    members: Ints
    first: Ints

    def __init__(self, scopes: Any, weights: ArrayLike = 1.0) -> None:
        self._row_labels = axis_labels(scopes.index) if is_series(scopes) or is_frame(scopes) else None
        scopes = copied_scopes(scopes)
        self._written = scopes if isinstance(scopes, np.ndarray) else [_listed(row) for row in scopes]
        self.weights = checked_costs(self._by_factor(weights), "weights", finite=True)

    def _by_factor(self, values: Any) -> Any:
        """A Series or a DataFrame with a row for each factor, in the order of the scopes. Anything else as it is."""
        if not (is_series(values) or is_frame(values)):
            return values
        if self._row_labels is not None:
            return in_order_of(self._row_labels, values)
        if not is_numbering(axis_labels(values.index)):
            raise ValueError(f"The values have labels, but the scopes have none. {BY_POSITION}")
        return values

    def break_down(self, parts: Breakdown) -> None:
        """Write the factors, before weighting, as small tables.

        Args:
            parts: Takes the hidden variables and the tables.
        """
        raise NotImplementedError

    def raw_costs(self, labels: Ints) -> Floats:
        """Each factor's cost before weighting. By default it is read from the breakdown, so a kind need not state it.

        Args:
            labels: ``(n,)`` state indices of all the graph's variables.
        """
        return self._breakdown.factor_costs(labels, len(self))

    def by_length(self) -> Iterator[tuple[Ints, Ints]]:
        """For each length of scope: the indices of the factors that have it, and their ``(F, length)`` variables."""
        for factors, places in places_by_length(self.first):
            yield factors, self.members[places]

    @property
    def scopes(self) -> list[Ints]:  # type: ignore[override]
        """Each factor's variables."""
        return np.split(self.members, self.first[1:-1]) if len(self) else []

    @property
    def arity(self) -> int:
        """The length of the longest scope."""
        return int(np.diff(self.first).max(initial=0))

    def __len__(self) -> int:
        return len(self._written) if self._variables is None and self._written is not None else len(self.first) - 1

    def bind(self, variables: Variables) -> "Structured":
        if self._variables is variables:
            return self
        bound = copy.copy(self)
        vars(bound).pop("_breakdown", None)
        if self._variables is not None:
            bound.members = moved_scopes(self.members[:, None], self._variables, variables)[:, 0]
        elif self._written is not None:
            bound.members, bound.first = _found(self._written, variables)
        variables.checked(bound.members[:, None])
        bound._variables, bound._written = variables, None
        if self.weights.ndim and self.weights.shape != (len(bound),):
            raise ValueError(f"Expected one weight or {len(bound)}, but got shape {self.weights.shape}.")
        bound.weights = np.broadcast_to(self.weights, len(bound))
        bound._settle(self)
        return bound

    def factor_costs(self, labels: Ints, scale: float = 1.0, rows: Ints | slice = slice(None)) -> Floats:
        return weigh(self.raw_costs(labels)[rows], scale * self.weights[rows])

    def touching(self, variable: int, axis: int | None = None) -> Ints:
        places = np.flatnonzero(self.members == variable)
        factors = np.searchsorted(self.first, places, side="right") - 1
        return factors if axis is None else factors[places - self.first[factors] == axis]

    def subset(self, rows: Any) -> NoReturn:
        raise NotApplicableError(f"A {type(self).__name__} cannot be split. Build it from the scopes that you want.")

    def raw_tables(self) -> Floats:
        raise NotApplicableError(f"A {type(self).__name__} has no full tables.")

    def _settle(self, unbound: "Structured") -> None:
        """The last step of `bind`. ``unbound`` is the group as it was before."""
        assert self._variables is not None
        if unbound._variables is not None:
            if moved_states(unbound.members[:, None], self.members[:, None], unbound._variables, self._variables):
                raise ValueError(f"A {type(self).__name__} cannot follow states that are in another order.")

    @functools.cached_property
    def _breakdown(self) -> Breakdown:
        assert self._variables is not None
        self.break_down(parts := Breakdown(self._variables.cardinalities))
        return parts

    def recorded(self) -> dict[str, Any]:
        """The group as plain arrays, from which a saved graph is read without the kind's own code."""
        parts = self._breakdown
        assert self._variables is not None
        local = np.arange(len(parts.cardinalities)) - len(self._variables) + len(self.members)
        local[self.members] = np.arange(len(self.members))  # so that the record can follow its variables
        return {
            "definitions": [[local[inputs], values, local[outputs]] for inputs, values, outputs in parts.definitions],
            "pieces": [[local[scopes], costs, np.array(factors)] for scopes, costs, factors in parts.pieces],
        }


class Recorded(Structured):
    """A kind from outside the package, as it was saved. Its tables count the members first, then hidden variables."""

    def __init__(self, definitions: list[Any], pieces: list[Any], weights: ArrayLike) -> None:
        super().__init__([], weights)
        self._definitions, self._pieces = [Definition(*each) for each in definitions], [Piece(*each) for each in pieces]

    def break_down(self, parts: Breakdown) -> None:
        variables = self.members.astype(np.int64)
        for inputs, values, _ in self._definitions:
            variables = np.append(variables, parts.define(variables[inputs], values))
        for scopes, costs, factors in self._pieces:
            parts.add(variables[scopes], costs, factors)


def places_by_length(first: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For each length of row in a ragged array: the rows that have it, and their ``(F, length)`` flat places."""
    lengths = np.diff(first)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        yield rows, first[rows, None] + np.arange(length)


def _listed(row: Any) -> Any:
    if isinstance(row, str) or not isinstance(row, Iterable):
        raise ValueError("Expected one row of variables for each factor, as in [(a, b, c), (b, d)].")
    return row.copy() if isinstance(row, np.ndarray) else list(row)


def _found(written: Any, variables: Variables) -> tuple[Ints, Ints]:
    if isinstance(written, np.ndarray) and written.ndim == 2:
        rows = [written.ravel()]
        first = written.shape[1] * np.arange(len(written) + 1)
    else:
        rows = [_listed(row) for row in written]
        first = starts(np.array([len(row) for row in rows], np.int64))
    flat: Any
    if variables.names is None and all(isinstance(row, np.ndarray) for row in rows):
        flat = np.concatenate(rows) if rows else []
    else:
        flat = [variable for row in rows for variable in (row.tolist() if isinstance(row, np.ndarray) else row)]
    members = variables.indices(flat) if len(flat) else np.empty(0, np.int32)
    keys = np.sort(np.repeat(np.arange(len(first) - 1), np.diff(first)) * len(variables) + members)
    if len(repeats := keys[1:][keys[1:] == keys[:-1]]):
        factor, variable = divmod(int(repeats[0]), len(variables))
        raise ValueError(f"Factor {factor} names {variables.name(variable)!r} twice.")
    return frozen(members), frozen(first)
