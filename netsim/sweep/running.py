"""Running a sweep: the tuning trials, then every seed with the winners, then the tables and the report."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from netsim.errors import ScenarioError
from netsim.output.metrics import columns_of
from netsim.output.words import verdict
from netsim.scenario.load import naming
from netsim.sweep import tables
from netsim.sweep.grid import Cell, Sweep, SweepSource, describe, load_sweep
from netsim.sweep.pools import Pool, dask_pool, local_pool
from netsim.sweep.schema import Table
from netsim.sweep.store import TROUBLE, Store
from netsim.sweep.tables import Run, tally
from netsim.sweep.task import without_result
from netsim.sweep.tuning import best


@dataclass(repr=False)
class SweepResult:
    folder: Path
    #: The rows of results.csv: one a run. `pandas.DataFrame(rows)` takes them as they are.
    rows: list[Table]
    #: The rows of tuning.csv.
    trials: list[Table]
    #: 0; 1 if a run failed or was refused; 130 if the sweep was interrupted. Divergence is a result.
    exit_code: int

    def __repr__(self) -> str:
        return f"<SweepResult: {tally(self.rows)}. See {self.folder}>"


def run_sweep(
    source: SweepSource,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
) -> SweepResult:
    """Run a sweep: a TOML file, a bundled name or a dict. Runs that `out` already holds are kept.

    `out` is runs/NAME by default. `jobs` runs go at once, on this machine or on the Dask cluster at
    `scheduler`. `overrides` maps dotted scenario keys, axes, "methods" or "seeds" to values.
    """
    if jobs is not None and jobs < 1:
        raise ScenarioError(f"jobs: {jobs} is too few. Give 1 or more.")

    def say(line: str) -> None:
        if progress:
            print(line, file=sys.stderr, flush=True)

    sweep = load_sweep(source, overrides or {})
    store = Store(Path(out or Path("runs", sweep.name)))

    # Made once, so that each keeps the key it ran under even if a file changes meanwhile.
    trials = [_trials(sweep, cell) for cell in sweep.cells]
    runs: list[Run] = []
    interrupted = False
    try:
        with ExitStack() as stack:
            pool = cache(
                lambda: stack.enter_context(dask_pool(scheduler, jobs) if scheduler else local_pool(jobs))
            )
            _complete("trial", [trial for each in trials for trial in each], store, pool, say)
            runs = _final_runs(sweep, trials, store)
            _complete("run", runs, store, pool, say)
    except KeyboardInterrupt:
        interrupted = True

    runs = runs or _final_runs(sweep, trials, store)
    rows = [tables.result_row(run, store) for run in runs]
    if all(row["status"] == "refused" for row in rows):
        with naming(source):
            raise ScenarioError(f"with {describe(runs[0].labels)}: {rows[0]['message']}")
    trial_rows = [row for each in zip(sweep.cells, trials) for row in _trial_rows(sweep, *each, store)]
    tables.write_rows(store.folder / "results.csv", rows)
    if trial_rows:
        tables.write_rows(store.folder / "tuning.csv", trial_rows)
    else:
        (store.folder / "tuning.csv").unlink(missing_ok=True)
    if interrupted:
        say(f"Interrupted. {tally(rows)}. Run the same command again to go on.")
        return SweepResult(store.folder, rows, trial_rows, 130)

    # It loads matplotlib, which the workers that import this package do without.
    from netsim.sweep.report import write_report

    measured = list(dict.fromkeys(c for run in runs for c in columns_of(store.load(run.task).metrics)))
    tables.write_curves(store.folder / "curves.csv", runs, store, measured)
    write_report(sweep, store, runs, rows, trial_rows, measured)
    say(f"{tally(rows)}. See {store.folder / 'report.html'}")
    return SweepResult(store.folder, rows, trial_rows, int(any(row["status"] in TROUBLE for row in rows)))


def _trials(sweep: Sweep, cell: Cell) -> list[Run]:
    seed = sweep.seeds[0]
    return [Run(cell.labels, seed, cell.trial(values, seed)) for values in cell.candidates if cell.tuned]


def _winner(sweep: Sweep, trials: Sequence[Run], store: Store) -> int:
    records = [store.load(trial.task) for trial in trials]
    return best(records, sweep.settings.tuning) if records else 0


def _final_runs(sweep: Sweep, trials: Sequence[Sequence[Run]], store: Store) -> list[Run]:
    winners = [(cell, cell.candidates[_winner(sweep, own, store)]) for cell, own in zip(sweep.cells, trials)]
    return [
        Run(cell.labels, seed, cell.run(values, seed)) for cell, values in winners for seed in sweep.seeds
    ]


def _trial_rows(sweep: Sweep, cell: Cell, trials: Sequence[Run], store: Store) -> list[Table]:
    winner = _winner(sweep, trials, store)
    return [
        cell.labels | {"tried": describe(values), "chosen": place == winner} | tables.result_row(trial, store)
        for place, (values, trial) in enumerate(zip(cell.candidates, trials))
    ]


def _complete(
    noun: str, runs: Sequence[Run], store: Store, pool: Callable[[], Pool], say: Callable[[str], None]
) -> None:
    """Do the runs that the store lacks. The pool is opened only if there are some."""
    distinct = {run.task.key: run for run in runs}
    left = [run.task for run in distinct.values() if not store.is_done(run.task)]
    if done := len(distinct) - len(left):
        say(f"{done} of {len(distinct)} {noun}s are already in {store.folder}.")
    for place, (task, record) in enumerate(pool()(left) if left else (), done + 1):
        if task.is_outdated():
            record = without_result("failed", "A file that it names changed during the sweep. Run it again.")
        store.save(task, record)
        run = distinct[task.key]
        where = describe(run.labels | {"seed": run.seed})
        say(f"{noun} {place}/{len(distinct)}  {where}: {_ending(record.summary)}")


def _ending(summary: Table) -> str:
    """The verdict, and of trouble the cause: a traceback's last line."""
    cause = (summary.get("message") or "").rpartition("\n")[2]
    return f"{verdict(summary)} {cause * (summary['status'] in TROUBLE)}".rstrip()
