"""The demo, which labels a photograph that scikit-image bundles, and scenes composed from its textures."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from graphmodels.arrays import Array

CLASSES = ("sky", "grass", "gravel", "brick")
_TINTS = np.array([(0.62, 0.76, 0.95), (0.56, 0.70, 0.42), (0.68, 0.64, 0.56), (0.78, 0.58, 0.50)])
_COFFEE_STROKES = {  # lines through (row, column)
    "table": [[(20, 140), (20, 10), (385, 40), (385, 175)], [(15, 380), (60, 560), (380, 560), (385, 420)]],
    "coffee": [[(150, 240), (150, 335)], [(112, 250), (108, 325)]],
    "china": [[(50, 340), (55, 240), (150, 115), (260, 120), (350, 260), (345, 370), (220, 445), (130, 440)]],
}


def composed_scenes(count: int, shape: tuple[int, int] = (120, 160), seed: int = 0) -> tuple[list[Array], list[Array]]:
    """Made-up landscapes and their masks, for trying things out with no download.

    Each is cut from photographs of grass, gravel, brick and (for the sky) the moon, tinted and lit at
    random. The classes are 0 sky, 1 grass, 2 gravel and 3 brick. Even and odd seeds use different halves
    of the photographs, so they can serve for training and testing.

    Args:
        count: How many scenes to make.
        shape: Their rows and columns.
        seed: Seeds the layouts, tints and lighting.

    Returns:
        A list of ``(rows, columns, 3)`` images and a list of ``(rows, columns)`` masks, all uint8.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(2, (48, 64))
        >>> len(images), images[0].shape, masks[0].shape
        (2, (48, 64, 3), (48, 64))
    """
    from skimage import data

    rng = np.random.default_rng(seed)
    textures = [np.hsplit(photo() / 255, 2)[seed % 2] for photo in (data.moon, data.grass, data.gravel, data.brick)]
    masks = [_layout(shape, rng) for _ in range(count)]
    return [_painted(mask, textures, rng) for mask in masks], masks


def run_demo(figure: Path, say: Callable[[str], None]) -> None:
    """Label a photograph from strokes, then train each annotator on composed scenes, and draw the outcome."""
    say("The first run is slower: it is compiling once, and later runs reuse that.")
    from matplotlib.figure import Figure

    from pyramids.io.destinations import write_figure

    canvas = Figure(figsize=(11.5, 6.2), layout="constrained")
    top, bottom = canvas.subfigures(2, height_ratios=(2.75, 3.45), squeeze=False)[:, 0]
    _label_photograph(top, say)
    _label_scenes(bottom, say)
    write_figure(figure, canvas, "demo", dpi=90)
    say(f"Wrote {figure}")


def _label_photograph(canvas: Any, say: Callable[[str], None]) -> None:
    from skimage import data

    import pyramids as pyr

    photograph, start = data.coffee(), time.perf_counter()
    work = pyr.Workspace(image=photograph, class_names=dict(zip((4, 6, 7), _COFFEE_STROKES)))  # not the scenes' colours
    for name, strokes in _COFFEE_STROKES.items():
        for points in strokes:
            work.draw(points, name, width=8)
    found, n_strokes = work.annotation, sum(map(len, _COFFEE_STROKES.values()))
    say(f"A photograph from {n_strokes} strokes: {found} ({time.perf_counter() - start:.0f} s)")
    left, middle, right = canvas.subplots(1, 3)
    pyr.plot.labels(work.strokes(), photograph, names=found, ax=left, legend=False).set_title("Photograph and strokes")
    pyr.plot.labels(found, photograph, ax=middle, legend=False).set_title("Annotator's labels")
    pyr.plot.labels(found, ax=right).set_title("The mask")


def _label_scenes(canvas: Any, say: Callable[[str], None]) -> None:
    import pyramids as pyr

    say("These scenes are composed from scikit-image's texture photographs; they are not real landscapes.")
    train, (images, masks) = composed_scenes(16), composed_scenes(8, seed=1)
    models = {
        "Annotator": pyr.Annotator(class_names=CLASSES, max_samples=30_000),
        "HMRF-Pyr": pyr.HMRFAnnotator(class_names=CLASSES),
        "Spatial HMM": pyr.SpatialHMMAnnotator(class_names=CLASSES, block_size=8),
    }
    axes = canvas.subplots(2, 2 + len(models))
    for row, image, mask in zip(axes, images, masks):
        pyr.plot.picture(image, ax=row[0])
        pyr.plot.labels(mask, names=CLASSES, ax=row[1], legend=False)
    axes[0, 0].set_title("Composed scene")
    axes[0, 1].set_title("Truth")
    for column, (name, model) in enumerate(models.items(), 2):
        start = time.perf_counter()
        scores = model.fit(*train).evaluate(images, masks)
        say(f"{name:<12} {scores} on {len(images)} unseen scenes ({time.perf_counter() - start:.0f} s)")
        for ax, predicted in zip(axes[:, column], model.predict(images[:2])):
            pyr.plot.labels(predicted, names=CLASSES, ax=ax, legend=ax is axes[0, -1])
        axes[0, column].set_title(f"{name}: {scores.pixel_accuracy:.1%}")


def _layout(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    horizon = rng.uniform(0.3, 0.55) + 0.05 * np.sin(rng.uniform(3, 9) * x + rng.uniform(0, 6))
    mask = (y > horizon).astype(np.uint8)
    bend = rng.uniform(0.3, 0.7) + 0.2 * (1 - y) * np.sin(5 * y + rng.uniform(0, 6))
    mask[(y > horizon) & (np.abs(x - bend) < 0.03 + 0.4 * (y - horizon))] = 2
    for _ in range(rng.integers(1, 3)):
        centre, width, ground = rng.uniform(0.1, 0.9), rng.uniform(0.09, 0.16), rng.uniform(0.6, 0.75)
        mask[
            (np.abs(x - centre) < width) & (y < ground) & (y > ground - rng.uniform(0.35, 0.5) + np.abs(x - centre))
        ] = 3
    return mask


def _painted(mask: Array, textures: list[Array], rng: np.random.Generator) -> Array:
    image = np.zeros((*mask.shape, 3))
    for label, texture in enumerate(textures):
        places = (rng.integers(size) + np.arange(n) for size, n in zip(texture.shape, mask.shape))
        mirrored = [
            np.abs((place + size) % (2 * size) - size).clip(0, size - 1) for place, size in zip(places, texture.shape)
        ]
        grey = texture[np.ix_(*mirrored)] - texture.mean()
        image[mask == label] = (0.9 + 1.1 * grey[mask == label, None]) * (_TINTS[label] + rng.normal(0, 0.05, 3))
    image *= rng.uniform(0.8, 1.1) + rng.uniform(-0.2, 0.2) * np.linspace(-1, 1, mask.shape[1])[:, None]
    return np.rint(255 * (image + rng.normal(0, 0.015, image.shape)).clip(0, 1)).astype(np.uint8)
