"""How far `auto` falls behind our best named solver, when each has the same time."""

import contextlib
import math
from pathlib import Path

import families
from common import row, run_parts, timed

import graphmodels as gm

_SECONDS = {900: 0.15, 3600: 0.4, 14_400: 1.0}  # by the number of variables


def regret(data: Path) -> None:
    """auto's energy above the best, as a share of that best's size"""
    row("family", *(f"{size:,} variables: regret %, best solver" for size in _SECONDS))
    for family in families.ALL:
        for solver in ("auto", "annealing", "trws", "lbp"):
            gm.solve(family(400), solver, time_limit=0.05)  # loads the kernels
        row(family.__name__.replace("_", " "), *(_regret(family(size), seconds) for size, seconds in _SECONDS.items()))


def _regret(graph: gm.FactorGraph, seconds: float) -> str:
    short, long = (
        timed(lambda sweeps=sweeps: gm.solve(graph, gm.Annealing(sweeps)), 1, False)[0] for sweeps in (10, 60)
    )
    sweeps = max(10, int(0.8 * (seconds - short) * 50 / max(long - short, 0.2 * long)))  # annealing must have cooled
    energies = {}
    for solver in (gm.Annealing(sweeps, restarts=9), gm.TRWS(10**6), gm.LBP(10**6, damping=0.5), gm.Expansion()):
        with contextlib.suppress(gm.NotApplicableError):
            energies[solver.name] = gm.solve(graph, solver, time_limit=seconds).energy
    name, found = min(energies, key=energies.__getitem__), gm.solve(graph, time_limit=seconds).energy
    if math.isinf(energies[name]):
        return "none found a labelling" if math.isinf(found) else "only auto found a labelling"
    return f"{100 * (found - energies[name]) / abs(energies[name]):.2f}, {name}"


if __name__ == "__main__":
    run_parts(__doc__, regret)
