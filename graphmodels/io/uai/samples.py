"""Read the evidence and result files of the UAI competitions. In 2010 and 2011 both listed several samples."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.errors import FormatError
from graphmodels.io.text import FilePath
from graphmodels.io.uai.tokens import Tokens
from graphmodels.model.variables import MAX_INDEX


def read_uai_evidence(path: FilePath, sample: int | None = None) -> dict[int, int]:
    """Read a UAI evidence file.

    Args:
        path: The file, which may be gzipped.
        sample: Which sample to take from a file that has several, counting from 0.

    Returns:
        ``{variable index: state index}``.

    Raises:
        FormatError: If the file is damaged, or has several samples and none is chosen.

    Examples:
        >>> import graphmodels as gm
        >>> gm.write_uai_evidence({0: 1, 4: 2}, "model.evid")
        >>> gm.read_uai_evidence("model.evid")
        {0: 1, 4: 2}
    """
    return read_evidence(path, sample, None)


def read_evidence(path: FilePath, sample: int | None, counts: list[int] | None) -> dict[int, int]:
    """`read_uai_evidence`, checked against the variables' numbers of states if they are given."""
    tokens = Tokens(path)
    if not tokens.words:
        raise FormatError(f"{path} is empty. No evidence is written as 0.")
    return _chosen(_samples(tokens, lambda tokens: _assignment(tokens, counts)), sample, path)


def read_uai_result(path: FilePath, sample: int | None = None) -> Any:
    """Read the last solution in a UAI result file.

    Args:
        path: The file, which may be gzipped.
        sample: Which sample to take from a file that has several, counting from 0.

    Returns:
        For ``PR``, the natural log Z. For ``MAR``, a list with each variable's ``(K,)`` distribution. For ``MAP``
        or ``MPE``, ``(n,)`` state indices. For ``MMAP``, ``{variable index: state index}``.

    Raises:
        FormatError: If the file is damaged, or has several samples and none is chosen.

    Examples:
        >>> import graphmodels as gm
        >>> gm.write_uai_result(-2.5, "model.PR")
        >>> round(gm.read_uai_result("model.PR"), 6)
        -2.5
    """
    tokens = Tokens(path)
    read_solution = _SOLUTIONS[tokens.keyword(*_SOLUTIONS)]
    if "-BEGIN-" in tokens.words:
        tokens.at = len(tokens.words) - tokens.words[::-1].index("-BEGIN-")

    def read_with_bound(tokens: Tokens) -> Any:
        solution = read_solution(tokens)
        if tokens.left and tokens.words[tokens.at] in ("L", "U"):  # marks a lower or an upper bound
            tokens.at += 1
        return solution

    return _chosen(_samples(tokens, read_with_bound), sample, path)


def _samples(tokens: Tokens, read_one: Callable[[Tokens], Any]) -> list[Any]:
    """The rest of the file, which is either one sample, or a count and that many."""

    def read(counted: bool) -> list[Any]:
        tokens.at = start
        samples = [read_one(tokens) for _ in range(tokens.count("the number of samples", 1) if counted else 1)]
        tokens.finish()
        return samples

    start, lines = tokens.at, tokens.unread_lines()
    a_line_each = bool(lines) and lines[0] == [str(len(lines) - 1)]
    if a_line_each and all(len(line) == 2 for line in lines[1:]):  # those are pairs of a variable and its state
        with contextlib.suppress(FormatError):
            return read(counted=False)
    try:
        return read(counted=a_line_each)
    except FormatError as fault:
        if not a_line_each and tokens.words[start : start + 1] != ["1"]:
            raise
        try:
            return read(counted=not a_line_each)
        except FormatError:
            raise fault from None


def _chosen(samples: list[Any], sample: int | None, path: FilePath) -> Any:
    if sample is None and len(samples) == 1:
        return samples[0]
    if sample is None or not 0 <= sample < len(samples):
        raise FormatError(f"{path} holds {len(samples)} sample(s). Choose a sample from 0 to {len(samples) - 1}.")
    return samples[sample]


def _assignment(tokens: Tokens, counts: list[int] | None = None) -> dict[int, int]:
    observed: dict[int, int] = {}
    for _ in range(tokens.count("the number of observed variables")):
        variable = tokens.integer("a variable", 0, len(counts) - 1 if counts else MAX_INDEX)
        state = tokens.integer(f"the state of variable {variable}", 0, counts[variable] - 1 if counts else MAX_INDEX)
        if observed.setdefault(variable, state) != state:
            tokens.fail(f"variable {variable} is observed in two states", tokens.at - 1)
    return observed


def _numbers(tokens: Tokens, count: int) -> Floats:
    tokens.skip(count, "the result")
    return tokens.numbers(tokens.at - count, tokens.at)


def _log_z(tokens: Tokens) -> float:
    return float(_numbers(tokens, 1)[0]) * math.log(10)


def _marginals(tokens: Tokens) -> list[Floats]:
    n = tokens.count("the number of variables", 1)
    return [_numbers(tokens, tokens.count("a number of states", 1)) for _ in range(n)]


def _labels(tokens: Tokens) -> Ints:
    n = tokens.count("the number of variables", 1)
    return np.array([tokens.integer("a state", 0, MAX_INDEX) for _ in range(n)])


_SOLUTIONS: dict[str, Callable[[Tokens], Any]] = {
    "PR": _log_z,
    "MAR": _marginals,
    "MAP": _labels,
    "MPE": _labels,
    "MMAP": _assignment,
}
