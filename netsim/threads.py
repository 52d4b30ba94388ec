"""Spreads independent jobs over the cores. NumPy and SciPy release the GIL in their inner loops."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from netsim.machine import usable_cores

#: The fewest multiplications that pay for waking a thread.
_LEAST_WORK = 150_000


def thread_count() -> int:
    """$NETSIM_THREADS, or the cores that this process may use, up to 8."""
    if (asked := os.environ.get("NETSIM_THREADS", "")).isdecimal():
        return max(1, int(asked))
    return min(usable_cores(), 8)


def shares(items: int, work: int) -> list[slice]:
    """Consecutive ranges of the items, one for each thread that this many multiplications can use."""
    count = max(1, min(work // _LEAST_WORK, items, thread_count()))
    return [slice(items * share // count, items * (share + 1) // count) for share in range(count)]


@cache
def _pool(helpers: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    # Floating-point settings are per thread. A diverging run is reported by the observer.
    return ThreadPoolExecutor(helpers, "netsim", lambda: np.seterr(all="ignore"))


def for_each(job: Callable[[Any], None], items: Sequence[Any]) -> None:
    """Do the job for every item, on a thread each. This one takes over what the others are slow to start."""
    remaining = iter(items)

    def work() -> None:
        for item in remaining:
            job(item)

    helpers = [_pool(len(items) - 1).submit(work) for _ in items[1:]]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
