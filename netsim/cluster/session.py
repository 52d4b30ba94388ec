"""The coordinator of workers that others start: it admits them, misses them, and takes them back."""

import threading
import time
from collections import Counter
from typing import Any

import numpy as np

import netsim
from netsim.cluster import checks
from netsim.cluster.addresses import Address
from netsim.cluster.books import Books, Ledger
from netsim.cluster.code import describe_code
from netsim.cluster.exchange import Exchange, Link
from netsim.cluster.keys import Key
from netsim.engines.life import last_key
from netsim.engines.reports import Snapshot, Standing
from netsim.engines.zmq.session import Session
from netsim.engines.zmq.worker import HEARTBEAT_SECONDS
from netsim.errors import ScenarioError
from netsim.network.tally import COUNTERS
from netsim.observer.observer import Observer
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.registry import users_traceback
from netsim.units import NEVER, SECOND

#: After this much silence a worker is away: another may take its place, and slots go on without it.
AWAY_SECONDS = 1
#: Generations between two restarts. Agents count up from there when they give up a link or lose their state.
_GENERATIONS = 2**32


class Gathering:
    """The coordinator's sockets. They are open from before the data is read until the results are written."""

    def __init__(self, key: Key, address: Address, wait: float) -> None:
        self._exchange, self._wait = Exchange(key, address.interface, address.port), wait
        self._exchange.decode_note = lambda _, note: checks.decode(note, checks.WORKERS_NOTES)
        self.address = address._replace(port=self._exchange.port)
        self._over = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self._ticker.start()

    def _tick(self) -> None:
        while not self._over.wait(HEARTBEAT_SECONDS):
            self._exchange.tick()

    def run(self, plan: Plan, observer: Observer, trace: Trace | None) -> None:
        setup = plan.setup
        setup.keeps_flows |= setup.deadline is not None and setup.on_missing == "reconcile"
        session = RemoteSession(plan, observer, trace, self._exchange)
        try:
            if session.shake_hands(self._wait, self._wait):
                session.run()
        except ScenarioError as error:
            session.fail(str(error))
        except Exception as error:
            session.fail(f"The coordinator failed.\n{users_traceback(error)}")
        finally:
            session.sum_up()

    def dismiss(self, code: int, text: str) -> None:
        """Have the workers exit with this code, those that were never admitted too."""
        self._over.set()
        self._ticker.join()
        exchange = self._exchange
        exchange.gather(0)
        for worker, (incarnation, *address), _ in _hellos(exchange):
            if _is_vacant(exchange, worker):
                exchange.link(worker, incarnation, Address(*address))
        for link in exchange.links.values():
            link.say("dismissed", code, text[:2000])
        # A note may be lost, and nothing answers this one.
        for _ in range(3):
            exchange.tick()
            time.sleep(HEARTBEAT_SECONDS / 4)
        exchange.close()


def _is_vacant(exchange: Exchange, worker: int) -> bool:
    """A second process with the key of one that is alive is left to ask again."""
    return worker not in exchange.links or exchange.links[worker].stream.silence > AWAY_SECONDS


def _hellos(exchange: Exchange) -> list[tuple[int, list[Any], str]]:
    """(worker, endpoint, version) of those that have asked to join since the last call."""
    with exchange.lock:
        notes, exchange.hellos = exchange.hellos, {}
    said = [
        (worker, record) for worker, note in notes.items() for record in exchange.checked_note(worker, note)
    ]
    return [(worker, record[1], record[2]) for worker, record in said if record[0] == "hello" and worker >= 0]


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
        self._away: set[int] = set()
        #: Restarted workers that are not yet ready, and by when they must be.
        self._returning: dict[int, float] = {}
        self._books = Books()
        self._last: dict[int, Snapshot] = {}
        #: The agents that the scenario has taken down or away: their standing, and since which iteration.
        self._scripted: dict[int, tuple[Standing, int]] = {}
        #: The last iterates of agents that were gone for good when their process died.
        self._final: dict[int, bytes] = {}
        self._newest_iteration = self._restarts = self._absences = 0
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

    def describe(self, worker: int) -> str:
        link = self._links.get(worker)
        unreached = "" if not link or link.stream.open else f", which cannot be reached at {link.address}"
        return super().describe(worker) + unreached

    def sum_up(self) -> None:
        figures = Counter(self._exchange.figures())
        for each in self._figures.values():
            figures.update({name: each[name] for name in checks.FIGURES})
        more = {"absences": self._absences, "restarts": self._restarts, "died_messages": self._books.died}
        self._observer.extras["transport"] = dict(figures) | more
        if self._observer.status != "failed":
            self._observer.warnings += [
                f"Worker {Session.describe(self, worker)} was away at the end. Its last iterates count."
                for worker in sorted(self._away)
            ]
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
        for hello in _hellos(self._exchange):
            self._admit(*hello)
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
            if self._going and self._plan.setup.deadline and worker not in self._returning:
                self._set_away(worker, link.stream.silence > AWAY_SECONDS)
        for worker, limit in self._returning.items():
            if now > limit:
                self.fail(
                    f"Worker {self.describe(worker)} was restarted, and was not ready in sync.peer_timeout."
                )

    def _admit(self, worker: int, endpoint: list[Any], version: str) -> None:
        incarnation, *address = endpoint
        old = self._links.get(worker)
        if incarnation in self._incarnations or not _is_vacant(self._exchange, worker):
            return
        self._incarnations.add(incarnation)
        self._exchange.link(worker, incarnation, Address(*address)).say("roll call", self._patience, 0)
        if worker not in self._workers:
            return
        name = f"Worker {Session.describe(self, worker)}"
        if version != netsim.__version__:
            self.fail(
                f"{name} runs netsim {version[:40]}, and the coordinator {netsim.__version__}. Use one."
            )
        elif not (old and self._outlets):
            self._endpoints.pop(worker, None)
            self._heard.pop(worker, None)
        elif not self._going or self._observer.status:
            self.fail(f"{name} was restarted while the agents were being set up.")
        elif not self._plan.setup.deadline:
            self.fail(
                f"{name} was restarted, and has lost its state. Only a run with sync.deadline can go on."
            )
        else:
            self._endpoints[worker] = endpoint
            self._take_back(worker, old)

    def _take_back(self, worker: int, old: Link) -> None:
        self._set_away(worker, True)
        self._books.bury(old.stream.theirs, [self._last_of(agent) for agent in self.agents_of(worker)])
        self._received -= old.received
        self._idle.pop(worker, None)
        self._restarts += 1
        self._heard[worker] = time.monotonic()
        self._returning[worker] = time.monotonic() + self._patience
        self._broadcast("rejoin", worker, self._endpoints[worker])
        self._outlets[worker] = self._links[worker]
        self._send_job(worker)
        self._outlets[worker].send("timeline", self._plan.events.timeline)
        for agent in self.agents_of(worker):
            if self._scripted.pop(agent, (Standing.UP, 0))[0] >= Standing.GONE:
                self._final[agent] = self._last[agent].x
        down = {agent: (Standing.DOWN, 0) for each in self._away for agent in self.agents_of(each)}
        for agent, (standing, iteration) in (down | self._scripted).items():
            self._announce(agent, standing, iteration, only=worker)

    def _on_ready(self, worker: int) -> None:
        super()._on_ready(worker)
        if self._returning.pop(worker, None):
            iteration = min(self._newest_iteration, self._plan.setup.iterations - 1)
            self._outlets[worker].send("restart", self._restarts * _GENERATIONS, iteration, self.clock())
            self._outlets[worker].send("go", self._epoch)
            for agent in self.agents_of(worker):
                self._tell("passed", agent, last_key(iteration))
            self._set_away(worker, False)

    def _set_away(self, worker: int, away: bool) -> None:
        if away == (worker in self._away) or self._observer.status:
            return
        self._away ^= {worker}
        self._absences += away
        standing = Standing.DOWN if away else Standing.UP
        for agent in self.agents_of(worker):
            if agent not in self._scripted:
                last = self._last_of(agent)._replace(point=NEVER, conserved=None)
                self._tell("standing", agent, standing, last if away else None)
                self._announce(agent, standing, last.iteration)

    def _announce(self, agent: int, standing: Standing, iteration: int, only: int | None = None) -> None:
        """Tell the agent's neighbours on other workers, as it would itself."""
        setup = self._plan.setup
        neighbours = np.union1d(setup.target[setup.source == agent], setup.source[setup.target == agent])
        for neighbour, after in zip(neighbours.tolist(), np.searchsorted(self.bounds, neighbours, "right")):
            if agent not in self.agents_of(home := int(after) - 1) and only in (None, home):
                self._outlets[home].send("news", neighbour, agent, standing, iteration)

    def _last_of(self, agent: int) -> Snapshot:
        x0 = self._plan.start_of(agent)[0]
        return self._last.get(agent) or Snapshot(
            agent, 0, 0, 0, x0.tobytes(), None, (0,) * len(COUNTERS), 0, 0, 0
        )

    def _remember(self, reported: list[Any]) -> Snapshot:
        snapshot = self._books.carry_forward(Snapshot._make(reported))
        if snapshot.agent in self._final:
            snapshot = snapshot._replace(x=self._final[snapshot.agent])
        self._last[snapshot.agent] = snapshot
        self._newest_iteration = max(self._newest_iteration, snapshot.iteration)
        return snapshot

    def _on_snapshot(self, reported: list[Any]) -> None:
        self._tell("snapshot", self._remember(reported))

    def _on_standing(self, agent: int, standing: int, reported: list[Any] | None) -> None:
        if standing == Standing.UP:
            self._final.pop(agent, None)
        snapshot = self._remember(reported) if reported else None
        self._scripted.pop(agent, None)
        if snapshot:
            self._scripted[agent] = Standing(standing), snapshot.iteration
        self._tell("standing", agent, standing, snapshot)

    def _on_checkpoint(self, *details: Any) -> None:
        # After a restart, the agents' own counts no longer add up to the run's.
        if not self._restarts:
            self._tell("checkpoint", *details)

    def _on_clock(self, worker: int, asked: int) -> None:
        self._links[worker].send("clock", asked, time.monotonic_ns())

    def _on_ledger(self, worker: int, ledger: list[Any]) -> None:
        self._books.ledgers[self._links[worker].stream.theirs] = Ledger(*ledger)

    def _on_settled(self, worker: int, dead: int, posted: int, received: int) -> None:
        # The differences travel in an agent's snapshots, and one that is down may send no more.
        agent = min(self.agents_of(worker), key=self._scripted.__contains__)
        self._books.settle(self._links[worker].stream.theirs, agent, dead, posted, received)

    def _on_closed(self, worker: int, closing: dict[str, Any]) -> None:
        super()._on_closed(worker, closing)
        self._figures[self._links[worker].stream.theirs] = closing["transport"]
