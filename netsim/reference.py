"""A reference solver that needs only gradients, L and mu."""

import math
from collections.abc import Callable

import numpy as np

from netsim.arrays import Array

_ITERATIONS = 20_000


def accelerated_descent(
    gradient: Callable[[Array], Array], dimension: int, smoothness: float, convexity: float, l1: float
) -> Array:
    """Minimize a strongly convex function plus l1 |x|_1, until the gap is provably below rounding."""
    root = math.sqrt(convexity / smoothness)
    momentum = (1 - root) / (1 + root)
    x = y = np.zeros(dimension)
    first = None
    for _ in range(_ITERATIONS):
        moved = y - gradient(y) / smoothness
        moved -= np.clip(moved, -l1 / smoothness, l1 / smoothness)
        # The gap at `moved` is at most (L^2 / 2 mu) |moved - y|^2, and the first step gained L/2 of its own.
        length = float(np.square(moved - y).sum())
        first = length if first is None else first
        if not math.isfinite(length):
            break
        if length <= 1e-20 * root**2 * first:
            return moved
        x, y = moved, moved + momentum * (moved - x)
    raise ArithmeticError("the reference solver did not settle. Check smoothness and convexity, or raise l2")
