"""The classes that can be painted."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphmodels.display import colours
from pyramids.io.masks.legend import Legend, Names, default_colours

MOST_CLASSES = 254  # strokes are bytes, and pictures have palettes


def first_classes(names: Names) -> Legend:
    """Numbered from 1, as strokes are on a canvas of 0, unless ``names`` gives the ids."""
    named: Any = (
        names
        if isinstance(names, Mapping)
        else dict(enumerate(("class 1", "class 2") if names is None or not len(names) else names, 1))
    )
    if isinstance(names, str) or not all(isinstance(value, int | np.integer) and value >= 0 for value in named):
        raise ValueError("class_names must be a list of names, or {id: name} with ids from 0.")
    legend = Legend(np.empty(0, np.int64), (), np.empty((0, 3), np.uint8), ignored=(0, 255))
    for value in sorted(named):
        legend = with_class(legend, str(named[value]), int(value))
    return legend


def with_class(legend: Legend, name: str | None, value: int | None = None) -> Legend:
    """The legend with one more class, last. By default it has the next free id."""
    if len(legend) >= MOST_CLASSES:
        raise ValueError(f"The explorer takes up to {MOST_CLASSES} classes.")
    if value is None:
        value = int(legend.values.max(initial=0)) + 1
        while value in (*legend.ignored, *legend.aliases):
            value += 1
    name = f"class {value}" if name is None else name
    values = np.append(legend.values, value)
    taken = legend.colours.tolist()
    candidates = [default_colours(values)[-1].tolist(), *colours(MOST_CLASSES).tolist()]
    colour = next(each for each in candidates if each not in taken)
    return dataclasses.replace(
        legend,
        values=values,
        names=(*legend.names, _checked(name, legend.names)),
        colours=np.array([*taken, colour], np.uint8),
        ignored=tuple(each for each in legend.ignored if each != value),
        foreground="value",
    )


def renamed(legend: Legend, index: int, name: str) -> Legend:
    """The legend with another name for one class."""
    before, after = legend.names[:index], legend.names[index + 1 :]
    return dataclasses.replace(legend, names=(*before, _checked(name, before + after), *after))


def only(legend: Legend, kept: Any) -> Legend:
    """The legend of the classes with these indices."""
    names = tuple(legend.names[index] for index in kept)
    return dataclasses.replace(legend, values=legend.values[kept], names=names, colours=legend.colours[kept])


def _checked(name: str, others: tuple[str, ...]) -> str:
    name = name.strip()
    if not name:
        raise ValueError("A class needs a name.")
    if name in others:
        raise ValueError(f"There is already a class {name!r}.")
    return name
