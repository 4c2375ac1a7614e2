"""Costs that are features times coefficients, and learning them from examples of different shapes."""

import numpy as np
import pandas as pd
import pytest
from families import Truth
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import graphmodels as gm
from graphmodels.learning import losses, merging
from graphmodels.learning.parameters import initial_parameters


def example(rng, shape, kind, form=np.asarray):
    edges, n = gm.grid_edges(shape), int(np.prod(shape))
    pairs = {
        "chain": lambda: gm.Table(edges, np.zeros((3, 3))),
        "table": lambda: gm.LinearTable(edges, form(rng.random((len(edges), 2)))),
        "potts": lambda: gm.LinearPotts(edges, form(rng.random((len(edges), 2)))),
    }[kind]()
    groups = {"seen": gm.LinearUnary(form(rng.normal(size=(n, 4)).clip(0))), "pairs": pairs}
    return gm.FactorGraph(
        np.full(shape, 3), groups | {"fixed": gm.Unary(rng.random((n, 3)))}, {"seen": 0.5, "pairs": 2}
    )


def random_parameters(rng, graphs, kind):
    start = initial_parameters(
        graphs, ["fixed"], ["pairs"] * (kind == "chain"), ["seen"] + ["pairs"] * (kind != "chain")
    )
    return start.from_vector(rng.normal(size=len(start.vector())))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("kind", ["chain", "table", "potts"])
def test_merged_examples_have_the_likelihood_and_the_gradient_of_brute_force(kind, form):
    rng = np.random.default_rng(0)
    shapes = [(4,), (1,), (2,), (3,), (1,)] if kind == "chain" else [(2, 2), (1,), (3,), (2,), (1,)]
    graphs = [example(rng, shape, kind, form) for shape in shapes]
    data = [(graph, [rng.integers(-1, 3, graph.n_variables).astype(np.int32)]) for graph in graphs]
    parameters, ((union, labels),) = random_parameters(rng, graphs, kind), merging.merged(data, "auto")

    def brute(vector):
        joints = (Truth(parameters.from_vector(vector).apply(graph)).joint for graph in graphs)
        chosen = (tuple(x if x >= 0 else slice(None) for x in each) for _, (each,) in data)
        return -sum(np.log(joint[place].sum()) for joint, place in zip(joints, chosen))

    value, gradient = losses.likelihood(parameters, union, labels, "auto", 0)
    at = parameters.vector()
    assert value == pytest.approx(brute(at))
    for step in 1e-5 * rng.normal(size=(3, len(at))):
        assert 2 * gradient @ step == pytest.approx(brute(at + step) - brute(at - step), rel=1e-5)


@pytest.mark.parametrize("spread", [1, 60, 2000])
def test_chains_hold_with_costs_far_apart(spread):
    rng = np.random.default_rng(0)
    groups = {
        "data": gm.Unary(300 * rng.normal(size=(50, 9))),
        "next": gm.Table(gm.grid_edges((50,)), spread * rng.random((9, 9))),
    }
    graph, labels = gm.FactorGraph([9] * 50, groups), [rng.integers(9, size=50).astype(np.int32)]
    parameters = initial_parameters([graph], ["data"], ["next"])
    quick, general = (losses.likelihood(parameters, graph, labels, solver, 0) for solver in ("exact", gm.Exact()))
    np.testing.assert_allclose(np.hstack(quick), np.hstack(general), atol=1e-7)


def test_with_no_pairs_it_is_logistic_regression_in_any_units():
    rng = np.random.default_rng(0)
    features = (rng.random((300, 5)) < 0.4).astype(float)
    labels = (features @ rng.normal(size=(5, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    expected = LogisticRegression(fit_intercept=False, tol=1e-9).fit(features, labels).predict_proba(features)
    graph = gm.FactorGraph([3] * 300, [gm.LinearUnary(features * [1, 1e6, 1e-6, -3, 1])])
    learnt = gm.learn(graph, [labels])
    assert learnt.converged
    np.testing.assert_allclose(gm.marginals(learnt.apply(graph)).probabilities, expected, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"solver": "lbp"}, {"batch_size": 10}, {"method": "margin"}], ids=str)
def test_what_is_learnt_is_saved_and_labels_new_examples(options, tmp_path):
    rng = np.random.default_rng(0)
    graphs = [example(rng, (1 + place % 2, 2 + place % 3), "potts") for place in range(100)]
    truth = gm.Parameters(coefficients={"seen": 6 * rng.normal(size=(4, 3)), "pairs": np.array([1.0, -1.0])})
    labels = [gm.solve(truth.apply(graph)).labels for graph in graphs]
    gm.learn(graphs[:60], labels[:60], l2=0.01, step=0.4, **options).save(tmp_path / "crf")
    learnt = gm.Parameters.load(tmp_path / "crf")
    found = [gm.solve(learnt.apply(graph)).labels == each for graph, each in zip(graphs[60:], labels[60:])]
    assert np.concatenate(found, axis=None).mean() > 0.9


def test_a_callback_sees_each_step_and_can_stop():
    graph, seen = example(np.random.default_rng(0), (6,), "table"), []
    learnt = gm.learn(graph, [[0, 1, 2, 2, 1, 0]], callback=lambda now: seen.append(now) or len(now.losses) == 3)
    assert (len(seen), learnt.converged, learnt.losses) == (3, False, seen[-1].losses)
    np.testing.assert_array_equal(learnt.vector(), seen[-1].vector())


def test_named_features_and_states_go_by_name():
    frame = pd.DataFrame({"warm": [1.0, 0, 1], "wet": [0.0, 1, 1]}, ["a", "b", "c"])

    def graph(features, states=("sun", "rain")):
        return gm.FactorGraph(dict.fromkeys("abc", states), {"seen": gm.LinearUnary(features)})

    labels = {"a": "sun", "b": "rain", "c": "rain"}
    learnt = gm.learn([graph(frame), graph(frame.iloc[::-1, ::-1])], [labels] * 2)
    np.testing.assert_allclose(learnt.vector(), gm.learn(graph(frame), [labels] * 2).vector(), atol=1e-5)
    assert gm.solve(learnt.apply(graph(frame.iloc[::-1, ::-1], ("rain", "sun")))).assignment == labels
    with pytest.raises(ValueError, match="do not both have"):
        learnt.apply(graph(frame.rename(columns={"wet": "damp"})))


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("kind", ["table", "potts"])
def test_a_saved_graph_keeps_its_features(kind, form, tmp_path):
    rng = np.random.default_rng(0)
    graph = example(rng, (2, 2), kind, form)
    first, second = (random_parameters(rng, [graph], kind) for _ in range(2))
    first.apply(graph).save(tmp_path / "graph")
    loaded = gm.load(tmp_path / "graph")
    np.testing.assert_allclose(Truth(loaded).energies, Truth(first.apply(graph)).energies)
    np.testing.assert_allclose(Truth(second.apply(loaded)).energies, Truth(second.apply(graph)).energies)


def test_the_weight_of_a_structured_group_is_recovered():
    groups = {"data": gm.Unary([0, 1], range(8)), "rule": gm.AtLeast([range(8)], 3, cost=1)}
    graph, wanted = gm.FactorGraph([2] * 8, groups), {"data": 1.5, "rule": 2.0}
    learnt = gm.learn(graph, gm.sample(graph.with_weights(wanted), 3000).labels)
    assert learnt.weights == pytest.approx(wanted, abs=0.2)


@pytest.mark.parametrize(
    ("group", "cause"),
    [
        (lambda: gm.LinearUnary(np.ones(3)), "a row for each"),
        (lambda: gm.LinearUnary(np.ones((2, 4))), r"features of shape \(3, D\)"),
        (lambda: gm.LinearUnary(np.full((3, 1), np.nan)), "features hold NaN"),
        (lambda: gm.LinearUnary(np.ones((3, 4)), np.ones((2, 4))), r"coefficients of shape \(4, 2\)"),
        (lambda: gm.LinearPotts([(0, 1)], np.ones((2, 4))), "features for 1 factors"),
    ],
)
def test_bad_features(group, cause):
    with pytest.raises(ValueError, match=cause):
        gm.FactorGraph([2] * 3, [group()])


def test_a_feature_s_offset_does_not_matter_beside_a_bias():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=500)
    years = 2 * rng.normal(size=500) + 6 * labels
    graphs = [
        gm.FactorGraph([2] * 500, [gm.LinearUnary(np.c_[years + each, np.full(500, 2)])]) for each in (50, 2010, -1e5)
    ]
    found = [gm.marginals(gm.learn(graph, [labels]).apply(graph)) for graph in graphs]
    assert (found[0].labels == labels).mean() > 0.9
    np.testing.assert_allclose([each.probabilities for each in found], [found[0].probabilities] * 3, atol=1e-3)


def test_parameters_refuse_a_graph_that_they_do_not_fit(tmp_path):
    def graph(name, *states):
        features = pd.DataFrame({pd.Interval(0, 1): np.ones(len(states))})
        return gm.FactorGraph(dict(enumerate(states)), {name: gm.LinearUnary(features)})

    gm.learn(graph("seen", ["no", "yes"]), [{0: "yes"}]).save(tmp_path / "learnt")
    learnt = gm.Parameters.load(tmp_path / "learnt")
    first, second = (learnt.apply(graph("seen", ["no", "yes"])).groups["seen"] for _ in range(2))
    assert first.coefficients is second.coefficients
    for arguments, cause in (
        (("other", ["no", "yes"]), "for the groups"),
        (("seen", ["yes", "maybe"]), "learnt for the states"),
        (("seen", ["no", "yes"], ["yes", "no"]), "states alike"),
    ):
        with pytest.raises(ValueError, match=cause):
            learnt.apply(graph(*arguments))


def test_a_table_of_zeros_is_learnt_by_default():
    learnt = gm.learn(example(np.random.default_rng(0), (6,), "chain"), [[0, 1, 2, 0, 1, 2]])
    assert learnt.tables["pairs"].argmin(axis=1).tolist() == [1, 2, 0]
