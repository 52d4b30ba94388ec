"""Random durations with a given mean and spread, for link delays and compute costs."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from netsim.arrays import Array
from netsim.randomness import Stream, uniform


class Law(NamedTuple):
    #: From the mean, the spread and uniform draws, to durations.
    draw: Callable[[Any, Any, Array], Any]
    #: What a spread of 0 gives.
    without_spread: Literal["refused", "constant", "random"] = "refused"
    #: A spread above the mean gives draws below zero.
    goes_negative: bool = False
    uses_spread: bool = True


def _gaussian(u: Array) -> Array:
    from scipy.special import ndtri

    return np.asarray(ndtri(u))


def _log_normal(mean: Any, spread: Any, u: Array) -> Any:
    variance = np.log1p((spread / np.maximum(mean, 1)) ** 2)
    return mean * np.exp(np.sqrt(variance) * _gaussian(u) - variance / 2)


def _pareto(mean: Any, spread: Any, u: Array) -> Any:
    inverse_shape = spread / np.maximum(spread + np.hypot(spread, mean), 1)
    return mean * (1 - inverse_shape) * u**-inverse_shape


def _exponential(mean: Any, spread: Any, u: Array) -> Any:
    tail = np.where(spread > 0, spread, mean)
    return mean - tail - tail * np.log(u)


#: The first is the default.
LAWS = {
    "uniform": Law(lambda mean, spread, u: mean + spread * (2 * u - 1), "constant", goes_negative=True),
    "constant": Law(lambda mean, spread, u: mean + 0 * u, "constant", uses_spread=False),
    "normal": Law(lambda mean, spread, u: mean + spread * _gaussian(u), goes_negative=True),
    "exponential": Law(_exponential, "random", goes_negative=True),
    "log-normal": Law(_log_normal),
    "pareto": Law(_pareto),
}
LAW_NUMBER = {name: number for number, name in enumerate(LAWS)}
#: By a law's number, and then by whether it has a spread.
_RANDOM = np.array([(law.without_spread == "random", law.uses_spread) for law in LAWS.values()])


def is_random(law: Any, spread: Any) -> bool:
    return bool(_RANDOM[np.asarray(law, np.intp), np.asarray(spread > 0, np.intp)].any())


def draw_durations(law: Any, mean: Any, spread: Any, keys: Array) -> Array:
    """Nanoseconds, never negative, one for each key."""
    u = uniform(keys, Stream.DELAY)
    durations: Any = None
    for number, each in enumerate(LAWS.values()):
        if np.any(chosen := law == number):
            drawn = each.draw(mean, spread, u)
            durations = drawn if durations is None else np.where(chosen, drawn, durations)
    return np.asarray(np.rint(np.maximum(durations, 0)), dtype=np.int64)
