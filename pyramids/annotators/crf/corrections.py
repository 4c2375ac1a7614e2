"""How a model that was trained on masks learns from corrections, without computing any feature again."""

import numpy as np

from graphmodels import Unary
from graphmodels.arrays import Floats, Ints
from pyramids.annotators.crf.carry_over import CarryOver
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


def with_corrections(draft: Draft, carry_over: CarryOver | None) -> Draft:
    """Add the group ``strokes``, from the draft's own strokes and from the corrections to other images."""
    level, before = draft.found.level, draft.probabilities
    if draft.strokes is None and (carry_over is None or carry_over.regression is None):
        return draft
    shifts = np.zeros_like(before) if carry_over is None else carry_over.shifts(draft.found.features, before)
    if draft.strokes is not None:
        shifts = shifts + _own_shifts(draft, draft.strokes, shifts)
    costs = np.log((before + _FLOOR) / ((before + shifts).clip(0) + _FLOOR)) - 3 * shifts
    scale = draft.weights.get("unary", 1.0) + draft.weights.get("parent unary", 0.0)
    group = Unary(costs, np.arange(level.n_regions), weights=region_weights(level))
    draft = draft.with_groups({"strokes": group}).replace(weights={**draft.weights, "strokes": scale})
    if draft.pixel_probabilities is None:
        return draft
    pixels = (draft.pixel_probabilities + np.array([level.paint(column) for column in shifts.T])).clip(1e-4)
    return draft.replace(pixel_probabilities=pixels / pixels.sum(axis=0))


def _own_shifts(draft: Draft, strokes: Ints, earlier: Floats) -> Floats:
    """What to add to each region's probabilities: the errors under the strokes, spread to regions that look alike."""
    level, before = draft.found.level, draft.probabilities
    regions = level.label_image()
    counts = count_codes(strokes, before.shape[1], regions, level.n_regions)
    seeds = np.flatnonzero(counts.any(axis=1))
    if not len(seeds):
        return np.zeros_like(before)
    seeds = seeds[balanced_sample(counts[seeds].argmax(axis=1), _MOST_SEEDS)]
    believed = before[seeds]
    if draft.pixel_probabilities is not None:  # the strokes are on pixels, which may differ from their region
        drawn = strokes >= 0
        sums = sum_rows(draft.pixel_probabilities[:, drawn].T, regions[drawn], level.n_regions)
        believed = sums[seeds] / counts[seeds].sum(axis=1, keepdims=True)
    errors = counts[seeds] / counts[seeds].sum(axis=1, keepdims=True) - believed - earlier[seeds]

    rows = draft.found.features.astype(np.float32)
    rows = (rows - rows.mean(axis=0)) / np.sqrt(rows.std(axis=0) + np.float32(1e-3))
    width = _WIDTH * typical_distance(rows)
    gram = similarities(rows[seeds], rows[seeds], width)
    return Regression(rows[seeds], coefficients(gram, errors, counts[seeds].argmax(axis=1)), width)(rows)
