"""A junction tree with one clique for each eliminated variable. Threads share the work on large cliques."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import copy_in_threads, in_threads
from graphmodels.compiled.lanes import WIDTH
from graphmodels.inference.exact.checkpoints import Segments, plan_checkpoints
from graphmodels.inference.exact.clique_kernels import WHOLE, collect_cliques, distribute_cliques, draw_rows, read_best
from graphmodels.inference.exact.cliques import Scratch, arrange, scratch_for
from graphmodels.inference.exact.elimination_order import Order
from graphmodels.inference.exact.sharing import ROOM_ASIDE, WORTH_SHARING, shares_of, sums_aside
from graphmodels.model.packed import Packed

_ENTRIES_PER_CALL = 1 << 23
_NOTHING_ASIDE = np.empty(0, np.int64)


class JunctionTree:
    """Exact inference over the states marked ``alive``, given an order for the variables that have several.

    Attributes:
        n_entries: How many numbers it keeps for messages. `distribute` needs as many again.
    """

    def __init__(self, packed: Packed, alive: Bools, counts: Ints, order: Order) -> None:
        self.packed, self.cliques, self._counts = packed, arrange(packed, alive, counts, order), counts
        self.n_entries = int(self.cliques.start[-1] + self.cliques.size[-1])
        self._work = self.cliques.size * counts[self.cliques.variable].astype(float)
        self._is_root = self.cliques.first_axis[1:] == self.cliques.first_axis[:-1]
        self._segments = Segments([(0, len(counts))], shared=(0, 0))

    def save_memory(self) -> None:
        """Keep only some messages, and work out the others again on the way back. Then `draw` is of no use."""
        self._segments, self.cliques.start[:] = plan_checkpoints(self.cliques)
        self.n_entries = self._segments.shared[1]

    def collect(self, summed: Bools, interrupted: Callable[[], bool]) -> float | None:
        """Eliminate each variable by a soft minimum if ``summed``, or else by the minimum.

        Returns what is left, such as the least energy or -log Z; or None if interrupted.
        """
        self._messages, self._summed = np.empty(self.n_entries + WIDTH), summed
        self._scratch = scratch_for(self.cliques)
        if not all(self._collect(segment, interrupted) for segment in self._segments.ranges):
            return None
        return self.packed.constant + float(self._messages[self.cliques.start[self._is_root]].sum())

    def distribute(self, usage: Floats, interrupted: Callable[[], bool]) -> Floats | None:
        """After summing everything: each state's probability. Adds each factor entry's to ``usage``, if any."""
        room = ROOM_ASIDE if self._work.max() >= WORTH_SHARING else WIDTH
        posteriors, probabilities = (
            copy_in_threads(np.empty(self.n_entries + room), 0),
            np.zeros(len(self.packed.unary)),
        )
        posteriors[self.cliques.start[self._is_root]] = 1
        shared = posteriors[slice(*self._segments.shared)]
        for segment in self._backwards():
            copy_in_threads(shared, 0)
            for chosen in reversed(self._batches(segment)):
                if chosen[1] < self.packed.n_variables and interrupted():
                    return None
                self._distribute(chosen, posteriors, probabilities, usage)
        return probabilities

    def best(self) -> Ints:
        """After minimising: the best labels."""
        labels, space = np.zeros(self.packed.n_variables, np.int32), self._reading_space()
        for segment in self._backwards():
            read_best(self.packed, self.cliques, segment, self._messages, *space, labels)
        return labels

    def draw(self, rows: range, seed: int) -> Ints:
        """After summing: independent samples. Each depends only on ``seed`` and its own number."""
        labels = np.zeros((len(rows), self.packed.n_variables), np.int32)
        draw_rows(self.packed, self.cliques, self._messages, *self._reading_space(), labels, seed, rows.start)
        return labels

    def _backwards(self) -> Iterator[tuple[int, int]]:
        """The segments from the last, each with its messages in place."""
        for place, segment in enumerate(reversed(self._segments.ranges)):
            if place:
                self._collect(segment, lambda: False)
            yield segment

    def _collect(self, segment: tuple[int, int], interrupted: Callable[[], bool]) -> bool:
        for chosen in self._batches(segment):
            if chosen[0] and interrupted():
                return False
            shares = self._shares(chosen)

            def collect(entries: tuple[int, int], chosen: tuple[int, int] = chosen) -> None:
                scratch = self._scratch if entries[0] == 0 else self._more_scratch()
                collect_cliques(self.packed, self.cliques, self._summed, chosen, entries, scratch, self._messages)

            in_threads(collect, shares)
        return True

    def _distribute(self, chosen: tuple[int, int], posteriors: Floats, probabilities: Floats, usage: Floats) -> None:
        outputs = self._messages, posteriors, probabilities, usage
        shares = self._shares(chosen)
        aside = sums_aside(self.packed, self.cliques, chosen[0], *outputs[1:]) if len(shares) > 1 else None
        if aside is None:
            distribute_cliques(self.packed, self.cliques, chosen, WHOLE, _NOTHING_ASIDE, self._scratch, *outputs)
            return

        def distribute(share: int) -> None:
            places = aside.places(share)
            distribute_cliques(self.packed, self.cliques, chosen, shares[share], places, self._more_scratch(), *outputs)

        in_threads(distribute, range(len(shares)))
        aside.add_up(len(shares))

    def _shares(self, chosen: tuple[int, int]) -> list[tuple[int, int]]:
        return shares_of(self.cliques, chosen[0]) if self._work[chosen[0]] >= WORTH_SHARING else [WHOLE]

    def _more_scratch(self) -> Scratch:
        return Scratch._make(map(np.empty_like, self._scratch))

    def _reading_space(self) -> tuple[Ints, Floats]:
        return np.zeros(self.packed.n_variables, np.int64), np.zeros(self._counts.max() + WIDTH)

    def _batches(self, segment: tuple[int, int]) -> list[tuple[int, int]]:
        """Ranges of cliques for one call each. A clique that is worth sharing stands alone."""
        work = self._work[slice(*segment)]
        batch, is_large = np.add.accumulate(work) // _ENTRIES_PER_CALL, work >= WORTH_SHARING
        cuts = 1 + np.flatnonzero((batch[1:] != batch[:-1]) | is_large[1:] | is_large[:-1])
        return list(itertools.pairwise([segment[0], *(segment[0] + cuts).tolist(), segment[1]]))
