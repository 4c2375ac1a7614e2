"""Finding the files of polygons in a data set, and checking them all before training."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from pyramids.io.datasets.index import Index, plain_name
from pyramids.io.datasets.layouts import Part, without_mask_affix
from pyramids.io.folders import find_files
from pyramids.io.images.reader import read_geometry
from pyramids.io.manifest import MANIFEST
from pyramids.io.masks.named import number_classes
from pyramids.io.polygons.source import (
    JSON_SUFFIXES,
    Polygons,
    document_of,
    is_yolo,
    kind_of,
    labels_of,
    mask_of,
    outlines_of,
)

log = logging.getLogger("pyramids")


def find_polygons(top: Path, parts: list[Part], only: Path | None) -> tuple[dict[Path, Path], list[str]]:
    """Each image's file, and the problems with files that fit no one image. Other JSON files are passed over."""
    index, images = Index(parts, top), [image for part in parts for image in part.images]
    claims: list[tuple[Path, str, list[Path]]] = []  # a file, what it calls an image, and the images that fit
    problems = []
    files = [only] if only else _label_files(top)
    for file in files:
        name = plain_name(file.absolute().relative_to(top.absolute()).with_suffix(""))
        namesakes = _nearest(file, index.find(name) or index.find(without_mask_affix(name)))
        try:
            document = document_of(file)
        except ValueError as error:
            problems += (
                [str(error)] if namesakes or only or file.suffix.lower() == ".geojson" or "annot" in name else []
            )
            continue
        if (kind := kind_of(document)) == "coco":
            claims += [(file, str(path), _nearest(file, index.find(plain_name(path)))) for path in document.images]
        elif kind == "labelme":
            called = str(document.get("imagePath") or file.stem)
            claims.append((file, called, namesakes or _nearest(file, index.find(plain_name(called)))))
        elif kind == "geojson":
            claims.append((file, file.stem, namesakes or (images if len(images) == len(files) == 1 else [])))
    for part in parts if only is None else ():
        folder = part.mask_folder or part.image_folder
        texts = find_files(folder, (".txt",))
        if part.mask_folder is None:  # beside the images there may be lists and notes too
            stems = {image.with_suffix("") for image in part.images}
            texts = [text for text in texts if text.with_suffix("") in stems]
        if any(text.stat().st_size and is_yolo(text) for text in texts):
            own = Index([each for each in parts if (each.mask_folder or each.image_folder) == folder])
            for text in (text for text in texts if text.name != "classes.txt"):
                claims.append((text, text.stem, own.find(plain_name(text.relative_to(folder).with_suffix("")))))

    file_of: dict[Path, Path] = {}
    for file, called, found in claims:
        if len(found) != 1:
            problems.append(f"{file} is for {called!r}, which fits {len(found) or 'no'} images")
        elif file_of.setdefault(found[0], file) != file:
            problems.append(f"{found[0]} has polygons in both {file_of[found[0]]} and {file}. Name one as the data set")
    return file_of, problems


def checked_polygons(labels: list[Polygons]) -> tuple[list[Polygons], list[str]]:
    """Those that fit their images and the class list, now all with one list of classes; and the others' faults."""
    good, masks, faults = [], [], []
    for polygons in labels:
        try:
            outlines = outlines_of(polygons, read_geometry(polygons.image or ""))
            masks.append(mask_of(polygons, outlines, np.arange(len(labels_of(polygons, outlines)))))
            good.append(polygons)
            if outlines.n_left_out:
                log.warning("%s: polygons with no class are left out: %d.", polygons, outlines.n_left_out)
        except (ValueError, OSError) as error:
            faults.append(str(error))
    if not good or any(mask.names is None for mask in masks):  # the files give ids
        return good, faults
    names = number_classes(masks, good[0].class_names)
    return [dataclasses.replace(polygons, class_names=names) for polygons in good], faults


def _label_files(top: Path) -> list[Path]:
    """Without what `annotate` wrote below the set, or the keypoints and captions beside COCO's instances."""
    files = [file for file in find_files(top, JSON_SUFFIXES) if not _is_result(file, top)]
    of_instances = {file.parent for file in files if file.name.startswith("instances_")}
    return [file for file in files if file.parent not in of_instances or file.name.startswith("instances_")]


def _is_result(file: Path, top: Path) -> bool:
    folders = (folder for folder in file.parents if folder.name == "polygons" and folder.parent.is_relative_to(top))
    return any((folder.parent / MANIFEST).exists() for folder in folders)


def _nearest(file: Path, images: list[Path]) -> list[Path]:
    """Of several images of one name, those in the file's own folder or in the split that it is named after."""
    if len(images) < 2:
        return images
    below = [image for image in images if image.absolute().is_relative_to(file.absolute().parent)]
    return below or [image for image in images if image.parent.name.lower() in file.stem.lower()] or images
