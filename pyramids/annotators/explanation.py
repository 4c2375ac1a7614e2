"""Why a region has its label, in the terms that plots and the explorer show."""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from pyramids.annotators.annotation import Annotation

_ROUNDING = 1e-4


class Reasons(NamedTuple):
    """The costs of one region's classes.

    Attributes:
        winner: The class that the region has.
        costs: For each group, ``(K,)`` each class's cost above that of the group's cheapest.
        totals: ``(K,)`` their sums.
        verdict: A sentence that names the winner.
    """

    winner: int
    costs: dict[str, Floats]
    totals: Floats
    verdict: str

    @property
    def ranking(self) -> Ints:
        """The winner, and then the other classes from the cheapest."""
        return np.lexsort((self.totals, np.arange(len(self.totals)) != self.winner))


def reasons_for(annotation: Annotation, pixel: tuple[int, ...], level: int) -> Reasons:
    """The winner is always the class in the annotation's mask. The verdict says so if another costs less."""
    names = annotation.legend.names
    region = annotation.levels.ancestors(0, level)[annotation.region_at(pixel)]
    winner = int(annotation.classes(level)[region])
    costs = {name: row - row.min() for name, row in annotation.explain(pixel, level).items() if row.max() > row.min()}
    totals = sum(costs.values(), np.zeros(len(names)))
    saving = totals[winner] - totals.min()
    if "correction" in costs:
        verdict = f"{names[winner]} wins: a correction forbids the other classes."
    elif annotation.levels.split(annotation.states)[level][region] != winner:
        verdict = f"{names[winner]} wins: the block is mixed, and that is its most probable class."
    elif saving > _ROUNDING * (1 + totals.min()):
        rival = names[int(totals.argmin())]
        verdict = f"{names[winner]} wins, but the solver stopped short: {rival} would cost {saving:.2g} less."
    else:
        verdict = f"{names[winner]} wins."
    return Reasons(winner, costs, totals, verdict)
