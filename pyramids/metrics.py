"""How well masks were predicted, pooled over all labelled pixels, and keywords, pooled over all images."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Array, Floats, Ints
from graphmodels.display import html_table

METRICS = ("pixel_accuracy", "class_accuracy", "mean_iou")
KEYWORD_METRICS = ("keyword_precision", "keyword_recall")


class KeywordCounts(NamedTuple):
    """Numbers of images, for one keyword or summed over several."""

    right: int
    predicted: int
    true: int

    @property
    def precision(self) -> float:
        """NaN if it was never predicted."""
        return self.right / self.predicted if self.predicted else np.nan

    @property
    def recall(self) -> float:
        """NaN if no image has it."""
        return self.right / self.true if self.true else np.nan


@dataclass(frozen=True, eq=False)
class Scores:
    """A confusion matrix, counts of keywords, and what follows from them.

    Attributes:
        confusion: ``(K + 1, K)`` counts by true class and predicted class. The last row is for true values
            that the model never saw, which count as errors. Without masks it is all 0, and the pixels'
            scores are NaN.
        names: The classes.
        unseen: The pixels of each class that the model never saw. Each has a recall and an IoU of 0.
        left_out: The pixels that were not scored, because they are unlabelled or have no data.
        keywords: For each word, the numbers of images in which it is ``right``, ``predicted`` and ``true``, and its
            ``precision`` and ``recall``. A word is predicted if any pixel gets it.
        unit: What the matrix counts: "pixel", or "image" for categories.

    Examples:
        An annotator's ``evaluate`` returns these.

        >>> import numpy as np
        >>> import pyramids as pyr
        >>> scores = pyr.Scores(np.array([[6, 2], [0, 2], [0, 0]]), ("sky", "grass"))
        >>> scores
        pixel accuracy 80.0%, class accuracy 87.5%, mean IoU 62.5%
        >>> scores.ious.tolist()
        [0.75, 0.5]
    """

    confusion: Ints
    names: tuple[str, ...]
    unseen: Mapping[str, int] = field(default_factory=dict)
    left_out: int = 0
    keywords: Mapping[str, KeywordCounts] = field(default_factory=dict)
    unit: str = "pixel"

    @property
    def pixel_accuracy(self) -> float:
        """The share of labelled pixels that are right."""
        return float(np.trace(self.confusion) / self.confusion.sum()) if self.confusion.any() else np.nan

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
        """The mean of `recalls`, with a 0 for each unseen class."""
        return _mean(np.append(self.recalls, np.zeros(len(self.unseen))))

    @property
    def mean_iou(self) -> float:
        """The mean of `ious`, with a 0 for each unseen class."""
        return _mean(np.append(self.ious, np.zeros(len(self.unseen))))

    @property
    def keyword_precision(self) -> float:
        """The share of all images' predicted keywords that are true; 0 if there are none."""
        return self._keywords_right_over(sum(counts.predicted for counts in self.keywords.values()))

    @property
    def keyword_recall(self) -> float:
        """The share of all images' true keywords that were predicted."""
        return self._keywords_right_over(sum(counts.true for counts in self.keywords.values()))

    def as_dict(self) -> dict[str, Any]:
        """The summary metrics that were scored, the classes and the counts, as plain values for JSON."""
        of_keywords = {metric: getattr(self, metric) for metric in KEYWORD_METRICS if self.keywords}
        if self.keywords:
            of_keywords["keywords"] = {word: counts._asdict() for word, counts in self.keywords.items()}
        if not self.confusion.any():
            return of_keywords | {"classes": list(self.names)}
        summary = {metric: getattr(self, metric) for metric in METRICS}
        return (
            summary
            | of_keywords
            | {
                "classes": list(self.names),
                "confusion": self.confusion[:-1].tolist(),
                "unseen_classes": dict(self.unseen),
                "pixels_of_unseen_classes": int(self.confusion[-1].sum()),
                "pixels_left_out": self.left_out,
            }
        )

    def __repr__(self) -> str:
        of_keywords = f"keyword precision {self.keyword_precision:.1%}, keyword recall {self.keyword_recall:.1%}"
        if not self.confusion.any():
            return of_keywords
        text = f"{self.unit} accuracy {self.pixel_accuracy:.1%}, class accuracy {self.class_accuracy:.1%}"
        text += f", mean IoU {self.mean_iou:.1%}"
        if self.keywords:
            text += f"; {of_keywords}"
        if self.left_out:
            share = self.left_out / (self.left_out + self.confusion.sum())
            text += f"; {f'{share:.1%}' if share >= 0.001 else 'under 0.1%'} of pixels left out"
        if self.unseen:
            text += f"; never trained on {', '.join(list(self.unseen)[:8])}{', ...' * (len(self.unseen) > 8)}"
        return text

    def _repr_html_(self) -> str:
        if not self.confusion.any():
            rows = [(word, f"{each.precision:.1%}", f"{each.recall:.1%}") for word, each in self.keywords.items()]
            return html_table(repr(self), ("keyword", "precision", "recall"), rows, len(rows))
        rows = [(name, f"{recall:.1%}", f"{iou:.1%}") for name, recall, iou in zip(self.names, self.recalls, self.ious)]
        rows += [(name, "0.0%", "0.0%") for name in self.unseen]
        return html_table(repr(self), ("class", "recall", "IoU"), rows, len(rows))

    def _keywords_right_over(self, total: int) -> float:
        return sum(counts.right for counts in self.keywords.values()) / max(total, 1) if self.keywords else np.nan

    def _hits_over(self, totals: Ints) -> Floats:
        return self.confusion.diagonal() / np.where(totals > 0, totals, np.nan)


def confusion(truth: Ints, predicted: Ints, n_classes: int) -> Ints:
    """`Scores.confusion` for class indices. Pixels that are negative in either are left out."""
    held = (truth >= 0) & (predicted >= 0)
    counts = np.bincount(truth[held] * n_classes + predicted[held], minlength=(n_classes + 1) * n_classes)
    return counts.reshape(n_classes + 1, n_classes)


def scorer(metric: str = "pixel_accuracy") -> Callable[[Any, Any, Any], float]:
    """Make a ``scoring=`` argument for scikit-learn's model selection.

    Args:
        metric: "pixel_accuracy", "class_accuracy", "mean_iou", "keyword_precision" or "keyword_recall"; see `Scores`.

    Returns:
        A function of a fitted annotator, images and masks, which gives that metric.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(3, (48, 64))
        >>> model = pyr.SpatialHMMAnnotator(block_size=8).fit(images, masks)
        >>> pyr.scorer("mean_iou")(model, images, masks) == model.evaluate(images, masks).mean_iou
        True
    """
    if metric not in METRICS + KEYWORD_METRICS:
        raise ValueError(f"Unknown metric {metric!r}. Choose from {', '.join(METRICS + KEYWORD_METRICS)}.")
    return functools.partial(_score, metric)


def _score(metric: str, model: Any, images: Any, masks: Any) -> float:
    return getattr(model.evaluate(images, masks), metric)


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def scaled_entropy(probabilities: Array) -> Array:
    """Along the last axis: from 0 when one class is sure to 1 when all are equally likely."""
    entropy = -(probabilities * np.log(probabilities.clip(1e-30))).sum(axis=-1)
    return (entropy / np.log(max(probabilities.shape[-1], 2))).clip(0, 1)
