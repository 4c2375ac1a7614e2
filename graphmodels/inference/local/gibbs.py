"""Gibbs sampling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphmodels.arrays import Floats, Ints, check_counts
from graphmodels.compiled import kernel
from graphmodels.inference.common.factor_marginals import by_group
from graphmodels.inference.local.clusters import bond_chances, resample_with_clusters
from graphmodels.inference.local.single_site import resample, sweeps_per_iteration
from graphmodels.inference.messages.fixed_points import best_marginals
from graphmodels.inference.protocol import Beliefs, Draws, MarginalSolver, Minimiser, Sampler
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed, entry

MIXED = 1.1  # chains count as agreeing below this R-hat
_RARE, _LIKELY = 0.02, 0.05  # probabilities of a state
_SECONDS_FOR_EXACT_CHECK = 0.2


@dataclass(frozen=True)
class Gibbs(Minimiser, MarginalSolver, Sampler):
    """Draw each variable in turn given the others, in several chains from scattered starts.

    On a Potts model with strong couplings, each sweep ends with a Swendsen-Wang move of whole clusters.

    Convergence is judged by split R-hat. Chains that are all stuck in the same mode pass that test, so a state that
    they hardly visit is checked against the exact marginals, or else BP's. If it is likely there, R-hat is infinite.

    Args:
        sweeps: Samples kept from each chain, for `marginals` and `solve`.
        chains: The number of chains. Their agreement is the convergence diagnostic.
        burn_in: Sweeps discarded at the start of each chain.
        thin: Sweeps from one kept sample to the next.

    References:
        Geman and Geman (1984). Stochastic relaxation, Gibbs distributions, and the Bayesian restoration of images.
        IEEE Transactions on Pattern Analysis and Machine Intelligence 6(6).

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Potts([(0, 1)], 0.5)])
        >>> drawn = gm.sample(graph, 400, gm.Gibbs(chains=2))
        >>> drawn.labels.shape, drawn.converged
        ((400, 2), True)
    """

    name: ClassVar[str] = "gibbs"
    sweeps: int = 500
    chains: int = 4
    burn_in: int = 100
    thin: int = 1

    def __post_init__(self) -> None:
        check_counts(sweeps=self.sweeps, chains=self.chains, thin=self.thin)
        if self.burn_in:
            check_counts(burn_in=self.burn_in)

    def minimise(self, run: Run) -> bool:
        tally = _Tally(run, self.chains, self.sweeps)
        for _, batch in self._batches(run, self.sweeps, tally):
            for labels in batch:
                run.offer(labels)
        return _diagnose(run, tally) < MIXED and not run.stopped

    def marginalise(self, run: Run) -> Beliefs:
        tally = _Tally(run, self.chains, self.sweeps)
        usage = np.zeros(len(run.packed.values) if run.wants_factors else 0)
        for _, batch in self._batches(run, self.sweeps, tally):
            if run.wants_factors:
                _count_entries(run.packed, batch, usage)
        drawn = tally.lengths.sum()
        probabilities = run.graph.variables.by_state(tally.counts.sum(axis=0) / drawn)
        factors = by_group(run.graph, usage / drawn) if run.wants_factors else None
        return Beliefs(probabilities, converged=_diagnose(run, tally) < MIXED and not run.stopped, factors=factors)

    def draw(self, run: Run, n: int) -> Draws:
        each = math.ceil(n / self.chains)
        tally = _Tally(run, self.chains, each)
        chains, batches = zip(*self._batches(run, each, tally))
        chain = np.repeat(chains, [len(batch) for batch in batches])
        return Draws(np.concatenate(batches)[:n], chain[:n], _diagnose(run, tally))

    def _batches(self, run: Run, each: int, tally: "_Tally") -> Iterator[tuple[int, Ints]]:
        """``(chain, samples)``, taking the chains in turn so that a time limit cuts them all alike."""
        scattered = run.rng.integers(run.packed.cardinalities, size=(self.chains - 1, run.graph.n_variables))
        chains = [run.start]
        for wanted in scattered:
            labels = chains[0] if run.out_of_time else run.feasible_near(wanted)
            chains.append(labels.copy())
        _skip(run, chains, self.burn_in)
        step = math.ceil(sweeps_per_iteration(run) / self.thin)
        for iteration in run.iterations(math.ceil(each / step)):
            for chain, labels in enumerate(chains):
                if chain and run.out_of_time:
                    return
                batch = self._advance(run, labels, min(step, each - iteration * step))
                tally.add(chain, batch)
                if iteration == 0 and run.graph.packed.energy(batch[0]) == math.inf:
                    tally.broke_constraint = True
                yield chain, batch

    def _advance(self, run: Run, labels: Ints, count: int) -> Ints:
        """The next ``count`` samples of one chain."""
        if count == 1:  # the sweeps between two samples may be too many to record, or to wait for
            _skip(run, [labels], self.thin - 1)
        record = np.empty((1 if count == 1 else count * self.thin, len(labels)), np.int32)
        _sweep(run, labels, len(record), record)
        return record if count == 1 else np.ascontiguousarray(record[self.thin - 1 :: self.thin])


def _sweep(run: Run, labels: Ints, count: int, record: Ints) -> None:
    if (chances := bond_chances(run)) is None:
        resample(run, labels, np.ones(count), record if len(record) else None)
    else:
        resample_with_clusters(run, chances, labels, count, record)


def _skip(run: Run, chains: list[Ints], sweeps: int) -> None:
    """Move chains on without keeping samples, while there is time."""
    step = sweeps_per_iteration(run)
    for done in range(0, sweeps, step):
        for labels in chains:
            if run.out_of_time:
                return
            _sweep(run, labels, min(step, sweeps - done), np.empty((0, len(labels)), np.int32))


def _diagnose(run: Run, tally: "_Tally") -> float:
    """R-hat; infinite if the chains agree but cannot be trusted."""
    r_hat = tally.r_hat()
    if r_hat >= MIXED:
        return r_hat
    if tally.broke_constraint:
        return math.inf
    variables = run.graph.variables
    shares = variables.by_state(tally.counts.sum(axis=0) / tally.lengths.sum())
    rare = (shares < _RARE) & (variables.by_state(run.packed.unary, np.inf) < np.inf)
    if not rare.any():
        return r_hat
    if run.out_of_time:
        return math.inf
    check = Run(run.graph, init=run.start, time_limit=run.seconds_left)
    expected = best_marginals(check, _SECONDS_FOR_EXACT_CHECK).probabilities
    missed = (rare * np.maximum(expected - 5 * shares, 0)).sum(axis=1)  # the factor allows for chance
    return math.inf if missed.max() > _LIKELY or check.stopped else r_hat


class _Tally:
    """How often each half of each chain visited each state."""

    def __init__(self, run: Run, chains: int, each: int) -> None:
        self.first_state, self.half = run.packed.first_state, each // 2
        self.counts = np.zeros((2 * chains, self.first_state[-1]), np.int32)
        self.lengths = np.zeros(2 * chains, np.int64)
        self.broke_constraint = False

    def add(self, chain: int, batch: Ints) -> None:
        cut = self.half - self.lengths[2 * chain]
        for row, part in ((2 * chain, batch[:cut]), (2 * chain + 1, batch[cut:])):
            _count_states(self.first_state, part, self.counts[row])
            self.lengths[row] += len(part)

    def r_hat(self) -> float:
        """The worst split R-hat (Gelman et al. 2013) of the indicators "variable v is in state k"."""
        n = self.lengths.min()
        if n < 2:
            return math.inf
        shares = self.counts / self.lengths[:, None]
        within = (shares * (1 - shares)).mean(axis=0) * n / (n - 1)
        between = shares.var(axis=0, ddof=1)
        if (between[within == 0] > 0).any():
            return math.inf
        return math.sqrt((n - 1) / n + (between[within > 0] / within[within > 0]).max(initial=1 / n))


@kernel
def _count_states(first_state: Ints, samples: Ints, counts: Ints) -> None:
    for row in range(len(samples)):
        for variable in range(samples.shape[1]):
            counts[first_state[variable] + samples[row, variable]] += 1


@kernel
def _count_entries(packed: Packed, samples: Ints, usage: Floats) -> None:
    for row in range(len(samples)):
        for factor in range(len(packed.weight)):
            usage[entry(packed, factor, samples[row])] += 1
