"""Elementwise updates in place, for states of millions of numbers."""

from collections.abc import Callable
from itertools import product

import netsim

#: The columns that `in_blocks` takes at a time.
_BLOCK = 2**15


def in_blocks(update: Callable[..., None], *arrays: netsim.Array) -> None:
    """Apply an elementwise update in place. Long rows go a block at a time, which stays in the cache."""
    rows, columns = arrays[0].shape
    if columns <= _BLOCK:
        update(*arrays)
        return
    for row, start in product(range(rows), range(0, columns, _BLOCK)):
        update(*[array[row, start : start + _BLOCK] for array in arrays])


def fade(mean: netsim.Array, keep: float, new: netsim.Array) -> None:
    """A moving average: mean = keep mean + (1 - keep) new."""
    mean *= keep
    mean += (1 - keep) * new
