"""Exact inference."""

import math
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from graphmodels.arrays import Bools, Ints
from graphmodels.errors import ImpossibleError, TooLargeError
from graphmodels.inference.common.constraints import NO_LABELLING, live_states
from graphmodels.inference.common.factor_marginals import by_group
from graphmodels.inference.exact.elimination_order import find_order
from graphmodels.inference.exact.junction_tree import JunctionTree
from graphmodels.inference.local.single_site import sweep_size
from graphmodels.inference.protocol import Beliefs, Draws, MarginalMapSolver, MarginalSolver, Minimiser, Sampler
from graphmodels.inference.run import Run

Outcome = TypeVar("Outcome")

ENTRIES_PER_SECOND = 5e7  # low, so that slow machines keep to a time limit too
_MOST_SAVING = 16  # about how many times less memory checkpoints can make do with
_DRAWS_PER_ITERATION = 300_000  # in states and ends read


@dataclass(frozen=True)
class Exact(Minimiser, MarginalSolver, Sampler, MarginalMapSolver):
    """A junction tree: the optimum, all marginals, log Z and independent samples.

    Time and memory grow exponentially with the treewidth. Both are worked out first, and a model that
    needs too much raises `TooLargeError`. Short of memory, it keeps only some messages and works out the others twice,
    except when sampling.

    Args:
        max_memory: The most bytes for tables.
        max_work: The most table entries to visit. Each takes a few nanoseconds.

    References:
        Lauritzen and Spiegelhalter (1988). Local computations with probabilities on graphical structures and their
        application to expert systems. Journal of the Royal Statistical Society B 50(2).

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph, gm.Exact(max_memory=2**20)).labels.tolist()
        [0, 0]
    """

    name: ClassVar[str] = "exact"
    max_memory: float = 4 * 2**30
    max_work: float = 1e11

    def minimise(self, run: Run) -> bool:
        tree = self._plan(run, "'auto' or 'trws'")
        if _collect(run, tree, np.zeros(run.graph.n_variables, bool)) is None:
            return False
        run.begin_iteration()
        run.bound(run.offer(tree.best()))
        return True

    def marginalise(self, run: Run) -> Beliefs:
        tree = self._plan(run, "'lbp' or 'gibbs'", copies=2)
        free_energy = _in_time(_collect(run, tree, np.ones(run.graph.n_variables, bool)))
        usage = np.zeros(len(run.packed.values) if run.wants_factors else 0)
        probabilities = run.graph.variables.by_state(_in_time(tree.distribute(usage, lambda: run.out_of_time)))
        run.begin_iteration()
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return Beliefs(probabilities, -free_energy, "exact", True, by_group(run.graph, usage) if len(usage) else None)

    def draw(self, run: Run, n: int) -> Draws:
        tree = self._plan(run, "'gibbs'", keeps_all=True)
        _in_time(_collect(run, tree, np.ones(run.graph.n_variables, bool)))
        seed, batches = int(run.rng.integers(1 << 62)), []
        step = math.ceil(_DRAWS_PER_ITERATION / sweep_size(run))
        for batch in run.iterations(math.ceil(n / step)):
            batches.append(tree.draw(range(batch * step, min(n, (batch + 1) * step)), seed))
        labels = np.concatenate(batches)
        return Draws(labels, np.zeros(len(labels), np.int64), 1.0)

    def maximise_marginal(self, run: Run, chosen: Bools) -> Ints:
        """Labels that are, for the ``chosen`` variables, the most probable with the rest summed out.

        Args:
            run: The problem, the clock and the best so far.
            chosen: An ``(n_variables,)`` mask of the variables to maximise over.
        """
        tree = self._plan(run, "`solve` over all the variables", late=chosen)
        _in_time(_collect(run, tree, ~chosen))
        return tree.best()

    def _plan(
        self, run: Run, instead: str, copies: int = 1, late: Bools | None = None, keeps_all: bool = False
    ) -> JunctionTree:
        alive, counts = live_states(run.packed)
        entries = self.max_memory / (8 * copies)
        budget = min(self.max_work, entries * counts.max() * (1 if keeps_all else _MOST_SAVING))
        order = find_order(run.packed, counts, budget, late, lambda: run.out_of_time)
        need = "far more than"
        if order is not None:
            tree = JunctionTree(run.packed, alive, counts, order)
            if tree.n_entries > entries and not keeps_all:
                tree.save_memory()
            if tree.n_entries <= entries and order.work <= self.max_work:
                return tree
            need = f"{8 * copies * tree.n_entries / 2**30:.3g} GiB of memory and {order.work:.2g} steps, more than"
        raise TooLargeError(
            f"Exact inference needs {need} the limits of {self.max_memory / 2**30:.3g} GiB (max_memory) and "
            f"{self.max_work:.2g} steps (max_work) allow. Use {instead}."
        )


def exact_within(seconds: float) -> Exact:
    """An exact solver that refuses what might take longer than that. It goes by work, not by the clock."""
    return Exact(max_memory=2 * 2**30, max_work=max(seconds * ENTRIES_PER_SECOND, 1e5))


def _collect(run: Run, tree: JunctionTree, summed: Bools) -> float | None:
    value = tree.collect(summed, lambda: run.out_of_time)
    if value == math.inf:
        raise ImpossibleError(f"{NO_LABELLING}.")
    return value


def _in_time(value: Outcome | None) -> Outcome:
    if value is None:
        raise TimeoutError("Exact inference has no partial answer, and time_limit ran out. Use 'auto'.")
    return value
