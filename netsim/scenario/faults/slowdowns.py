"""Agents that compute slowly."""

from typing import Annotated

from pydantic import Field

from netsim.errors import name_some
from netsim.network.timeline import Slowdown
from netsim.scenario.actions import Agents, When, action
from netsim.scenario.fields import Positive
from netsim.scenario.timeline import TimelineBuilder

Factor = Annotated[Positive, Field(le=1e6), "How many times as long their computing takes."]


@action()
def slow(build: TimelineBuilder, when: When, agents: Agents, factor: Factor = 10.0) -> None:
    """Agents whose computing takes `factor` times as long."""
    mask = build.select.agents(agents, build.key)
    if build.uses_rounds and not build.scenario.compute.gradient:
        raise build.refuse('slow agents need computing to cost time. Give compute.gradient, as in "1ms".')
    build.timeline.slowdowns.append(
        Slowdown(build.window(when, f"{name_some(agents, 4)} slow"), mask, factor)
    )
