"""How an event's action is declared. The files in `faults/` declare them all.

An action is a function that adds to the timeline:

    @action()
    def slow(build: TimelineBuilder, when: When, agents: Agents, factor: Factor = 10.0) -> None:

Its name is its key in `[[events]]` and its method in scripts, and its docstring is that key's meaning. The
third parameter takes the key's value, and its default serves a script that gives none. Each later one is
a key of its own, whose type is annotated with its meaning.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from netsim.scenario.fields import AgentNumber, Duration, Pair, Section


def _one_agent(value: Any) -> Any:
    return [value] if isinstance(value, Integral) and not isinstance(value, bool) else value


def _one_list(value: Any) -> Any:
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        return value
    items = list(value)
    return [items] if items and all(isinstance(item, Integral) for item in items) else items


# One agent, one group or one link needs no list around it.
Agents = Annotated[list[AgentNumber], Field(min_length=1), BeforeValidator(_one_agent)]
Group = Annotated[list[AgentNumber], Field(min_length=1)]
Groups = Annotated[list[Group], Field(min_length=1), BeforeValidator(_one_list)]
Links = Annotated[Annotated[list[Pair], Field(min_length=1)] | Literal["all"], BeforeValidator(_one_list)]
Iteration = Annotated[int, Field(ge=0, le=10**12)]


class When(Section):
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

    @property
    def ends_given(self) -> int:
        return sum(end is not None for end in (self.until, self.until_iteration, self.lasts))

    @model_validator(mode="after")
    def _one_window(self) -> Self:
        if self.at is not None and self.at_iteration is not None:
            raise ValueError("give either at or at_iteration")
        if self.ends_given > 1:
            raise ValueError("give only one of until, until_iteration and lasts")
        if self.until is not None and self.until <= (self.at or 0):
            raise ValueError("until must be later than at")
        if self.until_iteration is not None and self.until_iteration <= (self.at_iteration or 0):
            raise ValueError("until_iteration must be later than at_iteration")
        if self.until_iteration is not None and self.at:
            raise ValueError("an event that starts by time ends by time: use until or lasts")
        return self


@dataclass(frozen=True)
class Action:
    name: str
    apply: Callable[..., bool | None]
    value: inspect.Parameter
    modifiers: dict[str, inspect.Parameter]
    undoes: str | None
    instant: bool
    in_advance: bool
    rule: Callable[[When], None] | None
    implied_by: frozenset[str]


ACTIONS: dict[str, Action] = {}
Apply = TypeVar("Apply", bound=Callable[..., bool | None])


def action(
    *,
    undoes: str | None = None,
    instant: bool = False,
    in_advance: bool = False,
    rule: Callable[[When], None] | None = None,
    implied_by: Iterable[str] = (),
) -> Callable[[Apply], Apply]:
    """Declares an action.

    undoes: the action that it ends. It returns whether it found one to end.
    instant: it happens at one moment, as any that undoes another does.
    in_advance: agents must know of it from the start, so no script can add it.
    rule: raises ValueError for a start or end that it cannot have.
    implied_by: keys of its table that need no table around them.
    """

    def declare(apply: Apply) -> Apply:
        _, _, value, *rest = inspect.signature(apply).parameters.values()
        name, modifiers = apply.__name__, {each.name: each for each in rest}
        ACTIONS[name] = Action(
            name,
            apply,
            value,
            modifiers,
            undoes,
            instant or bool(undoes),
            in_advance,
            rule,
            frozenset(implied_by),
        )
        return apply

    return declare
