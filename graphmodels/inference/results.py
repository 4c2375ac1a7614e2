"""What solvers return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.display import html_table
from graphmodels.model.variables import Variables

LogZKind = Literal["exact", "lower bound", "estimate", "unavailable"]


class Step(NamedTuple):
    """The state of a run after one iteration.

    Attributes:
        iteration: Counted from 1.
        seconds: The time since the call began.
        energy: The lowest so far; +inf in a run that gives marginals or samples.
        lower_bound: The highest so far, or -inf.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph).history[-1].energy
        1.0
    """

    iteration: int
    seconds: float
    energy: float
    lower_bound: float


@dataclass(frozen=True, eq=False, kw_only=True)
class _Result:
    solver: str
    converged: bool
    iterations: int
    seconds: float
    history: tuple[Step, ...] = field(repr=False)
    variables: Variables = field(repr=False)

    def _repr_html_(self) -> str:
        facts = self._facts() | {
            "converged": self.converged,
            "iterations": self.iterations,
            "seconds": f"{self.seconds:.3g}",
        }
        view = html_table(f"{type(self).__name__} from {self.solver}", list(facts), [list(facts.values())])
        names = self._shown_names()
        if names is None or isinstance(self, Samples):
            return view
        return view + html_table("", (), ((name, self._answer(name)) for name in names), len(names))

    def _shown_names(self) -> Sequence[Any] | None:
        return self.variables.names

    def _facts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _answer(self, variable: Any) -> str:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(_Result):
    """The best labelling that a solver found.

    Attributes:
        labels: State indices, in the graph's shape.
        energy: The energy of those labels, recomputed in float64.
        lower_bound: No labelling has a lower energy than this. -inf if the solver gives no bound.
        exact: Whether the labels are proved optimal.
        solver: The solver's name; for ``auto``, followed by the stages that ran.
        converged: False when a limit on iterations, work or time, or the callback, stopped the solver.
        history: One `Step` for each iteration.
        iterations: How many iterations ran.
        seconds: How long the call took.
        variables: The graph's variables, which give the names.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph).assignment
        {0: 0, 1: 0}
    """

    labels: Ints = field(repr=False)
    energy: float
    lower_bound: float
    exact: bool

    @property
    def assignment(self) -> dict[Any, Any]:
        """The labels as ``{variable: state}``."""
        return self.variables.assignment(self.labels)

    def __getitem__(self, variable: Any) -> Any:
        index = self.variables.index(variable)
        return self.variables.state_names(index)[self.labels.flat[index]]

    def _facts(self) -> dict[str, Any]:
        return {"energy": self.energy, "lower bound": self.lower_bound, "proved optimal": self.exact}

    def _answer(self, variable: Any) -> str:
        return str(self[variable])


@dataclass(frozen=True, eq=False, kw_only=True)
class Marginals(_Result):
    """Each variable's distribution. ``result[variable]`` is one of them, in the order of its states.

    Attributes:
        probabilities: ``(*graph.shape, K)``, with zeros for states that a variable lacks.
        log_z: The natural log of the sum of ``exp(-energy)`` over all labellings, evidence applied.
        log_z_kind: "exact", "lower bound", "estimate", or "unavailable" when ``log_z`` is NaN.
        factors: If asked for, ``{group: (F, K1, K2, ...)}``: the distribution over each factor's scope.
        solver: The solver's name.
        converged: False when a limit or the callback stopped the solver.
        iterations: How many iterations ran.
        seconds: How long the call took.
        history: One `Step` for each iteration.
        variables: The graph's variables, which give the names.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> found = gm.marginals(graph)
        >>> found.probabilities.shape, round(found.log_z, 3), found.log_z_kind
        ((2, 2), -0.588, 'exact')
    """

    probabilities: Floats = field(repr=False)
    log_z: float
    log_z_kind: LogZKind
    factors: Mapping[str, Floats] = field(repr=False)

    @property
    def exact(self) -> bool:
        """Whether the probabilities and log Z are exact."""
        return self.log_z_kind == "exact"

    @property
    def labels(self) -> Ints:
        """Each variable's most probable state; -1 if it was not asked about."""
        return self.probabilities.argmax(axis=-1) - np.isnan(self.probabilities[..., 0])

    def __getitem__(self, variable: Any) -> Floats:
        index = self.variables.index(variable)
        rows = self.probabilities.reshape(len(self.variables), -1)
        if np.isnan(rows[index, 0]):
            raise ValueError(f"{variable!r} is not among the variables that were asked about.")
        return rows[index, : self.variables.cardinalities[index]]

    def distribution(self, variable: Any) -> dict[Any, float]:
        """The distribution of ``variable``, a name or an index, as ``{state: probability}``.

        Args:
            variable: A name, a flat index or a coordinate tuple.
        """
        return dict(zip(self.variables.state_names(self.variables.index(variable)), self[variable].tolist()))

    def _shown_names(self) -> Sequence[Any] | None:
        return self.variables.names and [name for name, label in zip(self.variables.names, self.labels) if label >= 0]

    def _facts(self) -> dict[str, Any]:
        return {f"log Z ({self.log_z_kind})": self.log_z}

    def _answer(self, variable: Any) -> str:
        likeliest = sorted(self.distribution(variable).items(), key=lambda item: -item[1])[:8]
        return ", ".join(f"{state}: {probability:.3f}" for state, probability in likeliest)


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples(_Result):
    """Labellings drawn from the model.

    Attributes:
        labels: ``(n, *graph.shape)`` state indices.
        chain: ``(n,)`` which chain drew each.
        r_hat: The worst split R-hat over all states of all variables. Near 1 when the chains agree;
            ``converged`` means below 1.1. Infinite when they are known to be trapped.
            Exact samples are independent, and have 1.
        solver: The solver's name.
        converged: False when a limit or the callback stopped the solver.
        iterations: How many iterations ran.
        seconds: How long the call took.
        history: One `Step` for each iteration.
        variables: The graph's variables, which give the names.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> drawn = gm.sample(graph, 100)
        >>> drawn.labels.shape, drawn.r_hat
        ((100, 2), 1.0)
    """

    labels: Ints = field(repr=False)
    chain: Ints = field(repr=False)
    r_hat: float

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, variable: Any) -> Ints:
        return self.labels.reshape(len(self), -1)[:, self.variables.index(variable)]

    def _facts(self) -> dict[str, Any]:
        return {"samples": len(self), "R-hat": self.r_hat}
