"""What ties an output to its image."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from graphmodels.arrays import Array
from pyramids.io.images.writer import Note
from pyramids.io.manifest import source_of


class Origin(NamedTuple):
    """What tells an image again: its file, or None for an array; and the digest of its bytes."""

    path: str | None
    digest: str

    @classmethod
    def of(cls, image: str | Array) -> "Origin":
        if isinstance(image, str):
            return cls(image, file_digest(Path(image)))
        return cls(None, hashlib.sha256(f"{image.shape}".encode() + image.tobytes()).hexdigest())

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


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
