"""Measuring masks and writing tables; and what becomes of the files that were written."""

import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from PIL import Image
from samples import HALVES, PICTURE, command, fit, put, put_map

import pyramids as pyr


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def discs(count):
    rows, columns = np.indices((8 * (1 + count // 40), 320))
    ids = np.where((rows % 8 < 5) & (columns % 8 < 5), rows // 8 * 40 + columns // 8 + 1, 0)
    return np.where(ids > count, 0, ids)


def test_a_table_keeps_an_index_that_says_something(tmp_path):
    def lines(table):
        pyr.write_table("a.csv", table)
        return (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()

    table = pyr.measure([[1, 1, 0, 2]], names=["background", "=cell", "dust"])[["class", "pixels"]]
    expected = ["class,pixels", "'=cell,2", "dust,1"]
    for same in (table, table.groupby("class").sum(), table.groupby("class")["pixels"].sum()):
        assert lines(same) == expected
    assert lines(table.set_index("class", drop=False)) == expected
    assert lines(table[table["pixels"] < 2]) == ["class,pixels", "dust,1"]
    assert lines(table.describe())[1] == "count,2"
    with pytest.raises(ValueError, match=r"Name it b\.csv"):
        pyr.write_table("b.xlsx", table)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32633"])
def test_spacing_sets_sizes_on_a_map_and_leaves_places(crs, tmp_path):
    transform = (1e-4, 0, 10, 0, -1e-4, 50) if crs == "EPSG:4326" else None
    mask = put_map(tmp_path / "a.tif", HALVES[..., None].astype(np.uint8), transform, crs)
    table = pyr.measure(mask, spacing=(2, 3))
    assert (table["area"][0], table["unit"][0]) == (pytest.approx(6 * 384), "m")
    assert table[["x", "y"]].equals(pyr.measure(mask)[["x", "y"]])


@pytest.mark.parametrize("spacing", [0.5, (0, -1), (1, np.nan), (1,)])
def test_bad_spacing_is_named(spacing):
    with pytest.raises(ValueError, match="spacing must have"):
        pyr.measure(HALVES, spacing=spacing)


@pytest.mark.parametrize("count", [9, 255, 1200])
def test_a_label_image_has_a_row_for_each_object(count):
    assert pyr.measure(discs(count))["class"].tolist() == [str(id + 1) for id in range(count)]
    table = pyr.measure(discs(count), names=["background", "cell"], classes="cell")
    assert table[["class", "pixels"]].values.tolist() == [["cell", 25]] * count


def test_a_few_ids_are_objects_only_beside_two_names():
    touching = np.pad([[1, 1, 2, 2, 3]], 1)
    assert pyr.measure(touching, names=["background", "cell"])["class"].tolist() == ["cell"] * 3
    assert pyr.measure(touching)["class"].tolist() == ["0", "1", "2", "3"]


def test_the_command_takes_names_from_a_model_or_a_list(tmp_path):
    mask = put(tmp_path / "a.png", HALVES.astype(np.uint8))
    fit(HALVES, class_names=["background", "cell"]).save("names.model")
    put(tmp_path / "names.txt", "background\ncell")
    for kind in ("model", "txt"):
        command("measure", mask, "--names", f"names.{kind}", "-o", f"{kind}.csv")
        assert pd.read_csv(f"{kind}.csv")["class"].tolist() == ["cell"]


@pytest.mark.parametrize("inverted", [False, True])
def test_intensities_are_not_those_of_a_lookup_table(inverted):
    values, table = (30 + 70 * HALVES).astype(np.uint8), np.outer([257, 0, 100], np.arange(256)).astype(np.uint16)
    grey = {"photometric": "miniswhite", "description": "ImageJ=1.54f\n", "metadata": None}
    tifffile.imwrite("a.tif", values, **(grey if inverted else {"imagej": True, "colormap": table}))
    assert pyr.read_image("a.tif")[0, -1].tolist() == (155 if inverted else [100, 0, 39])  # what models see
    assert pyr.measure(HALVES, "a.tif")["mean_intensity"].tolist() == [100]
    pyr.annotate_files(pyr.SpatialHMMAnnotator(block_size=8).fit(["a.tif"], [HALVES]), "a.tif", "out", objects=True)
    assert pd.read_csv("out/objects/a.csv")["mean_intensity"].tolist() == [100]


def test_written_masks_and_images_serve_as_inputs(tmp_path):
    for folder, ending in (("masks", "mask"), ("drawn", "strokes")):
        put(tmp_path / folder / "a.jpg", PICTURE)
        pyr.write_mask(f"{folder}/a_{ending}.png", HALVES)
        pyr.write_mask(f"{folder}/other.png", HALVES)
        data = pyr.read_dataset(folder, strokes=ending == "strokes")
        assert [file.name for file in (*data.images, *data.masks)] == ["a.jpg", f"a_{ending}.png"]
    pyr.write_image("masks/index.tif", PICTURE / 255)
    assert pyr.annotate_files(fit(HALVES), "masks", "out").annotated == 2
    assert pyr.annotate_files(fit(HALVES), ["masks/a.jpg", "masks/other.png"], "named").annotated == 2


def test_a_folder_of_results_serves_as_masks(tmp_path):
    put(tmp_path / "set/images/a.png", PICTURE)
    pyr.annotate_files(fit(HALVES), "set/images", "set/masks", uncertainty=True, probabilities=True, objects=True)
    assert [mask.as_posix() for mask in pyr.read_dataset("set").masks] == ["set/masks/a.png"]


def test_outputs_of_a_replaced_mask_move_aside_unless_they_were_edited(tmp_path, caplog):
    def left():
        return sorted(path.parent.name for path in tmp_path.glob("out/*/a.*"))

    image, first = put(tmp_path / "a.png", PICTURE), fit(HALVES)
    pyr.annotate_files(first, image, "out", objects=True, polygons=True)
    pyr.annotate_files(first, image, "out", uncertainty=True)
    assert left() == ["objects", "overlays", "polygons", "uncertainty"]
    put(tmp_path / "out/polygons/a.geojson", "edited")
    assert pyr.annotate_files(fit(1 - HALVES), image, "out", overlays=False).annotated == 1
    assert left() == ["polygons"] and "a.geojson is of an earlier mask" in caplog.text
    assert sorted(path.parent.name for path in tmp_path.glob("out/earlier/*/a.*")) == [
        "objects",
        "overlays",
        "uncertainty",
    ]


def test_paths_to_annotate(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    put(tmp_path / "home/photos/a.jp2", PICTURE)
    Image.fromarray(PICTURE).save(tmp_path / "home/photos/b.jfif")
    assert pyr.annotate_files(fit(HALVES), "~/photos", "~/out").annotated == 2
    pyr.write_mask("~/mask.png", HALVES)
    with pytest.raises(FileNotFoundError, match=r"no file or folder .*photoz"):
        pyr.annotate_files(fit(HALVES), "photoz", "out")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_an_annotation_keeps_its_pixel_size_in_another_format():
    tifffile.imwrite("a.ome.tif", PICTURE, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5})
    pyr.write_mask("a.nii.gz", fit(HALVES).annotate("a.ome.tif"))
    header = nibabel.load("a.nii.gz").header
    assert (header.get_zooms(), header.get_xyzt_units()[0]) == ((0.25, 0.5), "micron")
    pyr.write_mask("b.tif", pyr.SpatialHMMAnnotator(block_size=8).fit(["a.nii.gz"], [HALVES]).annotate("a.nii.gz"))
    geometry = pyr.read_geometry("b.tif")
    assert (geometry.spacing, geometry.unit) == ((0.5, 0.25), "µm")
    assert geometry.to_pixels(np.array([[0.125, 0.75]])).tolist() == [[1, 0]]


def test_a_nifti_mask_declares_its_unlabelled_value():
    pyr.write_mask("a.nii.gz", np.ma.masked_equal([[0, 128, 7]], 7))
    assert np.ma.getmaskarray(pyr.read_image("a.nii.gz")).tolist() == [[False, False, True]]


def test_an_ome_tiff_of_several_images_is_refused():
    def write(*others):
        with tifffile.TiffWriter("a.ome.tif") as file:
            for name, values in (("slide", PICTURE), *others):
                file.write(values, metadata={"Name": name})

    write(("label", PICTURE), ("small", PICTURE[::4, ::4]))
    np.testing.assert_array_equal(pyr.read_image("a.ome.tif"), PICTURE)
    write(("next well", PICTURE))
    with pytest.raises(ValueError, match="2 separate images"):
        pyr.read_image("a.ome.tif")


def test_a_maps_mask_is_found_after_its_overviews(tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        with rasterio.open(put_map(tmp_path / "a.tif", PICTURE), "r+") as file:
            file.build_overviews([2, 4])
        with rasterio.open("a.tif", "r+") as file:
            file.write_mask(HALVES > 0)
    with tifffile.TiffFile("a.tif") as file:
        assert [page.is_mask for page in file.pages][:4] == [False, False, False, True]
    np.testing.assert_array_equal(pyr.read_image("a.tif").mask[..., 0], HALVES == 0)
