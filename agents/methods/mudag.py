"""Ye, Luo, Zhou and Zhang, "Multi-consensus decentralized accelerated gradient descent", JMLR 2023."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import netsim
from netsim_agents.mix_rounds import least_rounds, safe_range
from netsim_agents.mixers import Mixer, MixerName, default_mixer, mixer_for
from netsim_agents.parameters import Accelerated, require_positive


@dataclass
class MultiConsensus(Accelerated):
    """Accelerated gradient descent that mixes for several rounds an iteration."""

    needs_weights: ClassVar[Literal["psd"]] = "psd"

    mixer: MixerName | None = None
    """Default `fastmix`, or `gossip` under the stale barrier."""
    mix_rounds: int | Literal["auto"] = "auto"
    """K, the rounds in one call of the mixer."""
    shift: float | None = None
    """The share of its input that the mixer leaves unmixed. Chosen with K for `chebyshev`; otherwise 0."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        notes = super().configure(constants)
        self.mixer = self.mixer or default_mixer(constants)
        below, above = safe_range(constants)
        if self.shift is None:
            self.shift = (above - below) / 2 if self.mixer == "chebyshev" else 0.0
        if self.mix_rounds == "auto":
            self.mix_rounds = least_rounds(constants, self.mixer, below, above, self.shift)
            notes.append(f"mix_rounds = {self.mix_rounds}.")
        require_positive("mix_rounds", self.mix_rounds)
        return notes

    def advice(self, constants: netsim.Constants) -> str:
        return f"Raise method.mix_rounds from {self.mix_rounds}, or lower method.step from {self.a:.3g}."

    def _mixer(self, agent: netsim.Agent) -> Mixer:
        assert self.mixer and isinstance(self.mix_rounds, int) and self.shift is not None
        return mixer_for(agent.constants, self.mixer, self.mix_rounds, self.shift)


@dataclass
class Mudag(MultiConsensus):
    """Accelerated gradient descent with gradient tracking and K rounds of mixing an iteration.

        Z+ = Y - a G(Y);    X+ = Mix(X + Z+ - Z, K);    Y+ = X+ + b (X+ - X)

    from X = Y = Z = x0, with a = 1/L_global, b = (1 - q)/(1 + q) and q = sqrt(mu a). Only the sum of the
    f_i need be convex. Ye, Luo, Zhou and Zhang, JMLR 2023, Algorithm 1.
    """

    name: ClassVar[str] = "mudag"
    conserves: ClassVar[str] = "the tracked gradient"

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 1 / constants.L_global, "1/L_global"

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.y = self.z = agent.x0

    async def iterate(self, agent: netsim.Agent) -> None:
        z = self.y - self.a * agent.gradient(self.y)
        x = await self._mixer(agent).mix(agent, self.x + (z - self.z))
        self.x, self.y, self.z = x, x + self.momentum * (x - self.x), z

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.x - self.z


@dataclass
class ProxMudag(MultiConsensus):
    """Mudag for problems with l1: a proximal step, and two calls of the mixer an iteration.

        X+ = prox_a(Y - a S);    Y+ = Mix(X+ + b (X+ - X), K);    S+ = Mix(S + G(Y+) - G(Y), K)

    from X = Y = x0 and S = G(Y), with a = 1/(2 L_global) and b as in Mudag. Ye, Luo, Zhou and Zhang,
    JMLR 2023.
    """

    name: ClassVar[str] = "prox-mudag"
    proximal: ClassVar[bool] = True
    conserves: ClassVar[str] = "the tracked gradient"

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 0.5 / constants.L_global, "1/(2 L_global)"

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.y = agent.x0
        self.s = self.g = agent.gradient(self.y)

    async def iterate(self, agent: netsim.Agent) -> None:
        mixer = self._mixer(agent)
        x = agent.prox(self.y - self.a * self.s, self.a)
        y = await mixer.mix(agent, x + self.momentum * (x - self.x), "y")
        g = agent.gradient(y)
        s = await mixer.mix(agent, self.s + (g - self.g), "s")
        self.x, self.y, self.s, self.g = x, y, s, g

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.s - self.g
