"""What makes a set of tables a Bayesian network. Every source of such networks is checked here."""

import graphlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from graphmodels.arrays import Floats, negative_log
from graphmodels.model.factor_lists import group_by_shape
from graphmodels.model.factors import Table
from graphmodels.model.graph import FactorGraph
from graphmodels.model.labelled import brief

ROUNDING = 0.01001  # how far from 1 a row may sum; pgmpy allows the same
_MOST_ENTRIES = 1 << 28

States = Mapping[Any, Sequence[Any]]


class NetworkError(ValueError):
    """A fault in a Bayesian network. A reader that knows where `variable`'s table stands can add the line."""

    def __init__(self, message: str, variable: Any = None) -> None:
        super().__init__(message)
        self.variable = variable


@dataclass(frozen=True)
class Conditional:
    """P(child | parents), as `conditionals` gives it.

    Attributes:
        child: A variable.
        parents: Its parents.
        probabilities: With an axis for each parent, and then the child's.

    Examples:
        >>> import numpy as np
        >>> import graphmodels as gm
        >>> gm.Conditional("wet", ("rain",), np.array([[0.9, 0.1], [0.2, 0.8]])).parents
        ('rain',)
    """

    child: Any
    parents: tuple[Any, ...]
    probabilities: Floats


def from_rows(child: Any, parents: Sequence[Any], values: Sequence[float], states: States) -> Conditional:
    """From a flat list in which the child changes fastest, and the first parent slowest."""
    shape = table_shape(child, parents, states)
    if len(values) != math.prod(shape):
        raise table_error(child, f"has {len(values)} numbers, but needs {math.prod(shape)}")
    return Conditional(child, tuple(parents), np.reshape(values, shape))


def bayesian_network(
    states: States, tables: Sequence[Conditional], edges: Iterable[tuple[Any, Any]] | None = None
) -> FactorGraph:
    """The graph of a checked network, in which every row sums to 1 and every scope starts with the child."""
    check_structure(states, tables, edges)
    factors = []
    for table in tables:
        # Left as rounded, the rows of an unobserved child would act as evidence on its parents.
        rows = table.probabilities / row_sums(table, states)[..., None]
        factors.append(((table.child, *table.parents), np.moveaxis(negative_log(rows), -1, 0)))
    groups = group_by_shape(factors)
    for group in groups.values():
        group.child_axis = 0
    return FactorGraph(states, groups)


def conditionals(graph: FactorGraph) -> dict[Any, Conditional]:
    """The conditional tables of a graph that was made from a Bayesian network, even if it has since been saved.

    Args:
        graph: From `from_pgmpy`, `read_model` or `load`. A group whose costs or weight have been changed is left out.

    Returns:
        ``{child: Conditional}``, in the order of the variables.

    Examples:
        >>> from pathlib import Path
        >>> import graphmodels as gm
        >>> variable = "variable rain { type discrete [2] { no, yes }; }"
        >>> _ = Path("rain.bif").write_text(variable + "probability (rain) { table 0.8, 0.2; }")
        >>> gm.conditionals(gm.read_model("rain.bif"))["rain"].probabilities.round(2).tolist()
        [0.8, 0.2]
    """
    found = {}
    for name, group in graph.groups.items():
        if isinstance(group, Table) and group.child_axis is not None and graph.weights[name] == 1:
            for scope, costs in zip(group.scopes.tolist(), group.raw_tables()):
                child = scope.pop(group.child_axis)
                probabilities = np.moveaxis(np.exp(-costs), group.child_axis, -1)
                parents = tuple(map(graph.variables.name, scope))
                found[child] = Conditional(graph.variables.name(child), parents, probabilities)
    return {found[child].child: found[child] for child in sorted(found)}


def table_shape(child: Any, parents: Sequence[Any], states: States) -> tuple[int, ...]:
    """The shape of a `Conditional`, once its variables are known to be declared and distinct."""
    scope = (*parents, child)
    for variable in scope:
        if variable not in states:
            raise table_error(child, f"names {brief(variable)}, which is not a declared variable")
        if scope.count(variable) > 1:
            raise table_error(child, f"names {brief(variable)} twice")
    shape = tuple(len(states[variable]) for variable in scope)
    if math.prod(shape) > _MOST_ENTRIES:
        raise table_error(child, f"would have more than {_MOST_ENTRIES:,} entries")
    return shape


def check_structure(
    states: States, tables: Sequence[Conditional], edges: Iterable[tuple[Any, Any]] | None = None
) -> None:
    """Raise unless each variable has one table, the parents are those of ``edges``, and there is no cycle."""
    parents: dict[Any, tuple[Any, ...]] = {}
    for table in tables:
        if table.child in parents:
            raise table_error(table.child, "is given twice")
        parents[table.child] = table.parents
    for variable in states:
        if variable not in parents:
            raise NetworkError(f"Variable {brief(variable)} has no table.", variable)
    if edges is not None:
        _check_edges(parents, list(edges))
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(map(brief, cycle[:6])) + " -> ..." * (len(cycle) > 6)
        raise NetworkError(f"The network has a cycle: {path}.", cycle[0]) from None


def row_sums(table: Conditional, states: States, *, may_fall_short: bool = False) -> Floats:
    """The sum of each row, once it is known to hold probabilities that add up to 1 but for rounding."""
    values = table.probabilities

    def refuse(rows: Any, fault: str) -> NoReturn:
        row = np.unravel_index(rows.argmax(), rows.shape)
        given = ", ".join(f"{parent}={states[parent][int(state)]}" for parent, state in zip(table.parents, row))
        raise table_error(table.child, fault + (f" given {given[:200]}" if given else ""))

    valid = (values >= 0) & (values < np.inf)
    if not valid.all():
        if (missing := np.isnan(values).all(axis=-1)).any():
            refuse(missing, "has no probabilities")
        wrong = values[~valid][0]
        refuse(~valid.all(axis=-1), f"holds a negative value, {wrong:g}," if wrong < 0 else f"holds {wrong}")
    with np.errstate(over="ignore"):
        sums = values.sum(axis=-1)
    off = (sums - 1 if may_fall_short else np.abs(sums - 1)) > ROUNDING
    if off.any():
        refuse(off, f"sums to {sums[off][0]:.6g} instead of 1")
    return sums


def table_error(child: Any, fault: str) -> NetworkError:
    """The error for a fault in one variable's table."""
    return NetworkError(f"The table of {brief(child)} {fault.rstrip(',')}.", child)


def _check_edges(parents: Mapping[Any, tuple[Any, ...]], edges: list[tuple[Any, Any]]) -> None:
    for parent, child in edges:
        if parent not in parents[child]:
            raise table_error(child, f"leaves out its parent {brief(parent)}")
    drawn = set(edges)
    for child, given in parents.items():
        for parent in given:
            if (parent, child) not in drawn:
                raise table_error(child, f"depends on {brief(parent)}, but the network has no such edge")
