"""COCO's files: one for many images, with polygons or run lengths."""

import functools
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from graphmodels.arrays import Bools, Floats
from graphmodels.extras import imported
from pyramids.io.polygons.shapes import Outlines, Shape, points_of, ring_area, smaller_on_top


class Coco:
    """A parsed file.

    Attributes:
        images: Each image's entry, by its path as the file gives it.
        names: Each category's name, by its id.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        self.images = {PurePosixPath(each["file_name"].replace("\\", "/")): each for each in document["images"]}
        self.names = {each["id"]: str(each["name"]).strip() for each in document["categories"]}
        is_parent = self.names.get(0) in {each.get("supercategory") for each in document["categories"] if each["id"]}
        if 0 in self.names and is_parent and all(each["category_id"] for each in document["annotations"]):
            del self.names[0]  # Roboflow's heading over the classes, which would take the background's id
        self._by_name, self._annotations = defaultdict(list), defaultdict(list)
        for path in self.images:
            self._by_name[path.name].append(path)
        for annotation in document["annotations"]:
            self._annotations[annotation["image_id"]].append(annotation)

    def outlines(self, image: Path | None) -> Outlines:
        entry, shapes = self._entry(image), []
        for annotation in self._annotations[entry["id"]]:
            if annotation["category_id"] not in self.names:
                raise ValueError(f"category {annotation['category_id']} is not among its categories")
            name, outline = self.names[annotation["category_id"]], annotation.get("segmentation")
            if not outline or not any(outline):
                raise ValueError(f"{entry['file_name']} has a box with no outline. Export it as segmentation")
            if isinstance(outline, dict):
                shapes.append(Shape(name, bitmap=functools.partial(_decoded, outline)))
            else:
                shapes.append(
                    Shape(name, _with_holes([points_of(np.reshape(ring, (-1, 2))) for ring in outline if ring]))
                )
        size = (entry["height"], entry["width"]) if entry.get("height") else None
        return Outlines(smaller_on_top(shapes), True, {name: id for id, name in self.names.items()}, size)

    def _entry(self, image: Path | None) -> dict[str, Any]:
        if image is None:
            if len(self.images) != 1:
                raise ValueError("it has many images, so each must be given as a file")
            return next(iter(self.images.values()))
        found = self._by_name.get(image.name, [])
        if len(found) > 1:
            found = [path for path in found if image.absolute().parts[-len(path.parts) :] == path.parts]
        if not found:
            raise ValueError(f"it has no entry for {image}")
        return self.images[max(found, key=lambda path: len(path.parts))]


def _with_holes(rings: list[Floats]) -> list[list[Floats]]:
    """COCO has no holes of its own. Exporters write one as a ring that lies within a larger one."""
    from skimage.measure import points_in_poly

    parts: list[list[Floats]] = []
    for ring in sorted(rings, key=ring_area, reverse=True):
        around = (
            part for part in parts if ring_area(ring) < ring_area(part[0]) and points_in_poly(ring, part[0]).all()
        )
        if (part := next(around, None)) is None:
            parts.append([ring])
        else:
            part.append(ring)
    return parts


def _decoded(runs: dict[str, Any]) -> Bools:
    """Runs go down the columns, and begin with one of background."""
    if isinstance(runs["counts"], str):
        codec = imported("pycocotools.mask", "coco", "COCO's compressed run lengths need")
        return codec.decode({"size": runs["size"], "counts": runs["counts"].encode()}).astype(bool)
    return np.repeat(np.arange(len(runs["counts"])) % 2 == 1, runs["counts"]).reshape(runs["size"], order="F")
