"""How far a real-time run lagged behind its schedule, and whether that is worth a warning."""

from typing import Any

import numpy as np

from netsim.arrays import Array
from netsim.setup import Setup
from netsim.units import MILLISECOND

#: Upper edges in nanoseconds, 20 to a decade from 1 us to 1,000 s. One of them is 1 ms.
_EDGES = np.rint(10 ** (np.arange(60, 241) / 20))
#: The host sets the pace when it adds more than this share of the network time.
_TOLERATED_LAG = 0.2
_TOLERATED_MISSES = 0.001


class Lateness:
    """A histogram of how long after its due time each agent was resumed."""

    def __init__(self) -> None:
        self.recent: list[int] = []
        self._counts = np.zeros(len(_EDGES) + 1, np.int64)
        self._total = self._worst = 0

    def fold(self) -> tuple[Array, int, int]:
        """The counts, the sum and the maximum so far."""
        self._counts += np.bincount(_EDGES.searchsorted(self.recent), minlength=len(self._counts))
        self._total, self._worst = self._total + sum(self.recent), max([self._worst, *self.recent])
        self.recent.clear()
        return self._counts, self._total, self._worst


def judge_pace(setup: Setup, closings: list[dict[str, Any]]) -> tuple[dict[str, Any], list[str]]:
    """Figures for the summary, and warnings."""
    counts = sum(closing["lateness"][0] for closing in closings)
    if not np.any(counts):
        return {}, []
    worst = max(closing["lateness"][2] for closing in closings)
    shares = np.cumsum(counts) / np.sum(counts)

    def quantile(share: float) -> float:
        return float(min(np.append(_EDGES, np.inf)[shares.searchsorted(share)], worst) / MILLISECOND)

    def lag(closing: dict[str, Any]) -> float:
        computing = 0 if setup.compute.gradient or not setup.uses_rounds else closing["busy"]
        return float((closing["lateness"][1] + computing) / closing["agents"] / max(closing["clock"], 1))

    lateness = {"p50_ms": quantile(0.5), "p99_ms": quantile(0.99), "max_ms": worst / MILLISECOND}
    lateness["within_1ms"] = float(shares[_EDGES.searchsorted(MILLISECOND)])
    lateness["host_share"] = share = min(1.0, max(map(lag, closings)))
    warnings = []
    if setup.takes_time and share > _TOLERATED_LAG:
        warnings.append(
            f"The host, not the scenario, set the pace: it took {share:.0%} of the network time, and agents "
            f'were resumed {lateness["p50_ms"]:.2g} ms late at the median. Use engine = "sim" for timing, '
            "or more workers, fewer agents or longer delays."
        )
    if setup.deadline:
        # Where the scenario itself puts agents out of step, only a late resumption points to the host.
        in_step = not (setup.uneven_compute or setup.timeline.downtimes)
        missed, sent = (sum(closing[name] for closing in closings) for name in ("narrowly_late", "sent"))
        if in_step:
            lateness["missed_deadlines"] = missed
        if missed > _TOLERATED_MISSES * sent and (
            in_step or lateness["p99_ms"] * MILLISECOND > setup.deadline / 2
        ):
            warnings.append(
                f"The host, not the scenario, caused missed deadlines: {missed:,} messages were late though "
                'their injected delay left them in time. Lengthen sync.deadline, or use engine = "sim".'
            )
    return {"lateness": lateness}, warnings
