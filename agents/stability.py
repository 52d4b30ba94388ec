"""Which eigenvalues a mixer may leave without upsetting an accelerated method.

The model is the hardest quadratic problem that the constants allow. Along some direction every agent's
curvature is either the least or the greatest that any has, and the mixer shrinks their disagreement by one
factor p. The error then has two parts, the agents' mean and the difference between the two groups, and an
iteration is a small matrix whose spectral radius is the rate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import netsim

State = tuple[netsim.Array, netsim.Array, netsim.Array]
#: An iteration on the error, from the step times the Hessian, the mixer, the momentum and the state.
#: The last of the state is a correction that sums to zero over the agents.
Iteration = Callable[[netsim.Array, netsim.Array, float, State], State]

#: Below this step times mu, the rate is too near 1 to tell from rounding.
_LEAST_CURVATURE = 1e-10


class Span(NamedTuple):
    """An interval of eigenvalues."""

    low: float
    high: float

    def holds(self, other: "Span") -> bool:
        return self.low <= other.low and other.high <= self.high

    def __str__(self) -> str:
        return f"[{self.low:.2g}, {self.high:.2g}]"


@dataclass(frozen=True)
class Model:
    """A method on its hardest problem. Curvatures are multiplied by the step."""

    iteration: Iteration
    #: The curvatures of the agents' mean objective.
    mean: Span
    #: Those of a single agent's. None if all agents are alike.
    local: Span | None

    @cached_property
    def _hessians(self) -> netsim.Array:
        """2 x 2 matrices that act on the mean error and on one kind of disagreement."""
        least = max(self.mean.low, _LEAST_CURVATURE)
        means = np.r_[np.geomspace(least, self.mean.high, 16), np.linspace(least, self.mean.high, 8)]
        # Disagreement among agents of one curvature does not touch the mean.
        hessians = [np.diag([least, own]) for own in (*self.mean, *(self.local or ()))]
        if self.local:
            for mean in means:
                low, high = min(self.local.low, mean), max(self.local.high, mean)
                coupling = math.sqrt((high - mean) * (mean - low))
                hessians.append(np.array([[mean, coupling], [coupling, low + high - mean]]))
        return np.array(hessians)

    def rate(self, p: float) -> float:
        """The factor by which an iteration shrinks the slowest error."""
        hessian = self._hessians
        q = math.sqrt(max(self.mean.low, _LEAST_CURVATURE))
        first, second, correction = np.split(np.tile(np.eye(6), (len(hessian), 1, 1)), 3, axis=1)
        after = self.iteration(hessian, np.diag([1.0, p]), (1 - q) / (1 + q), (first, second, correction))
        # The correction's mean is zero for good, so its row and column play no part.
        moving = [0, 1, 2, 3, 5]
        matrix = np.concatenate(after, axis=1)[:, moving][:, :, moving]
        return float(np.abs(np.linalg.eigvals(matrix)).max())

    def tolerated(self, pace: float) -> Span:
        """The values of p at which the method keeps this share of its pace. 0 asks only for stability."""
        slowest = 1 - pace * (1 - self.rate(0.0))
        return Span(-self._furthest(-1, slowest), self._furthest(1, slowest))

    def _furthest(self, sign: int, slowest: float) -> float:
        good, bad = 1e-9, 1.0
        while bad > 1.005 * good:
            middle = math.sqrt(good * bad)
            good, bad = (middle, bad) if self.rate(sign * middle) <= slowest else (good, middle)
        return good


def hardest_problem(iteration: Iteration, constants: netsim.Constants, step: float, mu: float) -> Model:
    """The model for a run. Where the constants are unknown, it assumes convex agents up to 3/step steep."""
    L_global = constants.L_global if constants.L_global > 0 else 1 / step
    L_local = constants.L_local if constants.L_local > 0 else 3 * L_global
    mu_local = 0.0 if math.isnan(constants.mu_local) else constants.mu_local
    # A longer step converges only where the curvature met on the way is less than its bound.
    step = min(step, 1 / L_global)
    mean = Span(step * min(mu, L_global), step * L_global)
    return Model(iteration, mean, Span(step * mu_local, step * L_local))
