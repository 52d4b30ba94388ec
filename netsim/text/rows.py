"""Lines as rows of cells, whatever separates them."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.text.files import read_lines
from netsim.text.numbers import is_float, is_numeric

#: The separator, titles and a header are told from this many rows.
HEAD_ROWS = 40
#: Commas come late, since beside another separator they are decimal commas or part of a name.
_SEPARATORS = "\t;|, "
#: Not "#N/A,1,2", which is a row with a hole, nor "#,x,y", which is a header.
_COMMENT = re.compile(r" *#( |[^\t;|,]*[\s;|,]*$)")
#: A comment (but not a spreadsheet's #REF!), or the attributes that networkx writes after an edge.
#: Quoted text is matched so that nothing inside it is.
_FREE_FORM_COMMENT = re.compile(
    r'^\s*"?(#(?![A-Z/0]+[!?]|N/A)|%|//).*|(?P<quoted>"[^"]*")|\s(#|//)\s.*|[\s,;]\{.*\}\s*$'
)
_QUOTED = re.compile(r'"[^"]*"')
_PADDING = re.compile(r"([;|,])\s+")

#: For columns of text, what turns a cell into a number.
Converters = dict[int | str, Callable[[str], float]]


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def margin(self) -> int:
        """The empty cells before the first that is filled."""
        return next(i for i, cell in enumerate(self.cells) if cell)

    @property
    def width(self) -> int:
        """The cells up to the last that is filled."""
        width = len(self.cells)
        while not self.cells[width - 1]:
            width -= 1
        return width


class Table:
    """A file of rows.

    Graphs are often typed, and so are `free_form`: comments may start with % or // and may follow a row, a
    line may have a separator of its own, and names are compared in one Unicode form. In data, any of those
    could change a label or lose a row.
    """

    def __init__(self, path: Path, free_form: bool) -> None:
        self._path, self._free_form = path, free_form
        head = list(islice(filter(None, self._lines()), HEAD_ROWS))
        # The first lines may be titles.
        self._separator = self._usual_separator(head[len(head) // 2 :])

    def _lines(self) -> Iterator[str]:
        """Every line, without its comment; empty if nothing else is there."""
        for line in read_lines(self._path, any_size=not self._free_form):
            if self._free_form:
                line = unicodedata.normalize("NFKC", line)
                if "#" in line or "%" in line or "/" in line or "{" in line:
                    line = _FREE_FORM_COMMENT.sub(r"\g<quoted>", line)
            elif "#" in line and _COMMENT.match(line):
                line = ""
            yield "" if line.isspace() else line

    def rows(self) -> Iterator[Row]:
        """Those that hold something."""
        lines = enumerate(self._lines(), 1)
        for number, line in lines:
            separator = self._separator_of(line) if self._free_form else self._separator
            if '"' in line:
                # In a typed file, two stray quotes would swallow the rows between them.
                below = () if self._free_form else (later for _, later in lines)
                cells = _quoted_cells(number, chain([line], below), separator)
            else:
                cells = line.split() if separator == " " else list(map(str.strip, line.split(separator)))
            if any(cells):
                yield Row(number, cells)

    def grid(self, first: Row, converters: Converters | None = None) -> Array | None:
        """This row and the rest by NumPy's reader, which is much quicker, if all are plain numbers."""
        lines, separator = islice(self._lines(), first.line - 1, None), self._separator.strip(" ") or None
        try:
            values = np.loadtxt(
                lines, comments=None, delimiter=separator, converters=converters, ndmin=2, quotechar='"'
            )
        except ValueError:
            return None
        return values if values.shape[1] == len(first.cells) and np.isfinite(values).all() else None

    def _usual_separator(self, lines: list[str]) -> str:
        """The first of `_SEPARATORS` that most lines hold, unless another leaves more numbers."""
        bare = [_PADDING.sub(r"\1", _QUOTED.sub("_", line[:1000]).strip()) for line in lines]
        found = [each for each in _SEPARATORS if each in "".join(bare)]
        if len(found) < 2:
            return (found or _SEPARATORS)[0]
        votes = Counter(next((each for each in found if each in line), "") for line in bare)
        usual = max(found, key=votes.__getitem__)
        numeric = {each: _numeric_share(bare, each) for each in (usual, *found)}
        best = max(numeric, key=numeric.__getitem__)
        # A few numbers may be parts of names, as in "AS 1,AS 2".
        return usual if self._free_form and numeric[best] < 2 / 3 else best

    def _separator_of(self, line: str) -> str:
        bare = (_QUOTED.sub("_", line) if '"' in line else line).rstrip()
        if self._separator != " ":
            others = self._separator + _SEPARATORS
        elif "," in bare and (", " in bare or len(bare.split()) == 1):
            others = ";|,"
        else:  # Between spaces a tab is one more space, and a comma is a decimal one.
            others = ";|"
        for separator in others:
            if separator in bare:
                return separator
        return " "


def read_rows(path: Path) -> Iterator[Row]:
    return Table(path, free_form=True).rows()


def _numeric_share(lines: list[str], separator: str) -> float:
    cells = [cell for line in lines for cell in (line.split(separator) if separator in line else "_") if cell]
    return sum(map(is_numeric, cells)) / max(len(cells), 1)


def _quoted_cells(number: int, lines: Iterator[str], separator: str) -> list[str]:
    """The first line's cells. A quoted one may go on over the next lines."""

    def unclosed() -> NoReturn:
        raise csv.Error("a quoted cell has no end")

    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    try:
        cells = next(csv.reader(chain(lines, iter(unclosed, "")), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ScenarioError(f"line {number}: {error}. Look for an unclosed quote on that line") from None
    return [cell.strip() for cell in cells]


def usual_width(widths: Iterable[int]) -> int:
    """The commonest; of several, the last, since titles come first."""
    return Counter(reversed(list(widths))).most_common(1)[0][0]


def refuse_if_data(title: Row) -> None:
    """A first row of numbers with a stray separator must not pass for a title."""
    words = re.findall(f"[^{_SEPARATORS}]+", " ".join(title.cells))
    if sum(map(is_float, words)) > max(len(words) / 2, 1):
        raise ScenarioError(
            f"line {title.line} looks like data, but is not separated as the rows below it are. "
            "Mend the line, or start it with #"
        )


def skipped_note(rows: Iterable[Row]) -> list[str]:
    lines = [f"{row.line} ({' '.join(row.cells).strip()[:40]!r})" for row in rows]
    return [f"Lines read as a title or header: {', '.join(lines)}."] if lines else []
