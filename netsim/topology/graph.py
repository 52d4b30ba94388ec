"""A network's shape as flat arrays, so that nothing grows as agents squared."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netsim.arrays import Array

#: Past this, a dense eigenvalue problem takes more than a second or two.
_MOST_AGENTS = 1000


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


def one_way_margin(graph: Graph) -> float:
    """See `Constants`. Infinite where W's eigenvalues are real, or too many to work out."""
    if not graph.directed or graph.agents > _MOST_AGENTS:
        return math.inf
    w = np.zeros((graph.agents, graph.agents))
    w[graph.target, graph.source] = graph.weight
    w += np.diag(1 - w.sum(axis=1))
    is_circulant = np.allclose(w, np.roll(w, 1, (0, 1)), rtol=0, atol=1e-14)  # as rings are
    z = np.fft.fft(w[0]) if is_circulant else np.linalg.eigvals(w)
    z = z[z.imag > 1e-9]
    return float(np.min((1 - abs(z)) ** 2 / z.imag, initial=math.inf))
