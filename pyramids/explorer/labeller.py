"""Keeps the model and each tile's labels in step with the strokes, and does no work twice."""

import dataclasses
import functools
import itertools
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphmodels import SolverLike
from graphmodels.arrays import Ints
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.pupils import Picture, Pupil, Taught
from pyramids.explorer.classes import only
from pyramids.explorer.drawing import Drawing
from pyramids.explorer.pages import Page
from pyramids.structure.level import Level
from pyramids.structure.pyramid import grow
from pyramids.structure.resampling import nearest

_CACHED_PIXELS = 16_000_000  # at about 150 bytes each
_serials = itertools.count(1)


class Tuning(NamedTuple):
    """Another solver, and what to multiply the weights of some groups by."""

    solver: SolverLike | None = None
    factors: Mapping[str, float] = {}

    def applied_to(self, found: Annotation, strokes: Ints | None) -> Annotation:
        weights = {name: w * self.factors[name] for name, w in found.graph.weights.items() if name in self.factors}
        if self.solver is None and not weights:
            return found
        return dataclasses.replace(found, strokes=strokes).solve(self.solver, weights)  # strokes hold at any weight


@dataclass(eq=False)
class Labelled:
    """One tile, with its latest labels, which may be out of date.

    Attributes:
        description: What the pupil made of it.
        colours: The tile's pixels.
        own: Its annotation by the model as it is.
        found: That, after tuning.
        revision: Of the drawing that ``own`` follows.
        tuning: That ``found`` follows.
        serial: Tells ``found`` from all other labels.
    """

    description: Any
    colours: Any
    own: Any = None
    found: Any = None
    revision: int = -1
    tuning: Tuning | None = None
    serial: int = 0

    @functools.cached_property
    def coarser(self) -> list[Level]:
        """Levels above the graph's, which only group its regions. The graph's top level never changes."""
        top = self.own.levels[-1].detached()
        return list(grow(top, 100 * top.mean(nearest(self.colours, top.image_shape)), 1.0, reduction=3))[1:-1]

    @property
    def region_counts(self) -> list[int]:
        return [level.n_regions for level in (*self.found.levels, *self.coarser)]

    def regions(self, level: int) -> Ints:
        """Each pixel's region at a level, or -1. Past the top, at the top."""
        labelled = min(level, len(self.found.levels) - 1)
        regions = np.arange(self.found.levels[labelled].n_regions, dtype=np.int32)
        for upper in self.coarser[: level - labelled]:
            regions = upper.parents_below[regions]
        return self.found.paint(regions, labelled, fill=-1)

    def shown_level(self, level: int) -> int:
        """The level whose labels are shown: its own if the graph labels it, and otherwise the mask."""
        return level if level < len(self.found.levels) else 0


class Labeller:
    """The model is a function of the strokes alone, so undoing a stroke, or starting again, gives the same masks."""

    def __init__(self, pupil: Pupil, drawing: Drawing) -> None:
        self.pupil, self._drawing, self.tuning = pupil, drawing, Tuning()
        self.picture = functools.lru_cache(2)(self._read)
        self._tiles: dict[tuple[Page, int], Labelled] = {}  # the most recently used is last
        self._lessons: dict[tuple[Page, int], tuple[Any, Any]] = {}  # each with a checksum of its strokes
        self._taught: dict[Page, tuple[Any, Taught]] = {}
        self._inks: dict[Page, tuple[int, Ints]] = {}
        self._learnt_at, self._kept = -1, np.empty(0, int)

    @property
    def can_label(self) -> bool:
        """From nothing, it takes strokes of two classes."""
        return self.pupil.legend is not None or len(self._classes_in_use()) > 1

    def model(self) -> Any:
        """The model after all the strokes so far."""
        if not self.can_label:
            raise ValueError("There is no model yet. Paint strokes of at least two classes.")
        if self._learnt_at != self._drawing.revision:
            self._kept = self._classes_in_use()
            pages = [page for page in self._drawing.pages if page.strokes is not None and self.pupil.learns]
            self.pupil.learn(only(self._drawing.legend, self._kept), [self._taught_by(page) for page in pages])
            self._learnt_at = self._drawing.revision
        return self.pupil.model

    def latest(self, page: Page, tile: int) -> Labelled | None:
        """A tile's labels if it has any, however old."""
        labelled = self._tiles.get((page, tile))
        return labelled if labelled and labelled.found else None

    def is_current(self, page: Page, tile: int) -> bool:
        labelled = self.latest(page, tile)
        return labelled is not None and labelled.revision == self._drawing.revision and labelled.tuning is self.tuning

    def label(self, page: Page, tile: int) -> Labelled:
        """A tile's labels, brought up to date."""
        picture = self.picture(page)
        self.model()
        labelled = self.describe(page, tile)
        if self.is_current(page, tile):
            return labelled
        strokes, window = self._strokes_in(page, tile), picture.tiles[tile].window
        if labelled.revision != self._drawing.revision:
            found = self.pupil.annotate(picture, labelled.description, strokes)
            labelled.own = found.within(None if picture.valid is None else picture.valid[window])
            labelled.revision, labelled.tuning = self._drawing.revision, None
        labelled.found, labelled.tuning = self.tuning.applied_to(labelled.own, strokes), self.tuning
        labelled.serial = next(_serials)
        return labelled

    def describe(self, page: Page, tile: int) -> Labelled:
        """Do the work on a tile that does not depend on strokes."""
        if (labelled := self._tiles.pop((page, tile), None)) is None:
            picture = self.picture(page)
            window = picture.tiles[tile].window
            labelled = Labelled(self.pupil.describe(picture, window), picture.image[window])
        while self._tiles and sum(_pixels(each) for each in (labelled, *self._tiles.values())) > _CACHED_PIXELS:
            del self._tiles[next(iter(self._tiles))]
        self._tiles[page, tile] = labelled
        return labelled

    def in_own_terms(self, indices: Ints, found: Annotation) -> Ints:
        """An annotation's class indices as the drawing's, which also has the classes with no strokes."""
        table = np.searchsorted(self._drawing.legend.values, found.legend.values)
        return np.append(table, -1).astype(np.int16).take(indices)

    def _read(self, page: Page) -> Picture:
        try:
            picture = self.pupil.read(page.source)
        except ValueError as error:
            raise ValueError(str(error) if page.name in str(error) else f"{page.name}: {error}") from None
        if page.strokes is None and (known := self.pupil.known_strokes(picture)) is not None:
            self._drawing.set_strokes(page, (known + 1).astype(np.uint8))
        self._drawing.check_size(page, picture.shape)
        return picture

    def _classes_in_use(self) -> Ints:
        """The first model's, and any others that have strokes."""
        used = set(range(len(self.pupil.legend or ())))
        for page in self._drawing.pages:
            if page.strokes is not None:
                if self._inks.get(page, (None,))[0] != page.revision:
                    self._inks[page] = page.revision, np.unique(page.strokes[page.strokes > 0])
                used.update((self._inks[page][1] - 1).tolist())
        return np.array(sorted(used), int)

    def _strokes_in(self, page: Page, tile: int) -> Ints | None:
        """Each pixel's index among the model's classes, or -1; None if the tile has no strokes."""
        picture = self.picture(page)
        window = picture.tiles[tile].window
        if page.strokes is None:
            return None
        ink = page.strokes[window] if picture.valid is None else page.strokes[window] * picture.valid[window]
        return self._indices_of(ink) if ink.any() else None

    def _indices_of(self, ink: Any) -> Ints:
        indices, drawn = np.full(ink.shape, -1, np.int32), ink > 0
        indices[drawn] = np.searchsorted(self._kept, ink[drawn] - 1)
        return indices

    def _taught_by(self, page: Page) -> Taught:
        assert page.strokes is not None
        stamp = page.revision, self._kept.tolist()
        if self._taught.get(page, (None,))[0] != stamp:
            picture = self.picture(page)
            lessons = [self._lesson(page, tile) for tile in range(len(picture.tiles))]
            places = np.flatnonzero((page.strokes > 0) & (True if picture.valid is None else picture.valid))
            classes = self._indices_of(page.strokes.flat[places])
            self._taught[page] = stamp, Taught(picture.digest, places, classes, [each for each in lessons if each])
        return self._taught[page][1]

    def _lesson(self, page: Page, tile: int) -> Any:
        if (strokes := self._strokes_in(page, tile)) is None:
            self._lessons.pop((page, tile), None)
            return None
        checksum = zlib.crc32(strokes.astype(np.uint8).tobytes()), len(self._kept)
        if self._lessons.get((page, tile), (None,))[0] != checksum:
            description = self.describe(page, tile).description
            lesson = self.pupil.lesson(self.picture(page), description, strokes, len(self._kept))
            self._lessons[page, tile] = checksum, lesson
        return self._lessons[page, tile][1]


def _pixels(labelled: Labelled) -> int:
    return math.prod(labelled.colours.shape[:-1])
