"""Belief propagation in tensor operations, as a solver."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from graphmodels.arrays import Floats, check_counts, softmin
from graphmodels.inference.local.icm import polish
from graphmodels.inference.messages.passing import is_decoding_turn
from graphmodels.inference.protocol import Beliefs, MarginalSolver, Minimiser
from graphmodels.inference.run import Run, check_possible


@dataclass(frozen=True)
class TensorBP(Minimiser, MarginalSolver):
    """Loopy BP that updates all messages at once, in PyTorch. On a CPU, `LBP` is quicker.

    News travels one factor an iteration, so it needs more of them than `LBP`. For batches and gradients, see
    `nn.beliefs`. It refuses a group whose tables come to over 2³⁰ entries.

    Args:
        max_iter: The most iterations.
        tol: Stop once no message's costs change by this much. 0 runs them all, and never waits for the device.
        damping: The share of the old message that is kept, from 0 up to 1. It calms oscillation.
        device: Such as "cuda". The CPU works in double precision, and others in single.
        compiled: Whether to use ``torch.compile``, which takes many seconds, and needs a compiler.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.marginals(graph, gm.TensorBP())[0].round(2)
        array([0.75, 0.25])
    """

    name: ClassVar[str] = "tensor_bp"
    max_iter: int = 200
    tol: float = 1e-5
    damping: float = 0.5
    device: str = "cpu"
    compiled: bool = False

    def __post_init__(self) -> None:
        check_counts(max_iter=self.max_iter)
        if not (0 <= self.damping < 1 and self.tol >= 0):
            raise ValueError(f"Expected 0 <= damping < 1 and tol >= 0, but got {self.damping} and {self.tol}.")

    def minimise(self, run: Run) -> bool:
        propagation, converged = self._start(run, soft=False), False
        for iteration in run.iterations(self.max_iter):
            if converged := propagation.iterate(self.tol):
                break
            if is_decoding_turn(iteration) and self.tol:
                run.offer(_rows(propagation.costs).argmin(axis=1))
        polish(run, run.feasible_near(_rows(propagation.costs).argmin(axis=1), briefly=True))  # which settles ties
        return converged

    def marginalise(self, run: Run) -> Beliefs:
        propagation = self._start(run, soft=True)
        converged = any(propagation.iterate(self.tol) for _ in run.iterations(self.max_iter))
        probabilities, factors = softmin(_rows(propagation.costs)), None
        check_possible(run, probabilities)
        if run.wants_factors:
            factors = {name: each[0].cpu().double().numpy() for name, each in propagation.factor_marginals().items()}
            empty = {name: group for name, group in run.graph.groups.items() if not len(group)}
            factors |= {name: np.zeros((0, *group.lookup.shape)) for name, group in empty.items()}
        log_z = float(propagation.log_z()[0]) - run.packed.constant
        return Beliefs(probabilities, log_z, "estimate", converged, factors)

    def _start(self, run: Run, *, soft: bool) -> Any:
        from graphmodels.inference.tensors.batches import Batch, torch
        from graphmodels.inference.tensors.propagation import Propagation

        _ = run.packed  # raises if the hard constraints plainly leave no labelling
        dtype = torch.float64 if torch.device(self.device).type == "cpu" else torch.float32
        batch = Batch(run.graph, {}, dtype, self.device)
        return Propagation(batch, soft=soft, damping=self.damping, compiled=self.compiled)


def _rows(costs: Any) -> Floats:
    return costs[0].T.cpu().double().numpy()
