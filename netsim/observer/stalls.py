"""Who waits for whom, in words, when nothing can happen any more."""

from netsim.engines.reports import Wait
from netsim.errors import name_some

_MOST_NAMED = 8


def by_blame(waits: list[Wait]) -> list[Wait]:
    """Agents that are down or wait on a broken link come first, and then those furthest behind."""
    waiting = {wait.agent: wait for wait in waits}

    def blames_a_link(wait: Wait) -> bool:
        peers = (waiting[agent] for agent in wait.awaited if agent in waiting)
        return any(peer.crashed or wait.agent in peer.awaited for peer in peers)

    return sorted(
        waits,
        key=lambda wait: (
            not wait.crashed,
            not (wait.crashed or blames_a_link(wait)),
            wait.iteration,
            wait.agent,
        ),
    )


def describe_stall(waits: list[Wait]) -> str:
    named = "; ".join(map(_describe, waits[:_MOST_NAMED]))
    more = f"; and {len(waits) - _MOST_NAMED} more agents wait" if len(waits) > _MOST_NAMED else ""
    return f"No message can arrive any more: {named}{more}."


def _describe(wait: Wait) -> str:
    if wait.crashed:
        return f"agent {wait.agent} is down"
    whom = f"agent{'s' * (len(wait.awaited) > 1)} {name_some(wait.awaited)}" if wait.awaited else "everyone"
    return f"agent {wait.agent} waits for {whom} in iteration {wait.iteration}"
