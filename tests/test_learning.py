import numpy as np
import pytest
from families import Truth, models

import graphmodels as gm
from graphmodels.learning import losses
from graphmodels.learning.parameters import initial_parameters

TABLE = np.array([[0.0, 1.0, 0.2], [-0.6, 0.1, 0.9], [0.7, -0.3, 0.0]])


def grid(table=TABLE, seed=0, **weights):
    rng, edges = np.random.default_rng(seed), gm.grid_edges((2, 3))
    groups = {
        "data": gm.Unary(rng.normal(size=(2, 3, 3))),
        "across": gm.Table(edges[:4], table),
        "down": gm.Potts(edges[4:]),
    }
    return gm.FactorGraph(np.full((2, 3), 3), groups, weights)


@pytest.mark.parametrize("family", ["linear", "own tables", "mixed distances", "hard higher", "no factors"])
def test_energy_is_weights_times_features(family):
    graph = models(family, 1)[0]
    graph = graph.with_weights({name: 0.5 + place for place, name in enumerate(graph.groups)})
    parameters, best = initial_parameters([graph], list(graph.groups), []), gm.solve(graph)
    assert parameters.vector() @ parameters.features(graph, best.labels.ravel()) == pytest.approx(best.energy)


def test_the_likelihood_and_its_gradient_match_brute_force():
    graph = grid(np.where(TABLE > 0.95, np.inf, TABLE), across=0.7)
    examples = [np.array(each, np.int32) for each in ([0, 2, 1, 1, 1, 0], [-1, 2, -1, 0, -1, 1])]
    parameters = initial_parameters([graph], ["data", "down"], ["across"])

    def brute(vector):
        joint = Truth(parameters.from_vector(vector).apply(graph)).joint
        return -sum(np.log(joint[tuple(x if x >= 0 else slice(None) for x in each)].sum()) for each in examples)

    value, gradient = losses.likelihood(parameters, graph, examples, "exact", 0)
    at = parameters.vector()
    assert value == pytest.approx(brute(at))
    np.testing.assert_allclose(
        gradient, [(brute(at + h) - brute(at - h)) / 2e-5 for h in 1e-5 * np.eye(len(at))], atol=1e-6
    )


def test_the_hinge_loss_matches_brute_force():
    graph, labels = grid(), np.array([0, 2, 1, 1, 1, 0], np.int32)
    energies = Truth(graph).energies
    errors = (labels != np.indices(energies.shape).T).sum(-1).T
    parameters = initial_parameters([graph], ["data", "down"], ["across"])
    value, gradient = losses.margin(parameters, graph, [labels], "exact", 0)
    assert value == pytest.approx(energies[tuple(labels)] - (energies - errors).min())
    nudged = parameters.from_vector(parameters.vector() - 1e-6 * gradient)
    assert losses.margin(nudged, graph, [labels], "exact", 0)[0] == pytest.approx(
        value - 1e-6 * gradient @ gradient, abs=1e-9
    )


@pytest.mark.parametrize(
    ("solver", "slack"), [("exact", 0.08), ("lbp", 0.12), (gm.Gibbs(200, burn_in=10), 0.15)], ids=str
)
def test_known_weights_are_recovered(solver, slack):
    wanted = {"data": 0.6, "across": 1.4, "down": -0.5}
    learnt = gm.learn(grid(), gm.sample(grid(**wanted), 1500).labels, solver=solver, max_iter=60)
    assert learnt.weights == pytest.approx(wanted, abs=slack)


def test_a_table_is_recovered_with_unlabelled_variables():
    samples = gm.sample(grid(), 600).labels
    samples[:, 0, 0] = samples[:, 1, :] = -1
    samples = np.concatenate([samples, gm.sample(grid(), 400, seed=1).labels])
    learnt = gm.learn(grid(np.zeros((3, 3))), samples, weights=[], tables=["across"])
    assert learnt.converged
    np.testing.assert_allclose(learnt.tables["across"], TABLE - TABLE.mean(), atol=0.3)


@pytest.mark.parametrize("solver", ["exact", "trws", "icm"])
def test_margin_learns_to_predict(solver):
    graphs = [grid(seed=seed) for seed in range(24)]
    truths = [gm.solve(graph.with_weights(across=0, down=-2)).labels for graph in graphs]
    partial = [np.where(np.arange(6).reshape(2, 3) == place % 9, -1, truth) for place, truth in enumerate(truths)]
    learnt = gm.learn(graphs, partial, method="margin", solver=solver, batch_size=4, max_iter=150, step=0.3)

    def accuracy(changed):
        return np.mean([gm.solve(changed(graph)).labels == truth for graph, truth in zip(graphs, truths)])

    assert accuracy(learnt.apply) > 0.85 > 0.6 > accuracy(lambda graph: graph)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tables": ["down"]}, "not a Table"),
        ({"weights": ["up"]}, "No graph"),
        ({"method": "x"}, "Unknown method"),
    ],
)
def test_bad_requests(options, cause):
    with pytest.raises(ValueError, match=cause):
        gm.learn(grid(), [np.zeros(6, int)], **options)
