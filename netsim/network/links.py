"""The link model: given when messages are sent, it says when they arrive, and counts the rest.

One `Links` serves a range of links: those that leave one agent, or on `array` all of them.
A message meets, in turn: its random fate, the bandwidth queues, `ordered`, and the outages.
"""

from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions, overridden
from netsim.network.fates import Fates, draw_fates
from netsim.network.outages import GONE, Blockage, cross_outages
from netsim.network.queues import Queues
from netsim.network.tally import HEADER_BYTES, Tally
from netsim.network.timeline import Calendar, Timeline
from netsim.randomness import address, uniform
from netsim.setup import Setup
from netsim.units import NEVER

#: Fates are drawn up to this many at a time. In a large network it is an agent's share of all the blocks,
#: but never so few that the cost of a call dominates.
_BLOCK, _ALL_BLOCKS, _SMALLEST_BLOCK = 2**15, 2**22, 2**8


def _row_sums(counts: Array) -> Array:
    # What cannot happen is one zero, broadcast.
    return np.asarray(
        counts.sum(axis=1) if any(counts.strides) else counts[:, :1].sum(axis=1) * counts.shape[1]
    )


def _under_way(times: Array) -> Array:
    """Neither GONE nor NEVER. As unsigned, the one is past the other."""
    return times.view(np.uint64) < NEVER


class Copies(NamedTuple):
    """What arrives on each link besides the message."""

    corrupted: Array  # a count
    duplicated: Array


class _Block:
    """The fates of consecutive messages, with what they come to if no queue or outage is in the way."""

    def __init__(self, first: int, fates: Fates, retry: Array | None) -> None:
        self.first, self.fates = first, fates
        self.stop = first + len(fates.flight)
        self.retries = fates.lost + fates.corrupted if retry is not None else np.zeros_like(fates.lost)
        if retry is None:
            self.delays = np.where(fates.arrives, fates.flight, GONE)
        else:
            self.delays = np.where(fates.arrives, self.retries * retry, NEVER) + fates.flight
        counts = [_row_sums(part) for part in (self.retries, fates.lost, fates.corrupted, fates.duplicated)]
        extremes = self.delays.max(axis=1, initial=0), self.delays.min(axis=1, initial=NEVER)
        #: For each row: how many were resent, lost, corrupted and duplicated; the longest and shortest delay.
        self.figures = np.stack([*counts, *extremes], axis=1)

    @cached_property
    def attempts(self) -> Array:
        return np.asarray(self.retries + 1)


class Links:
    def __init__(self, setup: Setup, span: slice, tally: Tally, shared: dict[Any, Conditions]) -> None:
        """`shared` lets the agents of one host reuse conditions that are the same on every link."""
        self._setup, self._span, self._tally, self._shared = setup, span, tally, shared
        self._reliable = setup.reliable
        self._count = span.stop - span.start
        self._base = {name: each if len(each) == 1 else each[span] for name, each in setup.conditions.items()}
        self._in_force: tuple[bool, ...] | None = ()
        self._values = self._base
        self.conditions = self._conditions_of(self._base)
        self._keys = setup.link_keys[span]
        self._block: _Block | None = None
        share = max(_ALL_BLOCKS * self._count // max(len(setup.source), 1), _SMALLEST_BLOCK)
        self._most_rows = min(160, min(_BLOCK, share) // max(self._count, 1)) or 1
        self._queues: Queues | None = None
        self.calendar = Calendar()
        self.sequence = 0
        self.last_due: Any = 0
        self._bad = np.zeros(self._count, bool)
        if self.conditions.bursty:
            self._bad = uniform(self._keys, -1) < self.conditions.share_bad
        #: For the last `send`, if there were any.
        self.copies: Copies | None = None
        #: For the last `send`: the delay, if it was the same on every link.
        self.common_delay: int | None = None
        self.follow(setup.timeline)

    def follow(self, timeline: Timeline) -> None:
        self._traces = timeline.traces
        self._changes = [change for change in timeline.changes if change.links[self._span].any()]
        self._outages = [outage for outage in timeline.outages if outage.links[self._span].any()]
        if self._changes:
            self._in_force = None
        if self._queues:
            self._queues.traces = timeline.traces

    @property
    def queues(self) -> Queues:
        if self._queues is None:
            setup = self._setup
            self._queues = Queues(
                setup.source[self._span], setup.agent_bandwidth, self._traces, self._reliable
            )
        return self._queues

    @property
    def bad(self) -> Array:
        """Which links are in the bad state of their loss chain."""
        block = self._block
        if block and self.conditions.random and self.sequence > block.first:
            return np.asarray(block.fates.bad[self.sequence - 1 - block.first])
        return self._bad

    @bad.setter
    def bad(self, state: Array) -> None:
        self._bad, self._block = state, None

    def save(self) -> list[Any]:
        queues = self._queues and [self._queues.uplink_free, self._queues.link_free, self._queues.trace_used]
        return [self._values, self.sequence, self.bad, self.last_due, self.calendar.ends, queues]

    def load(self, state: list[Any]) -> None:
        self._values, self.sequence, self.bad, self.last_due, self.calendar.ends, queues = state
        self.conditions = self._conditions_of(self._values)
        if queues:
            self.queues.uplink_free, self.queues.link_free, self.queues.trace_used = queues

    def send(self, now: Any, iteration: int, size: int, present: Array | None = None) -> Array:
        """The delay of a message on each link, or GONE. `now` is one time, or one a link.

        `present` picks the links that carry one; the others skip their sequence number.
        """
        if self._changes:
            self._apply_changes(now, iteration)
        block, conditions = self._block, self.conditions
        if block is None or (self.sequence >= block.stop and conditions.random):
            block = self._draw()
        row = self.sequence - block.first if conditions.random else 0
        self.sequence += 1
        size += HEADER_BYTES
        if self._count and (
            conditions.shaped
            or self._setup.agent_bandwidth
            or present is not None
            or (self._outages and self._blockages(now, iteration, block.figures.item(row, 4)))
        ):
            self.common_delay = None
            return self._send_in_full(block, row, now, iteration, size, present)
        resent, lost, corrupted, duplicates, longest, shortest = block.figures[row].tolist()
        self._count_up(size, self._count, resent, lost, corrupted, duplicates)
        self.copies = None
        if corrupted or duplicates:
            self.copies = Copies(block.fates.corrupted[row], block.fates.duplicated[row])
        self.common_delay = longest if longest == shortest else None
        return block.delays[row]  # type: ignore[no-any-return]

    def _count_up(
        self, size: int, first: int, resent: int, lost: int, corrupted: int, duplicates: int
    ) -> None:
        tally, sent = self._tally, first + resent + duplicates
        tally.sent += sent
        tally.bytes += sent * size
        if resent or lost or corrupted or duplicates:
            tally.resent += resent
            tally.lost += lost
            tally.corrupted += corrupted
            tally.duplicates += duplicates

    def _send_in_full(
        self, block: _Block, row: int, now: Any, iteration: int, size: int, present: Array | None
    ) -> Array:
        conditions, fates = self.conditions, block.fates
        resent, lost, corrupted, duplicates, longest, shortest = block.figures[row].tolist()
        first = self._count if present is None else int(np.count_nonzero(present))
        # `wired` has the messages that reach the wire, where their drawn fate applies; None for all.
        if queued := conditions.rated or conditions.traced or self._setup.agent_bandwidth:
            delays, wired = self._wait_in_queues(block, row, now, size, present)
        else:
            delays, wired = block.delays[row], present
        if wired is not None:
            delays = np.where(wired, delays, GONE)
            resent = resent and int(block.retries[row] @ wired)
            lost = lost and int(fates.lost[row] @ wired)
            corrupted = corrupted and int(fates.corrupted[row] @ wired)
        if conditions.keeps_order:
            all_arrive = not queued and wired is None and shortest != GONE and longest < NEVER
            delays = self._keep_order(now, delays, all_arrive)
        if self._outages and (blockages := self._blockages(now, iteration, NEVER)):
            delays = self._meet_outages(blockages, now, delays, fates.flight[row], size)

        self.copies = None
        if corrupted or duplicates:
            duplicated = fates.duplicated[row] & (delays != GONE)
            duplicates = int(np.count_nonzero(duplicated))
            self.copies = Copies(fates.corrupted[row] * (True if wired is None else wired), duplicated)
        self._count_up(size, first, resent, lost, corrupted, duplicates)
        return delays

    def _wait_in_queues(
        self, block: _Block, row: int, now: Any, size: int, present: Array | None
    ) -> tuple[Array, Array | None]:
        """The delays, and the links whose message no full queue has dropped for good."""
        conditions, (resent, *_, shortest) = self.conditions, block.figures[row].tolist()
        attempts = block.attempts[row] if resent else 1
        left, all_left, dropped = self.queues.serve(
            now, size, attempts if present is None else attempts * present, conditions
        )
        if dropped is not None:
            dropped = np.broadcast_to(dropped, self._count)
            self._tally.dropped += (drops := int(dropped.sum()))
            if self._reliable:
                self._count_up(size, 0, drops, 0, 0, 0)
                left = np.maximum(left, now + dropped * conditions.retry)
            else:
                present = dropped == 0 if present is None else present & (dropped == 0)
        delays = block.delays[row] + (left - now)
        if resent:
            return np.maximum(delays, all_left - now + block.fates.flight[row]), present
        return np.where(block.fates.arrives[row], delays, GONE) if shortest == GONE else delays, present

    def _keep_order(self, now: Any, delays: Array, all_arrive: bool) -> Array:
        if all_arrive and self.conditions.all_ordered:  # on one agent's links, masks are most of the cost
            self.last_due = np.maximum(self.last_due, now + delays)
            return self.last_due - now  # type: ignore[no-any-return]
        live = self.conditions.ordered & _under_way(delays)
        self.last_due = np.maximum(self.last_due, (now + delays) * live)
        return np.where(live, self.last_due - now, delays)

    def _meet_outages(
        self, blockages: list[Blockage], now: Any, delays: Array, flight: Array, size: int
    ) -> Array:
        live, retry = _under_way(delays), self.conditions.retry if self._reliable else None
        due, cut = cross_outages(blockages, now + delays - flight, flight, live, retry)
        if np.count_nonzero(cut):
            self._tally.cut += (cuts := int(cut.sum()))
            self._count_up(size, 0, cuts * self._reliable, 0, 0, 0)
        return np.where(live, due - now * _under_way(due), delays)

    def _blockages(self, now: Any, iteration: int, longest: int) -> list[Blockage]:
        """The outages that a message sent now, and on its way for at most `longest`, may meet."""
        earliest, latest = (now, now) if isinstance(now, int) else (int(now.min()), int(now.max()))
        found = []
        for outage in self._outages:
            window = outage.window
            if window.after < iteration <= window.through and window.start <= latest + longest:
                end = self.calendar.end(window, now)
                if earliest < (end if isinstance(end, int) else end.max()):
                    found.append(Blockage(outage.links[self._span], window.start, end, outage.parks))
        return found

    def _apply_changes(self, now: Any, iteration: int) -> None:
        holding = [self.calendar.holds(change.window, now, iteration) for change in self._changes]
        in_force: tuple[bool, ...] | None = tuple(holding)
        if np.ndarray in map(type, holding):
            # Senders on both sides of a change share no conditions worth keeping.
            agree = all(np.all(holds) or not np.any(holds) for holds in holding)
            in_force = tuple(bool(np.all(holds)) for holds in holding) if agree else None
        if in_force is not None and in_force == self._in_force:
            return
        values = self._base
        for change, holds in zip(self._changes, holding):
            if np.any(holds):
                values = overridden(values, change.links[self._span] & holds, change.values)
        self._values, self.bad = values, self.bad
        old, self._in_force, self.conditions = self.conditions, in_force, self._conditions_of(values)
        self.bad = self.bad & (self.conditions.to_bad > 0)
        if self._queues:
            self._queues.change_rates(old, self.conditions)

    def _conditions_of(self, values: dict[str, Array]) -> Conditions:
        if any(len(each) != 1 for each in values.values()):
            return Conditions(values, self._setup.retry)
        signature = b"".join(map(np.ndarray.tobytes, values.values()))
        if signature not in self._shared:
            self._shared[signature] = Conditions(values, self._setup.retry)
        return self._shared[signature]

    def _draw(self) -> _Block:
        conditions = self.conditions
        self._bad = self.bad
        if not conditions.random and self._count in conditions.steady:
            self._block = cast(_Block, conditions.steady[self._count])
            return self._block
        rows = self._most_rows if conditions.random and self._in_force is not None else 1
        keys = address(self._keys, self.sequence + np.arange(rows)[:, None])
        fates = draw_fates(keys, conditions, self._bad, self._reliable)
        self._block = _Block(self.sequence, fates, conditions.retry if self._reliable else None)
        if not conditions.random:
            conditions.steady[self._count] = self._block
        return self._block
