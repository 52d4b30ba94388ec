"""All that a method can see and do. Each engine supplies the communication."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from typing import Any, NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.method import Constants
from netsim.objective import Objective
from netsim.randomness import Stream, address, uniform

#: Of draws that are made ahead.
_MOST_SIZES = 8


class Batch(NamedTuple):
    """A minibatch for each agent held."""

    rows: Array  # (agents held, size), numbered within each shard
    keys: Array  # seeds whatever else is random in this batch's gradient


class Message(NamedTuple):
    """What `Agent.receive` returns."""

    sender: int  # an index into `agent.in_neighbors`
    sequence: int  # grows with each of the sender's sends
    values: dict[str, Array]  # each of shape (1, n)


class Agent(ABC):
    """One agent on `zmq` and `discrete`, and all of them on `array`: a row of each array apiece."""

    #: The iteration under way, from 1; 0 during `start`. It jumps when an agent has fallen behind.
    iteration = 0
    #: Of shape (agents held, 1).
    in_degree: Array
    out_degree: Array
    #: Agent numbers, in rising order. Not on `array`.
    in_neighbors: list[int]
    out_neighbors: list[int]

    def __init__(self, ids: Array, objective: Objective, x0: Array, constants: Constants, seed: int) -> None:
        self.ids = ids
        self.objective = objective
        self.constants = constants
        self.L_global, self.mu_global = constants.L_global, constants.mu_global
        self.L_local, self.mu_local = constants.L_local, constants.mu_local
        self.lambda2, self.lambda_min = constants.lambda2, constants.lambda_min
        self.gradients = 0.0
        self.draws = 0
        self._x0 = x0
        self._seed = seed
        #: By size: the first draw's number, and the draws made ahead.
        self._batches: dict[int, tuple[int, Any, Any]] = {}
        self._uniforms: dict[int, tuple[int, Any]] = {}
        self._shard_rows = np.diff(objective.shards.offsets)[:, None]

    @property
    def x0(self) -> Array:
        """The starting point."""
        return np.array(np.broadcast_to(self._x0, (len(self.ids), self.constants.dimension)), order="C")

    def gradient(self, x: Array, batch: Batch | None = None) -> Array:
        """The gradient of f_i: in full, or on a minibatch from `sample`."""
        if batch is None:
            self.gradients += 1.0
            return self.objective.gradient(x)
        self.gradients += batch.rows.shape[1] / self.constants.rows
        return self.objective.batch_gradient(x, batch.rows, batch.keys)

    def charge(self, gradients: float) -> None:
        """Count work done on `objective` directly, in full local gradients. It costs compute time too."""
        self.gradients += gradients

    def prox(self, x: Array, step: float) -> Array:
        """The proximal step of l1 |x|_1."""
        threshold = step * self.constants.l1
        return x - np.clip(x, -threshold, threshold) if threshold else x

    def sample(self, size: int) -> Batch:
        """Draw `size` local rows, with replacement. The same on every engine."""
        self.draws += 1
        first, keys, rows = self._batches.get(size, (0, (), ()))
        if not 0 <= self.draws - first < len(keys):
            keys, uniforms = self._draw_ahead(Stream.MINIBATCH, size)
            first, rows = self.draws, (uniforms * self._shard_rows).astype(np.intp)
            self._batches[size] = first, keys, rows
            self.objective.expect(rows)
        return Batch(rows[self.draws - first], keys[self.draws - first])

    def random(self, size: int) -> Array:
        """Uniform draws in (0, 1), of shape (agents held, size). The same on every engine."""
        self.draws += 1
        first, uniforms = self._uniforms.get(size, (0, ()))
        if not 0 <= self.draws - first < len(uniforms):
            first, uniforms = self._uniforms[size] = self.draws, self._draw_ahead(Stream.METHOD, size)[1]
        return np.asarray(uniforms[self.draws - first])

    def _draw_ahead(self, stream: Stream, size: int) -> tuple[Array, Array]:
        """The keys and the uniforms of this draw and the coming ones: each depends only on its number."""
        # A method may ask for another size each time.
        if len(self._batches) + len(self._uniforms) > _MOST_SIZES:
            self._batches.clear()
            self._uniforms.clear()
        ahead = max(1, min(64, 2**14 // max(1, size * len(self.ids))))
        keys = address(self._seed, stream, self.ids, self.draws + np.arange(ahead)[:, None])
        return keys, uniform(keys[:, :, None], np.arange(size))

    def mix(self, size: int | None = None, /, **channels: Array) -> Awaitable[Any]:
        """One round: W times each array. One array gives an array, several a list in the same order.

        `size` is the bytes to count for the arrays, where they stand for a compressed message.
        """
        return self._round(channels, 1, size)

    def flow(self, size: int | None = None, /, **channels: Array) -> Awaitable[Any]:
        """Like `mix`, but gives (W - I) times each array: what the links moved, take-backs included."""
        return self._round(channels, 0, size)

    @abstractmethod
    def _round(self, channels: dict[str, Array], own: int, size: int | None) -> Awaitable[Any]:
        """(W - I + own I) times each channel."""

    @abstractmethod
    def allreduce(self, value: Array) -> Awaitable[Array]:
        """The mean over all live agents: an idealised round that no fault touches."""

    @abstractmethod
    def send(self, to: int | None = None, /, **values: Array) -> None:
        """Send without waiting, to `out_neighbors[to]` or to all. Lost messages are not sent again.

        Arrays with a row for each out-neighbour give each its own row.
        """

    @abstractmethod
    def receive(self) -> list[Message]:
        """The messages that have arrived since the last call, in order of arrival."""

    @abstractmethod
    def sleep(self, seconds: float) -> Awaitable[None]:
        """Let network time pass."""
