"""Each image's keywords as users give them, and the classes that they stand for."""

import dataclasses
import logging
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Bools
from pyramids.io.masks.classes import MAX_CLASSES, names_by_value
from pyramids.io.masks.legend import Legend, Names, default_colours
from pyramids.io.masks.named import BACKGROUND, UNLABELLED_NAMES
from pyramids.io.masks.reader import unpack
from pyramids.io.masks.unlabelled import given_values

Keywords = Iterable[Iterable[str | int] | None]

log = logging.getLogger("pyramids")


class Tags(NamedTuple):
    """What keywords say of each image. Both arrays are ``(images, classes)``."""

    present: Bools  # the classes that it shows
    possible: Bools  # those that it may show; none, if nothing is known


def plain(word: str) -> str:
    """The form in which keywords and class names are compared."""
    return " ".join(unicodedata.normalize("NFC", word).casefold().split())


def word_lists(keywords: Keywords, n_images: int, names: Mapping[int, str]) -> list[list[str]]:
    """Each image's words. A class id becomes its name, and words that mean "unlabelled" are dropped."""
    if isinstance(keywords, str | Mapping) or not isinstance(keywords, Iterable):
        raise ValueError("Expected a list of keywords for each image, as in [['cow', 'grass'], ['sky']].")
    lists = [_words(given, number, names) for number, given in enumerate(keywords)]
    if len(lists) != n_images:
        raise ValueError(f"There are {n_images} images but {len(lists)} lists of keywords.")
    return lists


def legend_with_words(lists: list[list[str]], names: Names, ignore: Any, of_masks: Legend | None) -> Legend:
    """The classes of the keywords, and of any masks. Without a class list, words get ids in alphabetical order."""
    words = {plain(word): word for each in reversed(lists) for word in each}  # the first spelling is kept
    coloured = of_masks.coloured if of_masks else _has_colours(names)
    listed = names_by_value(names, coloured)
    classes = dict(zip(of_masks.values.tolist(), of_masks.names)) if of_masks else {}
    if not listed and all(map(str.isdecimal, words)) and not coloured:
        listed = {int(word): word for word in words}
    elif not listed and not of_masks:
        listed = {value: words[word] for value, word in enumerate(sorted(words))}

    known = {plain(name): value for value, name in [*sorted(listed.items(), reverse=True), *classes.items()]}
    if unknown := [spelling for word, spelling in words.items() if word not in known]:
        remedy = "Add them to the class list" if names else "Name the masks' values with a class list"
        raise ValueError(f"The keywords {', '.join(sorted(unknown)[:8])} are not names of classes. {remedy}.")
    ignored = of_masks.ignored if of_masks else _unlabelled_values(listed, ignore, coloured)
    for word in {*words, BACKGROUND} & set(known):
        if known[word] not in (*classes, *ignored):
            classes[known[word]] = listed[known[word]]
    if not 0 < len(classes) <= MAX_CLASSES:
        raise ValueError(f"There are {len(classes)} different keywords; there must be from 1 to {MAX_CLASSES}.")
    if of_masks and len(classes) == len(of_masks):
        return of_masks

    values = np.array(sorted(classes), np.int64)
    ordered = tuple(classes[value] for value in values.tolist())
    colours = unpack(values) if coloured else default_colours(values)
    if of_masks:
        return dataclasses.replace(of_masks, values=values, names=ordered, colours=colours, foreground="value")
    return Legend(values, ordered, colours, coloured, ignored, negative_ignored=ignore is None)


def tags_of(lists: list[list[str]], legend: Legend, has_mask: list[bool]) -> Tags:
    """Nobody lists a background, so every image has it. Any other class that is never listed may be anywhere."""
    names = [plain(name) for name in legend.names]
    present = np.array([np.isin(names, [plain(word) for word in words]) for words in lists])
    never_listed = ~present.any(axis=0)
    is_tagged = np.array([bool(words) or not masked for words, masked in zip(lists, has_mask)])
    present[is_tagged] |= never_listed & (np.array(names) == BACKGROUND)
    return Tags(present, (present | never_listed) & present.any(axis=1, keepdims=True))


def check_separable(tags: Tags, names: tuple[str, ...]) -> None:
    """Without masks, only an image that has one word and lacks another tells the two apart."""
    together: dict[bytes, list[str]] = {}
    for name, column in zip(names, tags.present.T):
        together.setdefault(column.tobytes(), []).append(name)
    if len(together) == 1 < len(names):
        raise ValueError("Every image has the same keywords, so nothing tells them apart. Add other images, or a mask.")
    for group in together.values():
        if len(group) > 1:
            log.warning("%s are always listed together, so they may be swapped. Add a mask.", " and ".join(group))


def _words(given: Any, number: int, names: Mapping[int, str]) -> list[str]:
    if isinstance(given, str | bytes) or not (given is None or isinstance(given, Iterable)):
        raise ValueError(f"The keywords of image {number} must be a list, as in ['cow', 'grass'], not {given!r}.")
    words, own_names = [], set(names.values())
    for word in () if given is None else given:
        if isinstance(word, bool) or not isinstance(word, str | Integral):
            raise ValueError(f"A keyword of image {number} is a {type(word).__name__}, and not a word or a class id.")
        text = str(word).strip()
        if text.isdecimal() and text not in own_names:
            text = names.get(int(text), text)
        if text and plain(text) not in UNLABELLED_NAMES:
            words.append(text)
    return words


def _has_colours(names: Names) -> bool:
    return isinstance(names, Mapping) and any(isinstance(key, tuple) for key in names)


def _unlabelled_values(listed: Mapping[int, str], ignore: Any, coloured: bool) -> tuple[int, ...]:
    if ignore is not None:
        return tuple(given_values(ignore, coloured))
    void = [value for value, name in listed.items() if plain(name) in UNLABELLED_NAMES and value >= 0]
    return tuple(void if coloured or 255 in listed else [*void, 255])
