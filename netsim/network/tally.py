"""Counting messages."""

from dataclasses import dataclass, fields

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

    def values(self) -> tuple[int, ...]:
        return tuple([getattr(self, name) for name in COUNTERS])


COUNTERS = tuple(field.name for field in fields(Tally))
OUTCOMES = COUNTERS[3:]
