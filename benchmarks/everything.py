"""Every public feature on tiny, usual and ten-times inputs that nothing was tuned to.

Each row has milliseconds at the three sizes, growth from usual to ten-times, the peak megabytes that NumPy
held at the largest size, and the peer's time and ratio at the usual size, where there is a peer.
Beside gco it also has both energies.
"""

import functools
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import row, run_parts, timed
from scale import command, measured
from structure import watershed

import graphmodels as gm
import pyramids as pyr

HEADER = ("call", "tiny", "usual", "10x", "growth", "MB", "peer", "ratio", "quality", "peer's")


def measure(
    name: str,
    call: Callable[[Any], Any],
    inputs: list[Any],
    peer: Callable[[Any], Any] | None = None,
    quality: Callable[[Any, Any], float] | None = None,
) -> None:
    """Print a row. ``quality`` scores an input and the result that ``call`` or ``peer`` gave for it."""
    tiny, usual, large = inputs
    tiny_time, _ = timed(lambda: call(tiny), 5)
    usual_time, result = timed(lambda: call(usual), 2)
    large_time, _ = timed(lambda: call(large), 1, False)
    tracemalloc.start()
    call(large)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    cells = [name, 1000 * tiny_time, 1000 * usual_time, 1000 * large_time, large_time / usual_time, peak]
    if peer:
        peer_time, peer_result = timed(lambda: peer(usual), 2)
        cells += [1000 * peer_time, peer_time / usual_time]
        if quality:
            cells += [f"{quality(usual, each):.2f}" for each in (result, peer_result)]
    row(*cells, *[""] * (len(HEADER) - len(cells)))


def model(kind: str, n: int) -> gm.FactorGraph:
    rng, k = np.random.default_rng(n), {"2 labels": 2, "256 labels": 256}.get(kind, 5)
    n = max(20, n // 16) if k == 256 else n
    later = np.arange(1, n)
    edges = np.concatenate([np.column_stack([rng.integers(np.maximum(later - 60, 0), later), later]) for _ in range(2)])
    if kind == "disconnected":
        edges = edges[edges[:, 0] // 40 == edges[:, 1] // 40]
    if kind == "hubs":
        edges[::3, 0] = edges[::3, 0] % 3 * (edges[::3, 1] > 3)
    edges = np.unique(edges, axis=0)
    counts = rng.integers(2, k + 1, n) if kind == "mixed" else np.full(n, k)
    counts[0] = k
    groups = [gm.Unary(rng.random((n, k))), gm.Potts(edges, rng.random(len(edges)) / 2)]
    if kind == "higher-order":
        groups.append(gm.Table(later[:-2, None][::2] + np.arange(3), rng.random((k, k, k))))
    return gm.FactorGraph(counts, groups)


def _gco(graph: gm.FactorGraph) -> np.ndarray:
    """Expansion on costs cut to thousandths, since gco takes integers."""
    import gco

    unary, potts = graph.groups.values()
    arrays = potts.scopes, 1000 * potts.weights, 1000 * unary.costs, 1 - np.eye(unary.costs.shape[1])
    return gco.cut_general_graph(*(each.astype(np.int32) for each in arrays), down_weight_factor=1)


def _energy(graph: gm.FactorGraph, found: gm.Solution | np.ndarray) -> float:
    return graph.energy(found.labels if isinstance(found, gm.Solution) else found)


def solvers(data: Path) -> None:
    """graphs of 20, 5,000 and 50,000 variables (a sixteenth with 256 labels); packing included"""
    row(*HEADER)
    calls = {name: functools.partial(gm.solve, solver=name) for name in ("auto", "icm", "expansion")}
    for solver in (gm.TRWS(20, 0), gm.LBP(20, 0), gm.Annealing(20)):
        calls[f"{solver.name} ×20"] = functools.partial(gm.solve, solver=solver)
    for solver in (gm.LBP(20, 0), gm.MeanField(20, 0), gm.Gibbs(10, 2, 0)):
        calls[f"{solver.name} marginals ×20"] = functools.partial(gm.marginals, solver=solver)
    for kind in ("irregular", "disconnected", "hubs", "2 labels", "256 labels", "mixed", "higher-order"):
        graphs = [model(kind, n) for n in (20, 5000, 50_000)]
        for name, call in calls.items():
            peer = _gco if name == "expansion" and kind not in ("mixed", "higher-order") else None
            measure(
                f"{kind}: {name}", lambda g, f=call: f(gm.FactorGraph(g.variables, g.groups)), graphs, peer, _energy
            )


def engine(data: Path) -> None:
    """the rest of graphmodels, on ladders of 20, 500 and 5,000 variables"""
    row(*HEADER)

    def ladder(n: int) -> gm.FactorGraph:
        rng, edges = np.random.default_rng(n), gm.grid_edges((n // 4, 4))
        return gm.FactorGraph(
            np.full((n // 4, 4), 3), [gm.Unary(rng.random((n, 3))), gm.Table(edges, rng.random((3, 3)))]
        )

    graphs = [ladder(n) for n in (20, 500, 5000)]
    with tempfile.TemporaryDirectory() as folder:
        path, saved = Path(folder, "model.uai"), Path(folder, "model.graph")
        calls = {
            "build and solve": lambda g: gm.solve(gm.FactorGraph(g.cardinalities, g.groups)),
            "marginals": gm.marginals,
            "swap": lambda g: gm.solve(g, "swap"),
            "hmm2d marginals": lambda g: gm.marginals(g, "hmm2d"),
            "100 samples": lambda g: gm.sample(g, 100),
            "joint": lambda g: gm.joint(g, [0, 19]),
            "marginal_map": lambda g: gm.marginal_map(g, [0, 19]),
            "one variable's marginal": lambda g: gm.marginals(g, variables=[7], evidence={0: 1}),
            "posteriors of 100 cases": lambda g: gm.posteriors(g, {0: [0, 1] * 50, 5: np.arange(100) % 3}, [7]),
            "Messages, 10 steps": lambda g: gm.Messages(g).run(10, 0),
            "log_z": gm.log_z,
            "TensorBP ×20": lambda g: gm.marginals(g, gm.TensorBP(20, 0)),
            "learn, 3 steps": lambda g: gm.learn(g, [np.zeros(g.shape, int)], max_iter=3),
            "to and from pgmpy": lambda g: gm.from_pgmpy(gm.to_pgmpy(g)),
            "to and from networkx": lambda g: gm.from_networkx(gm.to_networkx(g)),
            "save and load": lambda g: (g.save(saved), gm.load(saved)),
            "write and read UAI": lambda g: (gm.write_uai(g, path), gm.read_uai(path)),
            "graphmodels solve": lambda g: (
                gm.write_uai(g, path),
                measured(command("graphmodels"), "solve", path),
            ),
            "notebook view": lambda g: g._repr_html_(),
        }
        for name, call in calls.items():
            measure(name, call, graphs)


def structured(data: Path) -> None:
    """rules over 20, 2,000 and 20,000 variables; building included"""
    row(*HEADER)

    def graph(n: int, kind: str) -> gm.FactorGraph:
        rng, k = np.random.default_rng(n), 2 if kind in ("parity", "clauses") else 7
        scopes = np.concatenate([rng.permutation(n).reshape(-1, 5) for _ in range(2)])
        rule = {
            "parity": lambda: gm.Parity(scopes),
            "clauses": lambda: gm.Clause(scopes, rng.integers(2, size=scopes.shape)),
            "all different": lambda: gm.AllDifferent(scopes),
            "robust Pⁿ": lambda: gm.RobustPn(scopes),
            "label costs": lambda: gm.LabelCost(n / 20),
        }[kind]()
        return gm.FactorGraph(np.full(n, k), [gm.Unary(rng.random((n, k))), rule])

    for kind in ("parity", "clauses", "all different", "robust Pⁿ", "label costs"):
        measure(f"{kind}: auto", lambda n, kind=kind: gm.solve(graph(n, kind)), [20, 2000, 20_000])
        measure(
            f"{kind}: lbp ×20", lambda n, kind=kind: gm.marginals(graph(n, kind), gm.LBP(20, 0)), [20, 2000, 20_000]
        )


def features(data: Path) -> None:
    """20 steps of learning from 2, 40 and 400 examples of 6×6 variables, with 4 labels and 10 features"""
    import torch

    row(*HEADER)
    rng, edges = np.random.default_rng(0), gm.grid_edges((6, 6))

    def example(kind: type[gm.LinearPotts | gm.LinearTable]) -> gm.FactorGraph:
        groups = {"seen": gm.LinearUnary(rng.normal(size=(36, 10))), "pairs": kind(edges, rng.random((60, 2)))}
        return gm.FactorGraph(np.full((6, 6), 4), groups)

    labels, counts = rng.integers(4, size=(400, 6, 6)), (2, 40, 400)
    for kind in (gm.LinearPotts, gm.LinearTable):
        sets = [[example(kind) for _ in range(count)] for count in counts]
        measure(f"{kind.__name__}, by lbp", lambda g: gm.learn(g, labels[: len(g)], solver="lbp", max_iter=20), sets)
    layer, batches = sets[0][0], [{"seen": torch.randn(count, 36, 4, requires_grad=True)} for count in counts]
    measure("nn.log_z by lbp, and back", lambda costs: gm.nn.log_z(layer, costs, "lbp").sum().backward(), batches)
    measure("nn.beliefs, and back", lambda costs: gm.nn.beliefs(layer, costs)[..., 0].sum().backward(), batches)


def images(data: Path) -> None:
    """images of 24×32, 240×320 and 760×1012 pixels"""
    row(*HEADER)
    shapes, rng = ((24, 32), (240, 320), (760, 1012)), np.random.default_rng(0)
    kinds = {
        "flat": [np.full((*shape, 3), 90, np.uint8) for shape in shapes],
        "noisy": [rng.integers(256, size=(*shape, 3), dtype=np.uint8) for shape in shapes],
    }
    sets = [pyr.composed_scenes(4, shape, seed=4) for shape in shapes]
    models = [
        pyr.Annotator(position=False, max_samples=20_000),
        pyr.HMRFAnnotator(),
        pyr.SpatialHMMAnnotator(),
    ]
    for each in models:
        measure(f"{type(each).__name__}.fit, 4 images", lambda pair, m=each: m.fit(*pair), sets)
        each.fit(*sets[1])
    scenes = pyr.SceneAnnotator().fit(sets[1][0], [0, 1, 0, 1])

    pairs = [(scenes_[0], masks[0]) for scenes_, masks in sets]
    strokes = [(image, np.where(np.indices(mask.shape)[0] % 12 == 0, mask + 1, 0)) for image, mask in pairs]
    measure("fit_scribbles", lambda pair: pyr.Annotator().fit_scribbles(*pair), strokes)
    words = [[["a", "b"], ["a"], ["b", "c"], ["c"]]] * 3
    measure(
        "fit_keywords, 4 images", lambda each: pyr.Annotator().fit_keywords(each[0][0], each[1]), list(zip(sets, words))
    )
    measure("measure", lambda pair: pyr.measure(pair[1], pair[0]), pairs)
    with tempfile.TemporaryDirectory() as folder:
        measure("write_polygons", lambda pair: pyr.write_polygons(Path(folder, "a.geojson"), pair[1]), pairs)

    for kind, inputs in kinds.items():
        measure(f"{kind}: build_pyramid", pyr.build_pyramid, inputs, watershed)
        measure(
            f"{kind}: and a combinatorial map",
            lambda image: pyr.build_pyramid(image)[6].combinatorial_map,
            inputs,
        )
        measure(f"{kind}: gabor_features", lambda image: pyr.gabor_features(image, pyr.block_grid(image)), inputs)
        measure(f"{kind}: refine", lambda image: pyr.refine(image, image[::4, ::4] / 765), inputs)
        for each in (*models, scenes):
            measure(f"{kind}: {type(each).__name__}.predict", lambda image, m=each: m.predict([image]), inputs)
        measure(f"{kind}: Annotator.predict_proba", lambda image: models[0].predict_proba([image]), inputs)


def commands(data: Path) -> None:
    """seconds and peak GB of the pyramids commands on corel100; see scale.py for larger inputs"""
    with tempfile.TemporaryDirectory() as folder:
        saved, dataset = Path(folder, "model"), data / "corel100"
        for kind in ("crf", "hmrf", "shmm"):
            row(
                f"train {kind}",
                *measured(command("pyramids"), "train", dataset, "--split", "train", "--model", kind, "-o", saved),
            )
            row(
                f"evaluate {kind}",
                *measured(command("pyramids"), "evaluate", saved, dataset, "--split", "test"),
            )
            row(
                f"annotate {kind}",
                *measured(command("pyramids"), "annotate", saved, dataset / "images", "-o", Path(folder, kind)),
            )


if __name__ == "__main__":
    run_parts(__doc__, solvers, engine, structured, features, images, commands)
