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
from netsim.rounds.letter import Layout

_NONE = -1


class Reconcile(Channel):
    remembers = True

    def __init__(
        self, layout: Layout, weights: list[float], places: list[int], generation: int, keeps_flows: bool
    ) -> None:
        """`places` says where this agent stands among each neighbour's neighbours."""
        super().__init__(layout, weights)
        self._places = places
        self._lists = [row[0].tolist() for row in self._rows]
        self._marks = [(_NONE, _NONE, generation)] * len(weights)
        # A pending flow is kept as the two payloads it came from: theirs and mine.
        self._pending: list[tuple[bytes, bytes] | None] = [None] * len(weights)
        # The sum of (theirs - mine) over all the flows that stand, by link.
        self._moved = np.zeros((len(weights), layout.width), layout.dtype) if keeps_flows else None
        self._owed: Array | None = None

    @property
    def generation(self) -> int:
        return max((generation for _, _, generation in self._marks), default=0)

    def marks(self) -> Any:
        return self._marks.copy()

    def combine(self, own: int, key: int, mine: bytes, letters: Letters, absent: Collection[int]) -> Array:
        marks, pending, places = self._marks, self._pending, self._places
        payloads = [mine] * (len(letters) + 1)
        lone = []
        for link, letter in enumerate(letters):
            if letter is None:
                continue
            used, both, generation = marks[link]
            they_used, they_both, their_generation = letter[4][places[link]]
            if their_generation > generation:
                self._wipe(link)
                both, generation = _NONE, their_generation
            elif used == they_used or used == they_both:  # noqa: SIM109
                both = used
            elif flow := pending[link]:
                lone.append(link)
                payloads += flow
            marks[link] = key, both, generation
            payloads[link + 1] = theirs = letter[2]
            pending[link] = theirs, mine

        row = self._rows[own]
        if lone:
            taken_back = [sign * self.weights[link] for link in lone for sign in (-1, 1)]
            row = np.array([self._lists[own] + taken_back], self.layout.dtype)
        if self._moved is None:
            return self.layout.combine(row, payloads)
        return self._combine_and_record(row, payloads, lone, self._moved)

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

    def _wipe(self, link: int) -> None:
        if self._moved is not None:
            owed = -self.weights[link] * self._moved[link]
            self._owed = owed if self._owed is None else self._owed + owed
            self._moved[link] = 0
        self._pending[link] = None

    def give_up(self, link: int) -> None:
        """Take back, in the next round, all that ever flowed on a link that is gone for good."""
        if self._pending[link]:
            self._wipe(link)
            self._marks[link] = _NONE, _NONE, self._marks[link][2] + 1

    def save(self) -> dict[str, Any]:
        return {"marks": self._marks, "pending": self._pending, "moved": self._moved, "owed": self._owed}

    def load(self, state: dict[str, Any]) -> None:
        self._marks = [tuple(marks) for marks in state["marks"]]
        self._pending = [flow and tuple(flow) for flow in state["pending"]]
        self._moved, self._owed = state["moved"], state["owed"]
