"""The penalised loss over all the examples, as a function of a vector whose entries are of a like size."""

import math
from collections.abc import Iterator

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import in_threads
from graphmodels.inference.driver import SOLVERS, solver_name
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.questions.answers import prefers_exact
from graphmodels.learning import losses
from graphmodels.learning.merging import Examples, merged
from graphmodels.learning.parameters import Parameters
from graphmodels.learning.units import energy_unit, factor_counts, feature_sizes, parameter_units
from graphmodels.model.graph import FactorGraph
from graphmodels.model.structured import Structured

METHODS = {"likelihood": losses.likelihood, "margin": losses.margin}
_L2, _L2_OF_COEFFICIENTS = 1e-3, 1.0
_TYPICAL_VARIANCE = 0.1  # of whether a factor pays a parameter, once the model fits


class Objective:
    """Its value is for each labelled variable, in units of ``scale``.

    A point has each parameter in its own unit, and the biases that centred features would have.
    """

    def __init__(
        self, start: Parameters, data: Examples, method: str, solver: SolverLike, l2: float | None, seed: int
    ) -> None:
        if l2 is not None and not 0 <= l2 < math.inf:
            raise ValueError(f"l2 must be zero or more, not {l2}.")
        self._start, self._method, self._solver, self.rng = start, method, solver, np.random.default_rng(seed)
        self._n_examples, self._data = _count(data), self._merged(data)
        if _first_forbidden(self._data) is not None:
            raise ValueError(
                f"Example {_first_forbidden(data)} breaks a hard constraint, so no parameters can explain it."
            )
        labels = np.concatenate([each for _, examples in self._data for each in examples])
        self._n_labelled, self.has_hidden = max(1, np.count_nonzero(labels >= 0)), bool(labels.min() < 0)
        self.scale = energy_unit(start, self._data)
        self._features = {name: feature_sizes(name, len(each), self._data) for name, each in start.coefficients.items()}
        self._units = self.scale * parameter_units(start, self._data, self._features)
        self.origin = self._with_biases_moved(start.vector(), +1) / self._units
        n_coefficients = sum(values.size for values in start.coefficients.values())
        defaults = np.repeat([_L2, _L2_OF_COEFFICIENTS], [len(self.origin) - n_coefficients, n_coefficients])
        self._stiffness = (defaults if l2 is None else l2) / np.maximum(np.abs(self.origin), 1) ** 2

    def parameters(self, point: Floats) -> Parameters:
        """What a point stands for."""
        return self._start.from_vector(self._with_biases_moved(point * self._units, -1))

    def loss(self, point: Floats, batch: Examples | None = None) -> tuple[float, Floats]:
        """The value and the gradient, or an estimate of them from some examples."""
        share = 1.0 if batch is None else _count(batch) / self._n_examples
        parameters, seed = self.parameters(point), int(self.rng.integers(1 << 62))
        value, gradient = 0.0, np.zeros(len(point))

        def own_loss(item: tuple[FactorGraph, list[Ints]]) -> tuple[float, Floats]:
            return METHODS[self._method](parameters, *item, self._solver, seed)

        # A user's solver need not be safe in threads.
        items, at_once = (
            self._data if batch is None else self._merged(batch),
            16 if solver_name(self._solver) in SOLVERS else 1,
        )
        for first in range(0, len(items), at_once):
            for own_value, own_gradient in in_threads(own_loss, items[first : first + at_once]):
                value, gradient = value + own_value, gradient + own_gradient
        for rows, bias, offsets in self._offset_features(gradient):
            rows -= np.outer(offsets, rows[bias])
        pull = self._stiffness * (point - self.origin)
        value = value / (share * self.scale) + pull @ (point - self.origin) / 2
        gradient = gradient * self._units / (share * self.scale) + pull
        return value / self._n_labelled, gradient / self._n_labelled

    def has_value(self, point: Floats) -> bool:
        """Whether the solver gives log Z."""
        return prefers_exact(self._solver) or not math.isnan(self.loss(point, self._data[:1])[0])

    def precondition(self, point: Floats) -> Floats:
        """Change to coordinates in which rare features and common ones curve the loss alike, and convert a point."""
        if not self._start.coefficients:
            return point
        curvature = _TYPICAL_VARIANCE * factor_counts(self._start, self._data, self._features) + self._stiffness
        stretch = np.sqrt(np.maximum(curvature, _TYPICAL_VARIANCE) / self._n_labelled)
        self._units, self.origin, self._stiffness = (
            self._units / stretch,
            self.origin * stretch,
            self._stiffness / stretch**2,
        )
        return point * stretch

    def _offset_features(self, vector: Floats) -> Iterator[tuple[Floats, int, Floats]]:
        """For each group with a bias: a view of its part of the vector, the bias's row, and the offsets over it."""
        at = len(vector) - sum(values.size for values in self._start.coefficients.values())
        for name, values in self._start.coefficients.items():
            rows, sizes = vector[at : at + values.size].reshape(len(values), -1), self._features[name]
            at += values.size
            if sizes.offset.any():
                bias = int(np.flatnonzero(sizes.constant)[0])
                yield rows, bias, sizes.offset / sizes.constant[bias]

    def _with_biases_moved(self, vector: Floats, sign: int) -> Floats:
        """To the biases that centred features would have (+1), or back (-1). In place."""
        for rows, bias, offsets in self._offset_features(vector):
            rows[bias] += sign * offsets @ rows
        return vector

    def _merged(self, data: Examples) -> Examples:
        # An approximate rival may be worse than the truth in one example, which must not offset a loss in another.
        return merged(data, self._solver) if self._method == "likelihood" or prefers_exact(self._solver) else data


def _count(data: Examples) -> int:
    return sum(len(examples) for _, examples in data)


def _first_forbidden(data: Examples) -> int | None:
    """Of the examples, by the factors whose variables are all labelled."""
    for place, (graph, labels) in enumerate((graph, each) for graph, examples in data for each in examples):
        for group in graph.groups.values():
            if isinstance(group, Structured):
                costs = group.raw_costs(labels) if labels.min() >= 0 else np.zeros(0)
            else:
                costs = group.factor_costs(labels, 1.0, np.flatnonzero((labels[group.scopes] >= 0).all(axis=1)))
            if (costs == np.inf).any():
                return place
    return None
