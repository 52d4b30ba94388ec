"""The ends of a weighted Laplacian's spectrum, without a dense matrix for a large graph.

No one method serves every graph. Lanczos iteration needs about as many steps as the graph is long,
so it suits expanders. Shift-invert needs a factorisation, which stays sparse only on thin graphs.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.lanczos import lanczos
from netsim.topology.shape import Shape

_DENSE_AGENTS = 600
#: A bound on an eigenvalue's error, as a share of the largest. The true error is about its square.
_TOLERANCE = 1e-9
#: The smallest may be far below that, so its bound is also a share of itself.
_LOW_TOLERANCE = 1e-4
_STEPS_BEFORE_FACTORISING = 150
_MOST_STEPS = 50_000


class _Estimate(NamedTuple):
    """Lanczos's estimates, which lie inside the spectrum, and whether each has settled."""

    steps: int
    low: float
    high: float
    low_settled: bool
    high_settled: bool


def laplacian_ends(shape: Shape, weight: Array) -> tuple[float, float]:
    """The second smallest and the largest eigenvalue, for a connected graph with symmetric weights."""
    if shape.laplacian_ends and weight.min() == weight.max():
        return float(weight[0] * shape.laplacian_ends[0]), float(weight[0] * shape.laplacian_ends[1])
    degree = np.bincount(shape.source, weight, shape.agents)
    if shape.agents <= _DENSE_AGENTS:
        dense = np.diag(degree)
        dense[shape.source, shape.target] = -weight
        with _libraries("numpy").limit(limits=1):
            values = np.linalg.eigvalsh(dense)
        return float(values[1]), float(values[-1])
    from scipy.sparse import diags_array

    with _libraries("scipy.linalg").limit(limits=1):
        return _sparse_ends(diags_array(degree, format="csr") - shape.sparse(weight))


@cache
def _libraries(module: str) -> Any:
    """To hold a module's BLAS to one thread, since it rounds differently for each number of them.

    Only libraries that are loaded are found, and looking takes longer than a small graph's spectrum.
    """
    import_module(module)
    return ThreadpoolController()


def _sparse_ends(laplacian: Any) -> tuple[float, float]:
    thin = None
    for found in _estimates(laplacian.dot, laplacian.shape[0]):
        if found.low_settled and found.high_settled:
            return found.low, found.high
        if thin is None and found.steps >= _STEPS_BEFORE_FACTORISING:
            thin = _factorises_cheaply(laplacian)
        if thin:
            return (
                found.low if found.low_settled else _second_smallest(laplacian),
                found.high if found.high_settled else _largest(laplacian),
            )
    raise AssertionError("Lanczos ends by settling or by raising")


def _estimates(apply: Callable[[Array], Array], size: int) -> Iterator[_Estimate]:
    """Ever better ends of a symmetric operator's spectrum, on the vectors that sum to zero."""
    from scipy.linalg import eigh_tridiagonal

    start = np.random.default_rng(0).standard_normal(size)
    next_look, settled = 10, [False, False]
    for diagonal, beside, remainder in islice(lanczos(apply, start, centred=True), _MOST_STEPS):
        steps, exhausted = len(diagonal), remainder <= 1e-12 * abs(diagonal[-1])
        if exhausted or steps == next_look:
            next_look = steps + max(10, steps // 10)
            ends = [
                eigh_tridiagonal(diagonal, beside, select="i", select_range=(i, i)) for i in (0, steps - 1)
            ]
            low, high = (float(values[0]) for values, _ in ends)
            allowed = (min(_TOLERANCE * high, _LOW_TOLERANCE * low), _TOLERANCE * high)
            # Rounding later breeds copies of a settled value and spoils its bound, but not the value.
            settled = [
                was or exhausted or remainder * abs(vectors[-1, 0]) <= error
                for was, (_, vectors), error in zip(settled, ends, allowed)
            ]
            yield _Estimate(steps, low, high, *settled)
    raise ScenarioError(
        f"the graph's spectrum did not settle in {_MOST_STEPS:,} steps, because it joins a large dense "
        "part to a very long thin one. Shorten the thin part"
    )


def _factorises_cheaply(laplacian: Any) -> bool:
    """True for a graph that is nearly a tree, or whose nodes can be lined up close to their neighbours."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = laplacian.shape[0]
    if (laplacian.nnz - size) // 2 - size <= 2000:
        return True
    place = np.argsort(reverse_cuthill_mckee(laplacian, symmetric_mode=True))
    reach = place - np.minimum.reduceat(place[laplacian.indices], laplacian.indptr[:-1])
    return bool(np.square(reach, dtype=float).sum() <= max(1e9, 5000 * size))


def _factorised(matrix: Any) -> Any:
    """LU without row exchanges, so that the pivots have the signs of the eigenvalues."""
    from scipy.sparse.linalg import splu

    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _second_smallest(laplacian: Any) -> float:
    # Holding one node at zero gives the pseudo-inverse, up to a constant that Lanczos removes.
    grounded = _factorised(laplacian[1:, 1:])
    estimates = _estimates(lambda vector: np.append(0.0, grounded.solve(vector[1:])), laplacian.shape[0])
    return 1 / next(found.high for found in estimates if found.high_settled)


def _largest(laplacian: Any) -> float:
    """Closes in from above, since only a shift very near a crowded end tells its eigenvalues apart."""
    from scipy.sparse import eye_array

    size = laplacian.shape[0]
    above = shift = float(abs(laplacian).sum(axis=1).max()) * (1 + _TOLERANCE)
    while True:
        factors = _factorised(shift * eye_array(size) - laplacian)
        if factors.U.diagonal().min() <= 0:
            shift = (shift + above) / 2
            continue
        found = next(
            each for each in _estimates(factors.solve, size) if each.high_settled or each.steps >= 20
        )
        above, below = shift, shift - 1 / found.high
        if found.high_settled or math.isclose(above, below, rel_tol=1e-11):
            return below
        shift = below + (above - below) / 30
