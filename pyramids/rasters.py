"""Labelling a large TIFF block by block. Each block is kept on disk, so a run can be resumed and shared out."""

import hashlib
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array
from graphmodels.storage import replacing
from pyramids.io.images.blocks import Blocks, Crop, block_windows
from pyramids.io.images.reader import read_geometry
from pyramids.io.origin import file_digest
from pyramids.io.products import Outcome
from pyramids.jobs import map_items
from pyramids.structure.resampling import Window


class _Job(NamedTuple):
    model: Any
    image: Path
    lighting: Any
    folder: Path
    probabilities: bool


def label_raster(model: Any, fingerprint: str, image: Path, folder: Path, probabilities: bool) -> Outcome:
    """Label the blocks that ``folder`` lacks. The outcome reads them from there, so delete it only afterwards."""
    work = hashlib.sha256(f"{fingerprint} {file_digest(image)} {probabilities}".encode()).hexdigest()[:16]
    for other in folder.iterdir() if folder.exists() else ():
        if other.name != work:
            shutil.rmtree(other)
    shape = read_geometry(image).shape
    job = _Job(model, image, model.survey_raster(image), folder / work, probabilities)
    due = [window for window in block_windows(shape) if not _file_of(job, window).exists()]
    for _ in map_items(_label_block, job, due, n_jobs=model.n_jobs, title=image.name if model.verbose else None):
        pass

    def layer(name: str) -> Blocks:
        return Blocks(shape, lambda window: _read_block(job, window, name))

    picture = Blocks(shape, lambda window: model.read(Crop(image, window)))
    return Outcome(picture, layer("indices"), layer("uncertainty"), layer("probabilities") if probabilities else None)


def _label_block(job: _Job, window: Window) -> None:
    outcome = job.model.label_block(job.image, window, job.lighting, job.probabilities)
    layers = {"indices": outcome.indices.astype(np.int16), "uncertainty": outcome.uncertainty.astype(np.float16)}
    if job.probabilities:
        layers["probabilities"] = outcome.probabilities
    with replacing(_file_of(job, window)) as file:
        np.savez(file, **layers)


def _read_block(job: _Job, window: Window, name: str) -> Array:
    with np.load(_file_of(job, window)) as layers:
        return layers[name] if name == "indices" else layers[name].astype(np.float32)


def _file_of(job: _Job, window: Window) -> Path:
    return job.folder / f"{window[0].start}-{window[1].start}.npz"
