from dataclasses import asdict

from netsim.cluster.books import Books, Ledger, LetterCount
from netsim.engines.reports import Snapshot
from netsim.network.outages import GONE
from netsim.network.tally import Tally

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
    count = LetterCount([0, 0, 0])
    letter, empty = (7, 0, b"x", "", None, None), (7, 0, None, "", None, None)
    count.add([("letter", empty, 2, [5]), ("letter", letter, 0, [5, 5, GONE]), ("letter", letter, 1, [5])])
    count.add([("news", 1, 0, 0, 0), ("letter", (8, *letter[1:]), 0, [GONE, 5, GONE])])
    assert (count.all, count.undecided) == (5, 3)
