"""Read the files of the UAI inference competitions."""

import decimal
import math
from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, negative_log
from graphmodels.errors import FormatError
from graphmodels.factors import LARGEST_COST, Table
from graphmodels.graph import FactorGraph
from graphmodels.interop.tables import table_name
from graphmodels.interop.tokens import Tokens
from graphmodels.variables import MAX_INDEX

_MOST_AXES = 32
_MOST_UNUSED_STATES = 1 << 20


def read_uai(path: str | PathLike[str], evidence: str | PathLike[str] | None = None) -> FactorGraph:
    """Read a ``MARKOV`` or ``BAYES`` model. Observed variables stay in the graph, clamped.

    A name that ends in ``.LG`` means that the tables hold natural logs. Either file may end in ``.gz``.
    """
    tokens = Tokens(path)
    tokens.keyword("MARKOV", "BAYES")
    n = tokens.count("the number of variables", 1)
    most = max(_MOST_UNUSED_STATES, len(tokens.words))
    counts = [tokens.integer("a variable's number of states", 1, most) for _ in range(n)]
    if n * max(counts) > 64 * most:
        tokens.fail(f"{n} variables of up to {max(counts)} states are too many for so short a file", 1)
    scopes = [_scope(tokens, n) for _ in range(tokens.count("the number of factors"))]

    first, alike = tokens.at, defaultdict(list)
    for scope in scopes:
        shape = tuple(counts[variable] for variable in scope)
        size = tokens.integer("the size of a table", math.prod(shape), math.prod(shape))
        alike[shape].append((scope, tokens.at - first))
        tokens.skip(size, "a table")
    tokens.finish()
    costs = _costs(tokens, first, holds_logs(path))
    groups = {}
    for shape, members in alike.items():
        rows, offsets = zip(*members)
        entries = np.array(offsets)[:, None] + np.arange(math.prod(shape))
        groups[table_name(shape)] = Table(np.array(rows, np.int32), costs[entries].reshape(len(rows), *shape))
    graph = FactorGraph(counts, groups)
    if evidence is None:
        return graph
    return graph.condition(_evidence(Tokens(evidence), counts))


def read_uai_evidence(path: str | PathLike[str]) -> dict[int, int]:
    """Read ``{variable: state}``, from the current form or the 2010 one with a single sample."""
    return _evidence(Tokens(path), None)


def read_uai_result(path: str | PathLike[str]) -> Any:
    """Read a result: natural log Z for ``PR``, a distribution a variable for ``MAR``, labels for ``MAP``."""
    tokens = Tokens(path)
    task = tokens.keyword("PR", "MAR", "MAP", "MPE")

    def numbers(count: int) -> Floats:
        tokens.skip(count, "the result")
        return tokens.numbers(tokens.at - count, tokens.at)

    result: Any
    if task == "PR":
        result = float(numbers(1)[0]) * math.log(10)
    elif task == "MAR":
        n = tokens.count("the number of variables")
        result = [numbers(tokens.count("a number of states", 1)) for _ in range(n)]
    else:
        n = tokens.count("the number of variables")
        result = np.array([tokens.integer("a state", 0, MAX_INDEX) for _ in range(n)])
    tokens.finish()
    return result


def holds_logs(path: str | PathLike[str]) -> bool:
    """Whether a file's name says that its tables are natural logs."""
    return Path(path).name.lower().removesuffix(".gz").endswith(".lg")


def _scope(tokens: Tokens, n: int) -> list[int]:
    arity = tokens.integer("the size of a scope", 0, min(n, _MOST_AXES))
    scope = [tokens.integer("a variable", 0, n - 1) for _ in range(arity)]
    if len(set(scope)) < arity:
        tokens.fail("a scope names a variable twice", tokens.at - 1)
    return scope


def _costs(tokens: Tokens, first: int, logs: bool) -> Floats:
    values = tokens.numbers(first, len(tokens.words))
    valid = (np.abs(values) <= LARGEST_COST) | (values == -np.inf) if logs else (values >= 0) & (values < np.inf)
    if not valid.all():
        at = first + int(valid.argmin())
        tokens.fail(f"{tokens.words[at][:20]!r} is not a valid {'log-' * logs}probability", at)
    if logs:
        return -values
    costs = negative_log(values)
    for at in np.flatnonzero(values < 1e-300).tolist():
        if (word := tokens.words[first + at]).strip("0."):  # too small for a float does not mean forbidden
            try:
                costs[at] = -float(decimal.Decimal(word).ln())
            except decimal.InvalidOperation:
                tokens.fail(f"{word[:20]!r} is not a valid probability", first + at)
    return costs


def _evidence(tokens: Tokens, counts: list[int] | None) -> dict[int, int]:
    if not tokens.words:
        raise FormatError(f"{tokens.path} is empty. No evidence is written as 0.")
    if len(tokens.words) % 2 == 0 and tokens.words[0] == "1":
        tokens.skip(1, "the number of samples")
    observed: dict[int, int] = {}
    for _ in range(tokens.count("the number of observed variables")):
        variable = tokens.integer("a variable", 0, len(counts) - 1 if counts else MAX_INDEX)
        state = tokens.integer(f"the state of variable {variable}", 0, counts[variable] - 1 if counts else MAX_INDEX)
        if observed.setdefault(variable, state) != state:
            tokens.fail(f"variable {variable} is observed in two states", tokens.at - 1)
    tokens.finish()
    return observed
