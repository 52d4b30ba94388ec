"""The workloads with no network at all: mixing is a matrix product."""

from collections.abc import Callable
from time import perf_counter

import numpy as np
from scipy import sparse

from job import Array, Job, LogisticGradient, Timed


def plain(job: Job) -> Timed:
    """The obvious loop: gradients agent by agent, on sparse shards. Its iterates are the reference."""
    if not job.rows_per_agent:
        return _average(job)
    return _diging(job, _one_by_one([job.gradient(agent) for agent in range(job.agents)]))


def dense(job: Job) -> Timed:
    """The same on dense shards."""
    shards = [job.shard(agent).toarray() for agent in range(job.agents)]
    return _diging(job, _one_by_one([LogisticGradient(shard, len(shard), job.l2) for shard in shards]))


def block_diagonal(job: Job) -> Timed:
    """The floor on one core: all gradients from one block-diagonal CSR matrix."""
    blocks = sparse.block_diag([job.shard(agent) for agent in range(job.agents)], format="csr")
    gradient = LogisticGradient(blocks, job.rows_per_agent, job.l2)
    return _diging(job, lambda x: gradient(x.ravel()).reshape(x.shape))


def agent_by_agent(job: Job) -> Timed:
    """The floor of any engine in which agents take turns: each mixes, then each takes its own gradient."""
    gradients = [job.gradient(agent) for agent in range(job.agents)]
    heard = [np.flatnonzero(row) for row in job.weights]
    weights = [row[links] for row, links in zip(job.weights, heard)]
    d = job.x0.shape[1]
    g = list(_one_by_one(gradients)(job.x0))
    sent = np.hstack([job.x0, g])
    started = perf_counter()
    for _ in range(job.iterations):
        mixes = [row.dot(sent.take(links, axis=0)) for row, links in zip(weights, heard)]
        for agent, (gradient, mixed) in enumerate(zip(gradients, mixes)):
            x = sent[agent, :d] = mixed[:d] - job.step * sent[agent, d:]
            previous, g[agent] = g[agent], gradient(x)
            sent[agent, d:] = mixed[d:] + (g[agent] - previous)
    return Timed(perf_counter() - started, sent[:, :d])


def _one_by_one(gradients: list[LogisticGradient]) -> Callable[[Array], Array]:
    return lambda x: np.array([gradient(row) for gradient, row in zip(gradients, x)])


def _diging(job: Job, gradients: Callable[[Array], Array]) -> Timed:
    x = job.x0
    s = g = gradients(x)
    started = perf_counter()
    for _ in range(job.iterations):
        x = job.weights @ x - job.step * s
        g, previous = gradients(x), g
        s = job.weights @ s + g - previous
    return Timed(perf_counter() - started, x)


def _average(job: Job) -> Timed:
    x, weights = job.x0, job.weights.astype(job.x0.dtype)
    started = perf_counter()
    for _ in range(job.iterations):
        x = weights @ x
    return Timed(perf_counter() - started, x)
