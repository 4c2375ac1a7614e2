"""The stages that weigh the groups of factors, on held-out images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphmodels import LBP, marginals, solve
from graphmodels.compiled import in_threads
from pyramids.annotators.crf.finest_level import shows_boundaries
from pyramids.annotators.crf.stage import QUICK_SOLVER, Draft, Training, some_of

_START = {
    "unary": 1.0,
    "contrast": 1.0,
    "boundary": 0.1,
    "parent unary": 1.0,
    "hierarchy": 2.0,
    "above": 0.1,
    "beside": 0.1,
    "enclosed": 0.1,
}
WORTHWHILE = 2e-4  # a smaller change of accuracy is taken for noise
NOISE_PER_IMAGE = 0.03  # and so is one that a single image could cause by changing this much
_CALIBRATION_REGIONS = 30_000


@dataclass(frozen=True, eq=False)
class Weights:
    """Sets the weights that get the most held-out pixels right. With nothing held out, they are fixed."""

    weights: dict[str, float]

    @classmethod
    def fit(cls, training: Training) -> Self:
        allowed = ("unary", "parent unary", *training.factors)
        if not training.drafts:
            return cls({name: _START[name] for name in ("unary", "contrast", "boundary") if name in allowed})
        draft = training.drafts[0]
        start = {name: draft.weights.get(name, _START[name]) for name in _START if name in draft.groups}
        start = {name: weight for name, weight in start.items() if weight and name in allowed}
        if not shows_boundaries(training):
            return cls(start)
        return cls(_searched([each.replace(weights=start) for each in some_of(training.drafts)], start))

    def apply(self, draft: Draft) -> Draft:
        return draft.replace(weights=self.weights)

    def reweighed(self, weights: Mapping[str, float]) -> dict[str, float]:
        return self.weights


@dataclass(frozen=True, eq=False)
class Calibration:
    """Multiplies all weights by the factor that makes the marginals fit best. The best labelling stays."""

    scale: float

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if not shows_boundaries(training):
            return None
        drafts = some_of(training.drafts, _CALIBRATION_REGIONS)
        candidates = [cls(0.6**power) for power in range(-1, 7)]
        return min(candidates, key=lambda stage: sum(in_threads(_log_loss, list(map(stage.apply, drafts)))))

    def apply(self, draft: Draft) -> Draft:
        return draft.replace(weights=self.reweighed(draft.weights))

    def reweighed(self, weights: Mapping[str, float]) -> dict[str, float]:
        return {name: self.scale * weight for name, weight in weights.items()}


def accuracy(drafts: list[Draft], weights: Mapping[str, float] | None = None) -> float:
    """The share of labelled pixels that the drafts' graphs get right, with other weights if given."""

    def hits(draft: Draft) -> float:
        labels = solve(draft.graph.with_weights(weights), QUICK_SOLVER).labels
        return draft.counts[np.arange(len(draft.counts)), labels[: len(draft.counts)]].sum()

    return sum(in_threads(hits, drafts)) / sum(draft.counts.sum() for draft in drafts)


def _log_loss(draft: Draft) -> float:
    probabilities = marginals(draft.graph, LBP(max_iter=6, tol=1e-2)).probabilities
    return -(draft.counts * np.log(probabilities[: len(draft.counts)] + 1e-6)).sum()


def _searched(drafts: list[Draft], start: dict[str, float]) -> dict[str, float]:
    """Coordinate search: double or halve each weight while that helps, and then try leaving groups out."""
    noise = max(WORTHWHILE, NOISE_PER_IMAGE / len(drafts))
    weights, best = start, accuracy(drafts)
    names = [name for name in start if name != "unary"]
    for name in names:
        before = weights[name]
        for factor in (2.0, 0.5):
            while (found := accuracy(drafts, tried := weights | {name: weights[name] * factor})) > best + noise:
                weights, best = tried, found
            if weights[name] != before:
                break
    # With many images a group goes unless it helps. With few, it goes only if it harms.
    for left_out in (*([name] for name in reversed(names)), names):
        tried = weights | dict.fromkeys(left_out, 0.0)
        if (found := accuracy(drafts, tried)) > best + noise - 2 * WORTHWHILE:
            weights, best = tried, max(best, found)
    return weights
