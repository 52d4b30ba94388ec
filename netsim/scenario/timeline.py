"""From `[[events]]`, or a script's calls, to the timeline that engines follow."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError, name_some
from netsim.network.conditions import overridden
from netsim.network.timeline import Change, Downtime, Outage, Rewiring, Slowdown, Timeline, Window
from netsim.randomness import Stream, uniform
from netsim.scenario.conditions import check_agents, link_values, links_between, selected_links
from netsim.scenario.events import Event
from netsim.scenario.network import Sync
from netsim.topology.graph import Graph
from netsim.units import NEVER, SECOND

MOST_CRASHES = 1_000_000
_ENDS = {"heal": "partition", "up": "down", "release": "hold", "restart": "crash"}
_TOTAL = ("loss", "corrupt")
Fault = TypeVar("Fault", Outage, Downtime)


class TimelineBuilder:
    """Each action has a method of its name. Faults are replaced, never changed, once handed out."""

    def __init__(self, graph: Graph, sync: Sync, uses_rounds: bool, seed: int, traces: list[Array]) -> None:
        self._graph, self._sync, self._uses_rounds, self._seed = graph, sync, uses_rounds, seed
        self._reliable = uses_rounds and sync.deadline is None
        self._numbers = count()
        self._key = ""
        self.labels: dict[int, str] = {}
        self.timeline = Timeline(traces=traces)

    def add_all(self, events: Sequence[Event], conditions: dict[str, Array]) -> dict[str, Array]:
        """Returns the links' conditions, less any total loss that has become an outage."""
        if self._reliable and any(event.network for event in events):
            for key in _TOTAL:
                if (dead := np.broadcast_to(conditions[key] >= 1, self._graph.source.shape)).any():
                    self._outage(Event(down="all"), "total loss", dead, "network")
                    conditions = overridden(conditions, dead, {key: 0})

        def order(number: int) -> tuple[int, ...]:
            """Events that end others come last, in the order in which they happen."""
            event = events[number]
            return (1, event.at or 0, event.at_iteration or 0) if event.action in _ENDS else (0,)

        for number in sorted(range(len(events)), key=order):
            if not self.add(events[number], f"events[{number}]"):
                action = events[number].action
                raise ScenarioError(
                    f"events[{number}]: this {action} ends nothing. It needs an earlier `{_ENDS[action]}` "
                    "that has no end of its own."
                )
        for outage in self.timeline.outages:
            outage.final = outage.window.endless and not outage.parks
        return conditions

    def add(self, event: Event, key: str) -> bool:
        """Returns False for an event that was to end another, and found none."""
        self._key = key
        self.timeline = Timeline(**{name: copy(faults) for name, faults in vars(self.timeline).items()})
        value = getattr(event, event.action)
        if event.action in ("crash", "restart", "leave", "join", "slow"):
            check_agents(value, self._graph, f"{key}.{event.action}")
        return getattr(self, f"_{event.action}")(event) is not False

    def faults(self) -> list[dict[str, Any]]:
        """The windows, for people. Churn counts as one."""
        shown: dict[str, dict[str, Any]] = {}
        for window in sorted(self.timeline.windows, key=lambda window: window.number):
            by_iteration = window.after >= 0 or (window.through < NEVER and not window.start)
            fault: dict[str, Any] = {
                "label": self.labels[window.number],
                "start_seconds": None if by_iteration else window.start / SECOND,
                "end_seconds": window.end / SECOND if window.end < NEVER else None,
                "start_iteration": max(window.after, 0) if by_iteration else None,
                "end_iteration": window.through if window.through < NEVER else None,
                "lasts_seconds": None if window.lasts is None else window.lasts / SECOND,
            }
            if fault["label"] == "churn" and (churn := shown.get("churn")):
                for name, widest in (("start_seconds", min), ("end_seconds", max)):
                    churn[name] = widest(churn[name], fault[name])
            else:
                shown["churn" if fault["label"] == "churn" else str(fault)] = fault
        return list(shown.values())

    def _refuse(self, reason: str) -> ScenarioError:
        return ScenarioError(f"{self._key}: {reason}")

    def _window(self, event: Event, label: str) -> Window:
        window = Window(next(self._numbers), event.at or 0, event.until or NEVER)
        self.labels[window.number] = label
        if event.at_iteration is not None:
            window.after, window.lasts = event.at_iteration, event.lasts
        elif event.lasts is not None:
            window.end = window.start + event.lasts
        window.through = event.until_iteration or NEVER
        return window

    def _links(self, event: Event) -> Array:
        pairs = getattr(event, event.action)
        if pairs == "all":
            return np.ones(len(self._graph.source), bool)
        return links_between(pairs, self._graph, f"{self._key}.{event.action}", event.one_way)

    def _check_end(self, fault: Outage | Downtime) -> None:
        if fault.window.through >= NEVER:
            return
        if isinstance(fault, Outage) and fault.parks:
            raise self._refuse("a hold ends by time. Use until or lasts.")
        if self._reliable:
            raise self._refuse(
                "without sync.deadline, agents wait out this fault and never reach the iteration it ends at. "
                "End it by time, with until or lasts, or set a deadline."
            )
        if isinstance(fault, Downtime) and not self._uses_rounds:
            raise self._refuse(
                "an agent of a method without rounds comes back by time. Use at, until or lasts."
            )

    def _outage(self, event: Event, label: str, links: Array, cause: str = "") -> None:
        outage = Outage(self._window(event, label), links, cause or event.action)
        self._check_end(outage)
        self.timeline.outages.append(outage)

    def _partition(self, event: Event) -> None:
        assert event.partition
        members = [agent for group in event.partition for agent in set(group)]
        check_agents(members, self._graph, f"{self._key}.partition")
        if len(set(members)) < len(members):
            raise self._refuse("an agent is in two groups of the partition. List each agent once.")
        side = np.zeros(self._graph.agents, int)
        for number, group in enumerate(event.partition, 1):
            side[group] = number
        label = f"partition of {name_some(event.partition[0], 4)}"
        self._outage(event, label, side[self._graph.source] != side[self._graph.target])

    def _down(self, event: Event) -> None:
        self._outage(event, "links down", self._links(event))

    def _hold(self, event: Event) -> None:
        self._outage(event, "links held", self._links(event))

    def _ended(self, fault: Fault, event: Event) -> Fault | None:
        """The fault with this event as its end, if it is open by then."""
        window = fault.window
        if event.at_iteration is None:
            is_open, ended = window.start <= (event.at or 0), replace(window, end=event.at or 0)
        else:
            is_open, ended = window.after < event.at_iteration, replace(window, through=event.at_iteration)
        if not (window.endless and is_open):
            return None
        self._check_end(fault := replace(fault, window=ended))
        return fault

    def _end_outages(self, event: Event, links: Array | bool, cause: str) -> bool:
        outages, found = [], False
        for outage in self.timeline.outages:
            if (
                outage.cause == cause
                and (outage.links & links).any()
                and (ended := self._ended(outage, event))
            ):
                found = True
                outages.append(replace(ended, links=outage.links & links, final=False))
                outage = replace(outage, links=outage.links & ~np.asarray(links))
            if outage.links.any():
                outages.append(outage)
        self.timeline.outages = outages
        return found

    def _heal(self, event: Event) -> bool:
        return self._end_outages(event, True, "partition")

    def _up(self, event: Event) -> bool:
        return self._end_outages(event, self._links(event), _ENDS[event.action])

    _release = _up

    def _downtime(
        self, window: Window, agents: Sequence[int], lost: bool = False, leaves: bool = False
    ) -> None:
        downtimes = [Downtime(window, agent, lost, leaves) for agent in agents]
        self._check_end(downtimes[0])
        self._check_staleness(lost or leaves)
        self.timeline.downtimes += downtimes

    def _check_staleness(self, wipes_links: bool) -> None:
        if wipes_links and self._uses_rounds and self._sync.barrier == "stale" and self._sync.staleness:
            raise self._refuse(
                "under the stale barrier agents cannot leave or lose their state. Use a deadline."
            )

    def _crash(self, event: Event) -> None:
        assert event.crash
        window = self._window(event, f"crash of {name_some(event.crash, 4)}")
        self._downtime(window, event.crash, lost=event.state == "lost")

    def _restart(self, event: Event) -> bool:
        assert event.restart
        self._check_staleness(event.state == "lost")
        found = False
        for place, downtime in enumerate(self.timeline.downtimes):
            if (
                downtime.agent in event.restart
                and not downtime.leaves
                and (ended := self._ended(downtime, event))
            ):
                found = True
                self.timeline.downtimes[place] = replace(
                    ended, loses_state=ended.loses_state or event.state == "lost"
                )
        return found

    def _leave(self, event: Event) -> None:
        assert event.leave
        self._downtime(self._window(event, f"{name_some(event.leave, 4)} left"), event.leave, leaves=True)

    def _join(self, event: Event) -> None:
        assert event.join
        if not (event.at or event.at_iteration):
            raise self._refuse("say when they join, with at or at_iteration.")
        if not self._reliable:
            window = Window(next(self._numbers), end=event.at or NEVER, through=event.at_iteration or NEVER)
            self.labels[window.number] = f"{name_some(event.join, 4)} yet to join"
            self._downtime(window, event.join)
        elif event.at:
            raise self._refuse(
                "without sync.deadline, neighbours must agree on the round in which an agent joins. "
                "Use at_iteration, or set a deadline."
            )
        else:
            if not len(self.timeline.joins):
                self.timeline.joins = np.full(self._graph.agents, -1)
            self.timeline.joins[event.join] = event.at_iteration

    def _slow(self, event: Event) -> None:
        assert event.slow
        window = self._window(event, f"{name_some(event.slow, 4)} slow")
        self.timeline.slowdowns.append(
            Slowdown(window, np.isin(np.arange(self._graph.agents), event.slow), event.factor)
        )

    def _network(self, event: Event) -> None:
        assert event.network
        links = selected_links(event.network, self._graph, f"{self._key}.network")
        values = link_values(event.network, self.timeline.traces)
        if self._reliable:
            # Retries follow a message's first conditions and would never get through, so it is an outage.
            if total := [key for key in _TOTAL if values.get(key) == 1]:
                self._outage(event, "total loss", links)
                values = {key: value for key, value in values.items() if key not in total}
            elif values.keys() & {*_TOTAL, "to_bad"}:
                self._relieve(event, links)
        if values.keys() - {"to_bad"}:
            change = Change(self._window(event, "link conditions changed"), links, values)
            self.timeline.changes.append(change)

    def _relieve(self, event: Event, links: Array) -> None:
        """A later loss replaces a total one, for as long as it holds."""
        dead = [
            each.links & links
            for each in self.timeline.outages
            if each.cause == "network" and each.window.endless
        ]
        again = event.until or (event.lasts and event.at_iteration is None and (event.at or 0) + event.lasts)
        if self._end_outages(event, links, "network") and again:
            self._outage(Event.model_construct(at=again), "total loss", np.any(dead, axis=0), "network")

    def _churn(self, event: Event) -> None:
        assert event.churn
        churn, span = event.churn, self._window(event, "churn")
        agents = churn.agents or range(self._graph.agents)
        check_agents(agents, self._graph, f"{self._key}.churn.agents")
        if len(agents) * (span.end - span.start) / (churn.uptime + churn.downtime) > MOST_CRASHES:
            raise self._refuse(f"that is over {MOST_CRASHES:,} crashes. Shorten it, or raise churn.uptime.")
        for agent in agents:
            time = span.start
            for turn in count():
                up, down = -np.log(
                    uniform(self._seed, Stream.CHURN, span.number, agent, 2 * turn + np.arange(2))
                )
                start = time + round(up * churn.uptime)
                if start >= span.end:
                    break
                time = min(start + 1 + round(down * churn.downtime), span.end)
                window = Window(next(self._numbers), start, time)
                self.labels[window.number] = "churn"
                self._downtime(window, [agent], lost=event.state == "lost")

    def _graphs(self, event: Event) -> None:
        if not self._uses_rounds:
            raise self._refuse(
                "a method without rounds has no graph for each round. Use `down` events or loss."
            )
        masks = [links_between(pairs, self._graph, f"{self._key}.graphs") for pairs in event.graphs or []]
        window = self._window(event, "changing graph")
        self.timeline.rewirings.append(
            Rewiring(window, np.array(masks) if masks else None, event.link_share or 0)
        )

    _link_share = _graphs
