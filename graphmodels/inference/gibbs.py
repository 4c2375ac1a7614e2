"""Gibbs sampling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled.jit import kernel
from graphmodels.inference.factor_marginals import by_group
from graphmodels.inference.local import resample, sweeps_per_iteration
from graphmodels.inference.run import Beliefs, Draws, Run, check_counts
from graphmodels.packed import Packed, entry

MIXED = 1.1  # chains count as agreeing below this R-hat


@dataclass(frozen=True)
class Gibbs:
    """Draw each variable in turn given the others, in several chains from scattered starts.

    Args:
        sweeps: Samples kept from each chain, for `marginals` and `solve`.
        chains: The number of chains. Their agreement is the convergence diagnostic.
        burn_in: Sweeps discarded at the start of each chain.
        thin: Sweeps from one kept sample to the next.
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
        return tally.r_hat() < MIXED

    def marginalise(self, run: Run) -> Beliefs:
        tally = _Tally(run, self.chains, self.sweeps)
        usage = np.zeros(len(run.packed.values) if run.wants_factors else 0)
        for _, batch in self._batches(run, self.sweeps, tally):
            if run.wants_factors:
                _count_entries(run.packed, batch, usage)
        drawn = tally.lengths.sum()
        probabilities = run.graph.variables.by_state(tally.counts.sum(axis=0) / drawn)
        factors = by_group(run.graph, usage / drawn) if run.wants_factors else None
        return Beliefs(probabilities, converged=tally.r_hat() < MIXED, factors=factors)

    def draw(self, run: Run, n: int) -> Draws:
        each = math.ceil(n / self.chains)
        tally = _Tally(run, self.chains, each)
        chains, batches = zip(*self._batches(run, each, tally))
        chain = np.repeat(chains, [len(batch) for batch in batches])
        return Draws(np.concatenate(batches)[:n], chain[:n], tally.r_hat())

    def _batches(self, run: Run, each: int, tally: "_Tally") -> Iterator[tuple[int, Ints]]:
        """``(chain, samples)``, taking the chains in turn so that a time limit cuts them all alike."""
        scattered = run.rng.integers(run.packed.cardinalities, size=(self.chains - 1, run.graph.n_variables))
        chains = [run.start, *map(run.feasible_near, scattered)]
        step = sweeps_per_iteration(run)
        for done in range(0, self.burn_in, step):
            if not run.out_of_time:
                for labels in chains:
                    resample(run, labels, np.ones(min(step, self.burn_in - done)))
        step = math.ceil(step / self.thin)
        for iteration in run.iterations(math.ceil(each / step)):
            sweeps = min(step, each - iteration * step) * self.thin
            for chain, labels in enumerate(chains):
                record = np.empty((sweeps, len(labels)), np.int32)
                resample(run, labels, np.ones(sweeps), record)
                batch = np.ascontiguousarray(record[self.thin - 1 :: self.thin])
                tally.add(chain, batch)
                yield chain, batch


class _Tally:
    """How often each half of each chain visited each state."""

    def __init__(self, run: Run, chains: int, each: int) -> None:
        self.first_state, self.half = run.packed.first_state, each // 2
        self.counts = np.zeros((2 * chains, self.first_state[-1]), np.int32)
        self.lengths = np.zeros(2 * chains, np.int64)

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
