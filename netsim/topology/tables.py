"""Text tables as people and spreadsheets save them: rows of cells, and square matrices of numbers."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.data.text import MAYBE_THOUSANDS, MISSING, SEPARATORS, Row, open_text
from netsim.errors import ScenarioError

MOST_BYTES = 2**30
MOST_COLUMNS = 5000
_HEAD_LINES = 20

#: A comment (but not a spreadsheet's #REF!), or the attributes that networkx writes after an edge.
_NOT_DATA = re.compile(r'^\s*"?(#(?![A-Z/0]+[!?]|N/A)|%|//).*|\s(#|//)\s.*|[\s,;]\{.*\}\s*$')
_QUOTED = re.compile(r'"[^"]*"')
_PADDING = re.compile(r"(?<=[;|,])\s+")
_MISSING = MISSING | {"-", "none"}


class Square(NamedTuple):
    """A square matrix, NaN where a cell is empty, with the names of its rows if it has any."""

    values: Array
    names: list[str] | None
    #: The titles above it.
    skipped: list[Row]


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Puts the key and the file before the message of any `ScenarioError`."""
    try:
        yield
    except ScenarioError as error:
        raise ScenarioError(f"{where}: {error}") from None


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise ScenarioError(f"the file is past the limit of {MOST_BYTES // 2**30} GiB")


def read_lines(path: Path) -> Iterator[str]:
    with open_text(path, "the file") as file:
        check_file_size(path)
        yield from file


def read_rows(path: Path) -> Iterator[Row]:
    """Every line that holds something other than a comment."""
    lines = ((number, text) for number, line in enumerate(read_lines(path), 1) if (text := _data_in(line)))
    head = list(islice(lines, _HEAD_LINES))
    usual = _usual_separator([text for _, text in head])
    for number, text in chain(head, lines):
        try:
            cells = _cells(text, usual)
        except csv.Error as error:
            raise ScenarioError(f"line {number}: {error}") from None
        if any(cells):
            yield Row(number, cells)


def _data_in(line: str) -> str:
    line = unicodedata.normalize("NFKC", line)
    if "#" in line or "%" in line or "/" in line or "{" in line:
        line = _NOT_DATA.sub("", line)
    return "" if line.isspace() else line


def _usual_separator(head: list[str]) -> str:
    """That of the later lines, since the first may be titles. Padding does not count."""
    bare = (_PADDING.sub("", _QUOTED.sub("_", line).strip()) for line in head[len(head) // 2 :])
    votes = Counter(next((each for each in SEPARATORS if each in line), "") for line in bare)
    return max(SEPARATORS, key=votes.__getitem__)


def _cells(line: str, usual: str) -> list[str]:
    quoted = '"' in line
    bare = (_QUOTED.sub("_", line) if quoted else line).rstrip()
    # Where spaces separate, a tab is one more space.
    for separator in SEPARATORS[1:-1] if usual == " " else usual + SEPARATORS[:-1]:
        if separator in bare:
            break
    else:
        if not quoted:
            return line.split()
        separator, line = " ", line.strip().replace("\t", " ")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def number(cell: str) -> float | None:
    """A cell's value, with either decimal mark: NaN if it is empty, and None if it is text."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan if cell.lower() in _MISSING else None


def skipped_note(rows: Iterable[Row]) -> list[str]:
    lines = [f"{row.line} ({' '.join(row.cells).strip()[:40]!r})" for row in rows]
    return [f"Lines read as a title or header: {', '.join(lines)}."] if lines else []


def square_matrix(rows: Iterable[Row]) -> Square:
    """A matrix that may have titles, a header and a column of names."""
    table = _without_margins(rows)
    width = Counter(len(row.cells) for row in reversed(table)).most_common(1)[0][0]
    start = next((i for i, row in enumerate(table) if _is_numbers(row)), len(table))
    above, body = table[:start], table[start:]
    if not body:
        raise ScenarioError("there is no row of numbers")
    header = above[-1].cells if above else []
    first = body[0].cells
    if _numbers_the_columns(first, body[1:], width):
        header, body = first, body[1:]
    for row in body:
        if len(row.cells) != width:
            raise ScenarioError(f"line {row.line} has {len(row.cells)} cells, where other rows have {width}")
    labels = [row.cells[0] for row in body]
    labelled = all(number(label) is None for label in labels) or (
        len(body) == width - 1 and (_counts(labels) or labels == header[-len(body) :])
    )
    size = width - labelled
    values = _values(body, labelled)
    if len(body) != size:
        message = f"the matrix has {len(body)} rows and {size} columns, but must be square."
        raise ScenarioError(" ".join([message, *skipped_note(above)]))
    columns = header[-size:] if len(header) in (size, width) and all(header[-size:]) else None
    if columns and above and header is above[-1].cells:
        above = above[:-1]
    names = labels if labelled else columns
    if names and len(set(names)) < size:
        raise ScenarioError(f"two rows are both named {Counter(names).most_common(1)[0][0]!r}. Rename one")
    if names and columns:
        place = {name.casefold(): i for i, name in enumerate(columns)}
        if names != columns and sorted(place) == sorted(name.casefold() for name in names):
            values = values[:, [place[name.casefold()] for name in names]]
    return Square(values, names, above)


def _without_margins(rows: Iterable[Row]) -> list[Row]:
    """The rows, less the empty columns that a spreadsheet leaves on either side."""
    table: list[Row] = []
    for row in rows:
        if max(row.width, len(table)) > MOST_COLUMNS + 1:
            raise ScenarioError(f"a matrix in text is limited to {MOST_COLUMNS:,} rows and columns")
        table.append(row)
    if not table:
        raise ScenarioError("the file is empty")
    numeric = [row for row in table if _is_numbers(row)] or table
    left = min(next(i for i, cell in enumerate(row.cells) if cell) for row in numeric)
    right = max(row.width for row in numeric)
    return [Row(row.line, row.cells[left:right]) if any(row.cells[left:right]) else row for row in table]


def _is_numbers(row: Row) -> bool:
    """Numbers, perhaps after a name. A title that ends in a number has too few to pass."""
    filled = [number(cell) for cell in row.cells if cell]
    numbers = len(filled) - filled.count(None)
    return numbers == len(filled) or (numbers >= 2 and 2 * numbers > len(filled))


def _counts(cells: list[str]) -> bool:
    values = [number(cell) for cell in cells]
    return values in (list(range(len(cells))), list(range(1, len(cells) + 1)))


def _numbers_the_columns(first: list[str], rest: list[Row], width: int) -> bool:
    """Whether a row of numbers is a header, as pandas and R write one."""
    if len(rest) == width:
        return _counts(first)
    labels = [row.cells[0] for row in rest]
    if not 1 < len(rest) == width - 1 or first[-len(rest) :] != labels:
        return False
    if len(first) == width and first[0][:1].isdigit():
        return False
    # A symmetric matrix with an empty diagonal also starts like this.
    return _counts(labels) or (
        all(map(str.isdecimal, labels))
        and len(set(labels)) == len(labels)
        and rest[0].cells[1:2] != first[:1]
    )


def _values(body: list[Row], labelled: bool) -> Array:
    values = np.empty((len(body), len(body[0].cells) - labelled))
    doubtful, decimal_comma = None, False
    for i, row in enumerate(body):
        cells = row.cells[labelled:]
        numbers = [number(cell) for cell in cells]
        if None in numbers:
            raise ScenarioError(f"line {row.line}: {cells[numbers.index(None)]!r} is not a plain number")
        values[i] = numbers
        for cell in cells:
            if "," in cell and MAYBE_THOUSANDS.fullmatch(cell):
                doubtful = doubtful or f"line {row.line}: the comma in {cell!r}"
            elif "," in cell:
                decimal_comma = True
    if doubtful and not decimal_comma:
        raise ScenarioError(f"{doubtful} could mark decimals or thousands. Use a decimal point and no commas")
    return values
