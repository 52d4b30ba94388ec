"""A primal-dual method that is optimal in gradients and rounds, for the local condition number."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

import netsim
from netsim_agents.mix_rounds import rounds_to_shrink
from netsim_agents.mixers import Mixer, MixerName, mixer_for, require_rounds, settle_mixer
from netsim_agents.parameters import LocallyAccelerated


@dataclass
class OPAPC(LocallyAccelerated):
    """Accelerated alternating predictor-corrector, with Chebyshev mixing. Nothing needs tuning.

        Q = t X + (1 - t) F;    R = X - e (G(Q) - mu Q);    U = (R - e Y)/(1 + e mu)
        Y+ = Y + h (U - Mix(U, K));    X+ = (R - e Y+)/(1 + e mu);    F+ = Q + 2t/(2 - t) (X+ - X)

    If I - Mix has its nonzero eigenvalues in [m, M], then t = min(1, sqrt(mu a M/m)/2), e = a/(4t) and
    h = 1/(e M), where a = 1/L_local. Kovalev, Salim and Richtarik, NeurIPS 2020.
    """

    name: ClassVar[str] = "opapc"
    conserves: ClassVar[str] = "the sum of the dual variables"

    mixer: MixerName | None = None
    """Default `chebyshev`, or `gossip` under the stale barrier."""
    mix_rounds: int | Literal["auto"] = "auto"
    """K. `auto` is the square root of the condition number of I - W, rounded down."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        self.mixer, notes = settle_mixer(self.mixer, constants, "chebyshev")
        notes += super().configure(constants)
        if self.mix_rounds == "auto" and constants.staleness:
            self.mix_rounds = rounds_to_shrink(constants, self.mixer, 0.3)
            notes.append(f"mix_rounds = {self.mix_rounds}, so that late flows settle within an iteration.")
        elif self.mix_rounds == "auto":
            condition = (1 - constants.lambda_min) / (1 - constants.lambda2)
            self.mix_rounds = max(1, math.floor(math.sqrt(condition) / (1 - constants.absent)))
            notes.append(
                f"mix_rounds = {self.mix_rounds}, the root of the condition number of I - W"
                f"{', over the share of links in use' if constants.absent else ''}."
            )
        require_rounds(self.mix_rounds)
        return notes

    def _mixer(self, agent: netsim.Agent) -> Mixer:
        assert self.mixer and isinstance(self.mix_rounds, int)
        return mixer_for(agent.constants, self.mixer, self.mix_rounds)

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.f = agent.x0
        self.y = np.zeros_like(self.x)

    async def iterate(self, agent: netsim.Agent) -> None:
        assert self.mu is not None
        mixer = self._mixer(agent)
        lowest, highest = mixer.extremes
        t = min(1.0, self.q * math.sqrt((1 - lowest) / (1 - highest)) / 2)
        e = self.a / (4 * t)
        shrink = 1 / (1 + e * self.mu)

        q = t * self.x + (1 - t) * self.f
        r = self.x - e * (agent.gradient(q) - self.mu * q)
        u = shrink * (r - e * self.y)
        self.y = self.y + (u - await mixer.mix(agent, u)) / (e * (1 - lowest))
        x = shrink * (r - e * self.y)
        self.x, self.f = x, q + 2 * t / (2 - t) * (x - self.x)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.y
