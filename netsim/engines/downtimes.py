"""One agent's crashes and departure, read off the timeline as its time and its iterations pass."""

from typing import NamedTuple

from netsim.engines.reports import Standing
from netsim.network.timeline import Calendar, Downtime
from netsim.units import NEVER


class Reading(NamedTuple):
    standing: Standing
    #: When the next downtime starts or ends.
    changes_at: int
    #: Some downtime holds, if only a departure that waits for the iteration's end.
    pending: bool
    #: One that loses the agent's state has ended since the last reading.
    lost_state: bool


class Downtimes:
    def __init__(self, downtimes: list[Downtime], calendar: Calendar, others_wait: bool) -> None:
        # Latest first, so that those that are over come off the end.
        self.remaining = sorted(downtimes, key=lambda downtime: -downtime.window.start)
        self._calendar, self._others_wait = calendar, others_wait

    def read(self, now: int, iteration: int, may_leave: bool) -> Reading:
        holding, changes_at, lost_state = [], NEVER, False
        for place in reversed(range(len(self.remaining))):
            downtime = self.remaining[place]
            window = downtime.window
            if window.start > now:
                changes_at = min(changes_at, window.start)
                break
            if self._calendar.holds(window, now, iteration):
                holding.append(downtime)
                changes_at = min(changes_at, self._calendar.end(window, now))
            elif iteration > window.after:
                lost_state |= downtime.loses_state
                del self.remaining[place]
        return Reading(self._standing(holding, may_leave), changes_at, bool(holding), lost_state)

    def _standing(self, holding: list[Downtime], may_leave: bool) -> Standing:
        crashes = [downtime for downtime in holding if not downtime.leaves]
        if len(crashes) < len(holding) and may_leave:
            return Standing.LEFT
        if not crashes:
            return Standing.UP
        if self._others_wait:
            return Standing.FROZEN
        return Standing.GONE if any(crash.window.endless for crash in crashes) else Standing.DOWN
