"""Fusion moves: the best mix of two labellings of a pairwise graph, by one minimum cut."""

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import copy_in_threads, in_spans, in_threads, inline, kernel, spans, uint32, uint64
from graphmodels.inference.common.constraints import has_hard_factors
from graphmodels.inference.cuts.maxflow import Network, sink_side
from graphmodels.inference.cuts.switched_pairs import SwitchedPairs
from graphmodels.inference.exact.elimination_order import breadth_first
from graphmodels.inference.run import Run
from graphmodels.model.expansion import Expanded
from graphmodels.model.packed import Packed, n_states

_SMALLEST_PART = 1 << 12  # variables
NO_FLOW = np.empty(0, np.float32)
# First one variable of each undecided component, which is enough to break a symmetry; then random shares.
_SHARES_TO_HOLD = (0.0, 0.15, 0.2, 0.3, 0.5)


class Fusion:
    """Cuts over the run's graph, or over ``packed``. Variables with no choice in a move are left out of its network."""

    def __init__(self, run: Run, packed: Packed | None = None) -> None:
        self.run, self.packed = run, run.packed if packed is None else packed
        n, n_links = self.packed.n_variables, len(self.packed.scope)
        head, sister = np.empty((2, n_links), np.uint32)
        self._space = Network(np.empty(n + 1, np.uint32), head, sister, np.empty(n_links), np.empty(n))
        self._node_of, self._arc_of = np.empty(n, np.int32), np.empty(n_links, np.uint32)
        self._members = np.empty(n, np.int32)
        self._pairs = None
        if packed is None and isinstance(run.graph, Expanded) and len(run.graph.switches):
            self._pairs = SwitchedPairs(run.graph, self.packed)
        self._forbidden = _above_all_finite_costs(self.packed) if has_hard_factors(self.packed) else np.inf

    def fuse(self, labels: Ints, keep: Ints, take: Ints, flow: Floats = NO_FLOW) -> bool:
        """Give each variable its state in ``keep`` or in ``take``. Returns whether that improved ``labels``.

        Where a cut leaves variables undecided, some are held at their labels, which lets the next cut decide
        others and never raises the energy (QPBO-I; Rother et al. 2007). Overwrites ``keep`` and ``take``.
        """
        improved, undecided = self.cut(labels, keep, take, flow)
        for share in _SHARES_TO_HOLD:
            if not len(undecided) or self.run.out_of_time:
                break
            free = np.zeros(len(labels), bool)
            free[undecided] = True
            free[self._to_hold(undecided, free, share)] = False
            keep, take = np.where(free, keep, labels), np.where(free, take, labels)
            gained, undecided = self.cut(labels, keep, take)
            improved |= gained
        return improved

    def _to_hold(self, undecided: Ints, is_undecided: Bools, share: float) -> Ints:
        if share:
            return undecided[self.run.rng.random(len(undecided)) < share]
        found, component = breadth_first(self.packed, is_undecided, int(self.run.rng.choice(undecided)))
        return found[np.unique(component, return_index=True)[1]]

    def cut(self, labels: Ints, keep: Ints, take: Ints, flow: Floats = NO_FLOW) -> tuple[bool, Ints]:
        """Mix ``keep`` and ``take`` by one cut, if that lowers the energy of ``labels``.

        ``flow`` has a float32 for each pair. It starts the cut and is updated, which saves most of the
        work when a similar move comes round again.

        Returns whether ``labels`` changed, and the variables left undecided. With none, the mix is the best.
        """
        packed, space = self._pairs.in_move(keep, take) if self._pairs else self.packed, self._space
        n = self._number_nodes(packed, keep, take)
        members, parts = self._members[:n], spans(n, _SMALLEST_PART)
        network = space._replace(first_arc=space.first_arc[: n + 1], terminal=space.terminal[:n])
        numbering = members, self._node_of, self._arc_of

        def build(part: tuple[int, int]) -> bool:
            return _build(packed, keep, take, self._forbidden, flow, *numbering, network, *part)

        submodular = all(in_threads(build, parts))
        in_threads(lambda part: _pair_arcs(network, self._arc_of, *part), parts)
        side = sink_side(network if submodular else _doubled(network), lambda: self.run.out_of_time)
        if side is None:
            return False, members.copy()
        if submodular and len(flow):
            in_threads(lambda part: _keep_flow(packed, members, network, flow, *part), parts)
        decided = np.ones(n, bool) if submodular else side[:n] != side[n:]
        mix = copy_in_threads(np.empty_like(labels), labels)
        in_spans(lambda part: _mix(keep, take, members[part], side[part], decided[part], mix), n, _SMALLEST_PART)
        before, after = np.sum(in_spans(lambda part: _costs(packed, labels, mix, members[part]), n, _SMALLEST_PART), 0)
        if improved := bool(after < before - 1e-13 * abs(after)):
            copy_in_threads(labels, mix)
        return improved, members[~decided]

    def _number_nodes(self, packed: Packed, keep: Ints, take: Ints) -> int:
        """A node for each variable that has a choice. Returns how many there are."""
        parts = spans(len(keep), _SMALLEST_PART)
        counts = in_threads(lambda part: _count_choices(packed, keep, take, *part), parts)
        firsts = np.cumsum([(0, 0), *counts], axis=0).tolist()
        outputs = self._members, self._node_of, self._space.first_arc
        in_threads(lambda at: _number(packed, keep, take, parts[at], tuple(firsts[at]), *outputs), range(len(parts)))
        n_nodes, n_arcs = firsts[-1]
        self._space.first_arc[n_nodes] = n_arcs
        return n_nodes


def _above_all_finite_costs(packed: Packed) -> float:
    unary, values = (np.abs(costs[np.isfinite(costs)]) for costs in (packed.unary, packed.values))
    return float(4 * (unary.sum() + np.abs(packed.weight).sum() * values.max()) + 1)


def _doubled(network: Network) -> Network:
    """QPBO (Kolmogorov and Rother 2007): a node for each choice and one for its opposite.

    An edge that rewards disagreement joins a choice to the other's opposite, and so becomes submodular.
    """
    n, n_arcs = len(network.terminal), int(network.first_arc[-1])
    head, sister, capacity = network.head[:n_arcs], network.sister[:n_arcs], network.capacity[:n_arcs]
    # The two arcs of an edge differ by the starting flow, so only their sum tells its sign.
    crossing = capacity + capacity[sister] < 0
    return Network(
        np.concatenate([network.first_arc[:-1], network.first_arc + n_arcs]),
        np.concatenate([head + n * crossing, head + n * ~crossing]).astype(np.uint32),
        np.concatenate([sister + n_arcs * crossing, sister + n_arcs * ~crossing]).astype(np.uint32),
        np.abs(np.concatenate([capacity, capacity[sister]])),
        np.concatenate([network.terminal, -network.terminal]),
    )


@inline
def _cost(packed: Packed, at: int, weight: float, forbidden: float) -> float:
    value = packed.values[uint64(at)]
    return weight * value if value < np.inf else forbidden


@kernel
def _count_choices(packed: Packed, keep: Ints, take: Ints, begin: int, stop: int) -> tuple[int, int]:
    """The variables that have a choice, and their links. One whose option is forbidden gets the other for both."""
    n_nodes, n_arcs = 0, 0
    for variable in range(uint32(begin), uint32(stop)):
        if keep[variable] != take[variable]:
            at, count = packed.first_state[variable], n_states(packed, variable)
            if take[variable] >= count or packed.unary[uint64(at + take[variable])] == np.inf:
                take[variable] = keep[variable]
            elif keep[variable] >= count or packed.unary[uint64(at + keep[variable])] == np.inf:
                keep[variable] = take[variable]
            else:
                n_nodes, n_arcs = n_nodes + 1, n_arcs + packed.first_link[variable + 1] - packed.first_link[variable]
    return n_nodes, n_arcs


@kernel
def _number(
    packed: Packed,
    keep: Ints,
    take: Ints,
    variables: tuple[int, int],
    firsts: tuple[int, int],
    members: Ints,
    node_of: Ints,
    first_arc: Ints,
) -> None:
    node, arc = firsts
    for variable in range(uint32(variables[0]), uint32(variables[1])):
        node_of[variable] = -1
        if keep[variable] != take[variable]:
            members[node], node_of[variable], first_arc[node] = variable, node, arc
            node, arc = node + 1, arc + packed.first_link[variable + 1] - packed.first_link[variable]


@kernel
def _build(
    packed: Packed,
    keep: Ints,
    take: Ints,
    forbidden: float,
    flow: Floats,
    members: Ints,
    node_of: Ints,
    arc_of: Ints,
    network: Network,
    begin: int,
    stop: int,
) -> bool:
    """Write each pair as a cost for disagreeing plus a cost at each end. The sink's side means ``take``."""
    submodular = True
    for node in range(begin, stop):
        variable = uint32(members[node])
        at = packed.first_state[variable]
        terminal = packed.unary[at + take[variable]] - packed.unary[at + keep[variable]]
        arc = network.first_arc[node]
        for link in range(uint32(packed.first_link[variable]), uint32(packed.first_link[variable + 1])):
            end = uint32(packed.link_end[link])
            factor, far = end >> uint32(1), end ^ uint32(1)
            other, weight = uint32(packed.scope[far]), packed.weight[factor]
            kept = packed.offset[factor] + packed.stride[end] * keep[variable]
            taken = packed.offset[factor] + packed.stride[end] * take[variable]
            other_kept, other_taken = packed.stride[far] * keep[other], packed.stride[far] * take[other]
            neither = _cost(packed, kept + other_kept, weight, forbidden)
            only_this = _cost(packed, taken + other_kept, weight, forbidden)
            only_other = _cost(packed, kept + other_taken, weight, forbidden)
            both = _cost(packed, taken + other_taken, weight, forbidden)
            disagreeing = ((only_this + only_other) - (neither + both)) / 2
            if disagreeing < 0:
                if disagreeing < -1e-14 * (abs(neither) + abs(both)):
                    submodular = False
                else:
                    disagreeing = 0.0
            pushed = 0.0
            if len(flow) and disagreeing > 0:
                pushed = max(-disagreeing, min(disagreeing, -flow[factor] if end & 1 else flow[factor]))
            terminal += only_this - neither - disagreeing - pushed
            alone = node_of[other] < 0  # then the arc is an empty loop
            network.head[arc], network.capacity[arc] = node if alone else node_of[other], disagreeing - pushed
            network.sister[arc], arc_of[end] = end if alone else far, arc
            arc += uint32(1)
        network.terminal[node] = terminal
    return submodular


@kernel
def _pair_arcs(network: Network, arc_of: Ints, begin: int, stop: int) -> None:
    for arc in range(network.first_arc[begin], network.first_arc[stop]):
        network.sister[arc] = arc_of[network.sister[arc]]


@kernel
def _keep_flow(packed: Packed, members: Ints, network: Network, flow: Floats, begin: int, stop: int) -> None:
    for node in range(begin, stop):
        link = packed.first_link[members[node]]
        for arc in range(network.first_arc[node], network.first_arc[node + 1]):
            end = uint32(packed.link_end[link])
            if not end & 1:
                flow[end >> uint32(1)] = (network.capacity[network.sister[arc]] - network.capacity[arc]) / 2
            link += 1


@kernel
def _mix(keep: Ints, take: Ints, members: Ints, side: Bools, decided: Bools, mix: Ints) -> None:
    for node in range(len(members)):
        if decided[node]:
            variable = uint32(members[node])
            mix[variable] = take[variable] if side[node] else keep[variable]


@kernel
def _costs(packed: Packed, labels: Ints, mix: Ints, members: Ints) -> tuple[float, float]:
    """Of the factors that some members' changes touch, before and after. Each pair is counted by one of its ends."""
    before = after = 0.0
    for variable in members:
        if mix[variable] != labels[variable]:
            before += packed.unary[packed.first_state[variable] + labels[variable]]
            after += packed.unary[packed.first_state[variable] + mix[variable]]
            for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
                end = packed.link_end[link]
                other, at, weight = packed.scope[end ^ 1], packed.offset[end >> 1], packed.weight[end >> 1]
                if mix[other] == labels[other] or other > variable:
                    near, far = packed.stride[end], packed.stride[end ^ 1]
                    before += _cost(packed, at + near * labels[variable] + far * labels[other], weight, np.inf)
                    after += _cost(packed, at + near * mix[variable] + far * mix[other], weight, np.inf)
    return before, after
