"""`Annotator`'s energy: classifier costs, boundaries, relations between parents, and parent-child tables."""

from collections.abc import Iterable, Mapping

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.factors import Group, Potts, Table, Unary
from graphmodels.graph import FactorGraph
from pyramids.models.potts import family_links
from pyramids.structure.level import Level
from pyramids.structure.pyramid import Pyramid

RELATIONS = ("above", "beside", "enclosed")
_FLOOR = 1e-4
Pairs = dict[str, tuple[Ints, Floats]]  # by group: (F, 2) variables and their weights


def region_weights(level: Level) -> Floats:
    """How much each region's evidence counts. Pixels of one region say much the same, so not by area."""
    return np.sqrt(level.sizes / level.sizes.mean())


def relative_lengths(level: Level, finest: Level | None = None) -> Floats:
    """Boundary lengths as multiples of the mean one at the finest level."""
    lengths = (finest or level).boundary_lengths
    return level.boundary_lengths / (lengths.mean() if len(lengths) else 1)


def colour_affinity(level: Level, colours: Floats) -> Floats:
    """For each edge, from 1 between equal colours down to 0, on the scale of the image's own contrast."""
    steps = colours.take(level.edges[:, 0], 0) - colours.take(level.edges[:, 1], 0)
    squares = np.einsum("ij,ij->i", steps, steps)
    return 1 / (1 + squares / (np.median(squares) + 1e-3)) if len(squares) else squares


def costs_from(probabilities: Floats) -> Floats:
    """``-log p``, kept finite so that context can overrule a classifier that is sure."""
    return -np.log(probabilities + np.float32(_FLOOR))


def flat_groups(level: Level, probabilities: Floats, affinity: Floats) -> dict[str, Group]:
    """``unary``; ``boundary``, which charges for length; and ``contrast``, which does so where no edge shows."""
    lengths = relative_lengths(level)
    return {
        "unary": Unary(costs_from(probabilities), np.arange(level.n_regions), weights=region_weights(level)),
        "boundary": Potts(level.edges, lengths),
        "contrast": Potts(level.edges, lengths * affinity),
    }


def related_pairs(levels: Pyramid, down: Floats | None) -> Pairs:
    """Who is joined to whom by each learnt table, in a graph of regions and their parents.

    ``hierarchy`` has (child, parent). Among parents, ``above`` has (upper, lower), ``enclosed`` has (inner,
    outer) where the inner has no other neighbour, and ``beside`` takes what is left of each boundary.
    ``down`` is each parent edge's `downwardness`, or None if images have no "up".
    """
    fine, upper = levels
    edges, lengths = upper.edges + fine.n_regions, relative_lengths(upper, fine)
    alone = np.bincount(upper.edges.ravel(), minlength=upper.n_regions)[upper.edges] == 1
    enclosed = alone[:, 0] != alone[:, 1]
    down = np.zeros(len(edges)) if down is None else down
    vertical = ~enclosed & (np.abs(down) > np.sqrt(0.5))

    def chosen(kept: np.ndarray, reversed_: np.ndarray) -> tuple[Ints, Floats]:
        return np.where(reversed_[:, None], edges[:, ::-1], edges)[kept], lengths[kept]

    return {
        "hierarchy": (family_links(levels), region_weights(fine)),
        "above": chosen(vertical, down < 0),
        "beside": chosen(~enclosed & ~vertical, np.zeros_like(vertical)),
        "enclosed": chosen(enclosed, alone[:, 1]),
    }


def count_tables(examples: Iterable[tuple[Pairs, Ints]], n_classes: int) -> dict[str, Floats]:
    """A cost for each pair of different labels: minus the log of how often they are so related, about 1.

    Labels are -1 where unknown. Rare classes are not charged for being rare.
    """
    counts = {name: np.zeros((n_classes, n_classes)) for name in ("hierarchy", *RELATIONS)}
    for pairs, labels in examples:
        for name, (scopes, weights) in pairs.items():
            known = (labels[scopes] >= 0).all(axis=1)
            np.add.at(counts[name], tuple(labels[scopes[known]].T), weights[known])
    counts["beside"] += counts["beside"].T
    tables, different = {}, ~np.eye(n_classes, dtype=bool)
    for name, seen in counts.items():
        totals = np.sqrt(np.outer(seen.sum(axis=1) + 1, seen.sum(axis=0) + 1))
        costs = -np.log((seen + 1) / (totals + n_classes) + 1e-3).clip(None, -0.1) * different
        typical = np.average(costs[different], weights=seen[different] + 1e-9) if n_classes > 1 else 1
        tables[name] = costs / typical
    return tables


def crf_graph(
    levels: Pyramid,
    groups: Mapping[str, Group],
    pairs: Pairs,
    tables: Mapping[str, Floats],
    weights: Mapping[str, float],
) -> FactorGraph:
    """The graph over the given levels, with the groups that have a weight other than zero."""
    groups = {**groups, **{name: Table(scopes, tables[name], each) for name, (scopes, each) in pairs.items()}}
    kept = {name: group for name, group in groups.items() if weights.get(name)}
    n_classes = groups["unary"].costs.shape[1]  # type: ignore[attr-defined]
    return FactorGraph(np.full(levels.offsets[-1], n_classes), kept, {name: weights[name] for name in kept})
