"""Measures the run, and decides when it is over."""

import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from netsim.checkpoint import Checkpointer
from netsim.engines.reports import Wait
from netsim.observer.figures import Gauge
from netsim.observer.history import History
from netsim.observer.points import Point
from netsim.observer.stalls import by_blame, describe_stall
from netsim.outcome import Row
from netsim.plan import TARGETS, Plan
from netsim.units import NEVER, SECOND

#: A budget that has not begun to run down by this iteration never will.
_PATIENCE = 1000


class Observer:
    def __init__(
        self,
        plan: Plan,
        on_row: Callable[[Row], None],
        cancel: threading.Event,
        folder: Path | None,
        began: float,
    ) -> None:
        self._plan, self._on_row, self._cancel = plan, on_row, cancel
        self._stop = plan.scenario.stop
        self._targets = {name: bound for name in TARGETS if (bound := getattr(self._stop, name)) is not None}
        self._launched = self._began = began
        self.history = History(plan)
        self.status = ""
        self.message = ""
        #: It ended on the wall clock, so agents that are stuck must not be waited for.
        self.out_of_time = False
        #: Agents that a fault blocks are not measured, so past this time the run ends without them.
        self.time_limit = 2 * self._stop.time + 1 if self._stop.time else NEVER
        self.warnings: list[str] = []
        #: Figures that only some engines have.
        self.extras: dict[str, Any] = {}
        self.gauge = Gauge(plan, self.warnings)
        #: The last measurement, with what `Gauge.read` made of it.
        self.point: Point | None = None
        self.row: Row = {}
        self.figures: Row = {}
        self.checkpoints = Checkpointer(plan, folder, self.warnings)
        #: Where the clocks of a resumed run start.
        self.first_clock, self._earlier_seconds = 0, 0.0
        if plan.checkpoint:
            saved = plan.checkpoint.observer
            self.first_clock, self._earlier_seconds = saved["clock"], saved["seconds"]
            self.history.load(saved["history"])

    def begin(self) -> None:
        """Set-up is over."""
        self._began = time.perf_counter()

    @property
    def setup_seconds(self) -> float:
        return self._began - self._launched

    def end(self, status: str, message: str) -> None:
        if not self.status:
            self.status, self.message = status, message

    def cancelled(self) -> bool:
        if cancelled := self._cancel.is_set():
            self.end("interrupted", "The run was interrupted.")
        return cancelled

    def running(self) -> bool:
        self.cancelled()
        if (
            self._stop.wall_time is not None
            and (time.perf_counter() - self._began) * SECOND > self._stop.wall_time
        ):
            self.out_of_time |= not self.status
            self.end("finished", "The budget stop.wall_time ran out.")
        return not self.status

    def overrun(self) -> None:
        self.end("finished", "The budget stop.time ran out, long before the next measurement.")

    def stall(self, waits: list[Wait]) -> None:
        """Nothing can happen any more."""
        waits = by_blame(waits)
        self.end("stalled", describe_stall(waits))
        self.extras["waiting"] = {str(wait.agent): wait.awaited for wait in waits[:1000] if not wait.crashed}

    def audit(self, unaccounted: int) -> None:
        """The engine's own count of letters that were posted and are nowhere."""
        self.extras["unaccounted_messages"] = unaccounted
        if unaccounted:
            self.status = "failed"
            self.message = f"{unaccounted} messages are unaccounted for. This is a fault in netsim."

    def measure(self, point: Point) -> Row:
        if point.clock >= self.time_limit:
            self.overrun()
            return self.row
        row, figures = self.gauge.read(point, time.perf_counter() - self._began + self._earlier_seconds)
        self.point, self.row, self.figures = point, row, figures
        # A resumed run measures this point again, so the history is saved without it.
        saved = None
        if self.checkpoints.is_due(point.iteration):
            saved = {"clock": point.clock, "seconds": row["wall_seconds"], "history": self.history.save()}
        self.history.add(row, figures, point)
        self._on_row(row)
        if reason := self.history.divergence():
            self.end("diverged", reason)
        self._check_targets(figures, point)
        self._check_budgets(point)
        self.checkpoints.measured(point.iteration, saved)
        return row

    def _check_targets(self, figures: Row, point: Point) -> None:
        averaging = self._plan.problem.is_average
        for target, bound in self._targets.items():
            value = figures.get(target, math.nan)
            if target == "suboptimality" and averaging:
                # The mean is right from the start; the task is for every agent to know it.
                value += figures["consensus_error"] ** 2 / 2
            if target == "consensus_error" and not point.iteration and not averaging:
                continue  # they agree only because they start from one point
            if value >= bound if target == "test_accuracy" else value < bound:
                whose = " of the surviving agents" if point.gone else ""
                self.end("converged", f"The {target.replace('_', ' ')}{whose} passed {bound:g}.")

    def _check_budgets(self, point: Point) -> None:
        stop = self._stop
        spent = {
            "iterations": point.iteration,
            "rounds": point.rounds,
            "epochs": point.gradients + 1e-9,
            "time": point.clock,
        }
        budgets = {name: bound for name in spent if (bound := getattr(stop, name)) is not None}
        for name, bound in budgets.items():
            if spent[name] >= bound:
                self.end("finished", f"The budget stop.{name} ran out.")
        if (
            point.iteration >= _PATIENCE
            and stop.wall_time is None
            and all(spent[name] < 1e-8 for name in budgets)
        ):
            self.end(
                "finished",
                f"This run uses none of its budget stop.{next(iter(budgets))}. Give stop.iterations.",
            )
