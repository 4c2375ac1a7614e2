"""Graph-cut solvers: expansion and swap moves (Boykov, Veksler and Zabih 2001)."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from graphmodels.arrays import Ints, check_counts
from graphmodels.inference.cuts.fusion import Fusion
from graphmodels.inference.cuts.linearised import LinearisedFusion, needs_linearising
from graphmodels.inference.local.icm import polish
from graphmodels.inference.protocol import Minimiser
from graphmodels.inference.run import Run
from graphmodels.model.expansion import Expanded

_MOST_KEPT_FLOWS = 1 << 27  # float32 entries


@dataclass(frozen=True)
class _Moves(Minimiser):
    name: ClassVar[str]
    max_iter: int = 20

    def __post_init__(self) -> None:
        check_counts(max_iter=self.max_iter)

    def minimise(self, run: Run) -> bool:
        return self.descend(run, run.start)

    def descend(self, run: Run, labels: Ints) -> bool:
        """Make moves from given labels. Returns whether that converged.

        Args:
            run: The run to offer labellings to.
            labels: ``(n_variables,)`` int32 labels to start from. They are changed in place.
        """
        fusion = LinearisedFusion(run) if needs_linearising(run) else Fusion(run)
        if run.graph.variables.most_states > 2:
            return self._search(run, fusion, labels)
        if isinstance(fusion, Fusion) and cut_binary(run, fusion):
            return True
        labels[:] = run.start

        def choose_freely(_: int) -> bool:
            return fusion.fuse(labels, np.zeros_like(labels), np.ones_like(labels))

        return self._cycle(run, labels, range(2), choose_freely)  # twice, as the variables held are random

    def _search(self, run: Run, fusion: Fusion | LinearisedFusion, labels: Ints) -> bool:
        raise NotImplementedError

    def _cycle(self, run: Run, labels: Ints, moves: Sequence[Any], attempt: Callable[[Any], bool]) -> bool:
        """Go round the moves until each has failed since the last one that helped, and no single flip helps."""
        failures = 0
        for _ in run.iterations(self.max_iter):
            for move in moves:
                if failures == len(moves) or run.out_of_time:
                    break
                failures = 1 if attempt(move) else failures + 1
            run.offer(labels)
            if failures < len(moves) and needs_linearising(run):  # its moves may be far smaller than a sweep's
                polish(run, labels)
            if failures == len(moves) and not run.stopped:
                labels[:], before = run.start, run.energy
                if not polish(run, labels) < before:
                    return True
                failures = 0
        return False


def _free_switches(run: Run, keep: Ints, take: Ints, gaining: int, labels: Ints | None = None) -> None:
    """Let the switches choose in a move. Those of the label that gains variables may go on, and the others off.

    They start from ``labels`` if given, and otherwise from the opposite.
    """
    if isinstance(run.graph, Expanded):
        switches = run.graph.switches
        take[switches] = run.graph.switch_states == gaining
        keep[switches] = 1 - take[switches] if labels is None else labels[switches]


def cut_binary(run: Run, fusion: Fusion) -> bool:
    """One cut over a binary model. Returns whether that proved the optimum."""
    labels = run.start
    for _ in run.iterations(1):
        _, undecided = fusion.cut(labels, np.zeros_like(labels), np.ones_like(labels))
        if run.offer(labels) < np.inf and not len(undecided):
            run.bound(run.less_rounding(run.energy))
    return run.proved


@dataclass(frozen=True)
class Expansion(_Moves):
    """Let any set of variables switch to one label, for each label in turn.

    A move that is not submodular goes through QPBO-I. A binary submodular model takes one cut and is exact.
    Factors over more than two variables are approximated in each move, which is kept only if the energy falls.

    Args:
        max_iter: The most rounds over all labels.

    References:
        Boykov, Veksler and Zabih (2001). Fast approximate energy minimization via graph cuts.
        IEEE Transactions on Pattern Analysis and Machine Intelligence 23(11).

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph, gm.Expansion()).labels.tolist()
        [0, 0]
    """

    name: ClassVar[str] = "expansion"

    def _search(self, run: Run, fusion: Fusion | LinearisedFusion, labels: Ints) -> bool:
        n_labels, n_pairs = run.graph.variables.most_states, run.packed.n_pairs
        flows = np.zeros((n_labels, n_pairs if n_labels * n_pairs <= _MOST_KEPT_FLOWS else 0), np.float32)

        def expand(label: int) -> bool:
            keep, take = labels.copy(), np.full_like(labels, label)
            _free_switches(run, keep, take, label, labels)
            return fusion.fuse(labels, keep, take, flows[label])

        return self._cycle(run, labels, run.rng.permutation(n_labels).tolist(), expand)


@dataclass(frozen=True)
class Swap(_Moves):
    """Let the variables that hold either of two labels trade them, for each pair.

    Its moves are submodular for more costs than expansion's, such as truncated quadratics; others go
    through QPBO-I. A binary submodular model takes one cut and is exact.
    Factors over more than two variables are approximated in each move, which is kept only if the energy falls.

    Args:
        max_iter: The most rounds over all pairs of labels.

    References:
        Boykov, Veksler and Zabih (2001). Fast approximate energy minimization via graph cuts.
        IEEE Transactions on Pattern Analysis and Machine Intelligence 23(11).

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph, gm.Swap()).labels.tolist()
        [0, 0]
    """

    name: ClassVar[str] = "swap"

    def _search(self, run: Run, fusion: Fusion | LinearisedFusion, labels: Ints) -> bool:
        def swap(pair: tuple[int, int]) -> bool:
            first, second = pair
            keep, take = np.where(labels == second, first, labels), np.where(labels == first, second, labels)
            _free_switches(run, keep, take, second)
            return fusion.fuse(labels, keep, take)

        if run.init is None:  # a noisy start leaves swaps in poor minima; a flat one is split coarse to fine
            labels[:] = run.feasible_near(np.zeros_like(labels))
        pairs = itertools.combinations(range(run.graph.variables.most_states), 2)
        return self._cycle(run, labels, sorted(pairs, key=lambda pair: (pair[0], -pair[1])), swap)
