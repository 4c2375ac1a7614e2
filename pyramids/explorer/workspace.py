"""The state of an explorer: images, strokes, model and history. It knows no widget."""

import dataclasses
import functools
import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from graphmodels import SolverLike, get_solver
from graphmodels.arrays import Array, Floats, Ints
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.crf.annotator import Annotator
from pyramids.annotators.examples import Source, is_path
from pyramids.annotators.pupils import Pupil, StrokePupil, pupil_for
from pyramids.annotators.saving.files import fingerprint
from pyramids.explorer import brush
from pyramids.explorer.classes import MOST_CLASSES, first_classes
from pyramids.explorer.drawing import Drawing, Edit
from pyramids.explorer.labeller import Labeller, Tuning
from pyramids.explorer.pages import Page, list_pages
from pyramids.explorer.sheet import Sheet
from pyramids.explorer.store import Store
from pyramids.io.images.reader import read_geometry
from pyramids.io.manifest import Entry, check_manifest, update_manifest
from pyramids.io.masks.legend import Legend, Names
from pyramids.io.products import Outcome
from pyramids.io.results import Report, Results

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _exclusive(
    method: Callable[Concatenate["Workspace", Arguments], Returned],
) -> Callable[Concatenate["Workspace", Arguments], Returned]:
    """Jupyter may handle a widget's messages in one thread while a cell runs in another."""

    @functools.wraps(method)
    def locked(self: "Workspace", /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        with self.lock:
            before = self.state
            try:
                return method(self, *arguments, **keywords)
            finally:
                for watcher in self.watchers if self.state != before else ():
                    watcher()

    return locked


class Workspace:
    """Images, the strokes on them, and the model that follows the strokes. `Explorer` adds the mouse.

    Args:
        model: A fitted annotator of any kind, which is never changed; or an unfitted `Annotator`, for its settings.
            By default it starts from nothing.
        image: One image, as an array or a path.
        images: A folder, or a list of arrays or paths.
        output: The folder that keeps the work. Each stroke is written there at once, and earlier work is resumed.
        class_names: To start from nothing with: a list, numbered from 1, or ``{id: name}``.
        spacing: The size of a voxel, which declares arrays to be volumes. A file that is a stack needs none.

    Attributes:
        index: Which image is open.
        plane: The plane in view, if it is a volume.

    Examples:
        >>> import pyramids as pyr
        >>> (image,), _ = pyr.composed_scenes(1, (48, 64))
        >>> work = pyr.Workspace(image=image, class_names=["sky", "ground"])
        >>> work.draw([(2, 2), (2, 60)], "sky", width=3)
        >>> work.draw([(45, 2), (45, 60)], "ground", width=3)
        >>> work.mask()[[5, 42], 5].tolist()
        [1, 2]
    """

    def __init__(
        self,
        model: Any = None,
        image: Source | None = None,
        *,
        images: str | PathLike[str] | Sequence[Source] | None = None,
        output: str | PathLike[str] | None = None,
        class_names: Names = None,
        spacing: Sequence[float] | None = None,
    ) -> None:
        self.lock, self.index, self.plane = threading.RLock(), 0, 0
        self.watchers: list[Callable[[], None]] = []
        store = None if output is None else Store(output)
        self.pages = list_pages(image, images, [store.strokes, store.masks] if store else [])
        self._settings = _settings_of(model, self.pages, class_names, spacing)
        if self._settings is None:
            pupil = pupil_for(model)
            assert pupil.legend is not None
            if len(pupil.legend) > MOST_CLASSES:
                raise ValueError(f"The explorer takes up to {MOST_CLASSES} classes.")
            self.drawing = Drawing(self.pages, pupil.legend, model.n_axes, pupil.can_add_classes)
        else:
            self.drawing = Drawing(self.pages, first_classes(self._settings.class_names), self._settings.n_axes, True)
        if store is not None:
            self.drawing.resume(store, self._settings is None or self._settings.class_names is not None)
        self.labeller = Labeller(self._new_pupil() if self._settings else pupil, self.drawing)
        self._open_first()

    @property
    def names(self) -> list[str]:
        """Of the images, as their outputs are called."""
        return [page.name for page in self.pages]

    @property
    def legend(self) -> Legend:
        """The classes, with their ``names``, ``values`` and ``colours``."""
        return self.drawing.legend

    @property
    def image(self) -> Array:
        """The open image, with its channels last."""
        with self.lock:
            return self._sheet().picture.stored

    @property
    def can_label(self) -> bool:
        """Whether there is a model yet. From nothing, that takes strokes of two classes."""
        with self.lock:
            return self.labeller.can_label

    @property
    def model(self) -> Any:
        """The annotator, after all the strokes so far."""
        with self.lock:
            return self.labeller.model()

    @property
    def annotation(self) -> Annotation:
        """Of the open image, with its graph. A volume or an image that is labelled in tiles has none."""
        with self.lock:
            if len((sheet := self._sheet()).picture.tiles) > 1:
                raise ValueError("This image is labelled in tiles, so it has no one graph. Use mask().")
            return dataclasses.replace(self.labeller.label(sheet.page, 0).found, geometry=sheet.picture.geometry)

    @property
    def state(self) -> tuple[Any, ...]:
        """Differs whenever anything has changed."""
        return self.drawing.revision, self.index, self.plane, id(self.labeller.tuning)

    @_exclusive
    def open(self, image: int | str, plane: int = 0) -> None:
        """Go to another image, or plane.

        Args:
            image: Its place in the list, or its name.
            plane: Of a volume.
        """
        sheet = self._sheet(image)
        if not 0 <= plane < sheet.n_planes:
            raise ValueError(f"{sheet.page.name} has no plane {plane}.")
        self.index, self.plane = self.pages.index(sheet.page), plane

    @_exclusive
    def add_class(self, name: str | None = None) -> None:
        """Add a class, which has the next free id. Only a model that learns from strokes alone can take one.

        Args:
            name: By default, "class" and its id.
        """
        self.drawing.add_class(name)

    @_exclusive
    def rename_class(self, label: Any, name: str) -> None:
        """Give a class another name.

        Args:
            label: Its present name, or its mask value.
            name: The new name.
        """
        self.drawing.rename_class(self.legend.index(label), name)

    @_exclusive
    def draw(self, points: ArrayLike, label: Any, width: float = 5, *, image: int | str | None = None) -> None:
        """Draw a stroke, or erase along it.

        Args:
            points: ``(row, column)`` or, in a volume, ``(plane, row, column)``. Straight lines join them.
            label: A class's name or mask value; None erases.
            width: In pixels.
            image: A place in the list or a name. By default, the open image.
        """
        sheet = self._sheet(image)
        self._paint(sheet, brush.covered(points, width, sheet.picture.shape), label)

    @_exclusive
    def correct(self, pixel: tuple[int, ...], name: Any, level: int = 0, *, image: int | str | None = None) -> None:
        """Paint the whole region under a pixel.

        Args:
            pixel: ``(row, column)``, or ``(plane, row, column)`` in a volume.
            name: A class's name or mask value; None erases.
            level: Of the region, from 0 for the finest.
            image: A place in the list or a name. By default, the open image.
        """
        sheet = self._sheet(image)
        self._paint(sheet, sheet.region_under(pixel, level), name)

    @_exclusive
    def clear(self) -> None:
        """Erase all strokes on the open image. It can be undone."""
        sheet = self._sheet()
        if sheet.page.strokes is not None:
            self._paint(sheet, np.flatnonzero(sheet.page.strokes), None)

    @_exclusive
    def undo(self) -> None:
        """Take back the last stroke, and go to where it was."""
        self._go_to(self.drawing.undo())

    @_exclusive
    def redo(self) -> None:
        """Make the stroke again that was last taken back."""
        self._go_to(self.drawing.redo())

    @_exclusive
    def tune(self, solver: SolverLike | None = None, weights: Mapping[str, float] | None = None) -> None:
        """Solve each graph in another way. That changes the masks, but not `model`. With no arguments, stop that.

        Args:
            solver: In place of the model's.
            weights: ``{group: factor}``. Each multiplies the model's own weight.
        """
        factors = {name: float(factor) for name, factor in (weights or {}).items() if factor != 1}
        tuning, sheet = Tuning(solver and get_solver(solver, "minimise"), factors), self._sheet()
        if self.labeller.can_label:  # fail now, and keep the earlier tuning
            tile = sheet.tiles_by_distance(self.plane)[0]
            earlier, self.labeller.tuning = self.labeller.tuning, tuning
            try:
                groups = self.labeller.label(sheet.page, tile).found.graph.weights
                if unknown := sorted(set(factors) - set(groups) - set(earlier.factors)):
                    raise ValueError(f"Unknown group {unknown[0]!r}. The graph has {list(groups)}.")
            finally:
                self.labeller.tuning = earlier
        self.labeller.tuning = tuning

    @_exclusive
    def use_full_size(self, full_size: bool) -> None:
        """Choose between all the pixels, and quick work on a shrunken copy. Only when starting from nothing.

        Args:
            full_size: By default it is true, except for 8-bit colour images of over 2.4 megapixels that are no TIFFs.
        """
        if self._settings is None:
            raise ValueError("A fitted model works at the size that it was trained at.")
        self.drawing.choose_size(full_size)
        tuning, self.labeller = self.labeller.tuning, Labeller(self._new_pupil(), self.drawing)
        self.labeller.tuning = tuning

    @_exclusive
    def strokes(self) -> Array:
        """The open image's strokes, in the classes' mask values. The rest is ``legend.blank``, usually 0."""
        return self.legend.decode(self._sheet().strokes())

    @_exclusive
    def mask(self) -> Array:
        """The open image's labels, in the classes' mask values."""
        return self.legend.decode(self._sheet().indices())

    @_exclusive
    def uncertainty(self) -> Floats:
        """For each pixel of the open image, as in `Annotation.uncertainty`."""
        return self._sheet().uncertainty()

    def needs(self) -> Iterator[tuple[float, int, int]]:
        """For each image in turn: its mean uncertainty, its index and 0; or those of a volume's least sure plane.

        An image or a plane that has strokes gets 1 less, so that the greatest is the one to label next. An image
        that cannot be read gets -inf.
        """
        for index in range(len(self.pages)):
            with self.lock:
                self.labeller.model()
                try:
                    needs = self._sheet(index).needs()
                except (ValueError, OSError):
                    needs = np.array([-np.inf])
            yield float(needs.max()), index, int(needs.argmax())

    @_exclusive
    def save(self, output: str | PathLike[str] | None = None, *, rest: bool = False) -> Report:
        """Write the strokes, the model if it learns, and the masks of the open image and of those with strokes.

        Masks that were saved before are brought up to date.

        Args:
            output: The folder, unless one was given before. It keeps the work from then on.
            rest: Also label all the other images.

        Returns:
            How many masks were ``annotated``, how many were up to date (``resumed``), and the error for each that
            ``failed``.
        """
        *_, report = self.saving(output, rest=rest)
        return report

    def saving(self, output: str | PathLike[str] | None = None, *, rest: bool = False) -> Iterator[Report]:
        """`save` in steps. It yields the report once the work so far is safe, and then after each further image.

        Args:
            output: As in `save`.
            rest: As in `save`.
        """
        report = Report()
        entries: dict[str, Entry] = {}
        with self.lock:
            store = self._store_at(output)
            self.drawing.write_all()
            painted = [page for page in self.pages if page.is_painted or page is self.pages[self.index]]
            can_label = self.labeller.can_label
        if not can_label:
            if rest:
                self.labeller.model()  # raises, and says why
            yield report
            return
        check_manifest(store.masks)
        store.masks.mkdir(parents=True, exist_ok=True)
        try:
            with self.lock:
                for page in painted:
                    entries |= self._write_mask(page, store, report)
                self._write_model(store, report)
            yield report
            for page in [page for page in self.pages if page not in painted and (rest or self._has_mask(page, store))]:
                with self.lock:
                    entries |= self._write_mask(page, store, report)
                yield report
        finally:
            update_manifest(store.masks, entries)

    def __repr__(self) -> str:
        painted = sum(page.is_painted for page in self.pages)
        return f"<{type(self).__name__}: {painted} of {len(self.pages)} painted; {', '.join(self.legend.names)}>"

    def _new_pupil(self) -> Pupil:
        assert self._settings is not None
        return StrokePupil.from_nothing(self._settings, [page.source for page in self.pages], self.drawing.full_size)

    def _open_first(self) -> None:
        """A bad file does not keep the user from the others."""
        errors = []
        for index in range(len(self.pages)):
            try:
                return self.open(index)
            except (ValueError, OSError) as error:
                errors.append(error)
        raise errors[0]

    def _sheet(self, image: int | str | None = None) -> Sheet:
        if isinstance(image, str) and image in self.names:
            image = self.names.index(image)
        if isinstance(image, str) or not -len(self.pages) <= (image or 0) < len(self.pages):
            raise ValueError(f"There is no image {image!r}. See `names`.")
        return Sheet(self.pages[self.index if image is None else image], self.labeller)

    def _paint(self, sheet: Sheet, places: Ints, label: Any) -> None:
        index = None if label is None else self.legend.index(label)
        if sheet.picture.valid is not None and index is not None:
            places = places[sheet.picture.valid.flat[places]]
        self.drawing.paint(sheet.page, sheet.picture.shape, places, index)

    def _go_to(self, edit: Edit | None) -> None:
        if edit is not None and edit.page.strokes is not None:
            first = np.unravel_index(edit.places[0], edit.page.strokes.shape)
            self.open(self.pages.index(edit.page), int(first[0]) if len(first) == 3 else 0)

    def _store_at(self, output: str | PathLike[str] | None) -> Store:
        store = self.drawing.store
        if output is not None and (store is None or Store(output).folder != store.folder):
            self.drawing.move_to(store := Store(output))
        if store is None:
            raise ValueError("Name a folder to save in.")
        return store

    def _has_mask(self, page: Page, store: Store) -> bool:
        return any((store.masks / (page.name + suffix)).exists() for suffix in (".png", ".tif", ".nii.gz"))

    def _write_mask(self, page: Page, store: Store, report: Report) -> dict[str, Entry]:
        model, legend = self.labeller.model(), self.legend

        def label(probabilities: bool) -> Outcome:
            sheet = Sheet(page, self.labeller)
            return Outcome(sheet.picture.stored, sheet.indices(), sheet.uncertainty())

        maker = hashlib.sha256(f"{fingerprint(model)} {self.labeller.tuning} {legend.values}".encode())
        maker.update(page.strokes.tobytes() if page.strokes is not None else b"")
        results = Results(store.masks, legend, model.n_axes, overlays=False)
        entry, is_new = results.update(page.source, page.name, maker.hexdigest(), label)
        image = page.source if is_path(page.source) else page.name
        report.count(image, entry, is_new)
        return {image: entry}

    def _write_model(self, store: Store, report: Report) -> None:
        if self.labeller.pupil.learns:
            try:
                store.make_room_for_model()
                self.labeller.model().save(store.model)
            except (TypeError, OSError) as error:  # the masks are saved all the same
                report.failed[str(store.model)] = str(error)


def _settings_of(model: Any, pages: list[Page], names: Names, spacing: Sequence[float] | None) -> Annotator | None:
    """The unfitted annotator to start from, or None if the model is fitted."""
    if model is not None and (not isinstance(model, Annotator) or model.__sklearn_is_fitted__()):
        if names is not None or spacing is not None:
            raise ValueError("A fitted model has its own classes and spacing.")
        return None
    given = {} if model is None else model.get_params(deep=False)
    given |= {name: value for name, value in (("class_names", names), ("spacing", spacing)) if value is not None}
    if given.get("spacing") is None and given.get("channel_axis") != 0:
        given["spacing"] = _spacing_of_stacks(pages)
    return Annotator(**given)


def _spacing_of_stacks(pages: list[Page]) -> tuple[float, ...] | None:
    """Of the first readable file, if it is a stack. The user sees its planes, so it need not declare them."""
    for page in pages:
        try:
            geometry = read_geometry(page.source) if is_path(page.source) else None
        except (ValueError, OSError):
            continue
        return (geometry.spacing or (1.0, 1.0, 1.0)) if geometry and len(geometry.shape) == 3 else None
    return None
