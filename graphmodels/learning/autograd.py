"""Free energies from any solver, as tensors that PyTorch can differentiate."""

from typing import Any

import numpy as np

from graphmodels.compiled import in_threads
from graphmodels.inference.driver import get_solver
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.tensors.batches import Batch, Tensor, torch
from graphmodels.learning.gradients import free_energy
from graphmodels.model.graph import FactorGraph


def free_energies(batch: Batch, known: list[Any] | None, solver: SolverLike, seed: int | None) -> Tensor:
    """One for each item of the batch, or for each labelling if there are more of those."""
    get_solver(solver, "marginalise")
    graphs, labellings = batch.graphs, known or [None]
    count = max(len(graphs), len(labellings))

    def solve(item: int) -> Any:
        graph: FactorGraph = graphs[item % len(graphs)]
        return free_energy(graph, batch.tensors, solver, labellings[item % len(labellings)], seed)

    values, gradients = zip(*in_threads(solve, range(count)))
    slopes = [
        np.stack([graphs[0].weights[name] * each[name].reshape(tensor.shape[1:]) for each in gradients])
        for name, tensor in batch.tensors.items()
    ]
    tensors = [tensor.expand(count, *tensor.shape[1:]) for tensor in batch.tensors.values()]
    return _WithSlopes.apply(batch.like(np.array(values)), list(map(batch.like, slopes)), *tensors)


class _WithSlopes(torch.autograd.Function):
    """Values that were worked out elsewhere, with their gradients by each tensor."""

    @staticmethod
    def forward(context: Any, values: Tensor, slopes: list[Tensor], *tensors: Tensor) -> Tensor:
        context.slopes = slopes
        return values.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(slope * upstream.reshape(-1, *[1] * (slope.ndim - 1)) for slope in context.slopes)
