"""Addressed randomness: a draw is a pure function of its address.

Nothing is consumed, so the engine, the worker count and the order of events change no draw.
Each part of an address is folded in with SplitMix64's finaliser.
"""

from enum import IntEnum, auto

import numpy as np

from netsim.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
#: Keys are scrambled this many at a time, which stay in the processor's cache.
_CACHED = 2**15


class Stream(IntEnum):
    """What a draw is for. Append only: a stream's number is part of every stored seed's meaning."""

    LINK = auto()
    LOSS = auto()
    SURVIVAL = auto()
    BURST = auto()
    CORRUPTION = auto()
    DELAY = auto()
    REORDER = auto()
    DUPLICATE = auto()
    COMPUTE = auto()
    MINIBATCH = auto()
    METHOD = auto()
    GRAPH = auto()
    CHURN = auto()
    ATTEMPT = auto()


def address(key: int | Array, *parts: int | Array) -> Array:
    """The 64-bit key of an address. Parts broadcast, and a key can be extended by more parts."""
    z = np.atleast_1d(np.asarray(key).astype(np.uint64, copy=False))
    for part in parts:
        z = np.add(z, (np.atleast_1d(part).astype(np.uint64) + np.uint64(1)) * _GOLDEN, order="C")
        flat = z.reshape(-1)
        for start in range(0, len(flat), _CACHED):
            piece = flat[start : start + _CACHED]
            piece ^= piece >> np.uint64(30)
            piece *= _FIRST
            piece ^= piece >> np.uint64(27)
            piece *= _SECOND
            piece ^= piece >> np.uint64(31)
    return z


def happens(chance: Array, key: Array, *parts: int) -> Array:
    """True with this chance."""
    return np.asarray(address(key, *parts) >> np.uint64(11) < (chance * 2.0**53).astype(np.uint64))


def uniform(key: int | Array, *parts: int | Array) -> Array:
    """Uniform draws strictly inside (0, 1)."""
    return ((address(key, *parts) >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52
