"""What the user has made: classes and strokes, with their history. Each change goes straight to the store."""

import dataclasses
import operator
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Ints
from pyramids.explorer.classes import renamed, with_class
from pyramids.explorer.pages import Page
from pyramids.explorer.store import Store
from pyramids.io.datasets.reader import report
from pyramids.io.masks.legend import Legend

_MOST_UNDONE = 200


class Edit(NamedTuple):
    """A change to the strokes of one page."""

    page: Page
    places: Ints  # flat pixels
    before: Array
    after: Array


class Drawing:
    """The strokes on all pages.

    Attributes:
        pages: The images.
        legend: The classes. They are only ever added at the end, so strokes keep their indices.
        full_size: Whether the user chose to work at full resolution, or None if they left it to the default.
        store: Where they are kept, if anywhere.
        revision: Counts all changes.
    """

    def __init__(self, pages: list[Page], legend: Legend, n_axes: int, can_add_classes: bool) -> None:
        self.pages, self.legend, self._n_axes, self._can_add_classes = pages, legend, n_axes, can_add_classes
        self._first_names = list(legend.names)  # these tell a class again after it is renamed
        self._set_aside: dict[int, Any] = {}  # the store's classes that lie among the model's own, which lacks them
        self.full_size: bool | None = None
        self.store: Store | None = None
        self.done: list[Edit] = []
        self.undone: list[Edit] = []
        self.revision = 0

    def resume(self, store: Store, has_own_classes: bool) -> None:
        """Take up the work in a store. Without classes of its own, the drawing takes the store's as they are."""
        self.store = store
        if (settings := store.new_settings()) is not None:
            if not has_own_classes:
                self.legend = Legend(np.empty(0, int), (), np.empty((0, 3), np.uint8), settings["coloured"], (0, 255))
                self._first_names = []
            self._merge(settings)
        store.find_strays(self.pages, self.legend, self._n_axes)
        problems = []
        for page in self.pages:
            try:
                self._refresh(page)
            except (ValueError, OSError) as error:
                problems.append(str(error))
        report(problems)

    def move_to(self, store: Store) -> None:
        """Keep everything in a new store from now on. It must hold no earlier work."""
        files = [store.settings, *(store.strokes_file(page, self.legend, self._n_axes) for page in self.pages)]
        if any(file.exists() for file in files):
            raise FileExistsError(f"{store.folder} holds earlier work. Open it with output=, or choose another folder.")
        self.store = store

    def write_all(self) -> None:
        """Bring the store up to date, in case a write has failed or the store is new."""
        assert self.store is not None
        self._change_settings()
        for page in self.pages:
            self._refresh(page)
            if page.strokes is not None:
                self.store.write_strokes(page, self.legend)

    def add_class(self, name: str | None) -> None:
        if not self._can_add_classes:
            raise ValueError("This model's classes are fixed. To add classes, start from nothing.")
        self._refresh_settings()
        self.legend = with_class(self.legend, name)
        self._first_names.append(self.legend.names[-1])
        self._change_settings()

    def rename_class(self, index: int, name: str) -> None:
        self._refresh_settings()
        self.legend = renamed(self.legend, index, name)
        self._change_settings()

    def choose_size(self, full_size: bool) -> None:
        self._refresh_settings()
        self.full_size = full_size
        self._change_settings()

    def paint(self, page: Page, shape: tuple[int, ...], places: Ints, index: int | None) -> None:
        """Give some flat pixels a class or, with None, erase them."""
        self._refresh(page)
        strokes = np.zeros(shape, np.uint8) if page.strokes is None else page.strokes
        self.check_size(page, shape)
        ink = 0 if index is None else index + 1
        if len(places := places[strokes.flat[places] != ink]):
            page.strokes = strokes
            edit = Edit(page, places, strokes.flat[places], np.array(ink, np.uint8))
            self.done, self.undone = [*self.done[1 - _MOST_UNDONE :], edit], []
            self._apply(edit, edit.after)

    def check_size(self, page: Page, shape: tuple[int, ...]) -> None:
        """Raise unless a page's strokes fit its image."""
        if page.strokes is not None and page.strokes.shape != shape:
            file = self.store and self.store.strokes_file(page, self.legend, self._n_axes)
            raise ValueError(
                f"{page.name} has size {shape}, but its strokes have {page.strokes.shape}. Move {file} away."
            )

    def undo(self) -> Edit | None:
        if not self.done:
            return None
        self._refresh(self.done[-1].page)
        self.undone.append(edit := self.done.pop())
        self._apply(edit, edit.before)
        return edit

    def redo(self) -> Edit | None:
        if not self.undone:
            return None
        self._refresh(self.undone[-1].page)
        self.done.append(edit := self.undone.pop())
        self._apply(edit, edit.after)
        return edit

    def set_strokes(self, page: Page, strokes: Array) -> None:
        """Strokes that come from elsewhere, and are not part of the history."""
        page.strokes = strokes
        page.revision += 1
        self.revision += 1

    def _apply(self, edit: Edit, ink: Array) -> None:
        assert edit.page.strokes is not None
        edit.page.strokes.flat[edit.places] = ink
        self.set_strokes(edit.page, edit.page.strokes)
        if self.store is not None:
            if not self.store.settings.exists():
                self._change_settings()
            self.store.write_strokes(edit.page, self.legend)

    def _refresh(self, page: Page) -> None:
        """Another explorer may share the store. Its strokes are taken in before they could be written over."""
        self._refresh_settings()
        if self.store and (strokes := self.store.new_strokes(page, self.legend, self._n_axes)) is not None:
            self.set_strokes(page, strokes)

    def _refresh_settings(self) -> None:
        if self.store and (settings := self.store.new_settings()) is not None:
            self._merge(settings)

    def _merge(self, settings: dict[str, Any]) -> None:
        for saved in settings["classes"]:
            values = self.legend.values.tolist()
            if saved["value"] in values:
                self._take_name(values.index(saved["value"]), saved)
            elif not self._can_add_classes:
                raise self._clash(saved)
            elif saved["value"] > max(values, default=-1):
                self.legend = with_class(self.legend, saved["name"], saved["value"])
                self.legend.colours[-1] = list(bytes.fromhex(saved["colour"]))
                self._first_names.append(saved["first name"])
            else:  # it had no strokes when the model was saved
                self._set_aside[saved["value"]] = saved
        self.full_size = settings["full size"]
        self.revision += 1

    def _take_name(self, index: int, saved: dict[str, Any]) -> None:
        names = list(self.legend.names)
        if not {names[index], self._first_names[index]} & {saved["name"], saved["first name"]}:
            raise self._clash(saved)
        names[index], self._first_names[index] = saved["name"], saved["first name"]
        self.legend = dataclasses.replace(self.legend, names=tuple(names))

    def _clash(self, saved: dict[str, Any]) -> ValueError:
        return ValueError(
            f"In {self.store and self.store.folder}, class {saved['value']} is {saved['name']!r}, which it is not "
            "here. Use the same model or class_names, or another output folder."
        )

    def _change_settings(self) -> None:
        self._refresh_settings()
        self.revision += 1
        if self.store is not None:
            columns = self.legend.values.tolist(), self.legend.names, self._first_names, self.legend.colours
            classes = [
                {"value": value, "name": name, "first name": first, "colour": bytes(colour).hex()}
                for value, name, first, colour in zip(*columns)
            ]
            classes += [saved for saved in self._set_aside.values() if saved["name"] not in self.legend.names]
            classes.sort(key=operator.itemgetter("value"))
            settings = {"classes": classes, "coloured": self.legend.coloured, "full size": self.full_size}
            self.store.write_settings(settings)
