"""Ye, Luo, Zhou and Zhang, "Multi-consensus decentralized accelerated gradient descent", JMLR 2023."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import netsim
from netsim_agents.mix_rounds import choose, judge
from netsim_agents.mixers import Mixer, MixerName, mixer_for, require_rounds, settle_mixer
from netsim_agents.parameters import Accelerated
from netsim_agents.stability import State, hardest_problem


@dataclass
class MultiConsensus(Accelerated):
    """Accelerated gradient descent that mixes for several rounds an iteration."""

    needs_weights: ClassVar[Literal["psd"]] = "psd"
    conserves: ClassVar[str] = "the tracked gradient"

    mixer: MixerName | None = None
    """Default `fastmix`, or `gossip` under the stale barrier."""
    mix_rounds: int | Literal["auto", "theory"] = "auto"
    """K, the rounds in one call of the mixer. `auto` is the least that is safe; `theory` is the paper's."""
    shift: float | None = None
    """The share of its input that the mixer leaves unmixed. Chosen with K for `chebyshev`; otherwise 0."""

    @staticmethod
    def on_quadratic(aH: netsim.Array, P: netsim.Array, b: float, state: State) -> State:
        """An iteration with gradients H y and the mixer P, from which `auto` works out what is stable."""
        raise NotImplementedError

    @staticmethod
    def proven_contraction(spread: float, condition: float) -> float:
        """What the paper's theorem asks of the mixer, from L_local/L_global and L_global/mu."""
        raise NotImplementedError

    def configure(self, constants: netsim.Constants) -> list[str]:
        self.mixer, notes = settle_mixer(self.mixer, constants)
        notes += super().configure(constants)
        assert self.mu is not None
        if self.shift is None and self.mixer != "chebyshev":
            self.shift = 0.0
        if self.shift and not -1 < self.shift < 1:
            raise netsim.ScenarioError(f"method.shift: {self.shift} must lie between -1 and 1. Leave it out.")
        if self.mix_rounds == "theory":
            self.mix_rounds = self._proven_rounds(constants, self.mu)
            notes.append(f"mix_rounds = {self.mix_rounds}, as the paper's theorem asks.")

        model = hardest_problem(self.on_quadratic, constants, self.a, self.mu)
        if self.mix_rounds == "auto":
            choice, reason = choose(model, constants, self.mixer, self.shift)
            notes.append(reason)
        else:
            require_rounds(self.mix_rounds)
            choice, warnings = judge(model, constants, self.mixer, self.mix_rounds, self.shift)
            notes += warnings
        self.mix_rounds, self.shift = choice.rounds, choice.shift
        return notes

    def _proven_rounds(self, constants: netsim.Constants, mu: float) -> int:
        rho = self.proven_contraction(constants.L_local / constants.L_global, constants.L_global / mu)
        if not rho > 0:
            raise netsim.ScenarioError(
                'method.mix_rounds: "theory" needs smoothness constants that this objective does not give. '
                'Use "auto" or a number.'
            )
        return math.ceil(
            (2 + math.sqrt(2)) * math.log(math.sqrt(14) / rho) / math.sqrt(1 - constants.lambda2)
        )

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
    f_i need be convex. Ye, Luo, Zhou and Zhang, JMLR 2023.
    """

    name: ClassVar[str] = "mudag"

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

    @staticmethod
    def on_quadratic(aH: netsim.Array, P: netsim.Array, b: float, state: State) -> State:
        x, y, correction = state
        z = y - aH @ y
        new = P @ (z + correction)
        return new, new + b * (new - x), new - z

    @staticmethod
    def proven_contraction(spread: float, condition: float) -> float:
        return 1 / (4**3 * 9 * 288 * spread**4 * condition**3)


@dataclass
class ProxMudag(MultiConsensus):
    """Mudag for problems with l1: a proximal step, and two calls of the mixer an iteration.

        X+ = prox_a(Y - a S);    Y+ = Mix(X+ + b (X+ - X), K);    S+ = Mix(S + G(Y+) - G(Y), K)

    from X = Y = x0 and S = G(Y), with a = 1/(2 L_global) and b as in Mudag. Ye, Luo, Zhou and Zhang,
    JMLR 2023.
    """

    name: ClassVar[str] = "prox-mudag"
    proximal: ClassVar[bool] = True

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

    @staticmethod
    def on_quadratic(aH: netsim.Array, P: netsim.Array, b: float, state: State) -> State:
        x, y, correction = state
        new = y - aH @ y - correction
        y = P @ (new + b * (new - x))
        return new, y, P @ (aH @ y + correction) - aH @ y

    @staticmethod
    def proven_contraction(spread: float, condition: float) -> float:
        return 1 / (5.5e8 * spread**6 * math.sqrt(condition) ** 3)
