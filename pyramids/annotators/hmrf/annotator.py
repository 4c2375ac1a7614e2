"""HMRF-Pyr (Morales-González, García-Reyes and Sucar)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphmodels import FactorGraph, Group, Potts, SolverLike, Table, get_solver, solve
from graphmodels.arrays import Floats, Ints
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.base import MaskAnnotator
from pyramids.annotators.examples import Example
from pyramids.annotators.hmrf.neighbours import NearestRegions
from pyramids.annotators.region_classifier import class_counts, class_probabilities, majority, sample_labelled, seeded
from pyramids.features.context import downwardness
from pyramids.features.histograms import histograms
from pyramids.models.potts import to_factor_graph
from pyramids.models.relations import RELATIONS, Pairs, by_relation, count_tables, edge_relations
from pyramids.pixels import perceptual
from pyramids.structure.pyramid import Pyramid, pyramid_of

SCHEDULES = ("passes", "joint")
_FAVOUR = 0.5  # large regions are few, but hold most of the pixels


class HMRFAnnotator(MaskAnnotator):
    """HMRF-Pyr: a hierarchical Markov random field over the regions of an irregular pyramid.

    A k-nearest-neighbour classifier on colour and texture histograms gives each region its label costs. Potts
    terms then favour agreement between neighbours, and between parents and children.

    Args:
        solver: A solver or its name, used for every graph. HMRF-Pyr was published with ICM.
        weights: Three weights: of the unary costs, of the Potts term between neighbours, and of that between
            parents and children.
        schedule: "passes" labels one level at a time, upwards and then downwards. "joint" solves the
            graph of all levels at once.
        relations: Any of "above", "beside" and "enclosed". Neighbours that are so related pay a cost that is
            counted from the masks for each pair of classes, in place of the Potts term.
        n_regions: The levels nearest to these region counts, and those between, are labelled.
        levels: Explicit level numbers, in place of ``n_regions``.
        classifier: Any scikit-learn classifier, in place of the nearest neighbours.
        n_neighbors: How many nearest training regions vote on a region's label.
        floor: The least probability that a label is given, so that context can bring any label in.
        max_samples: The most training regions that are kept.
        class_names: A list by id, or ``{id or (r, g, b): name}``.
        ignore: The mask values that mean "unlabelled", in place of the default rule.
        channel_axis: Where arrays have their channels.
        bands: The channels to use, counted from 0. By default, all.
        n_jobs: Worker processes, as in joblib.
        verbose: Show progress bars.
        random_state: Seeds the sample of training regions.

    Attributes:
        classifier_: The fitted classifier of regions.
        tables_: For each of ``relations``, its ``(K, K)`` costs.

    References:
        A. Morales-González, E. García-Reyes and L. E. Sucar, "Hierarchical Markov Random Fields with Irregular
        Pyramids for Improving Image Annotation", Advances in Artificial Intelligence (IBERAMIA), Springer, 2012.

        For ``relations``:
        C. Hernández-Gracidas and L. E. Sucar, "Markov Random Fields and Spatial Information to Improve Automatic
        Image Annotation", PSIVT 2007, LNCS 4872, pp. 879–892, Springer, 2007.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(4, (48, 64))
        >>> model = pyr.HMRFAnnotator().fit(images[:3], masks[:3])
        >>> model.predict(images[3:])[0].shape
        (48, 64)
        >>> model.score(images[3:], masks[3:]) > 0.7
        True
    """

    def __init__(
        self,
        solver: SolverLike = "icm",
        *,
        weights: Sequence[float] = (0.25, 0.25, 0.5),
        schedule: str = "passes",
        relations: Sequence[str] = (),
        n_regions: tuple[int, int] = (220, 12),
        levels: Sequence[int] | None = None,
        classifier: Any = None,
        n_neighbors: int = 10,
        floor: float = 0.02,
        max_samples: int = 60_000,
        class_names: Any = None,
        ignore: Any = None,
        channel_axis: int | None = -1,
        bands: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.solver, self.weights, self.schedule = solver, weights, schedule
        self.relations, self.n_regions, self.levels = relations, n_regions, levels
        self.classifier, self.n_neighbors, self.floor, self.max_samples = (
            classifier,
            n_neighbors,
            floor,
            max_samples,
        )
        self.class_names, self.ignore, self.channel_axis, self.bands = class_names, ignore, channel_axis, bands
        self.n_jobs, self.verbose, self.random_state = n_jobs, verbose, random_state

    def potentials(self, image: Any) -> tuple[Pyramid, list[Floats]]:
        """The pyramid levels that are labelled, and their unary costs.

        Args:
            image: An array or a path.

        Returns:
            The levels and, for each, ``(n_regions, K)`` costs: 1 over the classifier's probability of each label.
        """
        self._check_fitted()
        return self._potentials(self._load(Example(0, image)).image)

    def passes(self, levels: Pyramid, costs: list[Floats]) -> Iterator[tuple[FactorGraph, list[Ints]]]:
        """Label one level at a time, bottom-up and then top-down.

        Going up, a level is conditioned on its children's labels. Going down it is conditioned on its parents' too,
        and starts from its current labels, so the energy of the joint graph never rises.

        Args:
            levels: The levels to label, as from `potentials`.
            costs: For each level, ``(n_regions, K)`` unary costs.

        Yields:
            After each level is solved: its graph, and the ``(n_regions,)`` labels of every level.
        """
        labels, top = [each.argmin(axis=1) for each in costs], len(levels) - 1
        for index, downwards in [(up, False) for up in range(top + 1)] + [
            (down, True) for down in range(top - 1, -1, -1)
        ]:
            children, parents = labels[index - 1] if index else None, labels[index + 1] if downwards else None
            graph = to_factor_graph(
                levels[index], costs[index], child_labels=children, parent_labels=parents, **self._weights
            )
            graph = self._with_relations(graph, levels[index : index + 1]) if self.tables_ else graph
            labels[index] = solve(graph, self.solver, init=labels[index]).labels
            yield graph, list(labels)

    @property
    def _weights(self) -> dict[str, Any]:
        if len(self.weights) != 3 or self.schedule not in SCHEDULES or not 0 < self.floor <= 1:
            raise ValueError(f"Expected three weights, a schedule from {SCHEDULES}, and a floor above 0.")
        return dict(zip(("unary", "pairwise", "hierarchy"), self.weights))

    def _fit(self, examples: list[Example], shapes: list[tuple[int, ...]]) -> None:
        get_solver(self.solver, "minimise"), self._weights  # fail before the long part
        if not set(self.relations) <= set(RELATIONS):
            raise ValueError(f"relations must be a list of any of {', '.join(RELATIONS)}, not {self.relations!r}.")
        items = [(example, self.max_samples / len(examples)) for example in examples]
        features, labels = map(np.concatenate, zip(*self._map(_training_regions, items, "describing", threads=True)))
        classifier = (
            NearestRegions(self.n_neighbors) if self.classifier is None else seeded(self.classifier, self.seed_)
        )
        self.classifier_ = classifier.fit(features, labels)
        self.tables_ = {}
        if self.relations:
            tables = count_tables(self._map(_labelled_pairs, examples, "relations", threads=True), len(self.legend_))
            self.tables_ = {name: tables[name] for name in self.relations}

    def _with_relations(self, graph: FactorGraph, levels: Pyramid) -> FactorGraph:
        """The graph with learnt tables on the edges that have one of the chosen relations."""
        pairs = _related_pairs(levels)
        groups: dict[str, Group] = {name: Table(pairs[name][0], costs) for name, costs in self.tables_.items()}
        others = [edges for name, (edges, _) in pairs.items() if name not in self.tables_]
        groups["pairwise"] = Potts(np.concatenate([np.empty((0, 2), np.int32), *others]))
        return graph.with_groups(groups).with_weights(dict.fromkeys(groups, graph.weights["pairwise"]))

    def _levels(self, image: Floats, roi: Any = None, superpixels: Any = None) -> Pyramid:
        pyramid = pyramid_of(perceptual(image), None, roi, superpixels)
        if self.levels is not None:
            return pyramid.select(sorted({min(level, len(pyramid) - 1) for level in self.levels}))
        return pyramid[pyramid.nearest(max(self.n_regions)) : pyramid.nearest(min(self.n_regions)) + 1]

    def _potentials(self, image: Floats, roi: Any = None, superpixels: Any = None) -> tuple[Pyramid, list[Floats]]:
        levels = self._levels(image, roi, superpixels)
        probabilities = class_probabilities(self.classifier_, histograms(image, levels), len(self.legend_))
        return levels, levels.split(1 / np.maximum(probabilities, self.floor, dtype=np.float64))

    def _annotate(self, image: Floats, roi: Any = None, superpixels: Any = None) -> Annotation:
        levels, costs = self._potentials(image, roi, superpixels)
        joint = to_factor_graph(levels, costs, **self._weights)
        joint = self._with_relations(joint, levels) if self.tables_ else joint
        if self.schedule == "joint":
            return Annotation.of(levels, joint, self.legend_, self.solver)
        *_, (graph, labels) = self.passes(levels, costs)
        return Annotation(levels, graph, np.concatenate(labels), self.legend_, self.solver, joint=joint)


def _training_regions(model: HMRFAnnotator, item: tuple[Example, float]) -> tuple[Floats, Ints]:
    example, quota = item
    image, truth, _, _ = model._load(example)
    levels = model._levels(image)
    counts = class_counts(levels, truth, len(model.legend_))
    chosen = sample_labelled(counts, quota, np.random.default_rng([model.seed_, example.number]), _FAVOUR)
    return histograms(image, levels)[chosen], counts[chosen].argmax(axis=1)


def _related_pairs(levels: Pyramid) -> Pairs:
    """Every level's edges by relation, between variables of the joint graph."""
    relations, pairs = [], []
    for level, offset in zip(levels, levels.offsets.tolist()):
        centres = np.pad(level.centroids(), ((0, 0), (1, 0)))  # as (plane, row, column)
        relation, ordered = edge_relations(level, downwardness(level, centres))
        relations.append(relation)
        pairs.append(ordered + offset)
    return by_relation(np.concatenate(relations), np.concatenate(pairs), np.ones(sum(map(len, pairs))))


def _labelled_pairs(model: HMRFAnnotator, example: Example) -> tuple[Pairs, Ints]:
    image, truth, _, _ = model._load(example)
    levels = model._levels(image)
    return _related_pairs(levels), majority(class_counts(levels, truth, len(model.legend_)))
