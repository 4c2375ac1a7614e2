"""How threads share one large clique: each takes some states of its separator's first few variables."""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints, starts
from graphmodels.compiled import spans
from graphmodels.inference.exact.cliques import TILE, Cliques
from graphmodels.model.packed import Packed

WORTH_SHARING = 1 << 18  # entries
_MOST_SHARES = 16
ROOM_ASIDE = _MOST_SHARES << 16


class SumsAside(NamedTuple):
    """Each share has its own copies, at the end of the posteriors, of the sums that several would add to."""

    posteriors: Floats
    targets: list[Floats]  # by input, and last the variable's; empty where no copy is needed
    first: Ints  # of each in one share's copies

    def places(self, share: int) -> Ints:
        """What `distribute_cliques` takes as ``aside``."""
        start = len(self.posteriors) - ROOM_ASIDE + share * (ROOM_ASIDE // _MOST_SHARES)
        return np.where(np.diff(self.first) > 0, start + self.first[:-1], -1)

    def add_up(self, n_shares: int) -> None:
        """Move the copies into the true sums."""
        copies = self.posteriors[-ROOM_ASIDE:].reshape(_MOST_SHARES, -1)[:n_shares, : self.first[-1]]
        for target, total in zip(self.targets, np.split(copies.sum(axis=0), self.first[1:-1])):
            target += total
        copies[:] = 0


def shares_of(cliques: Cliques, clique: int) -> list[tuple[int, int]]:
    """Ranges of its message's entries, in whole tiles."""
    n_combinations = _leading_axes(cliques, clique)[1]
    step = int(cliques.size[clique]) // n_combinations
    return [(step * begin, step * end) for begin, end in spans(n_combinations, 1, _MOST_SHARES)]


def sums_aside(
    packed: Packed, cliques: Cliques, clique: int, posteriors: Floats, probabilities: Floats, usage: Floats
) -> SumsAside | None:
    """None if the copies would be too large. A child that has all the leading variables needs none."""
    leading, targets = _leading_axes(cliques, clique)[0], []
    for source in cliques.input[cliques.first_input[clique] : cliques.first_input[clique + 1]].tolist():
        if source >= 0:  # ``usage`` is empty, or else each factor has a table of its own
            end = packed.first_end[source]
            n_rows = packed.first_state[packed.scope[end] + 1] - packed.first_state[packed.scope[end]]
            targets.append(usage[packed.offset[source] :][: n_rows * packed.stride[end]])
        else:
            needs_copy = not leading.issubset(_axes(cliques, ~source))
            targets.append(posteriors[cliques.start[~source] :][: cliques.size[~source] * needs_copy])
    variable = cliques.variable[clique]
    targets.append(probabilities[packed.first_state[variable] : packed.first_state[variable + 1]])
    first = starts(np.array([len(target) for target in targets]))
    return SumsAside(posteriors, targets, first) if first[-1] <= ROOM_ASIDE // _MOST_SHARES else None


def _axes(cliques: Cliques, clique: int) -> list[int]:
    return cliques.axis[cliques.first_axis[clique] : cliques.first_axis[clique + 1]].tolist()


def _leading_axes(cliques: Cliques, clique: int) -> tuple[set[int], int]:
    """The variables that tell shares apart, and how many combinations of states they have."""
    leading, n_combinations = set(), 1
    for variable in _axes(cliques, clique):
        count = int(cliques.first_live[variable + 1] - cliques.first_live[variable])
        if n_combinations >= _MOST_SHARES or cliques.size[clique] < n_combinations * count * TILE:
            break
        leading.add(variable)
        n_combinations *= count
    return leading, n_combinations
