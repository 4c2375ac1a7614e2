"""How each kind of annotator answers to strokes, in steps that can be cached while someone paints."""

import copy
import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from graphmodels.arrays import Array, Bools, Floats, Ints
from graphmodels.compiled import single_threaded_blas
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.base import ImageEstimator, Prepared
from pyramids.annotators.crf.annotator import Annotator
from pyramids.annotators.crf.carry_over import CarryOver, Correction
from pyramids.annotators.crf.learners import MaskLearner
from pyramids.annotators.crf.strokes.canvas import Canvas, Viewpoint
from pyramids.annotators.crf.strokes.lessons import study_of
from pyramids.annotators.crf.strokes.model import StrokeModel
from pyramids.annotators.crf.strokes.training import digest_of, stored_strokes, viewpoint_of
from pyramids.annotators.crf.views import Scaled
from pyramids.annotators.examples import Example, Source, is_path, pair_up
from pyramids.annotators.spatial.scenes import SceneAnnotator
from pyramids.features.descriptor import group_means
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.reader import TIFF_SUFFIXES
from pyramids.io.masks.legend import Legend
from pyramids.structure.resampling import Tile, Window, patchwork, tile_shape, tiles_of_shape

QUICK_PIXELS = 500_000  # about as many as can be labelled while the user waits
_SURVEYED = 5


@dataclass(frozen=True, eq=False)
class Picture:
    """An image that a model has read.

    Attributes:
        stored: Its own values, channels last.
        image: As the model takes it.
        valid: Where it has data, unless that is everywhere.
        geometry: Of its file.
        tiles: The pieces that are labelled one at a time.
    """

    stored: Array
    image: Floats
    valid: Bools | None
    geometry: Geometry
    tiles: list[Tile]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape[:-1]

    @functools.cached_property
    def digest(self) -> str:
        return digest_of(self.image)


class Taught(NamedTuple):
    """The strokes on one image, and the lesson from each of its tiles that has any."""

    digest: str
    places: Ints  # flat pixels
    classes: Ints
    lessons: list[Any]


class Pupil:
    """A model that obeys strokes where they lie, and learns nothing. Its subclasses learn.

    Attributes:
        model: As it now stands. Learning replaces it, and never changes it.
        legend: The classes that it began with, if it was fitted.
    """

    learns = False
    can_add_classes = False

    def __init__(self, model: Any) -> None:
        self.model = self._first = model
        self.legend: Legend | None = getattr(model, "legend_", None)

    def read(self, source: Source) -> Picture:
        """Read an array or a file."""
        decoded = self.model._read(Example(0, source))
        image, _, valid, _ = self.model._prepare(decoded)
        return Picture(decoded.image, image, valid, decoded.geometry, self._tiles(image.shape[:-1]))

    def known_strokes(self, picture: Picture) -> Ints | None:
        """Each pixel's class or -1, if the model was trained on strokes on this image."""
        return None

    def describe(self, picture: Picture, window: Window) -> Any:
        """All the work on a tile that does not depend on strokes."""
        if isinstance(self.model, SceneAnnotator):
            return self.model._annotate(Prepared(picture.image, np.empty(0, int), None)).annotation
        return self.model._annotate(picture.image)

    def lesson(self, picture: Picture, description: Any, strokes: Ints, n_classes: int) -> Any:
        """What the strokes on a tile teach."""

    def learn(self, legend: Legend, taught: list[Taught]) -> None:
        """Start again from the first model, and learn from these strokes."""
        self.model = copy.copy(self._first)
        if self.legend is None or legend.names != self.legend.names:
            keys = map(tuple, legend.classes.tolist()) if legend.coloured else legend.values.tolist()
            self.model.legend_, self.model.class_names = legend, dict(zip(keys, legend.names))

    def annotate(self, picture: Picture, description: Any, strokes: Ints | None) -> Annotation:
        """Label a tile, given its own strokes."""
        found = dataclasses.replace(description, legend=self.model.legend_)
        return found if strokes is None else found._solved(dataclasses.replace(found, strokes=strokes), True)

    def _tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        if len(shape) == 3:  # slabs, so that the plane in view is in as few tiles as can be
            rows, columns = tile_shape(shape[1:], 2 * QUICK_PIXELS)
            return list(tiles_of_shape(shape, (max(1, QUICK_PIXELS // (rows * columns)), rows, columns)))
        return self.model._tiles(shape) if isinstance(self.model, Annotator) else list(tiles_of_shape(shape, shape))


class MaskPupil(Pupil):
    """An `Annotator` that was trained on masks or keywords. It learns its errors from strokes."""

    learns = True

    def describe(self, picture: Picture, window: Window) -> tuple[MaskLearner, Floats]:
        learner = dataclasses.replace(self._first._mask_learner(picture.image, window), carry_over=None)
        return learner, self._class_shares(learner, None)

    def lesson(self, picture: Picture, description: tuple[MaskLearner, Floats], strokes: Ints, n_classes: int) -> Any:
        learner, before = description
        changes = self._class_shares(learner, strokes) - before
        return Correction.of(learner.draft.found.features, learner.draft.probabilities, changes)

    def learn(self, legend: Legend, taught: list[Taught]) -> None:
        super().learn(legend, taught)
        if lessons := [lesson for image in taught for lesson in image.lessons]:
            # A model that was saved here, and is opened with the same strokes, must not count them twice.
            earlier = self._first.carry_over_.corrections if self._first.carry_over_ else []
            earlier = [old for old in earlier if not any(np.array_equal(old.features, new.features) for new in lessons)]
            self.model.carry_over_ = CarryOver.fit([*earlier, *lessons])

    def annotate(self, picture: Picture, description: tuple[MaskLearner, Floats], strokes: Ints | None) -> Annotation:
        return self.model._solved(dataclasses.replace(description[0], carry_over=self.model.carry_over_), strokes)

    def _class_shares(self, learner: MaskLearner, strokes: Ints | None) -> Floats:
        """``(regions, K)`` in the labelling that owes nothing to other images."""
        found = self._first._solved(learner, strokes)
        regions = found.levels.ancestors(0, int(learner.has_pixels))
        return group_means(found.levels[0], np.eye(len(found.legend))[found.classes()], regions)


class StrokePupil(Pupil):
    """An `Annotator` that learns from strokes alone: from nothing, or on from those that it was trained on."""

    learns = True

    def __init__(self, model: Annotator, first: Source | None = None, shapes: Sequence[tuple[int, ...]] = ()) -> None:
        """A model with no strokes yet takes its viewpoint from the ``first`` image, and the ``shapes`` of some."""
        super().__init__(model)
        self._inherited, self._first_image, self._shapes = model.stroke_model_, first, list(shapes)
        self._overviews: dict[str, Floats] = {}  # of the last image that has several tiles and no strokes
        self.can_add_classes = self.legend is None or not self.legend.coloured

    @classmethod
    def from_nothing(cls, settings: Annotator, sources: Sequence[Source], full_size: bool | None) -> "StrokePupil":
        """Survey a few of the images. Unless ``full_size`` says otherwise, large photographs are shrunk."""
        model = clone(settings)
        model._start_fitting()
        examples = pair_up(sources)[:: math.ceil(len(sources) / _SURVEYED)]
        try:
            shapes = model._survey(examples)
        except ValueError:  # a bad file is reported when it is opened, unless all are bad
            readable = [each for each in pair_up(sources)[:50] if not model.find_problems([each.image])]
            shapes = model._survey(examples := readable[:_SURVEYED] or examples)
        if full_size is None:
            are_tiffs = any(is_path(each) and Path(str(each)).suffix.lower() in TIFF_SUFFIXES for each in sources)
            are_photographs = model.n_channels_ == 3 and set(model.value_ranges_) == {"uint8"} and not are_tiffs
            full_size = not (are_photographs and len(model._tiles(max(shapes, key=math.prod))) > 1)
            full_size = full_size and model.working_pixels is None
        if model.n_axes == 2:
            model.working_pixels = model.working_pixels_ = None if full_size else model.working_pixels or QUICK_PIXELS
        return cls(model, examples[0].image, shapes)

    def known_strokes(self, picture: Picture) -> Ints | None:
        return None if self._inherited is None else stored_strokes(self._inherited, picture.digest, picture.shape)

    def describe(self, picture: Picture, window: Window) -> tuple[Canvas, Scaled]:
        scaled = self._scaled(picture, window)
        return self.model._canvas(self._viewpoint, scaled), scaled

    def lesson(self, picture: Picture, description: tuple[Canvas, Scaled], strokes: Ints, n_classes: int) -> Any:
        canvas, scaled = description
        with single_threaded_blas():
            return study_of(picture.digest, canvas, scaled.strokes(strokes), n_classes)

    def learn(self, legend: Legend, taught: list[Taught]) -> None:
        super().learn(legend, taught)
        model, inherited = self.model, self._inherited
        taught = [image for image in taught if not self._is_inherited(image)]
        if inherited is not None and not taught:
            return
        strokes = {image.digest: (image.places, image.classes) for image in taught}
        studies = [study for image in taught for study in image.lessons]
        with single_threaded_blas():
            if inherited is None:
                model.stroke_model_ = StrokeModel.fit(
                    self._viewpoint, strokes, studies, len(legend), model.classifier, model.seed_
                )
            else:
                model.stroke_model_ = inherited.continued(strokes, studies, len(legend))
        model.fitted_ = True

    def annotate(self, picture: Picture, description: tuple[Canvas, Scaled], strokes: Ints | None) -> Annotation:
        model, is_whole = self.model, len(picture.tiles) == 1
        if not is_whole and picture.digest not in (*model.stroke_model_.strokes, *self._overviews):
            self._overviews = {picture.digest: model._overview(patchwork(picture.image.__getitem__, picture.shape))}
        overview = self._overviews.get(picture.digest)
        return model._solved(model._stroke_learner(*description, picture.digest, strokes, is_whole, overview=overview))

    @functools.cached_property
    def _viewpoint(self) -> Viewpoint:
        if self._inherited is not None:
            return self._inherited.viewpoint
        assert self._first_image is not None
        picture = self.read(self._first_image)
        image = self._scaled(picture, picture.tiles[len(picture.tiles) // 2].window).image
        return viewpoint_of(self.model, image, self.model._feature_map(image), self._shapes)

    def _scaled(self, picture: Picture, window: Window) -> Scaled:
        return Scaled.of(np.ascontiguousarray(picture.image[window]), self.model.working_pixels_)

    def _is_inherited(self, image: Taught) -> bool:
        """Whether the first model had just these strokes on the image, be that none."""
        known = None if self._inherited is None else self._inherited.strokes.get(image.digest)
        if known is None:
            return not image.lessons
        return np.array_equal(known[0], image.places) and np.array_equal(known[1], image.classes)


def pupil_for(model: Any) -> Pupil:
    """For a fitted annotator of any kind."""
    if not isinstance(model, ImageEstimator):
        raise TypeError(f"Expected an annotator, not {type(model).__name__}. Give images as image= or images=.")
    model._check_fitted()
    if isinstance(model, SceneAnnotator) and not model.has_keywords_:
        raise ValueError("This SceneAnnotator was trained without masks, so it has no classes to paint.")
    if not isinstance(model, Annotator):
        return Pupil(model)
    return MaskPupil(model) if model.stroke_model_ is None else StrokePupil(model)


def rehearse() -> None:
    """Learn from strokes on a tiny image, so that the kernels are loaded or compiled before the user needs them."""
    image, strokes = np.random.default_rng(0).random((24, 24, 3)), np.zeros((24, 24), int)
    strokes[2], strokes[21] = 1, 2
    found = Annotator().fit_scribbles(image, strokes).annotate(image)
    found.solve("trws").mask()
