"""Tables of logarithms over a few variables, for the methods that work on whole tables in NumPy."""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats


class Potential(NamedTuple):
    """An axis for each variable of the scope, whose numbers rise."""

    scope: tuple[int, ...]
    logs: Floats

    def spread_over(self, scope: tuple[int, ...]) -> Floats:
        """The table, ready to be added to one over a wider scope."""
        return np.expand_dims(self.logs, [axis for axis, place in enumerate(scope) if place not in self.scope])

    def onto(self, kept: tuple[int, ...], *, maximising: bool = False) -> "Potential":
        """Sum the other variables out, or maximise over them."""
        axes = tuple(axis for axis, place in enumerate(self.scope) if place not in kept)
        logs = self.logs.max(axis=axes) if maximising else log_sum(self.logs, axes)
        return Potential(tuple(place for place in self.scope if place in kept), logs)


def log_sum(logs: Floats, axes: tuple[int, ...]) -> Floats:
    """``log(sum(exp(logs)))``. SciPy's takes several times as long on small tables."""
    top = logs.max(axis=axes, keepdims=True)
    top = np.where(np.isinf(top), 0, top)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=axes)) + top.squeeze(axes)
