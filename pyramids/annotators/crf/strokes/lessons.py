"""What the strokes on one image teach, in a form that is small enough to keep."""

import dataclasses
import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from pyramids.annotators.crf.kernel_regression import (
    Regression,
    balanced_sample,
    coefficients,
    similarities,
    typical_distance,
)
from pyramids.annotators.crf.strokes.canvas import Canvas, moments_of
from pyramids.annotators.region_classifier import majority
from pyramids.structure.contraction import pieces_of
from pyramids.structure.sums import count_codes

N_FOLDS = 3
MOST_SEEDS, _MOST_PIXELS = 800, 4000
_SAMPLE = 4000
_FEW_SEEDS = 0.5  # as a share of those in the image that has most
_SCATTERED_TO_WHOLE = (0.3, 0.5)
_NEAREST = 0.3  # added to geodesic distances, so that their ratios stay finite


@dataclass(frozen=True, eq=False)
class Lesson:
    """A *seed* is a region under a stroke.

    Attributes:
        image: The digest of the image.
        rows: Each seed's features.
        deep: Its deep features.
        classes: Its class.
        folds: The fold in which its stroke is held out, or -1 for the only stroke of a class.
        geodesic: ``(seeds, K)`` its geodesic costs when its fold is held out.
        pixels: The filter responses of some pixels under strokes.
        pixel_classes: Their classes.
        cohesion: From 0 if a class lies scattered over the image to 1 if each hangs together; NaN with one class.
    """

    image: str
    rows: Floats
    deep: Floats
    classes: Ints
    folds: Ints
    geodesic: Floats
    pixels: Floats
    pixel_classes: Ints
    cohesion: float

    def matched(self, gain: Floats, shift: Floats) -> Self:
        """With its features brought to the lighting of the training images."""
        count = self.pixels.shape[1]  # the rows begin with the pixels' responses
        return dataclasses.replace(
            self, rows=self.rows * gain + shift, pixels=self.pixels * gain[:count] + shift[:count]
        )

    def widened(self, n_classes: int) -> Self:
        """For a model that has gained classes. They count as being as far away as the farthest."""
        added = n_classes - self.geodesic.shape[1]
        farthest = self.geodesic.max(axis=1, keepdims=True).repeat(added, axis=1)
        return dataclasses.replace(self, geodesic=np.hstack([self.geodesic, farthest]))


class Study(NamedTuple):
    """An image's lesson, with the features of some regions and pixels from all over it, and the rows' emphasis."""

    lesson: Lesson
    rows: Floats
    pixels: Floats
    emphasis: Floats


def study_of(image: str, canvas: Canvas, strokes: Ints, n_classes: int) -> Study:
    """The arguments are as in `lesson_of`."""
    pixels = canvas.responses[:, np.random.default_rng(0).integers(canvas.responses.shape[1], size=_SAMPLE)].T
    rows = canvas.rows[:: 1 + len(canvas.rows) // _SAMPLE].copy()  # a view would keep all the rows in memory
    return Study(lesson_of(image, canvas, strokes, n_classes), rows, pixels, canvas.emphasis)


def lesson_of(image: str, canvas: Canvas, strokes: Ints, n_classes: int, cohesion: float | None = None) -> Lesson:
    """``strokes`` has each pixel's class, or -1. A ``cohesion`` that is known is not measured again."""
    seeds = seeds_of(canvas, strokes, n_classes)
    drawn: Ints = np.flatnonzero((strokes >= 0) & (canvas.regions >= 0))
    folds = np.full(len(seeds), -1)
    folds[canvas.regions.flat[drawn]] = _stroke_folds(strokes, drawn)
    geodesic = np.zeros((len(seeds), n_classes), np.float32)
    for fold in np.unique(folds[folds >= 0]):
        costs = geodesic_costs(canvas, np.where(folds == fold, -1, seeds), n_classes)
        geodesic[folds == fold] = costs[folds == fold]

    kept = _some(np.flatnonzero(seeds >= 0), seeds, MOST_SEEDS)
    drawn = _some(drawn, strokes.ravel(), _MOST_PIXELS)
    return Lesson(
        image,
        canvas.rows[kept],
        canvas.deep[kept],
        seeds[kept],
        folds[kept],
        geodesic[kept],
        canvas.responses[:, drawn].T,
        strokes.flat[drawn],
        _cohesion(canvas, seeds, kept) if cohesion is None else cohesion,
    )


def touched_up(lessons: list[Lesson]) -> list[str]:
    """The images that have far fewer strokes than another. Their strokes are taken to be corrections."""
    seeds: Counter[str] = Counter()
    for lesson in lessons:
        seeds[lesson.image] += len(lesson.classes)
    return [image for image, count in seeds.items() if count < _FEW_SEEDS * max(seeds.values())]


def seeds_of(canvas: Canvas, strokes: Ints, n_classes: int) -> Ints:
    """Each region's commonest class among its stroke pixels, or -1."""
    return majority(count_codes(strokes, n_classes, canvas.regions, canvas.level.n_regions))


def geodesic_costs(canvas: Canvas, seeds: Ints, n_classes: int) -> Floats:
    """``(regions, K)``: the log of each class's geodesic distance over the least.

    A class with no stroke in reach is taken to be moderately far, so that it can still win by its looks.
    """
    distances = canvas.geodesic_distances(seeds, n_classes) + _NEAREST
    nearest = distances.min(axis=1)
    if not np.isfinite(nearest).any():
        return np.zeros_like(distances)
    distances = np.where(np.isfinite(distances), distances, np.median(nearest[np.isfinite(nearest)]))
    return np.log(distances / distances.min(axis=1, keepdims=True))


def joined_to_a_seed(canvas: Canvas, labels: Ints, seeds: Ints) -> Bools:
    """The regions from which a path of their own label leads to a seed."""
    pieces = pieces_of(labels, canvas.level.edges)
    return np.isin(pieces, pieces[seeds >= 0])


def _cohesion(canvas: Canvas, seeds: Ints, kept: Ints) -> float:
    """Label the regions by looks alone, and take the least share of any class's area that is joined to its strokes."""
    present, classes = np.unique(seeds[kept], return_inverse=True)
    if len(present) < 2:
        return math.nan
    rows = moments_of(canvas.rows).standardised(canvas.rows) * canvas.emphasis
    width, targets = typical_distance(rows), np.eye(len(present))[classes] - 1 / len(present)
    fitted = coefficients(similarities(rows[kept], rows[kept], width), targets, classes)
    labels = Regression(rows[kept], fitted, width)(rows).argmax(axis=1)
    labels[kept] = classes
    areas = canvas.level.sizes
    shares = np.bincount(labels, areas * joined_to_a_seed(canvas, labels, seeds)) / np.bincount(labels, areas)
    return float(np.interp(shares.min(), _SCATTERED_TO_WHOLE, (0, 1)))


def _stroke_folds(strokes: Ints, drawn: Ints) -> Ints:
    """The fold of each drawn pixel. A stroke is a connected piece of one class, and each class's take turns."""
    from skimage.measure import label

    pieces, classes = label(strokes + 1).flat[drawn], strokes.flat[drawn]
    folds = np.full(len(drawn), -1)
    for each in np.unique(classes):
        own, turns = np.unique(pieces[classes == each], return_inverse=True)
        if len(own) > 1:
            folds[classes == each] = (turns + each) % N_FOLDS
    return folds


def _some(places: Ints, classes: Ints, most: int) -> Ints:
    return places[balanced_sample(classes[places], most)]
