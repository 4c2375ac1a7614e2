"""Input that the engine could read in two ways: it takes the one that is meant, or refuses."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphmodels as gm

BITS = gm.FactorGraph([2] * 4, gm.Potts(gm.grid_edges(4)))
SCOPES = pd.Series({"x": [0, 1], "y": [2, 3]})


def energy(group, labels):
    return gm.FactorGraph([2] * 4, group).energy(labels)


def test_structured_factors_go_by_pandas_labels():
    assert energy(gm.Count([[0, 1]], pd.Series({2: 5.0, 1: 3.0, 0: 1.0})), [0] * 4) == 1
    assert energy(gm.Count(SCOPES, pd.DataFrame([[7, 8, 9], [4, 5, 6]], ["y", "x"], [2, 1, 0])), [0, 0, 1, 1]) == 6 + 7
    assert energy(gm.RobustPn(SCOPES, pd.Series({"y": 10, "x": 1})), [0, 1, 0, 0]) == 1
    assert energy(gm.AtMost(SCOPES, pd.Series({"y": 2, "x": 0})), [1, 1, 0, 0]) == np.inf
    assert energy(gm.Parity(SCOPES, pd.Series({"y": 3, "x": 0})), [1, 1, 1, 0]) == 0
    assert energy(gm.Clause(SCOPES, pd.Series({"y": [1, 1], "x": [0, 0]})), [0, 0, 1, 1]) == 0
    assert energy(gm.AllDifferent(pd.DataFrame([[0, 1], [2, 3]]), cost=2), [0, 1, 1, 1]) == 2
    with pytest.raises(ValueError, match="by position"):
        gm.Exactly([[0, 1], [2, 3]], pd.Series({1: 2, 0: 1}))


def test_spin_models_go_by_pandas_labels():
    matrix = pd.DataFrame([[-1, 3], [0, -2]], ["a", "b"], ["a", "b"])
    assert gm.qubo(matrix[["b", "a"]]).energy({"a": 1, "b": 0}) == -1
    for couplings in (pd.DataFrame(1 - np.eye(2), ["a", "b"], ["a", "b"]), {("a", "b"): 1}):
        assert gm.ising(couplings, pd.Series({"b": 5, "a": 0})).energy({"a": -1, "b": 1}) == 1 - 5


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("0,1\n1,0,\n0,,\n", [{0: 1, 1: 0}, {0: 0}]),
        ('"0","1"\n"r",1,0\n', [{0: 1, 1: 0}]),
        ("\n0\n1\n\n0\n\n", [{0: 1}, {}, {0: 0}]),
        ('0\n1\n""\n', [{0: 1}, {}]),
    ],
)
def test_csv_cases_keep_their_columns_and_rows(text, wanted):
    np.testing.assert_allclose(
        gm.posteriors(BITS, io.StringIO(text), [3]), [gm.marginals(BITS, evidence=each)[3] for each in wanted]
    )


def test_masked_labels_are_unknown():
    labels = np.ma.masked_equal(np.uint8([0, 0, 1, 0]), 0)
    assert BITS.split_evidence(labels)[1].tolist() == [-1, -1, 1, -1]
    with pytest.raises(ValueError, match="masked"):
        BITS.energy(labels)


@pytest.mark.parametrize("write", [gm.FactorGraph.save, gm.write_uai])
def test_a_model_is_not_written_over_one_of_another_format(write, tmp_path):
    (path := tmp_path / "lawn.bif").write_text("mine")
    with pytest.raises(ValueError, match="named as a BIF"):
        write(BITS, path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize(("text", "wanted"), [("2\n0 1\n4 2\n", {0: 1, 4: 2}), ("2\n1 1\n3 0\n", {1: 1, 3: 0})])
def test_evidence_may_have_a_pair_on_each_line(text, wanted, tmp_path):
    (path := tmp_path / "a.evid").write_text(text)
    assert gm.read_uai_evidence(path) == wanted


def test_a_table_of_zeros_is_learnt_though_it_forbids():
    chain = gm.FactorGraph([2] * 3, {"next": gm.Table(gm.grid_edges(3), [[0, 0], [np.inf, 0]])})
    table = gm.learn(chain, [[0, 0, 0]] * 3 + [[0, 0, 1], [1, 1, 1]]).tables["next"]
    assert table[0, 0] < table[1, 1] < table[1, 0] == np.inf


def test_a_learnt_table_is_not_applied_to_other_states():
    first, other = (
        gm.FactorGraph(dict.fromkeys("ab", states), {"next": gm.Table([("a", "b")], np.zeros((2, 2)))})
        for states in (["noun", "verb"], ["adjective", "noun"])
    )
    with pytest.raises(ValueError, match="learnt for the states"):
        gm.learn(first, [[0, 1]]).apply(other)
    with pytest.raises(ValueError, match="different states"):
        gm.learn([first, other], [[0, 1]] * 2)


def test_expected_features_are_the_mean_of_the_features():
    parameters, agreeing = gm.Parameters({"potts_0": 1.0}), 1 / (1 + np.exp(-1))
    factors = gm.marginals(BITS, factors=True).factors
    assert parameters.expected_features(BITS, factors) == pytest.approx([3 * (1 - agreeing)])


def test_short_forms_are_taken():
    graph = gm.FactorGraph({"rain": 2, "wind": 3}, gm.Unary([[0, 1], [2, 1, 0]]))
    assert gm.marginal_map(graph, "wind") == {"wind": 2}
    assert gm.joint(graph, "rain") == pytest.approx(gm.marginals(graph)["rain"])
    assert list(gm.compare(graph, "icm")) == ["icm"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.FactorGraph({"a": ["red", "tan"], "b": ["blue", "tan"]}, gm.Potts([("a", "b")])), "by name"),
        (lambda: gm.from_networkx(nx.path_graph(3), 2, weight="similarty"), "similarty"),
        (lambda: gm.learn(BITS, [[0] * 4], step=-0.1), "step must be positive"),
        (lambda: BITS.condition({0: 1, (0,): 0}), "two states"),
        (lambda: gm.write_uai_result(gm.marginals(BITS, variables=[0]), "unwritten.MAR"), "every variable"),
        (lambda: BITS.with_groups(rule=gm.AtMost([[0, 1]])).groups["rule"].with_numbers([1, 2]), "one weight or 1"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_saved_potts_group_opens_though_its_states_only_partly_agree(tmp_path):
    potts = gm.Potts(())
    potts.scopes = np.array([[0, 1]])
    gm.FactorGraph({"a": ["off", "low"], "b": ["off", "high"]}, potts).save(tmp_path / "graph")
    assert gm.load(tmp_path / "graph").energy({"a": "low", "b": "off"}) == 1


def test_errors_name_no_hidden_variable():
    graph = gm.FactorGraph(dict.fromkeys("abcdefghijkl", 2), gm.AtMost([list("abcdefghijkl")]))
    with pytest.raises(gm.ImpossibleError) as raised:
        gm.solve(graph, evidence={"a": 1, "l": 1})
    assert "hidden" not in str(raised.value)
