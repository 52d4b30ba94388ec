"""Decentralized forms of Adam, AMSGrad and AdaGrad."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import netsim
from netsim import Array
from netsim_agents.blocks import fade, in_blocks
from netsim_agents.parameters import require_positive, require_share
from netsim_agents.stochastic import Adaptive


@dataclass
class WithMomentum(Adaptive):
    """An adaptive method that steps along M, a moving average of its minibatch gradients."""

    beta1: float = 0.9
    """The share of M that an iteration keeps."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_share("beta1", self.beta1, but=1)
        return super().configure(constants)

    async def start(self, agent: netsim.Agent) -> None:
        self.x = agent.x0
        self.m = np.zeros_like(self.x)
        # Not agent.iteration: an agent may have skipped some, or restarted.
        self.t = 0

    def draw(self, agent: netsim.Agent) -> Array:
        """The next minibatch gradient."""
        self.t += 1
        return agent.gradient(self.x, agent.sample(self.batch))


@dataclass
class DADAM(WithMomentum):
    """Adam at each agent, with mixing. Agents scale differently, so on unlike data it misses the optimum.

        M+ = beta1 M + (1 - beta1) g;    V+ = beta2 V + (1 - beta2) g^2
        H+ = beta3 H + (1 - beta3) max(H, V+/(1 - beta2^t))
        X+ = W X - a M+/((1 - beta1^t) (sqrt(H+) + epsilon))

    Nazari, Tarzanagh and Michailidis, IEEE TSP 2022, with the bias corrections of the authors' code.
    """

    name: ClassVar[str] = "dadam"

    beta2: float = 0.999
    """The share of V that an iteration keeps."""
    beta3: float = 0.9
    """How slowly H rises to V."""
    epsilon: float = 1e-4
    """Added to the divisor."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_share("beta2", self.beta2, but=1)
        require_share("beta3", self.beta3, but=1)
        require_positive("epsilon", self.epsilon)
        return super().configure(constants)

    async def start(self, agent: netsim.Agent) -> None:
        await super().start(agent)
        self.v, self.h = np.zeros_like(self.x), np.zeros_like(self.x)

    async def iterate(self, agent: netsim.Agent) -> None:
        g = self.draw(agent)
        a = self.step_at(agent.iteration) / (1 - self.beta1**self.t)

        def update(x: Array, g: Array, m: Array, v: Array, h: Array) -> None:
            fade(m, self.beta1, g)
            fade(v, self.beta2, g * g)
            fade(h, self.beta3, np.maximum(h, v / (1 - self.beta2**self.t)))
            x -= a * m / (np.sqrt(h) + self.epsilon)

        self.x = await agent.mix(x=self.x)
        in_blocks(update, self.x, g, self.m, self.v, self.h)


@dataclass
class SharedScale(WithMomentum):
    """Agents track the mean of their second moments H in U, and so come to scale alike."""

    conserves: ClassVar[str] = "the tracked second moment"

    epsilon: float = 1e-6
    """The least second moment, and the first."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_positive("epsilon", self.epsilon)
        return super().configure(constants)

    def second_moment(self, g: Array) -> Array:
        """The next H, as a new array."""
        raise NotImplementedError

    async def start(self, agent: netsim.Agent) -> None:
        await super().start(agent)
        self.h = self.u = np.full_like(self.x, self.epsilon)

    async def iterate(self, agent: netsim.Agent) -> None:
        g, a = self.draw(agent), self.step_at(agent.iteration)
        h = self.second_moment(g)

        def update(x: Array, u: Array, g: Array, m: Array, h: Array, previous_h: Array) -> None:
            fade(m, self.beta1, g)
            x -= a * m / np.sqrt(np.maximum(u, self.epsilon))
            u += h - previous_h

        self.x, self.u = await agent.mix(x=self.x, u=self.u)
        in_blocks(update, self.x, self.u, g, self.m, h, self.h)
        self.h = h

    def conserved(self, agent: netsim.Agent) -> Array:
        return self.u - self.h


@dataclass
class DAMSGrad(SharedScale):
    """AMSGrad with a second moment that the agents agree on. One round and two vectors an iteration.

        M+ = beta1 M + (1 - beta1) g;    V+ = beta2 V + (1 - beta2) g^2;    H+ = max(H, V+)
        X+ = W X - a M+/sqrt(max(W U, epsilon));    U+ = W U + H+ - H

    from H = U = epsilon. Chen, Karimi, Zhao and Li, ACML 2022.
    """

    name: ClassVar[str] = "damsgrad"

    beta2: float = 0.999
    """The share of V that an iteration keeps."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_share("beta2", self.beta2, but=1)
        return super().configure(constants)

    async def start(self, agent: netsim.Agent) -> None:
        await super().start(agent)
        self.v = np.zeros_like(self.x)

    def second_moment(self, g: Array) -> Array:
        in_blocks(lambda v, g: fade(v, self.beta2, g * g), self.v, g)
        return np.asarray(np.maximum(self.h, self.v))


@dataclass
class DAdaGrad(SharedScale):
    """AdaGrad with a second moment that the agents agree on. One round and two vectors an iteration.

        M+ = beta1 M + (1 - beta1) g;    H+ = ((t - 1) H + g^2)/t
        X+ = W X - a M+/sqrt(max(W U, epsilon));    U+ = W U + H+ - H

    from H = U = epsilon. Chen, Karimi, Zhao and Li, ACML 2022.
    """

    name: ClassVar[str] = "dadagrad"

    def second_moment(self, g: Array) -> Array:
        return np.asarray((g * g + (self.t - 1) * self.h) / self.t)
