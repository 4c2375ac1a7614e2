"""The stage that takes the graph down to the pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graphmodels import TRWS, SolverLike
from graphmodels.arrays import Bools, Floats, Ints
from pyramids.annotators.crf.stage import Draft, Training
from pyramids.models.crf import costs_from
from pyramids.models.pixel_level import moved_up, pixel_groups, with_pixel_level

_SURE = 0.8
_REGION_WEIGHT = 6


@dataclass(frozen=True, eq=False)
class PixelLevel:
    """Adds the pixels' own costs, their boundaries, and their links to the regions."""

    boundary: float = 0.2
    hierarchy: float = 0.1  # little, since the pixel network has already heard the regions

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        return cls() if any(draft.truth is not None for draft in training.drafts) else None

    def apply(self, draft: Draft) -> Draft:
        if (probabilities := draft.pixel_probabilities) is None:
            return draft
        classes, best = likeliest(probabilities)
        links = self.hierarchy * (1 - np.eye(len(probabilities)))
        return with_pixels(draft, costs_from(probabilities), classes, best < _SURE, links, self.boundary)


def with_pixels(draft: Draft, costs: Floats, classes: Ints, free: Bools, links: Floats, boundary: float) -> Draft:
    """A draft whose graph has a level of pixels. Those under strokes share no variable with any others."""
    if draft.strokes is not None:
        is_drawn = draft.strokes >= 0
        classes, free = np.where(is_drawn, len(costs) + draft.strokes, classes), free & ~is_drawn
    levels = with_pixel_level(draft.levels, classes, free, draft.spacing)
    # A region stands for all its pixels, and knows more than they do, so it must outweigh them.
    groups = moved_up(draft.graph.groups, levels[0], _REGION_WEIGHT * float(draft.levels[0].sizes.mean()))
    weights = {"pixel unary": 1.0, "pixel boundary": boundary, "pixel hierarchy": 1.0}
    return draft.replace(
        levels=levels, groups=pixel_groups(levels, costs, links) | groups, weights=weights | dict(draft.weights)
    )


def pixel_solver(n_classes: int) -> SolverLike:
    """Two classes take one exact cut. With more, pixels need only hear their near neighbours."""
    return "expansion" if n_classes == 2 else TRWS(max_iter=2)


def likeliest(scores: Floats) -> tuple[Ints, Floats]:
    """The ``argmax`` and the ``max`` along the first axis, which NumPy is slow at when that axis is short."""
    classes, best = np.zeros(scores.shape[1:], np.int32), scores[0].copy()
    for index in range(1, len(scores)):
        np.copyto(classes, index, where=scores[index] > best)
        np.maximum(best, scores[index], out=best)
    return classes, best
