"""What hosts tell the coordinator, and what they tell each other out of band."""

from enum import IntEnum
from typing import NamedTuple


class Standing(IntEnum):
    UP = 0
    FROZEN = 1  # crashed; the run waits for it
    DOWN = 2  # crashed; the run goes on without it
    GONE = 3  # crashed, and no restart is scheduled
    LEFT = 4


class Snapshot(NamedTuple):
    """One agent between two iterations."""

    agent: int
    #: It stands for every measurement up to this one: an iteration, or without rounds a sample's number.
    point: int
    iteration: int
    clock: int
    x: bytes
    conserved: bytes | None
    counters: tuple[int, ...]
    rounds: int
    gradients: float
    computing: int


class Wait(NamedTuple):
    """Why an agent cannot go on."""

    agent: int
    iteration: int
    crashed: bool
    #: The neighbours whose letters it lacks. Empty at a global barrier or all-reduce.
    awaited: list[int]


class AgentFailure(Exception):
    """A method or an objective raised. The text has the agent and the user's traceback."""
