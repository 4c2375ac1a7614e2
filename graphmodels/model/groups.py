"""Groups of factors. A group is a few arrays, however many factors it holds."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Bools, Floats, Ints, as_integers, frozen
from graphmodels.model.alignment import (
    aligned_weights,
    moved_scopes,
    moved_states,
)
from graphmodels.model.labelled import (
    axis_labels,
    is_frame,
    is_series,
    listing,
    split_labels,
)
from graphmodels.model.variables import Variables

LARGEST_COST = 1e100  # products and sums of such costs cannot overflow


class Lookup(NamedTuple):
    """How to read a group's costs, which is all that solvers know of a kind of factor.

    Before weighting, factor ``f`` costs ``values[origin + step * f + strides @ states]``.
    """

    values: Floats
    strides: tuple[int, ...]
    shape: tuple[int, ...]  # the most states along each axis
    step: int = 0
    origin: int = 0
    reach: int = -1  # if not negative: the cost grows with |a - b|, and is constant once that passes reach


class Group:
    """The base class of `Unary`, `Potts`, `TruncatedDistance`, `Table` and `Structured`: many factors of one kind.

    Dicts and pandas objects are aligned by their labels. A group that is taken from one graph into another keeps
    its variables and states by name. Call the methods on a group from ``graph.groups``, which knows its variables.

    Attributes:
        scopes: ``(F, arity)`` flat variable indices. Set once the group is in a graph.
        weights: ``(F,)`` multipliers of the finite costs.
        lookup: The costs as one flat array, with the strides that index it. Set once the group is in a graph.

    Examples:
        >>> import graphmodels as gm
        >>> group = gm.FactorGraph([2, 2], {"smooth": gm.Potts([(0, 1)], 3)}).groups["smooth"]
        >>> len(group), group.arity
        (1, 2)
        >>> group.tables().tolist()
        [[[0.0, 3.0], [3.0, 0.0]]]
    """

    scopes: Ints
    lookup: Lookup
    _variables: Variables | None = None  # those that `scopes` refers to

    def __init__(self, scopes: Any, weights: ArrayLike) -> None:
        self._row_labels = axis_labels(scopes.index) if is_series(scopes) or is_frame(scopes) else None
        self._written = copied_scopes(scopes)
        self._labelled_weights = split_labels(weights)
        self.weights: Floats = checked_costs(1.0 if self._labelled_weights else weights, "weights", finite=True)

    def __len__(self) -> int:
        if not hasattr(self, "scopes"):
            raise TypeError(f"This {type(self).__name__} is in no graph yet. Take it from graph.groups.")
        return len(self.scopes)

    @property
    def arity(self) -> int:
        """The number of variables in each factor."""
        return self.scopes.shape[1]

    def bind(self, variables: Variables) -> "Group":
        """Check the group against a graph's variables, and resolve names to indices. `FactorGraph` calls this.

        Args:
            variables: A graph's ``variables``.

        Returns:
            A copy of the group with ``scopes`` and ``lookup`` set.

        Raises:
            ValueError: If a variable is unknown, or the costs or weights have the wrong shape.
        """
        bound = copy.copy(self)
        if not hasattr(self, "scopes"):
            bound.scopes = bound._find(variables)
        elif self._variables is None:
            bound.scopes = variables.checked(as_integers(self.scopes, "Scopes"))
        elif self._variables is not variables:
            bound.scopes = moved_scopes(self.scopes, self._variables, variables)
            return bound._with_moved_states(self.scopes, self._variables, variables)._fitted(variables)
        return bound._fitted(variables)

    def _fitted(self, variables: Variables) -> Self:
        """The last step of `bind`, once the scopes are known."""
        weights = self.weights
        if self._labelled_weights:
            weights = aligned_weights(self._labelled_weights, variables, self.scopes, self._row_labels)
            weights = checked_costs(weights, "weights", finite=True)
        if weights.ndim and weights.shape != (len(self),):
            if weights.shape != variables.shape or self.scopes.shape != (len(variables), 1):
                raise ValueError(f"Expected one weight or {len(self)}, but got shape {weights.shape}.")
            weights = weights.ravel()
        self.weights = frozen(weights) if weights.ndim else np.broadcast_to(weights, len(self))
        self.lookup = self._lay_out(variables)
        self._variables, self._written, self._labelled_weights = variables, None, None
        return self

    def entries(self, labels: Ints, rows: Ints | slice = slice(None)) -> Ints:
        """Find the table entry that a labelling selects in each factor.

        Args:
            labels: ``(n,)`` state indices of all the graph's variables.
            rows: The indices, or a slice, of the factors. By default, all.

        Returns:
            An index into ``lookup.values`` for each of those factors.
        """
        at = self.lookup.origin + self.lookup.step * np.arange(len(self))[rows]
        for axis, stride in enumerate(self.lookup.strides):
            at += stride * labels[self.scopes[rows, axis]].astype(np.int64)
        return at

    def factor_costs(self, labels: Ints, scale: float = 1.0, rows: Ints | slice = slice(None)) -> Floats:
        """The cost of each factor under a labelling.

        Args:
            labels: ``(n,)`` state indices of all the graph's variables.
            scale: Multiplies the factors' own weights, as the graph's weight of the group does.
            rows: The indices, or a slice, of the factors. By default, all.

        Returns:
            A weighted cost for each of those factors.
        """
        return weigh(self.lookup.values[self.entries(labels, rows)], scale * self.weights[rows])

    def touching(self, variable: int, axis: int | None = None) -> Ints:
        """The indices of the factors that have a variable.

        Args:
            variable: Its flat index.
            axis: If given, only at this position in their scope.
        """
        scopes = self.scopes if axis is None else self.scopes[:, axis : axis + 1]
        return np.flatnonzero((scopes == variable).any(axis=1))

    def with_numbers(self, numbers: ArrayLike) -> "Group":
        """Replace the costs of a `Unary` or a `Table`, or the factors' weights in any other kind.

        Args:
            numbers: In the shape of those.

        Returns:
            A new group, for `FactorGraph.with_groups`. It has no features.
        """
        changed = copy.copy(self)
        weights = checked_costs(numbers, "weights", finite=True)
        if weights.shape not in ((), (len(self),)):
            raise ValueError(f"Expected one weight or {len(self)}, but got shape {weights.shape}.")
        changed.weights = np.broadcast_to(weights, len(self))
        return changed

    def subset(self, rows: Ints | Bools) -> Self:
        """Some of the factors, as a new group.

        Args:
            rows: Their indices, or a mask.
        """
        part = copy.copy(self)
        part.scopes, part.weights = frozen(self.scopes[rows]), self.weights[rows]
        return part

    def renumbered(self, numbers: Ints) -> Self:
        """The same factors, for a graph that has the same variables in another order.

        Args:
            numbers: Each variable's flat index there.
        """
        moved = copy.copy(self)
        moved.scopes, moved._variables = numbers[self.scopes], None
        return moved

    def __repr__(self) -> str:
        if self._variables is None:
            return f"<{type(self).__name__}, in no graph yet>"
        name = self._variables.name
        scopes = [f"({listing([name(member) for member in scope.tolist()])})" for scope in self.scopes[:3]]
        listed = ", ".join([*scopes, *["..."] * (len(self) > 3)])
        return f"<{type(self).__name__} of {len(self):,} factor{'s' * (len(self) != 1)}: {listed}>"

    def raw_tables(self) -> Floats:
        """A read-only ``(F, K1, K2, ...)`` view of the costs before weighting. Nothing is copied."""
        values, strides, shape, step, origin, _ = self.lookup
        in_bytes = [values.itemsize * stride for stride in (step, *strides)]
        return np.lib.stride_tricks.as_strided(values[origin:], (len(self), *shape), in_bytes, writeable=False)

    def tables(self, scale: float = 1.0) -> Floats:
        """Write out every factor as a full table.

        Args:
            scale: Multiplies the factors' own weights, as the graph's weight of the group does.

        Returns:
            ``(F, K1, K2, ...)`` weighted costs. Entries for states that a variable lacks mean nothing.
        """
        return weigh(self.raw_tables(), (scale * self.weights).reshape(-1, *[1] * self.arity))

    def _find(self, variables: Variables) -> Ints:
        return variables.scopes(self._written)

    def _lay_out(self, variables: Variables) -> Lookup:
        raise NotImplementedError

    def _with_moved_states(self, old_scopes: Ints, source: Variables, target: Variables) -> "Group":
        """The group that gives the states of ``target`` the costs that this one gave them in ``source``."""
        if moved_states(old_scopes, self.scopes, source, target):
            raise ValueError(f"A {type(self).__name__} cannot follow states that are in another order.")
        return self


def weigh(costs: Array, weights: Any) -> Floats:
    """``weights * costs``, in which +inf stays +inf whatever its weight."""
    forbidden = np.isinf(costs)
    return np.where(forbidden, np.inf, weights * np.where(forbidden, 0.0, costs))


def checked_costs(values: Any, what: str, *, finite: bool = False) -> Floats:
    """A read-only float64 copy of ``values``, which hold no NaN, no -inf and nothing that could overflow."""
    array = np.array(values, np.float64, order="C")
    low, high = (array.min(initial=0.0), array.max(initial=0.0)) if array.ndim else (float(array), float(array))
    if math.isnan(low):
        raise ValueError(f"The {what} hold NaN, first at {np.argwhere(np.isnan(array))[0].tolist()}.")
    if finite and math.isinf(max(high, -low)):
        raise ValueError(f"The {what} must be finite. To forbid states, put +inf in a Table or a Unary.")
    if high == math.inf:
        high = array.max(initial=0.0, where=array < math.inf)
    if max(high, -low) > LARGEST_COST:
        worst = low if -low > high else high
        raise ValueError(f"The {what} hold {worst}, beyond ±{LARGEST_COST}. Only +inf may be, and it forbids.")
    return frozen(array)


def copied_scopes(scopes: Any) -> Any:
    if is_frame(scopes):
        whole_numbers = all(isinstance(dtype, np.dtype) and dtype.kind == "i" for dtype in scopes.dtypes)
        return scopes.to_numpy(copy=True) if whole_numbers else list(scopes.itertuples(index=False, name=None))
    if isinstance(scopes, np.ndarray):
        return scopes.copy()
    return None if scopes is None else list(scopes)
