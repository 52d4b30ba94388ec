"""Puts agents' snapshots together into measurement points, however far some agents ran ahead."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.engines.reports import Snapshot, Standing
from netsim.network.tally import Tally
from netsim.setup import Setup
from netsim.units import NEVER


@dataclass
class Point:
    """The whole network at one measurement."""

    iteration: int
    clock: int
    x: Array
    #: Each agent's part of the conserved sum. None if there is none, or while an agent is down.
    conserved: Array | None
    tally: Tally
    rounds: int
    gradients: float
    computing: Array
    #: Agents that have left, or crashed for good.
    gone: tuple[int, ...] = ()


class Assembler:
    def __init__(self, setup: Setup, dtype: np.dtype[Any], first: int = 0) -> None:
        self._setup, self._dtype = setup, dtype
        self._queues: list[deque[Snapshot]] = [deque() for _ in range(setup.agents)]
        #: What an agent with nothing queued contributes, if the point cannot wait for it.
        self._last: list[Any] = [None] * setup.agents
        self._away: dict[int, Standing] = {}
        self._lacking = set(range(setup.agents))
        self._point = first
        # Barriers keep agents close to each other. Slots do not, nor does a graph that may fall apart.
        may_split = setup.timeline.rewirings or any(downtime.leaves for downtime in setup.timeline.downtimes)
        self._longest_lead = (
            64 if setup.deadline else 64 + setup.agents * (1 + setup.staleness) if may_split else NEVER
        )
        self._clock = 0
        self._overrun = self._finished = False

    @property
    def all_gone(self) -> bool:
        return len(self._away) == self._setup.agents and min(self._away.values()) >= Standing.GONE

    def add(self, snapshot: Snapshot) -> None:
        agent = snapshot.agent
        if snapshot.point < self._point:
            self._last[agent] = snapshot
            return
        self._queues[agent].append(snapshot)
        self._lacking.discard(agent)
        self._overrun |= len(self._queues[agent]) > self._longest_lead

    def standing(self, agent: int, standing: Standing, snapshot: Snapshot | None) -> None:
        if snapshot:
            self._away[agent], self._last[agent] = standing, snapshot
            self._lacking.discard(agent)
        elif self._away.pop(agent, None) and not self._queues[agent]:
            self._lacking.add(agent)

    def ready(self) -> Iterator[Point]:
        setup = self._setup
        while (not self._lacking or (self._overrun and all(self._last))) and not self._finished:
            if not any(self._queues):
                return
            yield self._assemble()
            self._finished = setup.uses_rounds and self._point >= setup.iterations
            self._point = (
                min(self._point + setup.measure_every, setup.iterations)
                if setup.uses_rounds
                else self._point + 1
            )
            for agent, queue in enumerate(self._queues):
                while queue and queue[0].point < self._point:
                    passed = queue.popleft()
                    if agent not in self._away:
                        self._last[agent] = passed
            self._lacking = {k for k, queue in enumerate(self._queues) if not queue and k not in self._away}
            self._overrun = self._overrun and max(map(len, self._queues)) > self._longest_lead

    def _assemble(self) -> Point:
        snapshots = [queue[0] if queue else last for queue, last in zip(self._queues, self._last)]
        _, _, iterations, clocks, xs, conserved, counters, rounds, gradients, computing = zip(*snapshots)
        present = [agent for agent, queue in enumerate(self._queues) if queue]
        gone = tuple(
            k
            for k, standing in sorted(self._away.items())
            if standing >= Standing.GONE and not self._queues[k]
        )
        parts = None
        if len(present) + len(gone) == len(xs) and all(conserved[agent] for agent in present):
            parts = np.frombuffer(b"".join([conserved[agent] for agent in present])).reshape(len(present), -1)
        self._clock = max(self._clock, *(clocks[agent] for agent in present))
        return Point(
            self._point if self._setup.uses_rounds else sum(iterations[k] for k in present) // len(present),
            self._clock,
            np.frombuffer(b"".join(xs), self._dtype).reshape(len(xs), -1),
            parts,
            Tally(*map(sum, zip(*counters))),
            max(rounds),
            math.fsum(gradients) / len(gradients),
            np.array(computing),
            gone,
        )
