"""Class lists and split lists. The forms are in docs/datasets.md."""

import csv
import html
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from graphmodels import FormatError

Colour = tuple[int, ...]

_BYTE = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_COLOUR = rf"""["']?(?P<colour>#[0-9a-fA-F]{{6}}|(?:rgb)?[(\[]?{_BYTE}(?:[\s,;]+{_BYTE}){{2}}[)\]]?)["']?"""
_ID = r"""["']?(?P<id>-?\d+)(?:\.0)?["']?"""
_NAME = r"(?P<name>.+?)"
_GAP = r"(?P<gap>\s+-\s+|\s*[-=]>\s*|[.)]\s+|[\s,;:=|]+)"  # between an id and a name
_SEP = r"[\s,;:=|]+"
# The first form that fits every line is the file's.
_COLOUR_FORMS = [
    re.compile(form)
    for form in (
        rf"{_NAME}:{_COLOUR}:[^:]*(?::[^:]*)?",  # CVAT: then parts and actions
        rf'{_ID}\s+{_COLOUR}\s+[\d.]+\s+[01]\s+[01]\s+"{_NAME}"',  # ITK-SNAP: then opacity and visibility
        rf"{_ID}{_GAP}(?P<name>.*?[^\d\s,;].*?){_SEP}{_COLOUR}(?:{_SEP}{_BYTE})?",
        rf"{_ID}{_SEP}{_COLOUR}{_SEP}(?P<name>.*[^\d\s,;].*)",
        rf"{_NAME}{_SEP}{_COLOUR}{_SEP}255",
        rf"{_NAME}{_GAP}{_ID}{_SEP}{_COLOUR}",
        rf"{_NAME}{_SEP}{_COLOUR}",
        rf"{_COLOUR}{_SEP}{_NAME}",
    )
]
_ID_FORMS = [
    re.compile(form)
    for form in (
        rf"{_ID}{_GAP}{_NAME}",
        rf"(?i:class|label|id)[ _]?{_ID}(?P<gap>\s*[:=]\s*|\s+-\s+){_NAME}",
        rf"[(\[]{_ID}(?P<gap>[)\]][\s:]*){_NAME}",
        rf"{_NAME}{_GAP}{_ID}",
        rf"(?P<name>[^,;\t]+)(?P<gap>[,;\t]\s*){_ID}[,;\t].*",
    )
]
_COMMENT_LINE = re.compile(r"//|#(?![0-9a-fA-F]{6}[\s,;:=]|\d+(?:\s|$))|sep=.$")  # Excel may write the last
_TRAILING_COMMENT = re.compile(r'\s+#(?![0-9a-fA-F]{6}\b|\d)[^"]*$')
_VALUE = re.compile(r'(?<![^\s,;:="])-?\d+(?![^\s,;:=.)"])|#[0-9a-fA-F]{6}')  # an id or a colour
_TITLE = re.compile(
    r"(?i).*:|\[.*\]|class(es)?|labels|names|categories|(class|label|category)[ _]?(names?|list|labels?)"
)
_PERHAPS_TITLE = re.compile(r"(?i)name|label|category|.*\b(classes|labels|legend|categories|class names)\b.*")

# Headings, without case or punctuation. An earlier one wins.
_NAME_HEADINGS = (
    *("name", "classname", "labelname", "categoryname", "names", "classnames", "class", "classes"),
    *("label", "labels", "category", "title", "description"),
)
_ID_HEADINGS = (
    *("pixelvalue", "maskvalue", "value", "id", "classid", "labelid", "categoryid", "label", "class", "code"),
    *("classindex", "labelindex", "index", "idx", "number", "trainid"),
)
_COLOUR_HEADINGS = ("colour", "color", "rgb", "hex", "colorrgb", "rgbvalues", "hexcode", "colorcode", "hexcolor")
_STATISTIC_HEADINGS = ("count", "pixels", "frequency", "weight", "area", "images")


class _Line(NamedTuple):
    path: Path
    number: int
    text: str
    indent: str  # tabs here are empty cells

    def error(self, fault: str) -> FormatError:
        return FormatError(f"{self.path}, line {self.number}: {self.text!r} {fault}")


class _Class(NamedTuple):
    line: _Line
    name: str
    id: int | None = None
    colour: Colour | None = None


def read_lines(path: Path) -> list[str]:
    """The lines that are neither blank nor comments, stripped."""
    return [line.text for line in _lines(path) if line.text and not line.text.startswith("# ")]


def read_classes(path: Path, masks_are_coloured: Callable[[], bool] = lambda: False) -> list[str] | dict[Any, str]:
    """Names by id, ``{id: name}`` or ``{(r, g, b): name}``.

    Args:
        path: The class list.
        masks_are_coloured: Asked only if the list has both ids and colours.
    """
    if path.suffix.lower() == ".html":
        return _msrc_legend(path)
    lines = [line for line in _lines(path) if line.text.strip(',;"\t') and not _COMMENT_LINE.match(line.text)]
    if path.suffix.lower() != ".csv":
        lines = [line._replace(text=_TRAILING_COMMENT.sub("", line.text)) for line in lines]
    if lines and re.match(r'[\[{]\s*("|$)', lines[0].text):
        raise lines[0].error("looks like JSON. Write one class on each line, as name or id,name.")
    classes = lines and (_under_header(lines) or _by_form(lines) or _by_position(lines))
    if not classes:
        raise FormatError(f"{path} names no class. Fill it in, or remove it.")
    first = classes[0]
    if first.id is None and first.colour is None:
        return [each.name for each in classes[first.name == "__ignore__" :]]  # LabelMe gives that one the id -1
    by_colour = first.id is None or (first.colour is not None and masks_are_coloured())
    names: dict[Any, str] = {}
    for each in classes:
        key = each.colour if by_colour else each.id
        if names.setdefault(key, each.name) != each.name:
            raise each.line.error(f"gives one id or colour to two classes: {key} is already {names[key]!r}.")
    return names


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without any BOM."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8. ({error})") from None


def _lines(path: Path) -> list[_Line]:
    return [
        _Line(path, number, line.strip(), line[: len(line) - len(line.lstrip("\t"))])
        for number, line in enumerate(read_text(path).splitlines(), 1)
    ]


def _under_header(lines: list[_Line]) -> list[_Class] | None:
    """The classes of a table that names its columns. Titles may stand above it."""
    for place, header in enumerate(lines[:3]):
        rows = lines[place + 1 :]
        for delimiter in "\t;,| ":
            headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in _cells(header.indent + header.text, delimiter)]
            known = set(headings) & {*_NAME_HEADINGS, *_ID_HEADINGS, *_COLOUR_HEADINGS, *"rgb"}
            if len(headings) < 2 or not known & set(_NAME_HEADINGS) or _VALUE.search(header.text):
                continue
            if not rows and len(known) > 1:
                raise header.error("is a header with no class under it.")
            # One heading alone may be a class called "label", so the rows must look like a table too.
            is_table = len(known) > 1 or (delimiter != " " and all(delimiter in row.text for row in rows))
            if rows and is_table and (classes := _read_table(header, headings, rows, delimiter)):
                return classes
    return None


def _read_table(header: _Line, headings: list[str], lines: list[_Line], delimiter: str) -> list[_Class] | None:
    rows = [_cells(line.indent + line.text, delimiter) for line in lines]
    if delimiter == " " and any(len(row) != len(headings) for row in rows):
        return None
    if any(any(row[len(headings) :]) for row in rows):  # cells were split apart, so the columns cannot be trusted
        return None
    columns = {head: [row[n] if n < len(row) else "" for row in rows] for n, head in enumerate(headings)}
    numeric = [head for head, cells in columns.items() if all(re.fullmatch(_ID, cell) for cell in cells)]
    named = [head for head in _NAME_HEADINGS if head in columns]
    name = next((head for head in named if head not in numeric or head not in _ID_HEADINGS), named[0])
    candidates = [head for head in _ID_HEADINGS if head in columns and head != name]
    ids = next((columns[head] for head in candidates if head in numeric or head not in _NAME_HEADINGS), None)
    colours = next((columns[head] for head in _COLOUR_HEADINGS if head in columns), None)
    if colours and not any(re.fullmatch(_COLOUR, cell) for cell in colours):
        colours = None  # such as "blue"
    for channels in ("r", "g", "b"), ("red", "green", "blue"):
        if set(channels) <= columns.keys():
            colours = [" ".join(parts) for parts in zip(*(columns[channel] for channel in channels))]
    if ids is None and colours is None:
        if name in numeric and name in _ID_HEADINGS:
            return None  # the ids are known, but the names' heading is not
        positions = [str(number) for number in range(len(rows))]
        if any(head != name and head not in _STATISTIC_HEADINGS and columns[head] != positions for head in numeric):
            raise header.error("has a column of numbers that may be ids. Call it id, or remove it.")
    classes = []
    for row, line in enumerate(lines):
        found_id = ids and re.fullmatch(_ID, ids[row])
        found_colour = colours and re.fullmatch(_COLOUR, colours[row])
        if not columns[name][row] or (ids and not found_id) or (colours and not found_colour):
            raise line.error(f"lacks a name, id or colour that the header {header.text!r} calls for.")
        fields = (found_id.groupdict() if found_id else {}) | (found_colour.groupdict() if found_colour else {})
        classes.append(_class(line, fields, columns[name][row]))
    return classes


def _by_form(lines: list[_Line]) -> list[_Class] | None:
    """The classes, if the lines give ids or colours. None if they are only names, which may hold digits."""
    texts = [line.text.rstrip(",;:\t ") for line in lines]
    texts = [line.text if _COLOUR_FORMS[0].fullmatch(line.text) else text for line, text in zip(lines, texts)]
    n_titles = 0
    while n_titles < min(3, len(lines) // 2) and _is_heading(lines[n_titles].text):
        n_titles += 1
    lines, texts = lines[n_titles:], texts[n_titles:]
    if all(re.fullmatch(r"-?\d+[\s,;:=]+-?\d+", text) for text in texts):
        return _pairs_of_numbers(lines)
    attempts = [[form.fullmatch(text) for text in texts] for form in _COLOUR_FORMS]
    if all(sum(map(bool, attempt)) <= len(lines) / 2 for attempt in attempts):  # or part of a colour could be an id
        attempts += [[form.fullmatch(text) for text in texts] for form in _ID_FORMS]
    for attempt in attempts:
        matches = [match for match in attempt if match]
        if len(matches) == len(lines) and not _numbers_belong_to_names(lines, matches):
            names = _without_extra_columns(lines, matches)
            return [_class(line, match.groupdict(), name) for line, match, name in zip(lines, matches, names)]
    for attempt in attempts:
        matches = [match for match in attempt if match]
        is_deliberate = all(_is_delimited(match) for match in matches)
        is_most = len(matches) > len(lines) / 2 or (is_deliberate and len(matches) >= len(lines) / 2)
        if is_most and len(matches) < len(lines) and (is_deliberate or _all_differ([m["name"] for m in matches])):
            odd = lines[attempt.index(None)]
            raise odd.error("lacks the id or colour that other lines have. Add it, or start the line with #.")
    return None


def _is_heading(text: str) -> bool:
    """Whether a line above ids or colours is a title or a header, and not a class that lacks its id."""
    return not _VALUE.search(text) and bool(
        _TITLE.fullmatch(text)
        or _PERHAPS_TITLE.fullmatch(text)
        or re.search(r"[,;\t|]", text)
        or set(re.split(r"[\s:=]+", text.lower())) & {"id", "index", "value", "name", "rgb"}
    )


def _is_delimited(match: re.Match[str]) -> bool:
    """Whether more than a space sets the line's number apart from its name."""
    return bool(match.groupdict().get("gap", ",").strip(" ")) or match["name"].startswith('"')


def _numbers_belong_to_names(lines: list[_Line], matches: list[re.Match[str]]) -> bool:
    """True for "grade 1", "grade 2"; false for "sky 1", "road 2"."""
    if all(map(_is_delimited, matches)):
        return False
    names, ids = [match["name"] for match in matches], [int(match["id"]) for match in matches]
    if _all_differ(names):
        return "colour" in matches[0].groupdict() and not _all_differ(ids)
    if "colour" in matches[0].groupdict() or not _all_differ(ids) or (len(set(names)) == 1 and ids == sorted(ids)):
        return True
    is_numbered = matches[0].start("id") < matches[0].start("name") and max(ids) - min(ids) == len(ids) - 1
    if len(set(names)) > 1 and (min(ids) <= 0 or is_numbered):
        return False  # several ids share a name
    repeated = next(line for place, line in enumerate(lines) if names[place] in names[:place])
    raise repeated.error("may be a name, or a name and an id. Write each line as id,name.")


def _without_extra_columns(lines: list[_Line], matches: list[re.Match[str]]) -> list[str]:
    """Each name, without any cells after it, unless those are needed to tell the classes apart."""
    whole = [match["name"] for match in matches]
    if "id" in matches[0].groupdict() and all(re.match(r"-?\d+[\s,;]+\S", name) for name in whole):
        if not all(map(_is_delimited, matches)) or all(re.match(r"-?\d+[,;\t]", name) for name in whole):
            raise lines[0].error("has two numbers that may be its id. Add a header, with a column called id.")
    delimiter = matches[0].groupdict().get("gap", "").strip(" ")[:1]
    if delimiter and delimiter in ",;\t|":
        first_cells = [_cells(name, delimiter)[0] for name in whole]
        if len(set(first_cells)) == len(set(whole)):
            return first_cells
    return [_unquoted(name) for name in whole]


def _pairs_of_numbers(lines: list[_Line]) -> list[_Class]:
    """Where the names are numbers too, the ids are the column that counts from 0 or 1."""
    left, right = zip(*(re.findall(r"-?\d+", line.text) for line in lines))
    counting = [list(range(start, start + len(lines))) for start in (0, 1)]
    readings = {(ids, names) for ids, names in ((left, right), (right, left)) if sorted(map(int, ids)) in counting}
    if len(readings) != 1:
        raise lines[0].error("has two numbers that may be its id. Add the header id,name or name,id.")
    return [_Class(line, name, int(number)) for line, number, name in zip(lines, *readings.pop())]


def _by_position(lines: list[_Line]) -> list[_Class]:
    """One name on each line. Here a line too many would shift all the others."""
    first, title = lines[0], _unquoted(lines[0].text.rstrip(",;"))
    if all(line.text.endswith(":::") for line in lines):  # a label map without colours
        return [_Class(line, line.text[:-3]) for line in lines]
    if len(lines) == 1 and not _TITLE.fullmatch(title):
        return [_Class(first, name) for name in _cells(first.text, ";" if ";" in first.text else ",") if name]
    is_table = first.path.suffix.lower() == ".csv"
    # pandas heads a column that has no name with 0.
    is_count = title in ("0", str(len(lines) - 1)) and not any(line.text.isdigit() for line in lines[1:])
    if _TITLE.fullmatch(title) or (is_table and _PERHAPS_TITLE.fullmatch(title)):
        lines = lines[1:]
    elif _PERHAPS_TITLE.fullmatch(title) or is_count or re.match(r"(?i)(class|name|label|id)\w*[,;\t]", title):
        raise first.error("may be a heading or a class. Start it with #, or write each line as id,name.")
    for line in lines:
        if line.text.startswith("#") or not re.search(r"[^-=_*\s]", line.text):
            raise line.error("may be a comment or a class. Remove it, or write each line as id,name.")
    return [_Class(line, _unquoted(line.text.rstrip(",;"))) for line in lines]


def _class(line: _Line, fields: dict[str, str], name: str) -> _Class:
    number = int(fields["id"]) if "id" in fields else None
    return _Class(line, name, number, _colour(fields["colour"]) if "colour" in fields else None)


def _colour(text: str) -> Colour:
    return tuple(bytes.fromhex(text[1:])) if text.startswith("#") else tuple(map(int, re.findall(r"\d+", text)))


def _cells(text: str, delimiter: str) -> list[str]:
    text = text.replace("\t", " ") if delimiter == " " else text
    return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]


def _unquoted(name: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*)\1""", name)
    return quoted[2].replace('""', '"').strip() if quoted else name


def _all_differ(values: list[Any]) -> bool:
    return len(set(values)) == len(values)


def _msrc_legend(path: Path) -> dict[Any, str]:
    """The rows of an HTML table that hold a name, then red, green and blue."""
    named = {}
    for row in re.findall(r"<tr.*?</tr>", path.read_text(encoding="latin-1"), re.DOTALL):
        text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", row)).split())
        if match := re.fullmatch(f"{_NAME} {_COLOUR}", text):
            named[_colour(match["colour"])] = match["name"]
    return named
