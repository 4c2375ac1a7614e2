"""Training `Annotator` on masks: settle the features, describe the images, and fit the stages."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import in_threads, single_threaded_blas
from pyramids.annotators.crf import choices, views
from pyramids.annotators.crf.familiarity import Familiarity
from pyramids.annotators.crf.finest_level import Boundaries, DeepClassifier, RegionClassifier
from pyramids.annotators.crf.network import Network
from pyramids.annotators.crf.pixel_level import PixelLevel
from pyramids.annotators.crf.pixel_network import PixelNetwork
from pyramids.annotators.crf.stage import N_FOLDS, Draft, Sample, Stage, Training, fit_stages
from pyramids.annotators.crf.upper_level import UpperLevel
from pyramids.annotators.crf.weights import Calibration, Weights
from pyramids.annotators.examples import Example, is_path
from pyramids.annotators.region_classifier import class_counts, sample_labelled
from pyramids.io.images.blocks import Crop
from pyramids.io.images.reader import read_geometry
from pyramids.pixels import perceptual
from pyramids.structure.pyramid import Pyramid, pyramid_of

STAGES: list[type[Stage]] = [
    RegionClassifier,
    DeepClassifier,
    Familiarity,
    Boundaries,
    Weights,
    UpperLevel,
    Calibration,
    PixelNetwork,
    PixelLevel,
]
_PHOTO_PIXELS = 400_000  # where position matters, larger images are shrunk to this
_PROBE_PIXELS, _VIEW_PIXELS, _HELD_REGIONS, _DETAIL_PIXELS = 3_000_000, 140_000_000, 480_000, 4_000_000
_LEAST_SHARE = 0.1  # of an even share of the training rows
_MOST_VIEWS, _MOST_VIEWS_FOR_CONTEXT = 8, 3


class Settled(NamedTuple):
    """What `settle_features` found."""

    pixels: float  # in a typical training view
    needs_pixels: bool  # whether the masks have more detail than regions can hold


class Job(NamedTuple):
    """What to keep of one training image."""

    example: Example
    n_views: int
    quota: float  # training rows from each view
    fold: int
    keep_whole: bool
    keep_pixels: bool


def fit_to_masks(model: Any, examples: list[Example], shapes: list[tuple[int, ...]]) -> list[Stage]:
    """The fitted stages for an `Annotator` that has surveyed its examples."""
    rng = np.random.default_rng(model.seed_)
    shuffled = [examples[index] for index in rng.permutation(len(examples))]
    jobs = plan_jobs(model, shuffled, settle_features(model, shuffled, shapes, rng))
    samples, kept = zip(*model._map(_describe_for_training, jobs, "describing", threads=not model.features))
    sample = Sample(*map(np.concatenate, zip(*samples)))
    del samples
    return fit_described(model, sample, kept, Network(epochs=7))


def plan_jobs(model: Any, examples: list[Example], settled: Settled, view_pixels: int = _VIEW_PIXELS) -> list[Job]:
    """Share the views and the memory among shuffled examples. The first ones are kept whole."""
    pixels, needs_pixels = settled
    n_folds = min(N_FOLDS, len(examples)) if len(examples) >= 3 else 1
    most_views = _MOST_VIEWS_FOR_CONTEXT if needs_pixels else _MOST_VIEWS
    n_views = int(np.clip(view_pixels // (pixels * len(examples)), 1, most_views))
    n_whole = max(n_folds, _HELD_REGIONS * model.descriptor_.region_size / pixels)
    n_detailed = max(1, _DETAIL_PIXELS / pixels) if needs_pixels else 0
    shuffled = examples[: max(1, int(model.max_samples // 10))]
    quota = model.max_samples / (len(shuffled) * n_views)
    return [
        Job(example, n_views, quota, at % n_folds, at < n_whole, at < n_detailed) for at, example in enumerate(shuffled)
    ]


def fit_described(model: Any, sample: Sample, kept: Sequence[Draft | None], network: Network) -> list[Stage]:
    """The stages, fitted to labelled regions and to the images that were kept whole. ``network`` is the default."""
    training = Training(
        _with_rare_classes_lifted(sample),
        [draft for draft in kept if draft is not None],
        bool(sample.folds.any()),
        len(model.legend_),
        network if model.classifier is None else model.classifier,
        model.factors,
        model.rebuild,
        model.seed_,
        int(model.max_samples),
        sample.features.shape[1] - model.descriptor_.n_deep_columns(model.n_channels_),
    )
    with single_threaded_blas():  # the folds and the images run side by side instead
        return fit_stages(STAGES, training)[0]


def _with_rare_classes_lifted(sample: Sample) -> Sample:
    """A class that is hardly ever drawn in training is never predicted, however plain it is."""
    totals = np.bincount(sample.labels, sample.weights)
    floor = _LEAST_SHARE * totals.sum() / np.count_nonzero(totals)
    return sample._replace(weights=sample.weights * np.maximum(floor / totals[sample.labels], 1))


def settle_features(
    model: Any,
    examples: list[Example],
    shapes: list[tuple[int, ...]],
    rng: np.random.Generator,
    position: bool | None = None,
) -> Settled:
    """Set the model's working size and descriptor, from its first few examples. ``position`` is a default."""
    pixels = float(np.median([math.prod(shape) for shape in shapes]))
    position = position if model.position is None else model.position
    if position is None and _has_a_scale(examples[0].image):
        position = False
    if position is None:
        some = [each for each in examples if each.mask is not None][: int(np.clip(_VIEW_PIXELS // pixels, 12, 100))]
        position = choices.position_matters(np.array(list(model._map(_band_counts, some, "layout", threads=True))))
    if position and model.n_axes == 2 and model.working_pixels_ is None:
        model.working_pixels_ = min(pixels, _PHOTO_PIXELS)
    pixels = min(model.working_pixels_ or pixels, views.TILE_PIXELS)
    probes = [
        _piece(model, example, views.TILE_PIXELS, rng)
        for example in examples[: int(np.clip(_PROBE_PIXELS // pixels, 3, 40))]
    ]
    images = [probe.image for probe in probes]
    pyramids = in_threads(lambda image: pyramid_of(perceptual(image), model._spacing), images)
    truths = [
        np.full_like(probe.truth, -1) if each.mask is None else probe.truth for probe, each in zip(probes, examples)
    ]
    size, needs_pixels = choices.choose_detail(pyramids, truths, len(model.legend_), model.region_size, model.detail)
    maps = [model._feature_map(image) for image in images[:24]] if model.features else []
    options: Any = {"region_size": size, "position": position, "n_images": len(examples)}
    model.descriptor_ = choices.fit_descriptor(images, pyramids, maps, rng, **options)
    return Settled(min(pixels, model._tile_pixels), needs_pixels)


def _has_a_scale(image: Any) -> bool:
    """A map or a micrograph is no scene: its classes have no usual place, and it must not be shrunk."""
    if isinstance(image, Crop):
        return True
    return is_path(image) and (geometry := read_geometry(image)).spacing is not None and len(geometry.shape) == 2


def _piece(model: Any, example: Example, most_pixels: float, rng: np.random.Generator) -> views.View:
    image, truth, _, _ = model._load(example)
    truth = truth if truth.size else np.zeros(image.shape[:-1], np.int32)  # without a mask, any piece will do
    return views.piece_of(views.shrunk(image, model.working_pixels_), truth, most_pixels, rng)


def _band_counts(model: Any, example: Example) -> Floats:
    return choices.band_counts(model.legend_.encode(model._read(example).mask), len(model.legend_))


def _describe_for_training(model: Any, job: Job) -> tuple[Sample, Draft | None]:
    image, truth, _, _ = model._load(job.example)
    return describe_views(model, job, image, truth, len(model.legend_))


def describe_views(model: Any, job: Job, original: Floats, truth: Ints, n_classes: int) -> tuple[Sample, Draft | None]:
    """Labelled regions from several views of an image, and its first view whole if the job keeps that."""
    rng, parts, draft = np.random.default_rng([model.seed_, job.example.number]), [], None
    original = views.shrunk(original, model.working_pixels_)
    in_pieces = math.prod(original.shape[:-1]) > model._tile_pixels
    whole_map = None if in_pieces else model._feature_map(original)
    for number in range(job.n_views):
        view, is_altered = views.piece_of(original, truth, model._tile_pixels, rng), number > 0 and not in_pieces
        feature_map = model._feature_map(view.image) if in_pieces else whole_map
        if is_altered:  # a feature map has no fixed size, and is slow to make, so it is only mirrored
            view = views.altered(view, mirror := number % 2 == 1, rng)
            feature_map = feature_map[..., ::-1, :] if mirror and feature_map is not None else feature_map
        found = model.descriptor_(view.image, feature_map, view.frame, model._spacing, altered=is_altered)
        levels = Pyramid([found.level])
        counts = class_counts(levels, view.truth, n_classes)
        chosen = sample_labelled(counts, job.quota, rng)
        stands_for = np.count_nonzero(counts.any(axis=1)) / max(len(chosen), 1)
        weights = (counts[chosen].sum(axis=1) / view.truth.size) ** 0.7 * stands_for
        parts.append((found.features[chosen], counts[chosen].argmax(axis=1), weights, np.full(len(chosen), job.fold)))
        if number == 0 and job.keep_whole and len(chosen):
            compact = found._replace(features=found.features.astype(np.float16))
            draft = Draft(np.empty(0), compact, levels, counts=counts, fold=job.fold)
            draft = draft.replace(image=view.image, truth=view.truth) if job.keep_pixels else draft
    return Sample(*map(np.concatenate, zip(*parts))), draft
