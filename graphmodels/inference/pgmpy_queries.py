"""pgmpy's inference interface over these solvers."""

from collections.abc import Iterable, Mapping
from typing import Any

from graphmodels.factors import Unary, costs_of
from graphmodels.graph import FactorGraph
from graphmodels.inference.api import as_graph, joint, marginal_map, marginals, solve
from graphmodels.interop.pgmpy_models import DiscreteFactor, aligned_costs


class Inference:
    """A stand-in for pgmpy's ``VariableElimination`` and ``BeliefPropagation``.

    Results are always normalised. ``elimination_order`` and ``show_progress`` are accepted and unused.

    Args:
        model: A discrete pgmpy model, or a `FactorGraph`.
        solver: The default is exact, as in pgmpy. "auto" or "lbp" reach models that are too large for that.
    """

    def __init__(self, model: Any, solver: Any = "exact") -> None:
        self.model, self.solver = model, solver
        self.graph = as_graph(model)

    def query(
        self,
        variables: Iterable[Any],
        evidence: Mapping[Any, Any] | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        elimination_order: Any = None,
        joint: bool = True,
        show_progress: bool = False,
    ) -> Any:
        """The variables' joint ``DiscreteFactor``; or, with ``joint=False``, a dict of one each."""
        variables, graph = self._prepare(variables, evidence, virtual_evidence)
        if joint:
            return self._joint_factor(graph, variables)
        found = marginals(graph, self.solver)
        return {variable: self._factor([variable], found[variable]) for variable in variables}

    def map_query(
        self,
        variables: Iterable[Any] | None = None,
        evidence: Mapping[Any, Any] | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        elimination_order: Any = None,
        show_progress: bool = False,
    ) -> dict[Any, Any]:
        """The most probable states of the variables, by default all the unobserved. The rest are summed out."""
        everything = map(self.graph.variables.name, range(self.graph.n_variables))
        hidden = [name for name in everything if name not in (evidence or {})]
        variables, graph = self._prepare(variables or hidden, evidence, virtual_evidence)
        if len(set(variables)) < len(hidden):
            return marginal_map(graph, variables, self.solver)
        best = solve(graph, self.solver)
        return {variable: best[variable] for variable in variables}

    def _prepare(self, variables: Any, evidence: Any, virtual_evidence: Any) -> tuple[list[Any], FactorGraph]:
        if isinstance(variables, str) or not (variables := list(variables)):
            raise ValueError("variables must be a list of at least one name.")
        if both := [variable for variable in variables if variable in (evidence or {})]:
            raise ValueError(f"{both} cannot be both queried and observed.")
        likelihoods = {}
        for place, factor in enumerate(virtual_evidence or ()):
            if len(factor.variables) != 1:
                raise ValueError(f"Virtual evidence is over one variable, not {factor.variables}.")
            (variable,) = factor.variables
            unnamed = factor.state_names[variable] == list(range(factor.cardinality[0]))
            costs = costs_of(factor.values) if unnamed else aligned_costs(factor, {variable: self._states(variable)})
            likelihoods[f"virtual evidence {place}"] = Unary({variable: costs})
        return variables, as_graph(self.graph.with_groups(likelihoods), evidence or None)

    def _joint_factor(self, graph: FactorGraph, variables: list[Any]) -> Any:
        return self._factor(variables, joint(graph, variables, self.solver))

    def _states(self, variable: Any) -> list[Any]:
        return list(self.graph.variables.state_names(self.graph.variables.index(variable)))

    def _factor(self, variables: list[Any], values: Any) -> Any:
        return DiscreteFactor(variables, values.shape, values, state_names={v: self._states(v) for v in variables})
