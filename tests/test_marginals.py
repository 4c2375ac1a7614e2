"""Approximate marginals where they are hard: symmetric phases, hard constraints and trapped chains."""

import numpy as np
import pytest
from families import parity_code

import graphmodels as gm
from graphmodels.inference.messages.fixed_points import best_marginals
from graphmodels.inference.search import backtracking

EQUAL = np.array([[0, np.inf], [np.inf, 0]])


def magnet(shape, k, coupling, field=0.0):
    edges, costs = gm.grid_edges(shape), np.zeros((*shape, k))
    costs[..., 0] = field
    return gm.FactorGraph(np.full(shape, k), [gm.Unary(costs), gm.Potts(edges, coupling)])


@pytest.mark.parametrize(
    ("shape", "k", "coupling"),
    [
        ((32, 32), 2, 2),
        ((32, 32), 2, 900),
        ((32, 32), 2, -2),
        ((24, 24), 3, 3),
        ((24, 24), 3, -3),
        ((16, 16), 7, 3),
        ((12, 12), 20, 4),
        ((8, 8, 8), 2, 1),
        ((8, 8, 8), 2, -1),
        ((6, 6, 6), 4, 1.5),
        ((32, 32), 2, 0.3),
    ],
)
def test_default_log_z_of_a_magnet_beats_the_bounds_and_keeps_the_symmetry(shape, k, coupling):
    graph = magnet(shape, k, coupling)
    found = gm.marginals(graph)
    ground = min(0, coupling) * len(gm.grid_edges(shape))
    assert not found.exact
    assert found.converged
    assert found.log_z >= max(np.log(2) - ground, gm.marginals(graph, "mean_field").log_z) - 1e-6
    np.testing.assert_allclose(found.probabilities, 1 / k, atol=1e-3)
    assert {step.energy for step in found.history} == {np.inf}


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("field", [0.0, 0.01, -0.01, 0.5])
def test_mixed_fixed_points_are_close_to_the_exact_answer(k, field):
    torus = np.arange(49).reshape(7, 7)
    edges = np.vstack([np.column_stack([torus.ravel(), np.roll(torus, 1, axis).ravel()]) for axis in (0, 1)])
    costs = np.zeros((98, k))
    costs[:49, 0] = field  # the second torus stays symmetric
    groups = {
        "field": gm.Unary(costs),
        "pairs": gm.Potts(np.vstack([edges, edges + 49]), 2.5),
        "c": gm.Table([()], 3.0),
    }
    graph = gm.FactorGraph(np.full(98, k), groups)
    truth = gm.marginals(graph, "exact", factors=True)
    found = best_marginals(gm.Run(graph, wants_factors=True), seconds_for_exact=0)
    assert found.log_z_kind == "estimate"
    assert found.log_z == pytest.approx(truth.log_z, abs=0.02)
    np.testing.assert_allclose(found.probabilities, truth.probabilities, atol=0.01)
    np.testing.assert_allclose(found.factors["pairs"], truth.factors["pairs"], atol=0.01)


def test_a_grid_of_equalities_has_two_labellings():
    costs = np.zeros((1600, 2))
    costs[5] = -np.log([0.7, 0.3])
    found = gm.marginals(gm.FactorGraph(np.full(1600, 2), [gm.Unary(costs), gm.Table(gm.grid_edges((40, 40)), EQUAL)]))
    assert found.log_z == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(found.probabilities[:, 0], 0.7, atol=1e-6)


@pytest.mark.parametrize("infer", [gm.marginals, gm.solve])
@pytest.mark.parametrize("solver", ["lbp", gm.LBP(damping=0.3)], ids=str)
def test_bp_decodes_a_parity_code_without_searching(infer, solver, monkeypatch):
    monkeypatch.delattr(backtracking, "Search")
    found = infer(parity_code(600, noise=0.03), solver)
    assert (found.labels.sum(), found.converged) == (0, True)


@pytest.mark.parametrize("infer", [gm.marginals, gm.solve])
def test_bp_that_fails_to_decode_searches_only_briefly(infer, monkeypatch):
    monkeypatch.delattr(backtracking, "FULL_SEARCH")
    assert not infer(parity_code(960, noise=0.12), gm.LBP(3), init=np.arange(960) % 2).converged


@pytest.mark.parametrize("infer", [gm.marginals, gm.solve])
@pytest.mark.parametrize("solver", ["lbp", "auto"])
def test_an_odd_cycle_of_inequalities_is_impossible(infer, solver):
    ring = np.column_stack([np.arange(101), np.roll(np.arange(101), 1)])
    with pytest.raises(gm.ImpossibleError):
        infer(gm.FactorGraph(np.full(101, 2), [gm.Table(ring, EQUAL[::-1])]), solver)


@pytest.mark.parametrize("barrier", [np.inf, 1e9, 40.0])
@pytest.mark.parametrize("shape", [(2,), (3, 3)])
def test_gibbs_is_never_both_wrong_and_converged(barrier, shape):
    n = np.prod(shape)
    groups = [
        gm.Unary.from_probabilities({0: [0.7, 0.3]}),
        gm.Table(gm.grid_edges(shape), [[0, barrier], [barrier, 0]]),
    ]
    graph = gm.FactorGraph(np.full(n, 2), groups)
    for seed in range(12):
        solver = gm.Gibbs(sweeps=50, chains=1 + seed % 4)
        assert not gm.marginals(graph, solver, seed=seed).converged
        assert not gm.sample(graph, 100, solver, seed=seed).converged


def test_one_gibbs_chain_in_one_phase_of_a_large_magnet_has_not_converged():
    graph = gm.FactorGraph(np.full((32, 32), 2), [gm.Table(gm.grid_edges((32, 32)), [[0, 12], [12, 0]])])
    assert not gm.marginals(graph, gm.Gibbs(sweeps=40, chains=1)).converged


def test_cluster_moves_visit_both_phases_of_a_large_magnet():
    found = gm.marginals(magnet((32, 32), 2, 12), gm.Gibbs(sweeps=400, chains=1))
    assert found.converged
    assert np.abs(found.probabilities - 0.5).max() < 0.1


def test_gibbs_converges_where_unvisited_states_are_truly_rare():
    assert gm.marginals(magnet((30, 30), 3, 0.3, field=25), "gibbs").converged


@pytest.mark.parametrize("solver", ["lbp", "gibbs", "mean_field", "hmm2d", "auto"])
def test_the_history_of_marginals_has_no_energy(solver):
    graph = gm.FactorGraph(np.full((3, 3), 2), [gm.Table(gm.grid_edges((3, 3)), [[0, 0], [0, np.inf]])])
    found = gm.marginals(graph, solver, init=np.zeros(9, int))
    assert {(step.energy, step.lower_bound) for step in found.history} == {(np.inf, -np.inf)}


def test_auto_spends_few_sweeps_on_a_bound_far_below_its_estimate():
    costs = 5 * np.random.default_rng(0).random((50, 50, 5))
    graph = gm.FactorGraph(np.full((50, 50), 5), [gm.Unary(costs), gm.Potts(gm.grid_edges((50, 50)), 1.0)])
    found, plain = gm.marginals(graph), gm.marginals(graph, "lbp")
    assert found.log_z == pytest.approx(plain.log_z)
    assert found.iterations < 60


def test_states_that_tie_in_uniform_bp_are_not_taken_for_a_symmetry():
    k, stay = 10, 0.6
    table = np.full((k, k), (1 - (1 - stay) / (k - 1)) / (k - 1))
    table[0] = table[:, 0] = (1 - stay) / (k - 1)
    table[0, 0] = stay
    graph = gm.FactorGraph(np.full((20, 20), k), [gm.Table.from_probabilities(gm.grid_edges((20, 20)), table)])
    assert gm.marginals(graph)[10, 10][0] > 0.9


@pytest.mark.parametrize("kind", ["potts", "table", "clock"])
def test_more_symmetric_phases_than_are_tried_share_evenly(kind):
    k, edges = 20, gm.grid_edges((8, 8))
    apart = np.abs(np.subtract.outer(range(k), range(k)))
    costs = 5 * (apart > 0) + (kind == "clock") * np.minimum(apart, k - apart)
    graph = gm.FactorGraph(np.full((8, 8), k), [gm.Potts(edges, 5) if kind == "potts" else gm.Table(edges, costs)])
    both = graph.with_variables([k, k]).with_groups(other=gm.Table([(64, 65)], np.random.default_rng(0).random((k, k))))
    np.testing.assert_allclose(gm.marginals(both).probabilities[:64], 1 / k, atol=1e-6)
