"""Pair a data set's images with their masks, strokes or keywords, and find its class names and splits."""

import dataclasses
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pyramids.io.datasets.index import Index, plain_name
from pyramids.io.datasets.keywords import TABLES, first_copies, read_keyword_table
from pyramids.io.datasets.layouts import (
    EXPECTED,
    Part,
    categories_of,
    find_parts,
    find_top,
    is_split_named,
    stem_of,
    with_strokes,
    without_mask_affix,
)
from pyramids.io.datasets.lists import read_classes, read_lines
from pyramids.io.datasets.polygons import checked_polygons, find_polygons
from pyramids.io.datasets.published import published_classes
from pyramids.io.folders import child, find_files
from pyramids.io.images.reader import IMAGE_SUFFIXES
from pyramids.io.masks.legend import Names
from pyramids.io.masks.reader import read_stored_mask
from pyramids.io.polygons.source import JSON_SUFFIXES, Polygons, document_of, kind_of

_CLASS_FILES = ("classes.txt", "legend.txt", "labelmap.txt", "class_names.txt", "class_dict.csv", "clickme.html")
# In a set without masks, files of these names are about whole images.
_MASK_CLASS_FILES = ("classes.csv", "_classes.csv", "label_colors.txt", "labels.txt", "label_descriptions.txt")

log = logging.getLogger("pyramids")


@dataclass(frozen=True)
class Dataset:
    """Paths, ready for ``fit`` and ``score``, which read them one at a time.

    Attributes:
        images: The image files.
        masks: Each image's mask, or None if the set has no masks. Beside keywords, an image's may be None.
        categories: Each image's first sub-folder, or None unless all images are in one.
        class_names: From the class list, or None.
        problems: Unpaired files and unknown names, if the set was read with ``strict=False``.
        keywords: Each image's keywords, or None if the set has none.

    Examples:
        `read_dataset` makes one from a folder.

        >>> from pathlib import Path
        >>> import pyramids as pyr
        >>> dataset = pyr.Dataset([Path("a.jpg")], [Path("a.png")], categories=None, class_names=None, problems=[])
        >>> len(dataset), dataset.masks[0].name
        (1, 'a.png')
    """

    images: list[Path]
    masks: list[Any] | None
    categories: list[str] | None
    class_names: Names
    problems: list[str]
    keywords: list[list[str]] | None = None

    def __len__(self) -> int:
        return len(self.images)

    def only(self, images: Iterable[Path]) -> "Dataset":
        """The part of the set that has these images.

        Args:
            images: Some of ``images``.
        """
        places = {image: place for place, image in enumerate(self.images)}
        kept = [places[image] for image in images]
        columns = {name: getattr(self, name) for name in ("images", "masks", "categories", "keywords")}
        changes: Any = {name: [column[place] for place in kept] for name, column in columns.items() if column}
        return dataclasses.replace(self, **changes)


def read_dataset(
    folder: str | PathLike[str],
    split: str | None = None,
    *,
    strict: bool = True,
    keywords: bool = False,
    strokes: bool = False,
    uncovered: str | None = None,
    class_property: str | None = None,
) -> Dataset:
    """Pair a folder's images with its masks, polygons or keywords. See docs/datasets.md and docs/keywords.md.

    Args:
        folder: The data set, or a CSV file of keywords or a JSON file of polygons that lies in it.
        split: The name of a list such as ``train.txt``, its path, or the name of a sub-folder.
        strict: Raise one error that lists every unpaired file. If False, they go into ``problems``.
        keywords: Without a CSV file, the sub-folders' names are the keywords. Copies of a photo count as one.
        strokes: The masks are strokes, from ``strokes/`` if it is there. Images that have none are left out.
        uncovered: For polygons, as in `Polygons`.
        class_property: For GeoJSON, as in `Polygons`.

    Returns:
        A `Dataset` of paths, or of `Polygons`.

    Raises:
        ValueError: If there are no images or, with ``strict``, if files are unpaired.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> import pyramids as pyr
        >>> (image,), (mask,) = pyr.composed_scenes(1, (48, 64))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name, pixels in (("images", image), ("masks", mask)):
        ...         Path(folder, name).mkdir()
        ...         Image.fromarray(pixels).save(Path(folder, name, "scene.png"))
        ...     dataset = pyr.read_dataset(folder)
        >>> len(dataset), dataset.masks[0].parts[-2:]
        (1, ('masks', 'scene.png'))
    """
    folder = _existing(folder)
    table = folder if folder.is_file() else None
    options = Polygons("", uncovered=uncovered or ("unlabelled" if strokes else None), class_property=class_property)
    if table and table.suffix.lower() in JSON_SUFFIXES:
        top = table.parent if find_files(table.parent) else table.absolute().parent.parent
        return _with_polygons(top, find_parts(top, None), split, table, options, strict) or _no_polygons(table)
    top = table.parent if table else find_top(folder)
    table = None if strokes else table or child(top, *TABLES) or child(folder, *TABLES)
    listing = _split_list(top, split) if split else None
    everything = find_parts(top, None if listing else split)
    everything = [with_strokes(part, top) for part in everything] if strokes else everything
    if not (table or keywords or any(part.masks for part in everything)):
        if (dataset := _with_polygons(top, everything, split, None, options, strict)) is not None:
            return dataset
    parts = everything if listing or (not split and (table or keywords)) else _chosen_parts(everything, top, split)
    images = [image for part in parts for image in part.images]
    if not images and not table:
        raise ValueError(f"{parts[0].image_folder} holds no images. {EXPECTED}")
    categories = _categories(parts, has_table=table is not None)
    copies = first_copies(images) if keywords and not table else {}

    masks_of, problems = _pair(parts, everything, copies, is_subset=listing is not None)
    words_of = None
    if table:
        words_of, unknown = _tabled_keywords(table, everything, top, parts, masks_of)
        problems += unknown
        images = images if split else list(dict.fromkeys([*images, *words_of]))
    elif keywords:
        words_of = _folder_keywords(copies, categories, top)
        images = list(dict.fromkeys(copies.values()))
    if listing:
        images, unknown = _listed_images(listing, parts, top, copies)
        problems += unknown

    has_masks = any(part.mask_folder for part in parts)
    if strokes and not has_masks:
        raise ValueError(f"{top} has no strokes. Put them in strokes/ beside images/, named after their images.")
    is_voc = any(part.mask_folder and part.mask_folder.name.lower().startswith("segmentationclass") for part in parts)
    if words_of is not None:
        labelled = [image for image in images if image in words_of or masks_of[image]]
        if len(labelled) < len(images):
            log.warning("Images with neither keywords nor a mask are left out: %d.", len(images) - len(labelled))
        images, has_masks = labelled, any(masks_of[image] for image in labelled)
    elif strokes or (is_voc and not listing):  # VOC labels only some of its images
        images = [image for image in images if masks_of[image]]
    if has_masks:
        usual = (1,) if words_of is None else (0, 1)
        odd = {image: len(masks_of[image]) for image in images if len(masks_of[image]) not in usual}
        problems += [f"{image} has {count or 'no'} masks" for image, count in odd.items()]
        images = [image for image in images if image not in odd]
    if strict or not images:
        wanted = "a mask" if words_of is None else "keywords"
        report(problems if problems or images else [f"{listing or table or top} gives no image with {wanted}"])

    masks = [next(iter(masks_of[image]), None) for image in images]
    return Dataset(
        images,
        masks if has_masks else None,
        [categories[image] for image in images] if all(image in categories for image in images) else None,
        _class_names(parts, top, [mask for mask in masks if mask]),
        problems,
        None if words_of is None else [list(dict.fromkeys(words_of.get(image, ()))) for image in images],
    )


def read_train_test(folder: str | PathLike[str]) -> tuple[Dataset, Dataset]:
    """A data set's own training and test splits. Without a labelled test split, its validation split serves.

    A set that has neither gives every fourth image, from the last, for testing.

    Args:
        folder: The data set, as for `read_dataset`.

    Returns:
        The images to train on, and those to test on.

    Examples:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> import pyramids as pyr
        >>> for name, arrays in zip(("images", "masks"), pyr.composed_scenes(5, (8, 8))):
        ...     Path("scenes", name).mkdir(parents=True)
        ...     for number, pixels in enumerate(arrays):
        ...         Image.fromarray(pixels).save(f"scenes/{name}/{number}.png")
        >>> [image.stem for image in pyr.read_train_test("scenes")[1].images]
        ['0', '4']
    """
    folder = _existing(folder)
    top = folder.parent if folder.is_file() else find_top(folder)
    parts = find_parts(top, None)
    file_of = {} if folder.is_file() or any(part.masks for part in parts) else find_polygons(top, parts, None)[0]
    parts = [part for part in parts if part.masks or not file_of.keys().isdisjoint(part.images)] or parts
    files = [file for file in set(file_of.values()) if file.suffix.lower() in JSON_SUFFIXES]

    def own_name(split: str) -> str | None:
        """What the set calls this split, if it has it."""
        if _split_list(top, split) or any(is_split_named(part.split, split) for part in parts):
            return split
        if any(_is_for_split(file, split) and kind_of(document_of(file)) == "coco" for file in files):
            return split
        dated = [part.split for part in parts if is_split_named(re.sub(r"[_ -]?\d{4}$", "", part.split or ""), split)]
        return dated[0] if len(dated) == 1 else None

    training = read_dataset(folder, own_name("train"))
    if split := own_name("test") or own_name("val"):
        test = read_dataset(folder, split)
    else:
        test = training.only(training.images[::-4][::-1])
    held_out = set(test.images)
    if not (others := [image for image in training.images if image not in held_out]):
        raise ValueError(f"{folder} has no images to train on beside those to test on.")
    return training.only(others), test


def report(problems: list[str]) -> None:
    """Raise one error that lists every problem, if there are any."""
    if problems:
        heading = f"The data has {len(problems)} problem{'s' * (len(problems) > 1)}:"
        raise ValueError("\n  ".join([heading, *problems]))


def _existing(source: str | PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if path.is_file() and path.name.lower().endswith(IMAGE_SUFFIXES):
        raise ValueError(f"{path} is one image. A data set is a folder, a CSV file of keywords or a JSON file.")
    return path


def _with_polygons(
    top: Path, everything: list[Part], split: str | None, file: Path | None, options: Polygons, strict: bool
) -> Dataset | None:
    """None if the set has no polygons. Images that have none are left out."""
    file_of, problems = find_polygons(top, everything, file)
    if not (file_of or problems):
        return None
    images = [image for part in everything for image in part.images]
    if split and (listing := _split_list(top, split)):
        images, unknown = _listed_images(listing, everything, top, {})
        problems += unknown
    elif split and not any(is_split_named(part.split, split) for part in everything):
        if not (images := [image for image in images if _is_for_split(file_of.get(image), split)]):
            raise ValueError(
                f"{top} has neither a list {split}.txt, a sub-folder {split}, nor a COCO file of that name."
            )
    elif split:
        images = [image for part in _chosen_parts(everything, top, split) for image in part.images]
    if left_out := sum(image not in file_of for image in images):
        log.warning("Images with no file of polygons are left out: %d.", left_out)
    names = _listed_classes(everything, top, _CLASS_FILES + _MASK_CLASS_FILES, [])
    labels = [
        dataclasses.replace(options, path=file_of[image], image=image, class_names=names)
        for image in images
        if image in file_of
    ]
    labels, faults = checked_polygons(labels)
    problems = list(dict.fromkeys(problems + faults))
    if strict or not labels:
        report(problems if problems or labels else [f"{top} gives no image with polygons"])
    return Dataset([Path(each.image or "") for each in labels], labels, None, labels[0].class_names, problems)


def _no_polygons(file: Path) -> Dataset:
    raise ValueError(f"{file} is not LabelMe, COCO or GeoJSON.")


def _is_for_split(file: Path | None, split: str) -> bool:
    """As ``instances_train2017.json`` is for "train"."""
    return file is not None and any(is_split_named(word, split) for word in re.findall(r"[a-z]+", file.stem.lower()))


def _split_list(root: Path, split: str) -> Path | None:
    folders = [folder for folder in (root, root / "ImageSets" / "Segmentation") if folder.is_dir()]
    places = [*(folder / f"{split}.txt" for folder in folders), root / split, Path(split)]
    in_other_case = [child(folder, f"{split.lower()}.txt") for folder in folders]
    return next((place for place in (*places, *in_other_case) if place and place.is_file()), None)


def _chosen_parts(parts: list[Part], top: Path, split: str | None) -> list[Part]:
    if split:
        exact = [part for part in parts if (part.split or "").lower() == split.lower()]
        if chosen := exact or [part for part in parts if is_split_named(part.split, split)]:
            return chosen
        raise ValueError(f"{top} has neither a list {split}.txt nor a sub-folder {split}.")
    labelled = [part for part in parts if part.masks]
    for part in parts:
        if labelled and part.images and not part.masks:  # as a published test split often is
            log.warning("%s has no masks, and is left out.", part.image_folder)
    return labelled or parts


def _categories(parts: list[Part], has_table: bool) -> dict[Path, str]:
    try:
        return {image: name for part in parts for image, name in categories_of(part).items()}
    except ValueError:
        if has_table:  # it says which files are images, so the folders may be called anything
            return {}
        raise


def _tabled_keywords(
    table: Path, everything: list[Part], top: Path, parts: list[Part], masks_of: Mapping[Path, list[Path]]
) -> tuple[dict[Path, list[str]], list[str]]:
    """Each image's keywords, and the names in the table that fit no one image."""
    names = _class_names(parts, top, [mask for masks in masks_of.values() for mask in masks]) or ()
    index, problems = Index(everything, top), []
    by_place = {image.resolve(): image for part in everything for image in part.images}
    words_of: dict[Path, list[str]] = {}
    for name, words in read_keyword_table(table, [*names.values()] if isinstance(names, Mapping) else names).items():
        path = table.parent / name  # which may lie elsewhere, as a manifest's images do
        found = [by_place.get(path.resolve(), path)] if path.is_file() else index.find(plain_name(name))
        if len(found) == 1:
            words_of.setdefault(found[0], []).extend(words)
        else:
            problems.append(f"{table} names {name!r}, which fits {len(found) or 'no'} images")
    return words_of, problems


def _folder_keywords(copies: Mapping[Path, Path], categories: Mapping[Path, str], top: Path) -> dict[Path, list[str]]:
    """For each photo, the folders that hold a copy of it."""
    if not categories:
        raise ValueError(f"{top} has neither keywords.csv nor a folder for each keyword. See docs/keywords.md.")
    words_of: dict[Path, list[str]] = {}
    for image, category in categories.items():
        words_of.setdefault(copies[image], []).append(category)
    return words_of


def _pair(
    parts: list[Part], everything: list[Part], copies: Mapping[Path, Path], is_subset: bool
) -> tuple[dict[Path, list[Path]], list[str]]:
    """Each image's masks, and the masks that fit no one image."""
    masks_of, problems = defaultdict(list), []
    for mask_folder, masks in {part.mask_folder: part.masks for part in parts if part.mask_folder}.items():
        sharing = [part for part in everything if part.mask_folder == mask_folder]  # splits may share masks
        index = Index(sharing, copies=copies)
        for mask in masks:
            name = plain_name(stem_of(mask.relative_to(mask_folder)))
            owners = index.find(name) or index.find(without_mask_affix(name))
            if len(owners) > 1 or not (owners or is_subset):
                problems.append(f"{mask} fits {len(owners) or 'no'} images")
            for owner in owners[:1]:
                masks_of[owner].append(mask)
    return masks_of, problems


def _listed_images(
    listing: Path, parts: list[Part], top: Path, copies: Mapping[Path, Path]
) -> tuple[list[Path], list[str]]:
    """The images that a split list names, and the lines that fit no one image."""
    index = Index(parts, top, copies)
    own_split = {image for part in parts if is_split_named(part.split, listing.stem) for image in part.images}
    images, problems = [], []
    for line in read_lines(listing):
        found = index.find(plain_name(line))
        if (first_column := plain_name(re.split(r"[\s,;]", line)[0])).endswith(
            IMAGE_SUFFIXES
        ):  # a mask or a category may follow
            found = index.find(first_column) or found
        found = [image for image in found if image in own_split] or found
        if len(found) == 1:
            images += found
        else:
            problems.append(f"{listing} names {line!r}, which fits {len(found) or 'no'} images")
    return list(dict.fromkeys(images)), problems


def _class_names(parts: list[Part], top: Path, masks: list[Path]) -> Names:
    listed = _listed_classes(parts, top, _CLASS_FILES + _MASK_CLASS_FILES if masks else _CLASS_FILES, masks)
    return published_classes(masks) if listed is None else listed


def _listed_classes(parts: list[Part], top: Path, names: tuple[str, ...], masks: list[Path]) -> Names:
    """From the list that is nearest to the images. Splits that have lists of their own must agree."""
    files = []
    for part in parts:
        folders = [part.image_folder, *part.image_folder.parents, *filter(None, [part.mask_folder])]
        nearest = (child(folder, name) for folder in folders if folder.is_relative_to(top) for name in names)
        files.append(next((file for file in nearest if file and not _lists_images(file)), None))
    lists = {file: read_classes(file, lambda: _are_coloured(masks)) for file in dict.fromkeys(files) if file}
    if not lists:
        return None
    first = next(iter(lists.values()))
    if all(each == first for each in lists.values()):
        return first
    merged: dict[object, str] = {}
    for file, each in lists.items():
        for key, name in each.items() if isinstance(each, dict) else enumerate(each):
            if merged.setdefault(key, name) != name:
                raise ValueError(f"{file} calls {key} {name!r}, but another split's list calls it {merged[key]!r}.")
    return merged


def _lists_images(file: Path) -> bool:
    """Whether a file such as ``labels.txt`` has a line for each image, and not for each class."""
    if file.name.lower() in _CLASS_FILES:
        return False
    words = re.split(r"[\s,;]+", file.read_text(encoding="utf-8", errors="replace").lower())
    return any(word.strip('"').endswith(IMAGE_SUFFIXES) for word in words)


def _are_coloured(masks: list[Path]) -> bool:
    for path in masks[:5]:
        mask = read_stored_mask(path)
        if mask.ndim > 2 and mask.shape[-1] in (3, 4) and (mask[..., :3] != mask[..., :1]).any():
            return True
    return False
