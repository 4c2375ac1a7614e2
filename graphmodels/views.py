"""Notebook views. Each reads a bounded part of its object, and escapes every name."""

import html
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graphmodels.graph import FactorGraph
from graphmodels.results import Marginals, Samples, Solution

_MOST_ROWS, _MOST_STATES, _LONGEST_TEXT = 24, 8, 200


def html_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], total: int | None = None) -> str:
    """A titled table of the first few rows, out of ``total``."""

    def cells(tag: str, values: Sequence[Any]) -> str:
        texts = (f"{value:.6g}" if isinstance(value, float) else str(value)[:_LONGEST_TEXT] for value in values)
        opening = f'<{tag} style="text-align:left;padding:2px 8px">'
        return "<tr>" + "".join(f"{opening}{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    shown = list(itertools.islice(rows, _MOST_ROWS))
    more = [[f"and {total - len(shown):,} more"]] if total and total > len(shown) else []
    body = "".join(cells("td", row) for row in shown + more)
    return f"<div><b>{html.escape(title)}</b><table>{cells('th', columns) if columns else ''}{body}</table></div>"


def graph_view(graph: FactorGraph) -> str:
    """A row for each group."""
    states = ("" if graph.variables.uniform else "up to ") + str(graph.variables.most_states)
    title = f"FactorGraph: {graph.n_variables:,} variables of {states} states, shape {graph.shape}"
    rows = ((n, type(g).__name__, f"{len(g):,}", g.arity, graph.weights[n]) for n, g in graph.groups.items())
    return html_table(title, ("group", "kind", "factors", "arity", "weight"), rows, len(graph.groups))


def result_view(result: Any) -> str:
    """How the run went and, on a named graph, the answer for the first few variables."""
    facts: dict[str, Any] = {}
    if isinstance(result, Solution):
        facts = {"energy": result.energy, "lower bound": result.lower_bound, "proved optimal": result.exact}
    elif isinstance(result, Marginals):
        facts = {f"log Z ({result.log_z_kind})": result.log_z}
    elif isinstance(result, Samples):
        facts = {"samples": len(result), "R-hat": result.r_hat}
    facts |= {
        "converged": result.converged,
        "iterations": result.iterations,
        "seconds": f"{result.seconds:.3g}",
    }
    view = html_table(f"{type(result).__name__} from {result.solver}", list(facts), [list(facts.values())])
    names = result.variables.names
    if names is None or isinstance(result, Samples):
        return view
    return view + html_table("", (), ((name, _answer(result, name)) for name in names), len(names))


def estimator_view(estimator: Any, facts: Mapping[str, Any] | None) -> str:
    """What an estimator has learnt, if it is fitted, and the settings that are not the defaults."""
    title = type(estimator).__name__ + (" (not fitted)" if facts is None else "")
    return html_table(title, (), [*(facts or {}).items(), ("settings", repr(estimator))])


def _answer(result: Solution | Marginals, name: Any) -> str:
    if isinstance(result, Solution):
        return str(result[name])
    likeliest = sorted(result.distribution(name).items(), key=lambda item: -item[1])[:_MOST_STATES]
    return ", ".join(f"{state}: {probability:.3f}" for state, probability in likeliest)
