"""Polygons as labels, and as results."""

import base64
import io
import json

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask as coco_codec
from samples import HALVES, PICTURE, command, put, put_map

import pyramids as pyr

RIGHT = [[16, 0], [32, 0], [32, 24], [16, 24]]
RING = [[2, 2], [14, 2], [14, 20], [2, 20]], [[5, 6], [9, 6], [9, 10], [5, 10]]


def labelme(*shapes, image="a.png"):
    entries = [{"label": label, "points": points, "shape_type": "polygon"} for label, points in shapes]
    return json.dumps({"shapes": entries, "imagePath": image, "imageHeight": 24, "imageWidth": 32})


def geojson(*shapes, key="class", epsg=None):
    features = [
        {"type": "Feature", "properties": {key: label}, "geometry": {"type": "Polygon", "coordinates": rings}}
        for label, rings in shapes
    ]
    system = {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{epsg}"}}} if epsg else {}
    return json.dumps({"type": "FeatureCollection", "features": features} | system)


def coco(outlines, names=("a.png",)):
    images = [{"id": id, "file_name": name, "height": 24, "width": 32} for id, name in enumerate(names)]
    annotations = [{"image_id": 0, "category_id": 7, "segmentation": outlines}]
    return json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 7, "name": "blue"}]})


def fitted_on(folder, **options):
    data = pyr.read_dataset(folder, **options)
    return pyr.SpatialHMMAnnotator(block_size=8, class_names=data.class_names).fit(data.images, data.masks)


def test_a_polygon_covers_the_pixels_whose_centres_lie_inside(tmp_path):
    rng, (rows, columns) = np.random.default_rng(0), np.indices((24, 32)) + 0.5
    for number in range(25):
        points = rng.uniform(-6, 36, (rng.integers(3, 9), 2))
        path = put(tmp_path / f"{number}.json", geojson(("x", [points.tolist()])))
        mask = pyr.read_mask(pyr.Polygons(path, put(tmp_path / "a.png", PICTURE), uncovered="background"))
        assert np.array_equal(mask, shapely.contains_xy(shapely.Polygon(points), columns, rows))


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        ({"a.json": labelme(("blue", RIGHT))}, (0, 1)),
        ({"a.json": "\ufeff" + labelme(("blue", RIGHT)), "labels.txt": "__ignore__\n_background_\nx\nblue"}, (0, 2)),
        ({"a.json": labelme(("blue", RIGHT)), "classes.txt": "blue"}, (0, 1)),
        ({"annotations/all.json": coco([np.ravel(RIGHT).tolist()])}, (0, 7)),
        ({"all.json": coco({"size": [24, 32], "counts": [384, 384]})}, (0, 7)),
        ({"labels/a.txt": "1 0.5 0 1 0 1 1 0.5 1\r\n", "data.yaml": "names: [no, blue]"}, (0, 2)),
        ({"images/a.txt": "0 0.5 0 1 0 1 1 0.5 1", "classes.txt": "blue"}, (0, 1)),
        ({"a.json": labelme(("blue", RIGHT)), "out/manifest.csv": "", "out/polygons/a.geojson": geojson()}, (0, 1)),
        ({"drawn.geojson": geojson(("blue", [RIGHT]), ("background", [np.subtract(RIGHT, [16, 0]).tolist()]))}, (0, 1)),
    ],
)
def test_each_format_trains_the_same_model(files, ids, tmp_path):
    put(tmp_path / "images/a.png", PICTURE)
    for name, text in files.items():
        put(tmp_path / name, text)
    model = fitted_on(tmp_path)
    assert model.legend_.names[1] == "blue"
    assert np.array_equal(model.predict([PICTURE])[0], np.take(ids, HALVES))
    assert np.array_equal(pyr.read_mask(pyr.read_dataset(tmp_path).masks[0]), np.take(ids, HALVES))


def test_holes_are_holes_in_every_spelling(tmp_path):
    image, ring = put(tmp_path / "a.png", PICTURE), np.zeros((24, 32), np.uint8)
    ring[2:20, 2:14], ring[6:10, 5:9] = 1, 0
    packed = coco_codec.encode(np.asfortranarray(ring))
    Image.fromarray(ring[2:20, 2:14]).save(bitmap := io.BytesIO(), "PNG")
    drawn = {"label": "blue", "shape_type": "mask", "points": [[2, 2], [13, 19]]}
    texts = [
        geojson(("blue", RING)),
        coco([np.ravel(each).tolist() for each in RING[::-1]]),
        coco([np.ravel([*RING[0], RING[0][0], *RING[1], RING[1][0]]).tolist()]),
        coco(packed | {"counts": packed["counts"].decode()}),
        json.dumps(
            json.loads(labelme()) | {"shapes": [drawn | {"mask": base64.b64encode(bitmap.getvalue()).decode()}]}
        ),
    ]
    for number, text in enumerate(texts):
        polygons = pyr.Polygons(put(tmp_path / f"{number}.json", text), image, uncovered="background")
        assert np.array_equal(pyr.read_mask(polygons) > 0, ring)


def test_files_that_hold_different_classes_agree_by_name(tmp_path):
    first = put(tmp_path / "1.json", labelme(("zebra", RIGHT)))
    second = put(tmp_path / "2.json", labelme(("ant", RIGHT), ("__ignore__", RING[0])))
    model = pyr.SpatialHMMAnnotator(block_size=8).fit([PICTURE, PICTURE[..., [0, 2, 1]]], [first, second])
    assert model.legend_.names == ("background", "ant", "zebra")
    assert model.score([PICTURE], [first]) == 1
    assert model.evaluate([PICTURE], [put(tmp_path / "3.json", labelme(("new", RIGHT)))]).unseen == {"new": 384}


def test_qupath_leaves_the_rest_unlabelled_and_small_shapes_lie_on_top(tmp_path):
    shapes = ({"name": "cell"}, RING[1:]), ({"name": "Tumor"}, RING[:1]), ({"name": "Ignore*"}, [RIGHT])
    path, image = put(tmp_path / "a.geojson", geojson(*shapes, key="classification")), put(tmp_path / "a.png", PICTURE)
    assert pyr.read_mask(pyr.Polygons(path, image))[[0, 3, 7, 7], [0, 3, 7, 20]].tolist() == [255, 1, 2, 255]
    with pytest.raises(ValueError, match=r"one class, blue.*uncovered"):
        pyr.Annotator().fit([image], [put(path, geojson(("blue", [RIGHT])))])
    assert np.array_equal(fitted_on(tmp_path, uncovered="background").predict([PICTURE])[0], HALVES)


def test_polygons_serve_as_strokes_and_as_corrections(tmp_path):
    path = put(tmp_path / "a.json", labelme(("red", RING[1]), ("blue", np.add(RING[1], [18, 0]).tolist())))
    model = pyr.Annotator().fit_scribbles(PICTURE, path)
    assert model.legend_.names == ("blue", "red")
    assert np.array_equal((found := model.annotate(PICTURE)).mask(), 2 - HALVES)
    assert found.correct(put(tmp_path / "b.json", labelme(("blue", [[0, 20], [4, 20], [4, 24]])))).mask()[21, 3] == 1


def test_all_faults_are_reported_together_by_file(tmp_path):
    on_map = [(np.multiply(RIGHT, [10, -10]) + np.array([500_000, 4_000_000])).tolist()]
    texts = {
        "good": geojson(("blue", on_map), epsg=32633),
        "off": geojson(("blue", [np.add(on_map[0], 9000).tolist()])),
        "unknown": geojson(("bleu", on_map)),
        "system": geojson(("blue", on_map), epsg=32634),
        "degrees": geojson(("blue", [[[15.0, 36.1], [15.1, 36.1], [15.1, 36.2]]])),
        "broken": "{",
    }
    for name, text in texts.items():
        put_map(tmp_path / f"{name}.tif", PICTURE)
        put(tmp_path / f"{name}.geojson", text)
    put(tmp_path / "lost.json", labelme(image="lost.png"))
    put(tmp_path / "classes.txt", "red\nblue")
    lines = command("train", tmp_path, "-o", tmp_path / "m", code=1).splitlines()[1:]
    causes = {
        "off": "off the image",
        "unknown": "'bleu'",
        "system": "EPSG:32634",
        "degrees": "EPSG:4326",
        "lost": "no images",
        "broken": "line 1",
    }
    assert len(lines) == len(causes)
    assert all(any(f"{name}." in line and cause in line for line in lines) for name, cause in causes.items())
    assert np.array_equal(pyr.read_mask(pyr.Polygons(tmp_path / "good.geojson", tmp_path / "good.tif")) == 1, HALVES)


def test_a_class_is_not_made_up_from_names_or_from_an_unclassified_box(tmp_path):
    image, text = put(tmp_path / "a.png", PICTURE), geojson(("annotation", [RIGHT]), key="objectType")
    assert (pyr.read_mask(pyr.Polygons(put(tmp_path / "a.geojson", text), image)) == 255).all()
    text = geojson(("roof", [RIGHT]), key="cover").replace('"cover"', '"name": "a1", "cover"')
    with pytest.raises(ValueError, match="any of name, cover"):
        pyr.read_mask(pyr.Polygons(put(tmp_path / "b.geojson", text), image))


def test_boxes_are_no_outlines(tmp_path):
    put(tmp_path / "images/a.png", PICTURE)
    put(tmp_path / "labels/a.txt", "0 0.5 0.5 0.2 0.2")
    with pytest.raises(ValueError, match=r"a\.txt: line 1 is a box"):
        pyr.read_dataset(tmp_path)


def test_a_coco_file_names_its_split(tmp_path):
    for name, split in (("a.png", "train"), ("b.png", "val")):
        put(tmp_path / "images" / name, PICTURE)
        put(tmp_path / f"annotations/instances_{split}2017.json", coco([np.ravel(RIGHT).tolist()], [name]))
    assert [image.name for image in pyr.read_dataset(tmp_path, "val").images] == ["b.png"]
    assert [image.name for image in pyr.read_dataset(tmp_path / "annotations/instances_train2017.json").images] == [
        "a.png"
    ]


@pytest.mark.parametrize("transform", [None, (10, 0, 500_000, 0, -10, 4_000_000), (8, 6, 100, 3, -4, 900)])
def test_written_polygons_are_valid_and_give_the_mask_back(transform, tmp_path):
    rng = np.random.default_rng(0)
    image = put_map(tmp_path / "a.tif", PICTURE, transform) if transform else put(tmp_path / "a.png", PICTURE)
    for turn in range(4):
        mask, path = rng.choice(3, (24, 32), p=[0.2, 0.7, 0.1]), tmp_path / f"{turn}.geojson"
        pyr.write_polygons(path, mask, like=image, names=["background", "a", "b"])
        assert np.array_equal(pyr.read_mask(pyr.Polygons(path, image, uncovered="background")), mask)
        features = json.loads(path.read_text())["features"]
        shapes = [shapely.geometry.shape(each["geometry"]) for each in features]
        assert all(shape.is_valid and shape.exterior.is_ccw for shape in shapes)
        assert any(shape.interiors for shape in shapes)
        listed = [[each["properties"][key] for key in ("area", "x", "y")] for each in features]
        assert np.allclose(listed, [[shape.area, shape.centroid.x, shape.centroid.y] for shape in shapes], 0, 1e-4)


@pytest.mark.parametrize("folder", ["{}2017", "images"])
def test_cocos_splits_are_for_training_and_testing(folder, tmp_path):
    splits = {"train": ["a.png", "b.png", "c.png"], "val": ["d.png", "e.png"]}
    for split, names in splits.items():
        put(tmp_path / f"annotations/instances_{split}2017.json", coco([np.ravel(RIGHT).tolist()], names))
        for name in names:
            put(tmp_path / folder.format(split) / name, PICTURE)
    assert [[image.name for image in part.images] for part in pyr.read_train_test(tmp_path)] == [*splits.values()]


def test_roboflows_parent_category_shifts_no_id(tmp_path):
    document = json.loads(coco([np.ravel(RIGHT).tolist()]))
    document["categories"] = [{"id": 0, "name": "things"}, {"id": 7, "name": "blue", "supercategory": "things"}]
    np.testing.assert_array_equal(pyr.read_mask(put(tmp_path / "a.json", json.dumps(document))), 7 * HALVES)


def test_labelme_files_in_one_folder_share_their_ids(tmp_path):
    both = put(tmp_path / "a.json", labelme(("cat", RING[0]), ("dog", RIGHT)))
    one, none = put(tmp_path / "b.json", labelme(("dog", RIGHT))), put(tmp_path / "c.json", labelme())
    put(tmp_path / "settings.json", "[1")
    assert [pyr.read_mask(file)[5, 25] for file in (both, one, none)] == [2, 2, 0]


def test_other_yaml_files_do_not_stop_a_yolo_set(tmp_path):
    put(tmp_path / "images/a.png", PICTURE)
    put(tmp_path / "labels/a.txt", "0 0.5 0 1 0 1 1 0.5 1")
    for name, text in (("._data.yaml", "\0\5names"), ("build.yml", "a: [b"), ("data.yaml", "names: [cell]")):
        put(tmp_path / name, text)
    assert pyr.read_dataset(tmp_path).class_names == {0: "background", 1: "cell"}
    put(tmp_path / "data.yaml", "names: [cell")
    with pytest.raises(ValueError, match=r"data\.yaml is not valid YAML"):
        pyr.read_dataset(tmp_path)
