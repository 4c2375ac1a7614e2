"""Training losses of one graph, with their gradients. Labels are flat, and -1 where unknown."""

from collections.abc import Sequence

import numpy as np

from graphmodels.arrays import Floats, Ints
from graphmodels.inference.driver import solve
from graphmodels.inference.protocol import SolverLike
from graphmodels.learning.gradients import free_energy
from graphmodels.learning.parameters import Parameters, chain_rule, learnt_groups
from graphmodels.model.factors import Unary
from graphmodels.model.graph import FactorGraph


def likelihood(
    parameters: Parameters, graph: FactorGraph, examples: Sequence[Ints], solver: SolverLike, seed: int
) -> tuple[float, Floats]:
    """``-sum(log p(labels))``, with unknown variables summed out. NaN if the solver gives no log Z."""
    graph, names = _with_parameters(graph, parameters), learnt_groups(parameters, graph)
    distinct, repeats = np.unique(examples, axis=0, return_counts=True) if len(examples) > 1 else (examples, [1])
    value, gradients = free_energy(graph, names, solver, None, seed)
    loss, totals = -len(examples) * value, {name: -len(examples) * each for name, each in gradients.items()}
    for labels, count in zip(distinct, repeats):
        value, gradients = free_energy(graph, names, solver, labels, seed)
        loss += count * value
        for name in names:
            totals[name] += count * gradients[name]
    return loss, chain_rule(parameters, graph, totals)


def margin(
    parameters: Parameters, graph: FactorGraph, examples: Sequence[Ints], solver: SolverLike, seed: int
) -> tuple[float, Floats]:
    """The structured hinge loss: the truth should beat any other labelling by their Hamming distance.

    Unknown variables take their best states given the known ones.
    """
    graph, loss, gradient = _with_parameters(graph, parameters), 0.0, np.zeros(len(parameters.vector()))
    for labels in examples:
        truth = labels if labels.min() >= 0 else solve(graph, solver, evidence=labels, seed=seed).labels.ravel()
        errors = (labels[:, None] != np.arange(graph.variables.most_states)) & (labels[:, None] >= 0)
        rival = solve(graph.with_groups({"errors of a rival": Unary(-1.0 * errors)}), solver, seed=seed)
        if (violation := graph.energy(truth) - rival.energy) > 0:
            loss += violation
            gradient += parameters.features(graph, truth) - parameters.features(graph, rival.labels.ravel())
    return loss, gradient


def _with_parameters(graph: FactorGraph, parameters: Parameters) -> FactorGraph:
    return parameters.apply(graph) if learnt_groups(parameters, graph) else graph
