"""A junction tree with all its tables written out, for those who want to look at them."""

import itertools
import math
from collections.abc import Iterable

import networkx as nx
import numpy as np

from graphmodels.errors import TooLargeError
from graphmodels.inference.exact.elimination_order import find_order
from graphmodels.inference.exact.potentials import Potential
from graphmodels.model.factor_lists import merged_tables
from graphmodels.model.graph import FactorGraph

Clique = tuple[int, ...]  # rising variables
_MOST_ENTRIES = 2.0**28


def induced_graph(graph: FactorGraph, order: Iterable[int]) -> nx.Graph:
    """Joins the variables that share a factor at any time while they are eliminated in this order."""
    induced = nx.empty_graph(graph.n_variables)
    for group in graph.groups.values():
        for scope in group.scopes:
            induced.add_edges_from(itertools.combinations(scope.tolist(), 2))
    gone: set[int] = set()
    for variable in order:
        induced.add_edges_from(itertools.combinations(induced[variable].keys() - gone, 2))
        gone.add(variable)
    return induced


def clique_tree(graph: FactorGraph) -> nx.Graph:
    """The maximal cliques under a good order, joined so that those with any one variable are connected."""
    order = find_order(graph.packed, graph.variables.cardinalities.clip(2), _MOST_ENTRIES)
    if order is None or order.work > _MOST_ENTRIES:
        raise TooLargeError("The cliques' tables are too large to write out. A query works out only what it needs.")
    cliques = [tuple(sorted(clique)) for clique in nx.find_cliques(induced_graph(graph, order.variables.tolist()))]
    overlaps = nx.Graph()
    overlaps.add_nodes_from(cliques)
    for a, b in itertools.combinations(map(frozenset, cliques), 2):
        if not a.isdisjoint(b):
            overlaps.add_edge(tuple(sorted(a)), tuple(sorted(b)), weight=len(a & b))
    tree = nx.maximum_spanning_tree(overlaps)
    nx.add_path(tree, [min(component) for component in nx.connected_components(tree)])
    return tree


def calibrated(graph: FactorGraph, tree: nx.Graph, *, maximising: bool) -> dict[Clique, Potential]:
    """Each clique's marginal or max-marginal, not normalised (Lauritzen and Spiegelhalter 1988)."""
    counts = graph.variables.cardinalities
    beliefs = {clique: Potential(clique, np.zeros(counts[list(clique)])) for clique in tree}
    for scope, costs in merged_tables(graph).items():
        home = next(clique for clique in tree if set(scope).issubset(clique))
        beliefs[home].logs[...] -= Potential(scope, costs).spread_over(home)
    outwards = list(nx.bfs_edges(tree, next(iter(tree))))
    sent: dict[Clique, Potential] = {}
    for parent, child in reversed(outwards):
        sent[child] = beliefs[child].onto(parent, maximising=maximising)
        beliefs[parent].logs[...] += sent[child].spread_over(parent)
    for parent, child in outwards:
        scope, logs = beliefs[parent].onto(child, maximising=maximising)
        news = logs - np.where(sent[child].logs == -math.inf, 0, sent[child].logs)
        beliefs[child].logs[...] += Potential(scope, news).spread_over(child)
    return beliefs
