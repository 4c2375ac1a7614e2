"""Simulated annealing."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphmodels.arrays import Ints, check_counts
from graphmodels.inference.local.icm import polish
from graphmodels.inference.local.incremental import sweeper
from graphmodels.inference.local.single_site import typical_gap
from graphmodels.inference.protocol import Minimiser
from graphmodels.inference.run import Run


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

    def anneal(self, run: Run, labels: Ints, heat: float = 1.0) -> None:
        """Run the cooling schedule from given labels.

        Args:
            run: The run to offer labellings to.
            labels: ``(n_variables,)`` int32 labels to start from. They are changed in place.
            heat: Multiplies every temperature.
        """
        polish(run, labels)
        hottest = self.temperature or 0.6 * typical_gap(run, labels)
        schedule = heat * hottest * self.cooling ** np.linspace(0, 1, self.sweeps)
        sweep, batch = sweeper(run, labels, schedule[-1])
        for iteration in run.iterations(math.ceil(self.sweeps / batch)):
            sweep(schedule[iteration * batch : (iteration + 1) * batch])
            run.offer(labels)
        polish(run, labels)
