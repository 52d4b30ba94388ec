"""DIGing on tvopt's network and costs. tvopt's own tracking method has other iterates."""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from tvopt import costs, networks, sets

from job import Array, Job, LogisticGradient, Timed


class Logistic(costs.Cost):
    def __init__(self, gradient: LogisticGradient, dimension: int) -> None:
        super().__init__(sets.R(dimension))
        self.gradient = gradient


def run(job: Job) -> Timed:
    cost = costs.SeparableCost([Logistic(job.gradient(i), job.x0.shape[1]) for i in range(job.agents)])
    if job.loss:
        network = networks.LossyNetwork(job.adjacency, job.loss, job.weights)
    else:
        network = networks.Network(job.adjacency, job.weights)

    def mix(x: Array, s: Array) -> list[Array]:
        if job.packed:
            return np.split(network.consensus(np.concatenate([x, s])), 2)
        return [network.consensus(x), network.consensus(s)]

    x = job.x0.T  # tvopt keeps agents on the last axis
    s = g = cost.gradient(x)
    started = perf_counter()
    for _ in range(job.iterations):
        wx, ws = mix(x, s)
        x = wx - job.step * s
        g, previous = cost.gradient(x), g
        s = ws + g - previous
    return Timed(perf_counter() - started, x.T)


if __name__ == "__main__":
    run(Job.load(Path(sys.argv[1]))).save(sys.argv[2])
