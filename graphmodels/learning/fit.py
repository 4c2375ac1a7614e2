"""`learn`: minimise a loss over labelled examples."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.graph import FactorGraph, Labelling
from graphmodels.inference.api import as_graph
from graphmodels.inference.run import check_counts
from graphmodels.learning import losses
from graphmodels.learning.adam import Adam
from graphmodels.learning.parameters import Parameters, initial_parameters

_METHODS = {"likelihood": losses.likelihood, "margin": losses.margin}
_Batch = list[tuple[FactorGraph, list[Ints]]]
_Objective = Callable[[Floats, _Batch], tuple[float, Floats]]


def learn(
    graphs: Any,
    labels: Iterable[Labelling],
    *,
    weights: Sequence[str] | None = None,
    tables: Sequence[str] = (),
    method: str = "likelihood",
    solver: Any = "auto",
    l2: float = 1e-3,
    max_iter: int = 100,
    batch_size: int | None = None,
    step: float = 0.1,
    seed: int = 0,
) -> Parameters:
    """Fit group weights and shared tables, starting from the values in the graphs.

    Likelihood on all the examples at once uses L-BFGS. With batches, with a solver that gives no log Z,
    or by margin, Adam takes ``max_iter`` steps and the second half of them are averaged.

    Args:
        graphs: One graph for each example, or one for all. Groups of the same name share parameters.
        labels: For each example, an array with -1 where unlabelled, or ``{variable: state}``.
        weights: The groups whose weights to learn. By default, all that are not in ``tables``.
        tables: The `Table` groups whose shared costs to learn. Forbidden entries stay forbidden.
        method: "likelihood" needs a solver that gives factor marginals. "margin", a structured SVM with
            the Hamming loss, takes any solver.
        solver: As in `solve` and `marginals`.
        l2: Times half the squared distance from the starting values, added to the sum of the losses.
        max_iter: The most steps.
        batch_size: The examples in each step. By default, all.
        step: Adam's first step size.
        seed: For the batches and the solver.
    """
    if method not in _METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(_METHODS)}.")
    check_counts(max_iter=max_iter, batch_size=1 if batch_size is None else batch_size)
    data = _examples(graphs, list(labels))
    if weights is None:
        weights = list(dict.fromkeys(name for graph, _ in data for name in graph.groups if name not in tables))
    start = initial_parameters([graph for graph, _ in data], list(weights), list(tables))
    origin, rng = start.vector(), np.random.default_rng(seed)
    n_labelled = max(1, sum(int((each >= 0).sum()) for _, examples in data for each in examples))

    def objective(vector: Floats, batch: _Batch) -> tuple[float, Floats]:
        parameters, solver_seed = start.from_vector(vector), int(rng.integers(1 << 62))
        values, gradients = zip(*(_METHODS[method](parameters, *item, solver, solver_seed) for item in batch))
        share = sum(len(examples) for _, examples in batch) / sum(len(examples) for _, examples in data)
        value = sum(values) / share + l2 / 2 * np.sum((vector - origin) ** 2)
        return value / n_labelled, (sum(gradients) / share + l2 * (vector - origin)) / n_labelled

    if method == "likelihood" and batch_size is None and not math.isnan(objective(origin, data[:1])[0]):
        vector, history, converged = _quasi_newton(objective, origin, data, max_iter)
    else:
        vector, history = _stochastic(objective, origin, _batches(data, batch_size, max_iter, rng), step)
        converged = False
    return dataclasses.replace(start.from_vector(vector), losses=tuple(history), converged=converged)


def _examples(graphs: Any, labels: list[Labelling]) -> _Batch:
    """Each graph with its flat labellings."""
    several = isinstance(graphs, list | tuple)
    if not labels or (several and len(graphs) != len(labels)):
        raise ValueError(f"Expected at least one labelling, and one for each graph, but got {len(labels)}.")
    data = (
        [(as_graph(graph), [each]) for graph, each in zip(graphs, labels)] if several else [(as_graph(graphs), labels)]
    )
    flat = [(graph, [graph.variables.labels(each, partial=True) for each in examples]) for graph, examples in data]
    for place, (graph, each) in enumerate((graph, each) for graph, examples in flat for each in examples):
        if each.min() >= 0 and graph.packed.energy(each) == math.inf:
            raise ValueError(f"Example {place} breaks a hard constraint, so no parameters can explain it.")
    return flat


def _batches(data: _Batch, size: int | None, count: int, rng: np.random.Generator) -> list[_Batch]:
    if size is None:
        return [data] * count
    singles = [(graph, [each]) for graph, examples in data for each in examples]
    order = np.concatenate([rng.permutation(len(singles)) for _ in range(math.ceil(size * count / len(singles)))])
    return [[singles[index] for index in order[at : at + size]] for at in range(0, size * count, size)]


def _quasi_newton(objective: _Objective, origin: Floats, data: _Batch, max_iter: int) -> tuple[Floats, list, bool]:
    from scipy.optimize import minimize

    history: list[float] = []
    found = minimize(
        objective,
        origin,
        args=(data,),
        jac=True,
        method="L-BFGS-B",
        callback=lambda intermediate_result: history.append(float(intermediate_result.fun)),
        options={"maxiter": max_iter, "gtol": 1e-6},
    )
    return found.x, history, bool(found.success)


def _stochastic(objective: _Objective, origin: Floats, batches: list[_Batch], step: float) -> tuple[Floats, list]:
    vector, history, visited = origin.copy(), [], []
    optimiser = Adam(vector)
    for done, batch in enumerate(batches):
        value, gradient = objective(vector, batch)
        optimiser.step(gradient, step * (1 - done / len(batches)))
        history.append(float(value))
        visited.append(vector.copy())
    return np.mean(visited[len(visited) // 2 :], axis=0), history
