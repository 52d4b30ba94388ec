"""Decentralized gradient descent."""

from dataclasses import dataclass
from typing import ClassVar

import netsim
from netsim_agents.parameters import Stepped


@dataclass
class DGD(Stepped):
    """Mix, then step along the local gradient. A constant step stops short of the optimum.

        X+ = W X - a G(X)

    Nedic and Ozdaglar, IEEE TAC 2009.
    """

    name: ClassVar[str] = "dgd"
    exact: ClassVar[bool] = False

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return (1 + constants.lambda_min) / (2 * constants.L_local), "(1 + lambda_min)/(2 L_local)"

    async def iterate(self, agent: netsim.Agent) -> None:
        descent = self.a * agent.gradient(self.x)
        self.x = await agent.mix(x=self.x) - descent
