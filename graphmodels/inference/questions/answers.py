"""Posteriors of a few variables: in one kernel where the part that they need is small, or else by any solver."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints, softmin
from graphmodels.errors import ImpossibleError, TooLargeError
from graphmodels.inference import driver
from graphmodels.inference.common.constraints import NO_LABELLING
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.questions.joint import joint
from graphmodels.inference.questions.relevance import CHECKED, CONNECTED, WHOLE, dependencies_of, needed, needed_graph
from graphmodels.inference.questions.rows import answer_rows
from graphmodels.inference.results import Marginals, Step
from graphmodels.model.expansion import expanded
from graphmodels.model.graph import FactorGraph

_MOST_JOINT_ROWS = 256


def indices_of(graph: FactorGraph, variables: Iterable[Any]) -> Ints:
    """The flat indices of distinct variables."""
    if isinstance(variables, str):
        raise ValueError(f"variables must be a list of names, as in [{variables!r}].")
    indices = [graph.variables.index(variable) for variable in variables]
    if not indices:
        raise ValueError("variables must contain at least one variable.")
    if len(set(indices)) < len(indices):
        twice = next(index for index in indices if indices.count(index) > 1)
        raise ValueError(f"variables names {graph.variables.name(twice)!r} twice.")
    return np.array(indices)


def prefers_exact(solver: SolverLike) -> bool:
    """Whether the solver would answer a small question exactly."""
    return isinstance(solver, str) and solver in ("auto", "exact")


def small_answers(graph: FactorGraph, columns: Ints, rows: Ints, targets: Ints, extent: int) -> tuple[Floats, Floats]:
    """``(R, T, K)`` posteriors and ``(R,)`` values of -log Z. See `answer_rows`."""
    answers, free_energies = np.zeros((len(rows), len(targets), graph.variables.most_states)), np.empty(len(rows))
    tables, done = expanded(graph), 0
    packed, dependencies = tables.packed, dependencies_of(tables)
    while done < len(rows):
        done += answer_rows(
            packed, dependencies, columns, rows[done:], targets, extent, answers[done:], free_energies[done:]
        )
    return answers, free_energies


def _small_answer(graph: FactorGraph, known: Ints, targets: Ints, extent: int) -> tuple[Floats, float] | None:
    columns = (known >= 0).nonzero()[0]
    (answer,), (free_energy,) = small_answers(graph, columns, known[None, columns].copy(), targets, extent)
    if free_energy == math.inf:
        raise ImpossibleError(f"{NO_LABELLING}.")
    return None if math.isnan(free_energy) else (answer, float(free_energy))


def _small_answers_apart(graph: FactorGraph, known: Ints, targets: Ints, extent: int) -> tuple[Floats, float] | None:
    """Targets that are too costly together may each need little."""
    if (together := _small_answer(graph, known, targets, extent)) or len(targets) == 1:
        return together
    rows = []
    for target in targets:
        if not (alone := _small_answer(graph, known, np.array([target]), extent)):
            return None
        rows.append(alone[0])
    return np.vstack(rows), alone[1] if alone else math.nan


def separate_posteriors(graph: FactorGraph, known: Ints, targets: Ints, solver: SolverLike) -> Floats:
    """``(T, K)``."""
    if prefers_exact(solver) and (found := _small_answers_apart(graph, known, targets, CHECKED)):
        return found[0]
    if prefers_exact(solver) and len(targets) > 1:
        with contextlib.suppress(TooLargeError):
            return _rows_of(graph, _by_solver(graph, known, targets, "exact", time_limit=None), targets)
        return np.vstack([separate_posteriors(graph, known, target[None], solver) for target in targets])
    return _rows_of(graph, _by_solver(graph, known, targets, solver), targets)


def joint_posterior(graph: FactorGraph, known: Ints, targets: Ints, solver: SolverLike) -> Floats:
    """With an axis for each unobserved target. A small one is a table of evidence, with a row for each combination."""
    shape = graph.variables.cardinalities[targets].tolist()
    if len(targets) == 1:
        return separate_posteriors(graph, known, targets, solver)[0, : shape[0]]
    if prefers_exact(solver) and math.prod(shape[:-1]) <= _MOST_JOINT_ROWS:
        observed, combinations = np.flatnonzero(known >= 0), np.indices(shape[:-1]).reshape(len(shape) - 1, -1).T
        rows = np.hstack([np.tile(known[observed], (len(combinations), 1)), combinations]).astype(np.int32, order="C")
        answers, free_energies = small_answers(graph, np.append(observed, targets[:-1]), rows, targets[-1:], WHOLE)
        if free_energies.min() == math.inf:
            raise ImpossibleError(f"{NO_LABELLING}.")
        if not np.isnan(free_energies).any():
            return (softmin(free_energies)[:, None] * answers[:, 0, : shape[-1]]).reshape(shape)
    return joint(graph, map(graph.variables.name, targets.tolist()), solver, evidence=known)


def marginals_of(graph: FactorGraph, known: Ints, targets: Ints, solver: SolverLike, **options: Any) -> Marginals:
    """`marginals`, with NaN for all variables but the targets."""
    began = time.perf_counter()
    probabilities = np.full((graph.n_variables, graph.variables.most_states), np.nan)
    shown = probabilities.reshape(*graph.shape, -1)
    is_quiet = prefers_exact(solver) and not options["callback"]
    if is_quiet and (found := _small_answers_apart(graph, known, targets, WHOLE)):
        probabilities[targets], seconds = found[0], time.perf_counter() - began
        return Marginals(
            probabilities=shown,
            log_z=-found[1],
            log_z_kind="exact",
            factors={},
            solver="auto: exact" if solver == "auto" else "exact",
            converged=True,
            iterations=1,
            seconds=seconds,
            history=(Step(1, seconds, math.inf, -math.inf),),
            variables=graph.variables,
        )
    result = _by_solver(graph, known, targets, solver, **options)
    probabilities[targets] = _rows_of(graph, result, targets)
    return dataclasses.replace(result, probabilities=shown)


def _rows_of(graph: FactorGraph, result: Marginals, targets: Ints) -> Floats:
    return result.probabilities.reshape(graph.n_variables, -1)[targets]


def _by_solver(graph: FactorGraph, known: Ints, targets: Ints, solver: SolverLike, **options: Any) -> Marginals:
    """The parts that the evidence cuts off are solved too, for log Z, unless they are most of the work."""

    def solve(extent: int) -> Marginals:
        result = driver.marginals(needed_graph(graph, known, targets, extent), solver, **options)
        return result if extent == WHOLE else dataclasses.replace(result, log_z=math.nan, log_z_kind="unavailable")

    if graph.is_structured:
        return solve(WHOLE)
    size = {extent: len(needed(graph, known, targets, extent)[0]) for extent in (CONNECTED, CHECKED, WHOLE)}
    wanted = WHOLE if size[WHOLE] <= 2 * size[CHECKED] else CHECKED
    try:
        return solve(wanted)
    except TooLargeError:
        if size[wanted] == size[CONNECTED]:
            raise
    return solve(CONNECTED)
