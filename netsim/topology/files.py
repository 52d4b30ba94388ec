from pathlib import Path

import numpy as np

from netsim.topology.shape import Shape


def from_pairs(ends: list[str], directed: bool) -> Shape:
    names, numbers = np.unique(np.array(ends, dtype=np.int64), return_inverse=True)
    return Shape(len(names), numbers[::2], numbers[1::2], "graph", directed)


def read_graph(path: Path, file_format: str | None, directed: bool | None) -> Shape:
    return from_pairs(np.loadtxt(path, dtype=str).ravel().tolist(), bool(directed))
