"""Sequential message passing: the engine under loopy BP and TRW-S.

A pass visits the variables in order. Each sums its incoming messages to a belief and sends
``share * belief - incoming`` through the factors that lie ahead. BP has a share of 1; TRW-S divides the
belief among those factors. What normalising takes off the messages adds up to TRW-S's lower bound, and
with soft minima to the Bethe free energy.
"""

import math
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.compiled import in_threads, inline, int64, kernel, lanes, subroutine, uint32, uint64
from graphmodels.compiled.lanes import HUGE, WIDTH
from graphmodels.inference.common.factor_kernels import add_along, add_given, cheapest, fill_table, reduce_onto
from graphmodels.inference.messages import pair_messages
from graphmodels.inference.messages.layout import HIGHER, POTTS, TABLE, WINDOW, Routes, plan_routes
from graphmodels.inference.run import Run
from graphmodels.model.packed import Packed, n_states

_CERTAIN = 25.0  # a state that costs this much more than the best has a probability near 1e-11
_AS_GOOD_AS_HARD = 1e6  # a cost


class _State(NamedTuple):
    messages: Floats
    memory: Floats  # backward, then forward messages, if damping or factor marginals need both; or empty
    beliefs: Floats  # from the last backward pass, less their minimum; empty for TRW-S
    soft: bool
    divided: bool
    certain: float  # a belief's cost may rise past this without counting as a change
    normalisers: Floats  # each variable's part of the normaliser; empty unless soft


class _Scratch(NamedTuple):
    belief: Floats
    cavity: Floats
    table: Floats
    reduced: Floats


class MessagePassing:
    """Messages over one graph. Between calls, a forward pass has just ended."""

    def __init__(
        self,
        run: Run,
        *,
        soft: bool = False,
        divided: bool = False,
        damping: float = 0.0,
        start: Ints | None = None,
        keeps_both: bool = False,
    ) -> None:
        """Messages begin uniform, or as they would be if each variable were all but known to be at ``start``."""
        self.run, self.packed, self.damping = run, run.packed, float(damping)
        self.routes, self.phases, size = plan_routes(self.packed, run.schedule, soft)
        memory = lanes.aligned(2 * size if damping or run.wants_factors or keeps_both else 0)
        beliefs = lanes.aligned(0 if divided else len(self.routes.unary))
        # Around loops of hard constraints, beliefs grow without end. Elsewhere they are bounded.
        certain = _CERTAIN if not divided and _largest_coupling(self.packed) >= _AS_GOOD_AS_HARD else HUGE
        normalisers = np.zeros(self.packed.n_variables if soft else 0)
        self.state = _State(lanes.aligned(size), memory, beliefs, soft, divided, certain, normalisers)
        width = lanes.padded(run.graph.variables.most_states)
        table_size = 1 if self.packed.is_pairwise else self.packed.largest_table
        self._scratch = {
            block: _Scratch(
                lanes.aligned(width), pair_messages.cavity_space(width), np.empty(table_size), np.empty(width)
            )
            for phase in self.phases
            for block in phase
        }
        self.normaliser = -math.inf
        if start is None:
            self._pass(forward=True)
        else:
            self._lean_towards(start)

    @property
    def is_forest(self) -> bool:
        """Whether the graph has no cycle, so that one iteration is exact."""
        return self.routes.n_peeled == self.packed.n_variables

    def iterate(self) -> float:
        """Pass backward, then forward. Sets ``normaliser``, and returns the largest change of a belief."""
        totals, changes = zip(*self._pass(forward=False))
        self._pass(forward=True)
        self.normaliser = self.packed.constant + sum(totals)
        return max(changes)

    def decode(self) -> Ints:
        """Fix the variables one by one, last first, each given those already fixed. That settles ties."""
        labels = np.zeros(self.packed.n_variables, np.int32)

        def visit(block: tuple[int, int]) -> None:
            _decode(self.packed, self.routes, self.state.messages, *block, self._scratch[block], labels)

        for phase in reversed(self.phases):
            in_threads(visit, phase)
        return labels

    def belief_costs(self) -> Floats:
        """``(n, K)`` beliefs as costs, with a minimum of 0 in each row."""
        return self._rows(self.state.beliefs, self.routes.first_lane[:-1], self.packed.cardinalities)

    def take_over(self, earlier: "MessagePassing") -> None:
        """Go on from the messages over another graph with the same wiring. What was forbidden there may not be here."""
        wirings = [(each.packed.first_end, each.packed.scope, each.packed.first_state) for each in (self, earlier)]
        if not all(map(np.array_equal, *wirings)):
            raise ValueError("A warm start needs a graph with the same variables, joined by the same factors.")
        for own, theirs in zip(self.state[:2], earlier.state[:2]):
            own[:] = np.where(theirs < _AS_GOOD_AS_HARD, theirs, np.where(own < _AS_GOOD_AS_HARD, _CERTAIN, own))

    def cavities(self) -> Floats:
        """``(ends, K)``: each variable's belief without the message from one factor."""
        return self.belief_costs()[self.packed.scope] - np.minimum(self.incoming(), HUGE)

    def incoming(self) -> Floats:
        """``(ends, K)``: the message from each factor to each of its variables."""
        routes, scope = self.routes, self.packed.scope
        owned = np.empty(len(scope), bool)
        owned[routes.end] = np.arange(len(scope)) < routes.split[scope[routes.end]]
        at = WIDTH * routes.end_slot.astype(np.int64) + owned * len(self.state.messages)
        return self._rows(self.state.memory, at, self.packed.cardinalities[scope])

    def _lean_towards(self, labels: Ints) -> None:
        unary = self.routes.unary
        original, chosen = unary.copy(), self.routes.first_lane[:-1] + labels
        unary += _CERTAIN + min(2 * np.abs(unary).max(initial=0, where=unary < np.inf), _AS_GOOD_AS_HARD)
        unary[chosen] = original[chosen]
        self._pass(forward=True)
        self.iterate()
        unary[:] = original

    def _rows(self, flat: Floats, first: Ints, counts: Ints) -> Floats:
        states = np.arange(self.run.graph.variables.most_states)
        if flat is self.state.beliefs and self.run.graph.variables.uniform:
            return flat.reshape(len(first), -1)[:, : len(states)]
        return np.where(states < counts[:, None], flat.take(first[:, None] + states, mode="clip"), np.inf)

    def _pass(self, forward: bool) -> list[tuple[float, float]]:
        def visit(block: tuple[int, int]) -> tuple[float, float]:
            damping = self.damping if block[0] >= self.routes.n_peeled else 0.0
            return _sweep(self.packed, self.routes, self.state, *block, forward, damping, self._scratch[block])

        return [outcome for phase in self.phases[:: 1 if forward else -1] for outcome in in_threads(visit, phase)]


def _largest_coupling(packed: Packed) -> float:
    largest = float(packed.values.max())
    return largest if largest == math.inf else largest * float(packed.weight.max(initial=0))


def is_decoding_turn(iteration: int) -> bool:
    """Decoding costs about as much as a pass, so it is done often at first and then ever more rarely."""
    return (iteration + 1) % (1 if iteration < 4 else 4 if iteration < 40 else 10) == 0


@kernel
def _sweep(
    packed: Packed,
    routes: Routes,
    state: _State,
    begin: int,
    stop: int,
    forward: bool,
    damping: float,
    scratch: _Scratch,
) -> tuple[float, float]:
    messages, belief, cavity, margin = state.messages, scratch.belief, scratch.cavity, len(scratch.belief)
    total, change = 0.0, lanes.full(0.0)
    for step in range(begin, stop):
        variable = uint32(routes.order[uint64(step if forward else begin + stop - 1 - step)])
        at = routes.first_lane[variable]
        width = routes.first_lane[variable + uint32(1)] - at
        low, split = uint32(packed.first_link[variable]), uint32(routes.split[variable])
        high = uint32(packed.first_link[variable + uint32(1)])
        if forward and packed.n_pairs < len(packed.weight):
            for link in range(low, split):
                if routes.kind[link] == HIGHER:
                    _through_factor(packed, routes, state, link, forward, damping, scratch)

        smallest = lanes.full(np.inf)
        for k in range(0, width, WIDTH):
            summed = lanes.load(routes.unary, at + k)
            for link in range(low, high):
                summed = summed + lanes.load(messages, WIDTH * routes.slot[link] + k)
            lanes.store(belief, k, summed)
            smallest = lanes.minimum(smallest, summed)

        first, last = (split, high) if forward else (low, split)
        share = 1.0
        if state.divided and high > low and not (forward and begin < routes.n_peeled):
            share = 1 / max(split - low, high - split)
        total_before = total
        if not forward:
            least = lanes.lowest(smallest)
            total += (1 - share * (last - first)) * least
            for k in range(0, width if len(state.beliefs) else 0, WIDTH):
                new, old = lanes.load(belief, k) - least, lanes.load(state.beliefs, at + k)
                fall = lanes.minimum(old, HUGE) - lanes.minimum(new, HUGE)
                rise = lanes.minimum(new, state.certain) - lanes.minimum(old, state.certain)
                change = lanes.minimum(change, lanes.minimum(0.0 - fall, 0.0 - rise))
                lanes.store(state.beliefs, at + k, new)

        for link in range(first, last):
            slot, kind, ceiling = WIDTH * routes.slot[link], routes.kind[link], routes.ceiling[link]
            smallest = lanes.full(np.inf)
            for k in range(0, width, WIDTH):
                costs = lanes.load(belief, k) * share - lanes.minimum(lanes.load(messages, slot + k), HUGE)
                lanes.store(cavity, margin + k, costs)
                smallest = lanes.minimum(smallest, costs)
            least, sent = lanes.lowest(smallest), width
            total += least
            if kind == POTTS and state.soft:
                pair_messages.soft_potts(cavity, margin, least, width, ceiling, messages, slot)
            elif kind == POTTS:
                pair_messages.potts(cavity, margin, least, width, ceiling, messages, slot)
            elif kind == TABLE:
                factor, end = routes.factor[link], routes.end[link]
                sent = pair_messages.table(packed, factor, end, cavity, margin, least, state.soft, messages, slot)
            elif kind == HIGHER:
                pair_messages.potts(cavity, margin, least, width, np.inf, messages, slot)
                if not forward:
                    total += _through_factor(packed, routes, state, link, forward, damping, scratch)
                continue
            elif state.soft:
                pair_messages.soft_window(
                    packed, routes.factor[link], cavity, margin, least, width, ceiling, messages, slot
                )
            elif kind < WINDOW:
                pair_messages.near(packed, routes.factor[link], cavity, margin, least, width, ceiling, messages, slot)
            else:
                pair_messages.window(packed, routes.factor[link], cavity, margin, least, width, messages, slot)
            if len(state.memory):
                _remember(state, slot, sent, forward, damping)
        if state.soft and not forward:
            state.normalisers[variable] = total - total_before
    return total, -lanes.lowest(change)


@inline
def _remember(state: _State, slot: int, count: int, forward: bool, damping: float) -> None:
    kept = slot + forward * len(state.messages)
    for k in range(0, count, WIDTH):
        old = lanes.minimum(lanes.load(state.memory, kept + k), HUGE)
        mixed = lanes.load(state.messages, slot + k) * (1 - damping) + old * damping
        lanes.store(state.messages, slot + k, mixed)
        lanes.store(state.memory, kept + k, mixed)


@subroutine
def _through_factor(
    packed: Packed, routes: Routes, state: _State, link: int, forward: bool, damping: float, scratch: _Scratch
) -> float:
    """Turn a higher-order factor's incoming messages into one for its owner, or one for each other end."""
    factor, owner = int64(routes.factor[link]), routes.end[link]
    first, last = int64(packed.first_end[factor]), int64(packed.first_end[factor + 1])
    messages, reduced = state.messages, scratch.reduced
    size = fill_table(packed, factor, scratch.table)
    for end in range(first, last):
        if end != owner or not forward:
            add_along(packed, end, scratch.table, size, messages, WIDTH * routes.end_slot[end])
    share, least = 1 / (last - first - 1) if state.divided and not forward else 1.0, 0.0
    for end in range(first, last):
        if (end == owner) == forward:
            count, slot = n_states(packed, packed.scope[end]), WIDTH * routes.end_slot[end]
            reduce_onto(packed, end, scratch.table, size, state.soft, reduced)
            least = reduced[cheapest(reduced, count, int64(0))]
            if state.soft:
                mass = 0.0
                for k in range(count):
                    mass += math.exp(least - reduced[k])
                least -= math.log(mass)
            for k in range(count):
                messages[slot + k] = share * (reduced[k] - least) - (0.0 if forward else min(messages[slot + k], HUGE))
            if len(state.memory):
                _remember(state, slot, count, forward, damping)
    return least


@kernel
def _decode(
    packed: Packed, routes: Routes, messages: Floats, begin: int, stop: int, scratch: _Scratch, labels: Ints
) -> None:
    costs = scratch.belief
    for step in range(stop - 1, begin - 1, -1):
        variable = routes.order[step]
        count, split = n_states(packed, variable), routes.split[variable]
        for k in range(0, count, WIDTH):
            summed = lanes.load(routes.unary, routes.first_lane[variable] + k)
            for link in range(packed.first_link[variable], split):
                summed = summed + lanes.load(messages, WIDTH * routes.slot[link] + k)
            lanes.store(costs, k, summed)
        for link in range(split, packed.first_link[variable + 1]):
            if routes.kind[link] == HIGHER:
                _add_given_later(packed, routes, messages, link, step, scratch, labels)
            else:
                add_given(packed, routes.factor[link], routes.end[link], labels, count, costs)
        labels[variable] = cheapest(costs, count, int64(0))


@subroutine
def _add_given_later(
    packed: Packed, routes: Routes, messages: Floats, link: int, step: int, scratch: _Scratch, labels: Ints
) -> None:
    """Add a higher-order factor's costs, with later variables fixed and earlier ones at their best."""
    factor, own, reduced = int64(routes.factor[link]), int64(routes.end[link]), scratch.reduced
    size = fill_table(packed, factor, scratch.table)
    for end in range(int64(packed.first_end[factor]), int64(packed.first_end[factor + 1])):
        other = packed.scope[end]
        if routes.rank[other] > step:
            for k in range(n_states(packed, other)):
                reduced[k] = 0.0 if k == labels[other] else np.inf
            add_along(packed, end, scratch.table, size, reduced, int64(0))
        elif end != own:
            add_along(packed, end, scratch.table, size, messages, WIDTH * routes.end_slot[end])
    reduce_onto(packed, own, scratch.table, size, size < 0, reduced)
    for k in range(n_states(packed, packed.scope[own])):
        scratch.belief[k] += reduced[k]
