"""Images, masks and data sets as users have them."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin
from samples import COLOURS, HALVES, PICTURE, fit, put, with_palette

import graphmodels as gm
import pyramids as pyr
from pyramids.annotators.examples import Example, decode
from pyramids.io.outputs import write_classes


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jpg", "CMYK"),
        ("a.png", "P"),
        ("a.png", "RGBA"),
        ("a.tif", "RGBA"),
        ("a.tif", "CMYK"),
        ("a.tif", "P"),
        ("a.tif", "YCbCr"),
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
    Image.new("1", (12_000, 11_000)).save(tmp_path / "huge.png")
    for name, cause in (("cut.png", "cut.png cannot be read"), ("huge.png", "past the limit")):
        with pytest.raises(gm.FormatError, match=cause):
            pyr.read_image(tmp_path / name)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("shape", [(24, 32), (24, 32, 3)])
def test_turned_tiffs_agree_with_turned_pngs(orientation, shape, tmp_path):
    values, exif = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(values).save(tmp_path / "a.png", exif=exif)
    tifffile.imwrite(tmp_path / "a.tif", values * np.uint16(251), extratags=[(274, "H", 1, orientation, True)])
    expected = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "a.png"), expected)
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "a.tif"), expected * np.uint16(251))


def test_masks_keep_their_values_where_pictures_are_shown_otherwise(tmp_path):
    tifffile.imwrite(tmp_path / "bits.tif", HALVES > 0)
    Image.fromarray(HALVES > 0).save(tmp_path / "fax.tif", compression="group4")
    for name in ("bits.tif", "fax.tif"):
        np.testing.assert_array_equal(pyr.read_mask(tmp_path / name), 255 * HALVES)
    tifffile.imwrite(tmp_path / "negative.tif", HALVES.astype(np.uint16), photometric="miniswhite")
    np.testing.assert_array_equal(pyr.read_mask(tmp_path / "negative.tif"), HALVES)
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "negative.tif"), 65535 - HALVES)


@pytest.mark.parametrize(("bits", "row", "ids"), [(2, b"\x1b", [0, 1, 2, 3]), (4, b"\x01\x2f", [0, 1, 2, 15])])
def test_grey_pngs_of_a_few_bits_keep_their_ids(bits, row, ids, tmp_path):
    with (tmp_path / "a.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">IIBBBBB", 4, 1, bits, 0, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(b"\0" + row))
        PngImagePlugin.putchunk(file, b"IEND", b"")
    assert pyr.read_mask(tmp_path / "a.png").tolist() == [ids]
    assert pyr.read_image(tmp_path / "a.png").tolist() == [[each * 255 // (2**bits - 1) for each in ids]]


@pytest.mark.parametrize("depth", [3, 4, 5])
@pytest.mark.parametrize("how", ["whole", "appended", "pillow", "imagej"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_volumes_however_they_were_written(depth, how, tmp_path):
    volume, path = np.random.default_rng(0).integers(3, size=(depth, 24, 32), dtype=np.uint8), tmp_path / "a.tif"
    if how == "appended":
        for plane in volume:
            tifffile.imwrite(path, plane, append=True)
    elif how == "pillow":
        Image.fromarray(volume[0]).save(path, append_images=list(map(Image.fromarray, volume[1:])))
    else:
        tifffile.imwrite(path, volume, **({"imagej": True, "metadata": {"axes": "ZYX"}} if how == "imagej" else {}))
    image, _, mask, _ = decode(Example(0, path, path), (1, 1, 1), -1)
    np.testing.assert_array_equal(image[..., 0], volume)
    np.testing.assert_array_equal(mask.values[mask.places], volume)


def test_a_preview_is_not_a_plane(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(PICTURE)
        file.write(PICTURE[::2, ::2], subfiletype=1)
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "a.tif"), PICTURE)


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
    write_classes(tmp_path / "out.png", model.annotate(PICTURE).indices(), model.legend_, None)
    assert model.score([PICTURE] * 2, paths) == 1
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "out.png"), pyr.read_image(paths[0]))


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
