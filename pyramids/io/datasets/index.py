"""Finding a data set's images by the names that masks, lists and tables call them."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from pyramids.io.datasets.layouts import Part, stem_of, without_image_affix
from pyramids.io.images.reader import IMAGE_SUFFIXES


class Index:
    """Images by their path, with or without the extension, and failing that by file name."""

    def __init__(self, parts: list[Part], top: Path | None = None, copies: Mapping[Path, Path] | None = None) -> None:
        self.copies = copies or {}
        self.by_path: dict[str, dict[Path, None]] = defaultdict(dict)
        self.by_file: dict[str, dict[Path, None]] = defaultdict(dict)
        self.by_bare_path: dict[str, dict[Path, None]] = defaultdict(dict)
        for part in parts:
            for image in part.images:
                inner = image.relative_to(part.image_folder)
                for path in (inner, Path(part.split or "", inner), image.relative_to(top) if top else inner):
                    stem = plain_name(stem_of(path))
                    self.by_bare_path[without_image_affix(stem)][image] = None
                    for name in (plain_name(path), plain_name(path.with_suffix("")), stem):
                        self.by_path[name][image] = None
                        self.by_file[name.rpartition("/")[2]][image] = None

    def find(self, name: str) -> list[Path]:
        names = [name, name.rpartition(".")[0]] if name.endswith(IMAGE_SUFFIXES) else [name]
        options = [self.by_path.get(each) for each in names]
        # A list may spell a path from further up, as ./images/x/a.png or /data/images/x/a.png.
        tails = [each.split("/", cut)[-1] for each in names for cut in range(1, each.count("/"))]
        options += [self.by_path.get(tail) for tail in tails]
        options += [self.by_file.get(each.rpartition("/")[2]) for each in names]
        options += [self.by_bare_path.get(each) for each in names]
        found = next((list(option) for option in options if option), [])
        return list(dict.fromkeys(self.copies.get(image, image) for image in found))


def plain_name(path: object) -> str:
    """The form in which names are compared."""
    return unicodedata.normalize("NFC", str(path)).replace("\\", "/").lower()
