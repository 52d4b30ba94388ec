"""The reference solver: Newton's method, within one orthant at a time where there is an l1 term."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from netsim import Array, Evaluation

_ITERATIONS = 200


class Hessian(NamedTuple):
    """A Hessian too large to form."""

    times: Callable[[Array], Array]
    diagonal: Array


class Convex(Protocol):
    dimension: int

    def evaluate(self, x: Array, gradient: bool = False) -> Evaluation: ...

    def hessian(self, x: Array) -> Array | Hessian: ...

    def recedes(self, step: Array) -> bool:
        """Whether a step that gains next to nothing is still a long one, as on the way to infinity."""


def minimize(problem: Convex, l1: float) -> Array:
    """A minimizer of problem + l1 |x|_1, to rounding. Raises `ArithmeticError` if it finds none."""

    def total(point: Array) -> float:
        return problem.evaluate(point).value + l1 * float(np.abs(point).sum())

    x = np.zeros(problem.dimension)
    scale = value = total(x)
    last_gain = np.inf
    for _ in range(_ITERATIONS):
        gradient = problem.evaluate(x, gradient=True).gradient
        assert gradient is not None
        # The least subgradient, and the signs that the next point may take.
        slope = gradient + np.where(x == 0, -np.clip(gradient, -l1, l1), l1 * np.sign(x))
        orthant = np.where(x == 0, -np.sign(slope), np.sign(x)) if l1 else None
        step = _newton_step(problem.hessian(x), slope, x, orthant)
        gain = -float(slope @ step)
        if gain <= 1e-11 * scale and not l1 and problem.recedes(step):
            raise ArithmeticError(
                "some rows can be separated perfectly, so the loss falls for ever as x grows. "
                "Set problem.l2 above 0"
            )
        if gain <= 1e-20 * scale or last_gain / 2 <= gain <= 1e-16 * scale:  # or only rounding is left
            return x + step
        last_gain = gain
        length = 1.0
        while (trial := total(x + length * step)) > value - 1e-4 * length * gain + 1e-15 * scale:
            length /= 2
        x, value = x + length * step, trial
    raise ArithmeticError("the reference solver did not settle. Try problem.standardize or a larger l2")


def _newton_step(hessian: Array | Hessian, slope: Array, x: Array, orthant: Array | None) -> Array:
    """The step that lowers the quadratic model most, holding at 0 each coordinate that reaches it."""
    if orthant is None:
        return _solve(hessian, -slope, np.ones(len(x), bool))
    times = hessian.times if isinstance(hessian, Hessian) else hessian.dot

    def model(step: Array) -> float:
        return float(step @ (slope + times(step) / 2))

    free, step = orthant != 0, np.zeros(len(x))
    while True:
        move = _solve(hessian, -slope - times(step), free)
        crossing = free & ((x + step + move) * orthant < 0)
        if not crossing.any():
            return step + move
        reach = np.full(len(x), np.inf)
        reach[crossing] = -(x + step)[crossing] / move[crossing]
        # Going as far as the first crossing always helps; going further drops many coordinates at once.
        now = model(step)
        for length in [*(t for t in 0.25 ** np.arange(8) if t > reach.min()), reach.min()]:
            trial = np.where(reach <= length, -x, step + length * move)
            if model(trial) <= now:
                break
        step, free = trial, free & (reach > length)


def _solve(hessian: Array | Hessian, target: Array, free: Array) -> Array:
    """Solve the free coordinates' equations, scaled to a unit diagonal and damped in case of singularity."""
    diagonal = hessian.diagonal if isinstance(hessian, Hessian) else np.diag(hessian)
    free = free & (diagonal > 0)
    scale = diagonal[free] ** -0.5
    result = np.zeros(len(target))
    if not isinstance(hessian, Hessian):
        scaled = hessian[np.ix_(free, free)] * np.outer(scale, scale) + 1e-13 * np.eye(len(scale))
        result[free] = scale * np.linalg.solve(scaled, scale * target[free])
    elif len(scale):
        from scipy.sparse.linalg import LinearOperator, cg

        def times(vector: Array) -> Array:
            result[free] = scale * vector
            image: Array = scale * hessian.times(result)[free] + 1e-13 * vector
            return image

        operator = LinearOperator((len(scale), len(scale)), times, dtype=float)
        result[free] = scale * cg(operator, scale * target[free], rtol=1e-2, maxiter=1000)[0]
    return result
