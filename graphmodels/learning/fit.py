"""`learn`: minimise a loss over labelled examples."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints, check_counts
from graphmodels.errors import NotApplicableError
from graphmodels.inference.driver import as_graph
from graphmodels.inference.protocol import SolverLike
from graphmodels.learning import losses
from graphmodels.learning.optimisers import Loss, averaged_adam, quasi_newton, quasi_newton_past_saddles
from graphmodels.learning.parameters import Parameters, initial_parameters
from graphmodels.learning.units import energy_unit, parameter_units
from graphmodels.model.graph import FactorGraph, Labelling
from graphmodels.model.labelled import is_frame

_METHODS = {"likelihood": losses.likelihood, "margin": losses.margin}
_Batch = list[tuple[FactorGraph, list[Ints]]]
_SATURATED = 3.0  # in units: past this, a start may be too far out for the optimiser to come back
_JITTER = 0.1


def learn(
    graphs: Any,
    labels: Iterable[Labelling],
    *,
    weights: Sequence[str] | None = None,
    tables: Sequence[str] = (),
    method: str = "likelihood",
    solver: SolverLike = "auto",
    l2: float = 1e-3,
    max_iter: int = 100,
    batch_size: int | None = None,
    step: float = 0.1,
    seed: int = 0,
) -> Parameters:
    """Fit group weights and shared tables, starting from the values in the graphs.

    Likelihood on all the examples at once uses L-BFGS. With batches, with a solver that gives no log Z,
    or by margin, Adam takes ``max_iter`` steps and the second half of them are averaged.

    Each parameter is measured in its own unit, the change that moves a typical factor's costs by 1, so the
    units of the costs do not matter. With unlabelled variables, a random step breaks ties between states.

    Args:
        graphs: One graph for each example, or one for all. Groups of the same name share parameters.
        labels: For each example, an array with -1 where unlabelled, or ``{variable: state}``; or a
            DataFrame with a row for each.
        weights: The groups whose weights to learn. By default, all that are not in ``tables``.
        tables: The `Table` groups whose shared costs to learn. Forbidden entries stay forbidden.
        method: "likelihood" needs a solver that gives factor marginals. "margin", a structured SVM with
            the Hamming loss, takes any solver.
        solver: As in `solve` and `marginals`.
        l2: The strength of the penalty, half the squared distance from the start, on the summed losses. Each
            parameter's distance is in its unit, or relative to its starting value if that is larger.
        max_iter: The most steps.
        batch_size: The examples in each step. By default, all.
        step: Adam's first step size, in those units.
        seed: For the batches, the random steps and the solver.

    Returns:
        The learnt `Parameters`. Their ``apply`` puts them into a graph.

    Raises:
        ValueError: If an example breaks a hard constraint, or a group is unknown.

    References:
        J. Lafferty, A. McCallum and F. Pereira, "Conditional random fields: probabilistic models for segmenting and
            labeling sequence data", ICML, 2001.
        I. Tsochantaridis, T. Joachims, T. Hofmann and Y. Altun, "Large margin methods for structured and
            interdependent output variables", Journal of Machine Learning Research 6, 2005.

    Examples:
        Two variables agree in three examples out of four, so the Potts weight is log 3:

        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], {"smooth": gm.Potts([(0, 1)])})
        >>> learnt = gm.learn(graph, [[0, 0], [1, 1], [0, 0], [0, 1]], solver="exact")
        >>> round(learnt.weights["smooth"], 2)
        1.1
    """
    if method not in _METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(_METHODS)}.")
    check_counts(max_iter=max_iter, batch_size=1 if batch_size is None else batch_size)
    rows: Any = labels
    data = _examples(graphs, [row for _, row in rows.iterrows()] if is_frame(rows) else list(rows))
    if any(graph.is_structured for graph, _ in data):
        raise NotApplicableError("learn takes tables and distances, and no structured factors.")
    if weights is None:
        weights = list(dict.fromkeys(name for graph, _ in data for name in graph.groups if name not in tables))
    start = initial_parameters([graph for graph, _ in data], list(weights), list(tables))
    rng, scale = np.random.default_rng(seed), energy_unit(start, data)
    units = scale * parameter_units(start, data)
    origin = start.vector() / units
    stiffness = l2 / np.maximum(np.abs(origin), 1) ** 2
    n_examples = sum(len(examples) for _, examples in data)
    n_labelled = max(1, sum(int((each >= 0).sum()) for _, examples in data for each in examples))
    has_hidden = any(each.min() < 0 for _, examples in data for each in examples)

    def loss(point: Floats, batch: _Batch = data) -> tuple[float, Floats]:
        """For each labelled variable, and in units."""
        parameters, solver_seed = start.from_vector(point * units), int(rng.integers(1 << 62))
        values, gradients = zip(*(_METHODS[method](parameters, *item, solver, solver_seed) for item in batch))
        share = sum(len(examples) for _, examples in batch) / n_examples
        value = sum(values) / (share * scale) + stiffness @ (point - origin) ** 2 / 2
        gradient = sum(gradients) * units / (share * scale) + stiffness * (point - origin)
        return value / n_labelled, gradient / n_labelled

    point = _unsaturated(origin, loss)
    if method == "likelihood" and batch_size is None and not math.isnan(loss(point, data[:1])[0]):
        found = (
            quasi_newton_past_saddles(loss, point, max_iter, rng) if has_hidden else quasi_newton(loss, point, max_iter)
        )
    else:
        if has_hidden:
            point = point + _JITTER * rng.standard_normal(len(point))
        steps = [functools.partial(loss, batch=batch) for batch in _batches(data, batch_size, max_iter, rng)]
        found = averaged_adam(steps, point, step)
    history = tuple(scale * value for value in found.losses)
    return dataclasses.replace(start.from_vector(found.point * units), losses=history, converged=found.converged)


def _unsaturated(origin: Floats, loss: Loss) -> Floats:
    """Where to start: the given values, with those that are huge and do not fit the examples brought down to 1."""
    huge = np.abs(origin) > _SATURATED
    if not huge.any():
        return origin
    tempered = np.where(huge, np.sign(origin), origin)
    excess = loss(origin)[0] - loss(tempered)[0]
    if math.isnan(excess):  # the solver gives no log Z, so go by the slope halfway
        excess = float(loss((origin + tempered) / 2)[1] @ (origin - tempered))
    return tempered if excess > 0 else origin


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
    singles = [(graph, each) for graph, examples in data for each in examples]
    order = np.concatenate([rng.permutation(len(singles)) for _ in range(math.ceil(size * count / len(singles)))])
    batches = []
    for at in range(0, size * count, size):
        by_graph: dict[FactorGraph, list[Ints]] = {}  # examples of one graph share its inference
        for graph, each in (singles[index] for index in order[at : at + size]):
            by_graph.setdefault(graph, []).append(each)
        batches.append(list(by_graph.items()))
    return batches
