"""A worker: hosts some agents in real time. Every letter crosses a socket, between its own agents too.

The loop takes turns: read every frame that has come, resume every agent that is due, and send what
they wrote as one frame for each worker. A payload goes once to each worker, however many links it takes.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from heapq import heappop
from typing import Any

import numpy as np

from netsim.engines.host import Host, few_collections
from netsim.engines.reports import AgentFailure
from netsim.engines.zmq.pace import Lateness
from netsim.engines.zmq.wire import ATTACHMENT_BYTES, LETTER, Inlet, Outlet, fields_of
from netsim.method import Method
from netsim.network.laws import draw_durations
from netsim.network.timeline import Timeline
from netsim.objective import Objective, Shards
from netsim.registry import users_traceback
from netsim.rounds.letter import Letter
from netsim.setup import Setup
from netsim.units import MILLISECOND, NEVER, SECOND

HEARTBEAT_SECONDS = 0.2


def share_cores() -> None:
    """On a busy core, a thread woken by a message then waits its turn, and finds several when it comes."""
    if hasattr(os, "SCHED_BATCH"):
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _rehearse_laws(setup: Setup) -> None:
    """A law's first draw may import SciPy, which takes longer than a slot."""
    later = [change.values["law"] for change in setup.timeline.changes if "law" in change.values]
    laws = np.unique(np.concatenate([setup.conditions["law"], later, [setup.compute.law]]))
    draw_durations(laws, 1, 1, np.zeros(len(laws), np.uint64))


class Worker:
    """A subclass brings the sockets, the heartbeat and the code that the agents run."""

    _make_method: Callable[[], Method]
    _make_objective: Callable[[Shards], Objective]

    def __init__(self, number: int, inlet: Inlet, reports: Outlet) -> None:
        self._number, self._inlet, self._reports = number, inlet, reports
        self._outlets: dict[int, Outlet] = {}
        self._greeted: set[int] = set()
        self._parted: set[int] = set()
        self._lateness = Lateness()
        self._received = 0
        #: The frames sent and received, while there is nothing to do but wait for another.
        self._idle: tuple[int, int] | None = None
        self._epoch = self._changed_at = -NEVER
        self._stopping = False
        self._has_job = self._going = False

    def run(self) -> None:
        """Returns once the coordinator has had this worker's last report."""
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            with np.errstate(over="ignore", invalid="ignore"), few_collections():
                self._shake_hands()
                self._serve()
            self._close()
        except AgentFailure as failure:
            self._reports.send("failed", str(failure))
        except Exception as error:
            self._reports.send("failed", f"Worker {self._number} failed.\n{users_traceback(error)}")

    def _beat(self) -> None:
        """Runs in a thread, so that a long gradient is not taken for silence."""
        raise NotImplementedError

    def _connect(self, peer: int, endpoint: Any) -> Outlet:
        raise NotImplementedError

    def _shake_hands(self) -> None:
        while not self._is_ready():
            self._read()
        self._reports.send("ready", self._number)
        while not self._going:
            self._read()

    def _is_ready(self) -> bool:
        return self._has_job and self._greeted == set(self._outlets)

    def _on_job(self, setup: Setup, bounds: list[int], endpoints: list[Any], agents: list[Any]) -> None:
        """Worker w hosts agents bounds[w] up to bounds[w + 1]."""
        host = self._host = Host(setup, lambda: time.monotonic_ns() - self._epoch, self._report)
        host.post, host.tell = self._post, self._tell
        _rehearse_laws(setup)
        host.populate(
            ((k, self._make_objective(shards), x0, state) for k, shards, x0, state in agents),
            self._make_method,
        )
        self._home = np.repeat(np.arange(len(endpoints)), np.diff(bounds))
        self._bounds = bounds
        nodes = [life.node for life in host.lives.values()]
        peers = {int(self._home[k]) for node in nodes for k in node.in_neighbors + node.out_neighbors}
        self._greet({peer: endpoints[peer] for peer in sorted(peers)})
        self._has_job = True

    def _greet(self, endpoints: dict[int, Any]) -> None:
        for peer, endpoint in endpoints.items():
            self._outlets[peer] = self._connect(peer, endpoint)
            self._outlets[peer].send("greeting", self._number)
        # Neighbours are in rising order, so an agent's links to one worker are consecutive.
        self._spans: dict[int, list[tuple[Outlet, int, int]]] = {}
        for node in (life.node for life in self._host.lives.values()):
            edges = (node.out_links.start + np.searchsorted(node.out_neighbors, self._bounds)).tolist()
            spans = [(peer, edges[peer], edges[peer + 1]) for peer in self._outlets]
            used = [(self._outlets[peer], lo, hi) for peer, lo, hi in spans if lo < hi]
            self._spans |= dict.fromkeys(range(node.out_links.start, node.out_links.stop), used)
        self._all_outlets = [*self._outlets.values(), self._reports]

    def _on_greeting(self, peer: int) -> None:
        self._greeted.add(peer)

    def _on_go(self, epoch: int) -> None:
        self._epoch, self._going = epoch, True

    def _on_news(self, *news: int) -> None:
        self._host.hear(*news)

    def _on_release(self, agents: list[int], time: int, value: bytes | None) -> None:
        self._host.release(agents, time, value)

    def _on_timeline(self, timeline: Timeline) -> None:
        self._changed_at = self._host.clock()
        self._host.change_timeline(timeline)

    def _on_checkpoint(self, every: int | None) -> None:
        self._host.checkpoint(every)

    def _on_stop(self) -> None:
        self._stopping = True

    def _on_parting(self, peer: int) -> None:
        self._parted.add(peer)

    def _report(self, *record: Any) -> None:
        self._reports.records.append(record)

    def _tell(self, agent: int, *news: int) -> None:
        self._outlets[self._home[agent]].records.append(("news", agent, *news))

    def _post(self, letter: Letter, first: int, delays: list[int]) -> None:
        large = letter.payload is not None and len(letter.payload) >= ATTACHMENT_BYTES
        fields, stop = fields_of(letter), first + len(delays)
        for outlet, lo, hi in self._spans[first] if delays else ():
            if lo < stop and first < hi:
                start = lo if lo > first else first
                if large:
                    outlet.attach(fields, start, delays[start - first : hi - first])
                else:
                    outlet.records.append((LETTER, fields, start, delays[start - first : hi - first]))

    def _read(self) -> None:
        records = self._inlet.receive()
        self._idle = None
        self._received += 1
        for record in records:
            if record[0] == LETTER:
                _, fields, first, delays = record
                self._host.deliver(letter := Letter(*fields), first, delays)
                if letter.sent < self._changed_at + SECOND and max(delays) >= NEVER:
                    # Its sender had not yet heard that a script ended the outage.
                    self._host.review_letters(set())
            else:
                getattr(self, f"_on_{record[0]}")(*record[1:])

    def _flush(self) -> None:
        for outlet in self._all_outlets:
            if outlet.records:
                outlet.flush()

    def _serve(self) -> None:
        host, inlet = self._host, self._inlet
        agenda, clock = host.agenda, host.clock
        host.start()
        while not self._stopping:
            if not agenda:
                self._idle = self._frames()
                self._read()
            elif (wait := agenda[0][0] - clock()) > 0:
                if wait > SECOND and host.is_idle():
                    self._idle = self._frames()
                arrived = inlet.wait(min(wait / SECOND, 3600))
                self._idle = None
                if arrived:
                    self._read()
                elif agenda[0][0] <= clock():
                    self._take_turn()
            else:
                for _ in self._all_outlets * 4:
                    if not inlet.ready():
                        break
                    self._read()
                self._take_turn()

    def _frames(self) -> tuple[int, int]:
        return sum([outlet.frames for outlet in self._all_outlets]), self._received

    def _take_turn(self) -> None:
        host, late = self._host, self._lateness.recent
        agenda, clock, fire = host.agenda, host.clock, host.fire
        began = flushed = now = clock()
        while agenda and agenda[0][0] <= began:
            due, _, who = heappop(agenda)
            resumed, life = now, fire(due, who, now)
            now = clock()
            if life:
                late.append(resumed - due)
                life.busy += now - resumed
            if now - flushed > MILLISECOND:
                self._flush()
                flushed = now = clock()
        self._flush()
        if len(late) > 4096:
            self._lateness.fold()

    def _close(self) -> None:
        """Wait for all that the other workers have sent, so that every letter can be accounted for."""
        stopped = self._host.clock()
        for outlet in self._outlets.values():
            outlet.send("parting", self._number)
        while self._parted != set(self._outlets):
            self._read()
        sys.stdout.flush()
        self._reports.send("closed", self._number, self._closing(stopped))

    def _closing(self, stopped: int) -> dict[str, Any]:
        host = self._host
        nodes = [life.node for life in host.lives.values()]
        return {
            "unaccounted": host.unaccounted(),
            "waits": host.waits(),
            "lateness": self._lateness.fold(),
            "agents": len(nodes),
            "clock": min(stopped, max(node.resumed for node in nodes)),
            "busy": sum(life.busy for life in host.lives.values()),
            "sent": sum(node.tally.sent for node in nodes),
            "narrowly_late": sum(getattr(node.inbox, "narrowly_late", 0) for node in nodes),
        }
