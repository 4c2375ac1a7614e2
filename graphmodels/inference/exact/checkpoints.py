"""Exact inference in less memory: messages within a segment of cliques are dropped, and worked out again when needed.

Only those that cross from one segment to a later one are kept, so memory grows as the square root of a chain's length.
"""

import itertools
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Ints, starts
from graphmodels.inference.exact.cliques import Cliques


class Segments(NamedTuple):
    """Ranges of cliques, and the range of entries that each in turn uses for its own messages."""

    ranges: list[tuple[int, int]]
    shared: tuple[int, int]


def plan_checkpoints(cliques: Cliques) -> tuple[Segments, Ints]:
    """The segments that need the least memory, and where each message then starts."""
    total = float(cliques.size.sum())
    plans = (_with_segments_of(cliques, total / n_segments) for n_segments in np.geomspace(2, 64, 11))
    return min(plans, key=lambda plan: plan[0].shared[1])


def _with_segments_of(cliques: Cliques, n_entries: float) -> tuple[Segments, Ints]:
    segment = np.cumsum(cliques.size) // max(n_entries, 1)
    has_parent = cliques.first_axis[1:] > cliques.first_axis[:-1]
    parents = cliques.position[cliques.axis[cliques.first_axis[:-1][has_parent]]]
    is_kept = ~has_parent
    is_kept[has_parent] = segment[parents] != segment[has_parent]
    kept, dropped = starts(cliques.size * is_kept), starts(cliques.size * ~is_kept)
    cuts = np.array([0, *(1 + np.flatnonzero(np.diff(segment))), len(segment)])
    within_segment = dropped[:-1] - dropped[cuts[:-1]].repeat(np.diff(cuts))
    shared = int(kept[-1]), int(kept[-1] + np.diff(dropped[cuts]).max())
    segments = Segments(list(itertools.pairwise(cuts.tolist())), shared)
    return segments, np.where(is_kept, kept[:-1], kept[-1] + within_segment)
