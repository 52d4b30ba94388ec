"""The coordinator's side of global barriers and all-reduces."""

from collections.abc import Callable

import numpy as np

from netsim.engines.reports import Standing

Release = Callable[[list[int], int, bytes | None], None]


class Barrier:
    """A barrier waits for all live agents. An all-reduce also waits for those that will come back."""

    def __init__(self, agents: int, latency: int, release: Release) -> None:
        self._latency, self._release = latency, release
        self._reached = [-1] * agents
        self._standing = [Standing.UP] * agents
        self._waiting: dict[int, dict[int, bytes | None]] = {}
        self._latest = 0
        self._released = -1
        #: Every agent before this one is known not to hold up the earliest gathering.
        self._cleared = 0

    def arrive(self, agent: int, key: int, time: int, value: bytes | None) -> None:
        if key <= self._released:
            self._release([agent], time, value)
        else:
            if key not in self._waiting:
                self._waiting[key], self._cleared = {}, 0
            self._waiting[key][agent] = value
        self.passed(agent, key, time)

    def passed(self, agent: int, key: int, time: int) -> None:
        self._reached[agent] = key
        self._review(time)

    def standing(self, agent: int, standing: Standing, time: int) -> None:
        self._standing[agent], self._cleared = standing, 0
        self._review(time)

    def _review(self, time: int) -> None:
        self._latest = max(self._latest, time)
        while self._waiting:
            key = min(self._waiting)
            values = self._waiting[key]
            reduces = next(iter(values.values())) is not None
            excused = Standing.GONE if reduces else Standing.FROZEN
            while self._reached[self._cleared] >= key or self._standing[self._cleared] >= excused:
                self._cleared += 1
                if self._cleared == len(self._reached):
                    break
            else:
                return
            del self._waiting[key]
            agents, mean = sorted(values), None
            if reduces:
                rows = np.frombuffer(b"".join(values[agent] or b"" for agent in agents)).reshape(
                    len(agents), -1
                )
                mean = rows.mean(axis=0).tobytes()
            self._released, self._cleared = key, 0
            self._release(agents, self._latest + self._latency, mean)
