"""Moves on graphs with factors over more than two variables, which no cut can hold.

Each such factor is replaced by what a change of one variable would cost in it. That is true only near the present
labels, so a move is kept only if the real energy falls, and is otherwise tried again in a smaller region. The idea is
that of Gorelick, Schmidt and Boykov, "Fast trust region for segmentation" (2013).
"""

import collections

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.inference.common.hidden import complete, dependants_of
from graphmodels.inference.cuts.fusion import NO_FLOW, Fusion
from graphmodels.inference.local.single_site import all_local_costs
from graphmodels.inference.run import Run
from graphmodels.model.graph import FactorGraph
from graphmodels.model.packed import joining_groups

_MOST_REGIONS = 15  # in one move


def needs_linearising(run: Run) -> bool:
    """Whether a cut cannot weigh every factor."""
    return not run.packed.is_pairwise or dependants_of(run.graph) is not None


class LinearisedFusion:
    """Stands in for `Fusion`."""

    def __init__(self, run: Run) -> None:
        self._run, graph = run, run.graph
        dependants = dependants_of(graph)
        self._is_free = np.ones(graph.n_variables, bool) if dependants is None else dependants.defined_by < 0
        groups = dict(joining_groups(graph.groups))
        pairs = {name: group for name, group in groups.items() if group.arity == 2}
        pairs = {name: group for name, group in pairs.items() if self._is_free[group.scopes].all()}
        is_cut = np.repeat([name in pairs for name in groups], [len(group) for group in groups.values()])
        # A weight of zero would still forbid, so the cut's pairs are made to read the spare zeros after all tables.
        self._rest = run.packed._replace(
            offset=np.where(is_cut, len(run.packed.values) - 1, run.packed.offset),
            stride=np.where(is_cut.repeat(np.diff(run.packed.first_end)), 0, run.packed.stride),
        )
        self._pairs = FactorGraph(graph.variables, pairs, {name: graph.weights[name] for name in pairs}).packed
        self._has_state = np.arange(graph.variables.most_states) < graph.variables.cardinalities[:, None]

    def fuse(self, labels: Ints, keep: Ints, take: Ints, flow: Floats = NO_FLOW) -> bool:
        """As `Fusion.fuse`, but with no use for a flow."""
        run = self._run
        energy = first_energy = run.packed.energy(complete(run.graph, labels))
        regions, fusion = collections.deque([np.flatnonzero(self._is_free)]), self._about(labels)
        for _ in range(_MOST_REGIONS):
            if not regions or run.out_of_time:
                break
            region, proposal, kept, taken = regions.popleft(), labels.copy(), labels.copy(), labels.copy()
            kept[region], taken[region] = keep[region], take[region]
            if not fusion.fuse(proposal, kept, taken):
                continue
            moved = np.flatnonzero(proposal != labels)
            if (found := run.packed.energy(complete(run.graph, proposal))) < energy:
                labels[:], energy, fusion = proposal, found, self._about(proposal)
            elif len(moved) > 1:
                regions.extend(np.array_split(moved, 2))
        return energy < first_energy

    def _about(self, labels: Ints) -> Fusion:
        costs = all_local_costs(self._run.graph, self._rest, labels)[:, : self._has_state.shape[1]]
        unary = np.zeros_like(self._pairs.unary)
        unary[: self._pairs.first_state[-1]] = costs[self._has_state]
        return Fusion(self._run, self._pairs._replace(unary=unary))
