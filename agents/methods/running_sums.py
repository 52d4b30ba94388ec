"""Methods that push mass along the links, and lose none of it with a message.

An agent sends the total of all the shares it has ever given a neighbour. Whichever message next arrives
makes up for those that did not. An agent that restarts with nothing sends a total of 0 again, so its
neighbours hand back what it gave them, and it takes all their totals afresh: that loses nothing either.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

import netsim
from netsim_agents.parameters import Stepped, own_value, require_averaging
from netsim_agents.unreliable import NEEDS_EVERYONE, news, nothing_heard, tracking_share

#: A weight below this share of the total given is mostly the totals' rounding error.
_LEAST_WEIGHT = 1e-9


class RunningSums(netsim.Method):
    """Keeps `mass`, the total `given` to each out-neighbour, and the total `taken` from each in-neighbour."""

    rowwise: ClassVar[bool] = False
    uses_rounds: ClassVar[bool] = False
    needs_weights: ClassVar[Literal["uniform"]] = "uniform"

    def memory(self, constants: netsim.Constants) -> int:
        return math.ceil((8 + 2 * constants.mean_degree) * constants.dimension)

    def hold(self, agent: netsim.Agent, mass: netsim.Array) -> None:
        # Shares are differences of ever larger totals, which float32 would soon round away.
        self.mass = mass.astype(np.float64)
        self.given = np.zeros(mass.shape)
        self.taken = np.zeros((len(agent.in_neighbors), mass.shape[1]))
        self.heard = nothing_heard(agent)

    def take(self, sender: int, total: netsim.Array) -> None:
        taken = self.taken[sender : sender + 1]
        self.mass += total - taken
        taken[:] = total

    def give(self, agent: netsim.Agent) -> None:
        """Split the mass evenly between the agent and its out-neighbours."""
        degree = float(len(agent.out_neighbors))
        given = self.mass / (1 + degree) + self.given
        # Exactly what the total gained leaves, so that rounding makes no mass.
        self.mass -= degree * (given - self.given)
        self.given = given

    def own_mass(self, agent: netsim.Agent) -> netsim.Array:
        """What the agent itself put in. Over all agents: the mass held plus the mass under way."""
        return np.asarray(self.mass + len(agent.out_neighbors) * self.given - self.taken.sum(axis=0))


@dataclass
class PushSum(RunningSums):
    """Averaging without rounds, over links that may be one-way and lossy.

        u = (own value, 1);    u+ = C u;    x = u's first d entries over its last

    C has columns of 1/(1 + out-degree), and shares travel as running sums. Hadjicostis, Vaidya and
    Dominguez-Garcia, IEEE TAC 2016.
    """

    name: ClassVar[str] = "push-sum"
    conserves: ClassVar[str] = "the mass held and under way"

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_averaging(self.name, constants, instead="asy-sonata")
        return []

    def advice(self, constants: netsim.Constants) -> str:
        return NEEDS_EVERYONE

    async def start(self, agent: netsim.Agent) -> None:
        self.x = own_value(agent)
        self.value = np.append(self.x, [[1.0]], axis=1)
        self.hold(agent, self.value)

    async def iterate(self, agent: netsim.Agent) -> None:
        arrived = news(agent, self.heard)
        for sender, values in arrived.items():
            self.take(sender, values["given"])
        if (weight := self.mass[0, -1]) > _LEAST_WEIGHT * (1 + abs(self.given[0, -1])):
            self.x = self.mass[:, :-1] / weight
        # An agent that hears nothing keeps its mass, or its weight would shrink to nothing.
        if arrived:
            self.give(agent)
        agent.send(given=self.given)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return np.asarray(self.own_mass(agent) - self.value)


@dataclass
class AsySonata(RunningSums, Stepped):
    """Gradient tracking without rounds: exact under loss, delay, one-way links and unequal speeds.

        v = x - a z;    x+ = the mean of v and of each in-neighbour's last v
        z+ = (z + the shares that arrived + g(x+) - g(x))/(1 + out-degree)

    from z = g(x). Each out-neighbour is sent v, and a share z+ as a running sum. Tian, Sun and Scutari,
    IEEE TAC 2020.
    """

    name: ClassVar[str] = "asy-sonata"
    conserves: ClassVar[str] = "the tracked gradient"

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        # z is what is left after a split, so agents with more neighbours can afford a longer step.
        share = min(1.0, tracking_share(constants) * (1 + constants.mean_degree) / 2)
        return share / constants.L_local, f"{share:.3g}/L_local"

    def advice(self, constants: netsim.Constants) -> str:
        return (
            f"{NEEDS_EVERYONE} Otherwise lower method.step from {self.a:.3g}, or raise compute.tick to the "
            "links' delay: values many iterations old narrow the stable range."
        )

    async def start(self, agent: netsim.Agent) -> None:
        self.x = self.v = agent.x0
        self.g = agent.gradient(self.x)
        self.hold(agent, self.g)
        self.theirs = np.repeat(self.x, len(agent.in_neighbors), axis=0)

    async def iterate(self, agent: netsim.Agent) -> None:
        # The last iteration's result leaves now, once its gradient has taken its time.
        agent.send(v=self.v, given=self.given)
        self.v = self.x - (self.a * self.mass).astype(self.x.dtype, copy=False)
        for sender, values in news(agent, self.heard).items():
            self.theirs[sender] = values["v"]
            self.take(sender, values["given"])
        self.x = (self.theirs.sum(axis=0, keepdims=True) + self.v) / (1.0 + len(self.theirs))
        g = agent.gradient(self.x)
        self.mass += g
        self.mass -= self.g
        self.g = g
        self.give(agent)

    def conserved(self, agent: netsim.Agent) -> netsim.Array:
        return self.own_mass(agent) - self.g
