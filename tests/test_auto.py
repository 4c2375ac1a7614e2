"""The default solver and the moves, on models too large or too frustrated for one method."""

import numpy as np
import pytest
from families import FAMILIES, DoNothing, Truth, models, parity_code, planted

import graphmodels as gm
from graphmodels.inference.auto import portfolio
from graphmodels.inference.auto import solver as auto

SIDE = 60
N, GRID = SIDE**2, gm.grid_edges((SIDE, SIDE))


def random_scopes(rng, count, arity=2):
    scopes = rng.integers(N, size=(count, arity))
    return scopes[(np.diff(np.sort(scopes), axis=1) > 0).all(axis=1)]


def with_unary(rng, k, group):
    return gm.FactorGraph(np.full(N, k), [gm.Unary(rng.random((N, k))), group])


LARGE = {
    "shuffled grid": lambda rng: with_unary(rng, 8, gm.Potts(rng.permutation(N)[GRID], 0.6)),
    "spin glass": lambda rng: gm.FactorGraph(np.full(N, 2), [gm.Potts(GRID, rng.choice([-1, 1], len(GRID)))]),
    "repulsive": lambda rng: with_unary(rng, 3, gm.Potts(random_scopes(rng, 2 * N), -1)),
    "triples": lambda rng: with_unary(rng, 2, gm.Table(random_scopes(rng, N, 3), rng.normal(size=(2, 2, 2)))),
    "colouring": lambda rng: with_unary(rng, 4, gm.Table(random_scopes(rng, 2 * N), np.where(np.eye(4), np.inf, 0))),
}


@pytest.mark.parametrize(("side", "k", "arity"), [(30, 2, 2), (24, 4, 2), (20, 3, 3), (SIDE, 3, 2), (SIDE, 2, 3)])
def test_auto_finds_a_planted_optimum_beyond_exact_inference(side, k, arity):
    graph, hidden = planted(np.random.default_rng(0), (side, side), k, arity)
    best = gm.solve(graph)
    assert best.solver != "auto: exact"
    np.testing.assert_array_equal(best.labels, hidden)
    assert best.energy == pytest.approx(0, abs=1e-8)
    assert best.lower_bound <= 1e-8
    assert min(gm.solve(graph, weak).energy for weak in ("icm", DoNothing)) > 1


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("as_large", [False, True])
def test_auto_without_its_exact_stage_matches_brute_force(family, as_large, monkeypatch):
    monkeypatch.setattr(auto, "exact_within", lambda seconds: gm.Exact(max_memory=0, max_work=0))
    monkeypatch.setattr(auto, "_is_slow_to_plan", lambda run: as_large)
    for graph in models(family, 3):
        truth, best = Truth(graph), gm.solve(graph)
        assert best.solver != "auto: exact"
        assert best.lower_bound - 1e-9 <= truth.least == pytest.approx(truth.energy(best.labels))


@pytest.mark.parametrize("infer", [gm.solve, gm.marginals])
def test_auto_changes_neither_the_graph_nor_its_next_answer(infer):
    rng, n = np.random.default_rng(0), 24 * 24
    edges = np.vstack([gm.grid_edges((24, 24)), [(n, n + 1)]])  # a small component is solved and then held fixed
    graph = gm.FactorGraph([4] * (n + 2), [gm.Table(edges, rng.normal(size=(len(edges), 4, 4)))])
    before = [np.copy(part) for part in graph.packed]
    first, second = infer(graph), infer(graph)
    assert "lbp" in first.solver
    np.testing.assert_equal(list(graph.packed), before)
    np.testing.assert_equal((first.solver, first.labels), (second.solver, second.labels))


@pytest.mark.parametrize("kind", LARGE)
def test_auto_matches_the_best_named_solver(kind):
    graph = LARGE[kind](np.random.default_rng(1))
    rivals = gm.compare(graph, ["trws", gm.LBP(damping=0.5), gm.Expansion(3), gm.Annealing(200)]).best
    assert gm.solve(graph).energy <= rivals.energy + 0.002 * abs(rivals.energy)


def test_auto_is_repeatable_and_says_when_its_budget_stopped_it(monkeypatch):
    monkeypatch.setattr(portfolio, "_MOST_SWEEPS", 400)
    graph = LARGE["spin glass"](np.random.default_rng(0))
    first, second = gm.solve(graph), gm.solve(graph)
    np.testing.assert_array_equal(first.labels, second.labels)
    assert not first.converged
    assert gm.solve(with_unary(np.random.default_rng(0), 3, gm.Potts(GRID, 0.1))).converged


@pytest.mark.parametrize("side", [24, SIDE])
def test_auto_names_only_the_stages_that_ran(side):
    rng, edges = np.random.default_rng(0), gm.grid_edges((side, side))
    graph = gm.FactorGraph(np.full(side**2, 4), [gm.Table(edges, rng.normal(size=(len(edges), 4, 4)))])
    whole = gm.solve(graph)
    stages = whole.solver.removeprefix("auto: ").split(", ")
    for steps in range(1, 40, 5):
        cut = gm.solve(graph, callback=lambda step, steps=steps: step.iteration == steps)
        named = cut.solver.removeprefix("auto: ").split(", ")
        assert (named, cut.converged, cut.iterations) == (stages[: len(named)], False, steps)
        assert len(named) <= steps
    assert gm.solve(graph, time_limit=0).solver == "auto: icm"


def test_auto_decodes_a_parity_code():
    assert gm.solve(parity_code(960)).labels.sum() == 0


@pytest.mark.parametrize("solver", ["expansion", "swap"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("sign", [1, -1])
def test_no_single_flip_improves_converged_moves(solver, family, sign):
    for graph in models(family):
        graph = graph.with_weights(dict.fromkeys(graph.groups, sign))
        truth, best = Truth(graph), gm.solve(graph, solver)
        assert best.converged
        for variable, count in enumerate(truth.energies.shape):
            options = [range(count) if v == variable else [x] for v, x in enumerate(best.labels.ravel())]
            assert truth.best_mix(options) >= best.energy - 1e-9


@pytest.mark.parametrize("solver", ["expansion", "swap"])
@pytest.mark.parametrize("k", [2, 3])
def test_moves_satisfy_every_edge_of_a_shuffled_antiferromagnet(solver, k):
    edges = np.random.default_rng(0).permutation(400)[gm.grid_edges((20, 20))]
    assert gm.solve(gm.FactorGraph(np.full(400, k), [gm.Potts(edges, -1)]), solver).energy == -len(edges)


def test_one_huge_cost_that_must_be_paid_does_not_end_the_search():
    def with_conflict(penalty):
        costs = np.random.default_rng(0).random((N, 5))
        costs[:2] = np.where(np.eye(2, 5), 0, np.inf)
        return gm.FactorGraph(np.full(N, 5), [gm.Unary(costs), gm.Potts(GRID, 0.5), gm.Potts([(0, 1)], penalty)])

    plain = with_conflict(0)
    assert plain.energy(gm.solve(with_conflict(1e8)).labels) <= 1.002 * gm.solve(plain).energy


def test_bp_ends_on_an_allowed_colouring_that_takes_some_search():
    rng, n, k = np.random.default_rng(5), 150, 4
    planted, edges = rng.integers(k, size=n), rng.integers(n, size=(20 * n, 2))
    edges = edges[planted[edges[:, 0]] != planted[edges[:, 1]]][:630]
    graph = gm.FactorGraph([k] * n, [gm.Unary(rng.random((n, k))), gm.Table(edges, np.where(np.eye(k), np.inf, 0))])
    assert gm.solve(graph, "lbp").energy < np.inf


@pytest.mark.parametrize("solver", ["expansion", "swap"])
def test_a_larger_factor_does_not_stop_moves_across_hard_pairs(solver):
    ties = gm.Table(gm.grid_edges((100,)), np.where(np.eye(2), 0, np.inf))
    groups = [gm.Unary(np.tile([[0, 0.1], [1, 0]], (50, 1))), ties, gm.Table([(0, 1, 2)], np.zeros((2, 2, 2)))]
    assert gm.solve(gm.FactorGraph([2] * 100, groups), solver).energy == pytest.approx(5)


def test_auto_keeps_up_with_expansion_beside_a_larger_factor():
    groups = [gm.Potts(gm.grid_edges((30, 30)), 0.3), gm.LabelCost(30), gm.Clause([range(5)], [[1] * 5])]
    graph = gm.FactorGraph(np.full((30, 30), 4), [gm.Unary(np.random.default_rng(0).random((30, 30, 4))), *groups])
    assert gm.solve(graph).energy <= gm.solve(graph, "expansion").energy + 1
