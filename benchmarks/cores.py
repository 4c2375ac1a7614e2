"""The gain from two cores, measured; and the gain that 16 would allow, projected.

The projection runs the work on one thread, and times each task that `in_threads` is given and each serial stretch
between. It hands the tasks to 16 workers in their order, and charges for each hand-over. It is a ceiling, since it
takes tasks not to compete for memory or for Python's lock.
"""

import contextlib
import heapq
import resource
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import grids
import numba
import numpy as np
from common import row, run_parts, timed
from PIL import Image

import graphmodels as gm
import pyramids as pyr
from graphmodels.compiled import in_threads

_CORES, _HAND_OVER = 16, 100e-6


def _projected_gain(work: Callable[[], Any]) -> float:
    saved = [0.0]  # seconds that 16 cores would save, for each task that is running, the innermost last

    def timing_tasks(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        outcomes, alone, shared = [], [], []
        for item in items:
            saved.append(0.0)
            began = time.perf_counter()
            outcomes.append(function(item))
            alone.append(time.perf_counter() - began)
            shared.append(alone[-1] - saved.pop())
        if len(items) >= _CORES:  # no core is left for a task's own tasks
            workers = [0.0] * _CORES
            for seconds in alone:
                heapq.heapreplace(workers, workers[0] + seconds)
            shared = workers
        saved[-1] += sum(alone) - max(sum(alone) / _CORES, *shared, 0) - _HAND_OVER * (len(items) > 1)
        return outcomes

    ours = [module for name, module in sys.modules.items() if name.startswith(("graphmodels.", "pyramids."))]
    users = [module for module in ours if vars(module).get("in_threads") is in_threads]
    with contextlib.ExitStack() as patches:
        for module in users:
            patches.enter_context(mock.patch.object(module, "in_threads", timing_tasks))
        patches.enter_context(mock.patch("pyramids.jobs.thread_count", lambda: _CORES))  # which sets its batches' size
        seconds = timed(work, 1, False)[0]
    return seconds / (seconds - saved[0])


def _report(name: str, work: Callable[[], Any], repeats: int = 2) -> None:
    numba.set_num_threads(2)
    two, answer = timed(work, repeats, repeats > 1)
    numba.set_num_threads(1)
    one, same_answer = timed(work, repeats, False)
    np.testing.assert_equal(answer, same_answer)
    row(name, f"{one:.2f} s", f"measured on 2: {one / two:.2f}", f"projected for 16: {_projected_gain(work):.1f}")


def messages(data: Path) -> None:
    """on built graphs"""
    grid, tsukuba, rng = grids.random_grid(1024), grids.as_graph(grids.load(data, "tsukuba")), np.random.default_rng(0)
    _report("Sum-product, 1024×1024×8, 30 iterations", lambda: gm.marginals(grid, gm.LBP(30, 0)).log_z)
    _report("Max-product, the same", lambda: gm.solve(grid, gm.LBP(30, 0)).energy)
    _report("TRW-S, Tsukuba, 100 iterations", lambda: gm.solve(tsukuba, gm.TRWS(100, 0)).energy)
    edges, costs = rng.integers(n := 300_000, size=(3 * n, 2)), gm.Unary(rng.random((n, 8)))
    for name, pairs in (
        ("random graph", edges[edges[:, 0] != edges[:, 1]]),
        ("shuffled grid", rng.permutation(n)[gm.grid_edges((500, 600))]),
    ):
        graph = gm.FactorGraph(np.full(n, 8), [costs, gm.Potts(pairs, 0.5)])
        _report(f"Sum-product, {name} of 300,000, 30 iterations", lambda g=graph: gm.marginals(g, gm.LBP(30, 0)).log_z)


def cuts(data: Path) -> None:
    """on built graphs"""
    tsukuba, volume = grids.as_graph(grids.load(data, "tsukuba")), grids.denoising(grids.blobs((128,) * 3))
    _report("Expansion, Tsukuba", lambda: gm.solve(tsukuba, "expansion").energy)
    _report("A cut, 128³", lambda: gm.solve(volume).energy)


def _bits(side: int) -> gm.FactorGraph:
    rng, edges = np.random.default_rng(0), gm.grid_edges((side, side))
    return gm.FactorGraph(np.full((side, side), 2), [gm.Table(edges, rng.normal(size=(len(edges), 2, 2)))])


def exact(data: Path) -> None:
    """all marginals of a grid of bits"""
    graph = _bits(20)
    _report("Exact marginals, 20×20", lambda: gm.marginals(graph, "exact").probabilities)


def exact_memory(data: Path) -> None:
    """the same at 22×22, where messages are worked out twice; run it alone for the memory"""
    seconds, _ = timed(lambda: gm.marginals(_bits(22), "exact"), 1)
    row("seconds", seconds, "peak GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def pyramid(data: Path) -> None:
    """of a mosaic of stanford's photographs"""
    paths = sorted((data / "stanford" / "images").iterdir())[:64]
    tiles = np.array([Image.open(path).convert("RGB").resize((320, 240)) for path in paths])
    image = tiles.reshape(8, 8, 240, 320, 3).swapaxes(1, 2).reshape(1920, 2560, 3)
    _report("build_pyramid, 5 megapixels", lambda: [level.n_regions for level in pyr.build_pyramid(image)])


def annotator(data: Path) -> None:
    """on stanford"""
    train, test = (pyr.read_dataset(data / "stanford", split) for split in ("train", "test"))
    model = pyr.Annotator().fit(train.images[:8], train.masks[:8])
    _report("fit, 120 images", lambda: model.fit(train.images[:120], train.masks[:120]).weights_, 1)
    _report("predict, 60 images", lambda: model.predict(test.images[:60]))


if __name__ == "__main__":
    run_parts(__doc__, messages, cuts, exact, exact_memory, pyramid, annotator)
