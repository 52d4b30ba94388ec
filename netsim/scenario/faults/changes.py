"""Links whose settings change.

Retries follow a message's first conditions, and under a total loss would never get through. So where
messages are sent again, a total loss is an outage, which a later loss ends.
"""

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import overridden
from netsim.network.timeline import Change, Outage
from netsim.scenario.actions import When, action
from netsim.scenario.conditions import link_values
from netsim.scenario.network import LinkOverride, LinkSettings
from netsim.scenario.timeline import TimelineBuilder

_TOTAL = ("loss", "corrupt")


@action(implied_by=LinkSettings.model_fields)
def network(build: TimelineBuilder, when: When, settings: LinkOverride) -> None:
    """New link settings, for all links or those it selects."""
    links, values = build.select.links(settings, build.key), link_values(settings, build.traces)
    if build.reliable:
        if total := [key for key in _TOTAL if values.get(key) == 1]:
            _lose_all(build, when, links)
            values = {key: value for key, value in values.items() if key not in total}
        elif values.keys() & {*_TOTAL, "to_bad"}:
            _relieve(build, when, links)
    if values.keys() - {"to_bad"}:
        build.timeline.changes.append(Change(build.window(when, "link conditions changed"), links, values))


def without_total_loss(build: TimelineBuilder, conditions: dict[str, Array]) -> dict[str, Array]:
    """The links' first conditions, less any total loss that has become an outage for events to end."""
    if build.reliable and any(event.action.apply is network for event in build.scenario.events):
        for key in _TOTAL:
            if (dead := np.broadcast_to(conditions[key] >= 1, build.graph.source.shape)).any():
                _lose_all(build, When(), dead)
                conditions = overridden(conditions, dead, {key: 0})
    return conditions


def _lose_all(build: TimelineBuilder, when: When, links: Array) -> None:
    build.add_outage(Outage(build.window(when, "total loss"), links, "network"))


def _relieve(build: TimelineBuilder, when: When, links: Array) -> None:
    """A later loss replaces a total one, for as long as it holds."""
    freed = build.end_outages(when, links, "network")
    again = when.until or (when.lasts and when.at_iteration is None and (when.at or 0) + when.lasts)
    if again and freed.any():
        _lose_all(build, When.model_construct(at=again), freed)
