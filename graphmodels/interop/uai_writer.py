"""Write the files of the UAI inference competitions."""

import gzip
import math
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from graphmodels.graph import FactorGraph
from graphmodels.interop.atomic import replacing
from graphmodels.interop.tables import merged_tables
from graphmodels.interop.uai import holds_logs
from graphmodels.results import Marginals, Solution

_WIDEST_COST = 700.0


def write_uai(graph: FactorGraph, path: str | PathLike[str]) -> None:
    """Write a ``MARKOV`` model with the same energies. Names are lost; variables keep their order.

    A name that ends in ``.LG`` gets natural logs, which hold any cost. Either may end in ``.gz``.
    """
    tables = {scope: costs for scope, costs in merged_tables(graph).items() if np.any(costs)}
    lines = ["MARKOV", _line([graph.n_variables]), _line(graph.variables.cardinalities), _line([len(tables)])]
    lines += [_line([len(scope), *scope]) for scope in tables]
    for costs in tables.values():
        if not holds_logs(path) and np.abs(costs[np.isfinite(costs)]).max(initial=0) > _WIDEST_COST:
            raise ValueError(f"Costs beyond ±{_WIDEST_COST:g} do not fit a probability. Write an .LG file.")
        lines += ["", _line([costs.size]), _line(np.ravel(-costs if holds_logs(path) else np.exp(-costs)))]
    _write(path, "\n".join(lines))


def write_uai_evidence(evidence: Mapping[int, int], path: str | PathLike[str]) -> None:
    """Write ``{variable index: state index}``."""
    _write(path, _line([len(evidence), *(int(number) for pair in evidence.items() for number in pair)]))


def write_uai_result(result: Solution | Marginals | float, path: str | PathLike[str]) -> None:
    """Write a `Solution` as ``MAP``, `Marginals` as ``MAR``, or a natural log Z as ``PR``."""
    _write(path, format_result(result))


def format_result(result: Solution | Marginals | float) -> str:
    """The text of `write_uai_result`."""
    if isinstance(result, Solution):
        return "MAP\n" + _line([result.labels.size, *result.labels.ravel()])
    if isinstance(result, Marginals):
        counts = result.variables.cardinalities
        rows = result.probabilities.reshape(len(counts), -1)
        return f"MAR\n{len(counts)} " + " ".join(_line([k, *row[:k]]) for k, row in zip(counts, rows))
    return "PR\n" + _line([result / math.log(10)])


def _line(numbers: Iterable[Any]) -> str:
    return " ".join(map(str, numbers))


def _write(path: str | PathLike[str], text: str) -> None:
    data = (text + "\n").encode()
    with replacing(path) as file:
        file.write(gzip.compress(data) if str(path).lower().endswith(".gz") else data)
