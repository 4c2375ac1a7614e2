"""The part of pgmpy's interface that shows a model's elimination orders and its junction tree."""

from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np

from graphmodels.arrays import Floats
from graphmodels.inference.exact.calibration import calibrated, clique_tree, induced_graph
from graphmodels.inference.exact.potentials import Potential
from graphmodels.interop.pgmpy_models import DiscreteFactor, JunctionTree
from graphmodels.model.expansion import expanded
from graphmodels.model.graph import FactorGraph


class StructureQueries:
    """Methods of `Inference`."""

    model: Any
    _beliefs: tuple[dict[Any, Any], dict[Any, Any]] | None = None

    @property
    def graph(self) -> FactorGraph:
        """The model as it is now."""
        raise NotImplementedError

    def induced_graph(self, elimination_order: Iterable[Any]) -> nx.Graph:
        """The networkx graph that joins the variables which share a factor at any time during an elimination.

        Args:
            elimination_order: All the variables.
        """
        graph = self.graph
        order = [graph.variables.index(variable) for variable in elimination_order]
        if len(set(order)) != graph.n_variables:
            raise ValueError("elimination_order must list every variable of the model.")
        return nx.relabel_nodes(induced_graph(graph, order), graph.variables.name)

    def induced_width(self, elimination_order: Iterable[Any]) -> int:
        """The size of the largest clique in `induced_graph`, less one.

        Args:
            elimination_order: All the variables.
        """
        return max(map(len, nx.find_cliques(self.induced_graph(elimination_order)))) - 1

    def calibrate(self) -> None:
        """Work out the marginals of a junction tree's cliques and separators. Queries do not need this."""
        self._calibrate(maximising=False)

    def max_calibrate(self) -> None:
        """As `calibrate`, with max-marginals."""
        self._calibrate(maximising=True)

    def get_cliques(self) -> list[tuple[Any, ...]]:
        """The junction tree's cliques: the model's own, if it is a pgmpy ``JunctionTree``."""
        return list(self._named_tree(expanded(self.graph))[1].values())

    def get_clique_beliefs(self) -> dict[tuple[Any, ...], Any]:
        """``{clique: DiscreteFactor}`` from the last calibration. As in pgmpy, they are not normalised."""
        return self._beliefs[0] if self._beliefs else {}

    def get_sepset_beliefs(self) -> dict[frozenset[Any], Any]:
        """``{frozenset of two cliques: DiscreteFactor}`` from the last calibration."""
        return self._beliefs[1] if self._beliefs else {}

    def _named_tree(self, graph: FactorGraph) -> tuple[nx.Graph, dict[tuple[int, ...], tuple[Any, ...]]]:
        if not isinstance(self.model, JunctionTree):
            tree = clique_tree(graph)
            return tree, {clique: tuple(map(graph.variables.name, clique)) for clique in tree}
        numbered = {clique: tuple(sorted(map(graph.variables.index, clique))) for clique in self.model}
        return nx.relabel_nodes(nx.Graph(self.model), numbered), {new: old for old, new in numbered.items()}

    def _calibrate(self, *, maximising: bool) -> None:
        graph = expanded(self.graph)
        tree, names = self._named_tree(graph)
        beliefs = calibrated(graph, tree, maximising=maximising)

        def factor(potential: Potential) -> Any:
            return as_factor(graph, potential.scope, np.exp(potential.logs))

        self._beliefs = (
            {names[clique]: factor(belief) for clique, belief in beliefs.items()},
            {frozenset((names[a], names[b])): factor(beliefs[a].onto(b, maximising=maximising)) for a, b in tree.edges},
        )


def as_factor(graph: FactorGraph, variables: Iterable[int], values: Floats) -> Any:
    """A pgmpy factor over variables given by their flat indices."""
    states = {graph.variables.name(variable): list(graph.variables.state_names(variable)) for variable in variables}
    return DiscreteFactor(list(states), values.shape, values, state_names=states)
