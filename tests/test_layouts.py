"""Data sets as they are published and exported."""

import numpy as np
import pytest
from PIL import Image

import pyramids as pyr

PHOTO = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
MASK = (np.indices((24, 24))[1] // 12).astype(np.uint8)


def put(top, photos=(), masks=(), **texts):
    for names, array in ((photos, PHOTO), (masks, MASK)):
        for name in names:
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(top / name)
    for name, text in texts.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def pairs(top, split=None):
    data = pyr.read_dataset(top, split)
    return {i.relative_to(top).as_posix(): m.relative_to(top).as_posix() for i, m in zip(data.images, data.masks)}


@pytest.mark.parametrize("wrapper", ["", "export/"])
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{s}/{n}_jpg.rf.01.jpg", "{s}/{n}_jpg.rf.01_mask.png"),
        ("{s}/{n}_sat.jpg", "{s}/{n}_mask.png"),
        ("{s}/img_{n}.png", "{s}/mask_{n}.png"),
        ("{s}/images/{n}.jpg", "{s}/masks/{n}.png"),
        ("{s}/{n}.jpg", "{s}/masks/{n}.png"),
        ("images/{s}/{n}.jpg", "annotations/{s}/{n}.png"),
        ("images/{s}/{s}{n}.jpg", "masks/{s}{n}.png"),
        ("{s}/{n}.png", "{s}annot/{n}.png"),
        ("{s}/{n}.png", "{s}_labels/{n}_L.png"),
        ("{s}_images/{n}.png", "{s}_masks/{n}.png"),
        ("leftImg8bit/{s}/ulm/ulm_{n}_leftImg8bit.png", "gtFine/{s}/ulm/ulm_{n}_gtFine_labelIds.png"),
        (
            "leftImg8bit_trainvaltest/leftImg8bit/{s}/ulm/{n}_leftImg8bit.png",
            "gtFine_trainvaltest/gtFine/{s}/ulm/{n}_gtFine_labelIds.png",
        ),
    ],
)
def test_split_folders(image, mask, wrapper, tmp_path):
    expected = {
        s: {wrapper + image.format(s=s, n=n): wrapper + mask.format(s=s, n=n) for n in "12"}
        for s in ("train", "valid", "test")
    }
    everything = expected["train"] | expected["valid"] | expected["test"]
    put(tmp_path, everything.keys(), everything.values())
    assert pairs(tmp_path) == everything
    assert pairs(tmp_path, "train") == expected["train"]
    assert pairs(tmp_path, "val") == expected["valid"]
    assert pyr.read_dataset(tmp_path).categories is None
    with pytest.raises(ValueError, match="neither a list"):
        pyr.read_dataset(tmp_path, "holdout")


def test_roboflow_lists_must_agree_and_a_split_without_masks_is_left_out(tmp_path, caplog):
    lists = {"train/_classes.csv": "Pixel Value, Class\n0, soil\n1, weed", "valid/_classes.csv": "0,soil\n2,crop"}
    put(tmp_path, ["train/a.jpg", "valid/b.jpg", "test/c.jpg"], ["train/a_mask.png", "valid/b_mask.png"], **lists)
    data = pyr.read_dataset(tmp_path)
    assert (len(data), data.class_names) == (2, {0: "soil", 1: "weed", 2: "crop"})
    assert "test has no masks" in caplog.text
    assert pairs(tmp_path / "train") == {"a.jpg": "a_mask.png"}
    put(tmp_path, **{"valid/_classes.csv": "0,soil\n1,crop"})
    with pytest.raises(ValueError, match="another split's list"):
        pyr.read_dataset(tmp_path)


def test_images_outside_the_split_folders_are_read_too(tmp_path):
    names = ["train/a.png", "val/a.png", "extra/a.png", "b.png"]
    put(tmp_path, [f"images/{name}" for name in names], [f"masks/{name}" for name in names])
    assert pairs(tmp_path) == {f"images/{name}": f"masks/{name}" for name in names}
    assert pairs(tmp_path, "extra") == {"images/extra/a.png": "masks/extra/a.png"}


def test_cityscapes_takes_label_ids_and_its_evaluated_classes(tmp_path):
    stem = "gtFine/train/ulm/ulm_1_gtFine_"
    masks = [f"{stem}{kind}.png" for kind in ("color", "instanceIds", "labelIds", "labelTrainIds")]
    put(tmp_path, ["leftImg8bit/train/ulm/ulm_1_leftImg8bit.png"], masks, **{f"{stem}polygons.json": "{}"})
    data = pyr.read_dataset(tmp_path, "train")
    assert data.masks == [tmp_path / masks[2]]
    assert [data.class_names[n] for n in (0, 7, 9, 26, 33)] == ["void", "road", "void", "car", "bicycle"]
    assert len(set(data.class_names.values()) - {"void"}) == 19


def test_camvid(tmp_path):
    full, small = tmp_path / "full", tmp_path / "small"
    texts = {"label_colors.txt": "64 128 64\tAnimal\n0 0 0\t\tVoid\n"}
    put(full, ["701_StillsRaw_full/0001TP_1.png"], ["LabeledApproved_full/0001TP_1_L.png"], **texts)
    assert pairs(full) == {"701_StillsRaw_full/0001TP_1.png": "LabeledApproved_full/0001TP_1_L.png"}
    assert pyr.read_dataset(full).class_names == {(64, 128, 64): "Animal", (0, 0, 0): "Void"}
    texts = {"train.txt": "/data/CamVid/train/0001TP_1.png /data/CamVid/trainannot/0001TP_1.png"}
    put(
        small, ["train/0001TP_1.png", "val/0001TP_1.png"], ["trainannot/0001TP_1.png", "valannot/0001TP_1.png"], **texts
    )
    assert pairs(small, "train") == {"train/0001TP_1.png": "trainannot/0001TP_1.png"}
    assert pyr.read_dataset(small).class_names[3::8] == ("road", "void")


@pytest.mark.parametrize("masks", ["SegmentationClass", "SegmentationClassPNG"])
def test_cvat_and_labelme_exports(masks, tmp_path):
    others = ["SegmentationObject/a.png", "SegmentationClassVisualization/a.jpg"]
    texts = {"ImageSets/Segmentation/Train.txt": "a", "class_names.txt": "_background_\nfox"}
    put(tmp_path, ["JPEGImages/a.jpg"], [f"{masks}/a.png", *others], **texts)
    assert pairs(tmp_path) == pairs(tmp_path, "train") == {"JPEGImages/a.jpg": f"{masks}/a.png"}
    assert pyr.read_dataset(tmp_path).class_names == ["_background_", "fox"]


def test_a_list_with_ids_and_colours_follows_the_masks(tmp_path):
    put(tmp_path, ["images/a.png"], ["masks/a.png"], **{"classes.csv": "id,name,color\n1,fox,#ff0000"})
    assert pyr.read_dataset(tmp_path).class_names == {1: "fox"}
    put(tmp_path, ["masks/a.png"])
    assert pyr.read_dataset(tmp_path).class_names == {(255, 0, 0): "fox"}


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        (["pics/a.jpg"], ["segmentations/a.png"]),
        (["photos/a.jpg"], ["painted/b.png"]),
        (["A/1.png", "A/2.png"], ["B/1.png", "B/2.png"]),
        (["north/1.jpg", "south/2.jpg"], ["north/1.png", "south/2.png"]),
        (["north/1.jpg", "south/2.jpg"], ["north/1_drawn.png", "south/2_drawn.png"]),
        (["case1/images/a.png", "case2/images/a.png"], ["case1/masks/x.png", "case2/masks/y.png"]),
        (["seg_train/a.jpg", "seg_test/b.jpg"], []),
        (["cells-train/a.jpg", "cells-test/b.jpg"], []),
        (["imagesTr/a.png"], ["labelsTr/a.png"]),
        (["cats/a.jpg", "dogs/b.jpg", "test/c.jpg"], []),
        ([], ["SegmentationClass/a.png", "SegmentationObject/a.png"]),
    ],
)
def test_an_unknown_layout_is_never_taken_for_categories(photos, masks, tmp_path):
    put(tmp_path, photos, masks)
    with pytest.raises(ValueError, match="Expected images/"):
        pyr.read_dataset(tmp_path, strict=False)


@pytest.mark.parametrize(
    ("photos", "categories"),
    [
        (["train/a.jpg", "test/b.jpg"], None),
        (["images/Training/a.jpg", "images/val2017/b.jpg"], None),
        (["train/bus/a.jpg", "train/train/a.jpg", "val/bus/b.jpg"], ["bus", "train", "bus"]),
        (["bus/1.jpg", "train/1.jpg"], ["bus", "train"]),
        (["freight_train/1.jpg", "train_station/2.jpg"], ["freight_train", "train_station"]),
        (["with_mask/face_mask.jpg", "without_mask/face.jpg"], ["with_mask", "without_mask"]),
    ],
)
def test_categories_are_told_from_splits(photos, categories, tmp_path):
    put(tmp_path, photos)
    data = pyr.read_dataset(tmp_path)
    assert (len(data), data.masks, data.categories) == (len(photos), None, categories)


@pytest.mark.parametrize("splits", [("holdout", "train"), ("fold1", "fold2")])
def test_holdouts_and_folds_are_not_categories(splits, tmp_path):
    put(tmp_path, [f"{split}/{category}/{split}.jpg" for split in splits for category in ("cat", "dog")])
    assert pyr.read_dataset(tmp_path).categories == ["cat", "dog"] * len(splits)


def test_a_folder_that_is_left_out_is_named(tmp_path, caplog):
    expected = {f"{split}/images/a.jpg": f"{split}/masks/a.png" for split in ("holdout", "train")}
    put(tmp_path, [*expected, "old/images/a.jpg"], expected.values())
    assert pairs(tmp_path) == expected
    assert caplog.messages == [f"{tmp_path / 'old'} is not named like a split, and is left out."]


@pytest.mark.parametrize("other", ["new/c.jpg", "new/cat/c.jpg"])
def test_a_train_folder_that_may_hold_the_categories_is_refused(other, tmp_path):
    put(tmp_path, ["train/cat/a.jpg", "train/dog/b.jpg", other])
    with pytest.raises(ValueError, match="train/ is named like a split"):
        pyr.read_dataset(tmp_path)


@pytest.mark.parametrize(
    "photos",
    [
        ["mask/1.jpg", "no_mask/1.jpg"],
        ["bottles/a.jpg", "wine labels/b.jpg"],
        ["cooked/a.jpg", "raw/b.jpg"],
        ["cat/a.jpg", "cat/a_l.jpg", "dog/b.jpg", "dog/b_l.jpg"],
        ["people/face.jpg", "people/face_mask.jpg", "pets/b.jpg"],
    ],
)
def test_photographs_that_are_named_like_masks(photos, tmp_path):
    put(tmp_path, photos)
    data = pyr.read_dataset(tmp_path)
    assert (data.masks, data.categories) == (None, [photo.partition("/")[0] for photo in photos])


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/image1.png", "masks/mask1.png"),
        ("images/a.tif", "masks/a_Simple Segmentation.tif"),
        ("a.jpg", "a_mask.jpg"),
        ("a.jpg", "mask/a.jpg"),
    ],
)
def test_more_names_of_masks(image, mask, tmp_path):
    put(tmp_path, [image], [mask])
    assert pairs(tmp_path) == {image: mask}


@pytest.mark.parametrize("line", ["./images/y/a.png", "/data/set/images/y/a", "images/y/a.png,masks/y/a.png"])
def test_a_list_tells_images_of_one_name_apart_by_their_folders(line, tmp_path):
    put(tmp_path, ["images/x/a.png", "images/y/a.png"], ["masks/x/a.png", "masks/y/a.png"], **{"train.txt": line})
    assert pairs(tmp_path, "train") == {"images/y/a.png": "masks/y/a.png"}


@pytest.mark.parametrize("text", ["a.png 0\nb.png 1", "masks/a.png", 'file,label\n"a.png",cat'])
def test_a_list_of_images_names_no_classes(text, tmp_path):
    put(tmp_path, ["images/a.png"], ["masks/a.png"], **{"labels.txt": text})
    assert pyr.read_dataset(tmp_path).class_names is None


def test_a_link_to_a_folder_above_repeats_no_image(tmp_path):
    put(tmp_path, ["images/a.png"], ["masks/a.png"])
    (tmp_path / "images" / "latest").symlink_to(tmp_path / "images")
    assert pairs(tmp_path) == {"images/a.png": "masks/a.png"}


def test_split_folders_may_have_a_year(tmp_path):
    names = ["train2017/a.png", "train2017/b.png", "val2017/c.png"]
    put(tmp_path, [f"images/{name}" for name in names], [f"masks/{name}" for name in names])
    assert [[image.stem for image in part.images] for part in pyr.read_train_test(tmp_path)] == [["a", "b"], ["c"]]
    with pytest.raises(ValueError, match="is one image"):
        pyr.read_dataset(tmp_path / "images" / names[0])


def test_a_slip_in_a_keywords_column_does_not_drop_it(tmp_path):
    table = "image,cow,grass,width,fold\na.jpg,1,0,24,0\nb.jpg,{},1,24,1\nc.jpg,0,1,24,2"
    put(tmp_path, ["a.jpg", "b.jpg", "c.jpg"], **{"keywords.csv": table.format("y")})
    assert pyr.read_dataset(tmp_path).keywords == [["cow"], ["cow", "grass"], ["grass"]]
    put(tmp_path, **{"keywords.csv": table.format(2)})
    with pytest.raises(ValueError, match=r"b\.jpg has '2' under 'cow'"):
        pyr.read_dataset(tmp_path)
