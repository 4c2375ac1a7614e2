"""An image's features for learning from strokes. They are computed once, and serve every later stroke."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import in_threads, single_threaded_blas
from pyramids.features.channels import channel_planes
from pyramids.features.context import surroundings
from pyramids.features.descriptor import from_region_size, group_means
from pyramids.features.filters import filter_responses
from pyramids.features.pooling import pool
from pyramids.features.projection import Projection
from pyramids.models.crf import colour_affinity
from pyramids.pixels import perceptual
from pyramids.structure.level import Level
from pyramids.structure.pyramid import pyramid_of
from pyramids.structure.sums import sum_rows

_ANCESTORS = (3, 6)  # levels up
_COLOUR, _TEXTURE, _CONTEXT = 1.5, 0.6, 1.0  # how much each kind of feature counts in a distance
_MOST_PATHS = 100
_STEP = 0.03  # what a step between two regions of one colour costs, where a typical step costs 1


@dataclass(frozen=True, eq=False)
class Moments:
    """Each feature's mean and spread over an image."""

    mean: Floats
    spread: Floats

    def standardised(self, rows: Floats) -> Floats:
        return (rows - self.mean) / self.spread


@dataclass(frozen=True, eq=False)
class Canvas:
    """One image.

    Attributes:
        level: Its regions.
        regions: Each pixel's region.
        responses: ``(features, pixels)`` filter responses.
        rows: For each region, its mean responses, and then some of its ancestors'.
        emphasis: How much each column of the rows counts, once standardised.
        deep: For each region, a deep feature vector of unit length; or no columns.
        affinity: For each edge, from 1 between equal colours down to 0.
        steps: The region graph, with the cost of crossing each edge.
        spacing: The size of a voxel, if it is a volume.
    """

    level: Level
    regions: Ints
    responses: Floats
    rows: Floats
    emphasis: Floats
    deep: Floats
    affinity: Floats
    steps: Any
    spacing: Sequence[float] | None
    _paths: dict[bytes, Floats] = field(default_factory=dict)  # a new stroke leaves most classes' seeds as they were

    def geodesic_distances(self, seeds: Ints, n_classes: int) -> Floats:
        """``(regions, K)`` shortest paths to a seed of each class; infinite where there is none."""
        found = np.full((len(seeds), n_classes), np.inf, np.float32)
        for each in np.unique(seeds[seeds >= 0]):
            starts = np.flatnonzero(seeds == each)
            if (distances := self._paths.get(starts.tobytes())) is None:
                if len(self._paths) >= _MOST_PATHS:
                    self._paths.clear()
                distances = self._paths[starts.tobytes()] = dijkstra(self.steps, indices=starts, min_only=True)
            found[:, each] = distances
        return found


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """How a model describes images, as decided from the first one.

    Attributes:
        region_size: The pixels in a region, on average.
        channels: Reduces the bands, if there are many.
        deep: Reduces a deep feature map, if there is one.
    """

    region_size: float
    channels: Projection | None
    deep: Projection | None

    def canvas(
        self,
        image: Floats,
        feature_map: Floats | None,
        spacing: Sequence[float] | None,
        roi: Any = None,
        superpixels: Any = None,
    ) -> Canvas:
        """Describe a prepared image."""
        reduced = None if feature_map is None or self.deep is None else self.deep(feature_map)
        with single_threaded_blas():
            return _canvas(image, reduced, self.channels, self.region_size, spacing, roi, superpixels)


def _canvas(
    image: Floats,
    feature_map: Floats | None,
    channels: Projection | None,
    region_size: float,
    spacing: Sequence[float] | None,
    roi: Any,
    superpixels: Any,
) -> Canvas:
    colours = perceptual(image)
    jobs: Any = (
        lambda: pyramid_of(colours, spacing, roi, superpixels),
        lambda: filter_responses(channel_planes(colours, channels)),
    )
    pyramid, (responses, colour_columns) = in_threads(operator.call, jobs)
    levels = from_region_size(pyramid, region_size if superpixels is None else 1)
    level, regions = levels[0], levels[0].label_image()
    own: Any = np.hstack([sum_rows(response, regions, level.n_regions) for response in responses]) / level.sizes[
        :, None
    ].astype(np.float32)

    parts = [own]
    for height in _ANCESTORS:
        index = min(height, len(levels) - 1)
        ancestors = levels.ancestors(0, index)
        means = group_means(level, own[:, [*colour_columns, 1, -2]], ancestors)
        contrasts = (means - surroundings(levels[index], means))[:, : len(colour_columns)]
        parts.append(np.hstack([means, contrasts])[ancestors])
    rows = np.hstack(parts, dtype=np.float32)
    emphasis = np.where(np.arange(rows.shape[1]) < own.shape[1], _TEXTURE, _CONTEXT).astype(np.float32)
    emphasis[colour_columns] = _COLOUR

    deep = np.empty((level.n_regions, 0), np.float32)
    if feature_map is not None:
        deep = pool(feature_map, regions, level.sizes)
        deep /= np.linalg.norm(deep, axis=1, keepdims=True) + 1e-6
    means = level.mean(colours)
    return Canvas(
        level.detached(),
        regions,
        responses,
        rows,
        emphasis,
        deep,
        colour_affinity(level, means),
        _steps(level, means),
        spacing,
    )


def moments_of(rows: Floats, typical: Floats | float = 0) -> Moments:
    """The columns' means and spreads. No spread falls far below the ``typical`` one."""
    return Moments(rows.mean(axis=0), np.maximum(rows.std(axis=0), 0.3 * np.float32(typical)) + np.float32(1e-3))


def _steps(level: Level, colours: Floats) -> Any:
    first, second = level.edges.T
    squares = ((colours[first] - colours[second]) ** 2).sum(axis=1)
    costs = squares / (np.sqrt(squares).mean() ** 2 + 1e-6 if len(squares) else 1) + _STEP
    one_way = sparse.csr_array((costs.astype(float), (first, second)), (level.n_regions,) * 2)
    return one_way + one_way.T
