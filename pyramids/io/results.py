"""A folder of masks and of what goes with them, in which nothing is replaced but an image's own unedited output."""

import hashlib
import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from graphmodels.arrays import Array
from graphmodels.storage import check_writable, replacing
from pyramids.io.folders import without_suffix
from pyramids.io.images.blocks import Blocks, Crop, Raster, each_block
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.reader import read_geometry, read_stored
from pyramids.io.images.writer import Note, read_note, suffix_for
from pyramids.io.manifest import Entry, lock
from pyramids.io.masks.legend import Legend
from pyramids.io.masks.reader import read_stored_mask
from pyramids.io.origin import Origin, file_digest
from pyramids.io.outputs import mask_suffix, mask_values, write_classes, write_overlay
from pyramids.io.products import EARLIER, KINDS, OVERLAYS, Outcome, Products

LabelImage = Callable[[bool], Outcome]  # from whether probabilities are wanted

log = logging.getLogger("pyramids")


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


@dataclass(frozen=True)
class Results:
    """Where the outputs go.

    Attributes:
        folder: An absolute path.
        legend: The classes of the masks.
        n_axes: 2 for images and 3 for volumes.
        overlays: Whether to draw them.
        products: What else to write.
    """

    folder: Path
    legend: Legend
    n_axes: int
    overlays: bool
    products: Products = field(default_factory=Products)

    def mask_name(self, name: str, geometry: Geometry | None, in_blocks: bool = False) -> str:
        return name + (suffix_for(geometry) or (".tif" if in_blocks else mask_suffix(self.legend, self.n_axes)))

    def update(
        self, image: str | Array, name: str, maker: str, label: LabelImage, in_blocks: bool = False
    ) -> tuple[Entry, bool]:
        """Write an image's outputs, unless the model whose fingerprint is ``maker`` has done so.

        Returns:
            What became of the image, and whether it was labelled just now.
        """
        try:
            geometry = read_geometry(image) if isinstance(image, str) else None
            self.products.check(geometry)
            mask_name = self.mask_name(name, geometry, in_blocks)
            with lock(self.folder, name):
                return Entry(mask_name), self._write(Origin.of(image), geometry, name, mask_name, maker, label)
        except (ValueError, OSError, MemoryError) as error:
            return Entry(error=str(error) or "out of memory"), False

    def _write(
        self, origin: Origin, geometry: Geometry | None, name: str, mask_name: str, maker: str, label: LabelImage
    ) -> bool:
        """Write whichever outputs are missing or out of date. False if none is."""
        mask, identity = self.folder / mask_name, {"model": maker, "image": origin.digest}
        overlay = self._path(OVERLAYS, name, geometry) if self.overlays and self.n_axes == 2 else None
        notes = {path: _own_note(path, origin) for path in (mask, overlay) if path}
        due = [path for path, note in notes.items() if not identity.items() <= note.items()]
        # A table cannot hold a note, so the mask's note has the recipe and the digest of each product.
        made = dict(notes[mask].get("products", {}))
        source = f"{maker} {origin.digest} "
        recipes = {kind: source + recipe for kind, recipe in self.products.recipes().items()}
        paths = {kind: self._path(kind, name, geometry) for kind in recipes}
        kinds = [kind for kind in recipes if made.get(kind, [None])[0] != recipes[kind] or not paths[kind].exists()]
        due += [mask] if kinds and mask not in due else []
        if not due:
            return False
        for path in [*due, *(paths[kind] for kind in kinds)]:
            check_writable(path)
        if mask in due:
            _refuse_if_edited(mask, notes[mask])

        outcome = label("probabilities" in kinds)
        if overlay and overlay in due:
            write_overlay(overlay, outcome.picture, outcome.indices, self.legend, identity | origin.note_for(overlay))
        writers = self.products.writers(kinds, outcome, self.legend, geometry, self.n_axes, origin.path)
        for kind, write in writers.items():
            made[kind] = recipes[kind], _replace_product(paths[kind], write, made.get(kind, [None, None])[1])
        if mask in due:
            values = mask_values(outcome.indices, self.legend)
            pixels, facts = _pixel_digest(values), outcome.summary(self.legend) | (outcome.facts or {})
            _refuse_if_edited(mask, notes[mask])  # again, since labelling can take minutes
            if notes[mask] and (notes[mask]["image"] != origin.digest or "pixels" not in notes[mask]):
                _keep_copy(self.folder, mask_name, notes[mask], pixels)
            for kind in [kind for kind in made if kind in KINDS and not made[kind][0].startswith(source)]:
                if self._set_aside(self._path(kind, name, geometry), made[kind][1]):
                    del made[kind]
            if notes[mask] and not overlay and (drawn := self._path(OVERLAYS, name, geometry)).exists():
                if (noted := read_note(drawn)) and not identity.items() <= noted.items():
                    self._set_aside(drawn, file_digest(drawn))
            note = identity | facts | origin.note_for(mask) | {"mask": mask_name, "pixels": pixels, "products": made}
            write_classes(
                mask, outcome.indices, self.legend, note | {"in blocks": isinstance(values, Blocks)}, geometry
            )
        return True

    def _path(self, kind: str, name: str, geometry: Geometry | None) -> Path:
        return self.folder / kind / (name + self.products.suffix(kind, geometry))

    def _set_aside(self, product: Path, digest: str) -> bool:
        """Move an output of an earlier mask into ``earlier/``, unless it is edited. Returns whether it is gone."""
        if not product.exists():
            return True
        if file_digest(product) != digest:
            log.warning("%s is of an earlier mask. It has been edited, so it is kept.", product)
            return False
        place = _earlier(self.folder, product.relative_to(self.folder), digest)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(product, place)
        log.info("%s is of an earlier mask, and is now %s.", product, place)
        return True


def _earlier(folder: Path, name: Path, digest: str) -> Path:
    """Where an output goes in ``earlier/``, under a name that its content decides."""
    stem = without_suffix(name).name
    return (folder / EARLIER / name).with_name(f"{stem}.{digest[:12]}{name.name.removeprefix(stem)}")


def _replace_product(path: Path, write: Callable[[Path], None], known_digest: str | None) -> str:
    """Write a file unless another is in its place, and return its digest."""
    if not path.exists() or file_digest(path) == known_digest:
        write(path)
        return file_digest(path)
    draft = path.with_name(f".{path.name}")  # a run that was stopped may have written the very same
    try:
        write(draft)
        if (digest := file_digest(draft)) != file_digest(path):
            raise FileExistsError(
                f"{path} is not an unedited earlier output, so it is kept. Delete it, or choose another output folder."
            )
    finally:
        draft.unlink(missing_ok=True)
    return digest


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
    if "pixels" in note:
        is_intact = _pixel_digest(_stored_values(mask, note)) == note["pixels"]
    else:  # the first release noted only each keyword's share
        values = read_stored_mask(mask)
        codes = values @ [1 << 16, 1 << 8, 1] if values.ndim == 3 and values.shape[-1] == 3 else values
        shares = np.unique(codes, return_counts=True)[1] / codes.size
        is_intact = all(np.abs(shares - share).min() < 1e-6 for share in note.get("keywords", {}).values())
    if not is_intact:
        raise FileExistsError(f"{mask} has been edited, so it is kept. Delete it, or choose another output folder.")


def _keep_copy(folder: Path, mask_name: str, note: Note, new_pixels: str) -> None:
    """Copy a mask that may be the only one of its image into ``earlier/``."""
    mask = folder / mask_name
    if (pixels := _pixel_digest(_stored_values(mask, note))) != new_pixels:
        with replacing(_earlier(folder, Path(mask_name), pixels)) as file, mask.open("rb") as original:
            shutil.copyfileobj(original, file)


def _stored_values(mask: Path, note: Note) -> Raster:
    if not note.get("in blocks"):
        return read_stored_mask(mask)
    return Blocks(read_geometry(mask).shape, lambda window: read_stored(Crop(mask, window)).values)


def _pixel_digest(mask: Raster) -> str:
    """The same for any type of integer that holds the values."""
    digest = hashlib.sha256()
    for block in each_block(mask):
        for row in block:
            digest.update(row.astype("<i8").tobytes())
    return digest.hexdigest()
