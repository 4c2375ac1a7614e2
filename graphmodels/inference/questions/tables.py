"""A table of evidence in, and a table of posteriors out."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import in_threads, spans
from graphmodels.errors import ImpossibleError
from graphmodels.inference.driver import as_graph
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.questions.answers import indices_of, prefers_exact, separate_posteriors, small_answers
from graphmodels.inference.questions.cases import read_cases
from graphmodels.inference.questions.relevance import CHECKED
from graphmodels.model.graph import FactorGraph

_ROWS_PER_TASK = 256


def posteriors(graph: Any, cases: Any, variables: Iterable[Any] | None = None, solver: SolverLike = "exact") -> Any:
    """The posterior distributions of some variables in each of many cases.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        cases: A CSV file, a DataFrame or a list of dicts, with a row for each case and a column for each variable that
            any case observes. An empty cell is unobserved. Or ``(R, n_variables)`` state indices, with -1 for those.
        variables: Those to ask about. By default, all.
        solver: A name, or a solver with its settings.

    Returns:
        A DataFrame with the index of ``cases``, and a column for each ``(variable, state)``. A case whose evidence is
        impossible has NaN.

    Warns:
        RuntimeWarning: If there is such a case.

    Examples:
        >>> import graphmodels as gm
        >>> states = {"rain": ["no", "yes"], "grass": ["dry", "wet"]}
        >>> graph = gm.FactorGraph(states, [gm.Table.single(list(states), probabilities=[[0.7, 0.1], [0.05, 0.15]])])
        >>> gm.posteriors(graph, [{"grass": "wet"}, {}], ["rain"])["rain", "yes"].round(2).tolist()
        [0.6, 0.2]
    """
    graph = as_graph(graph)
    targets = np.arange(graph.n_variables) if variables is None else indices_of(graph, variables)
    index, columns, rows = read_cases(graph.variables, cases)
    distinct, places = _distinct_by_gaps(rows)
    answers = _answers(graph, columns, distinct, targets, solver)[places]
    if len(impossible := index[np.isnan(answers[:, 0])]):
        message = (
            f"The evidence is impossible in {len(impossible)} of the cases, first in row {impossible.tolist()[0]!r}."
        )
        warnings.warn(f"{message} Their posteriors are NaN.", RuntimeWarning, stacklevel=2)
    names = graph.variables
    heads = [(names.name(target), state) for target in targets.tolist() for state in names.state_names(target)]
    return pd.DataFrame(answers, index, pd.MultiIndex.from_tuples(heads, names=["variable", "state"]), copy=False)


def _distinct_by_gaps(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct rows, with those that have the same gaps together; and the place of each row among them."""
    keys = np.hstack([np.zeros((len(rows), 1), np.int32), rows < 0, rows], dtype=np.int32).copy(order="C")
    _, firsts, places = np.unique(keys.view(f"V{4 * keys.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return np.ascontiguousarray(rows[firsts]), places


def _answers(graph: FactorGraph, columns: Ints, rows: Ints, targets: Ints, solver: SolverLike) -> Floats:
    """A row for each case, with the states of one target after another."""
    has_state = np.arange(graph.variables.most_states) < graph.variables.cardinalities[targets, None]
    answers, is_open = np.full((len(rows), has_state.sum()), np.nan), np.ones(len(rows), bool)

    def answer_small(span: tuple[int, int]) -> None:
        part = slice(*span)
        found, free_energies = small_answers(graph, columns, rows[part], targets, CHECKED)
        answers[part], is_open[part] = found[:, has_state], np.isnan(free_energies)
        answers[part][free_energies == np.inf] = np.nan

    if prefers_exact(solver):
        answer_small((0, 0))  # so that threads do not each prepare the graph
        in_threads(answer_small, spans(len(rows), _ROWS_PER_TASK, most=len(rows)))
    for row in np.flatnonzero(is_open):
        known = np.full(graph.n_variables, -1, np.int32)
        known[columns] = rows[row]
        try:
            answers[row] = separate_posteriors(graph, known, targets, solver)[has_state]
        except ImpossibleError:
            answers[row] = np.nan
    return answers
