"""What a finished run hands to whoever stores and shows it."""

from dataclasses import dataclass
from typing import Any

from netsim.arrays import Array

#: One measurement. Every row of a run has the same keys, in the same order.
Row = dict[str, float]


@dataclass
class Outcome:
    #: The contents of summary.json.
    summary: dict[str, Any]
    #: The agents' iterates at the reported iteration, (agents, d).
    x: Array
    #: Arrays for the report. By link: source, target, loss, latency_seconds.
    #: By agent: computing_seconds, waiting_seconds.
    details: dict[str, Array]
