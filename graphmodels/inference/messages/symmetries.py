"""States that a model cannot tell apart have the same marginals, whichever of its phases BP has found."""

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.inference.run import Run
from graphmodels.model.groups import LARGEST_COST, Group


def averaged_over_symmetries(run: Run, component: Ints, probabilities: Floats) -> Floats:
    """Average over the states that can trade places throughout a connected component, at no change in energy."""
    is_potts = np.ones(component.max() + 1, bool)
    is_cyclic = is_potts & run.graph.variables.uniform
    for group in run.graph.groups.values():
        if group.arity > 1:
            is_potts[component[group.scopes[:, 0]]] &= _is_potts(group)
            is_cyclic[component[group.scopes[:, 0]]] &= _is_cyclic(group)
    if not (is_potts | is_cyclic).any():
        return probabilities
    costs = np.minimum(run.graph.variables.by_state(run.packed.unary, np.inf), LARGEST_COST)
    averaged = probabilities.copy()
    for state in range(costs.shape[1]):
        differs = np.zeros((component.max() + 1, costs.shape[1]), bool)
        variables, others = np.nonzero(costs != costs[:, state, None])
        differs[component[variables], others] = True
        # A shift moves every state, so all must cost the same.
        differs[~is_potts & (differs.any(axis=1) | ~is_cyclic)] = True
        differs[:, state] = False
        averaged[:, state] = probabilities.mean(axis=1, where=~differs[component])
    return averaged


def _is_potts(group: Group) -> bool:
    """Whether its costs stay the same under every permutation of the states. A shift and one swap make them all."""
    if group.lookup.reach == 0:
        return True
    swap = np.arange(group.lookup.shape[0])
    swap[:2] = swap[:2][::-1]
    return _is_cyclic(group) and _is_unchanged(group, swap)


def _is_cyclic(group: Group) -> bool:
    return _is_unchanged(group, np.roll(np.arange(group.lookup.shape[0]), 1))


def _is_unchanged(group: Group, order: Ints) -> bool:
    if group.lookup.shape != (len(order),) * 2:
        return False
    tables = group.raw_tables()[: None if group.lookup.step else 1]
    return np.allclose(tables[:, order][:, :, order], tables, rtol=1e-12, atol=1e-12)
