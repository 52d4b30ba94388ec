"""Gradient tracking: S follows the mean of the agents' gradients."""

from dataclasses import dataclass
from typing import ClassVar

import netsim
from netsim_agents.parameters import Stepped


@dataclass
class Tracking(Stepped):
    """The state that both forms of gradient tracking keep."""

    conserves: ClassVar[str] = "the tracked gradient"

    def fixed_graph_step(self, constants: netsim.Constants) -> tuple[float, str]:
        """The default step while the graph does not change, and its formula."""
        raise NotImplementedError

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        fixed, absent = self.fixed_graph_step(constants), constants.absent
        if not absent:
            return fixed
        # Graphs that take turns can keep a slow swing going. On rings, twice this step is about the limit.
        step = (1 - constants.lambda2) * (1 - absent) / (absent * constants.L_local)
        return min(fixed, (step, f"(1 - lambda2)(1 - e)/(e L_local), with e = {absent:.2g} of links absent"))

    async def start(self, agent: netsim.Agent) -> None:
        self.x = agent.x0
        self.s = self.g = agent.gradient(self.x)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.s - self.g


@dataclass
class DIGing(Tracking):
    """Gradient tracking in one round an iteration, with two vectors a message.

        X+ = W X - a S;    S+ = W S + G(X+) - G(X)

    from S = G(X). Nedic, Olshevsky and Shi, SIAM J. Optim. 2017.
    """

    name: ClassVar[str] = "diging"

    def fixed_graph_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return (1 + constants.lambda_min) ** 2 / (4 * constants.L_local), "(1 + lambda_min)^2/(4 L_local)"

    async def iterate(self, agent: netsim.Agent) -> None:
        wx, ws = await agent.mix(x=self.x, s=self.s)
        self.x = wx - self.a * self.s
        g = agent.gradient(self.x)
        self.s, self.g = ws + (g - self.g), g


@dataclass
class ATCTracking(Tracking):
    """Gradient tracking that steps before it mixes: two rounds an iteration, and a longer step.

        X+ = W (X - a S);    S+ = W (S + G(X+) - G(X))

    from S = G(X). Xu, Zhu, Soh and Xie, CDC 2015.
    """

    name: ClassVar[str] = "atc-tracking"

    def fixed_graph_step(self, constants: netsim.Constants) -> tuple[float, str]:
        lowest = constants.lambda_min
        share = 0.5 if lowest >= 0 else min(0.5, (1 + lowest) ** 2 / (4 * lowest**2))
        return share / constants.L_local, f"{share:.3g}/L_local"

    async def iterate(self, agent: netsim.Agent) -> None:
        x = await agent.mix(x=self.x - self.a * self.s)
        g = agent.gradient(x)
        s = await agent.mix(s=self.s + (g - self.g))
        self.x, self.s, self.g = x, s, g
