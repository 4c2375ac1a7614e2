"""Training `Annotator` on strokes."""

import hashlib
import math
import os
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import single_threaded_blas
from pyramids.annotators.crf import views
from pyramids.annotators.crf.strokes.canvas import Canvas, Viewpoint
from pyramids.annotators.crf.strokes.lessons import Study, study_of
from pyramids.annotators.crf.strokes.model import StrokeModel
from pyramids.annotators.examples import Example
from pyramids.features.channels import fit_channels
from pyramids.features.projection import principal_components
from pyramids.io.images.blocks import Crop
from pyramids.pixels import perceptual

_REGION_SIZE, _FEWEST_REGIONS = 36, 600
_DEEP_COMPONENTS = 64


def fit_to_strokes(
    model: Any, examples: list[Example], shapes: list[tuple[int, ...]]
) -> tuple[StrokeModel, dict[str, Canvas]]:
    """For an `Annotator` that has surveyed its examples. The last image's canvas comes too, by its digest."""
    n_classes, viewpoint = len(model.legend_), None
    studies: list[Study] = []
    drawn: dict[str, tuple[Ints, Ints]] = {}
    latest: dict[str, Canvas] = {}
    for example in examples:
        image, strokes, _, _ = model._load(example)
        is_crop = isinstance(example.image, Crop)  # the windows of one raster are one image
        digest = hashlib.sha256(os.fsencode(example.name)).hexdigest() if is_crop else digest_of(image)
        if digest in drawn:  # the image was given before: its strokes add up, and the later ones hold
            strokes = np.where(strokes >= 0, strokes, _painted(*drawn[digest], strokes.shape))
            studies = [study for study in studies if study.lesson.image != digest]
        places = np.flatnonzero(strokes >= 0)
        windows = [window for window, _, _ in model._tiles(strokes.shape) if strokes[window].max() >= 0]
        if windows and not is_crop:
            drawn[digest] = places, strokes.flat[places]
        for window in windows:
            scaled = views.Scaled.of(np.ascontiguousarray(image[window]), model.working_pixels_)
            feature_map = model._feature_map(scaled.image)
            viewpoint = viewpoint or viewpoint_of(model, scaled.image, feature_map, shapes)
            canvas = viewpoint.canvas(scaled.image, feature_map, model._spacing)
            studies.append(study_of(digest, canvas, scaled.strokes(strokes[window]), n_classes))
            latest = {digest: canvas} if scaled.full_image.shape == image.shape else {}
    assert viewpoint is not None
    with single_threaded_blas():
        return StrokeModel.fit(viewpoint, drawn, studies, n_classes, model.classifier, model.seed_), latest


def digest_of(image: Floats) -> str:
    """What tells a prepared image again, so that its own strokes apply to it."""
    digest = hashlib.sha256(str(image.shape).encode())
    for part in np.array_split(image, 1 + image.size // views.TILE_PIXELS):
        digest.update(np.rint(part * 1020).astype(np.int16).tobytes())  # the same for any type that held the values
    return digest.hexdigest()


def stored_strokes(model: StrokeModel, digest: str, shape: tuple[int, ...]) -> Ints | None:
    """Each pixel's class or -1, if the model was trained on this image."""
    return _painted(*model.strokes[digest], shape) if digest in model.strokes else None


def _painted(places: Ints, classes: Ints, shape: tuple[int, ...]) -> Ints:
    strokes = np.full(shape, -1, np.int32)
    strokes.flat[places] = classes
    return strokes


def viewpoint_of(model: Any, image: Floats, feature_map: Floats | None, shapes: list[tuple[int, ...]]) -> Viewpoint:
    """How an `Annotator` is to describe images of these shapes, decided from one of them."""
    typical = float(np.median([math.prod(shape) for shape in shapes]))
    region_size = model.region_size or min(_REGION_SIZE, max(typical / _FEWEST_REGIONS, 2))
    deep = None
    if feature_map is not None:
        cells = feature_map.reshape(-1, feature_map.shape[-1])
        deep = principal_components(cells[:: 1 + len(cells) // 4000], _DEEP_COMPONENTS)
    return Viewpoint(float(region_size), fit_channels([perceptual(image)]), deep)
