"""A folder of masks and overlays, in which nothing is replaced but an image's own unedited output."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Ints
from graphmodels.storage import check_writable, replacing
from pyramids.io.manifest import Entry, lock, source_of
from pyramids.io.masks.legend import Legend
from pyramids.io.masks.reader import read_mask
from pyramids.io.outputs import as_written, mask_suffix, read_note, write_classes, write_overlay

Note = dict[str, Any]
Labeller = Callable[[], tuple[Array, Ints, Note]]  # gives the picture, its class indices, and its keywords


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

    def count(self, image: str, entry: Entry, is_new: bool) -> None:
        """Add what `Results.update` returned for an image."""
        if entry.error:
            self.failed[image] = entry.error
        elif is_new:
            self.annotated += 1
        else:
            self.resumed += 1


class Origin(NamedTuple):
    """What tells an image again: its file, or None for an array; and the digest of its bytes."""

    path: str | None
    digest: str

    @classmethod
    def of(cls, image: str | Array) -> "Origin":
        if not isinstance(image, str):
            return cls(None, hashlib.sha256(f"{image.shape}".encode() + image.tobytes()).hexdigest())
        with Path(image).open("rb") as file:
            return cls(image, hashlib.file_digest(file, "sha256").hexdigest())

    def note_for(self, output: Path) -> Note:
        """The source is relative to the output, so that the two can move together."""
        try:
            source = os.path.relpath(self.path, output.parent) if self.path else "array"
        except ValueError:  # there is no such path between drives
            source = str(self.path)
        return {"image": self.digest, "source": source}

    def check_owns(self, output: Path, note: Note) -> None:
        """Raise if an output's note is of another image."""
        owner = Path(source_of(output, note))
        if note["image"] != self.digest and not (self.path and owner.exists() and owner.samefile(self.path)):
            raise FileExistsError(f"{output} belongs to another image, {owner}. Choose another output folder.")


@dataclass(frozen=True)
class Results:
    """Where the outputs go.

    Attributes:
        folder: An absolute path.
        legend: The classes of the masks.
        n_axes: 2 for images and 3 for volumes.
        overlays: Whether to draw them.
    """

    folder: Path
    legend: Legend
    n_axes: int
    overlays: bool

    def update(self, image: str | Array, name: str, maker: str, label: Labeller) -> tuple[Entry, bool]:
        """Write an image's outputs, unless the model whose fingerprint is ``maker`` has done so.

        Returns:
            What became of the image, and whether it was labelled just now.
        """
        mask_name = name + mask_suffix(self.legend, self.n_axes)
        overlay = self.folder / "overlays" / f"{name}.png" if self.overlays and self.n_axes == 2 else None
        try:
            with lock(self.folder, name):
                return Entry(mask_name), self._write(Origin.of(image), mask_name, overlay, maker, label)
        except (ValueError, OSError, MemoryError) as error:
            return Entry(error=str(error) or "out of memory"), False

    def _write(self, origin: Origin, mask_name: str, overlay: Path | None, maker: str, label: Labeller) -> bool:
        """Write whichever of the mask and the overlay is missing or out of date. False if neither is."""
        mask, identity = self.folder / mask_name, {"model": maker, "image": origin.digest}
        notes = {path: _own_note(path, origin) for path in (mask, overlay) if path}
        due = [path for path, note in notes.items() if not identity.items() <= note.items()]
        if not due:
            return False
        for path in due:
            check_writable(path)
        if mask in due:
            _refuse_if_edited(mask, notes[mask])
        picture, indices, facts = label()
        if overlay and overlay in due:
            write_overlay(overlay, picture, indices, self.legend, identity | origin.note_for(overlay))
        if mask in due:
            facts["keywords"] = {keyword: round(share, 6) for keyword, share in facts["keywords"].items()}
            pixels = _pixel_digest(as_written(indices, self.legend)[0])
            _refuse_if_edited(mask, notes[mask])  # again, since labelling can take minutes
            if notes[mask] and (notes[mask]["image"] != origin.digest or "pixels" not in notes[mask]):
                _keep_copy(self.folder, mask_name, pixels)
            note = identity | facts | origin.note_for(mask) | {"mask": mask_name, "pixels": pixels}
            write_classes(mask, indices, self.legend, note)
        return True


def _own_note(output: Path, origin: Origin) -> Note:
    """The note in an output, or an empty one if there is no such file. Raises unless it is this image's."""
    if not output.exists():
        return {}
    note = read_note(output)
    if not note or not {"model", "image", "source"} <= note.keys() or (origin.path and output.samefile(origin.path)):
        raise FileExistsError(f"{output} exists and is not an unedited earlier output. Choose another output folder.")
    origin.check_owns(output, note)
    return note


def _refuse_if_edited(mask: Path, note: Note) -> None:
    """Some editors keep a file's note, so the pixels decide."""
    if not note:
        return
    values = read_mask(mask)
    if "pixels" in note:
        is_intact = _pixel_digest(values) == note["pixels"]
    else:  # the first release noted only each keyword's share
        codes = values @ [1 << 16, 1 << 8, 1] if values.ndim == 3 and values.shape[-1] == 3 else values
        shares = np.unique(codes, return_counts=True)[1] / codes.size
        is_intact = all(np.abs(shares - share).min() < 1e-6 for share in note.get("keywords", {}).values())
    if not is_intact:
        raise FileExistsError(f"{mask} has been edited, so it is kept. Delete it, or choose another output folder.")


def _keep_copy(folder: Path, mask_name: str, new_pixels: str) -> None:
    """Copy a mask that may be the only one of its image into ``earlier/``, under a name that its content decides."""
    mask = folder / mask_name
    if (pixels := _pixel_digest(read_mask(mask))) != new_pixels:
        with replacing((folder / "earlier" / mask_name).with_stem(f"{mask.stem}.{pixels[:12]}")) as file:
            file.write(mask.read_bytes())


def _pixel_digest(mask: Array) -> str:
    """The same for any type of integer that holds the values."""
    digest = hashlib.sha256()
    for row in mask:
        digest.update(row.astype("<i8").tobytes())
    return digest.hexdigest()
