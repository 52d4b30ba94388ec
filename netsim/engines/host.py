"""Runs some agents' coroutines against a clock. `discrete` has one host, and `zmq` one a worker.

The host does no I/O: its engine supplies the clock, and carries letters, news and reports.
Things due at the same time go in a fixed order: the timeline and samples as they were scheduled,
then agents by their round, then by their number.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from heapq import heappush
from itertools import count
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.engines.life import Life
from netsim.engines.node import WAITING, Node
from netsim.engines.reports import AgentFailure, Standing, Wait
from netsim.method import Method
from netsim.network.conditions import Conditions
from netsim.network.outages import GONE, Blockage, cross_outages
from netsim.network.timeline import Downtime, Timeline
from netsim.objective import Objective
from netsim.registry import users_traceback
from netsim.rounds.letter import Letter, is_intact
from netsim.rounds.mailbox import COPY
from netsim.setup import ROUND_BITS, Setup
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
    #: Carries a letter from an agent along consecutive links, each with its delay.
    post: Callable[[int, Letter, int, list[int]], None]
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
        try:
            if life.coroutine.send(None) is not WAITING:
                life.coroutine.throw(
                    TypeError("a method can await only its agent's calls, such as agent.sleep")
                )
        except StopIteration:
            pass
        except (Exception, SystemExit) as error:
            raise self._failure(life, error) from error
        return life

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

    def deliver(self, sender: int, letter: Letter, first: int, delays: list[int]) -> None:
        """Hand a letter to the inboxes at the ends of consecutive links."""
        sent = letter[1]
        if letter[5] is not None and not is_intact(letter):
            self.damaged += len(delays) - delays.count(GONE)
        elif letter[2] is None:
            self.lives[int(self.setup.target[first])].overhear(letter[0], sent + delays[0])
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
            life.node.inbox.revise(now, partial(self._new_due, life, new_outages, now))

    def _new_due(self, life: Life, new: set[int], now: int, place: int, letter: Letter, due: int) -> int:
        link = life.node.in_links[place]
        parked = due >= NEVER
        outages = [outage for outage in self._timeline.outages if outage.links[link]]
        if not any(parked or outage.window.number in new for outage in outages):
            return due
        setup = self.setup
        conditions = Conditions(
            {k: v[[link if len(v) > 1 else 0]] for k, v in setup.conditions.items()}, setup.retry
        )
        if parked and setup.reliable and max(conditions.loss[0], conditions.corrupt[0]) >= 1:
            return due
        # The header does not say which attempt is on its way, so a long wait is put down to retries.
        flight = (
            due - NEVER - letter[1]
            if parked
            else min(due - letter[1], int(conditions.latency[0] + conditions.jitter[0]))
        )
        iteration = letter[0] >> ROUND_BITS if setup.uses_rounds else life.node.iteration
        here = np.ones(1, bool)
        blockages = [
            Blockage(here, window.start, window.end, outage.parks)
            for outage in outages
            if (window := outage.window).after < iteration <= window.through and window.lasts is None
        ]
        leaves = letter[1] if parked else due - flight
        retry = conditions.retry if setup.reliable else None
        dues, cut = cross_outages(blockages, np.array([leaves]), np.array([flight]), here, retry)
        if cut[0] and letter[4] is not COPY:
            life.count_destroyed(letter[0], int(cut[0]), len(letter[2]))
        if dues[0] >= NEVER:
            return int(dues[0]) + letter[1]
        return GONE if dues[0] == GONE else max(int(dues[0]), now if parked else due)

    def waits(self) -> list[Wait]:
        return [wait for life in self.lives.values() if (wait := life.wait())]

    def unaccounted(self) -> int:
        """Letters that the senders here counted as posted, less those used, thrown away or held here.

        Once the hosts have drained their sockets, it sums to zero over them.
        """
        balance = -self.damaged
        for life in self.lives.values():
            tally, inbox = life.node.tally, life.node.inbox
            balance += tally.sent - tally.lost - tally.dropped - tally.cut + life.cut_on_the_way
            balance -= tally.delivered + inbox.rejected + inbox.held()
        return balance

    def close(self) -> None:
        for life in self.lives.values():
            life.coroutine.close()
