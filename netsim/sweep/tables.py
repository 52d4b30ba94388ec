"""A sweep's results as tidy tables."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from netsim.output.atomic import replacing
from netsim.output.words import count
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
    figures |= {f"messages.{fate}": n for fate, n in (summary.get("messages") or {}).items()}
    for key, held in (parameters | figures).items():
        if key not in ("format", "exit_code"):
            row.setdefault(key, held)
    texts = [summary.get("message") or "", " ".join(summary.get("warnings") or []), f"runs/{run.task.key}"]
    return row | dict(zip(_TEXT_COLUMNS, texts))


def tally(rows: Sequence[Table]) -> str:
    statuses = Counter(row["status"] for row in rows)
    return f"{count(len(rows), 'run')}: " + ", ".join(f"{n} {status}" for status, n in statuses.most_common())


def write_rows(path: Path, rows: Sequence[Table]) -> None:
    """The columns are in order of first appearance, but with the long text last."""
    columns = sorted(dict.fromkeys(key for row in rows for key in row), key=lambda key: key in _TEXT_COLUMNS)
    _write(path, columns, ([_cell(row.get(column)) for column in columns] for row in rows))


def write_curves(path: Path, runs: Sequence[Run], store: Store, measured: Sequence[str]) -> None:
    """Every measurement of every run. Figures are copied as text, which is far quicker than spelling them."""
    places = [*runs[0].labels, "seed"]
    figures = [column for column in measured if column not in places]

    def rows() -> Iterator[list[Any]]:
        for run in runs:
            place = [*map(_cell, run.labels.values()), run.seed]
            with (store.place(run.task) / "metrics.csv").open(encoding="utf-8-sig", newline="") as file:
                header = next(lines := csv.reader(file), [])
                picked = itemgetter(*(header.index(name) if name in header else -1 for name in figures))
                # A power cut can leave half a line.
                whole = (line for line in lines if len(line) == len(header))
                yield from ([*place, *picked([*line, ""])] for line in whole)

    _write(path, [*places, *figures], rows())


def _write(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(rows)


def _cell(value: Any) -> Any:
    if value is None or type(value) in (int, float):
        return value
    text = label_of(value)
    # A spreadsheet would run text that starts like a formula. A negative number is harmless.
    if text.lstrip().startswith(("=", "+", "-", "@")) and text.strip("0123456789.e+-"):
        return f"'{text}"
    return text
