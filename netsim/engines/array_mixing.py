"""A round's arithmetic for all agents at once. Links are in `Setup`'s order throughout."""

from typing import Any

import numpy as np
from scipy import sparse

from netsim import threads
from netsim.arrays import Array
from netsim.rounds.layout import Layout
from netsim.setup import Setup

#: BLAS beats a sparse product up to this many cells for each weight, and this many cells more.
_DENSE_RATIO, _DENSE_CELLS = 6, 2000
#: For so few links, making a sparse matrix costs more than using it, so those of each size are kept.
_FEW_LINKS = 500
#: From this many multiplications, threads gain more than joining their rows costs.
_THREADED_WORK = 2**20


class MixingMatrix:
    """Multiplies by W - I + own I, in full or with some links' weights changed."""

    def __init__(self, setup: Setup, dtype: np.dtype[Any]) -> None:
        agents = np.arange(setup.agents)
        self._setup, self._dtype = setup, dtype
        rows, columns = np.concatenate([setup.target, agents]), np.concatenate([setup.source, agents])
        self._dense = setup.agents**2 <= _DENSE_RATIO * len(rows) + _DENSE_CELLS
        if self._dense:
            self._scratch: Any = np.zeros((setup.agents, setup.agents), dtype)
            self._cells = rows * setup.agents + columns
        else:
            cells = rows.astype(np.int32), columns.astype(np.int32)
            numbered = sparse.coo_array((np.arange(1.0, len(rows) + 1), cells)).tocsr()
            self._cells = np.argsort(numbered.data)
            self._scratch = numbered.astype(dtype)
        self._whole: dict[int, Any] = {}
        self._bands: dict[int, list[tuple[slice, Any]]] = {}

    def times(self, x: Array, own: int, weights: Array | None = None, leaving: Array | None = None) -> Array:
        """Each agent takes `weights` of its neighbours' values, and gives up `leaving` of its own."""
        if weights is not None:
            return np.asarray(self._filled(own, weights, weights if leaving is None else leaving) @ x)
        if own not in self._whole:
            self._whole[own] = self._filled(own, self._setup.weight, self._setup.weight).copy()
        if self._dense or self._scratch.nnz * x.shape[1] < _THREADED_WORK:
            return np.asarray(self._whole[own].dot(x))
        return self._times_on_threads(np.ascontiguousarray(x), own)

    def _times_on_threads(self, x: Array, own: int) -> Array:
        """A large product waits on memory, and each core brings a cache. Rows are summed as they were."""
        if own not in self._bands:
            whole = self._whole[own]
            self._bands[own] = [
                (rows, whole[rows]) for rows in threads.shares(len(x), whole.nnz * x.shape[1])
            ]
        product = np.empty_like(x)

        def fill(band: tuple[slice, Any]) -> None:
            rows, weights = band
            product[rows] = weights @ x

        threads.for_each(fill, self._bands[own])
        return product

    def _filled(self, own: int, weights: Array, leaving: Array) -> Any:
        diagonal = own - np.bincount(self._setup.target, leaving, self._setup.agents)
        cells = self._scratch.reshape(-1) if self._dense else self._scratch.data
        cells[self._cells] = np.concatenate([weights, diagonal])
        return self._scratch


class Channel:
    """The `self` policy. `heard` and `present` are masks over the links; None stands for all."""

    def __init__(self, layout: Layout, setup: Setup, matrix: MixingMatrix) -> None:
        self.layout, self.setup, self.matrix = layout, setup, matrix
        self._scatters: dict[int, Any] = {}

    def combine(self, x: Array, own: int, heard: Array | None, present: Array | None) -> Array:
        return self.matrix.times(x, own, None if heard is None else self.setup.weight * heard)

    def _sum_at_targets(self, links: Array, weights: Array, rows: Array) -> Array:
        """For each agent, the weighted sum of the rows of those of these links that reach it."""
        count = len(links)
        scatter = self._scatters.get(count)
        if scatter is None:
            parts = np.zeros(count, rows.dtype), np.zeros(count, np.intp), np.arange(count + 1)
            scatter = sparse.csc_array(parts, (self.setup.agents, count))
            if count <= _FEW_LINKS:
                self._scatters[count] = scatter
        scatter.data[:], scatter.indices[:] = weights, self.setup.target[links]
        return np.asarray(scatter @ rows)

    def save(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def load(self, state: dict[str, Array]) -> None:
        vars(self).update(state)


class Zero(Channel):
    def combine(self, x: Array, own: int, heard: Array | None, present: Array | None) -> Array:
        weight = self.setup.weight
        if heard is None:
            return self.matrix.times(x, own)
        return self.matrix.times(x, own, weight * heard, weight if present is None else weight * present)


class Last(Channel):
    """Only the links that were not heard last round need a value of their own."""

    previous: Array | None = None
    values: Array

    def __init__(self, layout: Layout, setup: Setup, matrix: MixingMatrix) -> None:
        super().__init__(layout, setup, matrix)
        self.fresh = np.zeros(len(setup.source), bool)
        self.stale = np.zeros(0, np.intp)

    def combine(self, x: Array, own: int, heard: Array | None, present: Array | None) -> Array:
        setup = self.setup
        heard = np.ones(len(setup.source), bool) if heard is None else heard
        if self.previous is None:
            self.previous, self.values = x, x[:0]
        still, newly = ~heard[self.stale], np.flatnonzero(self.fresh & ~heard)
        self.stale = np.concatenate([self.stale[still], newly])
        self.values = np.concatenate([self.values[still], self.previous[setup.source[newly]]])
        self.fresh, self.previous = heard, x.copy()

        weights = setup.weight if present is None else setup.weight * present
        leaving = weights * heard
        leaving[self.stale] = weights[self.stale]
        mixed = self.matrix.times(x, own, weights * heard, leaving)
        return mixed + self._sum_at_targets(self.stale, weights[self.stale], self.values)


class Reconcile(Channel):
    """Seeing both ends of a link, it knows at once which flows the marks would later show to be lone."""

    flows: Array | None = None

    def __init__(self, layout: Layout, setup: Setup, matrix: MixingMatrix) -> None:
        super().__init__(layout, setup, matrix)
        self.lone = np.zeros(0, np.intp)

    def combine(self, x: Array, own: int, heard: Array | None, present: Array | None) -> Array:
        setup = self.setup
        mixed = super().combine(x, own, heard, present)
        if heard is None and not len(self.lone):
            return mixed
        heard = np.ones(len(setup.source), bool) if heard is None else heard
        flows = x[:0] if self.flows is None else self.flows
        settled = heard.take(self.lone)
        kept = (~settled).nonzero()[0]
        if len(kept) < len(settled):
            mixed -= self._sum_at_targets(self.lone, setup.weight.take(self.lone) * settled, flows)
        # Heard in this direction, and not in the other.
        lone = (heard > heard.take(setup.by_target)).nonzero()[0]
        self.lone = np.concatenate([self.lone.take(kept), lone])
        self.flows = x.take(setup.source.take(self.lone), axis=0)
        self.flows[len(kept) :] -= x.take(setup.target.take(lone), axis=0)
        self.flows[: len(kept)] = flows.take(kept, axis=0)
        return mixed


POLICIES: dict[str, type[Channel]] = {"self": Channel, "zero": Zero, "last": Last, "reconcile": Reconcile}
