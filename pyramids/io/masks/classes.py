"""Decide, once over all the masks of a set, which values are classes."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Ints
from pyramids.io.masks.blur import LARGEST_ID
from pyramids.io.masks.instances import FEWEST_OBJECTS, Objects, has_one_piece_an_id, number_objects
from pyramids.io.masks.legend import (
    FOREGROUNDS,
    TRANSPARENT,
    Legend,
    Names,
    are_tones,
    default_colours,
    nearest_tones,
    spelt,
    value_of,
)
from pyramids.io.masks.named import BACKGROUND, UNLABELLED_NAMES, is_background, number_classes, renumbered
from pyramids.io.masks.reader import BLANK, CLEAR, GREY, Mask, canvas_for, unpack
from pyramids.io.masks.unlabelled import canvas_of, given_values, is_marker

MAX_CLASSES = 1000


class MaskSurvey(NamedTuple):
    """What one mask of a set holds."""

    source: str
    mask: Mask  # without its pixels
    objects: Objects | None = None


def survey_mask(source: str, mask: Mask, objects: Objects | None = None) -> MaskSurvey:
    """Keep what `decide_legend` needs."""
    return MaskSurvey(source, mask.keeping(mask.counts), objects)


def decide_legend(surveys: Sequence[MaskSurvey], names: Names, ignore: Any, strokes: bool = False) -> Legend:
    """The classes and the unlabelled values. The rules are in docs/masks.md.

    Args:
        surveys: Of each mask.
        names: A list by id, or ``{id or (r, g, b): name}``. A value that it lacks is named by its number.
        ignore: The values that mean "unlabelled", in place of the default rule.
        strokes: Whether the masks are strokes on a blank canvas.
    """
    if isinstance(names, str | set):
        raise ValueError(f"class_names must be a list by id, or {{id: name}}, and not a {type(names).__name__}.")
    names = names if names is None or isinstance(names, Mapping) else list(names)
    if any(survey.mask.names is not None for survey in surveys):
        return _legend_of_polygons(surveys, names, ignore)
    if may_be_objects(names) and not strokes and (found := [survey.objects for survey in surveys if survey.objects]):
        if 2 * len(found) >= sum(len(survey.mask.values) > 8 for survey in surveys) and number_objects(found):
            return _legend_of_objects(names or ("background", "object"), ignore)
    layers = [survey.mask for survey in surveys if survey.mask.canvas is not None]
    clear = canvas_for({paint for layer in layers for paint in layer.paints()}) if layers else None
    masks = _in_common_terms([survey.mask.on_canvas(clear) for survey in surveys], names)
    coloured = masks[0].coloured
    given = None if ignore is None else given_values(ignore, coloured)
    listed = _by_value(names, coloured) if isinstance(names, Mapping) else {}
    aliases = _other_spellings(masks, listed, given, strokes or (isinstance(names, Sequence) and len(names) > 2))
    counts: Counter[int] = Counter()
    for mask in masks:
        for value, count in zip(mask.values.tolist(), mask.counts.tolist()):
            counts[aliases.get(value, value)] += count

    ignored = list(given or ())
    if strokes and given is None:
        canvases = {None if clear is None else clear if coloured else clear // GREY}
        canvases |= {canvas_of(counts, coloured)} if len(layers) < len(masks) else set()
        ignored += sorted(canvas for canvas in canvases if canvas is not None)
    present = sorted(value for value in counts if value not in (*ignored, BLANK) and (value >= 0 or given is not None))
    if isinstance(names, Sequence):
        listed = _by_place(names, present, coloured, first=int(strokes and 0 in ignored))
    if given is None:
        ignored += _unlabelled_by_default(present, masks, listed)
    values = [value for value in present if value not in ignored]
    if not values:
        raise ValueError(
            f"Nothing is labelled: every pixel of the {'strokes' if strokes else 'masks'} is blank or ignored."
        )
    if len(values) > MAX_CLASSES:
        raise ValueError(f"The masks hold {len(values)} classes; there may be up to {MAX_CLASSES}.")
    if not coloured and not listed and not strokes:
        _refuse_ids_beside_greys(surveys, masks, aliases, ignored)

    aliases |= _same_names(listed, values, ignored)
    if clear is not None:
        aliases[TRANSPARENT] = clear
    if clear == CLEAR:
        listed.setdefault(CLEAR, BACKGROUND)
    classes = np.array([value for value in values if value not in aliases], np.int64)
    is_binary = not coloured and len(classes) == 2 and classes[0] == 0 and classes[1] in FOREGROUNDS
    return Legend(
        classes,
        tuple(listed.get(value, spelt(value, coloured)) for value in classes.tolist()),
        _colours(classes, masks),
        coloured,
        tuple(ignored),
        given is None,
        aliases,
        "true" if is_binary and not set(FOREGROUNDS) & set(given or set(ignored) & set(counts)) else "value",
    )


def may_be_objects(names: Names) -> bool:
    """Whether a class list leaves room for instance masks: there is none, or it names 0 and 1 alone."""
    return names is None or (set(names) == {0, 1} if isinstance(names, Mapping) else len(names) == 2)


def label_image_legend(mask: Mask, names: Names) -> Legend | None:
    """A class for each object of an instance mask, called by the second of two names or else by its id.

    None for any other mask. Two names that begin with the background leave no doubt, so then two ids are enough.
    """
    ids = mask.values[(mask.values > 0) & (mask.values != mask.nodata)].tolist()
    void = [white for white in (255, 65535) if is_marker(white, [0, *ids])]
    values = np.array([0, *sorted(set(ids) - set(void))])
    if len(values) < 3 or not may_be_objects(names):
        return None
    named = names_by_value(names, False)
    if not has_one_piece_an_id(mask, 2 if is_background(named.get(0, "")) else FEWEST_OBJECTS):
        return None
    called = named.get(0, BACKGROUND), *(named.get(1, spelt(value, mask.coloured)) for value in values[1:].tolist())
    return Legend(values, called, default_colours(values.clip(max=1) if named else values), mask.coloured)


def require_names(legend: Legend, names: Names) -> None:
    """Raise if there is a class list, and it lacks one of the classes."""
    if names is not None and len(names):
        known = set(map(str, names.values() if isinstance(names, Mapping) else names))
        if unnamed := [name for name in legend.names if name not in known and not is_background(name)]:
            raise ValueError(
                f"The masks hold {', '.join(unnamed[:8])}, which the class list lacks. Add them, or ignore them."
            )


def name_of(value: int, names: Names, coloured: bool) -> str:
    """What the user calls a mask value that is not one of a model's classes."""
    return names_by_value(names, coloured).get(value, spelt(value, coloured))


def names_by_value(names: Names, coloured: bool) -> dict[int, str]:
    """A class list as ``{mask value: name}``."""
    if isinstance(names, Mapping):
        return _by_value(names, coloured)
    return {} if names is None else dict(enumerate(map(str, names)))


def _legend_of_polygons(surveys: Sequence[MaskSurvey], names: Names, ignore: Any) -> Legend:
    named = [survey for survey in surveys if survey.mask.names is not None]
    classes = number_classes([survey.mask for survey in named], names)
    if names is None and len(named) < len(surveys) and set(classes.values()) - {BACKGROUND}:
        by_id = next(survey for survey in surveys if survey.mask.names is None)
        raise ValueError(f"{named[0].source} names its classes, but {by_id.source} numbers them. Give a class list.")
    numbered = [
        each._replace(mask=renumbered(each.mask, classes)) if each.mask.names is not None else each for each in surveys
    ]
    return decide_legend([each._replace(objects=None) for each in numbered], classes, ignore)


def _legend_of_objects(names: Any, ignore: Any) -> Legend:
    values = np.arange(2)
    legend = Legend(
        values, (str(names[0]), str(names[1])), default_colours(values), ignored=(255,), foreground="objects"
    )
    if ignore is None:
        return legend
    given = given_values(ignore, False)
    return dataclasses.replace(legend, aliases=dict.fromkeys(given, BLANK))


def _in_common_terms(masks: list[Mask], names: Names) -> list[Mask]:
    """The masks with ids for values if those agree throughout, and otherwise with the greys or colours shown."""
    with_palette = [mask for mask in masks if mask.palette is not None]
    plain = {value for mask in masks if mask.palette is None for value in mask.values.tolist()}
    indices = {value for mask in with_palette for value in mask.values.tolist()}
    named_by_colour = isinstance(names, Mapping) and any(isinstance(key, tuple) for key in names)
    greys = [mask if mask.palette is None and not mask.coloured else mask.by_grey() for mask in masks]
    shades = {value for mask, grey in zip(masks, greys) if grey and mask.palette is not None for value in grey.values}
    if not (
        any(mask.coloured for mask in masks)
        or any(len(shown) > 1 for shown in _palette(masks).values())  # optimisers give each file its own palette
        or (named_by_colour and len(with_palette) == len(masks))
        or len(plain & shades) > len(plain & indices)
    ):
        return masks
    if all(greys) and not named_by_colour:
        return [grey for grey in greys if grey]
    return [mask.by_colour() for mask in masks]


def _palette(masks: list[Mask]) -> dict[int, set[int]]:
    """The colours that the files' palettes give to each id."""
    palette = defaultdict(set)
    for mask in masks:
        for value, colour in zip(mask.values.tolist(), [] if mask.palette is None else mask.palette.tolist()):
            palette[value].add(colour)
    return palette


def _other_spellings(
    masks: list[Mask], listed: dict[int, str], given: list[int] | None, are_ids: bool
) -> dict[int, int]:
    """Values that stand, in some files, for a class that other files spell differently."""
    held = [set(mask.values[mask.values > 0].tolist()) - set(given or ()) for mask in masks]
    spellings = Counter(value for values in held for value in values)
    if not (masks[0].coloured or are_ids) and set(spellings) <= set(FOREGROUNDS) and max(map(len, held)) == 1:
        if len(named := set(listed) & set(FOREGROUNDS)) <= 1:
            usual = named.pop() if named else max(spellings, key=lambda value: (spellings[value], value))
            return {value: usual for value in spellings if value != usual}
    tones = set(listed)
    aliases: dict[int, int] = {}
    for mask in sorted(masks, key=lambda mask: mask.approximate):
        if mask.approximate or are_tones(mask.values[mask.values >= 0], mask.coloured):
            nearest = nearest_tones(mask.values, np.array(sorted(tones), int), mask)
            pairs = zip(mask.values.tolist(), nearest.tolist())
            aliases |= {value: tone for value, tone in pairs if value != tone and value not in tones}
        tones |= set(mask.values.tolist()) - set(aliases)
    return aliases


def _by_value(names: Mapping[Any, str], coloured: bool) -> dict[int, str]:
    in_greys = not coloured and any(isinstance(key, tuple) for key in names)
    if in_greys:
        return {value_of(key) // GREY: str(name) for key, name in names.items() if value_of(key) % GREY == 0}
    return {value_of(key): str(name) for key, name in names.items()}


def _by_place(names: Sequence[str], present: list[int], coloured: bool, first: int) -> dict[int, str]:
    """A plain list names the ids from ``first`` on, or else greys from the darkest."""
    if coloured:
        raise ValueError("The masks are colour-coded, so each class name needs its colour.")
    are_greys = len(present) == len(names) and present[-1] >= first + len(names) and present[-1] >= LARGEST_ID
    if are_greys and not any(white in present and is_marker(white, present) for white in (255, 65535)):
        return dict(zip(present, map(str, names)))
    return dict(enumerate(map(str, names), first))


def _unlabelled_by_default(present: list[int], masks: list[Mask], listed: dict[int, str]) -> list[int]:
    ignored = [value for value, name in listed.items() if name.lower() in UNLABELLED_NAMES and value >= 0]
    for declared in sorted({mask.nodata for mask in masks if mask.nodata is not None}):
        if declared not in listed and len(set(present) - {declared}) > 1:  # GIS tools call a background no-data
            ignored.append(declared)
    if masks[0].coloured:
        return list(dict.fromkeys(ignored))
    ids = [value for value in present if value not in (255, 65535)]
    for white in (255, 65535):
        if white in listed:
            continue
        if white in present and (is_marker(white, ids) or (listed and len(ids) > 1)):
            ignored.append(white)
        elif white == 255 and white not in present and max(present, default=0) < 65535:
            ignored.append(white)  # other masks may have it, and predictions use it outside a region of interest
    return list(dict.fromkeys(ignored))


def _refuse_ids_beside_greys(
    surveys: Sequence[MaskSurvey], masks: list[Mask], aliases: dict[int, int], ignored: list[int]
) -> None:
    """One file of 0, 1, 2 and another of 0, 128, 255 are the same classes, but which is which?"""
    of_ids, of_greys = [], []
    for survey, mask in zip(surveys, masks):
        held = sorted({aliases.get(value, value) for value in mask.values[mask.values >= 0].tolist()})
        if len(held) > 2 and are_tones(np.array(held), False) and held[-2] >= LARGEST_ID:
            of_greys.append((survey.source, held))
        elif len(ids := [value for value in held if value not in ignored]) > 1 and ids[-1] < LARGEST_ID:
            of_ids.append((survey.source, held))
        elif len(held) > 2:
            return  # large ids beside small ones
    all_ids, all_greys = ({value for _, held in files for value in held} - {0, 255} for files in (of_ids, of_greys))
    if of_ids and of_greys and all_ids.isdisjoint(all_greys):
        (first, ids), (second, greys) = of_ids[0], of_greys[0]
        raise ValueError(f"{first} spells its classes {ids}, but {second} spells them {greys}. Save both alike.")


def _same_names(listed: dict[int, str], values: list[int], ignored: list[int]) -> dict[int, int]:
    """Values that share a name are one class, which has the least of those that occur."""
    first = {listed[value]: value for value in reversed(values) if value in listed}
    return {
        value: first[name] for value, name in listed.items() if first.get(name, value) != value and value not in ignored
    }


def _colours(classes: Ints, masks: list[Mask]) -> Array:
    """The user's own colours, if each class has one."""
    palette = _palette(masks)
    own = classes.tolist() if masks[0].coloured else [min(palette[value]) for value in classes if value in palette]
    return unpack(np.array(own)) if len(set(own)) == len(classes) else default_colours(classes)
