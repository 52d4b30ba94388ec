"""Lanczos iteration, for the ends of a graph's spectrum and for L and mu.

The ends need no stored basis and no restarts. That makes this several times quicker than ARPACK, which
also keeps twenty vectors where three do, and restarts from unseeded random ones.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from netsim.arrays import Array


class Tridiagonal(NamedTuple):
    """A matrix whose extreme eigenvalues approach the operator's from inside."""

    diagonal: list[float]
    beside: list[float]
    #: Times the last entry of an eigenvector, it bounds that eigenvalue's error. At 0 nothing may follow.
    remainder: float


def lanczos(apply: Callable[[Array], Array], start: Array, centred: bool = False) -> Iterator[Tridiagonal]:
    """A larger matrix at each step, for a symmetric operator that returns a new array.

    If `centred`, the operator is taken on the vectors that sum to zero.
    """
    diagonal: list[float] = []
    beside: list[float] = []
    image, vector = start.astype(np.float64), np.zeros(start.shape)
    while True:
        if centred:
            image -= image.mean()
        length = math.sqrt(_dot(image, image))
        if diagonal:
            yield Tridiagonal(diagonal, beside, length)
            beside.append(length)
        image *= 1 / length
        spare, vector, image = vector, image, apply(image)
        image -= np.multiply(spare, length, spare)
        diagonal.append(_dot(image, vector))
        image -= np.multiply(vector, diagonal[-1], spare)


def _dot(one: Array, other: Array) -> float:
    """Not by BLAS, whose rounding varies with its threads."""
    return float(np.einsum("i,i", one.ravel(), other.ravel()))
