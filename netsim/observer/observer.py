"""Measures the run, and decides when it is over."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.checkpoint import Checkpointer
from netsim.engines.reports import Wait
from netsim.errors import ScenarioError, name_some
from netsim.method import Method
from netsim.network.conditions import Conditions
from netsim.network.tally import COUNTERS, OUTCOMES
from netsim.observer.diagnosis import diagnose
from netsim.observer.history import History
from netsim.observer.points import Point
from netsim.outcome import Outcome, Row
from netsim.plan import TARGETS, Plan
from netsim.problem import Problem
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
        self._launched = self._began = began
        self.history = History(plan)
        self.status = ""
        self._message = ""
        #: It ended on the wall clock, so agents that are stuck must not be waited for.
        self.out_of_time = False
        #: Agents that a fault blocks are not measured, so past this time the run ends without them.
        self.time_limit = 2 * self._stop.time + 1 if self._stop.time else NEVER
        self.warnings: list[str] = []
        #: Figures that only some engines have.
        self.extras: dict[str, Any] = {}
        self._point: Point | None = None
        self._row: Row = {}
        self._survivors: tuple[tuple[int, ...], Problem | None] = (), None
        self._survivors_figures: Row = {}
        downtimes = plan.setup.timeline.downtimes
        self._may_lose_agents = plan.script or any(downtime.window.endless for downtime in downtimes)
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

    def end(self, status: str, message: str) -> None:
        if not self.status:
            self.status, self._message = status, message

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
        """Nothing can happen any more. Those furthest behind are the cause, so they are named first."""
        waits = sorted(waits, key=lambda wait: (not wait.crashed, wait.iteration, wait.agent))
        waiting = {wait.agent: wait for wait in waits}

        def blames_a_link(wait: Wait) -> bool:
            return any(
                k in waiting and (waiting[k].crashed or wait.agent in waiting[k].awaited)
                for k in wait.awaited
            )

        def describe(wait: Wait) -> str:
            if wait.crashed:
                return f"agent {wait.agent} is down"
            whom = (
                f"agent{'s' * (len(wait.awaited) > 1)} {name_some(wait.awaited)}"
                if wait.awaited
                else "everyone"
            )
            return f"agent {wait.agent} waits for {whom} in iteration {wait.iteration}"

        waits.sort(key=lambda wait: not (wait.crashed or blames_a_link(wait)))
        more = f"; and {len(waits) - 8} more agents wait" if len(waits) > 8 else ""
        self.end("stalled", f"No message can arrive any more: {'; '.join(map(describe, waits[:8]))}{more}.")
        self.extras["waiting"] = {str(wait.agent): wait.awaited for wait in waits[:1000] if not wait.crashed}

    def audit(self, unaccounted: int) -> None:
        """The engine's own count of letters that were posted and are nowhere."""
        self.extras["unaccounted_messages"] = unaccounted
        if unaccounted:
            self.status = "failed"
            self._message = f"{unaccounted} messages are unaccounted for. This is a fault in netsim."

    def measure(self, point: Point) -> Row:
        plan = self._plan
        if point.clock >= self.time_limit:
            self.overrun()
            return self._row
        row: Row = {
            "iteration": point.iteration,
            "rounds": point.rounds,
            "gradients": point.gradients,
            "network_seconds": point.clock / SECOND,
            "wall_seconds": time.perf_counter() - self._began + self._earlier_seconds,
            "bytes": point.counters[0],
            "messages": point.counters[1],
        }
        figures = _figures(point.x, plan.problem)
        row |= figures
        if type(plan.method).conserved is not Method.conserved:
            parts = point.conserved
            row["drift"] = (
                math.nan if parts is None else float(np.linalg.norm(parts.mean(axis=0, dtype=np.float64)))
            )
        if point.gone:
            figures = self._survivors_figures = self._measure_survivors(point)
        if self._may_lose_agents and plan.problem.optimum is not None:
            row["survivors_suboptimality"] = (
                figures.get("suboptimality", math.nan) if point.gone else math.nan
            )
        self._point, self._row = point, row
        # A resumed run measures this point again, so the history is saved without it.
        due = self.checkpoints.is_due(point.iteration)
        saved = (
            {"clock": point.clock, "seconds": row["wall_seconds"], "history": self.history.save()}
            if due
            else None
        )
        self.history.add(row, figures, point)
        self._on_row(row)
        self._judge(row, figures, point)
        self.checkpoints.measured(point.iteration, saved)
        return row

    def _measure_survivors(self, point: Point) -> Row:
        alive = np.delete(np.arange(len(point.x)), point.gone)
        if self._survivors[0] != point.gone:
            try:
                self._survivors = point.gone, self._plan.problem.restricted(alive)
            except ScenarioError as reason:
                self._survivors = point.gone, None
                self.warnings.append(f"The survivors' own problem has no optimum: {reason}")
        return _figures(point.x[alive], self._survivors[1] or self._plan.problem)

    def _judge(self, row: Row, figures: Row, point: Point) -> None:
        stop = self._stop
        if reason := self.history.divergence():
            self.end("diverged", reason)
        for target in TARGETS:
            bound, value = getattr(stop, target), figures.get(target, math.nan)
            if target == "suboptimality" and self._plan.problem.is_average:
                # The mean is right from the start; the task is for every agent to know it.
                value += figures["consensus_error"] ** 2 / 2
            if bound is None or (
                target == "consensus_error" and not point.iteration and not self._plan.problem.is_average
            ):
                continue
            if value >= bound if target == "test_accuracy" else value < bound:
                whose = " of the surviving agents" if point.gone else ""
                self.end("converged", f"The {target.replace('_', ' ')}{whose} passed {bound:g}.")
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

    def outcome(self) -> Outcome:
        plan, point, row = self._plan, self._point, self._row
        counters = dict(zip(COUNTERS, point.counters if point else [0] * len(COUNTERS)))
        # Every receiver is past these rounds, so with slots what has no outcome yet can only be late.
        pending = counters["sent"] - sum(counters[outcome] for outcome in OUTCOMES)
        late = pending if plan.setup.deadline else 0
        messages = {name: counters[name] for name in COUNTERS[1:]} | {
            "late": late,
            "in_flight": pending - late,
        }
        faults = plan.events.faults()
        summary: dict[str, Any] = {
            "status": self.status,
            "message": self._message,
            "engine": plan.engine,
            "method": plan.method_name,
            "agents": plan.setup.agents,
            "workers": plan.workers,
            "iterations": row.get("iteration", 0),
            **dict.fromkeys(("rounds", "gradients", "network_seconds", "wall_seconds", "bytes"), 0),
            **dict.fromkeys(("objective", "suboptimality", "consensus_error")),
            **{name: value for name, value in row.items() if name != "iteration"},
            "optimum": plan.problem.optimum,
            "setup_seconds": self._began - self._launched,
            "messages": messages,
            "faults": faults,
            "diagnosis": diagnose(plan, self.history, self.status, messages),
            "warnings": [*plan.warnings, *self.warnings, *self._afterthoughts(messages)],
            **self.extras,
        }
        if point and point.gone:
            optimum = self._survivors[1] and self._survivors[1].optimum
            summary["survivors"] = {"agents": len(point.x) - len(point.gone), "gone": list(point.gone)}
            summary["survivors"] |= {"optimum": optimum, "suboptimality": None, **self._survivors_figures}
        x = (
            point.x
            if point
            else np.broadcast_to(plan.problem.x0, (plan.setup.agents, plan.problem.dimension))
        )
        return Outcome(summary, np.array(x), self._details())

    def _afterthoughts(self, messages: dict[str, int]) -> Iterator[str]:
        events = self._plan.events
        missed = {events.labels[w.number] for w in events.timeline.windows if not self.history.began(w)}
        if self.status in ("converged", "finished") and (missed := missed - {"churn"}):
            still = " Nothing in the scenario takes time, so the clock stayed at 0." * (
                not self._row.get("network_seconds")
            )
            yield f"The run ended before these events began: {'; '.join(sorted(missed)[:8])}.{still}"
        if messages["late"] > messages["sent"] / 2:
            yield f"{messages['late'] / messages['sent']:.0%} of the messages missed sync.deadline."

    def _details(self) -> dict[str, Array]:
        setup, point = self._plan.setup, self._point
        conditions = Conditions(setup.conditions, setup.retry)
        computing = (point.computing if point else np.zeros(setup.agents)) / SECOND
        return {
            "source": setup.source,
            "target": setup.target,
            "loss": np.broadcast_to(conditions.loss, setup.source.shape),
            "latency_seconds": np.broadcast_to(conditions.latency / SECOND, setup.source.shape),
            "computing_seconds": computing,
            "waiting_seconds": np.maximum(self._row.get("network_seconds", 0) - computing, 0),
        }


def _figures(x: Array, problem: Problem) -> Row:
    mean = x.mean(axis=0, dtype=np.float64)
    figures = problem.measure(mean)
    apart = _squared_distances(x, mean)
    figures["consensus_error"] = math.sqrt(apart.mean())
    if problem.minimizer is not None:
        figures["distance"] = math.sqrt(_squared_distances(x, problem.minimizer).max())
    if "gradient_norm" in figures:
        figures["stationary_gap"] = figures.pop("gradient_norm") + float(np.sqrt(apart).mean())
    return figures


def _squared_distances(x: Array, point: Array) -> Array:
    difference = x - point
    return np.asarray(np.einsum("ij,ij->i", difference, difference))
