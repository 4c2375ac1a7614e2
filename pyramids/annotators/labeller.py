"""`Annotator`'s learnt parts, and the steps by which they turn described regions into a graph."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled.threads import in_threads
from graphmodels.factors import Group, Unary
from graphmodels.graph import FactorGraph
from graphmodels.inference.api import solve
from pyramids.annotators.regions import class_probabilities
from pyramids.annotators.second_stage import boundary_features, parent_features
from pyramids.features.context import centres, downwardness, mean_colours
from pyramids.features.descriptor import Description
from pyramids.models.crf import (
    Pairs,
    colour_affinity,
    costs_from,
    crf_graph,
    flat_groups,
    region_weights,
    related_pairs,
)
from pyramids.structure.contraction import Regions, decimate, merge
from pyramids.structure.level import Level
from pyramids.structure.pyramid import Pyramid
from pyramids.structure.sums import sum_rows

_CHILDREN_PER_PARENT = 10


@dataclass(eq=False)
class Labeller:
    """Training fills this in, in the order of its fields.

    Attributes:
        n_classes: The number of classes.
        classifiers: Of regions, one for each fold of the training images.
        boundary: Tells from an edge's features whether its sides differ. Without it, colour alone does.
        flat_weights: Of the groups in the first graph, over one level.
        rebuilds: Whether the upper level is made again from the first labelling.
        parent_classifiers: Of the regions of the rebuilt level, if there were enough images to train them.
        tables: Costs by relation.
        weights: Of the groups in the graph over two levels. If empty, the first graph is the last.
    """

    n_classes: int
    classifiers: list[Any]
    boundary: Any = None
    flat_weights: dict[str, float] = field(default_factory=dict)
    rebuilds: bool = False
    parent_classifiers: list[Any] = field(default_factory=list)
    tables: dict[str, Floats] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)

    def __call__(self, found: Description, solver: Any) -> tuple[Pyramid, FactorGraph]:
        """The labelled levels of an image, and the last graph over them."""
        probabilities = self.vote(self.classifiers, found.features)
        affinity = self.affinity(found, probabilities)
        groups, levels = flat_groups(found.level, probabilities, affinity), Pyramid([found.level])
        if not self.weights:
            return levels, crf_graph(levels, groups, {}, {}, self.flat_weights)
        if self.rebuilds:
            labels = solve(crf_graph(levels, groups, {}, {}, self.flat_weights), solver).labels
            levels = with_parents(found, rebuilt_parents(found.level, probabilities, labels, affinity))
            if self.parent_classifiers:
                features = parent_features(found, levels[1], probabilities, labels)
                groups["parent unary"] = parent_unary(levels, self.vote(self.parent_classifiers, features))
        else:
            levels = with_parents(found, found.parents)
        return levels, crf_graph(levels, groups, relations(found, levels), self.tables, self.weights)

    def vote(self, classifiers: list[Any], features: Floats) -> Floats:
        """The classifiers' mean probabilities."""
        return np.mean(
            in_threads(lambda each: class_probabilities(each, features, self.n_classes), classifiers), axis=0
        )

    def affinity(self, found: Description, probabilities: Floats) -> Floats:
        """For each edge, about 1 where no boundary is to be seen, and 0 where one surely is."""
        if self.boundary is None or not len(found.level.edges):
            return colour_affinity(found.level, mean_colours(found.moments))
        differing = self.boundary.predict_proba(boundary_features(found, probabilities))[:, 1]
        return np.log1p((1 - differing) / (differing + 0.01) / 4) / 3


def rebuilt_parents(level: Level, probabilities: Floats, labels: Ints, affinity: Floats) -> Ints:
    """Decimate again, but by label and likely class, and reluctantly across strong boundaries."""
    looks = np.sqrt(probabilities)
    looks[np.arange(len(looks)), labels] += 0.5
    lengths = (level.boundary_lengths * (affinity + 0.01) ** 2).astype(np.float32)
    regions = Regions(level.edges, lengths, level.sizes, looks, 0.01)
    parents: Ints = np.arange(len(looks), dtype=np.int32)
    target = max(1, len(looks) // _CHILDREN_PER_PARENT)
    while len(regions.sizes) > target and len(regions.edges):
        step, regions = decimate(regions, max(target, len(regions.sizes) * 2 // 3))
        parents = step.take(parents)
    return parents


def with_parents(found: Description, parents: Ints) -> Pyramid:
    """The described level, and one above it."""
    fine = found.level.detached()
    return Pyramid([fine, merge(fine, parents)])


def parent_unary(levels: Pyramid, probabilities: Floats) -> Group:
    """Each parent's costs count as much as its children's together."""
    weights = np.bincount(levels[1].parents_below, region_weights(levels[0]))
    return Unary(costs_from(probabilities), np.arange(*levels.offsets[1:]), weights=weights)


def relations(found: Description, levels: Pyramid) -> Pairs:
    """`related_pairs` of a described image."""
    if found.frame is None:
        return related_pairs(levels, None)
    moments = sum_rows(found.moments, levels[1].parents_below, levels[1].n_regions)
    return related_pairs(levels, downwardness(levels[1], centres(moments)))
