"""One agent on `zmq` or `discrete`: how it talks to its neighbours."""

from collections.abc import Collection, Generator
from heapq import heappush
from types import coroutine
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.agent import Agent, Message
from netsim.arrays import Array
from netsim.engines.outbox import Outbox
from netsim.network.compute import ComputeClock
from netsim.network.links import Links
from netsim.network.presence import Presence
from netsim.network.tally import Tally
from netsim.objective import Objective
from netsim.rounds.channels import Channel, Last, Zero, check_companions
from netsim.rounds.inbox import Inbox, NeighbourBarrier, RoundInbox, Slots
from netsim.rounds.layout import Layout, layout_named, layout_of
from netsim.rounds.letter import Letter
from netsim.rounds.mailbox import Mailbox
from netsim.rounds.reconcile import Reconcile
from netsim.rounds.stale import StaleBarrier
from netsim.units import NEVER, SECOND

if TYPE_CHECKING:
    from netsim.engines.host import Host

#: What a node yields to its host: when it waits, and between the stages of a turn that it shares.
#: Anything else came from a foreign awaitable.
WAITING, PAUSED = object(), object()
_MOST_NAPS = 10_000
Steps = Generator[Any, None, Any]


class Node(Agent):
    # Past 30 entries an instance's dictionary stops sharing its keys, and is slower and far larger.
    __slots__ = (
        *("_charges", "_clock", "_presence", "alarm", "channels", "departed", "host", "inbox", "key"),
        *("links", "number", "offline", "out_links", "outbox", "resumed", "rounds", "setup", "tally"),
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
        self.outbox = Outbox(host, number, self.links, self.tally)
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
        if self.host.in_step:
            yield PAUSED
        key = self.key = self.key + 1
        inbox: Any = self.inbox
        if not self.offline:
            self.rounds += 1
            now = self._clock()
            present, absent = self.links_in_round() if self._presence or self.departed else (None, ())
            letter = Letter(key, now, mine, layout.text, channel.marks())
            self.outbox.post(letter, self.iteration, layout.nbytes if size is None else size, present)
            inbox.wait(key, now, absent)
            yield WAITING
        if self.offline:  # perhaps only since it began to wait
            return layout.split(layout.stack([mine]) * own)
        mixed, count = inbox.finish(channel, own, mine, self.resumed)
        self.tally.delivered += count
        if self.setup.trace:
            self.host.report("trace_round", self.number, key, now, self.resumed, count, inbox.links)
        arrays = layout.split(mixed)
        if self.host.in_step:
            del mine, letter  # or every agent would hold its old letter as well as its result
            yield PAUSED
        return arrays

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
        if setup.marks_letters:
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
        payloads = layout.pack_rows(values, degree) if max(map(len, values.values())) > 1 else None
        payload = payloads[0] if payloads else layout.pack(values)
        present = None if to is None else np.arange(degree) == range(degree)[to]
        self.rounds += 1
        letter = Letter(self.links.sequence, self._clock(), payload, layout.text)
        self.outbox.post(letter, self.iteration, layout.nbytes, present, payloads)

    def receive(self) -> list[Message]:
        if not isinstance(self.inbox, Mailbox):
            raise ValueError("agent.receive needs a method with uses_rounds = False")
        return [
            Message(link, letter.key, layout_named(letter.layout).unpack(letter.payload))
            for link, letter in self.inbox.take(self._clock())
        ]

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
