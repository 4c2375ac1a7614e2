"""Results lie where their images do, as other libraries read them; measurements; and large rasters."""

import csv
import json
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import tifffile
from samples import HALVES, PICTURE, command, fit, put, put_map
from skimage.measure import regionprops

import pyramids as pyr
from pyramids import rasters
from pyramids.io.images.blocks import Crop
from pyramids.io.images.reader import read_stored
from pyramids.structure.resampling import tiles
from pyramids.structure.stitching import stitched

TRUTH = np.repeat(HALVES[None], 5, axis=0).astype(np.uint8)
VOLUME = np.random.default_rng(0).normal(900 + 700 * TRUTH.astype(int), 30).astype(np.uint16)
AFFINE = np.array([[0, -0.5, 0, 10], [0.25, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
ALL = ("--probabilities", "--uncertainty", "--objects")


def rows_of(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


def put_volume(path, values):
    path.parent.mkdir(exist_ok=True)
    if ".nii" in path.name:
        nibabel.save(nibabel.Nifti1Image(values.T, AFFINE), path)
    elif ".ome" in path.name:
        sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3000, "PhysicalSizeZUnit": "nm"}
        tifffile.imwrite(path, values, metadata={"axes": "ZYX"} | sizes)
    else:
        metadata = {"axes": "ZYX", "spacing": 3, "unit": "micron"}
        tifffile.imwrite(path, values, imagej=True, resolution=(4, 2), metadata=metadata)
    return path


@pytest.mark.parametrize(
    ("crs", "transform", "tags"),
    [
        ("EPSG:32633", (10, 0, 500_000, 0, -10, 4_000_000), {}),
        ("EPSG:32633", (8, 6, 500_000, 6, -8, 4_000_000), {"AREA_OR_POINT": "Point"}),
        ("+proj=laea +lat_0=52 +lon_0=10 +datum=WGS84", (10, 0, 0, 0, -10, 0), {}),
    ],
)
def test_every_output_of_a_map_lies_on_it(crs, transform, tags, tmp_path):
    picture = PICTURE.copy()
    picture[:4] = 0
    image = put_map(tmp_path / "in/a.tif", picture, transform, crs=crs, nodata=0, tags=tags)
    (model := fit(HALVES)).save(tmp_path / "m")
    command("annotate", tmp_path / "m", image, "-o", tmp_path / "out", *ALL, "--polygons")
    pyr.write_mask(tmp_path / "array.tif", HALVES, like=image)
    pyr.write_mask(tmp_path / "found.tif", model.annotate(image))
    np.save(tmp_path / "scores.npy", np.eye(2)[HALVES] * 0.8 + 0.1)
    files = [f"--{kind}={tmp_path / kind}.tif" for kind in ("output", "probabilities", "uncertainty")]
    command("refine", image, tmp_path / "scores.npy", *files)
    outputs = [path for path in tmp_path.rglob("*.tif") if path != image]
    assert len(outputs) == 8
    with rasterio.open(image) as source:
        for path in outputs:
            with rasterio.open(path) as output:
                assert (output.crs, output.transform) == (source.crs, source.transform)
                assert np.array_equal(output.read_masks(1), source.dataset_mask())
                if "uncertainty" not in str(path):
                    assert np.array_equal(output.read(output.count)[4:].round(), HALVES[4:])
        (row,) = rows_of(tmp_path / "out/objects/a.csv")
        assert np.allclose([float(row[key]) for key in ("x", "y", "area")], [*source.xy(13.5, 23.5), 32_000], 0, 0.01)
    assert all(0.9 < float(row["confidence"]) <= 1 for row in rows_of(tmp_path / "out/manifest.csv"))
    with pytest.raises(ValueError, match="lose the image's place"):
        pyr.write_mask(tmp_path / "a.png", HALVES, like=image)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.ome.tif", "a.tif"])
def test_a_volume_needs_no_spacing_and_keeps_its_own(name, tmp_path):
    image = put_volume(tmp_path / "images" / name, VOLUME)
    put_volume(tmp_path / "strokes" / name, (TRUTH + 1) * (np.indices(TRUTH.shape)[2] % 16 == 8).astype(np.uint8))
    command("train", tmp_path, "--strokes", "-o", tmp_path / "m")
    assert np.allclose(pyr.load(tmp_path / "m").spacing_, (3, 0.5, 0.25))
    for expected in ("1 annotated", "1 already done"):
        assert expected in command("annotate", tmp_path / "m", image, "-o", tmp_path / "out", *ALL)
    for folder in ("", "probabilities", "uncertainty"):
        path = tmp_path / "out" / folder / name
        assert np.allclose(pyr.read_geometry(path).spacing, (3, 0.5, 0.25))
        if ".nii" in name:
            assert np.allclose(nibabel.load(path).affine, AFFINE)
            assert nibabel.load(path).shape[:3] == (32, 24, 5)
        else:
            with tifffile.TiffFile(path) as file:
                assert file.series[0].axes == ("ZCYX" if folder == "probabilities" else "ZYX")
                assert (
                    'PhysicalSizeZ="3' in file.ome_metadata if ".ome" in name else file.imagej_metadata["spacing"] == 3
                )
    assert np.array_equal(pyr.read_mask(tmp_path / "out" / name), TRUTH + 1)
    assert np.array_equal(pyr.read_image(tmp_path / "out/probabilities" / name).argmax(axis=-1), TRUTH)
    assert np.allclose(pyr.measure(tmp_path / "out" / name)["volume"], 5 * 24 * 16 * 3 * 0.5 * 0.25)


def test_a_mask_in_another_orientation_is_turned_and_one_elsewhere_is_refused(tmp_path):
    image, mask = put_volume(tmp_path / "a.nii", VOLUME), nibabel.Nifti1Image(TRUTH.T, AFFINE)
    nibabel.save(mask.as_reoriented([[2, -1], [0, 1], [1, -1]]), tmp_path / "turned.nii")
    assert np.allclose(pyr.measure(tmp_path / "turned.nii", image)["mean_intensity"], 1600, atol=5)
    nibabel.save(nibabel.Nifti1Image(TRUTH.T, AFFINE + 4 * np.eye(4, k=3)), tmp_path / "moved.nii")
    assert "another place" in pyr.Annotator().find_problems([image], [tmp_path / "moved.nii"])[0]
    with pytest.raises(ValueError, match="transpose"):
        pyr.write_mask(tmp_path / "b.nii", TRUTH.T, like=image)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    image = put_volume(tmp_path / "a.nii", VOLUME)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[nifti\]"):
        pyr.read_image(image)


def test_bands_are_chosen(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(2, 24, 32, 2), dtype=np.uint8)
    first, second = (put_map(tmp_path / f"{k}.tif", np.dstack([noise[k], PICTURE])) for k in (0, 1))
    assert np.array_equal(pyr.read_image(first, bands=[2, 3, 4]), PICTURE)
    model = pyr.SpatialHMMAnnotator(block_size=8, bands=[2, 3, 4]).fit([first], [HALVES])
    assert np.array_equal(model.predict_proba([second])[0], fit(HALVES).predict_proba([PICTURE])[0])
    with pytest.raises(ValueError, match="bands 0 to 2"):
        model.predict([PICTURE])


def test_measurements_agree_with_scikit_image_and_touching_objects_are_split():
    rows, columns = np.indices((60, 120))
    mask = (np.hypot(rows - 20, columns - 20) < 12) | (np.hypot(rows - 24, columns - 39) < 11)
    mask |= np.hypot((rows - 35 + (columns - 90) / 3) / 8, (columns - 90) / 25) < 1
    table = pyr.measure(mask, rows * 2.0, spacing=(0.5, 2))
    theirs = regionprops(mask * (1 + (columns > 58)), rows * 2.0, spacing=(0.5, 2))
    for ours, name in {"area": "area", "length": "axis_major_length", "width": "axis_minor_length"}.items():
        assert np.allclose(table[ours], [each[name] for each in theirs], rtol=0.01)
    assert np.allclose(table["mean_intensity"], [each.intensity_mean for each in theirs])
    split = pyr.measure(mask, split=True)
    assert (len(split), split["pixels"].sum()) == (3, mask.sum())
    assert len(pyr.measure(mask, split=True, min_size=400)) == 2
    assert list(pyr.measure(0 * mask).columns) == list(split.columns)


def test_areas_in_degrees_are_given_in_square_metres(tmp_path):
    image = put_map(tmp_path / "a.tif", PICTURE, (0.001, 0, 10, 0, -0.001, 60.012), crs="EPSG:4326")
    (row,) = pyr.measure(HALVES, image).to_dict("records")
    assert (row["unit"], row["area"]) == ("m", pytest.approx(384 * 111.412 * 55.800, rel=1e-4))


def test_web_mercator_gives_ground_areas_and_an_unknown_unit_is_not_called_metres(tmp_path):
    image = put_map(tmp_path / "a.tif", PICTURE, (10, 0, 0, 0, -10, 8_399_858), crs="EPSG:3857")  # at 60° north
    assert pyr.measure(HALVES, image)["area"][0] == pytest.approx(38_400 / 4, rel=0.005)
    image = put_map(tmp_path / "b.tif", PICTURE, crs="EPSG:2263", GEOTIFF_VERSION="1.1")
    assert pyr.measure(HALVES, image)["unit"][0] != "m"


@pytest.mark.parametrize("marking", ["mask", "alpha"])
def test_a_collar_stays_without_data_in_masks_and_means(marking, tmp_path):
    shown = np.uint8(255) * (np.indices(HALVES.shape)[0] >= 4)
    values = np.dstack([PICTURE * (shown[..., None] > 0), shown])[..., : 3 + (marking == "alpha")]
    image = put_map(tmp_path / "a.tif", values)
    if marking == "mask":
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(image, "r+") as file:
            file.write_mask(shown)
        assert pyr.measure(HALVES, image)["mean_intensity_2"][0] == pytest.approx(220)
        assert np.array_equal(read_stored(Crop(image, np.s_[2:9, 3:8])).has_data, shown[2:9, 3:8] > 0)
    np.save(tmp_path / "scores.npy", np.eye(2)[HALVES])
    command("refine", image, tmp_path / "scores.npy", "-o", tmp_path / "refined.tif")
    for mask in (fit(HALVES).predict([image])[0], pyr.read_mask(tmp_path / "refined.tif")):
        assert np.array_equal(mask, np.where(shown, HALVES, 255))


def test_scores_are_turned_to_their_image_or_refused(tmp_path):
    image, scores = put_map(tmp_path / "a.tif", PICTURE), np.eye(2, dtype=np.float32)[HALVES[::2, ::-2]]
    put_map(tmp_path / "mirrored.tif", scores, (-20, 0, 500_320, 0, -20, 4_000_000))
    command("refine", image, tmp_path / "mirrored.tif", "-o", tmp_path / "out.tif")
    assert np.array_equal(pyr.read_mask(tmp_path / "out.tif"), HALVES)
    assert "another place" in command(
        "refine", image, put_map(tmp_path / "b.tif", scores), "-o", tmp_path / "out.tif", code=1
    )


def test_an_edited_table_is_kept_and_a_mask_can_be_measured_again(tmp_path):
    image, out = put(tmp_path / "a.png", PICTURE), tmp_path / "out"
    put(out / "manifest.csv", "image,mask,category,keyword,share,error\nold.png,old-mask.png,,sky,1,\n")
    model = fit(HALVES, class_names=["background", "=cell"])
    for options in ({}, {"objects": True}, {"objects": True, "min_size": 2}):
        assert pyr.annotate_files(model, [image], out, **options).annotated == 1
    assert [row["keyword"] for row in rows_of(out / "manifest.csv")] == ["sky", "background", "'=cell"]
    edited = put(out / "objects/a.csv", "my notes")
    assert "is kept" in pyr.annotate_files(model, [image], out, objects=True).failed[str(image)]
    command("measure", out / "a.png", "-o", edited, code=1)
    assert edited.read_text() == "my notes"
    command("measure", out / "a.png", "--image", image, "-o", tmp_path / "again.csv")
    assert pd.read_csv(tmp_path / "again.csv")[["class", "mean_intensity_2"]].values.tolist() == [["'=cell", 220]]


def test_refined_probabilities_agree_with_the_labels(unseen):
    scores = np.random.default_rng(0).dirichlet(np.ones(4), (14, 18)) / 2 + np.eye(4)[unseen[1][0][::4, ::4]] / 2
    chances = pyr.refine_proba(unseen[0][0], scores, strength=0.5)
    assert np.array_equal(chances.argmax(axis=-1), pyr.refine(unseen[0][0], scores, strength=0.5))
    assert np.allclose(chances.sum(axis=-1), 1, atol=1e-4)


@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (32, 48), "compression": "zlib", "predictor": True},
        {"tile": (16, 16), "planarconfig": "separate"},
        {"rowsperstrip": 7, "compression": "lzw"},
        {"byteorder": ">"},
        {"metadata": {"axes": "CYX"}, "photometric": "minisblack", "ome": True, "tile": (32, 32)},
    ],
)
def test_a_window_is_that_part_of_the_whole(layout, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(60_000, size=(75, 101, 3), dtype=np.uint16)
    is_planar = "planarconfig" in layout or "ome" in layout
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(values, 2, 0) if is_planar else values, **{"photometric": "rgb"} | layout
    )
    for _ in range(8):
        window = tuple(
            slice(start := int(rng.integers(size)), int(rng.integers(start, size)) + 1) for size in (75, 101)
        )
        assert np.array_equal(read_stored(Crop(tmp_path / "a.tif", window)).values, values[window])


def test_a_patch_that_two_tiles_disagree_about_is_not_cut_at_their_seam():
    pieces, rng = list(tiles((96, 200), 96 * 128)), np.random.default_rng(0)
    (seam,) = {tile.core[1].start for tile in pieces} - {0}
    for _ in range(10):
        labels = np.zeros((2, 96, 200), int)
        for row in range(0, 96, 8):
            start = seam + rng.integers(-14, 6)
            labels[rng.integers(2), row : row + 5, start : start + 9] = 1
        joined = np.hstack([stitched(k, pieces, lambda n, each=labels: [each[n][pieces[n].window]])[0] for k in (0, 1)])
        assert set(joined[::8].sum(axis=1)) == {0, 9}


@pytest.mark.parametrize("labels", ["polygons", "mask"])
def test_a_raster_past_the_limit_is_trained_on_labelled_and_resumed_in_blocks(labels, tmp_path, monkeypatch):
    for name, value in {
        "pixels.MAX_PIXELS": 20_000,
        "io.products.MAX_PIXELS": 20_000,
        "io.images.tiff.LARGE_PIXELS": 9999,
    }.items():
        monkeypatch.setattr(f"pyramids.{name}", value)
    for module in ("io.images.blocks", "io.images.writer", "annotators.windows"):
        monkeypatch.setattr(f"pyramids.{module}.BLOCK", 64)
    monkeypatch.setattr("pyramids.rasters._MARGIN", 16)
    monkeypatch.setattr("pyramids.structure.resampling._PATCH", 24)
    monkeypatch.setattr("pyramids.io.outputs._LARGEST_OVERLAY", 32)
    truth = 1 + (np.indices((150, 200))[1] > 90)
    values = np.random.default_rng(0).normal(np.array([[0, 0], [200, 150], [2500, 900]])[truth], 20).astype(np.uint16)
    values[:90, :85] = truth[:90, :85] = 0
    image = put_map(tmp_path / "in/scene.tif", values, nodata=0, tiled=True, blockxsize=32, blockysize=32)
    boxes = {"dark": (500_100, 3_998_600, 500_880, 3_998_800), "light": (500_930, 3_999_000, 501_900, 3_999_200)}
    features = [
        {"type": "Feature", "properties": {"cover": name}, "geometry": shapely.box(*box).__geo_interface__}
        for name, box in boxes.items()
    ]
    if labels == "mask":
        put_map(tmp_path / "in/scene_mask.tif", truth[..., None].astype(np.uint8), nodata=0)
    put(tmp_path / "in/fields.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(ValueError, match="past the limit"):
        pyr.read_image(image)
    command("train", tmp_path / "in", "-o", tmp_path / "m", "--set", "max_samples=2000")
    model, out, done, label = pyr.load(tmp_path / "m"), tmp_path / "out", [], rasters._label_block

    def interrupted_once(job, window):
        done.append(window)
        if len(done) == 5:
            raise KeyboardInterrupt
        label(job, window)

    monkeypatch.setattr(rasters, "_label_block", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        pyr.annotate_files(model, [image], out, probabilities=True)
    assert pyr.annotate_files(model, [image], out, probabilities=True).annotated == 1
    assert pyr.annotate_files(model, [image], out, probabilities=True).resumed == 1
    assert "limit" in pyr.annotate_files(model, [image], out, objects=True).failed[str(image)]
    assert len(done) == 12 + 1
    assert not list(out.glob(".*"))
    with rasterio.open(out / "scene.tif") as mask, rasterio.open(out / "probabilities/scene.tif") as chances:
        assert mask.transform == chances.transform == rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
        assert (mask.read(1, masked=True).filled(0) == truth).mean() > 0.99
        assert ((1 + chances.read(2, masked=True).round()).filled(0) == truth).mean() > 0.99
    assert pyr.annotate_files(model, [image], out, uncertainty=True).annotated == 1  # so the mask counts as unedited
    assert model.score(*((data := pyr.read_dataset(tmp_path / "in")).images, data.masks)) > 0.99
