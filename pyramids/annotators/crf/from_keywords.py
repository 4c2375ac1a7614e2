"""Training `Annotator` on keywords: guess each training region's class, and then train as if on masks."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmodels.arrays import Bools, Ints
from graphmodels.compiled import single_threaded_blas
from pyramids.annotators.crf.from_masks import Job, describe_views, fit_described, plan_jobs, settle_features
from pyramids.annotators.crf.multiple_instances import Bag, KeywordFinder
from pyramids.annotators.crf.network import Network
from pyramids.annotators.crf.stage import Draft, Sample, Stage
from pyramids.annotators.examples import Example
from pyramids.annotators.keywords import check_separable, tags_of

_FEWEST_MASKS_FOR_LAYOUT = 3
# Training is shorter and noisier than on masks, so that the network does not learn the wrong guesses by heart.
_VIEW_PIXELS, _EPOCHS, _NOISE = 40_000_000, 1.5, 1.3

log = logging.getLogger("pyramids")


def fit_to_keywords(
    model: Any, examples: list[Example], shapes: list[tuple[int, ...]], words: list[list[str]]
) -> list[Stage]:
    """The fitted stages for an `Annotator` that has surveyed its examples, of which some may have masks."""
    tags = tags_of(words, model.legend_, [example.mask is not None for example in examples])
    rng = np.random.default_rng(model.seed_)
    shuffled = [examples[index] for index in rng.permutation(len(examples))]
    masked = [example for example in shuffled if example.mask is not None]
    tagged = [example for example in shuffled if example.mask is None and tags.present[example.number].any()]
    if n_unused := len(examples) - len(masked) - len(tagged):
        log.warning("Images with neither keywords nor a mask are left out: %d.", n_unused)
    if not masked:
        check_separable(tags, model.legend_.names)
    masks_show_all = _classes_in_masks(model, masked) >= set(range(len(model.legend_)))
    if model.detail and not masks_show_all:
        raise ValueError("detail=True needs every class in some mask: keywords do not say where a border lies.")

    # Keywords describe whole pictures, so these count as photographs unless enough masks say otherwise.
    position = True if len(masked) < _FEWEST_MASKS_FOR_LAYOUT else None
    settled = settle_features(model, masked + tagged, shapes, rng, position)
    if not masks_show_all:  # a classifier of pixels would never predict a class that the masks lack
        settled = settled._replace(needs_pixels=False)
    jobs = plan_jobs(model, masked + tagged, settled, _VIEW_PIXELS)
    jobs = [job._replace(keep_pixels=False) if job.example.mask is None else job for job in jobs]
    numbers = [job.example.number for job in jobs]
    present, possible = tags.present[numbers], tags.possible[numbers]
    samples, drafts = zip(*model._map(_describe, list(zip(jobs, possible)), "describing", threads=not model.features))
    with single_threaded_blas():
        completed = _guess_labels(model, samples, drafts, present, possible)
    sample = Sample(*map(np.concatenate, zip(*samples)))
    del samples, drafts
    return fit_described(model, sample, completed, Network(epochs=_EPOCHS, noise=_NOISE))


def _classes_in_masks(model: Any, examples: list[Example]) -> set[int]:
    return {index for example in examples for index in model.legend_.classify(model._read(example).mask).tolist()}


def _describe(model: Any, item: tuple[Job, Bools]) -> tuple[Sample, Draft | None]:
    """Pixels that only keywords speak for get one more class, "unknown", which `_guess_labels` replaces."""
    (job, possible), unknown = item, len(model.legend_)
    image, truth, valid, _ = model._load(job.example)
    truth = truth if truth.size else np.full(image.shape[:-1], -1, np.int32)
    if not np.isin(np.flatnonzero(possible), truth).all():  # or a mask accounts for every keyword
        truth = np.where((truth < 0) & (True if valid is None else valid), unknown, truth)
    return describe_views(model, job, image, truth, unknown + 1)


def _guess_labels(
    model: Any, samples: Sequence[Sample], drafts: Sequence[Draft | None], present: Bools, possible: Bools
) -> list[Draft]:
    """Replace the samples' unknown labels, in place. Returns the drafts with theirs replaced."""
    unknown, deep = len(model.legend_), model.descriptor_.own_deep_columns()
    columns = deep or slice(None)
    bags = [
        Bag(sample.features[:, columns], sample.labels, sample.weights, _still_sought(words, sample.labels), classes)
        for sample, words, classes in zip(samples, present, possible)
    ]
    finder = KeywordFinder.fit([bag for bag in bags if len(bag.labels)], deep is not None, model.seed_)

    completed = []
    for bag, draft in zip(bags, drafts):
        if len(rows := np.flatnonzero(bag.labels == unknown)):
            bag.labels[rows] = finder.guess(bag.features[rows], bag.possible)
        if draft is None:
            continue
        counts = draft.counts[:, :unknown].copy()
        if len(rows := np.flatnonzero(draft.counts[:, unknown])):
            guesses = finder.guess(draft.found.features[rows, columns], bag.possible)
            counts[rows, guesses] += draft.counts[rows, unknown]
        truth = None if draft.truth is None else np.where(draft.truth == unknown, -1, draft.truth)
        completed.append(draft.replace(counts=counts, truth=truth))
    return completed


def _still_sought(keywords: Bools, labels: Ints) -> Bools:
    """The keywords that no mask shows, if any region is left for them."""
    return keywords & ~np.isin(np.arange(len(keywords)), labels) & (len(keywords) in labels)
