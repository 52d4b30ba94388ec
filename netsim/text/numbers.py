"""Cells as numbers, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from netsim.errors import ScenarioError

MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
#: Among numbers these are missing too, but among labels they may be classes.
_NO_NUMBER = MISSING | {"-", "none"}
_TRUTH = {"true": 1.0, "false": 0.0}
_MAYBE_THOUSANDS = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2},\d{3}")


def is_float(value: Any) -> bool:
    """Whether Python's `float` takes it."""
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def number(cell: str) -> float | None:
    """A cell's value: NaN if it is missing, and None if it is text."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan if cell.lower() in _NO_NUMBER else _TRUTH.get(cell.lower())


def is_numeric(cell: str) -> bool:
    """Neither text nor missing."""
    value = number(cell)
    return value is not None and not math.isnan(value)


class Numbers:
    """Reads one table's cells. Whether 1,200 is a decimal depends on the others, so `check` comes last."""

    def __init__(self) -> None:
        #: Where there first was a point, a comma that must be a decimal one, and a comma that need not be.
        self._point = self._comma = self._doubt = ""

    def read(self, line: int, cells: Sequence[str]) -> Sequence[float | None]:
        """The `number` of each cell."""
        joined = "\0".join(cells)
        if not self._point and "." in joined:
            self._point = f"line {line}: {next(cell for cell in cells if '.' in cell)!r}"
        if not self._comma and "," in joined:
            for cell in (cell for cell in cells if "," in cell):
                if _MAYBE_THOUSANDS.fullmatch(cell):
                    self._doubt = self._doubt or f"line {line}: the comma in {cell!r}"
                else:
                    self._comma = cell
        with suppress(ValueError):
            return list(map(float, [cell.replace(",", ".") for cell in cells] if "," in joined else cells))
        return list(map(number, cells))

    def check(self) -> None:
        mend = "Write every number with a decimal point, and no separator of thousands"
        if self._doubt and not self._comma:
            raise ScenarioError(f"{self._doubt} could mark decimals or thousands. {mend}")
        if self._comma and self._point:
            raise ScenarioError(f"{self._point} has a point, but {self._comma!r} a decimal comma. {mend}")
