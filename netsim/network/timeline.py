"""The faults of a run as plain data, which every host holds a copy of."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.units import NEVER


@dataclass
class Window:
    """Holds for iterations in (after, through], at times in [start, end).

    With `lasts`, it ends for each agent that long after the agent first finds itself inside.
    """

    number: int
    start: int = 0
    end: int = NEVER
    after: int = -1
    through: int = NEVER
    lasts: int | None = None

    @property
    def endless(self) -> bool:
        return self.end >= NEVER and self.through >= NEVER and self.lasts is None


class Calendar:
    """Reads windows for one agent, or for an array of them, remembering when each entered."""

    def __init__(self) -> None:
        self.ends: dict[int, Any] = {}

    def end(self, window: Window, now: Any) -> Any:
        if window.lasts is None:
            return window.end
        if window.number not in self.ends:
            self.ends[window.number] = now + window.lasts
        return self.ends[window.number]

    def holds(self, window: Window, now: Any, iteration: int) -> Any:
        if not window.after < iteration <= window.through:
            return False
        return (window.start <= now) & (now < self.end(window, now))


@dataclass
class Outage:
    """Links that destroy their messages, or park them."""

    window: Window
    links: Array  # a mask
    #: The action that made it: "partition", "down", "hold", or "network" for a loss of 100%.
    cause: str
    #: No heal will come, so both ends may give the link up.
    final: bool = False

    @property
    def parks(self) -> bool:
        return self.cause == "hold"


@dataclass
class Change:
    """New conditions on some links."""

    window: Window
    links: Array  # a mask
    values: dict[str, float]


@dataclass
class Downtime:
    """An agent that is crashed, has left, or has yet to join."""

    window: Window
    agent: int
    loses_state: bool = False
    leaves: bool = False


@dataclass
class Slowdown:
    window: Window
    agents: Array  # a mask
    factor: float


@dataclass
class Rewiring:
    """A graph that changes from round to round: masks over the links in turn, or a random share."""

    window: Window
    graphs: Array | None
    share: float


@dataclass
class Timeline:
    outages: list[Outage] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    downtimes: list[Downtime] = field(default_factory=list)
    slowdowns: list[Slowdown] = field(default_factory=list)
    rewirings: list[Rewiring] = field(default_factory=list)
    #: For each agent, the last iteration that it has no links in: -1 unless it joins late.
    joins: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    #: The Mahimahi traces that links' `trace` condition indexes.
    traces: list[Array] = field(default_factory=list)

    @property
    def windows(self) -> list[Window]:
        every: Any = self.outages, self.downtimes, self.changes, self.slowdowns, self.rewirings
        return [fault.window for faults in every for fault in faults]
