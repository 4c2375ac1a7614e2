"""To and from networkx."""

from collections.abc import Callable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from graphmodels.model.expansion import expanded
from graphmodels.model.factor_lists import group_by_shape, merged_tables
from graphmodels.model.factors import Potts, Unary
from graphmodels.model.graph import FactorGraph
from graphmodels.model.groups import Group
from graphmodels.model.labelled import is_frame, is_series, split_labels

Attribute = str | Callable[[Mapping[str, Any]], Any] | None


def from_networkx(
    network: nx.Graph,
    states: Any = None,
    *,
    unary: Attribute = "costs",
    table: Attribute = "costs",
    weight: Attribute = "weight",
) -> FactorGraph:
    """A variable for each node and a factor for each edge. Also reads what `to_networkx` writes.

    ``unary``, ``table`` and ``weight`` each name an attribute, or are a function of a node's or an edge's
    attributes. The groups are ``unary``, ``pairwise``, and one for each shape of table.

    Args:
        network: Any networkx graph, such as a region adjacency graph from scikit-image.
        states: A count or a list of names, for nodes that have no ``states`` attribute. By default, the
            names or the length of the node's costs.
        unary: A node's costs.
        table: An edge's costs. Rows belong to the edge's source or, in an undirected graph, to the first
            node of its ``scope`` attribute, which an asymmetric table must have.
        weight: The Potts weight of an edge without a table: what it costs for the ends to differ. The
            default is 1. scikit-image's ``weight`` is a distance unless built with ``mode="similarity"``.

    Returns:
        A graph whose variables are named after the nodes.

    Examples:
        >>> import networkx as nx
        >>> import graphmodels as gm
        >>> graph = gm.from_networkx(nx.Graph([("a", "b", {"weight": 2.0})]), states=["off", "on"])
        >>> graph.energy({"a": "off", "b": "on"})
        2.0
    """
    for attribute, default, owners in (
        (unary, "costs", network.nodes),
        (table, "costs", network.edges),
        (weight, "weight", network.edges),
    ):
        if isinstance(attribute, str) and attribute != default and len(owners):
            if not any(attribute in data for data in owners.values()):
                raise ValueError(f"Nothing in the graph has the attribute {attribute!r}.")
    nodes = {node: data for node, data in network.nodes(data=True) if "scope" not in data}
    costs = {node: row for node, data in nodes.items() if (row := _read(data, unary)) is not None}
    declared = {node: data.get("states", states) for node, data in nodes.items()}
    for node, known in declared.items():
        if known is None and node not in costs:
            raise ValueError(f"Node {node!r} has neither costs nor states. Pass states=.")
        declared[node] = _states_of(costs[node]) if known is None else known

    tables = [(data["scope"], _table(data["costs"])) for _, data in network.nodes(data=True) if "scope" in data]
    if network.graph.get("constant"):
        tables.append(((), np.asarray(network.graph["constant"])))
    potts = []
    for a, b, data in network.edges(data=True):
        if a not in nodes or b not in nodes:
            continue
        if (pair := _read(data, table)) is None:
            potts.append(((a, b), 1.0 if (given := _read(data, weight)) is None else given))
        elif network.is_directed() or "scope" in data or _is_symmetric(pair):
            tables.append((data.get("scope", (a, b)), _table(pair)))
        else:
            raise ValueError(f"Edge {(a, b)} has an asymmetric table. Give it a scope, or use a DiGraph.")
    groups: dict[str, Group] = {"unary": Unary(costs)} if costs else {}
    if potts:
        groups["pairwise"] = Potts(*zip(*potts))
    return FactorGraph(declared, groups | group_by_shape(tables))


def to_networkx(graph: FactorGraph) -> nx.Graph:
    """Convert to a networkx graph, with a node for each variable and an edge for each pairwise factor.

    A factor over more variables is a node ``("factor", *scope)`` with the same attributes as an edge,
    joined to its variables. Factors over the same variables are summed.

    Args:
        graph: Any factor graph.

    Returns:
        An undirected graph that `from_networkx` reads. Nodes have ``states`` and ``(K,)`` ``costs``. Edges have
        ``scope`` and ``(K1, K2)`` ``costs``, whose rows belong to the first variable of the scope.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> gm.to_networkx(graph).edges[0, 1]["costs"].tolist()
        [[0.0, 1.0], [1.0, 0.0]]
    """
    graph = expanded(graph)
    network, variables = nx.Graph(), graph.variables
    for scope, costs in merged_tables(graph).items():
        names = tuple(map(variables.name, scope))
        if not scope:
            network.graph["constant"] = float(costs)
        elif len(scope) == 1:
            network.add_node(names[0], states=list(variables.state_names(scope[0])), costs=costs)
        elif len(scope) == 2:
            network.add_edge(*names, scope=names, costs=costs)
        else:
            network.add_node(("factor", *names), scope=names, costs=costs)
            network.add_edges_from((("factor", *names), name) for name in names)
    return network


def _states_of(costs: Any) -> Any:
    named = split_labels(costs)
    return len(costs) if named is None else named.labels[0]


def _table(costs: Any) -> Any:
    return costs if is_frame(costs) or is_series(costs) else np.asarray(costs)


def _is_symmetric(costs: Any) -> bool:
    if is_frame(costs):
        costs = costs.reindex(columns=costs.index)
    return not is_series(costs) and np.array_equal(costs, np.transpose(costs))


def _read(data: Mapping[str, Any], attribute: Attribute) -> Any:
    return attribute(data) if callable(attribute) else data.get(attribute or "")
