"""A graph before it has weights: tidying its links, and its limits."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError

MOST_AGENTS = 1_000_000
MOST_LINKS = 20_000_000
#: Python walks this many in a millisecond or two, and importing SciPy takes a hundred times as long.
_FEW_LINKS = 10_000


def check_size(agents: int, links: float = 0) -> None:
    if agents > MOST_AGENTS:
        raise ScenarioError(f"{agents:,} agents are past the limit of {MOST_AGENTS:,}")
    if links > MOST_LINKS:
        raise ScenarioError(
            f"{links:,.0f} links are past the limit of {MOST_LINKS:,}. Use fewer agents or a sparser graph"
        )


@dataclass
class Shape:
    """Nodes and the pairs that join them. The fields mean what `Graph`'s do, once `tidied`."""

    agents: int
    source: Array
    target: Array
    description: str
    directed: bool = False
    names: list[str] | None = None
    coordinates: Array | None = None
    speed: Array | None = None
    notes: list[str] = field(default_factory=list)
    #: The Laplacian's second smallest and largest eigenvalues, where they have a closed form.
    laplacian_ends: tuple[float, float] | None = None

    def tidied(self) -> "Shape":
        """Sorted links, without loops or repeats, and both ways unless directed."""
        check_size(self.agents)
        kept = self.source != self.target
        source, target = self.source[kept].astype(np.int64), self.target[kept].astype(np.int64)
        codes = source * self.agents + target
        if not self.directed:
            codes = np.concatenate([codes, target * self.agents + source])
        ordered = np.sort(codes)
        links = ordered[np.diff(ordered, prepend=-1) != 0]
        check_size(self.agents, len(links))
        speed = None
        if self.speed is not None:
            # Parallel cables add up.
            known = np.nan_to_num(np.resize(self.speed[kept], len(codes)))
            total = np.bincount(np.searchsorted(links, codes), known, len(links))
            speed = np.where(total > 0, total, np.nan)
        return replace(self, source=links // self.agents, target=links % self.agents, speed=speed)

    def sparse(self, values: Array) -> Any:
        """The SciPy matrix with a value at [source, target] for each tidied link."""
        from scipy.sparse import csr_array

        starts = np.searchsorted(self.source, np.arange(self.agents + 1)).astype(np.int32)
        return csr_array((values, self.target.astype(np.int32), starts), shape=(self.agents, self.agents))

    def is_connected(self) -> bool:
        """Whether every node of a tidied graph can reach every other."""
        if len(self.source) > _FEW_LINKS:
            return not self.components().any()
        forward = _all_reached(self.agents, self.source, self.target)
        return forward and (not self.directed or _all_reached(self.agents, self.target, self.source))

    def components(self) -> Array:
        """A label for each node, from 0, equal where two nodes can each reach the other."""
        from scipy.sparse.csgraph import connected_components

        labels: Array = connected_components(self.sparse(np.ones(len(self.source))), connection="strong")[1]
        return labels

    def restricted(self, kept: Array) -> "Shape":
        """The part on the nodes that a mask keeps, in the same order."""
        number = np.cumsum(kept) - 1
        inside = kept[self.source] & kept[self.target]
        return replace(
            self,
            agents=int(kept.sum()),
            source=number[self.source[inside]],
            target=number[self.target[inside]],
            names=[self.name(node) for node in np.flatnonzero(kept).tolist()],
            coordinates=None if self.coordinates is None else self.coordinates[kept],
            speed=None if self.speed is None else self.speed[inside],
        )

    def name(self, node: int) -> str:
        return self.names[node] if self.names else str(node)


def _all_reached(agents: int, source: Array, target: Array) -> bool:
    """From node 0."""
    neighbours = defaultdict(list)
    for one, other in zip(source.tolist(), target.tolist()):
        neighbours[one].append(other)
    reached, edge = {0}, {0}
    while edge := {other for one in edge for other in neighbours[one]} - reached:
        reached |= edge
    return len(reached) == agents
