"""The bundled linear models."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from netsim import Array, Shards
from netsim_agents.objectives import eigenvalues, newton
from netsim_agents.objectives.linear import LinearModel

#: exp of this fits single precision.
_LARGEST_SCORE = 80


class Logistic(LinearModel):
    """Logistic regression: log(1 + exp(-label <a, x>))."""

    name = "logistic"
    label_kind = "signs"
    bend_range = (0.0, 0.25)

    @cached_property
    def _constants(self) -> list[Array]:
        """NumPy converts a Python number afresh for each operation."""
        return [np.array(value, self.dtype) for value in (_LARGEST_SCORE, 1, -1)]

    def losses(self, scores: Array, labels: Array, starts: Array) -> Array:
        # One logarithm a run, of factors up to 2, since logarithms would be most of a measurement's cost.
        factors = np.abs(scores)
        np.exp(np.negative(factors, factors), factors)
        factors += 1.0
        products = np.multiply.reduceat(factors, starts)
        return np.asarray(np.log(products) - np.add.reduceat(np.minimum(scores, 0.0, out=factors), starts))

    def slopes(self, scores: Array, labels: Array) -> Array:
        # -1 / (1 + exp(score)). tanh is slower without AVX-512, and SciPy's expit with it.
        largest, one, minus_one = self._constants
        np.exp(np.minimum(scores, largest, out=scores), scores)
        scores += one
        return np.divide(minus_one, scores, scores)

    def bends(self, scores: Array) -> Array:
        tail = np.exp(-np.abs(scores))
        return np.asarray(tail / (1 + tail) ** 2)


class Sigmoid(LinearModel):
    """The nonconvex sigmoid loss: 1 / (1 + exp(label <a, x>))."""

    name = "sigmoid"
    label_kind = "signs"
    bend_range = (-math.sqrt(3) / 18, math.sqrt(3) / 18)

    def __init__(self, shards: Shards, dtype: str | None = None) -> None:
        from scipy.special import expit

        super().__init__(shards, dtype)
        self._expit: Callable[..., Array] = expit

    def losses(self, scores: Array, labels: Array, starts: Array) -> Array:
        return np.add.reduceat(self._expit(-scores), starts)

    def slopes(self, scores: Array, labels: Array) -> Array:
        share = self._expit(scores, scores)
        share *= share - 1.0
        return share


class LeastSquares(LinearModel):
    """Least squares: (<a, x> - label)^2 / 2."""

    name = "least-squares"
    label_kind = "values"
    bend_range = (1.0, 1.0)

    def __init__(self, shards: Shards, dtype: str | None = None) -> None:
        super().__init__(shards, dtype)
        self._hessians = None
        # With more rows than columns, H_i x + grad f_i(0) is less work than two passes over the rows.
        agents, columns = len(shards.l2), self.columns
        if columns <= eigenvalues.SMALL and agents * columns**2 <= shards.features.size:
            self._at_zero = super().gradient(np.zeros((agents, columns), self.dtype))
            self._hessians = eigenvalues.shard_grams(shards.features, shards.offsets)
            self._hessians[:, range(columns), range(columns)] += self.l2

    def gradient(self, x: Array) -> Array:
        if self._hessians is None:
            return super().gradient(x)
        result: Array = (x[:, None] @ self._hessians)[:, 0] + self._at_zero
        return result

    def losses(self, scores: Array, labels: Array, starts: Array) -> Array:
        return np.add.reduceat((scores - labels) ** 2, starts) / 2

    def slopes(self, scores: Array, labels: Array) -> Array:
        scores -= labels
        return scores

    def bends(self, scores: Array) -> Array:
        return np.ones_like(scores)


class Softmax(LinearModel):
    """Softmax regression: log sum_c exp(<a, x_c>) - <a, x_label>."""

    name = "softmax"
    label_kind = "classes"
    bend_range = (0.0, 0.5)

    def __init__(self, shards: Shards, classes: int, dtype: str | None = None) -> None:
        self.outputs = classes
        super().__init__(shards, dtype)

    @classmethod
    def shared_options(cls, everyone: Shards) -> dict[str, Any]:
        return {"classes": max(2, int(everyone.labels.max()) + 1)}

    def losses(self, scores: Array, labels: Array, starts: Array) -> Array:
        shifted = _shifted_by_class(scores)
        losses = np.log(np.exp(shifted).sum(axis=0)) - shifted[labels, np.arange(len(labels))]
        return np.add.reduceat(losses, starts)

    def slopes(self, scores: Array, labels: Array) -> Array:
        slopes = _probabilities(scores)
        slopes[np.arange(len(labels)), labels] -= 1
        return slopes

    def classify(self, products: Array) -> Array:
        return np.asarray(products.argmax(axis=1))

    def hessian(self, x: Array) -> newton.Hessian:
        p = _probabilities(self._scores(x))

        def times(vector: Array) -> Array:
            change = p * self._scores(vector)
            return self._pull_back(change - p * change.sum(axis=1)[:, None]) + self._mean_l2 * vector

        def formed(free: Array) -> Array:
            columns, classes = np.divmod(np.flatnonzero(free), self.outputs)
            matrix, roots = np.zeros((len(columns), len(columns))), np.sqrt(self._weights)[:, None]
            for start in range(0, len(p), 2048):
                rows = slice(start, start + 2048)
                block = self._features[rows][:, columns]
                block = (block if isinstance(block, np.ndarray) else block.toarray()) * roots[rows]
                block *= p[rows][:, classes]
                matrix -= block.T @ block
            for label in np.unique(classes):
                own = np.flatnonzero(classes == label)
                weights = p[:, label] * (1 - p[:, label]) * self._weights
                matrix[np.ix_(own, own)] = eigenvalues.gram(self._features[:, columns[own]], weights)
            return matrix + self._mean_l2 * np.eye(len(matrix))

        # One figure for all of a column's classes, so that steps never move the classes' common part.
        diagonal = eigenvalues.gram_diagonal(self._features, (p * (1 - p)).mean(axis=1) * self._weights)
        work = (self._features.size // 3 + 5 * len(p)) * self.outputs
        return newton.Hessian(times, diagonal.repeat(self.outputs) + self._mean_l2, formed, len(p), work)


def _shifted_by_class(scores: Array) -> Array:
    """Scores less each row's largest, as (classes, rows): NumPy reduces a short last axis slowly."""
    shifted = scores.T.copy()
    shifted -= shifted.max(axis=0)
    return shifted


def _probabilities(scores: Array) -> Array:
    odds: Array = np.exp(_shifted_by_class(scores))
    odds /= odds.sum(axis=0)
    return odds.T
