"""A worker on a machine of its own. All that it needs comes from the coordinator."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

import netsim
from netsim import codec
from netsim.cluster import checks
from netsim.cluster.addresses import Address
from netsim.cluster.books import Ledger, LetterCount
from netsim.cluster.code import load_code
from netsim.cluster.exchange import Arrival, Exchange, Link
from netsim.cluster.keys import COORDINATOR, Key
from netsim.engines.zmq.wire import LETTER, SENT
from netsim.engines.zmq.worker import HEARTBEAT_SECONDS, Worker, share_cores
from netsim.machine import reuse_large_blocks
from netsim.registry import users_traceback
from netsim.setup import Setup

#: The quickest of this many exchanges gives the coordinator's clock.
_CLOCK_SAMPLES = 8
#: A silent neighbour gets this much longer than `peer_timeout`: if it has died, the coordinator says so.
_GRACE_SECONDS = 2
#: A neighbour may be behind by the larger of these: bytes, and iterates of each agent here.
_BACKLOG_BYTES, _BACKLOG_ITERATES = 2**30, 64


class RemoteWorker(Worker):
    def __init__(self, key: Key, coordinator: Address, address: Address, wait: float) -> None:
        share_cores()  # Before there are other threads, so that they inherit it.
        reuse_large_blocks()
        exchange = self._exchange = Exchange(key, address, checks.COORDINATORS_NOTES)
        exchange.decode = self._decode
        self._address = exchange.address
        self._coordinator = exchange.link(COORDINATOR, 0, coordinator)
        self._coordinator.say("hello", (exchange.incarnation, *self._address), netsim.__version__)
        super().__init__(key.member, exchange, self._coordinator)
        #: Seconds of silence to put up with: `wait`, until the coordinator has told its own.
        self._patience = wait
        self._folder = Path(tempfile.mkdtemp(prefix="netsim-"))
        self._shapes = {COORDINATOR: checks.COMMANDS}
        #: (round trip, the coordinator's clock less this one's)
        self._clock_samples: list[tuple[int, int]] = []
        #: By peer, the letters posted and received. Only a run with a deadline outlives a worker.
        self._letters: dict[int, tuple[LetterCount, LetterCount]] = {}
        #: Letters posted to processes that have died, less those received from them.
        self._written_off = 0
        self._most_backlog = _BACKLOG_BYTES
        self._done = False

    def serve(self) -> NoReturn:
        """The heartbeat's thread ends the process, whatever the agents are doing."""
        self._log(f"listening at {self._address}, for the coordinator at {self._coordinator.address}.")
        try:
            self.run()
            self._done = True
            while True:
                self._inlet.receive()
        except KeyboardInterrupt:
            self._exit(130, "interrupted.")

    def _log(self, text: str) -> None:
        print(f"Worker {self._number}: {text}", file=sys.stderr, flush=True)

    def _exit(self, code: int, text: str) -> NoReturn:
        try:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._log(text)
            sys.stdout.flush()
        finally:
            os._exit(code)

    def _beat(self) -> None:
        try:
            self._keep_in_touch()
        except Exception as error:
            self._exit(1, f"failed.\n{users_traceback(error)}")

    def _keep_in_touch(self) -> None:
        link, exchange, roll_call = self._coordinator, self._exchange, 0
        while True:
            if complaint := self._complaint():
                link.say("failed", complaint)
            elif link.stream.open:
                link.say("beat", self._idle, exchange.figures(), roll_call)
            exchange.tick()
            for kind, *details in link.take_note():
                if kind == "dismissed":
                    self._leave(*details)
                self._patience, roll_call = details
            if link.stream.silence > self._patience:
                self._exit(1, self._cause_of_silence())
            time.sleep(HEARTBEAT_SECONDS)

    def _leave(self, code: int, text: str) -> NoReturn:
        self._coordinator.say("leaving")
        self._exchange.tick()
        # Time for the note to go. If it is lost, the coordinator only waits a little longer.
        time.sleep(HEARTBEAT_SECONDS / 4)
        self._exit(code, text)

    def _cause_of_silence(self) -> str:
        where, seconds = self._coordinator.address, f"{self._patience:g} s"
        if self._coordinator.stream.open:
            return f"failed. The coordinator at {where} has been silent for sync.peer_timeout, {seconds}."
        return (
            f"failed. No coordinator answered at {where} within {seconds}. Check that one runs there, that "
            f"this key is from the same set as its key, and that it can reach this worker at {self._address}."
        )

    def _complaint(self) -> str:
        for link in [] if self._done else list(self._exchange.links.values()):
            if link.member == COORDINATOR or not link.stream.open:
                continue
            whom = f"worker {link.member} at {link.address or self._address}"
            if link.trouble > self._patience + _GRACE_SECONDS:
                return (
                    f"Worker {self._number} has been cut off from {whom} for longer than sync.peer_timeout."
                )
            if link.stream.backlog_bytes > self._most_backlog:
                return f"Worker {self._number} holds over {self._most_backlog >> 20:,} MiB for {whom}."
        return ""

    def _decode(self, arrival: Arrival) -> list[Any]:
        member = arrival.link.member
        if member == self._number:
            records: list[Any] = codec.unpack(arrival.frame)
        else:
            records = checks.decode(arrival.frame, self._shapes[member])
            # The sender's clock means nothing here, so a letter's delay runs from its receipt.
            received = arrival.time - self._epoch if self._going else 0
            for record in records:
                if record[0] == LETTER:
                    record[1][SENT] = received
        if member in self._letters:
            self._letters[member][1].add(records)
        return records

    def _on_code(self, code: dict[str, Any]) -> None:
        self._make_method = load_code(code, "method", self._folder)
        self._make_objective = load_code(code, "objective", self._folder)

    def _on_job(self, setup: Setup, bounds: list[int], endpoints: list[Any], agents: list[Any]) -> None:
        self._senders = setup.source.tolist()
        self._most_backlog = max(_BACKLOG_BYTES, _BACKLOG_ITERATES * sum(share[2].nbytes for share in agents))
        super()._on_job(setup, bounds, endpoints, agents)
        self._log(f"has its data, for agents {agents[0][0]} to {agents[-1][0]}.")
        self._reports.send("clock", self._number, time.monotonic_ns())

    def _connect(self, peer: int, endpoint: Any) -> Link:
        setup, (incarnation, *address) = self._host.setup, endpoint
        theirs, own = (range(*self._bounds[worker : worker + 2]) for worker in (peer, self._number))
        self._shapes[peer] = checks.mail(peer, theirs, own, setup)
        if setup.deadline:
            self._letters[peer] = LetterCount(self._senders), LetterCount(self._senders)
        return self._exchange.link(peer, incarnation, None if peer == self._number else Address(*address))

    def _is_ready(self) -> bool:
        return len(self._clock_samples) >= _CLOCK_SAMPLES and super()._is_ready()

    def _on_clock(self, asked: int, answered: int) -> None:
        now = time.monotonic_ns()
        self._clock_samples.append((now - asked, answered - (asked + now) // 2))
        if len(self._clock_samples) < _CLOCK_SAMPLES:
            self._reports.send("clock", self._number, now)

    def _on_go(self, epoch: int) -> None:
        super()._on_go(epoch - min(self._clock_samples)[1])

    def _on_restart(self, generation: int, iteration: int, now: int) -> None:
        """This process stands in for one that died. Its agents run `start` alone, and join in from there."""
        for node in (life.node for life in self._host.lives.values()):
            node.generation, node.iteration, node.resumed, node.offline = generation, iteration, now, True

    def _on_rejoin(self, peer: int, endpoint: Any) -> None:
        if peer in self._outlets:
            self._flush()
            old, (posted, received) = self._exchange.links[peer], self._letters[peer]
            self._received -= old.received
            self._written_off += posted.all - received.all
            self._greet({peer: endpoint})
            self._report("settled", self._number, old.stream.theirs, posted.undecided, received.undecided)
            self._flush()

    def _flush(self) -> None:
        for peer, (posted, _) in self._letters.items():
            posted.add(self._outlets[peer].records)
        if self._letters and self._reports.records:
            nodes, links = [life.node for life in self._host.lives.values()], self._exchange.links
            ledger = Ledger(
                [node.tally.values() for node in nodes],
                sum(node.inbox.held() for node in nodes),
                [(links[k].stream.theirs, a.undecided, b.undecided) for k, (a, b) in self._letters.items()],
            )
            self._report("ledger", self._number, ledger)
        super()._flush()

    def _closing(self, stopped: int) -> dict[str, Any]:
        closing = super()._closing(stopped)
        closing["unaccounted"] -= self._written_off
        return closing | {"transport": self._exchange.figures()}
