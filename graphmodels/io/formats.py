"""Read a model from any of the supported kinds of file."""

from collections.abc import Callable

from graphmodels.errors import FormatError
from graphmodels.io.networks.bif import read_bif
from graphmodels.io.networks.hugin import read_net
from graphmodels.io.networks.xmlbif import read_xmlbif
from graphmodels.io.saved import load
from graphmodels.io.text import FilePath
from graphmodels.io.uai.reader import read_uai
from graphmodels.model.graph import FactorGraph
from graphmodels.storage.endings import FORMATS, ending

_READERS: dict[str, Callable[[FilePath], FactorGraph]] = {
    "UAI": read_uai,
    "BIF": read_bif,
    "NET": read_net,
    "XMLBIF": read_xmlbif,
}


def read_model(path: FilePath) -> FactorGraph:
    """Read a model from a UAI, BIF, Hugin NET or XMLBIF file, or from a saved graph.

    A Bayesian network's tables are checked, and rounded rows are made to sum to 1.

    Args:
        path: Its ending gives the format: ``.uai``, ``.LG``, ``.bif``, ``.net``, ``.xmlbif``, ``.bifxml`` or
            ``.xml``, each of which may be gzipped. Any other file is taken to come from `FactorGraph.save`.

    Returns:
        The graph, with the names of variables and states if the format has them.

    Raises:
        FormatError: If the file is damaged or its tables are invalid.

    Examples:
        >>> from pathlib import Path
        >>> import graphmodels as gm
        >>> variable = "variable rain { type discrete [2] { no, yes }; }"
        >>> table = "probability (rain) { table 0.8, 0.2; }"
        >>> _ = Path("rain.bif").write_text("network weather {}" + variable + table)
        >>> round(gm.read_model("rain.bif").energy({"rain": "yes"}), 3)  # -log(0.2)
        1.609
    """
    if ending(path) in FORMATS:
        return _READERS[FORMATS[ending(path)]](path)
    try:
        return load(path)
    except FormatError as error:
        raise FormatError(f"{error} Other models need one of the endings {', '.join(FORMATS)}.") from None
