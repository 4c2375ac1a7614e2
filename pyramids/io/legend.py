"""Between a user's mask values, names and colours, and the class indices 0 to K - 1."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Ints
from graphmodels.palette import colours
from graphmodels.variables import as_integers
from pyramids.io.images import Stored

UNLABELLED_NAMES = ("void", "unlabelled", "unlabeled", "ignore")
MAX_CLASSES = 1000
Names = Sequence[str] | Mapping[Any, str] | None

log = logging.getLogger("pyramids")


@dataclass(frozen=True, eq=False)
class Legend:
    """A model's classes.

    Attributes:
        values: Each class's value in the user's masks, rising. A colour counts as ``0xRRGGBB``.
        names: Each class's name.
        colours: ``(K, 3)`` for pictures: the user's own, if the masks had any.
        coloured: Whether masks are colour-coded.
        ignored: The values that mean "unlabelled".
        negative_ignored: Whether all negative values mean that too.
    """

    values: Ints
    names: tuple[str, ...]
    colours: Array
    coloured: bool = False
    ignored: tuple[int, ...] = ()
    negative_ignored: bool = True

    def __len__(self) -> int:
        return len(self.values)

    @property
    def classes(self) -> Array:
        """Each class as it appears in a mask: an id, or an RGB row."""
        return self.colours if self.coloured else self.values

    def encode(self, mask: Stored, n_axes: int = 2) -> Ints:
        """Class indices: -1 where unlabelled, and K for a value that the model never saw."""
        present, places = _distinct(mask_values(mask, n_axes, self.coloured))
        known = np.isin(present, self.values)
        indices = np.where(known, np.searchsorted(self.values, present), len(self))
        indices[np.isin(present, self.ignored) | (self.negative_ignored & (present < 0))] = -1
        return indices.astype(np.int32).take(places)

    def decode(self, indices: Ints) -> Array:
        """A mask in the user's own values. Where the index is -1, it has the value for "unlabelled"."""
        nothing = self.ignored[0] if self.ignored else 0 if self.coloured else -1
        table = np.append(self.values, nothing)
        return (unpack(table) if self.coloured else table.astype(np.int32 if abs(table).max() < 2**31 else int)).take(
            indices, 0
        )

    def index(self, label: Any) -> int:
        """The class that a name, an id or a colour stands for."""
        known = self.names if isinstance(label, str) else self.values.tolist()
        if (key := label if isinstance(label, str) else _value(label)) not in known:
            raise ValueError(f"Unknown class {label!r}. The model has {self.names}, or {self.classes.tolist()}.")
        return known.index(key)


def default_colours(values: Ints) -> Array:
    """Small ids have their own places in the palette, so a class looks the same in every model."""
    by_id = len(values) and 0 <= values[0] <= values[-1] < 21
    return colours(21)[values] if by_id else colours(len(values))


def numbered(count: int, prefix: str = "") -> Legend:
    """Classes that have only their numbers."""
    return Legend(np.arange(count), tuple(f"{prefix}{number}" for number in range(count)), colours(count))


class MaskSurvey(NamedTuple):
    """What one mask holds, by id or, if ``coloured``, by colour."""

    values: Ints
    counts: Ints
    solid: Array  # whether each value fills some area, and not only seams
    coloured: bool
    palette: Ints | None  # the colour of each value


def survey_mask(mask: Stored, n_axes: int) -> MaskSurvey:
    """Count a mask's values."""
    coloured = mask.values.ndim > n_axes and bool((mask.values[..., :3] != mask.values[..., :1]).any())
    values, places = _distinct(mask_values(mask, n_axes, coloured))
    corner = places[..., :-1, :-1]
    inner = corner[
        (corner == places[..., 1:, :-1]) & (corner == places[..., :-1, 1:]) & (corner == places[..., 1:, 1:])
    ]
    counts, inner_counts = (np.bincount(each.ravel(), minlength=len(values)) for each in (places, inner))
    held = counts > 0
    palette = None if mask.palette is None else pack(mask.palette[values[held]])
    return MaskSurvey(values[held], counts[held], (5 * inner_counts >= counts)[held], coloured, palette)


def decide_legend(
    surveys: Iterable[tuple[Any, MaskSurvey]], names: Names, ignore: Any, strokes: bool = False
) -> Legend:
    """Choose the classes and the unlabelled values once, over all the masks, and log the choice.

    In ``strokes``, 0 is unlabelled, and a list of names starts at 1.
    """
    surveys = list(surveys)
    by_colour = isinstance(names, Mapping) and any(isinstance(key, tuple) for key in names)
    palette: dict[int, set[int]] = defaultdict(set)
    for _, survey in surveys:
        for value, colour in zip(survey.values.tolist(), [] if survey.palette is None else survey.palette.tolist()):
            palette[value].add(colour)
    # Optimisers give each file a palette of its own, and then only the colours mean anything.
    coloured = any(survey.coloured for _, survey in surveys) or any(len(each) > 1 for each in palette.values())
    if by_colour and not coloured and all(survey.palette is not None for _, survey in surveys):
        coloured = True
    if coloured:
        surveys = [(source, _by_colour(survey)) for source, survey in surveys]
    if strokes:
        ignore = 0 if ignore is None else ignore
        names = dict(enumerate(names, 1)) if isinstance(names, Sequence) else names
    _refuse_blur(surveys)
    found = np.unique(np.concatenate([survey.values for _, survey in surveys]))

    named = _named_values(names, found, coloured)
    ignored = [value for value, name in named.items() if name.lower() in UNLABELLED_NAMES]
    if ignore is not None:
        ignored = [
            _value(each) for each in (ignore if np.ndim(ignore) > (coloured and np.shape(ignore) == (3,)) else [ignore])
        ]
    elif not coloured and 255 not in named and set(found[found >= 0].tolist()) != {0, 255}:
        ignored.append(255)
    values = found[~np.isin(found, ignored) & ((found >= 0) | (ignore is not None))].astype(np.int64)
    if not 0 < len(values) <= MAX_CLASSES:
        raise ValueError(f"The masks hold {len(values)} classes; there must be from 1 to {MAX_CLASSES}.")
    labels = [f"#{value:06x}" if coloured else str(value) for value in values.tolist()]
    if named and (unnamed := [label for label, value in zip(labels, values.tolist()) if value not in named]):
        raise ValueError(
            f"The masks hold {', '.join(unnamed[:8])}, which the class list lacks. Add them, or ignore them."
        )
    own = values if coloured else [min(palette[value]) for value in values.tolist() if value in palette]
    legend = Legend(
        values,
        tuple(named.get(value, label) for value, label in zip(values.tolist(), labels)),
        unpack(np.array(own)) if len(set(own)) == len(values) else default_colours(values),
        coloured,
        tuple(ignored),
        ignore is None,
    )
    unlabelled = [f"#{value:06x}" if coloured else str(value) for value in np.setdiff1d(found, values).tolist()]
    log.warning("Classes: %s. Unlabelled: %s.", ", ".join(legend.names), ", ".join(unlabelled) or "nothing")
    return legend


def mask_values(mask: Stored, n_axes: int, coloured: bool) -> Ints:
    """One integer a pixel: its id or, if ``coloured``, its colour."""
    values = as_integers(mask.values, "Mask values")
    if values.ndim == n_axes:
        if not coloured:
            return values
        return values.astype(np.int32) * 0x010101 if mask.palette is None else pack(mask.palette).take(values)
    if values.ndim != n_axes + 1 or values.shape[-1] not in (1, 3, 4):
        raise ValueError(f"A mask of shape {values.shape} holds neither an id nor a colour for each pixel.")
    if values.shape[-1] > 1 and coloured:
        return pack(values)
    if (values[..., :3] != values[..., :1]).any():
        raise ValueError("This mask is colour-coded, but the model was trained on ids.")
    return values[..., 0]


def pack(rgb: Array) -> Ints:
    """Colours as ``0xRRGGBB``."""
    return rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2].astype(np.int32)


def unpack(values: Ints) -> Array:
    """The inverse of `pack`."""
    return (values[..., None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)


def _value(label: Any) -> int:
    return int(pack(np.array(label))) if np.ndim(label) else int(label)


def _distinct(values: Ints) -> tuple[Ints, Ints]:
    """A short rising list that covers the values, and each pixel's place in it."""
    low, high = int(values.min()), int(values.max())
    if high - low < 2**16:
        return np.arange(low, high + 1), np.subtract(
            values, low, dtype=np.int64 if high >= 2**31 else np.int32, casting="unsafe"
        )
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)


def _by_colour(survey: MaskSurvey) -> MaskSurvey:
    if survey.coloured:
        return survey
    return survey._replace(values=survey.values * 0x010101 if survey.palette is None else survey.palette)


def _named_values(names: Names, found: Ints, coloured: bool) -> dict[int, str]:
    if isinstance(names, Mapping):
        grey = not coloured and any(isinstance(key, tuple) for key in names)
        return {_value(key) // 0x010101 if grey else _value(key): str(name) for key, name in names.items()}
    if names is None:
        return {}
    if coloured:
        raise ValueError("The masks are colour-coded, so each class name needs its colour.")
    binary = len(names) == 2 and set(found[found >= 0].tolist()) == {0, 255}
    return dict(zip((0, 255) if binary else range(len(names)), map(str, names)))


def _refuse_blur(surveys: list[tuple[Any, MaskSurvey]]) -> None:
    solid = np.unique(np.concatenate([survey.values[survey.solid] for _, survey in surveys]))
    strays = [(source, survey, ~np.isin(survey.values, solid)) for source, survey in surveys]
    n_strays = len(np.unique(np.concatenate([survey.values[stray] for _, survey, stray in strays])))
    stray_share = sum(s.counts[stray].sum() for _, s, stray in strays) / sum(s.counts.sum() for _, s in surveys)
    if len(solid) >= 2 and n_strays >= max(5, len(solid)) and (stray_share < 0.5 or n_strays > 50):
        sources = [str(source) for source, _, stray in strays if stray.any()]
        raise ValueError(
            f"These masks look blurred by JPEG or by resizing: {', '.join(sources[:5])}{', ...' * (len(sources) > 5)}. "
            f"{n_strays} values occur only in thin seams between {len(solid)} solid ones. Export masks as "
            "PNG, and resize them by nearest neighbour."
        )
