"""AdaMDOS and AdaMDOF: adaptive steps along a tracked, variance-reduced gradient.

The arrays can hold millions of numbers, so they are updated in place where the algebra allows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, cast

import numpy as np

import netsim
from netsim_agents.blocks import in_blocks
from netsim_agents.objectives.linear import LinearModel
from netsim_agents.parameters import derive, require_positive, require_share
from netsim_agents.stochastic import Adaptive, require_rows, storm


@dataclass
class AdaptiveTracking(Adaptive):
    """What the two share. U estimates the local gradient, and S tracks the mean of the U."""

    conserves: ClassVar[str] = "the tracked gradient"

    eta: float = 0.9
    """The share of the proposed move that is taken."""
    beta: float = 0.9
    """How much of U is renewed in an iteration."""
    matrix: Literal["adam", "barzilai-borwein"] = "adam"
    """A is sqrt(V) + rho, with V a moving average of g^2; or the curvature along the last move, plus rho."""
    decay: float = 0.9
    """The share of V that an iteration keeps."""
    rho: float | None = None
    """The least value in A. Left out, 1e-3; for `barzilai-borwein`, L_local/10."""

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        if self.matrix == "adam":
            return super().default_step(constants)
        return 0.05, "a twentieth of the Barzilai-Borwein step"

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_share("eta", self.eta, but=0)
        require_share("beta", self.beta, but=0)
        require_share("decay", self.decay, but=1)
        notes = super().configure(constants)
        if self.rho is None and self.matrix == "adam":
            self.rho = 1e-3
        elif self.rho is None:
            self.rho = constants.L_local / 10
            notes.append(derive("rho", self.rho, "L_local/10"))
        require_positive("rho", self.rho)
        return notes

    def memory(self, constants: netsim.Constants) -> int:
        return 10 * constants.dimension

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.previous = agent.x0
        self.u, self.s, self.v = (np.zeros_like(self.x) for _ in range(3))

    def precondition(self, g: netsim.Array, previous_g: netsim.Array) -> netsim.Array:
        """A^-1 S, as a new array. Override it for an adaptive matrix of your own.

        The arguments are the newest minibatch's gradients at `self.x` and at `self.previous`.
        """
        if self.matrix == "barzilai-borwein":
            assert self.rho is not None
            moved = self.x - self.previous
            length = np.vecdot(moved, moved)
            curvature = np.abs(np.vecdot(moved, g - previous_g)) / np.where(length > 0, length, 1)
            return np.asarray(self.s / (curvature[:, None] + self.rho))
        direction = np.empty_like(g)
        in_blocks(self._adam, direction, g, self.v, self.s)
        return direction

    def _adam(self, out: netsim.Array, g: netsim.Array, v: netsim.Array, s: netsim.Array) -> None:
        """V+ = decay V + (1 - decay) g^2, and out = S/(sqrt(V+) + rho)."""
        np.square(g, out)
        out *= 1 - self.decay
        v *= self.decay
        v += out
        np.sqrt(v, out)
        out += cast(float, self.rho)
        np.divide(s, out, out)

    def renew(self, s: netsim.Array, u: netsim.Array, g: netsim.Array, previous_g: netsim.Array) -> None:
        """Turn U into g + (1 - beta) (U - previous_g), and S into S + U+ - U."""
        storm(s, u, g, previous_g, self.beta)

    async def move(self, agent: netsim.Agent, direction: netsim.Array) -> None:
        """X+ = X + eta (W X - a direction - X). It uses `direction` up."""
        a = self.step_at(agent.iteration)

        def update(out: netsim.Array, flow: netsim.Array, x: netsim.Array) -> None:
            out *= -a
            out += flow
            out *= self.eta
            out += x

        in_blocks(update, direction, await agent.flow(x=self.x), self.x)
        self.previous, self.x = self.x, direction

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.s - self.u


@dataclass
class AdaMDOS(AdaptiveTracking):
    """Adaptive steps along a tracked STORM estimate. Two rounds and two gradients an iteration.

        X+ = X + eta (W X - a S/A - X)
        U+ = g(X+) + (1 - beta) (U - g(X));    S+ = W (S + U+ - U)

    with one minibatch for both gradients, from U = g(X) and S = W U. The step a is the paper's gamma, and
    `decay` its varrho. Huang and Zhao, ICML 2024, Algorithm 1.
    """

    name: ClassVar[str] = "adamdos"

    async def start(self, agent: netsim.Agent) -> None:
        await super().start(agent)
        g = agent.gradient(self.x, agent.sample(self.batch))
        self.u, self.s = g.copy(), await agent.mix(s=g)
        self.direction = self.precondition(g, g)

    async def iterate(self, agent: netsim.Agent) -> None:
        await self.move(agent, self.direction)
        batch = agent.sample(self.batch)
        g, previous_g = agent.gradient(self.x, batch), agent.gradient(self.previous, batch)
        in_blocks(self.renew, self.s, self.u, g, previous_g)
        self.s = await agent.mix(s=self.s)
        self.direction = self.precondition(g, previous_g)


@dataclass
class AdaMDOF(AdaptiveTracking):
    """AdaMDOS for finite sums: a table Z of each component's last gradient takes the noise away.

        U+ = g(X) + (1 - beta) (U - g(X-)) + beta (mean of Z - mean of Z over the minibatch)
        S+ = W (S + U+ - U);    X+ = X + eta (W X - a S+/A - X)

    from U = S = Z = 0. Huang and Zhao, ICML 2024, Algorithm 2.
    """

    name: ClassVar[str] = "adamdof"
    memory_advice: ClassVar[str] = (
        "AdaMDOF keeps a gradient for every method.group rows. Raise method.batch and method.group, "
        "or use adamdos."
    )

    group: int | None = None
    """Consecutive rows that make one component; it must divide `batch`. Left out, it is `batch`, but a
    linear model keeps only the loss's slope at each row, and takes the gradient of l2 exactly."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        notes = super().configure(constants)
        if self.group is None and not constants.row_slopes:
            self.group = self.batch
        if self.group is not None:
            require_rows("group", self.group)
            if self.batch % self.group:
                raise netsim.ScenarioError(
                    f"method.group: a batch of {self.batch} rows is not a whole number of groups of "
                    f"{self.group}. Make method.batch a multiple of method.group."
                )
        return notes

    def memory(self, constants: netsim.Constants) -> int:
        entries = math.ceil(constants.rows / (self.group or 1))
        draws = self.batch // (self.group or self.batch)
        table = entries * (constants.dimension if self.group else constants.row_slopes)
        return super().memory(constants) + (1 + 3 * draws) * constants.dimension + table

    async def start(self, agent: netsim.Agent) -> None:
        await super().start(agent)
        self.rows = np.diff(agent.objective.shards.offsets)[:, None]
        entries = -(-self.rows // (self.group or 1))
        shape = self.x.shape[1:] if self.group else cast(LinearModel, agent.objective).slope_shape
        #: Where each agent's part of the table begins.
        self.first = entries.cumsum(axis=0) - entries
        self.z = np.zeros((entries.sum(), *shape), self.x.dtype)
        self.mean_z = np.zeros_like(self.x)

    async def iterate(self, agent: netsim.Agent) -> None:
        g, previous_g, correction = (
            self._draw_groups(agent, self.group) if self.group else self._draw_rows(agent)
        )
        in_blocks(self.renew, self.s, self.u, self.beta * correction + g, previous_g)
        self.s = await agent.mix(s=self.s)
        await self.move(agent, self.precondition(g, previous_g))

    def _draw_rows(self, agent: netsim.Agent) -> tuple[netsim.Array, ...]:
        """g(X), g(X-) and the table's correction; then the table takes in the minibatch."""
        model, batch = cast(LinearModel, agent.objective), agent.sample(self.batch)
        rows, entries = batch.rows, self.first + batch.rows
        old, new = self.z[entries], model.sample_slopes(self.x, rows)
        correction = self.mean_z - model.combine(old, rows)
        # A row that was drawn twice changes the mean once: for the draw whose number stays in the table.
        marks, draws = self.z.reshape(len(self.z), -1)[:, 0], np.arange(self.batch)
        marks[entries] = draws
        shares = ((marks[entries] == draws) * (self.batch / self.rows)).astype(new.dtype)
        self.z[entries] = new
        self.mean_z += model.combine(((new - old).T * shares.T).T, rows)
        return agent.gradient(self.x, batch), agent.gradient(self.previous, batch), correction

    def _draw_groups(self, agent: netsim.Agent, group: int) -> tuple[netsim.Array, ...]:
        """The same for any objective. A row draws its group, so a short last group gets its due weight."""
        draws = self.batch // group
        drawn = agent.sample(draws)
        entries = self.first + drawn.rows // group
        correction = self.mean_z - _mean([self.z[entry] for entry in entries.T])
        now, before = [], []
        for k, entry in enumerate(entries.T):
            row = drawn.rows[:, k, None]
            begin = row - row % group
            size = np.minimum(group, self.rows - begin)
            batch = netsim.Batch(begin + (row - begin + np.arange(group)) % size, drawn.keys + k)
            now.append(g := agent.gradient(self.x, batch))
            before.append(agent.gradient(self.previous, batch))
            change = self.z[entry]
            self.z[entry] = g
            change -= g
            change *= (size / self.rows).astype(g.dtype)
            self.mean_z -= change
        return _mean(now), _mean(before), correction


def _mean(arrays: list[netsim.Array]) -> netsim.Array:
    """There is usually one, and a pass over it is dear."""
    return arrays[0] if len(arrays) == 1 else np.mean(arrays, axis=0)
