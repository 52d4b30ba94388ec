"""Multi-consensus: K rounds that apply a polynomial p(W) with p(1) = 1.

Every mixer is a three-term recurrence, written on the flows that the links carry:

    P = 0;  K times:  P+ = carry P + gain X;  X+ = X + (W - I) P+;     output  c X0 + (1 - c) X

Only (W - I) P ever changes X, and always at the same scale, so a flow that `reconcile` takes back in a
later round, or a later call, cancels exactly.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, repeat
from typing import Literal

import numpy as np

import netsim

MixerName = Literal["fastmix", "fastmix-printed", "gossip", "chebyshev"]
#: The carry and the gain of one round.
Weights = tuple[float, float]
MOST_ROUNDS = 100_000


@dataclass(frozen=True)
class Mixer:
    """A mixer for a W whose eigenvalues, other than 1, lie in [low, high]."""

    name: MixerName
    rounds: int
    low: float
    high: float
    shift: float = 0.0
    #: The momentum is tuned as if no eigenvalue were larger in size than this.
    reach: float = 1.0

    def weights(self) -> Iterator[Weights]:
        """The weights of every round, without end: no mixer's depend on K."""
        if self.name == "gossip":
            return repeat((0.0, 1.0))
        low, high = (max(-self.reach, min(end, self.reach)) for end in (self.low, self.high))
        if self.name == "chebyshev":
            return _chebyshev_weights(low, high)
        root = math.sqrt(1 - max(high, -low) ** 2)
        momentum = (1 - root if self.name == "fastmix" else 1) / (1 + root)
        return repeat((momentum, 1 + momentum))

    @cached_property
    def _schedule(self) -> list[Weights]:
        return list(islice(self.weights(), self.rounds))

    async def mix(self, agent: netsim.Agent, start: netsim.Array, channel: str = "x") -> netsim.Array:
        """p(W) times `start`."""
        x = start
        if self.name == "gossip":
            for _ in range(self.rounds):
                x = await agent.mix(**{channel: x})
        else:
            sent = None
            for carry, gain in self._schedule:
                if sent is None:
                    sent = gain * x
                else:  # carry P + gain X, with no temporary
                    sent *= carry / gain
                    sent += x
                    sent *= gain
                flow = await agent.flow(**{channel: sent})
                x = np.add(x, flow, out=flow)
        return self.shift * (start - x) + x if self.shift else x

    def responses(self, eigenvalues: netsim.Array) -> Iterator[netsim.Array]:
        """p at these eigenvalues, before the shift, for K = 1, 2, ..."""
        x, sent = np.ones_like(eigenvalues), np.zeros_like(eigenvalues)
        for carry, gain in self.weights():
            sent = carry * sent + gain * x
            x = x + (eigenvalues - 1) * sent
            yield x

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value of p on [low, high], before the shift."""
        p = next(islice(self.responses(sample_interval(self.low, self.high)), self.rounds - 1, None))
        return float(p.min()), float(p.max())


def sample_interval(low: float, high: float) -> netsim.Array:
    """Points that crowd at the ends, as a polynomial's extremes do."""
    return (high + low) / 2 + (high - low) / 2 * np.cos(np.linspace(0, np.pi, 841))


def _chebyshev_weights(low: float, high: float) -> Iterator[Weights]:
    # Scaled by the interval's half-width, so that a single eigenvalue (a complete graph) needs no case.
    middle, half_width = 1 - (high + low) / 2, (high - low) / 2
    gain = 1 / middle
    yield 0.0, gain
    ratio = half_width / middle
    while True:
        gain = 2 / (2 * middle - half_width * ratio)
        previous, ratio = ratio, half_width * gain / 2
        yield previous * ratio, gain


@lru_cache(maxsize=64)
def mixer_for(constants: netsim.Constants, name: MixerName, rounds: int, shift: float = 0.0) -> Mixer:
    """The mixer for this network."""
    low, high = min(constants.lambda_min, constants.lambda2), constants.lambda2
    if name == "chebyshev":
        # A missing message leaves a flow pending, and on the tight interval those grow at any K.
        low -= max(high, 0.0) * min(1.0, 4 * constants.missing)
    # A changing graph stirs up disagreement, and a momentum over 1 - 2 absent may not damp that at any K.
    momentum = max(0.0, 1 - 2 * constants.absent)
    return Mixer(name, rounds, low, high, shift, reach=2 * math.sqrt(momentum) / (1 + momentum))


def settle_mixer(
    given: MixerName | None, constants: netsim.Constants, default: MixerName = "fastmix"
) -> tuple[MixerName, list[str]]:
    """The mixer to use, and what to say about it."""
    if not constants.staleness or given == "gossip":
        return given or default, []
    reason = "under the stale barrier flows come late, and a mixer's momentum amplifies them"
    if given:
        return given, [f'Warning: {given} may diverge: {reason}. Set method.mixer = "gossip".']
    return "gossip", [f"mixer = gossip, because {reason}."]


def require_rounds(rounds: int) -> None:
    """Refuse a K that is out of range."""
    if not 1 <= rounds <= MOST_ROUNDS:
        raise netsim.ScenarioError(
            f'method.mix_rounds: {rounds} is out of range. Give 1 to {MOST_ROUNDS:,} rounds, or "auto".'
        )
