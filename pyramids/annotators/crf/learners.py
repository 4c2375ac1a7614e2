"""One image's cached features, from which its graph is made again after each correction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmodels import SolverLike
from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import single_threaded_blas
from pyramids.annotators.annotation import Redrawn
from pyramids.annotators.crf.carry_over import CarryOver
from pyramids.annotators.crf.corrections import with_corrections
from pyramids.annotators.crf.pixel_level import PixelLevel
from pyramids.annotators.crf.stage import Draft
from pyramids.annotators.crf.strokes.canvas import Canvas
from pyramids.annotators.crf.strokes.lessons import lesson_of, touched_up
from pyramids.annotators.crf.strokes.model import StrokeModel
from pyramids.annotators.crf.views import Scaled


@dataclass(frozen=True, eq=False)
class MaskLearner:
    """For a model that was trained on masks or keywords.

    Attributes:
        draft: Before the level of pixels is added.
        pixel_level: The stage that adds it, if the model has one.
        scaled: The image.
        carry_over: What the model has learnt from corrections, if anything.
    """

    draft: Draft
    pixel_level: PixelLevel | None
    scaled: Scaled
    carry_over: CarryOver | None

    @property
    def has_pixels(self) -> bool:
        return self.pixel_level is not None

    def __call__(self, strokes: Ints | None) -> Redrawn:
        draft = self.draft if strokes is None else self.draft.replace(strokes=self.scaled.strokes(strokes))
        with single_threaded_blas():
            draft = with_corrections(draft, self.carry_over)
            draft = draft if self.pixel_level is None else self.pixel_level.apply(draft)
        return _redrawn(draft, self.scaled)


@dataclass(frozen=True, eq=False)
class StrokeLearner:
    """For a model that was trained on strokes. Corrections join them, and it learns again from all.

    Attributes:
        model: As it was trained.
        canvas: The image's features.
        scaled: The image.
        digest: The image's.
        strokes: Those on this image that the model was trained on, if any, at the working size.
        factors: The groups that may be used.
        solver: For the graph over the regions.
        is_whole: False with a region of interest or superpixels, which may hide some of those strokes.
        overview: If the canvas is a tile, rows from all over its image, so that all tiles get one `match`.
    """

    model: StrokeModel
    canvas: Canvas
    scaled: Scaled
    digest: str
    strokes: Ints | None
    factors: Any
    solver: SolverLike
    is_whole: bool
    overview: Floats | None

    @property
    def has_pixels(self) -> bool:
        return "pixels" in self.factors

    def __call__(self, strokes: Ints | None) -> Redrawn:
        model = self.model
        with single_threaded_blas():
            rows = self.canvas.rows if self.overview is None else self.overview
            match = model.matches.get(self.digest) if self.digest in model.strokes else model.match(rows)
            # Corrections do not mark every object, so being far from them says nothing.
            are_corrections = self.strokes is None or self.digest in touched_up(model.lessons)
            factors = set(self.factors) - {"geodesic"} if are_corrections else self.factors
            if strokes is None:
                return _redrawn(model.draft(self.canvas, self.strokes, match, factors, self.solver), self.scaled)
            strokes = self.scaled.strokes(strokes)
            strokes = strokes if self.strokes is None else np.where(strokes >= 0, strokes, self.strokes)
            known = [each.cohesion for each in model.lessons if each.image == self.digest and each.cohesion >= 0]
            name = self.digest if self.is_whole else f"part of {self.digest}"  # a part adds to the image's own lesson
            lesson = lesson_of(name, self.canvas, strokes, model.n_classes, next(iter(known), None))
            match = match if match is not None and model.depends_on(match, self.canvas) else None
            model = model.with_lesson(lesson if match is None else lesson.matched(*match))
            return _redrawn(model.draft(self.canvas, strokes, match, factors, self.solver), self.scaled)


def _redrawn(draft: Draft, scaled: Scaled) -> Redrawn:
    doubt = draft.doubt
    if doubt is not None and "pixel unary" in draft.groups:
        doubt = doubt[draft.levels[1].parents_below]
    return Redrawn(draft.levels, draft.graph, doubt, scaled.pixel_regions(draft.levels[0]))
