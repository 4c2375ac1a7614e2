"""Pictures of pyramids and labellings. Each takes ``ax=`` and returns the axes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch

from graphmodels.arrays import Array
from graphmodels.display import colours
from graphmodels.plot import axes, matrix, plain, side_legend
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.examples import Source, is_path, stored_of
from pyramids.annotators.explanation import reasons_for
from pyramids.annotators.given_masks import classes_of
from pyramids.io.images.reader import read_image
from pyramids.io.outputs import blend
from pyramids.metrics import Scores
from pyramids.pixels import displayable
from pyramids.structure.level import Level
from pyramids.structure.pyramid import Pyramid

_MOST_DARTS = 120
_WRONG, _UNLABELLED = (213, 94, 0), (255, 255, 255)


def picture(image: Source, *, ax: Any = None) -> Any:
    """Show an image, without ticks.

    Args:
        image: ``(rows, columns)`` or ``(rows, columns, channels)``, of any numeric type; or a path.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import pyramids as pyr
        >>> (image,), (mask,) = pyr.composed_scenes(1, (48, 64))
        >>> pyr.plot.picture(image)
        <Axes: >
    """
    ax = axes(ax)
    ax.imshow(_shown(image), interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    return ax


def levels(pyramid: Pyramid, image: Source, indices: Sequence[int] | None = None, *, ax: Any = None) -> Any:
    """Show some levels side by side, each region in its mean colour.

    Args:
        pyramid: The pyramid of a 2-D image.
        image: That image, as an array or a path.
        indices: The levels to show. By default, those nearest to 1,500, 300, 60 and 12 regions.
        ax: One Matplotlib axes for each level. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import pyramids as pyr
        >>> (image,), (mask,) = pyr.composed_scenes(1, (48, 64))
        >>> pyr.plot.levels(pyr.build_pyramid(image), image, [0, 8])[0].get_title()
        'level 0: 3,072 regions'
    """
    if indices is None:
        indices = sorted({pyramid.nearest(count) for count in (1500, 300, 60, 12)})
    row = plt.subplots(1, len(indices), figsize=(3 * len(indices), 3), layout="constrained")[1] if ax is None else ax
    for index, each in zip(indices, np.ravel(row)):
        level = pyramid[index]
        picture(level.paint(level.mean(_shown(image))).astype(np.uint8), ax=each)
        each.set_title(f"level {index}: {level.n_regions:,} regions", fontsize=10)
    return row


def region_graph(level: Level, image: Source, *, ax: Any = None) -> Any:
    """Draw a level's borders and its region adjacency graph over the image.

    Args:
        level: A level of a 2-D image.
        image: That image, as an array or a path.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import pyramids as pyr
        >>> (image,), (mask,) = pyr.composed_scenes(1, (48, 64))
        >>> pyr.plot.region_graph(pyr.build_pyramid(image)[9], image)
        <Axes: >
    """
    ax, centres = picture(image, ax=ax), level.centroids()[:, ::-1]
    blue, _, orange = colours(3) / 255
    ax.add_collection(LineCollection(_borders(level.label_image()), colors=[orange], linewidths=0.7, label="border"))
    ax.add_collection(LineCollection(list(centres[level.edges]), colors=[blue], linewidths=1, label="edge"))
    ax.scatter(*centres.T, s=14, color="white", edgecolor="black", linewidth=0.6, zorder=3, label="region")
    side_legend(ax)
    return ax


def combinatorial_map(level: Level, *, ax: Any = None) -> Any:
    """A small level's map: each dart is an arrow from its region to the middle of its edge.

    Args:
        level: A level of a 2-D image.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: If the map has more than 120 darts.

    Examples:
        >>> import pyramids as pyr
        >>> pyr.plot.combinatorial_map(pyr.BlockGrid((16, 16), (8, 8)))
        <Axes: >
    """
    darts, regions = level.combinatorial_map, level.label_image()
    if darts.n_darts > _MOST_DARTS:
        raise ValueError(f"{darts.n_darts} darts are too many to see. Draw a higher level.")
    from scipy.ndimage import distance_transform_edt

    ax = picture(level.paint(160 + colours(level.n_regions) // 3, 255).astype(np.uint8), ax=ax)
    homes = {}
    for region in range(level.n_regions):
        depth = distance_transform_edt(np.pad(regions == region, 1))[1:-1, 1:-1]
        homes[region] = np.array(np.unravel_index(depth.argmax(), depth.shape)[::-1], float)
        ax.annotate(
            str(region),
            homes[region],
            ha="center",
            va="center",
            zorder=4,
            bbox={"boxstyle": "circle", "fc": "white"},
        )
    for dart, (region, middle) in enumerate(zip(darts.vertex, darts.positions[:, ::-1])):
        if region in homes:
            is_loop = region == darts.vertex[darts.alpha[dart]]
            bow = (0.5 if dart % 2 else -0.5) * is_loop
            style = {
                "arrowstyle": "-|>",
                "connectionstyle": f"arc3,rad={bow}",
                "ls": "--" if is_loop else "-",
                "shrinkB": 0,
            }
            ax.annotate("", middle, homes[region], arrowprops=style | {"color": "black"}, annotation_clip=False)
            step = middle - homes[region]
            place = homes[region] + 0.6 * step + bow / 2 * np.array([-step[1], step[0]])
            ax.annotate(
                str(dart),
                place,
                ha="center",
                va="center",
                fontsize=8,
                bbox={"fc": "white", "ec": "none", "pad": 0.5},
            )
    side_legend(
        ax,
        [plt.Line2D([], [], color="black", ls=line, label=name) for line, name in (("-", "dart"), ("--", "self-loop"))],
    )
    return ax


def labels(
    mask: Annotation | Source,
    image: Source | None = None,
    *,
    names: Any = None,
    ignore: Any = None,
    legend: bool = True,
    ax: Any = None,
) -> Any:
    """Predicted or true labels, over the image if it is given.

    Args:
        mask: An `Annotation`, or a mask or strokes as an array or a path.
        image: The picture underneath, as an array or a path.
        names: A fitted annotator, an annotation or an explorer, whose classes and colours are used; or names, as in
            ``class_names``. A list of n names counts from 1 if the mask holds n, and 0 is then unlabelled.
        ignore: The mask values that mean "unlabelled", in place of the default rule.
        legend: Whether to draw one.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import pyramids as pyr
        >>> (image,), (mask,) = pyr.composed_scenes(1, (48, 64))
        >>> ax = pyr.plot.labels(mask, image, names=["sky", "grass", "gravel", "brick"])
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['sky', 'grass', 'gravel', 'brick']
    """
    key, (indices,) = classes_of([mask], names, ignore, image)
    indices[indices == len(key)] = -1
    table = np.vstack([key.colours, _UNLABELLED]).astype(np.uint8)
    shown = table[indices]
    if image is not None and (indices < 0).mean() > 0.5:  # strokes are too thin to see unless they are opaque
        shown = np.where(indices[..., None] < 0, _shown(image, indices.shape), shown)
    elif image is not None:
        shown = blend(_shown(image, indices.shape), indices, key.colours)
    ax = picture(shown, ax=ax)
    if legend:
        listed = range(len(key)) if len(key) <= 8 else np.unique(indices[indices >= 0])
        side_legend(ax, [Patch(color=key.colours[index] / 255, label=plain(key.names[index])) for index in listed])
    return ax


def errors(
    predicted: Annotation | Source,
    truth: Annotation | Source,
    image: Source | None = None,
    *,
    names: Any = None,
    ignore: Any = None,
    ax: Any = None,
) -> Any:
    """Show where two masks differ, over a pale copy of the image.

    Args:
        predicted: An `Annotation`, or a mask as an array or a path.
        truth: The true mask, in any of those forms.
        image: The picture underneath, as an array or a path.
        names: As in `labels`.
        ignore: The mask values that mean "unlabelled", in place of the default rule.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import numpy as np
        >>> import pyramids as pyr
        >>> ax = pyr.plot.errors([[0, 1], [1, 1]], [[0, 0], [1, 1]], np.eye(2))
        >>> ax.get_legend().get_texts()[0].get_text()
        'wrong: 25.0%'
    """
    _, (found, wanted) = classes_of([predicted, truth], names, ignore, image)
    if found.shape != wanted.shape:
        raise ValueError(f"The prediction has size {found.shape}, but the truth has {wanted.shape}.")
    grey = np.full(found.shape, 180) if image is None else _shown(image, found.shape).mean(axis=2)
    shown = (128 + grey[..., None] / 2.5).astype(np.uint8).repeat(3, axis=2)
    is_scored = (wanted >= 0) & (found >= 0)
    shown[found != wanted], shown[~is_scored] = _WRONG, _UNLABELLED
    ax, share = picture(shown, ax=ax), (found != wanted)[is_scored].sum() / max(is_scored.sum(), 1)
    handles = [
        Patch(color="#" + bytes(_WRONG).hex(), label=f"wrong: {share:.1%}"),
        Patch(fc="white", ec="grey", label="unlabelled"),
    ]
    side_legend(ax, handles[: 2 - is_scored.all()])
    return ax


def uncertainty(annotation: Annotation | Source, *, ax: Any = None) -> Any:
    """Show each pixel's uncertainty, from 0 to 1, with a colour bar.

    Args:
        annotation: What an annotator's ``annotate`` returned for a 2-D image; or the uncertainties, as an array
            or a path.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(3, (48, 64))
        >>> model = pyr.SpatialHMMAnnotator(block_size=8).fit(images, masks)
        >>> pyr.plot.uncertainty(model.annotate(images[0]))
        <Axes: >
    """
    values = annotation.uncertainty() if isinstance(annotation, Annotation) else stored_of(annotation).picture()
    if values.ndim != 2:
        raise ValueError(f"Only 2-D images are drawn, not shape {values.shape}. Pass one plane.")
    ax = axes(ax)
    ax.figure.colorbar(
        ax.imshow(values, vmin=0, vmax=1, cmap="cividis"),
        ax=ax,
        shrink=0.7,
        label="uncertainty",
    )
    ax.set(xticks=[], yticks=[])
    return ax


def explanation(annotation: Annotation, pixel: tuple[int, ...], level: int = 0, *, ax: Any = None) -> Any:
    """Draw each class's cost at a pixel, split by group of factors. The title names the winner.

    Args:
        annotation: What an annotator's ``annotate`` returned.
        pixel: The pixel's coordinates, such as ``(row, column)``.
        level: Which of the annotation's levels to explain.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(3, (48, 64))
        >>> model = pyr.SpatialHMMAnnotator(block_size=8).fit(images, masks)
        >>> pyr.plot.explanation(model.annotate(images[0]), (10, 20)).get_title()
        'pixel (10, 20): 0 wins.'
    """
    ax, reasons = axes(ax), reasons_for(annotation, pixel, level)
    places, left = np.arange(len(annotation.legend)), np.zeros(len(annotation.legend))
    finite = {name: np.where(np.isinf(costs), 0, costs) for name, costs in reasons.costs.items()}
    for number, (name, costs) in enumerate(finite.items()):
        if costs.any():  # greys, since the colours stand for classes
            style = {"color": str(0.35 + 0.25 * (number % 3)), "hatch": ["", "//", ".."][number // 3 % 3]}
            ax.barh(places, costs, left=left, edgecolor="white", linewidth=0.5, label=plain(name), **style)
            left += costs
    longest = 1.25 * left.max() or 1
    if (forbidden := np.isinf(reasons.totals)).any():
        style = {"color": "none", "edgecolor": "grey", "hatch": "xx", "label": "forbidden"}
        ax.barh(places[forbidden], longest - left[forbidden], left=left[forbidden], **style)
    ax.scatter(0 * places, places, 90, annotation.legend.colours / 255, edgecolor="black", zorder=3, clip_on=False)
    ax.set_yticks(places, map(plain, annotation.legend.names))
    ax.tick_params(axis="y", length=0, pad=9)
    ax.get_yticklabels()[reasons.winner].set_fontweight("bold")
    ax.set(xlabel="cost; the lowest total wins", xlim=(0, longest), ylim=(len(places) - 0.4, -0.6))
    ax.set_title(plain(textwrap.fill(f"pixel {tuple(map(int, pixel))}: {reasons.verdict}", 60)), fontsize=10)
    if ax.get_legend_handles_labels()[0]:
        side_legend(ax)
    return ax


def confusion(scores: Scores, *, ax: Any = None) -> Any:
    """The confusion matrix, with each true class's row summing to 1.

    Args:
        scores: What an annotator's ``evaluate`` returned.
        ax: The Matplotlib axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Examples:
        >>> import numpy as np
        >>> import pyramids as pyr
        >>> scores = pyr.Scores(np.array([[6, 2], [0, 2], [0, 0]]), ("sky", "grass"))
        >>> pyr.plot.confusion(scores).get_xlabel()
        'predicted'
    """
    counts = scores.confusion[:-1]
    return matrix(
        counts / counts.sum(axis=1, keepdims=True).clip(1),
        scores.names,
        ax=ax,
        xlabel="predicted",
        ylabel="true",
    )


def _shown(image: Source, shape: tuple[int, ...] | None = None) -> Array:
    shown = displayable(read_image(str(image)) if is_path(image) else np.asanyarray(image))
    if shape not in (None, shown.shape[:2]):
        raise ValueError(f"The image has size {shown.shape[:2]}, but the mask has {shape}.")
    return shown


def _borders(regions: Array) -> list:
    down, across = np.argwhere(regions[:, 1:] != regions[:, :-1]), np.argwhere(regions[1:] != regions[:-1])
    sides = [
        down[:, None, ::-1] + [(0.5, -0.5), (0.5, 0.5)],
        across[:, None, ::-1] + [(-0.5, 0.5), (0.5, 0.5)],
    ]
    return list(np.concatenate(sides))
