"""Accelerated gradient tracking with one round an iteration."""

from dataclasses import dataclass
from typing import ClassVar

import netsim
from netsim_agents.parameters import Accelerated


@dataclass
class AccDNGD(Accelerated):
    """Nesterov's method with gradient tracking: one round and three vectors an iteration.

        X+ = W Y - a S;                 V+ = (1 - q) W V + q W Y - (a/q) S
        Y+ = (X+ + q V+)/(1 + q);       S+ = W S + G(Y+) - G(Y)

    with q = sqrt(mu a). Qu and Li, IEEE TAC 2020, the strongly convex case.
    """

    name: ClassVar[str] = "acc-dngd"
    conserves: ClassVar[str] = "the tracked gradient"

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        share = min((1 + constants.lambda_min) ** 3 / 8, (1 - constants.lambda2) / 2)
        rule = "min((1 + lambda_min)^3/8, (1 - lambda2)/2)/L_local"
        if constants.absent:
            rule += ", times the square of the share of links in use"
        return share * (1 - constants.absent) ** 2 / constants.L_local, rule

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.v = self.y = agent.x0
        self.s = self.g = agent.gradient(self.y)

    async def iterate(self, agent: netsim.Agent) -> None:
        a, q = self.a, self.q
        wy, wv, ws = await agent.mix(y=self.y, v=self.v, s=self.s)
        self.x = wy - a * self.s
        self.v = (1 - q) * wv + q * wy - (a / q) * self.s
        self.y = (self.x + q * self.v) / (1 + q)
        g = agent.gradient(self.y)
        self.s, self.g = ws + (g - self.g), g

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.s - self.g
