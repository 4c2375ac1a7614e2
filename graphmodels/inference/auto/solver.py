"""The default solver: it looks at the model, and combines the others."""

import contextlib
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphmodels.arrays import Bools, Ints
from graphmodels.errors import TooLargeError
from graphmodels.inference.auto.neighbourhoods import Neighbourhoods
from graphmodels.inference.auto.portfolio import Portfolio
from graphmodels.inference.auto.repair import repair
from graphmodels.inference.common.constraints import has_hard_factors
from graphmodels.inference.cuts.fusion import Fusion
from graphmodels.inference.cuts.moves import cut_binary
from graphmodels.inference.exact.solver import Exact, exact_within
from graphmodels.inference.local.gibbs import Gibbs
from graphmodels.inference.local.single_site import sweep_size
from graphmodels.inference.messages.fixed_points import best_marginals
from graphmodels.inference.messages.lbp import LBP
from graphmodels.inference.protocol import Beliefs, Draws, MarginalMapSolver, MarginalSolver, Minimiser, Sampler
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed

_DEFAULT_SECONDS = 2.0  # what exact inference may take when there is no time limit
_LARGEST_COMPONENT_CLIQUE = 2**16


@dataclass(frozen=True)
class Auto(Minimiser, MarginalSolver, Sampler, MarginalMapSolver):
    """The best answer within the time limit or, without one, within a fixed and repeatable amount of work.

    Evidence and forced values are simplified away, and the model, or each small component of it, is solved
    exactly if that is affordable. Otherwise `solve` runs a cut on binary models, then TRW-S, and then gives its
    work to whichever of TRW-S, expansion, annealing, BP and exact re-solving of parts makes progress. It stops as
    soon as the answer is proved. `marginals` falls back on BP's fixed points, and `sample` on Gibbs sampling.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph, gm.Auto()).solver
        'auto: exact'
    """

    name: ClassVar[str] = "auto"

    def minimise(self, run: Run) -> bool:
        if _only_forbids(run.packed):  # any allowed labelling is then the best
            run.bound(run.packed.constant)
            _search(run, briefly=True)
        slow_to_plan = _is_slow_to_plan(run)
        if run.proved or (slow_to_plan and _cut_if_binary(run)):
            return True
        with contextlib.suppress(TooLargeError):
            if exact_within(_seconds_for_exact(run)).minimise(run.stage("exact")):
                return True
        _get_past_constraints(run)
        if not run.proved and (not slow_to_plan or run.time_limit is not None):
            run = Neighbourhoods(run).settle_small_components(_LARGEST_COMPONENT_CLIQUE)
        if run.proved or (not slow_to_plan and _cut_if_binary(run)):
            return True
        return Portfolio(run).minimise()

    def marginalise(self, run: Run) -> Beliefs:
        return best_marginals(run, _seconds_for_exact(run))

    def draw(self, run: Run, n: int) -> Draws:
        with contextlib.suppress(TooLargeError, TimeoutError):
            return exact_within(_seconds_for_exact(run)).draw(run.stage("exact"), n)
        return Gibbs().draw(run.stage("gibbs"), n)

    def maximise_marginal(self, run: Run, chosen: Bools) -> Ints:
        return Exact().maximise_marginal(run, chosen)


def _only_forbids(packed: Packed) -> bool:
    if not has_hard_factors(packed):
        return False
    return all(((costs == 0) | (costs == math.inf)).all() for costs in (packed.values, packed.unary))


def _is_slow_to_plan(run: Run) -> bool:
    """Whether a cut takes less time than finding out if exact inference is affordable."""
    return run.graph.n_variables > 20_000 or sweep_size(run) > 300_000


def _seconds_for_exact(run: Run) -> float:
    return _DEFAULT_SECONDS if run.time_limit is None else run.time_limit


def _cut_if_binary(run: Run) -> bool:
    """Whether the model is binary and pairwise, and one cut proved its optimum."""
    if not (run.packed.is_pairwise and run.graph.variables.most_states == 2):
        return False
    run.find_allowed(briefly=True)
    return cut_binary(run.stage("expansion"), Fusion(run))


def _get_past_constraints(run: Run) -> None:
    """Find an allowed labelling. BP often can where a search takes ages, as on a parity code."""
    if not has_hard_factors(run.packed):
        return
    _search(run, briefly=True)
    if run.energy == math.inf:
        likeliest = LBP(max_iter=50, tol=1e-3).marginalise(run.stage("lbp")).probabilities.argmax(axis=1)
        run.offer(np.pad(likeliest, (0, run.graph.n_variables - len(likeliest))))
    if run.energy == math.inf:
        LBP(max_iter=50, damping=0.5).minimise(run.stage("lbp"))
    if run.energy == math.inf:
        repair(run.stage("annealing"))
    _search(run, briefly=False)


def _search(run: Run, *, briefly: bool) -> None:
    if run.energy == math.inf and not (run.searched and run.out_of_time):
        run.stage("search").begin_iteration()
        run.find_allowed(briefly=briefly)
