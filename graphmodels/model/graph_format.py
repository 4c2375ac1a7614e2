"""What a saved graph holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from graphmodels.model.counting import Tallies
from graphmodels.model.counts import Count, SavedCount
from graphmodels.model.factors import Potts, Table, TruncatedDistance, Unary
from graphmodels.model.groups import Group
from graphmodels.model.linear import Linear, LinearPotts, LinearTable, LinearUnary
from graphmodels.model.structured import Recorded, Structured
from graphmodels.model.variables import Variables
from graphmodels.storage import FileFormat

GRAPH_FORMAT = FileFormat("graph")

# Each kind's class and settings. Potts comes before the class that it extends.
_KINDS: dict[str, tuple[Any, list[str]]] = {
    "Unary": (Unary, ["costs", "weights"]),
    "Potts": (Potts, ["weights"]),
    "TruncatedDistance": (TruncatedDistance, ["power", "cap", "weights"]),
    "Table": (Table, ["costs", "weights"]),
}


def graph_content(variables: Variables, groups: Mapping[str, Group], weights: Mapping[str, float]) -> dict[str, Any]:
    """A graph as plain data. A subclass of a built-in kind of factor is stored as that kind."""
    if variables.names is None:
        declared: Any = variables.cardinalities.reshape(variables.shape)
    else:
        declared = dict(zip(variables.names, variables.states or ()))
    saved = {name: _group_content(name, group) for name, group in groups.items()}
    return {"variables": declared, "groups": saved, "weights": dict(weights)}


def saved_group(content: dict[str, Any]) -> Group:
    """One of the groups of `graph_content`."""
    if "members" in content:
        settings = content["settings"]
        is_count = content["kind"] == "Count"
        structured = (
            SavedCount(Tallies(**settings), content["weights"])
            if is_count
            else Recorded(**settings, weights=content["weights"])
        )
        structured.members, structured.first, structured._written = content["members"], content["first"], None
        return structured
    if "linear" in content:
        return _linear_group(content["kind"], content["scopes"], **content["linear"])
    kind = _KINDS[content["kind"]][0]
    group: Any = kind(**content["settings"]) if kind is Unary else kind((), **content["settings"])
    group.scopes = content["scopes"]
    if "child_axis" in content:
        group.child_axis = content["child_axis"]
    return group


def _group_content(name: str, group: Group) -> dict[str, Any]:
    if isinstance(group, Structured):
        kind, arrays = (
            ("Count", group.tallies._asdict()) if isinstance(group, Count) else ("Recorded", group.recorded())
        )
        return {
            "kind": kind,
            "members": group.members,
            "first": group.first,
            "weights": group.weights,
            "settings": arrays,
        }
    for kind, (built_in, settings) in _KINDS.items():
        if isinstance(group, built_in):
            content = {"kind": kind, "scopes": group.scopes, "settings": {key: getattr(group, key) for key in settings}}
            if isinstance(group, Table) and group.child_axis is not None:
                content["child_axis"] = group.child_axis
            if isinstance(group, Linear):
                content["linear"] = _linear_content(group)
            return content
    raise TypeError(f"Cannot save group {name!r}: {type(group).__name__} extends no built-in kind of factor.")


def _linear_content(group: Linear) -> dict[str, Any]:
    features = group.features
    if sparse.issparse(features):
        features = features.data, features.indices, features.indptr
    return {"features": features, "names": group.feature_names, "coefficients": np.array(group.coefficients)}


def _linear_group(kind: str, scopes: Any, features: Any, names: list[Any] | None, coefficients: Any) -> Group:
    if isinstance(features, tuple):
        features = sparse.csr_array(features, (len(scopes), len(coefficients)))
        features.check_format()
    group: Linear
    if kind == "Unary":
        group = LinearUnary(features, coefficients)
    else:
        group = (LinearTable if kind == "Table" else LinearPotts)((), features, coefficients)
    group.scopes, group.feature_names = scopes, names
    return group
