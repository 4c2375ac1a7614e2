"""Sum-product on a code: bits with their own costs, and parity checks. It works in odds, so it needs no logarithm."""

import math
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import kernel, uint64
from graphmodels.inference.protocol import Beliefs
from graphmodels.inference.run import Run
from graphmodels.model.counts import Parity
from graphmodels.model.graph import FactorGraph
from graphmodels.model.structured import Structured

# With these limits, no product of odds overflows.
_SUREST_BIT, _SUREST_CHECK, _MOST_CHECKS = 60.0, 1 - 1e-15, 16
_CERTAIN = math.exp(25)


class Code(NamedTuple):
    costs: Floats  # (n, 2)
    members: Ints
    first: Ints
    signs: Floats  # 1 for a check that wants an even number of ones, and -1 for an odd


def as_code(graph: FactorGraph) -> Code | None:
    """None unless the graph is one group of hard checks, with loops, over bits whose own costs are moderate."""
    joining = {name: group for name, group in graph.groups.items() if isinstance(group, Structured) or group.arity != 1}
    checks = next(iter(joining.values()), None)
    if len(joining) != 1 or not isinstance(checks, Parity) or (graph.variables.cardinalities != 2).any():
        return None
    members, states, first, offset, values, _ = checks.tallies
    has_loops = len(members) >= graph.n_variables + len(checks)
    if not has_loops or values.max() < np.inf or np.bincount(members).max() > _MOST_CHECKS or np.diff(first).min() < 2:
        return None
    costs = graph.without(*joining).packed.unary[: 2 * graph.n_variables].reshape(-1, 2)
    if not (np.isfinite(costs).all() and np.abs(costs[:, 1] - costs[:, 0]).max() <= _SUREST_BIT):
        return None
    is_odd = (np.isinf(values[offset]) + np.add.reduceat(1 - states, first[:-1])) % 2
    return Code(costs, members.astype(np.uint32), first.astype(np.int64), 1.0 - 2 * is_odd)


def decode(run: Run, code: Code, max_iter: int, tol: float) -> tuple[Beliefs, bool]:
    """The beliefs, and whether the checks are known not to contradict one another."""
    odds, messages = np.exp(code.costs[:, 1] - code.costs[:, 0]), np.ones(len(code.members))  # of 0 against 1
    earlier, scratch = odds.clip(1 / _CERTAIN, _CERTAIN), np.empty((3, int(np.diff(code.first).max())))
    changes = (_iterate(*code[1:], odds, messages, earlier, scratch) for _ in run.iterations(max_iter))
    converged = any(math.log(change) < tol for change in changes)
    probabilities = np.column_stack([odds, np.ones_like(odds)]) / (1 + odds[:, None])
    parities = np.add.reduceat((odds < 1)[code.members], code.first[:-1]) % 2
    is_possible = bool((code.signs > 0).all() or (1 - 2 * parities == code.signs).all())
    return Beliefs(probabilities, _bethe_log_z(code, odds, messages), "estimate", converged), is_possible


def _bethe_log_z(code: Code, odds: Floats, messages: Floats) -> float:
    cavities = odds[code.members] / messages
    products = code.signs * np.multiply.reduceat((cavities - 1) / (cavities + 1), code.first[:-1])
    of_checks = np.log((1 + products.clip(-_SUREST_CHECK)) / 2).sum()
    of_links = np.log1p(cavities) - np.log1p(odds[code.members])
    return float(of_checks + (np.log1p(odds) - code.costs[:, 1]).sum() + of_links.sum())


@kernel
def _iterate(
    members: Ints, first: Ints, signs: Floats, odds: Floats, messages: Floats, earlier: Floats, scratch: Floats
) -> float:
    """Update the checks one after another. Returns the largest ratio by which a belief changed."""
    cavities, leanings, before = scratch[0], scratch[1], scratch[2]
    for check in range(len(signs)):
        start, length, product = first[check], first[check + 1] - first[check], signs[check] * _SUREST_CHECK
        for place in range(length):
            cavity = odds[members[uint64(start + place)]] / messages[uint64(start + place)]
            cavities[place], leanings[place], before[place] = cavity, (cavity - 1) / (cavity + 1), product
            product *= leanings[place]
        after = 1.0
        for back in range(length):
            place = uint64(length - 1 - back)
            others = before[place] * after
            after *= leanings[place]
            message = messages[uint64(start) + place] = (1 + others) / (1 - others)
            odds[members[uint64(start) + place]] = cavities[place] * message
    change = 1.0
    for bit in range(len(odds)):
        now = min(max(odds[bit], 1 / _CERTAIN), _CERTAIN)
        change = max(change, max(now, earlier[bit]) / min(now, earlier[bit]))
        earlier[bit] = now
    return change
