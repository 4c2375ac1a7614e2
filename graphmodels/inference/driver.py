"""`solve`, `marginals` and `sample`: hand a graph to a solver, and report truthfully what came back."""

import dataclasses
import importlib
import math
import time
from collections.abc import Iterable
from typing import Any, Literal, overload

import numpy as np

from graphmodels.arrays import Ints, check_counts
from graphmodels.errors import NotApplicableError
from graphmodels.inference.common.renumbering import Renumbered, renumbered
from graphmodels.inference.protocol import MarginalMapSolver, MarginalSolver, Minimiser, Sampler, Solver, SolverLike
from graphmodels.inference.results import Marginals, Samples, Solution
from graphmodels.inference.run import Callback, Run, as_labelling
from graphmodels.model.graph import FactorGraph, Labelling
from graphmodels.model.structured import Structured

SOLVERS = {
    "auto": "auto.solver.Auto",
    "exact": "exact.solver.Exact",
    "pgmpy": "exact.pgmpy_solver.Pgmpy",
    "icm": "local.icm.ICM",
    "annealing": "local.annealing.Annealing",
    "lbp": "messages.lbp.LBP",
    "trws": "messages.trws.TRWS",
    "expansion": "cuts.moves.Expansion",
    "swap": "cuts.moves.Swap",
    "gibbs": "local.gibbs.Gibbs",
    "mean_field": "messages.mean_field.MeanField",
    "tensor_bp": "tensors.solver.TensorBP",
    "hmm2d": "raster.solver.HMM2D",
}
_INDIFFERENT_TO_NUMBERING = tuple(
    f"graphmodels.inference.{family}." for family in ("auto", "cuts", "local", "messages")
)
_TASKS = {
    "minimise": ("find a best labelling", "'auto' or 'trws'"),
    "marginalise": ("give marginals", "'auto', 'exact', 'lbp', 'gibbs' or 'mean_field'"),
    "draw": ("draw samples", "'auto', 'exact' or 'gibbs'"),
    "maximise_marginal": ("sum some variables out and maximise over the rest", "'exact'"),
}


def solve(
    graph: Any,
    solver: SolverLike = "auto",
    *,
    evidence: Labelling | None = None,
    init: Labelling | Solution | None = None,
    seed: int | None = 0,
    time_limit: float | None = None,
    callback: Callback | None = None,
) -> Solution:
    """Find a labelling of least energy.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        solver: A name, or a solver with its settings, such as ``TRWS(max_iter=50)``.
        evidence: ``{variable: state}``, or a labelling with -1 where nothing is observed.
        init: Labels or a `Solution` to start from. The result is never worse than they are.
        seed: The same seed gives the same result, on any number of threads.
        time_limit: Seconds, checked between iterations.
        callback: Called with a `Step` after each iteration. Returning True stops the run.

    Returns:
        The best labelling found, with its energy and any lower bound.

    Raises:
        NotApplicableError: If the solver cannot handle this graph or task.
        ImpossibleError: If every labelling is found to be forbidden.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> best = gm.solve(graph)
        >>> best.labels.tolist(), best.energy, best.exact
        ([0, 0], 1.0, True)
    """
    solver = get_solver(solver, "minimise")
    graph, began = as_graph(graph, evidence), time.perf_counter()
    if moved := _renumbered_for(solver, graph):
        left = _left_of(time_limit, began)
        best = solve(
            moved.graph, solver, init=_moved(init, graph, moved), seed=seed, time_limit=left, callback=callback
        )
        labels, seconds = best.labels[moved.new].reshape(graph.shape), time.perf_counter() - began
        return dataclasses.replace(best, labels=labels, seconds=seconds, variables=graph.variables)
    run = Run(graph, init=init, seed=seed, time_limit=time_limit, callback=callback, minimising=True)
    if run.init is not None:
        allowed = run.feasible_near(run.init, briefly=True)
        if run.graph.packed.energy(allowed) < math.inf:
            run.offer(allowed)
    converged = solver.minimise(run)
    if not run.searched:
        run.find_allowed()
    run.end_iteration()
    return Solution(
        labels=run.start[: graph.n_variables].astype(np.int64).reshape(graph.shape),
        energy=run.energy,
        lower_bound=run.energy if run.proved else min(run.lower_bound, run.energy),
        exact=run.proved,
        **_report(run, solver, run.proved or (bool(converged) and run.energy < math.inf)),
    )


def marginals(
    graph: Any,
    solver: SolverLike = "auto",
    *,
    variables: Iterable[Any] | None = None,
    evidence: Labelling | None = None,
    init: Labelling | Solution | None = None,
    seed: int | None = 0,
    time_limit: float | None = None,
    callback: Callback | None = None,
    factors: bool = False,
) -> Marginals:
    """Find each variable's distribution, and the log of the partition function Z.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        solver: A name, or a solver with its settings.
        variables: If given, only what these need is worked out, and the other variables' rows are NaN.
        evidence: ``{variable: state}``, or a labelling with -1 where nothing is observed.
        init: Labels to start from, in the graph's shape or as ``{variable: state}``.
        seed: The same seed gives the same result, on any number of threads.
        time_limit: Seconds, checked between iterations.
        callback: Called with a `Step` after each iteration. Returning True stops the run.
        factors: Also find the distribution over each factor's variables, unless it is `Structured`.

    Returns:
        The ``(*graph.shape, K)`` probabilities, and log Z.

    Raises:
        NotApplicableError: If the solver cannot handle this graph or task.
        ImpossibleError: If every labelling is found to be forbidden.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.marginals(graph)[0].round(2)
        array([0.75, 0.25])
    """
    options: Any = {"init": init, "seed": seed, "time_limit": time_limit, "callback": callback}
    if variables is not None:
        from graphmodels.inference.questions.answers import indices_of, marginals_of

        if factors:
            raise ValueError("factors=True needs the whole graph, so leave out variables=.")
        graph, known = as_graph(graph).split_evidence(evidence)
        return marginals_of(graph, known, indices_of(graph, variables), solver, **options)
    solver, graph, began = get_solver(solver, "marginalise"), as_graph(graph, evidence), time.perf_counter()
    if moved := _renumbered_for(solver, graph):
        options |= {"init": _moved(init, graph, moved), "time_limit": _left_of(time_limit, began)}
        found = marginals(moved.graph, solver, factors=factors, **options)
        return dataclasses.replace(
            found,
            probabilities=found.probabilities.take(moved.new, axis=0).reshape(*graph.shape, -1),
            factors={name: moved.factors_as_before(name, each) for name, each in found.factors.items()},
            seconds=time.perf_counter() - began,
            variables=graph.variables,
        )
    run = Run(graph, wants_factors=factors, reports_energy=False, **options)
    beliefs = solver.marginalise(run)
    run.end_iteration()
    tables = {name: table for name, table in (beliefs.factors or {}).items() if name in graph.groups}
    for name, group in graph.groups.items() if factors else ():
        if isinstance(group, Structured):
            continue
        if group.arity == 0:
            tables[name] = np.ones(len(group))
        elif group.arity == 1:
            tables[name] = beliefs.probabilities[group.scopes[:, 0], : group.lookup.shape[0]]
        elif name not in tables:
            raise NotApplicableError(f"{solver_name(solver)} gives no factor marginals. Use 'exact' or 'lbp'.")
    return Marginals(
        probabilities=run.shown_rows(beliefs.probabilities),
        log_z=float(beliefs.log_z),
        log_z_kind=beliefs.log_z_kind,
        factors=tables,
        **_report(run, solver, beliefs.converged),
    )


def sample(
    graph: Any,
    n: int = 1000,
    solver: SolverLike = "auto",
    *,
    evidence: Labelling | None = None,
    init: Labelling | Solution | None = None,
    seed: int | None = 0,
    time_limit: float | None = None,
    callback: Callback | None = None,
) -> Samples:
    """Draw ``n`` labellings in proportion to ``exp(-energy)``; fewer if the time runs out.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        n: The number of samples.
        solver: A name, or a solver with its settings, such as ``Gibbs(chains=8)``.
        evidence: ``{variable: state}``, or a labelling with -1 where nothing is observed.
        init: Labels to start from, in the graph's shape or as ``{variable: state}``.
        seed: The same seed gives the same result, on any number of threads.
        time_limit: Seconds, checked between iterations.
        callback: Called with a `Step` after each iteration. Returning True stops the run.

    Returns:
        The ``(n, *graph.shape)`` labels, with their convergence diagnostic.

    Raises:
        NotApplicableError: If the solver cannot handle this graph or task.
        ImpossibleError: If every labelling is found to be forbidden.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.sample(graph, 3, evidence={0: 1})[0].tolist()
        [1, 1, 1]
    """
    from graphmodels.inference.local.gibbs import MIXED

    check_counts(n=n)
    solver = get_solver(solver, "draw")
    run = Run(
        as_graph(graph, evidence), init=init, seed=seed, time_limit=time_limit, callback=callback, reports_energy=False
    )
    labels, chain, r_hat = solver.draw(run, n)
    run.end_iteration()
    report = _report(run, solver, r_hat < MIXED and len(labels) == n)
    return Samples(
        labels=labels[:, : run.asked.n_variables].reshape(-1, *run.asked.shape), chain=chain, r_hat=r_hat, **report
    )


@overload
def get_solver(solver: SolverLike, method: Literal["minimise"]) -> Minimiser: ...
@overload
def get_solver(solver: SolverLike, method: Literal["marginalise"]) -> MarginalSolver: ...
@overload
def get_solver(solver: SolverLike, method: Literal["draw"]) -> Sampler: ...
@overload
def get_solver(solver: SolverLike, method: Literal["maximise_marginal"]) -> MarginalMapSolver: ...
def get_solver(solver: SolverLike, method: str) -> Solver:
    """The solver that a name, class or instance stands for, once it is known to have ``method``.

    Args:
        solver: A name, a solver's class, or a solver.
        method: "minimise", "marginalise", "draw" or "maximise_marginal".

    Returns:
        The solver. A name or a class gets its default settings.

    Raises:
        ValueError: If the name is unknown.
        NotApplicableError: If the solver lacks the method.

    Examples:
        >>> import graphmodels as gm
        >>> gm.get_solver("icm", "minimise")
        ICM(max_iter=100)
    """
    if method not in _TASKS:
        raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(_TASKS)}.")
    if isinstance(solver, str):
        if solver not in SOLVERS:
            raise ValueError(f"Unknown solver {solver!r}. Choose from {', '.join(SOLVERS)}.")
        module, _, name = SOLVERS[solver].rpartition(".")
        kind: type[Solver] = getattr(importlib.import_module(f"graphmodels.inference.{module}"), name)
        solver = kind()
    elif isinstance(solver, type):
        solver = solver()
    if not hasattr(solver, method):
        task, instead = _TASKS[method]
        raise NotApplicableError(f"{solver_name(solver)} cannot {task}. Use {instead}.")
    return solver


def marginal_solver(solver: SolverLike, otherwise: SolverLike = "auto") -> SolverLike:
    """``solver`` if it gives marginals, and ``otherwise`` if not.

    Args:
        solver: A name, or a solver with its settings.
        otherwise: The solver to fall back on.

    Returns:
        A solver to pass to `marginals`.

    Examples:
        >>> import graphmodels as gm
        >>> gm.marginal_solver("icm", otherwise="lbp")
        'lbp'
    """
    try:
        return get_solver(solver, "marginalise")
    except NotApplicableError:
        return otherwise


def as_graph(model: Any, evidence: Labelling | None = None) -> FactorGraph:
    """A `FactorGraph` or a pgmpy model, as a graph with the evidence applied."""
    if not isinstance(model, FactorGraph):
        if not any(kind.__module__.startswith("pgmpy.") for kind in type(model).__mro__):
            raise TypeError(f"Expected a FactorGraph or a pgmpy model, but got {type(model).__name__}.")
        from graphmodels.interop.pgmpy_models import from_pgmpy

        model = from_pgmpy(model)
    return model if evidence is None else model.condition(evidence)


def _renumbered_for(solver: Solver, graph: FactorGraph) -> Renumbered | None:
    """A solver that is not listed may rely on the graph's shape and numbering."""
    return renumbered(graph) if type(solver).__module__.startswith(_INDIFFERENT_TO_NUMBERING) else None


def _left_of(time_limit: float | None, began: float) -> float | None:
    """A limit that is invalid is passed on, to be refused."""
    return max(time_limit - (time.perf_counter() - began), 0) if time_limit and time_limit > 0 else time_limit


def _moved(init: Labelling | Solution | None, graph: FactorGraph, moved: Renumbered) -> Ints | None:
    return None if init is None else graph.variables.labels(as_labelling(init))[moved.old]


def solver_name(solver: SolverLike) -> str:
    """What to call a solver in results and errors."""
    return solver if isinstance(solver, str) else getattr(solver, "name", type(solver).__name__)


def _report(run: Run, solver: Solver, converged: bool) -> dict[str, Any]:
    return {
        "solver": solver_name(solver) + (f": {', '.join(run.used)}" if run.used else ""),
        "converged": bool(converged),
        "iterations": len(run.history),
        "seconds": run.seconds,
        "history": tuple(run.history),
        "variables": run.asked.variables,
    }
