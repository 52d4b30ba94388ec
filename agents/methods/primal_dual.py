"""EXTRA, NIDS and P2D2: a gradient step, corrected by a running sum D of what the links have moved.

Their papers eliminate D by subtracting consecutive steps. Keeping it gives the same iterates, and makes
plain what a missing message must not break: D sums to zero over the agents. EXTRA and NIDS
are published with c = 1.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import netsim
from netsim_agents.parameters import Stepped, require_share


@dataclass
class PrimalDual(Stepped):
    """A method with such a correction."""

    proximal: ClassVar[bool] = True
    conserves: ClassVar[str] = "the sum of the corrections"

    dual_step: float | None = None
    """c, the pace of the correction: above 0 and at most 1. Default 1, or less if flows are stale or rare."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        if self.dual_step is None:
            # A correction that runs faster than its flows arrive makes the agents swing ever wider.
            self.dual_step = min(1.0, 2 * (1 - constants.absent)) / (1 + constants.staleness)
        require_share("dual_step", self.dual_step, but=0)
        return super().configure(constants)

    @property
    def c(self) -> float:
        """The dual step, once configured."""
        assert self.dual_step is not None
        return self.dual_step

    async def start(self, agent: netsim.Agent) -> None:
        self.x = agent.x0
        self.d = np.zeros_like(self.x)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.d


@dataclass
class PGExtra(PrimalDual):
    """EXTRA with a proximal step, for problems with l1.

        X+ = prox_a(W X + D - a G(X));    D+ = D + c (W - I) X/2

    Shi, Ling, Wu and Yin, IEEE TSP 2015.
    """

    name: ClassVar[str] = "pg-extra"

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 0.9 * (1 + constants.lambda_min) / constants.L_local, "0.9 (1 + lambda_min)/L_local"

    async def iterate(self, agent: netsim.Agent) -> None:
        p = self.x - self.a * agent.gradient(self.x)
        flow = await agent.flow(x=self.x)
        self.x, self.d = agent.prox(p + flow + self.d, self.a), self.d + self.c / 2 * flow


@dataclass
class Extra(PGExtra):
    """DGD with a correction that removes its bias. One round and one vector an iteration.

        X+ = W X + D - a G(X);    D+ = D + c (W - I) X/2

    Shi, Ling, Wu and Yin, SIAM J. Optim. 2015.
    """

    name: ClassVar[str] = "extra"
    proximal: ClassVar[bool] = False


@dataclass
class NIDS(PrimalDual):
    """A corrected proximal gradient method whose step, up to 2/L_local, does not depend on the graph.

        P+ = X - a G(X);    D+ = D + (W - I)(c X + P+ - P)/2;    X+ = prox_a(P+ + D+)

    The first iteration sends nothing. Li, Shi and Yan, IEEE TSP 2019.
    """

    name: ClassVar[str] = "nids"

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 1 / constants.L_local, "1/L_local"

    async def start(self, agent: netsim.Agent) -> None:
        await super().start(agent)
        self.p = self.x

    async def iterate(self, agent: netsim.Agent) -> None:
        p = self.x - self.a * agent.gradient(self.x)
        if agent.iteration > 1:
            self.d = self.d + 0.5 * await agent.flow(x=self.c * self.x + (p - self.p))
        self.x, self.p = agent.prox(p + self.d, self.a), p


@dataclass
class P2D2(PrimalDual):
    """Proximal primal-dual diffusion, with a linear rate when all agents share the l1 term.

        D+ = D + (W - I)(c Z + X - X-)/2;    Z+ = X - a G(X) + D+;    X+ = prox_a(Z+)

    from Z = X- = 0. Alghunaim, Yuan and Sayed, NeurIPS 2019.
    """

    name: ClassVar[str] = "p2d2"

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 0.45 * (1 + constants.lambda_min) / constants.L_local, "0.45 (1 + lambda_min)/L_local"

    async def start(self, agent: netsim.Agent) -> None:
        await super().start(agent)
        self.sent = self.x

    async def iterate(self, agent: netsim.Agent) -> None:
        p = self.x - self.a * agent.gradient(self.x)
        self.d = self.d + 0.5 * await agent.flow(x=self.sent)
        z = p + self.d
        x = agent.prox(z, self.a)
        self.x, self.sent = x, self.c * z + (x - self.x)
