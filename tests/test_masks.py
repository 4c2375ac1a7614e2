"""Which values of a mask are classes, and which are unlabelled."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw
from samples import COLOURS, HALVES, PICTURE, command, fit, put, with_palette
from scipy import ndimage

import pyramids as pyr
from graphmodels.display import colours
from pyramids.annotators.examples import Example, stored_of
from pyramids.io.images.stored import Stored
from pyramids.io.masks.legend import default_colours
from pyramids.io.masks.reader import decode_mask
from pyramids.io.outputs import write_classes

GREYS, PAINTS = np.uint8([0, 255, 128]), np.uint8([[0, 0, 0], [250, 170, 30], [70, 130, 180]])


def stripes(values):
    return np.array(values)[np.indices((24, 32))[1] // 8 % len(values)]


def shapes(n_classes, seed=0, size=96):
    """Class ids: a disc, a slanted bar and a box, at random places."""
    rng, canvas = np.random.default_rng(seed), Image.new("L", (size, size))
    pen, (x, y, shift) = ImageDraw.Draw(canvas), rng.integers(8, 25, 3).tolist()
    pen.circle((x + 14, y + 14), 15, fill=1)
    pen.line((5, 90 - shift, 60, 90), fill=1, width=7)
    pen.rectangle((55, y + 10, 88, y + 45), fill=n_classes - 1)
    return np.array(canvas)


def learnt(*masks, **options):
    images = [np.zeros(np.shape(pyr.read_mask(m) if hasattr(m, "suffix") else m)[:2], np.uint8) for m in masks]
    return pyr.SpatialHMMAnnotator(block_size=8, **options).fit(images, masks)


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        ([0, 255], {}, [0, 255]),
        ([1, 255], {}, [1, 255]),
        ([0, 1, 255], {}, [0, 1]),
        ([7, 26, 255], {}, [7, 26]),
        ([10, 80, 90, 255], {}, [10, 80, 90]),
        ([0, 1, 2, 65535], {}, [0, 1, 2]),
        ([0, 65535], {}, [0, 65535]),
        ([0, 128, 255], {}, [0, 128, 255]),
        ([0, 85, 170, 255], {}, [0, 85, 170, 255]),
        ([29, 76, 150, 255], {}, [29, 76, 150, 255]),
        ([0, 128, 255], {"class_names": ["a", "b", "c"]}, [0, 128, 255]),
        ([0, 1, 255], {"class_names": ["a", "b", "c"]}, [0, 1]),
        ([0, 1, 255], {"class_names": {0: "a", 1: "b", 255: "c"}}, [0, 1, 255]),
        ([0, 1, 2], {"class_names": ["__ignore__", "b", "c"]}, [1, 2]),
        ([0, 1, 2], {"class_names": ["a", "b", "b"]}, [0, 1]),
        ([-1, 7, 26, 1000], {}, [7, 26, 1000]),
        ([0, 1, np.nan], {}, [0, 1]),
        ([0, 1, 255], {"ignore": 0}, [1, 255]),
        ([0, 255], {"ignore": 255}, [0]),
        ([0, 1, 2], {"ignore": {0}}, [1, 2]),
        ([0, 1, 3, 4], {"ignore": [0, (3, 3, 3)]}, [1, 4]),
        ([-1, 0, 255], {"ignore": []}, [-1, 0, 255]),
        ([False, True], {}, [0, 1]),
    ],
)
def test_which_values_are_unlabelled(values, options, classes, caplog):
    caplog.set_level("INFO", "pyramids")
    model = fit(stripes(values), **options)
    assert model.classes_.tolist() == classes
    assert set(np.unique(model.predict([PICTURE]))) <= set(classes)
    assert "Unlabelled:" in caplog.text


def test_the_choice_is_kept_for_scoring():
    model = fit(HALVES, stripes([0, 255, 1, 1]))
    scores = model.evaluate([PICTURE], [255 * HALVES])
    assert (scores.confusion.sum(), scores.left_out, scores.as_dict()["pixels_left_out"]) == (384, 384, 384)
    assert "50.0% of pixels left out" in repr(scores)


def test_each_class_that_was_never_trained_on_counts():
    scores = fit(HALVES, class_names=["a", "b", "c"]).evaluate([PICTURE], [stripes([0, 2, 1, 9])])
    assert scores.unseen == {"c": 192, "9": 192}
    assert (scores.pixel_accuracy, scores.class_accuracy, scores.mean_iou) == (0.5, 0.5, 0.25)


@pytest.mark.parametrize("stray", [1, 37, 128, 250, 254])
def test_a_stray_value_leaves_a_binary_mask_binary(stray):
    mask = 255 * shapes(2)
    mask[60, 70] = mask[3, 3] = stray
    model = learnt(mask)
    assert model.classes_.tolist() == [0, 255]
    assert model.evaluate([mask], [mask]).left_out == 0


@pytest.mark.parametrize(
    ("first", "second", "classes"),
    [
        ([0, 255], [0, 1], [0, 255]),
        ([0, 255], [False, True], [0, 255]),
        ([0, 255], [0, 254], [0, 255]),
        ([0, 128, 255], [0, 127, 255], [0, 128, 255]),
        ([[0, 0, 0], [255, 255, 255]], [0, 1], [0, 255]),
        ([[0, 0, 0], [128, 0, 0]], [[0, 0, 0], [127, 0, 0]], [[0, 0, 0], [128, 0, 0]]),
    ],
)
def test_files_may_spell_the_same_classes_differently(first, second, classes):
    one, other = stripes(first), stripes(second)
    assert fit(one, other).classes_.tolist() == classes
    for model in (fit(one, other), fit(one), fit(other)):
        same, different = (model.evaluate([PICTURE], [mask]).confusion for mask in (one, other))
        np.testing.assert_array_equal(same, different)


def test_ids_that_are_close_stay_apart_in_separate_files():
    assert fit(stripes([0, 101]), stripes([0, 102])).classes_.tolist() == [0, 101, 102]
    assert fit(stripes([1, 255]), stripes([2, 255])).classes_.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"mask 0 spells its classes \[0, 1, 2\], but mask 1"):
        fit(stripes([0, 1, 2]), stripes([0, 128, 255]))


def test_palettes_and_plain_files_go_together(tmp_path):
    paletted = put(tmp_path / "a.png", with_palette(stripes([0, 1, 2]), [[0] * 3, [128] * 3, [255] * 3]))
    assert fit(paletted, stripes([0, 128, 255])).classes_.tolist() == [0, 128, 255]
    assert fit(paletted, stripes([0, 1, 2])).classes_.tolist() == [0, 1, 2]
    model = fit(put(tmp_path / "b.png", with_palette(HALVES, COLOURS)))
    reordered = put(tmp_path / "c.png", with_palette(1 - HALVES, COLOURS[::-1]))
    assert model.score([PICTURE] * 2, [reordered, COLOURS[HALVES]]) == 1


@pytest.mark.parametrize("damage", ["jpeg 100", "jpeg 75", "jpeg array", "BILINEAR", "LANCZOS"])
@pytest.mark.parametrize("tones", [GREYS[:2], GREYS, PAINTS[:2], PAINTS], ids=["binary", "greys", "one", "colours"])
def test_blurred_masks_give_their_classes(damage, tones, tmp_path):
    for seed in range(3):
        truth = shapes(len(tones), seed).repeat(2, 0).repeat(2, 1)
        picture = Image.fromarray(tones[truth])
        if damage == "jpeg array":
            picture.save(file := io.BytesIO(), "JPEG", quality=95)
            mask = np.array(Image.open(file))
        elif damage.startswith("jpeg"):
            picture.save(mask := tmp_path / "mask.jpg", quality=int(damage[5:]))
        else:
            mask = np.array(picture.resize((231, 231), Image.Resampling[damage]))
            truth = np.array(Image.fromarray(truth).resize((231, 231), Image.Resampling.NEAREST))
        model = learnt(mask)
        assert len(model.classes_) == len(tones)
        found = model._load(Example(0, truth, mask)).truth
        errors = np.abs(model.classes_[found].astype(int) - tones[truth]).reshape(*truth.shape, -1).max(axis=2)
        assert np.mean(found < 0) < 0.05
        assert np.mean(errors[found >= 0] > 6) < 0.01


def test_blur_that_cannot_be_undone_is_refused(tmp_path):
    Image.fromarray(shapes(3)).save(tmp_path / "ids.jpg")
    with_a_thin_class = 255 * shapes(2)
    with_a_thin_class[2] = 128
    Image.fromarray(with_a_thin_class).save(tmp_path / "thin.jpg")
    for name in ("ids.jpg", "thin.jpg"):
        with pytest.raises(ValueError, match=f"{name}: The mask was blurred"):
            learnt(tmp_path / name)


@pytest.mark.parametrize("thin", [1, 128])
def test_a_small_class_beside_black_and_white_is_no_stray(thin):
    mask = np.zeros((200, 200), np.uint8)
    mask[50, 20:60], mask[120:] = thin, 255
    assert thin in learnt(mask).classes_


def test_other_ways_to_save_a_binary_mask(tmp_path):
    truth, white = shapes(2), np.full((96, 96, 3), 255, np.uint8)
    Image.fromarray(255 * truth).save(tmp_path / "lossy.webp")
    Image.fromarray(truth > 0).save(tmp_path / "fax.tif", compression="group4", tiffinfo={262: 0})
    for mask in (tmp_path / "lossy.webp", tmp_path / "fax.tif", ndimage.gaussian_filter(1.0 * truth, 0.7)):
        decoded = decode_mask(stored_of(mask))
        assert np.mean(decoded.places == truth) > 0.995
    assert decode_mask(Stored(np.dstack([white, 0 * truth]))).values.tolist() == [0]


def test_each_paint_has_its_own_opacity():
    layer = np.uint8([(0, 0, 0, 0), (0, 0, 0, 255), (0, 255, 0, 100)])[shapes(3)]
    assert decode_mask(Stored(layer)).values.tolist() == [0, 0x00FF00, 0xFFFFFF]


def test_clean_masks_are_never_changed():
    """Lines, dots, layers and outlines, in ids, greys and colours."""
    for rng in map(np.random.default_rng, range(60)):
        count = int(rng.integers(3, 10))
        ids = shapes(2, int(rng.integers(100)))
        for label in range(2, count):
            row = 4 * label + int(rng.integers(3))
            ids[row : row + rng.integers(1, 3), rng.integers(30) : 40 + rng.integers(50)] = label
        greys, paints = (
            rng.permutation(np.linspace(0, 255, count).astype(np.uint8)),
            rng.integers(256, size=(count, 3)),
        )
        for values in (np.arange(count), np.append(np.arange(count - 1), 255), greys, paints):
            assert len(decode_mask(Stored(values[ids])).values) == count
    layers = np.clip(np.indices((40, 40))[0] - 15, 0, 9)
    outlined = np.pad(np.pad(np.full((20, 20), 255), 1, constant_values=128), 9)
    assert [len(decode_mask(Stored(mask)).values) for mask in (layers, outlined)] == [10, 3]


@pytest.mark.parametrize(
    ("behind", "paints"),
    [
        ((0, 0, 0), [(0, 0, 0)]),
        ((255, 255, 255), [(255, 255, 255)]),
        ((255, 255, 255), [(0, 0, 0)]),
        ((255, 0, 0), [(255, 0, 0), (0, 0, 255)]),
        ((0, 0, 0), [(255, 0, 0), (0, 0, 255)]),
    ],
)
@pytest.mark.parametrize("opacity", [255, 128])
def test_paint_on_a_transparent_layer(behind, paints, opacity, tmp_path):
    truth = shapes(1 + len(paints))
    layer = np.uint8([(*behind, 0), *((*paint, opacity) for paint in paints)])[truth]
    for mask in (layer, put(tmp_path / "layer.png", layer), pyr.read_mask(tmp_path / "layer.png")):
        decoded = decode_mask(stored_of(mask))
        assert len(set(zip(decoded.places.ravel(), truth.ravel()))) == len(decoded.values) == 1 + len(paints)


def cells(count, brightness, seed=0):
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((100, 100))
    ids = np.where(np.hypot(rows % 20 - 10, columns % 20 - 10) < 6, rows // 20 * 5 + columns // 20 + 1, 0)
    ids[ids > count] = 0
    return (np.append(20, brightness)[ids] + rng.normal(0, 4, ids.shape)).clip(0, 255).astype(np.uint8), ids


def test_an_instance_mask_gives_one_class_of_objects():
    (image, ids), (other, more) = cells(12, np.linspace(170, 220, 25)), cells(25, np.full(25, 200), 1)
    model = pyr.HMRFAnnotator().fit([image], [ids])
    assert model.legend_.names == ("background", "object")
    assert model.evaluate([other], [20 * more]).mean_iou > 0.9
    paints = np.random.default_rng(0).integers(40, 256, (26, 3)) * (np.arange(26) > 0)[:, None]
    assert pyr.HMRFAnnotator(class_names=["a", "b"]).fit([image], [paints[ids]]).score([other], [more]) > 0.95
    assert len(pyr.HMRFAnnotator(class_names=list("abcdefghijklm")).fit([image], [ids]).classes_) == 13


def test_objects_that_differ_are_classes_only_if_every_mask_has_the_same():
    image, ids = cells(12, np.tile([50, 250, 90, 200, 140], 5))
    assert len(pyr.HMRFAnnotator().fit([image] * 2, [ids] * 2).classes_) == 13
    with pytest.raises(ValueError, match="pass mask > 0"):
        pyr.HMRFAnnotator().fit([image], [ids])


def test_a_masks_declared_nodata_is_unlabelled_unless_it_is_the_background(tmp_path):
    for values, classes in (([0, 1, 2], [1, 2]), ([0, 1], [0, 1])):
        tifffile.imwrite(tmp_path / "a.tif", stripes(values).astype(np.uint8), extratags=[(42113, "s", 0, "0")])
        assert fit(tmp_path / "a.tif").classes_.tolist() == classes


@pytest.mark.parametrize(("canvas", "classes"), [(0, [1, 2]), (255, [0, 1]), (-1, [0, 1]), (0, [128, 255])])
def test_strokes_follow_one_rule_in_fitting_and_correcting(canvas, classes):
    strokes = np.full(HALVES.shape, canvas)
    strokes[4:20, 5], strokes[4:20, 25], strokes[-1] = *classes, -1
    model = pyr.Annotator(class_names=["red", "blue"], max_samples=500).fit_scribbles(PICTURE, strokes)
    assert (model.classes_.tolist(), model.legend_.names) == (classes, ("red", "blue"))
    assert np.mean(model.annotate(PICTURE).correct(strokes).mask() == np.array(classes)[HALVES]) > 0.8


def test_a_canvas_of_zeros_does_not_correct_to_class_zero_unless_asked():
    found, strokes = fit(HALVES).annotate(PICTURE), np.zeros_like(HALVES)
    strokes[2, 2] = 1
    assert found.correct(strokes).mask()[:, 16:].all()
    assert not found.correct(strokes, ignore=[]).mask()[:, 16:].any()
    with pytest.raises(ValueError, match="Unknown class 7"):
        found.correct(7 * strokes)


def test_plots_follow_the_same_rule():
    def key(ax):
        return [text.get_text() for text in ax.get_legend().get_texts()]

    assert key(pyr.plot.errors(0 * HALVES, 255 * HALVES, PICTURE)) == ["wrong: 50.0%"]
    assert key(pyr.plot.errors(HALVES, 255 * HALVES, PICTURE)) == ["wrong: 0.0%"]
    assert key(pyr.plot.labels(stripes([0, 128, 255]))) == ["0", "128", "255"]
    assert key(pyr.plot.labels(stripes([0, 1, 255]), names=["a", "b"])) == ["a", "b"]
    assert key(pyr.plot.labels(stripes([0, 7, 9]), names={7: "a", 9: "b"}, ignore=0)) == ["a", "b"]


@pytest.mark.parametrize("values", [[0, 1], [0, 255], [7, 1000], [-5, 3], [[0, 0, 0], [255, 255, 0]]], ids=str)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_pixels_outside_a_written_mask_read_back_as_unlabelled(values, suffix, tmp_path):
    legend = fit(stripes(values), ignore=[] if values[0] == -5 else None).legend_
    path, indices = tmp_path / ("mask.tif" if values[0] == -5 else f"mask{suffix}"), stripes([0, -1, 1])
    write_classes(path, indices, legend, None)
    np.testing.assert_array_equal(legend.encode(decode_mask(stored_of(path))), indices)


BLACK, WHITE, RED = (0, 0, 0), (255, 255, 255), (255, 0, 0)


def layer_of(left=None, right=None):
    layer = np.zeros((24, 32, 4), np.uint8)
    for columns, paint in ((np.s_[:8], left), (np.s_[24:], right)):
        layer[:, columns] = (*paint, 255) if paint else 0
    return layer


@pytest.mark.parametrize("bands", [[0, 1, 2, 3], [0, 3]])
def test_black_and_white_strokes_on_a_layer_are_two_classes(bands, tmp_path):
    strokes = put(tmp_path / "a.png", layer_of(BLACK, WHITE)[..., bands])
    model = pyr.Annotator(max_samples=500).fit_scribbles(PICTURE, strokes)
    assert model.legend_.names == ("#000000", "#ffffff")
    assert np.mean(model.predict([PICTURE])[0][..., 0] == 255 * HALVES) > 0.9
    for correction, expected in ((layer_of(None, BLACK), [0, 0]), (layer_of(WHITE, BLACK), [1, 0])):
        assert model.annotate(PICTURE).correct(correction).indices()[12, [3, 28]].tolist() == expected


@pytest.mark.parametrize("other", [RED, WHITE, (128, 128, 128)])
def test_transparency_is_one_class_in_every_file(other, tmp_path):
    layers = [layer_of(BLACK, other), layer_of(None, other), layer_of(BLACK), layer_of()]
    for masks in (layers, layers[1:]):
        fit(*masks).save(tmp_path / "a.model")
        legend = pyr.load(tmp_path / "a.model").legend_
        found = [legend.encode(decode_mask(Stored(layer)))[0, [0, 16, 31]].tolist() for layer in layers]
        black, clear, paint = found[0]
        assert len(legend) == 3 and sorted(found[0]) == [0, 1, 2]
        assert found[1:] == [[clear, clear, paint], [black, clear, clear], [clear] * 3]


@pytest.mark.parametrize("count", [255, 256, 300])
def test_each_of_many_classes_has_its_own_colour(count):
    np.testing.assert_array_equal(default_colours(np.arange(count)), colours(count))


def test_class_names_may_be_any_ordered_collection():
    for names in (np.array(["a", "b"]), {"a": 0, "b": 1}.keys()):
        assert fit(HALVES, class_names=names).legend_.names == ("a", "b")
    with pytest.raises(ValueError, match="not a set"):
        fit(HALVES, class_names={"a", "b"})


def test_empty_strokes_are_called_so():
    with pytest.raises(ValueError, match="Nothing is labelled"):
        pyr.Annotator().fit_scribbles(PICTURE, 0 * HALVES)


def test_options_that_cannot_be_meant_are_refused(tmp_path):
    put(tmp_path / "images/a.png", PICTURE)
    put(tmp_path / "masks/a.png", stripes([0, 1, 2, 3]).astype(np.uint8))
    train = "train", tmp_path, "--model", "shmm", "-o", tmp_path / "a.model"
    assert "the masks hold ids" in command(*train, "--ignore", "0,2,3", code=1)
    for text in ("1,2", "void"):
        assert "repeat the option" in command(*train, "--ignore", text, code=2)
    assert "block_size=VALUE" in command(*train, "--set", "block_size", code=2)
    put(tmp_path / "masks/a.png", stripes([BLACK, RED, WHITE]).astype(np.uint8))
    command(*train, "--ignore", "#ff0000")
    assert pyr.load(tmp_path / "a.model").legend_.names == ("#000000", "#ffffff")
