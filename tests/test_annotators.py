import copy
import json
import zipfile

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import LinearSVC

import graphmodels as gm
import pyramids as pyr
from pyramids.annotators.crf.stage import Draft, Training, apply_stages, fit_stages
from pyramids.annotators.crf.upper_level import LearntTables, ParentClassifier, Parents, UpperLevel
from pyramids.annotators.crf.weights import Weights
from pyramids.annotators.examples import Example
from pyramids.annotators.region_classifier import class_counts
from pyramids.features.context import Frame
from pyramids.models.crf import boundary_groups, region_unary

QUICK = {"max_samples": 4000, "region_size": 12}


def blobs(count, shape=(48, 48), seed=0, noise=0.15):
    rng = np.random.default_rng(seed)
    masks = [(ndimage.gaussian_filter(rng.normal(size=shape), 4, mode="wrap") > 0).astype(int) for _ in range(count)]
    return [(0.35 + 0.3 * mask + rng.normal(0, noise, shape)).clip(0, 1) for mask in masks], masks


def changed(model, **settings):
    return copy.copy(model).set_params(**settings)


def test_models_label_unseen_images(model, unseen):
    images, masks = unseen
    predicted, probabilities = model.predict(images), model.predict_proba(images)
    assert model.score(images, masks) == pytest.approx(np.mean(np.equal(predicted, masks)))
    assert model.score(images, masks) > 0.8
    assert probabilities[0].shape == (*masks[0].shape, 4)
    np.testing.assert_allclose(np.sum(probabilities, axis=-1), 1, atol=1e-5)
    assert np.mean(np.argmax(probabilities, axis=-1) == predicted) > 0.9


@pytest.mark.parametrize(
    "solver", ["auto", "icm", "lbp", "trws", "expansion", "swap", gm.Annealing(30), "mean_field"], ids=str
)
def test_any_solver_works_inside(model, unseen, solver):
    noisy = (unseen[0][0] + np.random.default_rng(0).normal(0, 25, unseen[0][0].shape)).clip(0, 255).astype(np.uint8)
    found = changed(model, solver=solver).annotate(noisy)
    graph, labels = found.graph, found.states[: found.graph.n_variables]
    untouched, best = graph.energy(gm.Run(graph).start), gm.solve(graph).energy
    assert graph.energy(labels) < untouched - 0.3 * (untouched - best)


def test_the_chosen_solver_gives_the_labels(model, unseen):
    class LastClass:
        def minimise(self, run):
            run.offer(run.graph.cardinalities - 1)

    if isinstance(model, pyr.HMRFAnnotator):  # its passes keep their start unless the solver improves on it
        model = changed(model, schedule="joint")
    assert (changed(model, solver=LastClass()).predict(unseen[0][:1])[0] == 3).all()


def test_the_pixel_type_does_not_change_the_labels(model, unseen):
    image = unseen[0][0]
    expected, *others = model.predict([image, image.astype(np.uint16) * 257, image / 255, image.astype(np.float32)])
    assert all(np.array_equal(expected, other) for other in others)
    assert np.mean(model.predict([image.astype(np.uint16) * 16])[0] == expected) > 0.9  # 12 bits


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 40, 3), (40, 1), (9, 9, 4)])
def test_degenerate_images_are_labelled(model, shape):
    assert model.predict([np.zeros(shape, np.uint8)])[0].shape == shape[:2]


def test_a_correction_holds_and_is_explained(model, unseen):
    first = model.annotate(unseen[0][0])
    assert first.mask()[2, 3] == 0
    totals = sum(first.explain((2, 3)).values())
    assert totals.argmin() == 0
    strokes = np.full(first.mask().shape, -1)
    strokes[2, 3] = 3
    for corrected in (first.correct({(2, 3): "brick"}), first.correct(strokes)):
        assert corrected.mask()[2, 3] == 3
        assert corrected.probabilities()[2, 3, 3] == 1
        assert corrected.uncertainty()[2, 3] == 0
    assert sum(first.keywords().values()) == pytest.approx(1)
    assert first.segments().max() + 1 == sum(ndimage.label(first.mask() == k)[1] for k in range(4))
    with pytest.raises(ValueError, match="Unknown class"):
        first.correct({(2, 3): "cloud"})


def test_saving_round_trips(model, unseen, tmp_path):
    changed(model, solver=gm.LBP(5)).save(tmp_path / "model")
    loaded = pyr.load(tmp_path / "model")
    assert loaded.legend_.names == ("sky", "grass", "gravel", "brick")
    np.testing.assert_array_equal(
        loaded.predict_proba(unseen[0]), changed(model, solver=gm.LBP(5)).predict_proba(unseen[0])
    )


def test_bad_model_files(fitted, tmp_path):
    good, bad = tmp_path / "good", tmp_path / "bad"
    fitted["shmm"].save(good)

    def edited(change):
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(bad, "w") as target:
            for name in source.namelist():
                data = source.read(name)
                target.writestr(name, json.dumps(json.loads(data) | change) if name.endswith("json") else data)

    for make, cause in [
        (lambda: bad.write_bytes(good.read_bytes()[:-200]), "truncated"),
        (lambda: bad.write_text("hello"), "not a saved annotator"),
        (lambda: gm.FactorGraph([2]).save(bad), "holds a saved graph"),
        (lambda: edited({"version": 99}), "newer"),
        (lambda: edited({"content": {"class": "Popen", "arguments": {}}}), "Popen"),
    ]:
        make()
        with pytest.raises(gm.FormatError, match=cause):
            pyr.load(bad)


def test_a_users_function_is_used_but_never_saved(tmp_path):
    images, masks = blobs(3, noise=1)
    answers = {image.astype(np.float32).tobytes(): mask for image, mask in zip(images, masks)}

    def peek(image):
        return answers[image.tobytes()][::2, ::2, None]

    model = pyr.Annotator(features=peek, **QUICK).fit(images, masks)
    assert model.score(images, masks) > 0.8
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(TypeError, match="features, which is 'peek'"):
        model.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), RandomForestClassifier(5, random_state=0), LinearSVC()], ids=str
)
@pytest.mark.parametrize("kind", ["crf", "hmrf"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_other_classifiers(kind, classifier, tmp_path):
    images, masks = blobs(4, noise=0.05)
    model = pyr.Annotator(classifier=classifier, **QUICK) if kind == "crf" else pyr.HMRFAnnotator(classifier=classifier)
    model.fit(images[:3], masks[:3]).save(tmp_path / "model")
    assert pyr.load(tmp_path / "model").score(images[3:], masks[3:]) == model.score(images[3:], masks[3:]) > 0.8


def test_model_selection_on_images_of_different_sizes(scenes):
    search = GridSearchCV(pyr.HMRFAnnotator(n_regions=(100, 30)), {"n_neighbors": [3, 10]}, cv=2).fit(*scenes)
    assert search.best_score_ > 0.6
    assert (
        cross_val_score(pyr.SpatialHMMAnnotator(block_size=4), *scenes, cv=2, scoring=pyr.scorer("mean_iou")).min()
        > 0.3
    )
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(scenes[0])


@pytest.mark.parametrize("solver", ["icm", "lbp"])
def test_the_downward_pass_never_raises_the_joint_energy(fitted, unseen, solver):
    model = changed(fitted["hmrf"], solver=solver)
    levels, costs = model.potentials(unseen[0][1])
    joint = pyr.to_factor_graph(levels, costs, unary=0.25, pairwise=0.25, hierarchy=0.5)
    energies = [joint.energy(np.concatenate(labels)) for _, labels in model.passes(levels, costs)]
    assert np.diff(energies[len(levels) - 1 :]).max() <= 1e-9
    assert len(energies) == 2 * len(levels) - 1
    assert set(model.annotate(unseen[0][1]).explain((9, 9), level=1)) == {
        "unary",
        "pairwise",
        "parent",
        "child",
    }
    assert changed(model, schedule="joint").factor_graph(unseen[0][1]).n_variables == joint.n_variables


def test_the_data_decides_about_position_and_detail(fitted):
    assert fitted["crf"].descriptor_.position
    images, masks = blobs(4, (160, 160), noise=0.03)
    broad = pyr.Annotator(max_samples=2000, factors=()).fit(images, masks)
    lines = [mask ^ np.roll(mask, 1, axis=0) for mask in masks]
    noisy = [image + 0.15 * line for image, line in zip(blobs(4, (160, 160), seed=1, noise=0.08)[0], lines)]
    thin = pyr.Annotator(max_samples=2000, factors=()).fit(noisy, lines)
    assert not broad.descriptor_.position
    assert ["pixel unary" in each.factor_graph(images[0]).groups for each in (broad, thin)] == [False, True]


def training_on(drafts, factors):
    return Training(None, drafts, True, 4, None, factors, True, 0, 1000, 0)


def drafts_of(model, images, masks):
    drafts = []
    for number, (image, mask) in enumerate(zip(images, masks)):
        prepared = model._load(Example(0, image)).image
        found = model.descriptor_(prepared, None, Frame((0, 0, 0), (1, *mask.shape)), None)
        levels = pyr.Pyramid([found.level])
        drafts.append(Draft(prepared, found, levels, counts=class_counts(levels, mask.astype(int), 4), fold=number % 4))
    return drafts


def test_the_weight_search_smooths_only_where_that_helps(fitted, scenes):
    def searched(reliability, truths):
        rng, drafts = np.random.default_rng(0), []
        for draft in drafts_of(fitted["crf"], scenes[0], scenes[1]):
            truth = truths(draft.counts.argmax(axis=1), rng)
            probabilities = softmax(reliability * np.eye(4)[truth] + rng.normal(0, 1, (len(truth), 4)), axis=1)
            level = draft.found.level
            groups = {"unary": region_unary(level, probabilities), **boundary_groups(level, np.zeros(len(level.edges)))}
            drafts.append(draft.replace(counts=np.eye(4)[truth], probabilities=probabilities, groups=groups))
        return Weights.fit(training_on(drafts, ["boundary"])).weights["boundary"]

    assert searched(1, lambda truth, rng: truth) >= 0.4
    assert searched(2, lambda truth, rng: rng.integers(4, size=len(truth))) <= 0.1


def test_the_rebuilt_level_with_every_group(fitted, unseen, tmp_path):
    # Easy scenes gain nothing from the upper level, so its stages are fitted and added here.
    model, factors = copy.copy(fitted["crf"]), ["hierarchy", "above", "beside", "enclosed"]
    drafts = [apply_stages(model.stages_[:4], each) for each in drafts_of(model, *pyr.composed_scenes(30, (40, 48)))]
    upper, _ = fit_stages([Parents, ParentClassifier, LearntTables], training_on(drafts, factors))
    weights = {"unary": 1, "parent unary": 1, **dict.fromkeys(factors, 0.1), "hierarchy": 2}
    model.stages_ = [*model.stages_[:4], UpperLevel([*upper, Weights(weights)])]
    model.save(tmp_path / "model")
    found = pyr.load(tmp_path / "model").annotate(unseen[0][0])
    assert found.graph.weights == model.weights_ == weights
    assert np.mean(found.mask() == unseen[1][0]) > 0.9
    assert np.mean(found.mask(level=1) == found.mask()) > 0.95
    assert "parent" in found.explain((5, 5))


@pytest.mark.parametrize("schedule", ["passes", "joint"])
def test_hmrf_learns_spatial_relations(scenes, unseen, schedule):
    model = pyr.HMRFAnnotator(schedule=schedule, relations=["above", "enclosed"], n_regions=(150, 15)).fit(*scenes)
    assert model.tables_["above"][0, 1] < model.tables_["above"][1, 0]  # sky lies above grass
    plain = changed(model, relations=()).fit(*scenes)
    related, potts = model.factor_graph(unseen[0][0]), plain.factor_graph(unseen[0][0])
    assert len(related.groups["above"]) > 0
    assert related.n_factors == potts.n_factors
    assert model.score(*unseen) > 0.8


def test_scribbles_treat_zero_as_unlabelled(unseen):
    image, truth = unseen[0][0], unseen[1][0]
    strokes = np.zeros_like(truth)
    strokes[::12] = truth[::12] + 1
    model = pyr.Annotator(class_names=["sky", "grass", "gravel", "brick"]).fit_scribbles(image, strokes)
    assert model.legend_.names[0] == "sky"
    assert np.mean(model.predict([image])[0] == truth + 1) > 0.9


def test_volumes_regions_of_interest_and_superpixels():
    images, masks = blobs(4, (12, 24, 24))
    model = pyr.Annotator(spacing=(2, 1, 1), **QUICK).fit(images[:3], masks[:3])
    assert model.score(images[3:], masks[3:]) > 0.75
    roi = np.indices(masks[3].shape)[2] > 5
    np.testing.assert_array_equal(model.annotate(images[3], roi=roi).mask() != 255, roi)
    cubes = np.arange(108).reshape(3, 6, 6).repeat(4, 0).repeat(4, 1).repeat(4, 2)
    np.testing.assert_array_equal(model.annotate(images[3], superpixels=cubes).levels[0].label_image(), cubes)


def test_large_images_are_shrunk_if_photographs_and_tiled_if_not(fitted, unseen, monkeypatch):
    image, truth = (each[0].repeat(4, 0).repeat(4, 1) for each in unseen)
    assert fitted["crf"].score([image], [truth]) > 0.85
    assert fitted["crf"].annotate(image).levels[0].image_shape[0] < 70
    monkeypatch.setattr("pyramids.annotators.crf.views.TILE_PIXELS", 3000)
    images, masks = blobs(4, (90, 110), noise=0.08)
    model = pyr.Annotator(position=False, **QUICK).fit(images[:3], masks[:3])
    assert model.score(images[3:], masks[3:]) > 0.9
    assert model.predict_proba(images[3:])[0].shape == (90, 110, 2)


def test_dim_images_keep_the_scale_of_the_training_set():
    rng, ones = np.random.default_rng(0), np.ones((16, 16), int)
    images = [rng.normal(level, 10, (16, 16, 5)).astype(np.uint16) for level in (800, 3200)]
    model = pyr.HMRFAnnotator().fit(images, [0 * ones, ones])
    assert model.score(images, [0 * ones, ones]) == 1


def test_bad_lists(fitted, scenes):
    images, masks = scenes
    with pytest.raises(ValueError, match="list of images"):
        fitted["hmrf"].predict(images[0])
    with pytest.raises(ValueError, match=r"(?s)2 problems.*image 0.*image 4"):
        pyr.HMRFAnnotator().fit(images, [masks[4], *masks[1:4], masks[0], *masks[5:]])
    with pytest.raises(ValueError, match="5 channels"):
        fitted["crf"].predict([np.zeros((8, 8, 5))])


def test_refine_sharpens_coarse_scores(unseen):
    image, truth = unseen[0][0], unseen[1][0]
    coarse = np.eye(4)[truth].reshape(7, 8, 9, 8, 4).mean(axis=(1, 3)) * 0.9 + 0.025
    refined = pyr.refine(image, coarse)
    assert np.mean(refined == truth) > np.mean(coarse.argmax(-1).repeat(8, 0).repeat(8, 1) == truth) + 0.02
    assert np.mean(pyr.refine(image, logits=np.log(coarse).transpose(2, 0, 1) + 3, class_axis=0) == refined) > 0.995
    for scores, cause in (
        (np.log(coarse), "logits="),
        (coarse.transpose(2, 0, 1), "class_axis"),
        (coarse[None], "batch"),
    ):
        with pytest.raises(ValueError, match=cause):
            pyr.refine(image, scores)


def test_refine_keeps_sure_thin_structures_and_takes_volumes():
    truth = np.zeros((60, 60), int)
    truth[:, 20], truth[40:43, 40:43] = 1, 1
    image = 0.3 + 0.4 * truth + np.random.default_rng(0).normal(0, 0.02, truth.shape)
    np.testing.assert_array_equal(pyr.refine(image, 0.02 + 0.96 * truth), truth)
    (volume,), (mask,) = blobs(1, (16, 24, 24), noise=0.03)
    assert (
        np.mean(pyr.refine(volume, ndimage.gaussian_filter(1.0 * mask, 1)[::2, ::2, ::2], spacing=(1, 1, 1)) == mask)
        > 0.95
    )


@pytest.mark.parametrize("zoom", [1, 2])
def test_refine_keeps_faint_membranes_that_its_input_had_right(zoom):
    rng = np.random.default_rng(0)
    truth = np.abs(ndimage.gaussian_filter(rng.normal(size=(128, 128)), 6)) < 0.008
    image = 0.6 - 0.1 * truth + rng.normal(0, 0.1, truth.shape)
    chances = (0.25 + 0.5 * truth + rng.normal(0, 0.08, truth.shape)).clip(0, 1)
    chances = chances.reshape(128 // zoom, zoom, -1, zoom).mean(axis=(1, 3))

    def iou(found):
        return (found & truth).sum() / (found | truth).sum()

    assert iou(pyr.refine(image, chances) == 1) >= iou(pyr.refine(image, chances, strength=0) == 1) - 0.01 > 0.6


def test_refine_removes_pixel_noise(unseen):
    image, truth = unseen[0][0], unseen[1][0] > 0
    logits = np.where(truth, 2, -2) + np.random.default_rng(0).normal(0, 1.5, truth.shape)
    assert np.mean(pyr.refine(image, logits=logits) == truth) > 0.99 > 0.92 > np.mean((logits > 0) == truth)


@pytest.mark.parametrize(("dtype", "full"), [(np.uint8, 255), (np.uint16, 65535), (int, 100), (int, 1)])
def test_refine_scales_integer_probabilities(unseen, dtype, full):
    image, truth = unseen[0][0], unseen[1][0]
    np.testing.assert_array_equal(pyr.refine(image, (full * np.eye(4)[truth]).astype(dtype)), truth)


def test_corrections_reach_the_upper_levels_and_leave_the_rest(fitted, unseen):
    first = fitted["hmrf"].annotate(unseen[0][0])
    strokes = np.full(first.mask().shape, -1)
    strokes[:20] = 3
    corrected = first.correct(strokes)
    for level in range(len(first.levels)):
        assert np.mean(corrected.mask(level)[:15] == 3) > 0.9
        assert np.mean(corrected.mask(level)[45:] == first.mask(level)[45:]) > 0.9
    np.testing.assert_array_equal(first.solve().states, first.states)


def test_random_state_is_taken_as_in_scikit_learn(scenes):
    def sampled(random_state):
        model = pyr.HMRFAnnotator(classifier=RandomForestClassifier(2), max_samples=50, random_state=random_state)
        return model.fit(*scenes).predict_proba(scenes[0][:1])[0]

    np.testing.assert_array_equal(sampled(3), sampled(3))
    np.testing.assert_array_equal(sampled(np.random.RandomState(1)), sampled(np.random.RandomState(1)))
    assert not np.array_equal(sampled(None), sampled(None))


def test_junction_reaches_no_mask_at_any_resolution(scenes):
    model = pyr.SceneAnnotator(block_size=4, resolutions=2, junction=0.9).fit(scenes[0], ["a"] * 8, scenes[1])
    found = model.annotate(scenes[0][0]).annotation
    assert found.levels.split(found.states)[1].max() == 4
    assert np.mean(found.mask(1) == scenes[1][0]) > 0.8


def test_scenes_get_stratified_folds_and_count_unseen_categories():
    rng, categories = np.random.default_rng(0), np.repeat(["dark", "grey", "light"], 4)
    images = [rng.normal(level, 0.03, (24, 24)) for level in np.repeat([0.2, 0.5, 0.8], 4)]
    model = pyr.SceneAnnotator(2, block_size=8, random_state=np.random.RandomState(0))
    assert cross_val_score(model, images, categories, cv=2, scoring="accuracy").tolist() == [1, 1]
    assert model.fit(images[:8], categories[:8]).evaluate(images, categories).class_accuracy == pytest.approx(2 / 3)


@pytest.mark.slow
def test_deep_features_from_the_real_network(scenes, unseen, tmp_path):
    pytest.importorskip("transformers")
    model = pyr.Annotator(features=pyr.Dinov2(n_patches=48), **QUICK).fit(scenes[0][:4], scenes[1][:4])
    assert model.descriptor_.deep.axes.shape[0] == 384
    model.save(tmp_path / "model")
    assert pyr.load(tmp_path / "model").score(*unseen) == model.score(*unseen) > 0.85
