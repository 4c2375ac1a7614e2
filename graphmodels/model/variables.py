"""A graph's variables: how many states each has, and what they are called."""

import contextlib
import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Ints, as_integers, frozen, starts
from graphmodels.compiled import copy_in_threads
from graphmodels.errors import UnknownStateError
from graphmodels.model.labelled import as_mapping, axis_labels, is_frame, is_missing, is_numbering, is_series, listing

MAX_INDEX = 2**31 - 1


class Variables:
    """Translates between what users write and the flat indices that everything else works in.

    Attributes:
        shape: The shape of a labelling.
        cardinalities: The number of states of each variable, flat.
        names: The variables' names, or None if they go by index.
        states: Each named variable's state names, or None.
    """

    def __init__(self, declared: ArrayLike | Mapping[Any, Any]) -> None:
        self.names: tuple[Hashable, ...] | None = None
        self.states: tuple[tuple[Hashable, ...], ...] | None = None
        declared = _without_pandas(declared)
        if isinstance(declared, Mapping):
            self.names = tuple(declared)
            self.states = tuple(_state_names(name, states) for name, states in declared.items())
            self._positions = {name: position for position, name in enumerate(self.names)}
            declared = [len(states) for states in self.states]
        counts = as_integers(declared, "The numbers of states")
        if counts.ndim == 0 or counts.size == 0:
            raise ValueError("Declare at least one variable: an array of state counts, or {name: states}.")
        self.shape: tuple[int, ...] = counts.shape
        self.most_states = int(counts.max())
        fewest = counts.min()
        if fewest < 1 or self.most_states > MAX_INDEX:
            wrong = int(counts.argmin() if fewest < 1 else counts.argmax())
            raise ValueError(f"Variable {self.name(wrong)!r} cannot have {counts.flat[wrong]} states.")
        self.uniform = bool(fewest == self.most_states)
        self.cardinalities: Ints = frozen(counts.astype(np.int64).ravel())

    def __len__(self) -> int:
        return len(self.cardinalities)

    @functools.cached_property
    def first_state(self) -> Ints:
        """Where each variable starts in an array that has one entry for every state of every variable."""
        return starts(self.cardinalities)

    def extended(self, added: Any) -> "Variables":
        """These and some more after them: ``{name: states}``, or numbers of states. A grid becomes flat."""
        if isinstance(added, Mapping) != (self.names is not None):
            raise ValueError("Add variables as the graph has them: by {name: states}, or by their numbers of states.")
        if self.names is None:
            return Variables(np.append(self.cardinalities, as_integers(added, "The numbers of states")))
        if taken := [name for name in added if name in self._positions]:
            raise ValueError(f"The graph already has the variable {taken[0]!r}.")
        return Variables(dict(zip(self.names, self.states or ())) | dict(added))

    def name(self, index: int) -> Hashable:
        """What users call the variable with this flat index."""
        return index if self.names is None else self.names[index]

    def state_names(self, index: int) -> tuple[Hashable, ...]:
        """What users call that variable's states."""
        return tuple(range(self.cardinalities[index])) if self.states is None else self.states[index]

    def index(self, variable: Any) -> int:
        """The flat index of a name or, without names, of a flat index or a coordinate tuple."""
        if self.names is not None:
            if not isinstance(variable, Hashable) or variable not in self._positions:
                raise ValueError(f"Unknown variable {variable!r}. The graph has {listing(self.names)}.")
            return self._positions[variable]
        place, shape = (variable, self.shape) if isinstance(variable, tuple) else ((variable,), (len(self),))
        if len(place) != len(shape) or not all(isinstance(axis, Integral) for axis in place):
            raise ValueError(f"Unknown variable {variable!r}. Use a flat index or a place in {self.shape}.")
        if not all(0 <= axis < size for axis, size in zip(place, shape)):
            raise ValueError(f"Variable {variable!r} is out of range for a graph of shape {self.shape}.")
        return int(np.ravel_multi_index(place, shape))

    def indices(self, variables: Sequence[Any] | Array) -> Ints:
        """`index` for each of many variables."""
        if self.names is None:
            with contextlib.suppress(ValueError):  # `index` says what is wrong
                given = np.asarray(variables)
                if given.dtype.kind in "iu":
                    return self.scopes(given[:, None])[:, 0]
        written = (tuple(each) if isinstance(each, np.ndarray) else each for each in variables)
        return np.array([self.index(variable) for variable in written], np.int32)

    def state_index(self, index: int, state: Any) -> int:
        """The position of a state among those of the variable with this flat index."""
        states = self.state_names(index)
        if state not in states:
            raise UnknownStateError(
                f"Unknown state {state!r} of variable {self.name(index)!r}. It has {listing(states)}."
            )
        return states.index(state)

    def scopes(self, written: Any) -> Ints:
        """Rows of variables, as users write them, as an ``(F, arity)`` array of flat indices."""
        if self.names is None:
            with contextlib.suppress(ValueError):  # ragged rows mix indices and coordinates, or are wrong
                array = np.asarray(written)
                if array.ndim > 1 and array.dtype.kind in "iuf":
                    written = array
        if isinstance(written, np.ndarray) and self.names is None:
            indices = as_integers(written, "Variable indices")
            if indices.ndim == 3 and indices.shape[2] == len(self.shape):
                outside = ((indices < 0) | (indices >= self.shape)).any(axis=2)
                if outside.any():
                    self.index(tuple(indices[outside][0].tolist()))  # raises, and names the place
                indices = np.asarray(np.ravel_multi_index(tuple(np.moveaxis(indices, 2, 0)), self.shape))
            return self.checked(indices)
        if any(isinstance(row, str) or not isinstance(row, Iterable) for row in written):
            raise ValueError("Expected one row of variables for each factor, as in [(a, b), (b, c)].")
        rows = [[self.index(variable) for variable in row] for row in written]
        if len({len(row) for row in rows}) > 1:
            raise ValueError("All factors of a group must have the same number of variables.")
        return self.checked(np.array(rows, np.int64).reshape(len(rows), -1 if rows else 0))

    def checked(self, scopes: Ints) -> Ints:
        """``scopes`` as read-only int32, once each row is known to name distinct variables that exist."""
        if scopes.ndim != 2:
            raise ValueError(f"Expected one row of variables for each factor, but got shape {scopes.shape}.")
        if scopes.size and (scopes.min() < 0 or scopes.max() >= len(self)):
            wrong = scopes.min() if scopes.min() < 0 else scopes.max()
            raise ValueError(f"Variable {wrong} is out of range for a graph of {len(self)} variables.")
        for axis in range(1, scopes.shape[1]):
            for earlier in range(axis):
                if (repeats := scopes[:, axis] == scopes[:, earlier]).any():
                    row = int(repeats.argmax())
                    raise ValueError(f"Factor {row} names {self.name(int(scopes[row, axis]))!r} twice.")
        return frozen(np.ascontiguousarray(scopes, np.int32))

    def labels(self, labels: ArrayLike | Mapping[Any, Any], *, partial: bool = False) -> Ints:
        """A labelling as a fresh, flat array of state indices. If ``partial``, -1 marks the unknown.

        A dict, a Series or a DataFrame goes by name, and NaN in it is unknown, as a masked value is.
        """
        if partial and type(labels) is dict:  # evidence, which may come many thousand times a second
            return self._named_labels(labels)
        if is_frame(labels):
            labels = self._cells(labels)
        if isinstance(labels, Mapping) or is_series(labels):
            labels = self._series_labels(labels) if is_series(labels) else self._named_labels(labels)
            if not partial and (unknown := labels == -1).any():
                raise ValueError(f"The labelling gives no state to {self.name(int(unknown.argmax()))!r}.")
        if isinstance(labels, np.ma.MaskedArray):
            if not partial and labels.mask.any():
                raise ValueError("The labelling has masked values, but must give every variable a state.")
            labels = np.where(labels.mask, np.int8(-1), labels.data)
        given = as_integers(labels, "Labels")
        if given.shape not in (self.shape, (len(self),)):
            raise ValueError(f"Labels of shape {given.shape} do not fit a graph of shape {self.shape}.")
        given = given.ravel()
        if (wrong := (given >= self.cardinalities) | (given < (-1 if partial else 0))).any():
            index = int(wrong.argmax())
            raise ValueError(
                f"State {given[index]} is out of range for variable {self.name(index)!r}, "
                f"which has {self.cardinalities[index]} states."
            )
        return given.astype(np.int32)

    def _named_labels(self, labels: Any) -> Ints:
        flat = np.full(len(self), -1, np.int32)
        for variable, state in labels.items():
            index = self.index(variable)
            if not is_missing(state) or (state is None and None in self.state_names(index)):
                before, flat[index] = flat[index], self.state_index(index, state)
                if before not in (-1, flat[index]):
                    raise ValueError(f"Variable {variable!r} is given two states, by its index and by its place.")
        return flat

    def _series_labels(self, series: Any) -> Ints:
        if series.index.has_duplicates:
            raise ValueError(f"The labelling names {series.index[series.index.duplicated()].tolist()[0]!r} twice.")
        if self.names is not None:
            return self._named_labels(series)
        known, flat = series.dropna(), np.full(len(self), -1, np.int64)
        places = known.index.to_frame().to_numpy() if known.index.nlevels > 1 else axis_labels(known.index)
        flat[self.indices(places)] = as_integers(known.infer_objects(), "Labels")
        return flat

    def _cells(self, frame: Any) -> Any:
        """A DataFrame as a Series by variable: its cells on a grid, or else its one row or column."""
        if len(self.shape) == 2 or all(isinstance(name, tuple) for name in self.names or [None]):
            if frame.index.nlevels == frame.columns.nlevels == 1:
                return frame.stack()
        if frame.shape == (1, 1):
            return frame.iloc[0] if frame.columns[0] in (self.names or range(len(self))) else frame.iloc[:, 0]
        if 1 not in frame.shape:
            raise ValueError(f"Expected one labelling, but the DataFrame has {len(frame)} rows. Pass one of them.")
        return frame.squeeze()

    def assignment(self, labels: Ints) -> dict[Any, Any]:
        """A labelling as ``{variable: state}``."""
        flat = labels.ravel().tolist()
        if self.names is None or self.states is None:
            return dict(enumerate(flat))
        return {name: states[label] for name, states, label in zip(self.names, self.states, flat)}

    def by_state(self, flat: Array, fill: float = 0.0) -> Array:
        """One entry for each state, as ``(n, most_states)``. States that a variable lacks get ``fill``."""
        flat = flat[: self.first_state[-1]]
        if self.uniform:
            return flat.reshape(len(self), self.most_states)
        table = np.full((len(self), self.most_states), fill, flat.dtype)
        table[np.arange(self.most_states) < self.cardinalities[:, None]] = flat
        return table


def grid_edges(shape: tuple[int, ...] | int, *, diagonals: bool = False, wrap: bool = False) -> Ints:
    """The pairs of neighbours in a grid with any number of axes: 4-connected in an image, 6-connected in a volume.

    Edges along the last axis come first, then those along the one before. Each set is in C order, so on
    an image they line up with ``np.diff(image, axis=1).ravel()``, then ``np.diff(image, axis=0).ravel()``.

    Args:
        shape: The size of the grid along each axis.
        diagonals: Also join places that touch at a corner, for 8 neighbours in an image and 26 in a volume.
        wrap: Also join opposite sides, as on a torus. These edges and the diagonals come after the others.

    Returns:
        ``(E, 2)`` flat indices, the lower one first.

    Examples:
        >>> import graphmodels as gm
        >>> gm.grid_edges((2, 2)).tolist()
        [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    shape = tuple(np.atleast_1d(shape).tolist())
    if min(shape, default=0) < 1 or math.prod(shape) > MAX_INDEX:
        raise ValueError(f"A grid cannot have shape {shape}.")
    index = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    edges = np.empty((sum(index.size // size * (size - 1) for size in shape), 2), np.int32)
    at = 0
    for axis in reversed(range(len(shape))):
        for end, part in enumerate((slice(None, -1), slice(1, None))):
            ends = index[(slice(None),) * axis + (part,)]
            copy_in_threads(edges[at : at + ends.size].reshape(*ends.shape, 2)[..., end], ends)
        at += ends.size
    return np.concatenate([edges, _further_edges(index, diagonals, wrap)]) if diagonals or wrap else edges


def _further_edges(index: Ints, diagonals: bool, wrap: bool) -> Ints:
    places, found = np.indices(index.shape).reshape(index.ndim, -1), [np.empty((0, 2), np.int32)]
    sizes = np.array(index.shape)[:, None]
    for step in itertools.product((0, 1, -1), repeat=index.ndim):
        n_moves = np.count_nonzero(step)
        if step > (0,) * index.ndim and (diagonals or n_moves == 1):
            reached = places + np.array(step)[:, None]
            is_outside = (reached < 0) | (reached >= sizes)
            crosses = is_outside.any(axis=0)
            # Along an axis of one or two places, going round meets no new neighbour.
            wanted = np.where(crosses, wrap & ~(is_outside & (sizes <= 2)).any(axis=0), n_moves > 1)
            found.append(np.column_stack([index.ravel()[wanted], index[tuple(reached[:, wanted] % sizes)]]))
    return np.sort(np.concatenate(found), axis=1)


def _without_pandas(declared: Any) -> Any:
    """A Series of variables as a dict. Counts that bear only pandas' default numbering declare no names."""
    if not (is_series(declared) or is_frame(declared)):
        return declared
    if all(is_numbering(axis_labels(axis)) for axis in declared.axes) and np.asarray(declared).dtype.kind in "iuf":
        return np.asarray(declared)
    if is_frame(declared):
        raise ValueError("A DataFrame does not say what the states are. Pass {name: states}, or a Series of them.")
    return as_mapping(declared)


def _state_names(name: Hashable, states: Any) -> tuple[Hashable, ...]:
    if isinstance(states, Integral) or (isinstance(states, float) and states.is_integer()):
        return tuple(range(int(states)))
    if isinstance(states, str | set | frozenset) or not isinstance(states, Iterable):
        raise ValueError(f"Give variable {name!r} a number of states or a list of them, not {states!r}.")
    names = tuple(states.tolist() if isinstance(states, np.ndarray) else states)
    if len(set(names)) < len(names):
        raise ValueError(f"Variable {name!r} lists a state twice: {listing(names)}.")
    return names
