"""How far regions lie from anything in the training images. A classifier is sure of itself even there."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphmodels.arrays import Floats
from pyramids.annotators.crf.kernel_regression import distances
from pyramids.annotators.crf.stage import Draft, Training, some_of
from pyramids.features.context import mean_colours

_PROTOTYPES = 300
_MOST_COLOURS, _TEXTURE_COLUMNS = 4, 2


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Gives each region its novelty.

    Attributes:
        prototypes: A sample of training regions, standardised.
        spread: What each column was divided by.
        reach: The distance from a prototype within which nearly all other training regions lie.
    """

    prototypes: Floats
    spread: Floats
    reach: float

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if not training.drafts:
            return None
        return cls.of_rows(np.concatenate([_looks(draft) for draft in some_of(training.drafts)]), training.seed)

    @classmethod
    def of_rows(cls, rows: Floats, seed: int) -> Self:
        """From any features of the training regions."""
        spread = rows.std(axis=0) + np.float32(0.02) * rows.std(axis=0).max() + np.float32(1e-6)
        shuffled = rows[np.random.default_rng(seed).permutation(len(rows))[: 5 * _PROTOTYPES]] / spread
        count = min(_PROTOTYPES, (len(shuffled) + 1) // 2)
        others = shuffled[count:] if len(shuffled) > count else shuffled
        reach = np.percentile(distances(others, shuffled[:count]).min(axis=1), 90)
        return cls(shuffled[:count], spread, max(float(reach), 0.5))

    def including(self, rows: Floats) -> Self:
        """With the regions of one more training image."""
        added = rows[:: 1 + 3 * len(rows) // _PROTOTYPES] / self.spread
        return dataclasses.replace(self, prototypes=np.concatenate([self.prototypes, added]))

    def apply(self, draft: Draft) -> Draft:
        return draft if draft.fold is not None else draft.replace(doubt=self.novelty(_looks(draft)))

    def remoteness(self, rows: Floats) -> Floats:
        """Each row's distance to its nearest prototype, in units of the reach."""
        return distances(rows / self.spread, self.prototypes).min(axis=1) / self.reach

    def novelty(self, rows: Floats) -> Floats:
        """From 0 within the reach, up to 1 far beyond it."""
        return np.clip((self.remoteness(rows) - 1) / 1.5, 0, 1)


def _looks(draft: Draft) -> Floats:
    """Few columns, because in many dimensions everything is about equally far away."""
    colours = mean_colours(draft.found.moments)
    colours = colours[:, :: -(-colours.shape[1] // _MOST_COLOURS)]
    return np.hstack([colours, 20 * draft.found.features[:, :_TEXTURE_COLUMNS]], dtype=np.float32)
