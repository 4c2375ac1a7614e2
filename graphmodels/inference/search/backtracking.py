"""Backtracking with arc consistency, clause learning and restarts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import inline, int64, kernel, subroutine
from graphmodels.errors import ImpossibleError
from graphmodels.inference.common import constraints
from graphmodels.inference.common.constraints import (
    DECISION,
    LEVEL,
    QUEUED,
    RULED_OUT,
    WORK,
    Domains,
    propagate,
    rule_out,
)
from graphmodels.inference.common.factor_kernels import cheapest
from graphmodels.inference.search import nogoods
from graphmodels.inference.search.nogoods import WATCHED, Clauses
from graphmodels.model.packed import Packed

BRIEF_SEARCH, FULL_SEARCH = 3_000_000, 2_000_000_000  # entries of tables and clauses to visit

_FOUND, _NONE_EXISTS, _FULL, _PAUSED = range(4)
_BUMP, _PATIENCE, _DEAD_ENDS = range(3)
_WORK_PER_CALL = 1_000_000
_DECAY = 0.95


class _Choices(NamedTuple):
    labels: Ints  # the state that each variable tries first: the one that it had last
    activity: Floats  # by variable: its part in recent dead ends
    waiting: Floats  # a tournament tree of activities; a variable that is known to be fixed has -1
    level_start: Ints  # in the trail
    involved: Ints  # scratch
    pace: Floats  # what a dead end adds to activities; how many bring on a restart; how many there have been


class Search:
    """Looks for labellings of finite energy in a pruned graph. After a failure it goes on from where it stopped."""

    def __init__(self, packed: Packed) -> None:
        self.packed = packed
        self._unfinished: tuple[Domains, Clauses, _Choices] | None = None

    def near(self, wanted: Ints, most_work: int, out_of_time: Callable[[], bool]) -> Ints:
        """A labelling that follows ``wanted`` where it can; or ``wanted`` if the search cannot tell.

        Raises if there is none. However little work or time it is given, a new search does enough for a descent that
        meets few dead ends.
        """
        packed = self.packed
        if constraints.has_hard_factors(packed):
            if packed.energy(wanted) < np.inf:
                return wanted
            if (found := self._go_on(wanted, most_work, out_of_time)) is not None:
                return found
        if packed.unary.max() == np.inf:
            _avoid_forbidden(packed, wanted)
        return wanted

    def _go_on(self, wanted: Ints, most_work: int, out_of_time: Callable[[], bool]) -> Ints | None:
        packed, descent = self.packed, 0
        if self._unfinished is None:
            self._unfinished = (
                constraints.domains_of(packed),
                nogoods.no_clauses(packed),
                _first_choices(packed, wanted),
            )
            descent = _work_of_a_descent(packed, self._unfinished[0])
        domains, clauses, choices = self._unfinished
        limit = domains.counts[WORK] + descent + most_work
        while (work := domains.counts[WORK]) < descent or not (work > limit or out_of_time()):
            outcome = _search(packed, domains, clauses, choices, work + _WORK_PER_CALL)
            if outcome == _FOUND:
                self._unfinished = None
                return choices.labels
            if outcome == _NONE_EXISTS:
                self._unfinished = None
                raise ImpossibleError(f"{constraints.NO_LABELLING}.")
            if outcome == _FULL:
                nogoods.forget_longest(clauses)
        return None


def _work_of_a_descent(packed: Packed, domains: Domains) -> int:
    """Large tables count for no more than small ones, or a time limit would mean little."""
    sizes, arities = constraints.table_sizes(packed).clip(max=256), np.diff(packed.first_end).astype(np.int64)
    return _WORK_PER_CALL + 4 * int((sizes * arities**2)[domains.hard].sum())


def _first_choices(packed: Packed, wanted: Ints) -> _Choices:
    n = packed.n_variables
    activity = np.linspace(1e-6, 0, n)  # until there are dead ends, variables go in their own order
    choices = _Choices(
        labels=wanted.copy(),
        activity=activity,
        waiting=np.full(2 * n, -1.0),
        level_start=np.empty(len(packed.unary), np.int64),
        involved=np.empty(len(packed.unary), np.int64),
        pace=np.array([1.0, 100.0, 0.0]),
    )
    _enter_all(choices)
    return choices


@subroutine
def _set_priority(choices: _Choices, variable: int, priority: float) -> None:
    tree, node = choices.waiting, len(choices.activity) + variable
    while node > 1 and tree[node] != priority:
        tree[node], priority = priority, max(priority, tree[node ^ 1])
        node >>= 1
    tree[node] = priority


@kernel
def _enter_all(choices: _Choices) -> None:
    for variable in range(len(choices.activity)):
        _set_priority(choices, variable, choices.activity[variable])


@inline
def _most_active(domains: Domains, choices: _Choices) -> int:
    """Of the variables that still have a choice; or -1."""
    tree, n = choices.waiting, len(choices.activity)
    while tree[1] >= 0:
        node = 1
        while node < n:
            node = 2 * node + (tree[2 * node + 1] > tree[2 * node])
        _set_priority(choices, node - n, -1.0)
        if domains.n_left[node - n] > 1:
            return node - n
    return -1


@inline
def _bump(choices: _Choices, n_involved: int) -> None:
    """Each dead end counts for more than the one before."""
    n = len(choices.activity)
    for variable in choices.involved[:n_involved]:
        choices.activity[variable] += choices.pace[_BUMP]
        if choices.waiting[n + variable] >= 0:
            _set_priority(choices, variable, choices.activity[variable])
    choices.pace[_BUMP] /= _DECAY
    if choices.pace[_BUMP] > 1e100:
        choices.pace[_BUMP] *= 1e-100
        for variable in range(n):
            choices.activity[variable] *= 1e-100
        for node in range(2 * n):
            choices.waiting[node] *= 1e-100 if choices.waiting[node] > 0 else 1.0


@subroutine
def _closest(packed: Packed, unary: Floats, variable: int, wanted: int) -> int:
    costs = unary[packed.first_state[variable] : packed.first_state[variable + 1]]
    return wanted if costs[wanted] < np.inf else cheapest(costs, len(costs), wanted)


@kernel
def _avoid_forbidden(packed: Packed, labels: Ints) -> None:
    for variable in range(len(labels)):
        labels[variable] = _closest(packed, packed.unary, variable, int64(labels[variable]))


@inline
def _decide(packed: Packed, domains: Domains, choices: _Choices, variable: int) -> None:
    choices.level_start[domains.counts[LEVEL]] = domains.counts[RULED_OUT]
    domains.counts[LEVEL] += 1
    first = int64(packed.first_state[variable])
    chosen = first + _closest(packed, domains.unary, variable, int64(choices.labels[variable]))
    for state in range(first, int64(packed.first_state[variable + 1])):
        if state != chosen:
            rule_out(packed, domains, variable, state, int64(DECISION))


@subroutine
def _go_back(packed: Packed, domains: Domains, clauses: Clauses, choices: _Choices, level: int) -> None:
    """Undo all but the first decisions."""
    while domains.counts[QUEUED]:
        domains.counts[QUEUED] -= 1
        domains.queued[domains.queue[domains.counts[QUEUED]]] = False
    for place in range(domains.counts[RULED_OUT] - 1, choices.level_start[level] - 1, -1):
        state = domains.trail[place]
        variable = int64(clauses.variable_of[state])
        if domains.n_left[variable] == 1:
            choices.labels[variable] = _closest(packed, domains.unary, variable, int64(choices.labels[variable]))
            _set_priority(choices, variable, choices.activity[variable])
        domains.unary[state] = packed.unary[state]
        domains.n_left[variable] += 1
    domains.counts[RULED_OUT] = clauses.counts[WATCHED] = choices.level_start[level]
    domains.counts[LEVEL] = level


@kernel
def _search(packed: Packed, domains: Domains, clauses: Clauses, choices: _Choices, pause_at: int) -> int:
    """Go on from where the last call stopped, until the work reaches ``pause_at``."""
    while domains.counts[WORK] < pause_at:
        factor = propagate(packed, domains)
        clause = nogoods.propagate_clauses(packed, domains, clauses) if factor < 0 else -1
        if factor >= 0 or clause >= 0:
            if domains.counts[LEVEL] == 0:
                return _NONE_EXISTS
            if nogoods.is_full(clauses):
                _go_back(packed, domains, clauses, choices, int64(0))
                return _FULL
            broken = factor if factor >= 0 else ~clause  # written as a reason is
            level, n_involved = nogoods.learn(packed, domains, clauses, broken, choices.involved)
            _bump(choices, n_involved)
            _go_back(packed, domains, clauses, choices, level)
            nogoods.add_learnt(packed, domains, clauses)
            choices.pace[_DEAD_ENDS] += 1
        elif domains.counts[QUEUED]:
            continue
        elif choices.pace[_DEAD_ENDS] >= choices.pace[_PATIENCE] and domains.counts[LEVEL] > 0:
            _go_back(packed, domains, clauses, choices, int64(0))
            choices.pace[_DEAD_ENDS], choices.pace[_PATIENCE] = 0, 1.1 * choices.pace[_PATIENCE]
        else:
            undecided = _most_active(domains, choices)
            if undecided >= 0:
                _decide(packed, domains, choices, undecided)
                continue
            for variable in range(len(choices.labels)):
                choices.labels[variable] = _closest(packed, domains.unary, variable, int64(0))
            return _FOUND
    return _PAUSED
