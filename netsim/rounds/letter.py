"""A message as it travels. One letter serves all of a sender's links."""

from dataclasses import dataclass
from typing import Any
from zlib import crc32

#: In a letter's marks: it is a duplicate, which its sender has counted.
COPY = True


@dataclass(slots=True)
class Letter:
    #: Its round, or without rounds its sequence number.
    key: int
    sent: int
    #: The arrays' bytes. None in a letter for an agent that is down.
    payload: Any
    #: The text of their `Layout`.
    layout: str = ""
    #: What the `on_missing` policy tells the neighbours.
    marks: Any = None
    #: Only links that can corrupt a letter need one.
    checksum: int | None = None

    def seal(self) -> None:
        self.checksum = crc32(self.payload)

    def is_intact(self) -> bool:
        return crc32(self.payload) == self.checksum

    def damaged(self) -> "Letter":
        """A copy with one bit flipped."""
        flipped = bytearray(self.payload)
        flipped[self.key % len(flipped)] ^= 1 << self.key % 8
        return Letter(self.key, self.sent, flipped, self.layout, self.marks, self.checksum)

    def duplicate(self) -> "Letter":
        return Letter(self.key, self.sent, self.payload, self.layout, COPY, self.checksum)
