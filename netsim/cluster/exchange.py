"""One process's sockets in a run across machines: an inlet that admits only the run's keys, and a link to
each process that it talks to.

The process's own loop reads and sends. A second thread calls `tick`, which sends the notes, and reads for
the loop while that is busy, so that neither end takes a long computation for silence.
"""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import zmq

from netsim import codec
from netsim.cluster import checks
from netsim.cluster.addresses import Address
from netsim.cluster.connection import Connection
from netsim.cluster.keys import COORDINATOR, Key
from netsim.cluster.stream import HEADER, NOTE, PIECE_BYTES, Buffer, Header, Malformed, Stream, header_of
from netsim.engines.zmq.descriptors import reserve_descriptors
from netsim.engines.zmq.wire import LOOPBACK, Outlet, PullInlet, PunctualInlet, open_context
from netsim.engines.zmq.worker import HEARTBEAT_SECONDS
from netsim.errors import ScenarioError

#: Pieces of reports that may wait for a slow observer, or for a connection, before the worker waits too.
_REPORT_WINDOW = 64
#: After this many seconds of trouble, a link's process may be at another address.
_LOST_SECONDS = 1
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
#: A client with no key may be the first to see the mismatch and hang up, which leaves no detail.
_REFUSED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class Link(Outlet):
    """To one incarnation of one member."""

    def __init__(self, exchange: "Exchange", member: int, incarnation: int, address: Address | None) -> None:
        """With no address, it is a worker's link to itself."""
        super().__init__()
        self._exchange, self.member, self.address = exchange, member, address
        self._connection = Connection(address, lambda: exchange.socket_to(member), exchange.lock)
        self.stream = Stream(exchange.incarnation, incarnation, self._connection.send)
        #: How many frames the process's loop has had from it.
        self.received = 0
        self._connection.open(self.stream.send_note)

    @property
    def trouble(self) -> float:
        """For how many seconds packets have not got through, one way or the other."""
        return max(self.stream.silence, self.stream.their_silence)

    def expects(self, header: Header) -> bool:
        """The packet is between these two incarnations, and there is a socket to answer it on."""
        stream = self.stream
        ours = header.target == stream.mine and stream.theirs in (header.source, 0)
        return ours and self._connection.socket is not None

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
        return self._exchange.checked_note(note) if note else []

    def tick(self, seconds: float) -> None:
        self.stream.silence += seconds
        self.stream.send_note()
        if self.trouble > _LOST_SECONDS or not self._connection.socket:
            self._connection.find()

    def close(self) -> None:
        self._connection.close()


class Arrival(NamedTuple):
    link: Link
    frame: Buffer
    through: int
    #: By `time.monotonic_ns`.
    time: int


class Exchange:
    #: Gives a frame's records, or raises `Malformed`. The owner sets it once it knows what to expect.
    decode: Callable[[Arrival], list[Any]]

    def __init__(self, key: Key, address: Address, notes: checks.Shapes) -> None:
        """It listens at `address`, on a free port if that is 0. `notes` is what the others' notes may say."""
        reserve_descriptors(key.workers)
        self._notes = notes
        self.key, self.incarnation = key, 1 + secrets.randbits(62)
        #: Guards the links and their sockets. The inlet has a lock of its own, which is taken first.
        self.lock, self._reading = threading.RLock(), threading.Lock()
        self.links: dict[int, Link] = {}
        #: By member, the latest note from a process that does not know this one yet.
        self.hellos: dict[int, bytes] = {}
        self._arrivals: deque[Arrival] = deque()
        self._members = {public: member for member, public in enumerate(key.public)}
        self._members[key.public[COORDINATOR]] = COORDINATOR
        self._counts = dict.fromkeys(checks.FIGURES, 0)
        self._ticked = time.monotonic()

        self.context = open_context(2 * len(key.public))
        for option, value in _OPTIONS.items():
            self.context.setsockopt(option, value)
        self._socket = self.context.socket(zmq.PULL)
        self._authenticator = key.guard(self._socket)
        self._refusals = self._socket.get_monitor_socket(_REFUSED)
        where = f"{address.interface}:{address.port}"
        inlet = PullInlet if key.member == COORDINATOR else PunctualInlet
        try:
            self._inlet = inlet(self._socket, LOOPBACK, f"tcp://{where}")
        except zmq.ZMQError as error:
            self.close()
            cause = zmq.strerror(error.errno or 0)
            raise ScenarioError(f"Cannot listen on {where}: {cause}. Give another address.") from None
        port = int(self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
        self.address = address._replace(port=port)

    def socket_to(self, member: int) -> "zmq.Socket[bytes]":
        socket = self.context.socket(zmq.PUSH)
        self.key.present(socket, member)
        return socket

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
                self._take(member, part.buffer)
            except Malformed:
                self._counts["malformed_frames"] += 1

    def _take(self, member: int, packet: Buffer) -> None:
        header, body, link = header_of(packet), packet[HEADER.size :], self.links.get(member)
        if header.kind == NOTE and not header.target:
            self.hellos[member] = bytes(body)
        elif link and link.expects(header) and (whole := link.stream.receive(header, body)):
            self._arrivals.append(Arrival(link, *whole, time.monotonic_ns()))

    def gather(self, seconds: float) -> None:
        """Take in every packet that has come, waiting this long for the first."""
        with self._reading:
            self._gather(seconds)

    def _gather(self, seconds: float) -> None:
        if self._inlet.wait(seconds):
            self._read_packet()
            self._drain()

    def _drain(self) -> None:
        while self._inlet.ready():
            self._read_packet()

    def ready(self) -> bool:
        with self._reading:
            while not self._arrivals and self._inlet.ready():
                self._read_packet()
        return bool(self._arrivals)

    def wait(self, seconds: float) -> bool:
        with self._reading:
            if not self._arrivals:
                self._gather(seconds)
        return bool(self._arrivals)

    def receive(self) -> list[Any]:
        """The next frame's records; none if it is malformed."""
        with self._reading:
            while not self._arrivals:
                self._read_packet()
        with self.lock:
            arrival = self._arrivals.popleft()
            arrival.link.stream.consume(arrival.frame, arrival.through)
        arrival.link.received += 1
        return self._checked(self.decode, arrival)

    def checked_note(self, note: bytes) -> list[Any]:
        return self._checked(checks.decode, note, self._notes)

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
