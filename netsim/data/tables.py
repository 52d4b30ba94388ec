"""CSV, TSV and the like: numeric columns, one of which may be a column of labels."""

import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.data.dataset import Dataset, Reading
from netsim.errors import ScenarioError
from netsim.text.numbers import MISSING, Numbers, is_float, is_numeric
from netsim.text.rows import HEAD_ROWS, Converters, Row, Table, refuse_if_data, skipped_note, usual_width


def read_table(path: Path, reading: Reading) -> Dataset:
    """The header, and titles above it, are told from the first rows."""
    table = Table(path, free_form=False)
    rows = (row if row.cells[-1] else Row(row.line, row.cells[: row.width]) for row in table.rows())
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise ScenarioError("the file has no rows")
    with_numbers = [row for row in head if any(map(is_numeric, row.cells))]
    width = usual_width(len(row.cells) for row in with_numbers or head)
    titles = []
    while len(head) > 1 and _is_title(head[0].cells, width):
        refuse_if_data(head[0])
        titles.append(head.pop(0))
    notes = skipped_note(titles)
    header = head.pop(0).cells if (_has_header(head) if reading.header is None else reading.header) else None
    if not head:
        raise ScenarioError("the file has no rows below its header")
    if header is None and isinstance(reading.label, str):
        raise ScenarioError("there is no header. Give problem.label as the column's number, from 1")
    columns = header or [str(number + 1) for number in range(width)]
    kept = list(range(len(columns)))
    label = kept.pop(reading.label_column(columns)) if reading.labelled else None
    if kept[:1] == [0] and columns[0] in ("", "Unnamed: 0"):
        notes.append("The first column has no name, so it is read as row names and left out.")
        kept.pop(0)
    body = _Body(columns, kept, label)
    features, labels = body.at_once(table, head[0]) or body.row_by_row(chain(head, rows))
    notes = [f"{path}: {note}" for note in notes]
    return Dataset(str(path), features, labels, columns=header and [header[k] for k in kept], notes=notes)


def _is_title(cells: list[str], width: int) -> bool:
    return len(cells) < width and not is_numeric(cells[0]) and sum(map(is_numeric, cells)) <= len(cells) // 2


def _has_header(head: list[Row]) -> bool:
    first = head[0].cells
    numbers = [cell for cell in first if is_numeric(cell)]
    if not numbers:
        return not all(map(_is_value, first))
    below = head[1].cells if len(head) > 1 else []
    named = any(not _is_value(cell) and is_numeric(under) for cell, under in zip(first, below))
    counting = all(cell == str(number) for number, cell in enumerate(numbers))
    if named and counting and len(numbers) > 1:
        return True
    if named or (counting and len(numbers) == len(first) > 2):
        raise ScenarioError(
            f"line {head[0].line}: {', '.join(first[:6])[:80]!r} could be a header or data. "
            "Set problem.header to true or false"
        )
    return False


class _Body:
    """The rows below the header, as features from the `kept` columns and labels."""

    def __init__(self, columns: list[str], kept: list[int], label: int | None) -> None:
        self.columns, self.kept, self.label = columns, kept, label
        self._numbers = Numbers()

    def at_once(self, table: Table, first: Row) -> tuple[Array, Array | None] | None:
        """None unless the table is plain and sound."""
        if len(first.cells) != len(self.columns):
            return None
        converters: Converters = {}
        if 0 not in (*self.kept[:1], self.label):
            converters[0] = lambda row_name: 0
        words: dict[str, int] = {}
        if self.label is not None and not is_float(first.cells[self.label]):
            converters[self.label] = lambda word: words.setdefault(word, len(words))
        if (values := table.grid(first, converters)) is None:
            return None
        features = values.take(self.kept, axis=1)
        if not words:
            return features, None if self.label is None else values[:, self.label].copy()
        if any(_is_value(word.strip()) or '"' in word or "\n" in word for word in words):
            return None
        names = list(map(_tidied, words))
        return features, _spelled_alike([names[code] for code in values[:, self.label].astype(int).tolist()])

    def row_by_row(self, rows: Iterable[Row]) -> tuple[Array, Array | None]:
        """Takes what spreadsheets write, and names the cell that it cannot take."""
        values, count = array("d"), 0
        labels: list[str] = []
        first_lines: dict[str, int] = {}
        for line, cells in rows:
            if len(cells) != len(self.columns):
                raise ScenarioError(
                    f"line {line}: the last value is in column {len(cells)}, but the table has "
                    f"{len(self.columns)} columns. Give each column one value, or remove the row"
                )
            values.fromlist(self._finite(line, [cells[k] for k in self.kept], self.kept))
            count += 1
            if self.label is not None:
                labels.append(_tidied(cells[self.label]))
                first_lines.setdefault(labels[-1], line)
        read = None if self.label is None else self._labels(labels, first_lines, self.label)
        self._numbers.check()
        return np.frombuffer(values).reshape(count, -1), read

    def _finite(self, line: int, cells: list[str], columns: Sequence[int]) -> list[float]:
        values: Any = self._numbers.read(line, cells)
        if None not in values and all(map(isfinite, values)):
            return list(values)
        k = next(k for k, value in enumerate(values) if value is None or not isfinite(value))
        if values[k] is None:
            mend = "not a plain number. Write it as one, remove the column, or name it in problem.label"
        else:
            mend = "a missing (NaN) or infinite value. Fill in a finite number, or remove the row"
        raise ScenarioError(f"line {line}: column {self.columns[columns[k]]!r} is {cells[k][:40]!r}, {mend}")

    def _labels(self, labels: list[str], first_lines: dict[str, int], column: int) -> Array:
        are_values = all(map(_is_value, first_lines))
        # Among words only a missing label is read as a number, which refuses it.
        meaning = {
            label: self._finite(line, [label], [column])[0]
            for label, line in first_lines.items()
            if are_values or label.lower() in MISSING
        }
        return np.array([meaning[label] for label in labels]) if are_values else _spelled_alike(labels)


def _is_value(cell: str) -> bool:
    return is_numeric(cell) or cell.lower() in MISSING


def _tidied(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _spelled_alike(labels: list[str]) -> Array:
    """Labels that differ only in case are one, spelled the commoner way."""
    counts = Counter(labels)
    spelling = {label.casefold(): label for label, _ in reversed(counts.most_common())}
    return np.array([spelling[label.casefold()] for label in labels])
