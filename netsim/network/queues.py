"""Bandwidth: the time a message waits to be put on its link. Propagation takes no room in a queue.

Each queue is first in, first out, and holds `conditions.queue` messages besides the one being sent.
Every attempt at a message uses bandwidth, and is booked when the message is first sent.
"""

from typing import Any, NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions
from netsim.units import SECOND

#: What one chance in a Mahimahi trace can carry.
CHANCE_BYTES = 1500


class Service(NamedTuple):
    """Times are absolute."""

    first: Array  # when the first attempt has left
    last: Array  # when the last one has, if they all go back to back
    room: Any  # when the queue has room for each message; None if it has for all


def _sending_time(size: int, rate: Any) -> Array:
    return np.asarray(np.ceil(8 * size * SECOND / rate), dtype=np.int64)


def _capacity(conditions: Conditions, each: Any) -> Array:
    return np.asarray(np.minimum(conditions.queue * each, 2**60), dtype=np.int64)


class Queues:
    """The queues of a range of links, and the uplinks of the agents they leave."""

    def __init__(
        self, source: Array, agent_bandwidth: float | None, traces: list[Array], reliable: bool
    ) -> None:
        self.traces = traces
        self._agent_bandwidth = agent_bandwidth
        self._reliable = reliable
        self._first_of_agent = np.searchsorted(source, source)
        self._last_of_agent = np.searchsorted(source, source, side="right") - 1
        self._sending: tuple[int, Conditions, Array, Array] | None = None
        self.uplink_free = np.zeros(len(source), np.int64)
        self.link_free = np.zeros(len(source), np.int64)
        self.trace_used = np.zeros(len(source), np.int64)

    def change_rates(self, old: Conditions, new: Conditions) -> None:
        """A new rate starts with an empty queue. The messages booked at the old one keep their times."""
        self.link_free = self.link_free * (old.bandwidth == new.bandwidth)
        self.trace_used = self.trace_used * (old.trace == new.trace)

    def serve(self, now: Any, size: int, attempts: Array, conditions: Conditions) -> tuple[Any, Any, Any]:
        """When each message's first and last attempts have left, and how many a full queue dropped."""
        first, last, dropped = now, now, None
        for needed, stage in (
            (self._agent_bandwidth, self._uplink),
            (conditions.rated, self._link),
            (conditions.traced, self._trace),
        ):
            if not needed:
                continue
            service = stage(first, size, attempts, conditions)
            if service.room is not None:
                wait = np.maximum(service.room - first, 0) * (attempts > 0)
                drops = -(-wait // conditions.retry) if self._reliable else np.minimum(wait, 1)
                dropped = drops if dropped is None else dropped + drops
                attempts = attempts if self._reliable else attempts * (drops == 0)
            last = service.last if last is now else np.maximum(last, service.last)
            first = service.first
        return first, last, dropped

    def _admit(self, now: Any, room: Array, attempts: Array) -> tuple[Array, Any]:
        """The attempts that use bandwidth, and `room` if any message finds its queue full."""
        full = room > now
        if not np.count_nonzero(full):
            return attempts, None
        return attempts if self._reliable else attempts * ~full, room

    def _link(self, now: Any, size: int, attempts: Array, conditions: Conditions) -> Service:
        if self._sending is None or self._sending[0] != size or self._sending[1] is not conditions:
            each = _sending_time(size, conditions.bandwidth)
            self._sending = size, conditions, each, _capacity(conditions, each)
        _, _, each, capacity = self._sending
        start = np.maximum(self.link_free, now)
        attempts, room = self._admit(now, start - capacity, attempts)
        self.link_free = start + attempts * each
        return Service(start + each, self.link_free, room)

    def _uplink(self, now: Any, size: int, attempts: Array, conditions: Conditions) -> Service:
        each = int(_sending_time(size, self._agent_bandwidth))

        def starts(work: Array) -> Array:
            before = work.cumsum() - work
            return np.asarray(np.maximum(self.uplink_free, now) + before - before[self._first_of_agent])

        start = starts(attempts * each)
        capacity = _capacity(conditions, each)
        admitted, room = self._admit(now, start - capacity, attempts)
        if admitted is not attempts:
            start = starts(admitted * each)
        last = start + admitted * each
        self.uplink_free = last[self._last_of_agent]
        return Service(start + each, last, room)

    def _trace(self, now: Any, size: int, attempts: Array, conditions: Conditions) -> Service:
        service = Service(*np.broadcast_to(now, (3, len(attempts))))
        overflows = False
        for number, chances in enumerate(self.traces):
            on_it = conditions.trace == number
            # Counted in bytes of chances. Those that passed unused are gone.
            laps, within = np.divmod(now - 1, chances[-1])
            passed = np.maximum(laps * len(chances) + chances.searchsorted(within, side="right"), 0)
            start = np.maximum(self.trace_used, passed * (now > 0) * CHANCE_BYTES)
            capacity = _capacity(conditions, size)
            marks = np.maximum(np.array([start + size, start + attempts * size, start - capacity]) - 1, 0)
            laps, chance = np.divmod(marks // CHANCE_BYTES, len(chances))
            first, last, room = laps * chances[-1] + chances[chance]
            admitted, full = self._admit(now, room * (on_it & (start > capacity)), attempts)
            self.trace_used = np.where(on_it, start + admitted * size, self.trace_used)
            overflows |= full is not None
            service = Service(
                *np.where(on_it, (first, last, now + 0 * room if full is None else full), service)
            )
        return service if overflows else service._replace(room=None)
