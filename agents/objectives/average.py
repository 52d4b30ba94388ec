"""Averaging, posed as optimization."""

from functools import cached_property

import numpy as np

from netsim import Array, Curvature, Evaluation, Objective, ScenarioError, Shards


class Average(Objective):
    """|x - v_i|^2 / 2, least at the mean of the agents' values v_i."""

    name = "average"
    label_kind = "none"

    def __init__(self, shards: Shards, dtype: str | None = None) -> None:
        super().__init__(shards, dtype)
        self.values: Array = shards.features  # a row an agent
        self._bend = (1 + shards.l2[:, None]).astype(self.dtype) if shards.l2.any() else None

    def gradient(self, x: Array) -> Array:
        return np.asarray((x if self._bend is None else self._bend * x) - self.values)

    def batch_gradient(self, x: Array, rows: Array, keys: Array) -> Array:
        return self.gradient(x)

    @cached_property
    def _mean(self) -> Array:
        return np.asarray(self.values.mean(axis=0, dtype=np.float64))

    @cached_property
    def _mean_l2(self) -> float:
        return self.shards.mean_l2

    @cached_property
    def constant(self) -> float:  # type: ignore[override]
        spread = self.values - self._mean
        return float(np.square(spread, spread).sum() / (2 * len(spread)))

    def evaluate(self, x: Array, gradient: bool = False) -> Evaluation:
        offset = x - self._mean
        slope = offset + self._mean_l2 * x if gradient else None
        value = np.square(offset, offset).sum() + (self._mean_l2 and self._mean_l2 * np.square(x).sum())
        return Evaluation(float(value / 2), slope)

    def curvature(self) -> Curvature:
        bends = 1 + self.shards.l2
        if self._mean_l2 <= -1:
            raise ScenarioError(
                f"problem.l2: the mean over the agents is {self._mean_l2:.6g}, so the objective falls "
                "without bound. Keep the mean above -1."
            )
        return Curvature(1 + self._mean_l2, 1 + self._mean_l2, float(abs(bends).max()), float(bends.min()))

    def minimizer(self, l1: float) -> Array:
        return np.asarray((self._mean - np.clip(self._mean, -l1, l1)) / (1 + self._mean_l2))

    def start(self, seed: int) -> Array:
        return self.values
