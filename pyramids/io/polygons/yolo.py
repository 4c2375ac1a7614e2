"""YOLO's segmentation labels: a text file for each image, with a class and an outline on each line."""

import re
from pathlib import Path

import numpy as np
import yaml

from pyramids.io.polygons.shapes import Outlines, Shape, points_of, smaller_on_top

_LEVELS_UP = 3  # from labels/train/a.txt to the set's folder
_BOX = 4  # numbers


def read_yolo(path: Path, size: tuple[int, ...]) -> Outlines:
    """YOLO's class n has the id n + 1, since 0 is the background."""
    names, shapes = class_names_near(path), []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        index, *coordinates = map(float, line.split())
        if len(coordinates) <= _BOX + 1:
            raise ValueError(f"line {number} is a box, not an outline. Export it as segmentation")
        if index % 1 or index < 0 or (names and index not in names):
            raise ValueError(f"line {number} has the unknown class {index:g}")
        points = np.reshape(coordinates[: len(coordinates) // 2 * 2], (-1, 2))  # a confidence may follow
        shapes.append(Shape(names[int(index)] if names else int(index) + 1, [[points_of(points) * size[::-1]]]))
    ids = {name: index + 1 for index, name in names.items()}
    return Outlines(smaller_on_top(shapes), fills_background=True, ids=ids or None)


def class_names_near(path: Path) -> dict[int, str]:
    """From the nearest YAML file that has ``names``, or ``classes.txt``."""
    for folder in path.absolute().parents[:_LEVELS_UP]:
        for file in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
            if not file.name.startswith(".") and (names := _names_in(file)):
                return names
        if (file := folder / "classes.txt").exists():
            lines = file.read_text(encoding="utf-8-sig").splitlines()
            return dict(enumerate(line.strip() for line in lines if line.strip()))
    return {}


def _names_in(file: Path) -> dict[int, str]:
    """Other YAML files may lie near a data set, and need not be valid."""
    if not re.search(rb"\bnames\b", text := file.read_bytes()):
        return {}
    try:
        settings = yaml.load(text, yaml.BaseLoader)  # as text, so that "no" stays a name
    except yaml.YAMLError as error:
        raise ValueError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    names = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(names, dict):
        return {int(key): name for key, name in names.items()}
    return dict(enumerate(names)) if isinstance(names, list) else {}
