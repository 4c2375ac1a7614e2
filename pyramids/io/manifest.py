"""``manifest.csv``: the keywords of every mask in an output folder, whichever run wrote it."""

import contextlib
import csv
import hashlib
import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from graphmodels.storage import check_output, replacing
from pyramids.io.folders import find_files
from pyramids.io.images.writer import read_note

MANIFEST = "manifest.csv"
_COLUMNS = ["image", "mask", "category", "keyword", "share", "error", "confidence"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_OUTPUT_SUFFIXES = (".png", ".tif", ".tiff", ".nii", ".nii.gz")


class Entry(NamedTuple):
    """What became of one image: its mask's path within the folder, or an error."""

    mask: str = ""
    error: str = ""


@contextlib.contextmanager
def lock(folder: Path, name: str) -> Iterator[None]:
    """Keeps other runs, and their workers, from the output of this name. It dies with its process."""
    key = hashlib.sha256(os.fsencode(name.casefold())).hexdigest()[:16]
    path = folder / f".{key}.lock"
    with FileLock(path):
        try:
            yield
        finally:
            # Whoever waits sees that the file is gone, and makes another. On Windows the library removes it.
            with contextlib.suppress(OSError):
                path.unlink()


def check_manifest(folder: Path) -> None:
    """Raise if the folder's manifest could not be updated."""
    check_output(folder / MANIFEST, "manifest", lambda path: _read_rows(path) is not None)


def update_manifest(folder: Path, entries: Mapping[str, Entry]) -> None:
    """Merge one run's entries, by image, with the rows that are there.

    Keywords come from the masks' own notes, which also makes up for a run that was killed before it got here.
    """
    with lock(folder, MANIFEST):
        check_manifest(folder)
        current = {as_cell(image): Entry(*map(as_cell, entry)) for image, entry in entries.items()}
        rows = _rows_to_keep(_read_rows(folder / MANIFEST) or [], current)
        for image, entry in current.items():
            rows[image, entry.mask] = [[image, entry.mask, "", "", "", entry.error, ""]]
        notes, listed = _mask_notes(folder), {mask for _, mask in rows}
        for mask, note in notes.items():
            if mask not in listed:
                rows[as_cell(source_of(folder / note["mask"], note)), mask] = []
        for image, mask in rows:
            if mask in notes:
                rows[image, mask] = _keyword_rows(image, mask, notes[mask])
        text = io.StringIO()
        csv.writer(text).writerows([_COLUMNS, *(row for group in rows.values() for row in group)])
        with replacing(folder / MANIFEST) as file:
            file.write(text.getvalue().encode("utf-8-sig"))


def source_of(output: Path, note: Mapping[str, Any]) -> str:
    """Where an output's image was when it was labelled."""
    return os.path.normpath(output.parent / note["source"])


def without_outputs(paths: list[Path], is_wanted: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """Leave out masks and overlays of earlier runs. An editor may drop a mask's note, so manifests count too.

    A file whose name the user chose, as with `write_mask`, stays if it ``is_wanted``.
    """
    listed = {
        as_cell(folder / row[1].removeprefix("'"))
        for folder in {parent for path in paths for parent in path.parents}
        for row in _read_rows(folder / MANIFEST) or []
    }

    def is_output(path: Path) -> bool:
        if as_cell(path) in listed:
            return True
        note = read_note(path)
        return note is not None and not ("command" in note and is_wanted(path))

    return [path for path in paths if not (path.name.lower().endswith(_OUTPUT_SUFFIXES) and is_output(path))]


def text_of_cell(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _rows_to_keep(earlier: list[list[str]], current: Mapping[str, Entry]) -> dict[tuple[str, str], list[list[str]]]:
    """By image and mask. Old errors go when the image is tried again, and old places when it has moved."""
    current_masks = {entry.mask for entry in current.values() if entry.mask}
    kept = defaultdict(list)
    for row in earlier:
        image, mask = row[:2]
        is_old_error = not mask and image in current
        has_moved = mask in current_masks and image not in current and not Path(image).exists()
        if not (is_old_error or has_moved):
            kept[image, mask].append(row)
    return kept


def _mask_notes(folder: Path) -> dict[str, dict[str, Any]]:
    """The notes of the masks that were written into this folder, and not into one below it."""
    notes = {path.relative_to(folder).as_posix(): read_note(path) for path in find_files(folder, _OUTPUT_SUFFIXES)}
    return {as_cell(name): note for name, note in notes.items() if note and note.get("mask") == name}


def _keyword_rows(image: str, mask: str, note: Mapping[str, Any]) -> list[list[str]]:
    shares, confidences = note["keywords"] or {"": ""}, note.get("confidence", {})
    category = as_cell(note.get("category", ""))
    return [
        [image, mask, category, as_cell(word), str(shares[word]), "", str(confidences.get(word, ""))] for word in shares
    ]


def _read_rows(path: Path) -> list[list[str]] | None:
    """None unless the file is a manifest."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.reader(file)
            if next(rows, None) not in (_COLUMNS, _COLUMNS[:-1]):  # version 0.1.0 had no confidence
                return None
            return [row + [""] * (len(_COLUMNS) - len(row)) for row in rows if len(row) > 1]
    except (OSError, csv.Error):
        return None


def as_cell(value: object) -> str:
    """Text that UTF-8 can hold, and that a spreadsheet will not take for a formula."""
    text = str(value).encode(errors="backslashreplace").decode()
    return "'" + text if isinstance(value, str) and text.startswith(_FORMULA_STARTS) else text
