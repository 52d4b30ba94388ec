"""Compressors: each maps rows to what their receiver would decode, and knows its message's size."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

import netsim


class Compressor(ABC):
    @abstractmethod
    def __call__(self, agent: netsim.Agent, x: netsim.Array) -> netsim.Array:
        """Q(x), row by row."""

    @abstractmethod
    def size(self, dimension: int, itemsize: int) -> int:
        """The bytes that one row's encoding takes."""

    @abstractmethod
    def quality(self, dimension: int) -> float:
        """omega, such that E|Q(x) - x|^2 <= (1 - omega) |x|^2."""


@dataclass
class TopK(Compressor):
    """Keeps the k entries largest in size. Their places go as a list or a bit mask, whichever is shorter."""

    k: int

    def scores(self, agent: netsim.Agent, x: netsim.Array) -> netsim.Array:
        return np.abs(x)

    def __call__(self, agent: netsim.Agent, x: netsim.Array) -> netsim.Array:
        scores = self.scores(agent, x)
        least = np.partition(scores, -self.k)[:, -self.k, None]
        kept = scores >= least
        if np.count_nonzero(kept) > self.k * len(x):  # of entries that tie, the first are kept
            tied = scores == least
            kept &= ~tied | (tied.cumsum(axis=1) <= self.k - (scores > least).sum(axis=1, keepdims=True))
        return np.asarray(x * kept)

    def size(self, dimension: int, itemsize: int) -> int:
        places = min(self.k * (dimension - 1).bit_length(), dimension)
        return self.k * itemsize + math.ceil(places / 8)

    def quality(self, dimension: int) -> float:
        return self.k / dimension


class RandomK(TopK):
    """Keeps k entries drawn at random, unscaled."""

    def scores(self, agent: netsim.Agent, x: netsim.Array) -> netsim.Array:
        return agent.random(x.shape[1])


@dataclass
class Quantize(Compressor):
    """Rounds each entry to a signed integer of `bits` bits, times one unit that is sent in full."""

    bits: int

    @property
    def levels(self) -> int:
        """On each side of zero."""
        return (1 << self.bits - 1) - 1

    def __call__(self, agent: netsim.Agent, x: netsim.Array) -> netsim.Array:
        # A unit below the least normal number would be rounded enough to overflow the integers.
        unit = np.maximum(np.abs(x).max(axis=1, keepdims=True) / self.levels, np.finfo(x.dtype).tiny)
        units = x / unit
        return np.asarray(np.multiply(np.rint(units, units), unit, units))

    def size(self, dimension: int, itemsize: int) -> int:
        return itemsize + math.ceil(dimension * self.bits / 8)

    def quality(self, dimension: int) -> float:
        # The largest entry is exact, and no other is off by more than half a unit.
        return 1 / (1 + (dimension - 1) / (2 * self.levels) ** 2)
