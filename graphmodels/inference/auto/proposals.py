"""A way out of a deep local minimum: propose a fresh labelling, improve it part by part, and merge it into the best."""

import math

from graphmodels.arrays import Ints
from graphmodels.inference.auto.neighbourhoods import Neighbourhoods
from graphmodels.inference.exact.solver import ENTRIES_PER_SECOND
from graphmodels.inference.local.annealing import Annealing
from graphmodels.inference.local.single_site import sweep_size, typical_gap
from graphmodels.inference.messages.passing import MessagePassing
from graphmodels.inference.run import Run


def merge_fresh_proposal(run: Run, neighbourhoods: Neighbourhoods, turn: int) -> float:
    """First the best so far is improved; then BP and annealing take turns. Returns the work done, in sweeps."""
    labels, sweeps = run.start, max(20, min(300, 2_000_000 // sweep_size(run)))
    effort = min(turn // 4, turn % 5 + 1)  # doublings: cheap turns first, then a mix
    if turn % 2:
        labels = _propose_by_messages(run.stage("lbp"), neighbourhoods, sweeps // 2, noise=0.1 if turn > 1 else 0.0)
    elif turn:
        Annealing(sweeps << effort).anneal(run.stage("annealing"), labels, 2.0 ** run.rng.uniform(-1, 1))
    n_parts = 4 if run.time_limit is None else 30
    _improve(run.stage("exact parts"), neighbourhoods, labels, 2.0 ** (10 + effort), n_parts)
    best = run.start
    neighbourhoods.fuse(best, labels, _merge_clique(run))
    run.offer(best)
    return 2.0 * (sweeps << effort)


def _merge_clique(run: Run) -> float:
    """As large as would take a fifth of the time left, or of ten seconds, if every variable had one."""
    entries = 0.2 * min(run.seconds_left, 10) * ENTRIES_PER_SECOND
    return min(max(entries / run.graph.n_variables, 2.0**8), 2.0**16)


def _propose_by_messages(run: Run, neighbourhoods: Neighbourhoods, iterations: int, noise: float) -> Ints:
    """Damped BP crosses hard constraints that stop single moves. The labellings on its way are merged."""
    passing, labels, energy = MessagePassing(run, damping=run.rng.uniform(0.4, 0.8)), run.start, math.inf
    unary = passing.routes.unary  # these messages' own copy
    unary += noise * run.rng.random() * typical_gap(run, labels) * run.rng.standard_normal(len(unary))
    for iteration in run.iterations(iterations):
        change = passing.iterate()
        decoded = passing.decode()
        if (found := run.offer(decoded)) < math.inf and energy < math.inf and iteration % 10 == 0:
            neighbourhoods.fuse(labels, decoded, _merge_clique(run) / 16)
            energy = run.offer(labels)
        if found < energy:
            labels, energy = decoded, found
        if change < 1e-6:
            break
    return labels


def _improve(run: Run, neighbourhoods: Neighbourhoods, labels: Ints, largest_clique: float, most: int) -> None:
    energy, failures = run.offer(labels), 0
    for _ in run.iterations(most):
        neighbourhoods.improve(labels, largest_clique)
        previous, energy = energy, run.offer(labels)
        failures = 0 if energy < previous else failures + 1
        if failures == 3:
            return
