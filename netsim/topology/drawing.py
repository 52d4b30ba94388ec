"""Drawing a graph of some kind until it is connected, and has the spectral gap that was asked for."""

import math
from typing import Any

import numpy as np

from netsim.errors import ScenarioError
from netsim.randomness import Stream
from netsim.topology.kinds import Family
from netsim.topology.shape import Shape
from netsim.topology.weights import weigh

GAP_TOLERANCE = 0.02
#: A search gives up after about this much work, so that a hopeless one ends in seconds.
_PATIENCE = 2_000_000
_LEAST_DIAL = 1e-7


def _work(agents: int, links: int = 0) -> int:
    return 1000 + 10 * agents + links // 10


def _drawn(family: Family, agents: int, keys: dict[str, Any], seed: int, attempt: int) -> Shape | None:
    """One draw, if it is connected."""
    rng = np.random.default_rng([seed, Stream.GRAPH, attempt])
    shape = family.generate(agents, rng, **keys).tidied()
    return shape if shape.is_connected() else None


def draw_connected(family: Family, agents: int, keys: dict[str, Any], seed: int) -> Shape:
    if not family.random:
        return family.generate(agents, **keys).tidied()
    attempts = max(5, _PATIENCE // _work(agents))
    for attempt in range(attempts):
        if shape := _drawn(family, agents, keys, seed, attempt):
            return shape
    key = "degree" if "degree" in keys else str(family.dial)
    raise ScenarioError(
        f"none of {attempts} graphs drawn with {key} = {keys[key]} was connected. Raise it, or leave it out"
    )


def draw_to_gap(family: Family, agents: int, keys: dict[str, Any], seed: int, gap: float, rule: str) -> Shape:
    """Bisect on the family's dial. The gap moves in jumps, so a search that misses starts on a new draw."""
    dial = str(family.dial)
    spent, attempt, nearest = 0, 0, math.inf
    # A near miss shows that the gap is within reach, which is worth more draws.
    while attempt < 3 or spent < _PATIENCE * (15 if abs(nearest - gap) < gap / 4 else 1):
        value, low, high = keys[dial], 0.0, math.inf
        while high > _LEAST_DIAL and low * 1.002 < min(high, 1):
            shape = _drawn(family, agents, {**keys, dial: value}, seed, attempt)
            spent += _work(agents, len(shape.source) if shape else 0)
            found = 1 - weigh(shape, rule).lambda2 if shape else 0.0
            if shape and abs(found - gap) <= GAP_TOLERANCE * gap:
                return shape
            if shape and abs(found - gap) < abs(nearest - gap):
                nearest = found
            low, high = (value, high) if found < gap else (low, value)
            value = min(2 * value, (low + high) / 2, 1)
        attempt += 1
    raise ScenarioError(
        f"no graph drawn had a spectral gap within {GAP_TOLERANCE:.0%} of {gap:g}; the nearest was "
        f"{nearest:.3g}. Ask for that, change `agents`, or use another kind"
    )
