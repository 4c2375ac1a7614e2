"""Write the files of the UAI inference competitions."""

import gzip
import math
from collections.abc import Iterable, Mapping
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from graphmodels.inference.results import Marginals, Solution
from graphmodels.io.uai.reader import holds_logs
from graphmodels.model.expansion import expanded
from graphmodels.model.factor_lists import merged_tables
from graphmodels.model.graph import FactorGraph
from graphmodels.model.labelled import as_mapping
from graphmodels.storage import replacing
from graphmodels.storage.endings import check_ending

_WIDEST_COST = 700.0

Result = Solution | Marginals | float | Mapping[int, int]


def write_uai(graph: FactorGraph, path: str | PathLike[str]) -> None:
    """Write a UAI ``MARKOV`` model with the same energies. Names are lost; variables keep their order.

    Args:
        graph: Any factor graph. The hidden variables of large structured factors come after its own.
        path: Where to write. A name that ends in ``.LG`` gets natural logs, which hold any cost. Add ``.gz`` to
            compress the file.

    Raises:
        ValueError: If a finite cost is beyond ±700, and the file is not an ``.LG`` one.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> gm.write_uai(graph, "model.LG")
        >>> gm.read_uai("model.LG").energy([1, 0]), graph.energy([1, 0])
        (6.0, 6.0)
    """
    check_ending(path, "UAI")
    graph = expanded(graph)
    tables = {scope: costs for scope, costs in merged_tables(graph).items() if np.any(costs)}
    lines = ["MARKOV", _line([graph.n_variables]), _line(graph.variables.cardinalities), _line([len(tables)])]
    lines += [_line([len(scope), *scope]) for scope in tables]
    for costs in tables.values():
        if not holds_logs(path) and np.abs(costs[np.isfinite(costs)]).max(initial=0) > _WIDEST_COST:
            raise ValueError(f"Costs beyond ±{_WIDEST_COST:g} do not fit a probability. Write an .LG file.")
        lines += ["", _line([costs.size]), _line(np.ravel(-costs if holds_logs(path) else np.exp(-costs)))]
    _write(path, "\n".join(lines))


def write_uai_evidence(evidence: Mapping[int, int], path: str | PathLike[str]) -> None:
    """Write a UAI evidence file.

    Args:
        evidence: ``{variable index: state index}``.
        path: Where to write. Add ``.gz`` to compress the file.

    Examples:
        >>> from pathlib import Path
        >>> import graphmodels as gm
        >>> gm.write_uai_evidence({0: 1, 4: 2}, "model.evid")
        >>> print(Path("model.evid").read_text().strip())
        2 0 1 4 2
    """
    _write(path, _pairs(evidence))


def write_uai_result(result: Result, path: str | PathLike[str]) -> None:
    """Write a UAI result file.

    Args:
        result: A `Solution` is written as ``MAP``, `Marginals` as ``MAR``, a natural log Z as ``PR`` (which holds
            it in base 10), and ``{variable index: state index}`` as ``MMAP``.
        path: Where to write. Add ``.gz`` to compress the file.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> gm.write_uai_result(gm.solve(graph, "icm"), "model.MAP")
        >>> gm.read_uai_result("model.MAP").tolist()
        [0, 1]
    """
    _write(path, format_result(result))


def format_result(result: Result) -> str:
    """The text of `write_uai_result`."""
    if isinstance(result, Solution):
        return "MAP\n" + _line([result.labels.size, *result.labels.ravel()])
    if isinstance(result, Marginals):
        if np.isnan(result.probabilities).any():
            raise ValueError("A MAR file holds every variable, so find the marginals without variables=.")
        counts = result.variables.cardinalities
        rows = result.probabilities.reshape(len(counts), -1)
        return f"MAR\n{len(counts)} " + " ".join(_line([k, *row[:k]]) for k, row in zip(counts, rows))
    if not isinstance(result, Real | float):
        return "MMAP\n" + _pairs(result)
    if math.isnan(result):
        raise ValueError("log Z is NaN. Use a solver that gives it, such as exact, lbp or mean_field.")
    return "PR\n" + _line([float(result) / math.log(10)])


def _pairs(assignment: Mapping[int, int]) -> str:
    pairs = as_mapping(assignment).items()
    for variable, state in pairs:
        if not all(
            isinstance(each, Real | np.bool_) and float(each) >= 0 and each % 1 == 0 for each in (variable, state)
        ):
            raise ValueError(f"UAI files hold the indices of variables and states, not {variable!r}: {state!r}.")
    return _line([len(pairs), *(int(number) for pair in pairs for number in pair)])


def _line(numbers: Iterable[Any]) -> str:
    return " ".join(map(str, numbers))


def _write(path: str | PathLike[str], text: str) -> None:
    data = (text + "\n").encode()
    with replacing(path) as file:
        file.write(gzip.compress(data) if str(path).lower().endswith(".gz") else data)
