"""How a model that was trained on masks learns from corrections, without computing any feature again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphmodels import Unary
from graphmodels.arrays import Floats, Ints
from pyramids.annotators.crf.kernel_regression import (
    Regression,
    balanced_sample,
    coefficients,
    similarities,
    typical_distance,
)
from pyramids.annotators.crf.stage import Draft
from pyramids.models.crf import region_weights
from pyramids.structure.sums import count_codes, sum_rows

_MOST_SEEDS = 600
_WIDTH = 0.4  # as a share of the typical distance between two regions
_FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Correction:
    """The errors that the strokes on one image show.

    Attributes:
        features: Of each region under a stroke.
        classes: Its class.
        errors: ``(regions, K)`` the classes' shares of its strokes, less the probabilities that the model gave.
    """

    features: Floats
    classes: Ints
    errors: Floats


def correction_of(draft: Draft, strokes: Ints) -> Correction:
    """``strokes`` has each pixel's class, or -1."""
    level, regions = draft.found.level, draft.found.level.label_image()
    counts = count_codes(strokes, draft.probabilities.shape[1], regions, level.n_regions)
    seeds = np.flatnonzero(counts.any(axis=1))
    if len(seeds):
        seeds = seeds[balanced_sample(counts[seeds].argmax(axis=1), _MOST_SEEDS)]
    counts, believed = counts[seeds], draft.probabilities[seeds]
    if draft.pixel_probabilities is not None and len(seeds):  # strokes are on pixels, which may differ from a region
        drawn = strokes >= 0
        sums = sum_rows(draft.pixel_probabilities[:, drawn].T, regions[drawn], level.n_regions)
        believed = sums[seeds] / counts.sum(axis=1, keepdims=True)
    errors = counts / counts.sum(axis=1, keepdims=True) - believed
    return Correction(draft.found.features[seeds].astype(np.float32), counts.argmax(axis=1), errors)


def with_corrections(draft: Draft, corrections: Sequence[Correction]) -> Draft:
    """Add the group ``strokes``: the corrections' errors, spread to the regions that look alike."""
    if not any(len(each.classes) for each in corrections):
        return draft
    level, before = draft.found.level, draft.probabilities
    shifts = _shifts(draft.found.features.astype(np.float32), corrections)
    costs = np.log((before + _FLOOR) / ((before + shifts).clip(0) + _FLOOR)) - 3 * shifts
    scale = draft.weights.get("unary", 1.0) + draft.weights.get("parent unary", 0.0)
    group = Unary(costs, np.arange(level.n_regions), weights=region_weights(level))
    draft = draft.with_groups({"strokes": group}).replace(weights={**draft.weights, "strokes": scale})
    if draft.pixel_probabilities is None:
        return draft
    pixels = (draft.pixel_probabilities + np.array([level.paint(column) for column in shifts.T])).clip(1e-4)
    return draft.replace(pixel_probabilities=pixels / pixels.sum(axis=0))


def _shifts(features: Floats, corrections: Sequence[Correction]) -> Floats:
    """``(regions, K)`` what to add to the probabilities of regions with these features."""
    seeds, classes, errors = (
        np.concatenate([getattr(each, name) for each in corrections]) for name in ("features", "classes", "errors")
    )
    kept = balanced_sample(classes, 2 * _MOST_SEEDS)
    mean, spread = features.mean(axis=0), np.sqrt(features.std(axis=0) + np.float32(1e-3))
    rows, seeds = (features - mean) / spread, (seeds[kept] - mean) / spread
    width = _WIDTH * typical_distance(rows)
    return Regression(seeds, coefficients(similarities(seeds, seeds, width), errors[kept], classes[kept]), width)(rows)
