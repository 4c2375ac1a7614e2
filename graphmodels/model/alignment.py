"""Put labelled costs and weights, and those of another graph, in the order of a graph's variables and states."""

import functools
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.model.labelled import BY_POSITION, Labelled, brief, check_distinct, is_numbering, listing
from graphmodels.model.variables import Variables


class OtherStatesError(ValueError):
    """A variable has other states than in the graph that a group comes from."""


def aligned_weights(weights: Labelled, variables: Variables, scopes: Ints, row_labels: Sequence[Any] | None) -> Floats:
    """One weight a factor. ``row_labels`` is the index of the pandas object that gave the scopes."""
    on_grid = variables.names is None and scopes.shape[1] == 1 and weights.values.shape == variables.shape
    if on_grid and row_labels is None and all(map(is_numbering, weights.labels)):
        return weights.values.ravel()[scopes[:, 0]]
    weights = weights.flattened()
    return weights.values[_rows(weights.labels[0], variables, scopes, row_labels)]


def aligned_costs(costs: Labelled, variables: Variables, scopes: Ints, row_labels: Sequence[Any] | None) -> Floats:
    """One table for all factors if that serves, or else one each. Short rows are padded."""
    arity = scopes.shape[1]
    if costs.values.ndim < arity:
        costs = costs.with_levels_as_axes()
    if costs.values.ndim == arity:
        tables, labels = _axes_by_title(costs, variables, scopes)
    elif (costs.values.ndim, arity) == (2, 1):
        tables, labels = costs.values[_rows(costs.labels[0], variables, scopes, row_labels)], costs.labels[1:]
    else:
        raise ValueError(f"The costs have {costs.values.ndim} labelled axes, but a factor has {arity} variables.")
    orders = [_state_orders(own, variables, column) for own, column in zip(labels, scopes.T)]
    tables = reordered(tables, orders)
    if np.isnan(tables).any():
        factor, *states = np.argwhere(np.isnan(tables if tables.ndim > arity else tables[None]))[0].tolist()
        place = {variables.name(v): variables.state_names(v)[s] for v, s in zip(scopes[factor].tolist(), states)}
        raise ValueError(f"The cost of {place} is missing or NaN.")
    return tables


def moved_scopes(scopes: Ints, source: Variables, target: Variables) -> Ints:
    """The indices in ``target`` of variables of ``source``. On a grid, a variable's place is its name."""
    if source.names is None and target.names is None:
        if source.shape == target.shape:
            return scopes
        if 1 in (len(source.shape), len(target.shape)):
            return target.checked(scopes)
        if len(source.shape) != len(target.shape):
            raise ValueError(f"It comes from a graph of shape {source.shape}, which has other axes.")
        return target.scopes(np.stack(np.unravel_index(scopes, source.shape), axis=-1))
    if source.names == target.names:
        return scopes
    used, places = np.unique(scopes, return_inverse=True)
    indices = target.indices([source.name(index) for index in used.tolist()])
    return target.checked(indices[places].reshape(scopes.shape))


def moved_states(before: Ints, after: Ints, source: Variables, target: Variables) -> list[Ints] | None:
    """For `reordered`, where the states in ``target`` stood in ``source``. None if none has moved.

    ``before`` and ``after`` are the same scopes in the two graphs.
    """
    if source.states is None and target.states is None:
        unchanged = (source.uniform and target.uniform and source.most_states == target.most_states) or np.array_equal(
            source.cardinalities[before], target.cardinalities[after]
        )
    else:
        unchanged = source.states == target.states and source.names == target.names
    if unchanged or not before.size:
        return None
    orders, moved = [], False
    for old_column, new_column in zip(before.T.tolist(), after.T.tolist()):
        rows = []
        for old, new in zip(old_column, new_column):
            own, wanted = source.state_names(old), target.state_names(new)
            if own != wanted and set(own) != set(wanted):
                raise OtherStatesError(
                    f"Variable {brief(target.name(new))} has the states {listing(wanted)}, "
                    f"but had {listing(own)} in the group's own graph."
                )
            moved |= own != wanted
            rows.append([own.index(state) for state in wanted])
        orders.append(_padded(rows))
    return orders if moved else None


def states_keep_their_places(before: Ints, after: Ints, source: Variables, target: Variables) -> bool:
    """Whether the variables of some scopes have at most gained or lost states at the end of their lists."""
    if source.states is None and target.states is None:
        return True
    pairs = set(zip(before.ravel().tolist(), after.ravel().tolist()))
    return all(a == b for old, new in pairs for a, b in zip(source.state_names(old), target.state_names(new)))


def reordered(tables: Floats, orders: Sequence[Ints]) -> Floats:
    """One table, or one a factor, in which state k on axis a of factor f is what was ``orders[a][f, k]``."""
    arity, count = len(orders), len(orders[0])
    if count and all((order == order[0]).all() for order in orders):
        return tables[(..., *np.ix_(*(order[0] for order in orders)))]
    places = [np.arange(count).reshape(-1, *[1] * arity)] if tables.ndim > arity else []
    for axis, order in enumerate(orders):
        places.append(np.expand_dims(order, [1 + other for other in range(arity) if other != axis]))
    return tables[tuple(places)]


def _rows(labels: Sequence[Any], variables: Variables, scopes: Ints, row_labels: Sequence[Any] | None) -> Ints:
    """Each factor's place among ``labels``, which name either the scopes' own rows or the factors' variables."""
    count, arity = scopes.shape
    if row_labels is not None and (labels == row_labels or list(labels) == list(row_labels)):
        return np.arange(count)
    if row_labels is None and is_numbering(labels):  # the usual cases of what follows, with no loop over factors
        if variables.names is None and arity == 1 and len(labels) > scopes.max(initial=0):
            return scopes[:, 0]
        if len(labels) == count and (variables.names is None or arity > 1):
            return np.arange(count)
    check_distinct(labels)
    place_of = {label: place for place, label in enumerate(labels)}
    if row_labels is not None and all(label in place_of for label in row_labels):
        check_distinct(row_labels)
        return np.array([place_of[label] for label in row_labels], int)

    keys: list[Any] = [tuple(map(variables.name, scope)) for scope in scopes.tolist()]
    if arity == 1:
        keys = [name for (name,) in keys]
        if variables.names is None and any(isinstance(label, tuple) for label in labels):
            place_of = {index: place for place, index in enumerate(variables.indices(labels).tolist())}
    missing = [key for key in keys if key not in place_of]
    if not missing:
        return np.array([place_of[key] for key in keys], int)
    # What is left of pandas' numbering after rows are dropped names nothing either, unless it could mean variables.
    in_order = arity > 1 and all(isinstance(label, Integral) for label in labels) and list(labels) == sorted(labels)
    if len(labels) == count and (in_order or is_numbering(labels)):
        return np.arange(count)
    raise ValueError(f"Nothing is labelled {brief(missing[0])}: the labels are {listing(labels)}. {BY_POSITION}")


def _axes_by_title(costs: Labelled, variables: Variables, scopes: Ints) -> tuple[Floats, Sequence[Sequence[Any]]]:
    """Axes that bear the names of a factor's variables, as a crosstab's do, belong to those variables."""
    if variables.names is None or all(title is None for title in costs.titles):
        return costs.values, costs.labels
    arrangements = set()
    for scope in scopes.tolist():
        names = [variables.name(index) for index in scope]
        others = (axis for axis, title in enumerate(costs.titles) if title not in names)
        if len(scopes) == 1 or set(names) == set(costs.titles):
            arrangements.add(tuple(costs.titles.index(n) if n in costs.titles else next(others, -1) for n in names))
        else:  # a table that a chain shares keeps its axes, whichever pair they are named after
            arrangements.add(tuple(range(len(names))))
    if len(arrangements) > 1 or any(-1 in each for each in arrangements):
        raise ValueError(f"Axes named {listing(costs.titles)} do not fit every factor in one way. {BY_POSITION}")
    if arrangements:
        costs = costs.transposed(arrangements.pop())
    return costs.values, costs.labels


def _state_orders(labels: Sequence[Any], variables: Variables, column: Ints) -> Ints:
    """For `reordered`, where each of some variables' states stands among ``labels``."""
    check_distinct(labels)
    place_of = {label: place for place, label in enumerate(labels)}

    @functools.cache
    def order(states: tuple[Any, ...]) -> list[int] | None:
        if all(state in place_of for state in states):
            return [place_of[state] for state in states]
        unnamed = labels == range(len(labels))  # a default numbering, as opposed to integers that someone wrote
        return list(range(len(states))) if unnamed and len(states) <= len(labels) else None

    kinds = variables.cardinalities[column] if variables.states is None else column
    _, examples, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
    rows = []
    for index in column[examples].tolist():
        states = variables.state_names(index)
        if (row := order(states)) is None:
            raise ValueError(
                f"Variable {brief(variables.name(index))} has the states {listing(states)}, "
                f"but its costs are labelled {listing(labels)}. {BY_POSITION}"
            )
        rows.append(row)
    if rows and (unused := set(range(len(labels))).difference(*rows)):
        raise ValueError(f"There are costs for {brief(labels[min(unused)])}, which is not a state of their variables.")
    return _padded(rows)[kind_of]


def _padded(rows: list[list[int]]) -> Ints:
    """Rows of one length. The short ones repeat their first entry, which is never read."""
    width = max(map(len, rows), default=0)
    return np.array([row + row[:1] * (width - len(row)) for row in rows], int).reshape(len(rows), width)
