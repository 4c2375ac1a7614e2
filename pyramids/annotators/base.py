"""What every annotator shares: reading inputs, surveying the training data, predicting, scoring, saving."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from graphmodels.arrays import Array, Floats, Ints
from graphmodels.graph import FactorGraph
from pyramids.annotators.annotation import Annotation, keywords_of
from pyramids.io.datasets import report
from pyramids.io.images import Stored, as_picture, read_stored, turned_like
from pyramids.io.legend import Legend, MaskSurvey, decide_legend, survey_mask
from pyramids.jobs import map_items
from pyramids.metrics import Scores, confusion
from pyramids.pixels import Range, channels_last, natural_range, unit_floats, with_channels

Source = ArrayLike | str | PathLike[str]
_SMALL_IMAGE = 1 << 20  # pixels: several such images can be in memory at once


class Example(NamedTuple):
    """An image and its mask, as arrays or paths, with their place in the list."""

    number: int
    image: Any
    mask: Any = None

    @property
    def name(self) -> str:
        return str(self.image) if _is_path(self.image) else f"image {self.number}"


class _Survey(NamedTuple):
    shape: tuple[int, ...]  # with channels
    kind: str
    value_range: Range
    mask: MaskSurvey | None


class ImageEstimator(BaseEstimator):
    """Turns images, as arrays or paths, into the form that the model was trained on."""

    n_jobs: int | None
    verbose: bool
    class_names: Any
    ignore: Any
    channel_axis: int | None
    spacing: Any = None
    n_channels_: int
    legend_: Legend

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `load` reads."""
        from pyramids.annotators.saving import save

        self._check_fitted()
        save(self, path)

    def find_problems(self, images: Iterable[Source], masks: Iterable[Source] | None = None) -> list[str]:
        """What ``fit`` would refuse: each unreadable file, and each mask that does not fit its image."""
        return [
            each for each in self._map(_survey_example, pair_up(images, masks), "checking") if isinstance(each, str)
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.target_tags.required = False, True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "fitted_", False)

    def _repr_html_(self) -> str:
        from graphmodels.views import estimator_view

        return estimator_view(self, self._facts() if self.__sklearn_is_fitted__() else None)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _facts(self) -> dict[str, Any]:
        return {"classes": ", ".join(self.legend_.names), "channels": self.n_channels_}

    @property
    def _output_legend(self) -> Legend:
        return self.legend_

    def _label_file(self, path: str) -> tuple[Array, Ints, dict[str, Any]]:
        """A file's picture, each pixel's index in `_output_legend`, and its keywords and any category."""
        raise NotImplementedError

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def _n_axes(self) -> int:
        return 2 if self.spacing is None else len(self.spacing)

    def _map(
        self, function: Callable[[Any, Any], Any], items: Sequence[Any], title: str, threads: bool = False
    ) -> Iterator[Any]:
        """``function(self, item)`` for each item. With ``threads``, it must be safe to run side by side."""
        shown = title if self.verbose else None
        return map_items(function, self, items, n_jobs=self.n_jobs, title=shown, threads=threads and self.small_images_)

    def _survey(self, examples: list[Example], strokes: bool = False) -> list[tuple[int, ...]]:
        """Read everything once, report all faults together, and fix channels, value range and legend.

        Returns the images' spatial shapes.
        """
        self.fitted_ = False
        found = list(self._map(_survey_example, examples, "checking"))
        report([each for each in found if isinstance(each, str)])
        channels = {survey.shape[-1] for survey in found}
        self.n_channels_ = 3 if len(channels) > 1 and channels <= {1, 3, 4} else max(channels)
        if len(channels) > 1 and not channels <= {1, 3, 4}:
            raise ValueError(f"The images differ in their number of channels: {sorted(channels)}.")
        ranges = {kind: np.array([s.value_range for s in found if s.kind == kind]) for kind in {s.kind for s in found}}
        self.value_ranges_ = {kind: (float(each.min()), float(each.max())) for kind, each in sorted(ranges.items())}
        self.small_images_ = all(np.prod(survey.shape[:-1]) <= _SMALL_IMAGE for survey in found)
        if masks := [
            (e.mask if _is_path(e.mask) else f"mask {e.number}", s.mask) for e, s in zip(examples, found) if s.mask
        ]:
            self.legend_ = decide_legend(masks, self.class_names, self.ignore, strokes)
        return [survey.shape[:-1] for survey in found]

    def _read(self, example: Example) -> tuple[Array, Stored | None]:
        """The picture with its channels last, and the mask turned to fit it."""
        stored = read_stored(example.image) if _is_path(example.image) else Stored(np.asarray(example.image))
        if stored.is_stack and self.spacing is None:
            raise ValueError(f"{example.name} is a stack of planes. Declare volumes with spacing=.")
        is_decoded = _is_path(example.image) and Path(example.image).suffix.lower() != ".npy"
        image = channels_last(as_picture(stored), self.spacing, -1 if is_decoded else self.channel_axis)
        if example.mask is None:
            return image, None
        mask = read_stored(example.mask) if _is_path(example.mask) else Stored(np.asarray(example.mask))
        turned = turned_like(mask.values, stored)
        if turned.shape[: self._n_axes] != image.shape[:-1]:
            raise ValueError(f"the image has size {image.shape[:-1]}, but its mask has {mask.values.shape}")
        return image, mask._replace(values=turned)

    def _load(self, example: Example) -> tuple[Floats, Ints]:
        """The prepared image, and its class indices if it has a mask."""
        image, mask = self._read(example)
        return self._prepare(image), np.empty(0, int) if mask is None else self.legend_.encode(mask, self._n_axes)

    def _prepare(self, image: Array) -> Floats:
        """Scale as the training images of this type were, so that a dark image stays dark."""
        own = natural_range(image)
        low, high = trained = self.value_ranges_.get(_kind(image), own)
        if own != trained and (own == (0, 1) or np.percentile(image[::4, ::4], 99) > high + (high - low)):
            trained = own  # plainly on another scale
        return with_channels(unit_floats(image, trained), self.n_channels_)


class MaskAnnotator(ImageEstimator):
    """An estimator that takes images and masks, and gives masks. Images may be arrays or paths."""

    def fit(self, images: Iterable[Source], masks: Iterable[Source]) -> Self:
        """Learn from images of any sizes and their masks.

        Negative mask values are unlabelled. So is 255, unless the masks hold only 0 and 255. ``ignore``
        overrides both. The choice is logged, and kept in ``legend_``.
        """
        examples = pair_up(images, masks)
        self._fit(examples, self._survey(examples))
        self.fitted_ = True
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
        return self._annotate(self._load(Example(0, image))[0], roi, superpixels)

    def factor_graph(self, image: Source) -> FactorGraph:
        """The last graph that `predict` solves for this image."""
        return self.annotate(image).graph

    def predict(self, images: Iterable[Source]) -> list[Array]:
        """A mask for each image, in the values of the training masks."""
        self._check_fitted()
        return list(self._map(_predict, pair_up(images), "annotating"))

    def predict_proba(self, images: Iterable[Source]) -> list[Floats]:
        """``(*image shape, K)`` marginals of the graph for each image, in the order of ``classes_``."""
        self._check_fitted()
        return list(self._map(_predict_proba, pair_up(images), "annotating"))

    def evaluate(self, images: Iterable[Source], masks: Iterable[Source]) -> Scores:
        """Pixel accuracy, class accuracy, mean IoU and the confusion matrix."""
        self._check_fitted()
        counts = sum(self._map(_confusion, pair_up(images, masks), "evaluating"))
        if not np.any(counts):
            raise ValueError("The masks have no labelled pixel to score.")
        return Scores(np.asarray(counts), self.legend_.names)

    def score(self, images: Iterable[Source], masks: Iterable[Source]) -> float:
        """The share of all labelled pixels that `predict` gets right."""
        return self.evaluate(images, masks).pixel_accuracy

    def _fit(self, examples: list[Example], shapes: list[tuple[int, ...]]) -> None:
        raise NotImplementedError

    def _annotate(self, image: Floats, roi: Any = None, superpixels: Any = None) -> Annotation:
        raise NotImplementedError

    def _label_file(self, path: str) -> tuple[Array, Ints, dict[str, Any]]:
        picture = self._read(Example(0, path))[0]
        indices = self._indices(self._prepare(picture))
        return (
            picture,
            indices,
            {"keywords": keywords_of(np.bincount(indices.ravel()) / indices.size, self.legend_)},
        )

    def _indices(self, image: Floats) -> Ints:
        """Each pixel's class."""
        return self._per_pixel(image, Annotation.indices)

    def _per_pixel(self, image: Floats, read: Callable[[Annotation], Array]) -> Array:
        return read(self._annotate(image))


def pair_up(images: Iterable[Any], masks: Iterable[Any] | None = None) -> list[Example]:
    """Number the examples. A bare array is refused, since its first axis could be rows or images."""
    for what, given in (("images", images), ("masks", masks)):
        if _is_path(given) or (isinstance(given, np.ndarray) and given.dtype.kind not in "OU"):
            raise ValueError(f"Expected a list of {what}. For one, write [{what[:-1]}]; for a stack, list(stack).")
    images = list(images)
    masks = [None] * len(images) if masks is None else list(masks)
    if len(images) != len(masks):
        raise ValueError(f"There are {len(images)} images but {len(masks)} masks.")
    if not images:
        raise ValueError("The list of images is empty.")
    return [Example(number, *pair) for number, pair in enumerate(zip(images, masks))]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | PathLike)


def _kind(image: Array) -> str:
    return "uint8" if image.dtype == np.uint8 else "integer" if image.dtype.kind in "iu" else "float"


def _survey_example(model: ImageEstimator, example: Example) -> _Survey | str:
    try:
        image, mask = model._read(example)
        return _Survey(image.shape, _kind(image), natural_range(image), mask and survey_mask(mask, model._n_axes))
    except (ValueError, OSError) as error:
        return str(error) if example.name in str(error) else f"{example.name}: {error}"


def _predict(model: MaskAnnotator, example: Example) -> Array:
    return model.legend_.decode(model._indices(model._load(example)[0]))


def _predict_proba(model: MaskAnnotator, example: Example) -> Floats:
    return model._per_pixel(model._load(example)[0], Annotation.probabilities)


def _confusion(model: MaskAnnotator, example: Example) -> Ints:
    try:
        image, truth = model._load(example)
    except ValueError as error:
        raise ValueError(f"{example.name}: {error}") from error
    return confusion(truth, model._indices(image), len(model.legend_))
