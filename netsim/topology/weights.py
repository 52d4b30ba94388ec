"""The rules that give a graph its mixing matrix W."""

import math
from typing import NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.topology.shape import Shape
from netsim.topology.spectrum import laplacian_ends

_ROUNDING = 1e-12


class Weights(NamedTuple):
    """W[target, source] for each link, and the ends of W's spectrum."""

    weight: Array
    lambda2: float
    lambda_min: float


def weigh(shape: Shape, rule: str) -> Weights:
    """W for a tidied, connected graph, by a rule that `weights` names or by "uniform"."""
    degree = np.bincount(shape.target, minlength=shape.agents)
    if rule == "uniform":
        return Weights(1 / (1 + degree[shape.target]), math.nan, math.nan)
    if rule == "laplacian" and shape.agents > 1:
        ones = np.ones(len(shape.source))
        low, high = laplacian_ends(shape, ones)
        return Weights(ones / high, _snapped(1 - low / high), 0.0)
    metropolis = 1 / (1 + np.maximum(degree[shape.source], degree[shape.target]))
    return with_spectrum(shape, metropolis / 2 if rule == "lazy-metropolis" else metropolis)


def with_spectrum(shape: Shape, weight: Array) -> Weights:
    """Symmetric weights, with W's spectrum: I - W is their Laplacian."""
    if shape.agents == 1:
        return Weights(weight, 0.0, 0.0)
    low, high = laplacian_ends(shape, weight)
    return Weights(weight, _snapped(1 - low), _snapped(1 - high))


def _snapped(eigenvalue: float) -> float:
    """Methods test eigenvalues against 0, which rounding must not decide."""
    return 0.0 if abs(eigenvalue) < _ROUNDING else eigenvalue
