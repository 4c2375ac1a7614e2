"""The folder that keeps an explorer's strokes and classes. Its layout is in docs/explorer.md."""

import json
import os
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphmodels import FormatError
from graphmodels.arrays import Array
from graphmodels.storage import check_writable, replacing
from pyramids.explorer.pages import Page
from pyramids.io.destinations import check_model_output
from pyramids.io.folders import find_files
from pyramids.io.images.reader import read_stored
from pyramids.io.images.writer import read_note
from pyramids.io.masks.legend import Legend, spelt
from pyramids.io.masks.reader import pack
from pyramids.io.origin import file_digest
from pyramids.io.outputs import mask_suffix, write_classes

_FORMAT = 1


class Store:
    """Reads and writes the files, and notices when another program or explorer has written them."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(os.path.abspath(Path(folder).expanduser()))  # noqa: PTH100 - as the images' paths are
        self.strokes, self.masks = self.folder / "strokes", self.folder / "masks"
        self.model, self.settings = self.folder / "painted.model", self.folder / "explorer.json"
        self._seen: dict[Path, tuple[int, int]] = {}
        self._strays: dict[str, Path] = {}  # by their images' digests
        check_writable(self.settings)

    def find_strays(self, pages: list[Page], legend: Legend, n_axes: int) -> None:
        """Note the strokes files that are named after none of the pages. An image's name may have changed."""
        own = {self.strokes_file(page, legend, n_axes) for page in pages}
        notes = {path: read_note(path) or {} for path in find_files(self.strokes) if path not in own}
        self._strays = {note["image"]: path for path, note in notes.items() if "image" in note}

    def make_room_for_model(self) -> None:
        """An earlier model that has learnt from other images than these is kept beside the new one."""
        check_model_output(self.model)
        if self.model.exists() and self.model not in self._seen and set(self._strays.values()) - set(self._seen):
            self.model.rename(self.model.with_stem(f"earlier.{file_digest(self.model)[:12]}"))
        self._seen[self.model] = 0, 0

    def new_settings(self) -> dict[str, Any] | None:
        """The classes and settings, unless they are as they were last read or written."""
        if not self._has_changed(self.settings):
            return None
        try:
            settings = json.loads(self.settings.read_bytes())
            is_ours = settings["format"] == _FORMAT
        except (ValueError, KeyError, TypeError):
            is_ours = False
        if not is_ours:
            raise FormatError(f"{self.settings} was not written by this explorer. Choose another output folder.")
        self._note(self.settings)
        return settings

    def write_settings(self, settings: dict[str, Any]) -> None:
        with replacing(self.settings) as file:
            file.write(json.dumps({"format": _FORMAT} | settings, indent=1).encode())
        self._note(self.settings)

    def strokes_file(self, page: Page, legend: Legend, n_axes: int) -> Path:
        return self.strokes / (page.name + mask_suffix(legend, n_axes))

    def new_strokes(self, page: Page, legend: Legend, n_axes: int) -> Array | None:
        """A page's strokes, unless there are none or they are as they were last read or written."""
        path = self.strokes_file(page, legend, n_axes)
        if self._strays and not path.exists():
            path = self._strays.get(page.origin.digest, path)
        if not self._has_changed(path):
            return None
        if "image" in (note := read_note(path) or {}):  # other programs drop the note
            page.origin.check_owns(path, note)
        stored = read_stored(path)
        values = (stored.as_volume() if n_axes == 3 else stored).values
        if values.ndim != n_axes + legend.coloured:
            raise ValueError(f"{path} must hold {'a colour' if legend.coloured else 'an id'} for each pixel.")
        values = pack(values) if legend.coloured else values
        if page.strokes is not None and page.strokes.shape != values.shape:
            raise ValueError(f"{path} has size {values.shape}, but its image has {page.strokes.shape}.")
        strokes = np.zeros(values.shape, np.uint8)
        for index, value in enumerate(legend.values):
            strokes[values == value] = index + 1
        others = values[strokes == 0]
        if len(unknown := others[~np.isin(others, [0, 255, legend.blank, stored.nodata or 0])]):
            raise ValueError(f"{path} has strokes of {spelt(int(unknown[0]), legend.coloured)}, which is no class.")
        self._note(path)
        return strokes

    def write_strokes(self, page: Page, legend: Legend) -> None:
        assert page.strokes is not None
        path = self.strokes_file(page, legend, page.strokes.ndim)
        write_classes(path, page.strokes.astype(np.int16) - 1, legend, page.origin.note_for(path))
        self._note(path)

    def _has_changed(self, path: Path) -> bool:
        return path.exists() and self._seen.get(path) != _version(path)

    def _note(self, path: Path) -> None:
        self._seen[path] = _version(path)


def _version(path: Path) -> tuple[int, int]:
    """A file that is replaced gets another inode, and one that is written in place another time."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns
