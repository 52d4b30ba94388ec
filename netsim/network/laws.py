"""Random durations with a given mean and spread, for link delays and compute costs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.randomness import Stream, uniform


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


LAWS: dict[str, Callable[[Any, Any, Array], Any]] = {
    "uniform": lambda mean, spread, u: mean + spread * (2 * u - 1),
    "constant": lambda mean, spread, u: mean + 0 * u,
    "normal": lambda mean, spread, u: mean + spread * _gaussian(u),
    "exponential": _exponential,
    "log-normal": _log_normal,
    "pareto": _pareto,
}
LAW_NUMBER = {name: number for number, name in enumerate(LAWS)}


def is_random(law: Any, spread: Any) -> bool:
    return bool(np.any((spread > 0) & (law != LAW_NUMBER["constant"]) | (law == LAW_NUMBER["exponential"])))


def draw_durations(law: Any, mean: Any, spread: Any, keys: Array) -> Array:
    """Nanoseconds, never negative, one for each key."""
    u = uniform(keys, Stream.DELAY)
    durations: Any = None
    for number, draw in enumerate(LAWS.values()):
        if np.any(chosen := law == number):
            drawn = draw(mean, spread, u)
            durations = drawn if durations is None else np.where(chosen, drawn, durations)
    return np.asarray(np.rint(np.maximum(durations, 0)), dtype=np.int64)
