"""Annotate a collection of files. A run can be stopped at any point and resumed, and loses nothing."""

import csv
import hashlib
import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from graphmodels.interop.atomic import replacing
from pyramids.annotators.saving import fingerprint
from pyramids.io.datasets import find_files
from pyramids.io.outputs import mask_suffix, read_note, write_mask, write_overlay
from pyramids.jobs import map_items

MANIFEST = "manifest.csv"
_COLUMNS = ["image", "mask", "category", "keyword", "share", "error"]


@dataclass
class Report:
    """How a run went.

    Attributes:
        annotated: The number of images labelled in this run.
        resumed: The number that the same model had labelled before.
        failed: What went wrong with each of the others.
    """

    annotated: int = 0
    resumed: int = 0
    failed: dict[str, str] = field(default_factory=dict)


class _Run(NamedTuple):
    model: Any
    fingerprint: str
    folder: Path
    overlays: bool


def annotate_files(
    model: Any, sources: Iterable[str | PathLike[str]], folder: str | PathLike[str], *, overlays: bool = True
) -> Report:
    """Write a mask and an overlay for each image, and ``manifest.csv`` with the keywords of all.

    Images that this model has already labelled are passed over. A file that was not written by this
    function is never replaced. The model's ``n_jobs`` and ``verbose`` apply, and so does `cluster`.

    Args:
        model: Any fitted annotator.
        sources: Image files, and folders to search at any depth.
        folder: Where the outputs go.
        overlays: Whether to draw them.
    """
    model._check_fitted()
    folder = Path(folder).resolve()
    items = _plan([sources] if isinstance(sources, str | PathLike) else sources, folder)
    earlier = _earlier_rows(folder / MANIFEST, {_as_text(image) for image, _ in items})
    run, report = _Run(model, fingerprint(model), folder, overlays), Report()
    outcomes = map_items(_annotate_file, run, items, n_jobs=model.n_jobs, title="annotating" if model.verbose else None)
    with replacing(folder / MANIFEST) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="")
        table = csv.writer(text)
        table.writerows([_COLUMNS, *earlier])
        for (image, _), (note, is_new) in zip(items, outcomes):
            if "error" in note:
                report.failed[image] = note["error"]
            report.annotated += is_new
            report.resumed += not is_new and "error" not in note
            for keyword, share in (note.get("keywords") or {"": ""}).items():
                cells = (
                    image,
                    note.get("mask", ""),
                    note.get("category", ""),
                    keyword,
                    share,
                    note.get("error", ""),
                )
                table.writerow(map(_as_text, cells))
        text.detach()
    return report


def _plan(sources: Iterable[str | PathLike[str]], folder: Path) -> list[tuple[str, str]]:
    """Each image with the name of its outputs: its path below the folder that all the sources share."""
    roots = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100 - links keep their own names
    found: dict[Path, None] = {}
    for root in roots:
        inside = find_files(root) if root.is_dir() else [root]
        if root.is_dir() and (folder.is_relative_to(root.resolve()) or root.resolve().is_relative_to(folder)):
            inside = [path for path in inside if read_note(path) is None]  # not our own earlier outputs
        found |= dict.fromkeys(inside)
    if not found:
        raise ValueError(f"There are no images in {', '.join(map(str, roots))}.")
    shared = os.path.commonpath([root if root.is_dir() else root.parent for root in roots])
    names = [path.relative_to(shared).with_suffix("").as_posix() for path in found]
    counts = Counter(name.casefold() for name in names)
    names = [name + path.suffix if counts[name.casefold()] > 1 else name for name, path in zip(names, found)]
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):  # what still collides differs only in case
        seen[name.casefold()] += 1
        names[place] = name if seen[name.casefold()] == 1 else f"{name}~{seen[name.casefold()]}"
    return list(zip(map(str, found), names))


def _annotate_file(run: _Run, item: tuple[str, str]) -> tuple[dict[str, Any], bool]:
    """The image's note, and whether it was labelled just now."""
    source, name = item
    model, legend = run.model, run.model._output_legend
    mask = run.folder / (name + mask_suffix(legend, model._n_axes))
    overlay = run.folder / "overlays" / f"{name}.png" if run.overlays and model._n_axes == 2 else None
    try:
        with Path(source).open("rb") as file:
            identity = {"model": run.fingerprint, "image": hashlib.file_digest(file, "sha256").hexdigest()}
        notes = [_replaceable(path, source, identity["image"]) for path in (mask, overlay) if path]
        if all(note and identity.items() <= note.items() for note in notes):
            return notes[0] or {}, False
        picture, indices, facts = model._label_file(source)
        facts["keywords"] = {keyword: round(share, 6) for keyword, share in facts["keywords"].items()}
        place = os.path.relpath(source, mask.parent)
        note = identity | facts | {"source": place, "mask": mask.relative_to(run.folder).as_posix()}
        if overlay:
            drawn = identity | {"source": os.path.relpath(source, overlay.parent)}
            write_overlay(overlay, picture, indices, legend, drawn)
        write_mask(mask, indices, legend, note)
    except (ValueError, OSError, MemoryError) as error:
        return {"error": str(error) or "out of memory"}, False
    return note, True


def _replaceable(path: Path, source: str, digest: str) -> dict[str, Any] | None:
    """The note in an existing output. Raises if the file is not ours to replace."""
    if not path.exists():
        return None
    if (note := read_note(path)) is None or path.samefile(source):
        raise FileExistsError(f"{path} exists and is not an earlier output. Choose another output folder.")
    other = path.parent / note["source"]
    if note["image"] != digest and other.exists() and not other.samefile(source):
        raise FileExistsError(f"{path} belongs to {other.resolve()}. Choose another output folder.")
    return note


def _earlier_rows(path: Path, replaced: set[str]) -> Iterator[list[str]]:
    """The rows of an existing manifest about images that this run does not cover."""
    if not path.exists():
        return iter(())
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(file)
        if next(rows, None) != _COLUMNS:
            raise FileExistsError(f"{path} exists and is not an earlier manifest. Choose another output folder.")
        return iter([row for row in rows if row and row[0] not in replaced])


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking a name for a formula."""
    return "'" + cell if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
