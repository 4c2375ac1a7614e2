"""Run several solvers on one graph."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from graphmodels.display import html_table
from graphmodels.errors import NotApplicableError
from graphmodels.inference.driver import as_graph, solve, solver_name
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.results import Solution

_COLUMNS = ("solver", "energy", "lower bound", "seconds", "iterations", "status")


class Comparison(Mapping[str, Solution]):
    """What `compare` returns: solutions by solver. It prints as a table.

    Args:
        solutions: The solution of each solver.
        skipped: Why each solver that does not apply was left out. Kept as an attribute.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.compare(graph, ["icm", "trws"]).best.solver
        'trws'
    """

    def __init__(self, solutions: dict[str, Solution], skipped: dict[str, str]) -> None:
        self._solutions, self.skipped = solutions, skipped

    def __getitem__(self, name: str) -> Solution:
        return self._solutions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._solutions)

    def __len__(self) -> int:
        return len(self._solutions)

    @property
    def best(self) -> Solution:
        """The solution of least energy."""
        return min(self.values(), key=lambda solution: solution.energy)

    def plot(self, ax: Any = None) -> Any:
        """Draw each solver's energy, and its bound if it has one, against time.

        Args:
            ax: The matplotlib axes to draw on. By default, new ones.

        Returns:
            The axes.
        """
        from graphmodels.plot import history

        return history(self, ax=ax)

    def __repr__(self) -> str:
        rows = [_COLUMNS, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        return html_table("Comparison", _COLUMNS, self._rows())

    def _rows(self) -> list[tuple[str, ...]]:
        rows = []
        for name, found in self.items():
            bound = f"{found.lower_bound:.8g}" if found.lower_bound > -float("inf") else ""
            status = "optimal" if found.exact else "converged" if found.converged else "stopped"
            rows.append((name, f"{found.energy:.8g}", bound, f"{found.seconds:.3g}", str(found.iterations), status))
        return [*rows, *((name, "", "", "", "", reason) for name, reason in self.skipped.items())]


def compare(
    graph: Any,
    solvers: Iterable[SolverLike] | Mapping[str, SolverLike] = ("icm", "lbp", "trws", "expansion"),
    **options: Any,
) -> Comparison:
    """Solve one graph with each solver, after a brief warm-up so that compiling is not timed.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        solvers: Names or solvers, or ``{label: solver}``.
        **options: As for `solve`. A ``time_limit`` applies to each solver, and a tenth of it to the warm-up.

    Returns:
        The solutions by solver. Solvers that do not apply are listed as skipped.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> {name: found.energy for name, found in gm.compare(graph, ["icm", "trws"]).items()}
        {'icm': 2.0, 'trws': 1.0}
    """
    graph, solutions, skipped = as_graph(graph), {}, {}
    if not isinstance(solvers, Mapping):
        solvers = [solvers] if isinstance(solvers, str) else list(solvers)
        names = [solver_name(solver) for solver in solvers]
        solvers = {name if names.count(name) == 1 else str(solver): solver for name, solver in zip(names, solvers)}
    warm_up: dict[str, Any] = options | {"callback": lambda step: True}
    if (options.get("time_limit") or 0) > 0:
        warm_up["time_limit"] /= 10
    for name, solver in solvers.items():
        try:
            solve(graph, solver, **warm_up)
            solutions[name] = solve(graph, solver, **options)
        except NotApplicableError as error:
            skipped[name] = str(error)
    return Comparison(solutions, skipped)
