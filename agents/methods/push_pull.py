"""Gradient tracking on directed graphs."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import netsim
from netsim_agents.methods.tracking import Tracking
from netsim_agents.unreliable import tracking_share


@dataclass
class PushPull(Tracking):
    """Gradient tracking over one-way links: agents pull iterates and push gradients.

        X+ = R (X - a S);    S+ = C S + G(X+) - G(X)

    from S = G(X). R has rows of 1/(1 + in-degree), and C columns of 1/(1 + out-degree). A missing message
    takes part of S with it for good; `asy-sonata` does not mind. Pu, Shi, Xu and Nedic, IEEE TAC 2021.
    """

    name: ClassVar[str] = "push-pull"
    needs_weights: ClassVar[Literal["uniform"]] = "uniform"
    # Reconciling needs a way back along each link, and equal weights at its ends.
    policies: ClassVar[tuple[str, ...]] = ("self", "last", "zero")

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        share = tracking_share(constants)
        return share / constants.L_local, f"{share:.3g}/L_local"

    async def iterate(self, agent: netsim.Agent) -> None:
        x, shares = await agent.mix(x=self.x - self.a * self.s, s=self.s / (1 + agent.out_degree))
        g = agent.gradient(x)
        # `mix` takes the mean of the shares, and C their sum.
        self.x, self.s, self.g = x, (1 + agent.in_degree) * shares + (g - self.g), g
