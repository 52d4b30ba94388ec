"""One agent on `zmq` or `discrete`: how it talks to its neighbours."""

from collections.abc import Collection, Generator
from heapq import heappush
from types import coroutine
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

from netsim.agent import Agent, Message
from netsim.arrays import Array
from netsim.network.compute import ComputeClock
from netsim.network.links import Links
from netsim.network.outages import GONE
from netsim.network.presence import Presence
from netsim.network.tally import Tally
from netsim.objective import Objective
from netsim.rounds.channels import Channel, Last, Zero, check_companions
from netsim.rounds.inbox import Inbox, NeighbourBarrier, RoundInbox, Slots
from netsim.rounds.letter import Layout, Letter, damaged, layout_named, layout_of
from netsim.rounds.mailbox import COPY, Mailbox
from netsim.rounds.reconcile import Reconcile
from netsim.rounds.stale import StaleBarrier
from netsim.units import NEVER, SECOND

if TYPE_CHECKING:
    from netsim.engines.host import Host

#: What a node yields to its host when it waits. Anything else came from a foreign awaitable.
WAITING = object()
_MOST_NAPS = 10_000
Steps = Generator[Any, None, Any]


class Node(Agent):
    # Past 30 entries an instance's dictionary stops sharing its keys, and is slower and far larger.
    __slots__ = (
        *("_charges", "_clock", "_presence", "alarm", "channels", "departed", "host", "inbox", "key"),
        *("links", "number", "offline", "out_links", "resumed", "rounds", "setup", "tally", "unreachable"),
    )

    def __init__(self, host: "Host", number: int, objective: Objective, x0: Array) -> None:
        setup = self.setup = host.setup
        super().__init__(np.array([number]), objective, x0, setup.constants, setup.seed)
        self.host, self.number, self._clock = host, number, host.clock
        self.out_links = slice(*setup.first_out[number : number + 2].tolist())
        self.in_links = setup.by_target[setup.first_in[number] : setup.first_in[number + 1]]
        self.in_neighbors = setup.source[self.in_links].tolist()
        self.out_neighbors = setup.target[self.out_links].tolist()
        self.in_degree = np.array([[len(self.in_neighbors)]], x0.dtype)
        self.out_degree = np.array([[len(self.out_neighbors)]], x0.dtype)

        self.tally = Tally()
        self.links = Links(setup, self.out_links, self.tally, host.shared_conditions)
        self.compute = ComputeClock(setup, number)
        self.inbox = self._make_inbox()
        self.channels: dict[tuple[str, ...], Channel] = {}
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._presence = None
        if Presence.varies(setup):
            both_ways = np.concatenate([self.in_links, np.arange(self.out_links.start, self.out_links.stop)])
            self._presence = Presence(setup, both_ways)

        self.key = 0
        self.rounds = 0
        self.billed = 0.0
        self.computing = 0
        self.generation = 0
        #: When the host is to resume the agent, and when it last did.
        self.alarm = -1
        self.resumed = 0
        #: Rounds pass at once and move nothing, as they do for the rest of an iteration cut by a crash.
        self.offline = False
        #: Out-neighbours that are down, by their place in `out_neighbors`.
        self.unreachable: set[int] = set()
        #: For each neighbour that has left, the first iteration without it.
        self.departed: dict[int, int] = {}
        #: What the last barrier or all-reduce gave.
        self.gathered: bytes | None = None
        #: An iteration, and how often the agent has slept in it.
        self._naps = 0, 0
        self._charges = setup.compute.gradient > 0

    def _make_inbox(self) -> Inbox:
        setup, links = self.setup, len(self.in_neighbors)
        if not setup.uses_rounds:
            return Mailbox(links, self.wake_at, self.tally)
        if setup.deadline is not None:
            return Slots(links, self.wake_at, setup.deadline)
        if setup.staleness:
            return StaleBarrier(links, self.wake_at, setup.staleness, setup.on_missing == "reconcile")
        return NeighbourBarrier(links, self.wake_at)

    def wake_at(self, time: int) -> None:
        self.alarm = time
        if time < NEVER:
            heappush(self.host.agenda, (time, self.key, self.number))

    @coroutine
    def wait_until(self, time: int) -> Steps:
        self.wake_at(time)
        yield WAITING

    @coroutine
    def pay_for_computing(self, least: int = 0) -> Steps:
        """Let the gradients taken since the last payment cost their time."""
        gradients, self.billed = self.gradients - self.billed, self.gradients
        if least or (gradients and self._charges):
            duration = self.compute.duration(gradients, self.resumed, self.iteration, least)
            self.computing += duration
            self.wake_at(self.resumed + (max(duration, 1) if least else duration))
            yield WAITING

    @coroutine
    def _round(self, channels: dict[str, Array], own: int, size: int | None) -> Steps:
        if self._charges:
            yield from self.pay_for_computing()
        channel = self.channels.get(tuple(channels)) or self._open_channel(channels)
        layout = channel.layout
        mine = layout.pack(channels)
        key = self.key = self.key + 1
        inbox: Any = self.inbox
        if self.offline:
            return layout.split(self._alone(channel, own, mine))
        self.rounds += 1
        now = self._clock()
        present: Array | None = None
        absent: Collection[int] = ()
        if self._presence or self.departed:
            present, absent = self.links_in_round()
        self._post((key, now, mine, layout.text, channel.marks(), None), size, present)
        inbox.wait(key, now, absent)
        yield WAITING
        if self.offline:
            return layout.split(self._alone(channel, own, mine))
        if self.setup.staleness:
            mixed, count = inbox.finish(channel, own, mine, self.resumed)
        else:
            letters, count = inbox.close(self.resumed)
            if letters and (first := letters[0]) and first[3] != layout.text:
                raise ValueError(f"it sent ({layout.text}) in a round in which a neighbour sent ({first[3]})")
            mixed = channel.combine(own, key, mine, letters, inbox.absent)
        self.tally.delivered += count
        if self.setup.trace:
            self.host.report(
                "trace_round", self.number, key, now, self.resumed, count, len(self.in_neighbors)
            )
        return layout.split(mixed)

    def _alone(self, channel: Channel, own: int, mine: bytes) -> Array:
        return channel.layout.stack([mine]) * own

    def links_in_round(self) -> tuple[Array | None, Collection[int]]:
        """Which outgoing links carry a letter in this round, and which incoming ones bring none."""
        incoming = len(self.in_neighbors)
        there = self._presence.in_round(self.key) if self._presence else None
        if self.departed:
            staying = [
                self.departed.get(peer, NEVER) > self.iteration
                for peer in self.in_neighbors + self.out_neighbors
            ]
            there = np.array(staying) if there is None else there & staying
        if there is None:
            return None, ()
        return there[incoming:], [link for link, exists in enumerate(there[:incoming].tolist()) if not exists]

    def _open_channel(self, arrays: dict[str, Array]) -> Channel:
        if not isinstance(self.inbox, RoundInbox):
            raise ValueError("a method with uses_rounds = False cannot mix. Use agent.send and agent.receive")
        return self.add_channel(layout_of(arrays, [1]))

    def add_channel(self, layout: Layout) -> Channel:
        setup = self.setup
        weights = setup.weight[self.in_links].tolist()
        misses = setup.deadline is not None or setup.staleness > 0
        if setup.on_missing == "reconcile" and (setup.deadline is not None or setup.keeps_flows):
            places = (self.in_links - setup.first_out[self.in_neighbors]).tolist()
            channel: Channel = Reconcile(layout, weights, places, self.generation, setup.keeps_flows)
        else:
            channel = {"last": Last, "zero": Zero}.get(setup.on_missing if misses else "", Channel)(
                layout, weights
            )
        if channel.remembers:
            check_companions(layout.names, self.channels)
        self.channels[layout.names] = channel
        return channel

    def _post(
        self, letter: Letter, size: int | None, present: Array | None, own_rows: Array | None = None
    ) -> None:
        """Put a letter on the outgoing links. With `own_rows`, each link gets its own payload."""
        host, first = self.host, self.out_links.start
        size = len(letter[2]) if size is None else size
        delays = self.links.send(letter[1], self.iteration, size, present).tolist()
        if self.setup.trace:
            host.report(
                "trace_sends",
                self.number,
                letter[0],
                letter[1],
                delays,
                None if present is None else present.tolist(),
            )
        for link in self.unreachable:
            if delays[link] != GONE:
                self.tally.discarded += 1
                for _ in range(2 if self.links.copies and self.links.copies[1][link] else 1):
                    host.post(self.number, (*letter[:2], None, "", None, None), first + link, [delays[link]])
                delays[link] = GONE
        if own_rows is not None:
            for link, row in enumerate(own_rows):
                self._post_with_copies(
                    (*letter[:2], row.tobytes(), *letter[3:]), link, delays[link : link + 1]
                )
        elif self.links.copies or self.setup.checksums:
            self._post_with_copies(letter, 0, delays)
        else:
            host.post(self.number, letter, first, delays)

    def _post_with_copies(self, letter: Letter, start: int, delays: list[int]) -> None:
        post, first = self.host.post, self.out_links.start + start
        if self.setup.checksums:
            letter = (*letter[:5], crc32(letter[2]))
        if self.links.copies:
            corrupted, duplicated = (each.tolist()[start:] for each in self.links.copies)
            for link, delay in enumerate(delays):
                for _ in range(corrupted[link]):
                    post(self.number, damaged(letter), first + link, [0])
                if duplicated[link] and delay != GONE:
                    copy = letter if self.setup.uses_rounds else (*letter[:4], COPY, letter[5])
                    post(self.number, copy, first + link, [delay])
        post(self.number, letter, first, delays)

    @coroutine
    def gather(self, key: int, value: bytes | None) -> Steps:
        """Wait at the coordinator for all the others."""
        self.alarm = NEVER
        self.host.report("arrive", self.number, key, self._clock(), value)
        yield WAITING
        return self.gathered

    async def allreduce(self, value: Array) -> Array:
        if not self.setup.uses_rounds:
            raise ValueError("a method with uses_rounds = False cannot all-reduce")
        await self.pay_for_computing()
        self.key += 1
        self.rounds += 1
        mean = await self.gather(self.key, np.asarray(value, np.float64).tobytes())
        return np.frombuffer(mean).astype(value.dtype).reshape(value.shape)

    def send(self, to: int | None = None, /, **values: Array) -> None:
        if self.setup.uses_rounds:
            raise ValueError("agent.send needs a method with uses_rounds = False")
        degree = len(self.out_neighbors)
        if not degree:
            return
        layout = self._layouts.get(tuple(values))
        if layout is None:
            layout = self._layouts[tuple(values)] = layout_of(values, [1, degree])
        own_rows = None
        if any(len(value) > 1 for value in values.values()):
            own_rows = np.empty((degree, layout.width), layout.dtype)
            for columns, value in zip(layout.columns, values.values()):
                own_rows[:, columns] = value
        payload = layout.pack(values) if own_rows is None else own_rows[0].tobytes()
        present = None if to is None else np.arange(degree) == range(degree)[to]
        self.rounds += 1
        self._post(
            (self.links.sequence, self._clock(), payload, layout.text, None, None), None, present, own_rows
        )

    def receive(self) -> list[Message]:
        if not isinstance(self.inbox, Mailbox):
            raise ValueError("agent.receive needs a method with uses_rounds = False")
        messages = []
        for link, letter in self.inbox.take(self._clock()):
            layout = layout_named(letter[3])
            row = np.frombuffer(letter[2], layout.dtype).reshape(1, layout.width)
            messages.append(
                Message(link, letter[0], {n: row[:, c] for n, c in zip(layout.names, layout.columns)})
            )
        return messages

    async def sleep(self, seconds: float) -> None:
        if not 0 <= seconds < 1e9:
            raise ValueError(f"cannot sleep for {seconds} seconds")
        await self.pay_for_computing()
        self._naps = self.iteration, 1 + self._naps[1] * (self._naps[0] == self.iteration)
        if self._naps[1] > _MOST_NAPS:
            raise TimeoutError(
                f"it slept {_MOST_NAPS:,} times in one iteration. Return from `iterate` instead of waiting "
                "in it for a message, which may never come"
            )
        await self.wait_until(self._clock() + round(seconds * SECOND))
