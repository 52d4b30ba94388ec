"""What actions build the timeline with, from `[[events]]` or from a script's calls."""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.network.timeline import Downtime, Outage, Timeline, Window
from netsim.scenario.actions import When
from netsim.scenario.conditions import Traces
from netsim.scenario.selection import Selector
from netsim.topology.graph import Graph
from netsim.units import NEVER, SECOND

if TYPE_CHECKING:
    from netsim.scenario.events import Event
    from netsim.scenario.schema import Scenario

Fault = TypeVar("Fault", Outage, Downtime)


class _Endless:
    """Where a list has its faults without an end, sorted so that an event looks only at those begun."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, int, int]] = []

    def add(self, window: Window, place: int) -> None:
        if window.endless:
            insort(self._entries, (window.start, window.after, place))

    def remove(self, window: Window, place: int) -> None:
        self._entries.remove((window.start, window.after, place))

    def begun_by(self, when: When) -> list[int]:
        """One that starts by time counts as begun at any iteration, and the other way round."""
        entries = self._entries
        if when.at_iteration is None:
            begun = entries[: bisect(entries, ((when.at or 0) + 1,))]
        else:
            begun = entries[: bisect(entries, (0, when.at_iteration))] + entries[bisect(entries, (1,)) :]
        return [place for _, _, place in begun]


class TimelineBuilder:
    """Faults are replaced and never changed, so that a timeline once handed out stays as it was."""

    def __init__(self, scenario: "Scenario", graph: Graph, uses_rounds: bool) -> None:
        self.scenario, self.graph, self.uses_rounds = scenario, graph, uses_rounds
        #: Lost messages are sent again.
        self.reliable = uses_rounds and scenario.sync.deadline is None
        self.select, self.traces, self.timeline = Selector(graph), Traces(), Timeline()
        #: By the number of a window.
        self.labels: dict[int, str] = {}
        #: The labels whose windows count as one fault.
        self.recurring: set[str] = set()
        #: Outages by their cause, and downtimes by their agent.
        self._endless: dict[str | int, _Endless] = defaultdict(_Endless)
        #: For errors: the event being added, and its action's key.
        self._event = self.key = ""

    def add_all(self, events: Sequence["Event"]) -> None:
        def order(number: int) -> tuple[int, ...]:
            """Events that end others come last, in the order in which they happen."""
            event = events[number]
            return (1, event.at or 0, event.at_iteration or 0) if event.action.undoes else (0,)

        for number in sorted(range(len(events)), key=order):
            if not self._add(events[number], f"events[{number}]"):
                action = events[number].action
                raise self.refuse(
                    f"this {action.name} ends nothing. It needs an earlier `{action.undoes}` "
                    "that has no end of its own."
                )
        self.timeline.traces = self.traces.chances()
        for outage in self.timeline.outages:
            outage.final = outage.window.endless and not outage.parks

    def amend(self, event: "Event") -> bool:
        """Add a script's event to a copy of the timeline. False if it was to end another, and found none."""
        self.timeline = Timeline(**{name: copy(faults) for name, faults in vars(self.timeline).items()})
        added = self._add(event, "script")
        self.timeline.traces = self.traces.chances()
        return added

    def _add(self, event: "Event", name: str) -> bool:
        action = event.action
        self._event, self.key = name, f"{name}.{action.name}"
        modifiers = {key: getattr(event, key) for key in action.modifiers}
        return action.apply(self, event, getattr(event, action.name), **modifiers) is not False

    def refuse(self, reason: str) -> ScenarioError:
        return ScenarioError(f"{self._event}: {reason}")

    def window(self, when: When, label: str) -> Window:
        window = self._labelled(label, when.at or 0, when.until or NEVER)
        if when.at_iteration is not None:
            window.after, window.lasts = when.at_iteration, when.lasts
        elif when.lasts is not None:
            window.end = window.start + when.lasts
        window.through = when.until_iteration or NEVER
        return window

    def spells(self, label: str, starts: Iterable[int], ends: Iterable[int]) -> list[Window]:
        """The windows of a fault that keeps coming back."""
        self.recurring.add(label)
        return [self._labelled(label, start, end) for start, end in zip(starts, ends)]

    def _labelled(self, label: str, start: int, end: int) -> Window:
        self.labels[number := len(self.labels)] = label
        return Window(number, start, end)

    def add_outage(self, outage: Outage) -> None:
        self._check_end(outage)
        self._endless[outage.cause].add(outage.window, len(self.timeline.outages))
        self.timeline.outages.append(outage)

    def end_outages(self, when: When, links: Array, cause: str) -> Array:
        """Ends, on these links, the outages that have begun and have no end. Returns the links freed."""
        outages, endless = self.timeline.outages, self._endless[cause]
        chosen, freed = np.flatnonzero(links), np.zeros_like(links)
        for place in endless.begun_by(when):
            if (outage := outages[place]).links[chosen].any():
                outages[place] = replace(self._ended(outage, when), links=outage.links & links, final=False)
                endless.remove(outage.window, place)
                freed |= outages[place].links
                if (rest := outage.links & ~links).any():
                    self.add_outage(replace(outage, links=rest))
        return freed

    def add_downtime(self, downtime: Downtime) -> None:
        self._check_end(downtime)
        self._check_staleness(downtime.loses_state or downtime.leaves)
        if not downtime.leaves:
            self._endless[downtime.agent].add(downtime.window, len(self.timeline.downtimes))
        self.timeline.downtimes.append(downtime)

    def end_downtimes(self, when: When, agent: int, loses_state: bool) -> bool:
        """Ends this agent's crashes that have begun and have no end. False if there are none."""
        self._check_staleness(loses_state)
        downtimes, endless = self.timeline.downtimes, self._endless[agent]
        for place in (begun := endless.begun_by(when)):
            crash = downtimes[place]
            downtimes[place] = replace(self._ended(crash, when), loses_state=crash.loses_state or loses_state)
            endless.remove(crash.window, place)
        return bool(begun)

    def _ended(self, fault: Fault, when: When) -> Fault:
        end = {"end": when.at or 0} if when.at_iteration is None else {"through": when.at_iteration}
        self._check_end(fault := replace(fault, window=replace(fault.window, **end)))
        return fault

    def _check_end(self, fault: Outage | Downtime) -> None:
        if fault.window.through >= NEVER:
            return
        if isinstance(fault, Outage) and fault.parks:
            raise self.refuse("a hold ends by time. Use until or lasts.")
        if self.reliable:
            raise self.refuse(
                "without sync.deadline, agents wait out this fault and never reach the iteration it ends at. "
                "End it by time, with until or lasts, or set a deadline."
            )
        if isinstance(fault, Downtime) and not self.uses_rounds:
            raise self.refuse(
                "an agent of a method without rounds comes back by time. Use at, until or lasts."
            )

    def _check_staleness(self, wipes_links: bool) -> None:
        sync = self.scenario.sync
        if wipes_links and self.uses_rounds and sync.barrier == "stale" and sync.staleness:
            raise self.refuse(
                "under the stale barrier agents cannot leave or lose their state. Use a deadline."
            )

    def faults(self) -> list[dict[str, Any]]:
        """The windows, for people."""
        shown: dict[Any, Window] = {}
        for window in sorted(self.timeline.windows, key=lambda window: window.number):
            if (label := self.labels[window.number]) in self.recurring:
                whole = shown[label] if label in shown else shown.setdefault(label, copy(window))
                whole.start, whole.end = min(whole.start, window.start), max(whole.end, window.end)
            else:
                shown.setdefault(tuple(self._in_words(window).values()), window)
        return [self._in_words(window) for window in shown.values()]

    def _in_words(self, window: Window) -> dict[str, Any]:
        by_iteration = window.after >= 0 or (window.through < NEVER and not window.start)
        return {
            "label": self.labels[window.number],
            "start_seconds": None if by_iteration else window.start / SECOND,
            "end_seconds": window.end / SECOND if window.end < NEVER else None,
            "start_iteration": max(window.after, 0) if by_iteration else None,
            "end_iteration": window.through if window.through < NEVER else None,
            "lasts_seconds": None if window.lasts is None else window.lasts / SECOND,
        }
