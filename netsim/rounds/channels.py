"""Turning a round's letters into a mixed value: what stands in for a missing one.

A channel is the group of named arrays that one `mix` call sends. Each holds, for one agent, whatever its
`on_missing` policy remembers. A link that is absent in a round moves nothing, under every policy.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.rounds.layout import Layout
from netsim.rounds.letter import Letter

Letters = Sequence[Letter | None]


def check_companions(names: Collection[str], used: Iterable[Collection[str]]) -> None:
    """What a policy remembers belongs to a group of arrays, so a name may be in only one."""
    for other in used:
        if set(names) & set(other):
            raise ValueError(
                f"mix({', '.join(names)}) shares a name with mix({', '.join(other)}). When messages can go "
                "missing, a name must always be sent with the same others, in the same order"
            )


class Channel:
    """The `self` policy, which is also all that is needed when nothing goes missing."""

    #: The channel has state, and so must be the only one with its names.
    remembers = False

    def __init__(self, layout: Layout, weights: list[float]) -> None:
        self.layout = layout
        self.weights = weights
        # For `flow` and for `mix`: the agent's own weight, then its neighbours'.
        self._rows = [np.array([[own - sum(weights), *weights]], layout.dtype) for own in (0.0, 1.0)]

    def marks(self) -> Any:
        """What this round's letter tells the neighbours."""
        return None

    def combine(self, own: int, key: int, mine: bytes, letters: Letters, absent: Collection[int]) -> Array:
        """(W - I + own I) times this round's values."""
        payloads = [mine]
        for letter in letters:
            payloads.append(letter.payload if letter else mine)
        return self.layout.combine(self._rows[own], payloads)

    def save(self) -> dict[str, Any]:
        return {}

    def load(self, state: dict[str, Any]) -> None:
        """Undoes `save`."""


class Zero(Channel):
    def combine(self, own: int, key: int, mine: bytes, letters: Letters, absent: Collection[int]) -> Array:
        payloads = [
            letter.payload if letter else mine if link in absent else bytes(len(mine))
            for link, letter in enumerate(letters)
        ]
        return self.layout.combine(self._rows[own], [mine, *payloads])


class Last(Channel):
    """Until a neighbour has been heard, the agent's own value stands in for it."""

    remembers = True

    def __init__(self, layout: Layout, weights: list[float]) -> None:
        super().__init__(layout, weights)
        self.last: list[Any] = [None] * len(weights)

    def combine(self, own: int, key: int, mine: bytes, letters: Letters, absent: Collection[int]) -> Array:
        self.last = [letter.payload if letter else last for letter, last in zip(letters, self.last)]
        payloads = [mine if last is None or link in absent else last for link, last in enumerate(self.last)]
        return self.layout.combine(self._rows[own], [mine, *payloads])

    def save(self) -> dict[str, Any]:
        return {"last": list(self.last)}

    def load(self, state: dict[str, Any]) -> None:
        self.last = list(state["last"])
