"""What all losses of the form mean_k loss(<a_k, x>, label_k) share."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from netsim import Array, Curvature, Evaluation, Objective, ScenarioError, Shards, threads
from netsim_agents.objectives import eigenvalues, newton
from netsim_agents.objectives.rows import Entries, Product, Rows, quickest_form, stack_rows

#: Losses are summed in runs of at most this many rows, each within one shard.
_LONGEST_RUN = 512


class _Group(NamedTuple):
    """Consecutive agents whose gradients are taken together."""

    agents: slice
    rows: Rows
    labels: Array
    l2: Array


class LinearModel(Objective):
    """A loss of each row's score. A subclass gives `losses`, `slopes` and `bends`, and `bend_range`.

    With labels of -1 and +1 the score is label <a, x>, which is folded into the rows once.
    """

    #: Bounds on the loss's second derivative with respect to <a, x>.
    bend_range: ClassVar[tuple[float, float]]
    #: Scores a row. With more than one, x is a flattened matrix of shape (columns, outputs).
    outputs = 1

    def __init__(self, shards: Shards, dtype: str | None = None) -> None:
        super().__init__(shards, dtype)
        self.columns = shards.features.shape[1]
        self.dimension = self.columns * self.outputs
        self.l2 = shards.l2[:, None].astype(self.dtype)
        self.row_slopes = self.outputs
        self.slope_shape: tuple[int, ...] = () if self.outputs == 1 else (self.outputs,)
        self._shape = (self.columns, *self.slope_shape)
        self._scale = shards.labels.astype(self.dtype) if self.label_kind == "signs" else None
        # The form is chosen before the groups, so that the number of threads changes no bit.
        self._stored = quickest_form(shards.features, shards.offsets)
        shares = threads.shares(len(shards.l2), self._stored.size)
        self._groups = [self._group(share.start, share.stop) for share in shares]
        self._first_rows = shards.offsets[:-1, None]
        self._picked: dict[bytes, tuple[Product, Array]] = {}

    def _group(self, first: int, last: int) -> _Group:
        shards, l2 = self.shards, self.l2[first:last]
        offsets = shards.offsets[first : last + 1]
        span = slice(offsets[0], offsets[-1])
        features = self._stored if len(l2) == len(self.l2) else self._stored[span]
        scale = None if self._scale is None else self._scale[span]
        rows = stack_rows(features, offsets - offsets[0], scale, self.outputs)
        # A product with a scalar is several times quicker than one that broadcasts.
        return _Group(slice(first, last), rows, shards.labels[span], l2 if np.ptp(l2) else np.array(l2[0, 0]))

    @cached_property
    def _all(self) -> _Group:
        return self._groups[0] if len(self._groups) == 1 else self._group(0, len(self.l2))

    def losses(self, scores: Array, labels: Array, starts: Array) -> Array:
        """The summed loss of each run of rows, where `starts` has the runs' first rows."""
        raise NotImplementedError

    def slopes(self, scores: Array, labels: Array) -> Array:
        """The derivative of each row's loss. It may overwrite `scores`."""
        raise NotImplementedError

    def bends(self, scores: Array) -> Array:
        """Their second derivatives. Only convex losses need them."""
        raise NotImplementedError

    def gradient(self, x: Array) -> Array:
        if len(self._groups) == 1:
            _, rows, labels, l2 = self._groups[0]
            return self._gradient(x, rows, labels, l2)
        result = np.empty(x.shape, self.dtype)

        def fill(group: _Group) -> None:
            result[group.agents] = self._gradient(x[group.agents], group.rows, group.labels, group.l2)

        threads.for_each(fill, self._groups)
        return result

    def batch_gradient(self, x: Array, rows: Array, keys: Array) -> Array:
        picked, labels = self._batch(rows)
        if type(picked) is Entries:  # so few that making an array for their sum would be much of the cost
            slopes = self.slopes(picked.forward(x), labels)
            return picked.add_backward(slopes, np.multiply(self._all.l2, x, order="C"))
        return self._gradient(x, picked, labels, self._all.l2)

    def _gradient(self, x: Array, rows: Product, labels: Array, l2: Array) -> Array:
        if self.outputs == 1:
            result = rows.backward(self.slopes(rows.forward(x), labels))
        else:
            slopes = self.slopes(rows.forward(x.reshape(-1, *self._shape)), labels)
            result = rows.backward(slopes).reshape(x.shape)
        result += l2 * x
        return result

    def _batch(self, rows: Array) -> tuple[Product, Array]:
        # Variance-reduced methods use one batch at two points, and gathering is most of the cost.
        if (key := rows.tobytes()) not in self._picked:
            numbers = rows + self._first_rows
            self._picked = {key: (self._all.rows.pick(numbers), self.shards.labels[numbers.ravel()])}
        return self._picked[key]

    def expect(self, batches: Array) -> None:
        numbers = batches + self._first_rows
        if picked := self._all.rows.pick_ahead(numbers):
            labels = self.shards.labels[numbers.reshape(len(numbers), -1)]
            self._picked = dict(zip([rows.tobytes() for rows in batches], zip(picked, labels)))

    def sample_slopes(self, x: Array, rows: Array) -> Array:
        """All that a table of gradients need keep of each row: shape (agents held, batch[, outputs]).

        batch_gradient(x, rows) = combine(sample_slopes(x, rows), rows) + l2 * x.
        """
        picked, labels = self._batch(rows)
        slopes = self.slopes(picked.forward(x.reshape(-1, *self._shape)), labels)
        return slopes.reshape(rows.shape + self.slope_shape)

    def combine(self, slopes: Array, rows: Array) -> Array:
        """The mean over the batch of the gradients that `slopes` stand for, without l2. It is linear."""
        return self._batch(rows)[0].backward(slopes.reshape(-1, *self.slope_shape)).reshape(len(rows), -1)

    @cached_property
    def _weights(self) -> Array:
        """Each row's weight in the average of the f_i."""
        counts = np.diff(self.shards.offsets)
        return np.repeat(1 / (len(counts) * counts), counts)

    @cached_property
    def _features(self) -> Any:
        return self.shards.features.astype(np.float64, copy=False)

    @cached_property
    def _mean_l2(self) -> float:
        return self.shards.mean_l2

    def _scores(self, x: Array) -> Array:
        scores: Array = self._features @ x.reshape(self._shape)
        return scores if self._scale is None else scores * self._scale

    def _pull_back(self, slopes: Array) -> Array:
        weights = self._weights if self._scale is None else self._weights * self._scale
        return np.ravel(self._features.T @ (slopes.T * weights).T)

    def classify(self, products: Array) -> Array | None:
        """The labels that the rows' <a, x> stand for."""
        return 2.0 * (products > 0) - 1 if self.label_kind == "signs" else None

    def predict(self, x: Array, features: Any) -> Array | None:
        return self.classify(features @ x.reshape(self._shape))

    @cached_property
    def _run_starts(self) -> Array:
        offsets = self.shards.offsets
        return np.union1d(offsets[:-1], np.arange(0, offsets[-1], _LONGEST_RUN))

    def _scores_and_losses(self, x: Array) -> tuple[Array, Array]:
        """Of every row and of every run, at one point."""
        shards, starts = self.shards, self._run_starts
        if len(self._groups) == 1 or self.dtype != np.float64 or isinstance(shards.features, np.ndarray):
            scores = self._scores(x)
            return scores, self.losses(scores, shards.labels, starts)
        # Sparse rows are summed in the same order either way, so the threads change no bit.
        scores, losses = np.empty((len(shards.labels), *self._shape[1:])), np.empty(len(starts))
        points = x[None].repeat(len(self.l2), axis=0)

        def fill(group: _Group) -> None:
            first, stop = shards.offsets[group.agents.start], shards.offsets[group.agents.stop]
            runs = slice(*starts.searchsorted((first, stop)))
            scores[first:stop] = own = group.rows.forward(points[group.agents])
            losses[runs] = self.losses(own, group.labels, starts[runs] - first)

        threads.for_each(fill, self._groups)
        return scores, losses

    def evaluate(self, x: Array, gradient: bool = False) -> Evaluation:
        labels = self.shards.labels
        scores, losses = self._scores_and_losses(x)
        accuracy = self._accuracy(scores)
        # NumPy's own sums, unlike BLAS's, do not depend on the number of threads.
        value = (losses * self._weights[self._run_starts]).sum() + self._mean_l2 / 2 * np.square(x).sum()
        slope = self._pull_back(self.slopes(scores, labels)) + self._mean_l2 * x if gradient else None
        return Evaluation(float(value), slope, accuracy)

    def _accuracy(self, scores: Array) -> float | None:
        labels = self.shards.labels
        if self._scale is not None:
            right = (scores > 0) | ((scores == 0) & self._negative)
        elif (predicted := self.classify(scores)) is None:
            return None
        else:
            right = predicted == labels
        return float(np.count_nonzero(right) / len(labels))

    @cached_property
    def _negative(self) -> Array:
        return self.shards.labels < 0

    def curvature(self) -> Curvature:
        least, most = self.bend_range
        features, l2, mean_l2 = self._features, self.shards.l2, self._mean_l2
        transposed = features.T
        top = eigenvalues.largest_eigenvalue(
            lambda v: transposed @ (features @ v * self._weights), (self.columns,)
        )
        floor, lowest = min(least, 0) * top, l2.min()
        if least > 0 and self.columns <= eigenvalues.SMALL:
            floor = least * float(eigenvalues.smallest_eigenvalues(eigenvalues.gram(features, self._weights)))
            lowest = (l2 + least * eigenvalues.smallest_of_shards(features, self.shards.offsets)).min()
        elif least < 0:
            lowest = -self._highest_local(-least, -l2)
        if mean_l2 + max(floor, 0) < 0:
            raise ScenarioError(
                f"problem.l2: the mean over the agents is {mean_l2:.6g}, so the objective falls without "
                f"bound. Single values may be negative, but keep the mean at least {0 - max(floor, 0):.6g}."
            )
        highest = max(self._highest_local(most, l2), -lowest)
        return Curvature(most * top + mean_l2, floor + mean_l2, float(highest), float(lowest))

    def _highest_local(self, bend: float, shift: Array) -> float:
        """The largest over the agents of bend * lambda_max(A_i'A_i / n_i) + shift_i."""
        features, offsets = self._stored.astype(np.float64, copy=False), self.shards.offsets
        if not isinstance(features, np.ndarray) and len(shift) * self.columns > features.nnz:
            features = eigenvalues.without_unused_columns(features, offsets)
        rows = stack_rows(features, offsets, None, 1)
        return eigenvalues.largest_eigenvalue(
            lambda v: bend * rows.backward(rows.forward(v)) + shift[:, None] * v,
            (len(shift), features.shape[1]),
        )

    def minimizer(self, l1: float) -> Array | None:
        return newton.minimize(self, l1) if self.bend_range[0] >= 0 else None

    def hessian(self, x: Array) -> newton.Hessian:
        """Of the average of the f_i."""
        bends = self.bends(self._scores(x))
        weights = bends * self._weights
        features = self._features

        def formed(free: Array) -> Array:
            matrix = eigenvalues.gram(features if free.all() else features[:, free], weights)
            return matrix + self._mean_l2 * np.eye(len(matrix))

        return newton.Hessian(
            lambda v: self._pull_back(bends * self._scores(v)) + self._mean_l2 * v,
            eigenvalues.gram_diagonal(features, weights) + self._mean_l2,
            formed,
            len(weights),
            features.size,
        )

    def recedes(self, step: Array) -> bool:
        flattens = self.bend_range[0] == 0 and self._mean_l2 == 0
        return flattens and bool(np.abs(self._scores(step)).max() > 0.1)
