"""One MPI rank of DISROPT's own GradientTracking, which is DIGing, or of its Consensus."""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from disropt.agents import Agent
from disropt.algorithms import Consensus, GradientTracking
from disropt.functions import AbstractFunction
from disropt.problems import Problem
from mpi4py import MPI

from job import Array, Job, LogisticGradient, Timed


class Logistic(AbstractFunction):
    """DISROPT asks again for the last iterate's gradient. Remembering it leaves one an iteration."""

    def __init__(self, gradient: LogisticGradient, dimension: int) -> None:
        self.input_shape, self.output_shape, self.differentiable = (dimension, 1), (1, 1), True
        super().__init__()
        self._gradient = gradient
        self._recent: list[tuple[Array, Array]] = []

    def subgradient(self, x: Array) -> Array:
        for known, gradient in self._recent:
            if known is x:
                return gradient
        gradient = self._gradient(x)
        self._recent = [*self._recent[-1:], (x, gradient)]
        return gradient


def run(job: Job) -> Timed:
    world = MPI.COMM_WORLD
    neighbors = np.flatnonzero(job.adjacency[world.rank]).tolist()
    agent = Agent(neighbors, neighbors, in_weights=job.weights[world.rank].tolist(), auto_local=False)
    x0 = job.x0[world.rank]
    if job.rows_per_agent:
        agent.set_problem(Problem(Logistic(job.gradient(world.rank), len(x0))))
        method, options = GradientTracking(agent, x0), {"stepsize": job.step}
    else:
        method, options = Consensus(agent, x0), {}
    world.Barrier()
    started = perf_counter()
    method.run(job.iterations, **options)
    world.Barrier()
    return Timed(perf_counter() - started, np.array(world.allgather(method.get_result())))


if __name__ == "__main__":
    timed = run(Job.load(Path(sys.argv[1])))
    if MPI.COMM_WORLD.rank == 0:
        timed.save(sys.argv[2])
