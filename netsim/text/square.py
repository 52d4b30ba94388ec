"""Square matrices of numbers, which may have titles, a header and a column of names."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.text.numbers import Numbers, number
from netsim.text.rows import Row, skipped_note, usual_width

MOST_COLUMNS = 5000


class Square(NamedTuple):
    """A square matrix, NaN where a cell is empty, with the names of its rows if it has any."""

    values: Array
    names: list[str] | None
    #: The titles above it.
    skipped: list[Row]


def square_matrix(rows: Iterable[Row]) -> Square:
    table = _without_margins(rows)
    width = usual_width(len(row.cells) for row in table)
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
    left = min(row.margin for row in numeric)
    right = max(row.width for row in numeric)
    return [Row(row.line, row.cells[left:right]) if any(row.cells[left:right]) else row for row in table]


def _is_numbers(row: Row) -> bool:
    """Numbers, perhaps after a name. A title that ends in a number has too few to pass."""
    filled = [number(cell) for cell in islice(filter(None, row.cells), 50)]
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
    reader = Numbers()
    for i, row in enumerate(body):
        cells = row.cells[labelled:]
        numbers = reader.read(row.line, cells)
        if None in numbers:
            raise ScenarioError(f"line {row.line}: {cells[numbers.index(None)]!r} is not a plain number")
        values[i] = numbers
    reader.check()
    return values
