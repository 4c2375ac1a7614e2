"""The kinds of factor that solvers read directly: unary costs, distances and tables."""

import copy
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Bools, Floats, Ints, frozen, negative_log
from graphmodels.model.alignment import (
    OtherStatesError,
    aligned_costs,
    moved_states,
    reordered,
    states_keep_their_places,
)
from graphmodels.model.groups import Group, Lookup, checked_costs
from graphmodels.model.labelled import (
    Labelled,
    convert_labelled,
    has_labels,
    is_frame,
    is_series,
    rows_by_name,
    split_labels,
)
from graphmodels.model.variables import Variables


class _ListedCosts(Group):
    """Factors that hold a cost for every combination of states."""

    costs: Floats
    _labelled_costs: Labelled | list[Any] | None = None  # waiting for a graph to say what their order is

    def _set_costs(self, costs: Any) -> None:
        self._labelled_costs = convert_labelled(costs, lambda values: checked_costs(values, "costs"))
        self.costs = checked_costs(() if self._labelled_costs else costs, "costs")

    def _fitted(self, variables: Variables) -> Self:
        labelled, self._labelled_costs = self._labelled_costs, None
        if isinstance(labelled, Labelled):
            self.costs = checked_costs(aligned_costs(labelled, variables, self.scopes, self._row_labels), "costs")
        elif labelled:
            if len(labelled) != len(self):
                raise ValueError(f"Expected the costs of {len(self)} factors, but got {len(labelled)}.")
            tables = [
                aligned_costs(each, variables, scope[None], None) if isinstance(each, Labelled) else each
                for each, scope in zip(labelled, self.scopes)
            ]
            self.costs = checked_costs(self._stacked(tables), "costs")
        return super()._fitted(variables)

    def with_numbers(self, numbers: ArrayLike) -> Group:
        changed = Unary(numbers, weights=self.weights) if isinstance(self, Unary) else Table((), numbers, self.weights)
        changed.scopes, changed._variables = self.scopes, self._variables
        return changed

    def subset(self, rows: Ints | Bools) -> Self:
        part = super().subset(rows)
        if self.lookup.step:
            part.costs = frozen(self.raw_tables()[rows])
        return part

    def _stacked(self, tables: list[Array]) -> Any:
        return tables

    def _with_moved_states(self, old_scopes: Ints, source: Variables, target: Variables) -> Group:
        if not self._labelled_costs and (orders := moved_states(old_scopes, self.scopes, source, target)):
            arity = self.arity
            tables = self.costs if self.costs.ndim == arity else self.costs.reshape(-1, *self.costs.shape[-arity:])
            self.costs = checked_costs(reordered(tables, orders), "costs")
        return self


class Unary(_ListedCosts):
    """A cost for each state of single variables.

    Args:
        costs: ``(*graph.shape, K)``; or ``(F, K)`` or one shared row with ``variables``; or
            ``{variable: costs}``. Where variables differ in their number of states, K is the largest, and
            a variable reads the start of its row. A DataFrame has a row for each variable and a column for
            each state. A row may be a Series or ``{state: cost}``.
        variables: The variables that the rows belong to. By default, all of them in order.
        weights: A scalar, one weight a row, or a Series or dict by variable.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph({"sky": ["clear", "cloudy"]}, [gm.Unary({"sky": [0.5, 2.0]})])
        >>> graph.energy({"sky": "cloudy"})
        2.0
    """

    def __init__(
        self, costs: ArrayLike | Mapping[Any, ArrayLike], variables: Any = None, *, weights: ArrayLike = 1.0
    ) -> None:
        self._lengths: Ints | None = None
        given: Any = costs
        if (rows := rows_by_name(costs)) is not None:
            variables, given = list(rows), [row if has_labels(row) else np.ravel(row) for row in rows.values()]
            if not any(map(has_labels, given)):
                given = self._stacked(given)
        elif isinstance(costs, list) and all(isinstance(row, list) for row in costs) and len(set(map(len, costs))) > 1:
            given = self._stacked(costs)
        elif isinstance(costs, Labelled) or is_series(costs):
            given = _by_variable_and_state(split_labels(costs))
        if getattr(variables, "dtype", None) in (bool, "boolean"):
            raise ValueError("variables= takes indices, not a mask. Use np.flatnonzero(mask).")
        if isinstance(variables, str):
            raise ValueError(f"variables= takes a list, as in [{variables!r}].")
        if is_series(variables):
            variables = variables.to_frame()
        elif isinstance(variables, np.ndarray):
            variables = variables[:, None]
        elif variables is not None and not is_frame(variables):
            variables = [(variable,) for variable in variables]
        super().__init__(variables, weights)
        self._set_costs(given)

    @classmethod
    def from_probabilities(
        cls, probabilities: ArrayLike | Mapping[Any, ArrayLike], variables: Any = None, **options: Any
    ) -> Self:
        """Make the group from probabilities, such as a classifier's.

        Args:
            probabilities: In any form that ``costs`` takes. Rows need not sum to 1, and a zero forbids.
            variables: The variables that the rows belong to. By default, all of them in order.
            **options: ``weights``, as in `Unary`.

        Returns:
            A group whose costs are ``-log(probabilities)``.
        """
        if (rows := rows_by_name(probabilities)) is not None:
            return cls({name: _costs_keeping_labels(row) for name, row in rows.items()}, **options)
        return cls(_costs_keeping_labels(probabilities), variables, **options)

    def subset(self, rows: Ints | Bools) -> Self:
        assert self._variables is not None
        part = super().subset(rows)
        part.costs, part._lengths = part.costs[..., : _most_states(self._variables, part.scopes[:, 0])], None
        return part

    def _stacked(self, tables: list[Array]) -> Any:
        self._lengths = lengths = np.array([len(row) for row in tables])
        width = lengths.max(initial=0)
        return [row if len(row) == width else np.pad(row, (0, width - len(row))) for row in tables]

    def _find(self, variables: Variables) -> Ints:
        if self._written is not None:
            scopes = super()._find(variables)
            if scopes.shape[1] > 1:
                raise ValueError(f"variables= takes one variable a row, but has {scopes.shape[1]}.")
            return scopes.reshape(-1, 1)
        labelled = self._labelled_costs
        if isinstance(labelled, Labelled) and labelled.values.ndim == 2:
            # As in a dict, the variables may be the columns. Only their names can say so.
            names = set(variables.names or ())
            if names and not names.issuperset(labelled.labels[0]) and names.issuperset(labelled.labels[1]):
                self._labelled_costs = labelled = labelled.transposed((1, 0))
            return variables.checked(variables.indices(labelled.labels[0])[:, None])
        if not labelled and self.costs.shape[:-1] not in (variables.shape, (len(variables),)):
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

    References:
        P. F. Felzenszwalb and D. P. Huttenlocher, "Efficient belief propagation for early vision", International
            Journal of Computer Vision 70(1), 2006.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([8, 8], [gm.TruncatedDistance([(0, 1)], power=2, cap=9)])
        >>> graph.energy([0, 2]), graph.energy([0, 7])
        (4.0, 9.0)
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
        # A saved group has scopes but no written edges, and must open with the energies that it had.
        is_new_potts = isinstance(self, Potts) and self._written is not None and len(self._written) > 0
        _check_state_order(variables, self.scopes, by_name=is_new_potts)
        shape = tuple(_most_states(variables, ends) for ends in self.scopes.T)
        span = max(shape)
        profile = np.minimum(np.abs(np.arange(-span, span + 1.0)) ** self.power, self.cap)
        reach = max(int(np.count_nonzero(profile[span:-1] < profile[-1])) - 1, 0)
        return Lookup(checked_costs(profile, "distances", finite=True), (-1, 1), shape, 0, span, reach)

    def _with_moved_states(self, old_scopes: Ints, source: Variables, target: Variables) -> Group:
        try:
            orders = moved_states(old_scopes, self.scopes, source, target)
        except OtherStatesError:  # a distance holds no cost of any one state, so it can serve new states too
            if isinstance(self, Potts) or states_keep_their_places(old_scopes, self.scopes, source, target):
                return self
            raise
        if orders is None:
            return self
        old = self.raw_tables()[0]
        new = reordered(old, orders)
        counts = target.cardinalities[self.scopes]
        row_exists = np.arange(old.shape[0]) < counts[:, :1]
        column_exists = np.arange(old.shape[1]) < counts[:, 1:]
        exists = row_exists[:, :, None] & column_exists[:, None, :]
        if ((new == old) | ~exists).all():
            return self
        table = Table((), new, self.weights)
        table.scopes = self.scopes
        return table


class Potts(TruncatedDistance):
    """``weight`` on each edge whose two ends differ.

    Args:
        edges: ``(E, 2)`` variables.
        weights: A scalar, or one weight an edge. A negative weight rewards differing.

    Examples:
        >>> import numpy as np
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph(np.full((2, 2), 3), [gm.Potts(gm.grid_edges((2, 2)), 0.5)])
        >>> graph.energy([[0, 0], [2, 2]])
        1.0
    """

    def __init__(self, edges: Any, weights: ArrayLike = 1.0) -> None:
        super().__init__(edges, weights, power=1, cap=1)


class Table(_ListedCosts):
    """Factors of any arity, each with a cost for every combination of states.

    Args:
        scopes: ``(F, arity)`` variables. Axis i of a table belongs to column i.
        costs: One shared table ``(K1, K2, ...)``, or one a factor ``(F, K1, K2, ...)``. +inf forbids. A table
            may be a DataFrame, or a Series with a level for each variable, labelled by state.
        weights: A scalar, or one weight a factor.

    Attributes:
        child_axis: In a Bayesian network's tables, the axis along which the probabilities sum to 1. Otherwise None.

    Examples:
        >>> import numpy as np
        >>> import graphmodels as gm
        >>> never_falls = gm.Table([(0, 1), (1, 2)], [[0, 1], [np.inf, 0]])
        >>> graph = gm.FactorGraph([2, 2, 2], [never_falls])
        >>> graph.energy([0, 1, 1]), graph.energy([0, 1, 0])
        (1.0, inf)
    """

    child_axis: int | None = None
    _function: Callable[..., float] | None = None

    def __init__(self, scopes: Any, costs: ArrayLike, weights: ArrayLike = 1.0) -> None:
        super().__init__(scopes, weights)
        self._set_costs(costs)

    @classmethod
    def from_probabilities(cls, scopes: Any, probabilities: ArrayLike, weights: ArrayLike = 1.0) -> Self:
        """Make the group from probabilities or potentials.

        Args:
            scopes: ``(F, arity)`` variables.
            probabilities: In any form that ``costs`` takes. Tables need not sum to 1, and a zero forbids.
            weights: A scalar, or one weight a factor.

        Returns:
            A group whose costs are ``-log(probabilities)``.
        """
        return cls(scopes, _costs_keeping_labels(probabilities), weights)

    @classmethod
    def single(
        cls, scope: Sequence[Any], costs: ArrayLike | None = None, *, probabilities: ArrayLike | None = None
    ) -> Self:
        """Make one factor, from either its costs or its probabilities.

        Args:
            scope: Its variables, one for each axis of the table.
            costs: ``(K1, K2, ...)``. +inf forbids.
            probabilities: ``(K1, K2, ...)``, in place of ``costs``. A zero forbids.

        Returns:
            A group of one factor.
        """
        if costs is not None and probabilities is None:
            return cls([scope], costs)
        if probabilities is not None and costs is None:
            return cls.from_probabilities([scope], probabilities)
        raise ValueError("Give either costs or probabilities.")

    @staticmethod
    def from_function(scopes: Any, function: Callable[..., float], weights: ArrayLike = 1.0) -> "Table":
        """Make the group from a Python function, which is called for each combination once the group is in a graph.

        Args:
            scopes: ``(F, arity)`` variables.
            function: From one state for each variable, by name if they have names, to a cost. +inf forbids.
            weights: A scalar, or one weight a factor.

        Examples:
            >>> import graphmodels as gm
            >>> gap = gm.Table.from_function([("a", "b")], lambda a, b: abs(a - b))
            >>> gm.FactorGraph({"a": [10, 20], "b": [12, 30]}, [gap]).energy({"a": 20, "b": 12})
            8.0
        """
        table = Table(scopes, (), weights)
        table._function = function
        return table

    def with_costs(self, costs: ArrayLike) -> Self:
        """Replace the costs, and keep the scopes and weights.

        Args:
            costs: As in `Table`.

        Returns:
            A new group, for `FactorGraph.with_groups`.
        """
        changed = copy.copy(self)
        changed._set_costs(costs)
        changed.child_axis = None
        return changed

    @property
    def shared(self) -> bool:
        """Whether all the factors read one table."""
        return self.costs.ndim == self.arity

    def _find(self, variables: Variables) -> Ints:
        scopes = super()._find(variables)
        if self._function is not None and len(scopes):
            self.costs, self._function = _tabulated(self._function, variables, scopes), None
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


def costs_of(probabilities: ArrayLike) -> Floats:
    """``-log(probabilities)``, for values that are finite and not negative."""
    array = np.asarray(probabilities, np.float64)
    for wrong, fault in ((np.isnan(array), "NaN"), (array < 0, "a negative value"), (np.isinf(array), "inf")):
        if wrong.any():
            raise ValueError(f"The probabilities hold {fault}, first at {np.argwhere(wrong)[0].tolist()}.")
    return negative_log(array)


def _tabulated(function: Callable[..., float], variables: Variables, scopes: Ints) -> Floats:
    """One table if all the scopes have the same states, and otherwise one for each."""
    states = [tuple(map(variables.state_names, scope)) for scope in scopes.tolist()]
    if len({tuple(map(len, axes)) for axes in states}) > 1:
        raise ValueError("The tables of a group have one shape. Put scopes with other numbers of states in another.")
    tables = {
        axes: np.reshape([function(*each) for each in itertools.product(*axes)], tuple(map(len, axes)))
        for axes in dict.fromkeys(states)
    }
    return checked_costs(tables[states[0]] if len(tables) == 1 else [tables[axes] for axes in states], "costs")


def _costs_keeping_labels(probabilities: Any) -> Any:
    return convert_labelled(probabilities, costs_of) or costs_of(probabilities)


def _by_variable_and_state(costs: Any) -> Labelled:
    """A Series that is indexed by (variable, state) as a table. Anything else as it is."""
    return costs.with_levels_as_axes() if costs.values.ndim == 1 and isinstance(costs.titles[0], tuple) else costs


def _most_states(variables: Variables, indices: Ints) -> int:
    return variables.most_states if variables.uniform else int(variables.cardinalities[indices].max(initial=1))


def _check_states(variables: Variables, scopes: Ints, expected: Ints) -> None:
    if (wrong := variables.cardinalities[scopes] != expected).any():
        index = int(scopes[wrong][0])
        raise ValueError(
            f"Variable {variables.name(index)!r} has {variables.cardinalities[index]} states, but the shape "
            f"of the costs gives it {np.broadcast_to(expected, wrong.shape)[wrong][0]}."
        )


def _check_state_order(variables: Variables, edges: Ints, by_name: bool) -> None:
    """Distances compare positions, which would be wrong for ["no", "yes"] beside ["yes", "no"].

    ``by_name``, they would also be wrong for ["red", "green"] beside ["blue", "green"].
    """
    if variables.states is None or len(set(variables.states)) == 1:
        return
    for a, b in edges.tolist():
        first, second = variables.states[a], variables.states[b]
        if any(state in second and second.index(state) != place for place, state in enumerate(first)):
            raise ValueError(
                f"{variables.name(a)!r} and {variables.name(b)!r} list the same states in different places."
            )
        if by_name and set(first) & set(second) and any(own != other for own, other in zip(first, second)):
            raise ValueError(
                f"{variables.name(a)!r} and {variables.name(b)!r} have different states in the same place. "
                "Use Table.from_function to compare them by name."
            )
