"""Features that rest on a first labelling: of boundaries, and of the regions of a rebuilt level."""

import numpy as np

from graphmodels.arrays import Floats, Ints
from pyramids.features.context import centres, downwardness, mean_colours, shape_and_colour, surroundings
from pyramids.features.descriptor import N_OWN, Description, group_means
from pyramids.models.crf import colour_affinity, costs_from, relative_lengths
from pyramids.structure.level import Level
from pyramids.structure.sums import sum_rows
from pyramids.structure.union_find import components


def boundary_features(found: Description, probabilities: Floats) -> Floats:
    """For each edge, how its two sides differ in colour, texture and likely class."""
    level, (a, b) = found.level, found.level.edges.T
    colours, looks = mean_colours(found.moments), found.features[:, :32].astype(np.float32)
    steps, texture, sizes = (
        np.abs(colours[a] - colours[b]),
        looks[a] - looks[b],
        np.log(level.sizes / level.sizes.mean()),
    )
    first, second = probabilities[a], probabilities[b]
    columns = [
        np.log1p(steps[:, 0]),
        np.log1p(steps[:, 1:].sum(axis=1)),
        colour_affinity(level, colours),
        np.log(np.einsum("ij,ij->i", texture, texture) + 1e-3),
        np.minimum(found.heights, 10),
        np.log(relative_lengths(level)),
        np.minimum(sizes[a], sizes[b]),
        np.maximum(sizes[a], sizes[b]),
        np.sqrt(1.001 - np.einsum("ij,ij->i", first, second)),
        np.sqrt(np.abs(first - second).sum(axis=1)),
        np.abs(downwardness(level, centres(found.moments))) * (found.frame is not None),
    ]
    return np.column_stack(columns).astype(np.float32)


def parent_features(found: Description, upper: Level, probabilities: Floats, labels: Ints) -> Floats:
    """For each rebuilt region: what the first stage said of it, of its whole segment and of what is around."""
    level, parents = found.level, upper.parents_below
    n_classes = probabilities.shape[1]
    rows = np.hstack([probabilities, found.features[:, : N_OWN // 2].astype(np.float32), costs_from(probabilities)])
    own, moments = group_means(level, rows, parents), sum_rows(found.moments, parents, upper.n_regions)
    chances = own[:, :n_classes]

    votes = group_means(level, np.eye(n_classes, dtype=np.float32)[labels], parents)
    winners = votes.argmax(axis=1)[upper.edges]
    segments = components(upper.n_regions, upper.edges[winners[:, 0] == winners[:, 1]])
    whole = group_means(upper, own[:, :-n_classes], segments), sum_rows(moments, segments, segments.max() + 1)
    sides: list = [None]
    if found.frame is not None:
        down = downwardness(upper, centres(moments))
        sides += [down, -down]
    image = np.sqrt(np.concatenate([upper.sizes @ chances / upper.sizes.sum(), chances.max(axis=0)]))
    columns = [
        np.sqrt(chances),
        own[:, n_classes:],
        np.sqrt(votes),
        shape_and_colour(moments, found.frame),
        whole[0][segments],
        shape_and_colour(whole[1], found.frame)[segments],
        *(np.sqrt(surroundings(upper, chances, side)) for side in sides),
        np.broadcast_to(image, (upper.n_regions, len(image))),
    ]
    return np.hstack(columns, dtype=np.float32)
