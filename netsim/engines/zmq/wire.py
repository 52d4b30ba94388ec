"""Frames between processes. A frame is a msgpack list of records, and a record is [kind, *details].

Each process reads one PULL socket, and has a PUSH socket for each process that it talks to. PUSH never
drops a message, so there is no loss but the scenario's.
"""

import math
import select
from dataclasses import fields
from operator import attrgetter
from typing import Any, Protocol

import zmq

from netsim import codec
from netsim.rounds.letter import Letter

#: A payload of this size goes as a part of its own, which ZeroMQ shares instead of copying.
ATTACHMENT_BYTES = 2**16
#: Its details are a letter's fields as a list, the first link that it takes, and each link's delay.
LETTER = "letter"
_FIELDS = [field.name for field in fields(Letter)]
KEY, SENT, PAYLOAD = map(_FIELDS.index, ("key", "sent", "payload"))
fields_of = attrgetter(*_FIELDS)
#: How a worker reaches its own agents.
LOOPBACK = "inproc://loopback"
_ATTACHED = "attached"
_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)

Record = tuple[Any, ...]


def open_context(sockets: int) -> "zmq.Context[zmq.Socket[bytes]]":
    context = zmq.Context()
    context.set(zmq.MAX_SOCKETS, sockets + 16)
    context.setsockopt(zmq.LINGER, 0)
    # A model's worth of parameters then crosses in a few system calls, not dozens.
    context.setsockopt(zmq.SNDBUF, 2**22)
    return context


class Outlet:
    """Collects records for one process, and sends them as one frame."""

    def __init__(self) -> None:
        self._pack = codec.packer()
        self.records: list[Record] = []
        self.frames = 0

    def attach(self, letter: Record, first: int, delays: list[int]) -> None:
        """Add a letter with a large payload."""
        self.records.append((LETTER, letter, first, delays))

    def send(self, *record: Any) -> None:
        self.records.append(record)
        self.flush()

    def flush(self) -> None:
        raise NotImplementedError


class Inlet(Protocol):
    def ready(self) -> bool: ...

    def wait(self, seconds: float) -> bool:
        """Whether a frame came within this time. It may give up sooner."""

    def receive(self) -> list[Any]:
        """The next frame's records. It blocks."""


class PushOutlet(Outlet):
    def __init__(
        self, context: "zmq.Context[zmq.Socket[bytes]]", endpoint: str, most_frames: int = 0
    ) -> None:
        """Sending blocks while `most_frames` are queued. With 0 it never does."""
        super().__init__()
        self._socket = context.socket(zmq.PUSH)
        self._socket.sndhwm = most_frames
        self._socket.connect(endpoint)
        self._attachments: list[bytes] = []

    def attach(self, letter: Record, first: int, delays: list[int]) -> None:
        header = list(letter)
        header[PAYLOAD] = len(self._attachments)
        self.records.append((LETTER, header, first, delays))
        self._attachments.append(letter[PAYLOAD])

    def flush(self) -> None:
        if self._attachments:
            head = self._pack([(_ATTACHED,), *self.records])
            self._socket.send_multipart([head, *self._attachments], copy=False)
            self._attachments = []
        else:
            self._socket.send(self._pack(self.records))
        self.records.clear()
        self.frames += 1


class PullInlet:
    def __init__(self, socket: "zmq.Socket[bytes]", *endpoints: str, most_frames: int = 0) -> None:
        self._socket = socket
        self._socket.rcvhwm = most_frames
        self._socket.backlog = 4096
        for endpoint in endpoints:
            self._socket.bind(endpoint)

    def ready(self) -> bool:
        return bool(self._socket.get(_EVENTS) & _POLLIN)  # type: ignore[operator]

    def wait(self, seconds: float) -> bool:
        return bool(self._socket.poll(math.ceil(seconds * 1000)))

    def receive(self) -> list[Any]:
        records: list[Any] = codec.unpack(self._socket.recv())
        if records[0][0] != _ATTACHED:
            return records
        attachments = self._socket.recv_multipart(copy=False)
        for letter in (details[0] for kind, *details in records if kind == LETTER):
            if isinstance(letter[PAYLOAD], int):
                letter[PAYLOAD] = attachments[letter[PAYLOAD]].buffer
        return records[1:]


class PunctualInlet(PullInlet):
    """Waits to the microsecond. Only for a new process, since `select` takes no descriptor past 1,023."""

    def wait(self, seconds: float) -> bool:
        if seconds > 0.002:
            return bool(self._socket.poll(int(seconds * 1000) - 1))
        # ZeroMQ counts in milliseconds. Its descriptor is edge-triggered, so EVENTS is read on both sides.
        return self.ready() or (bool(select.select([self._socket], (), (), seconds)[0]) and self.ready())
