"""DIGing as a decent-bench algorithm. Its own tracking methods have other iterates."""

import sys
from pathlib import Path
from time import perf_counter
from typing import Any, NoReturn

import networkx as nx
import numpy as np
from decent_array import Array
from decent_array import interoperability as iop
from decent_bench.agents import Agent
from decent_bench.algorithms.p2p import P2PAlgorithm
from decent_bench.costs import Cost
from decent_bench.networks import P2PNetwork
from decent_bench.schemes import UniformDropRate

from job import Job, LogisticGradient, Timed


class Logistic(Cost):
    def __init__(self, gradient: LogisticGradient, dimension: int) -> None:
        self._gradient, self._dimension = gradient, dimension

    @property
    def shape(self) -> tuple[int]:
        return (self._dimension,)

    def gradient(self, x: Array, **_: Any) -> Array:
        return Array(self._gradient(x.value))

    def _unused(self, *_: Any) -> NoReturn:
        raise NotImplementedError("DIGing needs only the gradient")

    function = hessian = proximal = _unused
    m_smooth = m_cvx = property(_unused)


class Diging(P2PAlgorithm):
    name = "DIGing"

    def __init__(self, job: Job) -> None:
        self.job = job

    def initialize(self, network: P2PNetwork) -> None:
        for agent, x0 in zip(network.agents(), map(Array, self.job.x0)):
            g = agent.cost.gradient(x0)
            agent.initialize(x=x0, aux_vars={"s": g, "g": g})
        self.weights = network.weights
        self.started = perf_counter()

    def step(self, network: P2PNetwork, iteration: int) -> None:
        agents = network.active_agents()
        x, s = [agent.x for agent in agents], [agent.aux_vars["s"] for agent in agents]
        if self.job.packed:
            pairs = self.mix(network, [iop.stack([*pair]) for pair in zip(x, s)], "both")
            mixed = [(pair[0], pair[1]) for pair in pairs]
        else:
            mixed = list(zip(self.mix(network, x, "x"), self.mix(network, s, "s")))
        for agent, (wx, ws) in zip(agents, mixed):
            state = agent.aux_vars
            agent.x = wx - self.job.step * state["s"]
            g = agent.cost.gradient(agent.x)
            state.update(s=ws + g - state["g"], g=g)

    def mix(self, network: P2PNetwork, values: list[Array], channel: str) -> list[Array]:
        for agent, value in zip(network.active_agents(), values):
            network.broadcast(agent, value, channel=channel)
        return [
            sum(
                (self.weights[agent, sender] * sent for sender, sent in agent.messages(channel).items()),
                start=self.weights[agent, agent] * value,
            )
            for agent, value in zip(network.active_agents(), values)
        ]


def run(job: Job) -> Timed:
    iop.set_backend("numpy")
    agents = [
        Agent(Logistic(job.gradient(i), job.x0.shape[1]), state_snapshot_period=job.iterations)
        for i in range(job.agents)
    ]
    drops = UniformDropRate(job.loss) if job.loss else None
    network = P2PNetwork(nx.from_numpy_array(job.adjacency), agents, message_drop=drops)
    network.weights = Array(job.weights)
    method = Diging(job)
    method.run(network, job.iterations)
    return Timed(perf_counter() - method.started, np.array([agent.x.value for agent in agents]))


if __name__ == "__main__":
    run(Job.load(Path(sys.argv[1]))).save(sys.argv[2])
