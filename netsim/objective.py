"""A local objective: the f_i of the agents held, and nothing of the others'."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from netsim.arrays import Array

LabelKind = Literal["auto", "signs", "classes", "values", "none"]


@dataclass
class Shards:
    """The data of the agents held, stacked: agent k has rows offsets[k] to offsets[k + 1]."""

    features: Any  # an array, or a SciPy CSR array
    labels: Array
    offsets: Array
    l2: Array  # one an agent

    @property
    def mean_l2(self) -> float:
        """The l2 of the average of the f_i."""
        mean = math.fsum(self.l2) / len(self.l2)
        # Values typed to cancel leave a rounding error of either sign.
        return mean if abs(mean) > 1e-15 * np.abs(self.l2).mean() else 0.0


class Evaluation(NamedTuple):
    """The average of the f_i at one point."""

    value: float  # less `Objective.constant`
    gradient: Array | None = None
    accuracy: float | None = None


class Curvature(NamedTuple):
    """Bounds on the Hessians, l2 included, as in `netsim.Constants`. Unknown figures are NaN."""

    L_global: float = math.nan
    mu_global: float = math.nan
    L_local: float = math.nan
    mu_local: float = math.nan


class Objective:
    """f_i for each agent held. Points and gradients have shape (agents held, d).

    The short way to write one is `loss` and `loss_gradient`, for one agent and without l2. Class attributes
    of your own are parameters that `[problem.parameters]` can set.
    """

    #: The name a scenario uses. Bundled objectives and plug-ins need one.
    name: ClassVar[str] = ""
    #: What labels become. "signs": -1 and +1. "classes": 0, 1, 2... "values": numbers, as they are.
    #: "none": there need be none. "auto": signs if there are two values, else values or classes.
    label_kind: ClassVar[LabelKind] = "auto"
    #: Images come as uint8 of shape (rows, channels, height, width), not as flat rows scaled to [0, 1].
    takes_images: ClassVar[bool] = False

    #: The length of x. Default: the number of columns.
    dimension: int
    dtype: np.dtype[Any] = np.dtype(np.float64)
    #: A term of the average of the f_i that `evaluate` leaves out, so that it costs no precision.
    constant = 0.0
    #: Measure the stationary gap when there is no optimum. `stop.stationary_gap` does so in any case.
    measure_gradient = True
    #: How many numbers stand for one row's gradient in a linear model; 0 for any other.
    row_slopes = 0

    def __init__(self, shards: Shards, dtype: str | None = None, **parameters: Any) -> None:
        self.shards = shards
        vars(self).update(parameters)
        if dtype:
            self.dtype = np.dtype(dtype)
        if not hasattr(self, "dimension") and shards.features is not None:
            self.dimension = shards.features.shape[1]

    @classmethod
    def shared_options(cls, everyone: Shards) -> dict[str, Any]:
        """Arguments for `__init__` that no agent could tell from its own rows, such as the class count."""
        return {}

    # One agent, without l2.

    def loss(self, x: Array, features: Any, labels: Array) -> float:
        """The mean loss over these rows at one point."""
        raise NotImplementedError(f"{type(self).__name__} defines no loss(self, x, features, labels)")

    def loss_gradient(self, x: Array, features: Any, labels: Array) -> Array:
        """The gradient of `loss`."""
        raise NotImplementedError(
            f"{type(self).__name__} defines no loss_gradient(self, x, features, labels)"
        )

    def predict(self, x: Array, features: Any) -> Array | None:
        """The label that a classifier gives each row."""
        return None

    def smoothness(self, features: Any, labels: Array) -> float:
        """An upper bound on the Hessian of `loss`. Methods derive their steps from it."""
        return math.nan

    def convexity(self, features: Any, labels: Array) -> float:
        """A lower bound on it: 0 for any convex loss."""
        return math.nan

    # All the agents held, each at its own point.

    def gradient(self, x: Array) -> Array:
        """The full local gradients, l2 included."""
        return self._gradients(x, iter(self._each_shard))

    def batch_gradient(self, x: Array, rows: Array, keys: Array) -> Array:
        """The gradients on `rows`, of shape (agents held, batch) and numbered within each shard.

        `keys` has one integer an agent, to seed any other randomness such as dropout.
        """
        return self._gradients(x, ((a[r], y[r]) for (a, y), r in zip(self._each_shard, rows)))

    def expect(self, batches: Array) -> None:
        """A hint: the `rows` of the coming minibatches, stacked. They may be quicker to gather together."""

    def _gradients(self, x: Array, data: Iterator[tuple[Any, Array]]) -> Array:
        result: Array = x * self.shards.l2[:, None].astype(x.dtype)
        for row, point, (features, labels) in zip(result, x, data):
            row += np.reshape(self.loss_gradient(point, features, labels), row.shape)
        return result

    @cached_property
    def _each_shard(self) -> list[tuple[Any, Array]]:
        shards = self.shards
        return [(shards.features[a:b], shards.labels[a:b]) for a, b in pairwise(shards.offsets)]

    # The whole problem. Only the observer asks, of an objective that holds every agent.

    def evaluate(self, x: Array, gradient: bool = False) -> Evaluation:
        """The average of the f_i at the one point x."""
        losses = [float(self.loss(x, *shard)) for shard in self._each_shard]
        value = float(np.mean(losses) + self.shards.mean_l2 / 2 * np.square(x).sum())
        slope = self._mean_gradient(x) if gradient else None
        return Evaluation(value, slope, self.accuracy(x, self.shards.features, self.shards.labels))

    def _mean_gradient(self, x: Array) -> Array:
        return np.asarray(self.gradient(np.tile(x, (len(self.shards.l2), 1))).mean(axis=0))

    def accuracy(self, x: Array, features: Any, labels: Array) -> float | None:
        """The share of these rows that x labels rightly; None if this is no classifier."""
        predicted = self.predict(x, features)
        return None if predicted is None else float(np.mean(predicted == labels))

    def rehearse(self, x: Array) -> None:
        """Try a user's code once, so that a slip shows before the run."""
        if type(self).evaluate is Objective.evaluate:
            self.evaluate(x, gradient=True)

    def notes(self) -> list[str]:
        """What a reader of the run's figures should know, in sentences."""
        return []

    def curvature(self) -> Curvature:
        """L and mu. Raise `ScenarioError` if the problem is unbounded."""
        upper = np.array([self.smoothness(*shard) for shard in self._each_shard]) + self.shards.l2
        lower = np.array([self.convexity(*shard) for shard in self._each_shard]) + self.shards.l2
        return Curvature(*map(float, (upper.mean(), lower.mean(), upper.max(), lower.min())))

    def minimizer(self, l1: float) -> Array | None:
        """A minimizer of the average of the f_i plus l1 |x|_1, if one can be worked out.

        By default it can if L is known and mu is above 0. Raise `ArithmeticError` to say why there is none.
        """
        from netsim.reference import accelerated_descent

        smoothness, convexity, *_ = self.curvature()
        if not smoothness >= convexity > 0:
            return None
        return accelerated_descent(self._mean_gradient, self.dimension, smoothness, convexity, l1)

    def start(self, seed: int) -> Array:
        """The default x0: one point, or one an agent."""
        return np.zeros(self.dimension)
