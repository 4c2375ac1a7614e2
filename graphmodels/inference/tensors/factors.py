"""Each kind of factor's messages, in tensor operations.

Costs and messages are ``(B, K, F)``: batch, states, factors. With the factors last, every operation runs along a long
axis, however few the states are. A very large number stands in for +inf, so that no gradient is NaN.
"""

import math
from collections.abc import Callable

from graphmodels.errors import TooLargeError
from graphmodels.inference.tensors.batches import Batch, Tensor, torch
from graphmodels.model.factors import Potts, TruncatedDistance

# From the messages that a group's factors hear at each end, to those that they send there.
Sender = Callable[[list[Tensor]], list[Tensor]]

_WIDEST_RANGE = 50.0  # of costs whose exponentials can be summed directly, even in single precision
_MOST_ENTRIES = 2**30


def forbidden(dtype: object) -> float:
    """What stands in for +inf. A sum of many is still finite."""
    return 1e200 if dtype == torch.float64 else 1e30


def least(costs: Tensor, axes: int | tuple[int, ...], *, soft: bool) -> Tensor:
    """The minimum, or ``-log(sum(exp(-costs)))``."""
    return -torch.logsumexp(-costs, axes) if soft else costs.amin(axes)


def tables_of(batch: Batch, name: str) -> Tensor:
    """``(B, K1, K2, ..., F)`` weighted costs. The first and the last axis have length 1 where nothing differs."""
    group, given = batch.graph.groups[name], batch.tensors.get(name)
    if isinstance(group, TruncatedDistance):
        costs = batch.like(group.raw_tables()[:1])[None]
    else:
        costs = batch.like(group.lookup.values)[None] if given is None else given.to(batch.dtype)
        costs = costs.reshape(len(costs), -1, *group.lookup.shape)
    weights, is_forbidden = _weights_of(batch, name), costs.isinf().movedim(1, -1)
    if max(len(weights), len(costs)) * weights.shape[1] * math.prod(group.lookup.shape) > _MOST_ENTRIES:
        raise _too_large(name)
    weighted = costs.movedim(1, -1).masked_fill(is_forbidden, 0) * weights.reshape(len(weights), *[1] * group.arity, -1)
    return weighted.masked_fill(is_forbidden, forbidden(batch.dtype)).contiguous()


def _weights_of(batch: Batch, name: str) -> Tensor:
    """``(B, F)``, with either length 1 if it can be."""
    group, scale = batch.graph.groups[name], batch.graph.weights[name]
    if isinstance(group, TruncatedDistance) and name in batch.tensors:
        weights = batch.tensors[name].to(batch.dtype)
        return scale * (weights[:, :1] if weights.stride(1) == 0 else weights)
    return batch.like(scale * (group.weights[:1] if (group.weights == group.weights[0]).all() else group.weights))[None]


def sender_of(batch: Batch, name: str, *, soft: bool) -> Sender:
    """The quickest way that is right for this group's costs."""
    group = batch.graph.groups[name]
    if isinstance(group, Potts) and len(set(group.lookup.shape)) == 1:
        weights = _weights_of(batch, name)[:, None]
        if weights.min() >= 0 and not (soft and weights.max() > _WIDEST_RANGE):
            return _by_potts(weights, soft)
    tables = tables_of(batch, name)
    if soft and group.arity == 2 and tables.shape[-1] == 1 and tables.max() - tables.min() <= _WIDEST_RANGE:
        return _by_matrix(tables[..., 0])
    if batch.size * len(group) * math.prod(group.lookup.shape) > _MOST_ENTRIES:
        raise _too_large(name)
    return _by_table(tables, soft)


def with_cavities(tables: Tensor, cavities: list[Tensor], left_out: int | None = None) -> Tensor:
    """The tables plus what each end but one hears."""
    for end, cavity in enumerate(cavities):
        if end != left_out:
            tables = tables + cavity.reshape(
                len(cavity), *[1] * end, -1, *[1] * (len(cavities) - end - 1), cavity.shape[-1]
            )
    return tables


def _by_potts(weights: Tensor, soft: bool) -> Sender:
    spill = torch.exp(-weights)

    def send(cavity: Tensor) -> Tensor:
        lowest = cavity.amin(1, keepdim=True)
        if not soft:
            return torch.minimum(cavity, lowest + weights)
        masses = torch.exp(lowest - cavity)
        return lowest - torch.log((1 - spill) * masses + spill * masses.sum(1, keepdim=True))

    return lambda cavities: [send(cavities[1]), send(cavities[0])]


def _by_matrix(table: Tensor) -> Sender:
    shift = table.detach().min()
    potentials = torch.exp(shift - table)

    def send(matrix: Tensor, cavity: Tensor) -> Tensor:
        lowest = cavity.amin(1, keepdim=True)
        return lowest + shift - torch.log(matrix @ torch.exp(lowest - cavity))

    return lambda cavities: [send(potentials, cavities[1]), send(potentials.mT, cavities[0])]


def _by_table(tables: Tensor, soft: bool) -> Sender:
    def send(cavities: list[Tensor], end: int) -> Tensor:
        others = tuple(1 + axis for axis in range(len(cavities)) if axis != end)
        return least(with_cavities(tables, cavities, end), others, soft=soft)

    return lambda cavities: [send(cavities, end) for end in range(len(cavities))]


def _too_large(name: str) -> TooLargeError:
    return TooLargeError(f"TensorBP would hold over {_MOST_ENTRIES:.1e} entries for the tables of {name!r}. Use 'lbp'.")
