"""What corrections to some images teach a mask-trained model about others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphmodels.arrays import Floats
from pyramids.annotators.crf.kernel_regression import Regression, similarities, typical_distance

_SAMPLE, _MOST_SAMPLED = 300, 1200
_WIDTH, _RIDGE = 0.5, 2.0
_CAUTION = 3  # a few images may agree by chance, so this many are trusted by half


@dataclass(frozen=True, eq=False)
class Correction:
    """What strokes changed in one image. The strokes alone would mislead, since they lie only on errors.

    Attributes:
        features: Of a sample of all its regions.
        probabilities: ``(regions, K)`` that the model gave them.
        changes: ``(regions, K)`` each class's share of a region after the strokes, less its share before.
    """

    features: Floats
    probabilities: Floats
    changes: Floats

    @classmethod
    def of(cls, features: Floats, probabilities: Floats, changes: Floats) -> Self:
        """From those of all the regions."""
        kept = np.random.default_rng(0).permutation(len(features))[:_SAMPLE]
        return cls(*(rows[kept].astype(np.float32) for rows in (features, probabilities, changes)))


@dataclass(frozen=True, eq=False)
class CarryOver:
    """Predicts those changes from a region's features.

    Attributes:
        corrections: That it was fitted to.
        mean: Of the features.
        scale: What they are multiplied by, once centred.
        regression: Over the scaled features. None unless each image's changes help to predict the others'.
    """

    corrections: list[Correction]
    mean: Floats
    scale: Floats
    regression: Regression | None

    @classmethod
    def fit(cls, corrections: Sequence[Correction]) -> Self:
        """The changes count as far as they hold on images that are left out, so one image alone teaches nothing."""
        count = math.ceil(_MOST_SAMPLED / len(corrections))
        features, probabilities, changes = (
            np.concatenate([getattr(each, name)[:count] for each in corrections])
            for name in ("features", "probabilities", "changes")
        )
        images = np.repeat(np.arange(len(corrections)), [len(each.features[:count]) for each in corrections])
        mean, scale = features.mean(axis=0), 1 / np.sqrt(features.std(axis=0) + np.float32(1e-3))
        # A feature that is the same all over an image only tells the images apart.
        scale *= np.max([np.ptp(each.features, axis=0) for each in corrections], axis=0) > 1e-4
        if len(corrections) == 1:
            return cls(list(corrections), mean, scale, None)
        centres = (features - mean) * scale
        width = _WIDTH * typical_distance(centres)
        inverse = np.linalg.inv(similarities(centres, centres, width) + _RIDGE * np.eye(len(centres), dtype=np.float32))
        coefficients, held_out = inverse @ changes, changes.copy()
        for image in range(len(corrections)):  # the closed form of leaving out a block
            own = images == image
            held_out[own] -= np.linalg.solve(inverse[np.ix_(own, own)], coefficients[own])
        held_out = _within(held_out, probabilities)
        trust = np.clip((held_out * changes).sum() / ((held_out**2).sum() + 1e-3 * len(changes)), 0, 1)
        trust = np.float32(trust * len(corrections) / (len(corrections) + _CAUTION))
        return cls(list(corrections), mean, scale, Regression(centres, trust * coefficients, width) if trust else None)

    def shifts(self, features: Floats, probabilities: Floats) -> Floats:
        """What to add to the probabilities of regions."""
        if self.regression is None:
            return np.zeros_like(probabilities)
        return _within(self.regression((features.astype(np.float32) - self.mean) * self.scale), probabilities)


def _within(shifts: Floats, probabilities: Floats) -> Floats:
    """A change from one class to another says nothing of a region that has neither."""
    losses = (-shifts).clip(0)
    return shifts * (np.minimum(losses, probabilities).sum(axis=1) / (losses.sum(axis=1) + 1e-6))[:, None]
