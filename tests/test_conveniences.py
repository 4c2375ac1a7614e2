"""Other ways to state a model, and looking inside belief propagation."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import graphmodels as gm


def test_ising_and_qubo_have_the_energies_that_they_spell_out():
    rng = np.random.default_rng(0)
    full, fields = rng.normal(size=(5, 5)), rng.normal(size=5)
    upper = np.triu(full, 1)
    by_name = {(j, i): upper[i, j] for i, j in itertools.combinations(range(5), 2)}
    for x in map(np.array, itertools.product((0, 1), repeat=5)):
        s = 2 * x - 1
        wanted = pytest.approx(-s @ upper @ s - fields @ s)
        assert all(
            gm.ising(each, fields).energy(x) == wanted for each in (upper, upper + upper.T, sparse.csr_array(upper.T))
        )
        assert gm.ising(by_name, dict(enumerate(fields))).energy(dict(enumerate(s.tolist()))) == wanted
        assert gm.qubo(full).energy(x) == pytest.approx(x @ full @ x)
    with pytest.raises(ValueError, match="symmetric"):
        gm.ising(full - np.diag(full.diagonal()))


@pytest.mark.parametrize("shape", [(4, 5), (2, 3), (1, 4), (3, 2, 4)])
@pytest.mark.parametrize(("diagonals", "wrap"), [(True, False), (False, True), (True, True)])
def test_grid_edges_join_each_pair_of_neighbours_once(shape, diagonals, wrap):
    wanted = []
    for (a, first), (b, second) in itertools.combinations(enumerate(np.ndindex(shape)), 2):
        gaps = np.abs(np.subtract(first, second))
        gaps = np.minimum(gaps, shape - gaps) if wrap else gaps
        wanted += [[a, b]] * int((gaps.max() if diagonals else gaps.sum()) == 1)
    assert sorted(gm.grid_edges(shape, diagonals=diagonals, wrap=wrap).tolist()) == wanted


@pytest.fixture
def weather():
    wet = gm.Table.from_function([("rain", "grass")], lambda rain, grass: 2 * ((rain == "yes") != (grass == "wet")))
    return gm.FactorGraph({"rain": ["no", "yes"], "grass": ["wet", "dry"]}, {"wet": wet})


def test_soft_evidence_added_variables_and_a_solution_to_start_from(weather):
    wanted = (0.2 + 0.8 * np.exp(-2)) / (1 + np.exp(-2))
    for likelihoods in ([0.8, 0.2], np.array([4, 1]), {"dry": 0.2, "wet": 0.8}):
        assert gm.marginals(weather, evidence={"grass": likelihoods})["rain"][0] == pytest.approx(wanted)
    larger = weather.with_variables({"mud": 2}).with_groups(mud=gm.Clause([["grass", "mud"]], [["dry", 1]]))
    best = gm.solve(larger, evidence={"rain": "yes"})
    assert best.assignment == {"rain": "yes", "grass": "wet", "mud": 1}
    assert gm.solve(larger, "icm", init=best).assignment == best.assignment
    assert repr(larger.groups["mud"]) == "<Clause of 1 factor: ('grass', 'mud')>"


@pytest.mark.parametrize("kind", ["sum", "max"])
def test_messages_on_a_tree_are_the_textbook_s(kind):
    rng = np.random.default_rng(0)
    triple, pair, unary = rng.normal(size=(2, 3, 2)), rng.normal(size=(2, 3)), rng.normal(size=(4, 3))
    graph = gm.FactorGraph(
        [2, 3, 2, 3], {"u": gm.Unary(unary), "t": gm.Table([(0, 1, 2)], triple), "p": gm.Table([(2, 3)], pair)}
    )
    messages, reduce = gm.Messages(graph, kind).run(), getattr(np, kind)
    terms = np.exp(-triple) * np.outer(messages.to_factor(1, "t"), messages.to_factor(2, "t"))
    sent = reduce(terms, axis=(1, 2))
    assert np.allclose(messages.to_variable(0, "t"), sent / sent.sum())
    wanted = gm.marginals(graph).probabilities if kind == "sum" else np.exp(-gm.max_marginals(graph))
    assert np.allclose(messages.beliefs, wanted / wanted.sum(axis=1, keepdims=True))
    assert len(messages.history) == len(messages.residuals) + 1 == 3


def test_a_warm_start_reaches_the_same_beliefs_sooner():
    costs = np.random.default_rng(0).random((8, 8, 3))
    graph = gm.FactorGraph(
        np.full((8, 8), 3), {"data": gm.Unary(costs), "smooth": gm.Potts(gm.grid_edges((8, 8)), 0.8)}
    )
    changed, earlier = graph.with_weights(smooth=1.001), gm.Messages(graph).run()
    cold, warm = gm.Messages(changed).run(), gm.Messages(changed, start=earlier).run()
    assert np.allclose(warm.beliefs, cold.beliefs, atol=1e-4)
    assert len(warm.residuals) < 0.7 * len(cold.residuals)
    freed = gm.Messages(graph, start=gm.Messages(graph, evidence={(0, 0): 1}).run()).run()
    assert np.allclose(freed.beliefs, earlier.beliefs, atol=1e-4)


@pytest.mark.parametrize(("n_states", "density"), [(2, 0.15), (2, 1), (3, 0.3)])
def test_annealing_with_kept_costs_finds_the_ground_state_of_a_small_glass(n_states, density):
    rng = np.random.default_rng(0)
    edges = [pair for pair in itertools.combinations(range(18), 2) if rng.random() < density]
    tables = gm.Table(edges, rng.normal(size=(len(edges), n_states, n_states)), rng.normal(size=len(edges)))
    graph = gm.FactorGraph([n_states] * 18, [tables, gm.Potts(edges[:5], -1)])
    least = gm.solve(graph, "exact", evidence={0: 1}).energy
    assert gm.solve(graph, gm.Annealing(restarts=3), evidence={0: 1}).energy == pytest.approx(least)


def test_sampling_mixes_at_and_past_the_critical_point():
    costs = np.random.default_rng(0).normal(0, 0.05, (12, 12, 2))
    for weight in (0.881, 1.3):
        graph = gm.FactorGraph(np.full((12, 12), 2), [gm.Unary(costs), gm.Potts(gm.grid_edges((12, 12)), weight)])
        sampled = gm.marginals(graph, "gibbs")
        assert sampled.converged
        assert np.abs(sampled.probabilities - gm.marginals(graph, "exact").probabilities).max() < 0.06


def test_a_list_of_label_costs_goes_by_state_index_or_is_refused():
    assert gm.FactorGraph([2, 3], [gm.LabelCost([1, 10, 100], [[0]])]).energy([1, 2]) == 10
    assert gm.FactorGraph({"a": 2, "b": 3}, [gm.LabelCost([1, 10, 100])]).energy({"a": 1, "b": 2}) == 110
    with pytest.raises(ValueError, match="list their states differently"):
        gm.FactorGraph({"a": ["x", "y"], "b": ["y", "x"]}, [gm.LabelCost([1, 10])])


def test_a_syndrome_is_taken_modulo_two_and_states_may_come_in_tuples():
    assert gm.FactorGraph([2] * 3, [gm.Parity([(0, 1), (1, 2)], [2, 3])]).energy([0, 0, 1]) == 0
    clauses = gm.FactorGraph([2] * 3, [gm.Clause([(0, 1), (1, 2)], ((1, 0), (1, 1)), cost=1)])
    assert [clauses.energy(labels) for labels in ([0, 1, 0], [1, 1, 0])] == [1, 0]
    places = gm.FactorGraph(dict.fromkeys("ab", ((0, 0), (0, 1))), [gm.Count([["a", "b"]], [0, 3, 7], (0, 0))])
    assert places.energy({"a": (0, 0), "b": (0, 0)}) == 7


def test_a_coupling_given_twice_and_an_impossible_model_are_errors():
    with pytest.raises(ValueError, match="each coupling once"):
        gm.ising({("a", "b"): 1, ("b", "a"): 1})
    with pytest.raises(gm.ImpossibleError):
        gm.log_z(gm.FactorGraph([2] * 3, [gm.Parity([(0, 1), (0, 1)], [False, True])]))
