"""The contents of a model file, gzipped or not."""

import gzip
import zlib
from os import PathLike
from pathlib import Path

from graphmodels.errors import FormatError

FilePath = str | PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    """The file's bytes, unpacked if its name ends in ``.gz``."""
    data = Path(path).read_bytes()
    try:
        return gzip.decompress(data) if Path(path).suffix.lower() == ".gz" else data
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FormatError(f"{path} cannot be unpacked: {error}.") from None


def read_text(path: FilePath) -> str:
    """The file as UTF-8 text, with every line ending as a line feed."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FormatError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
