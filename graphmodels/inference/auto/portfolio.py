"""How ``auto`` minimises: each turn goes to the method whose last turn gained most for its work.

Work is counted in sweeps, the cost of visiting every variable once as ICM does. Without a time limit it is
estimated from the model's size and never from the clock, so that the run is repeatable.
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
from graphmodels.inference.auto.proposals import merge_fresh_proposal
from graphmodels.inference.cuts.moves import Expansion
from graphmodels.inference.local.annealing import Annealing
from graphmodels.inference.local.icm import polish
from graphmodels.inference.local.single_site import descend, sweep_size
from graphmodels.inference.messages.passing import MessagePassing
from graphmodels.inference.messages.trws import TRWS
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed, entry, n_states, weigh

# Without a time limit, the budget is this much work (see `sweep_size`), within a range of sweeps.
_BUDGET, _FEWEST_SWEEPS, _MOST_SWEEPS = 400_000_000, 400, 1600
_SPARE_SWEEPS, _MOST_PROPOSALS = 5000, 5  # where the budget has that much more, it goes to fresh proposals
# The gap to the bound that is left open grows with the cost of a sweep, up to a share of the excess energy.
_GAP_PER_SIZE, _WIDEST_GAP = 5e-9, 0.01
_PROMISING_GAP = 0.15
_NEGLIGIBLE_GAIN = 1e-4  # as a share of the excess energy
_OUTLIER = 100  # times the median cost paid
_FEWEST_MESSAGE_PASSES = 25  # that are of any use
_MERGE_CLIQUE = 2.0**6
_MERGE_SWEEPS, _SWEEPS_PER_CUT_ROUND, _SWEEPS_PER_QPBO_ROUND = 25, 60, 150
_PROPOSALS_HEAD_START = 6  # wins: once all has stalled, fresh proposals are the likeliest to help
# As shares of the time left:
_OPENING, _SECOND_OPENING, _FIRST_TURN = 0.08, 0.25, 0.04
_TRIAL_COOLINGS, _LONG_COOLING = (0.01, 0.06), 0.93
_LONGEST_COOLING = 20_000  # sweeps: past that, merging several labellings gains more


@dataclass
class _Method:
    take_turn: Callable[[float], float]  # given the sweeps that it may use, returns those that it used
    sweeps: float  # the length of its next turn
    growth: float = 1.0  # of that length, from turn to turn
    rate: float = math.inf  # the energy that its last turn gained, per sweep or second; infinite until it has had one
    seconds_per_sweep: float = 0.0
    seconds: float = 0.0  # in all
    wins: int = 0


class Portfolio:
    """The methods that apply to one run's model, and how each has fared."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.bp_messages: MessagePassing | None = None
        self.message_sweeps = _sweeps_per_message_pass(run)
        self.seconds_per_sweep = 0.0  # matters only under a time limit
        self.has_work_to_spare = sweep_size(run) * (_MOST_SWEEPS + _SPARE_SWEEPS) < _BUDGET
        self.n_proposals, self.has_expanded = 0, False
        self.annealed_energy = -math.inf  # the best after annealing last beat all else on its own

    @functools.cached_property
    def parts(self) -> Neighbourhoods:
        """Large-neighbourhood search, which also fuses labellings."""
        return Neighbourhoods(self.run)

    @functools.cached_property
    def trws_messages(self) -> MessagePassing:
        """Kept from turn to turn."""
        return MessagePassing(self.run, divided=True)

    def minimise(self) -> bool:
        """Returns whether the gap closed or every method stalled, before the work or the time ran out."""
        run = self.run
        if run.time_limit is not None:
            self.seconds_per_sweep = _time_a_sweep(run)
        if _is_attractive(run.packed) or (self._has_time_for_messages() and self._is_trws_promising()):
            trws = TRWS(tol=0.002) if self.has_work_to_spare else TRWS(max_iter=60, tol=0.01)
            trws.resume(run.stage("trws"), self.trws_messages)
        if not run.proved:
            if not run.used:
                run.stage("icm").begin_iteration()
            polish(run, run.start)
        if run.proved or run.out_of_time:
            return run.proved
        if run.time_limit is None:
            return self._spend_budget()
        return self._spend_time()

    def _has_time_for_messages(self) -> bool:
        seconds = _FEWEST_MESSAGE_PASSES * self.message_sweeps * self.seconds_per_sweep
        return self.run.time_limit is None or seconds < self.run.time_limit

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
            if run.out_of_time:
                return False
            if method.rate == 0 or (budget <= 0 and method.rate < math.inf):  # each method gets its first turn
                return self._propose_until_idle() if self.has_work_to_spare else method.rate == 0
            budget -= self._give_turn(method, budget if method.rate < math.inf else math.inf, self._negligible_gain())
        return not run.stopped

    def _negligible_gain(self) -> float:
        return _NEGLIGIBLE_GAIN * max(self._excess_energy() - (self.run.energy - self.run.lower_bound), 0.0)

    def _propose_until_idle(self) -> bool:
        """Returns whether a proposal from BP and one from annealing failed, one after the other."""
        run, failures, method = self.run, 0, _Method(self._propose, sweeps=1)
        while failures < 2 and self.n_proposals < _MOST_PROPOSALS and not (run.proved or run.out_of_time):
            self._give_turn(method, 1, self._negligible_gain())
            was_fresh = self.n_proposals > 1  # the first turn only improves the best so far
            failures = failures + 1 if was_fresh and not method.rate else 0
        return run.proved or (failures == 2 and not run.stopped)

    def _spend_time(self) -> bool:
        run, methods = self.run, [*self._methods(), _Method(self._propose, sweeps=1, wins=_PROPOSALS_HEAD_START)]
        self._take_turns(methods, _OPENING)
        if self._is_slow_cooling_promising(methods):
            self._merge(self._cool(_LONG_COOLING)[1])
        self._take_turns(methods, 1)
        return run.proved

    def _take_turns(self, methods: list[_Method], share: float) -> None:
        """For a share of the time left. Once all methods have stalled, they divide it by their wins."""
        run = self.run
        reserve = (1 - share) * run.seconds_left
        while not (run.proved or run.out_of_time) and run.seconds_left > reserve:
            method = max(methods, key=lambda method: (method.rate, -method.seconds / (1 + method.wins)))
            seconds = (share / 2 if method.seconds_per_sweep else _FIRST_TURN) * run.seconds_left
            self._give_turn(method, seconds / (method.seconds_per_sweep or self.seconds_per_sweep), negligible=0.0)

    def _is_slow_cooling_promising(self, methods: list[_Method]) -> bool:
        """One long schedule ends far lower than many short ones. Two trials show whether it would beat the best."""
        best = self.run.energy
        if best == self.annealed_energy:
            return True
        short, longer = (self._cool(share)[0] for share in _TRIAL_COOLINGS)
        expected = longer - max(short - longer, 0) / 2
        if expected < best < longer:  # too close to call, so the others get longer
            self._take_turns(methods, _SECOND_OPENING)
            best = self.run.energy
        return expected < best

    def _cool(self, share: float) -> tuple[float, Ints]:
        run, labels = self.run.stage("annealing"), self.run.start
        if run.proved or run.out_of_time:
            return run.energy, labels
        seconds = share * min(run.seconds_left, _LONGEST_COOLING * self.seconds_per_sweep)
        return Annealing().anneal(run, labels, seconds=seconds), labels

    def _give_turn(self, method: _Method, most_sweeps: float, negligible: float) -> float:
        """Run a method, note its rate, and return the work that it did."""
        before, began = self.run.energy, time.perf_counter()
        work = method.take_turn(max(min(method.sweeps, most_sweeps), 1))
        seconds = time.perf_counter() - began
        gain = before - self.run.energy if self.run.energy < before else 0.0
        effort = work if self.run.time_limit is None else seconds
        method.rate = min(gain / effort, 1e300) if gain > negligible else 0.0
        method.seconds_per_sweep, method.seconds = seconds / work, method.seconds + seconds
        method.wins += method.rate > 0
        method.sweeps = min(method.sweeps * method.growth, 1e5)
        return work

    def _methods(self) -> list[_Method]:
        """In the order of their first turns."""
        methods = [_Method(self._anneal, sweeps=60, growth=3), _Method(self._solve_parts, sweeps=100)]
        if self._has_time_for_messages():
            methods.insert(0, _Method(self._propagate, sweeps=30 * self.message_sweeps, growth=1.5))
            methods.insert(2, _Method(self._tighten, sweeps=40 * self.message_sweeps, growth=2))
        if (packed := self.run.packed).n_pairs:
            rewards_agreement = (packed.reach >= 0).any() and (packed.weight[packed.reach >= 0] >= 0).all()
            methods.insert(0 if rewards_agreement else 2, _Method(self._expand, sweeps=1))
        return methods

    def _expand(self, _: float) -> float:
        """The first turn starts afresh, as the best labels so far may be in a worse basin."""
        run = self.run.stage("expansion")
        work = _SWEEPS_PER_CUT_ROUND if _is_attractive(run.packed) else _SWEEPS_PER_QPBO_ROUND
        if self.has_expanded or not _is_attractive(run.packed):
            Expansion(max_iter=1).minimise(run)
            return work
        self.has_expanded, labels = True, run.feasible_near(run.cheapest_states, briefly=True)
        Expansion(max_iter=3).descend(run, labels)
        return 3 * work + self._merge(labels)

    def _anneal(self, sweeps: float) -> float:
        labels, before = self.run.start, self.run.energy
        found = Annealing(math.ceil(sweeps)).anneal(self.run.stage("annealing"), labels)
        work = sweeps + self._merge(labels)
        if found < before:
            self.annealed_energy = self.run.energy
        return work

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
        sweeps_per_part = 5 + 40 * min(self.parts.window / len(labels), 1)
        n_parts = math.ceil(sweeps / sweeps_per_part)
        for _ in run.iterations(n_parts):
            self.parts.improve(labels, 2.0**8)
            run.offer(labels)
        return n_parts * sweeps_per_part

    def _propose(self, _: float) -> float:
        self.n_proposals += 1
        return merge_fresh_proposal(self.run, self.parts, self.n_proposals - 1)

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


def _time_a_sweep(run: Run) -> float:
    labels = run.cheapest_states
    for _ in range(2):  # the first also plans the order and loads the kernel
        began = time.perf_counter()
        descend(run, labels, np.ones(len(labels), bool))
    return time.perf_counter() - began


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
