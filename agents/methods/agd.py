"""The centralized yardstick."""

from dataclasses import dataclass
from typing import ClassVar

import netsim
from netsim_agents.parameters import Accelerated


@dataclass
class AGD(Accelerated):
    """Nesterov's accelerated gradient descent, centralized: one all-reduce an iteration.

        x+ = prox_a(mean(y - a G(y)));    y+ = x+ + b (x+ - x)

    with a = 1/L_global, b = (1 - q)/(1 + q) and q = sqrt(mu a). Nesterov, Introductory Lectures, 2004.
    """

    name: ClassVar[str] = "agd"
    proximal: ClassVar[bool] = True

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 1 / constants.L_global, "1/L_global"

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.y = agent.x0

    async def iterate(self, agent: netsim.Agent) -> None:
        # Averaging the stepped point, not the gradient, also brings back an agent that lost its state.
        x = agent.prox(await agent.allreduce(self.y - self.a * agent.gradient(self.y)), self.a)
        self.x, self.y = x, x + self.momentum * (x - self.x)
