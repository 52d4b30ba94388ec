"""Two exchanges in this process, over real sockets on the loopback address."""

import random
import resource
import socket
import threading
from contextlib import suppress
from dataclasses import replace

import pytest
import zmq
from commands import wait_for

from netsim.cluster import checks
from netsim.cluster.addresses import Address, parse_address
from netsim.cluster.exchange import Exchange
from netsim.cluster.keys import make_keys
from netsim.cluster.stream import HEADER, LAST, PIECE_BYTES
from netsim.codec import pack
from netsim.errors import ScenarioError


class Pair:
    def __init__(self):
        self.keys = make_keys(3)
        self.sender, self.receiver = (Exchange(key, Address("127.0.0.1", 0), {}) for key in self.keys[:2])
        self.receiver.decode = lambda arrival: checks.decode(arrival.frame, {"data": (bytes,)})
        self.receiver.link(0, self.sender.incarnation, Address("localhost", self.sender.address.port))
        self.received = []

    def connect(self, port):
        return self.sender.link(1, self.receiver.incarnation, Address("127.0.0.1", port))

    def until(self, condition):
        def turn():
            self.sender.tick()
            self.receiver.tick()
            while self.receiver.ready():
                self.received += [data for _, data in self.receiver.receive()]
            return condition()

        wait_for(turn, 20)

    def count(self, figure):
        return self.receiver.figures()[figure]

    def client(self, key):
        client = self.sender.context.socket(zmq.PUSH)
        if key:
            key.present(client, 1)
        client.connect(f"tcp://127.0.0.1:{self.receiver.address.port}")
        return client

    def first_frame(self, data):
        """Right in every way, if the sender were to send it."""
        header = HEADER.pack(LAST, self.sender.incarnation, self.receiver.incarnation, 0, 0, 0, 0)
        return header + pack([("data", data)])


@pytest.fixture
def pair():
    yield (pair := Pair())
    pair.sender.close()
    pair.receiver.close()


def forward(server, port, cuts, seen):
    """A proxy that drops each connection once it has carried the next number of bytes."""

    def carry(source, target, most):
        with suppress(OSError):
            while most > 0 and (data := source.recv(min(most, 2**16))):
                seen.append(data)
                target.sendall(data)
                most -= len(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    for most in (*cuts, 2**40):
        with server.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=carry, args=(far, near, 2**40), daemon=True).start()
            carry(near, far, most)


def test_broken_connections_lose_nothing_and_show_nothing_in_the_clear(pair):
    rng, seen = random.Random(0), []
    frames = [b"in the clear" + rng.randbytes(rng.choice([10, 1000, 3 * PIECE_BYTES])) for _ in range(20)]
    with socket.create_server(("127.0.0.1", 0)) as server:
        arguments = server, pair.receiver.address.port, (5000, 10**6, 400_000), seen
        threading.Thread(target=forward, args=arguments, daemon=True).start()
        link = pair.connect(server.getsockname()[1])
        for frame in frames:
            link.send("data", frame)
        pair.until(lambda: len(pair.received) == len(frames) and not link.stream.backlog)
    assert pair.received == frames
    assert pair.sender.figures()["recoveries"] > 0
    assert b"in the clear" not in b"".join(seen)


@pytest.mark.parametrize("has", ["no key", "another run's key", "the public keys alone"])
def test_a_stranger_is_refused(pair, has):
    stranger = make_keys(3)[0]
    informed = replace(stranger, public=[stranger.public[0], *pair.keys[0].public[1:]])
    key = {"no key": None, "another run's key": stranger, "the public keys alone": informed}[has]
    with pair.client(key) as client:
        client.send(pair.first_frame(b"forged"))
        pair.until(lambda: pair.count("refused_clients"))
    pair.connect(pair.receiver.address.port).send("data", b"real")
    pair.until(lambda: pair.received)
    assert pair.received == [b"real"]


def test_malformed_frames_are_counted_and_a_member_cannot_speak_for_another(pair):
    with pair.client(pair.keys[2]) as client:
        client.send(pair.first_frame(b"forged"))
        client.send(b"short")
        client.send_multipart([b"two", b"parts"])
        pair.until(lambda: pair.count("malformed_frames") == 2)
    link = pair.connect(pair.receiver.address.port)
    link.send("data", "text where bytes belong")
    link.send("data", b"real")
    pair.until(lambda: pair.received)
    assert (pair.received, pair.count("malformed_frames")) == ([b"real"], 3)


def test_an_oversized_packet_ends_its_connection_unread(pair):
    with pair.client(pair.keys[0]) as client, client.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events:
        client.send(pair.first_frame(bytes(2 * PIECE_BYTES)))
        pair.until(lambda: events.poll(0))
        client.disable_monitor()
    assert pair.received == []


def test_there_are_descriptors_for_a_link_each_way_to_every_member():
    key, limits = make_keys(100)[0], resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        Exchange(key, Address("127.0.0.1", 0), {}).close()
        # A socket's own descriptor, and one for each connection.
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 3 * 100
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_port_in_use_is_named(pair):
    with pytest.raises(ScenarioError, match=rf"Cannot listen on {pair.sender.address}: .* in use"):
        Exchange(pair.keys[2], pair.sender.address, {})


@pytest.mark.parametrize(
    ("typed", "address", "interface"),
    [
        (" tcp://Node1:80/ ", ("node1", 80), "0.0.0.0"),
        ("localhost", ("localhost", 7), "127.0.0.1"),
        ("127.0.0.2:0", ("127.0.0.2", 0), "127.0.0.2"),
    ],
)
def test_addresses_are_read_as_typed_and_loopback_stays_private(typed, address, interface):
    parsed = parse_address(typed, "--address", 7)
    assert (parsed, parsed.interface) == (address, interface)


@pytest.mark.parametrize("typed", ["", "node:70000", "node:port", "[::1]:80", "a b"])
def test_a_bad_address_is_refused(typed):
    with pytest.raises(ScenarioError, match=r"--address: .* is not an address"):
        parse_address(typed, "--address", 7)
