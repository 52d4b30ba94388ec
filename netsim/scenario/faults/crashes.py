"""Agents that freeze and come back."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from netsim.arrays import Array
from netsim.errors import name_some
from netsim.network.timeline import Downtime, Window
from netsim.randomness import Stream, address, uniform
from netsim.scenario.actions import Agents, When, action
from netsim.scenario.fields import AnyCase, Duration, Section
from netsim.scenario.timeline import TimelineBuilder

MOST_CRASHES = 1_000_000

State = Annotated[Literal["kept", "lost"], AnyCase, "Whether agents come back with their state."]


@action()
def crash(build: TimelineBuilder, when: When, agents: Agents, state: State = "kept") -> None:
    """Agents that freeze."""
    build.select.check_agents(agents, build.key)
    window = build.window(when, f"crash of {name_some(agents, 4)}")
    for agent in agents:
        build.add_downtime(Downtime(window, agent, state == "lost"))


@action(undoes="crash")
def restart(build: TimelineBuilder, when: When, agents: Agents, state: State = "kept") -> bool:
    """Ends these agents' crash."""
    build.select.check_agents(agents, build.key)
    restarted = [agent for agent in agents if build.end_downtimes(when, agent, state == "lost")]
    return bool(restarted)


class Churn(Section):
    """Agents crash and restart at random, with exponential times drawn from the seed."""

    uptime: Annotated[Duration, Field(gt=0)]
    """The mean time between an agent's restart and its next crash."""
    downtime: Annotated[Duration, Field(gt=0)]
    """The mean time it stays down."""
    agents: Agents | None = None
    """Who churns. Default: everyone."""


def _by_time_with_an_end(when: When) -> None:
    if when.at_iteration is not None or (when.until is None and when.lasts is None):
        raise ValueError("churn runs by time, and needs an end: give until or lasts")


@action(rule=_by_time_with_an_end)
def churn(build: TimelineBuilder, when: When, settings: Churn, state: State = "kept") -> None:
    """Random crashes and restarts."""
    agents, span = settings.agents or range(build.graph.agents), build.window(when, "churn")
    build.select.check_agents(agents, f"{build.key}.agents")
    turns = (span.end - span.start) / (settings.uptime + settings.downtime)
    if len(agents) * turns > MOST_CRASHES:
        raise build.refuse(f"that is over {MOST_CRASHES:,} crashes. Shorten it, or raise churn.uptime.")
    who, starts, ends = _draw_crashes(settings, agents, span, build.scenario.seed, math.ceil(turns) + 1)
    for agent, window in zip(who.tolist(), build.spells("churn", starts.tolist(), ends.tolist())):
        build.add_downtime(Downtime(window, agent, state == "lost"))


def _draw_crashes(
    settings: Churn, agents: Sequence[int], span: Window, seed: int, turns: int
) -> tuple[Array, Array, Array]:
    """Each crash's agent, start and end. Draws are addressed, so `turns` is only a first guess."""
    who = np.array(agents)
    keys = address(seed, Stream.CHURN, span.number, who)[:, None]
    while True:
        # An agent's draws are in turn a time up and a time down.
        means = np.tile([settings.uptime, settings.downtime], turns)
        steps = np.rint(-np.log(uniform(keys, np.arange(2 * turns))) * means).astype(np.int64)
        steps[:, 1::2] += 1
        # No step need outlast the span, and so the sum cannot overflow.
        times = span.start + np.minimum(steps, span.end - span.start).cumsum(axis=1)
        if (times[:, -1] >= span.end).all():
            rows, columns = np.nonzero(times[:, ::2] < span.end)
            return who[rows], times[rows, 2 * columns], np.minimum(times[rows, 2 * columns + 1], span.end)
        turns *= 2
