"""How ``auto`` minimises a large model: each turn goes to the method whose last turn gained most for its work.

Work is counted in sweeps, the cost of visiting every variable once as ICM does. It is estimated from the
model's size and never from the clock, so that a run without a time limit is repeatable.
"""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import kernel
from graphmodels.inference.auto.neighbourhoods import Neighbourhoods
from graphmodels.inference.cuts.moves import Expansion
from graphmodels.inference.local.annealing import Annealing
from graphmodels.inference.local.icm import polish
from graphmodels.inference.local.single_site import sweep_size
from graphmodels.inference.messages.passing import MessagePassing
from graphmodels.inference.messages.trws import TRWS
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed, entry, n_states, weigh

# Without a time limit, the budget is this much work (see `sweep_size`), within a range of sweeps.
_BUDGET, _FEWEST_SWEEPS, _MOST_SWEEPS = 400_000_000, 400, 1600
# The gap to the bound that is left open grows with the cost of a sweep, up to a share of the excess energy.
_GAP_PER_SIZE, _WIDEST_GAP = 5e-9, 0.01
_PROMISING_GAP = 0.15
_NEGLIGIBLE_GAIN = 1e-4  # as a share of the excess energy
_OUTLIER = 100  # times the median cost paid
_MERGE_CLIQUE = 2.0**6
_MERGE_SWEEPS = 25
_FIRST_TURN, _LONGEST_TURN = 0.1, 0.85  # as shares of the time left
_FEWEST_ANNEALING_SWEEPS, _MOST_ANNEALING_SWEEPS = 20.0, 1e6


@dataclass
class _Method:
    take_turn: Callable[[float], float]  # given the sweeps that it may use, returns those that it used
    sweeps: float  # the length of its next turn
    growth: float = 1.0  # of that length, from turn to turn
    rate: float = math.inf  # the energy that its last turn gained, per sweep
    seconds_per_sweep: float = 0.0


class Portfolio:
    """The methods that apply to one run's model, and how each has fared."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.trws_messages = MessagePassing(run, divided=True)
        self.bp_messages: MessagePassing | None = None
        self.message_sweeps = _sweeps_per_message_pass(run)
        self.seconds_per_sweep = 0.0  # matters only under a time limit
        self.annealing_leads = False  # whether its last labelling, on its own, beat all before it

    @functools.cached_property
    def parts(self) -> Neighbourhoods:
        """Large-neighbourhood search, which also fuses labellings."""
        return Neighbourhoods(self.run)

    def minimise(self) -> bool:
        """Returns whether the gap closed or every method stalled, before the work or the time ran out."""
        run = self.run
        began, steps = run.seconds, len(run.history)
        if _is_attractive(run.packed) or self._is_trws_promising():
            TRWS(max_iter=60, tol=0.01).resume(run.stage("trws"), self.trws_messages)
        self.seconds_per_sweep = (run.seconds - began) / (len(run.history) - steps + 1) / self.message_sweeps
        if not run.proved:
            polish(run, run.start)
        if run.proved or run.out_of_time:
            return run.proved
        if run.time_limit is None:
            return self._spend_budget()
        return self._spend_time()

    def _is_trws_promising(self) -> bool:
        """Try it briefly. On a frustrated model the gap stays wide, and other methods find better labels."""
        TRWS(max_iter=2).resume(self.run.stage("trws"), self.trws_messages)
        return not (self.run.proved or self.run.out_of_time) and self._is_gap_within(_PROMISING_GAP)

    def _is_gap_within(self, share: float) -> bool:
        """Whether the gap to the bound is at most that share of the excess energy."""
        energy = self.run.energy
        return energy < math.inf and energy - self.run.lower_bound <= share * self._excess_energy()

    def _excess_energy(self) -> float:
        """What the best labelling pays above each factor's least cost, whatever constants the costs hold.

        Outliers are capped, or one broken soft constraint would make all other costs look negligible.
        """
        packed = self.run.packed
        excesses = np.empty(packed.n_variables + len(packed.weight))
        _fill_excess_costs(packed, self.run.start, excesses)
        paid = excesses[(excesses > 0) & (excesses < np.inf)]
        return float(np.minimum(paid, _OUTLIER * np.median(paid)).sum()) if len(paid) else 0.0

    def _spend_budget(self) -> bool:
        run, size = self.run, sweep_size(self.run)
        budget = float(np.clip(_BUDGET / size, _FEWEST_SWEEPS, _MOST_SWEEPS))
        tolerance = min(_GAP_PER_SIZE * size, _WIDEST_GAP)
        methods = None
        while not (run.proved or self._is_gap_within(tolerance)):
            methods = methods or self._methods()
            method = max(methods, key=lambda method: method.rate)
            if run.out_of_time or (budget <= 0 and method.rate < math.inf):  # each method gets its first turn
                return False
            if method.rate == 0:
                return True
            negligible = _NEGLIGIBLE_GAIN * max(self._excess_energy() - (run.energy - run.lower_bound), 0.0)
            budget -= self._give_turn(method, budget if method.rate < math.inf else math.inf, negligible)
        return not run.stopped

    def _spend_time(self) -> bool:
        """Turns are cut to fit the time left, as annealing is of no use until it has cooled."""
        run, methods = self.run, self._methods()
        while not (run.proved or run.out_of_time):
            if not any(method.rate for method in methods):
                for method in methods:
                    method.rate = math.inf
            method = max(methods, key=lambda method: method.rate)
            share = _LONGEST_TURN if method.seconds_per_sweep else _FIRST_TURN
            affordable = share * run.seconds_left / (method.seconds_per_sweep or self.seconds_per_sweep)
            self._give_turn(method, affordable, negligible=0.0)
            if self.annealing_leads:
                self._cool_slowly()
        return run.proved

    def _cool_slowly(self) -> None:
        """One long schedule ends far lower than many short ones. Shorter ones come first, to time a sweep."""
        run, sweeps = self.run, _FEWEST_ANNEALING_SWEEPS
        self.annealing_leads = False
        for share in (_FIRST_TURN, _LONGEST_TURN, 0):
            labels, began = run.start, time.perf_counter()
            Annealing(math.ceil(sweeps)).anneal(run.stage("annealing"), labels)
            sweeps = min(sweeps * share * run.seconds_left / (time.perf_counter() - began), _MOST_ANNEALING_SWEEPS)
            if run.proved or run.out_of_time or sweeps < _FEWEST_ANNEALING_SWEEPS:
                break
        self._merge(labels)

    def _give_turn(self, method: _Method, most_sweeps: float, negligible: float) -> float:
        """Run a method, note its rate, and return the work that it did."""
        before, began = self.run.energy, time.perf_counter()
        work = method.take_turn(max(min(method.sweeps, most_sweeps), 1))
        gain = before - self.run.energy if self.run.energy < before else 0.0
        method.rate = min(gain / work, 1e300) if gain > negligible else 0.0
        method.seconds_per_sweep = (time.perf_counter() - began) / work
        method.sweeps = min(method.sweeps * method.growth, 1e5)
        return work

    def _methods(self) -> list[_Method]:
        """In the order of their first turns."""
        methods = [
            _Method(self._propagate, sweeps=30 * self.message_sweeps, growth=1.5),
            _Method(self._anneal, sweeps=60, growth=3),
            _Method(self._tighten, sweeps=40 * self.message_sweeps, growth=2),
            _Method(self._solve_parts, sweeps=100),
        ]
        if self.run.packed.is_pairwise:
            methods.insert(0 if _is_attractive(self.run.packed) else 2, _Method(self._expand, sweeps=1))
        return methods

    def _expand(self, _: float) -> float:
        Expansion(max_iter=1).minimise(self.run.stage("expansion"))
        return 60 if _is_attractive(self.run.packed) else 150

    def _anneal(self, sweeps: float) -> float:
        labels, before = self.run.start, self.run.energy
        Annealing(math.ceil(sweeps)).anneal(self.run.stage("annealing"), labels)
        self.annealing_leads = self.run.energy < before
        return sweeps + self._merge(labels)

    def _tighten(self, sweeps: float) -> float:
        """Continue TRW-S from its last messages."""
        iterations = math.ceil(sweeps / self.message_sweeps)
        TRWS(iterations, tol=0).resume(self.run.stage("trws"), self.trws_messages)
        return sweeps + self._merge(self.trws_messages.decode())

    def _propagate(self, sweeps: float) -> float:
        """Continue damped max-product BP from its last messages."""
        run = self.run.stage("lbp")
        passing = self.bp_messages = self.bp_messages or MessagePassing(run, damping=0.5)
        work = self.message_sweeps
        for _ in run.iterations(math.ceil(sweeps / self.message_sweeps)):
            work += self.message_sweeps
            if passing.iterate() < 1e-6:
                break
        return work + self._merge(passing.decode())

    def _solve_parts(self, sweeps: float) -> float:
        run, labels = self.run.stage("exact parts"), self.run.start
        sweeps_per_part = 5 + 40 * self.parts.window / len(labels)
        n_parts = math.ceil(sweeps / sweeps_per_part)
        for _ in run.iterations(n_parts):
            self.parts.improve(labels, 2.0**8)
            run.offer(labels)
        return n_parts * sweeps_per_part

    def _merge(self, proposal: Ints) -> float:
        """Keep what is better in a proposal, region by region. Returns the work done."""
        run = self.run
        other = run.start
        polish(run, proposal)
        if run.proved or run.out_of_time or run.seconds_left < _MERGE_SWEEPS * self.seconds_per_sweep:
            return 0
        best = run.start
        self.parts.fuse(best, other if np.array_equal(best, proposal) else proposal, _MERGE_CLIQUE)
        polish(run, best)
        return _MERGE_SWEEPS


def _is_attractive(packed: Packed) -> bool:
    """Whether all factors are distances that reward agreement, for which cuts are at their best."""
    return bool((packed.reach >= 0).all() and (packed.weight >= 0).all())


def _sweeps_per_message_pass(run: Run) -> float:
    if not run.packed.is_pairwise:
        return 6.0
    return 1.0 if _is_attractive(run.packed) else 1.5 + run.graph.variables.most_states / 8


@kernel
def _fill_excess_costs(packed: Packed, labels: Ints, excesses: Floats) -> None:
    """How much more than its least each variable, and then each factor, costs under a labelling."""
    n = len(labels)
    for variable in range(n):
        least = np.inf
        for at in range(packed.first_state[variable], packed.first_state[variable + 1]):
            least = min(least, packed.unary[at])
        excesses[variable] = packed.unary[packed.first_state[variable] + labels[variable]] - least
    for factor in range(len(packed.weight)):
        first, leading, weight = packed.offset[factor], packed.first_end[factor], packed.weight[factor]
        if packed.reach[factor] >= 0:
            least = min(0.0, weight * packed.values[first + packed.reach[factor] + 1])
        else:
            least = np.inf
            for at in range(first, first + packed.stride[leading] * n_states(packed, packed.scope[leading])):
                least = min(least, weigh(packed.values[at], weight))
        excesses[n + factor] = weigh(packed.values[entry(packed, factor, labels)], weight) - least
