"""Sharpen another model's class probabilities along the edges of the image."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from graphmodels import LBP, TRWS, FactorGraph, Potts, SolverLike, Unary, marginals, solve
from graphmodels.arrays import Array, Bools, Floats, Ints, softmin
from pyramids.features.descriptor import mean_over
from pyramids.features.pooling import pool, upsampled
from pyramids.models.crf import colour_affinity, costs_from, region_weights, relative_lengths
from pyramids.nodata import filled
from pyramids.pixels import perceptual, prepare, seems_channels_first
from pyramids.refinement.detail import restore_detail
from pyramids.structure.level import Level
from pyramids.structure.pyramid import pyramid_of
from pyramids.structure.resampling import nearest

_REGION_SIZE, _MOST_REGIONS = 32, 400_000
_MOST_IDS = 64
_COLOUR_BIN = 4.0  # in Lab units
_HEIGHTS = (4, 7, 10)  # how many levels up the ancestors are whose mean scores are a region's prior


def refine(
    image: ArrayLike,
    probabilities: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    class_axis: int = -1,
    strength: float = 1.0,
    region_size: float | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = -1,
    roi: ArrayLike | None = None,
    solver: SolverLike | None = None,
) -> Ints:
    """Each pixel's class index, from scores at the image's resolution or a lower one.

    The scores are pooled over small regions, which are joined by contrast-weighted Potts factors. The mean scores
    of a region's ancestors in the pyramid, and of regions of similar colour, act as priors. Pixels keep their own
    class where their scores are confident or sharp, and where the class is too thin for regions.

    Args:
        image: Grey or with any number of channels.
        probabilities: ``(rows, columns, K)``. For two classes, ``(rows, columns)`` is that of class 1.
            Integers, such as 0 to 255, are scaled. Pass a mask of class ids one-hot.
        logits: In place of the probabilities.
        class_axis: Where the classes are; 0 for PyTorch's layout.
        strength: How much to smooth. 0 gives each pixel its most likely class.
        region_size: The pixels in a region, on average.
        spacing: The size of a voxel along each axis. Three values declare a volume.
        channel_axis: Where the image has its channels.
        roi: A mask of the pixels to label. The others get -1.
        solver: By default, a few iterations of TRW-S.

    Returns:
        Class indices in the image's spatial shape, with -1 outside ``roi`` and where the image has no data.

    Examples:
        Scores at an eighth of the resolution snap to the edge at column 13.

        >>> import numpy as np
        >>> import pyramids as pyr
        >>> image = np.zeros((32, 32))
        >>> image[:, 13:] = 1
        >>> coarse = image.reshape(4, 8, 4, 8).mean(axis=(1, 3))
        >>> pyr.refine(image, 0.2 + 0.6 * coarse)[0, 10:16].tolist()
        [0, 0, 0, 1, 1, 1]
    """
    options = class_axis, strength, region_size, spacing, channel_axis, roi, solver
    return _refined(image, probabilities, logits, *options).labels


def refine_proba(image: ArrayLike, probabilities: ArrayLike | None = None, **options: Any) -> Floats:
    """The class probabilities that go with `refine`'s labels, which are always the most probable.

    They are the marginals of its graph, or a pixel's own scores where it keeps its own class.

    Args:
        image: As in `refine`.
        probabilities: As in `refine`.
        **options: The other arguments of `refine`.

    Returns:
        ``(*image shape, K)``, with zeros where `refine` gives -1.

    Examples:
        >>> import numpy as np
        >>> import pyramids as pyr
        >>> image = np.indices((16, 16))[1] >= 8
        >>> pyr.refine_proba(image, [[0.2, 0.8], [0.3, 0.7]])[0, [0, 15]].argmax(axis=1).tolist()
        [0, 1]
    """
    arguments = inspect.signature(refine).bind(image, probabilities, **options)
    arguments.apply_defaults()
    labels, scores, level, graph, of_regions = _refined(*arguments.arguments.values())
    chances = level.paint(marginals(graph, LBP(max_iter=30, tol=1e-3)).probabilities.astype(np.float32))
    for rows, own in upsampled(scores, labels.shape):
        is_own = labels[rows] != of_regions[rows]
        chances[rows][is_own] = own[is_own] / own[is_own].sum(axis=-1, keepdims=True).clip(1e-12)
    # The best joint labelling may give a region another class than its marginal does. The two then trade places.
    at = np.nonzero((chances.argmax(axis=-1) != labels) & (labels >= 0))
    chosen, likeliest = (*at, labels[at]), (*at, chances[at].argmax(axis=-1))
    chances[chosen], chances[likeliest] = np.nextafter(chances[likeliest], 2), chances[chosen]
    chances[labels < 0] = 0
    return chances


class _Refined(NamedTuple):
    labels: Ints
    scores: Floats  # as probabilities, at their own resolution
    level: Level
    graph: FactorGraph
    of_regions: Ints  # each pixel's label before it got its detail back


def _refined(
    image: ArrayLike,
    probabilities: ArrayLike | None,
    logits: ArrayLike | None,
    class_axis: int,
    strength: float,
    region_size: float | None,
    spacing: Sequence[float] | None,
    channel_axis: int | None,
    roi: ArrayLike | None,
    solver: SolverLike | None,
) -> _Refined:
    floats, valid = prepare(image, spacing, channel_axis)
    colours = perceptual(floats)
    shape = colours.shape[:-1]
    scores = _checked_scores(probabilities, logits, class_axis, shape, valid)
    if not (strength >= 0 and (region_size is None or region_size >= 1)):
        raise ValueError("strength must not be negative, and region_size must be at least 1.")
    pyramid = pyramid_of(colours, spacing, roi)
    n_pixels = pyramid[0].n_regions
    first = pyramid.nearest(n_pixels / region_size if region_size else min(n_pixels / _REGION_SIZE, _MOST_REGIONS))
    level = pyramid[first]
    regions = level.label_image()
    own = pool(scores, regions, level.sizes)
    ancestors = [pyramid.ancestors(first, min(first + height, len(pyramid) - 1)) for height in _HEIGHTS]
    inherited = np.mean([mean_over(level, own, groups) for groups in ancestors], axis=0)
    looks = level.mean(colours)
    weights, affinity = region_weights(level), colour_affinity(level, looks)
    uncertainty = weights * (1 - own.max(axis=1)).clip(0)
    graph = FactorGraph(
        np.full(level.n_regions, own.shape[1]),
        {
            "unary": Unary(costs_from(own), weights=weights),
            "ancestors": Unary(costs_from(inherited), weights=uncertainty),
            "similar colour": Unary(costs_from(_mean_by_colour(level, looks, own)), weights=uncertainty),
            "contrast": Potts(level.edges, relative_lengths(level) * (affinity + 0.05)),
        },
        {"ancestors": 5 * strength, "similar colour": 5 * strength, "contrast": 2 * strength},
    )
    labels = level.paint(solve(graph, solver or TRWS(max_iter=6)).labels.astype(np.int32), fill=-1)
    labels = labels if valid is None else np.where(valid, labels, -1)
    return _Refined(restore_detail(scores, labels, colours, strength), scores, level, graph, labels)


def _mean_by_colour(level: Level, colours: Floats, chances: Floats) -> Floats:
    """For each region, the mean scores of the regions of much the same colour, wherever they are."""
    means = []
    for shift in (0.0, 1 / 3, 2 / 3):  # several grids of bins, so that no one bin's edge matters
        bins = np.floor(colours / _COLOUR_BIN + shift) @ np.random.default_rng(0).random(colours.shape[1])
        means.append(mean_over(level, chances, np.unique(bins, return_inverse=True)[1]))
    return np.mean(means, axis=0)


def _checked_scores(
    probabilities: Any, logits: Any, class_axis: int, shape: tuple[int, ...], valid: Bools | None
) -> Floats:
    """Probabilities with the classes last."""
    if (probabilities is None) == (logits is None):
        raise ValueError("Give either probabilities or logits=.")
    scores = np.asanyarray(logits if probabilities is None else probabilities)
    scores = np.ma.filled(scores, np.nan if scores.dtype.kind == "f" and valid is not None else 0)
    if scores.ndim not in (len(shape), len(shape) + 1):
        raise ValueError(f"Scores of shape {scores.shape} do not fit an image of shape {shape}. Drop any batch axis.")
    scores = scores[..., None] if scores.ndim == len(shape) else np.moveaxis(scores, class_axis, -1)
    zooms = np.divide(shape, scores.shape[:-1])
    if scores.size == 0 or (zooms.max() > 2.5 * zooms.min() and len(shape) == 2) or zooms.min() < 0.25:
        raise ValueError(f"Scores with {scores.shape[:-1]} pixels do not fit an image of {shape}. Is class_axis right?")
    if class_axis == -1 and scores.shape[-1] > 1 and seems_channels_first(scores.shape, shape):
        raise ValueError(
            f"Scores of shape {scores.shape} seem to have their classes first. "
            f"Pass class_axis=0, or class_axis={len(shape)} if they are last."
        )
    if probabilities is not None and scores.dtype.kind in "iu":
        scores = _from_integers(scores)
    scores = scores.astype(np.float32, copy=False)
    if valid is not None:  # where the image has no data, a network's scores are often NaN
        unknown = np.isnan(scores).any(axis=-1) & ~nearest(valid, scores.shape[:-1])
        scores = filled(scores, ~unknown if unknown.any() else None)
    low, high = scores.min(), scores.max()
    if probabilities is None:
        if not high < np.inf:
            raise ValueError("The logits hold NaN or +inf.")
        return softmin(-(np.concatenate([np.zeros_like(scores), scores], -1) if scores.shape[-1] == 1 else scores))
    if not (low >= 0 and high <= 1.001):
        raise ValueError(f"Probabilities lie from 0 to 1, but these run from {low} to {high}. For logits, use logits=.")
    if scores.shape[-1] == 1:
        return np.concatenate([(1 - scores).clip(0), scores], -1)
    sparse = scores[(slice(None, None, 4),) * len(shape)]
    if sparse.sum(axis=-1).mean() > 1.5 and np.allclose(scores.sum(axis=0), 1, atol=0.02):
        raise ValueError("The probabilities sum to 1 along their first axis. Pass class_axis=0.")
    return scores


def _look_like_ids(values: Ints) -> bool:
    """Ids are small, and lie in flat patches with jumps between them. Faint probabilities are noisy or smooth."""
    if not 1 < values.max(initial=0, where=values != 255) < _MOST_IDS:
        return False
    steps = np.abs(np.concatenate([np.diff(values.astype(int), axis=axis).ravel() for axis in range(values.ndim)]))
    changes = steps[steps > 0]
    return bool(len(changes) < 0.4 * len(steps) and np.count_nonzero(changes > 1) > 0.1 * len(changes))


def _from_integers(scores: Array) -> Floats:
    """Probabilities that were stored as whole numbers. Several classes show the scale by their sum."""
    if scores.shape[-1] > 1:
        return scores / np.float32(max(scores.sum(axis=-1).max(), 1))
    highest = scores.max()
    if _look_like_ids(scores[..., 0]):
        raise ValueError(
            "These look like class ids, not probabilities. Pass them one-hot, as np.eye(n_classes)[ids]. "
            "If they are probabilities out of 255, divide them by that."
        )
    return scores / np.float32(1 if highest <= 1 else 255 if highest <= 255 else 65535)
