"""A sweep's results as tidy tables."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from netsim.output.folder import replacing
from netsim.sweep.grid import label_of
from netsim.sweep.schema import Table
from netsim.sweep.store import Store
from netsim.sweep.task import Task

_TEXT_COLUMNS = ("message", "warnings", "run")


class Run(NamedTuple):
    """A task and its place in the sweep."""

    labels: dict[str, str]
    seed: int
    task: Task


def result_row(run: Run, store: Store) -> Table:
    """The run's axes and seed, how it ended, its method's parameters, and its summary's numbers."""
    summary = store.load(run.task).summary
    row = {**run.labels, "seed": run.seed, "status": summary["status"]}
    parameters = {f"method.{key}": held for key, held in (summary.get("parameters") or {}).items()}
    figures = {key: held for key, held in summary.items() if type(held) in (int, float)}
    figures |= {f"messages.{fate}": count for fate, count in (summary.get("messages") or {}).items()}
    for key, held in (parameters | figures).items():
        if key not in ("format", "exit_code"):
            row.setdefault(key, held)
    texts = [summary.get("message") or "", " ".join(summary.get("warnings") or []), f"runs/{run.task.key}"]
    return row | dict(zip(_TEXT_COLUMNS, texts))


def columns_of(rows: Iterable[Table]) -> list[str]:
    """Every key, in order of first appearance, but with the long text last."""
    columns = dict.fromkeys(key for row in rows for key in row)
    return sorted(columns, key=lambda key: key in _TEXT_COLUMNS)


def write_rows(path: Path, rows: Sequence[Table]) -> None:
    _write(path, columns_of(rows), rows)


def write_curves(path: Path, runs: Sequence[Run], store: Store, measured: Sequence[str]) -> None:
    """Every measurement of every run, read one run at a time."""

    def rows() -> Iterator[Table]:
        for run in runs:
            metrics = store.load(run.task).metrics
            for figures in metrics.tolist():
                yield dict(zip(metrics.dtype.names or (), figures)) | run.labels | {"seed": run.seed}

    _write(path, list(dict.fromkeys([*runs[0].labels, "seed", *measured])), rows())


def _write(path: Path, columns: Sequence[str], rows: Iterable[Table]) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if value is None or type(value) in (int, float):
        return value
    text = label_of(value)
    # A spreadsheet would run text that starts like a formula. A negative number is harmless.
    if text.lstrip().startswith(("=", "+", "-", "@")) and text.strip("0123456789.e+-"):
        return f"'{text}"
    return text
