"""Hard constraints: drop the states that cannot occur, by arc consistency."""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import inline, int64, kernel, subroutine
from graphmodels.errors import ImpossibleError
from graphmodels.model.packed import Packed
from graphmodels.model.variables import Variables

NO_LABELLING = "The evidence and the hard constraints are impossible together: every labelling is forbidden"

# Places in `Domains.counts`.
QUEUED, RULED_OUT, LEVEL, WORK = range(4)
DECISION = 2**31 - 1


class Domains(NamedTuple):
    """The states that are left, and how each of the others was lost. States are numbered as in ``packed.unary``."""

    unary: Floats  # +inf marks a state that is ruled out
    n_left: Ints  # by variable
    trail: Ints  # states in the order in which they were ruled out
    place: Ints  # by state, in the trail
    level: Ints  # by state: the decisions that had been made by then
    reason: Ints  # by state: a factor, ~clause, or DECISION
    hard: Bools  # the factors that forbid something
    queued: Bools
    queue: Ints
    counts: Ints  # the lengths of queue and trail, decisions made, and table entries visited
    combination: Ints  # scratch: a state for each place in a scope
    supported: Bools  # by state; all false between calls


def prune(packed: Packed, variables: Variables) -> Packed:
    """Give infinite unary cost to the states that arc consistency rules out. Raises if none is left.

    ``variables`` are the user's own, which come before any hidden ones.
    """
    if packed.constant == np.inf:
        raise ImpossibleError(f"{NO_LABELLING}.")
    if packed.unary.max() == np.inf:
        least = np.minimum.reduceat(packed.unary[: packed.first_state[-1]], packed.first_state[:-1])
        if least.max() == np.inf:
            raise _no_state_left(variables, int(least.argmax()))
    if not has_hard_factors(packed):
        return packed
    domains = domains_of(packed)
    domains.counts[QUEUED] = domains.hard.sum()
    domains.queue[: domains.counts[QUEUED]] = np.flatnonzero(domains.hard)
    domains.queued[:] = domains.hard
    if (broken := propagate(packed, domains)) >= 0:
        scope = packed.scope[packed.first_end[broken] : packed.first_end[broken + 1]]
        raise _no_state_left(variables, int(scope.min()))
    return packed._replace(unary=domains.unary)


def _no_state_left(variables: Variables, index: int) -> ImpossibleError:
    where = f"; {variables.name(index)!r} has no state left" if index < len(variables) else ""
    return ImpossibleError(f"{NO_LABELLING}{where}.")


def has_hard_factors(packed: Packed) -> bool:
    """Whether a factor over several variables forbids anything."""
    return bool(packed.values.max() == np.inf)


def table_sizes(packed: Packed) -> Ints:
    """The entries of each factor's table; 0 for a distance."""
    leading = packed.first_end[:-1]
    return np.where(packed.reach < 0, packed.stride[leading] * packed.cardinalities[packed.scope[leading]], 0)


def hard_factors(packed: Packed) -> Bools:
    """Which factors forbid something."""
    forbidden = np.flatnonzero(packed.values == np.inf)
    return forbidden.searchsorted(packed.offset + table_sizes(packed)) > forbidden.searchsorted(packed.offset)


def live_states(packed: Packed) -> tuple[Bools, Ints]:
    """Which states have a finite unary cost, and how many of them each variable has."""
    alive = packed.unary[: packed.first_state[-1]] < np.inf
    return alive, np.add.reduceat(alive, packed.first_state[:-1], dtype=np.int64)


def domains_of(packed: Packed) -> Domains:
    """Every state of finite unary cost is left, and nothing is queued."""
    hard = hard_factors(packed)
    trail, place, level, reason = np.zeros((4, len(packed.unary)), np.int32)
    return Domains(
        unary=packed.unary.copy(),
        n_left=live_states(packed)[1],
        trail=trail,
        place=place,
        level=level,
        reason=reason,
        hard=hard,
        queued=np.zeros_like(hard),
        queue=np.empty(len(hard), np.int64),
        counts=np.zeros(4, np.int64),
        combination=np.empty((2, np.diff(packed.first_end).max()), np.int64),
        supported=np.zeros(len(packed.unary), bool),
    )


@subroutine
def rule_out(packed: Packed, domains: Domains, variable: int, state: int, reason: int) -> None:
    """Drop a state, given by its flat number, and queue the variable's hard factors."""
    if domains.unary[state] == np.inf:
        return
    domains.unary[state] = np.inf
    domains.n_left[variable] -= 1
    place = domains.counts[RULED_OUT]
    domains.trail[place], domains.counts[RULED_OUT] = state, place + 1
    domains.place[state], domains.level[state], domains.reason[state] = place, domains.counts[LEVEL], reason
    for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
        factor = packed.link_factor[link]
        if domains.hard[factor] and not domains.queued[factor]:
            domains.queued[factor] = True
            domains.queue[domains.counts[QUEUED]] = factor
            domains.counts[QUEUED] += 1


@kernel
def propagate(packed: Packed, domains: Domains) -> int:
    """Empty the queue. Returns a factor that allows none of the states left, or -1. No variable loses its last."""
    broken = -1
    while domains.counts[QUEUED]:
        domains.counts[QUEUED] -= 1
        factor = domains.queue[domains.counts[QUEUED]]
        if broken < 0 and not _revise(packed, domains, factor):
            broken = factor
        domains.queued[factor] = False
    return broken


@inline
def _next_left(domains: Domains, state: int, stop: int) -> int:
    while state < stop and domains.unary[state] == np.inf:
        state += 1
    return state


@inline
def _revise(packed: Packed, domains: Domains, factor: int) -> bool:
    """Rule out the states that no allowed entry of a factor has. Returns False if it has no allowed entry."""
    first, arity = int64(packed.first_end[factor]), int64(packed.first_end[factor + 1] - packed.first_end[factor])
    states, lowest, at = domains.combination[0], domains.combination[1], packed.offset[factor]
    for axis in range(arity):
        begin = int64(packed.first_state[packed.scope[first + axis]])
        states[axis] = lowest[axis] = _next_left(domains, begin, len(domains.unary))
        at += packed.stride[first + axis] * (states[axis] - begin)

    is_possible, axis = False, 0
    while axis < arity:  # through the combinations of the states that are left, as an odometer goes
        domains.counts[WORK] += 2 * arity
        if packed.values[at] < np.inf:
            is_possible = True
            for each in range(arity):
                domains.supported[states[each]] = True
        axis = 0
        while axis < arity:
            stop = int64(packed.first_state[packed.scope[first + axis] + 1])
            following = _next_left(domains, states[axis] + 1, stop)
            state = following if following < stop else lowest[axis]
            at, states[axis] = at + packed.stride[first + axis] * (state - states[axis]), state
            if following < stop:
                break
            axis += 1

    for axis in range(arity if is_possible else 0):
        variable = int64(packed.scope[first + axis])
        for state in range(lowest[axis], int64(packed.first_state[variable + 1])):
            if not domains.supported[state] and domains.unary[state] < np.inf:
                rule_out(packed, domains, variable, state, factor)
            domains.supported[state] = False
    return is_possible
