"""Value ranges, pixels with no data, and bands."""

import numpy as np
import pytest
import tifffile
from samples import put

import pyramids as pyr
from pyramids.annotators.examples import Example

(IMAGE, OTHER), (MASK, OTHER_MASK) = pyr.composed_scenes(2, (48, 64))

SCALES = {
    "uint8": lambda image: image,
    "12 bits": lambda image: image.astype(np.uint16) * 16,
    "16 bits": lambda image: image.astype(np.uint16) * 257,
    "shifted 16 bits": lambda image: image.astype(np.uint16) << 8,
    "int32": lambda image: image.astype(np.int32),
    "signed 16 bits": lambda image: (image.astype(np.int32) * 257 - 32768).astype(np.int16),
    "unit": lambda image: image / 255,
    "half floats": lambda image: (image / 255).astype(np.float16),
    "signed unit": lambda image: image / 127.5 - 1,
    "floats to 255": lambda image: image.astype(np.float32),
    "floats to 4095": lambda image: image * np.float32(16),
}


def trained(*images):
    return pyr.SpatialHMMAnnotator(block_size=8).fit(images, [MASK] * len(images))


def seen(model, image):
    """The image as the model sees it, in 8-bit levels."""
    return 255 * model._load(Example(0, image)).image


@pytest.mark.parametrize("training", SCALES)
def test_any_scale_is_seen_as_the_same_picture(training):
    model = trained(SCALES[training](IMAGE))
    # Within one type, a lower scale cannot be told from a dark image.
    ambiguous = {
        "12 bits": ["int32"],
        "16 bits": ["12 bits", "int32"],
        "shifted 16 bits": ["12 bits", "int32"],
        "signed 16 bits": ["12 bits", "int32", "shifted 16 bits", "16 bits", "floats to 4095", "floats to 255"],
        "signed unit": ["unit", "half floats"],
        "floats to 4095": ["floats to 255"],
    }
    for name in set(SCALES) - set(ambiguous.get(training, [])):
        assert np.abs(seen(model, SCALES[name](OTHER)) - OTHER).max() < 2, name


@pytest.mark.parametrize("scale", ["uint8", "12 bits", "unit", "floats to 255", "floats to 4095", "signed unit"])
@pytest.mark.parametrize("dimming", [4, 12, 100])
def test_a_dark_image_stays_dark(scale, dimming):
    dark = OTHER // dimming
    assert np.abs(seen(trained(SCALES[scale](IMAGE)), SCALES[scale](dark)) - dark).max() < 1


def test_a_dark_image_of_another_type_stays_dark():
    assert np.abs(seen(trained(IMAGE), OTHER / 12) - OTHER / 12).max() < 1
    assert seen(trained(IMAGE / 12), OTHER / 200).max() < 20
    assert seen(trained(IMAGE / 1.01, IMAGE / 250), OTHER / 250).max() < 2


def test_one_training_set_may_mix_scales():
    images = [SCALES[name](IMAGE) for name in ("uint8", "16 bits", "unit", "floats to 255")]
    model = trained(*images)
    assert all(np.abs(seen(model, image) - IMAGE).max() < 1 for image in images)


@pytest.mark.parametrize(
    ("scale", "value", "width"),
    [
        ("12 bits", 65535, 0),
        ("12 bits", 4200, 0),
        ("12 bits", 65535, 20),
        ("unit", 9999, 20),
        ("unit", -500, 0),
        ("unit", -1, 20),
    ],
)
def test_hot_pixels_and_fill_values_set_no_range(scale, value, width):
    spoilt = SCALES[scale](IMAGE)
    spoilt[0, 0] = spoilt[:, :width] = value
    for model in (trained(spoilt), trained(IMAGE), trained(SCALES[scale](IMAGE))):
        assert np.abs(seen(model, spoilt) - IMAGE)[1:, width:].max() < 2


def test_a_glaring_patch_sets_no_range():
    spoilt = SCALES["12 bits"](IMAGE)
    spoilt[:3, :5] = np.random.default_rng(0).integers(50_000, 65_000, (3, 5, 3))
    for model in (trained(spoilt), trained(SCALES["12 bits"](IMAGE))):
        assert np.abs(seen(model, spoilt) - IMAGE)[3:].max() < 2


def with_gap(how, image, path):
    gap = np.add(*np.indices(MASK.shape)) < 30
    if how == "masked":
        return np.ma.MaskedArray(image * ~gap[..., None], np.dstack([gap] * 3)), gap
    if how == "declared":
        tifffile.imwrite(path, image.clip(1) * ~gap[..., None], extratags=[(42113, "s", 0, "0")])
        return path, gap
    return np.where(gap[..., None], np.float32(how), image / np.float32(255)), gap


@pytest.mark.parametrize("how", [np.nan, -np.inf, -9999, 9999, -3.4e38, "masked", "declared"])
def test_pixels_with_no_data_are_outside(model, how, unseen, tmp_path):
    image, gap = with_gap(how, unseen[0][0][:48, :64], tmp_path / "a.tif")
    truth = unseen[1][0][:48, :64]
    (mask,), (probabilities,), found = model.predict([image]), model.predict_proba([image]), model.annotate(image)
    np.testing.assert_array_equal(mask == 255, gap)
    np.testing.assert_array_equal(found.mask(), mask)
    np.testing.assert_allclose(probabilities.sum(axis=2), ~gap, atol=1e-5)
    scores = model.evaluate([image], [truth])
    assert scores.left_out == gap.sum()
    assert scores.pixel_accuracy > 0.7
    assert found.keywords()["grass"] == pytest.approx(np.mean(mask[~gap] == 1))


def test_no_data_is_not_trained_on_and_stays_outside_in_files(tmp_path):
    image, gap = with_gap(np.nan, IMAGE, None)
    blank = np.full_like(image, np.nan)
    model = pyr.Annotator(max_samples=2000).fit([image, blank], [np.where(gap, 9, MASK), MASK])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.score([IMAGE], [np.where(gap, 255, MASK)]) > 0.9
    assert (model.predict([blank])[0] == 255).all()
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="rgb")
    assert pyr.annotate_files(model, [tmp_path / "a.tif"], tmp_path / "out").annotated == 1
    np.testing.assert_array_equal(pyr.read_mask(tmp_path / "out/a.png") == 255, gap)
    np.testing.assert_array_equal(pyr.build_pyramid(image)[3].label_image() < 0, gap)
    np.testing.assert_array_equal(pyr.refine(image, np.where(gap[..., None], np.nan, np.eye(4)[MASK])) < 0, gap)


def test_a_fourth_band_is_kept_if_any_training_image_has_data_in_it(tmp_path):
    infrared, empty = np.dstack([IMAGE, 40 + 50 * MASK]), np.dstack([IMAGE, 0 * MASK])
    for name, bands in (("infrared", infrared), ("empty", empty)):
        tifffile.imwrite(tmp_path / f"{name}.tif", bands, photometric="rgb", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(pyr.read_image(tmp_path / "infrared.tif"), infrared)
    model = trained(tmp_path / "infrared.tif", tmp_path / "empty.tif")
    np.testing.assert_allclose(seen(model, tmp_path / "empty.tif"), empty, atol=1e-3)


@pytest.mark.parametrize("colour", [IMAGE, IMAGE[..., :1]], ids=["rgba", "grey and alpha"])
def test_alpha_is_dropped_from_arrays_and_files_alike(colour, tmp_path):
    opaque, cut_out = (np.dstack([colour, alpha]).astype(np.uint8) for alpha in (0 * MASK + 255, 255 * (MASK > 0)))
    sources = [opaque, put(tmp_path / "opaque.png", opaque), put(tmp_path / "cut.png", cut_out), colour]
    for model in map(trained, sources):
        assert all(np.allclose(seen(model, source), colour, atol=1e-3) for source in sources)


def puncta(seed, background, spots, dtype):
    """Three-pixel spots of each brightness, on well under 1% of a noisy image."""
    rng, mask = np.random.default_rng(seed), np.zeros((192, 192), int)
    for place, (row, column) in enumerate(rng.integers(5, 185, (8 * len(spots), 2))):
        mask[row : row + 3, column : column + 3] = 1 + place % len(spots)
    return rng.normal(np.array([background, *spots])[mask], 8).astype(dtype), mask


@pytest.mark.parametrize(("background", "spots", "dtype"), [(80, [150], np.uint8), (100, [3000, 9000], np.uint16)])
def test_rare_bright_classes_are_learnt(background, spots, dtype):
    images, masks = zip(*(puncta(seed, background, spots, dtype) for seed in range(4)))
    model = pyr.Annotator(max_samples=20_000).fit(images[:3], masks[:3])
    assert model.evaluate(images[3:], masks[3:]).ious.min() > 0.8


def test_a_band_in_other_units_does_not_crush_the_rest(tmp_path):
    elevation = np.linspace(0, 2000, MASK.size).reshape(MASK.shape)
    image = np.dstack([IMAGE / 255, elevation])
    trained(image).save(tmp_path / "model")
    spreads = seen(pyr.load(tmp_path / "model"), image).std(axis=(0, 1))
    assert spreads.min() > 0.3 * spreads.max()


def test_a_model_with_a_dim_band_sees_bytes_as_it_sees_16_bits():
    image = (IMAGE * [257, 257, 10]).astype(np.uint16)
    model = trained(image)
    assert np.abs(seen(model, (image >> 8).astype(np.uint8)) - seen(model, image))[..., :2].max() < 2


def test_saturation_is_data_in_a_float_copy_too():
    image = np.random.default_rng(0).integers(280, 320, (32, 32)).astype(np.float32)
    image[:4, :4] = 65535
    assert (pyr.build_pyramid(image)[0].label_image() >= 0).all()


def test_a_fill_value_is_found_beside_nan():
    image = IMAGE / np.float32(255)
    image[:4, :5], image[-1, -1] = 9999, np.nan
    assert (pyr.build_pyramid(image)[0].label_image() < 0).sum() == 21


def test_one_image_without_the_fourth_band_does_not_take_it_from_all():
    infrared = np.dstack([IMAGE, 40 + 50 * MASK]).astype(np.uint8)
    with pytest.raises(ValueError, match="number of channels"):
        trained(infrared, infrared, IMAGE)
