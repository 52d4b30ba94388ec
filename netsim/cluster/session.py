"""The coordinator of workers that others start: it admits them, and fails the run if one is lost."""

import time
from collections import Counter
from typing import Any

import netsim
from netsim.cluster import checks
from netsim.cluster.addresses import Address
from netsim.cluster.code import describe_code
from netsim.cluster.exchange import Exchange, Link
from netsim.engines.zmq.session import Session
from netsim.observer.observer import Observer
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.units import SECOND

#: After this much silence a worker is away: another may take its place, and slots go on without it.
AWAY_SECONDS = 1


def applicants(exchange: Exchange) -> list[tuple[int, list[Any], str]]:
    """(worker, endpoint, version) of those that have asked for a vacant place since the last call.

    A second process with the key of one that is alive is left to ask again.
    """
    with exchange.lock:
        notes, exchange.hellos = exchange.hellos, {}
    links = exchange.links
    return [
        (worker, record[1], record[2])
        for worker, note in notes.items()
        if worker >= 0 and (worker not in links or links[worker].stream.silence > AWAY_SECONDS)
        for record in exchange.checked_note(note)
        if record[0] == "hello"
    ]


class RemoteSession(Session):
    def __init__(self, plan: Plan, observer: Observer, trace: Trace | None, exchange: Exchange) -> None:
        super().__init__(plan, observer, trace, exchange)
        self._exchange, self._links = exchange, exchange.links
        self._patience = plan.scenario.sync.peer_timeout / SECOND
        itemsize = plan.problem.dtype.itemsize
        shapes = {k: checks.reports(k, self.agents_of(k), plan.setup, itemsize) for k in self._workers}
        exchange.decode = lambda arrival: checks.decode(arrival.frame, shapes.get(arrival.link.member, {}))
        self._going = False
        self._incarnations: set[int] = set()
        #: Each incarnation's own count of its trouble with connections.
        self._figures: dict[int, dict[str, int]] = {}
        #: The counts of frames that last looked like a stall, and the roll call that is to confirm them.
        self._suspect: list[Any] = []
        self._roll_call = 0
        self._answers: dict[int, int] = {}

    def _connect(self, worker: int) -> Link:
        return self._links[worker]

    def _send_job(self, worker: int) -> None:
        self._outlets[worker].send("code", self._code)
        super()._send_job(worker)

    def shake_hands(self, start_seconds: float, job_seconds: float) -> bool:
        self._code = describe_code(self._plan)
        return super().shake_hands(start_seconds, job_seconds)

    def run(self) -> None:
        self._going = True
        super().run()

    def _describe_missing(self, worker: int) -> str:
        link = self._links.get(worker)
        unreached = "" if not link or link.stream.open else f", which cannot be reached at {link.address}"
        return self.describe(worker) + unreached

    def sum_up(self) -> None:
        figures = Counter(self._exchange.figures())
        for each in self._figures.values():
            figures.update({name: each[name] for name in checks.FIGURES})
        self._observer.extras["transport"] = {**figures, "absences": 0, "restarts": 0, "died_messages": 0}
        if figures["malformed_frames"]:
            self._observer.warnings.append(f"{figures['malformed_frames']:,} malformed frames were dropped.")

    def _is_stalled(self) -> bool:
        """Heartbeats may be old, and add up by chance. So each worker must say the same again when asked."""
        if not super()._is_stalled():
            return False
        counts = [self._received, *(self._idle[worker][0] for worker in self._workers)]
        if counts != self._suspect:
            self._suspect, self._roll_call = counts, self._roll_call + 1
            for link in self._links.values():
                link.say("roll call", self._patience, self._roll_call)
        return all(self._answers[worker] == self._roll_call for worker in self._workers)

    def _look_for_deaths(self) -> None:
        for applicant in applicants(self._exchange):
            self._admit(*applicant)
        now = time.monotonic()
        for worker, link in self._links.items():
            if worker not in self._workers or not link.stream.open:
                continue
            if not self._outlets:
                self._endpoints[worker] = link.stream.theirs, *(link.address or ())
            for kind, *details in link.take_note():
                if kind == "beat":
                    self._on_beat(worker, details[0])
                    self._figures[link.stream.theirs], self._answers[worker] = details[1:]
                elif kind == "failed":
                    self.fail(details[0])
            self._heard[worker] = now - link.trouble

    def _admit(self, worker: int, endpoint: list[Any], version: str) -> None:
        incarnation, *address = endpoint
        old = self._links.get(worker)
        if incarnation in self._incarnations:
            return
        self._incarnations.add(incarnation)
        self._exchange.link(worker, incarnation, Address(*address)).say("roll call", self._patience, 0)
        if worker not in self._workers:
            return
        name = f"Worker {self.describe(worker)}"
        if version != netsim.__version__:
            self.fail(
                f"{name} runs netsim {version[:40]}, and the coordinator {netsim.__version__}. Use one."
            )
        elif not (old and self._outlets):
            self._endpoints.pop(worker, None)
            self._heard.pop(worker, None)
        elif not self._going or self._observer.status:
            self.fail(f"{name} was restarted while the agents were being set up.")
        else:
            self._take_back(worker, endpoint, old)

    def _take_back(self, worker: int, endpoint: list[Any], old: Link) -> None:
        self.fail(
            f"Worker {self.describe(worker)} was restarted, and has lost its state. "
            "Only a run with sync.deadline can go on."
        )

    def _on_clock(self, worker: int, asked: int) -> None:
        self._links[worker].send("clock", asked, time.monotonic_ns())

    def _on_closed(self, worker: int, closing: dict[str, Any]) -> None:
        super()._on_closed(worker, closing)
        self._figures[self._links[worker].stream.theirs] = closing["transport"]
