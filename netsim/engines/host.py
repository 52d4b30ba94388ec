"""Runs some agents' coroutines against a clock. `discrete` has one host, and `zmq` one a worker.

The host does no I/O: its engine supplies the clock, and carries letters, news and reports.
Things due at the same time go in a fixed order: the timeline and samples as they were scheduled,
then agents by their round, then by their number. On `discrete`, those of one round go in stages.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any

from netsim.arrays import Array
from netsim.engines.life import Life
from netsim.engines.node import PAUSED, WAITING, Node
from netsim.engines.reports import AgentFailure, Standing, Wait
from netsim.method import Method
from netsim.network.conditions import Conditions
from netsim.network.outages import GONE
from netsim.network.timeline import Downtime, Timeline
from netsim.objective import Objective
from netsim.registry import users_traceback
from netsim.rounds.letter import Letter
from netsim.setup import Setup
from netsim.units import NEVER

#: In the agenda, in place of a round: the entry is a timer's. Samples at time 0 wait for `start`.
_TIMER, _AFTER_START = -1, 1
#: An agent's number, objective, starting point, and state from a checkpoint.
Share = tuple[int, Objective, Array, bytes | None]


@contextmanager
def few_collections() -> Iterator[None]:
    """Letters form no cycles, and each full collection walks every agent: a cost of their number squared."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Host:
    #: Carries a letter along consecutive links of its sender, from the first given, each with its delay.
    post: Callable[[Letter, int, list[int]], None]
    #: Carries an agent's standing and iteration to a neighbour.
    tell: Callable[[int, int, int, int], None]

    def __init__(self, setup: Setup, clock: Callable[[], int], report: Callable[..., None]) -> None:
        self.setup, self.clock, self.report = setup, clock, report
        self.post, self.tell = self.deliver, self.hear
        #: A heap of (time, round, agent) and (time, _TIMER, timer).
        self.agenda: list[tuple[int, int, int]] = []
        self.lives: dict[int, Life] = {}
        self.shared_conditions: dict[Any, Conditions] = {}
        #: Letters that failed their checksum here.
        self.damaged = 0
        self.checkpoint_every: int | None = None
        #: Agents are to pause between the stages of their turn, for `fire_together`.
        self.in_step = False
        self._paused: list[Life] = []
        self._timers: dict[int, tuple[Callable[[], None], bool]] = {}
        self._timer_numbers = count(setup.agents)
        self._routes: list[Any] = [None] * len(setup.source)
        self._timeline = setup.timeline

    def populate(self, shares: Iterable[Share], make_method: Callable[[], Method]) -> None:
        for number, objective, x0, state in shares:
            node = Node(self, number, objective, x0)
            self.lives[number] = Life(node, make_method)
            if state:
                self.lives[number].restore(state)
            accept = node.inbox.accept
            for place, link in enumerate(node.in_links.tolist()):
                self._routes[link] = accept, place

    def start(self) -> None:
        self._follow(self._timeline)
        for life in self.lives.values():
            life.node.wake_at(life.node.resumed)
        if not self.setup.uses_rounds:
            self.at(0, partial(self._sample, 0), _AFTER_START)

    def at(self, time: int, action: Callable[[], None], order: int = _TIMER, *, idle: bool = False) -> None:
        if time < NEVER:
            number = next(self._timer_numbers)
            self._timers[number] = action, idle
            heappush(self.agenda, (time, order, number))

    def is_idle(self) -> bool:
        """Nothing on the agenda could get an agent going."""
        for time, _, who in self.agenda:
            life = self.lives.get(who)
            if life.node.alarm == time if life else not self._timers[who][1]:
                return False
        return True

    def fire(self, time: int, who: int, now: int) -> Life | None:
        """Do an entry taken from the agenda. Returns the agent that it resumed, if any."""
        life = self.lives.get(who)
        if life is None:
            self._timers.pop(who)[0]()
            return None
        node = life.node
        if node.alarm != time:
            return None
        node.alarm = NEVER
        if life.standing:
            life.overdue = True
            return None
        node.resumed = now
        self._resume(life)
        return life

    def fire_together(self, time: int, key: int, first: int, now: int) -> None:
        """Resume an agent, and those next on the agenda for the same time and round.

        All close their round, then all compute, then all send. The code of one stage stays in the
        processor's caches, as that of a whole turn does not.
        """
        agenda, self.in_step = self.agenda, True
        self.fire(time, first, now)
        while agenda and agenda[0][0] == time and agenda[0][1] == key:
            self.fire(time, heappop(agenda)[2], now)
        while self._paused:
            paused, self._paused = self._paused, []
            for life in paused:
                self._resume(life)
        self.in_step = False

    def _resume(self, life: Life) -> None:
        try:
            signal = life.coroutine.send(None)
            if signal is not WAITING and signal is not PAUSED:
                signal = life.coroutine.throw(
                    TypeError("a method can await only its agent's calls, such as agent.sleep")
                )
            if signal is PAUSED:
                self._paused.append(life)
        except StopIteration:
            pass
        except (Exception, SystemExit) as error:
            raise self._failure(life, error) from error

    def _failure(self, life: Life, error: BaseException) -> AgentFailure:
        node = life.node
        return AgentFailure(
            f"Agent {node.number} failed in iteration {node.iteration}.\n{users_traceback(error)}"
        )

    def _sample(self, point: int) -> None:
        for life in self.lives.values():
            if not life.standing:
                try:
                    snapshot = life.snapshot(point)
                except Exception as error:
                    raise self._failure(life, error) from error
                self.report("snapshot", snapshot)
        self.at((point + 1) * self.setup.measure_interval, partial(self._sample, point + 1))

    def deliver(self, letter: Letter, first: int, delays: list[int]) -> None:
        """Hand a letter to the inboxes at the ends of consecutive links."""
        sent = letter.sent
        if letter.checksum is not None and not letter.is_intact():
            self.damaged += len(delays) - delays.count(GONE)
        elif letter.payload is None:
            self.lives[int(self.setup.target[first])].overhear(letter.key, sent + delays[0])
        else:
            for (accept, place), delay in zip(self._routes[first : first + len(delays)], delays):
                if delay >= 0:
                    accept(place, letter, sent + delay)

    def announce(self, node: Node, standing: Standing) -> None:
        for peer in sorted({*node.in_neighbors, *node.out_neighbors}):
            self.tell(peer, node.number, standing, node.iteration)

    def hear(self, agent: int, peer: int, standing: int, iteration: int) -> None:
        self.lives[agent].hear_of(peer, Standing(standing), iteration)

    def release(self, agents: Iterable[int], time: int, value: bytes | None) -> None:
        """End a barrier or an all-reduce, for those of these agents that live here."""
        for agent in agents:
            if life := self.lives.get(agent):
                life.node.gathered = value
                life.node.wake_at(time)

    def checkpoint(self, every: int | None) -> None:
        self.checkpoint_every = every

    def _follow(self, timeline: Timeline) -> None:
        self._timeline = timeline
        downtimes: dict[int, list[Downtime]] = defaultdict(list)
        for downtime in timeline.downtimes:
            downtimes[downtime.agent].append(downtime)
        for number, life in self.lives.items():
            life.follow(timeline, downtimes.get(number, []))
            if number in downtimes:
                self.at(0, life.review)

    def change_timeline(self, timeline: Timeline) -> None:
        """A script has added or ended a fault. Letters already under way meet it too."""
        known = {outage.window.number for outage in self._timeline.outages}
        self._follow(timeline)
        self.review_letters({outage.window.number for outage in timeline.outages} - known)

    def review_letters(self, new_outages: set[int]) -> None:
        now = self.clock()
        for life in self.lives.values():
            life.retiming.revise(self._timeline, new_outages, now)

    def waits(self) -> list[Wait]:
        return [wait for life in self.lives.values() if (wait := life.wait())]

    def unaccounted(self) -> int:
        """Letters that the senders here counted as posted, less those used, thrown away or held here.

        Once the hosts have drained their sockets, it sums to zero over them.
        """
        balance = -self.damaged
        for life in self.lives.values():
            tally, inbox = life.node.tally, life.node.inbox
            balance += tally.posted + life.retiming.cut_on_the_way
            balance -= tally.delivered + inbox.rejected + inbox.held()
        return balance

    def close(self) -> None:
        for life in self.lives.values():
            life.coroutine.close()
