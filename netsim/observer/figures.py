"""The figures of one measurement: a row of metrics.csv."""

import math

import numpy as np

from netsim.arrays import Array
from netsim.errors import ScenarioError
from netsim.method import Method
from netsim.observer.points import Point
from netsim.outcome import Row
from netsim.plan import Plan
from netsim.problem import Problem
from netsim.units import SECOND


class Gauge:
    def __init__(self, plan: Plan, warnings: list[str]) -> None:
        self._problem, self._warnings = plan.problem, warnings
        self._has_drift = type(plan.method).conserved is not Method.conserved
        may_lose_agents = plan.script or any(each.window.endless for each in plan.setup.timeline.downtimes)
        self._has_survivors_error = may_lose_agents and plan.problem.optimum is not None
        self._gone: tuple[int, ...] = ()
        #: The problem of the agents that are not gone, unless it is unbounded.
        self.survivors_problem: Problem | None = None

    def read(self, point: Point, wall_seconds: float) -> tuple[Row, Row]:
        """The row, and the figures that the run is judged by: the survivors', once any agent is gone."""
        figures = _figures(point.x, self._problem)
        row: Row = {
            "iteration": point.iteration,
            "rounds": point.rounds,
            "gradients": point.gradients,
            "network_seconds": point.clock / SECOND,
            "wall_seconds": wall_seconds,
            "bytes": point.tally.bytes,
            "messages": point.tally.sent,
            **figures,
        }
        if self._has_drift:
            row["drift"] = math.nan if point.conserved is None else _length_of_mean(point.conserved)
        if point.gone:
            figures = self._read_survivors(point)
        if self._has_survivors_error:
            row["survivors_suboptimality"] = (
                figures.get("suboptimality", math.nan) if point.gone else math.nan
            )
        return row, figures

    def _read_survivors(self, point: Point) -> Row:
        alive = np.delete(np.arange(len(point.x)), point.gone)
        if self._gone != point.gone:
            self._gone = point.gone
            try:
                self.survivors_problem = self._problem.restricted(alive)
            except ScenarioError as reason:
                self.survivors_problem = None
                self._warnings.append(f"The survivors' own problem has no optimum: {reason}")
        return _figures(point.x[alive], self.survivors_problem or self._problem)


def _figures(x: Array, problem: Problem) -> Row:
    mean = _mean(x)
    figures = problem.measure(mean)
    apart = _squared_distances(x, mean)
    figures["consensus_error"] = math.sqrt(apart.sum() / len(x))
    if problem.minimizer is not None:
        figures["distance"] = math.sqrt(_squared_distances(x, problem.minimizer).max())
    if "gradient_norm" in figures:
        figures["stationary_gap"] = figures.pop("gradient_norm") + float(np.sqrt(apart).sum() / len(x))
    return figures


def _mean(rows: Array) -> Array:
    return np.asarray(rows.sum(axis=0, dtype=np.float64) / len(rows))


def _length_of_mean(rows: Array) -> float:
    mean = _mean(rows)
    return math.sqrt(mean @ mean)


def _squared_distances(x: Array, point: Array) -> Array:
    difference = x - point
    return np.asarray(np.einsum("ij,ij->i", difference, difference))
