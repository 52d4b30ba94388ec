"""What a process that hosts agents asks of its machine."""

import os

import numpy as np


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def reuse_large_blocks() -> None:
    """Once it has freed a block this large, glibc reuses smaller ones instead of faulting each in afresh."""
    np.empty(30 * 2**20, np.uint8)
