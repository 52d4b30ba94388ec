"""A socket to a process that is known by name, and may come back at another address."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import zmq

from netsim.cluster.addresses import Address
from netsim.engines.zmq.wire import LOOPBACK

#: Seconds between look-ups of the name while the process is lost, and between fresh sockets.
_LOOK_UP_SECONDS, _REDIAL_SECONDS = 1, 10
_DONTWAIT = int(zmq.DONTWAIT)


class Connection:
    """ZeroMQ's sockets are not thread-safe, so every call is made with `lock` held."""

    def __init__(
        self,
        address: Address | None,
        open_socket: Callable[[], "zmq.Socket[bytes]"],
        lock: AbstractContextManager[bool],
    ) -> None:
        """With no address, it leads to this process itself."""
        self._address, self._open_socket, self._lock = address, open_socket, lock
        self.socket: zmq.Socket[bytes] | None = None
        self._endpoint = ""
        self._dialled = self._looked_up = float("-inf")
        self._closed = False

    def open(self, on_dial: Callable[[], None]) -> None:
        """`on_dial` is called whenever there is a fresh socket."""
        self._on_dial = on_dial
        if self._address:
            self.find()
        else:
            self._dial(LOOPBACK)

    def send(self, packet: bytes) -> None:
        """It may be lost."""
        if self.socket:
            try:  # noqa: SIM105  # `suppress` would cost a third as much as the send.
                self.socket.send(packet, _DONTWAIT)
            except zmq.Again:
                pass  # A socket whose peer has refused it takes nothing more, until it is replaced.

    def find(self) -> None:
        """Look the name up again, unless that has just been done."""
        if self._address and time.monotonic() - self._looked_up > _LOOK_UP_SECONDS:
            # ZeroMQ would look it up on the thread that serves every connection, and hold them all up.
            self._looked_up = float("inf")
            threading.Thread(target=self._look_up, args=[self._address], daemon=True).start()

    def _look_up(self, address: Address) -> None:
        with suppress(OSError, TypeError, ValueError):
            endpoint = f"tcp://{socket.gethostbyname(address.host)}:{address.port}"
            with self._lock:
                stale = endpoint != self._endpoint or time.monotonic() - self._dialled > _REDIAL_SECONDS
                if stale and not self._closed:
                    self._dial(endpoint)
        self._looked_up = time.monotonic()

    def _dial(self, endpoint: str) -> None:
        if self.socket:
            self.socket.close()
        self.socket = self._open_socket()
        self.socket.connect(endpoint)
        self._endpoint, self._dialled = endpoint, time.monotonic()
        self._on_dial()

    def close(self) -> None:
        self._closed = True
        if self.socket:
            self.socket.close()
            self.socket = None
