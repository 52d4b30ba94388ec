"""A local objective: the f_i of the agents held, and nothing of the others'."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from netsim.arrays import Array


@dataclass
class Shards:
    """The data of the agents held, stacked: agent k has rows offsets[k] to offsets[k + 1]."""

    features: Any  # an array, or a SciPy CSR array
    labels: Array
    offsets: Array
    l2: Array  # one an agent


class Objective:
    """f_i for each agent held. Points and gradients have shape (agents held, d)."""

    dimension: int
    dtype: np.dtype[Any] = np.dtype(np.float64)

    def __init__(self, shards: Shards) -> None:
        self.shards = shards

    def gradient(self, x: Array) -> Array:
        """The full local gradients, l2 included."""
        raise NotImplementedError

    def batch_gradient(self, x: Array, rows: Array, keys: Array) -> Array:
        """The gradients on `rows`, of shape (agents held, batch) and numbered within each shard.

        `keys` has one integer an agent, to seed any other randomness such as dropout.
        """
        raise NotImplementedError
