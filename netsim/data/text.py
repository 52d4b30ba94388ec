"""Text files, compressed or not, and what tables of data and of graphs have in common."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from netsim.errors import ScenarioError

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: Commas come late, since beside another separator they are decimal commas or part of a name.
SEPARATORS = "\t;|, "
MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The cells up to the last that is filled."""
        width = len(self.cells)
        while not self.cells[width - 1]:
            width -= 1
        return width


@contextmanager
def open_text(path: Path, name: str) -> Iterator[TextIO]:
    """A UTF-8 file, with any line ending as \\n. Errors call it `name`."""
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise ScenarioError(f"{name} is not UTF-8 text. Save it as UTF-8, or as CSV UTF-8.") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise ScenarioError(f"{name} cannot be read: {error}. Fetch or save it again.") from None


def is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def refuse_if_data(title: Row, where: str) -> None:
    """A first row of numbers with a stray separator must not pass for a title."""
    words = re.findall(f"[^{SEPARATORS}]+", " ".join(title.cells))
    if sum(map(is_number, words)) > max(len(words) / 2, 1):
        raise ScenarioError(
            f"{where} looks like data, but is not separated as the rows below it are. "
            "Mend the line, or start it with #"
        )
