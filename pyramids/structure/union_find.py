"""Disjoint sets, in which every node points to a lower one. Sets are numbered in the order of their first nodes."""

import itertools

import numpy as np

from graphmodels.arrays import Ints
from graphmodels.compiled import in_threads, inline, kernel, spans, uint32
from pyramids.structure.ownership import SMALLEST_TASK


def components(n: int, edges: Ints) -> Ints:
    """The connected components of ``n`` nodes. Quicker than SciPy's."""
    links = np.arange(n, dtype=np.int32)
    unite_all(links, np.ascontiguousarray(edges, np.int32))
    return numbered_sets(links)[0]


def numbered_sets(links: Ints) -> tuple[Ints, int]:
    """Each node's set, and how many there are."""
    parts, numbers = spans(len(links), SMALLEST_TASK), np.empty_like(links)
    firsts = [0]
    if len(parts) > 1:  # a part needs the numbers of earlier parts' roots
        firsts += itertools.accumulate(in_threads(lambda part: _count_roots(links, *part), parts))
        in_threads(lambda at: _number_roots(links, *parts[at], firsts[at], numbers), range(len(parts)))
    return numbers, in_threads(lambda at: _number_nodes(links, *parts[at], firsts[at], numbers), range(len(parts)))[-1]


@inline
def unite(links: Ints, a: int, b: int) -> None:
    """Join the sets of two nodes."""
    while links[a] != links[b]:
        if links[a] < links[b]:
            a, b = b, a
        higher, links[a] = uint32(links[a]), links[b]
        if higher == a:
            return
        a = higher


@kernel
def unite_all(links: Ints, edges: Ints) -> None:
    """Join the ends of each edge."""
    for edge in range(len(edges)):
        unite(links, uint32(edges[edge, 0]), uint32(edges[edge, 1]))


@kernel
def _count_roots(links: Ints, begin: int, end: int) -> int:
    count = 0
    for node in range(uint32(begin), uint32(end)):
        count += links[node] == node
    return count


@kernel
def _number_roots(links: Ints, begin: int, end: int, count: int, numbers: Ints) -> None:
    for node in range(uint32(begin), uint32(end)):
        numbers[node] = count  # which is of use only at a root
        count += links[node] == node


@kernel
def _number_nodes(links: Ints, begin: int, end: int, count: int, numbers: Ints) -> int:
    """Other parts may be reading this one's roots, which are written again with the numbers that they have."""
    for node in range(uint32(begin), uint32(end)):
        lower = uint32(links[node])
        while lower < begin and links[lower] != lower:
            lower = uint32(links[lower])
        numbers[node] = count
        numbers[node] = numbers[lower]  # a root reads its own, which saves a branch
        count += lower == node
    return count
