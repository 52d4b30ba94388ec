"""Products with every agent's own rows at once: the inner loop of the linear models.

`forward` takes x of shape (agents, columns), or (agents, columns, outputs), to a score for each row.
`backward` takes a weight for each row to each agent's mean of weight times row, shaped like x.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from netsim import Array

#: Below this many numbers in a run of equal shards, a call costs more than sparse indexing does.
_SMALL_RUN = 3000
#: The most sparse entries that are gathered before they are needed.
_AHEAD = 2**17


class Product(Protocol):
    def forward(self, x: Array) -> Array: ...

    def backward(self, weights: Array) -> Array: ...


class Rows(Product, Protocol):
    def pick(self, rows: Array) -> Product:
        """The product with some rows alone: (agents, batch), numbered through all the shards."""

    def pick_ahead(self, batches: Array) -> Sequence[Product]:
        """`pick` for each of several batches; or nothing, if taking them together would not pay."""


def quickest_form(features: Any, offsets: Array) -> Any:
    """The features as they are; or as a CSR array, if they are dense but in many small, uneven shards."""
    if not isinstance(features, np.ndarray):
        return features
    runs = len(equal_runs(offsets))
    if runs <= 4 or features.size > _SMALL_RUN * runs:
        return features
    from scipy.sparse import csr_array

    return csr_array(features)


def stack_rows(features: Any, offsets: Array, scale: Array | None, outputs: int) -> Rows:
    """The products for these shards. Row k stands for scale[k] * features[k]."""
    if isinstance(features, np.ndarray):
        return DenseRows(features, offsets, scale)
    return SparseRows.of(features, offsets, scale, outputs)


def equal_runs(offsets: Array) -> list[tuple[int, int]]:
    """The ranges of consecutive agents whose shards are equally long."""
    changes = np.flatnonzero(np.diff(offsets, n=2)) + 1
    return list(pairwise([0, *changes.tolist(), len(offsets) - 1]))


class EqualRows:
    """Dense shards of one length, as an array of shape (agents, rows, columns)."""

    def __init__(self, blocks: Array, scale: Array | None) -> None:
        self.blocks = blocks
        self.scale = scale
        self.share = (1.0 if scale is None else scale) / blocks.shape[1]

    def forward(self, x: Array) -> Array:
        if x.ndim == 3:
            return (self.blocks @ x).reshape(-1, x.shape[2])
        scores: Array = (self.blocks @ x[:, :, None]).ravel()
        if self.scale is not None:
            scores *= self.scale
        return scores

    def backward(self, weights: Array) -> Array:
        agents, rows, _ = self.blocks.shape
        shared = (weights * self.share).reshape(agents, rows, -1)
        means: Array = shared.mT @ self.blocks
        return means[:, 0] if weights.ndim == 1 else means.mT


class DenseRows:
    """Dense shards: one batched product for each run of equally long ones."""

    def __init__(self, features: Array, offsets: Array, scale: Array | None) -> None:
        self.features, self.scale = features, scale
        self.runs = []
        for first, last in equal_runs(offsets):
            rows = slice(offsets[first], offsets[last])
            blocks = features[rows].reshape(last - first, -1, features.shape[1])
            run = EqualRows(blocks, None if scale is None else scale[rows])
            self.runs.append((slice(first, last), rows, run))
        self.only = self.runs[0][2] if len(self.runs) == 1 else None

    def forward(self, x: Array) -> Array:
        if self.only:
            return self.only.forward(x)
        return np.concatenate([run.forward(x[agents]) for agents, _, run in self.runs])

    def backward(self, weights: Array) -> Array:
        if self.only:
            return self.only.backward(weights)
        return np.concatenate([run.backward(weights[rows]) for _, rows, run in self.runs])

    def pick(self, rows: Array) -> Product:
        scale = None if self.scale is None else self.scale[rows.ravel()]
        return EqualRows(self.features.take(rows, axis=0), scale)

    def pick_ahead(self, batches: Array) -> Sequence[Product]:
        return []


class SparseRows:
    """Sparse shards as one block-diagonal matrix, in which each agent has its own columns."""

    def __init__(self, matrix: Any, counts: Array, outputs: int) -> None:
        self.matrix, self.outputs = matrix, outputs
        self.shape = (len(counts), -1) if outputs == 1 else (len(counts), -1, outputs)
        self.lengths = np.diff(matrix.indptr)
        # A view: the second product then finds the entries in the cache, where the first left them.
        self.transposed = matrix.T
        share = (1 / counts).astype(matrix.dtype)
        self.share = share.reshape(-1, *[1] * (len(self.shape) - 1)) if np.ptp(share) else np.array(share[0])

    @classmethod
    def of(cls, features: Any, offsets: Array, scale: Array | None, outputs: int) -> "SparseRows":
        from scipy.sparse import csr_array

        agents, columns = len(offsets) - 1, features.shape[1]
        index = np.int32 if max(agents * columns, features.nnz) < 2**31 else np.int64
        shift = np.repeat(np.arange(agents, dtype=index) * columns, np.diff(features.indptr[offsets]))
        data = features.data if scale is None else features.data * np.repeat(scale, np.diff(features.indptr))
        parts = data, features.indices.astype(index, copy=False) + shift, features.indptr.astype(index)
        return cls(csr_array(parts, (features.shape[0], agents * columns)), np.diff(offsets), outputs)

    def forward(self, x: Array) -> Array:
        scores: Array = self.matrix @ (x.ravel() if self.outputs == 1 else x.reshape(-1, self.outputs))
        return scores

    def backward(self, weights: Array) -> Array:
        means: Array = (self.transposed @ weights).reshape(self.shape)
        means *= self.share
        return means

    def pick(self, rows: Array) -> Product:
        if self.outputs == 1:
            return self._entries(rows[None])[0]
        return SparseRows(self.matrix[rows.ravel()], np.full(len(rows), rows.shape[1]), self.outputs)

    def pick_ahead(self, batches: Array) -> Sequence[Product]:
        rows, stored = self.matrix.shape[0], self.matrix.nnz
        worthwhile = self.outputs == 1 and batches.size <= rows and batches.size * stored <= _AHEAD * rows
        return self._entries(batches) if worthwhile else []

    def _entries(self, batches: Array) -> list["Entries"]:
        matrix, rows = self.matrix, batches.ravel()
        _, agents, batch = batches.shape
        size, shape = agents * batch, (agents, matrix.shape[1] // agents)
        lengths = self.lengths.take(rows)
        ends = lengths.cumsum()
        owner = np.arange(len(rows)).repeat(lengths)
        entries = (matrix.indptr[1:].take(rows) - ends).take(owner)
        entries += np.arange(len(entries))
        column, value = matrix.indices.take(entries).astype(np.intp), matrix.data.take(entries)
        row, share = (np.arange(len(rows)) % size).take(owner), value * (1 / batch)
        return [
            Entries(row[a:b], column[a:b], value[a:b], share[a:b], size, shape)
            for a, b in pairwise([0, *ends[size - 1 :: size].tolist()])
        ]


@dataclass(slots=True)
class Entries:
    """A minibatch of sparse rows as plain arrays: building a SciPy matrix costs more than using it."""

    row: Array
    column: Array
    value: Array
    #: The values over the rows that an agent has in the batch.
    share: Array
    height: int
    #: That of x.
    shape: tuple[int, int]

    def forward(self, x: Array) -> Array:
        terms = x.take(self.column) * self.value
        return np.bincount(self.row, terms, self.height).astype(terms.dtype, copy=False)

    def backward(self, weights: Array) -> Array:
        return self.add_backward(weights, np.zeros(self.shape, weights.dtype))

    def add_backward(self, weights: Array, total: Array) -> Array:
        """Adds `backward` to a C-ordered array, and returns that."""
        np.add.at(total.ravel(), self.column, weights.take(self.row) * self.share)
        return total
