"""How well masks were predicted, pooled over all labelled pixels."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints

METRICS = ("pixel_accuracy", "class_accuracy", "mean_iou")


@dataclass(frozen=True, eq=False)
class Scores:
    """A confusion matrix and what follows from it.

    Attributes:
        confusion: ``(K + 1, K)`` counts by true class and predicted class. The last row is for true values
            that the model never saw, which count as errors.
        names: The classes.
    """

    confusion: Ints
    names: tuple[str, ...]

    @property
    def pixel_accuracy(self) -> float:
        """The share of labelled pixels that are right."""
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    def recalls(self) -> Floats:
        """Each class's share of its pixels that were found; NaN if it has none."""
        return self._hits_over(self.confusion.sum(axis=1)[:-1])

    @property
    def ious(self) -> Floats:
        """Each class's intersection over union; NaN if it is neither present nor predicted."""
        return self._hits_over(self.confusion.sum(axis=1)[:-1] + self.confusion.sum(axis=0) - self.confusion.diagonal())

    @property
    def class_accuracy(self) -> float:
        """The mean of `recalls`."""
        return _mean(self.recalls)

    @property
    def mean_iou(self) -> float:
        """The mean of `ious`."""
        return _mean(self.ious)

    def as_dict(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        summary = {metric: getattr(self, metric) for metric in METRICS}
        unseen = {"pixels_of_unseen_classes": int(self.confusion[-1].sum())}
        return summary | {"classes": list(self.names), "confusion": self.confusion[:-1].tolist()} | unseen

    def __repr__(self) -> str:
        return ", ".join(
            f"{metric.replace('_', ' ').replace('iou', 'IoU')} {getattr(self, metric):.1%}" for metric in METRICS
        )

    def _repr_html_(self) -> str:
        from graphmodels.views import html_table

        rows = ((name, f"{recall:.1%}", f"{iou:.1%}") for name, recall, iou in zip(self.names, self.recalls, self.ious))
        return html_table(repr(self), ("class", "recall", "IoU"), rows, len(self.names))

    def _hits_over(self, totals: Ints) -> Floats:
        return self.confusion.diagonal() / np.where(totals > 0, totals, np.nan)


def confusion(truth: Ints, predicted: Ints, n_classes: int) -> Ints:
    """`Scores.confusion` for class indices. Pixels that are negative in either are left out."""
    held = (truth >= 0) & (predicted >= 0)
    counts = np.bincount(truth[held] * n_classes + predicted[held], minlength=(n_classes + 1) * n_classes)
    return counts.reshape(n_classes + 1, n_classes)


def scorer(metric: str = "pixel_accuracy") -> Callable[[Any, Any, Any], float]:
    """A ``scoring=`` for scikit-learn's model selection: "pixel_accuracy", "class_accuracy" or "mean_iou"."""
    if metric not in METRICS:
        raise ValueError(f"Unknown metric {metric!r}. Choose from {', '.join(METRICS)}.")
    return functools.partial(_score, metric)


def _score(metric: str, model: Any, images: Any, masks: Any) -> float:
    return getattr(model.evaluate(images, masks), metric)


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0
