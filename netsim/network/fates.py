"""The random part of what happens to messages, drawn for many messages at once.

A message's key is a pure function of (seed, link, sequence number), and each draw of its key and attempt.
Arrays have a row for each sequence number and a column for each link.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.network.conditions import Conditions
from netsim.network.laws import draw_durations
from netsim.randomness import Stream, uniform

#: Keeps the streams of one attempt apart from those of the next.
_STREAMS = 64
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


def draw_fates(keys: Array, conditions: Conditions, bad: Array, reliable: bool) -> Fates:
    """`bad` is each link's state before the first row."""
    attempt = _until_delivered if reliable else _once
    if conditions.bursty:
        # Each message is drawn from both states, so that only the choice between them is sequential.
        from_good, from_bad = attempt(keys, conditions, False), attempt(keys, conditions, True)
        before = np.empty(keys.shape, bool)
        for row in range(len(keys)):
            before[row] = bad
            bad = np.where(bad, from_bad[-1][row], from_good[-1][row])
        lost, corrupted, arrives, after = (np.where(before, b, g) for g, b in zip(from_good, from_bad))
    else:
        lost, corrupted, arrives, after = attempt(keys, conditions, False)

    duplicated = _happens(keys, Stream.DUPLICATE, conditions.duplicate) & arrives
    return Fates(lost, corrupted, arrives, duplicated, draw_flights(keys, conditions), after)


def draw_flights(keys: Array, conditions: Conditions) -> Array:
    if conditions.jittery:
        flight = draw_durations(conditions.law, conditions.latency, conditions.jitter, keys)
    else:
        flight = np.broadcast_to(np.rint(conditions.latency).astype(np.int64), keys.shape)
    if conditions.reorder.any():
        flight = np.where(_happens(keys, Stream.REORDER, conditions.reorder), 0, flight)
    return flight


def _happens(keys: Array, stream: int, chance: Array) -> Array:
    return uniform(keys, stream) < chance if chance.any() else np.zeros(keys.shape, bool)


def _once(keys: Array, conditions: Conditions, bad: bool) -> tuple[Array, ...]:
    lost = _happens(keys, Stream.LOSS, conditions.loss_bad if bad else conditions.loss_good)
    corrupted = _happens(keys, Stream.CORRUPTION, conditions.corrupt) & ~lost
    switches = _happens(keys, Stream.BURST, conditions.to_good if bad else conditions.to_bad)
    return lost.astype(np.int64), corrupted.astype(np.int64), ~(lost | corrupted), switches ^ bad


def _run_of_losses(keys: Array, stream: int, chance: Any) -> Array:
    """How many trials in a row come up, each with this chance."""
    with np.errstate(divide="ignore"):
        run = np.log(uniform(keys, stream)) / np.minimum(np.log(chance), -1e-300)
    return np.asarray(np.minimum(run, _HOPELESS), dtype=np.int64)


def _until_delivered(keys: Array, conditions: Conditions, bad: bool) -> tuple[Array, ...]:
    """Attempts are repeated until one arrives intact. A run of losses in one state is a single draw."""
    lost, corrupted = np.zeros(keys.shape, np.int64), np.zeros(keys.shape, np.int64)
    state = np.full(keys.shape, bad)
    if conditions.bursty or conditions.corrupt.any():
        hopeless = (np.minimum(conditions.loss_bad, conditions.loss_good) >= 1) | (conditions.corrupt >= 1)
        lost += hopeless * _HOPELESS
        _walk_the_chain(keys.ravel(), conditions, lost, corrupted, state)
    elif conditions.lossy:
        lost = _run_of_losses(keys, Stream.LOSS, conditions.loss_good)
    arrives = lost < _HOPELESS
    return lost * arrives, corrupted * arrives, arrives, state


def _walk_the_chain(keys: Array, conditions: Conditions, lost: Array, corrupted: Array, state: Array) -> None:
    links = lost.shape[1]
    lost, corrupted, state = lost.ravel(), corrupted.ravel(), state.ravel()
    pending, step = np.flatnonzero(lost == 0), 0

    def of_pending(values: Array) -> Array:
        return values if len(values) == 1 else values[pending % links]

    while len(pending):
        key, bad = keys[pending], state[pending]
        loss = np.where(bad, of_pending(conditions.loss_bad), of_pending(conditions.loss_good))
        switch = np.where(bad, of_pending(conditions.to_good), of_pending(conditions.to_bad))
        lost_and_stays = loss * (1 - switch)
        run = _run_of_losses(key, step + Stream.LOSS, lost_and_stays)
        # The attempt after the run either survives, or is lost as the state switches.
        survives = uniform(key, step + Stream.SURVIVAL) * (1 - lost_and_stays) < 1 - loss
        damaged = survives & _happens(key, step + Stream.CORRUPTION, of_pending(conditions.corrupt))
        state[pending] = bad ^ (~survives | _happens(key, step + Stream.BURST, switch))
        lost[pending] += run + ~survives
        corrupted[pending] += damaged
        pending = pending[(damaged | ~survives) & (lost[pending] < _HOPELESS)]
        step += _STREAMS
