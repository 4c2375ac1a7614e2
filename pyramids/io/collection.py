"""The images among some files and folders, and the names of their outputs."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path, PurePath

from pyramids.io.folders import find_files, without_suffix
from pyramids.io.images.reader import IMAGE_SUFFIXES
from pyramids.io.manifest import without_outputs

log = logging.getLogger("pyramids")


def find_images(sources: Sequence[Path], outside: Sequence[Path] = ()) -> list[Path]:
    """The files, and the images in the folders, but not earlier outputs or what is in the ``outside`` folders."""
    missing = [path for path in sources if not path.exists()]
    # One image that is gone fails alone, and lets the others be labelled.
    if missing and (len(missing) == len(sources) or not all(p.name.lower().endswith(IMAGE_SUFFIXES) for p in missing)):
        raise FileNotFoundError(f"There is no file or folder {', '.join(map(str, missing))}.")
    files = [path for source in sources for path in (find_files(source) if source.is_dir() else [source])]
    wanted, named = [path for path in dict.fromkeys(files) if not any(map(path.is_relative_to, outside))], set(sources)
    images = without_outputs(wanted, named.__contains__)
    if not images:
        raise ValueError(
            f"There are no images{', only earlier outputs,' * bool(files)} in {', '.join(map(str, sources))}."
        )
    if passed_over := sorted(named.intersection(wanted) - set(images)):
        log.warning("Earlier outputs are passed over: %d, such as %s.", len(passed_over), passed_over[0])
    return images


def list_images(sources: Iterable[str | PathLike[str]], *, outside: Sequence[Path] = ()) -> list[tuple[str, str]]:
    """Each image of `find_images`, by its absolute path, with the name of its outputs."""
    roots = [Path(os.path.abspath(Path(each).expanduser())) for each in sources]  # noqa: PTH100 - links keep their names
    images = find_images(roots, outside)
    kept = set(images)  # a shell pattern may match outputs too, which must not change the names
    folders = [root.parent if root in kept else root for root in roots if root in kept or root.is_dir()]
    return list(zip(map(str, images), _output_names(images, folders)))


def _output_names(images: Sequence[PurePath], folders: Sequence[PurePath]) -> list[str]:
    """Each image's path below what the folders share. Folders on different drives share nothing."""
    shared = os.path.commonprefix([folder.parts for folder in folders])  # noqa: RUF071 - of whole parts
    names = []
    for image in images:
        drive = "".join(filter(str.isalnum, image.drive)) if not shared else ""
        names.append(PurePath(drive, *without_suffix(image).parts[max(1, len(shared)) :]).as_posix())
    counts = Counter(name.casefold() for name in names)
    names = [
        name + image.name.removeprefix(without_suffix(image).name) if counts[name.casefold()] > 1 else name
        for name, image in zip(names, images)
    ]
    seen: Counter[str] = Counter()
    for place, name in enumerate(names):  # what still collides differs only in case
        seen[name.casefold()] += 1
        names[place] = name if seen[name.casefold()] == 1 else f"{name}~{seen[name.casefold()]}"
    return names
