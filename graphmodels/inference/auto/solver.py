"""The default solver: it looks at the model, and combines the others."""

import contextlib
import math
from dataclasses import dataclass
from typing import ClassVar

from graphmodels.arrays import Bools, Ints
from graphmodels.errors import TooLargeError
from graphmodels.inference.auto.neighbourhoods import Neighbourhoods
from graphmodels.inference.auto.portfolio import Portfolio
from graphmodels.inference.auto.proposals import search
from graphmodels.inference.common.constraints import has_hard_factors
from graphmodels.inference.cuts.fusion import Fusion
from graphmodels.inference.cuts.moves import Expansion, cut_binary
from graphmodels.inference.exact.solver import Exact, exact_within
from graphmodels.inference.local.gibbs import Gibbs
from graphmodels.inference.local.icm import polish
from graphmodels.inference.local.single_site import sweep_size
from graphmodels.inference.messages.fixed_points import best_marginals
from graphmodels.inference.messages.lbp import LBP
from graphmodels.inference.messages.trws import TRWS
from graphmodels.inference.protocol import Beliefs, Draws, MarginalMapSolver, MarginalSolver, Minimiser, Sampler
from graphmodels.inference.run import Run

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
        large = _is_larger(run, variables=20_000, size=300_000)
        if large and _cut_if_binary(run):  # quicker here than planning exact inference
            return True
        with contextlib.suppress(TooLargeError):
            if exact_within(_seconds_for_exact(run)).minimise(run.stage("exact")):
                return True
        _get_past_constraints(run)
        if not large or run.time_limit is not None:
            run = Neighbourhoods(run).settle_small_components(_LARGEST_COMPONENT_CLIQUE)
        if not large and _cut_if_binary(run):
            return True
        if _is_larger(run, variables=3000, size=300_000):
            return Portfolio(run).minimise()
        return _minimise_small(run)

    def marginalise(self, run: Run) -> Beliefs:
        return best_marginals(run, _seconds_for_exact(run))

    def draw(self, run: Run, n: int) -> Draws:
        with contextlib.suppress(TooLargeError, TimeoutError):
            return exact_within(_seconds_for_exact(run)).draw(run.stage("exact"), n)
        return Gibbs().draw(run.stage("gibbs"), n)

    def maximise_marginal(self, run: Run, chosen: Bools) -> Ints:
        return Exact().maximise_marginal(run, chosen)


def _is_larger(run: Run, *, variables: int, size: int) -> bool:
    return run.graph.n_variables > variables or sweep_size(run) > size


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
    run.find_allowed(briefly=True)
    if run.energy == math.inf:
        beliefs, _ = LBP(max_iter=50, tol=1e-3).sum_product(run.stage("lbp"))
        run.offer(beliefs.probabilities.argmax(axis=1))
    if run.energy == math.inf:
        LBP(max_iter=50, damping=0.5).minimise(run.stage("lbp"))
    run.find_allowed()


def _minimise_small(run: Run) -> bool:
    """Every method is cheap here, so each gets its turn."""
    TRWS(tol=0.002).minimise(run.stage("trws"))
    if run.packed.is_pairwise and not (run.proved or run.out_of_time):
        Expansion(max_iter=3).minimise(run.stage("expansion"))
    if not run.proved:
        polish(run, run.start)
    return search(run)
