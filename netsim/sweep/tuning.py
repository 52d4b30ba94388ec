"""Which of a method's trials did best."""

import math
from collections.abc import Sequence

from netsim.output.metrics import columns_of
from netsim.output.words import ERRORS
from netsim.sweep.schema import Tuning
from netsim.sweep.task import Record


def first_error(columns: Sequence[str]) -> str:
    """The most telling measure of error among these columns."""
    return next((name for name in ERRORS if name in columns), ERRORS[-1])


def last(record: Record, column: str) -> float:
    """A column's last value, or NaN."""
    measured = len(record.metrics) and column in columns_of(record.metrics)
    return float(record.metrics[column][-1]) if measured else math.nan


def best(trials: Sequence[Record], tuning: Tuning) -> int:
    """The winner's place in the list. Of equals, the first."""

    def rank(record: Record) -> list[float]:
        status = record.summary["status"]
        if status not in ("converged", "finished"):
            # Behind even a run that reached its end with no figure to show.
            return [math.inf] * 3
        metric = tuning.metric or first_error(columns_of(record.metrics))
        error = last(record, metric) * (-1 if metric.endswith("accuracy") else 1)
        if metric == "suboptimality":
            # It is taken at the mean iterate, which hides agents that a long step has set swinging.
            error += last(record, "consensus_error") ** 2
        cost = last(record, tuning.cost) if status == "converged" else math.inf
        return [math.inf if math.isnan(figure) else figure for figure in (cost, error, 0)]

    return min(range(len(trials)), key=lambda place: rank(trials[place]))
