"""Telling whether a pgmpy model has changed, since its users edit models in place."""

import copy
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from graphmodels.interop.pgmpy_models import DiscreteBayesianNetwork, factors_of


class Snapshot:
    """A copy of all that `from_pgmpy` reads."""

    def __init__(self, model: Any) -> None:
        self._model, self._factors = model, list(factors_of(model))
        self._structure = list(model.nodes), list(model.edges)
        self._contents = [copy.deepcopy(_content(factor)) for factor in self._factors]
        self._by_child = {}
        if isinstance(model, DiscreteBayesianNetwork):
            for cpd, content in zip(self._factors, self._contents):
                self._by_child[cpd.variable] = cpd, content, list(model.predecessors(cpd.variable))

    def matches(self, model: Any, variables: Iterable[Any] | None = None) -> bool:
        """Whether the model is as it was. Of a network's tables, only those that ``variables`` depend on are read."""
        if model is not self._model or len(model) != len(self._structure[0]):
            return False
        factors = model.cpds if self._by_child else model.factors
        if len(factors) != len(self._factors) or not all(map(operator.is_, factors, self._factors)):
            return False
        if variables is None or not self._by_child:
            same_tables = list(map(_content, factors)) == self._contents
            return same_tables and (list(model.nodes), list(model.edges)) == self._structure
        waiting = list(variables)
        seen = set(waiting)
        for variable in waiting:
            if variable not in self._by_child or variable not in model:
                return self.matches(model)
            cpd, content, parents = self._by_child[variable]
            if _content(cpd) != content or list(model.predecessors(variable)) != parents:
                return False
            for parent in parents:
                if parent not in seen:
                    seen.add(parent)
                    waiting.append(parent)
        return True


def _content(factor: Any) -> tuple[Any, ...]:
    return factor.variables, factor.state_names, np.asarray(factor.values).tobytes()
