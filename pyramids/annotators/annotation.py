"""One labelled image: its graph and solution, to inspect, correct and solve again."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from graphmodels import LBP, FactorGraph, SolverLike, marginal_solver, marginals, solve
from graphmodels.arrays import Array, Bools, Floats, Ints, softmin
from graphmodels.display import html_table
from pyramids.annotators.examples import Source, stored_of
from pyramids.annotators.region_classifier import majority
from pyramids.io.images.geometry import Geometry
from pyramids.io.masks.legend import Legend, shares_by_name, spelt
from pyramids.io.masks.reader import BLANK, decode_mask
from pyramids.io.masks.unlabelled import canvas_of, given_values
from pyramids.io.polygons.source import as_polygons, burnt
from pyramids.metrics import scaled_entropy
from pyramids.structure.contraction import pieces_of
from pyramids.structure.pyramid import Pyramid
from pyramids.structure.sums import count_codes, sum_rows


class Redrawn(NamedTuple):
    """What a learner makes of an image. The fields are those of `Annotation`."""

    levels: Pyramid
    graph: FactorGraph
    doubt: Floats | None
    pixel_regions: Ints | None


Learner = Callable[[Ints | None], Redrawn]  # from each pixel's corrected class, or -1


@dataclass(frozen=True, eq=False, repr=False)
class Annotation:
    """What an annotator found in one image. Methods that change something return a new annotation.

    Attributes:
        levels: The labelled levels, finest first.
        graph: The graph that was solved. Its variables are the regions of the first level or of all.
        states: The state of each region of all levels, flat.
        legend: The classes. States past the last class, such as Junction, never reach a mask.
        solver: What solves the graph again.
        strokes: The class that the user gave each pixel, or -1.
        pixel_regions: Each pixel's finest region or -1, if the image was shrunk.
        joint: The graph over all levels, if ``graph`` has only the first.
        doubt: For each of the finest regions, from 0 to 1, what the marginals do not show, such as novelty.
        valid: Where the image has data, unless that is everywhere.
        learner: Makes the graph again after a correction, if the model can learn from one.
        own_weights: The group weights that the user chose.
        geometry: Of the image's file, if it has any.
        lower_bound: No labelling of the graph has a lower `energy`. -inf if the solver gives no bound.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(2, (40, 48))
        >>> found = pyr.HMRFAnnotator().fit(images, masks).annotate(images[0])
        >>> int(found.mask()[0, 0]), int(found.correct({(0, 0): 3}).mask()[0, 0])
        (0, 3)
    """

    levels: Pyramid
    graph: FactorGraph
    states: Ints
    legend: Legend
    solver: SolverLike
    strokes: Ints | None = None
    pixel_regions: Ints | None = None
    joint: FactorGraph | None = None
    doubt: Floats | None = None
    valid: Bools | None = None
    learner: Learner | None = None
    own_weights: Mapping[str, float] = dataclasses.field(default_factory=dict)
    geometry: Geometry | None = None
    lower_bound: float = -math.inf

    @classmethod
    def of(cls, levels: Pyramid, graph: FactorGraph, legend: Legend, solver: SolverLike, **more: Any) -> "Annotation":
        """Solve a graph. Estimators call this.

        Args:
            levels: Those whose regions are the graph's variables.
            graph: To solve.
            legend: The classes.
            solver: What solves it.
            **more: Other attributes.
        """
        unsolved = cls(levels, graph, np.empty(0, np.int32), legend, solver, **more)
        return unsolved._solved(unsolved, from_present=False)

    @property
    def energy(self) -> float:
        """The total cost of these labels in ``graph``."""
        return float(self.graph.energy(self.states[: self.graph.n_variables]))

    @functools.cached_property
    def corrections(self) -> Ints | None:
        """The state that the user gave each of the finest regions, or -1."""
        if self.strokes is None:
            return None
        votes = count_codes(self.strokes, len(self.legend), self._regions, self.levels[0].n_regions)
        return majority(votes)

    def mask(self, level: int = 0) -> Array:
        """A level's labels for each pixel, in the values of the training masks.

        Args:
            level: 0 for the finest labelled level, 1 for the one above, and so on.
        """
        return self.legend.decode(self.indices(level))

    def indices(self, level: int = 0) -> Ints:
        """A level's class index for each pixel, or -1 outside the region of interest.

        Args:
            level: 0 for the finest labelled level, 1 for the one above, and so on.
        """
        return self.paint(self.classes(level), level, fill=-1)

    def classes(self, level: int = 0) -> Ints:
        """The class index of each region of a level.

        Args:
            level: 0 for the finest labelled level, 1 for the one above, and so on.
        """
        states = self.levels.split(self.states)[self._level(level)].astype(np.int32)
        if states.max() >= len(self.legend):
            likeliest = sum_rows(self._marginals, self.levels.ancestors(0, level), len(states)).argmax(axis=1)
            states = np.where(states < len(self.legend), states, likeliest.astype(np.int32))
        return states

    def probabilities(self) -> Floats:
        """``(*image shape, K)``: the graph's marginals at the finest level."""
        return self.paint(self._marginals.astype(np.float32))

    def uncertainty(self) -> Floats:
        """For each pixel, from 0 when sure to 1 when the classes are equally likely or training had nothing like it.

        It is ``1 - (1 - entropy) * (1 - doubt)``, with the entropy of the marginals scaled to run from 0 to 1.
        """
        sureness = 1 - scaled_entropy(self._marginals)
        if self.doubt is not None:
            sureness *= 1 - self.doubt * (True if self.corrections is None else self.corrections < 0)
        return self.paint((1 - sureness).astype(np.float32))

    def segments(self, level: int = 0) -> Ints:
        """A label image in which neighbouring regions of the same class are one segment.

        Args:
            level: 0 for the finest labelled level, 1 for the one above, and so on.
        """
        return self.paint(pieces_of(self.classes(level), self.levels[level].edges), level, -1)

    def keywords(self) -> dict[str, float]:
        """The classes that occur, with their shares of the area, largest first."""
        return shares_by_name(np.bincount(self.classes(), self._areas), self.legend)

    def explain(self, pixel: tuple[int, ...], level: int = 0) -> dict[str, Floats]:
        """Why this label? Each group's cost for each class of the region at a pixel, given all other labels.

        Links between levels are split into ``parent`` and ``child``. A ``correction`` forbids the other classes.

        Args:
            pixel: ``(row, column)``, or ``(plane, row, column)`` in a volume.
            level: 0 for the finest labelled level, 1 for the one above, and so on.

        Returns:
            ``{group: (K,) costs}``. The class with the lowest total wins.
        """
        level = self._level(level)
        variable = self.levels.offsets[level] + int(self.levels.ancestors(0, level)[self.region_at(pixel)])
        graph = self.graph if self.joint is None or level == 0 else self.joint
        labels = self.states[: graph.n_variables]
        costs = graph.local_costs(variable, labels)
        for name in {"hierarchy", "pixel hierarchy"} & set(costs):
            upwards = graph.local_costs(variable, labels, axis=0)[name]
            costs["parent"] = costs.get("parent", 0) + upwards
            costs["child"] = costs.get("child", 0) + costs.pop(name) - upwards
        if self.corrections is not None and (clamp := self._clamps[variable]) >= 0:
            costs["correction"] = np.where(np.arange(len(self.legend)) == clamp, 0, np.inf)
        return {name: row[: len(self.legend)] for name, row in costs.items() if row.any()}

    def region_at(self, pixel: tuple[int, ...]) -> int:
        """The finest region that holds a pixel.

        Args:
            pixel: ``(row, column)``, or ``(plane, row, column)`` in a volume.
        """
        regions = self._regions
        if (
            len(pixel) != regions.ndim
            or not all(isinstance(at, Integral) and 0 <= at < n for at, n in zip(pixel, regions.shape))
            or regions[tuple(pixel)] < 0
        ):
            raise ValueError(f"Pixel {pixel} is not a place in the labelled image, of shape {regions.shape}.")
        return int(regions[tuple(pixel)])

    def within(self, valid: Bools | None) -> "Annotation":
        """The same labels on the ``valid`` pixels alone. None stands for all of them.

        Args:
            valid: A boolean array of the image's shape, or None.
        """
        return self if valid is None else dataclasses.replace(self, valid=valid)

    def correct(self, corrections: Mapping[tuple[int, ...], Any] | Source, *, ignore: Any = None) -> "Annotation":
        """Fix the class of some pixels, and solve again. No feature is computed again.

        An `Annotator`'s annotation learns from the corrections, so they also mend the patch around them and its
        lookalikes. The annotator itself is not changed.

        Args:
            corrections: ``{(row, column): class}``, with a class given by name or mask value; or a mask
                of strokes or a file of polygons, as for ``fit_scribbles``.
            ignore: The values of that mask that mean "no stroke", in place of the default rule. By default,
                a 0 or 255 that fills most of the mask is the canvas, even if it is also a class.
        """
        return self._solved(self._with_strokes(corrections, ignore), from_present=True)

    def solve(
        self,
        solver: SolverLike | None = None,
        weights: Mapping[str, float] | None = None,
        corrections: Mapping[tuple[int, ...], Any] | None = None,
    ) -> "Annotation":
        """Solve the graph again, with another solver, other group weights or more corrections if given.

        Args:
            solver: A name or a solver object.
            weights: ``{group: multiplier}``.
            corrections: ``{(row, column): class}``, as in `correct`.
        """
        changed = dataclasses.replace(
            self,
            solver=solver or self.solver,
            graph=self.graph.with_weights(weights) if weights else self.graph,
            own_weights={**self.own_weights, **(weights or {})},
        )
        return self._solved(changed._with_strokes(corrections) if corrections else changed, not solver)

    def paint(self, values: Array, level: int = 0, fill: Any = 0) -> Array:
        """Spread a value, or a row of values, from each region of a level over the image's own pixels.

        Args:
            values: ``(n_regions, ...)``.
            level: 0 for the finest labelled level, 1 for the one above, and so on.
            fill: The value outside the region of interest.
        """
        if self.pixel_regions is None and self.valid is None:
            return self.levels[level].paint(values, fill)
        finest = values[self.levels.ancestors(0, level)]
        return np.concatenate([finest, np.full_like(finest[:1], fill)]).take(self._regions, axis=0)

    def _level(self, level: int) -> int:
        if not -len(self.levels) <= level < len(self.levels):
            raise ValueError(f"There is no level {level}. This annotation has the levels 0 to {len(self.levels) - 1}.")
        return level % len(self.levels)

    def __repr__(self) -> str:
        return f"<Annotation: {', '.join(f'{name} {share:.0%}' for name, share in self.keywords().items())}>"

    def _repr_html_(self) -> str:
        rows = [(name, f"{share:.1%}") for name, share in self.keywords().items()]
        return html_table(f"Annotation of {self.levels[0].n_regions:,} regions", ("keyword", "area"), rows, len(rows))

    def _solved(self, changed: "Annotation", from_present: bool) -> "Annotation":
        """``changed`` with its graph solved: if asked, and if it has the same regions, from the present labels."""
        n_variables = changed.graph.n_variables
        start = self.states[:n_variables] if from_present and changed.levels is self.levels else None
        solution = solve(changed._conditioned, changed.solver, init=start)
        states = solution.labels.ravel()
        if self.joint is not None:
            states = changed._carried_up(np.concatenate([states, self.states[n_variables:]]))
        return dataclasses.replace(changed, states=states, lower_bound=solution.lower_bound)

    def _with_strokes(self, corrections: Mapping[tuple[int, ...], Any] | Source, ignore: Any = None) -> "Annotation":
        """With more corrections, and the graph that a learner makes of them all. The states are out of date."""
        strokes = np.full(self._regions.shape, -1, np.int32) if self.strokes is None else self.strokes.copy()
        if isinstance(corrections, Mapping):
            for pixel, label in corrections.items():
                strokes[self._regions == self.region_at(pixel)] = -1  # forget earlier corrections of the region
                strokes[tuple(pixel)] = self.legend.index(label)
        else:
            drawn = np.where(self._regions >= 0, self._stroke_classes(corrections, ignore), -1)
            if self.strokes is not None:
                latest = dataclasses.replace(self, strokes=drawn).corrections
                assert latest is not None
                overruled = np.append(latest, -1)[self._regions]
                strokes[(overruled >= 0) & (overruled != strokes)] = -1
            strokes = np.where(drawn >= 0, drawn, strokes)
        if self.learner is None or strokes.max() < 0:
            return dataclasses.replace(self, strokes=strokes)
        redrawn = self.learner(strokes)
        weights = {name: weight for name, weight in self.own_weights.items() if name in redrawn.graph.groups}
        changes = redrawn._replace(graph=redrawn.graph.with_weights(weights))._asdict()
        return dataclasses.replace(self, strokes=strokes, **changes)

    def _stroke_classes(self, strokes: Source, ignore: Any) -> Ints:
        """Each pixel's class index in a mask of strokes, or -1 where there is no stroke."""
        legend, shape = self.legend, self._regions.shape
        if (polygons := as_polygons(strokes)) is not None:
            names = dict(zip(legend.values.tolist(), legend.names))
            polygons = dataclasses.replace(polygons, uncovered="unlabelled", class_names=names)
            return legend.encode(burnt(polygons, self.geometry or Geometry(shape)))
        stored = stored_of(strokes, len(shape))
        if stored.values.shape[: len(shape)] != shape:
            raise ValueError(f"The corrections have shape {stored.values.shape}, but the image has {shape}.")
        mask = decode_mask(stored, len(shape))
        shown = mask.by_colour() if legend.coloured else mask
        if ignore is None:
            counts = dict(zip(shown.values.tolist(), shown.counts.tolist()))
            blank: list[Any] = [canvas_of(counts, shown.coloured, legend.values.tolist())]
        else:
            blank = given_values(ignore, shown.coloured)
        mask = shown._replace(values=np.array([BLANK if value in blank else value for value in shown.values.tolist()]))
        classes = legend.classify(mask._replace(palette=None))
        if (unknown := classes == len(legend)).any():
            raise ValueError(
                f"Unknown class {spelt(int(mask.values[unknown][0]), mask.coloured)} in the strokes. "
                f"The model has {legend.classes.tolist()}."
            )
        return classes.take(mask.places)

    def _carried_up(self, states: Ints) -> Ints:
        """Label again the ancestors of the finest regions that differ between ``states`` and the current ones."""
        assert self.joint is not None
        moved = self.levels.split(states != self.states)[:1]
        for level in list(self.levels)[1:]:
            moved.append(np.bincount(level.parents_below, moved[-1]) > 0)
        moved[0] = np.zeros_like(moved[0])
        evidence = np.where(np.concatenate(moved), -1, states)
        if self.corrections is not None:
            evidence = np.where(self._clamps >= 0, self._clamps, evidence)
        if evidence.min() >= 0:
            return evidence
        return solve(self.joint, self.solver, evidence=evidence, init=np.where(evidence < 0, states, evidence)).labels

    @functools.cached_property
    def _regions(self) -> Ints:
        regions = self.levels[0].label_image() if self.pixel_regions is None else self.pixel_regions
        return regions if self.valid is None else np.where(self.valid, regions, -1)

    @functools.cached_property
    def _areas(self) -> Ints:
        if self.pixel_regions is None and self.valid is None:
            return self.levels[0].sizes
        return np.bincount(self._regions.ravel() + 1, minlength=self.levels[0].n_regions + 1)[1:]

    @functools.cached_property
    def _clamps(self) -> Ints:
        """The corrections for all levels: a region above is clamped once most of its area has one class."""
        assert self.corrections is not None
        clamps, corrected = [self.corrections], np.flatnonzero(self.corrections >= 0)
        areas: Floats = np.eye(len(self.legend))[self.corrections[corrected]] * self.levels[0].sizes[corrected, None]
        for index, level in enumerate(list(self.levels)[1:]):
            parents = level.parents_below if index else level.parents_below[corrected]
            areas = sum_rows(areas, parents, level.n_regions) if len(parents) else np.zeros((level.n_regions, 1))
            clamps.append(np.where(2 * areas.max(axis=1) > level.sizes, areas.argmax(axis=1), -1))
        return np.concatenate(clamps)

    @functools.cached_property
    def _conditioned(self) -> FactorGraph:
        return self.graph if self.corrections is None else self.graph.condition(self._clamps[: self.graph.n_variables])

    @functools.cached_property
    def _marginals(self) -> Floats:
        iterations = 2 if "pixel unary" in self.graph.groups else 30  # pixels need only hear their near neighbours
        found = marginals(self._conditioned, marginal_solver(self.solver, LBP(max_iter=iterations, tol=1e-3)))
        rows = found.probabilities.reshape(self.graph.n_variables, -1)[: self.levels[0].n_regions, : len(self.legend)]
        if self.graph.variables.most_states > len(self.legend):  # so sure of Junction that the rest underflow
            costs = self.graph.variables.by_state(self.graph.packed.unary)[: len(rows), : len(self.legend)]
            rows = np.where(rows.any(axis=1, keepdims=True), rows, softmin(costs))
        return rows / rows.sum(axis=1, keepdims=True)
