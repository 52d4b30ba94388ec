"""Keeps linear algebra on one thread during a run.

An agent's products are too small to gain from threads, and the number of threads changes the order
of a sum, and so its last bits.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_CHOICES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
_lock = threading.Lock()
_limit = ExitStack()
_runs = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last of several overlapping runs lifts it."""
    global _runs
    with _lock:
        if not _runs and not any(name in os.environ for name in _CHOICES):
            import scipy.linalg  # noqa: F401  # It has a BLAS of its own, limited only once loaded.

            _limit.enter_context(threadpool_limits(1, "blas"))
        _runs += 1
    try:
        yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                _limit.close()
