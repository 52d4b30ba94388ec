import random
from collections import deque

import pytest

from netsim.cluster import stream
from netsim.cluster.stream import AGAIN, HEADER, LAST, NOTE, Malformed, Stream, header_of


class End:
    """A stream, with the packets that are on their way from it."""

    def __init__(self, mine, theirs):
        self.wire = deque()
        self.stream = Stream(mine, theirs, self.wire.append)
        self.sent, self.received = [], []

    def send(self, frame):
        self.sent.append(frame)
        self.stream.send(frame)

    def take(self, packet):
        if whole := self.stream.receive(header_of(packet), packet[HEADER.size :]):
            self.received.append(whole[0])
            self.stream.consume(*whole)


def settle(a, b):
    for _ in range(3):
        a.stream.send_note()
        b.stream.send_note()
        while a.wire or b.wire:
            for here, there in ((a, b), (b, a)):
                if here.wire:
                    there.take(here.wire.popleft())


@pytest.mark.parametrize("breaks", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_frames_arrive_once_and_in_order_and_only_a_break_costs_a_resend(seed, breaks, monkeypatch):
    monkeypatch.setattr(stream, "PIECE_BYTES", 8)
    rng, a, b = random.Random(seed), End(1, 2), End(2, 1)
    stragglers = {a: [], b: []}
    for _ in range(3000):
        here, there = rng.choice([(a, b), (b, a)])
        draw = rng.random()
        if draw < 0.15:
            here.send(rng.randbytes(rng.randint(1, 30)))
        elif draw < 0.2:
            here.stream.send_note()
        elif draw < 0.23 and breaks:
            # Some of what the old connection held is lost, and some turns up beside the new one's.
            stragglers[here] += [packet for packet in here.wire if rng.random() < 0.3]
            here.wire.clear()
        elif draw < 0.3 and stragglers[here]:
            there.take(stragglers[here].pop(0))
        else:
            for _ in range(min(3, len(here.wire))):
                there.take(here.wire.popleft())
    settle(a, b)
    assert (a.received, b.received) == (b.sent, a.sent)
    assert a.stream.backlog_bytes == b.stream.backlog_bytes == 0
    assert bool(a.stream.resent) == bool(b.stream.recoveries) == breaks


def test_a_receiver_holds_a_bounded_amount_and_gets_the_rest_later(monkeypatch):
    monkeypatch.setattr(stream, "MOST_FRAME_BYTES", 25)
    a, b = End(1, 2), End(2, 1)
    settle(a, b)
    for number in range(5):
        a.send(bytes([number]) * 10)
    held = [b.stream.receive(header_of(packet), packet[HEADER.size :]) for packet in list(a.wire)]
    a.wire.clear()
    assert [bool(whole) for whole in held] == [True, True, False, False, False]
    for whole in held[:2]:
        b.stream.consume(*whole)
    settle(a, b)
    assert b.received == a.sent[2:]
    with pytest.raises(ValueError, match="past the limit"):
        a.stream.send(bytes(26))


@pytest.mark.parametrize(
    "packet",
    [
        b"",
        bytes(HEADER.size - 1),
        HEADER.pack(9, 1, 2, 0, 0, 0, 0),
        HEADER.pack(NOTE, 1, 2, 0, 5, 0, 0),
        HEADER.pack(LAST, 1, 2, 0, 5, 0, 0) + b"x",
        HEADER.pack(AGAIN, 1, 2, 5, 0, 0, 0),
    ],
)
def test_an_impossible_header_is_refused_and_changes_nothing(packet):
    a, b = End(1, 2), End(2, 1)
    settle(a, b)
    with pytest.raises(Malformed):
        b.take(packet)
    a.send(b"after")
    settle(a, b)
    assert b.received == [b"after"]
