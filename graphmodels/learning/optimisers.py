"""The two ways to minimise a loss. Both expect coordinates in which a change of 1 is substantial."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Floats
from graphmodels.learning.adam import Adam

Loss = Callable[[Floats], tuple[float, Floats]]  # with its gradient
Watcher = Callable[[Floats, float], bool]  # is told each step's point and loss, and returns whether to stop

_AIMED_GRADIENT, _FLAT_GRADIENT = 1e-6, 1e-4  # approximate inference may not reach the first
_KICK, _MOST_KICKS = 0.5, 4
_REAL_GAIN = 1e-5
_OUT_OF_STEPS, _INTERRUPTED = 1, 99  # as SciPy reports them


class Descent(NamedTuple):
    """Where an optimiser ended, and the loss after each step."""

    point: Floats
    losses: list[float]
    converged: bool
    stopped: bool = False  # by the limit or by the watcher


def quasi_newton(loss: Loss, start: Floats, max_iter: int, watch: Watcher) -> Descent:
    """L-BFGS. It has converged only where the gradient is flat, not wherever its steps became short."""
    from scipy.optimize import minimize

    losses: list[float] = []

    def record(intermediate_result: Any) -> None:
        losses.append(float(intermediate_result.fun))
        if watch(intermediate_result.x, losses[-1]):
            raise StopIteration

    options = {"maxiter": max_iter, "gtol": _AIMED_GRADIENT, "ftol": 1e-11}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", callback=record, options=options)
    stopped = found.status in (_OUT_OF_STEPS, _INTERRUPTED)
    return Descent(found.x, losses, bool(np.abs(found.jac).max() <= _FLAT_GRADIENT and not stopped), stopped)


def quasi_newton_past_saddles(
    loss: Loss, start: Floats, max_iter: int, watch: Watcher, rng: np.random.Generator
) -> Descent:
    """For a loss that is not convex: descend, then kick the point and descend again for as long as that helps."""
    best = quasi_newton(loss, start, max_iter, watch)
    for _ in range(_MOST_KICKS):
        steps_left = max_iter - len(best.losses)
        if steps_left < 1 or best.stopped:
            break
        again = quasi_newton(loss, best.point + _KICK * rng.standard_normal(len(start)), steps_left, watch)
        if loss(again.point)[0] > loss(best.point)[0] - _REAL_GAIN:
            return best._replace(converged=best.converged and again.converged)
        best = again._replace(losses=best.losses + again.losses)
    return best._replace(converged=False)


def averaged_adam(losses: Sequence[Loss], start: Floats, step: float, watch: Watcher) -> Descent:
    """One step on each loss, of falling size. The result is the mean of the second half of the path."""
    point, values, total, n_averaged = start.copy(), [], np.zeros_like(start), 0
    optimiser = Adam(point)
    for done, loss in enumerate(losses):
        value, gradient = loss(point)
        optimiser.step(gradient, step * (1 - done / len(losses)))
        values.append(float(value))
        if done >= len(losses) // 2:
            total, n_averaged = total + point, n_averaged + 1
        if watch(point, values[-1]):
            break
    return Descent(total / n_averaged if n_averaged else point, values, False)
