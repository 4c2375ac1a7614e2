"""Annotate a collection of files. A run can be stopped at any point and resumed, and loses nothing."""

import functools
import itertools
import shutil
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.utils.validation import check_is_fitted

from pyramids.annotators.saving.files import fingerprint
from pyramids.io.collection import list_images
from pyramids.io.manifest import Entry, check_manifest, update_manifest
from pyramids.io.products import Products
from pyramids.io.results import Report, Results
from pyramids.jobs import map_items
from pyramids.rasters import label_raster


class _Run(NamedTuple):
    model: Any
    fingerprint: str
    results: Results


def annotate_files(
    model: Any,
    sources: Iterable[str | PathLike[str]],
    folder: str | PathLike[str],
    *,
    overlays: bool = True,
    probabilities: bool = False,
    uncertainty: bool = False,
    polygons: bool = False,
    objects: bool = False,
    split: bool = False,
    min_size: int = 1,
) -> Report:
    """Write a mask and an overlay for each image, and ``manifest.csv`` with the keywords of all.

    Outputs keep their image's georeferencing or voxel size. A large TIFF is labelled block by block.

    Images that this model has already labelled are passed over. Another image's mask, an edited mask and a
    file that this function did not write are never lost; see docs/collections.md. The model's ``n_jobs`` and
    ``verbose`` apply, and so does `cluster`.

    Args:
        model: Any fitted annotator.
        sources: Image files, and folders to search at any depth.
        folder: Where the outputs go.
        overlays: Whether to draw them.
        probabilities: Also write each class's, as a band of a float image in ``probabilities/``.
        uncertainty: Also write that, in ``uncertainty/``.
        polygons: Also write GeoJSON, as `write_polygons` does, in ``polygons/``.
        objects: Also write a table, as from `measure`, in ``objects/``.
        split: Split touching objects, in the polygons and the table.
        min_size: Leave objects of fewer pixels out of those.

    Returns:
        A report: how many images were ``annotated``, how many were already done (``resumed``), and the error
        for each that ``failed``.

    Examples:
        >>> import tempfile
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(3, (48, 64))
        >>> model = pyr.SpatialHMMAnnotator(block_size=8).fit(images, masks)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Image.fromarray(images[0]).save(path := Path(folder, "scene.png"))
        ...     pyr.annotate_files(model, [path], Path(folder, "labelled"))
        Report(annotated=1, resumed=0, failed={})
    """
    check_is_fitted(model)
    products = Products(probabilities, uncertainty, polygons, objects, split, min_size, model.bands)
    if polygons and model.n_axes != 2:
        raise ValueError("Polygons are for flat images. For volumes, ask for the table of objects.")
    folder = Path(folder).expanduser().resolve()
    items = list_images([sources] if isinstance(sources, str | PathLike) else sources)
    check_manifest(folder)
    folder.mkdir(parents=True, exist_ok=True)
    run = _Run(model, fingerprint(model), Results(folder, model.output_legend, model.n_axes, overlays, products))
    large = [item for item in items if _is_large(model, item[0])]
    small = [item for item in items if item not in large]
    # The workers share out the small images, and then the blocks of each large one.
    outcomes = itertools.chain(
        map_items(
            _annotate_file, run, small, n_jobs=model.n_jobs, title="annotating" if model.verbose and small else None
        ),
        (_annotate_raster(run, item) for item in large),
    )
    report, entries = Report(), {}
    try:
        for (entry, is_new), (image, _) in zip(outcomes, small + large):
            entries[image] = entry
            report.count(image, entry, is_new)
    finally:
        update_manifest(folder, entries)
    return report


def _is_large(model: Any, image: str) -> bool:
    try:
        return model.takes_in_blocks(image)
    except (ValueError, OSError):  # it is reported when it is labelled
        return False


def _annotate_file(run: _Run, item: tuple[str, str]) -> tuple[Entry, bool]:
    source, name = item
    return run.results.update(source, name, run.fingerprint, functools.partial(run.model.label_file, source))


def _annotate_raster(run: _Run, item: tuple[str, str]) -> tuple[Entry, bool]:
    source, name = item
    blocks = (run.results.folder / name).with_name(f".{Path(name).name}.blocks")
    label = functools.partial(label_raster, run.model, run.fingerprint, Path(source), blocks)
    entry, is_new = run.results.update(source, name, run.fingerprint, label, in_blocks=True)
    if not entry.error:
        shutil.rmtree(blocks, ignore_errors=True)
    return entry, is_new
