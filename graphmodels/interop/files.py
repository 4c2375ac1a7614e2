"""Read a model from any of the supported kinds of file."""

from os import PathLike
from pathlib import Path

from graphmodels.errors import FormatError
from graphmodels.graph import FactorGraph
from graphmodels.interop.saved import load
from graphmodels.interop.uai import read_uai

_PGMPY_READERS = {".bif": "BIFReader", ".xmlbif": "XMLBIFReader", ".xml": "XMLBIFReader", ".net": "NETReader"}


def read_model(path: str | PathLike[str]) -> FactorGraph:
    """Read a model by its name's ending: UAI (``.uai``, ``.LG``, also gzipped), BIF, XMLBIF or NET.

    Any other file is taken to come from `FactorGraph.save`.
    """
    name = Path(path).name.lower()
    if name.removesuffix(".gz").endswith((".uai", ".lg")):
        return read_uai(path)
    if (suffix := Path(name).suffix) not in _PGMPY_READERS:
        return load(path)
    from graphmodels.interop.pgmpy_models import from_pgmpy, readwrite

    data = Path(path).read_bytes()
    try:
        model = getattr(readwrite, _PGMPY_READERS[suffix])(string=data.decode("utf-8-sig").replace("\r\n", "\n"))
        return from_pgmpy(model.get_model())
    except Exception as error:  # pgmpy's parsers raise whatever they run into
        raise FormatError(f"{path} is not a valid {suffix[1:].upper()} file: {error!r}") from error
