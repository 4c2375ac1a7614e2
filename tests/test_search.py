"""The search for an allowed labelling, against exact inference."""

import numpy as np
import pytest

import graphmodels as gm
from graphmodels.inference.auto.repair import repair
from graphmodels.inference.search import nogoods


def is_possible(graph, solver):
    try:
        best = gm.solve(graph, solver)
    except gm.ImpossibleError:
        return False
    assert graph.energy(best.labels) == 0
    return True


def random_constraints(rng, n, k, arity, count, share):
    scopes = [rng.permutation(n)[:arity] for _ in range(count)]
    return gm.FactorGraph([k] * n, [gm.Table(scopes, np.where(rng.random((count, *[k] * arity)) < share, np.inf, 0))])


@pytest.mark.parametrize(
    "shape", [(22, 2, 3, 90, 0.13), (14, 3, 2, 45, 0.23), (9, 5, 3, 24, 0.42), (10, 4, 4, 20, 0.48)]
)
def test_search_agrees_with_exact_inference_near_the_threshold(shape):
    rng = np.random.default_rng(0)
    graphs = [random_constraints(rng, *shape) for _ in range(25)]
    truths = [is_possible(graph, "exact") for graph in graphs]
    assert 0 < sum(truths) < len(truths)
    assert [is_possible(graph, "icm") for graph in graphs] == truths


def test_a_proof_survives_forgetting_clauses(monkeypatch):
    forget, calls = nogoods.forget_longest, []
    monkeypatch.setattr(nogoods, "forget_longest", lambda clauses: calls.append(forget(clauses)))
    pigeons = np.transpose(np.triu_indices(9, 1))
    assert not is_possible(gm.FactorGraph([8] * 9, [gm.Table(pigeons, np.where(np.eye(8), np.inf, 0))]), "icm")
    assert calls


def test_a_planted_3_sat_problem_is_solved():
    rng, n = np.random.default_rng(0), 150
    hidden, scopes = rng.integers(2, size=n), np.array([rng.permutation(n)[:3] for _ in range(850)])
    states = rng.integers(2, size=scopes.shape)
    kept = np.isin((states == hidden[scopes]).sum(axis=1), (1, 2))  # so that signs give no hint
    assert is_possible(gm.FactorGraph([2] * n, [gm.Clause(scopes[kept], states[kept])]), "auto")


@pytest.mark.parametrize("length", [3, 8])
def test_annealing_the_broken_constraints_finds_an_allowed_labelling(length):
    rng, n = np.random.default_rng(0), 200
    scopes = np.array([rng.permutation(n)[:length] for _ in range(600 if length == 3 else 40)])
    rule = gm.Clause(scopes, rng.integers(2, size=scopes.shape)) if length == 3 else gm.Exactly(scopes, 2)
    run = gm.Run(gm.FactorGraph([2] * n, [gm.Unary(rng.random((n, 2))), rule]).condition({0: 1}))
    assert run.offer(np.zeros(run.graph.n_variables, int)) == np.inf
    repair(run)
    assert run.asked.energy(run.labels[:n]) < np.inf
