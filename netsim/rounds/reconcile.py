"""The `reconcile` policy: an exact average without retransmission.

A round moves w (x_j - x_i) along each link, and the sum over agents is kept only if both ends do so.
An agent applies the flow of each letter that came in time, and remembers it. Letters carry marks:

    used        the newest round in which I used your letter
    both        the newest round in which I know that we both did
    generation  how often this link's history has been wiped

On hearing from you, I keep my last flow if your `used` or `both` is my `used`, and otherwise take it back.
So at most one flow a link is ever pending. If your generation is newer than mine, you have lost or given
up all that ever flowed between us, and I take all of it back.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.rounds.channels import Channel, Letters
from netsim.rounds.layout import Layout

_NONE = -1


class Reconcile(Channel):
    remembers = True

    def __init__(
        self, layout: Layout, weights: list[float], places: list[int], generation: int, keeps_flows: bool
    ) -> None:
        """`places` says where this agent stands among each neighbour's neighbours."""
        super().__init__(layout, weights)
        self._places = places
        # With room after the links' weights for a flow to be taken back on each.
        self._long_rows = [np.concatenate([row[0]] * 3) for row in self._rows]
        self._used, self._both = [_NONE] * len(weights), [_NONE] * len(weights)
        self._generations = (generation,) * len(weights) if keeps_flows else ()
        # A pending flow is kept as the payloads of its round: mine, and then one for each link.
        self._pending: list[Any] = [None] * len(weights)
        # The sum of (theirs - mine) over all the flows that stand, by link.
        self._moved = np.zeros((len(weights), layout.width), layout.dtype) if keeps_flows else None
        self._owed: Array | None = None

    @property
    def generation(self) -> int:
        return max(self._generations, default=0)

    def marks(self) -> Any:
        return self._used.copy(), self._both.copy(), self._generations

    def combine(self, own: int, key: int, mine: bytes, letters: Letters, absent: Collection[int]) -> Array:
        used, both, pending, places = self._used, self._both, self._pending, self._places
        if self._generations:
            self._follow_generations(letters)
        payloads = [mine] * (len(letters) + 1)
        row, lone = self._long_rows[own], []
        for link, letter in enumerate(letters):
            if letter:
                they_used, they_know_both, _ = letter.marks
                place, last = places[link], used[link]
                if last == they_used[place] or last == they_know_both[place]:
                    both[link] = last
                elif flow := pending[link]:
                    lone.append(link)
                    row[len(payloads)], row[len(payloads) + 1] = -self.weights[link], self.weights[link]
                    payloads += flow[link + 1], flow[0]
                used[link] = key
                payloads[link + 1] = letter.payload
                pending[link] = payloads

        row = row[None, : len(payloads)] if lone else self._rows[own]
        if self._moved is None:
            return self.layout.combine(row, payloads)
        return self._combine_and_record(row, payloads, lone, self._moved)

    def _follow_generations(self, letters: Letters) -> None:
        for link, letter in enumerate(letters):
            if letter:
                _, _, generations = letter.marks
                if (theirs := generations[self._places[link]]) > self._generations[link]:
                    self._wipe(link, theirs)

    def _combine_and_record(self, row: Array, payloads: list[bytes], lone: list[int], moved: Array) -> Array:
        values = self.layout.stack(payloads)
        first_lone = len(moved) + 1
        moved += values[1:first_lone] - values[0]
        for place, link in enumerate(lone):
            moved[link] -= values[first_lone + 2 * place] - values[first_lone + 2 * place + 1]
        mixed: Array = row.dot(values)
        if self._owed is not None:
            mixed += self._owed
            self._owed = None
        return mixed

    def _wipe(self, link: int, generation: int) -> None:
        assert self._moved is not None
        owed = -self.weights[link] * self._moved[link]
        self._owed = owed if self._owed is None else self._owed + owed
        self._moved[link] = 0
        self._pending[link], self._used[link], self._both[link] = None, _NONE, _NONE
        self._generations = (*self._generations[:link], generation, *self._generations[link + 1 :])

    def give_up(self, link: int) -> None:
        """Take back, in the next round, all that ever flowed on a link that is gone for good."""
        if self._pending[link] and self._generations:
            self._wipe(link, self._generations[link] + 1)

    def save(self) -> dict[str, Any]:
        pending = [flow and {0: flow[0], link + 1: flow[link + 1]} for link, flow in enumerate(self._pending)]
        return {"marks": self.marks(), "pending": pending, "moved": self._moved, "owed": self._owed}

    def load(self, state: dict[str, Any]) -> None:
        self._used, self._both, self._generations = state["marks"]
        self._pending, self._moved, self._owed = state["pending"], state["moved"], state["owed"]
