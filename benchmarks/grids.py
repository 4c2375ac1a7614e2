"""Solvers on large grids, beside gco, PyMaxflow and PGMax.

The Middlebury energies come from ``middlebury.py``, in the folder above the data. PGMax needs its own
environment: put the path of its interpreter in PGMAX_PYTHON.
"""

import json
import os
import resource
import runpy
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import row, run_parts, timed

import graphmodels as gm

BP_ITERATIONS, BP_REPEATS = 50, 3
_SMOOTHING = 0.8


def load(data: Path, name: str) -> Any:
    return runpy.run_path(str(data.parent / "middlebury.py"))["load"](name, data / "middlebury")


def as_graph(problem: Any) -> gm.FactorGraph:
    smooth = gm.TruncatedDistance(problem.edges, problem.scale * problem.weights, problem.power, problem.cap)
    states = np.full(problem.unary.shape[:2], problem.unary.shape[2])
    return gm.FactorGraph(states, {"data": gm.Unary(problem.unary), "smooth": smooth})


def _gco(problem: Any, algorithm: str, repeats: int = 3) -> tuple[float, int]:
    """Seconds and energy. As for us, the time runs from the problem's arrays to labels, after a warm-up."""
    import gco

    def solve() -> np.ndarray:
        arrays = problem.edges, problem.weights, problem.unary.reshape(-1, problem.unary.shape[2]), problem.table
        arrays = [np.ascontiguousarray(array, np.int32) for array in arrays]
        return gco.cut_general_graph(*arrays, n_iter=-1, algorithm=algorithm, down_weight_factor=1)

    seconds, labels = timed(solve, repeats)
    return seconds, problem.energy(labels)


def _beside_gco(data: Path, name: str, algorithm: str, repeats: int, stop_at_gcos_time: bool = False) -> None:
    problem = load(data, name)
    peer, target = _gco(problem, algorithm, repeats)
    runs = {
        "auto, to gco's energy": {"callback": lambda step: bool(step.energy <= target)},
        "auto, to the end": {},
        algorithm: {"solver": algorithm, "time_limit": peer if stop_at_gcos_time else None},
    }
    row("solver", "seconds", "energy", "gco (s)", "gco's energy", "ratio")
    for label, options in runs.items():
        seconds, best = timed(lambda o=options: gm.solve(as_graph(problem), **o), repeats)
        assert best.energy == problem.energy(best.labels)
        row(label, seconds, int(best.energy), peer, target, peer / seconds)


def tsukuba(data: Path) -> None:
    """beside gco's expansion; building the graph is included, and gco has one thread"""
    _beside_gco(data, "tsukuba", "expansion", repeats=3)


def venus(data: Path) -> None:
    """beside gco's swap, since the costs are not a metric"""
    _beside_gco(data, "venus", "swap", repeats=1)


def penguin(data: Path) -> None:
    """beside gco's swap; ours is stopped at the time that gco took"""
    _beside_gco(data, "penguin", "swap", repeats=1, stop_at_gcos_time=True)


def trws(data: Path) -> None:
    """TRW-S on Tsukuba"""
    problem = load(data, "tsukuba")
    peer, _ = _gco(problem, "expansion")
    seconds, best = timed(lambda: gm.solve(as_graph(problem), gm.TRWS(max_iter=100, tol=0)))
    row("an iteration (ms)", 10 * seconds, "gco's run over that", 100 * peer / seconds)
    best = gm.solve(as_graph(problem), gm.TRWS(max_iter=1000, tol=0))
    row("iterations", best.iterations, "energy", int(best.energy), "bound", f"{best.lower_bound:.1f}")


def blobs(shape: tuple[int, ...]) -> np.ndarray:
    """The two costs of each pixel of a noisy picture."""
    from scipy.ndimage import gaussian_filter

    rng = np.random.default_rng(0)
    noisy = (gaussian_filter(rng.normal(size=shape), 6) > 0) + rng.normal(0, 0.8, shape)
    return np.stack([noisy**2, (noisy - 1) ** 2], axis=-1)


def denoising(costs: np.ndarray) -> gm.FactorGraph:
    shape = costs.shape[:-1]
    return gm.FactorGraph(np.full(shape, 2), [gm.Unary(costs), gm.Potts(gm.grid_edges(shape), _SMOOTHING)])


def _pymaxflow(costs: np.ndarray) -> np.ndarray:
    import maxflow

    network = maxflow.Graph[float](costs.size // 2, costs.size // 2 * (costs.ndim - 1))
    nodes, neighbours = network.add_grid_nodes(costs.shape[:-1]), maxflow.vonNeumann_structure(costs.ndim - 1, True)
    network.add_grid_edges(nodes, _SMOOTHING, neighbours, symmetric=True)
    network.add_grid_tedges(nodes, costs[..., 1], costs[..., 0])
    network.maxflow()
    return network.get_grid_segments(nodes)


def _thinmaxflow(costs: np.ndarray) -> tuple[float, np.ndarray]:
    """Only the flow is timed, since it takes its edges one by one from Python."""
    import thinmaxflow

    edges, pairs = gm.grid_edges(costs.shape[:-1]).tolist(), costs.reshape(-1, 2).tolist()
    network = thinmaxflow.GraphDouble(len(pairs), len(edges))
    network.add_node(len(pairs))
    for node, (first, second) in enumerate(pairs):
        network.add_tweights(node, second, first)
    for a, b in edges:
        network.add_edge(a, b, _SMOOTHING, _SMOOTHING)
    return timed(network.maxflow, 1, False)[0], np.array(
        [int(network.what_segment(node)) for node in range(len(pairs))]
    )


def _thinhpf(costs: np.ndarray) -> tuple[float, np.ndarray]:
    """Reading the labels is not timed, for the same reason. It takes whole numbers, so costs are in thousandths."""
    import thinhpf

    n = costs.size // 2

    def cut() -> Any:
        edges = gm.grid_edges(costs.shape[:-1]).astype(np.uint32) + 2
        gains = np.rint(1000 * np.diff(costs).ravel()).astype(np.int32)
        network, nodes = thinhpf.hpf(n + 2, 2 * len(edges) + n), np.arange(2, n + 2, dtype=np.uint32)
        network.add_node(n + 2)
        network.set_source(0)
        network.set_sink(1)
        network.add_edges(np.where(gains > 0, 0, nodes), np.where(gains > 0, nodes, 1), np.abs(gains))
        for tails, heads in (edges.T.copy(), edges.T[::-1].copy()):
            network.add_edges(tails, heads, np.full(len(edges), round(1000 * _SMOOTHING), np.int32))
        network.mincut()
        return network

    seconds, network = timed(cut, 1, False)
    return seconds, np.array([network.what_label(node) for node in range(2, n + 2)])


def binary_cut(data: Path) -> None:
    """denoising blobs, from arrays to labels"""
    row("shape", "peer", "ours (s)", "its", "ratio", "energy", "its")
    for shape in ((1024, 1024), (128, 128, 128)):
        graph = denoising(costs := blobs(shape))
        seconds, best = timed(lambda c=costs: gm.solve(denoising(c)))
        peers = {
            "PyMaxflow": timed(lambda c=costs: _pymaxflow(c)),
            "thinmaxflow": _thinmaxflow(costs),
            "thinhpf": _thinhpf(costs),
        }
        for peer, (theirs, labels) in peers.items():
            energies = (f"{each:.2f}" for each in (best.energy, graph.energy(labels.reshape(shape))))
            row(shape, peer, seconds, theirs, theirs / seconds, *energies)


def random_grid(side: int, table: bool = False) -> gm.FactorGraph:
    rng, edges = np.random.default_rng(0), gm.grid_edges((side, side))
    pairs = gm.Table(edges, rng.random((8, 8))) if table else gm.Potts(edges, 0.5)
    return gm.FactorGraph(np.full((side, side), 8), [gm.Unary(rng.random((side, side, 8))), pairs])


def _pgmax(graph: gm.FactorGraph, damping: float, iterations: int = BP_ITERATIONS) -> dict[str, tuple[float, list]]:
    """PGMax's seconds and labels on the same grid, by mode."""
    unary, pairs = graph.groups.values()
    with tempfile.TemporaryDirectory() as folder:
        problem = Path(folder, "problem.npz")
        settings = {"iterations": iterations, "repeats": BP_REPEATS, "damping": damping}
        np.savez(problem, unary=unary.costs.reshape(*graph.shape, -1), table=pairs.tables()[0], **settings)
        command = [os.environ["PGMAX_PYTHON"], Path(__file__).with_name("pgmax_peer.py"), problem]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def belief_propagation(data: Path) -> None:
    """an iteration on a built 128×128 grid of 8 labels, on the CPU, and the energy of the most probable labels"""
    solver = gm.LBP(max_iter=BP_ITERATIONS, tol=0)
    calls = {
        "max": lambda graph: gm.solve(graph, solver).labels,
        "sum": lambda graph: gm.marginals(graph, solver).probabilities.argmax(axis=-1),
    }
    row("mode", "factors", "ours (ms)", "PGMax (ms)", "ratio", "energy", "PGMax's energy")
    for factors in ("Potts", "table"):
        graph = random_grid(128, factors == "table")
        for mode, (peer, peer_labels) in _pgmax(graph, solver.damping).items():
            seconds, labels = timed(lambda call=calls[mode], g=graph: call(g), BP_REPEATS)
            milliseconds = (1000 * each / BP_ITERATIONS for each in (seconds, peer))
            energies = (f"{graph.energy(each):.1f}" for each in (labels, peer_labels))
            row(mode, factors, *milliseconds, peer / seconds, *energies)


def tensors(data: Path) -> None:
    """an iteration of TensorBP with 8 labels, in single precision: 384×384 on a GPU if there is one, or else 128×128"""
    import torch

    device, side, iterations = ("cuda", 384, 200) if torch.cuda.is_available() else ("cpu", 128, 10)
    row("device", "factors", "compiled", "ours (ms)", "PGMax (ms)", "ratio", "labels that agree, %")
    for factors in ("Potts", "table"):
        graph = random_grid(side, factors == "table")
        (name, unary), (peer, peer_labels) = next(iter(graph.groups.items())), _pgmax(graph, 0.5, iterations)["sum"]
        costs = {name: torch.tensor(unary.costs, dtype=torch.float32, device=device)}
        for compiled in (False, True):
            solver = gm.TensorBP(iterations, tol=0, damping=0.5, compiled=compiled)
            seconds, labels = timed(
                lambda g=graph, c=costs, s=solver: gm.nn.beliefs(g, c, s).argmax(-1).cpu(), BP_REPEATS
            )
            milliseconds = (1000 * each / iterations for each in (seconds, peer))
            row(device, factors, compiled, *milliseconds, peer / seconds, 100 * np.mean(labels.numpy() == peer_labels))


def megapixel(data: Path) -> None:
    """building a 1024×1024 grid of 8 labels and solving it with ICM; run it alone for the memory"""
    seconds, _ = timed(lambda: gm.solve(random_grid(1024), "icm"))
    row("seconds", seconds, "peak GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


if __name__ == "__main__":
    run_parts(__doc__, megapixel, belief_propagation, tensors, tsukuba, venus, penguin, trws, binary_cut)
