"""Runs a plan on its engine, to whatever end."""

import threading
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np

from netsim.engines.reports import AgentFailure
from netsim.machine import reuse_large_blocks
from netsim.observer.observer import Observer
from netsim.observer.summary import sum_up
from netsim.observer.trace import MOST_EVENTS, Trace
from netsim.outcome import Outcome, Row
from netsim.plan import Plan

#: Runs a plan until its observer has seen the end.
Engine = Callable[[Plan, Observer, Trace | None], None]

_ENGINES = {
    "zmq": "netsim.engines.zmq.launcher",
    "discrete": "netsim.engines.discrete",
    "array": "netsim.engines.array",
}


def execute(
    plan: Plan,
    on_row: Callable[[Row], None],
    cancel: threading.Event,
    folder: Path | None,
    began: float,
    engine: Engine | None = None,
) -> Outcome:
    """`began` is `time.perf_counter()` at the start of set-up. Setting `cancel` interrupts the run.

    `engine` stands in for the one that the plan names.
    """
    observer = Observer(plan, on_row, cancel, folder, began)
    trace = Trace(folder / "trace.json", plan.setup) if folder and plan.setup.trace else None
    plan.setup.trace = trace is not None
    reuse_large_blocks()
    try:
        # Overflow in a diverging run is reported as divergence.
        with np.errstate(over="ignore", invalid="ignore"):
            (engine or import_module(_ENGINES[plan.engine]).run)(plan, observer, trace)
    except AgentFailure as failure:
        observer.end("failed", str(failure))
    except KeyboardInterrupt:
        observer.end("interrupted", "The run was interrupted.")
    finally:
        if trace:
            trace.close()
    if trace and trace.events > MOST_EVENTS:
        observer.warnings.append(f"trace.json holds only the first {MOST_EVENTS:,} events.")
    observer.checkpoints.finish(observer.status)
    return sum_up(plan, observer)
