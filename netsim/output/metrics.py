"""A run's measurements: a structured array of floats in memory, and metrics.csv on disk."""

import itertools
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from netsim.arrays import Array
from netsim.outcome import Row
from netsim.output.atomic import replacing

#: Every run has these.
_BASIC_COLUMNS = (
    *("iteration", "rounds", "gradients", "network_seconds", "wall_seconds"),
    *("bytes", "messages", "objective", "consensus_error"),
)


def no_metrics() -> Array:
    """Of a run that ended before its first measurement."""
    return np.empty(0, _dtype(_BASIC_COLUMNS))


def columns_of(metrics: Array) -> tuple[str, ...]:
    return metrics.dtype.names or ()


def _dtype(columns: Iterable[str]) -> list[tuple[str, type]]:
    return [(column, float) for column in columns]


def _line(figures: Iterable[float]) -> str:
    # Counts lose their ".0".
    return f"{','.join(map(repr, figures))},".replace(".0,", ",")[:-1] + "\n"


class Metrics:
    """Collects rows at 8 bytes a figure, and writes them as they come if there is a folder."""

    def __init__(self, folder: Path | None, earlier: Array | None = None) -> None:
        """`earlier` has the rows that a resumed run keeps."""
        self._columns: tuple[str, ...] = ()
        self._figures = array("d")
        self._file: IO[str] | None = None
        if earlier is not None and len(earlier):
            self._columns = columns_of(earlier)
            self._figures.frombytes(earlier.tobytes())
            if folder:
                write_metrics(folder, earlier)
        if folder:
            mode = "a" if self._columns else "w"
            self._file = open(folder / "metrics.csv", mode, buffering=1, encoding="utf-8")  # noqa: SIM115

    def add(self, row: Row) -> None:
        self._begin(row)
        figures = list(map(float, row.values()))
        self._figures.extend(figures)
        if self._file:
            self._file.write(_line(figures))

    def _begin(self, columns: Iterable[str]) -> None:
        if not self._columns:
            self._columns = tuple(columns)
            if self._file:
                self._file.write(",".join(self._columns) + "\n")

    def close(self) -> Array:
        """All rows."""
        self._begin(_BASIC_COLUMNS)
        if self._file:
            self._file.close()
        return np.frombuffer(self._figures, _dtype(self._columns))


def write_metrics(folder: Path, metrics: Array) -> None:
    with (
        replacing(folder / "metrics.csv") as partial,
        partial.open("w", encoding="utf-8") as file,
    ):
        file.write(",".join(columns_of(metrics)) + "\n")
        file.writelines(_line(row.item()) for row in metrics)


def read_metrics(path: Path) -> Array:
    with path.open(encoding="utf-8-sig") as file:
        columns = file.readline().strip().split(",")
        # A last line with no end is still being written.
        lines = (line for line in file if line.endswith("\n"))
        first = next(lines, None)
        if first is None:
            return no_metrics()
        if not set(_BASIC_COLUMNS) <= set(columns):
            raise ValueError("its first line is not the header that netsim wrote")
        return np.loadtxt(itertools.chain([first], lines), _dtype(columns), delimiter=",", ndmin=1)
