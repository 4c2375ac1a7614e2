"""Belief propagation that updates every message at once."""

import numpy as np

from graphmodels.errors import ImpossibleError
from graphmodels.inference.common.constraints import NO_LABELLING
from graphmodels.inference.tensors.batches import Batch, Tensor, torch
from graphmodels.inference.tensors.factors import forbidden, least, sender_of, tables_of, with_cavities

Messages = list[list[Tensor]]  # by group, then by place in its scopes
_CERTAIN = 50.0  # around loops of hard constraints, messages rise without end


class Propagation:
    """The messages over a batch of graphs of tables.

    Attributes:
        costs: ``(B, K, n)``: each variable's unary costs plus all that it hears.
    """

    def __init__(self, batch: Batch, *, soft: bool, damping: float, compiled: bool = False) -> None:
        self._batch, self._soft, self._damping, self._forbidden = batch, soft, damping, forbidden(batch.dtype)
        self._finite = 1e-10 * self._forbidden  # the most that is ever subtracted, so that forbidden stays forbidden
        groups = {name: group for name, group in batch.graph.groups.items() if len(group)}
        self._names = [name for name, group in groups.items() if group.arity > 1]
        self._senders = [sender_of(batch, name, soft=soft) for name in self._names]
        self._ends = [[batch.like(column) for column in groups[name].scopes.T] for name in self._names]
        self.costs = self._unary = self._unary_costs([name for name, group in groups.items() if group.arity == 1])
        self._messages = [
            [self.costs.new_zeros(batch.size, count, len(groups[name])) for count in groups[name].lookup.shape]
            for name in self._names
        ]
        self._step = torch.compile(self._next) if compiled else self._next

    def iterate(self, tol: float) -> bool:
        """Update every message. Returns whether no message's probabilities changed by ``tol``, if that is above 0."""
        before = self._messages
        self.costs, self._messages = self._step(self.costs, before)
        if not tol:
            return False
        pairs = (pair for groups in zip(before, self._messages) for pair in zip(*groups))
        with torch.no_grad():
            return all(torch.allclose(old.clamp(max=_CERTAIN), new.clamp(max=_CERTAIN), 0, tol) for old, new in pairs)

    def check_possible(self) -> None:
        """Raise if some variable has no state left."""
        if (self.costs.amin(1) > self._finite).any():
            raise ImpossibleError(f"{NO_LABELLING}.")

    def log_z(self) -> Tensor:
        """``(B,)`` Bethe estimates, less any factors over no variable."""
        degrees = np.bincount(self._batch.graph.packed.scope, minlength=self.costs.shape[-1]).astype(float)
        total = (self._batch.like(degrees - 1) * least(self.costs, 1, soft=True)).sum(1, dtype=self._widest)
        for group, send in enumerate(self._senders):
            cavities = self._cavities(self.costs, self._messages, group)
            total = total - least(cavities[0] + send(cavities)[0], 1, soft=True).sum(1, dtype=self._widest)
        return total

    def factor_marginals(self) -> dict[str, Tensor]:
        """``{group: (B, F, K1, K2, ...)}``."""
        marginals = {}
        for group, name in enumerate(self._names):
            costs = with_cavities(tables_of(self._batch, name), self._cavities(self.costs, self._messages, group))
            marginals[name] = torch.softmax(-costs.flatten(1, -2), 1).reshape(costs.shape).movedim(-1, 1)
        return marginals

    @property
    def _widest(self) -> object:
        return self.costs.dtype if self.costs.device.type == "mps" else torch.float64

    def _unary_costs(self, names: list[str]) -> Tensor:
        batch, variables = self._batch, self._batch.graph.variables
        lacks = np.arange(variables.most_states)[:, None] >= variables.cardinalities
        costs = batch.like(self._forbidden * lacks).repeat(batch.size, 1, 1)
        for name in names:
            own, tables = batch.like(batch.graph.groups[name].scopes[:, 0]), tables_of(batch, name)
            costs[:, : tables.shape[1]].index_add_(2, own, tables.expand(batch.size, -1, len(own)))
        return costs

    def _cavities(self, costs: Tensor, messages: Messages, group: int) -> list[Tensor]:
        """What each end hears from all but its factor. A state that the factor itself forbids stays forbidden."""
        return [
            costs[:, : message.shape[1]].gather(2, variables.expand(message.shape)) - message.clamp(max=self._finite)
            for variables, message in zip(self._ends[group], messages[group])
        ]

    def _next(self, costs: Tensor, messages: Messages) -> tuple[Tensor, Messages]:
        totals, updated = self._unary.clone(), []
        for group, send in enumerate(self._senders):
            sent = []
            for variables, old, new in zip(
                self._ends[group], messages[group], send(self._cavities(costs, messages, group))
            ):
                new = (new - new.amin(1, keepdim=True).clamp(max=self._finite)).clamp(max=self._forbidden)
                if self._damping:
                    new = torch.lerp(new, old, self._damping)
                totals[:, : new.shape[1]].scatter_add_(2, variables.expand(new.shape), new)
                sent.append(new)
            updated.append(sent)
        return totals, updated
