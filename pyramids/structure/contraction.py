"""Region adjacency graphs: making them from pixels, and contracting them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphmodels import grid_edges
from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import float32, inline, int64, kernel, uint32
from pyramids.structure.level import Level

_SAMPLE = 4096


class Regions(NamedTuple):
    """A graph in the middle of decimation."""

    edges: Ints
    lengths: Floats
    sizes: Ints
    colours: Floats  # means
    noise: float  # added to every squared colour distance, so that flat areas merge evenly by size


def pixel_edges(shape: tuple[int, ...], spacing: Sequence[float] | None) -> tuple[Ints, Floats]:
    """The edges between neighbouring pixels, and the area of the face that each crosses."""
    steps = np.ones(len(shape)) if spacing is None else np.asarray(spacing, float)
    counts = [math.prod(shape) // size * (size - 1) for size in shape]
    return grid_edges(shape), (steps.max() / steps)[::-1].astype(np.float32).repeat(counts[::-1])


def level_of(labels: Ints, spacing: Sequence[float] | None = None) -> Level:
    """The level of an int32 label image whose regions are numbered from 0, with -1 for no region."""
    sizes = np.bincount(labels.ravel() + 1)[1:].astype(np.int32)
    return Level(*contract_edges(*pixel_edges(labels.shape, spacing), labels.ravel(), len(sizes)), sizes, labels)


def merge(level: Level, parents: Ints) -> Level:
    """The level above, given int32 parents that are numbered from 0."""
    sizes = np.bincount(parents, level.sizes).astype(np.int32)
    return level.above(parents, *contract_edges(level.edges, level.boundary_lengths, parents, len(sizes)), sizes)


def components(n: int, edges: Ints) -> Ints:
    """The connected components of ``n`` nodes, numbered in order of their first node. Quicker than SciPy's."""
    parents = np.arange(n, dtype=np.int32)
    _unite_all(parents, np.ascontiguousarray(edges, np.int32))
    return parents


def contract_edges(edges: Ints, lengths: Floats, parents: Ints, n_parents: int) -> tuple[Ints, Floats]:
    """Edges between parents, with the lengths of parallel ones added. Loops and negative parents go."""
    new_edges, new_lengths = np.empty((len(edges), 2), np.int32), np.empty(len(edges), np.float32)
    first, seen = np.zeros(n_parents + 2, np.uint32), np.full(n_parents, -1, np.int32)
    count = _contract(edges, lengths, parents, first, seen, new_edges, new_lengths)
    new_edges.resize((count, 2), refcheck=False)
    new_lengths.resize(count, refcheck=False)
    return new_edges, new_lengths


def decimate(regions: Regions, target: int) -> tuple[Ints, Regions]:
    """One round of Borůvka's algorithm, cut short at about ``target`` regions. Returns the parents too.

    Each region picks its cheapest edge, and the cheapest of the picks are contracted. An edge costs the
    rise in squared colour error that merging would cause (Ward), over the root of its boundary's length.
    """
    n = len(regions.sizes)
    picks = np.full(n, np.iinfo(np.int64).max)
    _pick_edges(regions, picks)
    sample = np.empty(min(n, _SAMPLE), np.int64)
    _sample_picks(regions.edges, picks, sample)
    rank = min(math.ceil((n - target) * len(sample) / n), len(sample)) - 1
    parents = np.arange(n, dtype=np.int32)
    count = _unite_picks(regions.edges, picks, np.partition(sample, rank)[rank], parents)
    sizes, colours = np.zeros(count, np.int32), np.zeros((count, regions.colours.shape[1]), np.float32)
    _mean_colours(regions, parents, sizes, colours)
    return parents, Regions(
        *contract_edges(regions.edges, regions.lengths, parents, count), sizes, colours, regions.noise
    )


@kernel
def _pick_edges(regions: Regions, picks: Ints) -> None:
    """A pick holds the cost's float32 bits above the edge's number, so one minimum finds both."""
    edges, colours = regions.edges, regions.colours
    for edge in range(len(edges)):
        a, b = uint32(edges[edge, 0]), uint32(edges[edge, 1])
        distance = float32(regions.noise)
        if colours.shape[1] == 4:  # colour photographs: the compiler can unroll this
            for channel in range(4):
                distance += (colours[a, channel] - colours[b, channel]) ** 2
        else:
            for channel in range(colours.shape[1]):
                distance += (colours[a, channel] - colours[b, channel]) ** 2
        size_a, size_b = float32(regions.sizes[a]), float32(regions.sizes[b])
        cost = distance * size_a * size_b / ((size_a + size_b) * np.sqrt(regions.lengths[edge]))
        scrambled = (edge * 0x2545F4914F6CDD1D ^ edge * edge * 0x1B873593CC9E2D51) >> 40 & 0xFFF  # breaks ties
        pick = (int64(np.float32(cost).view(np.int32)) ^ scrambled) << 32 | edge
        picks[a], picks[b] = min(picks[a], pick), min(picks[b], pick)


@kernel
def _sample_picks(edges: Ints, picks: Ints, sample: Ints) -> None:
    """Picks from all over the image. An edge that both its ends picked counts for one of them only."""
    for place in range(len(sample)):
        region = place if len(sample) == len(picks) else place * 2654435761 % len(picks)
        edge, sample[place] = picks[region] & 0xFFFFFFFF, picks[region]
        if edge < len(edges) and region == edges[edge, 1] and picks[edges[edge, 0]] == picks[region]:
            sample[place] = 0x7FFFFFFFFFFFFFFF


@inline
def _unite(parents: Ints, a: int, b: int) -> None:
    """Union-find in which every node points to a lower one."""
    while parents[a] != parents[b]:
        if parents[a] < parents[b]:
            a, b = b, a
        higher, parents[a] = uint32(parents[a]), parents[b]
        if higher == a:
            return
        a = higher


@inline
def _number_sets(parents: Ints) -> int:
    count = 0
    for node in range(len(parents)):
        is_root = parents[node] == node
        parents[node] = count if is_root else parents[uint32(parents[node])]
        count += is_root
    return count


@kernel
def _unite_all(parents: Ints, edges: Ints) -> None:
    for edge in range(len(edges)):
        _unite(parents, uint32(edges[edge, 0]), uint32(edges[edge, 1]))
    _number_sets(parents)


@kernel
def _unite_picks(edges: Ints, picks: Ints, dearest: int, parents: Ints) -> int:
    for region in range(len(picks)):
        edge = picks[region] & 0xFFFFFFFF
        if picks[region] <= dearest and edge < len(edges):
            _unite(parents, uint32(edges[edge, 0]), uint32(edges[edge, 1]))
    return _number_sets(parents)


@kernel
def _mean_colours(regions: Regions, parents: Ints, sizes: Ints, colours: Floats) -> None:
    for region in range(len(parents)):
        parent = uint32(parents[region])
        sizes[parent] += regions.sizes[region]
        share = float32(regions.sizes[region]) / float32(sizes[parent])
        for channel in range(colours.shape[1]):
            colours[parent, channel] += share * (regions.colours[region, channel] - colours[parent, channel])


@kernel
def _contract(
    edges: Ints, lengths: Floats, parents: Ints, first: Ints, seen: Ints, new_edges: Ints, new_lengths: Floats
) -> int:
    """Sort by the lower end, by counting; then drop repeats in place. Both avoid unpredictable branches."""
    for edge in range(len(edges)):
        a, b = parents[uint32(edges[edge, 0])], parents[uint32(edges[edge, 1])]
        first[uint32(min(a, b) + 2)] += (a != b) & (min(a, b) >= 0)
    for region in range(2, len(first)):
        first[region] += first[region - 1]
    kept = first[-1]
    for edge in range(len(edges)):
        a, b = parents[uint32(edges[edge, 0])], parents[uint32(edges[edge, 1])]
        low, real = min(a, b), (a != b) & (min(a, b) >= 0)
        at = first[uint32(low + 1)] if real else kept  # if any edge is dropped, that place is spare
        first[uint32(low + 1)] += real
        new_edges[at, 0], new_edges[at, 1], new_lengths[at] = low, max(a, b), lengths[edge]
    count = 0
    for at in range(kept):
        low, high, length = new_edges[at, 0], new_edges[at, 1], new_lengths[at]
        earlier = seen[uint32(high)]
        repeat = (earlier >= 0) & (new_edges[uint32(max(earlier, 0)), 0] == low)
        place = uint32(earlier if repeat else count)
        new_lengths[place] = length + new_lengths[place] * float32(repeat)
        new_edges[place, 0], new_edges[place, 1], seen[uint32(high)] = low, high, place
        count += not repeat
    return count


def pieces_of(labels: Ints, edges: Ints) -> Ints:
    """Number the connected pieces in which all regions have one label."""
    return components(len(labels), edges[labels[edges[:, 0]] == labels[edges[:, 1]]])
