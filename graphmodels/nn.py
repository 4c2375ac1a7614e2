"""Factor graphs as PyTorch layers. PyTorch is loaded at the first call.

Each function takes a graph, and ``{group: tensor}`` in place of some of its numbers. For a `Unary` or a `Table` that is
a tensor in the shape of its ``costs``. For any other kind it is the factors' weights: a scalar, or one each. A tensor
with one more axis in front is a batch, and a batch of scalars is ``(B, 1)``.
"""

import warnings
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from graphmodels.errors import NotApplicableError
from graphmodels.inference.driver import as_graph
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.tensors.solver import TensorBP

Tensor: TypeAlias = Any

__all__ = ["beliefs", "log_likelihood", "log_z"]


def log_z(graph: Any, tensors: Mapping[str, Tensor], solver: SolverLike = "auto", *, seed: int | None = 0) -> Tensor:
    """The log of the partition function, whose gradient comes from the solver's marginals.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        tensors: ``{group: costs or weights}``, on any device.
        solver: Any that gives factor marginals. With "gibbs" the value is NaN, but the gradient holds.
        seed: For the solver.

    Returns:
        A scalar, or ``(B,)`` for a batch.

    Examples:
        >>> import torch
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], {"smooth": gm.Potts([(0, 1)])})
        >>> weight = torch.tensor(0.0, requires_grad=True)
        >>> gm.nn.log_z(graph, {"smooth": weight}).backward()
        >>> weight.grad
        tensor(-0.5000)
    """
    from graphmodels.inference.tensors.batches import Batch
    from graphmodels.learning import autograd

    batch = Batch(as_graph(graph), tensors)
    return batch.shown(autograd.log_z(batch, solver, seed))


def log_likelihood(
    graph: Any, tensors: Mapping[str, Tensor], labels: Any, solver: SolverLike = "auto", *, seed: int | None = 0
) -> Tensor:
    """``log p(labels)``, with any unlabelled variables summed out. Its negative is a CRF's loss.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        tensors: As in `log_z`.
        labels: In the graph's shape, or a batch of such, with -1 where unlabelled. Or ``{variable: state}``.
        solver: As in `log_z`.
        seed: For the solver.

    Returns:
        A scalar, or ``(B,)`` for a batch.

    Examples:
        >>> import torch
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], {"smooth": gm.Potts([(0, 1)])})
        >>> gm.nn.log_likelihood(graph, {"smooth": torch.tensor(3.0).log()}, [[0, 0], [0, 1]]).exp()
        tensor([0.3750, 0.1250])
    """
    from graphmodels.inference.tensors.batches import Batch, torch
    from graphmodels.learning import autograd

    batch = Batch(graph := as_graph(graph), tensors)
    labels = labels.cpu().numpy() if isinstance(labels, torch.Tensor) else labels
    are_named = isinstance(labels, list) and any(isinstance(each, Mapping) for each in labels)
    several = are_named or np.ndim(labels) > len(graph.shape)
    known = [graph.variables.labels(each, partial=True) for each in (labels if several else [labels])]
    if several and batch.is_batch and len(known) != batch.size:
        raise ValueError(f"The tensors are a batch of {batch.size}, but the labels one of {len(known)}.")
    values = autograd.log_likelihood(batch, known, solver, seed)
    return values if several else batch.shown(values)


def beliefs(graph: Any, tensors: Mapping[str, Tensor], solver: TensorBP | None = None, *, log: bool = False) -> Tensor:
    """Marginals by `TensorBP`, on the tensors' device, and differentiable through its iterations.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        tensors: As in `log_z`, but none for a `Structured` group.
        solver: Its settings. By default it runs until it converges. For training, ``TensorBP(10, tol=0)`` takes
            a fixed time and memory.
        log: Whether to give their logarithms, as a loss needs.

    Returns:
        ``(*graph.shape, K)``, or a batch of such.

    Warns:
        RuntimeWarning: If ``tol`` is above 0 and is not reached.

    Examples:
        >>> import numpy as np, torch
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], {"data": gm.Unary(np.zeros((2, 2))), "smooth": gm.Potts([(0, 1)])})
        >>> gm.nn.beliefs(graph, {"data": torch.zeros(5, 2, 2)}).shape
        torch.Size([5, 2, 2])
    """
    from graphmodels.inference.tensors.batches import Batch
    from graphmodels.inference.tensors.propagation import Propagation

    solver = solver or TensorBP()
    if not isinstance(solver, TensorBP):
        raise NotApplicableError("Only TensorBP is differentiable through its iterations. Use log_z for the others.")
    batch = Batch(graph := as_graph(graph), tensors)
    propagation = Propagation(batch.expanded(), soft=True, damping=solver.damping, compiled=solver.compiled)
    if not any(propagation.iterate(solver.tol) for _ in range(solver.max_iter)) and solver.tol:
        warnings.warn(f"BP had not converged after {solver.max_iter} iterations.", RuntimeWarning, stacklevel=2)
    propagation.check_possible()
    costs = propagation.costs[:, : graph.variables.most_states, : graph.n_variables].transpose(1, 2)
    logs = (-costs).log_softmax(-1).reshape(batch.size, *graph.shape, -1)
    return batch.shown(logs if log else logs.exp())
