"""Minimum cuts with float capacities, by two search trees that are kept between augmentations.

The algorithm is that of Boykov and Kolmogorov (2004). Large networks are first solved in independent
ranges of nodes, side by side; the trees then grow on across the seams, a few at a time (Liu and Sun 2010).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import in_threads, inline, int64, kernel, spans, uint32

_FREE, _SOURCE, _SINK = range(3)
_NONE, _ROOT, _ORPHAN = (uint32(2**32 - k) for k in (1, 2, 3))
_FIRST_ACTIVE, _LAST_ACTIVE, _CLOCK = range(3)
_AUGMENTATIONS_PER_CALL = 1 << 18
_HUB = 32  # arcs
_JOINED = 4  # parts at a time


class Network(NamedTuple):
    """Arcs sorted by tail. Index arrays are uint32. Solving turns capacities into what is left of them."""

    first_arc: Ints  # (n + 1,)
    head: Ints
    sister: Ints  # the same edge in the other direction
    capacity: Floats
    terminal: Floats  # (n,) capacity from the source if positive, to the sink if negative


class _Trees(NamedTuple):
    side: Ints
    parent: Ints  # the arc towards the root
    next_active: Ints
    checked: Ints  # when the depth was last known to be right
    depth: Ints
    orphans: Ints


class _Part(NamedTuple):
    """A range of nodes within which the flow is at its maximum."""

    begin: int
    end: int
    border: Ints  # at least the nodes with arcs that leave it
    clock: int  # -1 if it was interrupted


def sink_side(network: Network, interrupted: Callable[[], bool]) -> Bools | None:
    """The smallest set of nodes on the sink's side of a minimum cut, or None if interrupted."""
    n = len(network.terminal)
    trees = _Trees(np.empty(n, np.uint8), *np.empty((5, n), np.uint32))

    def grow(part: _Part, nodes: Ints) -> _Part:
        queue = np.array([_NONE, _NONE, part.clock, *[0] * 13], np.int64)  # padded to keep threads' queues apart
        _activate_frontier(network, trees, part.begin, part.end, nodes, queue)
        while not _grow(network, trees, part.begin, part.end, queue):
            if interrupted():
                return part._replace(clock=-1)
        return part._replace(clock=int(queue[_CLOCK]) + 1)

    def start(span: tuple[int, int]) -> _Part:
        nodes = np.arange(*span, dtype=np.uint32)
        border = np.empty(len(nodes) * (len(nodes) < n), np.uint32)
        border = border[: _find_border(network, *span, border)] if len(border) else border
        _plant(network, trees, *span)
        return grow(_Part(*span, border, 0), nodes)

    def join(parts: list[_Part]) -> _Part:
        border = np.concatenate([part.border for part in parts])
        return grow(_Part(parts[0].begin, parts[-1].end, border, max(part.clock for part in parts)), border)

    parts = in_threads(start, spans(n, 1 << 12))
    while min(part.clock for part in parts) >= 0:
        if len(parts) == 1:
            return trees.side == _SINK
        parts = in_threads(join, [parts[at : at + _JOINED] for at in range(0, len(parts), _JOINED)])
    return None


@kernel
def _find_border(network: Network, begin: int, end: int, border: Ints) -> int:
    count = 0
    for node in range(uint32(begin), uint32(end)):
        leaves = False
        for arc in range(network.first_arc[node], network.first_arc[node + uint32(1)]):
            leaves |= uint32(network.head[arc] - begin) >= end - begin
        border[count] = node
        count += leaves
    return count


@kernel
def _plant(network: Network, trees: _Trees, begin: int, end: int) -> None:
    """Draw flow along paths of one arc, which need no trees, then root every node that has supply left."""
    terminal, capacity = network.terminal, network.capacity
    for node in range(uint32(begin), uint32(end)):
        if terminal[node] < 0:
            for arc in range(network.first_arc[node], network.first_arc[node + uint32(1)]):
                other = network.head[arc]
                if begin <= other < end:
                    flow = max(min(-terminal[node], capacity[network.sister[arc]], terminal[other]), 0.0)
                    terminal[node] += flow
                    terminal[other] -= flow
                    capacity[arc] += flow
                    capacity[network.sister[arc]] -= flow
    for node in range(uint32(begin), uint32(end)):
        trees.side[node] = (terminal[node] > 0) * _SOURCE + (terminal[node] < 0) * _SINK
        trees.parent[node], trees.next_active[node] = _ROOT, _NONE
        trees.checked[node], trees.depth[node] = 0, 1


@inline
def _activate(trees: _Trees, queue: Ints, node: int) -> None:
    if trees.next_active[node] == _NONE:
        trees.next_active[node] = node
        if queue[_FIRST_ACTIVE] == _NONE:
            queue[_FIRST_ACTIVE] = node
        else:
            trees.next_active[uint32(queue[_LAST_ACTIVE])] = node
        queue[_LAST_ACTIVE] = node


@kernel
def _activate_frontier(network: Network, trees: _Trees, begin: int, end: int, nodes: Ints, queue: Ints) -> None:
    """Only the sink's trees need to be complete. In a move they are the few, since most variables keep their labels."""
    for node in nodes:
        if trees.side[node] == _SINK:
            for arc in range(network.first_arc[node], network.first_arc[node + uint32(1)]):
                other = network.head[arc]
                if begin <= other < end and trees.side[other] != _SINK and network.capacity[network.sister[arc]] > 0:
                    _activate(trees, queue, node)
                    break


@kernel
def _grow(network: Network, trees: _Trees, begin: int, end: int, queue: Ints) -> bool:
    """Grow and augment for a while. Returns whether the flow within the range is at its maximum."""
    pause = queue[_CLOCK] + _AUGMENTATIONS_PER_CALL
    resume = 0  # after an augmentation the scan goes on where it was, or a hub would cost its degree each time
    while queue[_FIRST_ACTIVE] != _NONE:
        node = uint32(queue[_FIRST_ACTIVE])
        side, bridge = trees.side[node], _NONE
        if side != _FREE:
            first, last = network.first_arc[node], network.first_arc[node + uint32(1)]
            for arc in range(uint32(first + resume), last):
                other, back = network.head[arc], network.sister[arc]
                along = uint32(arc) if side == _SOURCE else back
                if not (begin <= other < end and network.capacity[along] > 0):
                    continue
                if trees.side[other] == _FREE:
                    trees.side[other] = side
                    _activate(trees, queue, other)
                elif trees.side[other] != side:
                    bridge, resume = along, int64(arc) - first if last - first > _HUB else 0
                    break
                elif trees.checked[other] > trees.checked[node] or trees.depth[other] <= trees.depth[node]:
                    continue
                trees.parent[other], trees.checked[other] = back, trees.checked[node]
                trees.depth[other] = trees.depth[node] + 1
        if bridge == _NONE and resume:
            resume = 0
            continue
        if bridge == _NONE:
            queue[_FIRST_ACTIVE] = _NONE if trees.next_active[node] == node else trees.next_active[node]
            trees.next_active[node] = _NONE
            continue
        queue[_CLOCK] += 1
        _adopt(network, trees, begin, end, queue, _augment(network, trees, bridge, begin))
        if queue[_CLOCK] == pause:
            return False
    return True


@inline
def _augment(network: Network, trees: _Trees, bridge: int, n_orphans: int) -> int:
    """Push the most that the path through ``bridge`` takes, and list the nodes that this cuts off."""
    capacity, sister, head = network.capacity, network.sister, network.head
    flow = capacity[bridge]
    for from_source in (True, False):
        node = head[sister[bridge] if from_source else bridge]
        while trees.parent[node] != _ROOT:
            arc = trees.parent[node]
            flow = min(flow, capacity[sister[arc] if from_source else arc])
            node = head[arc]
        flow = min(flow, abs(network.terminal[node]))
    capacity[bridge] -= flow
    capacity[sister[bridge]] += flow
    for from_source in (True, False):
        node = head[sister[bridge] if from_source else bridge]
        while True:
            arc = trees.parent[node]
            if arc == _ROOT:
                network.terminal[node] -= flow if from_source else -flow
                left = network.terminal[node]
            else:
                along, against = (sister[arc], arc) if from_source else (arc, sister[arc])
                capacity[against] += flow
                capacity[along] -= flow
                left = capacity[along]
            if left == 0:
                trees.parent[node], trees.orphans[n_orphans] = _ORPHAN, node
                n_orphans += 1
            if arc == _ROOT:
                break
            node = head[arc]
    return n_orphans


@inline
def _rooted_depth(network: Network, trees: _Trees, start: int, clock: int) -> int:
    """The depth of a node, or ``_NONE`` if it hangs from an orphan."""
    node, depth = start, 0
    while trees.checked[node] != clock:
        arc = trees.parent[node]
        if arc == _ORPHAN:
            return int64(_NONE)
        if arc == _ROOT:
            trees.checked[node], trees.depth[node] = clock, 1
            break
        node, depth = network.head[arc], depth + 1
    depth += trees.depth[node]
    node, remaining = start, depth
    while trees.checked[node] != clock:
        trees.checked[node], trees.depth[node] = clock, remaining
        node, remaining = network.head[trees.parent[node]], remaining - 1
    return depth


@inline
def _adopt(network: Network, trees: _Trees, begin: int, end: int, queue: Ints, top: int) -> None:
    """Find each orphan a new parent in its tree, or set it free. Orphans are stacked from ``begin``."""
    while top > begin:
        top -= 1
        node = trees.orphans[top]
        side, best, best_depth = trees.side[node], _NONE, int64(_NONE)
        first, last = network.first_arc[node], network.first_arc[node + uint32(1)]
        degree = int64(last) - first
        shift = queue[_CLOCK] * 2654435761 % degree if degree > _HUB else 0  # a hub settles for a sample
        for step in range(degree):
            if step > _HUB and best != _NONE:
                break
            arc = uint32(first + step + shift - degree * (step + shift >= degree))
            other = network.head[arc]
            if begin <= other < end and trees.side[other] == side:
                if network.capacity[network.sister[arc] if side == _SOURCE else arc] > 0:
                    depth = _rooted_depth(network, trees, other, queue[_CLOCK])
                    if depth < best_depth:
                        best, best_depth = uint32(arc), depth
        if best != _NONE:
            trees.parent[node], trees.checked[node], trees.depth[node] = best, queue[_CLOCK], best_depth + 1
            continue
        trees.side[node] = _FREE
        for arc in range(first, last):
            other = network.head[arc]
            if begin <= other < end and trees.side[other] == side:
                if network.capacity[network.sister[arc] if side == _SOURCE else arc] > 0:
                    _activate(trees, queue, other)
                if trees.parent[other] == network.sister[arc]:
                    trees.parent[other], trees.orphans[top] = _ORPHAN, other
                    top += 1
