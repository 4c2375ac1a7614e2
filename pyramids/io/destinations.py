"""What a command's output may replace: only an earlier output of the same kind. Check before the work starts."""

from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from graphmodels.storage import check_output, replacing, saved_kind
from pyramids.io.images.writer import read_note

_FORMATS_WITH_METADATA = ("png", "pdf", "svg", "eps", "ps")
_FORMATS_WITH_EXIF = ("jpg", "jpeg", "tif", "tiff", "webp")


def check_model_output(path: Path) -> None:
    """Raise unless ``path`` is free, or holds a saved annotator."""
    check_output(path, "model", lambda file: saved_kind(file) == "annotator")


def check_command_output(path: Path, command: str) -> None:
    """Raise unless ``path`` is free, or holds an image whose note says that this command wrote it."""
    check_output(path, f"output of {command}", lambda file: (read_note(file) or {}).get("command") == command)


def check_figure_output(path: Path | None, kind: str) -> None:
    """Raise unless ``path`` is free, or holds a figure of this kind from `write_figure`."""
    check_output(path, f"{kind} figure", lambda file: _mark(kind).encode() in file.read_bytes())
    if path is not None:
        _figure_format(path)


def write_figure(path: Path, figure: Any, kind: str, dpi: float) -> None:
    """Write a matplotlib figure, marked so that a later one of the same kind may replace it."""
    file_format = _figure_format(path)
    if file_format in _FORMATS_WITH_METADATA:
        marked: dict[str, Any] = {"metadata": {"Creator": _mark(kind)}}
    else:
        exif = Image.Exif()
        exif[ExifTags.Base.Software] = _mark(kind)
        marked = {"pil_kwargs": {"exif": exif}}
    with replacing(path) as file:
        figure.savefig(file, format=file_format, dpi=dpi, **marked)


def _mark(kind: str) -> str:
    return f"pyramids-figure:{kind}"


def _figure_format(path: Path) -> str:
    known, file_format = _FORMATS_WITH_METADATA + _FORMATS_WITH_EXIF, path.suffix[1:].lower() or "png"
    if file_format not in known:
        raise ValueError(f"{path} is not named as a figure. End its name with one of: {', '.join(known)}.")
    return file_format
