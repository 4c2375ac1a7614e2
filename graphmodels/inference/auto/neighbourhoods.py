"""Large-neighbourhood search: solve a part of low treewidth exactly, with the other variables held fixed."""

import math

import numpy as np

from graphmodels.arrays import Bools, Ints
from graphmodels.inference.common.constraints import live_states
from graphmodels.inference.exact.elimination_order import Order, breadth_first, greedy_order
from graphmodels.inference.exact.junction_tree import JunctionTree
from graphmodels.inference.run import Run

_WINDOW = 4000  # variables
_SMALL_COMPONENT = 2000
_HUB = 800  # factors: a variable with more is held, as it would make the search for an order quadratic


class Neighbourhoods:
    """Large-neighbourhood search over one run's graph."""

    def __init__(self, run: Run) -> None:
        self.run, self.packed = run, run.packed
        self.alive, self.counts = live_states(self.packed)
        self.owner = np.arange(len(self.counts)).repeat(self.packed.cardinalities)
        degree = len(self.packed.scope) / len(self.counts)
        self.window = _WINDOW if degree < 40 else 40
        self.movable = (self.counts > 1) & (np.diff(self.packed.first_link) < _HUB)

    def settle_small_components(self, largest_clique: float) -> Run:
        """Solve the components that are affordable by themselves. Returns a run that holds them at their optimum."""
        found, component = breadth_first(self.packed, self.counts > 1, 0)
        if not len(found) or component[0] == component[-1]:
            return self.run
        small = np.bincount(component)[component] <= _SMALL_COMPONENT
        order = self._order(self._only(found[small]), largest_clique) if small.any() else None
        if order is None:
            return self.run
        whole = ~np.isin(component, component[~np.isin(found, order.variables)])
        if not whole.any():
            return self.run
        counts, labels = self._only(found[whole]), self.run.start
        if not self._solve(labels, self.alive, self._order(counts, math.inf, order.variables)):
            return self.run
        self.run.stage("exact components").begin_iteration()
        self.run.offer(labels)
        return self.run.without_states((counts > 1)[self.owner] & ~self._held(labels))

    def improve(self, labels: Ints, largest_clique: float) -> None:
        """Free a random part of low treewidth. Where states are many, each variable gets a random few."""
        rng, alive = self.run.rng, self.alive
        found, _ = breadth_first(self.packed, self.movable, int(rng.integers(len(labels))), self.window)
        counts = self._only(found)
        if counts.max() > 4 and rng.random() < 0.5:
            offered = rng.random(len(alive)) * self.counts[self.owner] < 2
            alive = (alive & offered & (counts > 1)[self.owner]) | self._held(labels)
            counts = np.add.reduceat(alive, self.packed.first_state[:-1], dtype=np.int64)
        self._solve(labels, alive, self._order(counts, largest_clique))

    def fuse(self, labels: Ints, other: Ints, largest_clique: float) -> None:
        """Let each variable choose between its states in two labellings."""
        order = self._order(1 + ((labels != other) & self.movable).astype(np.int64), largest_clique)
        self._solve(labels, self._held(labels) | self._held(other), order)

    def _only(self, variables: Ints) -> Ints:
        counts = np.ones_like(self.counts)
        counts[variables] = self.counts[variables]
        return counts

    def _held(self, labels: Ints) -> Bools:
        held = np.zeros_like(self.alive)
        held[self.packed.first_state[:-1] + labels] = True
        return held

    def _order(self, counts: Ints, largest_clique: float, sequence: Ints | None = None) -> Order | None:
        bias, gain = self.run.rng.random((2, len(counts)))
        gain = 1 + 2 * gain
        if sequence is not None:
            bias[sequence], gain[:] = 1000.0 * np.arange(len(sequence)), 0
        # Holding a variable that others determine freezes them too, and such variables have few factors.
        anchors = (1 + bias) * np.diff(self.packed.first_link) ** self.run.rng.choice([0.0, 1.0, 2.0, 4.0])
        return greedy_order(self.packed, counts, bias, gain, math.inf, largest_clique, anchors)

    def _solve(self, labels: Ints, alive: Bools, order: Order | None) -> bool:
        """Give the order's variables their best states, with the rest held. Returns whether that was done."""
        if order is None:
            return False
        free = np.zeros(len(labels), bool)
        free[order.variables] = True
        alive = np.where(free[self.owner], alive, self._held(labels))
        counts = np.add.reduceat(alive, self.packed.first_state[:-1], dtype=np.int64)
        tree = JunctionTree(self.packed, alive, counts, order)
        energy = tree.collect(np.zeros(len(labels), bool), lambda: self.run.out_of_time)
        if energy is None or energy == math.inf:
            return False
        labels[:] = tree.best()
        return True
