"""Save and load annotators. Built-in parts are plain arrays; a user's classifier goes through skops."""

from os import PathLike
from typing import Any

from graphmodels.errors import FormatError
from graphmodels.inference.api import SOLVERS
from graphmodels.interop.container import Container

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


def _pack_estimator(value: Any) -> bytes:
    import skops.io

    if not type(value).__module__.startswith("sklearn."):
        raise TypeError("only built-in parts and scikit-learn's own estimators can be stored safely")
    data = skops.io.dumps(value)
    if untrusted := skops.io.get_untrusted_types(data=data):
        raise TypeError(f"it holds {', '.join(untrusted)}, which cannot be loaded safely")
    return data


def _unpack_estimator(data: bytes) -> Any:
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    try:
        return skops.io.loads(data)
    except UntrustedTypesFoundException as error:
        raise FormatError(f"The file holds a part that cannot be loaded safely. {error}") from None
