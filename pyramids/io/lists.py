"""Class lists, legends and split lists."""

import html
import re
from pathlib import Path
from typing import Any

from graphmodels.errors import FormatError

_RGB = r"(?P<r>\d{1,3})[\s,;]+(?P<g>\d{1,3})[\s,;]+(?P<b>\d{1,3})"
_FORMS = (
    re.compile(rf"(?P<name>.*?[^\d\s,;:].*?)[\s,;:]+\(?{_RGB}\)?:*"),
    re.compile(rf"{_RGB}[\s,;:]+(?P<name>.+)"),
    re.compile(r"(?P<name>.+?)[\s,;:]+#(?P<hex>[0-9a-fA-F]{6})"),
    re.compile(r"(?P<id>-?\d+)[\s,;:]+(?P<name>.+)"),
)


def read_lines(path: Path) -> list[str]:
    """The lines that are neither blank nor comments, stripped."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError as error:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8. ({error})") from None
    return [line.strip() for line in lines if line.strip() and not line.startswith("# ")]


def read_classes(path: Path) -> list[str] | dict[Any, str]:
    """Names in order; or ``{id: name}`` or ``{(r, g, b): name}`` if every line has an id or a colour."""
    if path.suffix.lower() == ".html":
        return _msrc_legend(path)
    if not (lines := read_lines(path)):
        raise FormatError(f"{path} names no class. Fill it in, or remove it.")
    for form in _FORMS:
        for rows in (lines, lines[1:] if path.suffix.lower() == ".csv" else []):
            if rows and all(matches := [form.fullmatch(line) for line in rows]):
                named = {_key(match.groupdict()): match["name"].strip('"') for match in matches if match}
                if len(named) < len(rows):
                    raise FormatError(f"{path} gives one id or colour to two classes.")
                return named
    return lines


def _key(found: dict[str, str]) -> Any:
    if "id" in found:
        return int(found["id"])
    return tuple(bytes.fromhex(found["hex"])) if "hex" in found else tuple(int(found[part]) for part in "rgb")


def _msrc_legend(path: Path) -> dict[Any, str]:
    """The rows of an HTML table that hold a name, then red, green and blue."""
    named = {}
    for row in re.findall(r"<tr.*?</tr>", path.read_text(encoding="latin-1"), re.DOTALL):
        if match := _FORMS[0].fullmatch(" ".join(html.unescape(re.sub(r"<[^>]*>", " ", row)).split())):
            named[_key(match.groupdict())] = match["name"]
    return named
