"""The `[[events]]` tables: the timeline of faults."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from netsim.scenario.fields import AgentNumber, AnyCase, Duration, Pair, Positive, Section, Share
from netsim.scenario.network import LinkOverride, LinkSettings

Agents = Annotated[list[AgentNumber], Field(min_length=1)]
Links = Annotated[list[Pair], Field(min_length=1)] | Literal["all"]
Iteration = Annotated[int, Field(ge=0, le=10**12)]

ACTIONS = (
    *("partition", "heal", "down", "up", "hold", "release", "crash", "restart", "leave", "join"),
    *("slow", "network", "churn", "graphs", "link_share"),
)
_MODIFIERS = {
    "one_way": ("down", "up", "hold", "release"),
    "state": ("crash", "restart", "churn"),
    "factor": ("slow",),
}


class Churn(Section):
    """Agents crash and restart at random, with exponential times drawn from the seed."""

    uptime: Annotated[Duration, Field(gt=0)]
    """The mean time between an agent's restart and its next crash."""
    downtime: Annotated[Duration, Field(gt=0)]
    """The mean time it stays down."""
    agents: Agents | None = None
    """Who churns. Default: everyone."""


class Event(Section):
    """One action, and when it holds. With no start it holds from the beginning; with no end, for good."""

    at: Duration | None = None
    """The network time at which it starts."""
    at_iteration: Iteration | None = None
    """Or: it starts for each agent when that agent has done this many iterations."""
    until: Duration | None = None
    """The network time at which it ends."""
    until_iteration: Iteration | None = None
    """Or: it ends after this many iterations."""
    lasts: Duration | None = None
    """Or: it ends this long after it started."""

    partition: Annotated[list[Agents], Field(min_length=1)] | None = None
    """Groups of agents cut off from each other and from the rest."""
    heal: Literal[True] | None = None
    """Ends every partition."""
    down: Links | None = None
    """Links that destroy their messages, those in flight too."""
    up: Links | None = None
    """Ends `down` on these links."""
    hold: Links | None = None
    """Links that park their messages, those in flight too."""
    release: Links | None = None
    """Ends `hold` on these links, and delivers what they parked."""
    one_way: bool = False
    """The pairs of `down`, `up`, `hold` and `release` mean from the first agent to the second only."""
    crash: Agents | None = None
    """Agents that freeze."""
    restart: Agents | None = None
    """Ends these agents' crash."""
    state: Annotated[Literal["kept", "lost"], AnyCase] = "kept"
    """Whether agents come back from `crash`, `restart` or `churn` with their state."""
    leave: Agents | None = None
    """Agents that go for good. Their data leaves the problem."""
    join: Agents | None = None
    """Agents that are absent until now."""
    slow: Agents | None = None
    """Agents whose computing takes `factor` times as long."""
    factor: Annotated[Positive, Field(le=1e6)] = 10.0
    """See `slow`."""
    network: LinkOverride | None = None
    """New link settings, for all links or those it selects."""
    churn: Churn | None = None
    """Random crashes and restarts."""
    graphs: Annotated[list[list[Pair]], Field(min_length=1)] | None = None
    """Subsets of the topology's links, used in turn, one a round."""
    link_share: Share | None = None
    """Each round uses a fresh random subset of the links, of this expected share."""

    @property
    def action(self) -> str:
        return next(name for name in ACTIONS if getattr(self, name) is not None)

    @model_validator(mode="before")
    @classmethod
    def _shorthands(cls, keys: Any) -> Any:
        """One agent, one group or one link needs no list around it, and link settings no `network`."""
        if not isinstance(keys, dict):
            return keys
        keys = dict(keys)
        for name, value in keys.items():
            flat = isinstance(value, list | tuple) and all(isinstance(item, int) for item in value)
            if (name in ("crash", "restart", "leave", "join", "slow") and type(value) is int) or (
                name in ("partition", "down", "up", "hold", "release") and flat and value
            ):
                keys[name] = [value]
        if "network" not in keys and keys.keys() & LinkSettings.model_fields.keys():
            names = keys.keys() & {*LinkOverride.model_fields, "from"}
            keys["network"] = {name: keys.pop(name) for name in sorted(names)}
        return keys

    @model_validator(mode="after")
    def _one_action_and_one_window(self) -> Self:
        actions = [name for name in ACTIONS if getattr(self, name) is not None]
        if len(actions) != 1:
            found = " and ".join(actions) or "none"
            raise ValueError(f"an event takes one action of {', '.join(ACTIONS)}, but has {found}")
        for key, applies_to in _MODIFIERS.items():
            if getattr(self, key) != Event.model_fields[key].default and self.action not in applies_to:
                raise ValueError(f"{key} applies to {', '.join(applies_to)}, and not to {self.action}")
        ends = [end for end in (self.until, self.until_iteration, self.lasts) if end is not None]
        if self.at is not None and self.at_iteration is not None:
            raise ValueError("give either at or at_iteration")
        if len(ends) > 1:
            raise ValueError("give only one of until, until_iteration and lasts")
        if ends and self.action in ("heal", "up", "release", "restart", "leave", "join"):
            raise ValueError(f"{self.action} happens at one moment, so it takes no end")
        if self.until is not None and self.until <= (self.at or 0):
            raise ValueError("until must be later than at")
        if self.until_iteration is not None and self.until_iteration <= (self.at_iteration or 0):
            raise ValueError("until_iteration must be later than at_iteration")
        if self.until_iteration is not None and self.at:
            raise ValueError("an event that starts by time ends by time: use until or lasts")
        if self.churn and (self.at_iteration is not None or not ends or self.until_iteration is not None):
            raise ValueError("churn runs by time, and needs an end: give until or lasts")
        if self.action in ("graphs", "link_share") and (self.at or self.until or self.lasts):
            raise ValueError(
                "both ends of a link must agree on the graph: use at_iteration and until_iteration"
            )
        return self
