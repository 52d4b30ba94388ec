"""Running a scenario from Python."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np

from netsim.arrays import Array
from netsim.blas import one_thread
from netsim.execute import Engine, execute
from netsim.outcome import Outcome, Row
from netsim.output import folder as files
from netsim.output.atomic import write_text
from netsim.output.metrics import Metrics
from netsim.output.progress import show_progress
from netsim.output.words import describe_plan, verdict
from netsim.plan import TARGETS, Plan, make_plan
from netsim.scenario.expect import judge
from netsim.scenario.files import locate, short_name
from netsim.scenario.load import Source, load_scenario, naming

Out: TypeAlias = str | Path | Literal[False] | None


@dataclass(repr=False, eq=False)
class Result:
    #: The contents of summary.json.
    summary: dict[str, Any]
    #: A structured array with a row per measurement: `metrics["suboptimality"]` is a column.
    metrics: Array
    #: The agents' iterates, (agents, d).
    x: Array
    #: None if nothing was written.
    folder: Path | None
    #: What `netsim run` would exit with.
    exit_code: int

    def __repr__(self) -> str:
        return f"<Result: {verdict(self.summary)}{f' See {self.folder}' if self.folder else ''}>"


class Options(TypedDict, total=False):
    """The keyword arguments of `run`."""

    out: Out
    engine: str | None
    workers: int | str | None
    set: Mapping[str, Any] | None
    script: str | Callable[..., Any] | None
    progress: bool


def run(
    source: Source,
    *,
    out: Out = None,
    engine: str | None = None,
    workers: int | str | None = None,
    set: Mapping[str, Any] | None = None,
    script: str | Callable[..., Any] | None = None,
    progress: bool = False,
) -> Result:
    """Run a scenario: a TOML file, a bundled name, a dict or a Scenario.

    `out` is the run's folder: by default a new one under ./runs, and none at all if False. `set` maps
    dotted keys to values, as in {"network.loss": "5%"}. Bad input raises ScenarioError. A run that
    diverges, stalls, fails or is interrupted returns, with that status in its summary.
    """
    options = Options(out=out, engine=engine, workers=workers, set=set, script=script, progress=progress)
    return run_source(source, options, threading.Event())


async def run_async(source: Source, **options: Unpack[Options]) -> Result:
    """`run` in a thread. Cancelling it ends the run as interrupted, and waits until all is closed."""
    import asyncio

    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"run_async() got an unexpected keyword argument {unknown.pop()!r}")
    cancel = threading.Event()
    running = asyncio.get_running_loop().run_in_executor(None, run_source, source, options, cancel)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        cancel.set()
        with suppress(Exception):
            await running
        raise


def prepare(source: Source, options: Options) -> Plan:
    """Check a scenario in full and work out what would run."""
    named = {key: options.get(key) for key in ("engine", "workers", "script")}
    overrides = {**(options.get("set") or {}), **{k: v for k, v in named.items() if v is not None}}
    scenario = load_scenario(source, overrides)
    with naming(source), one_thread():
        return make_plan(scenario)


def run_source(
    source: Source, options: Options, cancel: threading.Event, engine: Engine | None = None
) -> Result:
    began = time.perf_counter()
    out = options.get("out")
    folder = Path(expanduser(out)) if out else None
    if folder:
        files.refuse_if_taken(folder)
    with one_thread(), ExitStack() as stack:
        plan = prepare(source, options)
        if out is not False:
            from netsim.scenario.store import stored_text

            folder = files.claim(
                folder, short_name(locate(source)) if isinstance(source, str | Path) else "run"
            )
            stack.enter_context(files.held(folder))
            with files.staging(folder) as scratch:
                write_text(scratch / "scenario.toml", stored_text(plan.scenario, scratch))
        return run_plan(plan, folder, cancel, began, options.get("progress", False), engine=engine)


def run_plan(
    plan: Plan,
    folder: Path | None,
    cancel: threading.Event,
    began: float,
    progress: bool,
    earlier: Array | None = None,
    engine: Engine | None = None,
) -> Result:
    """Execute a plan, and store what comes of it in a folder that is already claimed.

    `earlier` has the measurements that a resumed run keeps.
    """
    metrics = Metrics(folder, earlier)
    try:
        with show_progress(plan) if progress else nullcontext(None) as show:

            def on_row(row: Row) -> None:
                metrics.add(row)
                if show:
                    show(row)

            outcome = execute(plan, on_row, cancel, folder, began, engine)
    finally:
        rows = metrics.close()

    summary = _summary(plan, outcome)
    if folder:
        _store(folder, plan, outcome, summary, rows)
    return Result(summary, rows, outcome.x, folder, summary["exit_code"])


def _summary(plan: Plan, outcome: Outcome) -> dict[str, Any]:
    summary: dict[str, Any] = files.strict_json({"format": files.FORMAT, **outcome.summary})
    exit_code, failures = judge(plan.scenario.expect, summary)
    return summary | {
        "exit_code": exit_code,
        "expect": {"failures": failures} if plan.scenario.expect else None,
        "description": plan.scenario.description,
        "setup": describe_plan(plan),
        "notes": plan.notes,
        "targets": plan.scenario.stop.model_dump(include=set(TARGETS), exclude_none=True),
        "versions": files.versions(),
    }


def _store(folder: Path, plan: Plan, outcome: Outcome, summary: dict[str, Any], rows: Array) -> None:
    drawing = {"coordinates": plan.graph.coordinates, "names": plan.graph.names}
    details = outcome.details | {key: np.asarray(held) for key, held in drawing.items() if held is not None}
    files.write_results(folder, summary, outcome.x, details)

    # It loads matplotlib, which a run with no folder does without.
    from netsim.output.report import write_report

    write_report(
        files.StoredRun(folder, summary, rows, details, (folder / "scenario.toml").read_text("utf-8"))
    )
