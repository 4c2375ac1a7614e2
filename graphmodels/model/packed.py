"""A factor graph as flat arrays: the one form that every kernel reads.

An *end* is one place in one factor's scope. A *link* is the same thing seen from its variable. Factors
over two variables come first, so a pair's ends are ``2 * factor`` and ``2 * factor + 1``.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints, starts
from graphmodels.compiled import in_threads, inline, kernel, lanes, spans, uint64
from graphmodels.model.groups import Group, Lookup
from graphmodels.model.variables import MAX_INDEX, Variables


class Packed(NamedTuple):
    """A graph as flat arrays. docs/architecture.md draws an example.

    Factor f costs ``weight[f] * values[offset[f] + sum(stride[end] * state of scope[end])]``, where an *end* is
    one place in its scope. A *link* is an end seen from its variable.

    Attributes:
        first_state: ``(n + 1,)`` where each variable starts in ``unary``.
        unary: All factors over one variable, summed. A few spare zeros follow.
        constant: The sum of the factors over no variable.
        n_pairs: The number of factors over two variables, which come first.
        first_end: ``(F + 1,)`` where each factor starts in ``scope`` and ``stride``.
        scope: Each end's variable.
        stride: How far one state of that variable moves in ``values``.
        offset: ``(F,)`` where each factor's costs start in ``values``.
        weight: ``(F,)`` multipliers.
        reach: ``(F,)`` for costs by distance, the distance past which they are constant; otherwise -1.
        values: Every group's costs. A few spare zeros follow.
        first_link: ``(n + 1,)`` where each variable starts in ``link_end`` and ``link_factor``.
        link_end: Each link's end.
        link_factor: Each link's factor.

    Examples:
        >>> import graphmodels as gm
        >>> gm.FactorGraph([2, 2, 2], [gm.Potts([(0, 1), (1, 2)])]).packed.scope.tolist()
        [0, 1, 1, 2]
    """

    first_state: Ints
    unary: Floats
    constant: float
    n_pairs: int
    first_end: Ints
    scope: Ints
    stride: Ints
    offset: Ints
    weight: Floats
    reach: Ints
    values: Floats
    first_link: Ints
    link_end: Ints
    link_factor: Ints

    @property
    def n_variables(self) -> int:
        """The number of variables."""
        return len(self.first_state) - 1

    @property
    def cardinalities(self) -> Ints:
        """Each variable's number of states."""
        return self.first_state[1:] - self.first_state[:-1]

    @property
    def is_pairwise(self) -> bool:
        """Whether no factor has more than two variables."""
        return self.n_pairs == len(self.weight)

    @property
    def largest_table(self) -> int:
        """The most entries in a factor that is not given by distance."""
        leading = self.first_end[:-1][self.reach < 0]
        return int((self.stride[leading] * self.cardinalities[self.scope[leading]]).max(initial=1))

    def energy(self, labels: Ints) -> float:
        """The energy of a labelling.

        Args:
            labels: Flat int32 states. They are not checked.
        """
        parts = spans(len(labels) + len(self.weight), 1 << 16)
        return self.constant + sum(in_threads(lambda part: _energy(self, labels, part, len(parts)), range(len(parts))))


def joining_groups(groups: Mapping[str, Group]) -> Iterator[tuple[str, Group]]:
    """The groups whose factors are packed one by one, in their packed order."""
    yield from ((name, group) for name, group in groups.items() if group.arity == 2)
    yield from ((name, group) for name, group in groups.items() if group.arity > 2)


def pack(
    variables: Variables,
    groups: Mapping[str, Group],
    scales: Mapping[str, float],
    wiring_cache: dict[str, Any],
    *,
    dense: bool = False,
) -> Packed:
    """Flatten groups, each times its scale. If ``dense``, each factor gets a table of its own in ``values``."""
    first_state = variables.first_state
    unary, constant = np.zeros(first_state[-1] + lanes.WIDTH), 0.0
    for name, group in groups.items():
        if group.arity == 0:
            constant += group.tables(scales[name]).sum()
        elif group.arity == 1:
            weights = scales[name] * group.weights
            _add_unary(unary, first_state, group.scopes, group.lookup.values, group.lookup.step, weights)

    joining = dict(joining_groups(groups))
    if "links" not in wiring_cache:
        wiring_cache["links"] = _wire(len(variables), list(joining.values()))
    n_pairs, first_end, scope, *links = wiring_cache["links"]
    stride, reach = np.empty(len(scope), np.int32), np.empty(len(first_end) - 1, np.int32)
    offset, weight = np.empty(len(reach), np.int64), np.empty(len(reach))
    values, factor, used = [], 0, 0
    for name, group in joining.items():
        lookup = _dense_lookup(group) if dense else group.lookup
        rows = slice(factor, factor + len(group))
        for axis, step in enumerate(lookup.strides):
            stride[first_end[rows.start] + axis : first_end[rows.stop] : group.arity] = step
        offset[rows] = used + lookup.origin + (lookup.step * np.arange(len(group)) if lookup.step else 0)
        np.multiply(group.weights, scales[name], out=weight[rows])
        reach[rows] = lookup.reach
        values.append(lookup.values)
        factor, used = rows.stop, used + len(lookup.values)
    joined = np.concatenate([*values, np.zeros(lanes.WIDTH)])
    return Packed(
        first_state, unary, float(constant), n_pairs, first_end, scope, stride, offset, weight, reach, joined, *links
    )  # fmt: skip


def _dense_lookup(group: Group) -> Lookup:
    shape = group.lookup.shape
    step, *strides = np.cumprod((1, *shape[::-1]))[::-1].tolist()
    return Lookup(group.raw_tables().ravel(), tuple(strides), shape, step)


def _wire(n_variables: int, groups: list[Group]) -> tuple:
    scope = np.concatenate([np.empty(0, np.int32), *(group.scopes.ravel() for group in groups)])
    if len(scope) > MAX_INDEX:
        raise ValueError(f"The factors name {len(scope)} variables in all; the limit is {MAX_INDEX}.")
    arities = np.array([group.arity for group in groups], np.int32)
    first_end = starts(arities.repeat([len(group) for group in groups]), np.int32)
    links = np.zeros(n_variables + 1, np.int32), np.empty_like(scope), np.empty_like(scope)
    _link(first_end, scope, *links)
    return sum(len(group) for group in groups if group.arity == 2), first_end, scope, *links


@inline
def weigh(value: float, weight: float) -> float:
    """``weight * value``, in which +inf stays +inf."""
    return weight * value if value < np.inf else value


@inline
def n_states(packed: Packed, variable: int) -> int:
    """The number of states of a variable."""
    return packed.first_state[variable + 1] - packed.first_state[variable]


@inline
def entry(packed: Packed, factor: int, labels: Ints) -> int:
    """Which of ``values`` a factor reads under a labelling."""
    at = packed.offset[factor]
    if factor < packed.n_pairs:
        first, second = 2 * factor, 2 * factor + 1
        at += packed.stride[first] * labels[packed.scope[first]]
        return at + packed.stride[second] * labels[packed.scope[second]]
    for end in range(packed.first_end[factor], packed.first_end[factor + 1]):
        at += packed.stride[end] * labels[packed.scope[end]]
    return at


@kernel
def _energy(packed: Packed, labels: Ints, part: int, n_parts: int) -> float:
    energy = 0.0
    for variable in range(len(labels) * part // n_parts, len(labels) * (part + 1) // n_parts):
        energy += packed.unary[packed.first_state[variable] + labels[variable]]
    for factor in range(len(packed.weight) * part // n_parts, len(packed.weight) * (part + 1) // n_parts):
        energy += weigh(packed.values[entry(packed, factor, labels)], packed.weight[factor])
    return energy


@kernel
def _add_unary(unary: Floats, first_state: Ints, scopes: Ints, values: Floats, step: int, weights: Floats) -> None:
    for row in range(len(scopes)):
        start = first_state[scopes[row, 0]]
        for state in range(first_state[scopes[row, 0] + 1] - start):
            unary[uint64(start + state)] += weigh(values[uint64(row * step + state)], weights[row])


@kernel
def _link(first_end: Ints, scope: Ints, first_link: Ints, link_end: Ints, link_factor: Ints) -> None:
    """Sort the ends by variable, by counting."""
    for end in range(len(scope)):
        first_link[scope[end]] += 1
    for variable in range(1, len(first_link)):
        first_link[variable] += first_link[variable - 1]
    factor = len(first_end) - 2
    for end in range(len(scope) - 1, -1, -1):
        factor -= end < first_end[factor]
        link = first_link[scope[end]] - 1
        first_link[scope[end]], link_end[link], link_factor[link] = link, end, factor
