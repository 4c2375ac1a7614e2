"""Clauses that are learnt from dead ends, so that the search does not meet the same one twice.

A clause lists states, of which at least one must be taken. It is looked at only when one of its first two, which
belong to different variables, is ruled out (Moskewicz et al. 2001).
"""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Bools, Ints, starts
from graphmodels.compiled import inline, int64, kernel, subroutine
from graphmodels.inference.common.constraints import DECISION, LEVEL, RULED_OUT, WORK, Domains, rule_out
from graphmodels.model.packed import Packed

# Places in `Clauses.counts`.
N_CLAUSES, WATCHED = range(2)
_MOST_CLAUSES, _MEAN_LENGTH = 4000, 64


class Clauses(NamedTuple):
    """Watch ``2 * clause + k`` is on the clause's state k."""

    first: Ints
    states: Ints
    first_watch: Ints  # by state, or -1
    next_watch: Ints
    counts: Ints  # the clauses, and how much of the trail they have seen
    variable_of: Ints  # by state
    marked: Bools  # by state; all false between calls
    n_marked: Ints  # by variable, at the present level
    causes: Ints  # scratch


def no_clauses(packed: Packed) -> Clauses:
    """Room for learning."""
    n_states = len(packed.unary)
    return Clauses(
        first=np.zeros(_MOST_CLAUSES + 1, np.int64),
        states=np.empty(_MOST_CLAUSES * _MEAN_LENGTH + 2 * n_states, np.int32),
        first_watch=np.full(n_states, -1, np.int32),
        next_watch=np.empty(2 * _MOST_CLAUSES, np.int32),
        counts=np.zeros(2, np.int64),
        variable_of=np.arange(packed.n_variables, dtype=np.int32).repeat(packed.cardinalities),
        marked=np.zeros(n_states, bool),
        n_marked=np.zeros(packed.n_variables, np.int32),
        causes=np.empty(n_states, np.int32),
    )


def forget_longest(clauses: Clauses) -> None:
    """Free at least half the room. No decision may stand, as clauses change their numbers."""
    first = clauses.first[: clauses.counts[N_CLAUSES] + 1]
    lengths = np.diff(first)
    shortest = np.argsort(lengths, kind="stable")[: _MOST_CLAUSES // 2]
    kept = np.zeros(len(lengths), bool)
    kept[shortest[np.cumsum(lengths[shortest]) <= _MOST_CLAUSES * _MEAN_LENGTH // 2]] = True
    states = clauses.states[: first[-1]][kept.repeat(lengths)]
    clauses.counts[N_CLAUSES] = n_kept = kept.sum()
    clauses.states[: len(states)], clauses.first[: n_kept + 1] = states, starts(lengths[kept])
    clauses.first_watch[:] = -1
    _watch_all(clauses)


@inline
def is_full(clauses: Clauses) -> bool:
    """Whether the next clause might not fit."""
    count = clauses.counts[N_CLAUSES]
    return count == _MOST_CLAUSES or clauses.first[count] + len(clauses.marked) > len(clauses.states)


@inline
def _watch(clauses: Clauses, watch: int) -> None:
    state = clauses.states[clauses.first[watch >> 1] + (watch & 1)]
    clauses.next_watch[watch], clauses.first_watch[state] = clauses.first_watch[state], watch


@kernel
def _watch_all(clauses: Clauses) -> None:
    for watch in range(2 * clauses.counts[N_CLAUSES]):
        _watch(clauses, watch)


@subroutine
def enforce(packed: Packed, domains: Domains, clauses: Clauses, clause: int, variable: int) -> bool:
    """Leave a variable only the states that a clause lists. Returns False, and does nothing, if none is left."""
    is_possible = False
    for at in range(clauses.first[clause], clauses.first[clause + 1]):
        state = clauses.states[at]
        if domains.unary[state] < np.inf and clauses.variable_of[state] == variable:
            clauses.marked[state] = is_possible = True
    for state in range(int64(packed.first_state[variable]), int64(packed.first_state[variable + 1])):
        if is_possible and not clauses.marked[state]:
            rule_out(packed, domains, variable, state, ~clause)
        clauses.marked[state] = False
    return is_possible


@subroutine
def propagate_clauses(packed: Packed, domains: Domains, clauses: Clauses) -> int:
    """Show the clauses the states that were ruled out since the last call. Returns one that is broken, or -1."""
    while clauses.counts[WATCHED] < domains.counts[RULED_OUT]:
        lost = domains.trail[clauses.counts[WATCHED]]
        clauses.counts[WATCHED] += 1
        following, broken = int64(clauses.first_watch[lost]), -1
        clauses.first_watch[lost] = -1
        while following >= 0:
            watch, following = following, int64(clauses.next_watch[following])
            if broken < 0 and not _move_watch(packed, domains, clauses, watch):
                broken = watch >> 1
            _watch(clauses, watch)
        if broken >= 0:
            return broken
    return -1


@inline
def _move_watch(packed: Packed, domains: Domains, clauses: Clauses, watch: int) -> bool:
    """Find another state to watch, or else enforce the clause. Returns False if it is broken."""
    clause, states = watch >> 1, clauses.states
    own, other = clauses.first[clause] + (watch & 1), states[clauses.first[clause] + 1 - (watch & 1)]
    variable = int64(clauses.variable_of[other])
    domains.counts[WORK] += 2
    if domains.n_left[variable] == 1 and domains.unary[other] < np.inf:
        return True
    for at in range(clauses.first[clause] + 2, clauses.first[clause + 1]):
        domains.counts[WORK] += 1
        if domains.unary[states[at]] < np.inf and clauses.variable_of[states[at]] != variable:
            states[own], states[at] = states[at], states[own]
            return True
    return enforce(packed, domains, clauses, clause, variable)


@subroutine
def _list_causes(packed: Packed, domains: Domains, clauses: Clauses, reason: int, variable: int, before: int) -> int:
    """Fill ``causes`` with the states of other variables whose loss, before a place in the trail, made a reason act."""
    count = 0
    if reason < 0:
        domains.counts[WORK] += clauses.first[~reason + 1] - clauses.first[~reason]
        for at in range(clauses.first[~reason], clauses.first[~reason + 1]):
            state = clauses.states[at]
            if clauses.variable_of[state] != variable and domains.level[state] > 0:
                clauses.causes[count], count = state, count + 1
        return count
    for end in range(packed.first_end[reason], packed.first_end[reason + 1]):
        other = packed.scope[end]
        domains.counts[WORK] += 4
        for state in range(packed.first_state[other], packed.first_state[other + 1]):
            if other != variable and domains.unary[state] == np.inf and domains.place[state] < before:
                if domains.level[state] > 0:  # what was lost before any decision is lost for good
                    clauses.causes[count], count = state, count + 1
    return count


@subroutine
def learn(packed: Packed, domains: Domains, clauses: Clauses, broken: int, involved: Ints) -> tuple[int, int]:
    """Trace a dead end back until one variable alone has lost states at this level (Marques-Silva and Sakallah 1999).

    Writes the clause after the last, with that variable's state first, but does not add it. Returns the level at which
    it takes effect, and how many variables it has written to ``involved``.
    """
    number, level, states = clauses.counts[N_CLAUSES], domains.counts[LEVEL], clauses.states
    begin = clauses.first[number]
    end, place, n_variables, n_involved = begin, domains.counts[RULED_OUT], 0, 0
    reason, variable = broken, int64(-1)
    while True:
        for index in range(_list_causes(packed, domains, clauses, reason, variable, place)):
            cause = clauses.causes[index]
            if not clauses.marked[cause]:
                clauses.marked[cause], involved[n_involved] = True, clauses.variable_of[cause]
                n_involved += 1
                if domains.level[cause] < level:
                    states[end], end = cause, end + 1
                else:
                    n_variables += clauses.n_marked[clauses.variable_of[cause]] == 0
                    clauses.n_marked[clauses.variable_of[cause]] += 1
        place -= 1
        while not clauses.marked[domains.trail[place]]:
            place -= 1
        latest = domains.trail[place]
        reason, variable = int64(domains.reason[latest]), int64(clauses.variable_of[latest])
        if n_variables == 1:
            break
        clauses.marked[latest] = False
        clauses.n_marked[variable] -= 1
        n_variables -= clauses.n_marked[variable] == 0

    clauses.n_marked[variable] = 0
    for state in range(packed.first_state[variable], packed.first_state[variable + 1]):
        if clauses.marked[state] and domains.level[state] == level:
            states[end], end = state, end + 1
    states[begin], states[end - 1] = states[end - 1], states[begin]
    clauses.first[number + 1] = end = _drop_implied(packed, domains, clauses, begin, end)
    earlier = 0
    for at in range(begin + 1, end):
        if clauses.variable_of[states[at]] != variable and domains.level[states[at]] > earlier:
            earlier = int64(domains.level[states[at]])
            states[begin + 1], states[at] = states[at], states[begin + 1]
    return earlier, n_involved


@inline
def _drop_implied(packed: Packed, domains: Domains, clauses: Clauses, begin: int, end: int) -> int:
    """Shorten a marked clause by the states whose causes it has too, and clear the marks. Returns its new end."""
    states, kept = clauses.states, begin + 1
    for at in range(begin + 1, end):
        state = states[at]
        reason, variable = int64(domains.reason[state]), int64(clauses.variable_of[state])
        is_needed = reason == DECISION
        if not is_needed:
            for index in range(_list_causes(packed, domains, clauses, reason, variable, int64(domains.place[state]))):
                is_needed |= not clauses.marked[clauses.causes[index]]
        if is_needed:
            states[kept], states[at] = state, states[kept]
            kept += 1
    for at in range(begin, end):
        clauses.marked[states[at]] = False
    return kept


@inline
def add_learnt(packed: Packed, domains: Domains, clauses: Clauses) -> None:
    """Apply the clause that `learn` wrote, once the search is back at its level. At level 0 it need not be kept."""
    number = clauses.counts[N_CLAUSES]
    enforce(packed, domains, clauses, number, int64(clauses.variable_of[clauses.states[clauses.first[number]]]))
    if domains.counts[LEVEL] > 0:
        _watch(clauses, 2 * number)
        _watch(clauses, 2 * number + 1)
        clauses.counts[N_CLAUSES] += 1
