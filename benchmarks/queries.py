"""Queries on the bnlearn networks, beside pyAgrum and pgmpy. All run on one thread."""

import contextlib
from pathlib import Path
from typing import Any

import networkx as nx
import numba
import numpy as np
import pandas as pd
from common import row, run_parts, timed

import graphmodels as gm

_QUESTIONS, _FINDINGS, _ROWS, _PEER_ROWS = 40, 5, 10_000, 200


def _in_peers(graph: gm.FactorGraph) -> tuple[Any, Any]:
    """A pyAgrum engine and a pgmpy network with the same tables. pyAgrum's states are numbered."""
    import pyagrum
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    tables, states = gm.conditionals(graph), dict(zip(graph.variables.names, map(list, graph.variables.states)))
    network, model = pyagrum.BayesNet(), DiscreteBayesianNetwork()
    for name in states:
        network.add(name, len(states[name]))
        model.add_node(name)
    for child, table in tables.items():
        for parent in table.parents[::-1]:
            network.addArc(parent, child)
            model.add_edge(parent, child)
        network.cpt(child).fillWith(table.probabilities.ravel().tolist())
        *counts, count = table.probabilities.shape
        names = {name: states[name] for name in (child, *table.parents)}
        values = table.probabilities.reshape(-1, count).T
        model.cpds.append(TabularCPD(child, count, values, list(table.parents), counts, names))
    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(1)
    engine.network = network  # which must outlive it
    return engine, model


def _cases(graph: gm.FactorGraph, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """State indices, drawn from the network, so that any of a row's findings are possible together."""
    tables, drawn = gm.conditionals(graph), {}
    parents = nx.DiGraph({child: table.parents for child, table in tables.items()})
    for name in reversed(list(nx.topological_sort(parents))):
        rows = tables[name].probabilities[tuple(drawn[parent] for parent in tables[name].parents)]
        drawn[name] = (rows.cumsum(axis=-1)[..., :-1] < rng.random((count, 1))).sum(axis=1)
    return pd.DataFrame(drawn)[list(tables)]


def _ask_pyagrum(engine: Any, target: str, findings: dict[str, int]) -> np.ndarray:
    engine.setEvidence(findings)
    engine.setTargets({target})
    return engine.posterior(target).toarray()


def _graphs(data: Path) -> dict[str, gm.FactorGraph]:
    numba.set_num_threads(1)
    return {path.name.partition(".")[0]: gm.read_model(path) for path in sorted((data / "bnlearn").glob("*.bif.gz"))}


def single(data: Path) -> None:
    """the mean ms of 40 queries, each with its own random target and five findings (fewer where there are fewer)"""
    from pgmpy.inference import VariableElimination

    row("network", "Inference", "on a pgmpy model", "marginals", "pyAgrum", "pgmpy", "worst error")
    times = []
    for name, graph in _graphs(data).items():
        rng, (engine, model), questions = np.random.default_rng(0), _in_peers(graph), []
        for _, case in _cases(graph, _QUESTIONS, rng).iterrows():
            target, *observed = rng.permutation(case.index.tolist())[: 1 + _FINDINGS].tolist()
            numbered = {each: int(case[each]) for each in observed}
            named = {each: graph.variables.states[graph.variables.index(each)][case[each]] for each in observed}
            questions.append((target, named, numbered))
        answerers = [
            *(
                lambda t, named, _, engine=engine: engine.query([t], named).values
                for engine in (gm.Inference(graph), gm.Inference(model))
            ),
            lambda t, named, _, graph=graph: gm.marginals(graph, variables=[t], evidence=named)[t],
            lambda t, _, numbered, engine=engine: _ask_pyagrum(engine, t, numbered),
        ]
        seconds, answers = zip(*(timed(lambda f=f, q=questions: [f(*each) for each in q]) for f in answerers))
        pgmpy, peer = np.nan, VariableElimination(model)
        with contextlib.suppress(MemoryError):
            pgmpy = timed(
                lambda p=peer, q=questions: [p.query([t], e, show_progress=False) for t, e, _ in q], 1, False
            )[0]
        error = max(np.abs(ours - theirs).max() for each in answers[:-1] for ours, theirs in zip(each, answers[-1]))
        times.append(1000 * np.array([*seconds, pgmpy]) / _QUESTIONS)
        row(name, *times[-1].tolist(), float(error))
    table = np.array(times)
    row("pyAgrum's time over ours, geometric mean", *np.exp(np.log(table[:, 3:4] / table[:, :3]).mean(axis=0)).tolist())
    row("pgmpy's time over ours, at least", *np.nanmin(table[:, 4:] / table[:, :3], axis=0).tolist())


def rows(data: Path) -> None:
    """10,000 cases with one target and eight columns, a third of the cells empty; pyAgrum answers the first 200"""
    row("network", "distinct cases", "ours (µs a case)", "pyAgrum", "ratio", "worst error")
    ratios = []
    for name, graph in _graphs(data).items():
        rng, (engine, _) = np.random.default_rng(1), _in_peers(graph)
        target, *columns = rng.permutation(graph.variables.names)[:9].tolist()
        numbered = _cases(graph, _ROWS, rng)[columns].mask(rng.random((_ROWS, len(columns))) < 1 / 3)
        states = {each: dict(enumerate(graph.variables.states[graph.variables.index(each)])) for each in columns}
        cases = pd.DataFrame({each: numbered[each].map(states[each]).fillna("") for each in columns})
        ours, found = timed(lambda g=graph, c=cases, t=target: gm.posteriors(g, c, [t]), 1, name == "alarm")
        findings = [case.dropna().astype(int).to_dict() for _, case in numbered[:_PEER_ROWS].iterrows()]
        peer, theirs = timed(lambda e=engine, t=target, f=findings: [_ask_pyagrum(e, t, each) for each in f], 1, False)
        ratios.append(peer / _PEER_ROWS / (ours / _ROWS))
        error = float(np.abs(found.to_numpy()[:_PEER_ROWS] - theirs).max())
        row(name, len(cases.drop_duplicates()), 1e6 * ours / _ROWS, 1e6 * peer / _PEER_ROWS, ratios[-1], error)
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.1f}x; least {min(ratios):.1f}x")


if __name__ == "__main__":
    run_parts(__doc__, single, rows)
