"""A bounded record of how the error and the drift went, and whether that amounts to divergence."""

import math
from typing import Any, NamedTuple

import numpy as np

from netsim.network.timeline import Calendar, Timeline, Window
from netsim.observer.points import Point
from netsim.outcome import Row
from netsim.plan import Plan
from netsim.units import SECOND

_MOST_SAMPLES = 512
#: An error this many times the first is divergence. Under a fault a run can pass it and recover.
_EXPLOSION, _EXPLOSION_UNDER_FAULTS = 1e12, 1e100
#: So is an error that stays over twice the first, and does not fall, for this many iterations.
_STUCK_ITERATIONS = 200


class Sample(NamedTuple):
    iteration: int
    seconds: float
    error: float
    consensus_error: float
    drift: float


class History:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._kept: list[Sample] = []
        self._stride, self._count = 1, 0
        self.last: Sample | None = None
        #: The first of the unbroken run of measurements, up to the last, at which the sum has been off.
        self.drift_since: Sample | None = None
        self.gone: tuple[int, ...] = ()
        self._scale = 0.0
        #: The least error in each stretch of `_STUCK_ITERATIONS` / 2 since it was last low.
        self._high: list[Sample] = []
        self._disturbed = self._fault_under_way = False
        self._timeline: Timeline | None = None
        self._calendar = Calendar()
        self._coming: list[Window] = []
        self._open: list[Window] = []

    @property
    def samples(self) -> list[Sample]:
        """Evenly thinned, and ending with the last."""
        return (
            self._kept
            if not self.last or self._kept[-1].iteration == self.last.iteration
            else [*self._kept, self.last]
        )

    def save(self) -> list[Any]:
        return [
            list(self._kept),
            list(self._high),
            self.last,
            self.drift_since,
            self._stride,
            self._count,
            self._scale,
            dict(self._calendar.ends),
        ]

    def load(self, state: list[Any]) -> None:
        kept, high, last, since, self._stride, self._count, self._scale, self._calendar.ends = state
        self._kept, self._high = [Sample(*each) for each in kept], [Sample(*each) for each in high]
        self.last, self.drift_since = Sample(*last), since and Sample(*since)

    def add(self, row: Row, figures: Row, point: Point) -> None:
        """`figures` are the survivors', if any agent is gone."""
        problem, apart = self._plan.problem, figures["consensus_error"]
        curvature = problem.L_global if problem.L_global > 0 else 1.0
        error = abs(figures.get("suboptimality", figures["objective"])) + curvature * apart * apart / 2
        sample = Sample(point.iteration, row["network_seconds"], error, apart, row.get("drift", math.nan))
        self.last, self.gone = sample, point.gone
        if not self._count:
            self._scale = max(error, abs(figures["objective"]), 1e-12)
        if self._count % self._stride == 0:
            self._kept.append(sample)
            if len(self._kept) > _MOST_SAMPLES:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._count += 1

        # Rounding adds up over the rounds, in proportion to the numbers mixed.
        size = float(np.abs(point.x[0]).max()) * math.sqrt(problem.dimension) * max(1.0, curvature)
        rounding = 100 * float(np.finfo(problem.dtype).eps) * max(size, 1e-3) * (10 + point.rounds)
        if sample.drift > rounding:
            self.drift_since = self.drift_since or sample
        elif not math.isnan(sample.drift):
            self.drift_since = None
        self._follow_faults(point)
        self._follow_high_error(sample)

    def began(self, window: Window) -> bool:
        """Whether the run got as far as this fault."""
        last = self.last
        return bool(last and window.start <= last.seconds * SECOND + 1 and window.after < last.iteration)

    def _follow_faults(self, point: Point) -> None:
        timeline = self._plan.events.timeline
        if timeline is not self._timeline:
            self._timeline = timeline
            faults: Any = *timeline.outages, *timeline.downtimes, *timeline.changes
            self._coming = sorted((fault.window for fault in faults), key=lambda window: -window.start)
            self._open = []
        while self._coming and self._coming[-1].start <= point.clock:
            self._open.append(self._coming.pop())
        holds = [self._calendar.holds(window, point.clock, point.iteration) for window in self._open]
        self._disturbed |= any(window.after < point.iteration for window in self._open)
        # A script may yet end a fault that has no end.
        self._fault_under_way = any(
            holding and (not window.endless or self._plan.script)
            for window, holding in zip(self._open, holds)
        )
        self._open = [w for w, holding in zip(self._open, holds) if holding or w.after >= point.iteration]

    def _follow_high_error(self, sample: Sample) -> None:
        high = self._high
        if sample.error <= 2 * self._scale or self._fault_under_way:
            high.clear()
        elif not high or sample.iteration - high[-1].iteration >= _STUCK_ITERATIONS // 2:
            self._high = [*high[-2:], sample]
        elif sample.error < high[-1].error:
            high[-1] = high[-1]._replace(error=sample.error)

    def divergence(self) -> str:
        """Why the run counts as diverged, if it does."""
        last = self.last
        assert last
        if not math.isfinite(last.error):
            return f"The iterates were no longer finite at iteration {last.iteration}."
        if last.error > self._scale * (_EXPLOSION_UNDER_FAULTS if self._disturbed else _EXPLOSION):
            return f"The error grew {last.error / self._scale:.0e}-fold by iteration {last.iteration}."
        if len(self._high) == 3 and min(self._high[1].error, last.error) > 0.97 * self._high[0].error:
            since = self._high[0].iteration
            return f"The error has been above its starting value, and not falling, since iteration {since}."
        return ""
