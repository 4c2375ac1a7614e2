"""Loopy belief propagation."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphmodels.arrays import Floats, Ints, check_counts
from graphmodels.compiled import in_spans
from graphmodels.inference.common.factor_marginals import from_end_costs
from graphmodels.inference.messages import parity
from graphmodels.inference.messages.passing import MessagePassing, is_decoding_turn
from graphmodels.inference.protocol import Beliefs, MarginalSolver, Minimiser
from graphmodels.inference.run import Run, check_possible


@dataclass(frozen=True)
class LBP(Minimiser, MarginalSolver):
    """Max-product in `solve`, sum-product in `marginals`. Exact on trees, in one iteration.

    An iteration updates every message once in each direction, sequentially. log Z is the Bethe estimate.

    Args:
        max_iter: The most iterations.
        tol: Stop once no log belief changes by this much. Beliefs that hard constraints drive ever closer to
            certainty count as settled. 0 runs all the iterations.
        damping: The share of the old message that is kept, from 0 up to 1. It calms oscillation.

    References:
        Yedidia, Freeman and Weiss (2005). Constructing free-energy approximations and generalized belief propagation
        algorithms. IEEE Transactions on Information Theory 51(7).

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph, gm.LBP(damping=0.5)).labels.tolist()
        [0, 0]
    """

    name: ClassVar[str] = "lbp"
    max_iter: int = 100
    tol: float = 1e-6
    damping: float = 0.0

    def __post_init__(self) -> None:
        check_counts(max_iter=self.max_iter)
        if not (0 <= self.damping < 1 and self.tol >= 0):
            raise ValueError(f"Expected 0 <= damping < 1 and tol >= 0, but got {self.damping} and {self.tol}.")

    def minimise(self, run: Run) -> bool:
        passing, converged = MessagePassing(run, damping=self.damping), False
        for iteration in run.iterations(self.max_iter):
            converged = self._iterate(passing, iteration)
            if converged or is_decoding_turn(iteration):
                run.offer(passing.decode())
            if converged:
                break
        else:
            run.offer(passing.decode())
        if passing.is_forest:
            run.bound(run.energy)
        run.find_allowed(briefly=not run.packed.is_pairwise)  # a long search is wasted on parity checks
        return converged or passing.is_forest

    def marginalise(self, run: Run) -> Beliefs:
        if not (self.damping or run.wants_factors) and (code := parity.as_code(run.asked)) is not None:
            beliefs, is_possible = parity.decode(run, code, self.max_iter, self.tol)
            if not is_possible:
                run.find_allowed(briefly=True)
            return beliefs
        beliefs, _ = self.sum_product(run)
        check_possible(run, beliefs.probabilities)
        return beliefs

    def sum_product(self, run: Run, start: Ints | None = None) -> tuple[Beliefs, Floats]:
        """Run sum-product belief propagation.

        Args:
            run: The run.
            start: ``(n_variables,)`` labels to set the first messages from. By default they are uniform.

        Returns:
            The beliefs, and each variable's ``(n_variables,)`` share of log Z.
        """
        passing = MessagePassing(run, soft=True, damping=self.damping, start=start)
        converged = any(self._iterate(passing, iteration) for iteration in run.iterations(self.max_iter))
        costs = passing.belief_costs()
        probabilities, log_masses = np.empty(costs.shape), np.empty(len(costs))

        def normalise(part: slice) -> None:
            weights = np.exp(-costs[part])
            mass, owned = weights.sum(axis=1), passing.routes.split[part] - run.packed.first_link[part]
            probabilities[part], log_masses[part] = weights / mass[:, None], (1 - owned) * np.log(mass)

        in_spans(normalise, len(costs), 1 << 14)
        beliefs = Beliefs(
            probabilities,
            float(log_masses.sum() - passing.normaliser),
            "exact" if passing.is_forest else "estimate",
            converged or passing.is_forest,
            from_end_costs(run.graph, passing.cavities(), coupled=True) if run.wants_factors else None,
        )
        return beliefs, log_masses - passing.state.normalisers

    def _iterate(self, passing: MessagePassing, iteration: int) -> bool:
        change = passing.iterate()
        return self.tol > 0 and (passing.is_forest or (iteration > 0 and change < self.tol))
