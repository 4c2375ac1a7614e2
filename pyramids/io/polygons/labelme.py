"""LabelMe's files: one for each image."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from graphmodels.arrays import Bools, Floats
from pyramids.io.polygons.shapes import Outlines, Shape, disc, points_of, thick_line

_LINE_WIDTH = 10  # as LabelMe draws lines and points


def read_labelme(document: dict[str, Any]) -> Outlines:
    size = (document["imageHeight"], document["imageWidth"]) if document.get("imageHeight") else None
    return Outlines([_shape(each, size) for each in document["shapes"]], fills_background=True, size=size)


def _shape(entry: dict[str, Any], size: Any) -> Shape:
    label, kind = str(entry["label"]).strip(), entry.get("shape_type") or "polygon"
    points = points_of(entry["points"])
    if kind == "mask":
        return Shape(label, bitmap=lambda: _pasted(entry["mask"], points[0], size))
    if kind == "rectangle":
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    elif kind == "circle":
        points = disc(points[0], float(np.hypot(*(points[1] - points[0]))))
    elif kind in ("line", "linestrip"):
        return Shape(label, thick_line(points, _LINE_WIDTH))
    elif kind in ("point", "points"):
        return Shape(label, [[disc(point, _LINE_WIDTH / 2)] for point in points])
    return Shape(label, [[points]], with_outline=len(points) > 1)


def _pasted(text: str, corner: Floats, size: tuple[int, int]) -> Bools:
    piece = Image.open(io.BytesIO(base64.b64decode(text))).convert("L")
    whole = Image.new("L", size[::-1])
    whole.paste(piece, (int(corner[0]), int(corner[1])))
    return np.array(whole) > 0
