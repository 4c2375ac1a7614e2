"""The images among some files and folders, and the names of their outputs."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path, PurePath

from pyramids.io.folders import find_files, without_suffix
from pyramids.io.manifest import without_outputs


def list_images(sources: Iterable[str | PathLike[str]], *, outside: Sequence[Path] = ()) -> list[tuple[str, str]]:
    """Each image with the name of its outputs. Those in the ``outside`` folders are passed over."""
    roots = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100 - links keep their own names
    files = [path for root in roots for path in (find_files(root) if root.is_dir() else [root])]
    wanted = [path for path in dict.fromkeys(files) if not any(map(path.is_relative_to, outside))]
    images = without_outputs(wanted)
    if not images:
        raise ValueError(
            f"There are no images{', only earlier outputs,' * bool(files)} in {', '.join(map(str, roots))}."
        )
    outputs = set(files) - set(images)  # a shell pattern may match these too, which must not change the names
    folders = [root if root.is_dir() else root.parent for root in roots if root not in outputs]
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
