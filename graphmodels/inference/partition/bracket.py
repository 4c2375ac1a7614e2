"""log Z between two bounds, with an estimate."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from graphmodels.arrays import check_counts
from graphmodels.errors import ImpossibleError
from graphmodels.inference.common.constraints import hard_factors, live_states
from graphmodels.inference.common.hidden import complete, dependants_of
from graphmodels.inference.driver import as_graph, marginals, solve
from graphmodels.inference.local.single_site import resample
from graphmodels.inference.partition.mini_buckets import eliminate, sampled_log_z
from graphmodels.inference.run import Run
from graphmodels.model.graph import Labelling


class LogZ(NamedTuple):
    """The natural log of the partition function.

    Attributes:
        lower: It is certainly no less.
        estimate: Between the two.
        upper: It is certainly no more.
        method: Of the estimate: "exact", "annealing"; "particles" where there are hard constraints; or "lower bound"
            if no particle met them all, so that the estimate says nothing more.

    Examples:
        >>> import graphmodels as gm
        >>> gm.log_z(gm.FactorGraph([2, 3])).method
        'exact'
    """

    lower: float
    estimate: float
    upper: float
    method: str


def log_z(
    graph: Any,
    *,
    evidence: Labelling | None = None,
    max_table: int = 2**16,
    sweeps: int = 1000,
    chains: int = 16,
    seed: int | None = 0,
) -> LogZ:
    """Bracket log Z where exact inference is out of reach.

    The upper bound is by weighted mini-buckets, and the lower by mean field or the best labelling. The estimate is by
    annealed importance sampling or, if hard constraints join several variables, by particles that follow the buckets.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        evidence: As in `solve`.
        max_table: The most entries in a mini-bucket. More give a tighter bound, and in the end the exact value.
        sweeps: The length of each annealing chain.
        chains: Their number. There are ``chains * sweeps`` particles, or fewer past some thousands of variables.
        seed: The same seed gives the same result.

    References:
        Q. Liu and A. Ihler, "Bounding the partition function using Hölder's inequality", ICML, 2011.
        R. M. Neal, "Annealed importance sampling", Statistics and Computing 11(2), 2001.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2] * 16, [gm.Potts(gm.grid_edges((4, 4)), 0.5)])
        >>> found = gm.log_z(graph, max_table=8)
        >>> found.lower < gm.marginals(graph, "exact").log_z < found.upper
        True
    """
    check_counts(max_table=max_table, sweeps=sweeps, chains=chains)
    run = Run(graph := as_graph(graph, evidence), seed=seed)
    elimination = eliminate(run, max_table)
    upper = elimination.upper_bound
    if upper == -math.inf:
        raise ImpossibleError("Every labelling is forbidden, so the partition function is zero.")
    if elimination.is_exact:
        return LogZ(upper, upper, upper, "exact")
    best, is_constrained = solve(graph, seed=seed), _is_constrained(run)
    # From uniform beliefs, mean field would have to search for an allowed labelling again.
    starts = () if best.energy == math.inf else (best,) if is_constrained else (None, best)
    lower = max([-best.energy, *(marginals(graph, "mean_field", init=start, seed=seed).log_z for start in starts)])
    if is_constrained:
        estimate, method = sampled_log_z(run, max_table, chains * sweeps), "particles"
    else:
        estimate, method = _annealed(run, sweeps, chains), "annealing"
    if estimate == -math.inf:
        method = "lower bound"
    return LogZ(lower, min(max(estimate, lower), upper), max(upper, lower), method)


def _is_constrained(run: Run) -> bool:
    """Whether anything but a variable's own costs forbids a labelling. If not, the allowed ones are easy to count.

    The tables that define hidden variables forbid too, but every labelling of the others meets them in one way.
    """
    own, everything = run.asked.n_variables, run.graph
    if (dependants := dependants_of(everything)) is None:
        return bool(run.packed.values.max() == np.inf)
    packed = everything.packed
    in_tables = hard_factors(packed)[dependants.factor]
    return bool(in_tables.any() or np.isinf(packed.unary[packed.first_state[own] :]).any())


def _annealed(run: Run, sweeps: int, chains: int) -> float:
    """From labellings that are drawn evenly, at an infinite temperature, down to a temperature of 1."""
    alive, counts = live_states(run.packed)
    allowed, coldness = run.graph.variables.by_state(alive, False), np.linspace(0, 1, sweeps + 1) ** 2
    log_weights = np.zeros(chains)
    for chain in range(chains):
        labels = complete(run.graph, (allowed * (1 + run.rng.random(allowed.shape))).argmax(axis=1).astype(np.int32))
        for step in range(1, sweeps + 1):
            log_weights[chain] -= (coldness[step] - coldness[step - 1]) * run.packed.energy(labels)
            resample(run, labels, 1 / coldness[step : step + 1])
    return float(np.log(counts[: run.asked.n_variables]).sum() + logsumexp(log_weights) - math.log(chains))
