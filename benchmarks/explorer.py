"""How soon the explorer's mask follows a stroke, measured in Chromium through JupyterLab.

The clock runs in the page, from lifting the mouse button to the frame that shows the new mask. Needs the
``browser-test`` extra and Chromium.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from common import row, run_parts
from PIL import Image
from skimage import data as photographs

import pyramids as pyr

sys.path.append(str(Path(__file__).parent.parent / "tests/browser"))
from lab import jupyter_lab

_STOPWATCH = """() => {
    window.latency = new Promise(done => document.addEventListener("pointerup", () => {
        const [start, root] = [performance.now(), document.querySelector(".pyr")];
        const before = root.dataset.labels;
        new MutationObserver(() => {
            if (root.dataset.labels !== before) requestAnimationFrame(() => done(performance.now() - start));
        }).observe(root, {attributes: true});
    }, {once: true, capture: true}));
}"""


def latency(data: Path) -> None:
    """Strokes all over each image, with the classes taking turns. The second gives the first mask."""
    membranes = [pyr.read_image(path) for path in pyr.read_dataset(data / "isbi2012").images]
    nuclei = pyr.read_image(pyr.read_dataset(data / "monuseg").images[0])
    photograph = np.asarray(Image.fromarray(photographs.coffee()).resize((4240, 2830), Image.Resampling.BICUBIC))
    cases = [
        ("512×512 grey, 2 classes", membranes[0][:512, :512], "a.png", 2),
        ("512×512 colour, 2 classes", nuclei[:512, :512], "b.png", 2),
        ("512×512 colour, 4 classes", photographs.astronaut(), "c.png", 4),
        ("12-megapixel photograph, 3 classes", photograph, "d.jpg", 3),
        ("12 megapixels at full resolution, 2 classes", np.tile(membranes[0], (8, 8))[:3000, :4000], "e.tif", 2),
        (f"volume of {len(membranes)} planes, 2 classes", np.stack(membranes), "f.tif", 2),
    ]
    row("image", "first mask (ms)", "later strokes: median", "longest")
    with tempfile.TemporaryDirectory() as folder, jupyter_lab(Path(folder)) as lab:
        for title, image, name, n_classes in cases:
            path = Path(folder, name)
            tifffile.imwrite(path, image) if name.endswith(".tif") else Image.fromarray(image).save(path)
            shape = image.shape[1:] if "volume" in title else image.shape[:2]
            n_strokes = 5 if "full" in title else 13  # the other tiles take long to catch up
            code = f"pyr.Explorer(image='{name}', output='{path.stem}', class_names={list('abcd'[:n_classes])})"
            with lab.notebook(code) as hand:
                _, first, *later = (_timed_stroke(hand, turn, n_classes, shape) for turn in range(n_strokes))
                row(title, first, float(np.median(later)), max(later))


def _timed_stroke(hand, turn: int, n_classes: int, shape: tuple[int, ...]) -> float:
    start = np.random.default_rng(turn).uniform(0.1, 0.75, 2)
    hand.press(str(1 + turn % n_classes))
    hand.stroke([start * shape, (start + np.array([0.05, 0.15])) * shape], shape, lift=False)
    hand.settle()
    hand.page.evaluate(_STOPWATCH)
    hand.page.mouse.up()
    milliseconds = hand.page.evaluate("window.latency") if turn else 0.0
    hand.settle()
    return milliseconds


if __name__ == "__main__":
    run_parts(__doc__, latency)
