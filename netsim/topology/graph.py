"""A network's shape as flat arrays, so that nothing grows as agents squared."""

from dataclasses import dataclass, field
from typing import Any

from netsim.arrays import Array


@dataclass
class Graph:
    """Directed links, sorted by (source, target), with no loops. An undirected edge is two links."""

    agents: int
    source: Array
    target: Array
    directed: bool
    #: W[target, source] for each link. W's diagonal is whatever makes its rows sum to 1.
    weight: Array
    #: W's second largest and smallest eigenvalues: 0 for one agent, and NaN where W is not symmetric.
    lambda2: float
    lambda_min: float
    #: One line for people, such as "ring of 16".
    description: str
    #: The nodes' names, where a file or a networkx graph gave any.
    names: list[str] | None = None
    #: (agents, 2) degrees of latitude and longitude, NaN where unknown.
    coordinates: Array | None = None
    #: Bits a second for each link, NaN where unknown.
    speed: Array | None = None
    #: What was done to the input, such as merging parallel edges. Shown before the run.
    notes: list[str] = field(default_factory=list)
    #: Keys of `[topology]` that were worked out, for the resolved scenario.
    resolved: dict[str, Any] = field(default_factory=dict)
