"""How runs behave: limits, callbacks, threads, processes, and models too large for brute force."""

import _thread
import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numba
import numpy as np
import pytest

import graphmodels as gm
from graphmodels.inference.common import renumbering


def noisy_grid(shape, k, seed=0, repulsive=False):
    rng, edges = np.random.default_rng(seed), gm.grid_edges(shape)
    weights = rng.normal(size=len(edges)) if repulsive else rng.random(len(edges))
    return gm.FactorGraph(np.full(shape, k), [gm.Unary(rng.normal(size=(*shape, k))), gm.Potts(edges, weights)])


def test_limits_and_callbacks_stop_a_run_and_say_so():
    graph, steps = noisy_grid((20, 20), 4, repulsive=True), []
    best = gm.solve(graph, gm.LBP(max_iter=7, tol=0), callback=steps.append)
    assert (best.iterations, best.converged, list(best.history)) == (7, False, steps)
    assert gm.solve(graph, "trws", callback=lambda step: step.iteration == 3).iterations == 3
    for solver in ("auto", "trws", "lbp", "icm", "annealing", "expansion", "swap", "gibbs"):
        hurried = gm.solve(graph, solver, time_limit=0)
        assert not hurried.converged
        assert hurried.energy == pytest.approx(graph.energy(hurried.labels))
    assert not gm.marginals(graph, time_limit=0).converged


@pytest.mark.parametrize("solver", ["icm", "lbp", "annealing", "mean_field", "hmm2d"])
def test_the_result_is_never_worse_than_the_start(solver):
    graph = noisy_grid((6, 6), 3, repulsive=True)
    best = gm.solve(graph, "exact")
    assert gm.solve(graph, solver, init=best.labels).energy == pytest.approx(best.energy)


def test_bp_is_exact_on_a_long_tied_chain():
    graph = gm.FactorGraph(np.full(100_000, 2), [gm.Potts(gm.grid_edges((100_000,)), -1)])
    best, found = gm.solve(graph, "lbp"), gm.marginals(graph, "lbp")
    assert (best.energy, best.exact, best.iterations) == (-99_999, True, 1)
    assert found.log_z == pytest.approx(np.log(2) + 99_999 * np.log1p(np.e))


def test_a_hub_with_many_leaves():
    rng, edges = np.random.default_rng(0), np.column_stack([np.zeros(20_000, int), np.arange(1, 20_001)])
    graph = gm.FactorGraph(
        np.full(20_001, 3), [gm.Unary(rng.normal(size=(20_001, 3))), gm.Table(edges, rng.random((3, 3)))]
    )
    assert gm.marginals(graph, "exact").log_z == pytest.approx(gm.marginals(graph, "lbp").log_z)


@pytest.mark.parametrize("seed", range(3))
def test_cuts_match_networkx(seed):
    graph = noisy_grid((12, 12), 2, seed)
    unary, potts = graph.groups.values()
    costs, network = unary.costs.reshape(-1, 2), nx.DiGraph()
    for node, (zero, one) in enumerate(costs - costs.min(axis=1, keepdims=True)):
        network.add_edges_from([("s", node, {"capacity": one}), (node, "t", {"capacity": zero})])
    for (a, b), weight in zip(potts.scopes.tolist(), potts.weights):
        network.add_edges_from([(a, b), (b, a)], capacity=weight)
    best = gm.solve(graph, "expansion")
    assert best.exact
    assert best.energy == pytest.approx(nx.maximum_flow_value(network, "s", "t") + costs.min(axis=1).sum())


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_through_hubs_is_exact(seed):
    rng = np.random.default_rng(seed)
    edges = np.concatenate([gm.grid_edges((300,)), [(hub, v) for hub in range(3) for v in range(4 + hub, 300, 2)]])
    graph = gm.FactorGraph(
        [2] * 300, [gm.Unary(rng.normal(size=(300, 2))), gm.Potts(edges, rng.random(len(edges)) / 2)]
    )
    assert gm.solve(graph, "expansion").energy == pytest.approx(gm.solve(graph, "exact").energy)


def test_a_cut_solved_in_parts_meets_the_trws_bound():
    graph = noisy_grid((200, 200), 2)
    assert gm.solve(graph, "expansion").energy == pytest.approx(gm.solve(graph, gm.TRWS(2000, 0)).lower_bound)


def test_exact_tiles_its_large_cliques_correctly():
    graph = noisy_grid((13, 14), 2)
    assert gm.solve(graph, "exact").energy == pytest.approx(gm.solve(graph, "expansion").energy)
    clamped = [gm.marginals(graph, "exact", evidence={90: state}).log_z for state in (0, 1)]
    found = gm.marginals(graph, "exact")
    np.testing.assert_allclose(np.exp(np.array(clamped) - found.log_z), found[90])


@pytest.mark.parametrize("shape", [(30, 30), (300, 300)])
def test_exact_refuses_what_it_cannot_hold(shape):
    with pytest.raises(gm.TooLargeError, match="trws"):
        gm.solve(noisy_grid(shape, 5), "exact")


def test_annealing_closes_most_of_the_gap_that_icm_leaves():
    graph = noisy_grid((14, 14), 2, repulsive=True).with_weights(potts_1=5, unary_0=0)
    rough, least = (gm.solve(graph, solver).energy for solver in ("icm", "exact"))
    annealed = np.mean([gm.solve(graph, "annealing", seed=seed).energy for seed in range(30)])
    assert annealed - least < 0.3 * (rough - least)


def test_auto_searches_when_nothing_is_proved_and_is_repeatable():
    graph = noisy_grid((24, 24), 4, repulsive=True)
    first, second = gm.solve(graph), gm.solve(graph)
    assert first.solver.startswith("auto: trws")
    assert "exact parts" in first.solver
    assert first.lower_bound < first.energy < gm.solve(graph, "trws").energy
    np.testing.assert_array_equal(first.labels, second.labels)


def test_auto_solves_small_components_exactly_beside_a_hard_one():
    easy, hard = noisy_grid((26, 26), 2), noisy_grid((4, 4), 2, repulsive=True)
    (costs, smooth), (small_costs, frustrated) = easy.groups.values(), hard.groups.values()
    graph = gm.FactorGraph(
        np.full(676 + 16, 2),
        [
            gm.Unary(np.concatenate([costs.costs.reshape(-1, 2), 0.1 * small_costs.costs.reshape(-1, 2)])),
            gm.Potts(smooth.scopes, smooth.weights),
            gm.Potts(frustrated.scopes + 676, frustrated.weights),
        ],
    )
    best = gm.solve(graph)
    assert "exact components" in best.solver
    assert best.exact
    assert best.energy == pytest.approx(
        gm.solve(easy, "expansion").energy + gm.solve(hard.with_weights(unary_0=0.1)).energy
    )


@pytest.mark.parametrize(
    "solver", [gm.ICM(), gm.LBP(4), gm.TRWS(4), gm.Annealing(4), gm.MeanField(4), gm.Expansion(1)], ids=str
)
def test_the_thread_count_changes_nothing(solver):
    graph, before, results = noisy_grid((150, 150), 4), numba.get_num_threads(), []
    try:
        for count in (1, before):
            numba.set_num_threads(count)
            results.append(gm.solve(graph, solver))
    finally:
        numba.set_num_threads(before)
    assert len(gm.Run(graph).schedule.phases[0]) > 1
    np.testing.assert_array_equal(results[0].labels, results[1].labels)
    assert results[0].lower_bound == results[1].lower_bound <= results[0].energy


def energy_of(seed):
    return gm.solve(noisy_grid((150, 150), 4, seed), gm.TRWS(3)).energy


@pytest.mark.parametrize("how", ["threads", "fork", "spawn"])
def test_solving_in_threads_and_processes(how):
    expected = [energy_of(seed) for seed in range(3)]
    if how not in ("threads", *multiprocessing.get_all_start_methods()):
        pytest.skip("not on this system")
    with ThreadPoolExecutor(3) if how == "threads" else multiprocessing.get_context(how).Pool(1) as pool:
        assert list(pool.map(energy_of, range(3))) == expected


@pytest.fixture
def ctrl_c():
    """A callback that presses Ctrl-C. A shell's background job ignores that, unless the handler is put back."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda step: _thread.interrupt_main()
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_run_and_the_next_one_works(ctrl_c):
    graph = noisy_grid((150, 150), 4, repulsive=True)
    expected = gm.solve(graph, gm.TRWS(3)).energy
    with pytest.raises(KeyboardInterrupt):
        gm.solve(graph, gm.LBP(10**6, 0), callback=ctrl_c)
    assert gm.solve(graph, gm.TRWS(3)).energy == expected


def test_a_users_own_solver_and_compare():
    class Zeros:
        name = "zeros"

        def minimise(self, run):
            for _ in run.iterations(1):
                run.offer(np.zeros(run.graph.shape, int))
            return True

    graph = noisy_grid((4, 4), 3).with_groups(triple=gm.Table([(0, 1, 2)], np.ones((3, 3, 3))))
    table = gm.compare(graph, [Zeros(), "exact", gm.LBP(2), gm.LBP(3), "hmm2d"])
    assert table["zeros"].energy == pytest.approx(graph.energy(np.zeros(16, int)))
    assert table.best.energy == table["exact"].energy
    assert len(table) == 4
    assert "Use '" in repr(table)


def test_importing_is_silent_and_loads_nothing_heavy():
    heavy = {"numba", "pgmpy", "matplotlib", "torch"}
    code = f"import sys, graphmodels, pyramids, pyramids.cli; print({heavy} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")


def test_only_a_boolean_from_a_callback_stops_a_run():
    graph = noisy_grid((8, 8), 3, repulsive=True)
    for answer, iterations in ((np.True_, 1), (np.False_, 5), (12, 5), ("text", 5)):
        assert gm.solve(graph, gm.LBP(5, tol=0), callback=lambda step, a=answer: a).iterations == iterations


@pytest.mark.parametrize(
    "solver", ["auto", "exact", "gibbs", gm.Gibbs(burn_in=10**12), gm.Gibbs(thin=10**10), gm.Gibbs(chains=500)], ids=str
)
def test_sampling_stops_when_the_time_is_up(solver):
    graph = noisy_grid((5, 5), 2)
    drawn = gm.sample(graph, 10**10, solver, time_limit=0)
    assert 0 < len(drawn) == len(drawn.chain) < 10**5
    assert not drawn.converged


@pytest.mark.parametrize("solver", ["exact", "gibbs"])
def test_sampling_hears_ctrl_c(solver, ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        gm.sample(noisy_grid((5, 5), 2), 10**10, solver, callback=ctrl_c)


def test_exact_samples_do_not_repeat_from_batch_to_batch():
    drawn = gm.sample(gm.FactorGraph(np.full(60, 2)), 6000)
    assert drawn.iterations > 1
    assert len(np.unique(drawn.labels, axis=0)) == 6000


@pytest.mark.parametrize("shape", [(300, 300), (1, 90_000)])
def test_hmm2d_stops_when_the_time_is_up(shape):
    graph = noisy_grid(shape, 3)
    best, found = gm.solve(graph, "hmm2d", time_limit=0), gm.marginals(graph, "hmm2d", time_limit=0)
    assert not (best.converged or best.exact or found.converged)
    assert best.energy == pytest.approx(graph.energy(best.labels))
    assert found.log_z_kind == "unavailable"
    np.testing.assert_allclose(found.probabilities.sum(axis=-1), 1)


def test_compare_limits_the_time_of_its_first_runs_too():
    limits = []

    class Recorder:
        def minimise(self, run):
            limits.append(run.time_limit)
            return True

    gm.compare(noisy_grid((3, 3), 2), [Recorder()], time_limit=5)
    assert limits == [0.5, 5]


@pytest.mark.parametrize("kind", ["shuffled grid", "random graph"])
def test_a_renumbered_graph_answers_in_the_user_s_numbering(kind, monkeypatch):
    rng, n = np.random.default_rng(0), 150**2
    edges = (
        rng.permutation(n)[gm.grid_edges((150, 150))] if kind == "shuffled grid" else rng.integers(n, size=(2 * n, 2))
    )
    edges = edges[edges[:, 0] != edges[:, 1]]
    groups = {
        "data": gm.Unary(rng.random((150, 150, 3))),
        "pairs": gm.Table(edges, 0.2 * rng.random((len(edges), 3, 3))),
    }
    graph, options = gm.FactorGraph(np.full((150, 150), 3), groups), {"evidence": {7: 2}, "factors": True}
    plain, start = gm.marginals(graph, "lbp", **options), gm.solve(graph, "icm")
    monkeypatch.setattr(renumbering, "_FEWEST_VARIABLES", 100)
    assert renumbering.renumbered(graph) is not None
    moved = gm.marginals(graph, "lbp", **options)
    np.testing.assert_allclose(moved.probabilities, plain.probabilities, atol=1e-5)
    for name in groups:
        np.testing.assert_allclose(moved.factors[name], plain.factors[name], atol=1e-5)
    np.testing.assert_array_equal(gm.solve(graph, "icm", init=start).labels, start.labels)
    with pytest.raises(gm.ImpossibleError, match="; 7 has no state"):
        gm.solve(graph.condition({7: 0}), "icm", evidence={7: 1})
