"""How many messages a round's slot will lack, from a sample of the link model."""

from collections.abc import Iterator, Mapping

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions
from netsim.network.fates import draw_flights
from netsim.network.timeline import Change
from netsim.randomness import address
from netsim.units import SECOND

_SAMPLE = 20_000


def worst_missing(
    conditions: dict[str, Array], changes: list[Change], deadline: int | None, size: int
) -> tuple[float, float]:
    """The share of messages that go missing and their mean run, at first or under the worst change."""
    if deadline is None:
        return 0.0, 1.0
    # A passing spell in which most messages go missing is an outage: more mixing would not carry it.
    limits = [1, *(1 if change.window.endless else 0.5 for change in changes)]
    estimates = map(_overall, _states(conditions, changes, deadline, size))
    return max((each for each, limit in zip(estimates, limits) if each[0] < limit), default=(0.0, 1.0))


def missing_share(conditions: dict[str, Array], deadline: int | None) -> float:
    """The share that goes missing, however short the messages are."""
    return 0.0 if deadline is None else _overall(_by_link(conditions, deadline, 0))[0]


def _states(conditions: dict[str, Array], changes: list[Change], deadline: int, size: int) -> Iterator[Array]:
    yield _by_link(conditions, deadline, size)
    before = None
    for change in changes:
        new = {name: np.array([value], float) for name, value in change.values.items()}
        if change.links.all():
            yield _by_link(conditions | new, deadline, size)
            continue
        # Only the links that it changes are sampled again.
        links, chosen = len(change.links), np.flatnonzero(change.links)
        if before is None:
            before = _by_link(conditions, deadline, size, links)
        theirs = {name: held[chosen] if len(held) > 1 else held for name, held in conditions.items()}
        after = before.copy()
        after[:, chosen] = _by_link(theirs | new, deadline, size, links, chosen)
        yield after


def _by_link(
    values: Mapping[str, Array], deadline: int, size: int, links: int = 0, chosen: Array | None = None
) -> Array:
    """Two rows: the share of messages that come in time, and the chance that a loss is followed by one."""
    conditions, links = Conditions(values, None), links or max(map(len, values.values()))
    draws = max(1, _SAMPLE // links) if conditions.jittery or conditions.reorder.any() else 1
    keys = address(0, np.arange(links) if chosen is None else chosen, np.arange(draws)[:, None])
    flight = draw_flights(keys, conditions)
    in_time = (flight + 8 * size * SECOND / conditions.bandwidth <= deadline).mean(axis=0)
    stays_lost = np.where(conditions.to_bad > 0, conditions.loss_bad * (1 - conditions.to_good), 0)
    return np.array(
        np.broadcast_arrays(in_time * (1 - conditions.loss) * (1 - conditions.corrupt), stays_lost)
    )


def _overall(by_link: Array) -> tuple[float, float]:
    arrives, stays_lost = by_link
    return round(1 - float(arrives.mean()), 12), 1 / max(1 - float(stays_lost.max()), 1e-9)
