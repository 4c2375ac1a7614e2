"""Questions about a few variables together."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphmodels.arrays import Ints
from graphmodels.errors import ImpossibleError, NotApplicableError, TooLargeError
from graphmodels.inference.driver import as_graph, get_solver, marginals, solver_name
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.questions.relevance import CHECKED, needed_graph
from graphmodels.inference.run import Run
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph, Labelling


def joint(
    graph: Any, variables: Iterable[Any], solver: SolverLike = "exact", *, evidence: Labelling | None = None
) -> np.ndarray:
    """The joint distribution of a few variables, with an axis for each.

    Approximate solvers go by the chain rule, solving again for each state of the earlier variables.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        variables: The variables, in the order of the result's axes.
        solver: A name, or a solver with its settings.
        evidence: ``{variable: state}``, or a labelling with -1 where nothing is observed.

    Returns:
        ``(K1, K2, ...)`` probabilities that sum to 1.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.joint(graph, [0, 1]).round(2).tolist()
        [[0.66, 0.09], [0.0, 0.24]]
    """
    variables = [variables] if isinstance(variables, str) else list(variables)
    graph, indices = _for_question(graph, variables, evidence)
    shape = tuple(graph.variables.cardinalities[indices].tolist())
    if math.prod(shape) > 2**27:
        raise NotApplicableError(f"A joint table of {math.prod(shape):.3g} entries is too large. Use `sample`.")
    if (name := solver_name(solver)) in ("exact", "auto"):
        query = graph.with_groups({"joint query": Table.single(variables, np.zeros(shape))})
        try:
            return marginals(query, "exact" if name == "auto" else solver, factors=True).factors["joint query"][0]
        except TooLargeError:
            if name == "exact":
                raise
    first = marginals(graph, solver)[variables[0]]
    if len(variables) == 1:
        return first
    table = np.zeros(shape)
    for state, held in enumerate(graph.variables.state_names(indices[0])):
        if first[state] > 0:
            with contextlib.suppress(ImpossibleError):  # an approximate marginal can allow too much
                table[state] = first[state] * joint(graph, variables[1:], solver, evidence={variables[0]: held})
    return table / table.sum()


def marginal_map(
    graph: Any, variables: Iterable[Any], solver: SolverLike = "exact", *, evidence: Labelling | None = None
) -> dict[Any, Any]:
    """The most probable ``{variable: state}`` for some variables, with all the others summed out.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        variables: The variables to maximise over.
        solver: A name, or a solver with its settings.
        evidence: ``{variable: state}``, or a labelling with -1 where nothing is observed.

    Returns:
        A state for each of ``variables``.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.marginal_map(graph, [1])
        {1: 0}
    """
    variables = [variables] if isinstance(variables, str) else list(variables)
    graph, indices = _for_question(graph, variables, evidence)
    run = Run(graph)
    chosen = np.isin(np.arange(run.graph.n_variables), indices)
    labels = get_solver(solver, "maximise_marginal").maximise_marginal(run, chosen)
    return {name: graph.variables.state_names(index)[labels[index]] for name, index in zip(variables, indices)}


def _for_question(model: Any, variables: list[Any], evidence: Labelling | None) -> tuple[FactorGraph, Ints]:
    """The graph with the evidence, less any conditional tables that sum out; and the variables' indices."""
    graph, known = as_graph(model).split_evidence(evidence)
    indices = graph.variables.scopes([variables])[0].astype(np.int64)
    if not any(isinstance(group, Table) and group.child_axis is not None for group in graph.groups.values()):
        return graph.condition(known), indices
    return needed_graph(graph, known, indices, CHECKED), indices
