"""One call of a solver: the problem, the clock, and the best that has been found."""

import copy
import functools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Bools, Floats, Ints
from graphmodels.compiled import in_spans, in_threads
from graphmodels.inference.common import constraints
from graphmodels.inference.common.hidden import complete
from graphmodels.inference.common.schedule import Schedule, plan_schedule
from graphmodels.inference.results import Solution, Step
from graphmodels.inference.search import backtracking
from graphmodels.model.expansion import expanded
from graphmodels.model.graph import FactorGraph, Labelling
from graphmodels.model.packed import Packed, pack

Callback = Callable[[Step], object]
Outcome = TypeVar("Outcome")


@dataclass
class _Progress:
    """What a run shares with its stages."""

    labels: Ints | None = None
    energy: float = math.inf
    lower_bound: float = -math.inf
    stopped: bool = False
    searched: bool = False
    in_iteration: bool = False
    rng: np.random.Generator | None = None
    search: backtracking.Search | None = None


class Run:
    """One call of a solver: the problem, the clock, and the best that has been found.

    `solve`, `marginals` and `sample` make one and hand it to the solver.

    Args:
        graph: The graph, with any evidence applied.
        init: Labels to start from, in the graph's shape, as ``{variable: state}``, or as a `Solution`.
        seed: The same seed gives the same result, on any number of threads.
        time_limit: Seconds, checked between iterations.
        callback: Called with a `Step` after each iteration. Returning True stops the run.
        wants_factors: Whether factor marginals are asked for.
        reports_energy: Whether the history records energies and bounds.
        minimising: Whether only the least energy matters.

    Attributes:
        asked: The graph as it was given.
        history: One `Step` for each finished iteration.
        used: The names of the stages that have run.

    Examples:
        >>> import graphmodels as gm
        >>> graph = gm.FactorGraph([2, 2], [gm.Unary([[0, 2], [1, 0]]), gm.Potts([(0, 1)], 3)])
        >>> run = gm.Run(graph)
        >>> run.offer([0, 0]), run.offer([0, 1])
        (1.0, 3.0)
        >>> run.labels.tolist(), run.energy
        ([0, 0], 1.0)
    """

    def __init__(
        self,
        graph: FactorGraph,
        *,
        init: Labelling | Solution | None = None,
        seed: int | None = 0,
        time_limit: float | None = None,
        callback: Callback | None = None,
        wants_factors: bool = False,
        reports_energy: bool = True,
        minimising: bool = False,
    ) -> None:
        if time_limit is not None and not time_limit >= 0:
            raise ValueError(f"time_limit must be a number of seconds, not {time_limit}.")
        self._began = time.perf_counter()
        self.asked, self.wants_factors, self._minimising = graph, wants_factors, minimising
        self.time_limit = None if time_limit == math.inf else time_limit
        self.init = None if init is None else self._with_hidden(graph.variables.labels(as_labelling(init)))
        self.history: list[Step] = []
        self.used: list[str] = []
        self._progress = _Progress()
        self._stage_name: str | None = None
        self._seed, self._callback, self._reports_energy = seed, callback, reports_energy

    @functools.cached_property
    def graph(self) -> FactorGraph:
        """The graph to solve, with any structured factors written as tables. Their hidden variables come last."""
        return expanded(self.asked, self._minimising)

    def stage(self, name: str) -> "Run":
        """The run to hand to another solver. ``name`` is listed in the result once that solver iterates.

        A stage shares the clock, the history, the bound and the best labelling.

        Args:
            name: The other solver's name.
        """
        stage = copy.copy(self)
        stage.packed, stage._stage_name = self.packed, name
        return stage

    def starting_from(self, labels: Ints | None) -> "Run":
        """A view of the run whose ``init`` is the flat ``labels``, or None.

        Args:
            labels: A flat labelling.
        """
        view = copy.copy(self)
        view.init = labels
        return view

    def without_states(self, ruled_out: Bools) -> "Run":
        """A view of the run in which some states are forbidden.

        Args:
            ruled_out: A mask over all states, ordered as ``packed.unary``. An optimum must remain.
        """
        unary = self.packed.unary.copy()
        unary[: len(ruled_out)][ruled_out] = np.inf
        return self.with_packed(self.packed._replace(unary=unary))

    def with_packed(self, packed: Packed) -> "Run":
        """A view of the run whose solvers see other costs. Labellings are still scored by the graph's own.

        Args:
            packed: With the same variables and factors.
        """
        view = copy.copy(self)
        view.packed = packed
        return view

    @property
    def labels(self) -> Ints | None:
        """The best flat labelling so far."""
        return self._progress.labels

    @property
    def energy(self) -> float:
        """The energy of the best labelling so far."""
        return self._progress.energy

    @property
    def lower_bound(self) -> float:
        """The highest bound so far."""
        return self._progress.lower_bound

    @property
    def stopped(self) -> bool:
        """Whether the time limit or the callback has ended the run."""
        return self._progress.stopped

    @property
    def searched(self) -> bool:
        """Whether `find_allowed` has had to search."""
        return self._progress.searched

    @property
    def rng(self) -> np.random.Generator:
        """The only source of randomness that a solver should use."""
        if self._progress.rng is None:
            self._progress.rng = np.random.default_rng(self._seed)
        return self._progress.rng

    @functools.cached_property
    def packed(self) -> Packed:
        """The graph's flat arrays, in which states that no labelling can use have infinite unary cost."""
        graph = self.graph
        if not self.wants_factors:
            return constraints.prune(graph.packed, self.asked.variables)
        dense = pack(graph.variables, graph.groups, graph.weights, graph.wiring_cache, dense=True)
        return constraints.prune(dense, self.asked.variables)

    @property
    def schedule(self) -> Schedule:
        """An order for updating the variables, with the ranges of it that can run side by side."""
        key = "schedule in solve" if self._minimising else "schedule"
        if key not in self.graph.wiring_cache:
            self.graph.wiring_cache[key] = plan_schedule(self.packed, self._minimising)
        return self.graph.wiring_cache[key]

    def sweep(self, visit: Callable[[Ints], Outcome]) -> list[Outcome]:
        """Call ``visit`` on each block of the schedule's variables, in threads where safe. Lists what it returns.

        Args:
            visit: Takes an array of variable indices.
        """
        order, phases = self.schedule
        return [outcome for phase in phases for outcome in in_threads(visit, [order[a:b] for a, b in phase])]

    @property
    def cheapest_states(self) -> Ints:
        """The flat labelling in which each variable has its state of least unary cost."""
        costs = self.graph.variables.by_state(self.packed.unary, np.inf)
        return np.concatenate(in_spans(lambda part: costs[part].argmin(axis=1).astype(np.int32), len(costs), 1 << 15))

    @property
    def start(self) -> Ints:
        """A flat labelling to start from and to change at will.

        It is the best so far; or else the user's, or each variable's cheapest state, moved as far as the
        hard constraints demand.
        """
        if self.labels is None:
            self.find_allowed()
        assert self.labels is not None
        return self.labels.copy()

    def find_allowed(self, *, briefly: bool = False) -> None:
        """Search for a labelling that breaks no hard constraint, unless one is known, and offer it.

        Args:
            briefly: Give up after a short search.

        Raises:
            ImpossibleError: If there is proved to be none.
        """
        if self.energy < math.inf:
            return
        wanted = self.init if self.labels is None else self.labels
        self._progress.searched = True
        self.offer(self.feasible_near(self.cheapest_states if wanted is None else wanted, briefly=briefly))

    def feasible_near(self, wanted: Ints, *, briefly: bool = False) -> Ints:
        """Search for a labelling that breaks no hard constraint.

        Args:
            wanted: ``(n_variables,)`` labels to stay close to.
            briefly: Give up after a short search.

        Returns:
            Flat labels, which still break a constraint if the search failed.
        """
        work = backtracking.BRIEF_SEARCH if briefly else backtracking.FULL_SEARCH
        start = complete(self.graph, wanted.astype(np.int32))
        if self._progress.search is None or self._progress.search.packed is not self.packed:
            self._progress.search = backtracking.Search(self.packed)
        return complete(self.graph, self._progress.search.near(start, work, lambda: self.out_of_time))

    @property
    def seconds(self) -> float:
        """The time since the call began."""
        return time.perf_counter() - self._began

    @property
    def seconds_left(self) -> float:
        """The time until the limit; infinite without one."""
        return math.inf if self.time_limit is None else max(self.time_limit - self.seconds, 0.0)

    @property
    def out_of_time(self) -> bool:
        """Whether the solver must stop now."""
        if self.seconds_left == 0:
            self._progress.stopped = True
        return self.stopped

    @property
    def proved(self) -> bool:
        """Whether the bound has met the energy, up to rounding."""
        return self.energy < math.inf and self.energy - self.lower_bound <= 1e-12 * abs(self.energy)

    def iterations(self, limit: int | None = None) -> Iterator[int]:
        """Count from 0 to ``limit``, keeping the history, calling the callback and minding the clock.

        Args:
            limit: The most iterations, or None for no limit.
        """
        iteration = 0
        while iteration != limit:
            self.end_iteration()
            if self.history and self.out_of_time:  # the very first always runs, so there is an answer
                return
            self.begin_iteration()
            yield iteration
            iteration += 1

    def begin_iteration(self) -> None:
        """Start an iteration whatever the clock says."""
        self.end_iteration()
        self._progress.in_iteration = True
        if self._stage_name is not None and self._stage_name not in self.used:
            self.used.append(self._stage_name)

    def end_iteration(self) -> None:
        """Record the iteration in progress, if there is one."""
        if not self._progress.in_iteration:
            return
        self._progress.in_iteration = False
        energy, bound = (self.energy, self.lower_bound) if self._reports_energy else (math.inf, -math.inf)
        step = Step(len(self.history) + 1, self.seconds, energy, min(bound, energy))
        self.history.append(step)
        if self._callback is not None and asks_to_stop(self._callback(step)):
            self._progress.stopped = True

    def offer(self, labels: ArrayLike) -> float:
        """Keep a copy of a labelling if it is the best so far.

        Args:
            labels: State indices, flat or in the graph's shape.

        Returns:
            Their energy.
        """
        flat = complete(self.graph, self.graph.variables.labels(labels))
        energy = self.graph.packed.energy(flat)
        if energy < self.energy or self.labels is None:
            self._progress.labels, self._progress.energy = flat, energy
        return energy

    def shown_rows(self, rows: Floats) -> Floats:
        """Values by state for the graph as it was given: without hidden variables, and in its shape.

        Args:
            rows: ``(n_variables, K)``.
        """
        return rows[: self.asked.n_variables, : self.asked.variables.most_states].reshape(*self.asked.shape, -1)

    def _with_hidden(self, labels: Ints) -> Ints:
        return complete(self.graph, np.pad(labels, (0, self.graph.n_variables - len(labels))))

    def less_rounding(self, value: float) -> float:
        """The lower bound ``value``, less its rounding error where huge finite costs make that matter.

        Args:
            value: The bound.
        """
        return value - self._rounding if self._rounding > 1e-9 * max(abs(value), 1) else value

    @functools.cached_property
    def _rounding(self) -> float:
        unary, values, weight = (
            max(part.max(initial=0, where=part < np.inf), -part.min(initial=0))
            for part in (self.packed.unary, self.packed.values, self.packed.weight)
        )
        return float(1e-16 * max(unary, values * weight) * math.sqrt(len(self.packed.scope)))

    def bound(self, value: float) -> None:
        """State that no labelling has an energy below ``value``.

        Args:
            value: The bound.
        """
        self._progress.lower_bound = max(self.lower_bound, value)


def asks_to_stop(answer: object) -> bool:
    """Whether a callback returned True. Not any true value counts: `file.write` returns a number."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def as_labelling(init: Labelling | Solution) -> Labelling:
    """A solution goes by name where it has names."""
    if not isinstance(init, Solution):
        return init
    return init.labels if init.variables.names is None else init.assignment


def check_possible(run: Run, probabilities: Floats) -> None:
    """Raise on impossible evidence where that is cheap to prove. Messages alone can miss it."""
    if constraints.has_hard_factors(run.packed):
        run.offer(probabilities.argmax(axis=1))
        run.find_allowed(briefly=True)
