"""The stages that add a level of parents to the graph."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graphmodels import Table, solve
from graphmodels.arrays import Floats, Ints
from pyramids.annotators.crf.finest_level import shows_boundaries
from pyramids.annotators.crf.folds import fit_folds, predict_folds
from pyramids.annotators.crf.label_features import parent_features
from pyramids.annotators.crf.network import Network
from pyramids.annotators.crf.stage import Draft, Sample, Stage, Training, apply_stages, fit_stages, some_of
from pyramids.annotators.crf.weights import NOISE_PER_IMAGE, WORTHWHILE, Weights, accuracy
from pyramids.annotators.region_classifier import majority
from pyramids.features.context import centres, downwardness
from pyramids.models.crf import parent_pairs, parent_unary
from pyramids.models.relations import Pairs, count_tables
from pyramids.structure.contraction import Regions, decimate, merge
from pyramids.structure.pyramid import Pyramid
from pyramids.structure.sums import sum_rows

_CHILDREN_PER_PARENT = 10
_FEWEST_IMAGES = 30  # on fewer, a second classifier looks good when held out, and then fails


@dataclass(frozen=True, eq=False)
class UpperLevel:
    """The stages below as one, which is kept only if held-out accuracy rises."""

    stages: list[Stage]

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if "hierarchy" not in training.factors or not shows_boundaries(training):
            return None
        if training.drafts[0].truth is not None:  # the regions are only the pixels' context
            return None
        stages, extended = fit_stages([Parents, ParentClassifier, LearntTables, Weights], training)
        gain = accuracy(some_of(extended.drafts)) - accuracy(some_of(training.drafts))
        luck = 3 * max(NOISE_PER_IMAGE / len(training.drafts) - WORTHWHILE, 0)
        return cls(stages) if gain > luck and extended.drafts[0].weights["hierarchy"] else None

    def apply(self, draft: Draft) -> Draft:
        return apply_stages(self.stages, draft)


@dataclass(frozen=True, eq=False)
class Parents:
    """Adds the level above: the pyramid's own, or one that is rebuilt from a first labelling."""

    rebuilds: bool

    @classmethod
    def fit(cls, training: Training) -> Self:
        return cls(training.rebuild)

    def apply(self, draft: Draft) -> Draft:
        if self.rebuilds:
            draft = draft.replace(labels=solve(draft.graph, draft.solver).labels)
        finest = draft.found.level.detached()
        parents = _rebuilt_parents(draft) if self.rebuilds else draft.found.parents
        return draft.replace(levels=Pyramid([finest, merge(finest, parents)]))


@dataclass(frozen=True, eq=False)
class ParentClassifier:
    """Adds the group ``parent unary`` to a rebuilt level."""

    classifiers: list[Any]  # one for each fold

    @classmethod
    def fit(cls, training: Training) -> Self | None:
        if not training.rebuild or len(training.drafts) < _FEWEST_IMAGES:
            return None
        samples = []
        for draft in training.drafts:
            counts = _parent_counts(draft)
            weights = (counts.sum(axis=1) / counts.sum()) ** 0.7
            sample = _parent_features(draft), counts.argmax(axis=1), weights, np.full(len(counts), draft.fold)
            samples.append([column[weights > 0] for column in sample])
        network = Network(128, epochs=12, noise=0.7, decay=1.0)
        return cls(fit_folds(network, Sample(*map(np.concatenate, zip(*samples))), training.seed))

    def apply(self, draft: Draft) -> Draft:
        n_classes = draft.probabilities.shape[1]
        probabilities = predict_folds(self.classifiers, _parent_features(draft), n_classes, draft.fold)
        return draft.with_groups({"parent unary": parent_unary(draft.levels, probabilities)})


@dataclass(frozen=True, eq=False)
class LearntTables:
    """Adds the group ``hierarchy``, and any spatial relations between parents, with costs counted from the masks."""

    tables: dict[str, Floats]

    @classmethod
    def fit(cls, training: Training) -> Self:
        truths = [majority(np.concatenate([draft.counts, _parent_counts(draft)])) for draft in training.drafts]
        tables = count_tables(zip(map(_pairs, training.drafts), truths), training.n_classes)
        return cls({name: table for name, table in tables.items() if name in training.factors})

    def apply(self, draft: Draft) -> Draft:
        pairs = _pairs(draft)
        return draft.with_groups(
            {name: Table(pairs[name][0], costs, pairs[name][1]) for name, costs in self.tables.items()}
        )


def _rebuilt_parents(draft: Draft) -> Ints:
    """Decimate again, but by label and likely class, and reluctantly across strong boundaries."""
    level, looks = draft.found.level, np.sqrt(draft.probabilities)
    looks[np.arange(len(looks)), draft.labels] += 0.5
    lengths = (level.boundary_lengths * (draft.affinity + 0.01) ** 2).astype(np.float32)
    regions = Regions(level.edges, lengths, level.sizes, looks, 0.01)
    parents: Ints = np.arange(len(looks), dtype=np.int32)
    target = max(1, len(looks) // _CHILDREN_PER_PARENT)
    while len(regions.sizes) > target and len(regions.edges):
        step, regions = decimate(regions, max(target, len(regions.sizes) * 2 // 3))
        parents = step.take(parents)
    return parents


def _parent_features(draft: Draft) -> Floats:
    return parent_features(draft.found, draft.levels[1], draft.probabilities, draft.labels)


def _parent_counts(draft: Draft) -> Floats:
    return sum_rows(draft.counts, draft.levels[1].parents_below, draft.levels[1].n_regions)


def _pairs(draft: Draft) -> Pairs:
    upper = draft.levels[1]
    if draft.found.frame is None:
        return parent_pairs(draft.levels, np.zeros(len(upper.edges)))
    moments = sum_rows(draft.found.moments, upper.parents_below, upper.n_regions)
    return parent_pairs(draft.levels, downwardness(upper, centres(moments)))
