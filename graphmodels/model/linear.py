"""Factors whose costs are features times coefficients, as in a conditional random field."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from graphmodels.arrays import Bools, Floats, Ints, frozen
from graphmodels.model.factors import Potts, Table, Unary
from graphmodels.model.groups import Group, checked_costs
from graphmodels.model.labelled import axis_labels, check_distinct, has_labels, is_frame, listing
from graphmodels.model.variables import Variables


class Linear(Group):
    """What `LinearUnary`, `LinearTable` and `LinearPotts` share. `learn` fits their coefficients.

    Args:
        scopes: As in `Table`. Use one of the three kinds, and not this class.
        weights: As in `Table`.

    Attributes:
        features: ``(F, D)``, dense or sparse, with a row for each factor.
        feature_names: The columns, if the features came in a DataFrame. Otherwise None.
        coefficients: With a row for each feature. Zeros, if none were given, once the group is in a graph.

    Examples:
        >>> import graphmodels as gm
        >>> group = gm.LinearUnary([[1.0, 2.0]]).with_coefficients([[0, 1], [0, 3]])
        >>> gm.FactorGraph([2], [group]).energy([1])
        7.0
    """

    features: Any
    feature_names: list[Any] | None
    coefficients: Any

    def with_coefficients(self, coefficients: ArrayLike, feature_names: Sequence[Any] | None = None) -> Self:
        """Replace the coefficients.

        Args:
            coefficients: With a row for each feature.
            feature_names: Of those rows. Features that have names are put in this order.

        Returns:
            A new group, for `FactorGraph.with_groups`.
        """
        changed = copy.copy(self)
        changed._set_coefficients(coefficients, feature_names)
        return changed

    def subset(self, rows: Ints | Bools) -> Self:
        part = super().subset(rows)
        part.features = self.features[rows]
        return part

    def _set_features(self, features: Any, coefficients: ArrayLike | None) -> None:
        self.feature_names = None
        if is_frame(features):
            self.feature_names = [name if type(name) in (str, int) else str(name) for name in features.columns.tolist()]
            if text := [name for name, dtype in features.dtypes.items() if dtype.kind not in "biuf"]:
                raise ValueError(f"The feature {text[0]!r} is no number. Encode it, as pandas.get_dummies does.")
        check_distinct(self.feature_names or ())
        if np.ndim(features) < 2:
            raise ValueError("The features need a row for each factor, and a column for each feature.")
        if sparse.issparse(features):
            self.features = sparse.csr_array(features, dtype=float, copy=True)
            self.features.sum_duplicates()
            checked_costs(self.features.data, "features", finite=True)
        else:
            self.features = checked_costs(features, "features", finite=True)
        self.coefficients = None
        if coefficients is not None:
            self._set_coefficients(coefficients, None)

    def _set_coefficients(self, coefficients: ArrayLike, names: Sequence[Any] | None) -> None:
        if has_labels(coefficients):
            raise ValueError("Give the coefficients as an array, in the order of the features and the states.")
        self.coefficients = checked_costs(coefficients, "coefficients", finite=True)
        if isinstance(coefficients, np.ndarray) and coefficients.flags.owndata and not coefficients.flags.writeable:
            self.coefficients = coefficients.astype(float, copy=False)  # thousands of graphs may share it
        if names is None or self.feature_names is None or list(names) == self.feature_names:
            return
        if differing := [*set(names).symmetric_difference(self.feature_names)]:
            raise ValueError(f"The features and the coefficients do not both have {listing(differing)}.")
        column_of = {name: column for column, name in enumerate(self.feature_names)}
        self.features, self.feature_names = self.features[:, [column_of[name] for name in names]], list(names)

    def _products(self, shape: tuple[int, ...]) -> Floats:
        """Each factor's features times the coefficients, of which each feature has that ``shape``."""
        n_features = self.features.shape[-1]
        if self.features.ndim > 2:
            self.features = self.features.reshape(-1, n_features)
        if self.features.shape[0] != len(self):
            raise ValueError(f"Expected features for {len(self)} factors, but got {self.features.shape[0]} rows.")
        if self.coefficients is None:
            self.coefficients = np.broadcast_to(0.0, (n_features, *shape))
            return np.zeros((len(self), *shape))
        if self.coefficients.shape != (n_features, *shape):
            raise ValueError(f"Expected coefficients of shape {(n_features, *shape)}, not {self.coefficients.shape}.")
        products = self.features @ self.coefficients.reshape(n_features, -1)
        return frozen(products.reshape(len(self), *shape))

    def _with_moved_states(self, old_scopes: Ints, source: Variables, target: Variables) -> Group:
        return Group._with_moved_states(self, old_scopes, source, target)


class LinearUnary(Linear, Unary):
    """State k of a variable costs ``features[variable] @ coefficients[:, k]``.

    Args:
        features: ``(*graph.shape, D)`` or ``(F, D)``: an array, a SciPy sparse array, or a DataFrame by variable.
        coefficients: ``(D, K)``. By default zeros, for `learn` to start from.
        variables: Those that the rows belong to. By default, all of them in order.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.LinearUnary([[1, 0], [1, 2]], [[0, 1], [0, -1]])])
        >>> gm.solve(graph).labels.tolist()
        [0, 1]
    """

    def __init__(self, features: Any, coefficients: ArrayLike | None = None, variables: Any = None) -> None:
        self._set_features(features, coefficients)
        if variables is None and is_frame(features):
            variables = axis_labels(features.index)
        super().__init__(np.empty((*self.features.shape[:-1], 0)), variables)

    def subset(self, rows: Ints | Bools) -> Self:
        part = super().subset(rows)
        part.coefficients = self.coefficients[:, : part.costs.shape[-1]]
        return part

    def _find(self, variables: Variables) -> Ints:
        if self._written is None and self.features.shape[:-1] not in (variables.shape, (len(variables),)):
            expected = ", ".join(map(str, variables.shape))
            raise ValueError(f"Expected features of shape ({expected}, D), but got {self.features.shape}.")
        try:
            return super()._find(variables)
        except ValueError as error:
            advice = " A DataFrame goes by its index; to go by position, use reset_index(drop=True)."
            raise ValueError(f"{error}{advice if self.feature_names else ''}") from None

    def _fitted(self, variables: Variables) -> Self:
        _check_alike(variables, self.scopes)
        width = variables.cardinalities[self.scopes].max() if len(self) else variables.most_states
        self.costs = self._products((int(width),))
        return super()._fitted(variables)


class LinearTable(Linear, Table):
    """Factor f costs ``features[f] @ coefficients[:, a, b]`` when its variables take the states a and b.

    Args:
        scopes: ``(F, arity)`` variables, such as edges.
        features: ``(F, D)``: an array, a SciPy sparse array or a DataFrame, in the order of the scopes.
        coefficients: ``(D, K1, K2, ...)``. By default zeros, for `learn` to start from.

    Examples:
        >>> import graphmodels as gm
        >>> gm.FactorGraph([2, 2], [gm.LinearTable([(0, 1)], [[3.0]], [[[0, 1], [2, 0]]])]).energy([1, 0])
        6.0
    """

    def __init__(self, scopes: Any, features: Any, coefficients: ArrayLike | None = None) -> None:
        super().__init__(scopes, np.empty((0, 0)))
        self._set_features(features, coefficients)

    def with_costs(self, costs: ArrayLike) -> Self:
        raise ValueError("A LinearTable's costs follow from its features. Use with_coefficients.")

    def _fitted(self, variables: Variables) -> Self:
        _check_alike(variables, self.scopes)
        shape = (variables.most_states,) * self.arity
        if len(self):
            shape = tuple(variables.cardinalities[self.scopes[0]].tolist())
        elif self.coefficients is not None:
            shape = self.coefficients.shape[1:]
        self.costs = self._products(shape)
        return super()._fitted(variables)


class LinearPotts(Linear, Potts):
    """``features[edge] @ coefficients`` on each edge whose two ends differ.

    Args:
        edges: ``(E, 2)`` variables.
        features: ``(E, D)``: an array, a SciPy sparse array or a DataFrame, in the order of the edges.
        coefficients: ``(D,)``. By default zeros, for `learn` to start from.

    Examples:
        >>> import graphmodels as gm
        >>> gm.FactorGraph([3, 3], [gm.LinearPotts([(0, 1)], [[1, 0.5]], [2, -2])]).energy([0, 2])
        1.0
    """

    def __init__(self, edges: Any, features: Any, coefficients: ArrayLike | None = None) -> None:
        super().__init__(edges)
        self._set_features(features, coefficients)

    def with_numbers(self, numbers: ArrayLike) -> Group:
        changed = Potts((), numbers)
        changed.scopes, changed._variables = self.scopes, self._variables
        return changed

    def _fitted(self, variables: Variables) -> Self:
        self.weights = self._products(())
        return super()._fitted(variables)


def _check_alike(variables: Variables, scopes: Ints) -> None:
    """Coefficients go by a state's place, so along each axis that place must mean one thing."""
    for column in scopes.T.tolist() if variables.states else ():
        lists = sorted({variables.state_names(variable) for variable in column}, key=len)
        if unlike := [states for states in lists if states != lists[-1][: len(states)]]:
            raise ValueError(f"The variables must list their states alike, but have {unlike[0]} and {lists[-1]}.")
