"""Questions about a few variables, against whole-graph inference and against pgmpy's own tests."""

import importlib
import io
import unittest

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, Truth, models
from test_networks import pair

import graphmodels as gm
from graphmodels.inference.questions import answers
from graphmodels.model.conditionals import bayesian_network


def network(rng, n=12, zeros=0.2, most_parents=3):
    states = {f"v{i}": [f"s{k}" for k in range(rng.integers(1, 4))] for i in range(n)}
    tables = []
    for i, child in enumerate(states):
        parents = tuple(f"v{j}" for j in rng.permutation(i)[: rng.integers(most_parents + 1)])
        values = rng.random([len(states[name]) for name in (*parents, child)])
        values[(values < zeros) & (values < values.max(axis=-1, keepdims=True))] = 0
        tables.append(gm.Conditional(child, parents, values / values.sum(axis=-1, keepdims=True)))
    return bayesian_network(states, tables)


def diagnosis(rng, n_causes=60, n_signs=300):
    states = dict.fromkeys([*(f"cause{i}" for i in range(n_causes)), *(f"sign{i}" for i in range(n_signs))], "ny")
    tables = [gm.Conditional(f"cause{i}", (), np.array([0.9, 0.1])) for i in range(n_causes)]
    for i in range(n_signs):
        parents = tuple(f"cause{j}" for j in rng.permutation(n_causes)[:5])
        tables.append(gm.Conditional(f"sign{i}", parents, rng.dirichlet([1, 1], [2] * 5)))
    return bayesian_network({name: list(each) for name, each in states.items()}, tables)


@pytest.fixture(params=["in one kernel", "by the solver"])
def route(request, monkeypatch):
    if request.param == "by the solver":
        small = answers.small_answers
        monkeypatch.setattr(answers, "small_answers", lambda *given: [np.nan * part for part in small(*given)])


@pytest.mark.parametrize("extra", ["none", "potts", "weight", "second table", "soft"])
def test_queries_match_the_whole_network(route, extra):
    rng, n_impossible = np.random.default_rng(0), 0
    for _ in range(25):
        graph = network(rng)
        names, last = rng.permutation(graph.variables.names).tolist(), list(graph.groups)[-1]
        evidence = {name: str(rng.choice(graph.variables.states[int(name[1:])])) for name in names[2:6]}
        graph = {
            "potts": lambda g=graph, n=names: g.with_groups(extra=gm.Potts([n[6:8]], 2)),
            "weight": lambda g=graph, n=last: g.with_weights({n: 2}),
            "second table": lambda g=graph, n=last: g.with_groups(extra=g.groups[n]),
        }.get(extra, lambda g=graph: g)()
        if extra == "soft":
            evidence[names[6]] = rng.random(graph.cardinalities[int(names[6][1:])]).tolist()
        inference, asked = gm.Inference(graph), names[:2]
        try:
            whole = gm.marginals(graph, "exact", evidence=evidence)
        except gm.ImpossibleError:
            n_impossible += 1
            for variables in (asked, asked[:1]):
                with pytest.raises(gm.ImpossibleError):
                    inference.query(variables, evidence)
            continue
        part = gm.marginals(graph, variables=asked, evidence=evidence)
        assert part.log_z_kind == "unavailable" or part.log_z == pytest.approx(whole.log_z, abs=1e-9)
        zero = gm.Table.single(asked, np.zeros([len(whole[name]) for name in asked]))
        both = gm.marginals(graph.with_groups(pair=zero), "exact", evidence=evidence, factors=True).factors["pair"][0]
        np.testing.assert_allclose(inference.query(asked, evidence).values, both, atol=1e-9)
        for name, factor in inference.query(asked, evidence, joint=False).items():
            for found in (part[name], factor.values, inference.query([name], evidence).values):
                np.testing.assert_allclose(found, whole[name], atol=1e-9)
    assert 0 < n_impossible < 15


@pytest.mark.parametrize("family", FAMILIES)
def test_some_variables_of_any_graph(route, family):
    for graph in models(family, 2):
        truth, last = Truth(graph), graph.variables.name(graph.n_variables - 1)
        found = gm.marginals(graph, variables=[last])
        np.testing.assert_allclose(found[last], truth.over([graph.n_variables - 1]), atol=1e-9)


def test_a_structured_graph_and_the_variables_that_were_not_asked_about():
    found = gm.marginals(gm.FactorGraph([2] * 10, [gm.Exactly([range(10)], 3)]), variables=[4], evidence={0: 1})
    assert found[4] == pytest.approx([7 / 9, 2 / 9])
    assert found.labels.tolist() == [-1] * 4 + [0] + [-1] * 5
    with pytest.raises(ValueError, match="not among"):
        found[3]


def test_a_diagnosis_net_is_answered_also_once_saved(tmp_path):
    graph, evidence = diagnosis(np.random.default_rng(0)), {f"sign{i}": "y" for i in range(5)}
    with pytest.raises(gm.TooLargeError):
        gm.marginals(graph, "exact")
    graph.save(tmp_path / "net")
    loaded, tables = gm.load(tmp_path / "net"), gm.conditionals(graph)
    assert [table.parents for table in gm.conditionals(loaded).values()] == [table.parents for table in tables.values()]
    kept = [table for name, table in tables.items() if name.startswith("cause") or name in (*evidence, "sign9")]
    small = gm.marginals(bayesian_network({table.child: ["n", "y"] for table in kept}, kept), evidence=evidence)
    cause = tables["sign0"].parents[0]
    everything = gm.posteriors(loaded, [evidence])
    for name in (cause, "sign9"):
        np.testing.assert_allclose(everything[name].iloc[0], small[name])
        np.testing.assert_allclose(gm.marginals(loaded, variables=[name], evidence=evidence)[name], small[name])
    assert gm.Inference(loaded).map_query([cause], evidence) == {cause: "ny"[small[cause].argmax()]}


@pytest.mark.parametrize("solver", ["exact", gm.Exact()], ids=["small", "general"])
def test_a_table_of_cases_matches_single_queries(solver):
    rng = np.random.default_rng(3)
    graph = network(rng, zeros=0)
    drawn = gm.sample(graph, 40).labels
    numbered = np.where(rng.random(drawn.shape) < 0.6, -1, drawn)
    cases = pd.DataFrame(numbered, rng.permutation(40), graph.variables.names).map(lambda k: None if k < 0 else f"s{k}")
    found = gm.posteriors(graph, cases[cases.columns[::-1]], solver=solver)
    assert found.index.equals(cases.index)
    np.testing.assert_allclose(gm.posteriors(graph, numbered, ["v7"]), found[["v7"]], atol=1e-9)
    for label, case in cases.iterrows():
        whole = gm.marginals(graph, evidence=case)
        np.testing.assert_allclose(found.loc[label], np.concatenate([whole[name] for name in cases]), atol=1e-9)


def test_cases_as_a_spreadsheet_saves_them():
    states = {"flag": ["TRUE", "FALSE"], "count": ["0", "1", "2"], "size": [1, 2], "word": ["a b", "c"]}
    graph = gm.FactorGraph(states)
    found = gm.posteriors(graph, pd.read_csv(io.StringIO("flag,count,size,word\nFALSE,2,, a b\n,,2, \n")))
    np.testing.assert_allclose(found, [[0, 1, 0, 0, 1, 0.5, 0.5, 1, 0], [0.5, 0.5, *[1 / 3] * 3, 0, 1, 0.5, 0.5]])
    assert gm.posteriors(graph, pd.DataFrame(columns=["flag"])).shape == (0, 9)
    for cases, cause in (([{"id": 1}], "Unknown variable 'id'"), ([{"count": 3}], "Unknown state 3 of variable")):
        with pytest.raises(ValueError, match=cause):
            gm.posteriors(graph, cases)


def test_an_impossible_case_spoils_no_other():
    graph = gm.FactorGraph([2] * 3, [gm.Table([(0, 1)], [[0, np.inf], [0, 0]])])
    with pytest.warns(RuntimeWarning, match="1 of the cases, first in row 'b'"):
        found = gm.posteriors(graph, pd.DataFrame({0: [1, 0], 1: [1, 1]}, ["a", "b"]), [2])
    np.testing.assert_allclose(found, [[0.5, 0.5], [np.nan, np.nan]])


def test_calibrated_cliques_are_marginals_and_max_marginals():
    graph = network(np.random.default_rng(1), 9)
    joint, inference = Truth(graph).joint, gm.Inference(graph)
    for calibrate, reduce in ((inference.calibrate, np.sum), (inference.max_calibrate, np.max)):
        calibrate()
        assert list(inference.get_clique_beliefs()) == inference.get_cliques()
        for belief in (*inference.get_clique_beliefs().values(), *inference.get_sepset_beliefs().values()):
            others = tuple(axis for axis in range(9) if f"v{axis}" not in belief.variables)
            np.testing.assert_allclose(belief.values, reduce(joint, axis=others), atol=1e-12)


def test_predict_takes_it_as_an_algorithm():
    model, cases = pair(), pd.DataFrame({"b": [0, 1, 1]})
    pd.testing.assert_frame_equal(model.predict(cases, algo=gm.Inference), model.predict(cases))


def test_pgmpy_s_own_tests(monkeypatch):
    theirs = importlib.import_module("pgmpy.tests.test_inference.test_ExactInference")
    for name in ("VariableElimination", "BeliefPropagation"):
        monkeypatch.setattr(theirs, name, gm.Inference)
    monkeypatch.setattr(theirs, "load_model", lambda name: pair())  # it would download one, and any will do
    kinds = ["VariableElimination", "SnowNetwork", "VariableEliminationDuplicatedFactors", "VariableEliminationMarkov"]
    result = unittest.TestResult()
    for kind in (*kinds, "BeliefPropagation"):
        unittest.defaultTestLoader.loadTestsFromTestCase(getattr(theirs, f"Test{kind}")).run(result)
    failed = {test.id().partition(".Test")[2]: why for test, why in result.errors + result.failures}
    not_normalised = [
        "query_single_variable_with_evidence",
        "query_multiple_variable_with_evidence",
        "query_multiple_times",
    ]
    assert result.testsRun >= 49
    assert failed.keys() <= {
        "SnowNetwork.test_elimination_order",  # calls a private method
        "VariableEliminationDuplicatedFactors.test_duplicated_factors",  # these four expect sums other than 1
        *(f"VariableEliminationMarkov.test_{name}" for name in not_normalised),
    }, failed


def test_a_state_that_pandas_takes_for_a_gap_is_never_lost(tmp_path):
    graph, path = gm.FactorGraph({"pain": ["None", "Some"], "dose": ["0.50", "1.0"]}), tmp_path / "cases.csv"
    path.write_text(",pain, dose,\nfirst,None,0.5,\nsecond,,NA,\n", encoding="utf-8-sig")
    found = gm.posteriors(graph, path)
    assert (found.index.tolist(), found.to_numpy().tolist()) == (["first", "second"], [[1, 0, 1, 0], [0.5] * 4])
    with pytest.raises(ValueError, match="may be its state 'None'"):
        gm.posteriors(graph, pd.read_csv(path))
    with pytest.raises(ValueError, match="a row for each case"):
        gm.posteriors(graph, {"pain": "Some"})


def test_many_targets_and_added_rules_still_need_only_their_part():
    graph, evidence = diagnosis(np.random.default_rng(0), 60, 150), {"sign0": "y"}
    found = gm.marginals(graph, variables=graph.variables.names, evidence=evidence)
    assert found.exact
    np.testing.assert_allclose(found["sign9"], gm.joint(graph, ["sign9"], evidence=evidence))
    ruled = graph.with_groups(rule=gm.AtMost([[f"cause{i}" for i in range(20)]], 1))
    assert gm.joint(ruled, ["cause0"])[1] == pytest.approx(1 / 29)
