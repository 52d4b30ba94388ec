"""The clocks that the benchmarks share."""

import resource
import time
from collections.abc import Callable


def processor_time() -> float:
    """Of this process and the children that have ended."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def best_of(
    work: Callable[[], object], repeats: int, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Unlike `timeit`, it leaves the garbage collector on."""

    def once() -> float:
        began = clock()
        work()
        return clock() - began

    return min(once() for _ in range(repeats))
