"""Ising models and QUBO problems as factor graphs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmodels.model.factors import Potts, Table, Unary
from graphmodels.model.graph import FactorGraph
from graphmodels.model.labelled import as_mapping, in_order_of, is_frame, is_numbering, is_series


def ising(couplings: Any, fields: Any = None) -> FactorGraph:
    """The energy ``-sum(J[i, j] * s[i] * s[j]) - sum(h[i] * s[i])``, over each pair once, for spins of -1 and +1.

    These are physics' signs: a positive J favours equal spins, and a positive h favours +1. D-Wave's are the opposite,
    so negate both. Divide both by the temperature.

    Args:
        couplings: J, as ``{(i, j): J}``, which names the variables and their states -1 and 1. Or as a symmetric or
            triangular matrix, dense or sparse, with a zero diagonal; state 0 is then -1, and state 1 is +1.
            A DataFrame's labels name the variables.
        fields: h, as a dict or an array to match, or one number.

    Returns:
        A graph with the groups ``couplings``, ``fields`` and ``constant``.

    Examples:
        >>> import graphmodels as gm
        >>> best = gm.solve(gm.ising({("a", "b"): -1}, {"a": 0.5}))
        >>> best.assignment, best.energy
        ({'a': 1, 'b': -1}, -1.5)
    """
    is_by_pair = isinstance(couplings, Mapping) or is_series(couplings)
    fields = as_mapping(fields) if is_series(fields) else fields
    names, matrix = _matrix(couplings, fields)
    if matrix.diagonal().any():
        raise ValueError("A spin has no coupling with itself. Give its field in fields=.")
    if is_by_pair and matrix.multiply(matrix.T).count_nonzero():
        raise ValueError("A pair is given as both (i, j) and (j, i). Give each coupling once.")
    if not is_by_pair and sparse.triu(matrix).nnz and sparse.tril(matrix).nnz:
        if abs(matrix - matrix.T).max() > 1e-12 * abs(matrix).max():
            raise ValueError("The couplings must be symmetric, or fill only one triangle.")
        matrix = sparse.triu(matrix)
    edges, strengths = _pairs(matrix)
    if isinstance(fields, Mapping):
        known = range(matrix.shape[0]) if names is None else set(names)
        if unknown := [name for name in fields if name not in known]:
            raise ValueError(f"There is a field for {unknown[0]!r}, which the couplings have no row for.")
        fields = [fields.get(name, 0) for name in names or known]
    if np.shape(fields) not in ((), matrix.shape[:1]):
        raise ValueError(f"Expected one field or {matrix.shape[0]}, but got shape {np.shape(fields)}.")
    costs = np.outer(np.broadcast_to(0 if fields is None else fields, matrix.shape[0]), [1.0, -1.0])
    groups = {"couplings": Potts((), 2 * strengths), "fields": Unary(costs), "constant": Table([()], -strengths.sum())}
    groups["couplings"].scopes = edges
    return FactorGraph(_variables(names, matrix, (-1, 1)), groups)


def qubo(coefficients: Any) -> FactorGraph:
    """The energy ``sum(Q[i, j] * x[i] * x[j])``, over all the entries, for variables of 0 and 1. It is minimised.

    Args:
        coefficients: Q, as ``{(i, j): Q}``, which names the variables; or as a square matrix, dense or sparse. Both
            ``Q[i, j]`` and ``Q[j, i]`` count, and the diagonal holds the linear terms.

    Returns:
        A graph with the groups ``linear`` and ``quadratic``.

    Examples:
        >>> import graphmodels as gm
        >>> gm.solve(gm.qubo([[-1, 3], [0, -2]])).labels.tolist()
        [0, 1]
    """
    names, matrix = _matrix(coefficients, None)
    edges, strengths = _pairs(matrix)
    quadratic = Table((), [[0, 0], [0, 1]], strengths)
    quadratic.scopes = edges
    groups = {"linear": Unary(np.outer(matrix.diagonal(), [0, 1])), "quadratic": quadratic}
    return FactorGraph(_variables(names, matrix, (0, 1)), groups)


def _matrix(given: Any, fields: Any) -> tuple[list[Any] | None, Any]:
    """The variables' names if they have any, and a square sparse array."""
    if not (isinstance(given, Mapping) or is_series(given)):
        matrix = sparse.coo_array(given if sparse.issparse(given) else np.asarray(given, float))
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError("Expected a square matrix, or a dict by pair.")
        if not is_frame(given):
            return None, matrix.tocsr()
        if is_numbering(given.index.tolist()) and set(given.index) != set(given.columns):  # as read from a CSV file
            given = given.set_axis(given.columns)
        labels = given.index.tolist()
        matrix = sparse.csr_array(in_order_of(labels, given.T).T.to_numpy(float))
        return None if is_numbering(labels) else labels, matrix
    given = as_mapping(given)
    if np.ndim(fields) and not isinstance(fields, Mapping):
        raise ValueError("Couplings by name need their fields by name too.")
    names = list(
        dict.fromkeys([*(name for pair in given for name in pair), *(fields if isinstance(fields, Mapping) else ())])
    )
    places = {name: place for place, name in enumerate(names)}
    rows, columns = np.array([[places[a], places[b]] for a, b in given], int).reshape(-1, 2).T
    return names, sparse.csr_array((np.array(list(given.values()), float), (rows, columns)), (len(names),) * 2)


def _pairs(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    upper = sparse.triu(matrix + matrix.T, 1).tocoo()
    return np.column_stack([upper.row, upper.col]), upper.data.astype(float)


def _variables(names: list[Any] | None, matrix: Any, states: tuple[int, int]) -> Any:
    return np.full(matrix.shape[0], 2) if names is None else dict.fromkeys(names, states)
