"""Bounded staleness: a round ends once the round `staleness` before it has all its letters.

Every letter arrives in the end, so under `reconcile` both ends of a link apply each round's flow when
they get it, from the values of that round, and the sum is kept. Under `last` a letter updates the value
held for its link. Under `self` and `zero` only a letter of the current round counts.
"""

from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.rounds.channels import Channel, Last
from netsim.rounds.inbox import RoundInbox


class _Round(NamedTuple):
    key: int
    channel: Channel
    mine: bytes
    absent: Collection[int]
    unused: list[int]  # links whose letter is still to be taken


class StaleBarrier(RoundInbox):
    def __init__(self, links: int, wake: Callable[[int], None], staleness: int, pays_late: bool) -> None:
        super().__init__(links, wake)
        self._pays_late = pays_late
        self._recent: deque[tuple[int, Collection[int]]] = deque(maxlen=staleness + 1)
        self._unsettled: list[_Round] = []
        self._newest: dict[tuple[Channel, int], int] = {}
        self._gate = -1

    def wait(self, key: int, now: int, absent: Collection[int]) -> None:
        self._recent.append((key, absent))
        self._gate = self._recent[0][0] if len(self._recent) == self._recent.maxlen else -1
        super().wait(key, now, absent)

    def review(self) -> None:
        if box := self.boxes.get(self._gate):
            self._wake_when_full(box, self._recent[0][1])
        else:
            self.wake(self.started)

    def awaited(self) -> list[int]:
        box = self.boxes.get(self._gate)
        return self._lacking(box, self._recent[0][1]) if box and self.waiting >= 0 else []

    def held(self) -> int:
        taken = sum(self.links - len(open_.absent) - len(open_.unused) for open_ in self._unsettled)
        return super().held() - taken

    def finish(self, channel: Channel, own: int, mine: bytes, now: int) -> tuple[Array, int]:
        key, absent = self.waiting, self.absent
        self.closed, self.waiting = key, -1
        self._unsettled.append(
            _Round(key, channel, mine, absent, [k for k in range(self.links) if k not in absent])
        )
        letters: list[Any] = [None] * self.links
        weights: list[float] = []
        payloads: list[bytes] = []
        taken = 0
        for past in self._unsettled:
            if past.channel is not channel:
                continue
            box = self.boxes[past.key]
            arrived = [link for link in past.unused if box.letters[link] and box.dues[link] <= now]
            if not arrived:
                continue
            past.unused[:] = [link for link in past.unused if link not in arrived]
            taken += len(arrived)
            if past.key == key or isinstance(channel, Last):
                for link in arrived:
                    if past.key > self._newest.get((channel, link), -1):
                        self._newest[channel, link], letters[link] = past.key, box.letters[link]
            elif self._pays_late:
                shares = [channel.weights[link] for link in arrived]
                weights += [-sum(shares), *shares]
                payloads += [past.mine, *(box.letters[link].payload for link in arrived)]
            else:
                taken -= len(arrived)
                self.rejected += len(arrived)
        for past in self._unsettled:
            if not past.unused:
                del self.boxes[past.key]
        self._unsettled = [past for past in self._unsettled if past.unused]
        mixed = channel.combine(own, key, mine, letters, absent)
        if payloads:
            mixed += channel.layout.combine(np.array([weights], channel.layout.dtype), payloads)
        return mixed, taken
