"""Labelling a large TIFF block by block. Each block is kept on disk, so a run can be resumed and shared out."""

import functools
import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array
from graphmodels.compiled import in_threads, single_threaded_blas
from graphmodels.storage import replacing
from pyramids.io.images.blocks import Blocks, Crop, block_windows
from pyramids.io.images.reader import read_geometry
from pyramids.io.origin import file_digest
from pyramids.io.products import Outcome
from pyramids.jobs import map_items
from pyramids.structure.resampling import Tile, Window, relative
from pyramids.structure.stitching import stitched

_MARGIN = 48  # pixels
_AT_ONCE = 2  # blocks that one process labels side by side; each takes about half a gigabyte
_LAYERS = ("indices", "uncertainty", "probabilities")


class _Job(NamedTuple):
    model: Any
    image: Path
    lighting: Any
    tiles: list[Tile]
    folder: Path
    layers: tuple[str, ...]

    def file(self, step: str, block: Window) -> Path:
        return self.folder / f"{step}-{block[0].start}-{block[1].start}.npz"


def label_raster(model: Any, fingerprint: str, image: Path, folder: Path, probabilities: bool) -> Outcome:
    """Label the blocks that ``folder`` lacks. The outcome reads them from there, so delete it only afterwards."""
    work = hashlib.sha256(f"{fingerprint} {file_digest(image)} {probabilities}".encode()).hexdigest()[:16]
    for other in folder.iterdir() if folder.exists() else ():
        if other.name != work:
            shutil.rmtree(other)
    shape = read_geometry(image).shape
    tiles = [_with_margin(block, shape) for block in block_windows(shape)]
    job = _Job(model, image, model.survey_raster(image), tiles, folder / work, _LAYERS[: 2 + probabilities])

    due = [tile for tile in tiles if not job.file("labelled", tile.core).exists()]
    at_once = 1 if model.features else _AT_ONCE  # a network may not be safe to call from two threads
    groups = [due[first : first + at_once] for first in range(0, len(due), at_once)]
    for _ in map_items(_label_blocks, job, groups, n_jobs=model.n_jobs, title=image.name if model.verbose else None):
        pass
    in_threads(functools.partial(_stitch_block, job), range(len(tiles)))

    picture = Blocks(shape, lambda block: model.read(Crop(image, block)))
    layers: Any = (Blocks(shape, functools.partial(_read_layer, job, name)) for name in job.layers)
    return Outcome(picture, *layers)


def _with_margin(block: Window, shape: tuple[int, ...]) -> Tile:
    window = tuple(
        slice(max(side.start - _MARGIN, 0), min(side.stop + _MARGIN, size)) for side, size in zip(block, shape)
    )
    return Tile(window, block, relative(block, window))


def _label_blocks(job: _Job, tiles: list[Tile]) -> None:
    with single_threaded_blas():
        in_threads(functools.partial(_label_block, job), tiles)


def _label_block(job: _Job, tile: Tile) -> None:
    outcome = job.model.label_window(job.image, tile.window, job.lighting, "probabilities" in job.layers)
    types = np.min_scalar_type(-len(job.model.legend_)), np.float16, np.float32
    _write(job, "labelled", tile, [getattr(outcome, name).astype(dtype) for name, dtype in zip(job.layers, types)])


def _stitch_block(job: _Job, number: int) -> None:
    def layers_of(other: int) -> list[Array]:
        with np.load(job.file("labelled", job.tiles[other].core)) as layers:
            return [layers[name] for name in job.layers]

    if not job.file("stitched", job.tiles[number].core).exists():
        _write(job, "stitched", job.tiles[number], stitched(number, job.tiles, layers_of))


def _write(job: _Job, step: str, tile: Tile, layers: Sequence[Any]) -> None:
    with replacing(job.file(step, tile.core)) as file:
        np.savez(file, **dict(zip(job.layers, layers)))


def _read_layer(job: _Job, name: str, block: Window) -> Array:
    with np.load(job.file("stitched", block)) as layers:
        return layers[name] if name == "indices" else layers[name].astype(np.float32)
