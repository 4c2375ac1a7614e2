"""What every annotator shares: settling its inputs, preparing images, predicting, scoring, saving."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from graphmodels import FactorGraph
from graphmodels.arrays import Array, Bools, Floats, Ints
from graphmodels.display import estimator_view
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.examples import (
    SMALL_IMAGE,
    Decoded,
    Example,
    Source,
    declared_spacing,
    decode,
    is_small,
    pair_up,
    polygons_of,
)
from pyramids.annotators.keywords import Keywords, legend_with_words, word_lists
from pyramids.annotators.scoring import score_examples
from pyramids.annotators.survey import Survey, common_channels, log_choice, survey_example
from pyramids.io.datasets.reader import report
from pyramids.io.images.blocks import Crop
from pyramids.io.masks.classes import (
    decide_legend,
    names_by_value,
    require_names,
)
from pyramids.io.masks.legend import Legend, Names, spelt
from pyramids.io.products import Outcome, with_gaps
from pyramids.jobs import map_items
from pyramids.metrics import Scores
from pyramids.nodata import filled
from pyramids.pixels import n_axes_of, unit_floats, with_channels, without_alpha
from pyramids.ranges import BYTE, Exposure, Range, band_gains, range_for, spread_of, training_ranges, with_gains

Readers = Sequence[Callable[[Annotation], Array]]


class Prepared(NamedTuple):
    """An example in the form that the model was trained on."""

    image: Floats  # with any gaps filled
    truth: Ints  # class indices, -1 where unlabelled; empty if there is no mask
    valid: Bools | None  # where the image has data, unless that is everywhere
    value_range: Range | None = None  # what became 0 and 1


class ImageEstimator(BaseEstimator):
    """Turns images, as arrays or paths, into the form that the model was trained on."""

    n_jobs: int | None
    verbose: bool
    class_names: Any
    ignore: Any
    channel_axis: int | None
    bands: Sequence[int] | None
    spacing: Any = None
    spacing_: tuple[float, ...] | None = None  # as the training files declare it
    n_channels_: int
    legend_: Legend
    exposure_: tuple[float, ...]
    band_gains_: tuple[float, ...] | None = None  # if some bands are in far smaller units than the rest
    ids_from_: str = "masks"  # after training on keywords, "class_names" or "words"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `load` reads.

        Args:
            path: The file. It is replaced whole or not at all.
        """
        from pyramids.annotators.saving.files import save

        self._check_fitted()
        save(self, path)

    def find_problems(self, images: Iterable[Source], masks: Iterable[Source | None] | None = None) -> list[str]:
        """What ``fit`` would refuse: each unreadable file, and each mask that does not fit its image.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
            masks: For each image, an array ``(rows, columns[, 3])`` or a path.

        Returns:
            A message for each problem.
        """
        examples, model = pair_up(images, masks), copy.copy(self)
        if not self.__sklearn_is_fitted__():
            model._settle_axes(examples)
        found = model._map(survey_example, model._pieces(examples, training=True), "checking")
        return list(dict.fromkeys(each for each in found if isinstance(each, str)))

    def read(self, image: Source | Crop) -> Array:
        """An array or a file as this model takes it: upright, with its channels last and its values unscaled.

        Args:
            image: An array or a path.
        """
        return self._read(Example(0, image)).image

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "fitted_", False)

    def _repr_html_(self) -> str:
        return estimator_view(self, self._facts() if self.__sklearn_is_fitted__() else None)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _facts(self) -> dict[str, Any]:
        unlabelled = ", ".join(spelt(value, self.legend_.coloured) for value in self.legend_.ignored) or "nothing"
        return {"classes": ", ".join(self.legend_.names), "unlabelled": unlabelled, "channels": self.n_channels_}

    @property
    def output_legend(self) -> Legend:
        """The classes of the masks that `label_file` gives."""
        return self.legend_

    def label_file(self, path: str, probabilities: bool = False) -> Outcome:
        """What `annotate_files` writes of a file: each pixel's index in `output_legend`, its uncertainty, and more.

        Args:
            path: The image file.
            probabilities: Whether those are wanted too.
        """
        raise NotImplementedError

    def takes_in_blocks(self, path: str | PathLike[str]) -> bool:
        """Whether `annotate_files` labels a file block by block, and so at any size.

        Args:
            path: The image file.
        """
        return False

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        """If training fails or is interrupted, the model stays as it was."""
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
        self.fitted_ = True

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def n_axes(self) -> int:
        """2 for images and 3 for volumes."""
        return n_axes_of(self._spacing)

    @property
    def _spacing(self) -> Sequence[float] | None:
        return self.spacing_ if self.spacing is None else self.spacing

    def _settle_axes(self, examples: list[Example]) -> None:
        """An estimator that takes volumes needs no ``spacing`` for files that have one."""
        may_be_volumes = "spacing" in vars(self) and self.spacing is None and self.channel_axis != 0
        self.spacing_ = declared_spacing(example.image for example in examples) if may_be_volumes else None

    def _pieces(self, examples: list[Example], training: bool) -> list[Example]:
        """The examples, with any that are too large to read whole cut up."""
        return examples

    def _map(
        self, function: Callable[[Any, Any], Any], items: Sequence[Any], title: str, threads: bool = False
    ) -> Iterator[Any]:
        """``function(self, item)`` for each item. With ``threads``, it must be safe to run side by side."""
        shown = title if self.verbose else None
        return map_items(function, self, items, n_jobs=self.n_jobs, title=shown, threads=threads and self.small_images_)

    def _map_images(self, function: Callable[[Any, Example], Any], examples: list[Example], title: str) -> list[Any]:
        """`_map` over images that have not been surveyed. They go side by side if several fit in memory."""
        # A user's feature extractor need not be safe in threads, and a network has threads of its own.
        threads = len(examples) > 1 and not callable(getattr(self, "features", None)) and all(map(is_small, examples))
        shown = title if self.verbose else None
        return list(map_items(function, self, examples, n_jobs=self.n_jobs, title=shown, threads=threads))

    def _survey(
        self, examples: list[Example], strokes: bool = False, words: list[list[str]] | None = None
    ) -> list[tuple[int, ...]]:
        """Read everything once, report all faults together, and fix the seed, channels, value ranges and legend.

        ``words`` are the images' keywords, if it learns from those. Returns the images' spatial shapes.
        """
        self.fitted_ = False
        self.ids_from_ = "masks"
        self._settle_axes(examples)
        self.seed_ = _seed_from(getattr(self, "random_state", 0))
        found = self._checked_surveys(examples)
        if not (spreads := [survey.spread for survey in found if survey.spread]):
            raise ValueError("The images hold no data: every pixel is NaN or no-data in some channel.")
        self.n_channels_ = common_channels(found)
        self.value_ranges_, exposure = training_ranges(spreads)
        self.exposure_ = tuple(exposure)
        self.band_gains_ = band_gains([(survey.spread, survey.peaks) for survey in found if survey.spread])
        self.small_images_ = all(np.prod(survey.shape) <= SMALL_IMAGE for survey in found)
        if masks := [survey.mask for survey in found if survey.mask]:
            self.legend_ = decide_legend(masks, self.class_names, self.ignore, strokes)
            require_names(self.legend_, self.class_names)
            if len(self.legend_) == 1 and words is None and all(map(polygons_of, examples)):
                raise ValueError(
                    f"The polygons have one class, {self.legend_.names[0]}. If all else is background, "
                    "say so with uncovered='background' or --uncovered background."
                )
        if words is not None:
            self.legend_ = legend_with_words(words, self.class_names, self.ignore, self.legend_ if masks else None)
            are_numbers = all(map(str.isdecimal, self.legend_.names))
            self.ids_from_ = "class_names" if masks or are_numbers or self.class_names is not None else "words"
        if masks or words is not None:
            log_choice(self.legend_, masks)
        return [survey.shape for survey in found]

    def _checked_surveys(self, examples: list[Example]) -> list[Survey]:
        found = self._map_images(survey_example, examples, "checking")
        report(list(dict.fromkeys(each for each in found if isinstance(each, str))))
        return found

    def _word_lists(self, keywords: Keywords, n_images: int, names: Names) -> list[list[str]]:
        return word_lists(keywords, n_images, names_by_value(names, coloured=False))

    def _read(self, example: Example) -> Decoded:
        return decode(example, self._spacing, self.channel_axis, self.bands)

    def _load(self, example: Example) -> Prepared:
        return self._prepare(self._read(example))

    def _prepare(self, decoded: Decoded, value_range: Range | None = None) -> Prepared:
        """Scale as the training images were, so that a dark image stays dark."""
        image = without_alpha(decoded.image, self.n_channels_, decoded.has_alpha)
        valid = decoded.valid_in(image)
        image = filled(image, valid)
        if value_range is None:
            is_byte = image.dtype == np.uint8
            value_range = (
                BYTE if is_byte else range_for(spread_of(image), self.value_ranges_, Exposure(*self.exposure_))
            )
        truth = np.empty(0, int) if decoded.mask is None else self.legend_.encode(decoded.mask)
        if valid is not None and decoded.mask is not None:
            truth[~valid] = -1
        floats = unit_floats(with_gains(image, self.band_gains_), value_range)
        return Prepared(with_channels(floats, self.n_channels_), truth, valid, value_range)


class MaskAnnotator(ImageEstimator):
    """An estimator that takes images and masks, and gives masks. Images may be arrays or paths."""

    def fit(self, images: Iterable[Source], masks: Iterable[Source]) -> Self:
        """Learn from images of any sizes and their masks.

        Negative mask values are unlabelled, and so is 255 beside class ids. ``ignore`` overrides both. The
        choice is logged, and kept in ``legend_``.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
            masks: For each image, an array ``(rows, columns[, 3])``, a path, or `Polygons`. One COCO file serves all.

        Returns:
            The fitted model.
        """
        examples = pair_up(images, masks)
        require_masks(examples)
        with self._fitting():
            examples = self._pieces(examples, training=True)
            self._fit(examples, self._survey(examples))
        return self

    @property
    def classes_(self) -> Array:
        """The mask value, or colour, of each column of `predict_proba`."""
        return self.legend_.classes

    def annotate(
        self, image: Source, *, roi: ArrayLike | None = None, superpixels: ArrayLike | None = None
    ) -> Annotation:
        """Label one image, and keep what is needed to inspect and correct the result.

        Args:
            image: An array or a path.
            roi: A mask of the pixels to label.
            superpixels: A label image to build on, in place of the pixels.
        """
        self._check_fitted()
        decoded = self._read(Example(0, image))
        prepared = self._prepare(decoded)
        found = self._annotate(prepared.image, roi, superpixels).within(prepared.valid)
        return found if decoded.geometry.kind is None else dataclasses.replace(found, geometry=decoded.geometry)

    def factor_graph(self, image: Source) -> FactorGraph:
        """The last graph that `predict` solves for this image.

        Args:
            image: An array or a path.
        """
        return self.annotate(image).graph

    def predict(self, images: Iterable[Source]) -> list[Array]:
        """A mask for each image, in the values of the training masks. Pixels with no data are unlabelled.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
        """
        self._check_fitted()
        return self._map_images(_predict, pair_up(images), "annotating")

    def predict_proba(self, images: Iterable[Source]) -> list[Floats]:
        """``(*image shape, K)`` marginals of the graph for each image, in the order of ``classes_``.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
        """
        self._check_fitted()
        return self._map_images(_predict_proba, pair_up(images), "annotating")

    def uncertainty(self, images: Iterable[Source]) -> Floats:
        """Each image's mean `Annotation.uncertainty`. The highest is the one to label next.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
        """
        self._check_fitted()
        return np.array(self._map_images(_mean_uncertainty, pair_up(images), "annotating"))

    def evaluate(
        self,
        images: Iterable[Source],
        masks: Iterable[Source | None] | None = None,
        *,
        keywords: Keywords | None = None,
        class_names: Names = None,
    ) -> Scores:
        """Pixel accuracy, class accuracy, mean IoU and the confusion matrix; and keyword precision and recall.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
            masks: For each image, an array ``(rows, columns[, 3])`` or a path. Beside ``keywords``, any may be None.
            keywords: For each image, a list of words or class ids. By default, the classes in its mask.
            class_names: What these masks' values are called, as a list by id or ``{id or (r, g, b): name}``.
                Classes are then matched by name. A model that learnt from words with no class list needs it.

        Returns:
            The `Scores`. Without masks, only the keywords have any.
        """
        self._check_fitted()
        examples = pair_up(images, masks)
        examples = self._pieces(examples, training=False) if keywords is None else examples
        masked = [example for example in examples if example.mask is not None]
        if keywords is None and len(masked) < len(examples):
            raise ValueError("Give a mask for each image, or keywords=.")
        names = self.class_names if class_names is None else class_names
        words = None if keywords is None else self._word_lists(keywords, len(examples), names)
        return score_examples(self, examples, words, self._legend_of(masked, class_names) if masked else None)

    def score(self, images: Iterable[Source], masks: Iterable[Source]) -> float:
        """The share of all labelled pixels that `predict` gets right.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
            masks: For each image, an array ``(rows, columns[, 3])`` or a path.
        """
        return self.evaluate(images, masks).pixel_accuracy

    def _legend_of(self, examples: list[Example], names: Names) -> Legend | None:
        """The classes of masks that come with names of their own."""
        if names is None:
            if self.ids_from_ == "words":
                raise ValueError(
                    "This model learnt from words, so the masks' values need names: class_names=, or classes.txt."
                )
            return None
        found = self._checked_surveys(examples)
        return decide_legend([survey.mask for survey in found if survey.mask], names, self.ignore)

    def _fit(self, examples: list[Example], shapes: list[tuple[int, ...]]) -> None:
        raise NotImplementedError

    def _annotate(self, image: Floats, roi: Any = None, superpixels: Any = None) -> Annotation:
        raise NotImplementedError

    def label_file(self, path: str, probabilities: bool = False) -> Outcome:
        decoded = self._read(Example(0, path))
        return self._outcome(decoded.image, self._prepare(decoded), probabilities)

    def _outcome(
        self, picture: Array, prepared: Prepared, probabilities: bool, overview: Floats | None = None
    ) -> Outcome:
        reads: Readers = [Annotation.indices, Annotation.uncertainty, Annotation.probabilities]
        indices, doubts, *chances = self._per_pixel(prepared.image, reads[: 2 + probabilities], overview)
        indices = indices if prepared.valid is None else np.where(prepared.valid, indices, -1)
        return Outcome(
            picture, indices, with_gaps(doubts, indices), with_gaps(chances[0], indices) if chances else None
        )

    def _indices(self, prepared: Prepared) -> Ints:
        """Each pixel's class, or -1 where it has no data."""
        indices = self._per_pixel(prepared.image, [Annotation.indices])[0]
        return indices if prepared.valid is None else np.where(prepared.valid, indices, -1)

    def _per_pixel(self, image: Floats, reads: Readers, overview: Floats | None = None) -> list[Array]:
        """Some values for each pixel. ``overview`` stands for the whole image, if this is a part of one."""
        found = self._annotate(image)
        return [read(found) for read in reads]


def require_masks(examples: list[Example]) -> None:
    """Report the examples that have none."""
    report([f"{example.name} has no mask." for example in examples if example.mask is None])


def _seed_from(random_state: Any) -> int:
    """As in scikit-learn, None draws from NumPy's global generator."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 16))
    return int(check_random_state(random_state).randint(2**31 - 16))


def _predict(model: MaskAnnotator, example: Example) -> Array:
    return model.legend_.decode(model._indices(model._load(example)))


def _predict_proba(model: MaskAnnotator, example: Example) -> Floats:
    image, _, valid, _ = model._load(example)
    probabilities = model._per_pixel(image, [Annotation.probabilities])[0]
    return probabilities if valid is None else probabilities * valid[..., None]


def _mean_uncertainty(model: MaskAnnotator, example: Example) -> float:
    image, _, valid, _ = model._load(example)
    uncertainty = model._per_pixel(image, [Annotation.uncertainty])[0]
    return float(uncertainty.mean() if valid is None else uncertainty[valid].sum() / max(valid.sum(), 1))
