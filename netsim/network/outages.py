"""What partitions, downed links and holds do to a message."""

from typing import Any, NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.units import NEVER

#: In place of a delay: nothing arrives.
GONE = -1


class Blockage(NamedTuple):
    """An outage as one range of senders sees it."""

    links: Array
    start: int
    end: Any
    parks: bool


def cross_outages(
    blockages: list[Blockage], leaves: Array, flight: Array, live: Array, retry: Array | None
) -> tuple[Array, Array]:
    """When each live message arrives, and how many attempts at it were destroyed.

    With no `retry`, a destroyed message is GONE. One that waits for an outage with no end is due at
    NEVER plus its flight, from where a script can still release it.
    """
    due, cut = leaves + flight, np.zeros(len(live), np.int64)
    unsettled = True
    while unsettled:
        unsettled = False
        for links, start, end, parks in blockages:
            hit = links & live & (due >= start) & ((due if parks else leaves) < end)
            if not np.count_nonzero(hit):
                continue
            unsettled = len(blockages) > 1
            if retry is None and not parks:
                cut, due, live = cut + hit, np.where(hit, GONE, due), live & ~hit
                continue
            endless = hit & (end >= NEVER)
            if parks:
                due = np.where(hit, end, due)
            elif retry is not None:
                attempts = -((leaves - end) // retry) * (hit & ~endless)
                cut, leaves = cut + attempts, leaves + attempts * retry
                due = np.where(hit, leaves + flight, due)
            due, live = np.where(endless, NEVER + flight, due), live & ~endless
    return due, cut
