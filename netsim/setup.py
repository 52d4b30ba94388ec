"""All that an engine needs besides the method and the data, as plain values that can cross a socket."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netsim.arrays import Array
from netsim.method import Constants
from netsim.network.laws import is_random
from netsim.network.timeline import Timeline
from netsim.randomness import Stream, address

#: A round's key is its iteration, shifted by this, plus its number within the iteration.
ROUND_BITS = 22


@dataclass
class ComputeCost:
    gradient: int
    jitter: int
    law: int
    slowdown: Array  # by agent
    tick: int


@dataclass
class Setup:
    seed: int
    constants: Constants
    # Links, sorted by (source, target).
    source: Array
    target: Array
    weight: Array
    directed: bool
    #: Each has one value for all links, or one a link; see `netsim.network.conditions`.
    conditions: dict[str, Array]
    agent_bandwidth: float | None
    timeline: Timeline
    compute: ComputeCost
    uses_rounds: bool
    deadline: int | None
    on_missing: str
    staleness: int
    retry: int | None
    barrier_every: int | None
    barrier_latency: int
    #: Each link's cumulative flow is kept, because a neighbour may lose its state or go for good.
    keeps_flows: bool
    iterations: int
    measure_every: int
    measure_interval: int
    trace: bool

    @property
    def agents(self) -> int:
        return self.constants.agents

    @property
    def reliable(self) -> bool:
        """Lost messages are sent again."""
        return self.uses_rounds and self.deadline is None

    @property
    def marks_letters(self) -> bool:
        """`reconcile` may have flows to take back, so each letter says what its sender has used."""
        return self.on_missing == "reconcile" and (self.deadline is not None or self.keeps_flows)

    @property
    def uneven_compute(self) -> bool:
        """The same work may take one agent longer than another."""
        cost = self.compute
        return bool(self.timeline.slowdowns or np.ptp(cost.slowdown) or is_random(cost.law, cost.jitter))

    @property
    def takes_time(self) -> bool:
        """The scenario sets a pace of its own."""
        links = self.conditions
        delays = (links["latency"] + links["jitter"] + 1 / links["bandwidth"] + (links["trace"] >= 0)).any()
        costs = self.compute.gradient or self.barrier_latency or self.agent_bandwidth or self.deadline
        return bool(delays or costs or not self.uses_rounds)

    @cached_property
    def link_keys(self) -> Array:
        """What each link's random draws start from. It depends on the link's ends, not on its number."""
        return address(self.seed, Stream.LINK, self.source, self.target)

    @cached_property
    def first_out(self) -> Array:
        """Agent i's links are numbered from first_out[i] up to first_out[i + 1]."""
        return np.searchsorted(self.source, np.arange(self.agents + 1))

    @cached_property
    def by_target(self) -> Array:
        """The links sorted by (target, source). On an undirected graph, also each link's reverse."""
        return np.argsort(self.target, kind="stable")

    @cached_property
    def first_in(self) -> Array:
        """Where each agent's incoming links start in `by_target`."""
        return np.searchsorted(self.target[self.by_target], np.arange(self.agents + 1))
