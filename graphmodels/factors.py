"""Groups of factors. A group is a few arrays, however many factors it holds."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Floats, Ints, frozen, negative_log
from graphmodels.variables import Variables, as_integers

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
    """What all kinds of factor share.

    Attributes:
        scopes: ``(F, arity)`` flat variable indices. Set once the group is in a graph.
        weights: ``(F,)`` multipliers of the finite costs.
        lookup: Where the costs are. Set once the group is in a graph.
    """

    scopes: Ints
    lookup: Lookup

    def __init__(self, scopes: Any, weights: ArrayLike) -> None:
        self._written = scopes.copy() if isinstance(scopes, np.ndarray) else _listed(scopes)
        self.weights: Floats = checked_costs(weights, "weights", finite=True)

    def __len__(self) -> int:
        return len(self.scopes)

    @property
    def arity(self) -> int:
        """The number of variables in each factor."""
        return self.scopes.shape[1]

    def bind(self, variables: Variables) -> Self:
        """A copy of the group, checked against a graph's variables and holding their indices."""
        bound = copy.copy(self)
        bound.scopes = (
            variables.checked(as_integers(self.scopes, "Scopes")) if hasattr(self, "scopes") else self._find(variables)
        )
        bound._written = None
        weights = self.weights
        if weights.ndim and weights.shape != (len(bound),):
            if weights.shape != variables.shape or bound.scopes.shape != (len(variables), 1):
                raise ValueError(f"Expected one weight or {len(bound)}, but got shape {weights.shape}.")
            weights = weights.ravel()
        bound.weights = np.broadcast_to(weights, len(bound))
        bound.lookup = bound._lay_out(variables)
        return bound

    def entries(self, labels: Ints, rows: Ints | slice = slice(None)) -> Ints:
        """Which of ``lookup.values`` each factor, or each of some rows, reads under a flat labelling."""
        at = self.lookup.origin + self.lookup.step * np.arange(len(self))[rows]
        for axis, stride in enumerate(self.lookup.strides):
            at += stride * labels[self.scopes[rows, axis]].astype(np.int64)
        return at

    def factor_costs(self, labels: Ints, scale: float = 1.0, rows: Ints | slice = slice(None)) -> Floats:
        """The weighted costs of those entries."""
        return weigh(self.lookup.values[self.entries(labels, rows)], scale * self.weights[rows])

    def raw_tables(self) -> Floats:
        """A read-only ``(F, K1, K2, ...)`` view of the costs before weighting. Nothing is copied."""
        values, strides, shape, step, origin, _ = self.lookup
        in_bytes = [values.itemsize * stride for stride in (step, *strides)]
        return np.lib.stride_tricks.as_strided(values[origin:], (len(self), *shape), in_bytes, writeable=False)

    def tables(self, scale: float = 1.0) -> Floats:
        """``(F, K1, K2, ...)`` weighted costs. Entries for states that a variable lacks mean nothing."""
        return weigh(self.raw_tables(), (scale * self.weights).reshape(-1, *[1] * self.arity))

    def _find(self, variables: Variables) -> Ints:
        return variables.scopes(self._written)

    def _lay_out(self, variables: Variables) -> Lookup:
        raise NotImplementedError


class Unary(Group):
    """A cost for each state of single variables.

    Args:
        costs: ``(*graph.shape, K)``; or ``(F, K)`` or one shared row with ``variables``; or
            ``{variable: costs}``. Where variables differ in their number of states, K is the largest, and
            a variable reads the start of its row.
        variables: The variables that the rows belong to. By default, all of them in order.
        weights: A scalar, or one weight a row.
    """

    def __init__(
        self, costs: ArrayLike | Mapping[Any, ArrayLike], variables: Any = None, *, weights: ArrayLike = 1.0
    ) -> None:
        self._lengths = None
        if isinstance(costs, Mapping):
            variables, rows = list(costs), [np.ravel(row) for row in costs.values()]
            self._lengths = np.array([len(row) for row in rows])
            costs = [np.pad(row, (0, self._lengths.max() - len(row))) for row in rows]
        if isinstance(variables, np.ndarray) and variables.dtype == bool:
            raise ValueError("variables= takes indices, not a mask. Use np.flatnonzero(mask).")
        if isinstance(variables, str):
            raise ValueError(f"variables= takes a list, as in [{variables!r}].")
        if isinstance(variables, np.ndarray):
            variables = variables[:, None]
        elif variables is not None:
            variables = [(variable,) for variable in variables]
        super().__init__(variables, weights)
        self.costs: Floats = checked_costs(costs, "costs")

    @classmethod
    def from_probabilities(
        cls, probabilities: ArrayLike | Mapping[Any, ArrayLike], variables: Any = None, **options: Any
    ) -> Self:
        """Costs of ``-log(probabilities)``. Rows need not sum to 1, and a zero forbids."""
        if isinstance(probabilities, Mapping):
            return cls({name: costs_of(row) for name, row in probabilities.items()}, **options)
        return cls(costs_of(probabilities), variables, **options)

    def _find(self, variables: Variables) -> Ints:
        if self._written is not None:
            return super()._find(variables).reshape(-1, 1)
        if self.costs.shape[:-1] not in (variables.shape, (len(variables),)):
            expected = (*variables.shape, variables.most_states)
            raise ValueError(f"Expected costs of shape {expected}, but got {self.costs.shape}.")
        return frozen(np.arange(len(variables), dtype=np.int32).reshape(-1, 1))

    def _lay_out(self, variables: Variables) -> Lookup:
        if self._lengths is not None:
            _check_states(variables, self.scopes[:, 0], self._lengths)
        width = _most_states(variables, self.scopes[:, 0])
        shared = self.costs.shape == (width,)
        if len(self) and not shared and (self.costs.shape[-1:], self.costs.size) != ((width,), len(self) * width):
            raise ValueError(f"Expected costs of shape {(len(self), width)}, but got {self.costs.shape}.")
        return Lookup(self.costs.ravel(), (1,), (width,), 0 if shared else width)


class TruncatedDistance(Group):
    """``weight * min(|a - b| ** power, cap)`` on each edge, where a and b are state indices.

    Args:
        edges: ``(E, 2)`` variables.
        weights: A scalar, or one weight an edge.
        power: Any positive number. Messages are quickest for 1 and 2.
        cap: The largest cost before weighting.
    """

    def __init__(self, edges: Any, weights: ArrayLike = 1.0, power: float = 1, cap: float = math.inf) -> None:
        super().__init__(edges, weights)
        if not (0 < power < math.inf and cap >= 0):
            raise ValueError(f"power must be positive and cap not negative, but they are {power} and {cap}.")
        self.power, self.cap = float(power), float(cap)

    def _find(self, variables: Variables) -> Ints:
        edges = super()._find(variables)
        if len(edges) and edges.shape[1] != 2:
            raise ValueError(f"Expected edges of shape (E, 2), but got {edges.shape}.")
        return edges.reshape(-1, 2)

    def _lay_out(self, variables: Variables) -> Lookup:
        _check_state_order(variables, self.scopes)
        shape = tuple(_most_states(variables, ends) for ends in self.scopes.T)
        span = max(shape)
        profile = np.minimum(np.abs(np.arange(-span, span + 1.0)) ** self.power, self.cap)
        reach = max(int(np.count_nonzero(profile[span:-1] < profile[-1])) - 1, 0)
        return Lookup(checked_costs(profile, "distances", finite=True), (-1, 1), shape, 0, span, reach)


class Potts(TruncatedDistance):
    """``weight`` on each edge whose two ends differ.

    Args:
        edges: ``(E, 2)`` variables.
        weights: A scalar, or one weight an edge. A negative weight rewards differing.
    """

    def __init__(self, edges: Any, weights: ArrayLike = 1.0) -> None:
        super().__init__(edges, weights, power=1, cap=1)


class Table(Group):
    """Factors of any arity, each with a cost for every combination of states.

    Args:
        scopes: ``(F, arity)`` variables. Axis i of a table belongs to column i.
        costs: One shared table ``(K1, K2, ...)``, or one a factor ``(F, K1, K2, ...)``. +inf forbids.
        weights: A scalar, or one weight a factor.
    """

    def __init__(self, scopes: Any, costs: ArrayLike, weights: ArrayLike = 1.0) -> None:
        super().__init__(scopes, weights)
        self.costs: Floats = checked_costs(costs, "costs")

    @classmethod
    def from_probabilities(cls, scopes: Any, probabilities: ArrayLike, weights: ArrayLike = 1.0) -> Self:
        """Costs of ``-log(probabilities)``. Tables need not sum to 1, and a zero forbids."""
        return cls(scopes, costs_of(probabilities), weights)

    @classmethod
    def single(
        cls, scope: Sequence[Any], costs: ArrayLike | None = None, *, probabilities: ArrayLike | None = None
    ) -> Self:
        """One factor, from either its costs or its probabilities."""
        if costs is not None and probabilities is None:
            return cls([scope], costs)
        if probabilities is not None and costs is None:
            return cls.from_probabilities([scope], probabilities)
        raise ValueError("Give either costs or probabilities.")

    def with_costs(self, costs: ArrayLike) -> Self:
        """The same factors with other costs."""
        changed = copy.copy(self)
        changed.costs = checked_costs(costs, "costs")
        return changed

    @property
    def shared(self) -> bool:
        """Whether all the factors read one table."""
        return self.costs.ndim == self.arity

    def _find(self, variables: Variables) -> Ints:
        scopes = super()._find(variables)
        return scopes.reshape(0, self.costs.ndim) if scopes.shape == (0, 0) else scopes

    def _lay_out(self, variables: Variables) -> Lookup:
        shape = self.costs.shape if self.shared else self.costs.shape[1:]
        if not self.shared and (len(shape) != self.arity or self.costs.shape[:1] != (len(self),)):
            raise ValueError(
                f"Costs of shape {self.costs.shape} are neither one table over {self.arity} variables "
                f"nor {len(self)} of them."
            )
        if not variables.uniform or any(size != variables.most_states for size in shape):
            _check_states(variables, self.scopes, np.array(shape, np.int64))
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(self.arity))
        return Lookup(self.costs.ravel(), strides, shape, 0 if self.shared else math.prod(shape))


def weigh(costs: Array, weights: Any) -> Floats:
    """``weights * costs``, in which +inf stays +inf whatever its weight."""
    forbidden = np.isinf(costs)
    return np.where(forbidden, np.inf, weights * np.where(forbidden, 0.0, costs))


def checked_costs(values: Any, what: str, *, finite: bool = False) -> Floats:
    """A read-only float64 copy of ``values``, which hold no NaN, no -inf and nothing that could overflow."""
    array = np.array(values, np.float64, order="C")
    low, high = array.min(initial=0.0), array.max(initial=0.0)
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


def costs_of(probabilities: ArrayLike) -> Floats:
    """``-log(probabilities)``, for values that are finite and not negative."""
    array = np.asarray(probabilities, np.float64)
    for wrong, fault in ((np.isnan(array), "NaN"), (array < 0, "a negative value"), (np.isinf(array), "inf")):
        if wrong.any():
            raise ValueError(f"The probabilities hold {fault}, first at {np.argwhere(wrong)[0].tolist()}.")
    return negative_log(array)


def _listed(scopes: Any) -> Any:
    return None if scopes is None else list(scopes)


def _most_states(variables: Variables, indices: Ints) -> int:
    return variables.most_states if variables.uniform else int(variables.cardinalities[indices].max(initial=1))


def _check_states(variables: Variables, scopes: Ints, expected: Ints) -> None:
    if (wrong := variables.cardinalities[scopes] != expected).any():
        index = int(scopes[wrong][0])
        raise ValueError(
            f"Variable {variables.name(index)!r} has {variables.cardinalities[index]} states, but the shape "
            f"of the costs gives it {np.broadcast_to(expected, wrong.shape)[wrong][0]}."
        )


def _check_state_order(variables: Variables, edges: Ints) -> None:
    """Distances compare positions, which would be wrong for ["no", "yes"] beside ["yes", "no"]."""
    if variables.states is None or len(set(variables.states)) == 1:
        return
    for a, b in edges.tolist():
        first, second = variables.states[a], variables.states[b]
        if any(state in second and second.index(state) != place for place, state in enumerate(first)):
            raise ValueError(
                f"{variables.name(a)!r} and {variables.name(b)!r} list the same states in different places."
            )
