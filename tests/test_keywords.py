"""Learning from keywords, scoring them, and reading them from files."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.special import softmax

import pyramids as pyr
from pyramids.annotators.crf.multiple_instances import loss_gradient
from pyramids.annotators.keywords import legend_with_words, tags_of
from pyramids.cli import main

NAMES = ["sky", "grass", "sand", "brick"]
COLOURS = np.array([(90, 150, 250), (40, 160, 40), (230, 200, 120), (170, 60, 50)])
PAIRS = [(first, second) for first in range(4) for second in range(4) if first != second]
QUICK = {"max_samples": 600, "factors": ("contrast", "boundary")}


def scenes(seed, pairs=PAIRS):
    """Two classes in each image, side by side, with the words for them."""
    rng = np.random.default_rng(seed)
    masks = [np.tile(np.where(np.arange(24) < rng.integers(7, 17), *pair), (16, 1)).astype(np.uint8) for pair in pairs]
    images = [(COLOURS[mask] + rng.normal(0, 4, (16, 24, 3))).clip(0, 255).astype(np.uint8) for mask in masks]
    return images, masks, [[NAMES[value] for value in pair] for pair in pairs]


def write(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in pictures.items() if isinstance(pictures, dict) else enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{name}.png")


def run(*arguments, code=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output if code else done.stdout


def train(*arguments, output):
    run("train", *arguments, "-o", output, "--set", "max_samples=600", "--set", 'factors=["contrast"]')
    return pyr.load(output)


@pytest.fixture(scope="module")
def model():
    images, _, words = scenes(0)
    return pyr.Annotator(**QUICK).fit_keywords(images, words)


def test_words_alone_label_pixels_and_masks_are_matched_by_name(model):
    images, masks, _ = scenes(1)
    assert model.legend_.names == ("brick", "grass", "sand", "sky")
    scores = model.evaluate(images, masks, class_names=[name.upper() for name in NAMES])
    by_hand = np.mean([np.array([3, 1, 2, 0])[mask] == found for mask, found in zip(masks, model.predict(images))])
    assert scores.pixel_accuracy == pytest.approx(by_hand)
    assert by_hand > 0.95
    assert scores.keyword_recall == 1
    with pytest.raises(ValueError, match="need names"):
        model.evaluate(images, masks)


def test_coloured_masks_with_void_and_unseen_classes_are_matched_by_name(model):
    (image,), (mask,), _ = scenes(1, [(0, 1)])
    painted = np.uint8([(0, 0, 255), (0, 255, 0)])[mask]
    painted[:2], painted[2:5] = (0, 0, 0), (255, 0, 0)
    names = {(0, 0, 255): "sky", (0, 255, 0): "grass", (0, 0, 0): "void", (255, 0, 0): "cow"}
    scores = model.evaluate([image], [painted], class_names=names)
    assert (scores.left_out, scores.unseen, scores.keywords["cow"]) == (48, {"cow": 72}, (0, 0, 1))


def test_the_model_is_an_ordinary_one(model, tmp_path):
    images, masks, _ = scenes(2, [(0, 1)])
    model.save(tmp_path / "m")
    loaded = pyr.load(tmp_path / "m")
    assert np.array_equal(loaded.predict(images), model.predict(images))
    with pytest.raises(ValueError, match="need names"):
        loaded.evaluate(images, masks)
    assert loaded.annotate(images[0]).correct({(3, 2): "sand"}).mask()[3, 2] == 2
    noise = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
    familiar, strange = loaded.uncertainty([images[0], noise])
    assert familiar < strange


@pytest.mark.parametrize("seed", range(3))
def test_precision_and_recall_count_pairs_of_image_and_word(model, seed):
    rng, images = np.random.default_rng(seed), scenes(seed)[0][::2]
    truths = [set(rng.choice([*NAMES, "cow"], rng.integers(1, 4))) for _ in images]
    found = [set(model.annotate(image).keywords()) for image in images]
    right = sum(len(truth & words) for truth, words in zip(truths, found))
    scores = model.evaluate(images, keywords=truths)
    assert scores.keyword_precision == right / sum(map(len, found))
    assert scores.keyword_recall == right / sum(map(len, truths))
    assert np.isnan(scores.pixel_accuracy)
    assert "pixel" not in repr(scores) + json.dumps(scores.as_dict(), allow_nan=False)


@pytest.mark.parametrize(("order", "detail"), [([0, 1], None), ([1, 0], True)])
def test_one_mask_settles_words_that_always_go_together(order, detail):
    images, masks, words = scenes(0, [(0, 1), (1, 0)] * 2)
    masks = [np.uint8(order)[mask] for mask in masks]
    model = pyr.Annotator(class_names=NAMES, detail=detail, **QUICK)
    assert model.fit_keywords(images, words, [masks[0], None, None, None]).score(images[1:], masks[1:]) > 0.9


def test_keywords_add_classes_that_the_masks_lack():
    images, masks, words = scenes(0)
    model = pyr.Annotator(class_names=NAMES, **QUICK).fit_keywords(images, [None, *words[1:]], masks[:1] + [None] * 11)
    assert model.evaluate(*scenes(1)[:2]).class_accuracy > 0.9


def test_deep_features_find_the_words_and_a_background_goes_without_saying():
    images, masks, words = scenes(0, [(0, 1), (2, 0), (0, 0), (1, 0), (0, 2), (0, 0)])
    mixing = np.random.default_rng(0).normal(size=(3, 64))
    words = [[word for word in each if word != "sky"] for each in words]
    model = pyr.Annotator(
        class_names=["background", *NAMES[1:]], features=lambda image: np.sin(image @ mixing), **QUICK
    )
    assert model.fit_keywords(images, words).score(images, masks) > 0.9
    assert model.evaluate(images, keywords=words).keywords["background"] == (0, 0, 0)


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    logits, step = rng.normal(size=(2, 2, 5, 4))
    allowed, weights = (rng.random((2, 5, 4)) < 0.5) | (np.arange(4) == 1), rng.random((2, 4)) * [1, 1, 0, 1]

    def loss(logits):
        p = softmax(logits, axis=2)
        return -np.log((p * allowed).sum(axis=2)).mean(axis=1).sum() - (weights * np.log((p**3).mean(axis=1)) / 3).sum()

    slope = (loss_gradient(softmax(logits, axis=2), allowed, weights) * step).sum() / 5
    assert slope == pytest.approx((loss(logits + 1e-6 * step) - loss(logits - 1e-6 * step)) / 2e-6, rel=1e-3)


@pytest.mark.parametrize(
    ("words", "names", "classes"),
    [
        ([["Sky", "cow"], ["sky"]], None, {0: "cow", 1: "Sky"}),
        ([["10", "9"]], None, {9: "9", 10: "10"}),
        ([["SAND"], ["sky"]], NAMES, {0: "sky", 2: "sand"}),
        ([["a"], ["b"]], {7: "b", 9: "a", 0: "void"}, {7: "b", 9: "a"}),
        ([["a"], ["b"]], {(0, 0, 9): "a", (0, 1, 0): "b"}, {9: "a", 256: "b"}),
    ],
)
def test_ids_follow_the_class_list_or_the_alphabet(words, names, classes):
    legend = legend_with_words(words, names, None, None)
    assert dict(zip(legend.values.tolist(), legend.names)) == classes
    assert tags_of(words, legend, [False] * len(words)).present.sum(axis=1).tolist() == list(map(len, words))


@pytest.mark.parametrize(
    ("words", "settings", "message"),
    [
        (["sky", "grass"], {}, "must be a list"),
        ([["sky"]], {}, "2 images but 1 lists"),
        ([[], []], {}, "0 different keywords"),
        ([["sky"], [float("nan")]], {}, "image 1 is a float"),
        ([["sky", "sand"], ["sand", "sky"]], {}, "same keywords"),
        ([["sky"], ["cow"]], {"class_names": NAMES}, "cow are not names"),
        ([["sky"], ["sand"]], {"detail": True}, "every class in some mask"),
    ],
)
def test_bad_keywords_are_refused(words, settings, message):
    with pytest.raises(ValueError, match=message):
        pyr.Annotator(**settings).fit_keywords(scenes(0)[0][:2], words)


@pytest.mark.parametrize(
    "text",
    [
        "image,keywords\na.png,cow;grass\nb.png,grass",
        '\ufeffFile Name,Tags,Notes\r\nA.PNG,"cow, grass",nice\r\n\r\nb.png,grass,\r\n,,\r\n',
        "sep=;\nimage;keywords\na;cow,grass\nb;grass;",
        "a.png,cow,grass\nb.png,grass,",
        "a.png\tcow|grass\nb.png\tgrass",
        "image,keywords\na.png,cow,grass\nb.png,grass",
        "keyword,image\ncow,images/a.png\ngrass,images\\b.png\ngrass,./images/a.png",
        ",path,labels\n0,a.png,\"['cow', 'grass']\"\n1,b.png,['grass']",
        "image_name,tags\na,cow grass\nb,grass",
        "filename, cow, grass, sky\na.png, 1, 1, 0\nb.png, 0, 1, 0",
        "id,image,keyword1,keyword2\n1,a.png,cow,grass\n2,b.png,grass,",
        "Bild,Schlagworte\na.png,cow;grass\nb.png,grass",
        '"image","keywords"\n"a.png","cow\ngrass"\n"b.png","grass;grass"',
        "image,mask,category,keyword,share,error\na.png,m,,cow,0.6,\na.png,m,,grass,0.4,\nb.png,m,,grass,1,\nz.png,,,,,bad",
    ],
)
def test_tables_as_users_save_them(text, tmp_path):
    write(tmp_path / "images", dict(zip("abc", scenes(0)[0])))
    (tmp_path / "Keywords.csv").write_bytes(text.encode())
    data = pyr.read_dataset(tmp_path)
    assert dict(zip((path.stem for path in data.images), data.keywords)) == {"a": ["cow", "grass"], "b": ["grass"]}


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [("keywords", "polar bear", "sea lion"), ("label", "red car", "blue car"), ("label", "0", "1")],
)
def test_a_cell_may_be_one_keyword(heading, first, second, tmp_path):
    write(tmp_path, scenes(0)[0][:2])
    (tmp_path / "mine.csv").write_text(f"image,{heading}\n0.png,{first}\n1.png,{second}")
    assert pyr.read_dataset(tmp_path / "mine.csv").keywords == [[first], [second]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,keywords\n0.png,cow\ngone.png,cow", "'gone.png', which fits no images"),
        (b"image,place,author\n0.png,Kent,Ann", "no column called keywords"),
        (b"image,keywords,author\n0.png,cow,grass,Ann", "in quotes"),
        (b"image,keywords", "no image with keywords"),
        (b"", "lists no keywords"),
        ("0.png,caf\xe9".encode("latin-1"), "UTF-8"),
    ],
)
def test_bad_tables_are_refused(content, message, tmp_path):
    write(tmp_path, scenes(0)[0][:1])
    (tmp_path / "keywords.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        pyr.read_dataset(tmp_path)


def test_copies_in_keyword_folders_are_one_photo_whatever_their_names(tmp_path):
    first, second, third = scenes(0)[0][:3]
    write(tmp_path / "cow", {1: first, 2: second})
    write(tmp_path / "grass", {1: third, "copy": first})
    data = pyr.read_dataset(tmp_path, keywords=True)
    assert data.keywords == [["cow", "grass"], ["cow"], ["grass"]]
    (tmp_path / "few.txt").write_text("grass/copy")
    assert pyr.read_dataset(tmp_path, "few", keywords=True).keywords == [["cow", "grass"]]
    assert pyr.read_dataset(tmp_path).keywords is None


def test_commands_from_folders_to_masks_and_from_a_manifest(tmp_path):
    images, masks, words = scenes(0)
    for number, (image, each) in enumerate(zip(images, words)):
        for word in each:
            write(tmp_path / "words" / word, {number: image})
    write(tmp_path / "set/images", images)
    write(tmp_path / "set/masks", masks)
    (tmp_path / "set/classes.txt").write_text("\n".join(NAMES))
    model = train(tmp_path / "words", "--keywords", output=(path := tmp_path / "m"))

    scores = json.loads(run("evaluate", path, tmp_path / "set", "--json"))
    by_hand = np.mean(np.array([3, 1, 2, 0])[np.array(masks)] == model.predict(images))
    assert scores["pixel_accuracy"] == pytest.approx(by_hand)
    assert by_hand > 0.85
    assert json.loads(run("evaluate", path, tmp_path / "words", "--json"))["keywords"] == scores["keywords"]
    assert "keyword recall 100.0%" in run("evaluate", path, tmp_path / "words")
    run("annotate", path, tmp_path / "set/images", "-o", tmp_path / "out")
    assert "precision 100.0%, keyword recall 100.0%" in run("evaluate", path, tmp_path / "out/manifest.csv")


def test_a_table_beside_a_few_masks(tmp_path):
    images, masks, words = scenes(0)
    write(tmp_path / "images", images)
    write(tmp_path / "masks", masks[:2])
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    (tmp_path / "tags.csv").write_text("\n".join(f"{n}.png,{';'.join(words[n])}" for n in range(1, 12)))
    assert train(tmp_path, output=tmp_path / "m").score(*scenes(1)[:2]) > 0.9
    assert "has no masks" in run("train", tmp_path, "--model", "hmrf", "-o", tmp_path / "h", code=1)


@pytest.mark.parametrize("place", ["strokes/0", "masks/0", "images/0_strokes"])
def test_strokes_on_some_images_and_which_to_label_next(place, tmp_path):
    images, masks, _ = scenes(0, [(0, 1), (0, 1), (2, 3)])
    strokes = np.zeros_like(masks[0])
    strokes[2:14, 2:4], strokes[2:14, 20:22] = 1, 2
    write(tmp_path / "images", images)
    write((tmp_path / place).parent, {place.partition("/")[2]: strokes})
    (tmp_path / "classes.txt").write_text("sky\ngrass")
    run("train", tmp_path, "--strokes", "-o", tmp_path / "m")
    model = pyr.load(tmp_path / "m")
    assert model.legend_.names == ("sky", "grass")
    assert model.score(images[1:2], [masks[1] + 1]) > 0.9

    shutil.copy(tmp_path / "images/2.png", odd := tmp_path / "odd.png")
    lines = [line.split("\t") for line in run("rank", tmp_path / "m", tmp_path / "images/1.png", odd).splitlines()]
    assert lines[0] == [f"{model.uncertainty([odd])[0]:.4f}", str(odd)]
    assert len(lines) == 2


def test_bands_reach_the_network(tmp_path, monkeypatch):
    images, masks, _ = scenes(0, PAIRS[:2])
    write(tmp_path / "images", images)
    write(tmp_path / "masks", masks)
    monkeypatch.setattr(pyr.Dinov2, "__call__", lambda self, image: image[..., list(self.bands)])
    assert tuple(train(tmp_path, "--deep", "--deep-bands", "2,1,0", output=tmp_path / "m").features.bands) == (2, 1, 0)
    assert "goes with --deep" in run("train", tmp_path, "--deep-bands", "0", "-o", tmp_path / "n", code=2)
    assert "one channel or three" in run(
        "train", tmp_path, "--deep", "--deep-bands", "0,1", "-o", tmp_path / "n", code=2
    )
