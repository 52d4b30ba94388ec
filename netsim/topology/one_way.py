"""How strongly a directed graph turns values around, which limits the step of gradient tracking."""

import math

import numpy as np

from netsim.arrays import Array
from netsim.topology.graph import Graph
from netsim.topology.shape import Shape
from netsim.topology.spectrum import laplacian_ends

#: Past this, a dense eigenvalue problem takes more than a second or two.
_DENSE_AGENTS = 1000


def one_way_margin(graph: Graph) -> float:
    """See `Constants`. Infinite where W's eigenvalues are real."""
    if not graph.directed:
        return math.inf
    if graph.agents > _DENSE_AGENTS:
        # Exact on a one-way ring, close on a one-way torus, and on the safe side for expanders.
        return math.pow(_two_way_gap(graph), 1.5) / 4
    z = _eigenvalues(graph)
    z = z[z.imag > 1e-9]
    return float(np.min((1 - abs(z)) ** 2 / z.imag, initial=math.inf))


def _eigenvalues(graph: Graph) -> Array:
    w = np.zeros((graph.agents, graph.agents))
    w[graph.target, graph.source] = graph.weight
    w += np.diag(1 - w.sum(axis=1))
    is_circulant = np.allclose(w, np.roll(w, 1, (0, 1)), rtol=0, atol=1e-14)  # as rings are
    return np.fft.fft(w[0]) if is_circulant else np.linalg.eigvals(w)


def _two_way_gap(graph: Graph) -> float:
    """The spectral gap with each link's weight shared between its two directions."""
    from scipy.sparse import csr_array

    links = csr_array((graph.weight, (graph.target, graph.source)), (graph.agents, graph.agents))
    both_ways = ((links + links.T) / 2).tocoo()
    return laplacian_ends(Shape(graph.agents, both_ways.row, both_ways.col, "", False), both_ways.data)[0]
