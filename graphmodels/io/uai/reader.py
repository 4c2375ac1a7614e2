"""Read the model files of the UAI inference competitions."""

import decimal
import math
from collections import defaultdict

import numpy as np

from graphmodels.arrays import Floats, negative_log
from graphmodels.io.text import FilePath
from graphmodels.io.uai.bayes import conditional_costs
from graphmodels.io.uai.samples import read_evidence
from graphmodels.io.uai.tokens import Tokens
from graphmodels.model.conditionals import NetworkError
from graphmodels.model.factor_lists import table_name
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import LARGEST_COST
from graphmodels.storage.endings import ending

_MOST_AXES = 32
_MOST_UNUSED_STATES = 1 << 20


def read_uai(path: FilePath, evidence: FilePath | None = None, sample: int | None = None) -> FactorGraph:
    """Read a ``MARKOV`` or ``BAYES`` model in the format of the UAI inference competitions.

    Args:
        path: The model file. A name that ends in ``.LG`` means that the tables hold natural logs. It may be gzipped.
        evidence: An evidence file, which may be gzipped. Observed variables stay in the graph, clamped.
        sample: Which sample to take from an evidence file that has several, counting from 0.

    Returns:
        A graph whose variables go by index, with a `Table` group for each shape of table.

    Raises:
        FormatError: If either file is damaged, or the evidence does not fit the model.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> gm.write_uai(graph, "model.uai")
        >>> gm.write_uai_evidence({0: 1}, "model.evid")
        >>> gm.read_uai("model.uai", "model.evid").energy([0, 1])
        inf
    """
    tokens = Tokens(path)
    kind = tokens.keyword("MARKOV", "BAYES")
    n = tokens.count("the number of variables", 1)
    most = max(_MOST_UNUSED_STATES, len(tokens.words))
    counts = [tokens.integer("a variable's number of states", 1, most) for _ in range(n)]
    if n * max(counts) > 64 * most:
        tokens.fail(f"{n} variables of up to {max(counts)} states are too many for so short a file", 1)
    scopes = [_scope(tokens, n) for _ in range(tokens.count("the number of factors"))]

    first, alike, starts = tokens.at, defaultdict(list), []
    for scope in scopes:
        shape = tuple(counts[variable] for variable in scope)
        size = tokens.integer("the size of a table", math.prod(shape), math.prod(shape))
        alike[shape].append((scope, tokens.at - first))
        starts.append(tokens.at)
        tokens.skip(size, "a table")
    tokens.finish()
    costs = _costs(tokens, first, holds_logs(path))
    if kind == "BAYES":
        _make_conditional(tokens, counts, scopes, starts, costs)
    groups = {}
    for shape, members in alike.items():
        rows, offsets = zip(*members)
        entries = np.array(offsets)[:, None] + np.arange(math.prod(shape))
        group = groups[table_name(shape)] = Table(np.array(rows, np.int32), costs[entries].reshape(len(rows), *shape))
        if kind == "BAYES" and np.allclose(np.exp(-group.costs).sum(axis=-1), 1, 0, 1e-12):  # not if they hold evidence
            group.child_axis = -1
    graph = FactorGraph(counts, groups)
    if evidence is None:
        return graph
    return graph.condition(read_evidence(evidence, sample, counts))


def holds_logs(path: FilePath) -> bool:
    """Whether a file's name says that its tables are natural logs."""
    return ending(path) == ".lg"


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


def _make_conditional(
    tokens: Tokens, counts: list[int], scopes: list[list[int]], starts: list[int], costs: Floats
) -> None:
    """Check and mend the tables in ``costs``, which has an entry for each of the file's last words."""
    first, tables = len(tokens.words) - len(costs), []
    for scope, start in zip(scopes, starts):
        shape = [counts[variable] for variable in scope]
        tables.append(costs[start - first : start - first + math.prod(shape)].reshape(shape))
    try:
        for table, checked in zip(tables, conditional_costs(counts, scopes, tables, tokens.source)):
            table[...] = checked
    except NetworkError as error:
        start_of = {scope[-1]: start for scope, start in zip(scopes, starts) if scope}
        advice = "To take the tables as they are, write MARKOV for BAYES"
        tokens.fail(f"{error} {advice}", start_of.get(error.variable, 0))
