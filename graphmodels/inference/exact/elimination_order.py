"""Elimination orders: greedy min-fill with random restarts, against a sweep from one side to the other."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import allocator, inline, int64, kernel, subroutine
from graphmodels.model.packed import Packed

LATE = 1e12  # added to the score of a variable that must wait
_OUT_OF_ROOM, _TOO_LARGE = -1, -2
_SMALLEST_PROBE, _PROBE_SIZE = 200, 2000
_HOPELESS = 2.0**14  # how far past the budget an order may be for others still to be tried


class Order(NamedTuple):
    """Variables in the order of their elimination, each with the neighbours that it then has."""

    variables: Ints
    first_neighbour: Ints
    neighbours: Ints
    work: float  # the entries of all cliques


class _Graph(NamedTuple):
    """The graph as elimination leaves it: linked lists of neighbours, and a hash set of edges."""

    gone: Bools
    log_states: Floats
    log_clique: Floats
    degree: Ints
    fill: Ints  # the pairs of a variable's neighbours that are not joined
    first_entry: Ints
    changed: Bools
    changes: Ints
    counts: Ints  # entries and changes in use
    target: Ints
    next_entry: Ints
    edges: Ints


def find_order(
    packed: Packed, counts: Ints, budget: float, late: Bools | None = None, hurried: Callable[[], bool] = lambda: False
) -> Order | None:
    """A good order for the variables with several of ``counts`` states left; None if all cost far too much.

    The search goes on while it is cheap beside the elimination. ``hurried`` ends it once an order fits the
    budget. Variables marked ``late`` come last.
    """
    free, limit = counts > 1, budget * _HOPELESS
    bias = np.zeros(len(counts)) if late is None else LATE * late
    probe_size = min(int(free.sum()) // 4, _PROBE_SIZE)
    if probe_size > _SMALLEST_PROBE:  # if a part is too costly, so is the whole
        part = np.zeros_like(free)
        part[breadth_first(packed, free, int(np.flatnonzero(free)[free.sum() // 2]), probe_size)[0]] = True
        probe = find_order(packed, np.where(part, counts, 1), budget, late, hurried)
        if probe is None or probe.work > budget:
            return None
    best = greedy_order(packed, counts, bias, np.ones(len(counts)), limit)
    cost_of_try = 400.0 * (len(packed.scope) + len(counts))
    if best is not None and best.work < 4 * cost_of_try and best.work <= budget:
        return best

    far_side = breadth_first(packed, free, 0)[0][-1:].sum()
    sweep = bias.copy()
    sweep[breadth_first(packed, free, int(far_side))[0]] += 1000.0 * np.arange(np.count_nonzero(free))
    for place in (sweep, bias + 1000.0 * np.arange(len(counts))):
        best = greedy_order(packed, counts, place, np.zeros(len(counts)), best.work if best else limit) or best
    rng, tries = np.random.default_rng(0), 0
    while best is not None and 4 * tries * cost_of_try < min(best.work, budget) and tries < 300:
        if best.work <= budget and hurried():
            break
        gain = 1 + rng.random(len(counts)) * rng.choice([0.1, 0.5, 2.0])
        best = greedy_order(packed, counts, bias + rng.random(len(counts)), gain, best.work) or best
        tries += 1
    return best


def greedy_order(
    packed: Packed,
    counts: Ints,
    bias: Floats,
    gain: Floats,
    limit: float,
    largest_clique: float = math.inf,
    anchors: Floats | None = None,
) -> Order | None:
    """Eliminate by least ``bias + gain * fill``. None if the cliques come to more than ``limit`` entries.

    Where a clique would pass ``largest_clique``, its variable of most ``degree * anchors`` is dropped
    instead. The caller must hold dropped variables fixed, and ignore them among the neighbours.
    """
    anchors = gain if anchors is None else anchors
    order = eliminate_greedily(packed, counts, bias, gain, anchors, float(limit), math.log(largest_clique))
    return order if order.work < math.inf else None


@allocator
def eliminate_greedily(
    packed: Packed, counts: Ints, bias: Floats, gain: Floats, anchors: Floats, limit: float, log_largest: float
) -> Order:
    """`greedy_order`, for kernels too. Past the limit, the work is infinite."""
    n = len(counts)
    room = 2 * len(packed.scope) + 16 * min(n, _PROBE_SIZE)
    while True:
        graph = _Graph(
            gone=np.zeros(n, np.bool_),
            log_states=np.zeros(n),
            log_clique=np.zeros(n),
            degree=np.zeros(n, np.int64),
            fill=np.zeros(n, np.int64),
            first_entry=np.full(n, -1),
            changed=np.zeros(n, np.bool_),
            changes=np.zeros(n, np.int64),
            counts=np.zeros(2, np.int64),
            target=np.empty(room, np.int64),
            next_entry=np.empty(room, np.int64),
            edges=np.full(2 << int(math.log(room) / math.log(2)), -1),
        )
        order = Order(np.zeros(n, np.int64), np.zeros(n + 1, np.int64), np.empty(room, np.int64), 0.0)
        done, work = _eliminate(packed, counts, graph, bias, gain, anchors, limit, log_largest, np.zeros(2 * n), order)
        if done != _OUT_OF_ROOM:
            first = order.first_neighbour[: max(done, 0) + 1]
            work = np.inf if done == _TOO_LARGE else work
            return Order(order.variables[: len(first) - 1], first, order.neighbours[: first[-1]], work)
        room *= 4


def breadth_first(packed: Packed, free: Bools, start: int, limit: int | None = None) -> tuple[Ints, Ints]:
    """Up to ``limit`` free variables, outwards from ``start``, and the number of each one's component."""
    found, component = np.empty((2, len(free)), np.int64)
    count = _breadth_first(packed, free.copy(), start, len(free) if limit is None else limit, found, component)
    return found[:count], component[:count]


@kernel
def _breadth_first(packed: Packed, unseen: Bools, start: int, limit: int, found: Ints, component: Ints) -> int:
    count = done = 0
    for shift in range(len(unseen)):
        seed = start + shift - len(unseen) * (start + shift >= len(unseen))
        if unseen[seed] and count < limit:
            unseen[seed], found[count], component[count] = False, seed, shift
            count += 1
        while done < count < limit:
            variable = found[done]
            done += 1
            for link in range(packed.first_link[variable], packed.first_link[variable + 1]):
                factor = packed.link_factor[link]
                for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
                    other = packed.scope[end]
                    if unseen[other] and count < limit:
                        unseen[other], found[count], component[count] = False, other, shift
                        count += 1
    return count


@inline
def _place(graph: _Graph, a: int, b: int) -> int:
    """Where the edge is in the hash set, or where it would go."""
    key = (a << 32 | b) if a < b else (b << 32 | a)
    place = (key * 0x2545F4914F6CDD1D) >> 32 & (len(graph.edges) - 1)
    while graph.edges[place] >= 0 and graph.edges[place] != key:
        place = (place + 1) & (len(graph.edges) - 1)
    return place


@inline
def _touch(graph: _Graph, variable: int) -> None:
    if not graph.changed[variable]:
        graph.changed[variable], graph.changes[graph.counts[1]] = True, variable
        graph.counts[1] += 1


@subroutine
def _account(graph: _Graph, a: int, b: int, sign: int) -> None:
    """Update degrees and fill for an edge that appears (+1), or that goes (-1) because ``a`` has gone."""
    walked, other = (a, b) if graph.degree[a] < graph.degree[b] or sign < 0 else (b, a)
    common, entry, previous = 0, graph.first_entry[walked], -1
    while entry >= 0:
        third = graph.target[entry]
        if not graph.gone[third]:
            previous = entry
            if third != other and graph.edges[_place(graph, third, other)] >= 0:
                common += 1
                if sign > 0:
                    graph.fill[third] -= 1
                    _touch(graph, third)
        elif previous < 0:
            graph.first_entry[walked] = graph.next_entry[entry]
        else:
            graph.next_entry[previous] = graph.next_entry[entry]
        entry = graph.next_entry[entry]
    for near, far in ((a, b), (b, a)):
        graph.fill[near] += sign * (graph.degree[near] - common - (sign < 0))
        graph.degree[near] += sign
        graph.log_clique[near] += sign * graph.log_states[far]
        _touch(graph, near)


@subroutine
def _join(graph: _Graph, a: int, b: int) -> bool:
    """Add an edge if it is new. False if there is no room."""
    place = _place(graph, a, b)
    if graph.edges[place] < 0:
        if graph.counts[0] + 2 > len(graph.target):
            return False
        _account(graph, a, b, int64(1))
        graph.edges[place] = (a << 32 | b) if a < b else (b << 32 | a)
        for near, far in ((a, b), (b, a)):
            entry = graph.counts[0]
            graph.target[entry], graph.next_entry[entry] = far, graph.first_entry[near]
            graph.first_entry[near], graph.counts[0] = entry, entry + 1
    return True


@subroutine
def _list_neighbours(graph: _Graph, variable: int, out: Ints, at: int) -> int:
    entry = graph.first_entry[variable]
    while entry >= 0:
        if not graph.gone[graph.target[entry]]:
            out[at] = graph.target[entry]
            at += 1
        entry = graph.next_entry[entry]
    return at


@kernel
def _eliminate(
    packed: Packed,
    counts: Ints,
    graph: _Graph,
    bias: Floats,
    gain: Floats,
    anchors: Floats,
    limit: float,
    log_largest: float,
    scores: Floats,
    found: Order,
) -> tuple[int, float]:
    """``scores`` is a tournament tree: the variables are its leaves, and each node is its lesser child."""
    n, done, work = len(bias), 0, 0.0
    order, first, neighbours = found.variables, found.first_neighbour, found.neighbours
    for variable in range(n):
        graph.gone[variable] = counts[variable] <= 1
        graph.log_states[variable] = graph.log_clique[variable] = math.log(counts[variable])
        scores[variable] = scores[n + variable] = np.inf
    for factor in range(len(packed.weight)):
        for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
            for earlier in range(packed.first_end[factor], end):
                a, b = int64(packed.scope[end]), int64(packed.scope[earlier])
                if not (graph.gone[a] or graph.gone[b] or _join(graph, a, b)):
                    return _OUT_OF_ROOM, work
        if graph.counts[0] > 128 * n:  # some clique must then have over 64 variables
            return _TOO_LARGE, work
    for variable in range(n):
        if not graph.gone[variable]:
            _touch(graph, variable)
    while True:
        for change in range(graph.counts[1]):
            variable = graph.changes[change]
            graph.changed[variable], node = False, n + variable
            score = bias[variable] + gain[variable] * graph.fill[variable] + 0.01 * graph.log_clique[variable]
            score += LATE * (graph.log_clique[variable] > log_largest)
            scores[node] = np.inf if graph.gone[variable] else score
            while node > 1:
                scores[node >> 1] = scores[node] if scores[node] < scores[node ^ 1] else scores[node ^ 1]
                node >>= 1
        graph.counts[1], node = 0, 1
        if scores[1] == np.inf:
            return done, work
        while node < n:
            node = 2 * node + (scores[2 * node + 1] < scores[2 * node])
        variable, low = node - n, first[done]
        high = _list_neighbours(graph, variable, neighbours, low)
        if graph.log_clique[variable] > log_largest:
            for at in range(low, high):
                if graph.degree[neighbours[at]] * anchors[neighbours[at]] > graph.degree[variable] * anchors[variable]:
                    variable = neighbours[at]
            high = _list_neighbours(graph, variable, neighbours, low)
        else:
            work += math.exp(graph.log_clique[variable])
            if work >= limit:
                return _TOO_LARGE, work
            for at in range(low, high):
                for earlier in range(low, at):
                    if not _join(graph, neighbours[at], neighbours[earlier]):
                        return _OUT_OF_ROOM, work
            order[done], first[done + 1] = variable, high
            done += 1
        graph.gone[variable] = True
        _touch(graph, variable)
        for at in range(low, high):
            _account(graph, variable, neighbours[at], int64(-1))
