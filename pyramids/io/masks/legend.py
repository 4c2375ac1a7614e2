"""Between a user's mask values, names and colours, and the class indices 0 to K - 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphmodels.arrays import Array, Ints
from graphmodels.display import colours
from pyramids.io.masks.blur import LARGEST_ID, TONE_GAP, distances_between
from pyramids.io.masks.named import renumbered
from pyramids.io.masks.reader import BLANK, Mask, pack, unpack

Names = Sequence[str] | Mapping[Any, str] | None
FOREGROUNDS = (1, 254, 255, 65535)  # the ways in which files spell True
TRANSPARENT = BLANK + 1  # in a legend's aliases, the key of the colour that stands for transparency
_ROUNDING = 1
_DISTINCT_COLOURS = 21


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
        aliases: Other values that stand for a class, each with that class's value; and the colour that
            stood for transparency, if the masks were layers.
        foreground: How masks mark the second of two classes: "value" by its value alone; "true" by any
            spelling of True; "objects" by any positive id.
    """

    values: Ints
    names: tuple[str, ...]
    colours: Array
    coloured: bool = False
    ignored: tuple[int, ...] = ()
    negative_ignored: bool = True
    aliases: dict[int, int] = field(default_factory=dict)
    foreground: str = "value"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def classes(self) -> Array:
        """Each class as it appears in a mask: an id, or an RGB row."""
        return self.colours if self.coloured else self.values

    @property
    def blank(self) -> int:
        """The value that a predicted mask has outside the region of interest."""
        if self.ignored:
            return self.ignored[0]
        if not self.coloured:
            return -1 if -1 not in self.values else int(self.values[0]) - 1
        return next(colour for colour in (0, 0xFFFFFF, *range(0x808080, 0x818080)) if colour not in self.values)

    def encode(self, mask: Mask) -> Ints:
        """Each pixel's class index: -1 where unlabelled, and K for a value that the model never saw."""
        return self.classify(mask).take(mask.places)

    def classify(self, mask: Mask) -> Ints:
        """`encode` for each of the mask's values."""
        mask = self.in_own_terms(mask)
        values = np.array([self.aliases.get(value, value) for value in mask.values.tolist()])
        positive = values[values > 0].tolist()
        if self.foreground == "objects":
            is_void = (values == 255) & (254 not in values)  # and not the 255th object
            values = np.where(is_void, BLANK, np.minimum(values, 1))
        elif self.foreground == "true" and len(positive) == 1 and positive[0] in FOREGROUNDS:
            values = np.where(values > 0, self.values[1], values)
        elif mask.approximate or are_tones(self.values, self.coloured):
            values = nearest_tones(values, np.append(self.values, self.ignored).astype(int), mask)
        known = np.isin(values, self.values)
        indices = np.where(known, np.searchsorted(self.values, values), len(self)).astype(np.int32)
        unlabelled = np.isin(values, [*self.ignored, BLANK]) | (self.negative_ignored & (values < 0))
        indices[unlabelled | (~known & (mask.values == mask.nodata))] = -1
        return indices

    def decode(self, indices: Ints) -> Array:
        """A mask in the user's own values. Where the index is -1, it has the `blank` value."""
        table = np.append(self.values, self.blank)
        if self.coloured:
            return unpack(table).take(indices, axis=0)
        return table.astype(np.int32 if abs(table).max() < 2**31 else int).take(indices)

    def index(self, label: Any) -> int:
        """The class that a name, an id or a colour stands for."""
        known = self.names if isinstance(label, str) else self.values.tolist()
        key = label if isinstance(label, str) else self.aliases.get(value_of(label), value_of(label))
        if key not in known:
            raise ValueError(f"Unknown class {label!r}. The model has {self.names}, or {self.classes.tolist()}.")
        return known.index(key)

    def in_own_terms(self, mask: Mask) -> Mask:
        """The mask with ids or with colours for values, whichever this legend has."""
        if mask.names is not None:
            return renumbered(mask, dict(zip(self.values.tolist(), self.names)))._replace(coloured=self.coloured)
        mask = mask.on_canvas(self.aliases.get(TRANSPARENT))
        if self.coloured:
            return mask.by_colour()
        if self.foreground == "objects" or (not mask.coloured and mask.palette is None):
            return mask
        # Optimisers reorder palettes, and editors flatten them. The colours still tell the classes.
        shown, own = mask.by_colour().values, pack(self.colours).tolist()
        if len(set(shown.tolist())) == len(shown) and np.isin(shown, [*own, BLANK]).all():
            by_colour = dict(zip(own, self.values.tolist()))
            return mask._replace(values=np.array([by_colour.get(colour, BLANK) for colour in shown.tolist()]))
        if mask.coloured:
            raise ValueError("This mask is colour-coded, but the model was trained on ids.")
        greys = mask.by_grey()
        if greys and np.isin(greys.values, self.values).sum() > np.isin(mask.values, self.values).sum():
            return greys
        if greys and np.isin(greys.values, self.values).all() and len(set(greys.values.tolist())) == len(shown):
            return greys
        return mask


def default_colours(values: Ints) -> Array:
    """An id decides its colour, so a class looks the same in every model. Only larger ids give way to one another."""
    size = max(len(values), _DISTINCT_COLOURS)
    places = np.where(np.isin(values, FOREGROUNDS) & (values >= size), 1, values % size)
    taken = {value for value in values.tolist() if 0 <= value < size}
    for index in np.flatnonzero(places != values):
        while int(places[index]) in taken:
            places[index] = (places[index] + 1) % size
        taken.add(int(places[index]))
    return colours(size)[places]


def shares_by_name(areas: Array, legend: Legend) -> dict[str, float]:
    """``{name: share}`` for the classes with any area, largest first."""
    shares = areas / max(areas.sum(), 1)
    by_name: dict[str, float] = {}
    for index in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        by_name[legend.names[index]] = by_name.get(legend.names[index], 0) + float(shares[index])
    return by_name


def numbered(count: int, prefix: str = "") -> Legend:
    """Classes that have only their numbers."""
    return Legend(np.arange(count), tuple(f"{prefix}{number}" for number in range(count)), colours(count))


def value_of(label: Any) -> int:
    """An id as it is, and a colour as ``0xRRGGBB``."""
    return int(pack(np.array(label))) if np.ndim(label) else int(label)


def spelt(value: int, coloured: bool) -> str:
    """A mask value as users would write it."""
    if value == BLANK:
        return "pixels with no clear label"
    return f"#{value:06x}" if coloured and value >= 0 else str(value)


def are_tones(values: Ints, coloured: bool) -> bool:
    """Whether values are colours, or greys that lie far apart and reach white."""
    return coloured or bool(255 in values and values.min() >= 0 and np.diff(values).min(initial=255) > TONE_GAP)


def nearest_tones(values: Ints, tones: Ints, mask: Mask) -> Ints:
    """Each value of a mask, or else the tone that it is a rounded or noisy copy of."""
    tones = tones[~np.isin(tones, values) & (tones >= 0)]  # two values of one mask are two classes
    if not len(tones):
        return values
    own, known = (unpack(each) if mask.coloured else each[:, None] for each in (values, tones))
    distances = distances_between(own, known)
    near = distances.min(axis=1) <= (TONE_GAP / 2 if mask.approximate else _ROUNDING)
    may_be_id = own.max(axis=1) < LARGEST_ID
    return np.where(near & ~may_be_id & (values >= 0), tones[distances.argmin(axis=1)], values)
