import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data, measure, segmentation

import graphmodels as gm
import pyramids as pyr
from pyramids.pixels import perceptual, prepare


def picture(text):
    return np.array([[ord(letter) for letter in line] for line in text.split()])


def level_from(text):
    return pyr.build_pyramid(np.zeros(picture(text).shape), superpixels=picture(text))[0]


def rings(side=15):
    distance = np.abs(np.indices((side, side)) - side // 2).max(axis=0)
    return (distance // 2 % 2).astype(float)


IMAGES = {
    "rings": rings(),
    "checkerboard": np.indices((8, 9)).sum(axis=0) % 2.0,
    "constant": np.zeros((9, 12, 3), np.uint8),
    "row": np.random.default_rng(0).random((1, 30)),
    "column": np.random.default_rng(0).random((17, 1, 2)),
    "pixel": np.zeros((1, 1)),
    "photo": data.astronaut()[::24, ::28],
    **{f"noise {seed}": np.random.default_rng(seed).integers(0, 3, (11, 13)) / 2 for seed in range(4)},
}
every_image = pytest.mark.parametrize("name", IMAGES)


def naive_edges(labels):
    lengths = {}
    for a, b in labels.ravel()[gm.grid_edges(labels.shape)].tolist():
        if a != b and min(a, b) >= 0:
            lengths[min(a, b), max(a, b)] = lengths.get((min(a, b), max(a, b)), 0) + 1
    return lengths


def n_orbits(permutation):
    seen, count = set(), 0
    for dart in range(len(permutation)):
        count += dart not in seen
        while dart not in seen:
            seen.add(dart)
            dart = permutation[dart]
    return count


def check_levels(pyramid):
    for index, level in enumerate(pyramid):
        labels = level.label_image()
        assert measure.label(labels, background=-1, connectivity=1).max() == level.n_regions
        np.testing.assert_array_equal(np.bincount(labels[labels >= 0]), level.sizes)
        assert len(level.edges) == len(naive_edges(labels))
        assert dict(zip(map(tuple, level.edges.tolist()), level.boundary_lengths)) == naive_edges(labels)
        if index:
            below = pyramid[index - 1]
            np.testing.assert_array_equal(below.paint(below.parents, fill=-1), labels)
            np.testing.assert_array_equal(below.parents[level.survivors], np.arange(level.n_regions))
            assert len(level.contraction_kernels) == below.n_regions - level.n_regions
            assert below.sizes[level.children(0)].sum() == level.receptive_field(0).sum()


@every_image
def test_levels_are_connected_and_nested(name):
    pyramid = pyr.build_pyramid(IMAGES[name])
    check_levels(pyramid)
    check_levels(pyramid[::2])
    counts = [level.n_regions for level in pyramid]
    assert counts[0] == np.prod(IMAGES[name].shape[:2])
    assert counts[-1] == 1
    assert counts == sorted(set(counts), reverse=True)


@every_image
def test_maps_obey_euler_and_agree_with_a_flood_fill(name):
    for level in pyr.build_pyramid(IMAGES[name]):
        darts, labels = level.combinatorial_map, level.label_image()
        assert n_orbits(darts.sigma) == level.n_regions + 1
        assert n_orbits(darts.sigma) - darts.n_darts // 2 + n_orbits(darts.phi) == 2
        np.testing.assert_array_equal(darts.vertex[darts.sigma], darts.vertex)
        if level.n_regions > 1:  # no empty loops and no empty double edges
            assert (darts.phi[darts.phi] != np.arange(darts.n_darts)).all()
        for region in range(min(level.n_regions, 12)):
            holes = ndimage.binary_fill_holes(labels == region) & (labels != region)
            assert set(darts.enclosed_by(region)) == set(labels[holes])
        for (a, b), length in zip(level.edges[:10], level.boundary_lengths):
            assert sum(map(len, darts.boundaries(a, b))) == length


def test_separate_boundaries_and_enclosure():
    darts = level_from("""
        aaaaaaa
        aaadaaa
        aaaaaaa
        bbcccbb
        bbbbbbb
    """).combinatorial_map
    assert [len(boundary) for boundary in darts.boundaries(0, 1)] == [2, 2]
    assert [len(boundary) for boundary in darts.boundaries(0, 3)] == [4]
    assert darts.boundaries(1, 3) == []
    assert darts.encloses(0, 3)
    assert not darts.encloses(0, 2)
    assert darts.edges.tolist().count([0, 0]) == 1


def test_a_photograph_has_about_twenty_levels():
    assert 18 <= len(pyr.build_pyramid(data.astronaut()[:256, :384])) <= 23


def test_sharp_regions_survive_to_the_top():
    pyramid = pyr.build_pyramid(rings(31))
    level = pyramid[pyramid.nearest(30)]
    assert set(level.mean(rings(31)).tolist()) == {0, 1}


def test_lab_matches_scikit_image():
    image = data.astronaut()[::4, ::4]
    np.testing.assert_allclose(perceptual(prepare(image)[0]), color.rgb2lab(image), atol=0.02)


def test_the_type_of_the_pixels_does_not_matter():
    image = data.astronaut()[::8, ::8]
    expected = pyr.build_pyramid(image)[6].label_image()
    for same in (
        image.astype(np.uint16) * 257,
        image / 255,
        image.astype(np.float32),
        np.asfortranarray(image),
    ):
        np.testing.assert_array_equal(pyr.build_pyramid(same)[6].label_image(), expected)
    moved = pyr.build_pyramid(image.transpose(2, 0, 1), channel_axis=0)
    np.testing.assert_array_equal(moved[6].label_image(), expected)


def test_a_region_of_interest_in_two_parts():
    image = data.astronaut()[::16, ::16]
    roi = np.ones((32, 32), bool)
    roi[:, 15], roi[4:8, 4:8] = False, False
    pyramid = pyr.build_pyramid(image, roi=roi)
    check_levels(pyramid)
    assert pyramid[-1].n_regions == 2
    np.testing.assert_array_equal(pyramid[3].label_image() >= 0, roi)
    darts = pyramid[3].combinatorial_map
    assert n_orbits(darts.sigma) - darts.n_darts // 2 + n_orbits(darts.phi) == 2


def test_superpixels_are_the_base_level():
    image = data.astronaut()[::8, ::8]
    superpixels = segmentation.slic(image, 40)
    pyramid = pyr.build_pyramid(image, superpixels=7 * superpixels)
    check_levels(pyramid)
    np.testing.assert_array_equal(pyramid[0].label_image(), superpixels - 1)


def test_volumes_are_declared_and_measured_by_their_spacing():
    volume = np.random.default_rng(0).random((4, 6, 7))
    check_levels(pyr.build_pyramid(volume, spacing=(1, 1, 1)))
    assert pyr.build_pyramid(volume)[0].n_regions == 24
    base = pyr.build_pyramid(volume, spacing=(3, 1, 1))[0]
    lengths = dict(zip(map(tuple, base.edges.tolist()), base.boundary_lengths))
    assert lengths[0, 1] == lengths[0, 7] == 3 * lengths[0, 42]
    with pytest.raises(ValueError, match="2-D"):
        _ = base.combinatorial_map


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((4, 4, 4, 3)), {}, "spacing="),
        (np.zeros((0, 4)), {}, "shape"),
        (np.full((4, 4), np.nan), {}, "NaN"),
        (np.zeros((4, 4)), {"roi": np.zeros((4, 4))}, "no pixel"),
        (np.zeros((4, 4)), {"superpixels": np.zeros((4, 5))}, "superpixels has shape"),
        (np.zeros((4, 4)), {"spacing": (1, 0)}, "positive"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), {}, "limit"),
    ],
)
def test_bad_images(image, options, cause):
    with pytest.raises(ValueError, match=cause):
        pyr.build_pyramid(image, **options)


@pytest.mark.parametrize(
    ("shape", "size", "grid"), [((70, 33), 32, (3, 2)), ((8, 20), (4, 7), (2, 3)), ((5, 5), 32, (1, 1))]
)
def test_block_grids_keep_their_edge_blocks(shape, size, grid):
    blocks = pyr.block_grid(np.zeros(shape), size)
    assert blocks.shape == grid
    check_levels(blocks.quadtree(3))
    assert blocks.paint(np.ones((*grid, 2))).shape == (*shape, 2)


def test_gabor_features_follow_the_printed_formula():
    image = data.astronaut()[100:170, 200:245]
    grey = image @ [0.299, 0.587, 0.114] / 255
    y, x = np.mgrid[-4:5, -4:5]
    maps = []
    for wavelength in (5.65, 3.77):
        for theta in np.arange(8) * np.pi / 8:
            u, v = x * np.cos(theta) - y * np.sin(theta), x * np.sin(theta) + y * np.cos(theta)
            envelope = np.exp(-(u**2 + 0.25 * v**2) / (2 * (0.56 * wavelength) ** 2))
            masks = [envelope * np.cos(2 * np.pi * u / wavelength + phase) for phase in (0, -np.pi / 2)]
            maps.append(np.hypot(*(ndimage.convolve(grey, mask - mask.mean()) for mask in masks)))
    per_pixel = np.dstack([*maps, image / 255])
    for level in (pyr.block_grid(image, 32), pyr.build_pyramid(image)[8]):
        expected = [per_pixel[level.label_image() == region].mean(axis=0) for region in range(level.n_regions)]
        np.testing.assert_allclose(pyr.gabor_features(image, level).reshape(-1, 19), expected, atol=1e-5)


def test_histograms_added_up_a_pyramid_equal_those_counted_directly():
    image = data.astronaut()[::8, ::8]
    levels = pyr.build_pyramid(image)[5:9]
    rows = levels.split(pyr.histogram_features(image, levels))[-1]
    np.testing.assert_allclose(rows, pyr.histogram_features(image, levels[-1]), atol=1e-6)
    np.testing.assert_allclose(rows.sum(axis=1), 4, atol=1e-5)
    green = image[levels[-1].receptive_field(0)][:, 1]
    np.testing.assert_allclose(rows[0, 16:32], np.histogram(green, 16, (0, 255))[0] / len(green), atol=1e-6)


def test_one_levels_graph_and_the_joint_graph_agree_on_every_change():
    rng = np.random.default_rng(0)
    levels = pyr.build_pyramid(data.astronaut()[::16, ::16])[4:7]
    costs = [rng.random((level.n_regions, 3)) for level in levels]
    labels = [rng.integers(3, size=level.n_regions) for level in levels]
    weights = {"unary": 0.25, "pairwise": 0.3, "hierarchy": 0.45}
    joint = pyr.to_factor_graph(levels, costs, **weights)
    middle = pyr.to_factor_graph(levels[1], costs[1], child_labels=labels[0], parent_labels=labels[2], **weights)
    assert list(middle.groups) == ["unary", "pairwise", "parent", "child"]
    other = rng.integers(3, size=levels[1].n_regions)
    change = joint.energy(np.concatenate([labels[0], other, labels[2]])) - joint.energy(np.concatenate(labels))
    assert change == pytest.approx(middle.energy(other) - middle.energy(labels[1]))


@pytest.mark.parametrize("with_roi", [False, True])
def test_sharing_the_work_changes_no_pyramid(with_roi, monkeypatch):
    from pyramids.structure import contraction, ownership, union_find

    (image,), _ = pyr.composed_scenes(1, (90, 110))
    roi = np.random.default_rng(0).random((90, 110)) < 0.9 if with_roi else None
    whole = pyr.build_pyramid(image, roi=roi)
    for module in (contraction, ownership, union_find):
        monkeypatch.setattr(module, "SMALLEST_TASK", 40)
    monkeypatch.setattr(ownership, "_BLOCK", 16)
    for ours, theirs in zip(pyr.build_pyramid(image, roi=roi), whole, strict=True):
        np.testing.assert_equal(*((level.edges, level.boundary_lengths, level.parents) for level in (ours, theirs)))
