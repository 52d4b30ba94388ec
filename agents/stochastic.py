"""What the minibatch methods share: the batch, the step's schedule and the STORM estimator."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import netsim
from netsim_agents.parameters import Stepped, require_positive

#: The share of the step that is left after s periods.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda s: 1.0,
    "inverse-sqrt": lambda s: 1 / math.sqrt(1 + s),
    "inverse": lambda s: 1 / (1 + s),
    "halving": lambda s: 0.5 ** math.floor(s),
    "cosine": lambda s: (1 + math.cos(math.pi * min(s, 1.0))) / 2,
}
MOST_ROWS = 1_000_000


def require_rows(key: str, value: int) -> None:
    """Refuse a minibatch's size."""
    if not 1 <= value <= MOST_ROWS:
        raise netsim.ScenarioError(f"method.{key}: {value} is out of range. Give 1 to {MOST_ROWS:,} rows.")


def storm(
    tracker: netsim.Array, estimate: netsim.Array, g: netsim.Array, previous_g: netsim.Array, beta: float
) -> None:
    """In place, U+ = g + (1 - beta) (U - previous_g), and the tracker gains U+ - U.

    The gradients are those of one minibatch at two points.
    """
    tracker -= estimate
    estimate -= previous_g
    estimate *= 1 - beta
    estimate += g
    tracker += estimate


@dataclass
class Stochastic(Stepped):
    """A method that sees its objective through minibatches."""

    exact: ClassVar[bool] = False

    batch: int = 10
    """Rows in an agent's minibatch, drawn with replacement."""
    schedule: Literal["constant", "inverse-sqrt", "inverse", "halving", "cosine"] = "constant"
    """After s periods the step is multiplied by 1, 1/sqrt(1 + s), 1/(1 + s), 2^-floor(s), or
    (1 + cos(pi s))/2 until that is 0."""
    period: int = 1000
    """The schedule's unit, in iterations."""

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        share = (1 + min(constants.lambda_min, 0)) ** 2 / 10
        return share / constants.L_local, f"{share:.3g}/L_local"

    def configure(self, constants: netsim.Constants) -> list[str]:
        require_rows("batch", self.batch)
        require_positive("period", self.period)
        return super().configure(constants)

    def step_at(self, iteration: int) -> float:
        """The step of an iteration, counted from 1. Override it for a schedule of your own."""
        return self.a * SCHEDULES[self.schedule]((iteration - 1) / self.period)


@dataclass
class Adaptive(Stochastic):
    """A method that divides by the gradient's size, so that its step is a distance and needs no L."""

    def default_step(self, constants: netsim.Constants) -> tuple[float, str]:
        return 1e-3, "Adam's customary value"
