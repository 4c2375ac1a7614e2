"""Images, masks and data sets as users have them."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import graphmodels as gm
import pyramids as pyr
from pyramids.io.lists import read_classes
from pyramids.io.outputs import write_mask

HALVES = np.indices((24, 32))[1] // 16
PICTURE = np.array([[200, 30, 30], [20, 60, 220]], np.uint8)[HALVES]
COLOURS = np.array([[0, 128, 0], [128, 0, 64]], np.uint8)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
    return path


def with_palette(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.array(colours, np.uint8).tobytes())
    return picture


def fit(*masks, **options):
    return pyr.SpatialHMMAnnotator(block_size=8, **options).fit([PICTURE] * len(masks), masks)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "CMYK"),
        ("a.png", "P"),
        ("a.png", "RGBA"),
        ("a.tif", "RGBA"),
        ("a.tif", "CMYK"),
        ("a.tif", "P"),
        ("A.BMP", "RGB"),
    ],
)
def test_colour_modes(name, mode, tmp_path):
    source = Image.fromarray(PICTURE)
    found = pyr.read_image(put(tmp_path / name, source.quantize(2) if mode == "P" else source.convert(mode)))
    assert np.abs(found.astype(int) - PICTURE).mean() < 3


@pytest.mark.parametrize("shape", [(24, 32), (24, 32, 3), (24, 32, 5)])
def test_deep_files_keep_every_bit(shape, tmp_path):
    values = np.random.default_rng(0).integers(4096, size=shape, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", values, compression="lzw")
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "a.tif"), values)
    if len(shape) == 3:
        tifffile.imwrite(tmp_path / "b.tif", values.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"})
        np.testing.assert_array_equal(pyr.read_image(tmp_path / "b.tif"), values)
    if shape[-1] != 5:
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
        np.testing.assert_array_equal(pyr.read_image(tmp_path / "a.png"), values)


def test_a_stack_is_never_taken_for_channels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((6, 24, 32), np.uint8))
    with pytest.raises(ValueError, match="spacing="):
        fit(HALVES).predict([tmp_path / "a.tif"])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_the_mask_follows_an_exif_rotation(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    mask = HALVES.copy()
    mask[:8] = 1
    Image.fromarray(PICTURE[0, [0, -1]][mask]).save(tmp_path / "a.jpg", exif=exif, quality=98, subsampling=0)
    upright = (pyr.read_image(tmp_path / "a.jpg")[..., 2] > 128).astype(int)
    assert upright.shape == (32, 24)
    assert fit(HALVES, features="paper").fit([tmp_path / "a.jpg"], [mask]).score([tmp_path / "a.jpg"], [upright]) == 1


def test_unreadable_and_oversized_files(tmp_path):
    whole = put(tmp_path / "a.png", PICTURE).read_bytes()
    (tmp_path / "cut.png").write_bytes(whole[:70])
    Image.new("1", (10_000, 9_000)).save(tmp_path / "huge.png")
    for name, cause in (("cut.png", "cut.png cannot be read"), ("huge.png", "past the limit")):
        with pytest.raises(gm.FormatError, match=cause):
            pyr.read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        ([0, 255], {}, [0, 255]),
        ([0, 1, 255], {}, [0, 1]),
        ([-1, 7, 26, 1000], {}, [7, 26, 1000]),
        ([0, 1, 255], {"ignore": 0}, [1, 255]),
        ([0, 255], {"ignore": 255}, [0]),
        ([-1, 0, 255], {"ignore": []}, [-1, 0, 255]),
        ([False, True], {}, [0, 1]),
    ],
)
def test_which_values_are_unlabelled(values, options, classes, caplog):
    model = fit(np.array(values)[np.indices((24, 32))[1] // 8 % len(values)], **options)
    assert model.classes_.tolist() == classes
    assert set(np.unique(model.predict([PICTURE]))) <= set(classes)
    assert "Unlabelled:" in caplog.text


def test_the_choice_is_made_once_over_all_masks_and_kept_for_scoring():
    model = fit(255 * HALVES, HALVES)
    assert model.evaluate([PICTURE], [255 * HALVES]).confusion.sum() == HALVES.size / 2
    assert model.score([PICTURE], [9 * HALVES]) == 0.5


@pytest.mark.parametrize("kind", ["rgb", "palette", "optimised palettes", "sparse"])
def test_predictions_come_back_as_the_masks_were(kind, tmp_path):
    saved = {
        "rgb": [COLOURS[HALVES]] * 2,
        "palette": [with_palette(HALVES, COLOURS)] * 2,
        "optimised palettes": [with_palette(HALVES, COLOURS), with_palette(1 - HALVES, COLOURS[::-1])],
        "sparse": [np.array([7, 1000], np.uint16)[HALVES]] * 2,
    }[kind]
    paths = [put(tmp_path / f"{number}.png", mask) for number, mask in enumerate(saved)]
    model = fit(*paths)
    write_mask(tmp_path / "out.png", model.annotate(PICTURE).indices(), model.legend_, None)
    assert model.score([PICTURE] * 2, paths) == 1
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "out.png"), pyr.read_image(paths[0]))


@pytest.mark.parametrize("damage", ["jpeg", "resize"])
@pytest.mark.parametrize("colour", [False, True])
def test_blurred_masks_are_named_as_such(damage, colour):
    disc = (np.hypot(*np.indices((96, 96)) - 45) < 30).astype(np.uint8)
    mask = Image.fromarray(COLOURS[disc] if colour else 255 * disc)
    if damage == "jpeg":
        mask.save(file := io.BytesIO(), "JPEG")
    mask = Image.open(file) if damage == "jpeg" else mask.resize((131, 131), Image.Resampling.BILINEAR)
    with pytest.raises(ValueError, match="blurred by JPEG or by resizing: mask 0"):
        pyr.HMRFAnnotator().fit([np.zeros(mask.size)], [np.array(mask)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffsky\r\n\r\nsign post \r\n", ["sky", "sign post"]),
        ("7 road\n26: car\n", {7: "road", 26: "car"}),
        ("0 128 0 tree\n128 0 64\tBrick wall", {(0, 128, 0): "tree", (128, 0, 64): "Brick wall"}),
        ("# label:color_rgb:parts:actions\ntree:0,128,0::\n", {(0, 128, 0): "tree"}),
        ("tree #008000\n", {(0, 128, 0): "tree"}),
    ],
)
def test_class_lists(text, expected, tmp_path):
    assert read_classes(put(tmp_path / "classes.txt", text)) == expected


def test_pairing_survives_suffixes_case_folders_and_strays(tmp_path):
    for name in ("images/a.JPG", "images/x/b.png", "images/y/b.png", "images/c.1.jpeg"):
        put(tmp_path / name, PICTURE)
    for name in ("Masks/a_GT.PNG", "Masks/x/b_mask.png", "Masks/y/b.png", "Masks/c.1.png"):
        put(tmp_path / name, HALVES.astype(np.uint8))
    for name in ("images/._a.JPG", "images/Thumbs.db", "Masks/.ipynb_checkpoints/a.png"):
        put(tmp_path / name, "stray")
    put(tmp_path / "train.txt", "\ufeffa.jpg\r\n\r\ny\\b\r\nc.1\r\n")
    assert len(pyr.read_dataset(tmp_path)) == 4
    masks = pyr.read_dataset(tmp_path, "train").masks
    assert [path.relative_to(tmp_path / "Masks").as_posix() for path in masks] == [
        "a_GT.PNG",
        "y/b.png",
        "c.1.png",
    ]
    put(tmp_path / "images/lonely.png", PICTURE)
    put(tmp_path / "Masks/orphan.png", PICTURE)
    with pytest.raises(ValueError, match=r"(?s)2 problems.*orphan.*lonely"):
        pyr.read_dataset(tmp_path)


def test_published_layouts(tmp_path):
    voc, stanford, msrc = tmp_path / "devkit/VOC2012", tmp_path / "iccv09Data", tmp_path / "msrc"
    for path in (
        voc / "JPEGImages/a.jpg",
        voc / "JPEGImages/unlabelled.jpg",
        stanford / "images/a.jpg",
        msrc / "Images/a.bmp",
    ):
        put(path, PICTURE)
    put(voc / "SegmentationClass/a.png", with_palette(HALVES, COLOURS))
    put(voc / "Annotations/a.xml", "")
    put(voc / "ImageSets/Segmentation/val.txt", "a\n")
    put(stanford / "labels/a.regions.txt", "\n".join(" ".join(map(str, row)) for row in 8 * HALVES - 1))
    put(stanford / "labels/a.layers.txt", "0")
    put(msrc / "GroundTruth/a_GT.bmp", (COLOURS[0] * HALVES[..., None]).astype(np.uint8))
    rows = (
        "<td><b>void</b></td><td>0</td><td>0</td><td>0</td><td>&nbsp;</td>",
        "<td>grass</td><td>0</td><td>128</td><td>0</td>",
    )
    put(msrc / "ClickMe.html", "".join(f"<tr>{row}</tr>" for row in rows))
    for folder, split, names in (
        (voc.parent, None, ("0", "1")),
        (voc, "val", ("0", "1")),
        (stanford, None, ("foreground",)),
        (msrc, None, ("grass",)),
    ):
        data = pyr.read_dataset(folder, split)
        assert (
            pyr.SpatialHMMAnnotator(block_size=8, class_names=data.class_names)
            .fit(data.images, data.masks)
            .legend_.names
            == names
        )
