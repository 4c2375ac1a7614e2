"""The explorer's state, without a browser. tests/browser drives the real thing."""

import csv
import io
import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import HALVES, PICTURE, put

import pyramids as pyr
from pyramids.demo import CLASSES
from pyramids.explorer import brush
from pyramids.explorer.view import SOLVERS
from pyramids.explorer.widget import Server
from pyramids.io.results import Report

KINDS = ["crf", "hmrf", "shmm", "scene", "strokes"]


@pytest.fixture
def photos(tmp_path, unseen):
    for name, image in zip(["a.png", "b.png", "deep/=c.png"], unseen[0]):
        put(tmp_path / "photos" / name, image)
    return tmp_path / "photos"


@pytest.fixture(scope="module")
def models(fitted, scenes):
    strokes = np.where(np.indices(scenes[1][0].shape)[1] % 9 == 0, scenes[1][0].astype(int), -1)
    scene = pyr.SceneAnnotator(block_size=8, class_names=CLASSES).fit(scenes[0], "aaaabbbb", scenes[1])
    return fitted | {"scene": scene, "strokes": pyr.Annotator().fit_scribbles(scenes[0][0], strokes)}


def paint(work):
    work.draw([(2, 2), (2, 68)], 1, 3)
    work.draw([(53, 2), (53, 68)], 2, 3)
    return work


def predicted(model, image):
    found = model.annotate(image)
    return getattr(found, "annotation", found).mask()


class Browser:
    """Speaks to the server as the JavaScript does."""

    def __init__(self, work):
        self.has, self.parts, self.server = {}, {}, Server(work, self.receive)
        self.request = {"view": 0, "pointer": None, "focus": [0, 0], "level": 0, "doubt": False, "outlines": False}

    def receive(self, answer, buffers):
        if answer["kind"] == "answer":
            self.answer = json.loads(json.dumps(answer, allow_nan=False))
            self.has |= answer["keys"]
            pictures = (np.array(Image.open(io.BytesIO(each))).astype(int) for each in buffers)
            self.parts |= answer["facts"] | dict(zip(answer["pictures"], pictures))

    def update(self, **request):
        self.request |= request
        self.server.handle({"do": "update", "has": self.has, **self.request})
        return self.update() if self.answer["hasMore"] else self.answer

    def do(self, kind, **details):
        self.server.handle({"do": kind, **details})
        return self.update()


def test_a_brush_covers_what_lies_within_its_radius():
    rng = np.random.default_rng(0)
    for _ in range(20):
        ends, width = rng.uniform(-5, 25, (2, 2)), rng.uniform(1.5, 9)
        line = np.linspace(*ends, 2000)
        distances = np.linalg.norm(np.indices((16, 20)).reshape(2, -1).T[:, None] - line, axis=2).min(axis=1)
        inked = np.isin(np.arange(320), brush.covered(ends, width, (16, 20)))
        assert inked[distances < width / 2 - 0.01].all()
        assert not inked[distances > width / 2 + 0.01].any()


def test_from_nothing_it_learns_what_fit_scribbles_does(unseen):
    work = pyr.Workspace(image=unseen[0][0], class_names=["sky", "ground", "unused"])
    with pytest.raises(ValueError, match="two classes"):
        work.mask()
    paint(work)
    model = pyr.Annotator().fit_scribbles(unseen[0][0], work.strokes())
    assert np.array_equal(work.mask(), predicted(model, unseen[0][0]))
    assert work.model.legend_.names == ("sky", "ground")


def test_any_edits_undo_and_redo_exactly_and_survive_a_restart(photos, tmp_path):
    rng, work = np.random.default_rng(0), paint(pyr.Workspace(images=photos, output=tmp_path / "out"))
    work.add_class("new")
    first = work.mask()
    for turn in range(6):
        work.open(turn % 3)
        work.draw(rng.uniform(0, 56, (3, 2)), [1, 2, "new", None][turn % 4], 6)
    last, count = work.mask(), len(work.drawing.done) - 2
    for _ in range(count):
        work.undo()
    assert work.index == 0
    assert np.array_equal(work.mask(), first)
    for _ in range(count):
        work.redo()
    work.rename_class(1, "<b>ciel é")
    again = pyr.Workspace(images=photos, output=tmp_path / "out")
    assert again.legend.names == ("<b>ciel é", "class 2", "new")
    for each in (work, again):
        each.open("deep/=c")
        assert np.array_equal(each.mask(), last)


@pytest.mark.parametrize("kind", KINDS)
def test_a_click_corrects_its_whole_region_and_clear_restores_the_labels(kind, models, unseen):
    model, image = models[kind], unseen[0][1]
    work, own = pyr.Workspace(model, image), predicted(model, image)
    assert np.array_equal(work.mask(), own)
    areas = []
    for level in (0, 2, 30):
        work.correct((5, 30), 3, level)
        areas.append((region := work.strokes() == 3).sum())
        assert region[5, 30]
        assert (work.mask()[region] == 3).all()
        work.clear()
        assert np.array_equal(work.mask(), own)
    assert areas[0] < areas[1] <= areas[2] < own.size
    assert np.array_equal(predicted(model, image), own)


@pytest.mark.parametrize("kind", KINDS)
def test_the_reasons_agree_with_the_picture_at_every_level_and_with_every_solver(kind, models, unseen):
    rng, work = np.random.default_rng(0), pyr.Workspace(models[kind], unseen[0][2])
    browser = Browser(work)
    browser.do("draw", points=[[8, 5], [8, 30]], width=9, image=0, **{"class": 2})
    graph = browser.parts["graph"]
    assert graph["changed"] is None
    assert graph["solvers"] == list(SOLVERS)
    for turn, solver in enumerate(["", *graph["solvers"]]):
        assert not browser.do("tune", solver=solver, weights={})["isError"]
        for pixel in [[8, 9], *rng.integers(56, size=(4, 2)).tolist()]:
            why = browser.update(pointer=pixel, level=turn, outlines=True)["panel"]["why"]
            shown = browser.parts["mask"][tuple(pixel)] - 1
            assert why["classes"][0] == shown
            assert why["verdict"].startswith(f"{work.legend.names[shown]} wins")
            totals = [np.inf if cost is None else cost for cost in why["rows"][-1][1:]]
            assert (totals[0] <= min(totals) + 1e-3 * (1 + min(totals))) != ("stopped short" in why["verdict"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_shows_the_energy_the_bound_and_what_changed(kind, models, unseen):
    work = pyr.Workspace(models[kind], unseen[0][2])
    browser, own = Browser(work), work.mask()
    browser.update()
    unary = {name: 0 for name, group in work.annotation.graph.groups.items() if group.arity == 1}
    browser.do("tune", solver="trws", weights=unary)
    graph = browser.parts["graph"]
    assert graph["changed"] == (work.mask() != own).sum() == np.count_nonzero(browser.parts["changes"]) > 0
    assert graph["bound"] - 1e-3 <= graph["energy"] < graph["ownEnergy"]
    assert "Unknown group" in browser.do("tune", solver="", weights={"nothing": 2})["message"]
    work.tune()
    assert np.array_equal(work.mask(), own)


@pytest.mark.parametrize("kind", [None, *KINDS])
def test_what_is_saved_is_what_is_shown(kind, models, photos, tmp_path):
    out = photos / "out"
    work = paint(pyr.Workspace(models.get(kind), images=photos, output=out))
    assert work.save().annotated == 1
    assert work.save(rest=True) == Report(2, 1)
    again = pyr.Workspace(models.get(kind), images=photos, output=out)
    assert again.names == ["a", "b", "deep/=c"]
    for name in again.names:
        again.open(name)
        assert np.array_equal(pyr.read_mask(out / f"masks/{name}.png"), again.mask())
    assert (out / "painted.model").exists() == (kind in (None, "crf", "strokes"))
    if (out / "painted.model").exists():
        assert np.array_equal(predicted(pyr.load(out / "painted.model"), photos / "deep/=c.png"), again.mask())
    assert len({row["mask"] for row in csv.DictReader((out / "masks/manifest.csv").open(encoding="utf-8-sig"))}) == 3


def test_a_saved_model_goes_on_with_its_strokes_and_takes_a_new_class(unseen, tmp_path):
    first = paint(pyr.Workspace(image=unseen[0][0]))
    first.save(tmp_path)
    work = pyr.Workspace(pyr.load(tmp_path / "painted.model"), images=unseen[0][:2])
    assert np.array_equal(work.strokes(), first.strokes())
    assert np.array_equal(work.mask(), first.mask())
    work.add_class("wall")
    work.open(1)
    work.draw(np.argwhere(unseen[1][1] == 3)[[40, 45]], "wall", 3)
    assert set(np.unique(work.mask())) == {1, 2, 3}


def test_a_correction_that_holds_in_many_images_carries_over_to_another(fitted, unseen):
    image, sky = unseen[0][0], unseen[1][0] == 0
    work = pyr.Workspace(fitted["crf"], images=[np.uint8(image * (1 - step / 100)) for step in range(9)])
    shares = []
    for painted in range(1, 9):
        work.draw([(3, 3), (3, 68), (10, 68), (10, 3)], "brick", 5, image=painted)
        shares.append((work.mask()[sky] == 3).mean())
    assert shares[0] == 0
    assert shares[-1] > 0.5
    with pytest.raises(ValueError, match="classes are fixed"):
        work.add_class()


def test_a_dab_on_an_image_in_other_light_does_not_spoil_it():
    noise = np.random.default_rng(0).normal(0, 4, (64, 96))
    truth = 1 + np.indices((64, 96))[1] // 24 % 2
    work = pyr.Workspace(images=[np.uint8(base + 40 * truth + noise) for base in (10, 130)])
    for column in (12, 36, 60, 84):
        work.draw([(3, column), (60, column)], int(truth[0, column]))
    work.draw([(30, 12)], 1, image=1)
    work.open(1)
    assert (work.mask() == truth).mean() > 0.95


def test_the_neediest_image_is_the_unlike_one_and_a_bad_file_stops_nothing(tmp_path):
    strange = np.random.default_rng(0).integers(256, size=PICTURE.shape, dtype=np.uint8)
    for name, content in {"0.png": "no image", "1.png": PICTURE, "2.png": strange, "3.png": PICTURE[:, ::-1]}.items():
        put(tmp_path / "in" / name, content)
    work = pyr.Workspace(images=tmp_path / "in")
    work.draw([(2, 4), (20, 4)], 1)
    work.draw([(2, 28), (20, 28)], 2)
    browser = Browser(work)
    assert browser.do("rank")["panel"]["image"] == 2
    assert "0.png cannot be read" in browser.do("open", image=0, plane=0)["message"]
    assert "3 masks" in (message := browser.do("save", output=str(tmp_path / "out"), rest=True)["message"])
    assert "1 failed" in message


def test_two_explorers_on_one_folder_lose_nothing(photos, tmp_path):
    one, other = (pyr.Workspace(images=photos, output=tmp_path / "out") for _ in range(2))
    one.add_class("third")
    one.draw([(5, 5)], "third")
    other.draw([(30, 30)], 2)
    other.add_class("fourth")
    one.draw([(50, 50)], 1)
    one.undo()
    last = pyr.Workspace(images=photos, output=tmp_path / "out")
    assert last.legend.names[2:] == ("third", "fourth")
    assert last.strokes()[[5, 30, 50], [5, 30, 50]].tolist() == [3, 2, 0]


def test_other_work_is_never_mixed_in_or_written_over(photos, tmp_path, fitted):
    out = tmp_path / "out"
    work = paint(pyr.Workspace(images=photos, output=out, class_names=["sky", "ground"]))
    work.save()
    with pytest.raises(ValueError, match="belongs to another image"):
        pyr.Workspace(image=put(tmp_path / "elsewhere/a.png", PICTURE), output=out)
    for options in ({"model": fitted["shmm"]}, {"class_names": ["ground", "sky"]}):
        with pytest.raises(ValueError, match="class 1 is 'sky'"):
            pyr.Workspace(images=photos, output=out, **options)
    with pytest.raises(FileExistsError, match="earlier work"):
        paint(pyr.Workspace(images=photos)).save(out)
    edited = put(out / "masks/a.png", np.ones((56, 72), np.uint8)).read_bytes()
    assert list(work.save().failed) == [str(photos / "a.png")]
    assert (out / "masks/a.png").read_bytes() == edited


def test_strokes_find_their_image_under_another_name_and_other_images_model_is_kept(photos, tmp_path):
    first = paint(pyr.Workspace(images=photos / "deep", output=tmp_path / "out"))
    first.save()
    wider = pyr.Workspace(images=photos, output=tmp_path / "out")
    wider.open("deep/=c")
    assert np.array_equal(wider.strokes(), first.strokes())
    paint(pyr.Workspace(image=photos / "a.png", output=tmp_path / "out")).save()
    (earlier,) = (tmp_path / "out").glob("earlier.*.model")
    assert np.array_equal(predicted(pyr.load(earlier), first.image), first.mask())


def test_saving_leaves_no_old_mask_and_its_model_opens_the_folder_again(photos, tmp_path):
    work = pyr.Workspace(images=photos, output=tmp_path / "out", class_names=np.array(["a", "b", "c", "d"]))
    paint(work).save(rest=True)
    work.draw([(53, 2), (53, 68)], "c", 3)
    work.save()
    assert np.unique(pyr.read_mask(tmp_path / "out/masks/b.png")).tolist() == [1, 3]
    key = pyr.plot.labels(tmp_path / "out/masks/b.png", names=list("abcd")).get_legend()
    assert [text.get_text() for text in key.get_texts()] == list("abcd")
    assert np.allclose(key.get_patches()[0].get_facecolor()[:3], work.legend.colours[0] / 255)
    again = pyr.Workspace(pyr.load(tmp_path / "out/painted.model"), images=photos, output=tmp_path / "out")
    assert np.array_equal(again.mask(), work.mask())


def test_a_stroke_where_there_is_no_data_teaches_nothing(unseen):
    image = unseen[0][0] / 255
    image[20:30] = np.nan
    work = paint(pyr.Workspace(image=image, class_names=["a", "b", "c"]))
    before = work.mask()
    work.draw([(25, 5), (25, 60)], "c")
    assert np.array_equal(work.mask(), before)


def test_a_stack_is_painted_plane_by_plane(tmp_path, monkeypatch):
    monkeypatch.setattr("pyramids.annotators.pupils.QUICK_PIXELS", 2 * HALVES.size)
    volume = np.random.default_rng(0).normal(900 + 700 * HALVES, 30, (5, 24, 32)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "stack.tif", volume)
    work = pyr.Workspace(image=tmp_path / "stack.tif", output=tmp_path / "out")
    work.draw([(3, 2, 4), (3, 20, 4)], 1)
    work.draw([(3, 2, 28), (3, 20, 28)], 2)
    browser = Browser(work)
    browser.do("open", image=0, plane=4)
    assert (browser.parts["mask"] == HALVES + 1).mean() > 0.95
    assert not browser.parts["ink"].any()
    assert np.ptp(browser.parts["picture"]) > 240
    work.save()
    for mask in (pyr.read_mask(tmp_path / "out/masks/stack.tif"), work.model.predict([volume])[0]):
        assert (mask == HALVES + 1).mean() > 0.95


def test_a_large_photograph_is_shrunk_unless_the_user_says_not(unseen, monkeypatch, tmp_path):
    monkeypatch.setattr("pyramids.annotators.pupils.QUICK_PIXELS", 1000)
    monkeypatch.setattr("pyramids.annotators.crf.views.TILE_PIXELS", 1500)
    work = paint(pyr.Workspace(image=unseen[0][0], output=tmp_path))
    assert work.model.working_pixels_ == 1000
    assert np.array_equal(work.mask(), work.model.predict(unseen[0][:1])[0])
    work.use_full_size(True)
    work = pyr.Workspace(image=unseen[0][0], output=tmp_path)
    assert work.model.working_pixels_ is None
    assert np.array_equal(work.mask(), work.model.predict(unseen[0][:1])[0])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_written_masks_read_back(suffix, fitted, unseen, tmp_path):
    path, found = tmp_path / f"mask{suffix}", fitted["shmm"].annotate(unseen[0][0])
    for mask in (HALVES > 0, HALVES * 255, HALVES * 40_000.0, PICTURE, found):
        pyr.write_mask(path, mask)
        assert np.array_equal(pyr.read_mask(path), found.mask() if mask is found else mask)
    pyr.write_mask(path, HALVES - 1)
    assert pyr.read_mask(path)[0, 0] == (255 if suffix == ".png" else -1)


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [
        ("a.jpg", HALVES, ".png or .tif"),
        ("a.png", HALVES * 70_000, "a.tif"),
        ("a.png", HALVES.T, "has size"),
        ("image.png", HALVES, "image itself"),
        ("a.png", HALVES / 3, "whole|integer"),
    ],
)
def test_a_mask_that_would_not_read_back_is_refused(name, mask, cause, tmp_path):
    image = put(tmp_path / "image.png", PICTURE)
    with pytest.raises(ValueError, match=cause):
        pyr.write_mask(tmp_path / name, mask, like=image)
    assert list(tmp_path.iterdir()) == [image]
    assert np.array_equal(pyr.read_image(image), PICTURE)


def test_a_class_without_strokes_outlasts_a_session_with_the_saved_model(photos, tmp_path):
    places = {"images": photos, "output": tmp_path / "work"}
    work = pyr.Workspace(class_names=["sky", "tree", "ground"], **places)
    work.draw([(2, 2), (2, 68)], "sky", 3)
    work.draw([(53, 2), (53, 68)], "ground", 3)
    work.save()
    again = pyr.Workspace(pyr.load(tmp_path / "work/painted.model"), **places)
    again.save()
    assert pyr.Workspace(**places).legend.names == ("sky", "tree", "ground")
    again.add_class("tree")
    assert pyr.Workspace(**places).legend.names == ("sky", "ground", "tree")
