"""Masks that come from polygons know their classes by name. Here those get ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyramids.io.masks.reader import BLANK, Mask

BACKGROUND = "background"
UNLABELLED_NAMES = ("void", "unlabelled", "unlabeled", "ignore", "__ignore__")
_UNKNOWN = 1 << 25  # past any id or colour


def is_background(name: str) -> bool:
    return name.lower().strip("_") == BACKGROUND


def is_unlabelled(name: str) -> bool:
    """QuPath's classes that end in a star are ignored there too."""
    return name.lower() in UNLABELLED_NAMES or name.endswith("*")


def number_classes(masks: Sequence[Mask], class_names: Any) -> dict[int, str]:
    """``{id: name}`` from the class list, or else the files' own ids, or else the names' alphabetical order from 1.

    A background that the list lacks gets the id 0. If that is taken, the other ids go up by one.
    """
    found = {name for mask in masks for name in (mask.names or {}).values()}
    if class_names is not None:
        listed = dict(class_names if isinstance(class_names, Mapping) else enumerate(class_names))
        listed = {int(id): str(name) for id, name in listed.items()}
    else:
        pairs = {(id, name) for mask in masks for name, id in (mask.own_ids or {}).items() if name}
        listed = dict(sorted(pairs))
        if (
            len(listed) != len(pairs)
            or len(set(listed.values())) != len(pairs)
            or found - {BACKGROUND, *listed.values()}
        ):
            listed = dict(enumerate(sorted(found - {BACKGROUND}), 1))
    if BACKGROUND in found and not any(map(is_background, listed.values())):
        listed = {0: BACKGROUND} | {id + (0 in listed): name for id, name in listed.items()}
    return listed


def renumbered(mask: Mask, classes: Mapping[int, str]) -> Mask:
    """The mask with the ids that its classes have here. A class that is called by its number goes by id."""
    assert mask.names is not None
    ids = {BACKGROUND if is_background(name) else name: id for id, name in classes.items()}
    own = {BACKGROUND: 0} | (mask.own_ids or {})

    def id_of(code: int) -> int:
        name = (mask.names or {})[code]
        return ids.get(name, ids.get(str(own.get(name)), _UNKNOWN + code))

    values = [BLANK if code == BLANK else id_of(code) for code in mask.values.tolist()]
    return mask._replace(values=np.array(values, np.int64), names=None, own_ids=None)
