"""Save and load factor graphs."""

from os import PathLike
from typing import Any

from graphmodels.factors import Group, Potts, Table, TruncatedDistance, Unary
from graphmodels.graph import FactorGraph
from graphmodels.interop.container import Container

_KINDS: dict[str, type[Group]] = {kind.__name__: kind for kind in (Unary, Potts, TruncatedDistance, Table)}
_SETTINGS = {"Unary": ["costs"], "Potts": [], "TruncatedDistance": ["power", "cap"], "Table": ["costs"]}


def save_graph(graph: FactorGraph, path: str | PathLike[str]) -> None:
    """See `FactorGraph.save`."""
    variables, groups = graph.variables, {}
    for name, group in graph.groups.items():
        kind = type(group).__name__
        if _KINDS.get(kind) is not type(group):
            raise TypeError(f"Cannot save group {name!r}: {kind} is not a built-in kind of factor.")
        settings = {setting: getattr(group, setting) for setting in _SETTINGS[kind]}
        groups[name] = {
            "kind": kind,
            "scopes": group.scopes,
            "settings": settings | {"weights": group.weights},
        }
    declared = graph.cardinalities if variables.names is None else dict(zip(variables.names, variables.states or ()))
    Container({}).write(path, "graph", {"variables": declared, "groups": groups, "weights": dict(graph.weights)})


def load(path: str | PathLike[str]) -> FactorGraph:
    """Read a graph that `FactorGraph.save` wrote."""
    return Container({}).read(path, "graph", _build)


def _build(content: dict[str, Any]) -> FactorGraph:
    groups = {}
    for name, saved in content["groups"].items():
        kind: Any = _KINDS[saved["kind"]]
        groups[name] = kind(**saved["settings"]) if kind is Unary else kind((), **saved["settings"])
        groups[name].scopes = saved["scopes"]
    return FactorGraph(content["variables"], groups, content["weights"])
