"""ADMM that needs no rounds."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import netsim
from netsim_agents.blocks import fade
from netsim_agents.parameters import derive, require_positive
from netsim_agents.unreliable import NEEDS_EVERYONE, news, nothing_heard


@dataclass
class RelaxedADMM(netsim.Method):
    """ADMM without rounds, on an undirected graph: exact under loss and unequal speeds.

        x = argmin f(x) + l1 |x|_1 - <sum_j z_j, x> + (rho degree/2) |x|^2;    send j  q = 2 rho x - z_j
        on hearing q from j:    z_j+ = (1 - alpha) z_j + alpha q

    from z_j = rho x0. Proximal gradient steps from the last x stand in for the argmin, and are counted.
    Bastianello, Carli, Schenato and Todescato, IEEE TAC 2021.
    """

    name: ClassVar[str] = "relaxed-admm"
    uses_rounds: ClassVar[bool] = False
    proximal: ClassVar[bool] = True

    penalty: float | None = None
    """rho. Left out, it is derived from the problem and the mean degree."""
    relaxation: float = 0.5
    """alpha, between 0 and 1. At 0.5 this is classical ADMM."""
    inner_steps: int = 5
    """Gradient steps for each argmin."""
    smoothness: float | None = None
    """L, for the inner step 1/(L + rho degree). Left out, it is L_local."""

    def configure(self, constants: netsim.Constants) -> list[str]:
        if not 0 < self.relaxation < 1:
            raise netsim.ScenarioError(f"method.relaxation: {self.relaxation} must be above 0 and below 1.")
        if not 1 <= self.inner_steps <= 100_000:
            raise netsim.ScenarioError(f"method.inner_steps: {self.inner_steps} must be from 1 to 100,000.")
        notes = []
        if self.smoothness is None:
            self.smoothness = constants.L_local
            notes.append(derive("smoothness", self.smoothness, "L_local"))
        require_positive("smoothness", self.smoothness)
        if self.penalty is None:
            # With a lower penalty, a few steps come nowhere near the argmin.
            convexity = np.fmax(constants.mu_global, self.smoothness / 100)
            self.penalty = math.sqrt(convexity * self.smoothness) / max(1.0, constants.mean_degree)
            notes.append(derive("penalty", self.penalty, "sqrt(max(mu_global, L/100) L)/mean degree"))
        require_positive("penalty", self.penalty)
        if constants.mu_local < -1e-12 * self.smoothness:
            notes.append(
                "Warning: relaxed-admm is known to converge only when every agent's objective is convex, "
                "and here one is not. asy-sonata needs that of their sum alone."
            )
        return notes

    def memory(self, constants: netsim.Constants) -> int:
        return math.ceil((6 + 2 * constants.mean_degree) * constants.dimension)

    def advice(self, constants: netsim.Constants) -> str:
        return f"{NEEDS_EVERYONE} Otherwise raise method.penalty from {self.penalty:.3g}, or inner_steps."

    async def start(self, agent: netsim.Agent) -> None:
        assert self.penalty
        self.x = agent.x0
        self.z = np.repeat(self.penalty * self.x, len(agent.in_neighbors), axis=0)
        self.heard = nothing_heard(agent)

    async def iterate(self, agent: netsim.Agent) -> None:
        assert self.penalty and self.smoothness
        # The last iteration's result leaves now, once its gradients have taken their time.
        agent.send(q=2 * self.penalty * self.x - self.z)
        for sender, values in news(agent, self.heard).items():
            fade(self.z[sender], 1 - self.relaxation, values["q"][0])
        pull, L = self.z.sum(axis=0, keepdims=True), self.smoothness
        step = 1 / (L + self.penalty * len(self.z))
        for _ in range(self.inner_steps):
            # x - step (G(x) + rho degree x - pull), since 1 - step rho degree = step L.
            self.x = agent.prox(step * (L * self.x - agent.gradient(self.x) + pull), step)
