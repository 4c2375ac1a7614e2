"""Which of a data set's files are images, which are masks, and which split each is in."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from graphmodels.arrays import Array
from pyramids.io.datasets.published import CITYSCAPES_MASKS
from pyramids.io.folders import child, find_files, subfolders, without_suffix
from pyramids.io.images.reader import IMAGE_SUFFIXES
from pyramids.io.manifest import without_outputs
from pyramids.io.masks.reader import read_stored_mask
from pyramids.io.products import RASTER_FOLDERS

EXPECTED = (
    "Expected images/ beside masks/ or labels/, NAME_mask.png or polygons beside each image, or a folder of images "
    "for each category; any of them may be inside train/, val/ and test/. See docs/datasets.md."
)
_IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img", "leftimg8bit", "701_stillsraw_full", "img_dir")
_MASK_FOLDERS = (
    *("labels", "masks", "groundtruth", "segmentationclasspng", "segmentationclass", "annotations", "label", "mask"),
    *("gt", "ground_truth", "gtfine", "gtcoarse", "labeledapproved_full", "ann_dir"),
)
_MASK_SUFFIXES = (*IMAGE_SUFFIXES, ".regions.txt")
_MASK_WORDS = "gt|masks?|labels?|labelids|regions|seg|(simple )?segmentation|annotation"
_PREFIX_END = r"([_ -]|(?=\d+$))(?=[^/]*$)"
_MASK_AFFIX = re.compile(rf"(_gt(fine|coarse))?[._ -]({_MASK_WORDS}|l)$|(?<![^/])({_MASK_WORDS}){_PREFIX_END}")
_IMAGE_AFFIX = re.compile(rf"[._ -](leftimg8bit|image|img|sat)$|(?<![^/])(image|img){_PREFIX_END}")
_STROKES_AFFIX = re.compile(r"[._ -](strokes|scribbles?)$")
_SPLIT = re.compile(
    r"(train|val|test|eval|dev|h[oe]ld[_ -]?out)(ing|id|idation|uation|val)?[_ -]?(set|data|images|imgs|\d+|_extra)?"
    r"|(fold|split)[_ -]?\d+"
)
_LIKE_A_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])|(?<=[a-z]{4})(tr|ts)$")
_LIKE_MASKS = re.compile(
    r"(?<![a-z])(masks?|labels?|labell?ed|lbls?|gts?|segs?|segmaps?|anns?|annos?|truths?|trimaps?|targets)(?![a-z])"
    r"|annot|segmentation|ground.?truth|gtfine|gtcoarse|masks|labels"
)
_LIKE_IMAGES = (*_IMAGE_FOLDERS, "photos", "pictures", "raw", "input", "inputs", "originals", "frames", "rgb")
_MOST_MASK_VALUES = 32
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")

log = logging.getLogger("pyramids")


@dataclass(frozen=True)
class Part:
    """The files of one split, or of a set that has no split folders."""

    split: str | None
    image_folder: Path
    images: list[Path]
    mask_folder: Path | None
    masks: list[Path]


def find_top(folder: Path) -> Path:
    """Step into the single folder that an archive unpacks to, if the data set is there."""
    inner = folder
    while not (_image_folder(inner) or _split_folders(inner)):
        children = subfolders(inner)
        if len(children) != 1:
            return folder
        inner = children[0]
    return inner


def find_parts(top: Path, split: str | None) -> list[Part]:
    """All of a set's files. A sub-folder called ``split`` counts as a split, whatever its name."""
    image_folder = _image_folder(top)
    if splits := _split_folders(top, split):
        if not image_folder or any(is_split_named(folder.name, split) for folder in splits):
            parts = [_split_part(folder) for folder in splits]
            if split is None:
                _log_unused_folders(top, parts)
            return parts
    mask_folder = _mask_folder(top)
    if image_folder and (splits := _split_folders(image_folder, split)):
        parts = [_part(each.name, each, mask_folder and _masks_of_split(mask_folder, each.name)) for each in splits]
        rest = _without(_part(None, image_folder, mask_folder), parts)
        return [*parts, rest] if rest.images else parts
    return [_part(None, image_folder or top, mask_folder)]


def is_split_named(folder_name: str | None, split: str | None) -> bool:
    """Whether the names agree, taking ``val``, ``valid`` and ``validation`` for one, and likewise the others."""

    def plain(name: str) -> str:
        return re.sub(r"^(train|val|test)(ing|id|idation)?([_ -]?(set|data|images|imgs))?$", r"\1", name.lower())

    return folder_name is not None and split is not None and plain(folder_name) == plain(split)


def stem_of(path: Path) -> Path:
    """The path without its extension, be that ``.png``, ``.nii.gz`` or ``.ome.tif``."""
    bare = without_suffix(path)
    return bare.with_suffix("") if bare.suffix.lower() == ".ome" else bare


def without_mask_affix(name: str) -> str:
    """``a`` for ``a_mask`` or ``mask_a``. The name is in lower case."""
    return _MASK_AFFIX.sub("", _STROKES_AFFIX.sub("", name), count=1)


def with_strokes(part: Part, top: Path) -> Part:
    """The part with strokes for its masks: from ``strokes/`` or ``NAME_strokes.png``, or else the masks it has."""
    for parent in (each for each in (part.image_folder, *part.image_folder.parents) if each.is_relative_to(top)):
        found = [each for each in subfolders(parent) if each.name.lower().startswith(("stroke", "scribble"))]
        found = [each for each in found if each.name.lower() in ("strokes", "scribbles")] or found
        if len(found) > 1:
            raise ValueError(f"{parent} has {' and '.join(each.name for each in found)}. Call one of them strokes.")
        if found:
            folder = _masks_of_split(found[0], part.split) if part.split else found[0]
            images = [image for image in part.images if found[0] not in image.parents]
            return replace(part, images=images, mask_folder=folder, masks=find_files(folder) if folder else [])
    if beside := [image for image in part.images if _STROKES_AFFIX.search(stem_of(image).name.lower())]:
        return replace(part, images=sorted(set(part.images) - set(beside)), mask_folder=part.image_folder, masks=beside)
    return part


def without_image_affix(name: str) -> str:
    """``a`` for ``a_img`` or ``image_a``. The name is in lower case."""
    return _IMAGE_AFFIX.sub("", name, count=1)


def categories_of(part: Part) -> dict[Path, str]:
    """Each image's first sub-folder. Raises if a set without masks looks like one whose masks were not found."""
    paths = [image.relative_to(part.image_folder) for image in part.images]
    if not part.mask_folder and (doubt := _doubt_about_categories(part.image_folder, paths)):
        raise ValueError(f"The layout of {part.image_folder} is not known: {doubt}. {EXPECTED}")
    if any(image.stem.lower().endswith("_leftimg8bit") for image in part.images):  # its folders are cities
        return {}
    return {image: path.parts[0] for image, path in zip(part.images, paths) if len(path.parts) > 1}


def _log_unused_folders(top: Path, parts: list[Part]) -> None:
    used = [folder for part in parts for folder in (part.image_folder, part.mask_folder) if folder]
    for folder in subfolders(top):
        if not any(each.is_relative_to(folder) for each in used) and find_files(folder):
            log.warning("%s is not named like a split, and is left out.", folder)


def _image_folder(folder: Path) -> Path | None:
    return next(iter(_named_folders(folder, _IMAGE_FOLDERS)), None)


def _mask_folder(folder: Path) -> Path | None:
    """One that holds masks is preferred, since ``labels/`` may hold boxes."""
    found = _named_folders(folder, _MASK_FOLDERS)
    if not _image_folder(folder):  # mask/ beside no_mask/ is a category
        found = [each for each in found if not _are_photographs(find_files(each))]
    return next(
        (each for each in found if len(found) == 1 or find_files(each, _MASK_SUFFIXES)), next(iter(found), None)
    )


def _named_folders(folder: Path, names: tuple[str, ...]) -> list[Path]:
    children = subfolders(folder)
    # Cityscapes' archives each unpack to a folder of their own.
    children += [inner for each in children if each.name.endswith("_trainvaltest") for inner in subfolders(each)]
    return [each for name in names for each in children if each.name.lower() == name]


def _split_folders(folder: Path, asked: str | None = None) -> list[Path]:
    children = [each for each in subfolders(folder) if each.name.lower() not in _IMAGE_FOLDERS + _MASK_FOLDERS]
    splits = [each for each in children if _SPLIT.fullmatch(each.name.lower()) or is_split_named(each.name, asked)]
    if len(splits) == 1 and not is_split_named(splits[0].name, asked) and not _image_folder(splits[0]):
        others = [each for each in children if each != splits[0] and not _LIKE_MASKS.search(each.name.lower())]
        if any(map(find_files, others)):
            return []  # "train" beside "bus" is a category
    return splits


def _masks_of_split(mask_folder: Path, split: str) -> Path | None:
    """Its sub-folder, or the whole folder if that is not divided into splits."""
    own = next((each for each in subfolders(mask_folder) if is_split_named(each.name, split)), None)
    return own or (None if _split_folders(mask_folder) else mask_folder)


def _split_part(folder: Path) -> Part:
    """A split's masks are inside it, or beside it as CamVid's are in ``trainannot`` or ``train_labels``."""
    split = re.sub(r"[_ -]?(images|imgs)$", "", folder.name.lower())
    beside = child(folder.parent, *(split + gap + end for end in ("annot", *_MASK_FOLDERS) for gap in ("", "_", "-")))
    if not (mask_folder := _mask_folder(folder) or beside) and (common := _mask_folder(folder.parent)):
        mask_folder = _masks_of_split(common, split)
    return _part(folder.name, _image_folder(folder) or folder, mask_folder)


def _part(split: str | None, image_folder: Path, mask_folder: Path | None) -> Part:
    images = find_files(image_folder)
    if mask_folder is None:
        images = without_outputs(images, _is_named_as_labels)
        masks = _masks_among(images)
        return Part(split, image_folder, sorted(set(images) - set(masks)), image_folder if masks else None, masks)
    if mask_folder.parent == image_folder:  # the images have no folder of their own
        others = [each for each in subfolders(image_folder) if _LIKE_MASKS.search(each.name.lower())]
        images = [image for image in images if not {mask_folder, *others} & set(image.parents)]
    is_cityscapes = mask_folder.name.lower().startswith(("gtfine", "gtcoarse"))
    is_cityscapes |= mask_folder.parent.name.lower() in ("gtfine", "gtcoarse")
    masks = find_files(mask_folder, CITYSCAPES_MASKS if is_cityscapes else _MASK_SUFFIXES)
    if child(mask_folder, "manifest.csv"):  # masks from `pyramids annotate`, perhaps corrected since
        masks = [mask for mask in masks if mask.relative_to(mask_folder).parts[0] not in RASTER_FOLDERS]
    return Part(split, image_folder, images, mask_folder, masks)


def _is_named_as_labels(file: Path) -> bool:
    name = stem_of(file).name.lower()
    return without_mask_affix(name) != name


def _without(whole: Part, splits: list[Part]) -> Part:
    """What lies outside the split folders."""
    taken = {image for part in splits for image in part.images}
    taken |= {mask for part in splits if part.mask_folder != whole.mask_folder for mask in part.masks}
    return replace(whole, images=sorted(set(whole.images) - taken), masks=sorted(set(whole.masks) - taken))


def _masks_among(files: list[Path]) -> list[Path]:
    """The files that are named as masks, unless they are only a few photographs called ``face_mask`` or the like."""
    stems = {file: stem_of(file).name.lower() for file in files}
    named = {file: without_mask_affix(stem) for file, stem in stems.items() if _MASK_AFFIX.search(stem)}
    images = {
        (file.parent, name)
        for file, stem in stems.items()
        if file not in named
        for name in (stem, without_image_affix(stem), file.name.lower())
    }
    if _are_photographs(list(named)):
        return []
    if any((file.parent, name) in images for file, name in named.items()):
        return list(named)
    lossless = [file for file in named if file.suffix.lower() not in _JPEG_SUFFIXES and stems[file][-2:] != "_l"]
    return lossless if 4 * len(lossless) > len(files) else []


def _doubt_about_categories(folder: Path, paths: list[Path]) -> str | None:
    """Why these files may not be photographs sorted by category."""
    categories = sorted({path.parts[0] for path in paths if len(path.parts) > 1})
    for name in sorted({name for path in paths for name in path.parts[:-1]}):
        if _LIKE_MASKS.search(name.lower()) and not re.match(r"with|no[_ -]", name.lower()):
            if not _are_photographs([folder / path for path in paths if name in path.parts[:-1]]):
                return f"{name}/ is named like a folder of masks"
        if _SPLIT.fullmatch(name.lower()) and name.lower() != "train":  # which is also a vehicle
            return f"{name}/ is named like a split"
    if _train_may_be_a_split(paths):
        return "train/ is named like a split, and its sub-folders may be the categories"
    like_splits = [match[0] for name in categories if (match := _LIKE_A_SPLIT.search(name.lower()))]
    if len(set(like_splits)) > 1 and 2 * len(like_splits) >= len(categories):
        return f"{', '.join(categories)} are named like splits"
    if len(categories) > 1 and (plain := [name for name in categories if name.lower() in _LIKE_IMAGES]):
        others = [folder / path for path in paths if path.parts[0] != plain[0]]
        if not _are_photographs(others):
            return f"{plain[0]}/ is not named like a category"
    return _unnamed_masks(folder, paths)


def _train_may_be_a_split(paths: list[Path]) -> bool:
    """True of train/cat/ beside new/ or new/cat/; false of train/steam/ beside bus/school/."""
    inside: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        if len(path.parts) > 1:
            inside[path.parts[0].lower()].update(path.parts[1:-1][:1])
    own = inside.pop("train", set())
    return len(own) > 1 and all(other <= own for other in inside.values())


def _unnamed_masks(folder: Path, paths: list[Path]) -> str | None:
    """Masks under names that say nothing: about half of the files are flat in colour, and named after the others."""
    by_name = defaultdict(list)
    for path in paths:
        by_name[re.sub(r"(?<=.)[._ -][a-z]+$", "", path.stem.lower())].append(path)
    groups = [group for group in by_name.values() if len(group) > 1]
    if 2 * sum(map(len, groups)) < len(paths) or not groups:
        return None
    samples = [{path: _is_flat(folder / path) for path in group[:8]} for group in groups[:3]]
    if all(set(sample.values()) == {True, False} for sample in samples):
        return f"{next(path for path, is_flat in samples[0].items() if is_flat)} looks like a mask"
    return None


def _are_photographs(files: list[Path]) -> bool:
    """Whether these are surely no masks: JPEG files in which no few colours fill half of the picture."""
    if not files or any(file.suffix.lower() not in _JPEG_SUFFIXES for file in files):
        return False
    try:
        return any(_share_of_main_colours(read_stored_mask(file)) < 0.5 for file in files[:3])
    except (ValueError, OSError):  # training reports it with the other faults
        return False


def _share_of_main_colours(picture: Array) -> float:
    sample = np.atleast_3d(picture)[:: 1 + len(picture) // 128, :: 1 + picture.shape[1] // 128]
    counts = np.unique(sample.reshape(-1, sample.shape[-1]), axis=0, return_counts=True)[1]
    return float(np.sort(counts)[-_MOST_MASK_VALUES:].sum() / counts.sum())


def _is_flat(path: Path) -> bool:
    try:
        return len(np.unique(read_stored_mask(path)[::2, ::2])) <= _MOST_MASK_VALUES
    except (ValueError, OSError):  # training reports it with the other faults
        return False
