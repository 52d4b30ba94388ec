"""A workload as the baselines see it. The peers' environments import this, so it needs only SciPy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

Array = NDArray[Any]


class Timed(NamedTuple):
    """The seconds that the iterations took, and the agents' last iterates, one a row."""

    seconds: float
    x: Array

    def save(self, path: str | Path) -> None:
        np.savez(path, seconds=self.seconds, x=self.x)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with np.load(path) as saved:
            return cls(float(saved["seconds"]), saved["x"])


class LogisticGradient:
    """The gradient that every baseline uses. `rows` have been multiplied by their labels."""

    def __init__(self, rows: Any, rows_per_agent: int, l2: float) -> None:
        self.rows = -rows
        self.columns = (self.rows / rows_per_agent).T
        self.l2 = l2

    def __call__(self, x: Array) -> Array:
        gradient: Array = self.columns @ expit(self.rows @ x) + self.l2 * x
        return gradient


@dataclass(frozen=True)
class Job:
    """DIGing on logistic loss or, with no rows, plain averaging."""

    weights: Array
    x0: Array
    rows: sparse.csr_array
    iterations: int
    step: float
    l2: float
    loss: float
    packed: bool
    """DIGing's two vectors travel in one message, where the peers' own methods send two."""

    @property
    def agents(self) -> int:
        return len(self.weights)

    @property
    def rows_per_agent(self) -> int:
        return int(self.rows.shape[0]) // self.agents

    @property
    def adjacency(self) -> Array:
        linked: Array = (self.weights > 0) & ~np.eye(self.agents, dtype=bool)
        return linked

    def shard(self, agent: int) -> sparse.csr_array:
        return self.rows[agent * self.rows_per_agent : (agent + 1) * self.rows_per_agent]

    def gradient(self, agent: int) -> LogisticGradient:
        return LogisticGradient(self.shard(agent), self.rows_per_agent, self.l2)

    def save(self, folder: Path) -> None:
        fields = dict(vars(self))
        sparse.save_npz(folder / "rows.npz", fields.pop("rows"), compressed=False)
        np.savez(folder / "job.npz", **fields)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "job.npz") as saved:
            fields = {name: value if value.ndim else value.item() for name, value in saved.items()}
        return cls(rows=sparse.load_npz(folder / "rows.npz"), **fields)
