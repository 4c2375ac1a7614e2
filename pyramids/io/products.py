"""What a model makes of an image, and the files that can be had from it beside the mask."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Ints
from pyramids.io.images.blocks import Blocks, Raster, each_block, in_memory
from pyramids.io.images.geometry import Geometry
from pyramids.io.images.reader import values_under_lookup_table
from pyramids.io.images.writer import Note, suffix_for, write_raster
from pyramids.io.masks.legend import Legend, shares_by_name
from pyramids.io.objects import measure_objects, number_pieces, object_classes, write_csv, write_geojson
from pyramids.io.polygons.tracing import require_shapely
from pyramids.pixels import MAX_PIXELS

OVERLAYS, EARLIER = "overlays", "earlier"
_OF_PIXELS = ("probabilities", "uncertainty")
RASTER_FOLDERS = (OVERLAYS, EARLIER, *_OF_PIXELS)  # those in a folder of masks whose images are no masks of it
_OF_OBJECTS = {"polygons": ".geojson", "objects": ".csv"}
KINDS = (*_OF_PIXELS, *_OF_OBJECTS)


class Outcome(NamedTuple):
    """One labelled image.

    Attributes:
        picture: Its own values, channels last.
        indices: Each pixel's class index, or -1 where it has no data.
        uncertainty: For each pixel, with NaN where it has no data. None if the model has none.
        probabilities: Likewise for each class, if they were asked for.
        facts: For the manifest, such as its ``category``.
    """

    picture: Raster
    indices: Raster
    uncertainty: Raster | None = None
    probabilities: Raster | None = None
    facts: Note | None = None

    def summary(self, legend: Legend) -> Note:
        """Each class's share of the area, as ``keywords``, and its pixels' mean ``confidence``."""
        areas, doubts = np.zeros((2, len(legend) + 1))
        uncertainties = None if self.uncertainty is None else each_block(self.uncertainty)
        for block in each_block(self.indices):
            areas += np.bincount(codes := block.ravel() + np.intp(1), minlength=len(areas))
            if uncertainties is not None:
                doubts += np.bincount(codes, next(uncertainties).ravel(), len(areas))
        shares = {name: round(share, 6) for name, share in shares_by_name(areas[1:], legend).items()}
        if uncertainties is None:
            return {"keywords": shares}
        confidences = dict(zip(legend.names, (1 - doubts[1:] / areas[1:].clip(1)).round(4).tolist()))
        return {"keywords": shares, "confidence": {name: confidences[name] for name in shares}}


@dataclass(frozen=True)
class Products:
    """Which files to write beside each mask. The fields are arguments of `annotate_files`, and the model's bands."""

    probabilities: bool = False
    uncertainty: bool = False
    polygons: bool = False
    objects: bool = False
    split: bool = False
    min_size: int = 1
    bands: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if (self.split or self.min_size > 1) and not (self.polygons or self.objects):
            raise ValueError("Splitting objects, and their least size, go with polygons or a table of objects.")
        if self.polygons:
            require_shapely()

    def recipes(self) -> dict[str, str]:
        """The kinds that are wanted, each with the options that it depends on."""
        kinds = [kind for kind in KINDS if getattr(self, kind)]
        return {kind: f"{self.split} {self.min_size}" if kind in _OF_OBJECTS else "" for kind in kinds}

    def suffix(self, kind: str, geometry: Geometry | None) -> str:
        return ".png" if kind == OVERLAYS else _OF_OBJECTS.get(kind) or suffix_for(geometry) or ".tif"

    def check(self, geometry: Geometry | None) -> None:
        """Refuse, before the labelling, what cannot be had of an image."""
        if geometry is not None and (self.polygons or self.objects) and math.prod(geometry.shape) > MAX_PIXELS:
            raise ValueError(
                f"Polygons and tables of objects need the whole mask, so their limit is {MAX_PIXELS:,} pixels."
            )

    def writers(
        self,
        kinds: list[str],
        outcome: Outcome,
        legend: Legend,
        geometry: Geometry | None,
        n_axes: int,
        image: str | None,
    ) -> dict[str, Callable[[Path], None]]:
        """For each kind, what writes its file. ``image`` is the file that was labelled, if it was one."""

        @functools.cache
        def measured() -> tuple[Ints, Any, Geometry]:
            indices = in_memory(outcome.indices)
            placed = geometry or Geometry(indices.shape)
            objects = number_pieces(indices, object_classes(legend), placed.spacing, self.split, self.min_size)
            confidence = None if outcome.uncertainty is None else 1 - in_memory(outcome.uncertainty)
            own = None if image is None else values_under_lookup_table(Path(image))
            picture, bands = (in_memory(outcome.picture), self.bands) if own is None else (own, None)
            return objects, measure_objects(objects, indices, legend, placed, picture, confidence, bands), placed

        def write(kind: str, path: Path) -> None:
            if kind == "objects":
                write_csv(path, measured()[1])
            elif kind == "polygons":
                objects, table, placed = measured()
                write_geojson(path, objects, table, legend, placed)
            elif (values := getattr(outcome, kind)) is None:
                raise ValueError(f"This model gives no {kind}.")
            else:
                write_floats(path, values, n_axes, {"holds": kind, "classes": legend.names}, geometry)

        return {kind: functools.partial(write, kind) for kind in kinds}


def write_floats(path: Path, values: Raster, n_axes: int, note: Note | None, geometry: Geometry | None) -> None:
    """Write float32 values, with NaN declared as no-data."""
    if not isinstance(values, Blocks):
        values = np.ma.filled(np.ma.asarray(values, np.float32), np.nan)
    write_raster(path, values, n_axes, note, geometry, nodata=np.nan)


def with_gaps(values: Array, indices: Ints) -> Array:
    """A float32 copy, with NaN where the index is -1."""
    values = values.astype(np.float32)
    values[indices < 0] = np.nan
    return values
