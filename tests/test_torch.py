"""Tensor BP against brute force and against the other BP; gradients against finite differences."""

import numpy as np
import pytest
from families import FAMILIES, TREES, Truth, models

import graphmodels as gm

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("family", TREES)
def test_tensor_bp_is_exact_on_trees(family):
    solver = gm.TensorBP(tol=1e-12, damping=0)
    for graph in models(family, 3):
        truth, found = Truth(graph), gm.marginals(graph, solver, factors=True)
        np.testing.assert_allclose(found.probabilities, truth.probabilities, atol=1e-7)
        assert found.log_z == pytest.approx(truth.log_z, abs=1e-6)
        for name, tables in gm.marginals(graph, "exact", factors=True).factors.items():
            np.testing.assert_allclose(found.factors[name], tables, atol=1e-7)
        assert gm.solve(graph, solver).energy == pytest.approx(truth.least)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - TREES.keys()))
def test_tensor_bp_reaches_the_fixed_point_of_the_other_bp(family):
    for graph in models(family, 2):
        graph = graph.with_weights(dict.fromkeys(graph.groups, 0.3))
        ours, theirs = (gm.marginals(graph, solver) for solver in (gm.TensorBP(500, 1e-7), gm.LBP(500, 1e-8)))
        np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-4)
        assert ours.log_z == pytest.approx(theirs.log_z, abs=1e-3)


def mixed_model(loops=True):
    rng, edges = np.random.default_rng(0), gm.grid_edges((2, 3))
    groups = {
        "data": gm.Unary(rng.normal(size=(2, 3, 3))),
        "across": gm.Table(edges[:2], np.where(np.eye(3, k=2), np.inf, rng.normal(size=(3, 3))), [1, -0.5]),
        "own": gm.Table(edges[2:4], rng.normal(size=(2, 3, 3))),
        "down": gm.Potts(edges[4:5], 0.7),
    }
    if loops:
        groups |= {
            "far": gm.TruncatedDistance(edges[5:], [0.3, 0.2], 2),
            "triple": gm.Table([(0, 2, 4)], rng.random((3, 3, 3))),
        }
    graph = gm.FactorGraph(np.full((2, 3), 3), groups, {"data": 0.8, "down": 1.5})
    numbers = {name: getattr(group, "costs", group.weights) for name, group in graph.groups.items()}
    return graph, {name: torch.tensor(np.array(each), requires_grad=True) for name, each in numbers.items()}


def check_gradients(function, tensors):
    assert torch.autograd.gradcheck(
        lambda *given: function(dict(zip(tensors, given))), tuple(tensors.values()), fast_mode=True, atol=1e-4
    )


@pytest.mark.parametrize(
    "solver", ["exact", gm.LBP(tol=1e-12), "mean_field", gm.TensorBP(tol=1e-11, damping=0.2)], ids=str
)
def test_log_z_passes_gradcheck(solver):
    graph, tensors = mixed_model()
    if solver == "mean_field":
        solver, graph, tensors = gm.MeanField(500, tol=1e-12), graph.without("across"), {"data": tensors["data"]}
    assert gm.nn.log_z(graph, tensors, solver).item() == pytest.approx(gm.marginals(graph, solver).log_z)
    check_gradients(lambda given: gm.nn.log_z(graph, given, solver), tensors)


def test_the_likelihood_of_a_batch_matches_brute_force():
    graph, tensors = mixed_model()
    tensors["data"] = torch.randn(2, 2, 3, 3, dtype=torch.float64, generator=torch.manual_seed(0), requires_grad=True)
    labels = torch.tensor([[[1, 0, 1], [2, 2, 0]], [[-1, 1, 2], [0, -1, 1]]])
    for item, value in enumerate(gm.nn.log_likelihood(graph, tensors, labels)):
        joint = Truth(graph.with_groups(data=gm.Unary(tensors["data"][item].detach().numpy()))).joint
        chosen = tuple(slice(None) if x < 0 else x for x in labels[item].ravel().tolist())
        assert value.item() == pytest.approx(np.log(joint[chosen].sum()))
    check_gradients(lambda given: gm.nn.log_likelihood(graph, given, labels), tensors)


def test_gradients_of_a_chain_and_of_structured_weights():
    groups = {"data": gm.Unary(np.zeros((5, 3))), "next": gm.Table(gm.grid_edges((5,)), np.zeros((3, 3)))}
    graph, generator = gm.FactorGraph([3] * 5, groups, {"next": -2}), torch.manual_seed(0)
    shapes = {"data": (5, 3), "next": (3, 3), "rule": (2,)}
    tensors = {
        name: torch.rand(shape, dtype=torch.float64, generator=generator, requires_grad=True)
        for name, shape in shapes.items()
    }
    counted = graph.with_groups(rule=gm.Count([range(5), range(2)], np.arange(6) ** 2 / 5))
    check_gradients(lambda given: gm.nn.log_likelihood(counted, given, [0, 1, 1, 2, 0]), tensors)
    with pytest.raises(gm.NotApplicableError, match="'rule'"):
        gm.nn.beliefs(counted, tensors)
    del tensors["rule"]
    check_gradients(lambda given: gm.nn.log_z(graph, given), tensors)


def test_beliefs_of_a_batch_are_differentiable_through_the_iterations():
    graph, tensors = mixed_model(loops=False)
    tensors["down"] = torch.tensor([[0.7], [2.0]], dtype=torch.float64, requires_grad=True)
    found = gm.nn.beliefs(graph, tensors, gm.TensorBP(8, tol=0, damping=0))
    for item, weight in enumerate((0.7, 2.0)):
        truth = Truth(graph.with_groups(down=gm.Potts(graph.groups["down"].scopes, weight)))
        np.testing.assert_allclose(found[item].detach(), truth.probabilities, atol=1e-9)
    loopy, tensors = mixed_model()
    check_gradients(lambda given: gm.nn.beliefs(loopy, given, gm.TensorBP(3, tol=0), log=True), tensors)


def test_single_precision_with_evidence_has_finite_gradients():
    graph, tensors = mixed_model()
    single = {name: tensor.detach().float().requires_grad_() for name, tensor in tensors.items()}
    found = gm.nn.beliefs(graph.condition({0: 0}), single)
    found[..., 1].sum().backward()
    assert found.dtype == torch.float32
    assert found[0, 1, 2] == 0
    assert all(tensor.grad.isfinite().all() for tensor in single.values())
    np.testing.assert_allclose(found.detach(), gm.nn.beliefs(graph.condition({0: 0}), tensors).detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"nope": (1,)}, "Unknown group"),
        ({"data": (6, 3)}, "needs the shape"),
        ({"data": (2, 2, 3, 3), "down": (3, 1)}, "one size"),
    ],
)
def test_bad_tensors(shapes, cause):
    with pytest.raises(ValueError, match=cause):
        gm.nn.log_z(mixed_model()[0], {name: torch.zeros(shape) for name, shape in shapes.items()})


def test_default_beliefs_are_right_along_a_chain_and_refuse_what_is_impossible():
    costs = np.zeros((12, 2))
    costs[0, 1], costs[-1, 0] = 5, 0.3
    graph = gm.FactorGraph([2] * 12, {"data": gm.Unary(costs), "smooth": gm.Potts(gm.grid_edges((12,)), 4)})
    found = gm.nn.beliefs(graph, {"smooth": torch.tensor([[4.0], [0.0]])})
    np.testing.assert_allclose(found[0], gm.marginals(graph).probabilities, atol=1e-3)
    with pytest.raises(ValueError, match="-inf"):
        gm.nn.beliefs(graph, {"data": torch.full((12, 2), -np.inf)})
    tied = graph.with_groups(ties=gm.Table([(0, 1)], np.where(np.eye(2), 0, np.inf))).condition({0: 0, 1: 1})
    with pytest.raises(gm.ImpossibleError):
        gm.nn.beliefs(tied, {})


def test_a_small_loss_survives_single_precision():
    graph = gm.FactorGraph([2] * 50_000, {"data": gm.Unary([0, 0], range(50_000))})
    loss = -gm.nn.log_likelihood(graph, {"data": torch.tensor([-15.0, 0])}, np.zeros(50_000, int))
    assert loss.item() == pytest.approx(50_000 * np.exp(-15), rel=1e-3)
