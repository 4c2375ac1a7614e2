"""Scoring an annotator against masks, keywords or both."""

import functools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Ints
from pyramids.annotators.examples import Example
from pyramids.annotators.keywords import plain
from pyramids.io.masks.classes import name_of
from pyramids.io.masks.legend import Legend
from pyramids.io.masks.named import BACKGROUND
from pyramids.io.masks.reader import Mask
from pyramids.metrics import KeywordCounts, Scores, confusion


class _Outcome(NamedTuple):
    """Of one image."""

    confusion: Ints
    unseen: Counter[str]
    left_out: int
    predicted: set[str]
    in_mask: set[str]


def score_examples(
    model: Any, examples: list[Example], words: list[list[str]] | None, mask_legend: Legend | None
) -> Scores:
    """The scores of a fitted `MaskAnnotator`.

    Args:
        model: The annotator.
        examples: Images, with or without masks.
        words: Each image's true keywords. Where there are none, they are its mask's classes.
        mask_legend: The masks' own classes, to be matched with the model's by name. None matches them by value.
    """
    outcomes = model._map_images(functools.partial(_outcome, mask_legend=mask_legend), examples, "evaluating")
    counts = np.sum([outcome.confusion for outcome in outcomes], axis=0)
    if not counts.any() and not any(words or ()):
        raise ValueError("The masks have no labelled pixel to score." if words is None else "No image has a keyword.")
    unseen = sum((outcome.unseen for outcome in outcomes), Counter[str]())
    keywords = _count_keywords(outcomes, words or [[]] * len(outcomes), model.legend_.names)
    return Scores(counts, model.legend_.names, dict(unseen), sum(outcome.left_out for outcome in outcomes), keywords)


def _outcome(model: Any, example: Example, mask_legend: Legend | None) -> _Outcome:
    legend = model.legend_
    try:
        decoded = model._read(example)
        prepared = model._prepare(decoded._replace(mask=None))
        classes, names = ([], []) if decoded.mask is None else _classes_of(decoded.mask, model, mask_legend)
    except ValueError as error:
        raise ValueError(f"{example.name}: {error}") from error
    indices = model._indices(prepared)
    predicted = {legend.names[index] for index in np.flatnonzero(np.bincount(indices.ravel() + 1)[1:])}
    if decoded.mask is None:
        return _Outcome(np.zeros((len(legend) + 1, len(legend)), int), Counter(), 0, predicted, set())

    counts = confusion(np.take(classes, decoded.mask.places), indices, len(legend))
    unseen: Counter[str] = Counter()
    in_mask = set()
    for index, name, area in zip(classes, names, np.bincount(decoded.mask.places[indices >= 0]).tolist()):
        if area and index >= 0:
            in_mask.add(name)
        if area and index == len(legend):
            unseen[name] += area
    return _Outcome(counts, unseen, indices.size - int(counts.sum()), predicted, in_mask)


def _classes_of(mask: Mask, model: Any, mask_legend: Legend | None) -> tuple[list[int], list[str]]:
    """For each of a mask's values, the model's class (-1 if unlabelled, K if never seen) and its name."""
    legend = mask_legend or model.legend_
    classes, values = legend.classify(mask).tolist(), legend.in_own_terms(mask).values.tolist()
    names = [
        legend.names[index] if 0 <= index < len(legend) else name_of(value, model.class_names, legend.coloured)
        for index, value in zip(classes, values)
    ]
    if mask.names is not None:  # a class that the model lacks has no id, but has its name
        names = [
            mask.names.get(code, name) if index == len(legend) else name
            for code, name, index in zip(mask.values.tolist(), names, classes)
        ]
    if mask_legend:
        own = {plain(name): index for index, name in enumerate(model.legend_.names)}
        classes = [
            own.get(plain(name), len(model.legend_)) if index >= 0 else -1 for index, name in zip(classes, names)
        ]
    return classes, names


def _count_keywords(
    outcomes: list[_Outcome], words: list[list[str]], names: tuple[str, ...]
) -> dict[str, KeywordCounts]:
    spellings = {plain(name): name for name in names}
    lists_background = any(plain(word) == BACKGROUND for listed in words for word in listed)
    right, predicted, true = Counter[str](), Counter[str](), Counter[str]()
    for outcome, listed in zip(outcomes, words):
        truth = {spellings.setdefault(plain(word), word) for word in listed or sorted(outcome.in_mask)}
        found = outcome.predicted
        if not lists_background and (listed or not outcome.in_mask):  # as in training, any image may have background
            found = {name for name in found if plain(name) != BACKGROUND}
        if truth or BACKGROUND in spellings:  # otherwise nothing is known of the image
            right.update(found & truth)
            predicted.update(found)
            true.update(truth)
    return {name: KeywordCounts(right[name], predicted[name], true[name]) for name in spellings.values()}
