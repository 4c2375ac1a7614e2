import copy
import dataclasses
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import put
from skimage.color import deltaE_ciede2000, rgb2lab

import graphmodels as gm
import pyramids as pyr
from graphmodels.display import colours
from pyramids.io.outputs import write_overlay

HOSTILE = "<script>$x^$</script>"


@pytest.fixture
def named():
    return gm.FactorGraph(
        {HOSTILE: [HOSTILE, "b"], "c": 2}, {HOSTILE: gm.Table.single([HOSTILE, "c"], [[0, 1], [2, 3]])}
    )


@pytest.fixture
def renamed(fitted):
    model = copy.copy(fitted["hmrf"])
    model.legend_ = dataclasses.replace(model.legend_, names=(HOSTILE, "_b", "c", "d"))
    return model


def test_views_escape_names(named, renamed, unseen):
    things = [named, gm.solve(named), gm.marginals(named), gm.compare(named, {HOSTILE: "icm"})]
    for thing in [*things, renamed, renamed.annotate(unseen[0][0]), renamed.evaluate(*unseen)]:
        assert "&lt;script&gt;" in thing._repr_html_()
        assert "<script>" not in thing._repr_html_()


def test_views_stay_short(unseen):
    graph = gm.FactorGraph(dict.fromkeys(range(500), 2), [gm.Potts([(v, v + 1)]) for v in range(499)])
    for thing in (
        graph,
        gm.solve(graph),
        gm.sample(graph, 4),
        pyr.build_pyramid(unseen[0][0]),
        pyr.Annotator(),
        gm.SpatialHMM(),
    ):
        assert 50 < len(thing._repr_html_()) < 8000


def test_every_plot_draws_on_the_given_axes_with_a_key(named, renamed, fitted, unseen):
    image, truth = unseen[0][0], unseen[1][0]
    pyramid, found = pyr.build_pyramid(image), renamed.annotate(image)
    plots = [
        lambda ax: gm.plot.factor_graph(named, ax=ax),
        lambda ax: gm.compare(named, ["icm", "trws"]).plot(ax=ax),
        lambda ax: pyr.plot.region_graph(pyramid[8], image, ax=ax),
        lambda ax: pyr.plot.combinatorial_map(pyramid[-3], ax=ax),
        lambda ax: pyr.plot.labels(found, image, ax=ax),
        lambda ax: pyr.plot.labels(truth, names=renamed, ax=ax),
        lambda ax: pyr.plot.errors(found.mask(), truth, image, ax=ax),
        lambda ax: pyr.plot.uncertainty(found, ax=ax),
        lambda ax: pyr.plot.explanation(found, (30, 30), ax=ax),
        lambda ax: pyr.plot.confusion(renamed.evaluate(*unseen), ax=ax),
    ]
    for plot in plots:
        figure, ax = plt.subplots()
        assert plot(ax) is ax
        figure.canvas.draw()
        assert ax.get_legend() or len(figure.axes) == 2
        plt.close(figure)
    assert [ax.get_title() for ax in gm.plot.transitions(fitted["shmm"].hmm_)] == ["H", "V"]
    assert pyr.plot.levels(pyramid, image, [3, 5])[1].get_title().startswith("level 5")
    plt.close("all")


def test_overlays_draw_letters_beyond_ascii(renamed, tmp_path):
    drawn = set()
    for name in "éèЖДλ":
        legend = dataclasses.replace(renamed.legend_, names=(name, "b", "c", "d"))
        write_overlay(tmp_path / "a.png", np.zeros((20, 20), np.uint8), np.zeros((20, 20), int), legend, {})
        drawn.add(pyr.read_image(tmp_path / "a.png").tobytes())
    assert len(drawn) == 5  # missing letters would all be the same box


def key_of(ax):
    legend = ax.get_legend()
    return {text.get_text(): patch.get_facecolor() for text, patch in zip(legend.get_texts(), legend.get_patches())}


@pytest.mark.parametrize("values", [(0, 255), (0, 1), (7, 26), (False, True)])
def test_errors_are_counted_however_two_classes_are_spelt(values):
    truth, predicted = (np.array(values)[np.arange(16).reshape(4, 4) // count % 2] for count in (8, 12))
    for names in (None, ["off", "on"], dict(zip(map(int, values), "ab")))[:: 2 if 7 in values else 1]:
        assert list(key_of(pyr.plot.errors(predicted, truth, np.eye(4), names=names))) == ["wrong: 25.0%"]
    plt.close("all")


@pytest.mark.parametrize(
    ("values", "names", "shown"),
    [
        ([0, 1, 2, 3], ["a", "b", "c"], {"a": 1, "b": 2, "c": 3}),  # strokes
        ([1, 3, 3, 3], ["a", "b", "c"], {"a": 1, "b": 2, "c": 3}),  # what is learnt from them
        ([0, 2, 255, 2], ["a", "b", "c"], {"a": 0, "b": 1, "c": 2}),
        ([0, 255, 0, 0], ["a", "b"], {"a": 0, "b": 255}),
        ([255] * 4, ["a", "b"], {"a": 0, "b": 255}),
        ([26, 26, 26, 33], {7: "a", 26: "b", 33: "c"}, {"a": 7, "b": 26, "c": 33}),
        ([0, 2, 0, 0], {1: "a", 2: "b"}, {"a": 1, "b": 2}),
    ],
)
def test_labels_have_their_own_names_and_colours(values, names, shown):
    ax = pyr.plot.labels(np.reshape(values, (2, 2)), names=names)
    key, drawn = key_of(ax), ax.images[0].get_array().reshape(4, 3)
    assert list(key) == list(shown)
    for name, value in shown.items():
        assert np.allclose(key[name][:3], (colour := colours(21)[1 if value == 255 else value % 21]) / 255)
        assert (drawn[np.equal(values, value)] == colour).all()
    plt.close("all")


def test_plots_take_paths_and_annotations(fitted, unseen, tmp_path):
    image, truth, found = unseen[0][0], unseen[1][0], fitted["shmm"].annotate(unseen[0][0])
    paths = put(tmp_path / "image.png", image), put(tmp_path / "truth.png", truth)
    pairs = [
        (pyr.plot.picture(paths[0]), pyr.plot.picture(image)),
        (pyr.plot.labels(paths[1], paths[0], names=found), pyr.plot.labels(truth, image, names=fitted["shmm"])),
        (pyr.plot.errors(found, paths[1], paths[0]), pyr.plot.errors(found.mask(), truth, image)),
    ]
    assert all(np.array_equal(a.images[0].get_array(), b.images[0].get_array()) for a, b in pairs)
    assert list(key_of(pyr.plot.labels(found, names=list("wxyz")))) == list("wxyz")
    plt.close("all")


def test_an_explanation_names_the_winner_after_a_correction(model, unseen):
    found = model.annotate(unseen[0][0])
    wrong = (found.indices()[3, 3] + 2) % 4
    found = found.correct({(3, 3): wrong})
    assert sum(found.explain((3, 3)).values()).argmin() == wrong
    ax = pyr.plot.explanation(found, (3, 3))
    lengths = np.zeros(4)
    for bar in ax.patches:
        lengths[round(bar.get_y() + bar.get_height() / 2)] += bar.get_width()
    assert lengths.argmin() == wrong
    assert f"{found.legend.names[wrong]} wins" in ax.get_title()
    plt.close("all")


def test_21_colours_stand_apart_from_one_another_and_from_the_page():
    palette, pages = (rgb2lab(each / 255) for each in (colours(21), np.array([[255] * 3, [17] * 3, [33] * 3])))
    pairs = [*itertools.combinations(palette, 2), *itertools.product(palette, pages)]
    assert deltaE_ciede2000(*np.swapaxes(pairs, 0, 1)).min() > 20


def test_training_writes_nothing_to_the_error_stream(scenes, caplog):
    pyr.SpatialHMMAnnotator(block_size=8).fit(*scenes)
    assert not caplog.records  # a notebook shows warnings in a red box
