import copy
import random
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from cluster_support import WITH_DEADLINE

from netsim import codec
from netsim.api import prepare
from netsim.cluster import checks
from netsim.cluster.stream import Malformed
from netsim.engines.host import Host
from netsim.engines.zmq.wire import fields_of
from netsim.rounds.letter import Letter

ODD_VALUES = [
    None,
    True,
    -1,
    -2,
    0,
    1,
    7,
    2**63,
    2**64 - 1,
    1.5,
    "",
    "f8 x:9",
    b"",
    b"abc",
    [],
    [[]],
    {},
    {1: 2},
]


@pytest.fixture(scope="module")
def plan():
    plan = prepare(WITH_DEADLINE, {"workers": 2, "set": {"network.loss": 0}})
    plan.setup.keeps_flows = True
    return plan


def first_round(plan, agents, post):
    """A host of these agents, and the first one's first round, which has posted its letter."""
    host = Host(plan.setup, lambda: 0, lambda *report: None)
    host.post = post
    host.populate(
        [(k, plan.problem.objective(np.array([k])), np.zeros(5), None) for k in agents], plan.make_method
    )
    host.close()
    mixing = host.lives[agents[0]].node.mix(x=np.ones((1, 5)))
    mixing.send(None)
    return host, mixing


@pytest.fixture
def record(plan):
    """Agent 2's real letter to agent 3, along the second of its two links."""
    posted = []
    first_round(plan, [2], lambda *details: posted.append(details))
    letter, first, delays = posted[0]
    return codec.unpack(codec.pack(["letter", fields_of(letter), first + 1, delays[1:]]))


def mail(plan):
    return checks.mail(0, range(3), range(3, 6), plan.setup)


def mutated(value, rng):
    """One value somewhere inside is replaced, removed or repeated."""
    holder = value = copy.deepcopy(value)
    while (
        isinstance(inner := holder[place := rng.randrange(len(holder))], list)
        and inner
        and rng.random() < 0.8
    ):
        holder = inner
    holder[place : place + 1] = rng.choice([[], [inner, inner], *([odd] for odd in ODD_VALUES)])
    return value


def test_fuzzed_bytes_give_records_or_malformed_and_nothing_else(plan, record):
    rng = random.Random(0)
    shares = [(0, plan.problem.shards(np.array([0])), np.zeros(5), None)]
    snapshot = [0, 5, 5, 99, bytes(40), None, [0] * 10, 5, 5.0, 0]
    seeds = [
        (codec.pack([record, ["news", 3, 2, 0, 9]]), mail(plan)),
        (codec.pack([["snapshot", snapshot], ["passed", 1, 5]]), checks.reports(0, range(3), plan.setup, 8)),
        (codec.pack([["job", plan.setup, [0, 6], [[1, "host", 80]], shares]]), checks.COMMANDS),
        (codec.pack([["hello", [1, "host", 80], "0.1"]]), checks.WORKERS_NOTES),
    ]
    for frame, shapes in seeds:
        assert checks.decode(frame, shapes)
        refused = 0
        for _ in range(1000):
            damaged = bytearray(frame)
            for _ in range(rng.randint(1, 3)):
                place = rng.randrange(len(frame))
                damaged[place : place + rng.choice([0, 1, 1, 1, 99])] = rng.randbytes(
                    rng.choice([0, 1, 1, 4])
                )
            try:
                assert all(record[0] in shapes for record in checks.decode(bytes(damaged), shapes))
            except Malformed:
                refused += 1
        assert refused > 500


def test_every_fuzzed_letter_that_passes_can_be_delivered_and_mixed(plan, record):
    rng, shapes, passed = random.Random(1), mail(plan), 0
    for _ in range(2000):
        try:
            ((_, letter, first, delays),) = checks.decode(codec.pack([mutated(record, rng)]), shapes)
        except Malformed:
            continue
        passed += 1
        host, mixing = first_round(plan, [3, 4, 5], lambda *details: None)
        host.deliver(replace(Letter(*letter), sent=0), first, delays)
        with pytest.raises(StopIteration) as done:
            mixing.send(None)
        assert np.isfinite(done.value.value).all()
    assert 20 < passed < 1000


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record.__setitem__(2, record[2] - 1),  # a link that ends at another worker
        lambda record: record.__setitem__(2, record[2] + 2),  # a link of another worker's agent
        lambda record: record[3].append(0),
        lambda record: record[1].__setitem__(2, bytes(32)),
        lambda record: record[1].__setitem__(3, "f4 x:5"),
        lambda record: record.__setitem__(slice(None), ["stop"]),
        lambda record: record.__setitem__(slice(None), ["parting", 1]),
    ],
)
def test_a_worker_may_send_only_its_own_letters_in_the_right_size(plan, record, change):
    assert checks.decode(codec.pack([record]), mail(plan))
    change(record)
    with pytest.raises(Malformed):
        checks.decode(codec.pack([record]), mail(plan))


def test_deeply_nested_records_do_not_overflow_the_stack():
    nested = b"\x01"
    for _ in range(2000):
        nested = msgpack.packb(msgpack.ExtType(2, nested))
    with pytest.raises(Malformed):
        checks.decode(nested, checks.COMMANDS)
