"""The natural size of each parameter, so that learning does not depend on the units of the costs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.learning.gradients import finite
from graphmodels.learning.parameters import Parameters, learnt_groups
from graphmodels.model.counts import Count
from graphmodels.model.factors import TruncatedDistance
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import Group
from graphmodels.model.linear import Linear
from graphmodels.model.structured import Structured

_MOST_GRAPHS, _MOST_EXAMPLES, _MOST_ENTRIES = 20, 20, 100_000  # a sample is enough to tell a size
_NEGLIGIBLE = 0.1  # as a share of the sizes that make up most of the total
_PAYABLE = 30.0  # a cost up to this may just happen to be paid by no example

_Data = Sequence[tuple[FactorGraph, list[Ints]]]


def parameter_units(parameters: Parameters, data: _Data, features: Mapping[str, "FeatureSizes"]) -> Floats:
    """For each entry of the parameters' vector, the change that moves a typical factor's costs by 1."""

    def holders(name: str) -> _Data:
        return _spread_out([(graph, examples) for graph, examples in data if name in graph.groups], _MOST_GRAPHS)

    sizes = [_typical_cost(name, weight, holders(name)) for name, weight in parameters.weights.items()]
    for name, table in parameters.tables.items():
        multipliers = _sizes([graph.weights[name] * graph.groups[name].weights for graph, _ in holders(name)])
        sizes += [_typical(multipliers)] * int(np.isfinite(table).sum())
    by_feature = (features[name].size.repeat(values[0].size) for name, values in parameters.coefficients.items())
    return 1 / np.concatenate([sizes, *by_feature])


def factor_counts(parameters: Parameters, data: _Data, features: Mapping[str, "FeatureSizes"]) -> Floats:
    """For each entry of the parameters' vector, about how many factors of the examples pay it."""

    def n_factors(name: str) -> int:
        return sum(len(graph.groups[name]) * len(examples) for graph, examples in data if name in graph.groups)

    counts: list[Any] = [[n_factors(name) for name in parameters.weights]]
    for name, table in parameters.tables.items():
        counts.append(np.full(np.isfinite(table).sum(), n_factors(name) / table.size))
    for name, values in parameters.coefficients.items():
        counts.append(features[name].n_present.repeat(values[0].size) / values[0].size)
    return np.concatenate(counts)


class FeatureSizes(NamedTuple):
    """Of each feature of one group, over all the examples."""

    size: Floats  # its spread if it has an offset, or else the root mean square of its values other than zero
    n_present: Floats  # how many such values it has
    offset: Floats  # its mean where that outweighs its spread, as with years, and a bias can take it; or zero
    constant: Floats  # its value if it has only one, as a bias does; or else zero


def feature_sizes(name: str, n_features: int, data: _Data) -> FeatureSizes:
    """Sizes are multiplied by the group's weight."""
    sums, squares, counts = np.zeros((3, n_features))
    n_rows, weight = 0, 1.0
    for graph, examples in data:
        if isinstance(group := graph.groups.get(name), Linear):
            sums += len(examples) * group.features.sum(axis=0)
            squares += len(examples) * (group.features**2).sum(axis=0)
            counts += len(examples) * (group.features != 0).sum(axis=0)
            n_rows, weight = n_rows + len(examples) * len(group), abs(graph.weights[name]) or weight
    mean = sums / max(n_rows, 1)
    variance = squares / max(n_rows, 1) - mean**2
    is_indicator = squares * counts - sums**2 <= 1e-13 * sums**2  # its values other than zero are all the same
    constant = np.where(is_indicator & (counts == n_rows), mean, 0)
    has_offset = ~is_indicator & (mean**2 > variance) & constant.any()
    size = np.sqrt(np.where(has_offset, variance, squares / counts.clip(1)))
    return FeatureSizes(weight * np.where(size > 0, size, 1), counts, np.where(has_offset, mean, 0), constant)


def energy_unit(parameters: Parameters, data: _Data) -> float:
    """The size of cost that the learnt groups must compete with: 1, unless a fixed group is in larger units.

    It goes by what the examples pay, because a huge cost that none pays is only a constraint.
    """
    paid: dict[str, list[Floats]] = {}
    for graph, examples in _spread_out(data, _MOST_GRAPHS):
        for name in graph.groups.keys() - learnt_groups(parameters, graph):
            paid.setdefault(name, []).append(_paid(graph.groups[name], graph.weights[name], examples))
    excesses = [np.concatenate(each) for each in paid.values()]
    return max([1.0, *(float(each.mean()) for each in excesses if len(each) and np.isfinite(each).all())])


def _typical_cost(name: str, weight: float, data: _Data) -> float:
    """The typical cost in a group, apart from those far above any that an example pays, which are constraints."""
    sizes = _sizes([_cost_differences(graph.groups[name]) for graph, _ in data])
    paid = _sizes([_paid(graph.groups[name], 1.0, examples) for graph, examples in data])
    if not len(sizes):
        return 1.0
    reached = max(paid.max(), sizes.min()) if len(paid) else np.median(sizes)
    return _typical(sizes[sizes <= max(10 * reached, _PAYABLE / max(abs(weight), 1))])


def _paid(group: Group, weight: float, examples: list[Ints]) -> Floats:
    """How much more than their least some factors cost in some examples."""
    if isinstance(group, Structured):  # it has no table to give its least
        return np.empty(0)
    rows, tables = _some_tables(group)
    least = np.where(np.isfinite(tables), weight * np.nan_to_num(tables, posinf=0), np.inf).min(axis=1)
    excesses = []
    for labels in _spread_out(examples, _MOST_EXAMPLES):
        known = (labels[group.scopes[rows]] >= 0).all(axis=1)
        excesses.append(group.factor_costs(labels, weight, rows[known]) - least[known])
    return np.concatenate(excesses)


def _cost_differences(group: Group) -> Floats:
    """How much more than its least a factor can cost."""
    if isinstance(group, TruncatedDistance):  # distances count states, so only the weights have units
        return group.weights
    if isinstance(group, Count):
        return np.abs(np.diff(finite(group.tallies.values))).max(initial=0) * group.weights
    if isinstance(group, Structured):
        return group.weights
    _, tables = _some_tables(group)
    return (tables - tables.min(axis=1, keepdims=True)).ravel()


def _some_tables(group: Group) -> tuple[Ints, Floats]:
    """Some factors that allow something, and their weighted costs, a row each."""
    size = int(np.prod(group.lookup.shape))
    rows = np.array(_spread_out(range(len(group)), max(1, _MOST_ENTRIES // max(size, 1))), np.int64)
    costs = group.raw_tables()[rows].reshape(len(rows), size)
    tables = np.where(np.isinf(costs), np.inf, group.weights[rows, None] * np.nan_to_num(costs, posinf=0))
    allowed = np.isfinite(tables).any(axis=1)
    return rows[allowed], tables[allowed]


def _sizes(parts: list[Floats]) -> Floats:
    """The absolute values that are neither zero nor infinite, in rising order."""
    sizes = np.abs(np.concatenate(parts))
    return np.sort(sizes[(sizes > 0) & (sizes < np.inf)])


def _typical(sizes: Floats) -> float:
    """The median of the sizes that matter; 1 if there are none. Most of a kernel's values may be next to zero."""
    if not len(sizes):
        return 1.0
    totals = np.cumsum(sizes)
    substantial = sizes[np.searchsorted(totals, totals[-1] / 2)]
    return float(np.quantile(sizes[sizes >= _NEGLIGIBLE * substantial], 0.5, method="lower"))


def _spread_out(items: Sequence, most: int) -> list:
    return list(items[:: len(items) // most + 1])
