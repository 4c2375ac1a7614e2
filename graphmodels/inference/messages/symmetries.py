"""States that a model cannot tell apart have the same marginals, whichever of its phases BP has found."""

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.inference.run import Run
from graphmodels.model.groups import Group


def averaged_over_symmetries(run: Run, component: Ints, probabilities: Floats) -> Floats:
    """Average over the states that can trade places throughout a connected component, at no change in energy."""
    is_potts = np.ones(component.max() + 1, bool)
    is_cyclic = is_potts & run.graph.variables.uniform
    for group in run.graph.groups.values():
        if group.arity > 1:
            touched, (allows_all, allows_shifts) = component[group.scopes[:, 0]], _symmetries_of(group)
            is_potts[touched] &= allows_all
            is_cyclic[touched] &= allows_shifts
    if not (is_potts | is_cyclic).any():
        return probabilities
    costs = run.graph.variables.by_state(run.packed.unary, np.inf)
    averaged = probabilities.copy()
    for state in range(costs.shape[1]):
        differs = np.zeros((len(is_potts), costs.shape[1]), bool)
        variables, others = np.nonzero(costs != costs[:, state, None])
        differs[component[variables], others] = True
        # A shift moves every state, so all must cost the same.
        differs[~is_potts & (differs.any(axis=1) | ~is_cyclic)] = True
        differs[:, state] = False
        averaged[:, state] = probabilities.mean(axis=1, where=~differs[component])
    return averaged


def _symmetries_of(group: Group) -> tuple[bool, bool]:
    """Whether its costs stay the same under every permutation of the states, and under shifts of them."""
    states = np.arange(group.lookup.shape[0])
    allows_shifts = _is_unchanged(group, np.roll(states, 1))
    swap = np.concatenate([states[:2][::-1], states[2:]])  # with the shifts, one swap makes every permutation
    return group.lookup.reach == 0 or (allows_shifts and _is_unchanged(group, swap)), allows_shifts


def _is_unchanged(group: Group, order: Ints) -> bool:
    if group.lookup.shape != (len(order),) * 2:
        return False
    tables = group.raw_tables()[: None if group.lookup.step else 1]
    return np.allclose(tables[:, order][:, :, order], tables, rtol=1e-12, atol=1e-12)
