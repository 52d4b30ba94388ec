"""SGD with compressed messages."""

import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Literal

import numpy as np

import netsim
from netsim_agents.compressors import Compressor, Quantize, RandomK, TopK
from netsim_agents.parameters import derive, require_share
from netsim_agents.stochastic import Stochastic


@dataclass
class ChocoSGD(Stochastic):
    """SGD that gossips compressed differences, which are counted at their true size.

        P = X - a g(X);    D = Q(P - H);    H+ = H + D;    F+ = F + (W - I) D;    X+ = P + gamma F+

    from H = F = 0. H is what the neighbours know of X, and F is (W - I) H only while every message
    arrives. Koloskova, Stich and Jaggi, ICML 2019.
    """

    name: ClassVar[str] = "choco-sgd"
    policies: ClassVar[tuple[str, ...]] = ()
    conserves: ClassVar[str] = "the sum of the pulls towards the neighbours"

    compressor: Literal["top-k", "random-k", "quantize"] = "top-k"
    """Q: the largest entries, entries at random, or every entry in few bits."""
    k: int | None = None
    """The entries that `top-k` and `random-k` keep. Default: a tenth, rounded up."""
    bits: int | None = None
    """The bits an entry of `quantize`, from 2 to 16. Default 4."""
    consensus_step: float | None = None
    """gamma, at most 1. Left out, it is derived from how much Q keeps."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        self._configure_compressor(constants.dimension)
        notes = []
        if self.consensus_step is None:
            self.consensus_step = self.q.quality(constants.dimension) / (1 - min(constants.lambda_min, 0))
            rule = "the share that compression keeps, over 1 - min(lambda_min, 0)"
            notes.append(derive("consensus_step", self.consensus_step, rule))
        require_share("consensus_step", self.consensus_step, but=0)
        return notes + super().configure(constants)

    def _configure_compressor(self, dimension: int) -> None:
        used, unused = ("bits", "k") if self.compressor == "quantize" else ("k", "bits")
        if getattr(self, unused) is not None:
            raise netsim.ScenarioError(
                f"method.{unused}: the compressor {self.compressor!r} takes method.{used}. "
                "Give that, or change method.compressor."
            )
        default, least, most = (4, 2, 16) if used == "bits" else (math.ceil(dimension / 10), 1, dimension)
        if getattr(self, used) is None:
            setattr(self, used, default)
        if not least <= getattr(self, used) <= most:
            raise netsim.ScenarioError(
                f"method.{used}: {getattr(self, used)} must be from {least} to {most}."
            )

    @property
    def q(self) -> Compressor:
        """The compressor, once configured."""
        return _compressor(self.compressor, self.k or self.bits)

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        assert self.consensus_step
        return self.consensus_step / (10 * constants.L_local), "consensus_step/(10 L_local)"

    def advice(self, constants: netsim.Constants) -> str:
        gamma = self.consensus_step
        return (
            f"{super().advice(constants)} Or halve method.consensus_step from {gamma:.3g}, or compress less."
        )

    async def start(self, agent: netsim.Agent) -> None:
        self.x = agent.x0
        self.known, self.pull = np.zeros_like(self.x), np.zeros_like(self.x)

    async def iterate(self, agent: netsim.Agent) -> None:
        assert self.consensus_step
        p = self.x - self.step_at(agent.iteration) * agent.gradient(self.x, agent.sample(self.batch))
        q = self.q
        d = q(agent, p - self.known)
        self.known += d
        self.pull += await agent.flow(q.size(d.shape[1], d.itemsize), d=d)
        self.x = self.consensus_step * self.pull + p

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.pull.copy()


@cache
def _compressor(name: str, setting: int) -> Compressor:
    return Quantize(setting) if name == "quantize" else (TopK if name == "top-k" else RandomK)(setting)
