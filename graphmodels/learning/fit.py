"""`learn`: minimise a loss over labelled examples."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from graphmodels.arrays import Floats, Ints, check_counts
from graphmodels.compiled import single_threaded_blas
from graphmodels.inference.driver import as_graph
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.run import asks_to_stop
from graphmodels.learning.gradients import finite
from graphmodels.learning.merging import Examples
from graphmodels.learning.objective import METHODS, Objective
from graphmodels.learning.optimisers import Loss, averaged_adam, quasi_newton, quasi_newton_past_saddles
from graphmodels.learning.parameters import Parameters, initial_parameters
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph, Labelling
from graphmodels.model.groups import Group
from graphmodels.model.labelled import is_frame, is_series
from graphmodels.model.linear import Linear

_SATURATED = 3.0  # in units: past this, a start may be too far out for the optimiser to come back
_JITTER = 0.1


def learn(
    graphs: Any,
    labels: Iterable[Labelling],
    *,
    weights: Sequence[str] | None = None,
    tables: Sequence[str] | None = None,
    coefficients: Sequence[str] | None = None,
    method: str = "likelihood",
    solver: SolverLike = "auto",
    l2: float | None = None,
    max_iter: int = 100,
    batch_size: int | None = None,
    step: float = 0.1,
    seed: int = 0,
    callback: Callable[[Parameters], object] | None = None,
    progress: bool = True,
) -> Parameters:
    """Fit group weights, shared tables and the coefficients of features, starting from the values in the graphs.

    Likelihood on all the examples at once uses L-BFGS. With batches, with a solver that gives no log Z,
    or by margin, Adam takes ``max_iter`` steps and the second half of them are averaged.

    Each parameter is measured in its own unit, the change that moves a typical factor's costs by 1, so the
    units of the costs do not matter. With unlabelled variables, a random step breaks ties between states.

    Args:
        graphs: One graph for each example, of any shapes, or one for all. Groups of one name share parameters.
        labels: For each example, an array with -1 where unlabelled, or ``{variable: state}``; or a
            DataFrame with a row for each.
        weights: The groups whose weights to learn. By default, all that have nothing else learnt.
        tables: The `Table` groups whose shared costs to learn. Forbidden entries stay forbidden. By default, those
            whose finite costs are all zero, unless they are in ``weights``.
        coefficients: The `Linear` groups whose coefficients to learn. By default, all that are not in ``weights``.
        method: "likelihood" needs a solver that gives factor marginals. "margin", a structured SVM with
            the Hamming loss, takes any solver.
        solver: As in `solve` and `marginals`.
        l2: The strength of the penalty, half the squared distance from the start, on the summed losses. Each
            parameter's distance is in its unit, or relative to its starting value if that is larger.
            By default it is 1 for coefficients, which are many, and 0.001 for the rest.
        max_iter: The most steps.
        batch_size: The examples in each step. By default, all.
        step: Adam's first step size, in those units.
        seed: For the batches, the random steps and the solver.
        callback: Called with the `Parameters` after each step. Returning True stops the learning.
        progress: Whether a run of over two seconds shows a bar, in a terminal or a notebook.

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
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    check_counts(max_iter=max_iter, batch_size=1 if batch_size is None else batch_size)
    if not step > 0:
        raise ValueError(f"step must be positive, not {step}.")
    rows: Any = labels
    data = _examples(graphs, [row for _, row in rows.iterrows()] if is_frame(rows) else list(rows))
    start = _chosen_parameters([graph for graph, _ in data], weights, tables, coefficients)
    data = [(_conformed(graph, start), examples) for graph, examples in data]
    objective = Objective(start, data, method, solver, l2, seed)
    history: list[float] = []

    def parameters_at(point: Floats) -> Parameters:
        return dataclasses.replace(objective.parameters(point), losses=tuple(history))

    def watch(point: Floats, loss: float) -> bool:
        history.append(objective.scale * loss)
        bar.set_postfix(loss=history[-1], refresh=False)
        bar.update()
        return callback is not None and asks_to_stop(callback(parameters_at(point)))

    point, rng = _unsaturated(objective.origin, objective.loss), objective.rng
    bar = tqdm(desc="learning", total=max_iter, delay=2, leave=False, disable=None if progress else True)
    with bar, single_threaded_blas():
        if method == "likelihood" and batch_size is None and objective.has_value(point):
            point = objective.precondition(point)
            if objective.has_hidden:
                found = quasi_newton_past_saddles(objective.loss, point, max_iter, watch, rng)
            else:
                found = quasi_newton(objective.loss, point, max_iter, watch)
        else:
            if objective.has_hidden:
                point = point + _JITTER * rng.standard_normal(len(point))
            batches: Sequence[Examples | None]
            batches = _batches(data, batch_size, max_iter, rng) if batch_size else [None] * max_iter
            found = averaged_adam(
                [functools.partial(objective.loss, batch=each) for each in batches], point, step, watch
            )
    history[:] = (objective.scale * value for value in found.losses)
    return dataclasses.replace(parameters_at(found.point), converged=found.converged)


def _chosen_parameters(
    graphs: list[FactorGraph],
    weights: Sequence[str] | None,
    tables: Sequence[str] | None,
    coefficients: Sequence[str] | None,
) -> Parameters:
    if any(isinstance(names, str) for names in (weights, tables, coefficients)):
        raise ValueError("weights=, tables= and coefficients= take lists of the groups' names.")
    groups = {name: group for graph in graphs for name, group in graph.groups.items()}
    if tables is None:
        tables = [name for name, group in groups.items() if _is_blank(group) and name not in (weights or ())]
    if coefficients is None:
        coefficients = [name for name, group in groups.items() if isinstance(group, Linear)]
        coefficients = [name for name in coefficients if name not in (weights or ())]
    if weights is None:
        weights = [name for name in groups if name not in tables and name not in coefficients]
    return initial_parameters(graphs, weights, tables, coefficients)


def _is_blank(group: Group) -> bool:
    """Whether it is a shared table that allows only costs of zero, so that its weight would change nothing."""
    return isinstance(group, Table) and group.shared and not finite(group.costs).any()


def _conformed(graph: FactorGraph, start: Parameters) -> FactorGraph:
    """The graph with its features in the order of the coefficients. Raises if it has other features."""
    for name, values in start.coefficients.items():
        if name in graph.groups:
            group: Any = graph.groups[name]
            if isinstance(group, Linear) and len(group.coefficients) != len(values):
                counts = f"{len(values)} features in one example and {len(group.coefficients)} in another"
                raise ValueError(f"Group {name!r} has {counts}.")
            if not isinstance(group, Linear) or group.feature_names != start.feature_names.get(name):
                return start.apply(graph)
    return graph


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


def _examples(graphs: Any, labels: list[Labelling]) -> Examples:
    """Each graph with its flat labellings."""
    several = isinstance(graphs, list | tuple)
    if not labels or (several and len(graphs) != len(labels)):
        raise ValueError(f"Expected at least one labelling, and one for each graph, but got {len(labels)}.")
    data = (
        [(as_graph(graph), [each]) for graph, each in zip(graphs, labels)] if several else [(as_graph(graphs), labels)]
    )
    places = itertools.count()
    return [(graph, [_flat(graph, each, next(places)) for each in examples]) for graph, examples in data]


def _flat(graph: FactorGraph, labels: Labelling, place: int) -> Ints:
    try:
        return graph.variables.labels(labels, partial=True)
    except ValueError as error:
        advice = " A Series goes by its index; to go by position, pass .to_numpy()." * is_series(labels)
        raise ValueError(f"Example {place}: {error}{advice}") from None


def _batches(data: Examples, size: int, count: int, rng: np.random.Generator) -> list[Examples]:
    singles = [(graph, each) for graph, examples in data for each in examples]
    order = np.concatenate([rng.permutation(len(singles)) for _ in range(math.ceil(size * count / len(singles)))])
    batches = []
    for at in range(0, size * count, size):
        by_graph: dict[FactorGraph, list[Ints]] = {}  # examples of one graph share its inference
        for graph, each in (singles[index] for index in order[at : at + size]):
            by_graph.setdefault(graph, []).append(each)
        batches.append(list(by_graph.items()))
    return batches
