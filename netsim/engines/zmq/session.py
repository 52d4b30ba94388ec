"""The coordinator's end of a `zmq` run: the handshake, the watch for silence and stalls, and the close."""

import time
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any

import numpy as np

from netsim.engines.coordinator import Coordinator
from netsim.engines.reports import Wait
from netsim.engines.zmq.pace import judge_pace
from netsim.engines.zmq.wire import Inlet, Outlet
from netsim.errors import name_some
from netsim.network.timeline import Timeline
from netsim.observer.observer import Observer
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.units import SECOND, format_duration

#: Seconds between looks at the workers' health and the cancel flag.
_WATCH_SECONDS = 0.05
#: How long an agent may go on computing once `stop.wall_time` has run out.
_STUCK_SECONDS = 3


class Session:
    """A subclass brings the sockets, and looks out for workers that die."""

    def __init__(self, plan: Plan, observer: Observer, trace: Trace | None, inlet: Inlet) -> None:
        self._plan, self._observer, self._inlet = plan, observer, inlet
        self._workers = range(plan.workers)
        self.bounds = [plan.setup.agents * worker // plan.workers for worker in range(plan.workers + 1)]
        self._outlets: list[Outlet] = []
        self._endpoints: dict[int, Any] = {}
        self._ready: set[int] = set()
        self._closings: dict[int, dict[str, Any]] = {}
        self._heard: dict[int, float] = {}
        #: What each worker's last heartbeat said, and how many in a row have said so.
        self._idle: dict[int, tuple[Any, int]] = {}
        self._received = 0
        self._watched = time.monotonic()
        self._abandoned = False
        self._epoch = 0
        self._timers: list[tuple[int, int, Callable[[], None], bool]] = []
        self._timer_numbers = count()
        self._coordinator = Coordinator(plan, observer, self, trace)

    def _connect(self, worker: int) -> Outlet:
        raise NotImplementedError

    def _look_for_deaths(self) -> None:
        """Called often."""
        raise NotImplementedError

    def clock(self) -> int:
        return time.monotonic_ns() - self._epoch

    def at(self, time: int, action: Callable[[], None], *, idle: bool = False) -> None:
        heappush(self._timers, (time, next(self._timer_numbers), action, idle))

    def release(self, agents: list[int], time: int, value: bytes | None) -> None:
        edges = np.searchsorted(agents, self.bounds).tolist()
        for outlet, lo, hi in zip(self._outlets, edges, edges[1:]):
            if lo < hi:
                outlet.send("release", agents[lo:hi], time, value)

    def change_timeline(self, timeline: Timeline) -> None:
        self._broadcast("timeline", timeline)

    def checkpoint(self, every: int | None) -> None:
        self._broadcast("checkpoint", every)

    def _broadcast(self, *record: Any) -> None:
        for outlet in self._outlets:
            outlet.send(*record)

    def fail(self, message: str) -> None:
        self._abandoned = True
        self._observer.end("failed", message)

    def describe(self, worker: int) -> str:
        first, last = self.bounds[worker], self.bounds[worker + 1] - 1
        return f"{worker} ({f'agent {first}' if first == last else f'agents {first} to {last}'})"

    def _describe_missing(self, worker: int) -> str:
        return self.describe(worker)

    def agents_of(self, worker: int) -> range:
        return range(self.bounds[worker], self.bounds[worker + 1])

    def shake_hands(self, start_seconds: float, job_seconds: float) -> bool:
        """Whether every worker has its job and has heard from the workers it will talk to."""
        if not self._await_all(self._endpoints, start_seconds, "did not start"):
            return False
        for worker in self._workers:
            self._outlets.append(self._connect(worker))
            self._send_job(worker)
        return self._await_all(self._ready, job_seconds, "did not reach their neighbours")

    def _send_job(self, worker: int) -> None:
        plan, endpoints = self._plan, [self._endpoints[each] for each in self._workers]
        shares = [(k, plan.problem.shards(np.array([k])), *plan.start_of(k)) for k in self.agents_of(worker)]
        self._outlets[worker].send("job", plan.setup, self.bounds, endpoints, shares)

    def _await_all(self, done: Any, seconds: float, failure: str) -> bool:
        limit = time.monotonic() + seconds
        while len(done) < len(self._workers) and not self._abandoned:
            self._listen()
            if time.monotonic() > limit:
                missing = name_some(self._describe_missing(k) for k in self._workers if k not in done)
                self.fail(f"Within {seconds:g} s, these workers {failure}: {missing}.")
        return not self._abandoned

    def run(self) -> None:
        observer = self._observer
        observer.begin()
        self._epoch = time.monotonic_ns() - observer.first_clock
        self._coordinator.start()
        self._broadcast("go", self._epoch)
        stalled = False
        while observer.running() and not (stalled := self._is_stalled()):
            while self._timers and self._timers[0][0] <= self.clock():
                heappop(self._timers)[2]()
            self._listen()
        self._timers.clear()
        if observer.status in ("failed", "interrupted"):
            return
        self._broadcast("stop")
        patience = _STUCK_SECONDS if observer.out_of_time else 3600
        if not self._await_all(self._closings, patience, "did not stop"):
            observer.warnings.append("A worker did not close in order, so its messages were not audited.")
            return
        closings = [self._closings[worker] for worker in self._workers]
        if stalled:
            observer.stall([Wait(*wait) for closing in closings for wait in closing["waits"]])
        observer.audit(sum(closing["unaccounted"] for closing in closings))
        figures, warnings = judge_pace(self._plan.setup, closings)
        observer.extras |= figures
        observer.warnings += warnings

    def _listen(self) -> None:
        wait = min(_WATCH_SECONDS, max(0, self._timers[0][0] - self.clock()) / SECOND if self._timers else 1)
        if self._inlet.wait(wait):
            records = self._inlet.receive()
            if not records or records[0][0] != "beat":
                self._received += 1
                # Old heartbeats could balance by chance against frames that have passed since.
                self._idle.clear()
            for kind, *details in records:
                if handler := getattr(self, f"_on_{kind}", None):
                    handler(*details)
                else:
                    self._tell(kind, *details)
        if (now := time.monotonic()) - self._watched > _WATCH_SECONDS:
            self._watch(now)

    def _tell(self, kind: str, *details: Any) -> None:
        if not self._observer.status:
            self._coordinator.report(kind, *details)

    def _watch(self, now: float) -> None:
        # Time that the coordinator itself spent busy or suspended is not the workers' silence.
        absence, self._watched = max(0, now - self._watched - 4 * _WATCH_SECONDS), now
        self._heard = {worker: heard + absence for worker, heard in self._heard.items()}
        timeout = self._plan.scenario.sync.peer_timeout
        if silent := [worker for worker, heard in self._heard.items() if (now - heard) * SECOND > timeout]:
            names = name_some(map(self.describe, silent))
            self.fail(f"Worker {names} has been silent for sync.peer_timeout, {format_duration(timeout)}.")
        self._look_for_deaths()
        self._abandoned |= self._observer.cancelled()

    def _is_stalled(self) -> bool:
        """Every worker has been idle for two heartbeats, and every frame that was sent has been read."""
        if not all(idle for *_, idle in self._timers) or len(self._idle) < len(self._workers):
            return False
        if not all(frames and beats > 1 for frames, beats in self._idle.values()) or self._inlet.ready():
            return False
        sent = sum(frames[0] for frames, _ in self._idle.values()) + sum(
            outlet.frames for outlet in self._outlets
        )
        return bool(sent == sum(frames[1] for frames, _ in self._idle.values()) + self._received)

    def _on_beat(self, worker: int, idle: list[int] | None) -> None:
        self._heard[worker] = time.monotonic()
        before, beats = self._idle.get(worker, (None, 0))
        self._idle[worker] = idle, beats + 1 if idle == before else 1

    def _on_ready(self, worker: int) -> None:
        self._ready.add(worker)

    def _on_closed(self, worker: int, closing: dict[str, Any]) -> None:
        self._closings[worker] = closing

    def _on_failed(self, message: str) -> None:
        self.fail(message)
