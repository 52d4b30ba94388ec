"""Decentralized stochastic gradient descent, plain and with a correction for unlike data."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

import netsim
from netsim_agents.blocks import in_blocks
from netsim_agents.parameters import require_share
from netsim_agents.stochastic import Stochastic, require_rows, storm


@dataclass
class DPSGD(Stochastic):
    """Mix, then step along a minibatch gradient g. One round and one vector an iteration.

        X+ = W X - a g(X)

    Lian, Zhang, Zhang, Hsieh, Zhang and Liu, NeurIPS 2017.
    """

    name: ClassVar[str] = "d-psgd"

    async def iterate(self, agent: netsim.Agent) -> None:
        descent = self.step_at(agent.iteration) * agent.gradient(self.x, agent.sample(self.batch))
        self.x = await agent.mix(x=self.x) - descent


@dataclass
class D2(Stochastic):
    """D-PSGD without its bias on unlike data. One round and one vector an iteration.

        X+ = W (2 X - X- - a g + a- g-)

    from X+ = W (X - a g). It is run as P = X - a g;  C+ = C + (W - I)(P + C);  X+ = P + C+, which gives
    the same iterates and a sum to conserve. Tang, Lian, Yan, Zhang and Liu, ICML 2018.
    """

    name: ClassVar[str] = "d2"
    conserves: ClassVar[str] = "the sum of the corrections"

    lazy: bool | None = None
    """Use (I + W)/2 for W. Left out, it does if W has an eigenvalue below -1/4; at -1/3, D2 diverges."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        notes = super().configure(constants)
        if self.lazy is None:
            self.lazy = constants.lambda_min < -1 / 4
            if self.lazy:
                notes.append(f"lazy = true, since W's smallest eigenvalue is {constants.lambda_min:.3g}.")
        return notes

    async def start(self, agent: netsim.Agent) -> None:
        self.x = agent.x0
        self.c = np.zeros_like(self.x)

    async def iterate(self, agent: netsim.Agent) -> None:
        p = self.x - self.step_at(agent.iteration) * agent.gradient(self.x, agent.sample(self.batch))
        flow = await agent.flow(x=p + self.c)
        self.c = self.c + (flow / 2 if self.lazy else flow)
        self.x = p + self.c

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.c


@dataclass
class GTDSGD(Stochastic):
    """Gradient tracking on minibatches. Two rounds an iteration.

        Y+ = W (Y + g - g-);    X+ = W (X - a Y+)

    from Y = g- = 0. Xin, Khan and Kar, IEEE TSP 2021.
    """

    name: ClassVar[str] = "gt-dsgd"
    conserves: ClassVar[str] = "the tracked gradient"

    async def start(self, agent: netsim.Agent) -> None:
        self.x = agent.x0
        self.y = self.g = np.zeros_like(self.x)

    async def iterate(self, agent: netsim.Agent) -> None:
        g = agent.gradient(self.x, agent.sample(self.batch))
        self.y, self.g = await agent.mix(y=self.y + (g - self.g)), g
        self.x = await agent.mix(x=self.x - self.step_at(agent.iteration) * self.y)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.y - self.g


@dataclass
class GTHSGD(Stochastic):
    """Gradient tracking of a variance-reduced estimate. Two rounds and two gradients an iteration.

        X+ = W (X - a Y);    V+ = g(X+) + (1 - beta) (V - g(X));    Y+ = W (Y + V+ - V)

    with one minibatch for both gradients, from V = g(X) on a larger one and Y = W V. Xin, Khan and Kar,
    ICML 2021.
    """

    name: ClassVar[str] = "gt-hsgd"
    conserves: ClassVar[str] = "the tracked gradient"

    beta: float = 0.1
    """How much of the estimate is renewed in an iteration. 1 gives gt-dsgd."""
    first_batch: int | None = None
    """Rows in the first minibatch. Left out, 10 times `batch`."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_share("beta", self.beta, but=0)
        if self.first_batch is not None:
            require_rows("first_batch", self.first_batch)
        return super().configure(constants)

    async def start(self, agent: netsim.Agent) -> None:
        self.x = agent.x0
        self.v = agent.gradient(self.x, agent.sample(self.first_batch or 10 * self.batch)).copy()
        self.y: netsim.Array = await agent.mix(y=self.v)

    async def iterate(self, agent: netsim.Agent) -> None:
        x = await agent.mix(x=self.x - self.step_at(agent.iteration) * self.y)
        batch = agent.sample(self.batch)
        g, previous_g = agent.gradient(x, batch), agent.gradient(self.x, batch)
        in_blocks(partial(storm, beta=self.beta), self.y, self.v, g, previous_g)
        self.x, self.y = x, await agent.mix(y=self.y)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.y - self.v
