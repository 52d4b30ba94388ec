"""Bandwidth: the time a message waits to be put on its link. Propagation takes no room in a queue.

Each queue is first in, first out, and holds `conditions.queue` messages besides the one being sent.
Every attempt at a message uses bandwidth, and is booked when the message is first sent.

A figure for each link is an array, or an int while it is the same on all of them, as it mostly is for
one agent. NumPy takes as long over a few links as Python does over twenty ints.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions
from netsim.units import SECOND

#: What one chance in a Mahimahi trace can carry.
CHANCE_BYTES = 1500
#: A method may give each message another size, so only this many are remembered.
_MOST_SIZES = 8

ByLink: TypeAlias = Any
#: For each message: when its first attempt has left; when its last has, if they go back to back; and when
#: the queue has room for it, or None if it has for all.
Service = tuple[ByLink, ByLink, ByLink | None]


def _by_link(values: Array) -> ByLink:
    whole = np.minimum(values, 2**60).astype(np.int64)
    return whole if np.ptp(whole) else int(whole[0])


def _later(one: ByLink, other: ByLink) -> ByLink:
    if type(one) is type(other) is int:
        return one if one > other else other
    return np.maximum(one, other)


def _any(mask: ByLink) -> bool:
    return mask if type(mask) is bool else bool(np.count_nonzero(mask))


def _start(booked: ByLink, now: ByLink) -> ByLink:
    """Once all the queues are empty, the links are alike again."""
    if type(now) is int and type(booked) is not int and not np.count_nonzero(booked > now):
        return now
    return _later(booked, now)


class _Sizes:
    """What a message of one size takes of each queue, and what a full queue holds of such messages."""

    def __init__(self, size: int, conditions: Conditions, agent_bandwidth: float | None) -> None:
        self.size, self.conditions = size, conditions
        self.on_link, self.on_uplink = (
            _by_link(np.ceil(8 * size * SECOND / rate))
            for rate in (conditions.bandwidth, np.array([agent_bandwidth or np.inf]))
        )
        self.link_capacity, self.uplink_capacity, self.trace_capacity = (
            _by_link(conditions.queue * each) for each in (self.on_link, self.on_uplink, size)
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
        self._one_agent = source[0] == source[-1]
        self._turn = np.arange(len(source)) - self._first_of_agent
        self._sizes: dict[int, _Sizes] = {}
        self._conditions: Conditions | None = None
        self._stages: list[Callable[[ByLink, ByLink, _Sizes], Service]] = []
        self.uplink_free: ByLink = 0
        self.link_free: ByLink = 0
        self.trace_used: ByLink = 0

    def change_rates(self, old: Conditions, new: Conditions) -> None:
        """A new rate starts with an empty queue. The messages booked at the old one keep their times."""
        self.link_free = self.link_free * (old.bandwidth == new.bandwidth)
        self.trace_used = self.trace_used * (old.trace == new.trace)

    def serve(self, now: ByLink, size: int, attempts: ByLink, conditions: Conditions) -> Service:
        """When each message's first and last attempts have left, and how many a full queue dropped."""
        if conditions is not self._conditions or len(self._sizes) > _MOST_SIZES:
            self._conditions, self._sizes = conditions, {}
            needed = self._agent_bandwidth, conditions.rated, conditions.traced
            self._stages = list(compress((self._uplink, self._link, self._trace), needed))
        if (sizes := self._sizes.get(size)) is None:
            sizes = self._sizes[size] = _Sizes(size, conditions, self._agent_bandwidth)
        first, last, dropped = now, now, None
        for stage in self._stages:
            left, all_left, room = stage(first, attempts, sizes)
            if room is not None:
                wait = np.maximum(room - first, 0) * (attempts > 0)
                drops = -(-wait // conditions.retry) if self._reliable else np.minimum(wait, 1)
                dropped = drops if dropped is None else dropped + drops
                attempts = attempts if self._reliable else attempts * (drops == 0)
            first, last = left, all_left if last is now else _later(last, all_left)
        return first, last, dropped

    def _admit(self, now: ByLink, room: ByLink, attempts: ByLink) -> tuple[ByLink, ByLink | None]:
        """The attempts that use bandwidth, and `room` if any message finds its queue full."""
        if not _any(room > now):
            return attempts, None
        return attempts if self._reliable else attempts * (room <= now), room

    def _link(self, now: ByLink, attempts: ByLink, sizes: _Sizes) -> Service:
        start, room = _start(self.link_free, now), None
        if start is not now:
            attempts, room = self._admit(now, start - sizes.link_capacity, attempts)
        self.link_free = start + attempts * sizes.on_link
        return start + sizes.on_link, self.link_free, room

    def _uplink(self, now: ByLink, attempts: ByLink, sizes: _Sizes) -> Service:
        free = _later(self.uplink_free, now)
        start = free + self._ahead(work := attempts * sizes.on_uplink)
        # No message of an agent starts later than its last.
        latest, room = self._of_last(start), None
        if _any(latest - sizes.uplink_capacity > now):
            admitted, room = self._admit(now, start - sizes.uplink_capacity, attempts)
            start = free + self._ahead(work := admitted * sizes.on_uplink)
        last = start + work
        self.uplink_free = self._of_last(last)
        return last if type(work) is int else start + sizes.on_uplink, last, room

    def _of_last(self, times: Array) -> ByLink:
        """For each link, the time of the last link of its agent."""
        return times.item(-1) if self._one_agent else times[self._last_of_agent]

    def _ahead(self, work: ByLink) -> ByLink:
        """The work of the messages that an agent sends before each."""
        if type(work) is int:
            return self._turn * work
        before = work.cumsum() - work
        return before - before[self._first_of_agent]

    def _trace(self, now: ByLink, attempts: ByLink, sizes: _Sizes) -> Service:
        """Positions in a trace are counted in bytes of its chances. Those that pass unused are gone."""
        first = last = room = now
        for number, on_it in sizes.on_trace:
            chances = self.traces[number]
            passed = _position_at(chances, now)
            start = _start(self.trace_used, passed)
            admitted, backlog = attempts, start - sizes.trace_capacity
            if _any(full := backlog > passed):
                room = np.where(full & on_it, _time_of(chances, backlog), room)
                admitted, _ = self._admit(now, room, attempts)
            end = start + admitted * sizes.size
            ends = _time_of(chances, end)
            # Only a message that is sent again has a first attempt that ends sooner.
            repeated = self._reliable and type(attempts) is not int
            times = _time_of(chances, start + sizes.size) if repeated else ends, ends
            if on_it is True:
                (first, last), self.trace_used = times, end
            else:
                first, last = np.where(on_it, times[0], first), np.where(on_it, times[1], last)
                self.trace_used = np.where(on_it, end, self.trace_used)
        return first, last, None if room is now else room


def _position_at(chances: Array, now: ByLink) -> ByLink:
    """How many bytes a trace could have carried before this time."""
    laps, within = divmod(now - 1, chances.item(-1))
    before = chances.searchsorted(within, "right")
    return (laps * len(chances) + (int(before) if type(now) is int else before)) * (now > 0) * CHANCE_BYTES


def _time_of(chances: Array, position: ByLink) -> ByLink:
    """When a trace has carried this many bytes."""
    laps, chance = divmod((position - 1) // CHANCE_BYTES, len(chances))
    return laps * chances.item(-1) + (chances.item(chance) if type(chance) is int else chances[chance])
