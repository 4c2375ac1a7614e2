import pickle

import numpy as np
import pytest
from families import FAMILIES, all_energies, models

import graphmodels as gm

YES_NO = ["no", "yes"]


def weather():
    return gm.FactorGraph(
        {"rain": YES_NO, "wet": YES_NO, 7: [5, 0, 9]},
        {
            "prior": gm.Unary.from_probabilities({"rain": [0.8, 0.2], 7: [0.2, 0.3, 0.5]}),
            "cause": gm.Table.single(["rain", "wet"], probabilities=[[0.9, 0.1], [0.0, 1.0]]),
        },
    )


def test_names_go_in_and_come_out():
    assert gm.solve(weather(), evidence={"wet": "yes"}).assignment == {"rain": "yes", "wet": "yes", 7: 9}
    found = gm.marginals(weather(), evidence={"wet": "yes", 7: 0})
    assert found.distribution("rain")["yes"] == pytest.approx(0.2 / 0.28)
    assert found[7].tolist() == [0, 1, 0]
    assert found.log_z == pytest.approx(np.log(0.28 * 0.3))


def test_grids_take_flat_indices_and_coordinates():
    graph = gm.FactorGraph(np.full((2, 3), 2), [gm.Potts([((0, 0), (1, 2))], 5)])
    assert gm.solve(graph, evidence={(1, 2): 1}).labels[0, 0] == 1
    assert gm.solve(graph, evidence={5: 1})[0, 0] == 1
    assert gm.grid_edges((2, 2)).tolist() == [[0, 1], [2, 3], [0, 2], [1, 3]]
    assert len(gm.grid_edges((2, 3, 4))) == 18 + 16 + 12


def test_weights_scale_finite_costs_only():
    graph = weather().with_weights(cause=0, prior=-1)
    assert graph.energy({"rain": "yes", "wet": "no", 7: 5}) == np.inf
    assert graph.energy_by_group([0, 0, 0]) == pytest.approx({"prior": np.log(0.16), "cause": 0})


def test_a_graph_never_changes_and_derived_ones_share_its_wiring():
    costs = np.zeros((2, 2, 3))
    graph = gm.FactorGraph(np.full((2, 2), 3), {"data": gm.Unary(costs), "smooth": gm.Potts(gm.grid_edges((2, 2)))})
    costs += 1
    derived = graph.with_groups(data=gm.Unary(costs)).with_weights(smooth=2)
    assert graph.energy([0, 0, 0, 1]) == 2
    assert derived.energy([0, 0, 0, 1]) == 8
    assert derived.packed.link_end is graph.packed.link_end
    assert gm.solve(graph.without("smooth").with_groups(other=gm.Potts([(0, 3)], -1))).energy == -1


@pytest.mark.parametrize("family", FAMILIES)
def test_local_costs_add_up_to_changes_of_energy(family):
    graph = models(family, 1)[0]
    labels = gm.solve(graph).labels.ravel()
    costs, energies = sum(graph.local_costs(0, labels).values()), all_energies(graph)[:, *labels[1:]]
    np.testing.assert_allclose(costs - costs[labels[0]], energies - energies[labels[0]], atol=1e-9)


@pytest.mark.parametrize("family", [*FAMILIES, "named"])
def test_saving_and_pickling_keep_everything(family, tmp_path):
    graph = weather().condition({7: 0}).with_weights(prior=2) if family == "named" else models(family, 1)[0]
    graph.save(tmp_path / "graph")
    for copy in (gm.load(tmp_path / "graph"), pickle.loads(pickle.dumps(graph))):
        np.testing.assert_array_equal(all_energies(copy), all_energies(graph))
        assert gm.solve(copy).assignment == gm.solve(graph).assignment
        assert (copy.shape, dict(copy.weights)) == (graph.shape, dict(graph.weights))


def two(*groups):
    return gm.FactorGraph([2, 3], groups)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: gm.Unary([[0, np.nan]]), r"NaN, first at \[0, 1\]"),
        (lambda: gm.Unary([[0, -np.inf]]), "-inf"),
        (lambda: gm.Unary([[0, 1e308]]), r"\+inf"),
        (lambda: gm.Table.from_probabilities([(0,)], [0.5, -0.1]), "negative"),
        (lambda: gm.Potts([(0, 1)], np.inf), "finite"),
        (lambda: two(gm.Unary(np.zeros((2, 2)))), r"shape \(2, 3\)"),
        (lambda: two(gm.Unary(np.zeros((3, 3)))), "shape"),
        (lambda: two(gm.Table.single([0, 1], np.zeros((3, 2)))), "has 2 states"),
        (lambda: two(gm.Table([(0, 1)], np.zeros((2, 2, 3)))), "neither one table"),
        (lambda: two(gm.Potts(np.array([[0, 2]]))), "2 is out of range"),
        (lambda: two(gm.Potts(np.array([[-1, 0]]))), "-1 is out of range"),
        (lambda: two(gm.Potts(np.array([[0, 2**32 + 1]]))), "out of range"),
        (lambda: two(gm.Potts(np.array([[0, 0.5]]))), "integers"),
        (lambda: two(gm.Potts([(1, 1)])), "twice"),
        (lambda: two(gm.Potts([(0, 1)], [1, 2])), "one weight"),
        (lambda: gm.FactorGraph([2, 0]), "0 states"),
        (
            lambda: gm.FactorGraph({"a": YES_NO, "b": YES_NO[::-1]}, [gm.Potts([("a", "b")])]),
            "different places",
        ),
        (lambda: two().energy([0, 3]), "State 3 is out of range"),
        (lambda: gm.solve(two(), init=[0, -1]), "out of range"),
        (lambda: gm.solve(two(), "fast"), "Unknown solver 'fast'.*trws"),
        (lambda: gm.marginals(two(), "icm"), "cannot give marginals.*lbp"),
        (lambda: gm.solve(weather(), evidence={"wet": 1}), "Unknown state 1"),
        (lambda: gm.solve(weather(), evidence={0: "no"}), "Unknown variable 0"),
        (lambda: weather().with_weights(smooth=1), "Unknown group"),
        (lambda: gm.LBP(damping=1), "damping"),
        (lambda: gm.TRWS(max_iter=0), "max_iter"),
    ],
)
def test_bad_input_names_its_cause(action, cause):
    with pytest.raises(ValueError, match=cause):
        action()


@pytest.mark.parametrize(
    "solver",
    ["auto", "exact", "pgmpy", "icm", "annealing", "lbp", "trws", "expansion", "gibbs", "mean_field"],
)
def test_impossible_evidence_raises(solver):
    differ = np.where(np.eye(2), np.inf, 0)
    triangle = gm.FactorGraph([2] * 3, [gm.Table([(0, 1), (1, 2), (2, 0)], differ)])  # arc consistent
    for graph in (weather().condition({"rain": "yes", "wet": "no"}), triangle):
        with pytest.raises(gm.ImpossibleError, match="impossible"):
            gm.solve(graph, solver)
        if solver in ("exact", "lbp", "gibbs", "mean_field"):
            with pytest.raises(gm.ImpossibleError):
                gm.marginals(graph, solver)
