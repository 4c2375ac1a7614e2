"""Masks as plots and exports take them: annotations, arrays, files or polygons, with or without names."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graphmodels.arrays import Ints
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.examples import Example, is_path, polygons_of, stored_of
from pyramids.io.images.geometry import Geometry, aligned
from pyramids.io.images.reader import read_geometry
from pyramids.io.images.writer import read_note
from pyramids.io.masks.classes import decide_legend, name_of, survey_mask
from pyramids.io.masks.legend import Legend, Names
from pyramids.io.masks.reader import Mask, decode_mask
from pyramids.io.masks.unlabelled import given_values
from pyramids.io.polygons.source import burnt


def classes_of(
    given: list[Any], names: Any, ignore: Any, image: Any = None, n_axes: int = 2
) -> tuple[Legend, list[Ints]]:
    """One legend for some masks or annotations, and each one's class indices. Polygons need the image."""
    annotations = [each for each in given if isinstance(each, Annotation)]
    if n_axes == 2 and any(len(each.levels[0].image_shape) > 2 for each in annotations):
        raise ValueError("Only 2-D images are drawn. Pass one plane of the annotation's mask().")
    masks = [_decoded(each, image, n_axes) for each in given]
    known = getattr(names, "legend_", None) or getattr(names, "legend", None)
    if known is None and not annotations:
        legend = _legend_of(masks, _names_by_id(masks, names, _noted_names(given)), ignore)
    else:
        legend = known or annotations[0].legend
        if known is None and names is not None:
            legend = dataclasses.replace(legend, names=_named(legend, names))
        if ignore is not None:
            legend = dataclasses.replace(legend, ignored=(*legend.ignored, *given_values(ignore, legend.coloured)))
    return legend, [legend.encode(mask) for mask in masks]


def _noted_names(given: list[Any]) -> dict[int, str]:
    """The masks that this package writes know their classes."""
    notes = [read_note(Path(each)) or {} for each in given if is_path(each)]
    return {value: name for note in notes for value, name in note.get("classes", ())}


def _names_by_id(masks: list[Mask], names: Names, noted: dict[int, str]) -> Names:
    """A list of names as ``{id: name}``, unless the masks hold greys or colours."""
    if isinstance(names, Mapping) or any(mask.names is not None for mask in masks):
        return names
    if names is None:
        return noted or None
    if len(names) == len(noted):
        return dict(zip(noted, names))
    held = set(np.concatenate([mask.values for mask in masks]).tolist())
    if len(names) == 2 and 255 in held and held <= {0, 255}:
        return dict(zip((0, 255), names))
    highest = max(held - {255}, default=0)
    if highest > len(names):
        return list(names)
    are_strokes = highest == len(names) or any(mask.nodata == 0 for mask in masks)  # or were learnt from strokes
    return dict(enumerate(names, int(are_strokes)))


def _legend_of(masks: list[Mask], names: Names, ignore: Any) -> Legend:
    """Every class that is named is in it, so that a class has the same colour in masks that lack others."""
    surveys = [survey_mask("the mask", mask) for mask in masks]
    if (
        isinstance(names, Mapping)
        and not any(mask.coloured or mask.names for mask in masks)
        and np.ndim(list(names)) == 1
    ):
        names = {0: "unlabelled", **names}
        ids = np.array(sorted(names))
        surveys.append(survey_mask("the names", Mask(ids, np.ones_like(ids), ids)))
    return decide_legend(surveys, names, ignore)


def _named(legend: Legend, names: Names) -> tuple[str, ...]:
    if not isinstance(names, Mapping) and len(names or ()) == len(legend):
        return tuple(map(str, names or ()))
    return tuple(name_of(value, names, legend.coloured) for value in legend.values.tolist())


def _decoded(mask: Any, image: Any, n_axes: int) -> Mask:
    polygons = polygons_of(Example(0, image, mask))
    image = polygons.image if polygons and image is None else image
    geometry = None if image is None else read_geometry(image) if is_path(image) else Geometry(np.shape(image)[:n_axes])
    if polygons is not None:
        return burnt(polygons, geometry)
    stored = stored_of(mask.mask() if isinstance(mask, Annotation) else mask, n_axes)
    return decode_mask(stored._replace(values=aligned(stored.values, stored.geometry, geometry)), n_axes)
