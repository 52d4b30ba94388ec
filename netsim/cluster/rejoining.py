"""Under a deadline the others go on without a silent worker, and a new process may take its place."""

import time
from typing import Any

import numpy as np

from netsim.cluster.books import Books, Ledger
from netsim.cluster.exchange import Exchange, Link
from netsim.cluster.session import AWAY_SECONDS, RemoteSession
from netsim.engines.life import last_key
from netsim.engines.reports import Snapshot, Standing
from netsim.network.tally import COUNTERS
from netsim.observer.observer import Observer
from netsim.observer.trace import Trace
from netsim.plan import Plan
from netsim.units import NEVER

#: Generations between two restarts. Agents count up from there when they give up a link or lose their state.
_GENERATIONS = 2**32


class RejoiningSession(RemoteSession):
    def __init__(self, plan: Plan, observer: Observer, trace: Trace | None, exchange: Exchange) -> None:
        # Any agent may lose its state, and its neighbours must then take back what flowed to it.
        plan.setup.keeps_flows |= plan.setup.on_missing == "reconcile"
        super().__init__(plan, observer, trace, exchange)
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

    def sum_up(self) -> None:
        super().sum_up()
        counts = {"absences": self._absences, "restarts": self._restarts, "died_messages": self._books.died}
        self._observer.extras["transport"] |= counts
        if self._observer.status != "failed":
            self._observer.warnings += [
                f"Worker {self.describe(worker)} was away at the end. Its last iterates count."
                for worker in sorted(self._away)
            ]

    def _look_for_deaths(self) -> None:
        super()._look_for_deaths()
        for worker in self._workers if self._going else ():
            if worker not in self._returning:
                self._set_away(worker, self._links[worker].stream.silence > AWAY_SECONDS)
            elif time.monotonic() > self._returning[worker]:
                self.fail(
                    f"Worker {self._describe_missing(worker)} was restarted, "
                    "and was not ready in sync.peer_timeout."
                )

    def _take_back(self, worker: int, endpoint: list[Any], old: Link) -> None:
        self._endpoints[worker] = endpoint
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

    def _on_ledger(self, worker: int, ledger: list[Any]) -> None:
        self._books.ledgers[self._links[worker].stream.theirs] = Ledger(*ledger)

    def _on_settled(self, worker: int, dead: int, posted: int, received: int) -> None:
        # The differences travel in an agent's snapshots, and one that is down may send no more.
        agent = min(self.agents_of(worker), key=self._scripted.__contains__)
        self._books.settle(self._links[worker].stream.theirs, agent, dead, posted, received)
