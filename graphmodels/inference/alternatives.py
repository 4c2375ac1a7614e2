"""Beyond the one best labelling: the k best, and the best for each state. Both solve restricted copies of a graph."""

import heapq
import itertools
import math
from typing import Any

import numpy as np

from graphmodels.arrays import Bools, Floats, check_counts
from graphmodels.errors import ImpossibleError
from graphmodels.inference.driver import as_graph, solve
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.results import Solution
from graphmodels.model.factors import Unary
from graphmodels.model.graph import FactorGraph, Labelling


def k_best(graph: Any, k: int, solver: SolverLike = "exact", *, evidence: Labelling | None = None) -> list[Solution]:
    """The k labellings of least energy, or all that are allowed if those are fewer. None at all is an error.

    It solves up to ``k * n_variables`` restricted graphs, and is exact where the solver is.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        k: How many.
        solver: A name, or a solver with its settings.
        evidence: As in `solve`.

    Returns:
        Distinct solutions, from the best. Each one's bound is for its own part of the search.

    References:
        E. L. Lawler, "A procedure for computing the K best solutions to discrete optimization problems and its
            application to the shortest path problem", Management Science 18(7), 1972.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [3, 0]])])
        >>> [(each.labels.tolist(), each.energy) for each in gm.k_best(graph, 3)]
        [([0, 1], 0.0), ([1, 1], 2.0), ([0, 0], 3.0)]
    """
    check_counts(k=k)
    graph, found, ties = as_graph(graph, evidence), list[Solution](), itertools.count()
    best = solve(graph, solver)
    waiting = [(best.energy, next(ties), best, _all_states(graph))] if best.energy < math.inf else []
    while waiting and len(found) < k:
        *_, solution, allowed = heapq.heappop(waiting)
        found.append(solution)
        # The other labellings of this part agree with the solution up to some variable, and differ there.
        for variable, state in enumerate(solution.labels.ravel() if len(found) < k else ()):
            part = allowed.copy()
            part[variable, state] = False
            if part[variable].any() and (other := _best_within(graph, part, solver)) is not None:
                heapq.heappush(waiting, (other.energy, next(ties), other, part))
            allowed[variable] = np.arange(allowed.shape[1]) == state
        waiting = heapq.nsmallest(k - len(found), waiting)
    return sorted(found, key=lambda solution: solution.energy)


def max_marginals(graph: Any, solver: SolverLike = "exact", *, evidence: Labelling | None = None) -> Floats:
    """For each state of each variable, the least energy of a labelling that has it.

    It solves the graph once for each state, and is exact where the solver is. For a large graph, `Messages` with
    ``kind="max"`` gives belief propagation's estimates, all at once.

    Args:
        graph: A `FactorGraph`, or a discrete pgmpy model.
        solver: A name, or a solver with its settings.
        evidence: As in `solve`.

    Returns:
        ``(*graph.shape, K)`` energies, with +inf for a state that is impossible or that a variable lacks.

    Examples:
        >>> import graphmodels as gm
        >>> gm.max_marginals(gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [3, 0]]), gm.Potts([(0, 1)])])).tolist()
        [[1.0, 2.0], [3.0, 1.0]]
    """
    graph = as_graph(graph, evidence)
    best, states, variables = solve(graph, solver), _all_states(graph), np.arange(graph.n_variables)
    energies = np.full(states.shape, np.inf)
    energies[variables, best.labels.ravel()] = best.energy
    for variable, state in np.argwhere(states & np.isinf(energies)):
        part = states.copy()
        part[variable] = np.arange(states.shape[1]) == state
        if (found := _best_within(graph, part, solver)) is not None:
            np.minimum.at(energies, (variables, found.labels.ravel()), found.energy)
    return energies.reshape(*graph.shape, -1)


def _all_states(graph: FactorGraph) -> Bools:
    return np.arange(graph.variables.most_states) < graph.variables.cardinalities[:, None]


def _best_within(graph: FactorGraph, allowed: Bools, solver: SolverLike) -> Solution | None:
    try:
        found = solve(graph.with_groups({graph.free_name("allowed"): Unary(np.where(allowed, 0, np.inf))}), solver)
    except ImpossibleError:
        return None
    return found if found.energy < math.inf else None
