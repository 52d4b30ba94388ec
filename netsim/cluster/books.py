"""Keeps the message counts whole when a worker dies and another takes its place.

With each report a worker sends a ledger: its agents' tallies, how many letters they hold, and how many it
has posted to and received from each process. A dead worker's last ledger is all that remains of it. For
each process that it talked to, the two ends' counts are then compared:

    posted, and not known to have been received   they died with the process: `discarded`
    received, and not known to have been posted   they were posted after the last ledger: `sent`
"""

from collections import defaultdict
from typing import Any, NamedTuple

from netsim.engines.reports import Snapshot
from netsim.engines.zmq.wire import KEY, LETTER, PAYLOAD
from netsim.network.outages import GONE
from netsim.network.tally import COUNTERS

_BYTES, _SENT, _DISCARDED = map(COUNTERS.index, ("bytes", "sent", "discarded"))


class LetterCount:
    """The letters that pass one way between two processes, in a run with a deadline."""

    def __init__(self, senders: list[int]) -> None:
        """`senders` has each link's source."""
        self._senders = senders
        self.all = 0
        #: Those whose outcome is the receiver's to count: not duplicates, damaged copies or empty ones.
        self.undecided = 0

    def add(self, records: list[Any]) -> None:
        """`records` is one frame."""
        counts = {}
        for record in records:
            if record[0] == LETTER:
                _, letter, first, delays = record
                self.all += (count := len(delays) - delays.count(GONE))
                if letter[PAYLOAD] is not None:
                    # A letter follows its copies, in the same frame and under the same key.
                    counts[self._senders[first], letter[KEY]] = count
        self.undecided += sum(counts.values())


class Ledger(NamedTuple):
    #: For each of the worker's agents.
    tallies: list[Any]
    held: int
    #: (incarnation, posted to it, received from it)
    peers: list[Any]


class Books:
    """The coordinator's side. Processes go by their incarnations."""

    def __init__(self) -> None:
        self.ledgers: dict[int, Ledger] = {}
        self.died = 0
        self._dead: dict[int, dict[int, tuple[int, int]]] = {}
        self._settled: set[frozenset[int]] = set()
        #: What is added to each agent's snapshots: counters, and (rounds, gradients, computing).
        self._counters: dict[int, list[int]] = defaultdict(lambda: [0] * len(COUNTERS))
        self._work: dict[int, tuple[int, float, int]] = {}
        self._mean_bytes = 0

    def bury(self, process: int, last: list[Snapshot]) -> None:
        """`last` has its agents' last snapshots, already carried forward."""
        ledger, first = self.ledgers.pop(process, Ledger([], 0, [])), last[0].agent
        for snapshot in last:
            self._work[snapshot.agent] = snapshot.rounds, snapshot.gradients, snapshot.computing
        for snapshot, tally in zip(last, ledger.tallies):
            self._counters[snapshot.agent] = [a + b for a, b in zip(self._counters[snapshot.agent], tally)]
            self._mean_bytes = tally[_BYTES] // tally[_SENT] if tally[_SENT] else self._mean_bytes
        self._count(first, ledger.held)
        peers = self._dead[process] = {peer: (posted, received) for peer, posted, received in ledger.peers}
        posted, received = peers.get(process, (0, 0))
        self._count(first, posted - received)
        for other in self._dead.keys() - {process}:
            self.settle(process, first, other, *peers.get(other, (0, 0)))

    def settle(self, process: int, agent: int, dead: int, posted: int, received: int) -> None:
        """A process's final counts with a dead one. The differences go to this agent of its."""
        if dead in self._dead and (pair := frozenset((process, dead))) not in self._settled:
            self._settled.add(pair)
            dead_posted, dead_received = self._dead[dead].get(process, (0, 0))
            self._count(agent, posted - dead_received)
            self._count(agent, dead_posted - received)

    def _count(self, agent: int, missing: int) -> None:
        counters = self._counters[agent]
        if missing >= 0:
            counters[_DISCARDED] += missing
            self.died += missing
        else:
            counters[_SENT] -= missing
            counters[_BYTES] -= missing * self._mean_bytes

    def carry_forward(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot as if the agent's counts had never been lost."""
        if snapshot.agent not in self._counters and snapshot.agent not in self._work:
            return snapshot
        rounds, gradients, computing = self._work.get(snapshot.agent, (0, 0.0, 0))
        return snapshot._replace(
            counters=tuple(a + b for a, b in zip(snapshot.counters, self._counters[snapshot.agent])),
            rounds=snapshot.rounds + rounds,
            gradients=snapshot.gradients + gradients,
            computing=snapshot.computing + computing,
        )
