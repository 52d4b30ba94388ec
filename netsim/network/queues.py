"""Bandwidth: the time a message waits to be put on its link. Propagation takes no room in a queue.

Each queue is first in, first out, and holds `conditions.queue` messages besides the one being sent.
Every attempt at a message uses bandwidth, and is booked when the message is first sent.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions
from netsim.units import SECOND

#: What one chance in a Mahimahi trace can carry.
CHANCE_BYTES = 1500


#: For each message: when its first attempt has left; when its last has, if they go back to back; and when
#: the queue has room for it, or None if it has for all.
Service = tuple[Any, Any, Any]


class _Sizes:
    """What a message of one size takes of each queue, and what a full queue holds of such messages."""

    def __init__(self, size: int, conditions: Conditions, agent_bandwidth: float | None) -> None:
        self.size, self.conditions = size, conditions
        self.on_link, self.on_uplink = (
            np.ceil(8 * size * SECOND / rate).astype(np.int64)
            for rate in (conditions.bandwidth, np.array([agent_bandwidth or np.inf]))
        )
        self.link_capacity, self.uplink_capacity, self.trace_capacity = (
            np.minimum(conditions.queue * each, 2**60).astype(np.int64)
            for each in (self.on_link, self.on_uplink, size)
        )
        masks = {
            int(number): conditions.trace == number for number in np.unique(conditions.trace) if number >= 0
        }
        self.on_trace = [(number, True if mask.all() else mask) for number, mask in masks.items()]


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
        self._sizes: _Sizes | None = None
        self._stages: list[Callable[[Any, Array, _Sizes], Service]] = []
        self.uplink_free = np.zeros(len(source), np.int64)
        self.link_free = np.zeros(len(source), np.int64)
        self.trace_used = np.zeros(len(source), np.int64)

    def change_rates(self, old: Conditions, new: Conditions) -> None:
        """A new rate starts with an empty queue. The messages booked at the old one keep their times."""
        self.link_free = self.link_free * (old.bandwidth == new.bandwidth)
        self.trace_used = self.trace_used * (old.trace == new.trace)

    def serve(self, now: Any, size: int, attempts: Array, conditions: Conditions) -> tuple[Any, Any, Any]:
        """When each message's first and last attempts have left, and how many a full queue dropped."""
        sizes = self._sizes
        if sizes is None or sizes.size != size or sizes.conditions is not conditions:
            sizes = self._sizes = _Sizes(size, conditions, self._agent_bandwidth)
            needed = self._agent_bandwidth, conditions.rated, conditions.traced
            self._stages = list(compress((self._uplink, self._link, self._trace), needed))
        first, last, dropped = now, now, None
        for stage in self._stages:
            left, all_left, room = stage(first, attempts, sizes)
            if room is not None:
                wait = np.maximum(room - first, 0) * (attempts > 0)
                drops = -(-wait // conditions.retry) if self._reliable else np.minimum(wait, 1)
                dropped = drops if dropped is None else dropped + drops
                attempts = attempts if self._reliable else attempts * (drops == 0)
            first, last = left, all_left if last is now else np.maximum(last, all_left)
        return first, last, dropped

    def _admit(self, now: Any, room: Array, attempts: Array) -> tuple[Array, Any]:
        """The attempts that use bandwidth, and `room` if any message finds its queue full."""
        full = room > now
        if not np.count_nonzero(full):
            return attempts, None
        return attempts if self._reliable else attempts * ~full, room

    def _link(self, now: Any, attempts: Array, sizes: _Sizes) -> Service:
        start = np.maximum(self.link_free, now)
        attempts, room = self._admit(now, start - sizes.link_capacity, attempts)
        self.link_free = start + attempts * sizes.on_link
        return start + sizes.on_link, self.link_free, room

    def _uplink(self, now: Any, attempts: Array, sizes: _Sizes) -> Service:
        def starts(work: Array) -> Any:
            before = work.cumsum() - work
            return np.maximum(self.uplink_free, now) + before - before[self._first_of_agent]

        start = starts(work := attempts * sizes.on_uplink)
        admitted, room = self._admit(now, start - sizes.uplink_capacity, attempts)
        if admitted is not attempts:
            start = starts(work := admitted * sizes.on_uplink)
        last = start + work
        self.uplink_free = last[self._last_of_agent]
        return start + sizes.on_uplink, last, room

    def _trace(self, now: Any, attempts: Array, sizes: _Sizes) -> Service:
        """Positions in a trace are counted in bytes of its chances. Those that pass unused are gone."""
        first = last = room = now
        for number, on_it in sizes.on_trace:
            chances = self.traces[number]
            laps, within = divmod(now - 1, int(chances[-1]))
            before = chances.searchsorted(within, "right")
            passed = (
                (laps * len(chances) + (int(before) if type(now) is int else before))
                * (now > 0)
                * CHANCE_BYTES
            )
            start = np.maximum(self.trace_used, passed)
            admitted, backlog = attempts, start - sizes.trace_capacity
            if np.count_nonzero(full := backlog > passed):
                room = np.where(full & on_it, _time_of(chances, backlog), room)
                admitted, _ = self._admit(now, room, attempts)
            end = start + admitted * sizes.size
            ends = _time_of(chances, end)
            # Only a message that is sent again has a first attempt that ends sooner.
            repeated = self._reliable and sizes.conditions.random
            times = _time_of(chances, start + sizes.size) if repeated else ends, ends
            if on_it is True:
                (first, last), self.trace_used = times, end
            else:
                first, last = np.where(on_it, times[0], first), np.where(on_it, times[1], last)
                self.trace_used = np.where(on_it, end, self.trace_used)
        return first, last, None if room is now else room


def _time_of(chances: Array, position: Array) -> Array:
    """When a trace has carried this many bytes."""
    laps, chance = np.divmod((position - 1) // CHANCE_BYTES, len(chances))
    laps *= int(chances[-1])
    laps += chances[chance]
    return np.asarray(laps)
