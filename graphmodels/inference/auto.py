"""The default solver: it looks at the model, and combines the others."""

import contextlib
from dataclasses import dataclass
from typing import Any, ClassVar

from graphmodels.arrays import Bools, Ints
from graphmodels.errors import TooLargeError
from graphmodels.inference.exact import Exact
from graphmodels.inference.gibbs import Gibbs
from graphmodels.inference.icm import polish
from graphmodels.inference.lbp import LBP
from graphmodels.inference.moves import Expansion
from graphmodels.inference.neighbourhoods import Neighbourhoods
from graphmodels.inference.run import Beliefs, Draws, Run
from graphmodels.inference.search import search
from graphmodels.inference.trws import TRWS

_EXACT_ENTRIES_PER_SECOND = 5e7  # low, so that slow machines keep to the limit too
_DEFAULT_SECONDS = 2.0


@dataclass(frozen=True)
class Auto:
    """The best answer within the time limit or, without one, within a fixed and repeatable amount of work.

    Evidence and forced values are simplified away, and the model, or each small component of it, is solved
    exactly if that is affordable. Otherwise `solve` runs a cut on binary models, then TRW-S and expansion,
    and then merges proposals from BP and annealing, re-solving parts of low treewidth exactly. It stops as soon as
    the answer is proved. `marginals` falls back on BP, and `sample` on Gibbs sampling.
    """

    name: ClassVar[str] = "auto"

    def minimise(self, run: Run) -> bool:
        large, pairwise = _is_large(run), run.packed.is_pairwise
        binary = pairwise and run.graph.variables.most_states == 2
        if large and binary and _used(run, Expansion(max_iter=1)).minimise(run) and run.proved:
            return True
        with contextlib.suppress(TooLargeError):
            converged = _affordable(run).minimise(run)
            run.used.append("exact")
            return converged
        if not large or run.time_limit is not None:
            Neighbourhoods(run).settle_small_components(run.start, 2**16)
        stages: list[Any] = [TRWS(max_iter=60, tol=0.01) if large else TRWS(tol=0.002)]
        if pairwise and not (large and (binary or run.time_limit is None)):
            stages.insert(0 if binary else 1, Expansion(max_iter=3))
        if large and run.time_limit is not None:
            stages.append(TRWS(max_iter=100_000, tol=1e-5))
        converged = False
        for stage in stages:
            if not (run.proved or (run.history and run.out_of_time)):
                converged = _used(run, stage).minimise(run)
        if not run.proved:
            polish(run, run.start)
        if run.proved or run.out_of_time or (large and run.time_limit is None):
            return run.proved or converged
        return search(run)

    def marginalise(self, run: Run) -> Beliefs:
        with contextlib.suppress(TooLargeError, TimeoutError):
            beliefs = _affordable(run).marginalise(run)
            run.used.append("exact")
            return beliefs
        run.history.clear()  # so that BP gets its first iteration even if the time is up
        beliefs = _used(run, LBP(tol=1e-4)).marginalise(run)
        if beliefs.converged or run.out_of_time or _is_large(run):
            return beliefs
        run.used.append("damped lbp")
        return LBP(max_iter=500, tol=1e-4, damping=0.5).marginalise(run)

    def draw(self, run: Run, n: int) -> Draws:
        with contextlib.suppress(TooLargeError):
            draws = _affordable(run).draw(run, n)
            run.used.append("exact")
            return draws
        return _used(run, Gibbs()).draw(run, n)

    def maximise_marginal(self, run: Run, chosen: Bools) -> Ints:
        return Exact().maximise_marginal(run, chosen)


def _is_large(run: Run) -> bool:
    """Whether single-site and exact moves would be too slow to be worth the wait."""
    return run.graph.n_variables > 20_000 or len(run.packed.unary) + len(run.packed.scope) > 300_000


def _affordable(run: Run) -> Exact:
    seconds = _DEFAULT_SECONDS if run.time_limit is None else run.time_limit
    return Exact(max_memory=2 * 2**30, max_work=max(seconds * _EXACT_ENTRIES_PER_SECOND, 1e5))


def _used(run: Run, solver: Any) -> Any:
    run.used.append(solver.name)
    return solver
