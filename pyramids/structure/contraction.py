"""Region adjacency graphs: making them from pixels, and contracting them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphmodels import grid_edges
from graphmodels.arrays import Array, Floats, Ints, starts
from graphmodels.compiled import copy_in_threads, float32, in_spans, in_threads, inline, int64, kernel, uint32
from pyramids.structure.level import Level
from pyramids.structure.ownership import SMALLEST_TASK, by_owner
from pyramids.structure.union_find import components, numbered_sets, unite, unite_all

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
    lengths = np.empty(sum(counts), np.float32)
    for part, length in zip(np.split(lengths, np.cumsum(counts[:0:-1])), (steps.max() / steps)[::-1]):
        copy_in_threads(part, length)
    return grid_edges(shape), lengths


def level_of(labels: Ints, spacing: Sequence[float] | None = None) -> Level:
    """The level of an int32 label image whose regions are numbered from 0, with -1 for no region."""
    sizes = np.bincount(labels.ravel() + 1)[1:].astype(np.int32)
    return Level(*contract_edges(*pixel_edges(labels.shape, spacing), labels.ravel(), len(sizes)), sizes, labels)


def merge(level: Level, parents: Ints) -> Level:
    """The level above, given int32 parents that are numbered from 0."""
    sizes = np.bincount(parents, level.sizes).astype(np.int32)
    return level.above(parents, *contract_edges(level.edges, level.boundary_lengths, parents, len(sizes)), sizes)


def contract_edges(edges: Ints, lengths: Floats, parents: Ints, n_parents: int) -> tuple[Ints, Floats]:
    """Edges between parents, with the lengths of parallel ones added. Loops and negative parents go."""
    lows, highs = np.empty((2, len(edges)), np.int32)
    in_spans(lambda part: _lift(edges[part], parents, lows[part], highs[part]), len(edges), SMALLEST_TASK)

    def contract(begin: int, end: int, runs: Ints) -> tuple[Ints, Floats]:
        room = int((runs[:, 1] - runs[:, 0]).sum())
        own_edges, own_lengths = np.empty((room, 2), np.int32), np.empty(room, np.float32)
        first, seen = np.zeros(end - begin + 2, np.uint32), np.zeros(n_parents, np.int32)
        count = _contract(lows, highs, lengths, runs, begin, first, seen, own_edges, own_lengths)
        own_edges.resize((count, 2), refcheck=False)
        own_lengths.resize(count, refcheck=False)
        return own_edges, own_lengths

    new_edges, new_lengths = zip(*by_owner(lows, n_parents, contract))
    return _joined(new_edges), _joined(new_lengths)


def _joined(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    first = starts(np.array([len(part) for part in parts]))
    whole = np.empty((first[-1], *parts[0].shape[1:]), parts[0].dtype)
    in_threads(lambda at: np.copyto(whole[first[at] : first[at + 1]], parts[at]), range(len(parts)))
    return whole


def decimate(regions: Regions, target: int) -> tuple[Ints, Regions]:
    """One round of Borůvka's algorithm, cut short at about ``target`` regions. Returns the parents too.

    Each region picks its cheapest edge, and the cheapest of the picks are contracted. An edge costs the
    rise in squared colour error that merging would cause (Ward), over the root of its boundary's length.
    """
    n = len(regions.sizes)
    picks = np.empty(n, np.int64)
    by_owner(regions.edges, n, lambda begin, end, runs: _pick_edges(regions, runs, begin, end, picks))
    sample = np.empty(min(n, _SAMPLE), np.int64)
    _sample_picks(regions.edges, picks, sample)
    rank = min(math.ceil((n - target) * len(sample) / n), len(sample)) - 1
    dearest, links = np.partition(sample, rank)[rank], np.empty(n, np.int32)

    def unite_within(part: slice) -> Ints:
        crossing = np.empty(part.stop - part.start, np.int32)
        return crossing[: _unite_picks(regions.edges, picks, dearest, part.start, part.stop, links, crossing)].copy()

    for crossing in in_spans(unite_within, n, SMALLEST_TASK):
        if len(crossing):
            unite_all(links, regions.edges[crossing])
    parents, count = numbered_sets(links)
    sizes, colours = np.zeros(count, np.int32), np.zeros((count, regions.colours.shape[1]), np.float32)
    by_owner(parents, count, lambda begin, end, runs: _mean_colours(regions, parents, runs, begin, end, sizes, colours))
    return parents, Regions(
        *contract_edges(regions.edges, regions.lengths, parents, count), sizes, colours, regions.noise
    )


@inline
def _pick_of(regions: Regions, edge: int, a: int, b: int) -> int:
    """The cost's float32 bits above the edge's number, so that one minimum finds both."""
    colours, distance = regions.colours, float32(regions.noise)
    if colours.shape[1] == 4:  # colour photographs: the compiler can unroll this
        for channel in range(4):
            distance += (colours[a, channel] - colours[b, channel]) ** 2
    else:
        for channel in range(colours.shape[1]):
            distance += (colours[a, channel] - colours[b, channel]) ** 2
    size_a, size_b = float32(regions.sizes[a]), float32(regions.sizes[b])
    cost = distance * size_a * size_b / ((size_a + size_b) * np.sqrt(regions.lengths[uint32(edge)]))
    scrambled = (edge * 0x2545F4914F6CDD1D ^ edge * edge * 0x1B873593CC9E2D51) >> 40 & 0xFFF  # breaks ties
    return (int64(np.float32(cost).view(np.int32)) ^ scrambled) << 32 | edge


@kernel
def _pick_edges(regions: Regions, runs: Ints, begin: int, end: int, picks: Ints) -> None:
    for region in range(uint32(begin), uint32(end)):
        picks[region] = 0x7FFFFFFFFFFFFFFF
    for run in range(len(runs)):
        for edge in range(runs[run, 0], runs[run, 1]):
            a, b = uint32(regions.edges[uint32(edge), 0]), uint32(regions.edges[uint32(edge), 1])
            pick = _pick_of(regions, edge, a, b)
            if uint32(a - begin) < end - begin:
                picks[a] = min(picks[a], pick)
            if uint32(b - begin) < end - begin:
                picks[b] = min(picks[b], pick)


@kernel
def _sample_picks(edges: Ints, picks: Ints, sample: Ints) -> None:
    """Picks from all over the image. An edge that both its ends picked counts for one of them only."""
    for place in range(len(sample)):
        region = place if len(sample) == len(picks) else place * 2654435761 % len(picks)
        edge, sample[place] = picks[region] & 0xFFFFFFFF, picks[region]
        if edge < len(edges) and region == edges[edge, 1] and picks[edges[edge, 0]] == picks[region]:
            sample[place] = 0x7FFFFFFFFFFFFFFF


@kernel
def _unite_picks(edges: Ints, picks: Ints, dearest: int, begin: int, end: int, links: Ints, crossing: Ints) -> int:
    """Contract the cheap picks within a range of regions. Returns how many that leave it are listed in ``crossing``."""
    n_crossing = 0
    for region in range(uint32(begin), uint32(end)):
        links[region] = region
    for region in range(uint32(begin), uint32(end)):
        edge = picks[region] & 0xFFFFFFFF
        if picks[region] <= dearest and edge < len(edges):
            a, b = uint32(edges[edge, 0]), uint32(edges[edge, 1])
            if begin <= min(a, b) and max(a, b) < end:
                unite(links, a, b)
            else:
                crossing[n_crossing], n_crossing = edge, n_crossing + 1
    return n_crossing


@kernel
def _mean_colours(
    regions: Regions, parents: Ints, runs: Ints, begin: int, end: int, sizes: Ints, colours: Floats
) -> None:
    for run in range(len(runs)):
        for region in range(uint32(runs[run, 0]), uint32(runs[run, 1])):
            parent = uint32(parents[region])
            if begin <= parent < end:
                sizes[parent] += regions.sizes[region]
                share = float32(regions.sizes[region]) / float32(sizes[parent])
                for channel in range(colours.shape[1]):
                    colours[parent, channel] += share * (regions.colours[region, channel] - colours[parent, channel])


@kernel
def _lift(edges: Ints, parents: Ints, lows: Ints, highs: Ints) -> None:
    """Each edge's two parents. The lower is negative if the edge is to go."""
    for edge in range(len(edges)):
        a, b = parents[uint32(edges[edge, 0])], parents[uint32(edges[edge, 1])]
        lows[edge], highs[edge] = min(a, b) if a != b else -1, max(a, b)


@kernel
def _contract(
    lows: Ints,
    highs: Ints,
    lengths: Floats,
    runs: Ints,
    begin: int,
    first: Ints,
    seen: Ints,
    new_edges: Ints,
    new_lengths: Floats,
) -> int:
    """Of the edges whose lower end is among the ``len(first) - 2`` from ``begin``: sort by it, then drop repeats.

    Both steps avoid unpredictable branches. ``seen`` has one more than the last place at which each higher end stood.
    """
    n_owned = len(first) - 2
    for run in range(len(runs)):
        for edge in range(uint32(runs[run, 0]), uint32(runs[run, 1])):
            own = min(uint32(lows[edge] - begin), uint32(n_owned))  # unsigned, those below are large too
            first[uint32(own + 1)] += 1
    for region in range(1, n_owned + 1):
        first[region] += first[region - 1]
    kept = first[n_owned]
    for run in range(len(runs)):
        for edge in range(uint32(runs[run, 0]), uint32(runs[run, 1])):
            own = min(uint32(lows[edge] - begin), uint32(n_owned))
            at = first[own]  # if any edge is dropped, the place after the last is spare
            first[own] += own < n_owned
            new_edges[at, 0], new_edges[at, 1], new_lengths[at] = lows[edge], highs[edge], lengths[edge]
    count = 0
    for at in range(kept):
        low, high, length = new_edges[at, 0], new_edges[at, 1], new_lengths[at]
        earlier = seen[uint32(high)] - 1
        repeat = (earlier >= 0) & (new_edges[uint32(max(earlier, 0)), 0] == low)
        place = uint32(earlier if repeat else count)
        new_lengths[place] = length + new_lengths[place] * float32(repeat)
        new_edges[place, 0], new_edges[place, 1], seen[uint32(high)] = low, high, place + 1
        count += not repeat
    return count


def pieces_of(labels: Ints, edges: Ints) -> Ints:
    """Number the connected pieces in which all regions have one label."""
    return components(len(labels), edges[labels[edges[:, 0]] == labels[edges[:, 1]]])
