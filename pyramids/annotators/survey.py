"""What training must know of each example before it starts: its size, bands, values and classes."""

import dataclasses
import logging
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Floats
from pyramids.annotators.examples import Example, polygons_of
from pyramids.io.images.reader import read_geometry
from pyramids.io.masks.classes import MaskSurvey, may_be_objects, survey_mask
from pyramids.io.masks.instances import find_objects
from pyramids.io.masks.legend import Legend, spelt
from pyramids.io.masks.reader import Mask
from pyramids.io.polygons.source import outlines_of
from pyramids.nodata import filled
from pyramids.pixels import ends_in_alpha
from pyramids.ranges import Spread, spread_of

log = logging.getLogger("pyramids")


class Survey(NamedTuple):
    """Of one example."""

    shape: tuple[int, ...]
    n_bands: int
    ends_in_alpha: bool
    spread: Spread | None  # unless it has no data
    peaks: Floats | None  # each band's greatest magnitude, unless they are bytes or there is only one
    mask: MaskSurvey | None


def survey_example(model: Any, example: Example) -> Survey | str:
    """The survey, or what is wrong with the example."""
    try:
        if (polygons := polygons_of(example)) is not None:
            names = (
                model.class_names
                if polygons.class_names is None and not model.__sklearn_is_fitted__()
                else polygons.class_names
            )
            example = example._replace(mask=(polygons := dataclasses.replace(polygons, class_names=names)))
            if isinstance(example.image, str | PathLike):  # before a large image is read
                outlines_of(polygons, read_geometry(example.image))
        image, has_alpha, mask, _ = decoded = model._read(example)
    except (ValueError, OSError) as error:
        is_named = example.name in str(error) or example.mask_name in str(error)
        return str(error) if is_named else f"{example.name}: {error}"
    is_alpha = ends_in_alpha(image, has_alpha)
    bands = image[..., :-1] if is_alpha else image
    valid = decoded.valid_in(bands)
    bands = filled(bands, valid)
    spread = spread_of(bands) if valid is None or valid.any() else None
    peaks = None
    if spread and bands.dtype != np.uint8:
        spread = spread if mask is None else _widened_for_classes(spread, bands, mask)
        if bands.shape[-1] > 1:
            spatial = tuple(range(bands.ndim - 1))
            peaks = np.abs([bands.min(spatial), bands.max(spatial)], dtype=np.float32).max(axis=0)
    surveyed = None
    if mask is not None:
        objects = find_objects(mask, bands) if may_be_objects(model.class_names) and polygons is None else None
        if valid is not None:  # what a mask holds where there is no data is no class
            counts = np.bincount(mask.places[valid], minlength=len(mask.values))
            mask = mask.keeping(counts)
        surveyed = survey_mask(example.mask_name, mask, objects) if len(mask.values) else None
    return Survey(image.shape[:-1], image.shape[-1], is_alpha, spread, peaks, surveyed)


def _widened_for_classes(spread: Spread, bands: Array, mask: Mask) -> Spread:
    """A few pixels far from the rest pass for outliers. If they make up a class, as puncta do, they are the subject."""
    span = spread.high - spread.low
    is_far = ((bands > spread.high + 2 * span) | (bands < spread.low - 2 * span)).any(axis=-1)
    if not is_far.any():
        return spread
    is_far_class = np.bincount(mask.places[is_far], minlength=len(mask.values)) > mask.counts / 2
    is_far_class &= (mask.values >= 0) & (mask.values != 255)  # those may mark glare as unlabelled
    values = bands[is_far & is_far_class[mask.places]]
    if not values.size or values.min() == values.max():  # one value stays apart when it is clipped
        return spread
    low, high = np.quantile(values.astype(float), [0.01, 0.99]).tolist()
    return spread._replace(low=min(spread.low, low), high=max(spread.high, high))


def common_channels(surveys: list[Survey]) -> int:
    """The channels to train on. A last band counts as alpha only if it looks so in every image that has it."""
    with_data = {survey.n_bands for survey in surveys if not survey.ends_in_alpha}
    counts = {survey.n_bands if survey.n_bands in with_data else survey.n_bands - 1 for survey in surveys}
    # A few translucent files among photographs lose their fourth band. If most files have one, it is data.
    n_with_four = sum(survey.n_bands == 4 and not survey.ends_in_alpha for survey in surveys)
    if len(counts) > 1 and (not counts <= {1, 3, 4} or 2 * n_with_four > len(surveys)):
        raise ValueError(f"The images differ in their number of channels: {sorted(counts)}. Choose some with bands=.")
    return 3 if len(counts) > 1 else counts.pop()


def log_choice(legend: Legend, surveys: list[MaskSurvey]) -> None:
    """Say which values are classes, and which are unlabelled."""
    left_out = {value for survey in surveys for value in survey.mask.values[legend.classify(survey.mask) < 0].tolist()}
    unlabelled = ", ".join(spelt(value, legend.coloured) for value in sorted(left_out))
    log.info("Classes: %s. Unlabelled: %s.", ", ".join(legend.names), unlabelled or "nothing")
