"""Counting messages."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import attrgetter

#: Counted on top of each message's arrays: round, channel, reconcile's marks and a checksum.
HEADER_BYTES = 32


@dataclass(slots=True)
class Tally:
    """Every transmission is `sent`, and has one of the outcomes below or is still to be judged."""

    bytes: int = 0
    sent: int = 0
    resent: int = 0  # the part of `sent` that repeats a failed attempt
    delivered: int = 0
    lost: int = 0
    corrupted: int = 0
    duplicates: int = 0
    dropped: int = 0  # by a full queue
    cut: int = 0  # by a partition or a link that is down
    discarded: int = 0  # for an agent that is down, or whose buffer is full

    @property
    def posted(self) -> int:
        """The transmissions that reach a receiver, intact or not."""
        return self.sent - self.lost - self.dropped - self.cut

    def values(self) -> tuple[int, ...]:
        return _values(self)


COUNTERS = tuple(field.name for field in fields(Tally))
OUTCOMES = COUNTERS[3:]
_values: Callable[[Tally], tuple[int, ...]] = attrgetter(*COUNTERS)
