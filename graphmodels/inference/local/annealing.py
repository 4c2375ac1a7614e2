"""Simulated annealing."""

import math
import time
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphmodels.arrays import Ints, check_counts
from graphmodels.inference.local.icm import polish
from graphmodels.inference.local.incremental import sweeper
from graphmodels.inference.local.single_site import typical_gap
from graphmodels.inference.protocol import Minimiser
from graphmodels.inference.run import Run

_TIMED_OFFERS = 16  # iterations apart


@dataclass(frozen=True)
class Annealing(Minimiser):
    """Single moves at a temperature that falls geometrically (Geman and Geman 1984), then ICM.

    Args:
        sweeps: The length of the schedule.
        temperature: Where it starts. By default it follows the size of the model's costs.
        cooling: The last temperature as a share of the first.
        restarts: How many times to run the schedule again, each from the end of the last.

    References:
        Geman and Geman (1984). Stochastic relaxation, Gibbs distributions, and the Bayesian restoration of images.
        IEEE Transactions on Pattern Analysis and Machine Intelligence 6(6).

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> gm.solve(graph, gm.Annealing(sweeps=100)).labels.tolist()
        [0, 0]
    """

    name: ClassVar[str] = "annealing"
    sweeps: int = 500
    temperature: float | None = None
    cooling: float = 0.03
    restarts: int = 0

    def __post_init__(self) -> None:
        check_counts(sweeps=self.sweeps)
        if self.restarts != 0:
            check_counts(restarts=self.restarts)
        if not (0 < self.cooling <= 1 and (self.temperature is None or 0 < self.temperature < math.inf)):
            raise ValueError("temperature must be positive, and cooling between 0 and 1.")

    def minimise(self, run: Run) -> bool:
        labels = run.start
        for _ in range(self.restarts + 1):
            if not run.stopped:
                self.anneal(run, labels)
        return not run.stopped

    def anneal(self, run: Run, labels: Ints, heat: float = 1.0, seconds: float | None = None) -> float:
        """Run the cooling schedule from given labels.

        Args:
            run: The run to offer labellings to.
            labels: ``(n_variables,)`` int32 labels to start from. They are changed in place.
            heat: Multiplies every temperature.
            seconds: If given, the schedule follows the clock and takes this long, whatever ``sweeps`` is.

        Returns:
            The energy of the last labels.
        """
        began = time.perf_counter()
        polish(run, labels)
        hottest = heat * (self.temperature or 0.6 * typical_gap(run, labels))
        sweep, batch = sweeper(run, labels, hottest * self.cooling)
        shares = np.linspace(0, 1, self.sweeps)
        for iteration in run.iterations(math.ceil(self.sweeps / batch) if seconds is None else None):
            if seconds is None:
                now = shares[iteration * batch : (iteration + 1) * batch]
            elif (spent := time.perf_counter() - began) < seconds:
                now = np.full(batch, spent / seconds)
            else:
                break
            sweep(hottest * self.cooling**now)
            if seconds is None or iteration % _TIMED_OFFERS == 0:
                run.offer(labels)
        return polish(run, labels)
