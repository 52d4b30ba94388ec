"""What computing costs in network time."""

from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.network.laws import draw_durations, is_random
from netsim.network.timeline import Calendar, Timeline
from netsim.randomness import Stream, address
from netsim.setup import Setup


class ComputeClock:
    """For one agent, whose number is an int, or for an array of them."""

    def __init__(self, setup: Setup, agents: int | Array) -> None:
        self._cost, self._agents, self._seed = setup.compute, agents, setup.seed
        self._single = isinstance(agents, int)
        slowdown = setup.compute.slowdown[agents]
        self._slowdown = float(slowdown) if self._single else slowdown
        self._random = is_random(self._cost.law, self._cost.jitter)
        self._first = 0
        self._drawn: Any = []
        self.calendar = Calendar()
        self.steps = 0
        self.follow(setup.timeline)

    def follow(self, timeline: Timeline) -> None:
        self._slowdowns = [slowdown for slowdown in timeline.slowdowns if slowdown.agents[self._agents].any()]

    def duration(self, gradients: float, now: Any, iteration: int, least: int = 0) -> Any:
        """How long these gradients take, and at least `least` at the agent's own pace."""
        cost: Any = gradients * (self._draw() if self._random else self._cost.gradient)
        cost = (max(cost, least) if least else cost) * self._slowdown
        for slowdown in self._slowdowns:
            slowed = self.calendar.holds(slowdown.window, now, iteration)
            if not self._single:
                cost = cost * np.where(slowed & slowdown.agents, slowdown.factor, 1.0)
            elif slowed:
                cost *= slowdown.factor
        return round(cost) if self._single else np.rint(cost).astype(np.int64)

    def _draw(self) -> Any:
        if not 0 <= self.steps - self._first < len(self._drawn):
            steps = self.steps + np.arange(min(128, 1 + 2**14 // np.size(self._agents)))[:, None]
            keys = address(self._seed, Stream.COMPUTE, self._agents, steps)
            drawn = draw_durations(self._cost.law, self._cost.gradient, self._cost.jitter, keys)
            self._first, self._drawn = self.steps, drawn[:, 0].tolist() if self._single else drawn
        self.steps += 1
        return self._drawn[self.steps - 1 - self._first]
