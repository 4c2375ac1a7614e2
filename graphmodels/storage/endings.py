"""What a file's name says of its format."""

from os import PathLike
from pathlib import Path

FORMATS = {
    ".uai": "UAI",
    ".lg": "UAI",
    ".bif": "BIF",
    ".net": "NET",
    ".xmlbif": "XMLBIF",
    ".bifxml": "XMLBIF",
    ".xml": "XMLBIF",
}


def ending(path: str | PathLike[str]) -> str:
    """The part of a file's name that gives its format, such as ``.bif`` for ``Alarm.BIF.gz``."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def check_ending(path: str | PathLike[str], written: str) -> None:
    """Refuse a name that promises another format than the one ``written``. It may be the user's own model."""
    if (promised := FORMATS.get(ending(path), written)) != written:
        raise ValueError(f"{path} is named as a {promised} file, but this writes {written}. Choose another ending.")
