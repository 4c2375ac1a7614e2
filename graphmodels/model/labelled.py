"""Take the labels off pandas objects and dicts, so that nothing else reads them by position."""

import itertools
import math
import sys
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphmodels.arrays import Floats

BY_POSITION = "To go by position, pass an array."
_PLAIN = (np.ndarray, list, tuple, float, int)


@dataclass(frozen=True)
class Labelled:
    """Numbers with a label for each place along each axis.

    Attributes:
        values: NaN where a combination of labels was not given.
        labels: For each axis, its labels.
        titles: For each axis, its own name or None.
    """

    values: Floats
    labels: Sequence[Sequence[Any]]
    titles: Sequence[Any]

    def transposed(self, axes: Sequence[int]) -> "Labelled":
        """The same numbers with their axes in another order."""
        return Labelled(self.values.transpose(axes), [self.labels[a] for a in axes], [self.titles[a] for a in axes])

    def converted(self, convert: Callable[[Floats], Floats]) -> "Labelled":
        """The same labels with ``convert`` applied to the numbers that were given."""
        missing = np.isnan(self.values)
        return replace(self, values=np.where(missing, np.nan, convert(np.where(missing, 1.0, self.values))))

    def with_levels_as_axes(self) -> "Labelled":
        """An axis for each level of a MultiIndex, or for each part of labels that are tuples."""
        places, labels, titles = [], [], []
        for axis, (keys, title) in enumerate(zip(self.labels, self.titles)):
            check_distinct(keys)
            nested = all(isinstance(key, tuple) for key in keys)
            levels = list(zip(*keys, strict=True)) if nested else [keys]
            titles += list(title) if nested and isinstance(title, tuple) else [None if nested else title] * len(levels)
            for level in levels:
                place_of = {label: place for place, label in enumerate(dict.fromkeys(level))}
                labels.append(list(place_of))
                along_axis = [-1 if other == axis else 1 for other in range(self.values.ndim)]
                places.append(np.reshape([place_of[label] for label in level], along_axis))
        values = np.full([len(each) for each in labels], np.nan)
        values[tuple(places)] = self.values
        return Labelled(values, labels, titles)

    def flattened(self) -> "Labelled":
        """One axis, on which a DataFrame's cells are labelled ``(row, column)``."""
        if self.values.ndim == 1:
            return self
        return Labelled(self.values.ravel(), [list(itertools.product(*self.labels))], [None])


def is_series(value: Any) -> bool:
    """Whether this is a pandas Series. If pandas is not loaded, nothing can be."""
    return isinstance(value, getattr(sys.modules.get("pandas"), "Series", ()))


def is_frame(value: Any) -> bool:
    """Whether this is a pandas DataFrame."""
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN or pandas' NA."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def has_labels(value: Any) -> bool:
    """Whether `split_labels` finds labels on this."""
    if isinstance(value, _PLAIN):  # the usual cases, and the quickest to rule out
        return False
    return isinstance(value, Labelled | Mapping) or is_series(value) or is_frame(value)


def split_labels(value: Any) -> Labelled | None:
    """A copy of the numbers and labels of a Series, a DataFrame or a dict. None for anything else."""
    if not has_labels(value):
        return None
    if isinstance(value, Labelled):
        return value
    if isinstance(value, Mapping):
        if any(isinstance(each, Sized) for each in value.values()):
            raise ValueError("Expected a dict with one number for each key. A table's keys are tuples of states.")
        return Labelled(np.array(list(value.values()), float), [list(value)], [None])
    titles = [tuple(axis.names) if axis.nlevels > 1 else axis.name for axis in value.axes]
    values = value.where(value.notna(), np.nan).astype(float).to_numpy(copy=True)
    return Labelled(values, [axis_labels(axis) for axis in value.axes], titles)


def convert_labelled(values: Any, convert: Callable[[Any], Floats]) -> Labelled | list[Any] | None:
    """``convert`` applied to labelled values, or to each of a list that has some. None if nothing has labels."""
    if labelled := split_labels(values):
        return labelled.converted(convert)
    if isinstance(values, list | tuple) and not set(map(type, values)) <= set(_PLAIN) and any(map(has_labels, values)):
        return [labelled.converted(convert) if (labelled := split_labels(each)) else convert(each) for each in values]
    return None


def rows_by_name(value: Any) -> Mapping[Any, Any] | None:
    """A dict, or a Series that holds a whole row in each cell, as a mapping. None for anything else."""
    if is_series(value) and value.dtype == object and any(isinstance(cell, Sized) for cell in value):
        return as_mapping(value)
    return value if isinstance(value, Mapping) else None


def axis_labels(axis: Any) -> Sequence[Any]:
    """The labels of a pandas Index. Its default numbering stays a range, however long it is."""
    return range(axis.start, axis.stop, axis.step) if hasattr(axis, "step") else axis.tolist()


def as_mapping(value: Any) -> Mapping[Any, Any]:
    """A mapping as it is, a Series as a dict, and None as an empty one."""
    if is_series(value):
        check_distinct(value.index)
        return value.to_dict()
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"Expected a dict or a Series, but got {type(value).__name__}.")
    return value or {}


def in_order_of(labels: Sequence[Any], rows: Any) -> Any:
    """The rows of a Series or a DataFrame that have these labels."""
    if list(labels) == rows.index.tolist():
        return rows
    check_distinct(rows.index)
    if missing := [label for label in labels if label not in rows.index]:
        raise ValueError(
            f"Nothing is labelled {brief(missing[0])}: the labels are {listing(rows.index.tolist())}. {BY_POSITION}"
        )
    return rows.loc[list(labels)]


def is_numbering(labels: Sequence[Any]) -> bool:
    """Whether labels are 0, 1, 2 and so on, which is what pandas and pgmpy put where no names are given."""
    if isinstance(labels, range):
        return labels == range(len(labels))
    return all(type(label) is int and label == place for place, label in enumerate(labels))


def check_distinct(labels: Sequence[Any]) -> None:
    """Raise if a label comes twice."""
    seen = set()
    for label in labels:
        if label in seen:
            raise ValueError(f"The label {brief(label)} comes twice.")
        seen.add(label)


def brief(name: Any) -> str:
    """A name as an error shows it."""
    text = repr(name)
    return text if len(text) <= 60 else text[:57] + "..."


def listing(names: Sequence[Any]) -> str:
    """The first few names, as an error shows them."""
    return ", ".join(map(brief, names[:8])) + (", ..." if len(names) > 8 else "")
