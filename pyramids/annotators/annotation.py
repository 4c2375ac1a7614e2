"""One labelled image: its graph and solution, to inspect, correct and solve again."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Floats, Ints, softmin
from graphmodels.graph import FactorGraph
from graphmodels.inference.api import marginal_solver, marginals, solve
from graphmodels.inference.lbp import LBP
from pyramids.io.images import Stored
from pyramids.io.legend import Legend
from pyramids.structure.contraction import components
from pyramids.structure.pyramid import Pyramid
from pyramids.structure.sums import count_codes


@dataclass(frozen=True, eq=False, repr=False)
class Annotation:
    """What an annotator found in one image. Methods that change something return a new annotation.

    Attributes:
        levels: The labelled levels, finest first.
        graph: The graph that was solved. Its variables are the regions of the first level or of all.
        states: The state of each region of all levels, flat.
        legend: The classes. States past the last class, such as Junction, never reach a mask.
        solver: What solves the graph again.
        corrections: The state that the user gave each of the finest regions, or -1.
    """

    levels: Pyramid
    graph: FactorGraph
    states: Ints
    legend: Legend
    solver: Any
    corrections: Ints | None = None
    pixel_regions: Ints | None = None  # each pixel's finest region, if the image was shrunk
    joint: FactorGraph | None = None  # over all levels, if `graph` has only the first

    def mask(self, level: int = 0) -> Array:
        """A level's labels for each pixel, in the values of the training masks."""
        return self.legend.decode(self.indices(level))

    def indices(self, level: int = 0) -> Ints:
        """A level's class index for each pixel, or -1 outside the region of interest."""
        return self.paint(self.classes(level), level, fill=-1)

    def classes(self, level: int = 0) -> Ints:
        """The class index of each region of a level."""
        states = self.levels.split(self.states)[level].astype(np.int32)
        if states.max() >= len(self.legend):
            states = np.where(states < len(self.legend), states, self._marginals.argmax(axis=1).astype(np.int32))
        return states

    def probabilities(self) -> Floats:
        """``(*image shape, K)``: the graph's marginals at the finest level."""
        return self.paint(self._marginals.astype(np.float32))

    def uncertainty(self) -> Floats:
        """Each pixel's entropy, from 0 when sure to 1 when all classes are equally likely."""
        entropy = -(self._marginals * np.log(self._marginals.clip(1e-300))).sum(axis=1)
        return self.paint((entropy / np.log(max(len(self.legend), 2))).clip(0, 1).astype(np.float32))

    def segments(self, level: int = 0) -> Ints:
        """A label image in which neighbouring regions of the same class are one segment."""
        classes, edges = self.classes(level), self.levels[level].edges
        return self.paint(components(len(classes), edges[classes[edges[:, 0]] == classes[edges[:, 1]]]), level, -1)

    def keywords(self) -> dict[str, float]:
        """The classes that occur, with their shares of the area, largest first."""
        return keywords_of(np.bincount(self.classes(), self.levels[0].sizes) / self.levels[0].sizes.sum(), self.legend)

    def explain(self, pixel: tuple[int, ...], level: int = 0) -> dict[str, Floats]:
        """Why this label? Each group's cost for each class of the region at a pixel, given all other labels.

        Links between levels are split into ``parent`` and ``child``.
        """
        region, offsets = int(self.levels.ancestors(0, level)[self.region_at(pixel)]), self.levels.offsets
        graph, variable = (
            self._conditioned if self.joint is None or level == 0 else self.joint,
            offsets[level] + region,
        )
        labels = self.states[: graph.n_variables]
        costs = graph.local_costs(variable, labels)
        if "hierarchy" in costs:
            costs["parent"] = graph.local_costs(variable, labels, axis=0)["hierarchy"]
            costs["child"] = costs.pop("hierarchy") - costs["parent"]
        return {name: row[: len(self.legend)] for name, row in costs.items() if row.any()}

    def region_at(self, pixel: tuple[int, ...]) -> int:
        """The finest region that holds a pixel."""
        regions = self._regions
        if (
            len(pixel) != regions.ndim
            or not all(0 <= at < n for at, n in zip(pixel, regions.shape))
            or regions[tuple(pixel)] < 0
        ):
            raise ValueError(f"Pixel {pixel} is outside the labelled image, of shape {regions.shape}.")
        return int(regions[tuple(pixel)])

    def correct(self, corrections: Mapping[tuple[int, ...], Any] | ArrayLike, *, unlabelled: int = -1) -> "Annotation":
        """Clamp the regions under some pixels, and solve again. No feature is computed again.

        Args:
            corrections: ``{(row, column): class}``, with a class given by name or mask value; or a mask
                of strokes.
            unlabelled: The value of that mask where there is no stroke, such as 0 for scribbles.
        """
        return dataclasses.replace(self, corrections=self._corrected(corrections, unlabelled)).solve()

    def solve(
        self,
        solver: Any = None,
        weights: Mapping[str, float] | None = None,
        corrections: Mapping[tuple[int, ...], Any] | None = None,
    ) -> "Annotation":
        """Solve the graph again, with another solver, other group weights or more corrections if given."""
        changed = dataclasses.replace(
            self,
            solver=solver or self.solver,
            graph=self.graph.with_weights(weights) if weights else self.graph,
            corrections=self._corrected(corrections) if corrections else self.corrections,
        )
        start = None if solver or weights else self.states[: self.graph.n_variables]  # keep the rest steady
        labels = solve(changed._conditioned, changed.solver, init=start).labels.ravel()
        return dataclasses.replace(changed, states=np.concatenate([labels, self.states[len(labels) :]]))

    def paint(self, values: Array, level: int = 0, fill: Any = 0) -> Array:
        """Spread a value, or a row of values, from each region of a level over the image's own pixels."""
        if self.pixel_regions is None:
            return self.levels[level].paint(values, fill)
        finest = values[self.levels.ancestors(0, level)]
        return np.concatenate([finest, np.full_like(finest[:1], fill)]).take(self.pixel_regions, axis=0)

    def __repr__(self) -> str:
        return f"<Annotation: {', '.join(f'{name} {share:.0%}' for name, share in self.keywords().items())}>"

    def _repr_html_(self) -> str:
        from graphmodels.views import html_table

        rows = [(name, f"{share:.1%}") for name, share in self.keywords().items()]
        return html_table(f"Annotation of {self.levels[0].n_regions:,} regions", ("keyword", "area"), rows, len(rows))

    def _corrected(self, corrections: Mapping[tuple[int, ...], Any] | ArrayLike, unlabelled: int = -1) -> Ints:
        given = np.full(self.levels[0].n_regions, -1) if self.corrections is None else self.corrections.copy()
        if isinstance(corrections, Mapping):
            for pixel, label in corrections.items():
                given[self.region_at(pixel)] = self.legend.index(label)
        else:
            strokes, regions = np.asarray(corrections), self._regions
            if strokes.shape[: regions.ndim] != regions.shape:
                raise ValueError(f"The corrections have shape {strokes.shape}, but the image has {regions.shape}.")
            drawn = (strokes != unlabelled).reshape(*regions.shape, -1).any(axis=-1)
            if drawn.any():
                classes = self.legend.encode(Stored(strokes[drawn]), 1)
                if classes.max() == len(self.legend):
                    self.legend.index(strokes[drawn][classes.argmax()])
                votes = count_codes(classes, len(self.legend), regions[drawn], len(given))
                given = np.where(votes.any(axis=1), votes.argmax(axis=1), given)
        return given

    @functools.cached_property
    def _regions(self) -> Ints:
        return self.levels[0].label_image() if self.pixel_regions is None else self.pixel_regions

    @functools.cached_property
    def _conditioned(self) -> FactorGraph:
        if self.corrections is None:
            return self.graph
        free = self.graph.n_variables - len(self.corrections)
        return self.graph.condition(np.pad(self.corrections, (0, free), constant_values=-1))

    @functools.cached_property
    def _marginals(self) -> Floats:
        found = marginals(self._conditioned, marginal_solver(self.solver, LBP(max_iter=30, tol=1e-3)))
        rows = found.probabilities.reshape(self.graph.n_variables, -1)[: self.levels[0].n_regions, : len(self.legend)]
        if self.graph.variables.most_states > len(self.legend):  # so sure of Junction that the rest underflow
            costs = self.graph.variables.by_state(self.graph.packed.unary)[: len(rows), : len(self.legend)]
            rows = np.where(rows.any(axis=1, keepdims=True), rows, softmin(costs))
        return rows / rows.sum(axis=1, keepdims=True)


def keywords_of(shares: Floats, legend: Legend) -> dict[str, float]:
    """``{name: share}`` for the classes with any share, largest first."""
    keywords: dict[str, float] = {}
    for index in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        keywords[legend.names[index]] = keywords.get(legend.names[index], 0) + float(shares[index])
    return keywords
