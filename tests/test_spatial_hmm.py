import numpy as np
import pytest
from families import Truth, models
from hmmlearn.hmm import GaussianHMM
from scipy.special import logsumexp

import graphmodels as gm
import pyramids as pyr


def random_hmm(n=3, seed=0, spread=1.5, **options):
    rng, model = np.random.default_rng(seed), gm.SpatialHMM(n, **options)
    model.startprob_ = rng.dirichlet(np.ones(n))
    model.horizontal_, model.vertical_ = 0.6 * rng.dirichlet(np.ones(n), (2, n)) + 0.4 * np.eye(n)
    roots = np.eye(2) + 0.2 * rng.normal(size=(n, 2, 2))
    model.means_, model.covars_ = spread * rng.normal(size=(n, 2)), roots @ roots.transpose(0, 2, 1)
    return model


@pytest.mark.parametrize("form", ["product", "normalised"])
@pytest.mark.parametrize("shape", [(1, 60), (60, 1)])
def test_one_row_or_column_equals_hmmlearn(shape, form):
    ours, theirs = random_hmm(10, form=form), GaussianHMM(10, "full")
    theirs.startprob_, theirs.means_, theirs.covars_ = ours.startprob_, ours.means_, ours.covars_
    theirs.transmat_ = ours.horizontal_ if shape[0] == 1 else ours.vertical_
    grid, _ = ours.sample(shape, 0)
    chain = grid.reshape(60, 2)
    assert ours.score(grid) == pytest.approx(theirs.score(chain))
    assert ours.decode(grid)[0] == pytest.approx(theirs.decode(chain)[0])
    np.testing.assert_array_equal(ours.predict(grid).ravel(), theirs.predict(chain))
    np.testing.assert_allclose(ours.predict_proba(grid).reshape(60, 10), theirs.predict_proba(chain), atol=1e-9)


def naive_forward(model, grid):
    """The recursion as it is written down, in probabilities."""
    b, h, v = np.exp(-model.emission_costs(grid)), model.horizontal_, model.vertical_
    one, score, above = np.ones((1, model.n_states)), 0.0, {}
    for r, c in np.ndindex(b.shape[:2]):
        previous = np.ones((1, 1)) if c == 0 else joint.sum(axis=0)  # noqa: F821
        g = previous.T @ above.get(c, np.ones((1, 1)))
        if r and c and model.form == "normalised":
            g = g / (h @ v.T)
        own = b[r, c] * (model.startprob_ if r == c == 0 else 1)
        joint = np.einsum("ij,ik,jk,k->ijk", g, h if c else one, v if r else one, own)
        score, joint = score + np.log(joint.sum()), joint / joint.sum()
        above[c] = joint.sum(axis=1) / joint.sum(axis=(1, 2))[:, None]
    return score


@pytest.mark.parametrize("form", ["product", "normalised"])
@pytest.mark.parametrize("seed", range(3))
def test_small_grids_follow_the_recursion_and_are_near_the_truth(form, seed):
    model = random_hmm(seed=seed, form=form)
    grid, _ = model.sample((4, 5), seed)
    graph = model.factor_graph(grid)
    exact, best = gm.marginals(graph, "exact"), gm.solve(graph, "exact")
    assert model.score(grid) == pytest.approx(naive_forward(model, grid))
    assert model.score(grid) == pytest.approx(exact.log_z, abs=1.0)
    assert np.abs(model.predict_proba(grid) - exact.probabilities).mean() < 0.05
    assert best.energy - 1e-9 <= gm.solve(graph, gm.HMM2D(beam=30)).energy <= best.energy + 1
    assert gm.solve(graph, "trws").lower_bound <= best.energy + 1e-9


@pytest.mark.parametrize("family", ["own tables", "shared table", "quadratic"])
def test_a_beam_that_holds_every_path_is_exact(family):
    for graph in models(family):
        assert gm.solve(graph, gm.HMM2D(beam=1024)).energy == pytest.approx(Truth(graph).least)


def test_pair_posteriors_are_exact_on_a_chain_with_reversed_and_repeated_factors():
    rng = np.random.default_rng(0)
    groups = [gm.Table([scope], 300 * rng.normal(size=shape)) for scope, shape in [((1, 0), (3, 2)), ((1, 2), (3, 4))]]
    for scale in (1, 0.003):
        graph = gm.FactorGraph([2, 3, 4], [*groups, gm.Potts([(2, 1)], 0.5)], {"table_0": scale, "table_1": scale})
        found, exact = (gm.marginals(graph, solver, factors=True) for solver in ("hmm2d", "exact"))
        assert found.log_z == pytest.approx(exact.log_z)
        for name in graph.groups:
            np.testing.assert_allclose(found.factors[name], exact.factors[name], atol=1e-9)


def test_the_normalised_form_is_a_probability_and_sample_draws_from_it():
    model = random_hmm(2, form="normalised")
    truth = Truth(gm.FactorGraph(np.full((2, 2), 2), model.prior((2, 2))))
    assert truth.log_z == pytest.approx(0, abs=1e-12)
    counts = np.zeros((2,) * 4)
    for seed in range(1500):
        counts[tuple(model.sample((2, 2), seed)[1].ravel())] += 1 / 1500
    np.testing.assert_allclose(counts, truth.joint, atol=0.035)


def test_nothing_underflows_on_a_large_grid_with_outliers():
    model = random_hmm()
    grid = 40 * np.random.default_rng(0).normal(size=(500, 500, 2))
    assert model.decode(grid)[0] - 1e-6 <= model.score(grid) <= logsumexp(-model.emission_costs(grid), axis=-1).sum()
    np.testing.assert_allclose(model.predict_proba(grid).sum(axis=-1), 1)


def test_counting_takes_unlabelled_cells_and_absent_states():
    labels = np.array([[0, 0, 2], [0, -1, 2]])
    grid = labels[..., None] + 0.01 * np.random.default_rng(0).normal(size=(2, 3, 1))
    model = gm.SpatialHMM(3, smoothing=0, shrinkage=0).fit([grid], [labels])
    np.testing.assert_allclose(model.horizontal_[0], [0.5, 0, 0.5])
    np.testing.assert_allclose(model.vertical_[[0, 2]], [[1, 0, 0], [0, 0, 1]])
    assert model.means_[2, 0] == pytest.approx(2, abs=0.05)
    assert 1 not in model.predict(np.zeros((3, 3, 1)) + 1)


def test_em_finds_the_means_without_labels():
    truth = random_hmm(spread=5, form="normalised")
    grids = [truth.sample((12, 12), seed)[0] for seed in range(8)]
    model = gm.SpatialHMM(3, form="normalised", shrinkage=1, tol=1e-3, n_iter=30).fit(grids)
    assert model.converged_
    assert model.history_[-1] >= model.history_[0]
    np.testing.assert_allclose(np.sort(model.means_, axis=0), np.sort(truth.means_, axis=0), atol=0.4)
    assert not gm.SpatialHMM(3, n_iter=1).fit(grids).converged_


def layouts(count, seed):
    """Three categories with the same dark and light blocks, in rows, in columns, or as a chequerboard."""
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((6, 6))
    patterns = {"rows": rows, "columns": columns, "chequered": rows + columns}
    names = list(patterns) * count
    masks = [((patterns[name] + rng.integers(2)) % 2).repeat(8, 0).repeat(8, 1) for name in names]
    return [(0.3 + 0.4 * mask + rng.normal(0, 0.1, mask.shape)).clip(0, 1) for mask in masks], names, masks


@pytest.mark.parametrize("options", [{}, {"form": "product", "features": "paper"}, {"resolutions": 2}])
def test_transitions_tell_apart_what_a_mixture_cannot(options):
    (images, names, _), (new_images, new_names, _) = layouts(4, 0), layouts(8, 1)
    model = pyr.SceneAnnotator(2, block_size=8, **options).fit(images, names)
    assert model.score(new_images, new_names) == 1
    scene = model.annotate(new_images[0])
    assert (scene.category, scene.keywords, scene.states.shape) == ("rows", {}, (6, 6))

    # Texture filters see across block borders, so the mixture is given the blocks' means alone.
    grids = [image.reshape(6, 8, 6, 8).mean(axis=(1, 3))[..., None] for image in images + new_images]
    hmms = [gm.SpatialHMM(2, form="normalised").fit(grids[first:12:3]) for first in range(3)]
    with_layout = np.array([[hmm.score(grid) for hmm in hmms] for grid in grids[12:]])
    without = np.array([[logsumexp(-hmm.emission_costs(grid), axis=-1).sum() for hmm in hmms] for grid in grids[12:]])
    assert (with_layout.argmax(axis=1) == np.arange(24) % 3).all()
    assert (without.argmax(axis=1) == np.arange(24) % 3).mean() < 0.6


def test_masks_give_keywords_however_small_and_never_junction(tmp_path):
    images, names, masks = layouts(3, 0)
    for image, mask in zip(images, masks):
        image[:8, :8], mask[:8, :8] = 1.0, 2
        mask[-8:, -8:-4] = 1 - mask[-8:, -4:]
    model = pyr.SceneAnnotator(block_size=8, junction=0.8, class_names=["dark", "light", "sun"]).fit(
        images, names, masks
    )
    model.save(tmp_path / "model")
    scene = pyr.load(tmp_path / "model").annotate(images[0])
    assert scene.scores == model.annotate(images[0]).scores
    assert scene.states.max() == 3
    assert set(scene.keywords) == {"dark", "light", "sun"}
    assert scene.keywords["sun"] == pytest.approx(1 / 36)
    assert set(np.unique(scene.annotation.mask())) == {0, 1, 2}
