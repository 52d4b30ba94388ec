"""CSV, TSV and the like: numeric columns, one of which may be a column of labels."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from netsim.arrays import Array
from netsim.data.dataset import Dataset, Reading
from netsim.data.memory import label_column
from netsim.data.text import MAYBE_THOUSANDS, MISSING, SEPARATORS, Row, is_number, refuse_if_data
from netsim.errors import ScenarioError

_HEAD_ROWS = 50
_CHUNK_CELLS = 100_000
_TRUTH = {"true": "1", "false": "0"}
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


def parse_table(name: str, text: str, reading: Reading) -> Dataset:
    """The separator, the header and a title above it are told from the first rows."""
    separator = max(SEPARATORS, key=lambda each: _fit(text, each))
    rows = _rows(name, text, separator)
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        raise ScenarioError(f"{name} has no rows.")
    width = _usual_width(head)
    notes = []
    while len(head) > 1 and _is_title(head[0].cells, width):
        where = f"{name}, line {head[0].line}"
        refuse_if_data(head.pop(0), where)
        notes.append(f"{where}: read as a title, and left out.")
    has_header = _has_header(name, head) if reading.header is None else reading.header
    header = [cell.strip() for cell in head.pop(0).cells] if has_header else None
    if header is None and isinstance(reading.label, str):
        raise ScenarioError(f"problem.label: {name} has no header. Give the column's number, from 1.")
    columns = header or [str(number + 1) for number in range(width)]
    kept = list(range(len(columns)))
    label = kept.pop(label_column(name, columns, reading.label)) if reading.labelled else None
    if kept[:1] == [0] and columns[0] in ("", "Unnamed: 0"):
        notes.append(f"{name}: the first column has no name, so it is read as row names and left out.")
        kept.pop(0)
    features, labels = _Body(name, columns, kept, label).read(chain(head, rows))
    return Dataset(name, features, labels, columns=header and [header[k] for k in kept], notes=notes)


def _rows(name: str, text: str, separator: str) -> Iterator[Row]:
    """The rows that hold something, without their trailing empty cells."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells and not _is_comment(cells, separator):
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise ScenarioError(
            f"{name}, line {reader.line_num}: {error}. Look for an unclosed quote at or above that line."
        ) from error


def _is_comment(cells: list[str], separator: str) -> bool:
    # "#N/A,1,2" is a row with a hole, and "#,x,y" is a header.
    return cells[0][:1] == "#" and (len(cells) == 1 or " " in (separator, cells[0][1:2]))


def _fit(text: str, separator: str) -> tuple[float, bool]:
    """How well a separator explains the first rows: the share of cells that are numbers."""
    try:
        head = list(islice(_rows("", text[:1_000_000], separator), _HEAD_ROWS))
    except ScenarioError:
        return -1.0, False
    cells = [cell for row in head for cell in row.cells[:100]]
    if not head or _usual_width(head) == 1:
        return 0.0, separator == ","
    return sum(map(_is_numeric, cells)) / len(cells), False


def _usual_width(head: list[Row]) -> int:
    counts = Counter(len(row.cells) for row in head)
    with_numbers = Counter(len(row.cells) for row in head if any(map(_is_numeric, row.cells)))
    return max((with_numbers or counts).items(), key=lambda item: (item[1], item[0]))[0]


def _plain(cell: str) -> str:
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    return _TRUTH.get(cell.lower(), cell)


def _is_numeric(cell: str) -> bool:
    return is_number(_plain(cell).replace(",", "."))


def _is_title(cells: list[str], width: int) -> bool:
    if not any(map(_is_numeric, cells)) and len(cells) >= width:
        return False
    return (
        len(cells) < width and not _is_numeric(cells[0]) and sum(map(_is_numeric, cells)) <= len(cells) // 2
    )


def _has_header(name: str, head: list[Row]) -> bool:
    first = head[0].cells
    numbers = [cell.strip() for cell in first if _is_numeric(cell)]
    if not numbers:
        return True
    below = head[1].cells if len(head) > 1 else []
    words = [a for a, b in zip(first, below) if _is_numeric(b) and not _is_numeric(a)]
    named = any(word.strip().lower() not in MISSING for word in words)
    counting = numbers == [str(number) for number in range(len(numbers))]
    if named and counting and len(numbers) > 1:
        return True
    if named or (counting and len(numbers) == len(first) > 2):
        raise ScenarioError(
            f"{name}, line {head[0].line}: {', '.join(first[:6])[:80]!r} could be a header or data. "
            "Set problem.header to true or false."
        )
    return False


class _Body:
    """Converts the rows a chunk at a time, so that the cells are never all in memory as text."""

    def __init__(self, name: str, columns: list[str], kept: list[int], label: int | None) -> None:
        self.name, self.columns, self.kept, self.label = name, columns, kept, label
        #: Where a number was first written with a decimal comma that is certain, that is not, or a point.
        self.marks: dict[str, str] = {}

    def read(self, rows: Iterator[Row]) -> tuple[Array, Array | None]:
        blocks = [np.empty((0, len(self.kept)))]
        labels: list[Row] = []
        while chunk := list(islice(rows, _CHUNK_CELLS // len(self.columns) + 1)):
            for line, cells in chunk:
                if len(cells) != len(self.columns):
                    raise ScenarioError(
                        f"{self.name}, line {line}: the last value is in column {len(cells)}, but the table "
                        f"has {len(self.columns)} columns. Give each column one value, or remove the row."
                    )
            blocks.append(self._numbers(chunk, self.kept))
            if self.label is not None:
                labels += [Row(line, [" ".join(cells[self.label].split())]) for line, cells in chunk]
        result = np.concatenate(blocks), None if self.label is None else self._labels(labels, self.label)
        if "unsure" in self.marks and ("comma" not in self.marks):
            raise ScenarioError(
                f"{self.marks['unsure']}, in which the comma may mark decimals or thousands. "
                "Save the numbers with a decimal point and no separator of thousands."
            )
        if "comma" in self.marks and "point" in self.marks:
            raise ScenarioError(
                f"{self.marks['point']}, but other numbers have a decimal comma. Write all of them one way, "
                "with no separator of thousands."
            )
        return result

    def _numbers(self, chunk: list[Row], kept: list[int]) -> Array:
        try:
            block = np.array([cells for _, cells in chunk], object)[:, kept].astype(np.float64)
            if np.isfinite(block).all():
                return block
        except ValueError:
            pass
        numbers = [[self._number(line, k, cells[k]) for k in kept] for line, cells in chunk]
        return np.array(numbers)

    def _number(self, line: int, column: int, cell: str) -> float:
        plain = _plain(cell)
        if _WITH_COMMA.fullmatch(plain):
            self._mark("unsure" if MAYBE_THOUSANDS.fullmatch(plain) else "comma", line, column, cell)
            plain = plain.replace(",", ".")
        elif "." in plain:
            self._mark("point", line, column, cell)
        if is_number(plain) and np.isfinite(number := float(plain)):
            return number
        if plain.lower() in MISSING or is_number(plain):
            mend = "a missing (NaN) or infinite value. Fill in a finite number, or remove the row"
        else:
            mend = "not a plain number. Write it as one, remove the column, or name it in problem.label"
        raise ScenarioError(f"{self._where(line, column, cell)}, {mend}.")

    def _mark(self, kind: str, line: int, column: int, cell: str) -> None:
        if kind not in self.marks:
            self.marks[kind] = self._where(line, column, cell)

    def _where(self, line: int, column: int, cell: str) -> str:
        return f"{self.name}, line {line}: column {self.columns[column]!r} is {cell.strip()[:40]!r}"

    def _labels(self, labels: list[Row], column: int) -> Array:
        first_lines = {cells[0]: line for line, cells in reversed(labels)}
        if all(_is_numeric(label) or label.lower() in MISSING for label in first_lines):
            meaning: dict[str, float | str] = {
                label: self._number(line, column, label) for label, line in first_lines.items()
            }
        else:
            # "Yes" and "yes" are one label, spelled the commoner way.
            counts = Counter(cells[0] for _, cells in labels)
            spelling = {label.casefold(): label for label, _ in reversed(counts.most_common())}
            meaning = {label: spelling[label.casefold()] for label in counts}
            for label in MISSING & set(spelling):
                self._number(first_lines[spelling[label]], column, spelling[label])
        return np.array([meaning[cells[0]] for _, cells in labels])
