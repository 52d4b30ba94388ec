"""The random part of what happens to messages, drawn for many messages at once.

A message's key is a pure function of (seed, link, sequence number), and each draw of its key and attempt.
Arrays have a row for each sequence number and a column for each link.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions
from netsim.network.laws import draw_durations
from netsim.randomness import Stream, address, happens, uniform

#: More failures in a row than this mean a link that never delivers.
_HOPELESS = 10**7


@dataclass
class Fates:
    lost: Array  # attempts that the link lost
    corrupted: Array  # attempts that arrived damaged
    arrives: Array
    duplicated: Array
    flight: Array  # the delay of the attempt that arrives
    bad: Array  # whether the link is in its bad state afterwards


class _Attempts(NamedTuple):
    """Part of `Fates`, for messages that find their link in one given state."""

    lost: Array
    corrupted: Array
    arrives: Array
    bad: Array


def draw_fates(keys: Array, conditions: Conditions, bad: Array, reliable: bool) -> Fates:
    """`bad` is each link's state before the first row."""
    attempt = _until_delivered if reliable else _once
    if conditions.bursty:
        # Each message is drawn from both states, so that only the choice between them is sequential.
        from_good, from_bad = attempt(keys, conditions, False), attempt(keys, conditions, True)
        states = _chain(bad, from_good.bad, from_bad.bad)
        before, after = states[:-1], states[1:]
        lost = from_good.lost + before * (from_bad.lost - from_good.lost)
        corrupted = from_good.corrupted
        if conditions.corrupts:
            corrupted = corrupted + before * (from_bad.corrupted - corrupted)
        arrives = from_good.arrives ^ (before & (from_good.arrives ^ from_bad.arrives))
    else:
        lost, corrupted, arrives, after = attempt(keys, conditions, False)

    duplicated = _happens(keys, Stream.DUPLICATE, conditions.duplicate)
    if conditions.duplicates:
        duplicated = duplicated & arrives
    return Fates(lost, corrupted, arrives, duplicated, draw_flights(keys, conditions), after)


def _chain(start: Array, from_good: Array, from_bad: Array) -> Array:
    """Each link's state at first and after each row, where a row leads to `from_good` or `from_bad`."""
    # A row maps the state s to offset ^ (carries & s). Maps compose, so each pass doubles their reach.
    offset, carries = np.vstack([start, from_good]), np.vstack([np.zeros_like(start), from_good ^ from_bad])
    reach = 1
    while carries.any():
        offset[reach:] ^= carries[reach:] & offset[:-reach]
        carries[reach:] &= carries[:-reach]
        reach *= 2
    return offset


def draw_flights(keys: Array, conditions: Conditions) -> Array:
    if conditions.jittery:
        flight = draw_durations(conditions.law, conditions.latency, conditions.jitter, keys)
    else:
        flight = np.broadcast_to(np.rint(conditions.latency).astype(np.int64), keys.shape)
    if conditions.reorders:
        flight = np.where(_happens(keys, Stream.REORDER, conditions.reorder), 0, flight)
    return flight


def _happens(keys: Array, stream: int, chance: Array) -> Array:
    if ((chance > 0) & (chance < 1)).any():
        return happens(chance, keys, stream)
    return np.broadcast_to(chance >= 1, keys.shape)


def _once(keys: Array, conditions: Conditions, bad: bool) -> _Attempts:
    lost = _happens(keys, Stream.LOSS, conditions.loss_bad if bad else conditions.loss_good)
    corrupted = _happens(keys, Stream.CORRUPTION, conditions.corrupt) & ~lost
    switches = _happens(keys, Stream.BURST, conditions.to_good if bad else conditions.to_bad)
    return _Attempts(lost.astype(np.int64), corrupted.astype(np.int64), ~(lost | corrupted), switches ^ bad)


def _run_of_losses(keys: Array, chance: Array) -> Array:
    """How many trials in a row come up, each with this chance."""
    u = uniform(keys, Stream.LOSS)
    scale = np.minimum(np.log(np.maximum(chance, 1e-300)), -1e-300)
    if len(chance) > 1 or chance[0] > 0.05:
        return np.asarray(np.minimum(np.log(u) / scale, _HOPELESS), dtype=np.int64)
    run, hit = np.zeros(keys.shape, np.int64), u <= chance
    run[hit] = np.log(u[hit]) / scale
    return run


def _until_delivered(keys: Array, conditions: Conditions, bad: bool) -> _Attempts:
    """Attempts are repeated until one arrives intact. A run of losses in one state is a single draw."""
    if not (conditions.bursty or conditions.corrupts):
        none = np.broadcast_to(0, keys.shape)
        lost = _run_of_losses(keys, conditions.loss_good) if conditions.lossy else none
        arrives = lost < _HOPELESS
        return _Attempts(lost * arrives, none, arrives, np.broadcast_to(False, keys.shape))
    lost, corrupted, after = (np.zeros(keys.shape, kind) for kind in (np.int64, np.int64, bool))
    # The messages still trying, by the state of their link: their places, and their next attempt's keys.
    trying: dict[bool, list[tuple[Any, Array]]] = {bad: [(..., keys)], not bad: []}
    hopeless = (np.minimum(conditions.loss_bad, conditions.loss_good) >= 1) | (conditions.corrupt >= 1)
    while trying[False] or trying[True]:
        bad = bool(trying[True])
        parts, trying[bad] = trying[bad], []
        places, keys = parts[0]
        if len(parts) > 1:
            places = tuple(np.concatenate([part[0] for part in parts], axis=1))
            keys = np.concatenate([part[1] for part in parts])
        chances = (
            (conditions.loss_bad, conditions.to_good) if bad else (conditions.loss_good, conditions.to_bad)
        )
        loss, switch, corrupt, never = (
            each if len(each) == 1 or places is ... else each[places[1]]
            for each in (*chances, conditions.corrupt, hopeless)
        )
        lost_and_stays = np.where(never, 1, loss * (1 - switch))
        # The attempt after the run is lost as the state switches, or else survives.
        falling = loss * switch / np.maximum(1 - loss + loss * switch, 1e-300)
        again = falls = _happens(keys, Stream.SURVIVAL, falling)
        if corrupt.any():
            damaged = _happens(keys, Stream.CORRUPTION, corrupt) & ~falls
            corrupted[places] += damaged
            again = falls | damaged
        if loss.any() or never.any():
            run = _run_of_losses(keys, lost_and_stays)
            lost[places] += run + falls
            again = again & (run < _HOPELESS)
        if (falling >= 1).all() and again.all():
            trying[not bad].append((places, address(keys, Stream.ATTEMPT)))
            continue
        after[places] = state = (falls | _happens(keys, Stream.BURST, switch)) ^ bad
        for next_state in (False, True) if again.any() else ():
            chosen = np.nonzero(again & (state == next_state))
            if len(chosen[0]):
                where = chosen if places is ... else (places[0][chosen], places[1][chosen])
                trying[next_state].append((where, address(keys[chosen], Stream.ATTEMPT)))
    arrives = lost < _HOPELESS
    return _Attempts(lost * arrives, corrupted * arrives, arrives, after)
