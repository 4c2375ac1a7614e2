"""Free energies from any solver, as tensors that PyTorch can differentiate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import in_threads
from graphmodels.inference.driver import get_solver
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.tensors.batches import Batch, Tensor, torch
from graphmodels.learning.gradients import free_energy


def log_z(batch: Batch, solver: SolverLike, seed: int | None) -> Tensor:
    """One for each item of the batch."""
    values, slopes = _free_energies(batch, [None], solver, seed)
    return _as_tensor(batch, -values, [-each for each in slopes])


def log_likelihood(batch: Batch, labellings: Sequence[Ints], solver: SolverLike, seed: int | None) -> Tensor:
    """One for each item, or for each labelling if there are more of those. They are subtracted in double precision."""
    (free, free_slopes), (held, held_slopes) = (
        _free_energies(batch, each, solver, seed) for each in ([None], labellings)
    )
    return _as_tensor(batch, free - held, [a - b for a, b in zip(free_slopes, held_slopes)])


def _free_energies(
    batch: Batch, labellings: Sequence[Ints | None], solver: SolverLike, seed: int | None
) -> tuple[Floats, list[Floats]]:
    """With their gradients by each tensor."""
    get_solver(solver, "marginalise")
    graphs = batch.graphs

    def solve(item: int) -> Any:
        return free_energy(graphs[item % len(graphs)], batch.tensors, solver, labellings[item % len(labellings)], seed)

    values, gradients = zip(*in_threads(solve, range(max(len(graphs), len(labellings)))))
    slopes = [
        np.stack([graphs[0].weights[name] * each[name].reshape(tensor.shape[1:]) for each in gradients])
        for name, tensor in batch.tensors.items()
    ]
    return np.array(values), slopes


def _as_tensor(batch: Batch, values: Floats, slopes: list[Floats]) -> Tensor:
    tensors = [tensor.expand(len(values), *tensor.shape[1:]) for tensor in batch.tensors.values()]
    return _WithSlopes.apply(batch.like(values), list(map(batch.like, slopes)), *tensors)


class _WithSlopes(torch.autograd.Function):
    """Values that were worked out elsewhere, with their gradients by each tensor."""

    @staticmethod
    def forward(context: Any, values: Tensor, slopes: list[Tensor], *tensors: Tensor) -> Tensor:
        context.slopes = slopes
        return values.clone()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("log_z and log_likelihood have no second derivative. Use beliefs.")
        return None, None, *(slope * upstream.reshape(-1, *[1] * (slope.ndim - 1)) for slope in context.slopes)
