from dataclasses import asdict

import numpy as np
from cluster_support import WITH_DEADLINE

from netsim.api import prepare
from netsim.cluster.books import Books, Ledger, LetterCount
from netsim.engines.host import Host
from netsim.engines.reports import Snapshot
from netsim.engines.zmq.wire import fields_of
from netsim.network.tally import OUTCOMES, Tally

A, B = 101, 102


def snapshot(agent, **counts):
    return Snapshot(agent, 0, 0, 0, b"", None, Tally(**counts).values(), 1, 1.0, 0)


def total(books, *snapshots):
    counters = [books.carry_forward(each).counters for each in snapshots]
    return {name: n for name, n in asdict(Tally(*map(sum, zip(*counters)))).items() if n}


def test_what_a_dead_worker_never_reported_is_sent_or_discarded():
    # By its last ledger A had posted 10 and received 9, of which it used 7 and held 1; so 1 was late.
    books = Books()
    books.ledgers[A] = Ledger([Tally(sent=10, delivered=7).values()], 1, [(B, 10, 9)])
    books.bury(A, [snapshot(0)])
    # It posted 3 more before it died, and B used all 13. B went on until it had posted 20.
    books.settle(B, 1, A, 20, 13)
    counts = total(books, snapshot(0), snapshot(1, sent=20, delivered=13))
    assert counts == {"sent": 13 + 20, "delivered": 7 + 13, "discarded": 1 + (20 - 9)}
    assert books.died == 12
    assert books.carry_forward(snapshot(0)).gradients == 2


def test_two_dead_neighbours_are_settled_once_from_their_ledgers():
    books = Books()
    books.ledgers[A] = Ledger([Tally(sent=10, delivered=6).values()], 0, [(B, 10, 6)])
    books.ledgers[B] = Ledger([Tally(sent=5, delivered=8).values()], 0, [(A, 5, 8)])
    books.bury(A, [snapshot(0)])
    books.bury(B, [snapshot(1)])
    books.settle(B, 1, A, 5, 8)
    assert total(books, snapshot(0), snapshot(1)) == {"sent": 16, "delivered": 14, "discarded": 2}


def test_copies_and_empty_letters_already_have_an_outcome():
    """On the letters of a real agent, whose tally says how many are left for the receivers to judge."""
    faults = {"topology.kind": "complete", "network.duplicate": "30%", "network.corrupt": "30%"}
    plan, frame = prepare(WITH_DEADLINE, {"set": faults}), []
    host = Host(plan.setup, lambda: 0, lambda *report: None)
    host.post = lambda letter, *details: frame.append(("letter", fields_of(letter), *details))
    host.populate([(0, plan.problem.objective(np.array([0])), np.zeros(5), None)], plan.make_method)
    host.close()
    node, count = host.lives[0].node, LetterCount(plan.setup.source.tolist())
    node.outbox.unreachable.add(1)
    for _ in range(20):
        node.mix(x=np.ones((1, 5))).send(None)
        count.add(frame)
        frame.clear()
    tally = node.tally
    assert min(tally.duplicates, tally.corrupted, tally.discarded) > 0
    assert count.all == tally.sent - tally.lost
    assert count.undecided == tally.sent - sum(getattr(tally, outcome) for outcome in OUTCOMES)
