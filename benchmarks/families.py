"""Random models of many kinds, for `structured.py` and `zoo.py`. Each takes about how many variables it should have."""

import math

import networkx as nx
import numpy as np

import graphmodels as gm


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _grid(n: int) -> tuple[tuple[int, int], np.ndarray]:
    return (side := math.isqrt(n), side), gm.grid_edges((side, side))


def _random_edges(n: int, degree: float) -> np.ndarray:
    return np.array(nx.gnm_random_graph(n, int(degree * n / 2), seed=0).edges)


def noisy_patches(shape: tuple[int, int], n_labels: int) -> np.ndarray:
    """Costs for a picture of eight-pixel squares that has only a few of the labels."""
    truth = _rng().integers(min(n_labels, 4), size=np.add(shape, 7) // 8).repeat(8, 0).repeat(8, 1)
    return _rng().normal(size=(*shape, n_labels)) - np.eye(n_labels)[truth[: shape[0], : shape[1]]]


def potts_grid(n: int) -> gm.FactorGraph:
    shape, edges = _grid(n)
    return gm.FactorGraph(np.full(shape, 6), [gm.Unary(noisy_patches(shape, 6)), gm.Potts(edges, 0.7)])


def shuffled_grid(n: int) -> gm.FactorGraph:
    shape, edges = _grid(n)
    places = _rng().permutation(math.prod(shape))
    unary = gm.Unary(noisy_patches(shape, 6).reshape(-1, 6), places)
    return gm.FactorGraph(np.full(len(places), 6), [unary, gm.Potts(places[edges], 0.7)])


def quadratic_grid(n: int) -> gm.FactorGraph:
    shape, edges = _grid(n)
    return gm.FactorGraph(
        np.full(shape, 12), [gm.Unary(noisy_patches(shape, 12)), gm.TruncatedDistance(edges, 0.2, 2, 6)]
    )


def random_potts(n: int) -> gm.FactorGraph:
    return gm.FactorGraph(np.full(n, 4), [gm.Unary(_rng().normal(size=(n, 4))), gm.Potts(_random_edges(n, 6), 0.5)])


def random_tables(n: int) -> gm.FactorGraph:
    edges = _random_edges(n, 6)
    return gm.FactorGraph(np.full(n, 4), [gm.Table(edges, _rng().normal(size=(len(edges), 4, 4)))])


def lattice_glass(n: int) -> gm.FactorGraph:
    shape, edges = _grid(n)
    return gm.FactorGraph(np.full(shape, 2), [gm.Potts(edges, _rng().choice([-2.0, 2.0], len(edges)))])


def cubic_glass(n: int) -> gm.FactorGraph:
    edges = gm.grid_edges(shape := (round(n ** (1 / 3)),) * 3, wrap=True)
    return gm.FactorGraph(np.full(shape, 2), [gm.Potts(edges, _rng().normal(size=len(edges)))])


def dense_glass(n: int) -> gm.FactorGraph:
    spins = 4 * math.isqrt(n)
    edges = np.transpose(np.triu_indices(spins, 1))
    return gm.FactorGraph(np.full(spins, 2), [gm.Potts(edges, 2 * _rng().normal(size=len(edges)))])


def max_cut(n: int) -> gm.FactorGraph:
    return gm.FactorGraph(np.full(n, 2), [gm.Potts(_random_edges(n, 8), -1)])


def colouring(n: int) -> gm.FactorGraph:
    return gm.FactorGraph(np.full(n, 3), [gm.Table(_random_edges(n, 7), np.eye(3))])


def independent_set(n: int) -> gm.FactorGraph:
    return gm.FactorGraph(np.full(n, 2), [gm.Unary([0, -1], np.arange(n)), gm.AtMost(_random_edges(n, 8))])


def clauses(n: int, ratio: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The scopes and the satisfying states of random 3-SAT."""
    rng = np.random.default_rng(seed)
    return np.array([rng.choice(n, 3, replace=False) for _ in range(int(ratio * n))]), rng.integers(
        2, size=(int(ratio * n), 3)
    )


def max_sat(n: int) -> gm.FactorGraph:
    return gm.FactorGraph(np.full(n, 2), [gm.Clause(*clauses(n, 6), cost=1)])


def parity_checks(n: int, degree: int) -> np.ndarray:
    """Gallager's construction: each bit is in three checks."""
    rng = _rng()
    return np.concatenate([rng.permutation(n - n % degree).reshape(-1, degree) for _ in range(3)])


def code(n: int) -> gm.FactorGraph:
    ratios = 2 * _rng().normal(1, 0.75, n) / 0.75**2
    return gm.FactorGraph(np.full(n, 2), [gm.Unary(np.outer(ratios, [-0.5, 0.5])), gm.Parity(parity_checks(n, 6))])


def label_costs(n: int) -> gm.FactorGraph:
    shape, edges = _grid(n)
    return gm.FactorGraph(
        np.full(shape, 10), [gm.Unary(noisy_patches(shape, 10)), gm.Potts(edges, 0.4), gm.LabelCost(n / 100)]
    )


def robust_pn(n: int) -> gm.FactorGraph:
    shape, edges = _grid(n)
    blocks = np.ravel_multi_index(np.indices(shape) // 5, shape).ravel()
    cliques = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
    return gm.FactorGraph(
        np.full(shape, 4), [gm.Unary(noisy_patches(shape, 4)), gm.Potts(edges, 0.3), gm.RobustPn(cliques, 5, 0.3)]
    )


ALL = [
    *(potts_grid, shuffled_grid, quadratic_grid, random_potts, random_tables, lattice_glass, cubic_glass, dense_glass),
    *(max_cut, colouring, independent_set, max_sat, code, label_costs, robust_pn),
]
