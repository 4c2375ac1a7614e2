"""From the first stroke to a saved mask, with real mouse events in a real JupyterLab."""

import numpy as np
import pytest
from lab import jupyter_lab
from samples import put

import pyramids as pyr

SHAPE = (120, 160)
TRUTH = 1 + np.indices(SHAPE)[1] // 54
HOSTILE = "<img src=x onerror=alert(1)>"
GREEN, ORANGE = [0, 158, 115], [230, 159, 0]
CODE = "explorer = pyr.Explorer(images='photos', output='{}')\nexplorer"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("lab"), np.random.default_rng(0)
    paints = np.array([(0, 0, 0), (170, 60, 60), (60, 60, 170), (120, 120, 120)])
    for name, classes in {"0": TRUTH, "1": TRUTH[:, ::-1]}.items():
        put(folder / f"photos/{name}.png", rng.normal(paints[classes], 6).astype(np.uint8))
    put(folder / f"photos/{HOSTILE}.png", rng.integers(256, size=(*SHAPE, 3), dtype=np.uint8))
    with jupyter_lab(folder) as running:
        yield running


def down(column):
    return [(10, column), (110, column)]


def test_from_the_first_stroke_to_saved_masks_through_a_restart(lab):
    with lab.notebook(CODE.format("first")) as hand:
        bare = hand.colour_at((60, 45), SHAPE)
        hand.press("]", "]")
        hand.stroke(down(20), SHAPE, lift=False)
        assert hand.colour_at((60, 20), SHAPE) == GREEN  # before Python has heard of it
        hand.page.mouse.up()
        hand.press("2")
        hand.stroke(down(80), SHAPE)
        hand.click("Add class")
        hand.root.get_by_label("Name of class 3").fill(HOSTILE)
        hand.page.keyboard.press("Enter")
        hand.stroke(down(140), SHAPE)
        hand.settle()
        assert hand.colour_at((60, 45), SHAPE) != bare
        hand.move((60, 120), SHAPE)
        hand.settle()
        assert hand.text(".verdict") == f"{HOSTILE} wins."

        hand.press("2")
        hand.stroke([(60, 125), (60, 155)], SHAPE)
        hand.click("Undo")
        hand.click("Redo")
        hand.page.keyboard.press("z")  # the button is disabled now, and must not have kept the keys
        hand.settle()
        assert hand.colour_at((60, 150), SHAPE) != ORANGE

        hand.restart_kernel()
        assert hand.colour_at((60, 80), SHAPE) == ORANGE
        hand.click("Least sure")
        assert hand.text(".status") == f"The model is least sure of {HOSTILE}."
        hand.click("Label the rest")
        assert "3 masks" in hand.text(".status")
        assert hand.root.locator("img").count() == 0
        assert hand.page.locator(".jp-Cell").count() == 1  # no key reached JupyterLab
        assert not hand.errors
    assert (pyr.read_mask(lab.folder / "first/masks/0.png") == TRUTH).mean() > 0.99
    assert (pyr.read_mask(lab.folder / "first/masks/1.png") == TRUTH[:, ::-1]).mean() > 0.97
    assert pyr.load(lab.folder / "first/painted.model").legend_.names[2] == HOSTILE


def test_quick_strokes_zoom_and_the_graph_in_a_narrow_dark_window(lab):
    with lab.notebook(CODE.format("second"), "dark", (1024, 768)) as hand:
        assert hand.root.evaluate("root => root.scrollWidth <= root.clientWidth")
        assert hand.root.evaluate("root => getComputedStyle(root).backgroundColor") == "rgb(33, 33, 33)"
        columns = range(5, 105, 10)
        for column in columns:  # with no wait between them
            hand.press(str(TRUTH[0, column]))
            hand.stroke(down(column), SHAPE)
        hand.press("e", "]", "]", "]")
        hand.stroke([(20, 0), (20, 159)], SHAPE)
        hand.settle()
        strokes = pyr.read_mask(lab.folder / "second/strokes/0.png")
        assert strokes[60, columns].tolist() == TRUTH[60, columns].tolist()
        assert not strokes[20].any()
        assert not strokes[:8].any()  # as there would be if the page had moved during a stroke

        hand.press("1")
        hand.move((30, 130), SHAPE)
        for _ in range(4):
            hand.page.mouse.wheel(0, -100)
        hand.page.keyboard.down("Space")
        hand.stroke([(30, 130), (90, 40)], SHAPE)
        hand.page.keyboard.up("Space")
        hand.stroke([(90, 40)], SHAPE)  # the pixel that was zoomed on is now here
        hand.press("f", "r", "2")
        hand.settle()
        hand.stroke([(100, 140)], SHAPE)
        hand.settle()
        strokes = pyr.read_mask(lab.folder / "second/strokes/0.png")
        assert (strokes[30, 130], strokes[100, 140]) == (1, 2)

        hand.root.locator("summary").click()
        hand.root.get_by_label("Solver").select_option("trws")
        hand.settle()
        assert "lower bound" in hand.text(".energy")
        assert "pixels changed" in hand.text(".energy")
        assert not hand.errors
