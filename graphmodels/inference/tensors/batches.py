"""A graph in which tensors stand in for some groups' numbers."""

import functools
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from graphmodels.arrays import Array
from graphmodels.errors import NotApplicableError
from graphmodels.extras import imported
from graphmodels.model.expansion import expanded
from graphmodels.model.factors import Table, Unary
from graphmodels.model.graph import FactorGraph

torch = imported("torch", "torch", "Tensors need")
Tensor: TypeAlias = Any


class Batch:
    """Each of its ``tensors`` has a batch axis in front, of length 1 if all the items share it."""

    def __init__(
        self, graph: FactorGraph, tensors: Mapping[str, Tensor], dtype: Any = None, device: Any = None
    ) -> None:
        if not isinstance(tensors, Mapping):
            raise TypeError(f"Expected {{group: tensor}}, but got {type(tensors).__name__}.")
        self.graph, self.tensors, sizes = graph, {}, set()
        for name, tensor in tensors.items():
            if name not in graph.groups:
                raise ValueError(f"Unknown group {name!r}. The graph has {list(graph.groups)}.")
            if not torch.is_tensor(tensor) or not tensor.is_floating_point():
                raise TypeError(f"Group {name!r} needs a tensor of floats.")
            group = graph.groups[name]
            costs = group.costs if isinstance(group, Unary | Table) else None  # any other kind takes weights
            shape = (len(group),) if costs is None else costs.shape
            if not (tensor.isfinite() if costs is None else tensor > -math.inf).all():
                raise ValueError(
                    f"The tensor for {name!r} holds NaN or -inf, or infinite weights. Only a cost of +inf forbids."
                )
            if costs is None and (tensor.ndim == 0 or tensor.shape[1:] == (1,)):
                tensor = tensor.expand(*tensor.shape[:-1], len(group))
            if tensor.shape[1:] == shape and tensor.ndim > len(shape):
                sizes.add(len(tensor))
            elif tensor.shape != shape:
                raise ValueError(
                    f"Group {name!r} needs the shape {shape}, or a batch of it, not {tuple(tensor.shape)}."
                )
            self.tensors[name] = tensor if tensor.ndim > len(shape) else tensor[None]
        if len(sizes) > 1 or 0 in sizes:
            raise ValueError(f"The batches must have one size, above zero, but they have {sorted(sizes)}.")
        self.is_batch, self.size = bool(sizes), max(sizes, default=1)
        dtypes = [tensor.dtype for tensor in self.tensors.values()] or [torch.get_default_dtype()]
        self.dtype = dtype or functools.reduce(torch.promote_types, dtypes, torch.float32)
        self.device = device or next((tensor.device for tensor in self.tensors.values()), "cpu")

    def like(self, array: Array) -> Tensor:
        """A copy on the batch's device: of floats in its precision, or else of indices."""
        return torch.tensor(
            np.array(array), dtype=self.dtype if array.dtype.kind == "f" else torch.int64, device=self.device
        )

    def shown(self, result: Tensor) -> Tensor:
        """A result without its first axis, unless a batch was given."""
        return result if self.is_batch else result[0]

    def expanded(self) -> "Batch":
        """The batch with any structured factors written as tables."""
        tables = expanded(self.graph)
        if missing := [name for name in self.tensors if name not in tables.groups]:
            raise NotApplicableError(f"TensorBP takes no tensor for the structured group {missing[0]!r}. Use log_z.")
        batch = Batch(tables, {}, self.dtype, self.device)
        batch.tensors, batch.is_batch, batch.size = self.tensors, self.is_batch, self.size
        return batch

    @functools.cached_property
    def graphs(self) -> list[FactorGraph]:
        """A plain graph for each item."""
        arrays = {name: tensor.detach().cpu().double().numpy() for name, tensor in self.tensors.items()}
        groups = self.graph.groups
        return [
            self.graph.with_groups(
                {name: groups[name].with_numbers(each[item % len(each)]) for name, each in arrays.items()}
            )
            for item in range(self.size)
        ]
