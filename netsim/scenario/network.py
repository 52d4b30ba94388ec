"""The `[network]`, `[compute]` and `[sync]` tables."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from netsim.network.laws import LAWS
from netsim.network.profiles import PROFILES
from netsim.scenario.fields import (
    AgentNumber,
    AnyCase,
    Count,
    Duration,
    File,
    OneOf,
    Pair,
    Rate,
    Section,
    Share,
)
from netsim.units import SECOND

Law = Annotated[str, OneOf(LAWS), AnyCase]


class GilbertElliott(Section):
    """Two-state loss, stepped once a transmission, with the parameters of netem's `gemodel`."""

    to_bad: Share
    """The chance of going from the good state to the bad one."""
    to_good: Share
    """The chance of going back."""
    loss_bad: Share = 1.0
    """Loss in the bad state."""
    loss_good: Share = 0.0
    """Loss in the good state."""


class LinkSettings(Section):
    """What one direction of a link does. A key left out keeps the value it would otherwise have."""

    profile: Annotated[str, OneOf(PROFILES), AnyCase] | None = None
    """Typical figures for a kind of network; other keys override them."""
    latency: Duration | None = None
    """The mean one-way delay. Default 0."""
    jitter: Duration | None = None
    """The half-width of a uniform delay; the standard deviation of any other. Default 0."""
    distribution: Law | None = None
    """The law of the delay. Default uniform."""
    loss: Share | None = None
    """The long-run share of transmissions lost. Default 0."""
    burst: Annotated[float, Field(ge=1, le=1e9)] | None = None
    """The mean length of a run of losses. Left out, losses are independent."""
    gilbert_elliott: GilbertElliott | None = None
    """Bursts in full detail, instead of `loss` and `burst`."""
    duplicate: Share | None = None
    """The share of messages that arrive twice."""
    reorder: Share | None = None
    """The share of messages that skip the delay, and so overtake others."""
    corrupt: Share | None = None
    """The share of arriving transmissions that are damaged, and fail their checksum."""
    ordered: bool | None = None
    """No message overtakes an earlier one. Default false."""
    bandwidth: Rate | None = None
    """The link's rate, such as "10Mbit". Default unlimited."""
    trace: File | None = None
    """A Mahimahi trace that sets the link's rate, instead of `bandwidth`."""
    queue: Count | None = None
    """How many messages may wait for bandwidth before the next is dropped. Default 1000."""

    @model_validator(mode="after")
    def _one_way_to_say_it(self) -> Self:
        if self.gilbert_elliott and (self.loss is not None or self.burst is not None):
            raise ValueError("give either gilbert_elliott, or loss and burst")
        if self.trace and self.bandwidth:
            raise ValueError("give either trace or bandwidth")
        return self


class LinkOverride(LinkSettings):
    """Settings for some links: both ways `between` two agents, or one way `from` and `to` agents."""

    model_config = ConfigDict(populate_by_name=True)

    between: Pair | None = None
    """Both directions of one link."""
    source: AgentNumber | list[AgentNumber] | None = Field(None, alias="from")
    """Links that leave these agents."""
    to: AgentNumber | list[AgentNumber] | None = None
    """Links that reach these agents."""

    @model_validator(mode="after")
    def _one_selector(self) -> Self:
        if self.between and (self.source is not None or self.to is not None):
            raise ValueError("give either `between`, or `from` and `to`")
        return self


class Network(LinkSettings):
    """One way, on every link."""

    agent_bandwidth: Rate | None = None
    """Each agent's uplink, shared by all the links that leave it."""
    round_trips: File | None = None
    """A matrix of measured round trips in ms. A link's latency is half of its entry."""
    sites: list[str | AgentNumber] | None = None
    """The row of `round_trips` where each agent sits, by name or number. Default: the rows in order."""
    from_topology: bool = False
    """Take latency from the topology file's coordinates, and bandwidth from its link speeds."""
    links: list[LinkOverride] = Field(default_factory=list)
    """Overrides, applied in order."""


class Compute(Section):
    """What computing costs in network time. On `zmq` it is a minimum."""

    gradient: Duration = 0
    """The mean cost of one full local gradient."""
    jitter: Duration = 0
    """Its spread, drawn afresh for each agent and step, as `network.jitter` is."""
    distribution: Law = "uniform"
    """The law of the cost."""
    slowdown: list[Annotated[float, Field(ge=1e-6, le=1e6)]] = Field(
        default_factory=lambda: [1.0], min_length=1
    )
    """A factor on each agent's cost. A list shorter than the agents repeats."""
    tick: Annotated[Duration, Field(gt=0)] | None = None
    """The least that an iteration of a method without rounds costs. Default: the longest delay, or 1ms."""


class Sync(Section):
    """When a round ends, and what is done about a message that is not there."""

    barrier: Annotated[Literal["neighbors", "global", "stale"], AnyCase] = "neighbors"
    """Wait for the neighbours; also for everyone, every few iterations; or only for stale neighbours."""
    every: Count = 1
    """Iterations between global barriers."""
    barrier_latency: Duration = 0
    """What a global barrier or an all-reduce costs after the last agent reaches it."""
    staleness: Annotated[int, Field(ge=0, le=1000)] = 1
    """How many rounds an agent may run ahead of a neighbour's messages, under the stale barrier."""
    deadline: Annotated[Duration, Field(gt=0)] | None = None
    """Makes rounds time slots of this length; nothing is sent again."""
    on_missing: Annotated[Literal["reconcile", "self", "last", "zero"], AnyCase] = "reconcile"
    """What stands in for a missing message. Only `reconcile` is unbiased."""
    retry: Annotated[Duration, Field(gt=0)] | None = None
    """The time between attempts, without a deadline. Default: twice the link's latency, at least 1ms."""
    peer_timeout: Annotated[Duration, Field(gt=0)] = 30 * SECOND
    """How long a worker or the coordinator may be silent before a `zmq` run fails."""

    @model_validator(mode="after")
    def _stale_has_no_slots(self) -> Self:
        if self.barrier == "stale" and self.deadline:
            raise ValueError('barrier = "stale" and a deadline both decide when a round ends. Keep one')
        return self
