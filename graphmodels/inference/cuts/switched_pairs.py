"""The pairs that matter in one move.

Label costs join every variable to a switch for every label. Such a pair costs something only while the variable has
that label and the switch is off, so a move can leave nearly all of them out.
"""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints, starts
from graphmodels.compiled import kernel
from graphmodels.model.expansion import Expanded
from graphmodels.model.packed import Packed, joining_groups


class _Lists(NamedTuple):
    first_plain: Ints  # by variable
    plain: Ints  # the ends of all other pairs
    first_switched: Ints  # by state, in the next three
    switch: Ints
    offset: Ints
    weight: Floats


class SwitchedPairs:
    """Packs, for each move on one graph, the pairs that can cost anything in it. All other pairs come first."""

    def __init__(self, graph: Expanded, packed: Packed) -> None:
        counted = _counted_states(graph)
        plain, switched = np.flatnonzero(counted < 0), np.flatnonzero(counted >= 0)
        states = packed.first_state[packed.scope[2 * switched]] + counted[switched]
        switched = switched[np.argsort(states, kind="stable")]
        order = np.concatenate([plain, switched])
        scope, stride = (by_end.reshape(-1, 2).take(order, axis=0) for by_end in (packed.scope, packed.stride))
        offset, weight = packed.offset[order], packed.weight[order]
        self._lists = _Lists(
            first_plain=starts(np.bincount(scope[: len(plain)].ravel(), minlength=packed.n_variables)),
            plain=np.argsort(scope[: len(plain)].ravel(), kind="stable"),
            first_switched=starts(np.bincount(states, minlength=len(packed.unary))),
            switch=scope[len(plain) :, 1].copy(),
            offset=offset[len(plain) :].copy(),
            weight=weight[len(plain) :].copy(),
        )
        self._move = packed._replace(
            scope=scope.ravel(),
            stride=stride.ravel(),
            offset=offset,
            weight=weight,
            first_link=np.empty_like(packed.first_link),
            link_end=np.empty_like(packed.link_end),
            link_factor=packed.link_factor[:0],
        )

    def in_move(self, keep: Ints, take: Ints) -> Packed:
        """The graph of a move, good only for following links. It holds until the next call."""
        self._move.first_link[:] = 0
        _pack_move(self._move, self._lists, keep, take)
        return self._move


def _counted_states(graph: Expanded) -> Ints:
    """For each pair: the one state of its first variable that costs anything, while its switch is off. Or else -1."""
    by_group = []
    for _, group in joining_groups(graph.groups):
        counted = np.full(len(group), -1, np.int32)
        if len(group) and group.lookup.step == 0 and group.lookup.shape[1] == 2:
            costly = np.argwhere(group.raw_tables()[0])
            if len(costly) == 1 and costly[0, 1] == 0:
                counted[np.isin(group.scopes[:, 1], graph.switches)] = costly[0, 0]
        by_group.append(counted)
    return np.concatenate([np.empty(0, np.int32), *by_group])


@kernel
def _pack_move(move: Packed, lists: _Lists, keep: Ints, take: Ints) -> None:
    """List the pairs after the plain ones, and sort all ends by variable. Each such pair has the strides 2 and 1."""
    first_link, pair = move.first_link, len(lists.plain) // 2
    for variable in range(len(keep)):
        first_link[variable] += lists.first_plain[variable + 1] - lists.first_plain[variable]
        for option in range(1 + (keep[variable] != take[variable])):
            state = move.first_state[variable] + (take[variable] if option else keep[variable])
            if state >= move.first_state[variable + 1]:
                continue
            for at in range(lists.first_switched[state], lists.first_switched[state + 1]):
                switch = lists.switch[at]
                if not (keep[switch] and take[switch]):
                    move.scope[2 * pair], move.scope[2 * pair + 1] = variable, switch
                    move.offset[pair], move.weight[pair] = lists.offset[at], lists.weight[at]
                    first_link[variable] += 1
                    first_link[switch] += 1
                    pair += 1
    for variable in range(1, len(first_link)):  # each list is filled from its end
        first_link[variable] += first_link[variable - 1]
    for end in range(2 * pair - 1, len(lists.plain) - 1, -1):
        first_link[move.scope[end]] -= 1
        move.link_end[first_link[move.scope[end]]] = end
    for variable in range(len(keep)):
        for at in range(lists.first_plain[variable + 1] - 1, lists.first_plain[variable] - 1, -1):
            first_link[variable] -= 1
            move.link_end[first_link[variable]] = lists.plain[at]
