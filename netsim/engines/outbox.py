"""Puts one agent's letters on its outgoing links, with the copies that the links make of them."""

from dataclasses import replace
from typing import TYPE_CHECKING

from netsim.arrays import Array
from netsim.network.links import Copies, Links
from netsim.network.outages import GONE
from netsim.network.tally import Tally
from netsim.rounds.letter import Letter

if TYPE_CHECKING:
    from netsim.engines.host import Host


class Outbox:
    __slots__ = ("_agent", "_first", "_host", "_links", "_tally", "_traced", "unreachable")

    def __init__(self, host: "Host", agent: int, links: Links, tally: Tally) -> None:
        self._host, self._agent, self._links, self._tally = host, agent, links, tally
        self._first = int(host.setup.first_out[agent])
        self._traced = host.setup.trace
        #: Links, counted from the agent's first, whose far end is down.
        self.unreachable: set[int] = set()

    def post(
        self,
        letter: Letter,
        iteration: int,
        size: int,
        present: Array | None,
        own_payloads: list[bytes] | None = None,
    ) -> None:
        """`present` picks the links that carry it. With `own_payloads`, each link has its own."""
        links = self._links
        delays = links.send(letter.sent, iteration, size, present).tolist()
        if self._traced:
            carrying = None if present is None else present.tolist()
            self._host.report("trace_sends", self._agent, letter.key, letter.sent, delays, carrying)
        if self.unreachable:
            self._discard_unreachable(letter, delays)
        if own_payloads is not None:
            for link, payload in enumerate(own_payloads):
                self._carry(replace(letter, payload=payload), link, delays[link : link + 1])
        elif links.copies or links.conditions.corrupts:
            self._carry(letter, 0, delays)
        else:
            self._host.post(letter, self._first, delays)

    def _discard_unreachable(self, letter: Letter, delays: list[int]) -> None:
        """An agent that is down gets only the header, which shows how far its neighbours have come."""
        header, copies = Letter(letter.key, letter.sent, None), self._links.copies
        for link in self.unreachable:
            if delays[link] != GONE:
                self._tally.discarded += 1
                for _ in range(2 if copies and copies.duplicated[link] else 1):
                    self._host.post(header, self._first + link, [delays[link]])
                delays[link] = GONE

    def _carry(self, letter: Letter, start: int, delays: list[int]) -> None:
        links = self._links
        if links.conditions.corrupts:
            letter.seal()
        if links.copies:
            self._carry_copies(letter, start, delays, links.copies)
        self._host.post(letter, self._first + start, delays)

    def _carry_copies(self, letter: Letter, start: int, delays: list[int], copies: Copies) -> None:
        post, first, span = self._host.post, self._first + start, slice(start, start + len(delays))
        conditions = self._links.conditions
        if conditions.corrupts and any(attempts := copies.corrupted.tolist()[span]):
            damaged = letter.damaged()
            for attempt in range(max(attempts)):
                post(damaged, first, [0 if attempt < count else GONE for count in attempts])
        if conditions.duplicates and any(twice := copies.duplicated.tolist()[span]):
            # A round tells a second copy by its key.
            copy = letter if self._host.setup.uses_rounds else letter.duplicate()
            post(copy, first, [delay if again else GONE for delay, again in zip(delays, twice)])
