"""Agents that go for good, or come late."""

import numpy as np

from netsim.errors import name_some
from netsim.network.timeline import Downtime
from netsim.scenario.actions import Agents, When, action
from netsim.scenario.timeline import TimelineBuilder


@action(instant=True)
def leave(build: TimelineBuilder, when: When, agents: Agents) -> None:
    """Agents that go for good. Their data leaves the problem."""
    build.select.check_agents(agents, build.key)
    window = build.window(when, f"{name_some(agents, 4)} left")
    for agent in agents:
        build.add_downtime(Downtime(window, agent, leaves=True))


@action(instant=True, in_advance=True)
def join(build: TimelineBuilder, when: When, agents: Agents) -> None:
    """Agents that are absent until now."""
    build.select.check_agents(agents, build.key)
    if not (when.at or when.at_iteration):
        raise build.refuse("say when they join, with at or at_iteration.")
    if not build.reliable:
        before = When.model_construct(until=when.at, until_iteration=when.at_iteration)
        window = build.window(before, f"{name_some(agents, 4)} yet to join")
        for agent in agents:
            build.add_downtime(Downtime(window, agent))
    elif when.at:
        raise build.refuse(
            "without sync.deadline, neighbours must agree on the round in which an agent joins. "
            "Use at_iteration, or set a deadline."
        )
    else:
        if not len(build.timeline.joins):
            build.timeline.joins = np.full(build.graph.agents, -1)
        build.timeline.joins[agents] = when.at_iteration
