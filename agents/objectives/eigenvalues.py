"""The extreme eigenvalues behind L and mu."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netsim import Array
from netsim.lanczos import lanczos
from netsim_agents.objectives.rows import equal_runs

#: The most columns for which a columns x columns matrix is formed.
SMALL = 1000


def largest_eigenvalue(times: Callable[[Array], Array], shape: tuple[int, ...]) -> float:
    """The top of a symmetric operator's spectrum."""
    for diagonal, beside, remainder in lanczos(times, np.random.default_rng(0).random(shape) + 0.5):
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        # The value's error is of the order of the residual's square.
        if remainder * abs(vectors[-1, -1]) <= 1e-7 * np.abs(values).max() or len(diagonal) == 200:
            break
    return float(values[-1])


def gram(features: Any, weights: Array) -> Array:
    """The sum over rows a of weight * a a', for weights that are not negative."""
    columns = features.shape[1]
    dense = isinstance(features, np.ndarray)
    if not dense and features.nnz < 0.05 * features.shape[0] * columns:
        return np.asarray((features.T @ features.multiply(weights[:, None]).tocsr()).toarray())
    total = np.zeros((columns, columns))
    roots = np.sqrt(weights)[:, None]
    for start in range(0, len(weights), 2048):
        rows = slice(start, start + 2048)
        block = (features[rows] if dense else features[rows].toarray()) * roots[rows]
        total += block.T @ block
    return total


def gram_diagonal(features: Any, weights: Array) -> Array:
    if isinstance(features, np.ndarray):
        return np.asarray(np.einsum("rc,rc,r->c", features, features, weights))
    return np.asarray((features**2).T @ weights)


def without_unused_columns(features: Any, offsets: Array) -> Any:
    """Sparse shards, each with its own columns renumbered from 0. That keeps the top of each spectrum."""
    agents, columns = len(offsets) - 1, features.shape[1]
    owner = np.arange(agents).repeat(np.diff(features.indptr[offsets]))
    used, place = np.unique(owner * columns + features.indices, return_inverse=True)
    place -= np.searchsorted(used, np.arange(agents) * columns)[owner]
    return type(features)((features.data, place, features.indptr), (offsets[-1], place.max(initial=0) + 1))


def smallest_eigenvalues(grams: Array) -> Array:
    """The bottom of each matrix's spectrum; exactly 0 where it is singular to rounding."""
    values = np.linalg.eigvalsh(grams)
    return np.where(values[..., 0] > 1e-14 * values[..., -1], values[..., 0], 0.0)


def shard_grams(features: Any, offsets: Array) -> Array:
    """Each shard's A'A/n."""
    grams = []
    for first, last in equal_runs(offsets):
        part = features[offsets[first] : offsets[last]]
        blocks = part if isinstance(part, np.ndarray) else part.toarray()
        blocks = blocks.reshape(last - first, -1, features.shape[1])
        grams.append(blocks.mT @ blocks / blocks.shape[1])
    return np.concatenate(grams)


def smallest_of_shards(features: Any, offsets: Array) -> Array:
    """A lower bound on each shard's A'A/n: exact for small data with tall shards, and otherwise 0."""
    rows, columns = features.shape
    agents = len(offsets) - 1
    if rows * columns > 3e7 or rows < agents * columns:
        return np.zeros(agents)
    return smallest_eigenvalues(shard_grams(features, offsets))
