"""An accelerated penalty method whose consensus runs longer with each iteration."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import netsim
from netsim_agents.mix_rounds import fewest_rounds, rounds_to_shrink
from netsim_agents.mixers import MOST_ROUNDS, MixerName, mixer_for, settle_mixer
from netsim_agents.parameters import LocallyAccelerated, require_positive
from netsim_agents.stability import Span


@dataclass
class APMC(LocallyAccelerated):
    """Accelerated gradient descent on a growing penalty for disagreement. Total rounds grow quadratically.

        Y = X + b (X - X-);    Z = Y - a G(Y);    X+ = (v Z + penalty Mix(Z, K))/(v + penalty)

    In iteration k = 0, 1, ..., v = (1 - q)^(k+1)/a and K = ceil(growth k q/sqrt(1 - lambda2)) or
    `least_rounds`, with q = sqrt(mu a). Li, Fang, Yin and Lin, IEEE TSP 2020, the strongly convex case.
    """

    name: ClassVar[str] = "apm-c"
    needs_weights: ClassVar[Literal["psd"]] = "psd"

    mixer: MixerName | None = None
    """Default `fastmix`, or `gossip` under the stale barrier."""
    penalty: float = 100.0
    """The weight of disagreement at the start."""
    growth: float | None = None
    """How fast K grows. Default 1/3, and more by as much as the mixer, loss or staleness slow mixing."""
    least_rounds: int | None = None
    """K at the start. Default: the least with which the momentum is stable."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_positive("penalty", self.penalty)
        self.mixer, notes = settle_mixer(self.mixer, constants)
        if self.growth is None:
            perfect = replace(constants, missing=0.0, absent=0.0, staleness=0)
            ideal = rounds_to_shrink(perfect, "fastmix", 1e-6)
            self.growth = rounds_to_shrink(constants, self.mixer, 1e-6) / ideal / 3
        require_positive("growth", self.growth)
        notes += super().configure(constants)
        if self.least_rounds is None:
            # A mixer that turns a disagreement over by more than this makes the momentum swing ever wider.
            stable = Span(-1 / (1 + 2 * self.momentum), 1.0)
            self.least_rounds = fewest_rounds(constants, self.mixer, stable, 0.0).rounds
        require_positive("least_rounds", self.least_rounds)
        return notes

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.y = agent.x0

    async def iterate(self, agent: netsim.Agent) -> None:
        assert self.mixer and self.growth and self.least_rounds
        k = agent.iteration - 1
        scheduled = math.ceil(self.growth * k * self.q / math.sqrt(1 - agent.lambda2))
        rounds = min(max(self.least_rounds, scheduled), MOST_ROUNDS)
        z = self.y - self.a * agent.gradient(self.y)
        mixed = await mixer_for(agent.constants, self.mixer, rounds).mix(agent, z)
        v = (1 - self.q) ** (k + 1) / self.a
        x = mixed + v / (v + self.penalty) * (z - mixed)
        self.x, self.y = x, x + self.momentum * (x - self.x)
