"""How a model that was trained on masks learns from corrections, without computing any feature again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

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

_MOST_SEEDS, _SAMPLE, _MOST_SAMPLED = 600, 300, 2000
_WIDTH = 0.4  # as a share of the typical distance between two regions
_RIDGE = 2.0  # other images' corrections are followed loosely
_FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Correction:
    """What strokes changed in one image, for other images to learn from.

    Strokes alone would mislead them, since those lie only where the model was wrong.

    Attributes:
        features: Of a sample of all its regions.
        changes: ``(regions, K)`` each class's share of a region after the strokes, less its share before.
    """

    features: Floats
    changes: Floats

    @classmethod
    def of(cls, features: Floats, changes: Floats) -> Self:
        """From those of all the regions."""
        kept = np.random.default_rng(0).permutation(len(features))[:_SAMPLE]
        return cls(features[kept].astype(np.float32), changes[kept].astype(np.float32))


def with_corrections(draft: Draft, others: Sequence[Correction]) -> Draft:
    """Add the group ``strokes``, from the draft's own strokes and from the corrections to other images."""
    if draft.strokes is None and not others:
        return draft
    level, before = draft.found.level, draft.probabilities
    shifts = np.zeros_like(before) if draft.strokes is None else _own_shifts(draft, draft.strokes)
    if others:
        shifts = shifts + _learnt_shifts(draft.found.features.astype(np.float32), others)
    costs = np.log((before + _FLOOR) / ((before + shifts).clip(0) + _FLOOR)) - 3 * shifts
    scale = draft.weights.get("unary", 1.0) + draft.weights.get("parent unary", 0.0)
    group = Unary(costs, np.arange(level.n_regions), weights=region_weights(level))
    draft = draft.with_groups({"strokes": group}).replace(weights={**draft.weights, "strokes": scale})
    if draft.pixel_probabilities is None:
        return draft
    pixels = (draft.pixel_probabilities + np.array([level.paint(column) for column in shifts.T])).clip(1e-4)
    return draft.replace(pixel_probabilities=pixels / pixels.sum(axis=0))


def _own_shifts(draft: Draft, strokes: Ints) -> Floats:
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
    errors = counts[seeds] / counts[seeds].sum(axis=1, keepdims=True) - believed

    features = draft.found.features.astype(np.float32)
    rows = _scaled(features, like=features)
    width = _WIDTH * typical_distance(rows)
    gram = similarities(rows[seeds], rows[seeds], width)
    return Regression(rows[seeds], coefficients(gram, errors, counts[seeds].argmax(axis=1)), width)(rows)


def _learnt_shifts(features: Floats, corrections: Sequence[Correction]) -> Floats:
    """The same, from the changes to regions of other images."""
    sampled = np.concatenate([each.features for each in corrections])
    step = 1 + len(sampled) // _MOST_SAMPLED
    sampled, changes = sampled[::step], np.concatenate([each.changes for each in corrections])[::step]
    centres = _scaled(sampled, like=sampled)
    width = typical_distance(centres)
    gram = similarities(centres, centres, width) + _RIDGE * np.eye(len(centres), dtype=np.float32)
    return Regression(centres, np.linalg.solve(gram, changes), width)(_scaled(features, like=sampled))


def _scaled(features: Floats, like: Floats) -> Floats:
    return (features - like.mean(axis=0)) / np.sqrt(like.std(axis=0) + np.float32(1e-3))
