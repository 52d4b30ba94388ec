"""Which links exist in a round. Both ends work it out alike, so neither sends nor waits on the others."""

import numpy as np

from netsim.arrays import Array
from netsim.randomness import Stream, address, uniform
from netsim.setup import ROUND_BITS, Setup


class Presence:
    def __init__(self, setup: Setup, links: Array) -> None:
        source, target, joins = setup.source[links], setup.target[links], setup.timeline.joins
        self._rewirings = [
            (rewiring, None if rewiring.graphs is None else rewiring.graphs[:, links])
            for rewiring in setup.timeline.rewirings
        ]
        self._joined_after = np.maximum(joins[source], joins[target]) if len(joins) else np.array([-1])
        self._all_joined_after = int(self._joined_after.max(initial=-1))
        self._keys = address(setup.seed, Stream.GRAPH, np.minimum(source, target), np.maximum(source, target))
        self._rows = max(1, min(32, 2**15 // max(len(links), 1)))
        self._drawn: dict[int, tuple[int, Array]] = {}

    @staticmethod
    def varies(setup: Setup) -> bool:
        return bool(setup.timeline.rewirings or len(setup.timeline.joins))

    def in_round(self, key: int) -> Array | None:
        """A mask over the links, or None if all are there."""
        iteration, number = divmod(key, 1 << ROUND_BITS)
        present = self._joined_after < iteration if iteration <= self._all_joined_after else None
        for rewiring, graphs in self._rewirings:
            if rewiring.window.after < iteration <= rewiring.window.through:
                if graphs is None:
                    chosen = self._uniform(iteration, number) < rewiring.share
                else:
                    # Rounds and iterations both count from 1, and the first round takes the first graph.
                    chosen = graphs[(iteration + number - 2) % len(graphs)]
                present = chosen if present is None else present & chosen
        return present

    def _uniform(self, iteration: int, number: int) -> Array:
        """Drawn for the same round of several iterations at once."""
        first, block = self._drawn.get(number, (-self._rows, self._keys))
        if not first <= iteration < first + self._rows:
            first, block = iteration, uniform(self._keys, number, iteration + np.arange(self._rows)[:, None])
            self._drawn[number] = first, block
        return block[iteration - first]  # type: ignore[no-any-return]
