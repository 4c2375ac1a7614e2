"""Slips that users make with image models: each gets the right result, or an error that names it."""

import numpy as np
import pytest
from PIL import Image

import pyramids as pyr

IMAGES, MASKS = pyr.composed_scenes(3, (48, 64))


@pytest.fixture(scope="module")
def blocks():
    return pyr.SpatialHMMAnnotator(block_size=8).fit(IMAGES, MASKS)


@pytest.mark.parametrize(
    "refit",
    [
        lambda model: model.fit(IMAGES, [mask[:9] for mask in MASKS]),
        lambda model: model.fit_scribbles(IMAGES[0], MASKS[0][:9]),
        lambda model: model.fit_keywords(IMAGES, [["a", "b"]] * 3),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(refit):
    model = pyr.Annotator().fit_scribbles(IMAGES[0], np.where(np.indices((48, 64))[0] % 8, 0, MASKS[0] + 1))
    before = model.predict(IMAGES[1:2])
    with pytest.raises(ValueError):
        refit(model)
    np.testing.assert_array_equal(model.predict(IMAGES[1:2]), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pyr.refine(IMAGES[0], MASKS[0]), "class ids"),
        (lambda: pyr.refine(IMAGES[0], np.where(MASKS[0] == 1, 255, MASKS[0])), "class ids"),
        (lambda: pyr.refine(IMAGES[0], logits=np.zeros((21, 24, 32))), "class_axis=0"),
        (lambda: pyr.refine("a.png", np.ones((4, 4))), "read_image"),
        (lambda: pyr.Annotator(features=lambda _: np.ones((70, 6, 8))).fit(IMAGES, MASKS), "then channels"),
        (lambda: pyr.Annotator(features="dinov2").fit(IMAGES, MASKS), "Dinov2"),
        (lambda: pyr.Annotator(factors="contrast").fit(IMAGES, MASKS), "takes a list"),
        (lambda: pyr.Annotator(spacing=0.5).fit(IMAGES, MASKS), "two or three"),
        (lambda: pyr.Annotator().fit_scribbles(IMAGES[:1], MASKS[0]), "both as lists"),
        (lambda: pyr.Annotator().fit([np.ones((6, 8, 9))], [np.ones((6, 8, 9), int)]), "spacing="),
        (lambda: pyr.SceneAnnotator().fit(IMAGES, "aab", [*MASKS[:2], None]), "has no mask"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_faint_probabilities_in_bytes_are_not_taken_for_ids():
    noisy, smooth = np.random.default_rng(0).integers(40, size=(48, 64)), np.indices((48, 64))[1] // 8
    assert not any(pyr.refine(IMAGES[0], each.astype(np.uint8)).any() for each in (noisy, smooth))


def test_one_array_of_another_library_is_not_split_into_rows(blocks):
    with pytest.raises(ValueError, match="Expected a list"):
        blocks.predict(pytest.importorskip("dask.array").from_array(IMAGES[0]))


def test_levels_and_pixels_are_checked(blocks):
    found = blocks.annotate(IMAGES[0])
    np.testing.assert_equal(found.explain((2, 3), -1), found.explain((2, 3)))
    with pytest.raises(ValueError, match="no level 5"):
        found.mask(5)
    with pytest.raises(ValueError, match="not a place"):
        found.explain((2.0, 3.0))


def test_the_plot_of_errors_agrees_with_evaluate_where_there_is_no_data(blocks):
    image = IMAGES[0] / 255
    image[:, :32] = np.nan
    legend = pyr.plot.errors(blocks.annotate(image), MASKS[0]).get_legend()
    assert legend.get_texts()[0].get_text() == f"wrong: {1 - blocks.score([image], MASKS[:1]):.1%}"


@pytest.mark.parametrize("mode", ["P", "CMYK"])
def test_a_pillow_image_is_seen_in_its_colours(blocks, mode):
    picture = Image.fromarray(IMAGES[0]).convert(mode)
    np.testing.assert_array_equal(blocks.read(picture), picture.convert("RGB"))
