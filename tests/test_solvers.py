"""Every solver on every model family, against brute force."""

import itertools

import numpy as np
import pytest
from families import FAMILIES, HIGHER, PAIRWISE, TREES, DoNothing, Truth, models, strip

import graphmodels as gm
from graphmodels.inference.exact import junction_tree

ANY_GRAPH = ["auto", "exact", "pgmpy", "icm", "annealing", "lbp", "trws", "expansion", "swap", "gibbs", "mean_field"]
SOMETIMES = ["hmm2d", "tensor_bp"]
every_family = pytest.mark.parametrize("family", FAMILIES)


@every_family
@pytest.mark.parametrize("solver", ANY_GRAPH + SOMETIMES)
def test_solutions_tell_the_truth(family, solver):
    if solver == "tensor_bp":
        pytest.importorskip("torch")
    for graph in models(family, 2 if solver in ("gibbs", "pgmpy", "tensor_bp") else 6):
        truth = Truth(graph)
        try:
            best = gm.solve(graph, solver)
        except gm.NotApplicableError as error:
            assert "Use '" in str(error)
            assert solver == "hmm2d" or (solver, family) == ("pgmpy", "stiff chain")
            continue
        assert best.labels.shape == graph.shape
        assert best.energy == pytest.approx(truth.energy(best.labels))
        assert best.energy == pytest.approx(graph.energy(best.labels))
        assert best.lower_bound - 1e-9 <= truth.least <= best.energy + 1e-9 < np.inf
        if solver in ("auto", "exact", "pgmpy") or (family in TREES and solver in ("lbp", "trws")):
            assert best.exact
        if best.exact:
            assert best.energy == pytest.approx(truth.least)


@every_family
@pytest.mark.parametrize("solver", ["auto", "exact", "pgmpy", "lbp", "mean_field"])
def test_marginals_tell_the_truth(family, solver):
    if (solver, family) == ("pgmpy", "stiff chain"):
        pytest.skip("pgmpy's tables cannot hold these costs")
    for graph in models(family, 2 if solver == "pgmpy" else 6):
        truth, found = Truth(graph), gm.marginals(graph, solver)
        np.testing.assert_allclose(found.probabilities.sum(-1), 1)
        assert found.exact or solver == "mean_field" or (solver == "lbp" and family not in TREES)
        if found.exact:
            np.testing.assert_allclose(found.probabilities, truth.probabilities, atol=1e-9)
            assert found.log_z == pytest.approx(truth.log_z, abs=1e-9)
        elif solver == "mean_field":
            assert found.log_z_kind == "lower bound"
            assert -np.inf < found.log_z <= truth.log_z + 1e-9


@every_family
def test_factor_marginals(family):
    for graph, solver in itertools.product(models(family, 3), ["exact", "lbp"][: 1 + (family in TREES)]):
        truth, found = Truth(graph), gm.marginals(graph, solver, factors=True)
        for name, group in graph.groups.items():
            for scope, table in zip(group.scopes, found.factors[name]):
                expected = truth.over(scope)
                np.testing.assert_allclose(table[tuple(map(slice, expected.shape))], expected, atol=1e-9)


@pytest.mark.parametrize("family", PAIRWISE | HIGHER)
@pytest.mark.parametrize("damping", [0, 0.5])
def test_bp_reaches_a_stationary_point_of_the_bethe_energy(family, damping):
    graph = models(family, 1)[0]
    graph = graph.with_weights(dict.fromkeys(graph.groups, 0.4))
    found = gm.marginals(graph, gm.LBP(2000, 1e-11, damping), factors=True)
    assert found.converged

    def entropy(p):
        return -(p[p > 0] * np.log(p[p > 0])).sum()

    rows = found.probabilities.reshape(graph.n_variables, -1)
    bethe = entropy(rows)
    for name, group in graph.groups.items():
        for scope, belief, costs in zip(group.scopes, found.factors[name], group.tables(0.4)):
            bethe += entropy(belief) - (belief[belief > 0] * costs[belief > 0]).sum() - entropy(rows[scope])
            for axis, variable in enumerate(scope):
                marginal = np.einsum(belief, range(belief.ndim), [axis])
                np.testing.assert_allclose(marginal, rows[variable, : len(marginal)], atol=1e-7)
    assert found.log_z == pytest.approx(bethe, abs=1e-6)


@every_family
def test_mean_field_is_a_fixed_point_and_reports_its_own_free_energy(family):
    graph = models(family, 1)[0]
    truth, found = Truth(graph), gm.marginals(graph, gm.MeanField(5000, 1e-12))
    q = [found[variable] for variable in range(graph.n_variables)]
    product = q[0]
    for row in q[1:]:
        product = np.multiply.outer(product, row)
    held = product > 0
    assert found.log_z == pytest.approx(-(product[held] * (truth.energies[held] + np.log(product[held]))).sum())
    if np.isfinite(truth.energies).all():
        expected = np.exp(-(truth.energies * product.sum(0)).reshape(len(q[0]), -1).sum(1) + truth.least)
        np.testing.assert_allclose(q[0], expected / expected.sum(), atol=1e-6)


@every_family
def test_icm_ends_where_no_single_change_helps(family):
    for graph in models(family):
        truth, labels = Truth(graph), gm.solve(graph, "icm").labels.ravel()
        for variable, count in enumerate(truth.energies.shape):
            options = [range(count) if v == variable else [x] for v, x in enumerate(labels)]
            assert truth.best_mix(options) >= truth.energy(labels) - 1e-9


@pytest.mark.parametrize("family", ["potts", "linear", "submodular"])
def test_moves_end_where_no_move_helps(family):
    for graph in models(family):
        truth, k = Truth(graph), graph.cardinalities.max()
        best = gm.solve(graph, "expansion")
        for label in range(k):
            assert truth.best_mix([{x, label} for x in best.labels.ravel()]) >= best.energy - 1e-9
        best = gm.solve(graph, "swap")
        for pair in itertools.combinations(range(k), 2):
            assert truth.best_mix([pair if x in pair else [x] for x in best.labels.ravel()]) >= best.energy - 1e-9
        assert best.exact == (family == "submodular")


@pytest.mark.parametrize("solver", ["auto", "lbp", "trws", "expansion"])
def test_huge_finite_costs_give_no_false_bound_or_proof(solver):
    for rng in map(np.random.default_rng, range(30)):
        edges = gm.grid_edges((3, 3))
        costs = np.where(rng.random((12, 2, 2)) < 0.15, 1e20, rng.normal(size=(12, 2, 2)))
        graph = gm.FactorGraph([2] * 9, [gm.Unary(rng.normal(size=(9, 2))), gm.Table(edges, costs)])
        least = Truth(graph).least
        assert gm.solve(graph, solver).lower_bound <= least + 1e-9 * max(abs(least), 1)


def test_qpbo_solves_a_model_that_is_submodular_after_flipping():
    for rng in map(np.random.default_rng, range(6)):
        edges = gm.grid_edges((3, 4))
        graph = gm.FactorGraph([2] * 12, [gm.Unary(rng.normal(size=(12, 2))), gm.Potts(edges, -rng.random(17))])
        best = gm.solve(graph, "expansion")
        assert best.exact
        assert best.energy == pytest.approx(Truth(graph).least)


@every_family
def test_the_trws_bound_never_falls(family):
    from graphmodels.inference.messages.passing import MessagePassing

    for graph in models(family):
        passing, bounds = MessagePassing(gm.Run(graph), divided=True), []
        for _ in range(15):
            passing.iterate()
            bounds.append(passing.normaliser)
        assert np.diff(bounds).min() >= -1e-9
        assert bounds[-1] <= Truth(graph).least + 1e-9


@pytest.mark.parametrize(
    ("solver", "passes"),
    [*((name, True) for name in ("annealing", "trws", "lbp", "expansion", "swap")), ("icm", False), (DoNothing, False)],
)
def test_heuristics_come_close_to_the_optimum_where_icm_does_not(solver, passes):
    graphs = [strip(np.random.default_rng(seed)) for seed in range(8)]
    excess = [gm.solve(graph, solver).energy - gm.solve(graph, "exact").energy for graph in graphs]
    assert min(excess) > -1e-9
    assert (np.mean(excess) < 6) == passes  # undamped BP is about 4 above the optimum, and ICM 24


@pytest.mark.parametrize("family", ["potts", "own tables", "mixed distances", "higher", "disconnected"])
@pytest.mark.parametrize("solver", ["exact", "gibbs"])
def test_samples_follow_the_joint(family, solver):
    graph = models(family, 1)[0]
    truth, drawn = Truth(graph), gm.sample(graph, 40_000, solver)
    assert drawn.converged
    assert drawn.labels.shape == (40_000, *graph.shape)
    counts = np.zeros(truth.joint.shape[:2])
    np.add.at(counts, (drawn[0], drawn[1]), 1 / len(drawn))
    np.testing.assert_allclose(counts, truth.over([0, 1]), atol=0.025)


def test_gibbs_marginals_and_factor_marginals():
    graph = models("own tables", 1)[0]
    truth, found = Truth(graph), gm.marginals(graph, gm.Gibbs(sweeps=8000), factors=True)
    np.testing.assert_allclose(found.probabilities, truth.probabilities, atol=0.03)
    np.testing.assert_allclose(found.factors["pairs"][0], truth.over(graph.groups["pairs"].scopes[0]), atol=0.03)
    assert found.log_z_kind == "unavailable"


def test_chains_stuck_in_different_modes_are_reported():
    graph = gm.FactorGraph([2] * 9, [gm.Table(gm.grid_edges((3, 3)), [[0, 30], [30, 0]])])
    assert not gm.sample(graph, 800, gm.Gibbs(chains=8)).converged


@pytest.mark.parametrize("family", ["higher", "hard higher", "own tables", "disconnected"])
def test_joint_queries_and_marginal_map(family):
    for graph in models(family):
        truth, scope = Truth(graph), [4, 0, 2]
        expected = truth.over(scope)
        np.testing.assert_allclose(gm.joint(graph, scope), expected, atol=1e-10)
        np.testing.assert_allclose(gm.joint(graph, scope, "auto"), expected, atol=1e-10)
        assert expected[tuple(gm.marginal_map(graph, scope).values())] == pytest.approx(expected.max())


@every_family
def test_evidence_keeps_constants(family):
    graph = models(family, 1)[0]
    truth = Truth(graph)
    state = int(truth.over([1]).argmax())
    found = gm.marginals(graph, "exact", evidence={1: state})
    assert found.log_z == pytest.approx(truth.log_z + np.log(truth.over([1])[state]))
    for solver in ("icm", "lbp", "trws", "annealing"):
        best = gm.solve(graph, solver, evidence={1: state})
        assert best[1] == state
        assert best.energy == pytest.approx(truth.energy(best.labels))


@pytest.mark.parametrize("cards", [(2,), (2, 3, 5)])
def test_shared_cliques_and_checkpoints_change_no_answer(cards, monkeypatch):
    rng, shape = np.random.default_rng(0), (12, 30) if len(cards) == 1 else (7, 30)
    counts = rng.choice(cards, shape).ravel()
    tables = [gm.Table([edge], rng.normal(size=counts[edge])) for edge in gm.grid_edges(shape)]
    graph = gm.FactorGraph(counts, tables).condition({5: 1})
    sizes, collect = [], junction_tree.JunctionTree.collect
    monkeypatch.setattr(
        junction_tree.JunctionTree, "collect", lambda tree, *rest: sizes.append(tree.n_entries) or collect(tree, *rest)
    )
    whole, best = gm.marginals(graph, "exact", factors=True), gm.solve(graph, "exact")
    monkeypatch.setattr(junction_tree, "WORTH_SHARING", 1000)
    small = gm.Exact(max_memory=0.9 * 16 * sizes[0])
    with pytest.raises(gm.TooLargeError):
        gm.sample(graph, 1, gm.Exact(small.max_memory / 2))
    found = gm.marginals(graph, small, factors=True)
    assert found.log_z == pytest.approx(whole.log_z)
    np.testing.assert_allclose(found.probabilities, whole.probabilities, atol=1e-10)
    for name, table in whole.factors.items():
        np.testing.assert_allclose(found.factors[name], table, atol=1e-10)
    assert gm.solve(graph, gm.Exact(small.max_memory / 2)).energy == pytest.approx(best.energy)
