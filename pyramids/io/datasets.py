"""Find a data set's images, masks, class names and splits. No pixel is read here."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from pyramids.io.images import IMAGE_SUFFIXES
from pyramids.io.legend import Names
from pyramids.io.lists import read_classes, read_lines

_IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
_MASK_FOLDERS = ("labels", "masks", "groundtruth", "segmentationclass", "annotations", "label", "mask", "gt")
_CLASS_FILES = (
    "classes.txt",
    "legend.txt",
    "labelmap.txt",
    "class_names.txt",
    "class_dict.csv",
    "clickme.html",
)
_MASK_ENDING = re.compile(r"[._ -](gt|masks?|labels?|labelids|regions|seg|segmentation|annotation|l)$")
_STANFORD = ("sky", "tree", "road", "grass", "water", "building", "mountain", "foreground")


@dataclass(frozen=True)
class Dataset:
    """Paths, ready for ``fit`` and ``score``, which read them one at a time.

    Attributes:
        images: The image files.
        masks: Each image's mask, or None if the set has no masks.
        categories: Each image's first sub-folder, or None unless all images are in one.
        class_names: From the class list, or None.
        problems: Unpaired files and unknown names, if the set was read with ``strict=False``.
    """

    images: list[Path]
    masks: list[Path] | None
    categories: list[str] | None
    class_names: Names
    problems: list[str]

    def __len__(self) -> int:
        return len(self.images)


def read_dataset(folder: str | PathLike[str], split: str | None = None, *, strict: bool = True) -> Dataset:
    """Pair a folder's images with its masks. The layouts are in docs/files.md.

    Args:
        folder: The data set.
        split: The name of a list such as ``train.txt``, its path, or the name of a sub-folder.
        strict: Raise one error that lists every unpaired file. If False, they go into ``problems``.
    """
    top = _descend(Path(folder))
    listing = _split_list(top, split) if split else None
    root = (None if listing or not split else _child(top, split.lower())) or top
    image_folder, mask_folder = _child(root, *_IMAGE_FOLDERS) or root, _child(root, *_MASK_FOLDERS)
    if split and not listing and root == top:
        if not (inner := _child(image_folder, split.lower())):
            raise ValueError(f"{top} has neither a list {split}.txt nor a sub-folder {split}.")
        image_folder, mask_folder = inner, mask_folder and (_child(mask_folder, split.lower()) or mask_folder)
    images = [path for path in find_files(image_folder) if not (mask_folder and mask_folder in path.parents)]
    masks = find_files(mask_folder, (*IMAGE_SUFFIXES, ".regions.txt")) if mask_folder else []
    if not images:
        raise ValueError(f"{image_folder} holds no images.")

    problems: list[str] = []
    by_name = _Index(images, image_folder)
    masks_of = defaultdict(list)
    for mask in masks:
        assert mask_folder is not None
        name = _name(mask.relative_to(mask_folder).with_suffix(""))
        owners = by_name.find(name) or by_name.find(_MASK_ENDING.sub("", name))
        if len(owners) > 1 or not (owners or listing):
            problems.append(f"{mask} fits {len(owners) or 'no'} images")
        for owner in owners[:1]:
            masks_of[owner].append(mask)
    if listing:
        found = {line: by_name.find(_name(line)) for line in read_lines(listing)}
        problems += [
            f"{listing} names {line!r}, which fits {len(f) or 'no'} images" for line, f in found.items() if len(f) != 1
        ]
        images = list(dict.fromkeys(each[0] for each in found.values() if len(each) == 1))
    elif mask_folder and mask_folder.name.lower() == "segmentationclass":  # VOC labels only some of its images
        images = [image for image in images if image in masks_of]
    if mask_folder:
        problems += [
            f"{image} has {len(masks_of[image]) or 'no'} masks" for image in images if len(masks_of[image]) != 1
        ]
        images = [image for image in images if len(masks_of[image]) == 1]
    if strict or not images:
        report(problems if problems or images else [f"{listing} names no image"])

    class_file = _child(root, *_CLASS_FILES) or _child(top, *_CLASS_FILES)
    stanford = any(mask.name.endswith(".regions.txt") for mask in masks)
    parts = [image.relative_to(image_folder).parts for image in images]
    return Dataset(
        images,
        [masks_of[image][0] for image in images] if mask_folder else None,
        [each[0] for each in parts] if all(len(each) > 1 for each in parts) else None,
        read_classes(class_file) if class_file else _STANFORD if stanford else None,
        problems,
    )


def report(problems: list[str]) -> None:
    """Raise one error that lists every problem, if there are any."""
    if problems:
        heading = f"The data has {len(problems)} problem{'s' * (len(problems) > 1)}:"
        raise ValueError("\n  ".join([heading, *problems]))


def find_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """The matching files at any depth, sorted. Hidden files and folders are passed over."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if _is_visible(name)]
        found += [Path(parent, name) for name in files if _is_visible(name) and name.lower().endswith(suffixes)]
    return sorted(found)


class _Index:
    """Images by their path within a folder, with or without the extension, and failing that by file name."""

    def __init__(self, images: list[Path], folder: Path) -> None:
        self.by_path: dict[str, list[Path]] = defaultdict(list)
        self.by_file: dict[str, list[Path]] = defaultdict(list)
        for image in images:
            for name in (_name(image.relative_to(folder)), _name(image.relative_to(folder).with_suffix(""))):
                self.by_path[name].append(image)
                self.by_file[name.rpartition("/")[2]].append(image)

    def find(self, name: str) -> list[Path]:
        names = [name, name.rpartition(".")[0]] if name.endswith(IMAGE_SUFFIXES) else [name]
        options = [self.by_path.get(each) for each in names] + [
            self.by_file.get(each.rpartition("/")[2]) for each in names
        ]
        return next((option for option in options if option), [])


def _name(path: object) -> str:
    return unicodedata.normalize("NFC", str(path)).replace("\\", "/").lower()


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX", "@eaDir"))


def _child(folder: Path, *names: str) -> Path | None:
    children = {child.name.lower(): child for child in folder.iterdir()}
    return next((children[name] for name in names if name in children), None)


def _descend(folder: Path) -> Path:
    """Step into the single folder that an archive unpacks to, if the data set is there."""
    inner = folder
    while not _child(inner, *_IMAGE_FOLDERS):
        children = [child for child in inner.iterdir() if child.is_dir() and _is_visible(child.name)]
        if len(children) != 1 or children[0].name.lower() in ("train", "val", "test"):
            return folder
        inner = children[0]
    return inner


def _split_list(root: Path, split: str) -> Path | None:
    places = (
        root / f"{split}.txt",
        root / split,
        root / "ImageSets" / "Segmentation" / f"{split}.txt",
        Path(split),
    )
    return next((place for place in places if place.is_file()), None) or _child(root, f"{split.lower()}.txt")
