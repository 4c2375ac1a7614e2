"""Weighted mini-buckets with one pass of moment matching, which bound log Z from above and guide a sampler."""

import math
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.inference.common.constraints import live_states
from graphmodels.inference.exact.elimination_order import greedy_order
from graphmodels.inference.exact.potentials import Potential, log_sum
from graphmodels.inference.run import Run
from graphmodels.model.factor_lists import merged_tables

_MOST_ENTRIES = 2**26  # in all the buckets that are kept, and in all the particles
_HOPELESS = 1e100  # entries: past this, the search for an order ends and the variables keep their own


class Elimination(NamedTuple):
    """A bucket for each variable with several states, in the order of elimination. Scopes are places in that order."""

    upper_bound: float
    is_exact: bool  # because no bucket had to be split
    received: list[list[Potential]]
    sent: list[list[Potential]]


def eliminate(run: Run, max_table: int, *, keep: bool = False) -> Elimination:
    """Sum each variable out, in parts of at most ``max_table`` entries. The buckets are left empty unless kept."""
    packed, (alive, counts) = run.packed, live_states(run.packed)
    found = greedy_order(packed, counts, np.zeros(len(counts)), np.ones(len(counts)), _HOPELESS)
    order = np.flatnonzero(counts > 1) if found is None else found.variables
    places, sizes = dict(zip(order.tolist(), range(len(order)))), counts[order].tolist()
    states = [np.flatnonzero(each) for each in np.split(alive, packed.first_state[1:-1])]
    buckets: list[list[Potential]] = [[] for _ in range(len(order) + 1)]  # the last holds the constants

    def store(potential: Potential) -> None:
        buckets[potential.scope[0] if potential.scope else -1].append(potential)

    for scope, costs in merged_tables(run.graph).items():
        free = [places[variable] for variable in scope if variable in places]
        logs = -np.asarray(costs)[np.ix_(*(states[variable] for variable in scope))]
        store(
            Potential(tuple(sorted(free)), logs.reshape([sizes[place] for place in free]).transpose(np.argsort(free)))
        )
    sent, is_exact = [], True
    for place in range(len(order)):
        parts = _mini_buckets(buckets[place], sizes, max_table)
        parts = _matched(parts) if len(parts) > 1 else parts
        # By Hölder's inequality, with equal weights.
        sent.append([Potential(scope[1:], log_sum(len(parts) * logs, (0,)) / len(parts)) for scope, logs in parts])
        for message in sent[-1]:
            store(message)
        is_exact &= len(parts) == 1
        if not keep:
            buckets[place], sent[-1] = [], []
    bound = float(sum(each.logs for each in buckets.pop()))
    return Elimination(bound, is_exact, buckets, sent)


def sampled_log_z(run: Run, max_table: int, n_particles: int) -> float:
    """Sequential Monte Carlo, whose estimate of Z has no bias. It is zero if every particle meets a dead end.

    Variables are drawn in the reverse order, with the messages standing in for those still to come. A particle's weight
    is what its bucket really sums to, over what the messages took that to be.
    """
    room = max(_MOST_ENTRIES // run.graph.n_variables, 16)
    elimination, n_particles, rng = eliminate(run, min(max_table, room), keep=True), min(n_particles, room), run.rng
    estimate, particles = elimination.upper_bound, np.zeros((len(elimination.sent), n_particles), np.int32)
    log_weights = np.zeros(n_particles)
    for place in reversed(range(len(particles))):
        by_state = np.broadcast_arrays(log_weights, *(_at(each, particles, 1) for each in elimination.received[place]))
        logs = np.sum(by_state[1:], axis=0)
        assumed = sum(_at(message, particles) for message in elimination.sent[place])
        log_weights = log_weights + log_sum(logs, (0,)) - np.where(np.isinf(assumed), 0, assumed)
        particles[place] = (logs + rng.gumbel(size=logs.shape)).argmax(axis=0)
        if (total := float(log_sum(log_weights, (0,)))) == -math.inf:
            return total
        estimate, log_weights = estimate + total - math.log(n_particles), log_weights - total + math.log(n_particles)
        weights = np.exp(log_weights)
        if np.mean(weights**2) > 2:  # fewer than half the particles still count
            kept = rng.choice(n_particles, n_particles, p=weights / weights.sum())
            particles, log_weights = particles[:, kept], np.zeros(n_particles)
    return estimate


def _mini_buckets(potentials: list[Potential], sizes: list[int], max_table: int) -> list[Potential]:
    """The largest first, each potential joins the first part that has room for it."""
    parts: list[Potential] = []
    for new in sorted(potentials, key=lambda each: -each.logs.size):
        for number, part in enumerate(parts):
            scope = tuple(sorted({*part.scope, *new.scope}))
            if math.prod(sizes[place] for place in scope) <= max(max_table, part.logs.size):
                parts[number] = Potential(scope, part.spread_over(scope) + new.spread_over(scope))
                break
        else:
            parts.append(new)
    return parts


def _matched(parts: list[Potential]) -> list[Potential]:
    """The same product, shared out so that the parts agree about the variables that they all have."""
    shared = tuple(place for place in parts[0].scope if all(place in part.scope for part in parts))
    others = [tuple(axis for axis, place in enumerate(part.scope) if place not in shared) for part in parts]
    marginals = [log_sum(len(parts) * part.logs, axes) / len(parts) for part, axes in zip(parts, others)]
    mean = np.mean(marginals, axis=0)
    shifts = (Potential(shared, mean - np.where(np.isinf(own), 0, own)) for own in marginals)
    return [Potential(part.scope, part.logs + shift.spread_over(part.scope)) for part, shift in zip(parts, shifts)]


def _at(potential: Potential, particles: Ints, first: int = 0) -> Floats:
    """The logs for each column of ``particles``, which comes last. The ``first`` axes stay whole."""
    chosen = potential.logs[(..., *particles[list(potential.scope[first:])])]
    return chosen if len(potential.scope) > first else chosen[..., None]
