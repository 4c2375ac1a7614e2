"""A model that was learnt from strokes, and the graph that it makes of an image."""

import dataclasses
import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graphmodels import SolverLike, Unary, solve
from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import in_threads
from pyramids.annotators.crf.familiarity import Familiarity
from pyramids.annotators.crf.kernel_regression import typical_distance
from pyramids.annotators.crf.layers import run_layers
from pyramids.annotators.crf.pixel_level import likeliest, with_pixels
from pyramids.annotators.crf.stage import Draft
from pyramids.annotators.crf.strokes.canvas import Canvas, Moments, Viewpoint, moments_of
from pyramids.annotators.crf.strokes.learning import Learnt, Scaling, learn
from pyramids.annotators.crf.strokes.lessons import (
    Lesson,
    Study,
    geodesic_costs,
    joined_to_a_seed,
    seeds_of,
    touched_up,
)
from pyramids.features.channels import blurred
from pyramids.features.descriptor import Description
from pyramids.models.crf import boundary_groups, region_unary, region_weights
from pyramids.structure.pyramid import Pyramid

_UNDER_A_STROKE = 20.0  # the cost of any other class there
_PIXELS_A_CALL = 16_384
_MOST_EXPOSURES = 20
_UNLIKE, _MUCH_NEARER, _DOUBT_OF_A_MATCH = 1.0, 0.7, 0.3
_NOTICEABLE = 0.01  # as a share of the image
_PIXEL_BOUNDARY, _SMOOTHING, _FLOOR = 0.6, 1.2, 0.03
_PRIOR = 0.6  # how far the classes' shares of the image count against the balance that training had

Match = tuple[Floats, Floats]  # a gain and a shift for each column of a canvas's rows


@dataclass(frozen=True, eq=False)
class StrokeModel:
    """Strokes as evidence that spreads by appearance, and along the region graph of their own image.

    Attributes:
        viewpoint: How images are described.
        strokes: For each training image's digest, its flat pixels under strokes, and their classes.
        matches: For the digest of each training image that is labelled through a `match`, that match.
        scaling: How features are standardised.
        exposures: The moments of each training image's regions, which an unlike image can be matched to.
        familiarity: Of the regions of the training images, with or without strokes.
        lessons: From each image.
        learnt: From the lessons.
        classifier: The user's, in place of the kernel regression.
        seed: For training.
    """

    viewpoint: Viewpoint
    strokes: dict[str, tuple[Ints, Ints]]
    matches: dict[str, Match]
    scaling: Scaling
    exposures: list[Moments]
    familiarity: Familiarity
    lessons: list[Lesson]
    learnt: Learnt
    classifier: Any
    seed: int

    @classmethod
    def fit(
        cls,
        viewpoint: Viewpoint,
        strokes: dict[str, tuple[Ints, Ints]],
        studies: list[Study],
        n_classes: int,
        classifier: Any,
        seed: int,
    ) -> Self:
        """From a study of each image or tile that has strokes."""
        lesser = touched_up([study.lesson for study in studies])
        main = [study for study in studies if study.lesson.image not in lesser]
        rows, pixels = np.concatenate([each.rows for each in main]), np.concatenate([each.pixels for each in main])
        moments, emphasis = moments_of(rows), main[0].emphasis
        width = typical_distance(moments.standardised(rows) * emphasis)
        unlearnt: Any = None
        begun = cls(
            viewpoint,
            {},
            {},
            Scaling(moments, emphasis, width, moments_of(pixels)),
            [moments_of(study.rows) for study in main[:_MOST_EXPOSURES]],
            Familiarity.of_rows(rows[:, emphasis == emphasis.max()], seed),
            [study.lesson for study in main],
            unlearnt,
            classifier,
            seed,
        )
        others = [study for study in studies if study.lesson.image in lesser]
        return begun._with_studies(others, strokes, n_classes)

    @property
    def n_classes(self) -> int:
        return len(self.learnt.links)

    def weights(self, factors: Any) -> dict[str, float]:
        """Of the groups over regions. Classes that are compact enough for geodesics can also be smoothed more."""
        geodesic = self.learnt.geodesic_weight
        weights = {"geodesic": geodesic, "contrast": 0.5 + 0.5 * geodesic, "boundary": 0.05}
        weights = {name: weight for name, weight in weights.items() if name in factors}
        return {"unary": 1.0, **weights, "islands": 1.5 * max(weights.get("geodesic", 0) - 1, 0)}

    def with_lesson(self, lesson: Lesson) -> Self:
        """The model with this lesson in place of any from the same image."""
        lessons = [each for each in self.lessons if each.image != lesson.image] + [lesson]
        learnt = learn(lessons, self.scaling, self.n_classes, self.classifier, self.seed)
        return dataclasses.replace(self, lessons=lessons, learnt=learnt)

    def continued(self, strokes: dict[str, tuple[Ints, Ints]], studies: list[Study], n_classes: int) -> Self:
        """The model after more images, or other strokes on images that it knows. It may gain classes."""
        lessons = [each.widened(n_classes) for each in self.lessons if each.image not in strokes]
        if not lessons and not studies:
            raise ValueError("All of the model's strokes have been erased. Paint some.")
        matches = {image: match for image, match in self.matches.items() if image not in strokes}
        return dataclasses.replace(self, lessons=lessons, matches=matches)._with_studies(studies, strokes, n_classes)

    def _with_studies(self, studies: list[Study], strokes: dict[str, tuple[Ints, Ints]], n_classes: int) -> Self:
        """A few strokes cannot teach an image's lighting anew, so an image that is only touched up keeps its match."""
        lessons, matches = list(self.lessons), dict(self.matches)
        familiarity, exposures = self.familiarity, list(self.exposures)
        for image in touched_up([*lessons, *(study.lesson for study in studies)]):
            rows = [study.rows for study in studies if study.lesson.image == image]
            if rows and (match := self.match(np.concatenate(rows))) is not None:
                matches[image] = match
        for study in studies:
            if study.lesson.image in matches:
                lessons.append(study.lesson.matched(*matches[study.lesson.image]))
            else:
                lessons.append(study.lesson)
                familiarity = familiarity.including(self._colours(study.rows))
                exposures.append(moments_of(study.rows))
        return dataclasses.replace(
            self,
            strokes={image: drawn for image, drawn in (self.strokes | strokes).items() if len(drawn[0])},
            matches=matches,
            exposures=exposures[:_MOST_EXPOSURES],
            familiarity=familiarity,
            lessons=lessons,
            learnt=learn(lessons, self.scaling, n_classes, self.classifier, self.seed),
        )

    def depends_on(self, match: Match, canvas: Canvas) -> bool:
        """Whether a `match` changes an image's labels. If not, the image shows something new in the usual light."""
        matched, plain = (
            self.learnt.probabilities(self.scaling.scaled(rows), canvas.deep).argmax(axis=1)
            for rows in (canvas.rows * match[0] + match[1], canvas.rows)
        )
        return bool(np.average(matched != plain, weights=canvas.level.sizes) > _NOTICEABLE)

    def draft(
        self, canvas: Canvas, strokes: Ints | None, match: Match | None, factors: Any, solver: SolverLike
    ) -> Draft:
        """The graph of an image, given any strokes on it that the model has learnt from, and any `match`.

        It has the groups that are named in ``factors``, and a level of pixels if that has "pixels".
        """
        gain, shift = match or (np.ones_like(canvas.rows[0]), np.zeros_like(canvas.rows[0]))
        jobs: Any = (
            lambda: self._region_draft(canvas, canvas.rows * gain + shift, strokes, factors),
            lambda: self._pixel_costs(canvas, gain, shift) if "pixels" in factors else None,
            lambda: self.familiarity.novelty(self._colours(canvas.rows)),
        )
        draft, costs, novelty = in_threads(operator.call, jobs)
        doubt = _doubt(novelty if match is None else np.maximum(novelty, _DOUBT_OF_A_MATCH), draft.probabilities)
        draft = draft.replace(doubt=doubt, solver=solver, strokes=strokes)
        if strokes is not None and draft.weights.get("islands"):
            labels, seeds = solve(draft.graph, solver).labels, seeds_of(canvas, strokes, self.n_classes)
            is_island = ~joined_to_a_seed(canvas, labels, seeds) & np.isin(labels, seeds)
            islands = np.eye(self.n_classes)[labels] * is_island[:, None]
            draft = draft.with_groups({"islands": Unary(islands, weights=region_weights(canvas.level))})
        if costs is None:
            return draft
        if strokes is not None:
            drawn = np.nonzero(strokes >= 0)
            costs[(slice(None), *drawn)] = _UNDER_A_STROKE * (np.arange(len(costs))[:, None] != strokes[drawn])
        of_regions = canvas.level.paint(solve(draft.graph, solver).labels.astype(np.int32))
        links = np.minimum.outer(self.learnt.links, self.learnt.links) * (1 - np.eye(len(costs)))
        classes, _ = likeliest(-costs - links.astype(np.float32).take(of_regions, axis=1))
        return with_pixels(draft, costs, classes, _beside_a_border(classes), links, _PIXEL_BOUNDARY)

    def _region_draft(self, canvas: Canvas, rows: Floats, strokes: Ints | None, factors: Any) -> Draft:
        level, probabilities = canvas.level, self.learnt.probabilities(self.scaling.scaled(rows), canvas.deep)
        groups = {"unary": region_unary(level, probabilities), **boundary_groups(level, canvas.affinity)}
        weights = self.weights(factors)
        if strokes is not None:
            seeds = seeds_of(canvas, strokes, probabilities.shape[1])
            seeded = np.flatnonzero(seeds >= 0)
            groups["strokes"] = Unary(seeds[seeded, None] != np.arange(probabilities.shape[1]), seeded)
            weights["strokes"] = _UNDER_A_STROKE
            if weights.get("geodesic"):
                costs = geodesic_costs(canvas, seeds, probabilities.shape[1])
                groups["geodesic"] = Unary(costs, np.arange(level.n_regions), weights=region_weights(level))
        nothing: Any = np.empty(0)
        found = Description(level, rows, nothing, nothing, nothing, None)
        return Draft(
            nothing,
            found,
            Pyramid([level]),
            spacing=canvas.spacing,
            probabilities=probabilities,
            groups=groups,
            weights=weights,
        )

    def _pixel_costs(self, canvas: Canvas, gain: Floats, shift: Floats) -> Floats:
        """``(K, *image shape)``. Matching and standardising are folded into the first layer."""
        count, moments = len(canvas.responses), self.scaling.pixels
        weights, biases, *rest = self.learnt.pixel_layers
        first = weights * (gain[:count] / moments.spread)[:, None]
        layers = [first, biases + moments.standardised(shift[:count]) @ weights, *rest]
        starts = range(0, canvas.responses.shape[1], _PIXELS_A_CALL)
        parts = in_threads(lambda at: run_layers(layers, canvas.responses[:, at : at + _PIXELS_A_CALL]), starts)
        probabilities = np.hstack(parts)
        probabilities *= probabilities[:, ::7].mean(axis=1, keepdims=True) ** _PRIOR
        probabilities /= probabilities.sum(axis=0)
        costs = -np.log(probabilities + np.float32(_FLOOR))
        return blurred(costs.reshape(-1, *canvas.regions.shape), _SMOOTHING)

    def _colours(self, rows: Floats) -> Floats:
        return rows[:, self.scaling.emphasis == self.scaling.emphasis.max()]

    def match(self, rows: Floats) -> Match | None:
        """A gain and a shift for each feature, which make up for other lighting or staining.

        None unless part of the image is unlike the training images, and they bring it much nearer to them.
        """

        def remoteness(some: Floats) -> float:
            return float(np.sqrt(np.mean(self.familiarity.remoteness(self._colours(some)) ** 2)))

        some, own = rows[:: 1 + len(rows) // 500], moments_of(rows, self.scaling.rows.spread)
        if (as_it_is := remoteness(some)) < _UNLIKE:
            return None
        gains = [exposure.spread / own.spread for exposure in self.exposures]
        matches = [(gain, exposure.mean - gain * own.mean) for gain, exposure in zip(gains, self.exposures)]
        gain, shift = min(matches, key=lambda match: remoteness(some * match[0] + match[1]))
        return (gain, shift) if remoteness(some * gain + shift) < _MUCH_NEARER * as_it_is else None


def _doubt(novelty: Floats, probabilities: Floats) -> Floats:
    """Novelty, and the classifier's own doubt, which the graph's strong smoothing hides from the marginals."""
    ranked = np.sort(probabilities, axis=1)
    runner_up = ranked[:, :-1].max(axis=1, initial=0)
    return 1 - (1 - novelty) * (1 - runner_up / ranked[:, -1])


def _beside_a_border(classes: Ints) -> Bools:
    beside = np.zeros(classes.shape, bool)
    for axis in range(classes.ndim):
        ends = [(slice(None),) * axis + (part,) for part in (slice(1, None), slice(None, -1))]
        differs = classes[ends[0]] != classes[ends[1]]
        beside[ends[0]] |= differs
        beside[ends[1]] |= differs
    return beside
