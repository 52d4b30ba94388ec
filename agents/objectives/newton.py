"""The reference solver: Newton's method, within one orthant at a time where there is an l1 term."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from netsim import Array, Evaluation

_ITERATIONS = 200
#: With l1, the fewest coordinates that may leave 0 in a step.
_FREED = 150
#: The most coordinates on which a Hessian is formed.
_MOST_FORMED = 4000


class Hessian(NamedTuple):
    """A Hessian that is formed only if conjugate gradients turn out to cost more."""

    times: Callable[[Array], Array]
    diagonal: Array
    #: The matrix, on the coordinates that a mask keeps.
    formed: Callable[[Array], Array]
    #: The rows of the data, and the multiplications in one pass over them.
    rows: int
    work: int


class _TooSlow(Exception):
    """Conjugate gradients have taken as long as forming the matrix would."""


class Convex(Protocol):
    dimension: int

    def evaluate(self, x: Array, gradient: bool = False) -> Evaluation: ...

    def hessian(self, x: Array) -> Hessian: ...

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
        # The least subgradient.
        slope = gradient + np.where(x == 0, -np.clip(gradient, -l1, l1), l1 * np.sign(x))
        orthant = _orthant(x, slope) if l1 else None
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


def _orthant(x: Array, slope: Array) -> Array:
    """The signs that the next point may take, and 0 where it stays at 0.

    Only the steepest coordinates leave 0. Freeing all at once makes large, singular systems to no purpose.
    """
    pull = np.where(x == 0, abs(slope), 0)
    freed = min(max(_FREED, int(np.count_nonzero(x)) // 2), len(x))
    least = np.partition(pull, -freed)[-freed]
    return np.where(x == 0, -np.sign(slope) * (pull >= least), np.sign(x))


def _newton_step(hessian: Hessian, slope: Array, x: Array, orthant: Array | None) -> Array:
    """By conjugate gradients if they are quick, which depends on the conditioning, and else by the matrix."""
    free = hessian.diagonal > 0 if orthant is None else orthant != 0
    if (size := int(free.sum())) > _MOST_FORMED:
        return _best_step(hessian, slope, x, orthant)
    # Dense algebra does about 40 multiplications in the time that a product with the data does one.
    if (products := size**2 * (hessian.rows + size) // (40 * (hessian.work + 50_000))) > 5:
        with suppress(_TooSlow):
            return _best_step(hessian._replace(times=_at_most(products, hessian.times)), slope, x, orthant)
    signs, step = None if orthant is None else orthant[free], np.zeros(len(x))
    step[free] = _best_step(hessian.formed(free), slope[free], x[free], signs)
    return step


def _at_most(calls: int, times: Callable[[Array], Array]) -> Callable[[Array], Array]:
    made = count(1)

    def limited(vector: Array) -> Array:
        if next(made) > calls:
            raise _TooSlow
        return times(vector)

    return limited


def _best_step(hessian: Array | Hessian, slope: Array, x: Array, orthant: Array | None) -> Array:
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
