"""Belief propagation one iteration at a time, with everything open to view."""

from typing import Any

import numpy as np

from graphmodels.arrays import Floats, softmin
from graphmodels.compiled.lanes import HUGE
from graphmodels.inference.driver import as_graph
from graphmodels.inference.messages.lbp import LBP
from graphmodels.inference.messages.passing import MessagePassing
from graphmodels.inference.run import Run
from graphmodels.model.graph import Labelling
from graphmodels.model.packed import joining_groups


class Messages:
    """The messages of `LBP`, to step through and to look at. Beliefs and messages are scaled to sum to 1.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        kind: "sum" for marginals, or "max" for max-marginals.
        evidence: As in `solve`.
        damping: As in `LBP`.
        start: Earlier messages to go on from, on a graph whose factors join the same variables: a warm start.

    Attributes:
        history: The `beliefs` before the first iteration, which are each variable's own factors', and after each.
        residuals: For each iteration, the largest change of a probability in the beliefs.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [0, 0]]), "smooth": gm.Potts([(0, 1)], 2)}
        >>> messages = gm.Messages(gm.FactorGraph([2, 2], groups)).run()
        >>> messages[1].round(2).tolist(), messages.to_variable(1, "smooth").round(2).tolist()
        ([0.79, 0.21], [0.79, 0.21])
    """

    def __init__(
        self,
        graph: Any,
        kind: str = "sum",
        *,
        evidence: Labelling | None = None,
        damping: float = 0.0,
        start: "Messages | None" = None,
    ) -> None:
        if kind not in ("sum", "max"):
            raise ValueError(f"kind must be 'sum' or 'max', not {kind!r}.")
        self.graph = as_graph(graph, evidence)
        self._run = Run(self.graph)
        self._passing = MessagePassing(
            self._run, soft=kind == "sum", damping=LBP(damping=damping).damping, keeps_both=True
        )
        self._incoming: Floats = np.zeros((len(self._run.packed.scope), self._run.graph.variables.most_states))
        if start is not None:
            self._passing.take_over(start._passing)
            self._incoming = self._passing.incoming()
        self.history: list[Floats] = [self._beliefs()]
        self.residuals: list[float] = []

    @property
    def beliefs(self) -> Floats:
        """``(*graph.shape, K)`` after the last iteration."""
        return self.history[-1]

    def __getitem__(self, variable: Any) -> Floats:
        index = self.graph.variables.index(variable)
        return self.beliefs.reshape(self.graph.n_variables, -1)[index, : self.graph.variables.cardinalities[index]]

    def step(self) -> float:
        """Update every message once in each direction, and return the residual."""
        self._passing.iterate()
        self._incoming = self._passing.incoming()
        self.history.append(self._beliefs())
        self.residuals.append(float(np.abs(self.history[-1] - self.history[-2]).max()))
        return self.residuals[-1]

    def run(self, max_iter: int = 100, tol: float = 1e-6) -> "Messages":
        """Step until the beliefs settle.

        Args:
            max_iter: The most iterations.
            tol: Stop at a residual below this.

        Returns:
            This object.
        """
        any(self.step() < tol for _ in range(max_iter))
        return self

    def to_variable(self, variable: Any, group: str, factor: int | None = None) -> Floats:
        """The message from a factor to one of its variables.

        Args:
            variable: Its name or index.
            group: The name of a group of `Table`, `Potts` or `TruncatedDistance` factors.
            factor: Its row in the group. Needed only if the variable is in several.
        """
        index = self.graph.variables.index(variable)
        return softmin(self._incoming[self._end(index, group, factor), : self.graph.variables.cardinalities[index]])

    def to_factor(self, variable: Any, group: str, factor: int | None = None) -> Floats:
        """The message from a variable to one of its factors: the product of all else that it hears.

        Args:
            variable: As in `to_variable`.
            group: As in `to_variable`.
            factor: As in `to_variable`.
        """
        index, packed = self.graph.variables.index(variable), self._run.packed
        others = np.setdiff1d(np.flatnonzero(packed.scope == index), self._end(index, group, factor))
        own = packed.unary[packed.first_state[index] : packed.first_state[index + 1]]
        return softmin(own + self._incoming[others, : len(own)].clip(max=HUGE).sum(axis=0))

    def _end(self, variable: int, name: str, factor: int | None) -> int:
        first = 0
        for other, group in joining_groups(self._run.graph.groups):
            if other == name:
                rows, columns = np.nonzero(group.scopes == variable)
                chosen = np.arange(len(rows)) if factor is None else np.flatnonzero(rows == factor)
                if len(chosen) != 1:
                    raise ValueError(
                        f"In {name!r}, the variable is in the factors {rows.tolist()}. Choose with factor=."
                    )
                return first + int(rows[chosen[0]] * group.arity + columns[chosen[0]])
            first += group.scopes.size
        raise ValueError(f"{name!r} is no group of tables or distances over several variables.")

    def _beliefs(self) -> Floats:
        packed = self._run.packed
        costs = self._run.graph.variables.by_state(packed.unary, np.inf).copy()
        np.add.at(costs, packed.scope, self._incoming.clip(max=HUGE))
        return self._run.shown_rows(softmin(costs))
