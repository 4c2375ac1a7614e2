"""Scientists' jobs: polygons in, objects out, and a raster that does not fit in memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
import shapely
from common import row, run_parts, timed
from scipy import ndimage

import pyramids as pyr

_SIDE, _BLOCK, _EAST = 22_400, 1024, 500_000
_SMALLEST_NUCLEUS = 20  # pixels


def polygons(data: Path) -> None:
    """LabelMe's example and its COCO export, against the masks that LabelMe makes, which include the outlines"""
    row("format", "pixels that differ, %", "of those, farther than one pixel from a border")
    for name in ("labelme", "coco_labelme"):
        found, differ, far, total = pyr.read_dataset(data / "formats" / name), 0, 0, 0
        for image, outlines in zip(found.images, found.masks):
            expected = pyr.read_mask(data / "formats/labelme_expected" / f"{image.stem}.png")
            wrong = (pyr.read_mask(outlines) != expected) & (
                (expected != 255) | (name == "labelme")
            )  # COCO has no void
            is_inner = ndimage.minimum_filter(expected, 3) == ndimage.maximum_filter(expected, 3)
            differ, far, total = differ + wrong.sum(), far + (wrong & is_inner).sum(), total + wrong.size
        row(name, 100 * differ / total, far)


def counts(data: Path) -> None:
    """nuclei on monuseg's test slides. Its masks merge those that touch, so the truth is split in the same way"""
    train, test = pyr.read_train_test(data / "monuseg")
    model = pyr.Annotator(class_names=train.class_names).fit(train.images, train.masks)
    row("slide", "pieces: ours", "truth", "split: ours", "truth")
    for image, truth in zip(test.images, test.masks):
        masks = model.annotate(image), truth
        tables = (
            pyr.measure(mask, names=model, split=split, min_size=_SMALLEST_NUCLEUS)
            for split in (False, True)
            for mask in masks
        )
        row(image.stem, *map(len, tables))


def raster(data: Path) -> None:
    """a 502-megapixel GeoTIFF of one monuseg slide, mirrored; trained on from 60 polygons, and labelled"""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        image = _write_scene(data, folder / "in", _SIDE)
        _write_mirrored(folder / "small.tif", image, len(image))
        row("step", "seconds", "megapixels a second", "peak GB")
        seconds, peak = _run("train", folder / "in", "-o", folder / "model")
        row("train", seconds, "", peak)
        model, outputs = pyr.load(folder / "model"), iter(range(99))
        for title, work in {
            "predict, 640×640": lambda: model.predict([folder / "small.tif"]),
            "annotate_files, 640×640": lambda: pyr.annotate_files(
                model, folder / "small.tif", folder / str(next(outputs))
            ),
        }.items():
            row(title, seconds := timed(work)[0], len(image) ** 2 / 1e6 / seconds, "")
        seconds, peak = _run("annotate", folder / "model", folder / "in/scene.tif", "-o", folder / "out")
        row("annotate, 22,400×22,400", seconds, _SIDE**2 / 1e6 / seconds, peak)


def seams(data: Path) -> None:
    """how often neighbours differ across seams, and where the mirrored slide shows the same within a block"""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        image = _write_scene(data, folder / "in", 6 * _BLOCK)
        _run("train", folder / "in", "-o", folder / "model")
        _run("annotate", folder / "model", folder / "in/scene.tif", "-o", folder / "out")
        with rasterio.open(folder / "out/scene.tif") as file:
            mask = file.read(1)
    places = _BLOCK * np.arange(1, 5) - 1
    row("seams", "% across them", "% one period on")
    for title, labels in {"upright": mask, "level": mask.T}.items():
        changes = 100 * (labels[:, 1:] != labels[:, :-1]).mean(axis=0)
        row(title, changes[places].mean(), changes[places + 2 * len(image)].mean())


def _write_scene(data: Path, folder: Path, side: int) -> np.ndarray:
    """A GeoTIFF and its polygons, in a new folder. Returns the slide that it repeats."""
    slides = pyr.read_dataset(data / "monuseg", "train")
    image = pyr.read_image(slides.images[0])
    folder.mkdir()
    _write_mirrored(folder / "scene.tif", image, side)
    _write_polygons(folder / "scene.geojson", pyr.read_mask(slides.masks[0]))
    return image


def _write_mirrored(path: Path, image: np.ndarray, side: int) -> None:
    places = np.pad(np.arange(len(image)), (0, side - len(image)), "symmetric")
    place = {
        "crs": "EPSG:32633",
        "transform": rasterio.Affine(1, 0, _EAST, 0, -1, 0),
        "tiled": True,
        "compress": "zstd",
    }
    with (
        rasterio.Env(GDAL_CACHEMAX=100),
        rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", **place) as file,
    ):
        for top in range(0, side, 256):
            strip = image[places[top : top + 256]][:, places]
            file.write(np.moveaxis(strip, 2, 0), window=((top, top + len(strip)), (0, side)))


def _write_polygons(path: Path, truth: np.ndarray) -> None:
    """Discs that lie within one class, as someone might draw them."""
    rng, features = np.random.default_rng(0), []
    for value, name in enumerate(["tissue", "nucleus"]):
        depth = ndimage.distance_transform_edt(truth == value)
        for y, x in rng.permutation(np.argwhere(depth > 5))[:30]:
            disc = shapely.Point(_EAST + x + 0.5, -y - 0.5).buffer(depth[y, x])
            features.append({"type": "Feature", "properties": {"class": name}, "geometry": disc.__geo_interface__})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def _run(*arguments: object) -> tuple[float, float]:
    """A command's seconds, and the most memory that it took, in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("pyramids"), *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    run_parts(__doc__, polygons, counts, raster, seams)
