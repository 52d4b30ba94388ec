"""One process's sockets in a run across machines: an inlet that admits only the run's keys, and a link to
each process that it talks to.

The process's own loop reads and sends. A second thread calls `tick`, which sends the notes, and reads for
the loop while that is busy, so that neither end takes a long computation for silence.
"""

import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import zmq

from netsim import codec
from netsim.cluster.addresses import Address
from netsim.cluster.keys import COORDINATOR, Key
from netsim.cluster.stream import HEADER, NOTE, PIECE_BYTES, Header, Malformed, Stream, header_of
from netsim.engines.zmq.wire import LOOPBACK, Outlet, PullInlet, open_context
from netsim.engines.zmq.worker import HEARTBEAT_SECONDS
from netsim.errors import ScenarioError

#: Pieces of reports that may wait for a slow observer, or for a connection, before the worker waits too.
_REPORT_WINDOW = 64
#: While a link is in trouble: seconds between look-ups of its name, and between fresh sockets.
_LOOK_UP_SECONDS, _REDIAL_SECONDS = 1, 10
_OPTIONS = {
    zmq.HEARTBEAT_IVL: 1000,
    zmq.HEARTBEAT_TIMEOUT: 3000,
    zmq.CONNECT_TIMEOUT: 2000,
    zmq.HANDSHAKE_IVL: 10_000,
    # CURVE adds a few dozen bytes to a packet.
    zmq.MAXMSGSIZE: HEADER.size + PIECE_BYTES + 256,
    # The streams bound what is queued, and the kernel sizes its own buffers.
    zmq.SNDHWM: 0,
    zmq.RCVHWM: 0,
    zmq.SNDBUF: -1,
}


class Link(Outlet):
    """To one incarnation of one member."""

    def __init__(self, exchange: "Exchange", member: int, incarnation: int, address: Address | None) -> None:
        """With no address, it is a worker's link to itself."""
        super().__init__()
        self._exchange, self.member, self.address = exchange, member, address
        self.stream = Stream(exchange.incarnation, incarnation, self._transmit)
        #: How many frames the process's loop has had from it.
        self.received = 0
        self._socket: zmq.Socket[bytes] | None = None
        self._endpoint = ""
        self._dialled = self._looked_up = float("-inf")
        self._closed = False
        if address:
            self._look_up_soon()
        else:
            self._dial(LOOPBACK)

    @property
    def trouble(self) -> float:
        """For how many seconds packets have not got through, one way or the other."""
        return max(self.stream.silence, self.stream.their_silence)

    def expects(self, header: Header) -> bool:
        """The packet is between these two incarnations, and there is a socket to answer it on."""
        stream = self.stream
        return header.target == stream.mine and stream.theirs in (header.source, 0) and bool(self._socket)

    def flush(self) -> None:
        frame, exchange = self._pack(self.records), self._exchange
        self.records.clear()
        with exchange.lock:
            self.stream.send(frame)
        self.frames += 1
        while self.member == COORDINATOR and len(self.stream.backlog) > _REPORT_WINDOW:
            exchange.gather(HEARTBEAT_SECONDS)

    def say(self, *record: Any) -> None:
        """Put this in every note from now on."""
        self.stream.note = codec.pack([record])

    def take_note(self) -> list[Any]:
        """The records of the note that came since the last call, if one did."""
        with self._exchange.lock:
            note, self.stream.their_note = self.stream.their_note, b""
        return self._exchange.checked_note(self.member, note) if note else []

    def _transmit(self, packet: bytes) -> None:
        if self._socket:
            # A socket whose peer has refused it takes nothing more, until `_look_up` replaces it.
            with suppress(zmq.Again):
                self._socket.send(packet, zmq.DONTWAIT)

    def tick(self, seconds: float) -> None:
        self.stream.silence += seconds
        self.stream.send_note()
        lost = self.trouble > _LOOK_UP_SECONDS or not self._socket
        if self.address and lost and time.monotonic() - self._looked_up > _LOOK_UP_SECONDS:
            self._look_up_soon()

    def _look_up_soon(self) -> None:
        # ZeroMQ would look the name up on the thread that serves every connection, and hold them all up.
        self._looked_up = float("inf")
        threading.Thread(target=self._look_up, daemon=True).start()

    def _look_up(self) -> None:
        assert self.address
        with suppress(OSError, TypeError, ValueError):
            endpoint = f"tcp://{socket.gethostbyname(self.address.host)}:{self.address.port}"
            with self._exchange.lock:
                stale = endpoint != self._endpoint or time.monotonic() - self._dialled > _REDIAL_SECONDS
                if stale and not self._closed:
                    self._dial(endpoint)
        self._looked_up = time.monotonic()

    def _dial(self, endpoint: str) -> None:
        if self._socket:
            self._socket.close()
        self._socket = self._exchange.context.socket(zmq.PUSH)
        self._exchange.key.present(self._socket, self.member)
        self._socket.connect(endpoint)
        self._endpoint, self._dialled = endpoint, time.monotonic()
        self.stream.send_note()

    def close(self) -> None:
        self._closed = True
        if self._socket:
            # Long enough for a last note to reach a process that is there.
            self._socket.close(linger=1000 if self.stream.open and self.trouble < 1 else 0)
            self._socket = None


class Arrival(NamedTuple):
    link: Link
    frame: bytes
    through: int
    #: By `time.monotonic_ns`.
    time: int


class Exchange:
    #: From a member and the bytes that it sent to the records in them. Each raises `Malformed`.
    decode: Callable[[Arrival], list[Any]]
    decode_note: Callable[[int, bytes], list[Any]]

    def __init__(self, key: Key, interface: str, port: int) -> None:
        self.key, self.incarnation = key, 1 + secrets.randbits(62)
        #: Guards the links and their sockets. The inlet has a lock of its own, which is taken first.
        self.lock, self._reading = threading.RLock(), threading.Lock()
        self.links: dict[int, Link] = {}
        #: By member, the latest note from a process that does not know this one yet.
        self.hellos: dict[int, bytes] = {}
        self._arrivals: deque[Arrival] = deque()
        self._members = {public: member for member, public in enumerate(key.public)}
        self._members[key.public[COORDINATOR]] = COORDINATOR
        self._counts = dict.fromkeys(
            ("recoveries", "resent_frames", "malformed_frames", "refused_clients"), 0
        )
        self._ticked = time.monotonic()

        self.context = open_context(2 * len(key.public))
        for option, value in _OPTIONS.items():
            self.context.setsockopt(option, value)
        self._socket = self.context.socket(zmq.PULL)
        self._authenticator = key.guard(self._socket)
        self._refusals = self._socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
        )
        try:
            self._inlet = PullInlet(self._socket, LOOPBACK, f"tcp://{interface}:{port}")
        except zmq.ZMQError as error:
            self.close()
            cause = zmq.strerror(error.errno or 0)
            raise ScenarioError(
                f"Cannot listen on {interface}:{port}: {cause}. Give another address."
            ) from None
        self.port = int(self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def link(self, member: int, incarnation: int, address: Address | None) -> Link:
        """It takes the place of any link to an earlier incarnation, and of what that had not delivered."""
        with self.lock:
            if old := self.links.get(member):
                old.close()
                self._counts["recoveries"] += old.stream.recoveries
                self._counts["resent_frames"] += old.stream.resent
                self._arrivals = deque(arrival for arrival in self._arrivals if arrival.link is not old)
            self.links[member] = Link(self, member, incarnation, address)
            return self.links[member]

    def figures(self) -> dict[str, int]:
        with self.lock:
            streams = [link.stream for link in self.links.values()]
            return self._counts | {
                "recoveries": self._counts["recoveries"] + sum(stream.recoveries for stream in streams),
                "resent_frames": self._counts["resent_frames"] + sum(stream.resent for stream in streams),
            }

    def _read_packet(self) -> None:
        part = self._socket.recv(copy=False)
        try:
            member = self._members[str(part.get("User-Id"))]
        except zmq.ZMQError:
            member = self.key.member  # It came through the loopback, which has no handshake.
        with self.lock:
            try:
                if part.more:
                    self._socket.recv_multipart(copy=False)
                    raise Malformed
                self._take(member, part.bytes)
            except Malformed:
                self._counts["malformed_frames"] += 1

    def _take(self, member: int, packet: bytes) -> None:
        header, body, link = header_of(packet), packet[HEADER.size :], self.links.get(member)
        if header.kind == NOTE and not header.target:
            self.hellos[member] = body
        elif link and link.expects(header) and (whole := link.stream.receive(header, body)):
            self._arrivals.append(Arrival(link, *whole, time.monotonic_ns()))

    def gather(self, seconds: float) -> None:
        """Take in every packet that has come, waiting this long for the first."""
        with self._reading:
            if self._inlet.wait(seconds):
                self._drain()

    def _drain(self) -> None:
        while self._inlet.ready():
            self._read_packet()

    def ready(self) -> bool:
        return self.wait(0)

    def wait(self, seconds: float) -> bool:
        with self._reading:
            if not self._arrivals and (self._inlet.wait(seconds) if seconds else self._inlet.ready()):
                self._read_packet()
                self._drain()
        return bool(self._arrivals)

    def receive(self) -> list[Any]:
        """The next frame's records; none if it is malformed."""
        while not self._arrivals:
            self.wait(HEARTBEAT_SECONDS)
        with self.lock:
            arrival = self._arrivals.popleft()
            arrival.link.stream.consume(arrival.frame, arrival.through)
        arrival.link.received += 1
        return self._checked(self.decode, arrival)

    def checked_note(self, member: int, note: bytes) -> list[Any]:
        return self._checked(self.decode_note, member, note)

    def _checked(self, decode: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        try:
            return decode(*arguments)
        except Malformed:
            with self.lock:
                self._counts["malformed_frames"] += 1
            return []

    def tick(self) -> None:
        if self._reading.acquire(blocking=False):
            try:
                self._drain()
            finally:
                self._reading.release()
        with self.lock:
            # Time that this process spent suspended is not the others' silence.
            now = time.monotonic()
            seconds, self._ticked = min(now - self._ticked, 3 * HEARTBEAT_SECONDS), now
            for link in self.links.values():
                link.tick(seconds)
            while self._refusals.poll(0):
                self._refusals.recv_multipart()
                self._counts["refused_clients"] += 1

    def close(self) -> None:
        """Call it once nothing calls `tick` any more."""
        with self.lock:
            for link in self.links.values():
                link.close()
        self._socket.disable_monitor()
        self._refusals.close()
        self._socket.close()
        self._authenticator.stop()
        self.context.term()
