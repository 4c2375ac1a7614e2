"""`Annotator`'s accuracy with its defaults, what each part adds, and its speed beside scikit-image's recipe."""

import resource
from pathlib import Path
from typing import Any

import forest_peer
import numpy as np
from common import row, run_parts, timed
from dinov2_maps import remembered
from labelled_images import pooled_scores, read_labels, read_split

import pyramids as pyr

DATASETS = ("stanford", "msrc21", "corel100")
METRICS = ("pixel accuracy", "class accuracy", "mean IoU")


def _percentages(scores: pyr.Scores) -> list[str]:
    return [f"{100 * share:.1f}" for share in (scores.pixel_accuracy, scores.class_accuracy, scores.mean_iou)]


def _report(label: str, folder: Path, n_images: int | None = None, **settings: Any) -> None:
    """Fit to the training list, or to a random ``n_images`` of it, and print the test list's scores."""
    train, test = pyr.read_dataset(folder, "train"), pyr.read_dataset(folder, "test")
    chosen = np.random.default_rng(0).permutation(len(train))[:n_images] if n_images else range(len(train))
    model = pyr.Annotator(**settings).fit([train.images[i] for i in chosen], [train.masks[i] for i in chosen])
    weights = ", ".join(f"{group} {weight:.2g}" for group, weight in model.weights_.items())
    row(label, *_percentages(model.evaluate(test.images, test.masks)), weights)


def accuracy(data: Path) -> None:
    """in %, with the defaults and no pretrained network"""
    row("set", *METRICS, "weights")
    for name in DATASETS:
        _report(name, data / name)


def _ablations(folder: Path) -> None:
    row("model", *METRICS, "weights")
    _report("unaries alone: factors=(), detail=False", folder, factors=(), detail=False)
    defaults = pyr.Annotator().factors
    for group in ("contrast", "boundary", "hierarchy"):
        _report(f"without {group}", folder, factors=[other for other in defaults if other != group])
    _report("without rebuilding", folder, rebuild=False)
    _report("with above, beside and enclosed", folder, factors=[*defaults, "above", "beside", "enclosed"])


def ablations_stanford(data: Path) -> None:
    """fitted again with one change each. The part `accuracy` has the defaults"""
    _ablations(data / "stanford")


def ablations_msrc21(data: Path) -> None:
    """fitted again with one change each. The part `accuracy` has the defaults"""
    _ablations(data / "msrc21")


def ablations_corel100(data: Path) -> None:
    """fitted again with one change each. The part `accuracy` has the defaults"""
    _ablations(data / "corel100")


def _deep(folder: Path, n_images: int | None = None) -> None:
    row("set", *METRICS, "weights")
    _report(folder.name, folder, n_images, features=remembered)


def deep_stanford(data: Path) -> None:
    """with DINOv2 features"""
    _deep(data / "stanford")


def deep_stanford_ten(data: Path) -> None:
    """with DINOv2 features, from ten training images"""
    _deep(data / "stanford", 10)


def deep_msrc21(data: Path) -> None:
    """with DINOv2 features"""
    _deep(data / "msrc21")


def deep_corel100(data: Path) -> None:
    """with DINOv2 features"""
    _deep(data / "corel100")


def speed(data: Path) -> None:
    """on stanford, beside a forest on 500 pixels an image. Times and scores are of the test images of 320×240"""
    train = pyr.read_dataset(data / "stanford", "train")
    test = [pair for pair in zip(*read_split(data / "stanford", "test")) if pair[0].shape == (240, 320, 3)]
    images, truths = zip(*test)

    def fit_ours(count: int | None = None) -> Any:
        return pyr.Annotator().fit(train.images[:count], train.masks[:count])

    def fit_forest(count: int | None = None) -> Any:
        return forest_peer.fit_to_masks(map(pyr.read_image, train.images[:count]), map(read_labels, train.masks), 500)

    def measure(name: str, fit: Any, predict: Any) -> tuple[Any, float, float]:
        predict(fit(4), images[0])
        training, fitted = timed(fit, 1, False)
        seconds, masks = timed(lambda: [predict(fitted, image) for image in images], 2, False)
        row(name, training, 1000 * seconds / len(images), *_percentages(pooled_scores(truths, masks)))
        return fitted, training, seconds

    row("method", "training (s)", "predicting (ms)", *METRICS)
    model, our_training, our_predicting = measure("ours", fit_ours, lambda model, image: model.predict([image])[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    _, training, predicting = measure("forest", fit_forest, forest_peer.predict)
    row("theirs over ours", training / our_training, predicting / our_predicting, "", "", "")
    row("peak GB, before the forest", peak)
    _time_corrections(model, images[0])


def _time_corrections(model: pyr.Annotator, image: np.ndarray) -> None:
    found = model.annotate(image)
    row("correcting (ms)", 1000 * timed(lambda: found.correct({(120, 160): 4}).mask(), 9)[0])


if __name__ == "__main__":
    run_parts(
        __doc__,
        *(speed, accuracy),
        *(ablations_stanford, ablations_msrc21, ablations_corel100),
        *(deep_stanford_ten, deep_stanford, deep_msrc21, deep_corel100),
    )
