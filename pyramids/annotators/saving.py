"""Save and load annotators. Built-in parts are plain arrays; a user's classifier goes through skops."""

import copy
import hashlib
import secrets
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from graphmodels.errors import FormatError
from graphmodels.inference.api import SOLVERS
from graphmodels.interop.container import Container

_TREE = "sklearn.tree._tree.Tree"
_MODULES = {
    "graphmodels.hmm2d.model": ["SpatialHMM"],
    "pyramids.annotators.crf": ["Annotator"],
    "pyramids.annotators.hmrf": ["HMRFAnnotator"],
    "pyramids.annotators.labeller": ["Labeller"],
    "pyramids.annotators.neighbours": ["NearestRegions"],
    "pyramids.annotators.network": ["Network"],
    "pyramids.annotators.scenes": ["SceneAnnotator"],
    "pyramids.annotators.spatial": ["SpatialHMMAnnotator"],
    "pyramids.features.deep": ["Dinov2"],
    "pyramids.features.descriptor": ["Descriptor"],
    "pyramids.features.projection": ["Projection"],
    "pyramids.io.legend": ["Legend"],
}
_CLASSES = {name: module for module, names in _MODULES.items() for name in names} | {
    name: f"graphmodels.inference.{module}" for module, name in (path.split(".") for path in SOLVERS.values())
}


def save(model: Any, path: str | PathLike[str]) -> None:
    """See `Annotator.save`."""
    Container(_CLASSES, _pack_estimator).write(path, "annotator", model)


def load(path: str | PathLike[str]) -> Any:
    """Read an annotator that ``save`` wrote. No code from the file is run."""
    return Container(_CLASSES, unpack_foreign=_unpack_estimator).read(path, "annotator")


def fingerprint(model: Any) -> str:
    """A hash that changes with anything that could change a prediction."""

    def hashed(value: Any) -> bytes:
        import joblib

        _require_scikit_learn(value)
        return joblib.hash(value).encode()  # skops' own bytes differ from run to run

    quiet = copy.copy(model).set_params(n_jobs=None, verbose=False)
    with tempfile.TemporaryDirectory() as folder:
        try:
            Container(_CLASSES, hashed).write(Path(folder, "model"), "annotator", quiet)
        except TypeError:  # a user's function cannot be compared, so it matches nothing
            return secrets.token_hex()
        return hashlib.sha256(Path(folder, "model").read_bytes()).hexdigest()


def _require_scikit_learn(value: Any) -> None:
    if not type(value).__module__.startswith("sklearn."):
        raise TypeError("only built-in parts and scikit-learn's own estimators can be stored safely")


def _pack_estimator(value: Any) -> bytes:
    import skops.io

    _require_scikit_learn(value)
    data = skops.io.dumps(value)
    untrusted = set(skops.io.get_untrusted_types(data=data))
    if untrusted and not (untrusted == {_TREE} and _trees_are_sound(value)):
        raise TypeError(f"it holds {', '.join(untrusted)}, which cannot be loaded safely")
    return data


def _unpack_estimator(data: bytes) -> Any:
    import skops.io

    untrusted = set(skops.io.get_untrusted_types(data=data))
    estimator = skops.io.loads(data, trusted=[_TREE]) if untrusted <= {_TREE} else None
    if estimator is None or (untrusted and not _trees_are_sound(estimator)):
        raise FormatError(f"The file holds {', '.join(untrusted)}, which cannot be loaded safely.")
    return estimator


def _trees_are_sound(estimator: Any) -> bool:
    """skops distrusts trees because scikit-learn follows their indices unchecked. Check those of a forest."""
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

    is_forest = type(estimator) in (RandomForestClassifier, ExtraTreesClassifier)
    for member in getattr(estimator, "estimators_", []) if is_forest else [estimator]:
        if not isinstance(member, DecisionTreeClassifier):
            return False
        tree = member.tree_
        if not 0 < tree.node_count <= tree.capacity:
            return False
        splits = np.flatnonzero(tree.children_left != -1)
        children, features = (
            np.array([tree.children_left[splits], tree.children_right[splits]]),
            tree.feature[splits],
        )
        if (
            (children <= splits)
            | (children >= tree.node_count)
            | (features < 0)
            | (features >= estimator.n_features_in_)
        ).any():
            return False
    return True
