"""Frames between two processes, each delivered once and in order over connections that break. No I/O.

A frame goes in numbered pieces, and the sender keeps each until the receiver has consumed it. Every packet
carries a header:

    kind       PIECE or LAST of a frame; a NOTE, which may be lost; or a request to send AGAIN
    source     the sender's incarnation, a random number that a restart changes
    target     the receiver's incarnation, or 0 while the sender does not know it
    number     of this piece. In a NOTE, of the next; in an AGAIN, of the first that is lacking
    consumed   how many of the receiver's pieces the sender is done with
    attempt    how often the sender has gone back. An AGAIN names the attempt that had the gap
    silence    milliseconds since the sender last heard the receiver

A connection keeps order, so a number past the expected one proves a loss, and no timer is needed: the
receiver asks, and the sender goes back once for each attempt. Regular notes reveal a lost last piece.
"""

from collections import deque
from collections.abc import Callable
from itertools import islice
from struct import Struct
from typing import NamedTuple

from netsim.errors import ScenarioError

PIECE, LAST, NOTE, AGAIN = range(4)
HEADER = Struct("<BQQQQQI")
#: Small enough that heartbeats get through between the pieces on a slow link.
PIECE_BYTES = 2**18
MOST_FRAME_BYTES = 2**31
#: A receiver that has nothing to send acknowledges after this many pieces.
ACKNOWLEDGE_EVERY = 16

#: Pieces are views of a frame or of a packet, so that a large frame is not copied at each step.
Buffer = bytes | memoryview


class Header(NamedTuple):
    kind: int
    source: int
    target: int
    number: int
    consumed: int
    attempt: int
    silence: int


class Malformed(Exception):
    """No process that keeps to the protocol sends this."""


def header_of(packet: Buffer) -> Header:
    if len(packet) < HEADER.size or packet[0] > AGAIN:
        raise Malformed
    return Header._make(HEADER.unpack_from(packet))


class Stream:
    def __init__(self, mine: int, theirs: int, transmit: Callable[[bytes], None]) -> None:
        self.mine, self.theirs, self._transmit = mine, theirs, transmit
        #: The other end has been heard, so it is ready for frames.
        self.open = False
        #: Seconds without a packet, which the owner counts up; and the same as the other end last said.
        self.silence = self.their_silence = 0.0
        #: What this end's notes say, and the latest that came.
        self.note = self.their_note = b""
        #: (kind, bytes) of the pieces from number `_acknowledged` on.
        self.backlog: deque[tuple[int, Buffer]] = deque()
        self.backlog_bytes = 0
        self.recoveries = self.resent = 0
        self._acknowledged = self._attempt = 0
        self._expected = self._consumed = self._told = 0
        self._asked = -1
        self._pieces: list[Buffer] = []
        #: Received and not yet consumed.
        self._held_bytes = 0

    def _emit(self, kind: int, number: int, body: Buffer, attempt: int) -> None:
        self._told, silence = self._consumed, min(int(1000 * self.silence), 2**32 - 1)
        self._transmit(HEADER.pack(kind, self.mine, self.theirs, number, self._told, attempt, silence) + body)

    def send(self, frame: bytes) -> None:
        if len(frame) > MOST_FRAME_BYTES:
            raise ScenarioError(
                f"A frame of {len(frame):,} bytes is past the limit of 2 GiB. Use more workers."
            )
        self.backlog_bytes += len(frame)
        rest: Buffer = frame
        while len(rest) > PIECE_BYTES:
            view = memoryview(rest)
            self._send_piece(PIECE, view[:PIECE_BYTES])
            rest = view[PIECE_BYTES:]
        self._send_piece(LAST, rest)

    def _send_piece(self, kind: int, piece: Buffer) -> None:
        if self.open:
            self._emit(kind, self._acknowledged + len(self.backlog), piece, self._attempt)
        self.backlog.append((kind, piece))

    def send_note(self) -> None:
        self._emit(NOTE, self._acknowledged + len(self.backlog) if self.open else 0, self.note, self._attempt)

    def _send_from(self, first: int) -> None:
        for number, (kind, piece) in enumerate(islice(self.backlog, first - self._acknowledged, None), first):
            self._emit(kind, number, piece, self._attempt)

    def receive(self, header: Header, body: Buffer) -> tuple[Buffer, int] | None:
        """Take a packet of the other end's. If it completes a frame: that, and what `consume` needs."""
        kind, source, _, number, consumed, attempt, silence = header
        sent = self._acknowledged + len(self.backlog) if self.open else 0
        if consumed > sent or (kind == AGAIN and number > sent):
            raise Malformed
        self.silence, self.their_silence = 0.0, silence / 1000
        if not self.open:
            self.theirs = source
            self.send_note()
            self.open = True
            self._send_from(0)
        while self._acknowledged < consumed:
            self.backlog_bytes -= len(self.backlog.popleft()[1])
            self._acknowledged += 1

        if kind == AGAIN:
            if attempt == self._attempt and number >= self._acknowledged:
                self._attempt, self.recoveries = attempt + 1, self.recoveries + 1
                self.resent += sent - number
                self._send_from(number)
            return None
        if number > self._expected and (kind == NOTE or attempt != self._asked):
            self._asked = attempt
            self._emit(AGAIN, self._expected, b"", attempt)
        if kind == NOTE:
            self.their_note = bytes(body)
            return None
        # What finds no room is asked for again later.
        if number != self._expected or self._held_bytes + len(body) > MOST_FRAME_BYTES:
            return None
        self._expected, self._held_bytes = number + 1, self._held_bytes + len(body)
        if kind == LAST and not self._pieces:
            return body, self._expected
        self._pieces.append(body)
        if kind == PIECE:
            return None
        frame, self._pieces = b"".join(self._pieces), []
        return frame, self._expected

    def consume(self, frame: Buffer, through: int) -> None:
        self._consumed, self._held_bytes = through, self._held_bytes - len(frame)
        if through - self._told >= ACKNOWLEDGE_EVERY:
            self.send_note()
