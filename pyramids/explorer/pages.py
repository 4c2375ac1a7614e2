"""The images that are open for painting, and the strokes on each."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphmodels.arrays import Array
from pyramids.annotators.examples import is_path, pair_up, stored_of
from pyramids.io.collection import list_images
from pyramids.io.origin import Origin


@dataclass(eq=False)
class Page:
    """One image.

    Attributes:
        name: Of its outputs. An array is named by its content, so that its strokes find it again.
        source: A path or an array.
        strokes: For each pixel, 1 more than its class's index, or 0. None until the image is painted on.
        revision: Counts the changes to the strokes.
    """

    name: str
    source: Any
    strokes: Array | None = None
    revision: int = 0

    @functools.cached_property
    def origin(self) -> Origin:
        return Origin.of(self.source)

    @property
    def is_painted(self) -> bool:
        return self.strokes is not None and bool(self.strokes.any())


def list_pages(image: Any, images: Any, outside: Sequence[Path]) -> list[Page]:
    """From one image, or from a folder or a list. Files in the ``outside`` folders are passed over."""
    if (image is None) == (images is None):
        raise ValueError("Give one image as image=, or a folder or a list of images as images=.")
    sources = [image] if images is None else [images] if is_path(images) else [each.image for each in pair_up(images)]
    paths = [source for source in sources if is_path(source)]
    if missing := [str(path) for path in paths if not Path(path).expanduser().exists()]:
        raise FileNotFoundError(f"There is no file or folder {', '.join(missing)}.")
    pages = [Page(name, path) for path, name in list_images(paths, outside=outside)] if paths else []
    arrays = (stored_of(source).picture() for source in sources if not is_path(source))
    by_name = {f"image-{Origin.of(array).digest[:8]}": array for array in arrays}
    return pages + [Page(name, array) for name, array in by_name.items()]
