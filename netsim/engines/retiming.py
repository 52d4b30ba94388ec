"""What an outage that a script adds or ends does to the letters that are already on their way to an agent."""

from copy import deepcopy

import numpy as np

from netsim.engines.node import Node
from netsim.network.conditions import Conditions, overridden
from netsim.network.outages import GONE, Blockage, cross_outages
from netsim.network.tally import HEADER_BYTES
from netsim.network.timeline import Timeline
from netsim.rounds.letter import COPY, Letter
from netsim.setup import ROUND_BITS
from netsim.units import NEVER


class Retiming:
    def __init__(self, node: Node) -> None:
        self._node = node
        #: (iteration, attempts, bytes) of destroyed letters that the tally does not have yet.
        self._uncounted: list[tuple[int, int, int]] = []
        #: Letters that the tally here has as cut, though their senders posted them.
        self.cut_on_the_way = 0

    def revise(self, timeline: Timeline, new_outages: set[int], now: int) -> None:
        def new_due(place: int, letter: Letter, due: int) -> int:
            link = int(self._node.in_links[place])
            met = {outage.window.number for outage in timeline.outages if outage.links[link]}
            return (
                self._due(timeline, link, letter, due, now)
                if met & new_outages or (met and due >= NEVER)
                else due
            )

        self._node.inbox.revise(now, new_due)

    def _due(self, timeline: Timeline, link: int, letter: Letter, due: int, now: int) -> int:
        setup, parked = self._node.setup, due >= NEVER
        iteration = letter.key >> ROUND_BITS if setup.uses_rounds else self._node.iteration
        conditions = self._conditions(timeline, link, letter.sent, iteration)
        if parked and setup.reliable and max(conditions.loss[0], conditions.corrupt[0]) >= 1:
            return due
        if parked:
            leaves, flight = letter.sent, due - NEVER - letter.sent
        else:
            # The header does not say which attempt is on its way, so a long wait is put down to retries.
            flight = min(due - letter.sent, int(conditions.latency[0] + conditions.jitter[0]))
            leaves = due - flight
        here = np.ones(1, bool)
        blockages = [
            Blockage(here, window.start, window.end, outage.parks)
            for outage in timeline.outages
            if outage.links[link]
            and (window := outage.window).after < iteration <= window.through
            and window.lasts is None
        ]
        retry = conditions.retry if setup.reliable else None
        dues, cuts = cross_outages(blockages, np.array([leaves]), np.array([flight]), here, retry)
        revised, cut = int(dues[0]), int(cuts[0])
        if cut and letter.marks is not COPY:
            self._uncounted.append((iteration * setup.uses_rounds, cut, len(letter.payload)))
        if revised >= NEVER:
            return revised + letter.sent
        return GONE if revised == GONE else max(revised, now if parked else due)

    def _conditions(self, timeline: Timeline, link: int, sent: int, iteration: int) -> Conditions:
        """Those of one link when a letter was sent. The receiver's calendar stands in for the sender's."""
        setup, calendar = self._node.setup, deepcopy(self._node.links.calendar)
        values = {name: each[[link if len(each) > 1 else 0]] for name, each in setup.conditions.items()}
        for change in timeline.changes:
            if calendar.holds(change.window, sent, iteration):
                values = overridden(values, change.links[[link]], change.values)
        return Conditions(values, setup.retry)

    def count_destroyed(self) -> None:
        """Bring the tally up to the agent's iteration, as a sender's would be."""
        node, tally = self._node, self._node.tally
        for destroyed in [each for each in self._uncounted if each[0] <= node.iteration]:
            self._uncounted.remove(destroyed)
            _, attempts, size = destroyed
            tally.cut += attempts
            if node.setup.reliable:
                tally.sent += attempts
                tally.resent += attempts
                tally.bytes += attempts * (size + HEADER_BYTES)
            else:
                self.cut_on_the_way += attempts
