"""Annotate a collection of files. A run can be stopped at any point and resumed, and loses nothing."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.utils.validation import check_is_fitted

from pyramids.annotators.saving.files import fingerprint
from pyramids.io.collection import list_images
from pyramids.io.manifest import Entry, check_manifest, update_manifest
from pyramids.io.results import Report, Results
from pyramids.jobs import map_items


class _Run(NamedTuple):
    model: Any
    fingerprint: str
    results: Results


def annotate_files(
    model: Any, sources: Iterable[str | PathLike[str]], folder: str | PathLike[str], *, overlays: bool = True
) -> Report:
    """Write a mask and an overlay for each image, and ``manifest.csv`` with the keywords of all.

    Images that this model has already labelled are passed over. Another image's mask, an edited mask and a
    file that this function did not write are never lost; see docs/collections.md. The model's ``n_jobs`` and
    ``verbose`` apply, and so does `cluster`.

    Args:
        model: Any fitted annotator.
        sources: Image files, and folders to search at any depth.
        folder: Where the outputs go.
        overlays: Whether to draw them.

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
    folder = Path(folder).resolve()
    items = list_images([sources] if isinstance(sources, str | PathLike) else sources)
    check_manifest(folder)
    folder.mkdir(parents=True, exist_ok=True)
    run = _Run(model, fingerprint(model), Results(folder, model.output_legend, model.n_axes, overlays))
    outcomes = map_items(_annotate_file, run, items, n_jobs=model.n_jobs, title="annotating" if model.verbose else None)
    report, entries = Report(), {}
    try:
        for (entry, is_new), (image, _) in zip(outcomes, items):
            entries[image] = entry
            report.count(image, entry, is_new)
    finally:
        update_manifest(folder, entries)
    return report


def _annotate_file(run: _Run, item: tuple[str, str]) -> tuple[Entry, bool]:
    source, name = item
    return run.results.update(source, name, run.fingerprint, lambda: run.model.label_file(source))
