"""One agent's life on `zmq` or `discrete`: its iterations, crashes, restarts and departure.

A crash freezes the agent. Without a deadline it resumes where it was. With one, it finishes that
iteration alone, since rolling back would break the conserved sums, and skips to its neighbours' iteration.
State is lost, and an agent leaves, only between iterations.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from netsim.engines.downtimes import Downtimes
from netsim.engines.node import Node
from netsim.engines.reports import Snapshot, Standing, Wait
from netsim.engines.retiming import Retiming
from netsim.engines.state import load_agent, save_agent
from netsim.method import Method, checked_iterate
from netsim.network.timeline import Calendar, Downtime, Timeline
from netsim.rounds.inbox import RoundInbox, Slots
from netsim.rounds.mailbox import Mailbox
from netsim.rounds.reconcile import Reconcile
from netsim.setup import ROUND_BITS
from netsim.units import NEVER


def last_key(iteration: int) -> int:
    """Later than all of an iteration's rounds. A global barrier goes by it."""
    return (iteration + 1 << ROUND_BITS) - 1


class Life:
    def __init__(self, node: Node, make_method: Callable[[], Method]) -> None:
        self.node, self._host, self._setup = node, node.host, node.setup
        self._make_method = make_method
        self.method = make_method()
        self.standing = Standing.UP
        self.finished = False
        #: It was due to go on while it was down.
        self.overdue = False
        #: Real time spent in the method, on `zmq`.
        self.busy = 0
        self.started = False
        self._calendar = Calendar()
        self._lost_state = False
        self._between_iterations = False
        self._next_review = NEVER, False
        self._next_point = 0
        #: Neighbours that are gone for good, and the iteration by which their last letter is in.
        self._gone: dict[int, int] = {}
        self.retiming = Retiming(node)
        self._downtimes = Downtimes([], self._calendar, node.setup.reliable)
        self._dead_links: list[tuple[Any, list[int]]] = []
        self.coroutine = self._live()

    def follow(self, timeline: Timeline, downtimes: list[Downtime]) -> None:
        node = self.node
        node.links.follow(timeline)
        node.compute.follow(timeline)
        self._downtimes = Downtimes(downtimes, self._calendar, self._setup.reliable)
        if self._setup.keeps_flows:
            self._dead_links = [
                (
                    outage.window,
                    np.flatnonzero(outage.links[node.in_links] | outage.links[node.out_links]).tolist(),
                )
                for outage in timeline.outages
                if outage.final
            ]

    async def _live(self) -> None:
        node, setup = self.node, self._setup
        barrier, slots = setup.barrier_every, node.inbox if isinstance(node.inbox, Slots) else None
        least = 0 if setup.uses_rounds else setup.compute.tick
        charges = least or setup.compute.gradient
        # Without rounds the budget is on the agents' mean, which one agent alone has then used up.
        budget = setup.iterations * (1 if setup.uses_rounds else setup.agents)
        if not self.started:
            await self.method.start(node)
            self.started = True
            await node.pay_for_computing()
        self._measure()
        if len(setup.timeline.joins):
            self._skip_to(int(setup.timeline.joins[node.number]))
        while node.iteration < budget:
            if (
                self._downtimes.remaining
                or self._lost_state
                or self._gone
                or self._dead_links
                or node.offline
            ):
                await self._meet_faults()
                if self.standing == Standing.LEFT:
                    return
            if slots and max(slots.newest, slots.overheard) >> ROUND_BITS > node.iteration + 1:
                self._skip_to(slots.newest_iteration(node.resumed, node.iteration + 1) - 1)
            node.iteration += 1
            node.key = node.iteration << ROUND_BITS
            await self.method.iterate(node)
            if charges:
                await node.pay_for_computing(least)
            if barrier and node.iteration % barrier == 0:
                await node.gather(last_key(node.iteration), None)
            if node.iteration >= self._next_point:
                self._measure()
        self._close_inbox()
        self._host.report("passed", node.number, NEVER)

    def _close_inbox(self) -> None:
        self.finished = True
        if isinstance(self.node.inbox, RoundInbox) and not self._setup.staleness:
            self.node.inbox.skip_through(NEVER)

    def _measure(self) -> None:
        node, setup = self.node, self._setup
        if not setup.uses_rounds:
            self._next_point = NEVER
            return
        self._next_point = min(
            setup.iterations, (node.iteration // setup.measure_every + 1) * setup.measure_every
        )
        if (every := self._host.checkpoint_every) and node.iteration and node.iteration % every == 0:
            self._host.report("checkpoint", node.number, node.iteration, save_agent(node, self.method))
        self._host.report("snapshot", self.snapshot(node.iteration))

    def restore(self, state: bytes) -> None:
        node, tally = self.node, self.node.tally
        load_agent(node, self.method, state)
        self.started, node.key = True, last_key(node.iteration)
        # The letters of earlier iterations are all settled.
        node.inbox.rejected = tally.posted - tally.delivered

    def snapshot(self, point: int) -> Snapshot:
        node = self.node
        self.retiming.count_destroyed()
        x = checked_iterate(self.method, node) if self.started else node.x0
        conserved = self.method.conserved(node) if self.started and self.standing == Standing.UP else None
        return Snapshot(
            node.number,
            point,
            node.iteration,
            self._host.clock(),
            x.tobytes(),
            None if conserved is None else np.asarray(conserved, np.float64).tobytes(),
            node.tally.values(),
            node.rounds,
            node.gradients,
            max(node.computing, self.busy),
        )

    def _skip_to(self, iteration: int) -> None:
        """Go on as if this iteration were done."""
        node = self.node
        iteration = min(iteration, self._setup.iterations - 1)
        if iteration > node.iteration and isinstance(node.inbox, RoundInbox):
            node.iteration = iteration
            node.inbox.skip_through(last_key(iteration))
            self._host.report("passed", node.number, last_key(iteration))
            if iteration >= self._next_point:
                self._measure()

    async def _meet_faults(self) -> None:
        node = self.node
        self._between_iterations = True
        self.review()
        if self.standing == Standing.LEFT:
            return
        if self.standing != Standing.UP:
            await node.wait_until(self._host.clock())
        self._between_iterations = False
        while self._lost_state:
            await self._start_afresh()
        if node.offline and isinstance(node.inbox, Slots):
            node.inbox.skip_through(last_key(node.iteration))
        node.offline = False
        self._give_up_dead_links()

    def _ledgers(self) -> list[Reconcile]:
        return [channel for channel in self.node.channels.values() if isinstance(channel, Reconcile)]

    async def _start_afresh(self) -> None:
        node = self.node
        self._lost_state, node.offline = False, True
        # A link's generation is the newer of its two ends', so it may be past this agent's own.
        node.generation = 1 + max([node.generation, *(ledger.generation for ledger in self._ledgers())])
        node.channels.clear()
        self.method, self.started = self._make_method(), False
        await self.method.start(node)
        self.started = True

    def _give_up_dead_links(self) -> None:
        node = self.node
        dead = [link for link, by in self._gone.items() if node.iteration >= by]
        for window, links in self._dead_links:
            if self._calendar.holds(window, node.resumed, node.iteration + 1):
                dead += links
        for link in dead:
            for ledger in self._ledgers():
                ledger.give_up(link)

    def review(self) -> None:
        """Crash, restart or leave, as the timeline has it now."""
        if self.finished:
            return
        node, now = self.node, self._host.clock()
        iteration = node.iteration + self._between_iterations
        if isinstance(node.inbox, Slots) and self.standing != Standing.UP:
            iteration = max(iteration, node.inbox.overheard >> ROUND_BITS)
        reading = self._downtimes.read(
            now, iteration, self._between_iterations or not self._setup.uses_rounds
        )
        self._lost_state |= reading.lost_state and self.standing != Standing.UP
        if self._next_review != (reading.changes_at, reading.pending):
            self._next_review = reading.changes_at, reading.pending
            self._host.at(reading.changes_at, self.review, idle=not reading.pending)
        if reading.standing != self.standing:
            self._become(reading.standing, now)

    def _become(self, standing: Standing, now: int) -> None:
        node, host, inbox = self.node, self._host, self.node.inbox
        self.standing = standing
        if isinstance(inbox, Mailbox) and standing == Standing.UP:
            inbox.discard_due(now)
        away = standing >= Standing.DOWN
        host.report("standing", node.number, standing, self.snapshot(NEVER) if away else None)
        if standing == Standing.LEFT or isinstance(inbox, Slots):
            host.announce(node, standing)
        if standing == Standing.LEFT:
            self._close_inbox()
        elif standing == Standing.UP:
            if isinstance(inbox, Slots):
                node.offline = True
                self.overdue |= inbox.abandon(now)
            if self.overdue:
                self.overdue = False
                node.wake_at(now)

    def overhear(self, key: int, due: int) -> None:
        """A letter for an agent that is down shows only how far its sender has come."""
        inbox = self.node.inbox
        inbox.rejected += 1

        def learn() -> None:
            if isinstance(inbox, Slots) and key > inbox.overheard:
                inbox.overheard = key
                self.review()

        self._host.at(due, learn)

    def hear_of(self, peer: int, standing: Standing, iteration: int) -> None:
        """A neighbour's news, told in its iteration of this number."""
        node, inbox = self.node, self.node.inbox
        if not isinstance(inbox, RoundInbox):
            return
        if peer in node.in_neighbors:
            link = node.in_neighbors.index(peer)
            self._gone.pop(link, None)
            if standing >= Standing.GONE:
                self._gone[link] = iteration
        if standing == Standing.LEFT:
            node.departed[peer] = iteration + 1
            if inbox.waiting >= 0 and node.iteration > iteration and self._setup.reliable:
                sent_to_it = peer in node.out_neighbors and peer not in (
                    node.in_neighbors[k] for k in inbox.absent
                )
                node.tally.discarded += sent_to_it
                inbox.absent = node.links_in_round()[1]
                inbox.review()
        elif peer in node.out_neighbors:
            unreachable = node.outbox.unreachable
            change = unreachable.discard if standing == Standing.UP else unreachable.add
            change(node.out_neighbors.index(peer))

    def wait(self) -> Wait | None:
        node, inbox = self.node, self.node.inbox
        if self.finished:
            return None
        links = inbox.awaited() if isinstance(inbox, RoundInbox) else []
        return Wait(
            node.number, node.iteration, self.standing != Standing.UP, [node.in_neighbors[k] for k in links]
        )
