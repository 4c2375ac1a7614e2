"""Structured factors against brute force over their own formulas, with every solver."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import graphmodels as gm
import pyramids as pyr

BITS, MIXED = [2] * 9, [3, 4, 3, 3, 4, 3]


class Spread(gm.Structured):
    """A kind from outside the package: the number of changes along a scope, squared."""

    def break_down(self, parts):
        for factors, scopes in self.by_length():
            total = None
            for pair in itertools.pairwise(scopes.T):
                change = parts.define(np.column_stack(pair), [[0, 1], [1, 0]])
                if total is not None:
                    sums = np.add.outer(range(parts.cardinalities[total[0]]), range(2))
                    change = parts.define(np.column_stack([total, change]), sums)
                total = change
            parts.add(total[:, None], np.arange(parts.cardinalities[total[0]]) ** 2, factors)


def cases(rng, cards):
    """Each kind's group, and its formula from the states of one scope and that scope's number."""
    scopes = [rng.permutation(len(cards))[:length].tolist() for length in (len(cards), len(cards) - 1, 3, 2)]
    states = [[int(rng.integers(cards[variable])) for variable in scope] for scope in scopes]
    rows, w, h = (
        [rng.normal(size=len(scope) + 1) for scope in scopes],
        rng.uniform(0.5, 2, 4),
        rng.uniform(0, 2, max(cards)),
    )

    def count(x, f):
        return int((x == states[f]).sum())

    def dissent(x):
        return min(1, (len(x) - np.bincount(x).max()) / max(1, int(0.4 * len(x))))

    return {
        "count": (
            gm.Count(scopes, rows, states, w * [1, -1, 0, 1]),
            lambda x, f: (w * [1, -1, 0, 1])[f] * rows[f][count(x, f)],
        ),
        "parity": (gm.Parity(scopes, [0, 1, 0, 1]), lambda x, f: 0 if (x == 1).sum() % 2 == f % 2 else np.inf),
        "soft parity": (gm.Parity(scopes, states=states, cost=1.5), lambda x, f: 1.5 * (count(x, f) % 2)),
        "clause": (gm.Clause(scopes, states), lambda x, f: 0 if count(x, f) else np.inf),
        "at most": (gm.AtMost(scopes, 2, states=0), lambda x, f: 0 if (x == 0).sum() <= 2 else np.inf),
        "at least": (
            gm.AtLeast(scopes, [5, 4, 1, 1], cost=2, weights=w),
            lambda x, f: 2 * w[f] * ((x == 1).sum() < [5, 4, 1, 1][f]),
        ),
        "exactly": (gm.Exactly(scopes[:2], 2), lambda x, f: 0 if f > 1 or (x == 1).sum() == 2 else np.inf),
        "different": (gm.AllDifferent(scopes, cost=0.7), lambda x, f: 0.7 * (len(x) - len(set(x)))),
        "all different": (gm.AllDifferent(scopes[2:]), lambda x, f: 0 if f < 2 or len(set(x)) == len(x) else np.inf),
        "label cost": (gm.LabelCost(h, scopes, w), lambda x, f: w[f] * h[np.unique(x)].sum()),
        "label reward": (gm.LabelCost(h, scopes, -w), lambda x, f: -w[f] * h[np.unique(x)].sum()),
        "robust": (gm.RobustPn(scopes, w, 0.4), lambda x, f: w[f] * dissent(x)),
        "own": (Spread(scopes, 0.05 * w), lambda x, f: 0.05 * w[f] * np.count_nonzero(np.diff(x)) ** 2),
    }, scopes


KINDS = list(cases(np.random.default_rng(0), BITS)[0])
MODELS = [
    (kind, cards)
    for kind in KINDS
    for cards in (BITS, MIXED)
    if (kind, cards) not in (("own", MIXED), ("all different", BITS))
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda each: f"{each[0]}-{len(each[1])}")
def case(request):
    """A graph, and the energy of every labelling."""
    (kind, cards), rng = request.param, np.random.default_rng(1)
    groups, scopes = cases(rng, cards)
    group, formula = groups[kind]
    unary = rng.normal(size=(len(cards), max(cards)))
    graph = gm.FactorGraph(cards, {"data": gm.Unary(unary), "pairs": gm.Potts([(0, 1), (2, 4)], 0.4), "rule": group})
    plain, energies = graph.without("rule"), np.empty(cards)
    for labels in np.ndindex(*cards):
        energies[labels] = plain.energy(labels) + sum(
            formula(np.take(labels, scope), f) for f, scope in enumerate(scopes)
        )
    return graph, energies


def true_marginals(energies):
    joint = np.exp(-energies - logsumexp(-energies))
    rows = [joint.sum(axis=tuple(np.delete(range(joint.ndim), axis))) for axis in range(joint.ndim)]
    return np.array([np.pad(row, (0, max(joint.shape) - len(row))) for row in rows])


def test_energies_hold_in_the_graph_its_file_and_its_exports(case, tmp_path):
    graph, energies = case
    graph.save(tmp_path / "saved")
    gm.write_uai(graph, tmp_path / "model.uai")
    loaded = gm.load(tmp_path / "saved")
    for labels in np.random.default_rng(0).integers(graph.cardinalities, size=(30, graph.n_variables)):
        assert graph.energy(labels) == loaded.energy(labels) == pytest.approx(energies[tuple(labels)])
    for other in (loaded, gm.read_uai(tmp_path / "model.uai"), gm.from_networkx(gm.to_networkx(graph))):
        assert gm.marginals(other, "exact").log_z == pytest.approx(logsumexp(-energies))


@pytest.mark.parametrize(
    "solver", ["auto", "exact", "icm", "annealing", "lbp", "trws", "expansion", "swap", "gibbs", "mean_field"]
)
def test_solutions_tell_the_truth(case, solver):
    graph, energies = case
    short = {"gibbs": gm.Gibbs(40, burn_in=10), "annealing": gm.Annealing(60)}
    best = gm.solve(graph, short.get(solver, solver))
    assert best.energy == pytest.approx(energies[tuple(best.labels)])
    assert best.lower_bound - 1e-9 <= energies.min() <= best.energy + 1e-9 < np.inf
    assert best.exact or solver not in ("auto", "exact")
    if best.exact:
        assert best.energy == pytest.approx(energies.min())
    if solver in ("icm", "expansion", "swap") and not isinstance(graph.groups["rule"], gm.LabelCost | gm.RobustPn):
        assert all(
            sum(graph.local_costs(v, best.labels).values()).argmin() == best.labels[v] for v in range(graph.n_variables)
        )


def test_marginals_and_samples_tell_the_truth(case):
    graph, energies = case
    exact, log_z = gm.marginals(graph, "exact"), logsumexp(-energies)
    assert np.allclose(exact.probabilities, true_marginals(energies))
    assert gm.marginals(graph, "mean_field").log_z <= log_z + 1e-9
    assert gm.marginals(graph, "lbp").probabilities.shape == exact.probabilities.shape
    assert np.isfinite(energies[tuple(gm.sample(graph, 50).labels.T)]).all()
    if np.isfinite(energies).all():
        assert np.abs(gm.marginals(graph, gm.Gibbs(2500)).probabilities - exact.probabilities).max() < 0.08


@pytest.mark.parametrize("case", [("parity", BITS), ("robust", MIXED)], indirect=True)
def test_the_k_best_and_max_marginals(case):
    graph, energies = case
    found = gm.k_best(graph, 7)
    assert np.allclose([each.energy for each in found], np.sort(energies.ravel())[:7])
    assert len({each.labels.tobytes() for each in found}) == 7
    for variable, row in enumerate(gm.max_marginals(graph)):
        least = np.moveaxis(energies, variable, 0).reshape(energies.shape[variable], -1).min(axis=1)
        assert np.allclose(row[: len(least)], least)
    assert gm.solve(graph, "pgmpy").energy == pytest.approx(energies.min())


def test_bp_is_exact_on_one_long_check():
    llrs = np.random.default_rng(0).normal(3, 2, 30)
    graph = gm.FactorGraph([2] * 30, [gm.Unary(np.outer(llrs, [0, 1])), gm.Parity([range(30)])])
    others = np.prod(np.tanh(llrs / 2)) / np.tanh(llrs / 2)
    assert np.allclose(gm.marginals(graph, "lbp").probabilities[:, 1], 1 / (1 + np.exp(llrs + 2 * np.arctanh(others))))


def test_states_go_by_name_also_into_another_graph():
    first = gm.FactorGraph(
        {"a": ["x", "y"], "b": ["y", "x"], "c": ["z", "x"]},
        {"all": gm.AllDifferent([["a", "b", "c"]]), "cost": gm.LabelCost({"x": 5})},
    )
    other = gm.FactorGraph({"c": ["x", "z"], "b": ["x", "y"], "a": ["x", "y"]}, first.groups)
    for graph in (first, other):
        assert graph.energy({"a": "x", "b": "y", "c": "z"}) == 5
        assert graph.energy({"a": "y", "b": "y", "c": "z"}) == np.inf
        assert set(gm.solve(graph).assignment) == set("abc")


def test_a_pyramid_s_regions_serve_as_cliques_and_keep_the_grid_s_shape():
    truth = np.indices((24, 32))[1] // 11
    level = (pyramid := pyr.build_pyramid(truth * 0.4))[pyramid.nearest(3)]
    costs = np.random.default_rng(0).normal(size=(24, 32, 3)) - np.eye(3)[truth]
    graph = gm.FactorGraph(
        np.full((24, 32), 3), [gm.Unary(costs), gm.RobustPn(level.cliques(), 2.0 * level.sizes, 0.1)]
    )
    assert np.array_equal(gm.solve(graph, "expansion").labels, truth)


@pytest.mark.parametrize(
    ("group", "cause"),
    [
        (gm.Count([[0, 1, 2]], [0, 1, 2]), "needs 4 costs"),
        (gm.Parity([[0, 1, 0]]), "twice"),
        (gm.Parity([[0, 7]]), "out of range"),
        (gm.Clause([[0, 1]], [[0, 2]]), "Unknown state 2"),
        (gm.Clause([[0, 1]], [0, 1]), "a row for each scope"),
        (gm.LabelCost([1, 2, 3]), "one cost or 2"),
    ],
)
def test_bad_groups_are_refused(group, cause):
    with pytest.raises(ValueError, match=cause):
        gm.FactorGraph([2] * 3, [group])


def test_log_z_is_bracketed_and_estimated(case):
    graph, energies = case
    found, truth = gm.log_z(graph, max_table=4, sweeps=40, chains=8), logsumexp(-energies)
    assert found.lower - 1e-9 <= truth <= found.upper + 1e-9
    if found.method == "particles":  # which are cheap
        found = gm.log_z(graph, max_table=4)
    assert abs(found.estimate - truth) < (0.6 if found.method == "annealing" else 0.25)
    assert gm.log_z(graph, max_table=2**22).upper == pytest.approx(truth)


def test_the_quick_decoder_reaches_the_same_fixed_point_as_tables():
    rng = np.random.default_rng(0)
    scopes, states, odd = (
        [rng.permutation(24)[:5] for _ in range(12)],
        rng.integers(2, size=(12, 5)),
        rng.integers(2, size=12),
    )
    graph = gm.FactorGraph([2] * 24, [gm.Unary(rng.normal(0, 0.7, (24, 2))), gm.Parity(scopes, odd, states=states)])
    quick, slow = (gm.marginals(graph, gm.LBP(500, 1e-10, damping)) for damping in (0, 0.2))
    assert quick.converged
    assert np.allclose(quick.probabilities, slow.probabilities)
    assert quick.log_z == pytest.approx(slow.log_z)


@pytest.mark.parametrize("solver", ["expansion", "swap"])
def test_moves_relabel_a_whole_grid_beside_counts_that_no_cut_holds(solver):
    edges, rows = gm.grid_edges((8, 8)), np.arange(64).reshape(8, 8)
    groups = [gm.Unary([1, 0, 1], range(64)), gm.Potts(edges, 5), gm.Count(rows, 0.01 * np.arange(9) ** 2)]
    graph, start = gm.FactorGraph(np.full((8, 8), 3), groups), np.zeros((8, 8), int)
    assert gm.solve(graph, "icm", init=start).energy == 64
    assert gm.solve(graph, solver, init=start).energy == pytest.approx(8 * 0.64)


@pytest.mark.parametrize("seed", range(5))
def test_at_most_one_among_few_variables_is_solved_with_no_hidden_ones(seed):
    rng, counts = np.random.default_rng(seed), [5, 4, 5, 5, 3]
    rules = [gm.AllDifferent([[0, 1, 2, 3], [4, 2, 0]]), gm.AtMost([range(5)], states=[rng.integers(3, size=5)])]
    graph = gm.FactorGraph(counts, [gm.Unary(rng.random((5, 5))), *rules])
    assert gm.Run(graph, minimising=True).graph.n_variables == 5
    best = min(graph.energy(labels) for labels in np.ndindex(*counts))
    assert gm.solve(graph, "exact").energy == pytest.approx(best)
