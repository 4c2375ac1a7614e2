"""pgmpy's inference interface over these solvers."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphmodels.arrays import Ints, softmin
from graphmodels.errors import ImpossibleError
from graphmodels.inference import driver
from graphmodels.inference.driver import as_graph
from graphmodels.inference.protocol import SolverLike
from graphmodels.inference.questions.answers import indices_of, joint_posterior, separate_posteriors
from graphmodels.inference.questions.joint import marginal_map
from graphmodels.inference.questions.relevance import CHECKED, CONNECTED, needed, needed_graph
from graphmodels.interop import pgmpy_models
from graphmodels.interop.pgmpy_changes import Snapshot
from graphmodels.model.conditionals import conditionals
from graphmodels.model.factors import Unary
from graphmodels.model.graph import FactorGraph
from graphmodels.model.labelled import Labelled, is_numbering
from graphmodels.queries.structure import StructureQueries, as_factor


class Inference(StructureQueries, pgmpy_models.Inference):
    """A stand-in for pgmpy's ``VariableElimination`` and ``BeliefPropagation``, also in ``model.predict(algo=)``.

    Each query sees the model as it is then, and works out only what it needs. Results are always normalised.

    Args:
        model: A discrete pgmpy model, or a `FactorGraph`.
        solver: The default is exact, as in pgmpy. "auto" or "lbp" reach models that are too large for that.

    Examples:
        >>> import graphmodels as gm
        >>> states = {"rain": ["no", "yes"], "grass": ["dry", "wet"]}
        >>> both = gm.Table.single(["rain", "grass"], probabilities=[[0.7, 0.1], [0.05, 0.15]])
        >>> inference = gm.Inference(gm.FactorGraph(states, [both]))
        >>> inference.query(["rain"], evidence={"grass": "wet"}).values.round(2).tolist()
        [0.4, 0.6]
        >>> inference.map_query(evidence={"grass": "wet"})
        {'rain': 'yes'}
    """

    def __init__(self, model: Any, solver: SolverLike = "exact") -> None:
        self.model, self.solver = model, solver
        self._converted: tuple[FactorGraph, Snapshot] | None = None
        self._current_graph()

    @property
    def graph(self) -> FactorGraph:
        """The model as it is now. It is converted again only after a change."""
        return self._current_graph()

    @property
    def variables(self) -> list[Any]:
        """The model's variables."""
        return list(map((graph := self.graph).variables.name, range(graph.n_variables)))

    def query(
        self,
        variables: Iterable[Any],
        evidence: Mapping[Any, Any] | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        elimination_order: Any = None,
        joint: bool = True,
        show_progress: bool = False,
    ) -> Any:
        """The posterior distribution of some variables.

        Args:
            variables: A list of unobserved variables.
            evidence: ``{variable: state}``.
            virtual_evidence: pgmpy CPDs or factors, each over one variable, that give the likelihood of its states.
            elimination_order: A list is checked as pgmpy checks it. The order that is used is our own.
            joint: Whether to give the joint distribution, or each variable's marginal.
            show_progress: Unused.

        Returns:
            A pgmpy ``DiscreteFactor``; or, with ``joint=False``, ``{variable: DiscreteFactor}``.

        Raises:
            ImpossibleError: If the evidence has zero probability.
        """
        graph, known, targets = self._question(variables, evidence, virtual_evidence, elimination_order)
        if joint:
            return as_factor(graph, targets.tolist(), joint_posterior(graph, known, targets, self.solver))
        rows, counts = separate_posteriors(graph, known, targets, self.solver), graph.variables.cardinalities
        return {
            graph.variables.name(target): as_factor(graph, [target], row[: counts[target]])
            for target, row in zip(targets.tolist(), rows)
        }

    def map_query(
        self,
        variables: Iterable[Any] | None = None,
        evidence: Mapping[Any, Any] | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        elimination_order: Any = None,
        show_progress: bool = False,
    ) -> dict[Any, Any]:
        """The jointly most probable states of some variables, with the other unobserved ones summed out.

        Args:
            variables: A list of unobserved variables. By default, all of them.
            evidence: ``{variable: state}``.
            virtual_evidence: As in `query`.
            elimination_order: Unused.
            show_progress: Unused.

        Returns:
            ``{variable: state}``.
        """
        graph, known, targets = self._question(self._or_all(variables, evidence), evidence, virtual_evidence, None)
        names = list(map(graph.variables.name, targets.tolist()))
        if len(targets) < np.count_nonzero(known < 0):
            return marginal_map(graph, names, self.solver, evidence=known)
        best = driver.solve(graph, self.solver, evidence=known)
        return {name: best[name] for name in names}

    def max_marginal(
        self,
        variables: Iterable[Any] | None = None,
        evidence: Mapping[Any, Any] | None = None,
        elimination_order: Any = None,
        show_progress: bool = False,
    ) -> float:
        """The posterior probability of the best labelling.

        For some variables of a Bayesian network it is, as in pgmpy, the largest entry of their normalised max-marginal
        in the part of the network that they need.

        Args:
            variables: A list of unobserved variables. By default, all of them.
            evidence: ``{variable: state}``.
            elimination_order: Unused.
            show_progress: Unused.
        """
        graph, known, targets = self._question(self._or_all(variables, evidence), evidence, None, None)
        if len(targets) == np.count_nonzero(known < 0) or not conditionals(graph):
            graph = graph.condition(known)
            return math.exp(-driver.solve(graph, self.solver).energy - driver.marginals(graph, self.solver).log_z)
        part, energies = needed_graph(graph, known, targets, CHECKED), []
        names = list(map(graph.variables.name, targets.tolist()))
        for states in itertools.product(*map(graph.variables.state_names, targets)):
            try:
                energies.append(driver.solve(part, self.solver, evidence=dict(zip(names, states))).energy)
            except ImpossibleError:
                energies.append(math.inf)
        if min(energies) == math.inf:
            raise ImpossibleError("The evidence is impossible.")
        return float(softmin(np.array(energies)).max())

    def _current_graph(self, variables: Iterable[Any] | None = None) -> FactorGraph:
        """Up to date for all variables, or at least for a question on some."""
        if isinstance(self.model, FactorGraph):
            return self.model
        if self._converted is None or not self._converted[1].matches(self.model, variables):
            self._converted = as_graph(self.model), Snapshot(self.model)
        return self._converted[0]

    def _or_all(self, variables: Iterable[Any] | None, evidence: Any) -> Iterable[Any]:
        if isinstance(variables, str) or (variables is not None and (variables := list(variables))):
            return variables
        graph, known = self.graph.split_evidence(evidence)
        return map(graph.variables.name, np.flatnonzero(known < 0).tolist())

    def _question(
        self, variables: Iterable[Any], evidence: Any, virtual_evidence: Iterable[Any] | None, order: Any
    ) -> tuple[FactorGraph, Ints, Ints]:
        """The graph with any virtual evidence, each variable's observed state or -1, and the variables' indices."""
        variables = variables if isinstance(variables, str) else list(variables)
        is_plain = not virtual_evidence and (evidence is None or isinstance(evidence, dict))
        graph = self._current_graph([*variables, *(evidence or ())] if is_plain else None)
        targets = indices_of(graph, variables)
        graph, known = _with_likelihoods(graph, virtual_evidence or ()).split_evidence(evidence)
        if both := [graph.variables.name(target) for target in targets.tolist() if known[target] >= 0]:
            raise ValueError(f"{both} cannot be both queried and observed.")
        if isinstance(order, list | tuple) and not graph.is_structured:
            others = needed(graph, known, targets, CONNECTED)[0][len(targets) :]
            if missing := [name for name in map(graph.variables.name, others[known[others] < 0]) if name not in order]:
                raise ValueError(f"elimination_order leaves out {missing[0]!r}.")
        return graph, known, targets


def _with_likelihoods(graph: FactorGraph, virtual_evidence: Iterable[Any]) -> FactorGraph:
    likelihoods = {}
    for place, factor in enumerate(virtual_evidence):
        if len(factor.variables) != 1:
            raise ValueError(f"Virtual evidence is over one variable, not {factor.variables}.")
        (variable,) = factor.variables
        names = factor.state_names[variable]
        by_state: Any = Labelled(np.ravel(factor.values), [range(len(names)) if is_numbering(names) else names], [None])
        likelihoods[f"virtual evidence {place}"] = Unary.from_probabilities({variable: by_state})
    return graph.with_groups(likelihoods) if likelihoods else graph
