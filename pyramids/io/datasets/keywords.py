"""Images' keywords, from a table or from a folder for each keyword. The forms are in docs/keywords.md."""

import csv
import hashlib
import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from graphmodels import FormatError
from pyramids.io.datasets.lists import read_text
from pyramids.io.images.reader import IMAGE_SUFFIXES
from pyramids.io.manifest import text_of_cell

TABLES = ("keywords.csv", "tags.csv")

# Headings, without case, digits or punctuation. An earlier one wins.
_IMAGE_HEADINGS = (
    *("image", "filename", "file", "path", "filepath", "imagepath", "imagename", "imagefile", "sourcefile"),
    *("photo", "picture", "img", "images", "imageid", "name", "id"),
)
_LIST_HEADINGS = ("keywords", "tags", "labels", "words", "classes", "categories")
_WORD_HEADINGS = ("keyword", "tag", "label", "word", "class", "category")
_KEYWORD_HEADINGS = [heading for pair in zip(_LIST_HEADINGS, _WORD_HEADINGS) for heading in pair]
_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n", ""}
_NUMBERING_HEADINGS = (*_IMAGE_HEADINGS, "index", "number", "row", "fold", "split")


def read_keyword_table(path: Path, class_names: Collection[str] = ()) -> dict[str, list[str]]:
    """Each image's keywords, by the image's name as the table spells it.

    Args:
        path: A CSV file.
        class_names: Names that are one keyword each, whatever spaces or commas they hold.
    """
    rows = _rows(path)
    headings = [re.sub(r"[\W\d_]", "", cell.lower()) for cell in rows[0]]
    image_heading = next((each for each in _IMAGE_HEADINGS if each in headings and _is_heading(each, rows[0])), None)
    keyword_heading = next((each for each in _KEYWORD_HEADINGS if each in headings), None)
    are_files = [row[0].lower().endswith(IMAGE_SUFFIXES) for row in rows]
    has_header = image_heading or keyword_heading or (len(rows) > 1 and all(are_files[1:]))
    if are_files[0] or not has_header:
        return _split_lists([(row[0], row[1:]) for row in rows], class_names, one_word_a_cell=False)

    image_column = headings.index(image_heading) if image_heading else int(headings[0] == keyword_heading)
    header, body = rows[0], [row + [""] * (len(headings) - len(row)) for row in rows[1:]]
    if "error" in headings:  # a manifest has a row for each image that could not be read
        body = [row for row in body if not row[headings.index("error")]]
    others = [column for column, title in enumerate(header) if column != image_column and title]
    ticked = [column for column in others if {row[column].lower() for row in body} <= _YES | _NO]
    if ticked and (keyword_heading is None or (ticked == others and len(others) > 1)):
        for column in others:
            if column not in ticked and headings[column] not in _NUMBERING_HEADINGS:
                _refuse_stray_cell(path, header[column], [(row[image_column], row[column]) for row in body])
        entries = [(row[image_column], [header[n] for n in ticked if row[n].lower() in _YES]) for row in body]
        return _split_lists(entries, [*class_names, *header], one_word_a_cell=True)

    columns = [column for column in others if keyword_heading in (None, headings[column])]
    if len(columns) != 1 and keyword_heading is None:
        raise FormatError(f"{path} has no column called keywords. Its columns are {', '.join(header)}.")
    # A list that was typed without quotes runs on into cells that have no heading.
    run_on = len(header) if any(header[columns[-1] + 1 :]) else columns[-1] + 1
    if any(header[columns[-1] + 1 :]) and (long := [row for row in body if any(row[run_on:])]):
        raise FormatError(f"{path}: the row of {long[0][0]} has more cells than the header. Put its list in quotes.")
    entries = [(row[image_column], [row[column] for column in columns] + row[run_on:]) for row in body]
    return _split_lists(entries, class_names, one_word_a_cell=keyword_heading in _WORD_HEADINGS)


def first_copies(images: list[Path]) -> dict[Path, Path]:
    """For each file, the first one with the same content. Names say nothing: each folder may have a 1.jpg."""
    sizes = {image: image.stat().st_size for image in images}
    n_of_size, first, copies = Counter(sizes.values()), dict[object, Path](), {}
    for image, size in sizes.items():
        content = hashlib.sha256(image.read_bytes()).digest() if n_of_size[size] > 1 else size
        copies[image] = first.setdefault(content, image)
    return copies


def _rows(path: Path) -> list[list[str]]:
    text = re.sub(r"\A(\s*(sep=.|# .*)\r?\n)*\s*?(?=[^\r\n])", "", read_text(path))  # Excel may write sep=;
    delimiter = re.search(r"[,;\t]", re.sub(r'"[^"]*"', "", text[:10_000]))
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter[0] if delimiter else ",", skipinitialspace=True)
        rows = [[text_of_cell(cell.strip()) for cell in row] for row in reader]
    except csv.Error as error:
        raise FormatError(f"{path} is not a CSV file. ({error})") from None
    rows = [row for row in rows if any(row)]
    if not any(len(row) > 1 for row in rows):
        raise FormatError(f"{path} lists no keywords. Write rows such as: cow.jpg,cow;grass")
    return rows


def _refuse_stray_cell(path: Path, heading: str, cells: list[tuple[str, str]]) -> None:
    """A column that is mostly ticks is a keyword's, and must not be passed over for a slip."""
    filled = [(image, cell) for image, cell in cells if cell]
    strays = [(image, cell) for image, cell in filled if cell.lower() not in _YES | _NO]
    if 2 * len(strays) <= len(filled):
        image, cell = strays[0]
        raise FormatError(f"{path}: {image} has {cell!r} under {heading!r}. Write 1 or 0, or remove the column.")


def _is_heading(heading: str, first_row: list[str]) -> bool:
    """False of an image called photo_1."""
    return heading in (re.sub(r"[\W_]", "", cell.lower()) for cell in first_row)


def _split_lists(
    entries: list[tuple[str, list[str]]], class_names: Collection[str], one_word_a_cell: bool
) -> dict[str, list[str]]:
    whole = {name.casefold() for name in class_names}
    keywords: dict[str, list[str]] = defaultdict(list)
    for image, cells in entries:
        for cell in cells:
            keywords[image] += [cell] if cell.casefold() in whole else _items(cell)
        keywords.setdefault(image, [])
    if not one_word_a_cell and _spaces_separate(list(keywords.values()), whole):
        return {image: " ".join(words).split() for image, words in keywords.items()}
    return dict(keywords)


def _items(cell: str) -> list[str]:
    """The words of ``cow; grass``, or of ``['cow', 'grass']`` as pandas writes a list."""
    if re.fullmatch(r"\[.*\]|\{.*\}|\([\"'].*\)", cell):
        quoted = re.findall(r"""(["'])(.*?)\1""", cell)
        return [word for _, word in quoted] if quoted else _items(cell[1:-1])
    return [word.strip() for word in re.split(r"[,;|\n]", cell) if word.strip()]


def _spaces_separate(lists: list[list[str]], class_names: set[str]) -> bool:
    """True of "cow grass" beside "grass sky"; false of "polar bear" beside "sea lion"."""
    phrases = {phrase.casefold() for words in lists for phrase in words}
    if any(len(words) > 1 for words in lists) or phrases <= class_names:
        return False
    uses = Counter(word for phrase in phrases for word in set(phrase.split()))
    return set(uses) <= class_names or max(uses.values()) > 1
