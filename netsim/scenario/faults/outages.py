"""Links that destroy or park their messages."""

from typing import Annotated, Literal

import numpy as np

from netsim.arrays import Array
from netsim.errors import name_some
from netsim.network.timeline import Outage
from netsim.scenario.actions import Groups, Links, When, action
from netsim.scenario.timeline import TimelineBuilder

OneWay = Annotated[bool, "A pair means the link from its first agent to its second only."]


def _mask(build: TimelineBuilder, links: Links, one_way: bool = False) -> Array:
    if isinstance(links, str):
        return np.ones(len(build.graph.source), bool)
    return build.select.between(links, build.key, one_way)


@action()
def partition(build: TimelineBuilder, when: When, groups: Groups) -> None:
    """Groups of agents cut off from each other and from the rest."""
    graph, members = build.graph, [agent for group in groups for agent in set(group)]
    build.select.check_agents(members, build.key)
    if len(set(members)) < len(members):
        raise build.refuse("an agent is in two groups of the partition. List each agent once.")
    side = np.zeros(graph.agents, int)
    for number, group in enumerate(groups, 1):
        side[group] = number
    window = build.window(when, f"partition of {name_some(groups[0], 4)}")
    build.add_outage(Outage(window, side[graph.source] != side[graph.target], "partition"))


@action(undoes="partition")
def heal(build: TimelineBuilder, when: When, _: Literal[True] = True) -> bool:
    """Ends every partition."""
    return bool(build.end_outages(when, _mask(build, "all"), "partition").any())


@action()
def down(build: TimelineBuilder, when: When, links: Links = "all", one_way: OneWay = False) -> None:
    """Links that destroy their messages, those in flight too."""
    build.add_outage(Outage(build.window(when, "links down"), _mask(build, links, one_way), "down"))


@action(undoes="down")
def up(build: TimelineBuilder, when: When, links: Links = "all", one_way: OneWay = False) -> bool:
    """Ends `down` on these links."""
    return bool(build.end_outages(when, _mask(build, links, one_way), "down").any())


@action()
def hold(build: TimelineBuilder, when: When, links: Links = "all", one_way: OneWay = False) -> None:
    """Links that park their messages, those in flight too."""
    build.add_outage(Outage(build.window(when, "links held"), _mask(build, links, one_way), "hold"))


@action(undoes="hold")
def release(build: TimelineBuilder, when: When, links: Links = "all", one_way: OneWay = False) -> bool:
    """Ends `hold` on these links, and delivers what they parked."""
    return bool(build.end_outages(when, _mask(build, links, one_way), "hold").any())
